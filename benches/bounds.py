"""Costs that must not grow with a conversation's past, or with the size of the store. Needs Linux.

    python benches/bounds.py [--keep DIRECTORY] [PART]...

Each row gives the work, its figure and its bound. A part is one of the functions in PARTS. With
`--keep`, the stores of `pages` and `handles` are built once, and a later run only times them.
"""

import argparse
import asyncio
import itertools
import json
import random
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

from measure import COMMAND, IDLE, P, disk, race, seconds, short
from workload import Workload

import turntree

# A child's peak counts the memory of its parent, so a small process starts the command.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


def peak_memory(*arguments: object) -> int:
    """The most bytes that the command has in memory."""
    return int(subprocess.check_output([sys.executable, "-c", PEAK, COMMAND, *map(str, arguments)]))


def bytes_written() -> int:
    counts = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return int(counts["wchar"])


def show_size(work: str, size: int, bound: str = "") -> None:
    print(f"| {work} | {short(size / 1e6)} MB | {bound} |", flush=True)


def show_ratio(work: str, large: float, small: float, unit: str, bound: str = "") -> None:
    scale = {"ms": 1e3, "kB": 1e-3}[unit]
    figures = " against ".join(f"{short(figure * scale)} {unit}" for figure in (large, small))
    print(f"| {work} | {figures}: {large / small:.2f}x | {bound} |", flush=True)


async def window(scratch: Path) -> None:
    """Each exchange adds a turn of 10 kB, and the model keeps the last hundred."""
    path, workload = scratch / "window", Workload()
    turns: deque[Any] = deque(maxlen=100)
    with turntree.Store(path) as store:
        id = store.create(P)
        for _ in range(10_000):
            turns.append({"role": "user", "content": workload.prose(10_000)[:10_000]})
            node = store.append(P, id, workload.prose(60), [workload.prose(650)])
            store.capture_turns(P, id, node, list(turns))
        assert store.turns(P, id) == list(turns)
    show_size("A 1 MB sliding window over 10,000 exchanges, on disk", disk(path))
    commands = {"transcript": [id], "search": ["the"], "verify": [], "copy": [scratch / "copy"]}
    for name, arguments in commands.items():
        size = peak_memory(name, path, *arguments)
        show_size(f"Memory for `turntree {name}` of it", size, "250 MB")
    with turntree.Store(path) as store:
        print(f"| Deleting it | {short(1e3 * await seconds(lambda: store.delete(P, id)))} ms | |")


async def state(scratch: Path) -> None:
    """Each exchange changes one number, deep in the values."""
    workload, chance = Workload(), random.Random(1)
    tasks: list[Any] = []
    values = {"project": {"board": {"tasks": tasks}}}
    while len(json.dumps(values)) < 400_000:
        progress = {"done": 0, "scores": [chance.random() for _ in range(5)]}
        tasks.append({"id": len(tasks), "notes": workload.prose(200), "progress": progress})
    with turntree.Store(scratch / "state") as store:
        id = store.create(P)
        store.append(P, id, "Plan it.", ["Planned."], values=values)
        one_copy = store.stats()["stored_bytes"]
        for _ in range(60):
            chance.choice(tasks)["progress"]["done"] += 1
            store.append(P, id, "Go on.", ["Done."], values=values)
        assert store.state(P, id)["values"] == values
        work = "Stored after 60 small changes to 400 kB of nested state, against one copy"
        show_ratio(work, store.stats()["stored_bytes"], one_copy, "kB", "3x")


async def messages(scratch: Path) -> None:
    workload, quarters = Workload(), []
    with turntree.Store(scratch / "messages") as store:
        id = store.create(P)
        node = store.append(P, id, "Work through the list.")
        for _ in range(4):
            before = bytes_written()
            for _ in range(500):
                store.add_message(P, id, node, workload.prose(500)[:500])
            quarters.append(bytes_written() - before)
        assert len(store.node(P, id, node)["messages"]) == 2000
    work = "Written by the last 500 of 2,000 messages in one exchange, against the first 500"
    show_ratio(work, quarters[-1], quarters[0], "kB", "1.5x")


def with_conversations(path: Path, count: int) -> turntree.Store:
    """A store with so many conversations in one partition, begun a minute apart."""
    store = turntree.Store(path)
    if not store.partitions():
        record = Workload().record("c", 0).model_dump(mode="json")
        with tempfile.NamedTemporaryFile("w", suffix=".jsonl", dir=path.parent) as lines:
            for number in range(count):
                time = (datetime(2025, 1, 1) + timedelta(minutes=number)).isoformat() + "Z"
                record.update(id=f"c{number}", created_at=time, updated_at=time)
                print(json.dumps({"chat_id": P[0], "scope": P[1], "record": record}), file=lines)
            lines.flush()
            assert store.import_history(lines.name)["added"] == count
    return store


async def pages(scratch: Path) -> None:
    path = scratch / "many"
    many, few = with_conversations(path, 100_000), with_conversations(scratch / "few", 100)
    for order in ("created", "updated"):
        calls = [partial(store.list, P, order=order, limit=20) for store in (many, few)]
        assert all(len(call()) == 20 for call in calls)
        work = f"A page of 20 by `{order}` among 100,000 conversations, against among 100"
        show_ratio(work, *await race(*calls, runs=201), "ms", "2x")
        show_ratio("The same after idleness", *await race(*calls, runs=21, idle=IDLE), "ms", "2x")
    size = peak_memory("list", path, "--limit", 20)
    show_size("Memory for `turntree list --limit 20` among 100,000", size)


async def handles(scratch: Path) -> None:
    """Two handles append by turns, so each finds the conversation changed by the other."""
    workload, rounds = Workload(), 42
    with tempfile.TemporaryDirectory(dir=scratch) as own:
        paths = {10_000: scratch / "long", 10: Path(own, "short")}
        pairs = {size: [turntree.Store(path) for _ in range(2)] for size, path in paths.items()}
        for length, (store, _) in pairs.items():
            if not store.partitions():
                store.create(P, "c")
                for _ in range(length):
                    store.append(P, "c", *workload.exchange())
        exchanges = [workload.exchange() for _ in range(rounds)]

        def appender(stores: list[turntree.Store]) -> Callable[[], Any]:
            turns = zip(itertools.cycle(stores), exchanges)

            def append() -> None:
                store, exchange = next(turns)
                store.append(P, "c", *exchange)

            return append

        work = "An append, with two handles by turns, at 10,000 exchanges against at 10"
        calls = [appender(stores) for stores in pairs.values()]
        show_ratio(work, *await race(*calls, runs=rounds // 2), "ms")
        show_ratio(
            "The same after idleness", *await race(*calls, runs=rounds // 2, idle=IDLE), "ms"
        )


PARTS = {part.__name__: part for part in (window, state, messages, pages, handles)}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--keep", type=Path, metavar="DIRECTORY")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}; choose from {', '.join(PARTS)}")
    # On the disk that holds the checkout, since the temporary directory may be in memory.
    build = Path(__file__).parents[1] / "target"
    build.mkdir(exist_ok=True)
    if arguments.keep:
        arguments.keep.mkdir(exist_ok=True)
    for name in arguments.parts or PARTS:
        with tempfile.TemporaryDirectory(dir=build) as scratch:
            is_kept = arguments.keep and name in ("pages", "handles")
            asyncio.run(PARTS[name](arguments.keep if is_kept else Path(scratch)))


if __name__ == "__main__":
    main()
