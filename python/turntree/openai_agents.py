"""A session for the OpenAI Agents SDK.

await Runner.run(agent, "Tide at noon?", session=TurntreeSession("ada", "chats.turntree"))
"""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import json
import os
import sqlite3
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

try:
    from agents import TResponseInputItem
    from agents.memory import SessionABC, SessionSettings, await_session_mutation
    from agents.memory.session_settings import coerce_session_settings, resolve_session_limit
except ImportError as error:
    raise ImportError(
        "turntree.openai_agents needs the Agents SDK: pip install 'turntree[openai-agents]'"
    ) from error

from . import _jobs, _location, _sqlite
from ._turntree import AgentSession, Job, Store

if TYPE_CHECKING:
    from agents.memory.session import _CompactionSnapshot

__all__ = ["TurntreeSession", "import_sqlite"]


class TurntreeSession(SessionABC):
    """One conversation's history, durable and safe across workers.

    Make one for each request if you like: it opens its file on first use, and instances with the
    same path share it. A write that has begun is finished even if its task is cancelled, and only
    then does the task end.

    Args:
        session_id: Any string.
        path: A file, or a `postgresql://` URL.
        session_settings: Its `limit` is how many items a run is given.
        timeout: After so many seconds of waiting, for another writer or for the database, a call
            raises `TimedOutError`.
        key: 32 random bytes or 64 hex digits. A new store is encrypted with it, and cannot be read
            without it.
    """

    def __init__(
        self,
        session_id: str,
        path: str | os.PathLike[str],
        *,
        session_settings: SessionSettings | dict[str, Any] | None = None,
        timeout: float = 30,
        key: str | bytes | None = None,
    ) -> None:
        self.session_id = session_id
        self.session_settings = coerce_session_settings(session_settings or {})
        store = _jobs.schedule(_location.open_store, os.fspath(path), None, timeout, key)
        self._session = AgentSession(store, session_id)

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """Give the newest `limit` items, oldest first. A negative limit gives all."""
        limit = resolve_session_limit(limit, self.session_settings)
        # Through a wrapper, this is how a run learns that a tool's call may have been cut off.
        if window := getattr(self, "_take_history_window", lambda: None)():
            window.limit = limit
        return await self._last(None if limit is None or limit < 0 else limit)

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Add all these items, or none."""
        if items:
            await _written(self._session.add([items], False))

    async def pop_item(self) -> TResponseInputItem | None:
        """Remove the last item and give it, or None if there is none."""
        item: TResponseInputItem | None = await _written(self._session.pop())
        return item

    async def clear_session(self) -> None:
        """Delete the session from the store."""
        await _written(self._session.clear())

    async def _last(self, count: int | None) -> list[TResponseInputItem]:
        items: list[TResponseInputItem] = await _jobs.result(self._session.items(count))
        return items

    # The SDK's wrappers look for the rest by name. Without them they fall back on several calls,
    # which can lose items. A subclass may change items on their way, so it gets no replacement.

    _windowed_get_items = get_items
    _validatable_pop = pop_item

    async def _pop_item_with_validation(
        self, validate: Callable[[TResponseInputItem], None]
    ) -> TResponseInputItem | None:
        """Pop unless `validate` raises, as `EncryptedSession`'s does if its key is wrong."""
        while True:
            revision = await _jobs.result(self._session.revision())
            if not (last := await self._last(1)):
                return None
            validate(last[0])
            if await _written(self._session.replace_last(1, [], revision)):
                return last[0]

    async def _atomic_replace_items(self, items: list[TResponseInputItem]) -> bool:
        """Store the result of a compaction that the app asked for."""
        return type(self) is TurntreeSession and bool(
            await _written(self._session.replace_last(None, items, None))
        )

    async def _get_compaction_snapshot(
        self, limit: int, *, prune_prefix: Callable[[TResponseInputItem], bool] | None = None
    ) -> _CompactionSnapshot | None:
        """Give a run the last items to compact, and a way to replace them if none has come since.

        The session's first items go too, for as long as `prune_prefix` says that they have expired.
        """
        from agents.memory.session import _CompactionSnapshot

        if type(self) is not TurntreeSession:
            return None
        revision = await _jobs.result(self._session.revision())
        found = await self._last(limit + 1)
        items = found[len(found) > limit :]

        async def replace_suffix(start: int, output: list[TResponseInputItem]) -> bool:
            if not (count := len(items[start:])):
                return False
            if prune_prefix:
                earlier = (await self._last(None))[:-count]
                if earlier and prune_prefix(earlier[0]):
                    count += len(earlier)
                    output = [*itertools.dropwhile(prune_prefix, earlier), *output]
            return bool(await _written(self._session.replace_last(count, output, revision)))

        return _CompactionSnapshot(items, len(found) <= limit, replace_suffix)


async def _written(job: Job) -> Any:
    """Wait for a write even if cancelled, since a run then reads to see whether to repeat it."""
    try:
        return await _jobs.result(job)
    except asyncio.CancelledError:
        with contextlib.suppress(Exception):
            await await_session_mutation(_jobs.result(job))
        raise


def import_sqlite(
    source: str | os.PathLike[str],
    path: str | os.PathLike[str],
    *,
    messages_table: str = "agent_messages",
    key: str | bytes | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> int:
    """Copy the sessions in a `SQLiteSession`'s file to the store at `path`. Give how many are new.

    The source is only read, one session at a time. A session that the store has is left alone, so
    it is safe to interrupt and to repeat. `progress` is told how many sessions are done, and how
    many there are. Of an `AdvancedSQLiteSession`, the branch `main` keeps the session's id, and any
    other becomes the session `id/branch`.
    """
    table, added = '"{}"'.format(messages_table.replace('"', '""')), 0
    with _sqlite.snapshot(source, "SQLiteSession") as connection:
        ids = [id for (id,) in connection.execute(f"SELECT DISTINCT session_id FROM {table}")]
        with Store(path, key=key) as store:
            for done, id in enumerate(ids, 1):
                for name, rows in _branches(connection, table, id):
                    if batches := _batches(rows):
                        added += AgentSession(store, name).add(batches, True)
                if progress:
                    progress(done, len(ids))
    return added


def _branches(
    connection: sqlite3.Connection, table: str, id: str
) -> Iterator[tuple[str, sqlite3.Cursor]]:
    branches = []
    if _sqlite.columns(connection, "message_structure"):
        query = "SELECT DISTINCT branch_id FROM message_structure WHERE session_id = ?"
        branches = connection.execute(query, [id]).fetchall()
    if not branches:
        query = f"SELECT message_data FROM {table} WHERE session_id = ? ORDER BY id"
        yield id, connection.execute(query, [id])
    for (branch,) in branches:
        query = f"""
            SELECT message_data FROM message_structure AS s JOIN {table} AS m ON m.id = message_id
            WHERE s.session_id = ? AND branch_id = ? ORDER BY sequence_number
        """
        yield id if branch == "main" else f"{id}/{branch}", connection.execute(query, [id, branch])


def _batches(rows: sqlite3.Cursor) -> list[list[Any]]:
    """Start a batch at each message of the user's. Like `SQLiteSession`, skip unreadable rows."""
    batches: list[list[Any]] = []
    for (text,) in rows:
        try:
            item = json.loads(text)
        except (ValueError, TypeError):
            continue
        if isinstance(item, dict):
            if not batches or item.get("role") == "user":
                batches.append([])
            batches[-1].append(item)
    return batches
