"""What a chat of plain messages shows is what its model gets, and what is removed stays so."""

import json

import pytest
from records import P, message, v1
from test_backend import assistant, store, user  # noqa: F401
from test_reply import chat, eventually  # noqa: F401

import turntree

# ruff: noqa: F811

GONE = assistant("[removed]")


def replace(chat, new):
    chat.replace_message(P, "c", "x", new)


def set_messages(chat, new):
    chat.commit(P, "c", [{"op": "set_messages", "node": "x", "messages": [new]}])


@pytest.mark.parametrize("redact", [replace, set_messages])
@pytest.mark.parametrize("new", ["[removed]", GONE, message("assistant", "[removed]")])
@pytest.mark.parametrize("asked", [user("q"), user("q, with a file's text")])
def test_a_replaced_message_leaves_the_turns(chat, redact, new, asked):
    secret = assistant("SECRET")
    chat.append(P, "c", user("q"), [secret], [asked, secret], node="x", kind="messages")
    chat.append(P, "c", user("q2"), [assistant("a2")])
    redact(chat, new)
    assert chat.turns(P, "c") == [asked, GONE, user("q2"), assistant("a2")]
    assert "SECRET" not in json.dumps(chat.get(P, "c"))
    redact(chat, assistant("again"))
    assert chat.turns(P, "c")[1] == assistant("again")


def test_a_turn_without_its_messages_reasoning_is_replaced(chat):
    shown = {**assistant("SECRET"), "reasoning_content": "Hm."}
    turns = [user("q"), assistant("SECRET")]
    chat.append(P, "c", user("q"), [shown], turns, node="x", kind="messages")
    replace(chat, GONE)
    assert chat.turns(P, "c") == [user("q"), GONE]


def test_a_commits_messages_are_turns_too(chat):
    chat.append(P, "c", user("q"), [assistant("a")], node="x")
    chat.commit(P, "c", [{"op": "add_message", "node": "x", "message": "b"}])
    assert chat.turns(P, "c") == [user("q"), assistant("a"), assistant("b")]
    chat.commit(P, "c", [{"op": "set_messages", "node": "x", "messages": []}])
    assert chat.turns(P, "c") == [user("q")]


def test_a_string_is_plain_among_plain_messages(chat):
    first = chat.append(P, "c", "Tide?", [assistant("High")])
    assert chat.turns(P, "c") == [user("Tide?"), assistant("High")]
    edited = chat.edit(P, "c", first, " <b>edited</b>\n")
    chat.add_message(P, "c", edited, assistant("a"))
    chat.add_message(P, "c", edited, "b")
    chat.finish(P, "c", edited)
    chat.append(P, "c", "q", "c")
    said = [user(" <b>edited</b>\n"), assistant("a"), assistant("b"), user("q"), assistant("c")]
    assert chat.transcript(P, "c") == chat.turns(P, "c") == said


def test_elsewhere_a_string_is_shinychats_and_leaves_the_turns(chat):
    turns = [user("q"), assistant("a")]
    chat.append(P, "c", "q", "a", turns, node="x")
    replace(chat, "b")
    chat.append(P, "c", "q2", "a2")
    assert ["segments" in shown for shown in chat.transcript(P, "c")] == [True] * 4
    assert chat.turns(P, "c") == turns


def test_a_reply_tells_the_model_of_strings_that_came_without_turns(chat):
    first = chat.append(P, "c", "q", "a")
    left = chat.append(P, "c", "left", "l")
    chat.append(P, "c", "right", "r", parent=first)
    with chat.reply(P, "c", "next") as reply:
        reply.write("n")
    start = [user("q"), assistant("a")]
    assert reply.context == [*start, user("right"), assistant("r"), user("next")]
    assert chat.turns(P, "c") == [*reply.context, assistant("n")]
    chat.append(P, "c", user("plain"), parent=left)
    assert chat.turns(P, "c") == [*start, user("left"), assistant("l"), user("plain")]

    again = chat.retry(P, "c", first)
    chat.add_message(P, "c", again, "b")
    chat.finish(P, "c", again)
    with chat.reply(P, "c", "next") as reply:
        assert reply.context == [user("q"), assistant("b"), user("next")]


def test_deleting_a_branch_drops_the_original(chat):
    record = v1("one", "SECRET").model_dump(mode="json")
    for node in record["nodes"].values():
        del node["ui"][0]["version"]
    chat.put(P, record)
    chat.append(P, "c_1", "three", "re")
    assert "SECRET" in json.dumps(chat.original(P, "c_1"))
    chat.delete_branch(P, "c_1", chat.last(P, "c_1", 9)[1]["id"])
    assert (chat.original(P, "c_1"), len(chat.transcript(P, "c_1"))) == (None, 2)


@pytest.mark.parametrize("answer", [[], [assistant("a")]])
def test_repeating_an_append_does_not_undo_a_deletion(chat, answer):
    chat.append(P, "c", user("q"), answer, node="x")
    chat.add_message(P, "c", "x", assistant("more"))
    chat.delete_branch(P, "c", "x")
    assert chat.append(P, "c", user("q"), answer, node="x") == "x"
    assert chat.transcript(P, "c") == []
    chat.append(P, "c", user("q"), answer, node="y")
    chat.append(P, "c", user("other"), answer, node="x")
    assert chat.transcript(P, "c") == [user("q"), *answer, user("other"), *answer]


@pytest.mark.parametrize("count", [1, 2])
def test_a_reply_does_not_overwrite_anothers_messages(chat, count):
    tools = [{"role": "tool", "content": "T"}] * count
    with pytest.raises(turntree.ConflictError), chat.reply(P, "c", "q") as reply:
        reply.write("A")
        eventually(lambda: len(chat.transcript(P, "c")) == 2)
        for tool in tools:
            chat.add_message(P, "c", reply.node, tool)
        reply.write("B")
    assert chat.transcript(P, "c") == chat.turns(P, "c") == [user("q"), assistant("A"), *tools]
    assert chat.node(P, "c", reply.node)["status"] == "pending"


def test_a_reply_takes_thousands_of_messages(chat):
    said = [assistant(str(number)) for number in range(2000)]
    with chat.reply(P, "c", "q") as reply:
        for one in said:
            reply.add(one)
    assert chat.turns(P, "c") == [user("q"), *said]
