//! What the packages for Python and R must agree on.

use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// Where an app's store is if it names none: `history.turntree` in the directory where shinychat's file store
/// keeps its history. That directory is created, and is the store's legacy directory.
///
/// `ask_host` gives the directory that the host of a Shiny app keeps for the bookmark with this id, if any.
/// The outer error is its own.
pub fn default_location<E>(
    ask_host: impl FnOnce(&str) -> Result<Option<PathBuf>, E>,
) -> Result<Result<PathBuf>, E> {
    const NAME: &str = "shinychat-conversations";
    let root = match std::env::var_os("CONNECT_CONTENT_DATA_DIR").filter(|data| !data.is_empty()) {
        Some(data) => Path::new(&data).join(NAME),
        None => ask_host(NAME)?.unwrap_or_else(|| Path::new(".shinychat").join("conversations")),
    };
    let made = std::fs::create_dir_all(&root).and_then(|()| std::path::absolute(&root));
    Ok(made.map(|root| root.join("history.turntree")).map_err(|error| Error::io(&root, error)))
}

/// The name of the error's class in Python, from which R's is derived.
pub fn error_class(error: &Error) -> &'static str {
    match error {
        Error::InvalidJson { .. } | Error::InvalidRecord { .. } | Error::BrokenTree { .. } => {
            "InvalidRecordError"
        }
        Error::UnsupportedSchema { .. } | Error::V1OverV2 { .. } => "SchemaError",
        Error::InvalidReport { .. } => "InvalidReportError",
        Error::Resync { .. } => "ResyncError",
        Error::TooLarge { .. } => "TooLargeError",
        Error::ConversationNotFound { .. } | Error::NodeNotFound { .. } | Error::NothingSelected => {
            "NotFoundError"
        }
        Error::Conflict { .. } => "ConflictError",
        Error::InvalidOperation { .. } => "InvalidOperationError",
        Error::MalformedState { .. } | Error::TurnsUnavailable { .. } => "StateError",
        Error::Corrupt { .. } => "CorruptError",
        Error::TimedOut { .. } => "TimedOutError",
        Error::InvalidKey
        | Error::WrongKey { .. }
        | Error::MissingKey { .. }
        | Error::NotEncrypted { .. } => "EncryptionError",
        Error::Closed => "ClosedError",
        Error::Io { .. }
        | Error::Database { .. }
        | Error::StoreNotFound { .. }
        | Error::NotAStore { .. }
        | Error::NewerFormat { .. } => "StorageError",
        _ => "TurntreeError",
    }
}
