//! An embedded storage engine for branching LLM conversations.
//!
//! A chat is a tree: each edit or retry starts a branch, and each branch has its own model context. A
//! [`Store`] saves only what changed, gives back exactly the context of any branch, and loses nothing that
//! it has acknowledged, whatever other threads and processes do.
//!
//! ```
//! use turntree::{Json, Message, NewExchange, Partition, Store};
//!
//! # let directory = tempfile::tempdir().unwrap();
//! # let path = directory.path().join("chats.turntree");
//! let store = Store::open(path)?;
//! let ada = Partition::new("chat", "ada@example.com");
//! store.create(&ada, "c_1", "Tides")?;
//!
//! let exchange = |question: &str, answer: &str| NewExchange {
//!     input: Some(Message::user(question)),
//!     messages: vec![Message::assistant(answer)],
//!     turns: Some(Json::array([question, answer].map(|text| Json::object([("content", text.into())])))),
//!     ..NewExchange::default()
//! };
//! let first = store.append(&ada, "c_1", &exchange("High tide?", "12:40."))?;
//! let noon = store.append(&ada, "c_1", &exchange("Leave at noon?", "Yes."))?;
//! store.append(&ada, "c_1", &NewExchange { parent: Some(first), ..exchange("At dawn?", "No.") })?;
//!
//! assert!(store.turns(&ada, "c_1", None)?.as_str().ends_with(r#"{"content":"No."}]"#));
//! assert!(store.turns(&ada, "c_1", Some(&noon))?.as_str().ends_with(r#"{"content":"Yes."}]"#));
//! # Ok::<(), turntree::Error>(())
//! ```
//!
//! Every write is one atomic commit of [`Edit`]s. [`Store::commit`] offers that directly, with state of JSON or
//! bytes under any key, and [`Store::expecting`] makes any write depend on a revision.
//!
//! Whole records, in shinychat's schemas 1 and 2, go through [`Store::put`] and [`Store::get`]. A [`Record`]
//! in memory has the same tree operations as a store.
//!
//! The default feature `cli` builds the command; a library can do without it. The feature `postgres` lets
//! [`Store::open`] take a `postgresql://` URL.
#![deny(missing_docs, clippy::unwrap_used, clippy::expect_used)]

mod backend;
#[doc(hidden)]
pub mod bindings;
mod chat;
#[cfg(feature = "cli")]
pub mod cli;
mod codec;
mod describe;
mod error;
mod fold;
mod format_1;
mod formats;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
pub mod json;
#[doc(hidden)]
pub mod langgraph;
pub mod limits;
mod model;
mod report;
mod search;
mod shinychat;
mod store;
mod tables;
mod wait;

#[cfg(feature = "faults")]
#[doc(hidden)]
pub use backend::faults;
pub use backend::{Compaction, EncryptionKey, display_location, is_database};
pub use chat::{NewExchange, State};
pub use describe::Describe;
pub use error::{Error, Result};
pub use formats::Format;
pub use json::{Json, Text};
pub use model::{
    Checkpoint, Content, Exchange, Message, Mode, NodeId, Partition, StateEntry, Status, Timestamp,
    new_conversation_id,
};
pub use report::Reporter;
pub use shinychat::upgrade::{Downgrade, Upgrade};
pub use shinychat::{
    AnyRecord, Dialect, Header, ListEntry, Node, NodeContent, NodeRef, Parts, Record, RecordV1, Schema,
    TitleSource, V1Node, Writer,
};
pub use store::{
    Conversation, Damage, Edit, Hit, ListOptions, NewConversation, Note, NoteKind, OpenOptions, Order,
    Outcome, PageItem, Progress, Prune, Reply, Saved, Selection, Stats, Store, Subject, TaggedBytes,
    Transfer, TransferOptions, Usage, Verification,
};
pub use wait::{StopCheck, interruptible};

/// Runs the manual's Rust and the example as doctests.
#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
#[doc = concat!("```\n", include_str!("../examples/backend.rs"), "```")]
struct Manual;
