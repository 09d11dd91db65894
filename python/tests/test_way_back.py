"""shinychat 0.7.2's own file store reads what `export` writes."""

import json

import pytest
from records import turn
from shinychat._history_client import _group_chatlas_turns
from shinychat.types import ConversationPartition, FileConversationStore


def branches(record):
    """The turns at the end of each branch of a v1 model."""
    ends = [id for id, node in record.nodes.items() if not node.children]
    return sorted(
        json.dumps(record.model_copy(update={"current_leaf": id}).path_turns()) for id in ends
    )


@pytest.mark.parametrize("converted", [False, True])
async def test_every_python_conversation_of_the_corpus(corpus, store, tmp_path, converted):
    cases = []
    for writer in corpus.glob("py-*"):
        assert store.import_history(writer / "history")["failed"] == 0
        cases += json.loads((writer / "expected.json").read_text())["conversations"]
    names = [((case["chat_id"], case["scope"]), case["id"]) for case in cases]
    if converted:
        added = [turn("user", "one\u2028more"), turn("assistant", "reply\x85")]
        for partition, id in names:
            store.append(partition, id, "one\u2028more", ["reply\x85"], added)
    assert store.export(tmp_path / "back", schema=1)["added"] == len(cases) == 35

    files = FileConversationStore(dir=tmp_path / "back")
    for partition, id in names:
        record = await files.get(ConversationPartition(*partition), id)
        ends = [
            end for end, node in store.get(partition, id)["nodes"].items() if not node["children"]
        ]
        assert branches(record) == sorted(
            json.dumps(store.turns(partition, id, end)) for end in ends
        )
        assert record.path_turns() == store.turns(partition, id)
        assert record.children_of(None)
        if converted:
            shown = [
                message for node in record.path_node_ids() for message in record.nodes[node].ui
            ]
            assert [m["segments"] for m in shown] == [
                m["segments"] for m in store.transcript(partition, id)
            ]
            assert len(record.path_node_ids()) == len(_group_chatlas_turns(record.path_turns()))
