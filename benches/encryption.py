"""What a key costs, in time and on disk.

    pip install . shinychat==0.7.2
    python benches/encryption.py

Each row gives the work, its figure on a plain store and on an encrypted one, and the increase.
"""

import asyncio
import os
import tempfile
from functools import partial
from pathlib import Path

from measure import IDLE, PARTITION, P, disk, medians, one_round, race, short
from workload import Workload, documentation

import turntree
from turntree.shinychat import TurntreeStore

KEYS = {"plain": None, "encrypted": os.urandom(32)}


def show(work: str, plain: float, encrypted: float, unit: str = "ms") -> None:
    scale = {"ms": 1e3, "MB": 1e-6}[unit]
    figures = " | ".join(f"{short(figure * scale)} {unit}" for figure in (plain, encrypted))
    print(f"| {work} | {figures} | {encrypted / plain - 1:+.1%} |", flush=True)


async def saves_and_restores(scratch: Path, length: int) -> None:
    stores = [TurntreeStore(scratch / f"{name}-{length}", key=key) for name, key in KEYS.items()]
    for pace, idle, runs in (("back to back", 0, 128), ("after idleness", IDLE, 32)):
        rounds = []
        # Sixteen saves around the length, in each of a few conversations.
        for number in range(runs // 16):
            workload = Workload(documentation, seed=number)
            record = workload.record(f"{pace} {number}", length - 8)
            saves = [partial(store.put, PARTITION, record) for store in stores]
            await asyncio.gather(*(save() for save in saves))
            for _ in workload.grow(record, 16):
                rounds.append(await one_round(saves, len(rounds), idle))
        show(f"A save at {length:,} exchanges, {pace}", *medians(rounds))
        restores = [partial(store.get, PARTITION, record.id) for store in stores]
        assert [await restore() for restore in restores] == [record] * 2
        times = await race(*restores, runs=runs, idle=idle)
        show(f"A restore at {length:,} exchanges, {pace}", *times)


def sizes(scratch: Path, conversations: int, length: int) -> None:
    workload = Workload(documentation)
    exchanges = [workload.exchange() for _ in range(conversations * length)]
    found = []
    for name, key in KEYS.items():
        path = scratch / f"{name}-{conversations}-of-{length}"
        with turntree.Store(path, key=key) as store:
            for number, exchange in enumerate(exchanges):
                id = f"c{number % conversations}"
                if number < conversations:
                    store.create(P, id)
                store.append(P, id, exchange.input, [exchange.reply], exchange.turns)
            store.compact()
        found.append(disk(path))
    show(f"{conversations:,} conversations of {length:,}, compacted", found[0], found[1], "MB")


async def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for length in (10, 100, 1000):
            await saves_and_restores(Path(scratch), length)
        for length in (1, 10, 100):
            sizes(Path(scratch), 4000 // length, length)


if __name__ == "__main__":
    asyncio.run(main())
