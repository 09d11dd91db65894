"""An embedded store for branching LLM conversations.

    with turntree.Store("chats.turntree") as store:
        partition = ("chat", "ada@example.com")
        id = store.create(partition)
        with store.reply(partition, id, "Tide at noon?") as reply:
            reply.write("High.")

`AsyncStore` has the same verbs for asyncio. For shinychat apps, see
`turntree.shinychat.TurntreeStore`.
"""

from typing import TYPE_CHECKING

from ._turntree import Reply, Reporter, Store, __version__
from .errors import (
    ClosedError,
    ConflictError,
    CorruptError,
    EncryptionError,
    InvalidOperationError,
    InvalidRecordError,
    InvalidReportError,
    NotFoundError,
    ResyncError,
    SchemaError,
    StateError,
    StorageError,
    TimedOutError,
    TooLargeError,
    TurntreeError,
    UnserializableError,
)

if TYPE_CHECKING:
    from ._async_store import AsyncStore
else:

    def __getattr__(name: str) -> type:
        # Importing asyncio would double the time that the command takes to start.
        if name != "AsyncStore":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from ._async_store import AsyncStore

        return AsyncStore


__all__ = [
    "AsyncStore",
    "ClosedError",
    "ConflictError",
    "CorruptError",
    "EncryptionError",
    "InvalidOperationError",
    "InvalidRecordError",
    "InvalidReportError",
    "NotFoundError",
    "Reply",
    "Reporter",
    "ResyncError",
    "SchemaError",
    "StateError",
    "StorageError",
    "Store",
    "TimedOutError",
    "TooLargeError",
    "TurntreeError",
    "UnserializableError",
    "__version__",
]
