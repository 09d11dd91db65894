"""A chat backend's calls: plain messages, a sidebar, pages, and an operator's verbs."""

import json
import random
import subprocess
import sys
from datetime import datetime, timezone

import pytest
from records import PARTITION, P, questions, v1, v2
from shinychat.types import ConversationPartition, FileConversationStore

import turntree
from turntree.shinychat import TurntreeStore

Q = ("chat", "ada@example.org")


@pytest.fixture
def store(location):
    with turntree.Store(location) as store:
        yield store


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def ask(store, id, text, **options):
    return store.append(P, id, user(text), [assistant(f"re: {text}")], **options)


def ids(entries):
    return [entry["id"] for entry in entries]


def command(*arguments):
    line = [sys.executable, "-m", "turntree", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True)


CALL = {"name": "gauge", "arguments": '{"port": "Dover"}'}
SHAPES = {
    "chat": [
        user("Tide?"),
        {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "function": CALL}]},
        {"role": "tool", "tool_call_id": "1", "content": "4.2 m"},
        assistant("High water."),
    ],
    "responses": [
        user([{"type": "input_text", "text": "Tide?"}]),
        {"type": "function_call", "call_id": "1", **CALL},
        {"type": "function_call_output", "call_id": "1", "output": "4.2 m"},
        {"type": "message", **assistant([{"type": "output_text", "text": "High water."}])},
    ],
    "anthropic": [
        user([{"type": "text", "text": "Tide?"}]),
        assistant([{"type": "tool_use", "id": "1", "name": "gauge", "input": {"port": "Dover"}}]),
        user([{"type": "tool_result", "tool_use_id": "1", "content": "4.2 m"}]),
        assistant([{"type": "text", "text": "High water."}]),
    ],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_plain_messages_are_said_once(store, location, shape):
    input, *messages = said = SHAPES[shape]
    id = store.create(P)
    node = store.append(P, id, input, messages)
    assert json.dumps(store.transcript(P, id)) == json.dumps(store.turns(P, id)) == json.dumps(said)
    for words in ("tide", "dover", "water high"):
        assert [hit["node"] for hit in store.search(P, words)] == [node]
    assert "Tide?" in command("show", location, id).stdout
    assert store.entry(P, id)["dialect"] == "plain"


def test_plain_messages_are_stored_once(store):
    text = random.Random(0).randbytes(100_000).hex()
    store.append(P, store.create(P, "plain"), user("q"), [assistant(text)])
    store.append(Q, store.create(Q, "shown"), "q", [text])
    assert store.entry(P, "plain")["size_bytes"] < 1.1 * store.entry(Q, "shown")["size_bytes"]


def test_a_sidebar(store):
    for day, id in enumerate("abc", 1):
        created = datetime(2020, 1, day, tzinfo=timezone.utc)
        store.create(P, id, metadata={"folder": "sea", "day": day}, created_at=created)
    store.update(P, "b", {"pinned": True, "folder": None})
    store.update(P, "a", {"pinned": True})
    assert store.entry(P, "b")["metadata"] == {"day": 2, "pinned": True}
    assert store.entry(P, "a")["created_at"] == "2020-01-01T00:00:00Z"
    assert store.entry(P, "missing") is None
    assert ids(store.list(P)) == ["c", "b", "a"]
    assert ids(store.list(P, where={"pinned": True})) == ["b", "a"]
    assert ids(store.list(P, where={"pinned": None, "folder": "sea"})) == ["c"]
    assert ids(store.list(P, order="updated", where={"pinned": True})) == ["a", "b"]
    first = store.list(P, order="updated", limit=1)
    assert ids(first + store.list(P, order="updated", after=first[0]["cursor"])) == ["a", "b", "c"]
    with pytest.raises(ValueError, match="order"):
        store.list(P, order="title")


def test_pages_of_a_long_chat(store):
    id = store.create(P)
    nodes = [ask(store, id, str(number)) for number in range(5)]
    edited = ask(store, id, "4 again", parent=nodes[3])
    page = store.last(P, id, 2)
    places = [(node["id"], node["siblings"], node["position"]) for node in page]
    assert places == [(nodes[3], [nodes[3]], 0), (edited, [nodes[4], edited], 1)]
    assert ids(store.last(P, id, 9, before=page[0]["id"])) == nodes[:3]
    assert store.turns(P, id, last=3) == store.turns(P, id)[-3:]
    assert store.turns(P, id, at=nodes[0], last=9) == [user("0"), assistant("re: 0")]
    assert store.turns(P, id, last=0) == []


def test_the_system_prompt_survives_editing_the_first_message(store):
    id = store.create(P, system_prompt="Be brief.")
    edited = store.edit(P, id, ask(store, id, "a"), user("b"))
    assert store.state(P, id)["system_prompt"] == "Be brief."
    store.finish(P, id, edited, "error", "overloaded")
    again = store.regenerate(P, id, edited)
    store.finish(P, id, again)
    assert store.turns(P, id, store.retry(P, id, again)) == [user("b")]


WRITES = {
    "append": ("q", ["r"]),
    "reply": ("q",),
    "edit": ("b", "q"),
    "retry": ("b",),
    "regenerate": ("b",),
    "add_message": ("b", "r"),
    "stream_message": ("b", "r"),
    "replace_message": ("b", "r"),
    "finish": ("b", "cancelled"),
    "capture_turns": ("b", [{"a": 1}]),
    "capture_system_prompt": ("b", "Be brief."),
    "capture_values": ("b", {"v": 1}),
    "select": ("a",),
    "select_branch": ("old",),
    "rename": ("Tides",),
    "update": ({"pinned": True},),
    "delete_branch": ("b",),
    "commit": ([{"op": "rename", "title": "Tides"}],),
    "apply_report": (turntree.Reporter().report([]),),
    "delete": (),
}


def test_every_write_can_expect_a_revision(store):
    writes = {
        verb: lambda id, expect, verb=verb: getattr(store, verb)(
            P, id, *WRITES[verb], expect=expect
        )
        for verb in WRITES
    }
    writes["put"] = lambda id, expect: store.put(P, v2("new", id=id), expect=expect)
    writes["replace"] = lambda id, expect: store.replace(P, v2("new", id=id), expect=expect)
    writes["move"] = lambda id, expect: store.move(P, Q, id, expect=expect)
    for id, write in writes.items():
        store.create(P, id, expect=0)
        for node, parent in (("a", None), ("old", "a"), ("b", "a")):
            ask(store, id, node, node=node, parent=parent)
        before = store.entry(P, id)
        with pytest.raises(turntree.ConflictError):
            write(id, before["revision"] - 1)
        assert store.entry(P, id) == before, id
        write(id, before["revision"])
        assert store.entry(P, id) != before, id


def test_a_commit_is_whole_and_holds_json_or_bytes(store):
    def state(node, key, data, **options):
        return {"op": "set_state", "node": node, "key": key, "data": data, **options}

    edits = [
        {"op": "create", "title": "Charts"},
        {"op": "add", "node": "a", "input": user("Draw it")},
        state("a", "chart", b"\x89PNG", kind="png"),
        state("a", "steps", [1]),
        state("a", "frames", [b"\0"]),
        {"op": "add", "node": "b"},
        state("b", "steps", [2], mode="delta"),
        state("b", "frames", [b"", b"\xff"], mode="delta"),
    ]
    assert store.commit(P, "c", edits) == store.entry(P, "c")["revision"]
    assert store.fold(P, "c", "chart") == {"kind": "png", "data": b"\x89PNG"}
    assert store.fold(P, "c", "steps") == {"kind": "json", "data": [1, 2]}
    assert store.fold(P, "c", "frames")["data"] == [b"\0", b"", b"\xff"]
    assert (store.fold(P, "c", "steps", "a")["data"], store.fold(P, "c", "none")) == ([1], None)

    before = store.get(P, "c")
    for error, bad in (
        (turntree.NotFoundError, {"op": "select", "node": "missing"}),
        (TypeError, {"op": "select", "node": "a", "nod": "b"}),
        (TypeError, {"op": "select"}),
        (ValueError, {"op": "shuffle"}),
    ):
        with pytest.raises(error):
            store.commit(P, "c", [{"op": "rename", "title": "Lost"}, bad])
    assert store.get(P, "c") == before

    edits = [
        {"op": "add", "node": "c", "parent": "a", "messages": [assistant("one")]},
        {"op": "move", "node": "c", "parent": "b"},
        {"op": "set_messages", "node": "c", "messages": [assistant("two")]},
        {"op": "add_message", "node": "c", "message": assistant("three")},
        {"op": "set_status", "node": "c", "status": "error", "error": {"message": "late"}},
        {"op": "delete_state", "node": "a", "key": "chart"},
        {"op": "delete_nodes", "nodes": ["b"]},
        {"op": "add", "node": "d"},
        {"op": "delete_branch", "node": "d"},
        {"op": "update", "metadata": {"pinned": True}},
        {"op": "select", "node": "c"},
    ]
    store.commit(P, "c", edits)
    assert store.transcript(P, "c") == [user("Draw it"), assistant("two"), assistant("three")]
    assert store.node(P, "c", "c")["error"] == {"message": "late"}
    assert (store.fold(P, "c", "steps")["data"], store.fold(P, "c", "chart")) == ([1, 2], None)


def test_deleting_a_branch_shows_its_neighbour(store):
    id = store.create(P)
    first = ask(store, id, "a")
    kept, doomed = ask(store, id, "kept"), ask(store, id, "secret", parent=first)
    ask(store, id, "secret too")
    store.delete_branch(P, id, doomed)
    assert (ids(store.last(P, id, 9)), store.search(P, "secret")) == ([first, kept], [])


def test_a_fork_has_one_branch_and_a_life_of_its_own(store):
    id = store.create(P, system_prompt="Be brief.")
    first = ask(store, id, "a")
    ask(store, id, "private")
    whole, shared = store.fork(P, id), store.fork(P, id, to=Q, at=first)
    turns = store.turns(P, id)
    store.delete(P, id)
    assert (store.turns(P, whole), store.turns(Q, shared)) == (turns, turns[:2])
    assert store.state(Q, shared)["system_prompt"] == "Be brief."
    assert store.search(Q, "private") == []


def test_a_move_can_be_undone_and_overwrites_nothing(store):
    for id in "ab":
        ask(store, store.create(P, id), id)
    records = [store.get(P, id) for id in "ab"]
    assert (store.move(P, Q, "a"), store.move(P, Q), store.list(P)) == (1, 1, [])
    assert store.move(Q, P) == 2
    assert [store.get(P, id) for id in "ab"] == records
    store.create(Q, "a", created_at="2020-01-01T00:00:00Z")
    with pytest.raises(turntree.ConflictError):
        store.move(P, Q, "a")
    assert store.get(P, "a") == records[0]
    assert store.verify()["ok"]


async def test_an_operators_verbs_leave_v1_to_shinychat(store, location):
    tabs = TurntreeStore(location)
    await tabs.put(PARTITION, v1("a", "b"))
    store.update(P, "c_1", {"pinned": True})
    fork = store.fork(P, "c_1")
    store.delete_branch(P, "c_1", store.last(P, "c_1", 1)[0]["id"])
    store.move(P, Q)
    moved = [await tabs.get(ConversationPartition(*Q), id) for id in ("c_1", fork)]
    assert [questions(record) for record in moved] == [["a"], ["a", "b"]]
    moved[0].title = "Renamed"
    await tabs.put(ConversationPartition(*Q), moved[0])
    assert store.entry(Q, "c_1")["metadata"] == {"pinned": True}


@pytest.mark.parametrize("imported", [False, True])
async def test_the_command_moves_history_that_its_owner_has_not_opened(
    store, location, tmp_path, imported
):
    await FileConversationStore(dir=tmp_path / "old").put(PARTITION, record := v1("a"))
    if imported:
        store.import_history(tmp_path / "old")
    move = ["move", location, "--legacy-dir", tmp_path / "old", "--scope", P[1], "--to-scope", Q[1]]
    assert command(*move).stdout == "1 conversation moved\n"
    tabs = TurntreeStore(location, tmp_path / "old")
    assert await tabs.list(PARTITION) == []
    assert await tabs.get(ConversationPartition(*Q), "c_1") == record
    assert command(*move).returncode == 3


def test_the_command_orders_and_filters(store, location):
    for id in "abc":
        store.create(P, id, metadata={"folder": "sea"})
    for id in "ba":
        store.update(P, id, {"pinned": True})

    def listed(*options):
        return json.loads(command("list", location, "--json", *options).stdout)

    options = ["--order", "updated", "--where", "pinned=true", "--where", "folder=sea"]
    [first] = listed(*options, "--limit", 1)
    assert ids([first, *listed(*options, "--after", first["cursor"])]) == ["a", "b"]
    assert command("list", location, "--where", "pinned").returncode == 2
