//! Turns what goes wrong inside redb, its panics on damaged pages included, into our errors.

use std::cell::Cell;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Once;

use crate::Error;
use crate::backend::fork::gate;

pub(super) const FOREIGN: &str = "it is another program's redb file";

pub(super) type Attempt<T = ()> = Result<T, Failure>;

#[derive(Debug)]
pub(super) enum Failure {
    Redb(Box<redb::Error>),
    Panic,
    Ours(Error),
}

macro_rules! from_redb {
    ($($source:ty),*) => {$(
        impl From<$source> for Failure {
            fn from(error: $source) -> Self {
                Self::Redb(Box::new(error.into()))
            }
        }
    )*};
}

from_redb!(
    io::Error,
    redb::CommitError,
    redb::CompactionError,
    redb::CursorError,
    redb::DatabaseError,
    redb::StorageError,
    redb::TableError,
    redb::TransactionError
);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Ours(error)
    }
}

/// redb refuses every call after an I/O error, also those of threads that had no part in it.
#[derive(Debug, thiserror::Error)]
#[error("an earlier read or write failed; try again")]
struct EarlierFailure;

/// Whether the call failed only because another had, so that it can work once the file is reopened.
pub(super) fn is_secondhand(error: &Error) -> bool {
    matches!(error, Error::Io { source, .. } if source.get_ref().is_some_and(|inner| inner.is::<EarlierFailure>()))
}

/// Carries one of our errors through redb, which knows only those of I/O.
pub(super) fn through_redb(error: Error) -> io::Error {
    io::Error::other(error)
}

pub(super) fn io_kind(error: &Error) -> Option<io::ErrorKind> {
    if let Error::Io { source, .. } = error { Some(source.kind()) } else { None }
}

pub(super) fn is_full(kind: io::ErrorKind) -> bool {
    matches!(kind, io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

pub(super) fn is_out_of_space(error: &Error) -> bool {
    io_kind(error).is_some_and(is_full)
}

impl Failure {
    pub(super) fn at(self, path: &Path) -> Error {
        use redb::Error as Redb;
        let damaged = |reason: &dyn std::fmt::Display| {
            Error::corrupt(format!("{path:?}: {}", reason.to_string().escape_debug()))
        };
        let foreign = |reason: &str| not_a_store(path, reason);
        match self {
            Self::Ours(error) => error,
            Self::Panic => damaged(&"a page is malformed"),
            Self::Redb(error) => match *error {
                Redb::Io(error) => match error.downcast::<Error>() {
                    Ok(ours) => ours,
                    Err(error) => match error.kind() {
                        io::ErrorKind::UnexpectedEof => damaged(&"the file is cut short"),
                        io::ErrorKind::InvalidData => damaged(&error),
                        io::ErrorKind::WouldBlock => foreign("another program has locked it"),
                        _ => Error::io(path, error),
                    },
                },
                Redb::PreviousIo | Redb::DatabaseClosed | Redb::LockPoisoned(_) => {
                    Error::io(path, io::Error::other(EarlierFailure))
                }
                Redb::DatabaseAlreadyOpen => foreign("another program has locked it"),
                // Our commits are all two-phase, and `Header` lets readers recover those.
                Redb::RepairAborted | Redb::UpgradeRequired(_) => foreign(FOREIGN),
                Redb::Corrupted(reason) => damaged(&reason),
                error @ (Redb::TableDoesNotExist(_)
                | Redb::TableTypeMismatch(_)
                | Redb::TableIsMultimap(_)
                | Redb::TypeDefinitionChanged(_)
                | Redb::UnorderedKey) => damaged(&error),
                error => Error::Database { reason: format!("{path:?}: {error}") },
            },
        }
    }
}

pub(super) fn not_a_store(path: &Path, reason: &str) -> Error {
    Error::NotAStore { location: path.display().to_string(), reason: reason.to_owned() }
}

thread_local! {
    static IN_REDB: Cell<bool> = const { Cell::new(false) };
}

/// Keeps the panics that [`contain`] reports as errors from being printed, and passes on all others.
pub(super) fn silence_contained_panics() {
    static INSTALL: Once = Once::new();
    if std::thread::panicking() {
        return;
    }
    let _gate = gate();
    INSTALL.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IN_REDB.get() {
                print(info);
            }
        }));
    });
}

/// Runs calls into redb, and catches their panics.
pub(super) fn contain<T>(calls: impl FnOnce() -> Attempt<T>) -> Attempt<T> {
    let outer = IN_REDB.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(calls));
    let in_redb = IN_REDB.replace(outer);
    result.unwrap_or_else(|payload| if in_redb { Err(Failure::Panic) } else { panic::resume_unwind(payload) })
}

/// As [`contain`], with a failure reported as an error about the file at `path`.
pub(super) fn attempt<T>(path: &Path, calls: impl FnOnce() -> Attempt<T>) -> crate::Result<T> {
    contain(calls).map_err(|failure| failure.at(path))
}

/// Runs a caller's code from within [`contain`]. Its panics are bugs rather than damage, and stay panics.
pub(super) fn call_out<T>(callback: impl FnOnce() -> crate::Result<T>) -> Attempt<T> {
    let outer = IN_REDB.replace(false);
    let result = callback();
    IN_REDB.set(outer);
    Ok(result?)
}
