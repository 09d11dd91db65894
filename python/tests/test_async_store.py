"""`turntree.AsyncStore`."""

import asyncio
import inspect
import subprocess
import sys

import pytest
from records import P, turn, v2

import turntree
from turntree import AsyncStore, Store


def texts(transcript):
    return [message["segments"][0]["content"] for message in transcript]


def test_it_has_every_verb_of_store():
    verbs = [name for name in dir(Store) if not name.startswith("_")]
    assert [name for name in dir(AsyncStore) if not name.startswith("_")] == verbs
    for name in verbs:
        own, plain = getattr(AsyncStore, name), getattr(Store, name)
        assert inspect.iscoroutinefunction(own) == (name != "reply")
        assert (own.__doc__, inspect.signature(own)) == (plain.__doc__, inspect.signature(plain))


async def test_it_gives_the_answers_of_store(location, tmp_path):
    async with AsyncStore(location) as store:
        id = await store.create(P, title="Tides")
        first = await store.append(P, id, "a", "re: a", [turn("user", "a")])
        second = await store.edit(P, id, first, "b")
        assert await store.add_message(P, id, second, "re: b") is None
        assert await store.siblings(P, id, first) == [first, second]
        assert texts(await store.transcript(P, id)) == ["b", "re: b"]
        with Store(location) as plain:
            for verb in ("get", "state", "turns", "restore"):
                assert await getattr(store, verb)(P, id) == getattr(plain, verb)(P, id)
        assert await store.get(P, "missing") is None
        with pytest.raises(turntree.NotFoundError):
            await store.turns(P, "missing")
        other = AsyncStore(tmp_path / "other")
        assert (await store.copy(other))["added"] == len(await other.list(P)) == 1
        assert (await store.verify())["ok"]
    with pytest.raises(turntree.ClosedError):
        await store.list(P)


async def test_it_opens_on_entry(path):
    store = AsyncStore(path, create=False)
    with pytest.raises(turntree.StorageError, match="no store"):
        async with store:
            pass
    Store(path).close()
    assert await store.list(P) == []


async def test_calls_take_effect_in_the_order_that_they_began(location):
    async with AsyncStore(location) as store:
        calls = [store.create(P, id) for id in "abc"]
        calls += [store.append(P, id, None, str(number)) for number in range(40) for id in "abc"]
        *_, transcript = await asyncio.gather(*calls, store.transcript(P, "b"))
        assert texts(transcript) == [str(number) for number in range(40)]

        calls = [store.append(P, id, "last") for id in "abc"]
        calls += [store.delete_partition(P), store.put(P, v2(id="d"))]
        assert (await asyncio.gather(*calls))[3] == 3
        assert [entry["id"] for entry in await store.list(P)] == ["d"]


async def test_a_cancelled_write_goes_ahead_and_its_failure_is_logged(path, caplog):
    async with AsyncStore(path) as store:
        await store.create(P, "c")
        tasks = [
            asyncio.create_task(store.append(P, id, None, str(n))) for n, id in enumerate("cccx")
        ]
        await asyncio.sleep(0)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        assert texts(await store.transcript(P, "c")) == ["0", "1", "2"]
    while 'no conversation "x"' not in caplog.text:
        await asyncio.sleep(0.01)


TYPED = """
import turntree

async def main(store: turntree.AsyncStore) -> None:
    reveal_type(await store.append(("chat", "ada"), "c", "Tide?", parent="n_0001"))
    await store.append(("chat", "ada"), "c", parnet="n_0001")
"""


def test_its_types_are_checked(tmp_path):
    command = [sys.executable, "-m", "mypy", "--config-file=", "-c", TYPED]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False).stdout
    assert 'str"' in said.splitlines()[0] and 'Unexpected keyword argument "parnet"' in said
