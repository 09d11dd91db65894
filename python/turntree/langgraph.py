"""A checkpointer for LangGraph.

graph = builder.compile(checkpointer=TurntreeSaver("chats.turntree"))
"""

from __future__ import annotations

import asyncio
import builtins
import os
import random
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

try:
    from langchain_core.runnables import RunnableConfig
    from langgraph.checkpoint.base import (
        BaseCheckpointSaver,
        ChannelVersions,
        Checkpoint,
        CheckpointMetadata,
        CheckpointTuple,
        DeltaChannelHistory,
        get_checkpoint_id,
    )
    from langgraph.checkpoint.serde.base import SerializerProtocol
    from langgraph.checkpoint.serde.types import _Transcript, _TranscriptRef
except ImportError as error:
    raise ImportError(
        "turntree.langgraph needs Python 3.11 and LangGraph: pip install 'turntree[langgraph]'"
    ) from error

from . import _checkpoints, _jobs, _sqlite_checkpoints
from ._checkpoints import namespace_of, thread_of
from ._turntree import Codec, GraphThread, Store

__all__ = ["TurntreeSaver"]

Saver = TypeVar("Saver", bound="TurntreeSaver")


class TurntreeSaver(BaseCheckpointSaver[str]):
    """Durable checkpoints in which each message is stored once.

    Make one and keep it: it serves `invoke` and `ainvoke`, from any number of threads. A call that
    returns has been synced.

    Args:
        path: A file, or a `postgresql://` URL.
        serde: The serialiser, by default LangGraph's.
        timeout: After so many seconds of waiting, for another writer or for the database, a call
            raises `TimedOutError`.
        key: 32 random bytes or 64 hex digits. A new store is encrypted with it, and cannot be read
            without it.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        serde: SerializerProtocol | None = None,
        timeout: float = 30,
        key: str | bytes | None = None,
    ) -> None:
        super().__init__(serde=serde)
        store = self._store = Store(path, timeout=timeout, key=key)
        self._scheduled = _jobs.schedule(lambda *_, **__: store, path, None, timeout)
        self._codec = (self.serde, _checkpoints.codec(self.serde))

    def close(self) -> None:
        """Let go of the file or the connections. Later calls raise `ClosedError`."""
        self._store.close()

    def __enter__(self: Saver) -> Saver:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    async def __aenter__(self: Saver) -> Saver:
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await _jobs.result(self._scheduled.close())

    def _current_codec(self) -> Codec:
        # `with_allowlist` copies the saver, and gives the copy another serialiser.
        if self._codec[0] is not self.serde:
            self._codec = (self.serde, _checkpoints.codec(self.serde))
        return self._codec[1]

    def _thread(self, id: object) -> GraphThread:
        return GraphThread(self._store, self._current_codec(), str(id))

    def _scheduled_thread(self, id: object) -> GraphThread:
        return GraphThread(self._scheduled, self._current_codec(), str(id))

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        thread = self._thread(thread_of(config))
        found = thread.get(namespace_of(config), get_checkpoint_id(config) or None)
        return _checkpoints.checkpoint_tuple(config, found)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        thread = self._scheduled_thread(thread_of(config))
        job = thread.get(namespace_of(config), get_checkpoint_id(config) or None)
        return _checkpoints.checkpoint_tuple(config, await _jobs.result(job))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        thread = self._thread(thread_of(config))
        with _checkpoints.TranscriptConflicts():
            _checkpoints.put(thread, config, checkpoint, metadata, new_versions)
        return _checkpoints.config_of(thread_of(config), namespace_of(config), checkpoint["id"])

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        thread = self._scheduled_thread(thread_of(config))
        with _checkpoints.TranscriptConflicts():
            await _jobs.result(_checkpoints.put(thread, config, checkpoint, metadata, new_versions))
        return _checkpoints.config_of(thread_of(config), namespace_of(config), checkpoint["id"])

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        _checkpoints.put_writes(self._thread(thread_of(config)), config, writes, task_id, task_path)

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        thread = self._scheduled_thread(thread_of(config))
        await _jobs.result(_checkpoints.put_writes(thread, config, writes, task_id, task_path))

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """Give checkpoints, greatest id first. Each is read when it is asked for."""
        given = config["configurable"] if config else {}
        only, end = given.get("checkpoint_id"), get_checkpoint_id(before) if before else None
        found = [
            (id, thread, namespace)
            for thread in ([given["thread_id"]] if config else self.threads())
            for id, namespace, metadata in self._thread(thread).list(
                given.get("checkpoint_ns"), bool(filter)
            )
            if (not only or id == only)
            and (not end or id < end)
            and (not filter or _checkpoints.passes(metadata, filter))
        ]
        found.sort(reverse=True)
        for id, thread, namespace in found if limit is None or limit < 0 else found[:limit]:
            # It may have been deleted since.
            if saved := self.get_tuple(_checkpoints.config_of(str(thread), namespace, id)):
                yield saved

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        found = self.list(config, filter=filter, before=before, limit=limit)
        while saved := await asyncio.to_thread(lambda: next(found, None)):
            yield saved

    def threads(self) -> builtins.list[str]:
        """Give every thread's id, the one that was last written first. No checkpoint is read."""
        return GraphThread.all(self._store)

    async def athreads(self) -> builtins.list[str]:
        return await asyncio.to_thread(self.threads)

    def delete_thread(self, thread_id: str) -> None:
        self._thread(thread_id).delete()

    async def adelete_thread(self, thread_id: str) -> None:
        await _jobs.result(self._scheduled_thread(thread_id).delete())

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """Copy a thread. If the target exists, this raises `ConflictError` and changes nothing."""
        self._thread(target_thread_id).copy_from(str(source_thread_id))

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await asyncio.to_thread(self.copy_thread, source_thread_id, target_thread_id)

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Delete the checkpoints of these runs. It reads the metadata of every checkpoint."""
        runs = set(_checkpoints.ids(run_ids))
        for thread in map(self._thread, self.threads() if runs else []):
            doomed = [
                (namespace, id)
                for id, namespace, metadata in thread.list(None, True)
                if "run_id" in metadata and str(metadata["run_id"]) in runs
            ]
            if doomed:
                thread.remove(doomed)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        await asyncio.to_thread(self.delete_for_runs, run_ids)

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """Delete these threads, or all but the latest checkpoint of each namespace.

        The ancestors from which a `DeltaChannel` is rebuilt are kept too.
        """
        if strategy not in ("keep_latest", "delete"):
            raise ValueError(f"strategy is {strategy!r}, and must be 'keep_latest' or 'delete'")
        for thread in map(self._thread, _checkpoints.ids(thread_ids)):
            if strategy == "delete":
                thread.delete()
            else:
                thread.remove(_checkpoints.superseded(thread))

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        await asyncio.to_thread(self.prune, thread_ids, strategy=strategy)

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        thread, id = self._thread(thread_of(config)), get_checkpoint_id(config) or None
        found = thread.history(namespace_of(config), id, [*channels])
        return _checkpoints.histories(channels, found)

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        thread, id = self._scheduled_thread(thread_of(config)), get_checkpoint_id(config) or None
        found = await _jobs.result(thread.history(namespace_of(config), id, [*channels]))
        return _checkpoints.histories(channels, found)

    def get_transcript(self, *, config: RunnableConfig, ref: _TranscriptRef) -> _Transcript:
        found = self._thread(thread_of(config)).transcript(namespace_of(config), *ref)
        return _checkpoints.transcript(ref, found)

    async def aget_transcript(self, *, config: RunnableConfig, ref: _TranscriptRef) -> _Transcript:
        job = self._scheduled_thread(thread_of(config)).transcript(namespace_of(config), *ref)
        return _checkpoints.transcript(ref, await _jobs.result(job))

    def get_next_version(self, current: str | None, channel: None) -> str:
        """Give a version in the form of LangGraph's own savers, so that their threads can go on."""
        count = int(str(current or 0).partition(".")[0])
        return f"{count + 1:032}.{random.getrandbits(40):016}"

    def import_sqlite(
        self,
        path: str | os.PathLike[str],
        *,
        progress: Callable[[int, int], object] | None = None,
    ) -> int:
        """Copy the threads in a `SqliteSaver`'s file, and give the number of new checkpoints.

        The file is only read, one checkpoint at a time. What is here already is left alone, so it
        is safe to interrupt and to repeat. `progress` is told how many checkpoints are done, and
        how many there are.
        """
        return _sqlite_checkpoints.copy(path, self._thread, self.serde, progress)
