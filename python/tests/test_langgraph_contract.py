"""The saver against LangGraph's conformance suite, and against `SqliteSaver`."""

import asyncio
import random
import sqlite3

import pytest
from graphs import ask, assistant, config, encrypting
from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

import turntree
from turntree.langgraph import TurntreeSaver


async def test_all_conformance_tests_pass(location):
    @checkpointer_test(name="turntree")
    async def saver():
        async with TurntreeSaver(location) as saver:
            await saver.aprune(await saver.athreads(), strategy="delete")
            yield saver

    results = (await validate(saver)).results.values()
    assert [failure for result in results for failure in result.failures] == []
    assert sum(result.tests_passed for result in results) == 81


class OwnSerializer(JsonPlusSerializer):
    """Not known to the saver, which therefore has no templates."""


def history(graph):
    """All that a thread holds, apart from what is random: ids, times and versions."""
    saved = list(graph.checkpointer.list(config()))
    places = {own.config["configurable"]["checkpoint_id"]: at for at, own in enumerate(saved)}
    return [
        (
            own.config["configurable"]["checkpoint_ns"].partition(":")[0],
            own.parent_config and places[own.parent_config["configurable"]["checkpoint_id"]],
            (own.metadata["source"], own.metadata["step"]),
            repr(sorted(own.checkpoint["channel_values"].items())),
            [
                (channel, repr(value[0].value if channel == "__interrupt__" else value))
                for _, channel, value in sorted(own.pending_writes, key=lambda write: write[1])
            ],
        )
        for own in saved
    ]


def act(graph, seed, step, is_async):
    """Do one random thing, which depends only on the seed and on what the graph has."""
    dice, states = random.Random(f"{seed} {step}"), list(graph.get_state_history(config()))
    at = dice.choice(states).config if states and dice.random() < 0.3 else config()
    state, kind = (
        graph.get_state(at),
        dice.choice(["run"] * 4 + ["remove", "edit", "add", "replay"]),
    )
    messages = state.values.get("messages", [])
    words = " ".join(dice.sample(["tool", "scribble", "confirm", "delegate", "tide", "knot"], 2))
    given = ask(words, f"m{step}")
    if kind == "remove" and len(messages) > 1:
        removal = {"messages": [RemoveMessage(dice.choice(messages).id)]}
        return graph.update_state(at, removal, as_node="helper") and None
    if kind in ("edit", "add") and messages:
        id = dice.choice(messages).id if kind == "edit" else f"m{step}"
        return graph.update_state(at, {"messages": [AIMessage(words, id=id)]}, "helper") and None
    if state.interrupts:
        given = Command(resume=step)
    elif kind == "replay" and state.next:
        given = None
    # With the default, an edit in place races with the save of the step before.
    durability = dice.choice(["sync", "exit"])
    if is_async:
        result = asyncio.run(graph.ainvoke(given, at, durability=durability))
    else:
        result = graph.invoke(given, at, durability=durability)
    seen = repr(result["messages"])
    # What a caller does to its result is its own affair.
    result["messages"][0].additional_kwargs["caller"] = step
    return seen


@pytest.mark.parametrize("seed", range(6))
def test_random_use_leaves_what_sqlite_has(location, seed):
    serde = [JsonPlusSerializer, encrypting, OwnSerializer][seed % 3]
    theirs = assistant(SqliteSaver(sqlite3.connect(":memory:", check_same_thread=False)))
    # Two workers take turns, and each is restarted now and then.
    ours, dice = (
        [assistant(TurntreeSaver(location, serde=serde())) for _ in "ab"],
        random.Random(seed),
    )
    for step in range(25):
        worker = dice.randrange(2)
        if dice.random() < 0.15:
            ours[worker].checkpointer.close()
            ours[worker] = assistant(TurntreeSaver(location, serde=serde()))
        assert act(ours[worker], seed, step, dice.random() < 0.5) == act(theirs, seed, step, False)
    for graph in ours:
        assert history(graph) == history(theirs)
        graph.checkpointer.close()
    with turntree.Store(location) as store:
        assert not store.verify()["damage"]
