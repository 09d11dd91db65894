"""Conversions that the extension module leaves to Python, because they are rare."""

import json
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any


def plain(value: Any) -> Any:
    """Give `value` one of JSON's own types, as `json.dumps` or else pydantic would.

    The items of a container are left for the caller to convert.
    """
    if isinstance(value, (datetime, date, time)):
        text = value.isoformat()
        return text.removesuffix("+00:00") + "Z" if text.endswith("+00:00") else text
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int.__int__(value)
    if isinstance(value, float):
        return float.__float__(value)
    if isinstance(value, Mapping):
        return dict(value.items())
    if isinstance(value, (list, tuple, set, frozenset)):
        return list(value)
    if hasattr(type(value), "__pydantic_fields_set__"):
        # JSON mode would refuse half a surrogate pair, and would not say where a bad value is.
        dumped = value.model_dump(warnings=False)
        return dumped if dumped is None or type(dumped) is bool else plain(dumped)
    return _by_pydantic(value)


# The parts of a pydantic schema that dump a value as it is, and the keys that would change that.
_PLAIN_TYPES = {"model", "model-fields", "model-field", "default", "nullable", "literal", "any"}
_PLAIN_TYPES |= {"none", "bool", "int", "float", "str", "datetime", "list", "dict"}
_INNER_KEYS = ("schema", "items_schema", "keys_schema", "values_schema")
_CHANGING_KEYS = ("serialization", "computed_fields", "root_model")


def plain_field_count(model: Any) -> int | None:
    """Count the fields of a pydantic model whose dump only copies them, or else give None."""
    if not hasattr(model, "__pydantic_fields_set__") or not model.__pydantic_complete__:
        return None
    if not model.model_dump.__module__.startswith("pydantic."):
        return None
    pending = [model.__pydantic_core_schema__]
    while pending:
        schema = pending.pop()
        changes = any(schema[key] for key in schema if key.startswith(_CHANGING_KEYS))
        is_open = schema.get("config", {}).get("extra_fields_behavior") == "allow"
        if changes or is_open or schema["type"] not in _PLAIN_TYPES:
            return None
        pending += [schema[key] for key in _INNER_KEYS if key in schema]
        pending += schema.get("fields", {}).values()
    return len(model.model_fields)


def key(value: object) -> str:
    """Spell a key that is not a string, as `json.dumps` or else pydantic would."""
    if isinstance(value, int) and not isinstance(value, bool):
        return digits(value)
    if value is None or isinstance(value, (bool, float)):
        return json.dumps(value)
    return str(next(iter(_by_pydantic({value: None}))))


def without_nodes(record: Any) -> Any:
    """Dump a record model's own fields."""
    return record.model_dump(exclude={"nodes"}, warnings=False)


# `str` and `int` refuse more than a few thousand digits, and `Decimal` does not.
def digits(number: int) -> str:
    return format(Decimal(number), "f")


def integer(written: str) -> int:
    return int(Decimal(written))


def instant(age: timedelta | datetime) -> str:
    """Spell the moment that lies this long ago. A naive datetime is in local time."""
    if isinstance(age, timedelta) and age >= timedelta(0):
        age = datetime.now(timezone.utc) - age
    if not isinstance(age, datetime):
        raise ValueError("older_than must be a datetime, or a timedelta that is not negative")
    return age.astimezone(timezone.utc).isoformat()


def _by_pydantic(value: object) -> Any:
    # Imported here because turntree does not require it.
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value)
