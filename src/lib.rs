//! An embedded storage engine for branching LLM conversations.
#![deny(missing_docs, clippy::unwrap_used, clippy::expect_used)]

mod backend;
mod error;
pub mod limits;

pub use backend::Compaction;
pub use error::{Error, Result};
