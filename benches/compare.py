"""turntree with its default settings beside its peers, through Python and the command.

    pip install . shinychat==0.7.2 matplotlib openai-agents 'psycopg[binary]'
    pip install langgraph langgraph-checkpoint-sqlite
    scripts/with-postgres python benches/compare.py [SECTION[=LENGTH,...]]...

Each row gives the work, our figure, the peer's, and how many times better ours is. A section is
one of the functions in SECTIONS, and those with `lengths` take a choice, as in `replies=10,100`.
"""

import asyncio
import copy
import json
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from growth import growth
from measure import COMMAND, IDLE, PARTITION, P, disk, medians, one_round, race, seconds, show
from operations import operations
from shinychat.types import ConversationPartition, ConversationRecord, FileConversationStore
from workload import Exchange, Workload, documentation

import turntree
from turntree.shinychat import TurntreeStore


async def reply(store: Any, record: ConversationRecord) -> None:
    await store.put(PARTITION, record)
    await store.list(PARTITION)
    await store.list(PARTITION)


LENGTHS = (10, 100, 1000)


async def beside_others(path: Path) -> tuple[TurntreeStore, FileConversationStore]:
    """Our store and shinychat's, each with 30 short conversations."""
    stores = TurntreeStore(path.with_suffix(".turntree")), FileConversationStore(dir=path)
    workload = Workload(documentation)
    for other in [workload.record(f"other{number}", 10) for number in range(30)]:
        await asyncio.gather(*(store.put(PARTITION, other) for store in stores))
    return stores


async def replies(scratch: Path, lengths: Sequence[int] = LENGTHS) -> None:
    for length in lengths:
        stores, rounds = await beside_others(scratch / str(length)), []
        # Sixteen replies around the length, in each of three conversations.
        for number in range(3):
            workload = Workload(documentation, seed=number)
            record = workload.record(f"c{number}", max(length - 8, 0))
            calls = [partial(reply, store, record) for store in stores]
            await asyncio.gather(*(call() for call in calls))
            for _ in workload.grow(record, 16):
                rounds.append(await one_round(calls, len(rounds), IDLE))
            await asyncio.gather(*(store.delete(PARTITION, record.id) for store in stores))
        show(f"A reply at {length:,} exchanges", *medians(rounds))


async def gets(scratch: Path, lengths: Sequence[int] = LENGTHS) -> None:
    for length in lengths:
        stores = await beside_others(scratch / str(length))
        record = Workload(documentation, seed=0).record("read", length)
        await asyncio.gather(*(store.put(PARTITION, record) for store in stores))
        calls = [partial(store.get, PARTITION, "read") for store in stores]
        assert [await call() for call in calls] == [record] * 2
        show(f"get at {length:,} exchanges", *await race(*calls, runs=32, idle=IDLE))


async def appends(scratch: Path) -> None:
    """Means, so that checkpoints count. SQLite gets a row for the exchange, and the new leaf."""
    store, database = turntree.Store(scratch / "store"), sqlite3.connect(scratch / "sqlite")
    store.create(P, "c")
    database.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
        "CREATE TABLE chats (id TEXT PRIMARY KEY, leaf INTEGER);"
        "CREATE TABLE exchanges (id INTEGER PRIMARY KEY, chat TEXT, parent INTEGER, body TEXT);"
        "INSERT INTO chats VALUES ('c', NULL);"
    )

    def ours(exchange: Exchange) -> None:
        store.append(P, "c", exchange.input, [exchange.reply], exchange.turns)

    def theirs(exchange: Exchange) -> None:
        insert = "INSERT INTO exchanges SELECT NULL, id, leaf, ? FROM chats WHERE id = 'c'"
        with database:
            leaf = database.execute(insert, [json.dumps(exchange)]).lastrowid
            database.execute("UPDATE chats SET leaf = ? WHERE id = 'c'", [leaf])

    workload = Workload(documentation)
    for name, count, idle in (("back to back", 3000, 0), ("after idleness", 40, IDLE)):
        rounds = []
        for number, exchange in enumerate([workload.exchange() for _ in range(count)]):
            calls = partial(ours, exchange), partial(theirs, exchange)
            rounds.append(await one_round(calls, number, idle))
        show(
            f"One append, {name}, against SQLite", *map(statistics.mean, zip(*rounds, strict=True))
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
    show(
        "First list of 1,000 conversations, opening included",
        *await race(*calls, runs=15, idle=IDLE),
    )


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


async def deep_copies(scratch: Path, lengths: Sequence[int] = LENGTHS) -> None:
    """shinychat 0.8 hands over a deep copy three times an exchange. Making it is not timed."""
    store = turntree.Store(scratch / "store")

    def rewrite(record: Any) -> None:
        (scratch / "record.tmp").write_text(json.dumps(record, ensure_ascii=False))
        (scratch / "record.tmp").replace(scratch / "record.json")

    for length in lengths:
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
        show(f"0.8's three saves at {length:,} exchanges", *medians(rounds))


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
    gets,
    appends,
    first_list,
    turns,
    importing,
    search,
    deep_copies,
    postgres,
    growth,
    operations,
]


def main(choices: list[str]) -> None:
    # On the disk that holds the checkout, since the temporary directory may be in memory.
    build = Path(__file__).parents[1] / "target"
    build.mkdir(exist_ok=True)
    sections: dict[str, Any] = {section.__name__: section for section in SECTIONS}
    for name, _, lengths in (choice.partition("=") for choice in choices or sections):
        if name not in sections:
            sys.exit(f"There is no section {name!r}; choose from {', '.join(sections)}")
        chosen = [[int(length) for length in lengths.split(",")]] if lengths else []
        with tempfile.TemporaryDirectory(dir=build) as scratch:
            asyncio.run(sections[name](Path(scratch), *chosen))
        os.sync()


if __name__ == "__main__":
    main(sys.argv[1:])
