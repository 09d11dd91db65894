"""The dicts that `Store.commit` takes. Each edit changes only what it names."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, TypedDict

_Message = Mapping[str, Any] | str
_Status = Literal["pending", "ok", "error", "cancelled"]


class _OfNode(TypedDict):
    node: str


class _CreateOptions(TypedDict, total=False):
    title: str
    created_at: datetime | str


class Create(_CreateOptions):
    """Start the conversation, with only its root, `n_0000`. If it exists, this does nothing."""

    op: Literal["create"]


class Rename(TypedDict):
    """Set the title."""

    op: Literal["rename"]
    title: str


class Update(TypedDict):
    """Set these keys of the metadata. None removes a key."""

    op: Literal["update"]
    metadata: Mapping[str, Any]


class _AddOptions(_OfNode, total=False):
    parent: str
    input: _Message
    messages: Sequence[_Message]
    status: _Status
    created_at: datetime | str


class Add(_AddOptions):
    """Add a node under `parent`, by default the active leaf, and make it active.

    Unlike `append`, it gives the node no turns.
    """

    op: Literal["add"]


class Move(_OfNode):
    """Make a node, with all below it, the last child of another."""

    op: Literal["move"]
    parent: str


class DeleteBranch(_OfNode):
    """Delete a node and all below it."""

    op: Literal["delete_branch"]


class DeleteNodes(TypedDict):
    """Delete these nodes alone. Their children take their places, and keep their state."""

    op: Literal["delete_nodes"]
    nodes: Sequence[str]


class _StatusOptions(_OfNode, total=False):
    error: Mapping[str, Any]


class SetStatus(_StatusOptions):
    """Set how a response stands."""

    op: Literal["set_status"]
    status: _Status


class AddMessage(_OfNode):
    """Add a message at the end of a node."""

    op: Literal["add_message"]
    message: _Message


class SetMessages(_OfNode):
    """Replace a node's messages, apart from its input."""

    op: Literal["set_messages"]
    messages: Sequence[_Message]


class _StateOptions(_OfNode, total=False):
    kind: str
    mode: Literal["snapshot", "delta"]


class SetState(_StateOptions):
    """Set a node's state under a key: JSON, `bytes`, or a list of `bytes` that is not empty.

    A list that is a `delta` extends the one above it. `kind` says how to read the data.
    """

    op: Literal["set_state"]
    key: str
    data: Any


class DeleteState(_OfNode):
    """Remove a node's own state under a key."""

    op: Literal["delete_state"]
    key: str


class Select(_OfNode):
    """Make exactly this node the active leaf."""

    op: Literal["select"]


Edit = (
    Create
    | Rename
    | Update
    | Add
    | Move
    | DeleteBranch
    | DeleteNodes
    | SetStatus
    | AddMessage
    | SetMessages
    | SetState
    | DeleteState
    | Select
)
