//! The public API, grouped as users see it.

mod parallel;
mod read;
mod transfer;
mod upkeep;
mod write;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use read::conversation::PageItem;
pub use read::list::{ListOptions, Order};
pub use read::search::Hit;
pub use read::select::Selection;
pub use transfer::{Note, NoteKind, Progress, Subject, Transfer, TransferOptions};
pub use upkeep::prune::Prune;
pub use upkeep::stats::{Stats, Usage};
pub use upkeep::verify::{Damage, Verification};
pub use write::commit::Edit;
pub use write::conversation::{Conversation, TaggedBytes};
use write::optimistic::Writing;
pub use write::reply::Reply;
pub use write::save::{Outcome, Saved};
pub use write::verbs::NewConversation;

use crate::backend::{self, Backend, EncryptionKey, Guarded, Read, Write};
use crate::shinychat::history::Legacy;
use crate::shinychat::stored::RULES;
use crate::tables::{Cache, Source};
use crate::{Compaction, Error, Result, format_1};

/// Conversations in a file or a PostgreSQL database.
///
/// A call that returns has been synced. Any number of threads and processes may use one store at once,
/// and each sees the others' commits at once. Clones share one handle.
#[derive(Clone)]
pub struct Store(
    Arc<Inner>,
    /// The revision that its writes expect.
    Option<u64>,
);

struct Inner {
    backend: Guarded,
    legacy: Option<Legacy>,
    cache: Cache,
    writing: Writing,
}

/// How to open a [`Store`].
#[derive(Debug, Clone)]
#[must_use]
pub struct OpenOptions {
    legacy_dir: Option<PathBuf>,
    backend: backend::Options,
    key: Option<EncryptionKey>,
}

impl OpenOptions {
    /// A history directory of shinychat's file store. Its conversations are listed and read as if they
    /// were in the store, and move into it when they are next saved. The directory is never written.
    ///
    /// For a file named `history.turntree` in such a directory, that directory is the default.
    pub fn legacy_dir(mut self, directory: impl Into<PathBuf>) -> Self {
        self.legacy_dir = Some(directory.into());
        self
    }

    /// Whether to create the store if there is none. The default is true.
    pub fn create(mut self, create: bool) -> Self {
        self.backend.create = create;
        self
    }

    /// The longest that a call waits, for another writer or for the database, before it fails with
    /// [`Error::TimedOut`]. The default is 30 seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.backend.timeout = timeout;
        self
    }

    /// The key of an encrypted store. A new store is encrypted with it, and a plain one is refused.
    /// Without its key, nothing of a store can be recovered.
    pub fn key(mut self, key: impl Into<Option<EncryptionKey>>) -> Self {
        self.key = key.into();
        self
    }

    /// Opens the store at a path or a `postgresql://` URL.
    pub fn open(&self, location: impl AsRef<Path>) -> Result<Store> {
        let absolute = |path: &PathBuf| std::path::absolute(path).map_err(|error| Error::io(path, error));
        let legacy = self.legacy_dir.as_ref().map(absolute).transpose()?;
        let legacy = legacy.or_else(|| Legacy::around(location.as_ref())).map(Legacy::new);
        let backend = Guarded::open(location.as_ref(), self.backend, self.key.as_ref())?;
        Ok(Store(Arc::new(Inner { backend, legacy, cache: Cache::default(), writing: Writing::new() }), None))
    }
}

/// Opening and upkeep.
impl Store {
    /// Opens the store at a path or a `postgresql://` URL, and creates it if there is none.
    pub fn open(location: impl AsRef<Path>) -> Result<Self> {
        Self::options().open(location)
    }

    /// The defaults, to change before opening.
    pub fn options() -> OpenOptions {
        OpenOptions { legacy_dir: None, backend: backend::Options::default(), key: None }
    }

    /// Whether it was opened with a [`key`](OpenOptions::key).
    pub fn is_encrypted(&self) -> bool {
        self.key().is_some()
    }

    /// That key, with which to open a copy or a backup.
    pub fn key(&self) -> Option<&EncryptionKey> {
        self.0.backend.key()
    }

    /// Returns free space to the file system. It rewrites the file, which leaves no trace of deleted
    /// content. Readers and writers go on meanwhile.
    pub fn compact(&self) -> Result<Compaction> {
        self.0.backend.compact()
    }

    /// Writes a consistent copy to a new file, which appears whole or not at all. Writers go on meanwhile.
    /// Conversations that are still only in a legacy directory are not in it. It has the store's key, if any.
    pub fn backup(&self, path: impl AsRef<Path>) -> Result<()> {
        backend::backup(self.0.backend.stored(), path.as_ref())
    }

    /// Lets go of the file or the connections, for every clone. Dropping the last clone does the same.
    pub fn close(&self) -> Result<()> {
        self.0.backend.close()
    }
}

impl Store {
    fn source<'t>(&'t self, tx: &'t dyn Read) -> Source<'t> {
        Source { tx: Some(tx), cache: Some(&self.0.cache), rules: &RULES }
    }

    /// Runs `job` on the latest commit. It may run more than once.
    fn reading<T>(&self, mut job: impl FnMut(&dyn Read) -> Result<T>) -> Result<T> {
        let mut result = None;
        self.0.backend.read(&mut |tx| {
            let value = if tx.format() == 1 { job(&format_1::Translated::new(tx)) } else { job(tx) };
            value.map(|value| result = Some(value))
        })?;
        result.ok_or(Error::Closed)
    }

    /// Runs `job` in one synced transaction. It may run more than once, and only its last run counts.
    fn writing<T>(&self, mut job: impl FnMut(&dyn Write) -> Result<T>) -> Result<T> {
        let mut result = None;
        let mut write = || self.0.backend.write(&mut |tx| job(tx).map(|value| result = Some(value)));
        match write() {
            Err(Error::OlderFormat { .. }) => {
                self.0.backend.migrate(&mut format_1::convert).and_then(|()| write())
            }
            written => written,
        }?;
        result.ok_or(Error::Closed)
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").finish_non_exhaustive()
    }
}

fn not_found(id: &str) -> Error {
    Error::ConversationNotFound { id: id.to_owned() }
}
