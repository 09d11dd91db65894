"""The session inside the Agents SDK's own wrappers, which ask more of it than its four methods."""

import time
from types import SimpleNamespace

import pytest
from agents import Agent, Runner, SQLiteSession, set_tracing_disabled
from agents.extensions.memory import EncryptedSession
from agents.memory import OpenAIResponsesCompactionSession
from agents.testing import ScriptedModel, assistant_message
from cryptography.fernet import InvalidToken

import turntree
from turntree.openai_agents import TurntreeSession

set_tracing_disabled(True)


def said(text):
    return {"role": "user", "content": text}


def compacting(session, summary=None, meanwhile=None):
    """Compacts after every run, to one item, or never if there is no summary."""

    async def compact(**_request):
        if meanwhile:
            await meanwhile()
        return SimpleNamespace(output=[said(summary)], usage=None)

    return OpenAIResponsesCompactionSession(
        "ada",
        session,
        client=SimpleNamespace(responses=SimpleNamespace(compact=compact)),
        compaction_mode="input",
        should_trigger_compaction=lambda _: bool(summary),
    )


async def run(session, question):
    """Give what the model was sent."""
    model = ScriptedModel([[assistant_message("High.")]])
    await Runner.run(Agent(name="Tides", model=model), question, session=session)
    return model.last_call.input


async def test_a_wrong_key_pops_nothing(location):
    stored = TurntreeSession("ada", location)
    right, wrong = (EncryptedSession("ada", stored, key) for key in ("right", "wrong"))
    await right.add_items([said("Noon?"), said("Dusk?")])
    with pytest.raises(InvalidToken):
        await wrong.pop_item()
    assert [await right.pop_item() for _ in range(3)] == [said("Dusk?"), said("Noon?"), None]


async def test_a_limit_never_sends_a_result_without_its_call(path):
    stored = TurntreeSession("ada", path, session_settings={"limit": 2})
    call = {"type": "function_call", "call_id": "1", "name": "tides", "arguments": "{}"}
    result = {"type": "function_call_output", "call_id": "1", "output": "High."}
    await stored.add_items([call, result, said("Noon?")])
    assert await run(compacting(stored), "Dusk?") == [said("Noon?"), said("Dusk?")]


@pytest.mark.parametrize("limit", [None, 1, 2, 3, 4, 9])
async def test_a_run_compacts_what_the_model_saw_as_with_sqlite(location, limit):
    settings = {"session_settings": {"limit": limit}}
    both = TurntreeSession("ada", location, **settings), SQLiteSession("ada", **settings)
    for session in both:
        for batch in ("ab", "c", "de"):
            await session.add_items([said(text) for text in batch])
        await run(compacting(session, "Summary"), "Noon?")
    ours, theirs = [await session.get_items(99) for session in both]
    assert ours == theirs
    assert ours[-1] == said("Summary")
    with turntree.Store(location) as store:
        assert store.verify()["ok"]


async def test_a_compaction_keeps_what_another_worker_adds_meanwhile(location):
    ours, other = TurntreeSession("ada", location), TurntreeSession("ada", location)
    await run(compacting(ours, "Summary", lambda: other.add_items([said("Dusk?")])), "Noon?")
    first, _, last = await ours.get_items()
    assert (first, last) == (said("Noon?"), said("Dusk?"))


async def test_a_compaction_on_request_is_one_commit(path, store):
    session = TurntreeSession("ada", path)
    await session.add_items([said("Noon?"), said("Dusk?")])
    (before,) = store.list(("openai-agents", "ada"))
    await compacting(session, "Summary").run_compaction({"force": True})
    (after,) = store.list(("openai-agents", "ada"))
    assert await session.get_items() == [said("Summary")]
    assert (after["revision"], after["created_at"]) == (
        before["revision"] + 1,
        before["created_at"],
    )


async def test_a_compaction_drops_expired_items_and_keeps_older_ones(path, monkeypatch):
    stored = TurntreeSession("ada", path, session_settings={"limit": 1})
    session = EncryptedSession("ada", compacting(stored, "Summary"), "key", ttl=3600)
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: 1e9)
        await session.add_items([said("Expired")] * 9)
    await session.add_items([said(text) for text in "abcdefgh"])
    await run(session, "Noon?")
    kept = await session.get_items(99)
    assert (kept[0], kept[-1]) == (said("a"), said("Summary"))
    assert len(await stored.get_items(99)) == len(kept)
