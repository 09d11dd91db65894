"""A history store for shinychat.

Chat("chat", client=client, history=HistoryOptions(store=TurntreeStore()))
"""

from __future__ import annotations

import builtins
import os
import weakref
from typing import Any

try:
    import shinychat.types
    from shinychat.types import ConversationMeta, ConversationPartition, ConversationStore
except ImportError as error:
    raise ImportError(
        "turntree.shinychat needs shinychat 0.7.2 or later: pip install 'turntree[shinychat]'"
    ) from error

from . import _jobs, _location
from ._models import Models
from ._turntree import Snapshot
from .errors import SchemaError

__all__ = ["TurntreeStore"]


class TurntreeStore(ConversationStore):
    """Durable chat history that is safe across tabs and workers.

    Make one per module or one per connection, before or after a `fork`. It opens its file on first
    use, and instances with the same arguments share it.

    Args:
        path: A file, or a `postgresql://` URL. By default it is `history.turntree` in the directory
            where shinychat keeps its history, and the history already there is adopted.
        legacy_dir: A directory written by shinychat's `FileConversationStore`. Its conversations
            appear in this store, and its files are never changed.
        timeout: After so many seconds of waiting, for another writer or for the database, a call
            raises `TimedOutError`.
        key: 32 random bytes or 64 hex digits. A new store is encrypted with it, and cannot be read
            without it.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        legacy_dir: str | os.PathLike[str] | None = None,
        *,
        timeout: float = 30,
        key: str | bytes | None = None,
    ) -> None:
        self._store = _jobs.schedule(_location.open_store, path, legacy_dir, timeout, key)
        self._models = Models.of(shinychat.types)
        # What each live v1 record object held when it was last read or saved, by its `id()`.
        self._known: dict[int, tuple[weakref.ref[Any], tuple[str, str], Snapshot]] = {}

    async def list(self, partition: ConversationPartition) -> builtins.list[ConversationMeta]:
        """List the conversations that this shinychat can open, newest first."""
        job = self._models.builder.list(self._store, partition)
        return self._models.entries(await _jobs.result(job))

    async def get(self, partition: ConversationPartition, conv_id: str) -> Any:
        """Read a conversation into new objects, or give None if shinychat has none by this id."""
        if not isinstance(conv_id, str):
            return None
        found = await _jobs.result(self._models.builder.get(self._store, partition, conv_id))
        if found is None:
            return None
        record, snapshot = self._models.record(*found)
        if snapshot is not None:
            self._remember(record, (partition.chat_id, partition.scope), snapshot)
        return record

    async def put(self, partition: ConversationPartition, record: Any) -> None:
        """Merge the record, as it stands now, into the stored conversation.

        Once begun, the save goes ahead even if the task is cancelled.
        """
        names = (partition.chat_id, partition.scope)
        _, known_names, earlier = self._known.get(id(record), (None, None, None))
        snapshot = Snapshot(names, record, earlier)
        if snapshot.schema > self._models.newest_schema:
            raise SchemaError(f"This shinychat could not read a v{snapshot.schema} record back")
        if earlier is not None and known_names == names and snapshot.repeats(earlier):
            return
        if snapshot.schema == 1:
            self._remember(record, names, snapshot)
        # shinychat 0.8, which alone saves v2, hands over a fresh copy of its record each time.
        await _jobs.result(snapshot.put(self._store, names, record, is_copy=snapshot.schema == 2))

    async def delete(self, partition: ConversationPartition, conv_id: str) -> None:
        """Delete a conversation, if the id names one."""
        if isinstance(conv_id, str):
            await _jobs.result(self._store.delete(partition, conv_id))

    def _remember(self, record: object, names: tuple[str, str], snapshot: Snapshot) -> None:
        known, address = self._known, id(record)
        if hasattr(record, "__weakref__"):
            known[address] = (
                weakref.ref(record, lambda _: known.pop(address, None)),
                names,
                snapshot,
            )
