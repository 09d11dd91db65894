//! Conversation records of both schemas, their trees, and what can be asked of and done to them.
//! Nothing here does I/O.

mod content;
pub(crate) mod edit;
mod exchange;
mod header;
pub(crate) mod html;
mod id;
mod message;
mod names;
mod node;
mod nodes;
pub(crate) mod part;
mod partition;
pub(crate) mod query;
mod record;
mod record_v2;
mod side;
mod timestamp;
mod tree;

pub(crate) use content::{Body, Kind, Marks, Shown, Summary};
pub use content::{Content, NodeContent};
pub use edit::NewExchange;
pub use exchange::{Exchange, StateEntry};
pub use header::Header;
pub(crate) use id::random;
pub use id::{NodeId, new_conversation_id};
pub use message::Message;
pub use names::{Checkpoint, Mode, Schema, Status, TitleSource};
pub use node::{Node, NodeRef};
pub(crate) use nodes::{Edit, Nodes};
pub use partition::{ListEntry, Partition};
pub use record::{AnyRecord, Parts, Record, RecordV1};
pub use side::Side;
pub use timestamp::Timestamp;
pub(crate) use tree::{Ix, Link, Tree};

/// The value of a field that has no default.
fn required<T>(value: Option<T>, field: &str) -> crate::Result<T> {
    value.ok_or_else(|| crate::Error::record(field, "is missing"))
}
