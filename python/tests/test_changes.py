"""`put` skips the nodes that have not changed, and must never skip one that has."""

import copy
import functools
import json
import random
import sys
from datetime import timedelta, timezone
from typing import Annotated

import pytest
from pydantic import BaseModel, Field, PlainSerializer, computed_field
from records import START, P, spelled, turns_of, v1, v2

from turntree import _values

LOOK_ALIKES = [0, 0.0, -0.0, False, 1, 1.0, True, None, "", "1", 10**30, 1e30]


def fresh(rng):
    makers = [
        lambda: rng.choice(LOOK_ALIKES),
        lambda: "".join(rng.choices("ab", k=2)),
        lambda: rng.choice([list, tuple])(fresh(rng) for _ in range(rng.randrange(3))),
        lambda: {key: fresh(rng) for key in rng.sample("abc", rng.randrange(3))},
    ]
    return rng.choice(makers)()


def containers(value):
    found, pending = [], [value]
    while pending:
        value = pending.pop()
        if isinstance(value, (dict, list, tuple)):
            found += [] if isinstance(value, tuple) else [value]
            pending += value.values() if isinstance(value, dict) else value
    return found


def mutate(rng, payload):
    target = rng.choice(containers(payload))
    keys = list(target) if isinstance(target, dict) else list(range(len(target)))
    action = rng.choice(["add", "set", "remove", "move to the end"]) if keys else "add"
    key = rng.choice(keys) if keys else None
    if action == "set":
        target[key] = fresh(rng)
    elif action == "remove":
        del target[key]
    else:
        value = fresh(rng) if action == "add" else target.pop(key)
        if isinstance(target, list):
            target.append(value)
        else:
            target[rng.choice("abcd") if action == "add" else key] = value


def put(store, record, handed):
    """A throwaway copy can go back to an earlier value only if it says that it is current."""
    given, listed = handed(record), store.list(P)
    store.put(P, given, expect=listed[0]["revision"] if listed and given is not record else None)


@pytest.mark.parametrize(
    "handed", [lambda r: r, copy.deepcopy, lambda r: json.loads(json.dumps(r))]
)
def test_random_edits_to_a_dict_are_all_saved(store, handed):
    rng, record = random.Random(7), v2("a", "b", "c")
    payloads = [record["nodes"][node]["messages"][0].setdefault("x", []) for node in "abc"]
    for _ in range(500):
        mutate(rng, rng.choice(payloads))
        put(store, record, handed)
        assert spelled([m["x"] for m in store.transcript(P, "c_2")[1::2]]) == spelled(payloads)


@pytest.mark.parametrize("handed", [lambda r: r, copy.deepcopy])
def test_random_edits_to_a_model_are_all_saved(store, handed):
    rng, record = random.Random(8), v1("a", "b")
    for _ in range(500):
        mutate(rng, rng.choice(list(record.nodes.values())).ui[0].setdefault("x", {}))
        put(store, record, handed)
        stored = store.get(P, "c_1", as_stored=True)
        assert spelled(stored) == spelled(record.model_dump(mode="json"))


def test_values_that_python_calls_equal_are_told_apart(store):
    record = v2("a")
    turn = turns_of(record, "a")[0]
    for first in LOOK_ALIKES:
        for second in LOOK_ALIKES:
            for turn["x"] in (first, second):
                store.put(P, record)
            assert spelled(store.turns(P, "c_2")[0]["x"]) == spelled(second)
    for turn["x"] in (START, START.astimezone(timezone(timedelta(hours=1)))):
        store.put(P, record)
    assert store.turns(P, "c_2")[0]["x"] == "2027-01-05T10:00:00+01:00"


def test_a_value_that_cannot_be_watched_is_read_every_time(store):
    record = v2("a")
    turns_of(record, "a")[0]["x"] = buffer = bytearray(b"old")
    store.put(P, record)
    buffer[:] = b"new"
    store.put(P, record)
    assert store.turns(P, "c_2")[0]["x"] == "new"


def test_nodes_in_another_order_keep_their_own_content(store):
    record = v2("a", "b", "c")
    store.put(P, record)
    record["nodes"] = dict(reversed(record["nodes"].items()))
    store.put(P, record)
    assert store.get(P, "c_2") == record


@pytest.mark.parametrize("handed", [lambda r: r, copy.deepcopy])
def test_only_changed_nodes_are_serialised(store, monkeypatch, handed):
    record, spelled_out = v1(*"abcdefgh"), []
    for number, node in enumerate(record.nodes.values(), 1):
        node.ui[0]["long"] = 10**30 + number
    store.put(P, handed(record))
    monkeypatch.setattr(_values, "digits", lambda long: spelled_out.append(long) or str(long))
    record.nodes["n_0005"].ui[0]["segments"][0]["content"] = "edited"
    store.put(P, handed(record))
    assert spelled_out == [10**30 + 5]


class Plain(BaseModel):
    text: str = "a"

    @functools.cached_property
    def cached(self):
        return "not a field"


class Excluding(Plain):
    secret: str = Field("hidden", exclude=True)


class Serializing(Plain):
    secret: Annotated[str, PlainSerializer(lambda _: "***")] = "hidden"


class Computing(Plain):
    @computed_field
    def twice(self) -> str:
        return 2 * self.text


class Open(Plain, extra="allow"):
    pass


class Overriding(Plain):
    def model_dump(self, **_):
        return {"own": "way"}


@pytest.mark.parametrize("model", [Plain, Excluding, Serializing, Computing, Open, Overriding])
def test_a_model_is_saved_as_its_dump(store, model):
    value, id = model(more=1), store.create(P)
    for _ in range(2):
        store.append(P, id, turns=[{"model": value}])
        assert store.turns(P, id)[-1] == {"model": value.model_dump()}
        assert value.cached


def test_deleting_lets_go_of_the_callers_strings(store):
    record, text = v2("a"), "".join(["sec", "ret"])
    turns_of(record, "a")[0]["x"] = text
    before = sys.getrefcount(text)
    for _ in range(3):
        store.put(P, record)
        store.get(P, "c_2")
    store.delete(P, "c_2")
    assert sys.getrefcount(text) == before
