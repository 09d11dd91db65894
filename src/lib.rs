//! An embedded storage engine for branching LLM conversations.
#![deny(missing_docs, clippy::unwrap_used, clippy::expect_used)]

mod backend;
#[cfg(feature = "cli")]
pub mod cli;
mod codec;
mod describe;
mod error;
mod fold;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod history;
pub mod json;
pub mod limits;
mod merge;
mod model;
mod report;
mod store;
mod tables;
mod upgrade;

pub use backend::Compaction;
#[cfg(feature = "faults")]
#[doc(hidden)]
pub use backend::faults;
pub use describe::Describe;
pub use error::{Error, Result};
pub use fold::State;
pub use json::{Json, Text};
pub use model::{
    AnyRecord, Checkpoint, Content, Exchange, Header, ListEntry, Message, Mode, NewExchange, Node,
    NodeContent, NodeId, NodeRef, Partition, Parts, Record, RecordV1, Schema, Side, StateEntry, Status,
    Timestamp, TitleSource, new_conversation_id,
};
pub use report::Reporter;
pub use store::{
    Damage, Hit, Note, NoteKind, OpenOptions, Outcome, Progress, Prune, Saved, Selection, Stats, Store,
    Subject, Transfer, TransferOptions, Verification,
};
pub use tables::usage::Usage;
pub use upgrade::{Downgrade, Upgrade};
