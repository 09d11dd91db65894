"""One store serves both languages, and each lists only what it can open."""

import json

import pytest
from records import v1
from shinychat.types import ConversationPartition

import turntree
from turntree.shinychat import TurntreeStore


@pytest.mark.parametrize("imported", [False, True])
async def test_conversations_of_r_are_not_listed(path, corpus, imported):
    source = corpus / "r-0.4.0.9000"
    first = json.loads((source / "expected.json").read_bytes())["conversations"][0]
    partition = ConversationPartition(first["chat_id"], first["scope"])
    with turntree.Store(path, source / "history") as store:
        if imported:
            store.import_history(source / "history")
        assert first["id"] in [entry["id"] for entry in store.list(partition)]

    store = TurntreeStore(path, source / "history")
    await store.put(partition, v1("a"))
    assert [entry.id for entry in await store.list(partition)] == ["c_1"]
