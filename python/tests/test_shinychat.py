"""`TurntreeStore`, called as shinychat 0.7.2 calls it."""

import asyncio
import copy
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from records import PARTITION, P, message, questions, say, spelled, v1, v2
from shinychat.types import ConversationPartition, ConversationStore, FileConversationStore

import turntree
from turntree.shinychat import TurntreeStore


async def test_a_record_comes_back_as_a_fresh_equal_object(location):
    store, record = TurntreeStore(location), v1("a", "b")
    assert isinstance(store, ConversationStore)
    await store.put(PARTITION, record)
    first, second = [await store.get(PARTITION, "c_1") for _ in range(2)]
    assert first == second == record
    assert first.model_dump_json() == record.model_dump_json()
    say(first, "c").nodes["n_0001"].turns[0]["role"] = "changed"
    assert await store.get(PARTITION, "c_1") == second == record
    [meta] = await store.search(PARTITION, "TIDE")
    assert meta == record.meta(size_bytes=await store.total_size(PARTITION))


@pytest.mark.parametrize(
    "id",
    [
        "../x",
        "",
        "/",
        pytest.param("a" * 5_000_000, id="long"),
        pytest.param("\0\ud83d", id="odd"),
        None,
        7,
    ],
)
async def test_an_odd_id_names_nothing(path, tmp_path, id):
    store = TurntreeStore(path, legacy_dir=tmp_path)
    assert await store.get(PARTITION, id) is None
    await store.delete(PARTITION, id)


async def test_a_save_is_captured_at_once_kept_in_order_and_not_cancelled(path):
    store, record, tasks = TurntreeStore(path), v1(), []
    for number in range(30):
        record.values = {"number": number}
        tasks.append(asyncio.create_task(store.put(PARTITION, record)))
        await asyncio.sleep(0)
        record.values["number"] = "changed after the call began"
    for task in tasks[10:]:
        task.cancel()
    assert (await store.get(PARTITION, "c_1")).values == {"number": 29}


async def test_an_unchanged_record_undoes_nothing(location):
    store = TurntreeStore(location)
    idle = v1("a", "b")
    await store.put(PARTITION, idle)
    reloaded, busy = [await store.get(PARTITION, "c_1") for _ in range(2)]
    busy.set_current_leaf("n_0002")
    busy.values = {"theme": "dark"}
    await store.put(PARTITION, busy)
    for record in (idle, reloaded):
        record.values = {}
        await store.put(PARTITION, record)
        assert await store.get(PARTITION, "c_1") == busy


async def test_a_failed_save_is_not_taken_for_done(path):
    store, record = TurntreeStore(path), v1("a")
    turntree.Store(path).put(P, v2("a", id="c_1"))
    for _ in range(2):
        with pytest.raises(ValueError, match="stored as v2"):
            await store.put(PARTITION, record)
    assert await store.list(PARTITION) == []
    with pytest.raises(turntree.SchemaError, match="turntree downgrade"):
        await store.get(PARTITION, "c_1")
    turntree.Store(path).downgrade()
    assert questions(await store.get(PARTITION, "c_1")) == ["a"]


@pytest.mark.parametrize("text", ["a\u2028b\u2029c\x85d", "half an emoji \ud83d"])
async def test_text_that_breaks_the_file_store_is_kept(location, text):
    store, record = TurntreeStore(location), v1(text)
    record.title = text
    await store.put(PARTITION, record)
    await store.put(PARTITION, say(record, "later"))
    assert questions(await store.get(PARTITION, "c_1")) == [text, "later"]
    assert (await store.list(PARTITION))[0].title == text


async def test_what_the_file_store_loses_from_its_own_files_is_recovered(path, tmp_path):
    files, record = FileConversationStore(dir=tmp_path / "old"), v1("a\u2028b")
    await files.put(PARTITION, record)
    for journal in tmp_path.glob("old/*/*/*/*.jsonl"):
        with journal.open("ab") as torn:
            torn.write('{"seq": 2, "data": {"text": "研'.encode()[:-1])
    await files.put(PARTITION, say(record, "after the tear"))
    assert await TurntreeStore(path, tmp_path / "old").get(PARTITION, "c_1") == record


def python(script, *arguments):
    preamble = "import asyncio, sys; from records import *; from turntree.shinychat import *\n"
    command = [sys.executable, "-c", preamble + script, *map(str, arguments)]
    return subprocess.Popen(command, cwd=Path(__file__).parent, stdout=subprocess.PIPE)


async def test_a_worker_that_has_listed_sees_another_workers_save(location):
    store = TurntreeStore(location)
    assert await store.list(PARTITION) == []
    with python("asyncio.run(TurntreeStore(sys.argv[1]).put(PARTITION, v1('a')))", location):
        pass
    assert [meta.id for meta in await store.list(PARTITION)] == ["c_1"]


SAVE_FOR_EVER = """
import os
async def main():
    store = TurntreeStore(sys.argv[1])
    record = await store.get(PARTITION, "c_1")
    while True:
        await store.put(PARTITION, say(record, os.urandom(500_000).hex()))
        print(record.response_count, flush=True)
asyncio.run(main())
"""


async def test_a_kill_during_a_large_save_leaves_the_old_record_or_the_new(path):
    store = TurntreeStore(path)
    await store.put(PARTITION, v1("a"))
    for pause in (0.002, 0.005, 0.011):
        with python(SAVE_FOR_EVER, path) as saver:
            first = saver.stdout.readline()
            time.sleep(pause)
            saver.send_signal(signal.SIGKILL)
            acknowledged = int((first + saver.stdout.read()).split()[-1])
        record = await store.get(PARTITION, "c_1")
        assert len(questions(record)) == record.response_count in (acknowledged, acknowledged + 1)
        await store.put(PARTITION, say(record, "next"))
        assert await store.get(PARTITION, "c_1") == record


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_store_used_before_a_fork_works_in_the_child(location):
    store = TurntreeStore(location)
    asyncio.run(store.put(PARTITION, v1("a")))
    if (child := os.fork()) == 0:
        try:
            asyncio.run(store.put(PARTITION, v1("a", "b")))
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert questions(asyncio.run(store.get(PARTITION, "c_1"))) == ["a", "b"]


def change(record, rng):
    """Do one of the things that shinychat does to the open conversation."""
    text = rng.choice(["plain", "é研🙂", '"\\\n\0', "x" * 20_000]) + str(rng.random())
    match rng.randrange(8):
        case 0 if record.nodes:
            record.set_current_leaf(record.nodes[rng.choice(list(record.nodes)[::2])].parent)
            say(record, text)
        case 1 if record.nodes:
            record.set_current_leaf(record.subtree_leaf(rng.choice(list(record.nodes))))
        case 2 if record.current_leaf:
            record.nodes[record.current_leaf].ui.append(message("assistant", text))
            record.response_count += 1
        case 3:
            record.title, record.title_source = text[:80], "user"
        case 4:
            record.values = {"n": rng.choice([1, 1.0, True, None, 2**70, [text]])}
            record.bookmark_state_id = rng.choice([None, "bookmark"])
        case 5:
            pass
        case _:
            say(record, text)


@pytest.mark.parametrize("seed", range(4))
async def test_random_calls_give_the_file_stores_answers(location, tmp_path, seed):
    rng, live = random.Random(seed), {}
    partitions = [PARTITION, ConversationPartition("chat", "bob")]
    files, ours = FileConversationStore(dir=tmp_path / "files"), TurntreeStore(location)
    for step in range(300):
        partition, id = key = rng.choice(list(live) or [(PARTITION, "missing")])
        call = rng.choice(["new", "delete", "get", "get", "list", "list", *["put"] * 8])
        if call == "new" or not live:
            live[rng.choice(partitions), f"c_{step}"] = v1(id=f"c_{step}", minute=step)
        elif call == "put":
            change(live[key], rng)
            await files.put(partition, copy.deepcopy(live[key]))
            await ours.put(partition, live[key])
        elif call == "delete":
            del live[key]
            await asyncio.gather(files.delete(partition, id), ours.delete(partition, id))
        elif call == "get":
            theirs, own = await files.get(partition, id), await ours.get(partition, id)
            assert own == theirs
            if own is not None:
                assert spelled(own.model_dump(mode="json")) == spelled(
                    theirs.model_dump(mode="json")
                )
                live[key] = own
        else:
            for theirs, own in zip(
                await files.list(partition), await ours.list(partition), strict=True
            ):
                assert 0 < own.size_bytes <= theirs.size_bytes
                assert own.model_copy(update={"size_bytes": theirs.size_bytes}) == theirs


@pytest.mark.parametrize("time", ["2016-12-31T23:59:60Z", "0000-01-01T00:00:00Z", "20270105T09Z"])
async def test_a_time_that_python_cannot_read_spoils_no_list(path, time):
    turntree.Store(path).put(P, {**v1("a").model_dump(), "created_at": time})
    [meta] = await TurntreeStore(path).list(PARTITION)
    assert meta.created_at.year == (int(time[:4]) or 1)
    assert (await TurntreeStore(path).get(PARTITION, "c_1")).created_at == meta.created_at


async def test_restored_records_count_towards_the_memory_that_is_kept(path):
    store = TurntreeStore(path)

    async def restore_and_reply(id):
        await store.put(PARTITION, v1("a tide " * 1_000_000, "unchanged above here", id=id))
        record = await store.get(PARTITION, id)
        await store.put(PARTITION, say(record, "more"))
        return questions(record)[0]

    first, unshared = await restore_and_reply("first"), "".join(["not", "kept"])
    assert sys.getrefcount(first) > sys.getrefcount(unshared)
    for number in range(3):
        await restore_and_reply(f"c_{number}")
    assert sys.getrefcount(first) == sys.getrefcount(unshared)
