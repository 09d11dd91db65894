"""Copies the file of LangGraph's `SqliteSaver`."""

import json
import os
from collections.abc import Callable
from typing import Any

from langgraph.checkpoint.serde.base import SerializerProtocol

from . import _checkpoints, _sqlite
from ._turntree import GraphThread

# Writes are kept even if a crash lost their checkpoint. In order of id, a parent comes first.
KEYS = """
    SELECT thread_id, checkpoint_id, checkpoint_ns FROM checkpoints
    UNION SELECT thread_id, checkpoint_id, checkpoint_ns FROM writes
"""
WHERE = "WHERE thread_id = ? AND checkpoint_id = ? AND checkpoint_ns = ?"
CHECKPOINT = f"SELECT parent_checkpoint_id, type, checkpoint, metadata FROM checkpoints {WHERE}"
NO_CHECKPOINT: tuple[Any, ...] = (None, None, None, None)


def copy(
    path: str | os.PathLike[str],
    open_thread: Callable[[str], GraphThread],
    serde: SerializerProtocol,
    progress: Callable[[int, int], object] | None,
) -> int:
    # LangGraph's own bytes are copied as they are. Any others go through the saver's serialiser,
    # which may have to decrypt or to encrypt them.
    is_stock, added, current = _checkpoints.is_stock(serde), 0, None
    with _sqlite.snapshot(path, "LangGraph's SqliteSaver") as source:
        task_path = "task_path" if "task_path" in _sqlite.columns(source, "writes") else "''"
        writes = f"SELECT task_id, {task_path}, idx, channel, type, value FROM writes {WHERE}"
        (total,) = source.execute(f"SELECT count(*) FROM ({KEYS})").fetchone()
        for done, key in enumerate(source.execute(f"{KEYS} ORDER BY 1, 2"), 1):
            thread_id, id, namespace = key
            if thread_id != current:
                thread, current = open_thread(thread_id), thread_id
                stored = {listed[:2] for listed in thread.list(None, False)}
            row = None if (id, namespace) in stored else source.execute(CHECKPOINT, key).fetchone()
            parent, tag, checkpoint, metadata = row or NO_CHECKPOINT
            names, metadata = (namespace, id, parent), json.loads(metadata or "{}")
            if row and not (is_stock and tag == "msgpack"):
                decoded, checkpoint = serde.loads_typed((tag, checkpoint)), None
                values = [(*channel, None) for channel in decoded["channel_values"].items()]
                thread.put(names, {**decoded, "channel_values": {}}, metadata, values)
            rows = []
            for task, place, position, channel, tag, value in source.execute(writes, key):
                typed = (tag, value or b"")
                if not (is_stock and tag in ("msgpack", "null")):
                    typed = serde.dumps_typed(serde.loads_typed(typed))
                rows.append((task, place or "", position, channel, typed))
            thread.import_serialized(names, checkpoint, metadata, rows)
            added += row is not None
            if progress:
                progress(done, total)
    return added
