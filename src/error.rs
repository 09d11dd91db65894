//! The crate's one error type.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The result of every fallible call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Only [`Error::Io`] and [`Error::Database`] can leave a write's outcome unknown;
/// after any other error the store is unchanged.
///
/// Messages quote callers' strings with control characters escaped, so they are safe to print.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains its fields")]
pub enum Error {
    /// The text is not JSON.
    #[error("invalid JSON at line {line}, column {column}: {reason}")]
    InvalidJson { line: usize, column: usize, reason: &'static str },

    /// The JSON is not a conversation record, or not a valid part of one.
    #[error("invalid record: {place} {reason}")]
    InvalidRecord { place: String, reason: String },

    /// The record's `schema_version` is neither 1 nor 2.
    #[error("unsupported schema_version {found}: turntree reads versions 1 and 2")]
    UnsupportedSchema { found: String },

    /// The nodes do not form a tree.
    #[error("broken tree: node {node:?} {reason}")]
    BrokenTree { node: String, reason: String },

    /// A v1 record was saved over a v2 one.
    #[error(
        "conversation {id:?} is stored as v2, so a v1 copy cannot be saved over it; use replace or downgrade"
    )]
    V1OverV2 { id: String },

    /// The partition has no such conversation.
    #[error("there is no conversation {id:?}")]
    ConversationNotFound { id: String },

    /// A selection that names a chat or an owner covers no conversation.
    #[error("no conversation has that chat id, scope and id")]
    NothingSelected,

    /// The conversation has no such node.
    #[error("there is no node {node:?} in the conversation")]
    NodeNotFound { node: String },

    /// The call makes no sense for the conversation or store as it stands.
    #[error("{reason}")]
    InvalidOperation { reason: String },

    /// Another write got there first. Nothing was changed.
    #[error("conflict: {reason}")]
    Conflict { reason: String },

    /// A state entry on the path breaks the schema.
    #[error("node {node:?} has malformed state: {reason}")]
    MalformedState { node: String, reason: String },

    /// The turns on the path are of mixed kinds, or of an unknown version.
    #[error("the turns at node {node:?} are unavailable: they mix kinds or have a version other than 1")]
    TurnsUnavailable { node: String },

    /// A transcript report breaks the wire format.
    #[error("invalid report: {reason}")]
    InvalidReport { reason: String },

    /// A transcript report builds on something that the store no longer has. Nothing was changed.
    #[error("the report refers to {what} that is not stored; call the reporter's resync, and report again")]
    Resync { what: &'static str },

    /// A wait lasted the store's whole timeout.
    #[error("gave up after {timeout:?} of waiting for {waiting_for}; try again, or raise the timeout")]
    TimedOut { waiting_for: &'static str, timeout: std::time::Duration },

    /// The caller asked to stop. What was done until then stays done.
    #[error("interrupted")]
    Interrupted,

    /// The input is past one of the [`limits`](crate::limits).
    #[error("{what} is over the limit of {limit}")]
    TooLarge { what: &'static str, limit: usize },

    /// There is no store there, and the call does not create one.
    #[error("there is no store at {location:?}")]
    StoreNotFound { location: String },

    /// Something else is where the store should be.
    #[error("{location:?} is not a turntree store: {reason}")]
    NotAStore { location: String, reason: String },

    /// What was given as a key is not one.
    #[error(
        "a key is 32 random bytes or 64 hex digits, never a passphrase; make one with `openssl rand -hex 32`"
    )]
    InvalidKey,

    /// The store is encrypted with another key.
    #[error("the key is not the one that {location:?} is encrypted with")]
    WrongKey { location: String },

    /// The store is encrypted, and no key was given.
    #[error("{location:?} is encrypted, and no key was given")]
    MissingKey { location: String },

    /// A key was given for a plain store.
    #[error(
        "a key was given, but {location:?} is not encrypted; open it without one, or encrypt it with \
         `turntree copy --target-key-file`"
    )]
    NotEncrypted { location: String },

    /// A later turntree wrote the store.
    #[error("the store has format {found}, and this turntree reads format {supported}; upgrade turntree")]
    NewerFormat { found: u32, supported: u32 },

    /// How a backend refuses a write until the store is migrated. The store migrates it, so no caller sees this.
    #[doc(hidden)]
    #[error("the store has format {found}, and must be migrated before it is written")]
    OlderFormat { found: u32 },

    /// Stored bytes failed a check.
    #[error(
        "the store is damaged: {reason}; run `turntree verify`, then restore a backup, or rescue what can be read with `turntree copy`"
    )]
    Corrupt { reason: String },

    /// The file system failed.
    #[error("{path:?}: {source}")]
    Io { path: PathBuf, source: Arc<io::Error> },

    /// The database failed or could not be reached.
    #[error("database error: {reason}")]
    Database { reason: String },

    /// The store was closed.
    #[error("the store is closed")]
    Closed,
}

impl Error {
    pub(crate) fn io(path: impl AsRef<Path>, source: io::Error) -> Self {
        Self::Io { path: path.as_ref().to_owned(), source: Arc::new(source) }
    }

    pub(crate) fn corrupt(reason: impl Into<String>) -> Self {
        Self::Corrupt { reason: reason.into() }
    }

    pub(crate) fn operation(reason: impl Into<String>) -> Self {
        Self::InvalidOperation { reason: reason.into() }
    }

    pub(crate) fn conflict(reason: impl Into<String>) -> Self {
        Self::Conflict { reason: reason.into() }
    }

    pub(crate) fn record(place: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::InvalidRecord { place: place.into(), reason: reason.into() }
    }

    pub(crate) fn tree(node: &str, reason: impl Into<String>) -> Self {
        Self::BrokenTree { node: node.to_owned(), reason: reason.into() }
    }

    /// Says which enclosing object an invalid field belongs to.
    pub(crate) fn within(self, outer: impl std::fmt::Display) -> Self {
        match self {
            Self::InvalidRecord { place, reason } => Self::record(format!("{outer}: {place}"), reason),
            other => other,
        }
    }
}
