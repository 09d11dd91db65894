import builtins
import os
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias, final

from . import edits, results
from ._async_store import AsyncStore

class _HasNames(Protocol):
    @property
    def chat_id(self) -> str: ...
    @property
    def scope(self) -> str: ...

class _Model(Protocol):
    def model_dump(self) -> Any: ...

_Partition: TypeAlias = tuple[str, str] | _HasNames | results.PartitionEntry
_Path: TypeAlias = str | os.PathLike[str]
_Record: TypeAlias = Mapping[str, Any] | _Model | str | bytes
_Message: TypeAlias = Mapping[str, Any] | _Model | str
_Object: TypeAlias = dict[str, Any]
_Ended: TypeAlias = Literal["ok", "error", "cancelled"]

__all__ = [
    "Builder",
    "Job",
    "Key",
    "Reply",
    "Reporter",
    "Snapshot",
    "Store",
    "__version__",
    "default_location",
    "forget_threads",
    "is_database",
    "is_idle",
    "run",
    "scheduled",
]
__version__: str

def run(arguments: Sequence[str]) -> int: ...
def is_database(location: _Path) -> bool: ...
def default_location(ask_host: Callable[[str], Path | None]) -> Path: ...
def is_idle() -> bool: ...
def forget_threads() -> None: ...
def scheduled(location: str, open: Callable[[], Store], timeout: float) -> Any: ...

@final
class Store:
    def __new__(
        cls,
        path: _Path,
        legacy_dir: _Path | None = None,
        *,
        create: bool = True,
        timeout: float = 30,
        key: str | bytes | Key | None = None,
    ) -> Store: ...
    def close(self) -> None: ...
    def __enter__(self) -> Store: ...
    def __exit__(self, *_exception: object) -> None: ...
    def put(
        self, partition: _Partition, record: _Record, *, expect: int | None = None
    ) -> results.Saved: ...
    def replace(
        self, partition: _Partition, record: _Record, *, expect: int | None = None
    ) -> None: ...
    def get(self, partition: _Partition, id: str, as_stored: bool = False) -> _Object | None: ...
    def original(self, partition: _Partition, id: str) -> _Object | None: ...
    def list(
        self,
        partition: _Partition,
        *,
        order: Literal["created", "updated"] = "created",
        where: Mapping[str, Any] | None = None,
        limit: int | None = None,
        after: str | None = None,
    ) -> builtins.list[results.ListEntry]: ...
    def entry(self, partition: _Partition, id: str) -> results.ListEntry | None: ...
    def delete(self, partition: _Partition, id: str, *, expect: int | None = None) -> bool: ...
    def apply_report(
        self, partition: _Partition, id: str, report: str, *, expect: int | None = None
    ) -> str: ...
    def restore(self, partition: _Partition, id: str) -> str: ...
    def turns(
        self, partition: _Partition, id: str, at: str | None = None, last: int | None = None
    ) -> builtins.list[Any]: ...
    def transcript(self, partition: _Partition, id: str) -> builtins.list[_Object]: ...
    def state(self, partition: _Partition, id: str, at: str | None = None) -> results.State: ...
    def state_before(self, partition: _Partition, id: str, node: str) -> results.State: ...
    def node(self, partition: _Partition, id: str, node: str) -> _Object: ...
    def siblings(self, partition: _Partition, id: str, node: str) -> builtins.list[str]: ...
    def last(
        self, partition: _Partition, id: str, count: int, before: str | None = None
    ) -> builtins.list[_Object]: ...
    def create(
        self,
        partition: _Partition,
        id: str | None = None,
        *,
        title: str | None = None,
        system_prompt: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        created_at: datetime | str | None = None,
        expect: int | None = None,
    ) -> str: ...
    def append(
        self,
        partition: _Partition,
        id: str,
        input: _Message | None = None,
        messages: Sequence[_Message] | _Message | None = None,
        turns: Sequence[Any] | None = None,
        *,
        parent: str | None = None,
        node: str | None = None,
        status: _Ended | Literal["pending"] | None = None,
        kind: str | None = None,
        system_prompt: str | None = None,
        values: Mapping[str, Any] | None = None,
        expect: int | None = None,
    ) -> str: ...
    def reply(
        self,
        partition: _Partition,
        id: str,
        input: _Message,
        *,
        parent: str | None = None,
        expect: int | None = None,
    ) -> Reply: ...
    def edit(
        self,
        partition: _Partition,
        id: str,
        node: str,
        input: _Message,
        *,
        expect: int | None = None,
    ) -> str: ...
    def retry(
        self, partition: _Partition, id: str, node: str, *, expect: int | None = None
    ) -> str: ...
    def regenerate(
        self, partition: _Partition, id: str, node: str, *, expect: int | None = None
    ) -> str: ...
    def add_message(
        self,
        partition: _Partition,
        id: str,
        node: str,
        message: _Message,
        *,
        expect: int | None = None,
    ) -> None: ...
    def stream_message(
        self,
        partition: _Partition,
        id: str,
        node: str,
        message: _Message,
        *,
        expect: int | None = None,
    ) -> None: ...
    def replace_message(
        self,
        partition: _Partition,
        id: str,
        node: str,
        message: _Message,
        *,
        expect: int | None = None,
    ) -> None: ...
    def finish(
        self,
        partition: _Partition,
        id: str,
        node: str,
        status: _Ended = "ok",
        error: str | None = None,
        *,
        expect: int | None = None,
    ) -> None: ...
    def capture_turns(
        self,
        partition: _Partition,
        id: str,
        node: str,
        turns: Sequence[Any],
        kind: str | None = None,
        *,
        expect: int | None = None,
    ) -> None: ...
    def capture_system_prompt(
        self, partition: _Partition, id: str, node: str, prompt: str, *, expect: int | None = None
    ) -> None: ...
    def capture_values(
        self,
        partition: _Partition,
        id: str,
        node: str,
        values: Mapping[str, Any],
        *,
        expect: int | None = None,
    ) -> None: ...
    def select(
        self, partition: _Partition, id: str, node: str, *, expect: int | None = None
    ) -> None: ...
    def select_branch(
        self, partition: _Partition, id: str, node: str, *, expect: int | None = None
    ) -> str: ...
    def rename(
        self, partition: _Partition, id: str, title: str, *, expect: int | None = None
    ) -> None: ...
    def update(
        self,
        partition: _Partition,
        id: str,
        metadata: Mapping[str, Any],
        *,
        expect: int | None = None,
    ) -> None: ...
    def delete_branch(
        self, partition: _Partition, id: str, node: str, *, expect: int | None = None
    ) -> None: ...
    def fork(
        self, partition: _Partition, id: str, to: _Partition | None = None, at: str | None = None
    ) -> str: ...
    def move(
        self,
        partition: _Partition,
        to: _Partition,
        id: str | None = None,
        *,
        expect: int | None = None,
    ) -> int: ...
    def commit(
        self,
        partition: _Partition,
        id: str,
        edits: Sequence[edits.Edit],
        *,
        expect: int | None = None,
    ) -> int: ...
    def fold(
        self, partition: _Partition, id: str, key: str, at: str | None = None
    ) -> results.Folded | None: ...
    def search(
        self, partition: _Partition | None, text: str, *, limit: int | None = None
    ) -> builtins.list[results.Hit]: ...
    def partitions(self) -> builtins.list[results.PartitionEntry]: ...
    def delete_partition(self, partition: _Partition) -> int: ...
    def legacy_folders(
        self, partition: _Partition, id: str | None = None
    ) -> builtins.list[Path]: ...
    def prune(
        self,
        partition: _Partition | None = None,
        *,
        older_than: timedelta | datetime | None = None,
        max_bytes: int | None = None,
        max_partition_bytes: int | None = None,
        dry_run: bool = False,
    ) -> builtins.list[results.Pruned]: ...
    def import_history(
        self,
        *sources: _Path,
        partition: _Partition | None = None,
        id: str | None = None,
        force: bool = False,
    ) -> results.Transfer: ...
    def export(
        self,
        path: _Path,
        *,
        format: Literal["markdown", "html", "openai", "preferences", "messages"] | None = None,
        schema: Literal[1, 2] | None = None,
        partition: _Partition | None = None,
        id: str | None = None,
        force: bool = False,
    ) -> results.Transfer: ...
    def copy(
        self,
        target: Store | AsyncStore | _Path,
        *,
        partition: _Partition | None = None,
        id: str | None = None,
        force: bool = False,
        key: str | bytes | None = None,
        decrypt: bool = False,
    ) -> results.Transfer: ...
    def downgrade(
        self, partition: _Partition | None = None, id: str | None = None, *, dry_run: bool = False
    ) -> results.Transfer: ...
    def compact(self) -> results.Compaction: ...
    def backup(self, path: _Path) -> None: ...
    def stats(self) -> results.Stats: ...
    def verify(self) -> results.Verification: ...

@final
class Reply:
    @property
    def node(self) -> str: ...
    @property
    def context(self) -> list[Any]: ...
    @property
    def system_prompt(self) -> str | None: ...
    def write(self, text: str) -> None: ...
    def add(self, message: Mapping[str, Any] | _Model) -> None: ...
    def __enter__(self) -> Reply: ...
    def __exit__(
        self, _class: object, exception: BaseException | None, _traceback: object, /
    ) -> None: ...

@final
class Reporter:
    def report(
        self, messages: Sequence[Mapping[str, Any] | _Model], *, unchanged: int = 0
    ) -> str: ...
    def acknowledge(self, acknowledgement: str) -> None: ...
    def resume(self, restored: str) -> list[_Object]: ...
    def resync(self) -> None: ...

@final
class Snapshot:
    def __new__(
        cls, partition: _Partition, record: _Record, earlier: Snapshot | None
    ) -> Snapshot: ...
    @property
    def schema(self) -> int: ...
    def repeats(self, earlier: Snapshot) -> bool: ...
    def put(self, store: Store, partition: _Partition, record: _Record, is_copy: bool) -> Job: ...

@final
class Key:
    def __new__(cls, given: str | bytes) -> Key: ...

@final
class Job:
    def is_done(self) -> bool: ...
    def is_done_soon(self) -> bool: ...
    def when_done(self, listener: Callable[[], object]) -> None: ...
    def result(self) -> Any: ...
    def abandon(self) -> bool: ...

@final
class Builder:
    def __new__(
        cls,
        parse_time: Callable[[str], datetime],
        meta: type | None,
        v1: tuple[type, type] | None,
        newest_schema: int,
    ) -> Builder: ...
    def list(self, store: Store, partition: _Partition) -> Job: ...
    def get(self, store: Store, partition: _Partition, id: str) -> Job: ...

@final
class Codec:
    def __new__(
        cls,
        serde: object,
        models: tuple[list[type], type] | None,
        pointer: Callable[[str, int], object],
    ) -> Codec: ...
    def forget(self, thread: str) -> None: ...

@final
class GraphThread:
    def __new__(cls, store: Store, codec: Codec, id: str) -> GraphThread: ...
    @staticmethod
    def all(store: Store) -> builtins.list[str]: ...
    def get(self, namespace: str, id: str | None) -> Any: ...
    def list(self, namespace: str | None, with_metadata: bool) -> Any: ...
    def history(self, namespace: str, id: str | None, channels: Sequence[str]) -> Any: ...
    def transcript(self, namespace: str, id: str, head: int) -> Any: ...
    def put(
        self,
        names: tuple[str, str, str | None],
        rest: object,
        metadata: object,
        values: Sequence[tuple[Any, ...]],
    ) -> Any: ...
    def put_writes(
        self, namespace: str, id: str, writes: Sequence[tuple[str, str, int, str, object]]
    ) -> Any: ...
    def import_serialized(
        self,
        names: tuple[str, str, str | None],
        checkpoint: bytes | None,
        metadata: object,
        writes: Sequence[tuple[str, str, int, str, tuple[str, bytes]]],
    ) -> Any: ...
    def remove(self, checkpoints: Sequence[tuple[str, str]]) -> Any: ...
    def delete(self) -> Any: ...
    def copy_from(self, source: str) -> Any: ...

@final
class AgentSession:
    def __new__(cls, store: Store, id: str) -> AgentSession: ...
    def items(self, limit: int | None) -> Any: ...
    def add(self, batches: Sequence[Sequence[object]], only_if_new: bool) -> Any: ...
    def revision(self) -> Any: ...
    def pop(self) -> Any: ...
    def replace_last(
        self, count: int | None, items: Sequence[object], revision: int | None
    ) -> Any: ...
    def clear(self) -> Any: ...
