"""`TurntreeStore` with shinychat 0.8, whose models here are written from its schema."""

from datetime import datetime
from typing import Any, Literal

import pytest
import shinychat.types
from pydantic import BaseModel, ConfigDict
from records import PARTITION, START, P, message, turn, v1, v2

import turntree
from turntree._models import Models
from turntree.shinychat import TurntreeStore


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")


class Segment(Open):
    content: str
    content_type: Literal["markdown", "html", "text", "thinking"]
    html_deps: list[dict[str, Any]] | None = None


class Input(Open):
    role: Literal["user", "assistant", "system"]
    segments: list[Segment | dict[str, Any]]
    attachments: list[dict[str, Any]] = []


class Output(Open):
    role: Literal["user", "assistant"]
    segments: list[Segment | dict[str, Any]]
    icon: str | None = None
    attachments: list[dict[str, Any]] | None = None


class Entry(Open):
    kind: str
    version: int
    mode: Literal["delta", "snapshot"]
    data: Any


class Node(Open):
    parent_id: str | None = None
    children: list[str] = []
    selected_child: str | None = None
    created_at: datetime
    status: Literal["pending", "ok", "error", "cancelled"]
    input: Input | None = None
    messages: list[Output] = []
    state: dict[str, Entry] = {}
    error: dict[str, str] | None = None
    checkpoint: Literal["candidate", "valid", "invalid"] | None = None


class RecordV2(Open):
    schema_version: Literal[2] = 2
    id: str
    title: str
    title_source: Literal["llm", "user"] | None = None
    response_count: int = 0
    created_at: datetime
    updated_at: datetime
    client_info: dict[str, str] = {}
    nodes: dict[str, Node] = {}
    next_node_seq: int = 1
    active_leaf: str | None = None
    bookmark_state_id: str | None = None


@pytest.fixture
def store(location, monkeypatch):
    types = shinychat.types
    monkeypatch.setattr(types, "ConversationRecordV1", types.ConversationRecord, raising=False)
    monkeypatch.setattr(types, "ConversationRecordV2", RecordV2, raising=False)
    Models.of.cache_clear()
    yield TurntreeStore(location)
    Models.of.cache_clear()


async def test_each_of_an_exchanges_three_saves_comes_back(store):
    record = RecordV2.model_validate({**v2("a"), "later": {"key": None}})

    async def save():
        await store.put(PARTITION, record.model_copy(deep=True))
        assert await store.get(PARTITION, "c_2") == record

    for id in ("3fa9c1", "b07e52"):
        parent = record.nodes[record.active_leaf]
        parent.children.append(id)
        node = Node(parent_id=record.active_leaf, created_at=START, status="pending")
        node.input, node.checkpoint = Input(**message("user", id)), "candidate"
        record.nodes[id], parent.selected_child, record.active_leaf = node, id, id
        await save()
        node.status, node.messages = "ok", [Output(**message("assistant", "High."))]
        node.state["shinychat:turns"] = Entry(
            kind="chatlas", version=1, mode="delta", data=[turn("user", id)]
        )
        await save()
        node.checkpoint, record.response_count = "valid", record.response_count + 1
        await save()


async def test_v1_is_returned_as_v1_until_shinychat_converts_it(store, location):
    old = v1("a")
    await store.put(PARTITION, old)
    assert await store.get(PARTITION, "c_1") == old
    upgraded = RecordV2.model_validate(turntree.Store(location).get(P, "c_1"))
    await store.put(PARTITION, upgraded)
    assert await store.get(PARTITION, "c_1") == upgraded
    assert [meta.id for meta in await store.list(PARTITION)] == ["c_1"]
    with pytest.raises(ValueError, match="stored as v2"):
        await store.put(PARTITION, v1("a", "b"))
