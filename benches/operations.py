"""Every operation, through Python and the command, in milliseconds.

The stores are: one conversation of 2 exchanges; one of 10,000; and the first among 100,000 others.
"""

import gc
import itertools
import json
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

from measure import P, command, race, short
from workload import Workload

import turntree


def calls(store: turntree.Store, path: Path, record: Any) -> dict[str, Callable[[], Any]]:
    leaf, turns, count = record["active_leaf"], store.turns(P, "c"), itertools.count()
    reporter = turntree.Reporter()
    shown = reporter.resume(store.restore(P, "c"))

    def new(ending: str = "") -> Path:
        return path.with_name(f"{next(count)}{ending}")

    def append_and_delete_branch() -> None:
        store.delete_branch(P, "c", store.append(P, "c", "Tide at noon?", ["High."], turns[:2]))

    def state() -> Any:
        return {"op": "set_state", "node": leaf, "key": "own", "data": bytes([next(count) % 256])}

    lines, other = new(".jsonl"), ("chat", "grace@example.com")
    return {
        "get": lambda: store.get(P, "c"),
        "turns": lambda: store.turns(P, "c"),
        "state": lambda: store.state(P, "c"),
        "transcript": lambda: store.transcript(P, "c"),
        "last 10": lambda: store.last(P, "c", 10),
        "last 10, before": lambda: store.last(P, "c", 10, before=leaf),
        "turns, last 10": lambda: store.turns(P, "c", last=10),
        "entry": lambda: store.entry(P, "c"),
        "siblings": lambda: store.siblings(P, "c", leaf),
        "list": lambda: store.list(P),
        "list, updated": lambda: store.list(P, order="updated", limit=20),
        "partitions": store.partitions,
        "search": lambda: store.search(P, "lighthouse"),
        "put, unchanged": lambda: store.put(P, record),
        "capture_turns": lambda: store.capture_turns(P, "c", leaf, turns),
        "Reporter.report": lambda: reporter.report(shown),
        "Reporter.report, with unchanged": lambda: reporter.report(shown, unchanged=len(shown)),
        "rename": lambda: store.rename(P, "c", str(next(count))),
        "update": lambda: store.update(P, "c", {"pinned": True, "seen": next(count)}),
        "list, where": lambda: store.list(P, where={"pinned": True}, limit=20),
        "commit": lambda: store.commit(P, "c", [state()]),
        "fold": lambda: store.fold(P, "c", "own"),
        "create and delete": lambda: store.delete(
            P, store.create(P, system_prompt="Be brief.", metadata={"a": 1})
        ),
        "append and delete_branch": append_and_delete_branch,
        "fork and delete": lambda: store.delete(P, store.fork(P, "c")),
        "move and back": lambda: (store.move(P, other, "c"), store.move(other, P, "c")),
        "append": lambda: store.append(P, "c", "Tide at noon?", ["High."], turns[:2]),
        "edit": lambda: store.edit(P, "c", store.last(P, "c", 1)[0]["id"], "And at six?"),
        "select": lambda: store.select(P, "c", "n_0002" if next(count) % 2 else leaf),
        "stats": store.stats,
        "prune, dry": lambda: store.prune(older_than=timedelta(days=90), dry_run=True),
        "turntree --version": lambda: command("--version"),
        "turntree list": lambda: command("list", path),
        "turntree get": lambda: command("get", path, "c"),
        "turntree turns": lambda: command("turns", path, "c"),
        "turntree show": lambda: command("show", path, "c"),
        "turntree search": lambda: command("search", path, "lighthouse"),
        "turntree verify": lambda: command("verify", path),
        "turntree backup": lambda: command("backup", path, new()),
        "turntree copy": lambda: command("copy", path, new()),
        "turntree export, lines": lambda: command("export", path, lines, "--force"),
        "turntree import, lines": lambda: command("import", new(), lines),
        "turntree export --schema 1": lambda: command("export", path, new(), "--schema", 1),
        "turntree downgrade, dry": lambda: command("downgrade", path, "--dry-run"),
        "compact": store.compact,
        "replace and delete": lambda: (store.replace(P, record), store.delete(P, "c")),
        "replace and delete_partition": lambda: (
            store.replace(P, record),
            store.delete_partition(P),
        ),
    }


def plain_calls(store: turntree.Store, length: int) -> dict[str, Callable[[], Any]]:
    """Replies need a conversation of plain messages, which is added once all else is timed."""
    question, answer = (
        {"role": "user", "content": "Tide?"},
        {"role": "assistant", "content": "High. " * 100},
    )
    store.create(P, "plain")
    for _ in range(length):
        store.append(P, "plain", question, [answer])

    def reply() -> None:
        with store.reply(P, "plain", question) as reply:
            for _ in range(100):
                reply.write("High. ")

    return {
        "append, plain": lambda: store.append(P, "plain", question, [answer]),
        "reply of 100 tokens, with its context": reply,
    }


async def time_each(calls: dict[str, Callable[[], Any]], rows: dict[str, list[float]]) -> None:
    for work, call in calls.items():
        # Or else some call pays for a full collection of the benchmark's own objects.
        gc.freeze()
        [once] = await race(call, runs=1)
        rows.setdefault(work, []).extend([once] if once > 0.5 else await race(call, runs=5))


async def operations(scratch: Path) -> None:
    rows: dict[str, list[float]] = {}
    for name, length, others in (("tiny", 2, 0), ("long", 10_000, 0), ("crowded", 2, 100_000)):
        path, workload = scratch / name / "store", Workload()
        store = turntree.Store(path)
        store.put(P, workload.record("c", length))
        store.put(P, record := store.get(P, "c"))
        with path.with_name("others").open("w") as lines:
            for number in range(others):
                other = workload.record(f"c{number}", 1).model_dump(mode="json")
                print(
                    json.dumps({"chat_id": "chat", "scope": str(number // 20), "record": other}),
                    file=lines,
                )
        assert store.import_history(lines.name)["added"] == others
        await time_each(calls(store, path, record), rows)
        await time_each(plain_calls(store, length), rows)
    for work, times in rows.items():
        print(
            f"| {work} |",
            " | ".join(short(time * 1e3) for time in times),
            "|",
        )
