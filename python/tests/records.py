"""Records to test with."""

import json
from datetime import datetime, timedelta, timezone

from shinychat.types import ConversationPartition, ConversationRecord

P = ("chat", "ada@example.com")
PARTITION = ConversationPartition(*P)
START = datetime(2027, 1, 5, 9, tzinfo=timezone.utc)


def message(role, text):
    return {"role": role, "segments": [{"content": text, "content_type": "markdown"}]}


def turn(role, text):
    return {"contents": [{"content_type": "text", "text": text}], "role": role}


def say(record, text):
    """Add an exchange to a v1 model, as shinychat does after a reply."""
    for role, said in (("user", text), ("assistant", f"re: {text}")):
        record.append_linear([turn(role, said)], [{**message(role, said), "version": 1}])
    record.response_count += 1
    return record


def v1(*texts, id="c_1", minute=0):
    created = START + timedelta(minutes=minute)
    record = ConversationRecord(id=id, title="Tides", created_at=created, updated_at=created)
    for text in texts:
        say(record, text)
    return record


def questions(record):
    return [turn["contents"][0]["text"] for turn in record.path_turns()[::2]]


def v2(*texts, id="c_2"):
    time = "2027-01-05T09:00:00Z"
    root = {"children": [], "created_at": time, "status": "ok", "messages": [], "state": {}}
    record = {
        "schema_version": 2,
        "id": id,
        "title": "Tides",
        "response_count": 0,
        "created_at": time,
        "updated_at": time,
        "client_info": {},
        "nodes": {"n_0000": root},
        "next_node_seq": 1,
        "active_leaf": "n_0000",
    }
    for text in texts:
        say_v2(record, text)
    return record


def say_v2(record, text):
    """Add an exchange, whose id is its text, to a v2 dict."""
    parent = record["nodes"][record["active_leaf"]]
    parent["children"].append(text)
    parent["selected_child"] = text
    turns = [turn("user", text), turn("assistant", f"re: {text}")]
    entry = {"kind": "chatlas", "version": 1, "mode": "delta", "data": turns}
    record["nodes"][text] = {
        "parent_id": record["active_leaf"],
        "children": [],
        "created_at": record["created_at"],
        "status": "ok",
        "input": {**message("user", text), "attachments": []},
        "messages": [message("assistant", f"re: {text}")],
        "state": {"shinychat:turns": entry},
    }
    record["active_leaf"] = text
    record["next_node_seq"] += 1
    record["response_count"] += 1
    return record


def turns_of(record, node):
    return record["nodes"][node]["state"]["shinychat:turns"]["data"]


def spelled(value):
    """Text that, unlike `==`, tells 1 from 1.0 and True, and one key order from another."""
    return json.dumps(value)
