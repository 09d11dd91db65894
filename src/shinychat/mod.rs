//! shinychat, as one layer above the core: its records in both schemas, the upgrade from one to the other,
//! the merging of whole records, and its history directories.

mod content;
pub(crate) mod deleted;
mod header;
pub(crate) mod history;
mod links;
mod list_entry;
pub(crate) mod merge;
mod node;
mod record;
mod record_v2;
mod schema;
mod sharing;
pub(crate) mod stored;
pub(crate) mod upgrade;
mod v1_node;

pub use content::NodeContent;
pub use header::Header;
pub use list_entry::{Dialect, ListEntry};
pub use merge::Writer;
pub use node::{Node, NodeRef};
pub use record::{AnyRecord, Parts, Record, RecordV1};
pub use schema::{Schema, TitleSource};
pub use v1_node::V1Node;

use content::Body;

/// The value of a field that has no default.
fn required<T>(value: Option<T>, field: &str) -> crate::Result<T> {
    value.ok_or_else(|| crate::Error::record(field, "is missing"))
}
