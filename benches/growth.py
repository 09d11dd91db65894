"""One conversation saved after each of 1,000 exchanges, in each store. Draws docs/growth.svg."""

import json
import sqlite3
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypedDict

from measure import PARTITION, P, disk, race, seconds, show
from shinychat.types import FileConversationStore
from workload import Exchange, Workload

import turntree
from turntree.shinychat import TurntreeStore

LENGTH, STEP = 1000, 50
Curves = dict[str, list[float]]


def extend(turns: list[Any], batches: Sequence[list[Any]]) -> list[Any]:
    return turns + [turn for batch in batches for turn in batch]


def langgraph(path: Path, deltas: bool) -> tuple[Callable[[Exchange], Any], Callable[[], Any]]:
    """A way to add turns, with one checkpoint each time, and a way to read them all."""
    from langgraph.channels import DeltaChannel
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import StateGraph

    channel = DeltaChannel(extend) if deltas else lambda old, new: old + new
    builder = StateGraph(TypedDict("State", {"turns": Annotated[list, channel]}))
    builder.add_node("model", lambda state: {}).set_entry_point("model")
    graph = builder.compile(SqliteSaver(sqlite3.connect(path, check_same_thread=False)))
    # A turn is wrapped, since LangGraph takes any dict with a role for a LangChain message.
    thread = {"configurable": {"thread_id": "c"}}
    return lambda exchange: graph.invoke(
        {"turns": [{"turn": turn} for turn in exchange.turns]}, thread, durability="exit"
    ), lambda: graph.get_state(thread).values["turns"]


def append(store: turntree.Store, id: str, exchange: Exchange) -> None:
    store.append(P, id, exchange.input, exchange.reply, exchange.turns)


async def add_items(session: Any, exchange: Exchange) -> None:
    await session.add_items(exchange.turns)


async def put(store: Any, record: Any, _added: Exchange) -> None:
    await store.put(PARTITION, record)


async def growth(scratch: Path) -> None:
    from agents import SQLiteSession

    paths = {
        name: scratch / str(number)
        for number, name in enumerate(
            [
                "TurntreeStore.put",
                "turntree.Store.append",
                "shinychat's file store",
                "OpenAI Agents SQLiteSession",
                "LangGraph SqliteSaver",
                "LangGraph with DeltaChannel",
            ]
        )
    }
    ours, appended, files, agents, _, delta = paths.values()
    readers = []
    times: Curves = {}
    sizes: Curves = {}
    for name, path in paths.items():
        workload = Workload()
        record = workload.record("c", 0)
        if path in (ours, files):
            store = TurntreeStore(path) if path == ours else FileConversationStore(dir=path)
            save: Callable[[Exchange], Any] = partial(put, store, record)
        elif path == appended:
            save = partial(append, engine := turntree.Store(path), engine.create(P))
        elif path == agents:
            save = partial(add_items, SQLiteSession("c", path))
        else:
            save, read = langgraph(path, deltas=path == delta)
            readers.append((name, read))
        for _ in range(LENGTH // STEP):
            saves = [
                await seconds(partial(save, exchange)) for exchange in workload.grow(record, STEP)
            ]
            times.setdefault(name, []).append(statistics.median(saves))
            sizes.setdefault(name, []).append(disk(path))

    store = turntree.Store(ours)
    for name in list(paths)[1:]:
        show(
            f"A save at 1,000 exchanges, against {name}",
            times["TurntreeStore.put"][-1],
            times[name][-1],
        )
        show(
            f"Disk for them, against {name}", sizes["TurntreeStore.put"][-1], sizes[name][-1], "MB"
        )
    for name, read in readers:
        show(
            f"Their turns, against {name}", *await race(partial(store.turns, P, "c"), read, runs=11)
        )
    assert store.compact()["erased"]
    show("Disk after compact, against the file store", disk(ours), disk(files), "MB")
    plot(times, sizes, reports(store))


def reports(store: turntree.Store) -> Curves:
    """The bytes sent so far, if the transcript is reported each time that a message settles."""
    workload, reporter, shown = Workload(), turntree.Reporter(), []
    sent: Curves = {"turntree reports": [], "whole snapshots": []}
    small = whole = transcript = 0
    for number in range(1, LENGTH + 1):
        for message in workload.exchange()[:2]:
            shown.append(message)
            reporter.acknowledge(store.apply_report(P, "told", report := reporter.report(shown)))
            transcript += (
                len(json.dumps(message, separators=(",", ":"), ensure_ascii=False).encode()) + 1
            )
            small, whole = small + len(report.encode()), whole + transcript
        if number % STEP == 0:
            sent["turntree reports"].append(small)
            sent["whole snapshots"].append(whole)
        if number in (200, 400):
            show(
                f"Reports of {number} exchanges ({small / transcript:.2f} transcripts)",
                small,
                whole,
                "MB",
            )
    return sent


def plot(times: Curves, sizes: Curves, sent: Curves) -> None:
    import matplotlib

    matplotlib.use("svg")
    from matplotlib import pyplot

    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "turntree", "font.size": 9})
    figure, panels = pyplot.subplots(1, 3, figsize=(11, 3.9), layout="constrained")
    contents = [
        ("Time to save a reply (ms)", times, 1e3),
        ("Disk used (MB)", sizes, 1e-6),
        ("Transcript bytes sent (MB)", sent, 1e-6),
    ]
    for panel, (title, curves, scale) in zip(panels, contents, strict=True):
        for name, values in curves.items():
            style = (
                {"color": "black", "linewidth": 2.5, "linestyle": ":" if "append" in name else "-"}
                if name.lower().startswith("turntree")
                else {"color": "gray"}
                if curves is sent
                else {}
            )
            panel.plot(
                range(STEP, LENGTH + 1, STEP),
                [value * scale for value in values],
                label=name,
                **style,
            )
        panel.set(title=title, xlabel="Exchanges", yscale="log")
        panel.yaxis.set_major_formatter("{x:g}")
        panel.spines[["top", "right"]].set_visible(False)
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    panels[2].legend(frameon=False)
    figure.savefig(Path(__file__).parents[1] / "docs/growth.svg", metadata={"Date": None})
