"""What turntree raises. Only after a `StorageError` can a write's outcome be unknown."""


class TurntreeError(Exception):
    """The base of every error below."""


class InvalidRecordError(TurntreeError, ValueError):
    """The input is not a conversation record, or not a valid part of one."""


class UnserializableError(InvalidRecordError, TypeError):
    """A value has no JSON form. The message says where it is."""


class TooLargeError(InvalidRecordError):
    """The input is larger, or more deeply nested, than a store accepts."""


class InvalidReportError(InvalidRecordError):
    """A transcript report, or its acknowledgement, breaks the wire format."""


class ResyncError(TurntreeError):
    """A report builds on what is not stored. Call `Reporter.resync`, and report again."""


class SchemaError(TurntreeError, ValueError):
    """The schema version is unknown, or is not the one that the call needs."""


class NotFoundError(TurntreeError, LookupError):
    """There is no such conversation or node."""


class InvalidOperationError(TurntreeError, ValueError):
    """The call makes no sense for the conversation or the store as it stands."""


class ConflictError(InvalidOperationError):
    """Another write got there first. Nothing was changed."""


class StateError(TurntreeError, ValueError):
    """A branch's turns, system prompt or values cannot be put together."""


class ClosedError(TurntreeError, ValueError):
    """The store has been closed."""


class EncryptionError(TurntreeError, ValueError):
    """The key is malformed, wrong or missing, or the store is plain. Nothing was changed."""


class StorageError(TurntreeError, OSError):
    """The file or the database failed, or is not a store that this version can open."""


class TimedOutError(StorageError, TimeoutError):
    """A wait, for another writer or for the database, lasted the store's whole `timeout`."""


class CorruptError(StorageError):
    """Stored bytes failed a check."""
