//! An embedded storage engine for branching LLM conversations.
#![deny(missing_docs, clippy::unwrap_used, clippy::expect_used)]

mod backend;
mod error;
mod fold;
pub mod json;
pub mod limits;
mod model;

pub use backend::Compaction;
#[cfg(feature = "faults")]
#[doc(hidden)]
pub use backend::faults;
pub use error::{Error, Result};
pub use fold::State;
pub use json::{Json, Text};
pub use model::{
    AnyRecord, Checkpoint, Content, Exchange, Header, ListEntry, Message, Mode, NewExchange, Node,
    NodeContent, NodeId, NodeRef, Partition, Parts, Record, RecordV1, Schema, Side, StateEntry, Status,
    Timestamp, TitleSource, new_conversation_id,
};
