"""The session for the OpenAI Agents SDK, against the SDK's own `SQLiteSession`."""

import asyncio
import random
import runpy
import sqlite3
from contextlib import closing

import pytest
from agents import Agent, Runner, SQLiteSession, set_tracing_disabled
from agents.extensions.memory import AdvancedSQLiteSession
from agents.memory import Session
from agents.testing import ScriptedModel, assistant_message

import turntree
from turntree.openai_agents import TurntreeSession, import_sqlite

set_tracing_disabled(True)


def said(text, role="user"):
    return {"role": role, "content": text}


ITEMS = [
    said("Tide at noon?"),
    said([{"type": "output_text", "text": "High \ud83c \x00 é"}], "assistant"),
    {"type": "function_call", "call_id": "1", "name": "tides", "arguments": '{"hour":  12.0}'},
    {"type": "function_call_output", "call_id": "1", "output": "High. " * 4000},
    {"unknown": {"b": 1.0, "a": [None, 2**70]}, "segments": 3},
    {},
]


@pytest.mark.parametrize("seed", range(3))
async def test_random_calls_answer_as_sqlite_does(location, seed):
    dice, theirs = random.Random(seed), {id: SQLiteSession(id) for id in ("ada", "", "a/é")}
    for _ in range(150):
        id = dice.choice(list(theirs))
        method, *arguments = dice.choice(
            [("add_items", dice.choices(ITEMS, k=dice.randrange(4)))] * 6
            + [("get_items", dice.choice([None, None, -1, 0, 1, 3, 100]))] * 6
            + [("pop_item",)] * 4
            + [("clear_session",)]
        )
        ours = await getattr(TurntreeSession(id, location), method)(*arguments)
        assert repr(ours) == repr(await getattr(theirs[id], method)(*arguments))
    with turntree.Store(location) as store:
        assert store.verify()["ok"]


async def test_a_run_is_given_the_history_within_its_limit(path):
    session = TurntreeSession("ada", path, session_settings={"limit": 1})
    model = ScriptedModel([[assistant_message("High.")], [assistant_message("Low.")]])
    for question in ("Noon?", "Dusk?"):
        await Runner.run(Agent(name="Tides", model=model), question, session=session)
    assert isinstance(session, Session)
    assert [item["role"] for item in model.last_call.input] == ["assistant", "user"]
    assert len(await session.get_items(-1)) == 4


async def test_a_cleared_session_keeps_nothing(path, store):
    session = TurntreeSession("ada", path)
    await session.add_items(ITEMS)
    assert store.search(("openai-agents", "ada"), "noon")
    await session.clear_session()
    assert (store.partitions(), store.verify()["nodes"]) == ([], 0)


def test_the_example_remembers(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        runpy.run_module("agents_chat")
    assert capsys.readouterr().out.endswith("That makes 4 items so far.\n")


async def test_a_bad_item_adds_none(path):
    session = TurntreeSession("ada", path)
    with pytest.raises(turntree.InvalidRecordError):
        await session.add_items([said("Noon?"), "Dusk?"])
    assert await session.get_items() == []


async def test_a_cancelled_write_goes_ahead(path):
    session = TurntreeSession("ada", path)
    task = asyncio.create_task(session.add_items([said("Noon?")]))
    await asyncio.sleep(0)
    task.cancel()
    assert await session.get_items() == [said("Noon?")]


async def test_an_import_skips_unreadable_rows_and_is_safe_to_repeat(path, tmp_path):
    source, calls = tmp_path / "old.db", []
    for id in ("ada", "bo"):
        with closing(SQLiteSession(id, source, messages_table="items")) as old:
            await old.add_items([*ITEMS, said(id)])
    with closing(sqlite3.connect(source)) as connection, connection:
        connection.execute("INSERT INTO items (session_id, message_data) VALUES ('ada', '{')")
    before, options = source.read_bytes(), {"messages_table": "items"}
    assert import_sqlite(source, path, **options, progress=lambda *own: calls.append(own)) == 2
    assert import_sqlite(source, path, **options) == 0
    assert await TurntreeSession("ada", path).get_items() == [*ITEMS, said("ada")]
    assert (calls, source.read_bytes()) == ([(1, 2), (2, 2)], before)


async def test_an_import_keeps_branches_apart(path, tmp_path):
    source = tmp_path / "old.db"
    with closing(
        AdvancedSQLiteSession(session_id="ada", db_path=source, create_tables=True)
    ) as old:
        for text in ("Noon?", "Dusk?"):
            await old.add_items([said(text), said("High.", "assistant")])
        main = await old.get_items()
        await old.create_branch_from_turn(2, "dawn")
        await old.add_items([said("Dawn?")])
        dawn = await old.get_items()
    assert import_sqlite(source, path) == 2
    assert await TurntreeSession("ada", path).get_items() == main
    assert await TurntreeSession("ada/dawn", path).get_items() == dawn
