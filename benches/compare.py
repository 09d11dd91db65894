"""turntree with its default settings beside its peers, through Python and the command.

    pip install . shinychat==0.7.2 matplotlib openai-agents 'psycopg[binary]'
    pip install langgraph langgraph-checkpoint-sqlite
    scripts/with-postgres python benches/compare.py [SECTION...]

Each row gives the work, our figure, the peer's, and how many times better ours is.
"""

import asyncio
import copy
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from growth import growth
from measure import COMMAND, PARTITION, P, disk, race, seconds, show
from operations import operations
from shinychat.types import ConversationPartition, ConversationRecord, FileConversationStore
from workload import Workload

import turntree
from turntree.shinychat import TurntreeStore


async def reply(store: Any, record: ConversationRecord) -> None:
    await store.put(PARTITION, record)
    await store.list(PARTITION)
    await store.list(PARTITION)


async def replies(scratch: Path) -> None:
    for length in (10, 100, 1000):
        stores = (
            TurntreeStore(scratch / f"{length}.turntree"),
            FileConversationStore(dir=scratch / str(length)),
        )
        workload, rounds = Workload(), []
        for other in [workload.record(f"other{number}", 10) for number in range(30)]:
            await asyncio.gather(*(store.put(PARTITION, other) for store in stores))
        # Sixteen replies around the length, in each of several conversations.
        for number in range(8 if length < 1000 else 3):
            record = (
                Workload().record(f"c{number}", length - 8)
                if length == 1000
                else workload.record(f"c{number}", length - 8)
            )
            await asyncio.gather(*(reply(store, record) for store in stores))
            for _ in workload.grow(record, 16):
                rounds.append([await seconds(partial(reply, store, record)) for store in stores])
            await asyncio.gather(*(store.delete(PARTITION, record.id) for store in stores))
        show(
            f"A reply at {length:,} exchanges",
            *(sorted(times)[len(times) // 2] for times in zip(*rounds, strict=True)),
        )

        record = Workload().record("read", length)
        await asyncio.gather(*(store.put(PARTITION, record) for store in stores))
        assert [await store.get(PARTITION, "read") for store in stores] == [record] * 2
        show(
            f"get at {length:,} exchanges",
            *await race(*(partial(store.get, PARTITION, "read") for store in stores), runs=41),
        )


async def write_history(
    directory: Path, conversations: int, length: int, owners: int = 1
) -> list[ConversationPartition]:
    workload, files = Workload(), FileConversationStore(dir=directory)
    partitions = [
        PARTITION,
        *(
            ConversationPartition("chat", f"user{number}@example.com")
            for number in range(1, owners)
        ),
    ]
    for number in range(conversations):
        await files.put(partitions[number % owners], workload.record(f"c{number}", length))
    return partitions


async def first_list(scratch: Path) -> None:
    await write_history(scratch / "files", 1000, 10)
    with turntree.Store(scratch / "0") as store:
        store.import_history(scratch / "files", partition=P)
        for number in range(1, 16):
            store.backup(scratch / str(number))
    await TurntreeStore(scratch / "0").list(PARTITION)
    unopened = (scratch / str(number) for number in range(1, 16))
    calls = (
        lambda: TurntreeStore(next(unopened)).list(PARTITION),
        lambda: FileConversationStore(dir=scratch / "files").list(PARTITION),
    )
    show("First list of 1,000 conversations, opening included", *await race(*calls, runs=15))


async def read_all(
    directory: Path, partitions: list[ConversationPartition], visit: Any = id
) -> None:
    files = FileConversationStore(dir=directory)
    for partition in partitions:
        for conversation in (await files._partition_dir(partition)).iterdir():
            visit(await files.get(partition, conversation.name))


async def importing(scratch: Path) -> None:
    partitions = await write_history(scratch / "files", 10_000, 10, owners=200)
    os.sync()
    peaks = []

    def run() -> None:
        # From a fresh process, since a forked one starts with its parent's memory on its account.
        watch = (
            "import resource as r, subprocess as s, sys\n"
            "s.run(sys.argv[1:], check=True, stdout=s.DEVNULL)\n"
            "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
        )
        store = scratch / f"{len(peaks)}.turntree"
        peaks.append(
            int(
                subprocess.check_output(
                    [sys.executable, "-Sc", watch, COMMAND, "import", store, scratch / "files"]
                )
            )
        )

    show(
        "import of 10,000 conversations, against only reading them",
        *await race(run, partial(read_all, scratch / "files", partitions), runs=3),
    )
    peak, size = max(peaks) / 1000, disk(scratch / "files") / 1e6
    print(f"The import's peak memory is {peak:.0f} MB, for {size:.0f} MB of files")


async def search(scratch: Path) -> None:
    await write_history(scratch / "files", 500, 20)
    store, found = turntree.Store(scratch / "store"), []
    store.import_history(scratch / "files")

    def visit(record: ConversationRecord) -> None:
        messages = (message for node in record.nodes.values() for message in node.ui)
        found.extend(
            m for m in messages if any("harbor" in s["content"].casefold() for s in m["segments"])
        )

    times = await race(
        partial(store.search, P, "Harbor"),
        partial(read_all, scratch / "files", [PARTITION], visit),
        runs=5,
    )
    assert len(found) == 5 * len(store.search(P, "Harbor"))
    show("search of 10,000 exchanges", *times)


async def turns(scratch: Path) -> None:
    from agents import SQLiteSession

    store, session = turntree.Store(scratch / "store"), SQLiteSession("c", scratch / "sqlite")
    store.create(P, "c")
    for exchange in (workload.exchange() for workload in [Workload()] * 1000):
        store.append(P, "c", exchange.input, [exchange.reply], exchange.turns)
        await session.add_items(exchange.turns)
    assert store.turns(P, "c") == await session.get_items()
    show(
        "turns of 1,000 exchanges, against OpenAI Agents",
        *await race(partial(store.turns, P, "c"), session.get_items, runs=41),
    )


async def deep_copies(scratch: Path) -> None:
    """shinychat 0.8 hands over a deep copy three times an exchange. Making it is not timed."""
    store = turntree.Store(scratch / "store")

    def rewrite(record: Any) -> None:
        (scratch / "record.tmp").write_text(json.dumps(record, ensure_ascii=False))
        (scratch / "record.tmp").replace(scratch / "record.json")

    for length in (10, 100, 1000):
        workload, rounds = Workload(), []
        store.put(P, workload.record(f"c{length}", length - 4))
        record = store.get(P, f"c{length}")
        store.put(P, record)
        for number in range(9):
            exchange, id, copies = workload.exchange(), f"new{number}", []
            node = {
                "parent_id": record["active_leaf"],
                "children": [],
                "created_at": record["created_at"],
                "status": "pending",
                "input": exchange.input,
            }
            record["nodes"][record["active_leaf"]] |= {"children": [id], "selected_child": id}
            record["nodes"][id], record["active_leaf"] = node, id
            entry = {"kind": "chatlas", "version": 1, "mode": "delta", "data": exchange.turns}
            for change in (
                {},
                {"status": "ok", "messages": [exchange.reply], "state": {"shinychat:turns": entry}},
                {"checkpoint": "valid"},
            ):
                node |= change
                copies.append(copy.deepcopy(record))
            rounds.append(
                [
                    sum([await seconds(partial(save, own)) for own in copies])
                    for save in (partial(store.put, P), rewrite)
                ]
            )
        show(
            f"0.8's three saves at {length:,} exchanges",
            *(sorted(times)[4] for times in zip(*rounds, strict=True)),
        )


async def postgres(scratch: Path) -> None:
    if not (url := os.environ.get("TURNTREE_TEST_POSTGRES")):
        return print("Skipped PostgreSQL: run under scripts/with-postgres")
    import psycopg

    connection = await psycopg.AsyncConnection.connect(url, autocommit=True)
    await connection.execute(
        "CREATE TABLE whole (chat text, scope text, id text, record jsonb,"
        " PRIMARY KEY (chat, scope, id))"
    )
    await connection.execute("ALTER TABLE whole ALTER record SET COMPRESSION lz4")
    store = TurntreeStore(url)

    async def save(record: ConversationRecord) -> None:
        upsert = (
            "INSERT INTO whole VALUES (%s, %s, %s, %s::jsonb)"
            " ON CONFLICT (chat, scope, id) DO UPDATE SET record = excluded.record"
        )
        await connection.execute(upsert, (*P, record.id, record.model_dump_json()))

    async def restore(id: str) -> ConversationRecord:
        rows = await connection.execute(
            "SELECT record::text FROM whole WHERE (chat, scope, id) = (%s, %s, %s)", (*P, id)
        )
        return ConversationRecord.model_validate_json((await rows.fetchone())[0])

    for length in (10, 1000):
        workload = Workload()
        record = workload.record(f"c{length}", length - 8)
        await asyncio.gather(store.put(PARTITION, record), save(record))
        grow = partial(next, workload.grow(record, 16))
        show(
            f"PostgreSQL: a save at {length:,} exchanges",
            *await race(
                partial(store.put, PARTITION, record), partial(save, record), runs=16, before=grow
            ),
        )
        assert await store.get(PARTITION, record.id) == await restore(record.id)
        show(
            f"PostgreSQL: a restore at {length:,} exchanges",
            *await race(
                partial(store.get, PARTITION, record.id), partial(restore, record.id), runs=21
            ),
        )


SECTIONS = [
    replies,
    first_list,
    turns,
    importing,
    search,
    deep_copies,
    postgres,
    growth,
    operations,
]

if __name__ == "__main__":
    # On the disk that holds the checkout, since the temporary directory may be in memory.
    build = Path(__file__).parents[1] / "target"
    build.mkdir(exist_ok=True)
    for section in (own for own in SECTIONS if own.__name__ in sys.argv or len(sys.argv) == 1):
        with tempfile.TemporaryDirectory(dir=build) as scratch:
            asyncio.run(section(Path(scratch)))
        os.sync()
