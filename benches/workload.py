"""Exchanges of about 1 kB of prose. Every fifth has a tool call and a widget, and every hundredth
an image. Every twentieth is edited, which leaves a branch.

The prose comes from the public datasets under TURNTREE_SHARED, or from Python's own documentation,
which the engine is not tuned to. No passage is used twice by one `Workload`. Once they run out, or
without them, words are drawn at random.
"""

import ast
import base64
import json
import os
import random
import sysconfig
from collections.abc import Callable, Iterator
from datetime import datetime, timezone
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from shinychat.types import ConversationRecord

Object = dict[str, Any]

DEPENDENCIES = [
    {
        "name": name,
        "version": "2.1.0",
        "script": [{"src": f"lib/{name}-2.1.0/{name}.min.js"}],
        "stylesheet": [],
        "meta": [],
        "head": None,
    }
    for name in ("plot", "table", "theme")
]


class Exchange(NamedTuple):
    input: Object
    reply: Object
    turns: list[Object]


@cache
def passages() -> list[str]:
    found: list[str] = []

    def collect(members: Object) -> None:
        found.extend(
            members[key] for key in ("user", "bot", "text") if isinstance(members.get(key), str)
        )

    if shared := os.environ.get("TURNTREE_SHARED"):
        for name in ("oasst_en_trees", "mtbench101"):
            for line in Path(shared, "datasets", f"{name}.jsonl").read_bytes().splitlines():
                json.loads(line, object_hook=collect)
    # The file store loses a message that has one of these, which would spoil the comparison.
    return [" ".join(text.split("\u2028")) for text in dict.fromkeys(found)]


@cache
def documentation() -> list[str]:
    """The paragraphs of the docstrings in Python's standard library."""
    found: list[str] = []
    library = Path(sysconfig.get_path("stdlib"))
    packages = ("asyncio", "email", "http", "logging", "multiprocessing", "unittest", "urllib")
    for path in sorted(own for name in (".", *packages) for own in (library / name).glob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, (ast.Module, ast.ClassDef, ast.FunctionDef)):
                found += (ast.get_docstring(node) or "").split("\n\n")
    return [text for text in dict.fromkeys(found) if text.isascii()]


@cache
def words() -> list[str]:
    made_up = (f"{(20_000 // rank + rank % 7 * rank) ** 2:x}" for rank in range(1, 20_000))
    return " ".join(passages()).split() or list(made_up)


class Workload:
    def __init__(self, source: Callable[[], list[str]] = passages, seed: int | None = None) -> None:
        """With a `seed`, the passages come in another order."""
        text = source() if seed is None else random.Random(seed).sample(source(), len(source()))
        self.passages, self.random, self.count = iter(text), random.Random(1), 0

    def prose(self, at_least: int) -> str:
        text = ""
        while len(text) < at_least:
            text += (next(self.passages, "") or " ".join(self.random.choices(words(), k=20))) + " "
        return text

    def exchange(self) -> Exchange:
        self.count += 1
        question, answer = self.prose(60), self.prose(650)
        asked: list[Object] = [{"content_type": "text", "text": question}]
        input: Object = {
            "role": "user",
            "segments": [{"content": question, "content_type": "markdown"}],
        }
        if self.count % 100 == 50:
            data = base64.b64encode(self.random.randbytes(20_000)).decode()
            input["attachments"] = [
                {
                    "mime": "image/png",
                    "name": "a.png",
                    "size": 20_000,
                    "data_url": f"data:image/png;base64,{data}",
                }
            ]
            asked.append(
                {"content_type": "image_inline", "image_content_type": "image/png", "data": data}
            )

        def reply(item: Object) -> Object:
            return {
                "contents": [item],
                "role": "assistant",
                "tokens": [400, 180, 0],
                "finish_reason": "success",
                "cost": None,
            }

        turns, segments = [{"contents": asked, "role": "user"}], []
        if self.count % 5 == 0:
            points = [self.random.randrange(1000) for _ in range(60)]
            html = f'<div class="chart" data-points="{points}"></div>'
            request = {
                "content_type": "tool_request",
                "id": f"call_{self.random.getrandbits(48):x}",
                "name": "chart",
                "arguments": {"series": self.count},
            }
            display = {"html": {"html": html, "dependencies": DEPENDENCIES}}
            result = {
                "content_type": "tool_result",
                "value": str(points),
                "request": request,
                "extra": {"display": display},
            }
            turns += [reply(request), {"contents": [result], "role": "user"}]
            segments.append(
                {"type": "html_block", "version": 1, "content": html, "html_deps": DEPENDENCIES}
            )
        turns.append(reply({"content_type": "text", "text": answer}))
        segments.append({"content": answer, "content_type": "markdown"})
        # Through JSON, so that no two exchanges share objects.
        return Exchange(
            *json.loads(json.dumps([input, {"role": "assistant", "segments": segments}, turns]))
        )

    def grow(self, record: ConversationRecord, count: int) -> Iterator[Exchange]:
        """Add exchanges to a v1 record as shinychat 0.7.2 does, and yield each."""
        for _ in range(count):
            exchange = self.exchange()
            if record.response_count % 20 == 19:
                record.current_leaf = record.nodes[record.nodes[record.current_leaf].parent].parent
            for turns, message in (
                (exchange.turns[:1], exchange.input),
                (exchange.turns[1:], exchange.reply),
            ):
                _append(record, turns, {**message, "version": 1})
            record.response_count += 1
            yield exchange

    def record(self, id: str, length: int) -> ConversationRecord:
        now = datetime.now(timezone.utc).replace(microsecond=0)
        record = ConversationRecord(
            id=id, title=f"Conversation {id}", created_at=now, updated_at=now
        )
        list(self.grow(record, length))
        return record


def _append(record: ConversationRecord, turns: list[Object], message: Object) -> None:
    """`append_linear`, without its walk up the whole path."""
    parent, record.current_leaf = record.current_leaf, None
    id = record.append_linear(turns, [message])
    if parent is not None:
        record.nodes[id].parent, record.nodes[parent].selected_child = parent, id
        record.nodes[parent].children.append(id)
