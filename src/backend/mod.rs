//! Ordered, transactional tables of bytes. Nothing above this module knows which database is in use.

#[cfg(test)]
mod contract;
mod encryption;
mod file;
mod fork;
mod location;
#[cfg(feature = "postgres")]
mod postgres;

use std::path::Path;
use std::time::Duration;

pub use self::encryption::EncryptionKey;
pub(crate) use self::encryption::Guarded;
#[cfg(feature = "faults")]
pub use self::file::faults;
#[cfg(feature = "fuzzing")]
pub use self::file::fuzz_log;
pub(crate) use self::file::{backup, is_store, sync_name};
use self::location::Kind;
pub use self::location::{display_location, is_database};
use crate::{Error, Result};

/// The version of the stored layout: tables, keys and rows.
pub(crate) const FORMAT: u32 = 2;

/// Bytes at the start of every key that name its partition.
pub(crate) const PARTITION_LEN: usize = 16;

/// A row's key. All keys of one table have the same length.
pub(crate) type Key = smallvec::SmallVec<[u8; 64]>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Table {
    /// Each partition's name and number of conversations.
    Partitions,
    /// Each conversation's list entry.
    Conversations,
    /// The head of each earlier form of a conversation that is kept beside it.
    Originals,
    /// Ids, links and digests of nodes, and where their content lies.
    Tree,
    /// State entries and messages of nodes.
    Exchanges,
    /// Values stored once per partition.
    Shared,
    /// How many conversations use each shared value.
    Counts,
    /// What was deleted.
    Tombstones,
    /// Conversations in the orders that lists are paged in.
    Listing,
}

impl Table {
    pub(crate) const ALL: [Self; 9] = [
        Self::Partitions,
        Self::Conversations,
        Self::Originals,
        Self::Tree,
        Self::Exchanges,
        Self::Shared,
        Self::Counts,
        Self::Tombstones,
        Self::Listing,
    ];

    /// The tables of a store of format 1.
    pub(crate) const FORMAT_1: [Self; 8] = [
        Self::Partitions,
        Self::Conversations,
        Self::Originals,
        Self::Tree,
        Self::Exchanges,
        Self::Shared,
        Self::Counts,
        Self::Tombstones,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Partitions => "partitions",
            Self::Conversations => "conversations",
            Self::Originals => "originals",
            Self::Tree => "tree",
            Self::Exchanges => "exchanges",
            Self::Shared => "shared",
            Self::Counts => "counts",
            Self::Tombstones => "tombstones",
            Self::Listing => "listing",
        }
    }

    pub(crate) fn key_len(self) -> usize {
        match self {
            Self::Partitions => 16,
            Self::Conversations | Self::Originals | Self::Tombstones => 32,
            Self::Tree | Self::Exchanges | Self::Shared | Self::Counts => 36,
            Self::Listing => 56,
        }
    }
}

/// Receives the position of a key in the request, and its value.
pub(crate) type Found<'a> = &'a mut dyn FnMut(usize, &[u8]) -> Result<()>;

/// Receives a key and its value.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<()>;

/// One consistent state of the tables. Each call is at most one round trip, and its callback must not
/// use the transaction.
pub(crate) trait Read {
    /// Visits those of `keys` that exist, in the order asked.
    fn get(&self, table: Table, keys: &[Key], found: Found<'_>) -> Result<()>;

    /// Visits the rows within `bounds`, in key order.
    fn range(&self, table: Table, bounds: &Bounds, visit: Visit<'_>) -> Result<()>;

    /// Visits the rows whose keys start with `prefix`, in key order.
    fn scan(&self, table: Table, prefix: &[u8], visit: Visit<'_>) -> Result<()> {
        self.range(table, &Bounds::prefix(table, prefix), visit)
    }

    /// The format of these tables.
    fn format(&self) -> u32 {
        FORMAT
    }
}

/// The first `limit` rows from one whole key to another, both included.
///
/// Encryption keeps the order of the numbers and times in keys, but not of the hashes. So each end is a prefix
/// with its padding, or the very key of a row.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Bounds {
    pub(crate) first: Key,
    pub(crate) last: Key,
    pub(crate) limit: usize,
}

impl Bounds {
    /// Every key that starts with `prefix`.
    pub(crate) fn prefix(table: Table, prefix: &[u8]) -> Self {
        let padded = |byte| {
            let mut key = Key::from_slice(prefix);
            key.resize(table.key_len(), byte);
            key
        };
        Self { first: padded(0), last: padded(u8::MAX), limit: usize::MAX }
    }

    pub(crate) fn contains(&self, key: &[u8]) -> bool {
        (self.first.as_slice()..=self.last.as_slice()).contains(&key)
    }
}

/// How to open a backend.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Options {
    /// Whether to create the store if there is none.
    pub(crate) create: bool,
    /// The longest that one call waits for anything.
    pub(crate) timeout: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self { create: true, timeout: Duration::from_secs(30) }
    }
}

/// A transaction that reads its own writes.
pub(crate) trait Write: Read {
    /// Keeps other writers out of a partition until the transaction ends. A job calls this before it
    /// reads or writes there, and may call it again.
    fn lock(&self, partition: &[u8; PARTITION_LEN]) -> Result<()>;

    fn put(&self, table: Table, key: &[u8], value: &[u8]) -> Result<()>;

    fn delete(&self, table: Table, key: &[u8]) -> Result<()>;
}

/// What [`Store::compact`](crate::Store::compact) did.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Compaction {
    /// The store's size before.
    pub bytes_before: u64,
    /// The store's size after.
    pub bytes_after: u64,
    /// Whether the file was rewritten, which leaves no trace of deleted content.
    pub erased: bool,
}

pub(crate) trait Backend: Send + Sync {
    /// Runs `job` on the latest commit. It may run more than once.
    fn read(&self, job: &mut dyn FnMut(&dyn Read) -> Result<()>) -> Result<()>;

    /// Runs `job`, and returns once what it wrote and all that it saw is synced. If it fails, none of its
    /// writes land; if it writes nothing, nothing is written. It may run more than once, and only its
    /// last run counts.
    fn write(&self, job: &mut dyn FnMut(&dyn Write) -> Result<()>) -> Result<()>;

    /// Brings a store of an older format, whose `write` fails with `Error::OlderFormat`, to the current one,
    /// wholly or not at all. `convert` reads the old tables and puts each new row once, never from within a
    /// read's callback, and never reads a new row back. It does not run if another opener got there first.
    fn migrate(&self, _convert: &mut dyn FnMut(&dyn Read, &dyn Write) -> Result<()>) -> Result<()> {
        Ok(())
    }

    /// Whether a write that began now would compete with other threads or processes for one lock.
    fn is_busy(&self) -> bool {
        false
    }

    /// Returns free space to the file system.
    fn compact(&self) -> Result<Compaction>;

    /// Checks the database's own structure, and returns what is wrong with it.
    fn check(&self) -> Result<Vec<String>>;

    /// Bytes that the store takes on disk.
    fn size(&self) -> Result<u64>;

    /// Lets go of the file or the connections. Later calls fail with `Error::Closed`.
    fn close(&self) -> Result<()>;
}

#[cfg(test)]
fn open(location: &Path, create: bool) -> Result<Box<dyn Backend>> {
    open_with(location, Options { create, ..Options::default() })
}

/// Opens the store at a path, or in the database that a connection string names.
pub(crate) fn open_with(location: &Path, options: Options) -> Result<Box<dyn Backend>> {
    match location::kind(location) {
        Kind::File => Ok(Box::new(file::FileStore::open(location, options)?)),
        #[cfg(feature = "postgres")]
        Kind::Postgres => Ok(Box::new(postgres::PostgresStore::open(location, options)?)),
        #[cfg(not(feature = "postgres"))]
        Kind::Postgres => Err(Error::operation(
            "this turntree was built without PostgreSQL support; build it with the `postgres` feature",
        )),
        Kind::Foreign => Err(location::foreign()),
    }
}

fn check_format(found: u32) -> Result<()> {
    if found > FORMAT { Err(Error::NewerFormat { found, supported: FORMAT }) } else { Ok(()) }
}
