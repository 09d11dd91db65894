"""The installed shinychat's pydantic models, and reads that return them."""

from datetime import datetime
from functools import cache
from types import ModuleType
from typing import Any, get_args

from pydantic import TypeAdapter

from ._turntree import Builder, Snapshot
from .errors import SchemaError

META_FIELDS = ["id", "title", "created_at", "updated_at", "size_bytes"]
NODE_FIELDS = ["parent", "children", "turns", "ui", "selected_child"]
RECORD_FIELDS = [
    "schema_version",
    "id",
    "title",
    "title_source",
    "response_count",
    "created_at",
    "updated_at",
    "client_info",
    "nodes",
    "next_node_seq",
    "current_leaf",
    "values",
    "bookmark_state_id",
]


class Models:
    """Builds models without validation where that is known to give the same objects."""

    def __init__(self, types: ModuleType) -> None:
        self.meta = types.ConversationMeta
        if hasattr(types, "ConversationRecordV2"):
            self.records = {1: types.ConversationRecordV1, 2: types.ConversationRecordV2}
        else:
            self.records = {1: types.ConversationRecord}
        self.newest_schema = max(self.records)
        self.plain_meta = _is_plain(self.meta, META_FIELDS)
        v1 = None
        if _is_plain(self.records[1], RECORD_FIELDS):
            node = get_args(self.records[1].model_fields["nodes"].annotation)[-1]
            v1 = (self.records[1], node) if _is_plain(node, NODE_FIELDS) else None
        parse_time = TypeAdapter(datetime).validator.validate_python
        meta = self.meta if self.plain_meta else None
        self.builder = Builder(parse_time, meta, v1, self.newest_schema)

    @staticmethod
    @cache
    def of(types: ModuleType) -> "Models":
        return Models(types)

    def entries(self, listed: list[Any]) -> list[Any]:
        """Finish what the builder's `list` gave."""
        if self.plain_meta:
            return listed
        return [self.meta(**{key: entry[key] for key in META_FIELDS}) for entry in listed]

    def record(self, record: Any, snapshot: Snapshot | None) -> tuple[Any, Snapshot | None]:
        """Finish what the builder's `get` gave."""
        if not isinstance(record, dict):
            return record, snapshot
        if (model := self.records.get(record["schema_version"])) is None:
            raise SchemaError(
                f"Conversation {record['id']!r} is stored as v2, which needs shinychat 0.8. For "
                "this version, convert it with `turntree downgrade` or `Store.downgrade`."
            )
        return model.model_validate(record), None


def _is_plain(model: Any, fields: list[str]) -> bool:
    """Whether a model has just these fields, and validation does nothing but check their types."""
    decorators = model.__pydantic_decorators__
    return list(model.model_fields) == fields and not (
        model.model_config
        or model.__pydantic_post_init__
        or model.__pydantic_custom_init__
        or decorators.field_validators
        or decorators.model_validators
        or any(field.metadata for field in model.model_fields.values())
    )
