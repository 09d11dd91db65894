//! What a conversation is: a tree of exchanges, each with messages and state entries. Nothing here does I/O.

mod content;
mod entry;
mod exchange;
pub(crate) mod html;
mod id;
mod info;
mod message;
mod names;
mod nodes;
pub(crate) mod part;
mod partition;
mod summary;
mod timestamp;
mod tree;

pub(crate) use content::AsExchange;
pub use content::Content;
pub use entry::StateEntry;
pub(crate) use entry::{Label, Shape, StateKey, byte_items};
pub use exchange::Exchange;
pub(crate) use exchange::Progress;
pub(crate) use id::random;
pub use id::{NodeId, new_conversation_id};
pub(crate) use info::Info;
pub use message::Message;
pub(crate) use names::words;
pub use names::{Checkpoint, Mode, Status};
pub(crate) use nodes::{Editable, Nodes, Wanted};
pub use partition::Partition;
pub(crate) use summary::{EntrySummary, Fingerprint, Part, Shown, Summary, hash_all};
pub use timestamp::Timestamp;
pub(crate) use tree::{Ix, Link, Tree};
