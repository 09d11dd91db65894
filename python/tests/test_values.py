"""Python values on their way into a store and back."""

import collections
import dataclasses
import decimal
import enum
import gc
import json
import random
import struct
import threading
import uuid
from datetime import date, datetime, timedelta, timezone
from pathlib import Path

import pydantic
import pytest
from pydantic_core import to_jsonable_python
from records import START, P, spelled, turns_of, v1, v2

import turntree


def holding(value):
    record = v2("a", "b", "c")
    turns_of(record, "c")[0]["value"] = value
    return record


def round_trip(store, value):
    store.put(P, holding(value))
    return turns_of(store.get(P, "c_2"), "c")[0]["value"]


class Colour(str, enum.Enum):
    RED = "red"


class Size(enum.IntEnum):
    LARGE = 3


class Loud(float):
    def __repr__(self):
        return "LOUD"


@dataclasses.dataclass
class Point:
    x: int


class Reading(pydantic.BaseModel):
    at: datetime
    secret: str = pydantic.Field(default="", exclude=True)
    level: float

    @pydantic.field_serializer("level")
    def in_metres(self, level):
        return f"{level} m"


@pytest.mark.parametrize(
    "value",
    [
        [[1], 1, 1.0, True, {}, [], None, 2**63, 2**64, -(2**200), -0.0, 5e-324, 1e22, 1e16],
        ["", "\0", '"\\\n\x7f', "\u2028\u2029\x85", "é研🙂", "\ud83d", "a\udc00\\u0041\ud83d"],
        {"z": 1, "a": 2, "\ud83d": 3, "": 4},
        {1: "a", 2.5: "b", None: "c", False: "d", float("inf"): "e", Size.LARGE: "f"},
        (1, (2, 3)),
        [Colour.RED, Size.LARGE, Loud(1.5), {Colour.RED: 1}, collections.OrderedDict(b=1, a=2)],
        collections.namedtuple("Pair", "a b")(1, 2),
    ],
)
def test_values_return_as_the_json_module_would_give_them(store, value):
    assert spelled(round_trip(store, value)) == spelled(json.loads(json.dumps(value)))


@pytest.mark.parametrize(
    "value",
    [
        [START, date(2027, 1, 5), START.astimezone(timezone(timedelta(hours=2))), timedelta(1)],
        [uuid.UUID(int=1), decimal.Decimal("1.10"), Path("a/b"), b"bytes", {1}, Point(1)],
        {uuid.UUID(int=1): 1, date(2027, 1, 5): 2, (1, 2): 3},
        Reading(at=START, secret="hidden", level=4.2),
    ],
)
def test_other_values_return_as_pydantic_would_give_them(store, value):
    assert spelled(round_trip(store, value)) == spelled(to_jsonable_python(value))


def test_integers_past_the_digit_limit(store):
    huge = 7**20_000
    assert round_trip(store, [huge, -huge]) == [huge, -huge]


def test_every_finite_float_keeps_its_bits_and_the_rest_become_null(store):
    floats = list(struct.unpack("5000d", random.Random(1).randbytes(40_000)))
    floats += [float("nan"), float("inf"), float("-inf")]
    expected = [value if value - value == 0 else None for value in floats]
    assert spelled(round_trip(store, floats)) == spelled(expected)


def test_strings_with_the_same_ends_stay_apart(store):
    strings = [f"same{middle:04}ends" for middle in range(2000)] * 2
    assert round_trip(store, strings) == strings


@pytest.mark.parametrize(
    "spell",
    [json.dumps, lambda r: json.dumps(r, ensure_ascii=False), lambda r: json.dumps(r).encode()],
)
def test_a_record_as_text(store, spell):
    store.put(P, spell(holding("é \\\ud83d")))
    assert store.get(P, "c_2") == holding("é \\\ud83d")


def test_datetimes_in_the_schemas_fields(store):
    record = v1("a")
    store.put(P, record.model_dump())
    assert spelled(store.get(P, "c_1", as_stored=True)) == spelled(record.model_dump(mode="json"))


def test_an_unserialisable_value_is_named_and_changes_nothing(store):
    store.put(P, v2("a"))
    record = holding([1, object()])
    with pytest.raises(turntree.UnserializableError) as raised:
        store.put(P, record)
    place = (
        "record['nodes']['c']['state']['shinychat:turns']['data'][0]['value'][1] is of type object"
    )
    assert place in str(raised.value)
    assert store.get(P, "c_2") == v2("a")
    turns_of(record, "c")[0]["value"].pop()
    store.put(P, record)
    assert store.get(P, "c_2") == holding([1])


@pytest.mark.parametrize("as_model", [False, True])
def test_a_circular_value_is_named(store, as_model):
    record = v1("a")
    given = record if as_model else record.model_dump()
    turn = record.nodes["n_0002"].turns[0] if as_model else given["nodes"]["n_0002"]["turns"][0]
    turn["loop"] = [turn, turn]
    with pytest.raises(turntree.InvalidRecordError, match=r"'n_0002'.*'loop'.*contains itself"):
        store.put(P, given)


def test_deep_nesting_works_or_is_refused_on_a_small_stack(store):
    def nested(depth):
        value = []
        for _ in range(depth):
            value = [value]
        return value

    outcomes = []

    def attempt():
        for depth in (*range(500, 512), 10_000):
            try:
                outcomes.append(type(round_trip(store, nested(depth))))
            except turntree.TooLargeError:
                outcomes.append(None)

    usual = threading.stack_size(256 << 10)
    thread = threading.Thread(target=attempt)
    thread.start()
    threading.stack_size(usual)
    thread.join()
    assert outcomes == [list] * 5 + [None] * 8
    assert store.put(P, json.dumps(store.get(P, "c_2"))) is not None


@pytest.mark.parametrize(
    "record", [None, 3, [], "", "[]", {}, {"nodes": {}}, {**v2(), "nodes": {"x": 1}}]
)
def test_what_is_no_record_is_refused(store, record):
    with pytest.raises(turntree.InvalidRecordError):
        store.put(P, record)


@pytest.mark.parametrize("enabled", [True, False])
def test_a_read_leaves_the_collector_as_it_was(store, enabled):
    store.put(P, v2("a"))
    (gc.enable if enabled else gc.disable)()
    try:
        store.get(P, "c_2")
        assert gc.isenabled() == enabled
    finally:
        gc.enable()
