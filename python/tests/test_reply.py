"""`reply` streams one response."""

import asyncio
import random
import subprocess
import sys
import time

import pytest
from records import P, v2
from test_backend import assistant, store, user  # noqa: F401

import turntree


@pytest.fixture
def chat(store):  # noqa: F811
    store.create(P, "c", system_prompt="Be brief.")
    return store


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_it_gives_the_context_and_saves_text_and_tools(chat):
    call = {"role": "assistant", "tool_calls": [{"id": "1"}]}
    with chat.reply(P, "c", "Tide?") as first:
        assert (first.context, first.system_prompt) == ([user("Tide?")], "Be brief.")
        first.write("Let me ")
        eventually(lambda: chat.turns(P, "c")[-1] == assistant("Let me "))
        first.write('"look".')
        first.add(call)
        eventually(lambda: chat.turns(P, "c")[-1] == call)
        assert chat.node(P, "c", first.node)["status"] == "pending"
        for token in ("High ", "\ud83c", "\udf0a"):
            first.write(token)
    said = [user("Tide?"), assistant('Let me "look".'), call, assistant("High 🌊")]
    assert chat.transcript(P, "c") == chat.turns(P, "c") == said
    assert chat.node(P, "c", first.node)["status"] == "ok"
    with pytest.raises(turntree.InvalidOperationError, match="ended"):
        first.write("late")

    with chat.reply(P, "c", user("At six?")) as second:
        assert second.context == [*said, user("At six?")]
    with chat.reply(P, "c", user("At dawn?"), parent=first.node) as edited:
        assert edited.context == [*said, user("At dawn?")]
    assert chat.siblings(P, "c", edited.node) == [second.node, edited.node]
    assert chat.get(P, "c")["response_count"] == 3


@pytest.mark.parametrize(
    ("raised", "status", "error"),
    [
        (RuntimeError("rate limit"), "error", {"message": "rate limit"}),
        (TimeoutError(), "error", {"message": "TimeoutError"}),
        (KeyboardInterrupt(), "cancelled", None),
    ],
)
def test_it_ends_with_what_was_written(chat, raised, status, error):
    with pytest.raises(type(raised)), chat.reply(P, "c", "Tide?") as reply:
        reply.write("Hi")
        raise raised
    node = chat.node(P, "c", reply.node)
    assert (node["status"], node.get("error"), node["messages"]) == (
        status,
        error,
        [assistant("Hi")],
    )


def test_one_that_is_dropped_is_cancelled(chat):
    chat.reply(P, "c", "Tide?").write("Hi")
    [node] = chat.last(P, "c", 1)
    assert (node["status"], node["messages"]) == ("cancelled", [assistant("Hi")])


def test_it_saves_by_the_clock_and_stores_the_text_once(chat):
    rng, before, began = random.Random(0), chat.entry(P, "c")["revision"], time.monotonic()
    with chat.reply(P, "c", "Tide?") as reply:
        while (elapsed := time.monotonic() - began) < 1.5:
            reply.write(rng.randbytes(100).hex())
            time.sleep(0.001)
    entry, text = chat.entry(P, "c"), chat.turns(P, "c")[-1]["content"]
    assert entry["revision"] - before <= 3 + 4 * max(elapsed, time.monotonic() - began)
    assert chat.stats()["stored_bytes"] < 1.2 * len(text) + 2000


def test_after_a_kill_the_saved_part_is_there_and_the_chat_goes_on(chat, location):
    script = (
        "import sys, turntree\n"
        f"with turntree.Store(sys.argv[1]).reply({P}, 'c', 'Tide?') as reply:\n"
        "    reply.write('High at'); input()"
    )
    with subprocess.Popen([sys.executable, "-c", script, location], stdin=subprocess.PIPE) as app:
        eventually(lambda: len(chat.transcript(P, "c")) == 2)
        app.kill()
    with chat.reply(P, "c", "Go on") as reply:
        assert reply.context == [user("Tide?"), assistant("High at"), user("Go on")]


def test_overlapping_replies_are_both_shown_and_both_in_the_context(chat):
    with chat.reply(P, "c", "a") as first, chat.reply(P, "c", "b") as second:
        first.write("re: a")
        second.write("re: b")
    said = [user("a"), assistant("re: a"), user("b"), assistant("re: b")]
    assert chat.transcript(P, "c") == chat.turns(P, "c") == said


def test_a_deletion_stops_it_and_nothing_comes_back(chat):
    with pytest.raises(turntree.NotFoundError), chat.reply(P, "c", "secret") as reply:
        chat.delete(P, "c")
        chat.create(P, "c")
        eventually(lambda: reply.write("more"))
    assert chat.transcript(P, "c") == []


def test_it_refuses_what_would_not_reach_the_model(chat):
    chat.put(P, record := v2("a"))
    with pytest.raises(turntree.InvalidOperationError, match="chatlas"):
        chat.reply(P, "c_2", "b")
    assert len(chat.get(P, "c_2")["nodes"]) == 2
    with pytest.raises(turntree.InvalidOperationError, match="segments"):
        chat.reply(P, "c", record["nodes"]["a"]["input"])


async def test_async_with_ends_as_ok_error_or_cancelled(chat, location):
    awaited, began = turntree.AsyncStore(location), asyncio.Event()

    async def stream(then):
        async with awaited.reply(P, "c", "Tide?") as reply:
            reply.write("Hi")
            began.set()
            await then()

    async def fail():
        raise RuntimeError("rate limit")

    task = asyncio.create_task(stream(asyncio.Event().wait))
    await began.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    with pytest.raises(RuntimeError):
        await stream(fail)
    await stream(lambda: asyncio.sleep(0))
    ended = [(node["status"], node["messages"]) for node in await awaited.last(P, "c", 9)]
    assert ended == [(status, [assistant("Hi")]) for status in ("cancelled", "error", "ok")]
