"""The dicts that `Store` returns. The command's `--json` prints the same."""

from typing import Any, Literal, TypedDict


class Saved(TypedDict):
    """What `put` did. `renamed` maps each id that another writer had taken to the stored one."""

    outcome: Literal["created", "updated", "merged", "unchanged", "still_deleted", "restored"]
    added: int
    renamed: dict[str, str]
    converted: bool


class ListEntry(TypedDict):
    """One conversation. `size_bytes` is what it takes in the store, shared values included.

    `updated_at` is when its tree last changed, and `written_at` when anything did. `revision` rises
    with every write. `dialect` says whose form its messages have: shinychat's for Python or R,
    plain ones, or none yet.
    """

    id: str
    title: str
    title_source: Literal["llm", "user"] | None
    created_at: str
    updated_at: str
    written_at: str
    metadata: dict[str, Any]
    revision: int
    generation: int
    dialect: Literal["any", "python", "r", "plain"]
    size_bytes: int
    schema: Literal[1, 2]
    nodes: int
    cursor: str


class PartitionEntry(TypedDict):
    """Until `named`, the two strings are only the names of shinychat's directories."""

    chat_id: str
    scope: str
    named: bool


class Pruned(PartitionEntry, ListEntry):
    """A conversation that `prune` deleted."""


class State(TypedDict):
    """What the model and the app had at a node. Turns of mixed kinds are not `available`."""

    turns: list[Any]
    kind: str | None
    available: bool
    system_prompt: str | None
    values: dict[str, Any]


class Folded(TypedDict):
    """The state under one key: JSON, `bytes`, or a list of `bytes`."""

    kind: str
    data: Any


class Hit(PartitionEntry):
    """A message that has the text, or with no `node` a title."""

    id: str
    title: str
    node: str | None
    role: str | None
    snippet: str


class Damage(TypedDict):
    """Something that is wrong, and where, as far as that is known."""

    chat_id: str | None
    scope: str | None
    id: str | None
    reason: str


class Note(Damage):
    """Something to know about one conversation in a bulk operation."""

    kind: Literal["repaired", "dropped", "skipped", "failed"]
    source: str | None


class Transfer(TypedDict):
    """What became of the conversations in an import, export, copy or downgrade."""

    added: int
    updated: int
    unchanged: int
    skipped: int
    failed: int
    repaired: int
    notes: list[Note]


class Usage(TypedDict):
    """How much a store or a partition holds."""

    conversations: int
    v1_conversations: int
    exchanges: int
    deleted: int
    json_bytes: int
    deduplicated_bytes: int
    stored_bytes: int
    shared_values: int


class PartitionUsage(PartitionEntry, Usage):
    """One partition's share."""


class Stats(Usage):
    """The whole store, with its partitions from the largest down.

    `legacy_conversations` are still only in `legacy_dir`: in no other figure, and in no backup.
    """

    legacy_conversations: int
    disk_bytes: int
    partitions: list[PartitionUsage]


class Verification(TypedDict):
    """What `verify` checked and found."""

    ok: bool
    conversations: int
    nodes: int
    shared_values: int
    damage: list[Damage]


class Compaction(TypedDict):
    """`erased` says that no trace of deleted content is left."""

    bytes_before: int
    bytes_after: int
    erased: bool
