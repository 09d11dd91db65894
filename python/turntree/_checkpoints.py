"""LangGraph's types, to and from the calls of a `GraphThread`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from langchain_core import messages
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    TranscriptConflictError,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.serde.types import (
    _Transcript,
    _TranscriptEntry,
    _TranscriptRef,
    _TranscriptWrite,
)

from ._turntree import Codec, GraphThread
from .errors import ConflictError

# These are nothing but their fields, so they can be compared and copied without running their code.
MESSAGES: list[type] = [
    messages.HumanMessage,
    messages.AIMessage,
    messages.AIMessageChunk,
    messages.ToolMessage,
    messages.SystemMessage,
    messages.ChatMessage,
    messages.FunctionMessage,
]


def is_stock(serde: SerializerProtocol) -> bool:
    """Whether it is LangGraph's own serialiser, without encryption."""
    return type(serde) is JsonPlusSerializer and not serde._custom_unpack_ext_hook


def codec(serde: SerializerProtocol) -> Codec:
    inner = serde.serde if type(serde) is EncryptedSerializer else serde
    classes = MESSAGES, messages.AIMessageChunk
    return Codec(serde, classes if is_stock(inner) else None, _TranscriptRef)


def thread_of(config: RunnableConfig) -> Any:
    return config["configurable"]["thread_id"]


def namespace_of(config: RunnableConfig) -> str:
    return config["configurable"].get("checkpoint_ns") or ""


def config_of(thread: object, namespace: str, id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread, "checkpoint_ns": namespace, "checkpoint_id": id}}


def ids(given: Sequence[str]) -> list[str]:
    if isinstance(given, str):
        raise TypeError(f"Give a list of ids, such as [{given!r}], and not one string")
    return [str(id) for id in given]


def checkpoint_tuple(config: RunnableConfig, found: Any) -> CheckpointTuple | None:
    if found is None:
        return None
    id, checkpoint, metadata, parent, writes = found
    place = str(thread_of(config)), namespace_of(config)
    return CheckpointTuple(
        config if get_checkpoint_id(config) else config_of(*place, id),
        checkpoint,
        metadata,
        config_of(*place, parent) if parent else None,
        writes,
    )


def put(
    thread: GraphThread,
    config: RunnableConfig,
    checkpoint: Checkpoint,
    metadata: CheckpointMetadata,
    new_versions: ChannelVersions,
) -> Any:
    # Channels without a new version are looked at too, since they may have been edited in place.
    values = [
        (channel, value, _transcript_write(value, channel in new_versions))
        for channel, value in list(checkpoint["channel_values"].items())
    ]
    return thread.put(
        (namespace_of(config), checkpoint["id"], get_checkpoint_id(config)),
        {**checkpoint, "channel_values": {}},
        get_checkpoint_metadata(config, metadata),
        values,
    )


def put_writes(
    thread: GraphThread,
    config: RunnableConfig,
    writes: Sequence[tuple[str, Any]],
    task_id: str,
    task_path: str,
) -> Any:
    rows = [
        (task_id, task_path, WRITES_IDX_MAP.get(channel, position), channel, value)
        for position, (channel, value) in enumerate(writes)
    ]
    id = str(config["configurable"]["checkpoint_id"])
    return thread.put_writes(namespace_of(config), id, rows)


def passes(metadata: Mapping[str, Any], filter: Mapping[str, Any]) -> bool:
    """Whether the metadata has these values. A key with dots may lead into nested dicts."""

    def find(key: str) -> Any:
        value: Any = metadata
        for part in [key] if key in metadata else key.split("."):
            value = value.get(part) if isinstance(value, Mapping) else None
        return value

    return all(find(key) == wanted for key, wanted in filter.items())


def superseded(thread: GraphThread) -> list[tuple[str, str]]:
    """Give the checkpoints that the latest one of their namespace does not need."""
    all_ids: defaultdict[str, set[str]] = defaultdict(set)
    delta_channels: defaultdict[str, set[str]] = defaultdict(set)
    for id, namespace, metadata in thread.list(None, True):
        all_ids[namespace].add(id)
        delta_channels[namespace].update(metadata.get("counters_since_delta_snapshot") or ())
    for namespace, doomed in all_ids.items():
        latest = max(doomed)
        doomed.remove(latest)
        if delta_channels[namespace] and (found := thread.get(namespace, latest)):
            unstored = delta_channels[namespace].difference(found[1]["channel_values"])
            for ancestors, _, _ in thread.history(namespace, latest, list(unstored)):
                doomed.difference_update(ancestors)
    return [(namespace, id) for namespace, doomed in all_ids.items() for id in doomed]


def histories(channels: Iterable[str], found: Any) -> dict[str, DeltaChannelHistory]:
    return {
        channel: {"writes": writes, "seed": seed[0]} if seed else {"writes": writes}
        for channel, (_, writes, seed) in zip(channels, found, strict=True)
    }


def transcript(ref: _TranscriptRef, found: Any) -> _Transcript:
    entries, has_later_entries = found
    numbered = [_TranscriptEntry(seq, *entry) for seq, entry in enumerate(entries, 1)]
    return _Transcript(ref.transcript_id, numbered, has_later_entries)


def _transcript_write(value: object, is_updated: bool) -> Any:
    if isinstance(value, _TranscriptRef):
        value = _TranscriptWrite(value.transcript_id, value.head, value.head)
    if not isinstance(value, _TranscriptWrite):
        return None
    id, base, head, entries, source, count = value
    numbers = [entry.seq for entry in entries]
    if not 0 <= base <= head or numbers != list(range(base + 1, head + 1)):
        raise ValueError(f"transcript {id!r} must have the entries {base + 1} to {head}, in order")
    if not all(isinstance(entry.message_id, str) and entry.message_id for entry in entries):
        raise ValueError(f"transcript {id!r} has an entry without a message_id")
    if (source is None) != (count is None) or (count or 0) < 0:
        raise ValueError(f"transcript {id!r} needs both parent_transcript_id and a fork_seq")
    values = [(entry.message_id, entry.value) for entry in entries]
    return id, base, values, None if source is None else (source, count), is_updated


class TranscriptConflicts:
    """Turns a save's conflict, which only a transcript can have, into the error that forks it."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _class: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, ConflictError):
            raise TranscriptConflictError(str(error)) from None
