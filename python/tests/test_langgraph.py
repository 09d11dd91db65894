"""What the LangGraph saver promises beyond the contract that all savers share."""

import base64
import dataclasses
import gc
import hashlib
import os
import runpy
import signal
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
from graphs import DeltaState, ask, assistant, chat, config, encrypting
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, ToolMessage
from langgraph.channels.transcript import TranscriptChannel
from langgraph.checkpoint.base import TranscriptConflictError, empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.serde.types import _TranscriptEntry, _TranscriptWrite
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

import turntree
from turntree.langgraph import TurntreeSaver


@pytest.fixture
def saver(path):
    with TurntreeSaver(path) as saver:
        yield saver


def save(saver, values, parent=None, **fields):
    checkpoint = {**empty_checkpoint(), "channel_values": values, **fields}
    return saver.put(parent or config(), checkpoint, {}, dict.fromkeys(values, "1"))


def values(saver, at=None):
    return saver.get_tuple(at or config()).checkpoint["channel_values"]


def texts(graph, at=None):
    return [message.content for message in graph.get_state(at or config()).values["messages"]]


def noise(seed):
    """Text that takes at least 1,000 bytes however it is compressed."""
    return hashlib.shake_128(str(seed).encode()).hexdigest(1000)


def command(*arguments):
    arguments = [sys.executable, "-m", "turntree", *map(str, arguments)]
    return subprocess.run(arguments, check=True, capture_output=True, text=True).stdout


EDITS = {
    "text": lambda message: setattr(message, "content", "Low."),
    "nested": lambda message: message.additional_kwargs["list"].append(2),
    "float for int": lambda message: message.additional_kwargs.update(one=1.0),
    "bool for int": lambda message: message.additional_kwargs.update(one=True),
    "negative zero": lambda message: message.additional_kwargs.update(zero=-0.0),
    "order": lambda message: message.additional_kwargs.update(
        one=message.additional_kwargs.pop("one")
    ),
    "extra": lambda message: setattr(message, "mood", "calm"),
    "argument": lambda message: message.tool_calls[0]["args"].update(hour=1),
    "set": lambda message: message.additional_kwargs.update(list={1}),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_an_edit_in_place_is_saved_and_reaches_no_other_copy(saver, path, edit):
    kwargs, call = {"one": 1, "zero": 0.0, "list": [1]}, {"name": "t", "args": {}, "id": "1"}
    original = AIMessage("High.", additional_kwargs=kwargs, tool_calls=[call])
    first = save(saver, {"messages": [original]})
    mine, theirs = values(saver), values(saver)
    edit(mine["messages"][0])
    second = save(saver, mine, first)
    with TurntreeSaver(path) as fresh:
        for reader in (saver, fresh):
            assert repr(values(reader, second)) == repr(mine) != repr(theirs)
            assert repr(values(reader, first)) == repr(theirs) == repr({"messages": [original]})


def test_a_repeated_id_replaces_the_checkpoint_and_leaves_its_children(saver, path):
    first = save(saver, {"list": [1, 2]})
    saver.put_writes(first, [("list", [3])], "task")
    second = save(saver, {"list": [1, 2, 3]}, first)
    save(saver, {"list": [9]}, id=first["configurable"]["checkpoint_id"])
    with TurntreeSaver(path) as fresh:
        assert (values(fresh, first), values(fresh, second)) == ({"list": [9]}, {"list": [1, 2, 3]})
        assert fresh.get_tuple(first).pending_writes == [("task", "list", [3])]


@pytest.mark.parametrize("serde", [JsonPlusSerializer, encrypting])
def test_a_long_list_is_read_whole_when_only_some_of_it_is_known(path, serde):
    whole = [{number} if number % 7 == 0 else HumanMessage(str(number)) for number in range(100)]
    with TurntreeSaver(path, serde=serde()) as saver, TurntreeSaver(path, serde=serde()) as other:
        first = save(saver, {"list": whole})
        second = save(saver, {"list": whole[::3]}, first)
        assert values(other, second) == {"list": whole[::3]}
        assert values(other, first) == {"list": whole}


def edited(message, **fields):
    vars(message).update(fields)
    return message


def call(number, **fields):
    return {"name": "t", "args": {"hour": number}, "id": str(number), "type": "tool_call", **fields}


def usage(number):
    return {"input_tokens": number, "output_tokens": -(2**40) * number, "total_tokens": 2**63}


FORMS = {
    "text": lambda n: HumanMessage("é🌊" * n, name=None if n % 3 else "ada"),
    "blocks": lambda n: AIMessage([{"type": "text", "text": str(n)}, "x"], usage_metadata=usage(n)),
    "numbers": lambda n: AIMessage("", response_metadata={"a": [n / -8, n % 2 == 0], n % 2: n}),
    "calls": lambda n: AIMessage("", tool_calls=[call(n)], response_metadata={"zero": 0.0 * -n}),
    "result": lambda n: ToolMessage("", tool_call_id=str(n), status=["error", "success"][n % 2]),
    "extra": lambda n: HumanMessage("", mood=str(n)),
    # The serialiser changes these as it reads them: all of each kind, or only the later ones.
    "number for id": lambda n: edited(HumanMessage(""), id=n),
    "wrong type": lambda n: edited(AIMessage(""), tool_calls=[call(n, type="x" if n > 40 else "")]),
    "other order": lambda n: edited(
        AIMessage(""), tool_calls=[{"id": str(n), "args": {}, "name": "0", "type": "tool_call"}]
    ),
    "chunk": lambda n: edited(
        AIMessageChunk("", tool_call_chunks=[{"name": "t", "args": f'{{"hour": {n}}}', "id": "0"}]),
        tool_calls=[call(0)],
    ),
}


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
@pytest.mark.parametrize("make", FORMS.values(), ids=FORMS)
def test_a_long_list_is_read_as_the_serialiser_reads_it(saver, path, make):
    def whole(messages):
        return repr([(own, vars(own), sorted(own.model_fields_set)) for own in messages])

    messages = [make(number) for number in range(80)]
    first = save(saver, {"messages": messages})
    expected = whole(saver.serde.loads_typed(saver.serde.dumps_typed(messages)))
    with TurntreeSaver(path) as fresh:
        read = values(fresh)["messages"]
        assert whole(read) == expected
        read[70].content, read[71].response_metadata["new"] = "Low.", 1
        assert whole(values(fresh)["messages"]) == expected
        second = save(fresh, {"messages": read}, first)
    assert whole(values(saver, second)["messages"]) == whole(read) != expected


def test_writes_may_come_before_their_checkpoint(saver):
    first, checkpoint = save(saver, {"list": [1]}), empty_checkpoint()
    ahead = {"configurable": {**first["configurable"], "checkpoint_id": checkpoint["id"]}}
    saver.put_writes(ahead, [("list", [2])], "task")
    assert saver.get_tuple(ahead) is None
    assert [saved.config for saved in saver.list(None)] == [first]
    saver.put(first, checkpoint, {}, {})
    assert saver.get_tuple(config()).pending_writes == [("task", "list", [2])]


@dataclasses.dataclass
class Tide:
    hour: int


def test_each_copy_of_the_saver_has_its_own_allow_list(path):
    with TurntreeSaver(path, serde=JsonPlusSerializer(allowed_msgpack_modules=None)) as strict:
        allowed = strict.with_allowlist([(Tide.__module__, "Tide")])
        save(allowed, {"tides": [Tide(12)]})
        for _ in range(2):
            assert values(allowed) == {"tides": [Tide(12)]}
            assert values(strict) == {"tides": [{"hour": 12}]}


@pytest.mark.parametrize("serde", [JsonPlusSerializer, encrypting])
def test_a_thread_grows_in_step_with_its_messages_even_through_subgraphs(path, serde):
    sizes = []
    with TurntreeSaver(path, serde=serde()) as saver, turntree.Store(path) as store:
        graph = chat(saver, node=chat(None)) if serde is JsonPlusSerializer else chat(saver)
        for turn in range(40):
            graph.invoke(ask(noise(turn)), config())
            sizes.append(store.list(("langgraph", "t"))[0]["size_bytes"])
    assert sizes[39] < 2.5 * sizes[19]


def test_old_messages_are_not_encrypted_again_after_a_subgraph_has_had_its_own(path):
    def delegate(state):
        return {
            "messages": chat(None).invoke(ask("Aside", f"{len(state['messages'])}"))["messages"]
        }

    sizes = []
    with TurntreeSaver(path, serde=encrypting()) as saver, turntree.Store(path) as store:
        graph = chat(saver, node=delegate)
        for turn in range(20):
            graph.invoke(ask(noise(turn)), config(), durability="sync")
            sizes.append(store.stats()["stored_bytes"])
    assert sizes[19] < 2.2 * sizes[9]


def test_a_store_with_a_key_needs_it(path):
    with TurntreeSaver(path, key="ab" * 32) as saver:
        chat(saver).invoke(ask("secret"), config())
    with pytest.raises(turntree.TurntreeError, match="key"):
        TurntreeSaver(path)


def test_the_example_remembers(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        runpy.run_module("langgraph_chat")
    assert capsys.readouterr().out.endswith("That makes 3 messages so far.\n")


def test_an_encrypted_thread_has_no_plain_text(path):
    with TurntreeSaver(path, serde=encrypting()) as saver:
        graph = assistant(saver)
        graph.invoke(ask("tool delegate secret"), {**config(), "metadata": {"user": "secret"}})
        assert texts(graph)[-1] == "About About tool delegate secret"
    with turntree.Store(path) as store:
        nodes = store.get(("langgraph", "t"), "t")["nodes"].values()
    assert not any(node.get("messages") for node in nodes)
    entries = [entry for node in nodes for entry in node.get("state", {}).values()]
    items = [base64.b64decode(item) for entry in entries for item in entry["data"]]
    assert items and not any(b"secret" in item for item in items)


def test_the_command_treats_a_thread_as_any_conversation(saver, path, tmp_path):
    graph = assistant(saver)
    graph.invoke(ask("Which tool tells the tide?"), config())
    graph.invoke(ask("Please delegate"), config())
    assert "langgraph" in command("list", path)
    assert command("show", path, "t").count("About Which tool tells the tide?") == 1
    assert "tide" in command("search", path, "tells")
    command("verify", path)
    command("backup", path, tmp_path / "backup")
    command("copy", path, tmp_path / "copy")
    command("export", path, tmp_path / "threads.jsonl")
    command("import", tmp_path / "imported", tmp_path / "threads.jsonl")
    for name in ("backup", "copy", "imported"):
        with TurntreeSaver(tmp_path / name) as other:
            assert list(other.list(None)) == list(saver.list(None))
    with turntree.Store(path) as store:
        store.prune(older_than=timedelta(0))
    assert saver.threads() == []


def test_pruning_keeps_the_state_and_what_is_displayed(saver, path):
    graph = chat(saver)
    for turn in range(3):
        graph.invoke(ask(f"Tide {turn}"), config())
    before = texts(graph)
    saver.prune(["t"])
    with TurntreeSaver(path) as fresh, turntree.Store(path) as store:
        assert (len(list(fresh.list(None))), texts(chat(fresh))) == (1, before)
        assert [shown["content"] for shown in store.transcript(("langgraph", "t"), "t")] == before


def test_a_copy_never_overwrites_a_thread(saver):
    save(saver, {"own": 1}, config("a"))
    save(saver, {"own": 2}, config("b"))
    with pytest.raises(turntree.ConflictError, match='"b" exists'):
        saver.copy_thread("a", "b")
    assert (saver.threads(), values(saver, config("b"))) == (["b", "a"], {"own": 2})


class TranscriptState(TypedDict):
    messages: Annotated[list, TranscriptChannel]


@pytest.mark.parametrize("state", [DeltaState, TranscriptState])
def test_channels_that_store_changes_survive_forks_and_pruning(location, state):
    with TurntreeSaver(location) as saver:
        ours, theirs = chat(saver, state), chat(InMemorySaver(), state)
        for graph in (ours, theirs):
            for turn in range(7):
                graph.invoke(ask(f"Tide {turn}"), config())
            graph.invoke(ask("Knots"), list(graph.get_state_history(config()))[3].config)
        everything = [
            [own.values for own in graph.get_state_history(config())] for graph in (ours, theirs)
        ]
        assert everything[0] == everything[1]
        saver.prune(["t"])
        assert len(list(saver.list(None))) < 10
        assert ours.invoke(ask("More"), config()) == theirs.invoke(ask("More"), config())


def test_a_transcript_refuses_a_second_entry_in_one_place(saver):
    def write(base, text):
        entry = _TranscriptEntry(base + 1, text, HumanMessage(text))
        return {"messages": _TranscriptWrite("one", base, base + 1, [entry])}

    first = save(saver, write(0, "a"))
    save(saver, write(1, "b"), first)
    with pytest.raises(TranscriptConflictError):
        save(saver, write(1, "c"), first)
    transcript = saver.get_transcript(config=first, ref=values(saver, first)["messages"])
    assert ([own.message_id for own in transcript.entries], transcript[2]) == (["a"], True)
    assert len(list(saver.list(None))) == 2


def test_threads_run_side_by_side(location):
    with TurntreeSaver(location) as saver, ThreadPoolExecutor(4) as pool:
        graph = chat(saver)

        def run(thread):
            for turn in range(5):
                graph.invoke(ask(f"{thread} {turn}"), config(thread))
            return texts(graph, config(thread))[::2]

        assert list(pool.map(run, "abcd")) == [[f"{t} {n}" for n in range(5)] for t in "abcd"]


def test_a_child_that_is_forked_during_a_read_collects_its_garbage(path):
    reading, forked = threading.Event(), threading.Event()

    class Slow(JsonPlusSerializer):
        def loads_typed(self, data):
            reading.set()
            forked.wait()
            return super().loads_typed(data)

    with TurntreeSaver(path, serde=Slow()) as saver, ThreadPoolExecutor(1) as pool:
        read = pool.submit(values, saver, save(saver, {"step": 1}))
        reading.wait()
        if not (child := os.fork()):
            os._exit(not gc.isenabled())
        forked.set()
        assert (os.waitpid(child, 0)[1], read.result(), gc.isenabled()) == (0, {"step": 1}, True)


@pytest.mark.parametrize("location", ["postgresql"], indirect=True)
def test_a_stalled_thread_holds_up_no_other_on_postgresql(location):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with TurntreeSaver(location) as saver, ThreadPoolExecutor(1) as pool:
        first = save(saver, {"step": 1}, config("a"))
        with subprocess.Popen(
            ["psql", location.replace("path=", "path%3D"), "-qXAt"], **pipes
        ) as psql:

            def query(sql):
                print(sql, file=psql.stdin, flush=True)
                return psql.stdout.readline().strip()

            assert query("BEGIN; SELECT 1 FROM turntree_v2_conversations FOR UPDATE;") == "1"
            stalled = pool.submit(save, saver, {"step": 2}, first)
            blocked = "SELECT bool_or(pg_backend_pid() = ANY(pg_blocking_pids(pid))) FROM pg_locks;"
            while query(blocked) != "t":
                assert not stalled.done()
            chat(saver).invoke(ask("Tide?"), config("b"))
            assert not stalled.done()
        assert values(saver, stalled.result()) == {"step": 2}


KILLED = """
import os, signal, sys, time
from graphs import *
from turntree.langgraph import TurntreeSaver

def quick(state):
    print("quick", flush=True)
    return {"notes": ["quick"]}

def slow(state):
    while sys.argv[2] == "die":
        if (saved := saver.get_tuple(config())) and saved.metadata["step"] == 0 and saved[4]:
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.01)
    return {"notes": ["slow"]}

saver = TurntreeSaver(sys.argv[1])
builder = StateGraph(Notes).add_node(quick).add_node(slow)
graph = builder.add_edge(START, "quick").add_edge(START, "slow").compile(saver)
print(graph.invoke(ask("Go") if sys.argv[2] == "die" else None, config())["notes"])
"""


def test_a_killed_graph_resumes_without_repeating_a_finished_task(location):
    def run(mode):
        arguments = [sys.executable, "-c", KILLED, str(location), mode]
        done = subprocess.run(arguments, cwd=Path(__file__).parent, stdout=subprocess.PIPE)
        return done.returncode, done.stdout

    assert run("die") == (-signal.SIGKILL, b"quick\n")
    assert run("resume") == (0, b"['quick', 'slow']\n")


@pytest.mark.parametrize("serde", [JsonPlusSerializer, encrypting])
def test_an_imported_thread_is_the_same_and_goes_on(path, tmp_path, serde):
    source, calls = tmp_path / "old #1.db", []
    with closing(sqlite3.connect(source, check_same_thread=False)) as connection:
        old = SqliteSaver(connection, serde=serde())
        for thread, text in ["a", "tool"], ["a", "delegate"], ["b", "confirm"]:
            assistant(old).invoke(ask(text), config(thread))
        expected = list(old.list(None))
    before = source.read_bytes()
    with TurntreeSaver(path, serde=serde()) as saver:
        assert saver.import_sqlite(source, progress=lambda *own: calls.append(own)) == len(expected)
        assert saver.import_sqlite(source) == 0
        assert list(saver.list(None)) == expected
        assert (calls[-1], source.read_bytes()) == ((len(expected), len(expected)), before)
        resumed = assistant(saver).invoke(Command(resume="yes"), config("b"))
        assert resumed["profile"] == {"answer": "yes"}


def test_a_file_that_is_not_a_savers_is_refused(saver, tmp_path):
    (tmp_path / "notes.txt").write_text("Tides and knots. " * 50)
    with pytest.raises(turntree.InvalidRecordError, match=r"notes\.txt.*SqliteSaver"):
        saver.import_sqlite(tmp_path / "notes.txt")
    with pytest.raises(FileNotFoundError):
        saver.import_sqlite(tmp_path / "missing.db")


def test_turntree_imports_neither_framework():
    code = "import sys, turntree; sys.exit(bool({'langgraph', 'agents'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)
