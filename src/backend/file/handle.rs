//! A store file opened with redb, and known to be ours.

use std::cell::OnceCell;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use redb::{
    ConcurrencyMode, Database, ReadOnlyDatabase, ReadOnlyTable, ReadTransaction, ReadableDatabase,
    ReadableTable, TableDefinition, WriteTransaction,
};

use super::disk::{self, Disk};
use super::failure::{Attempt, FOREIGN, Failure, contain, not_a_store};
use super::length;
use super::pieces::{self, Bytes};
use super::storage::Storage;
use crate::backend::{Bounds, FORMAT, Found, Key, Read, Table, Visit};
use crate::{Error, Result};

pub(super) const CACHE_BYTES: usize = 64 << 20;

/// Holds `FORMAT` and its complement, so that a damaged number is not taken for a newer one.
const MARKER: TableDefinition<'_, &str, (u32, u32)> = TableDefinition::new("turntree");
const FORMAT_KEY: &str = "format";

const REDB_MAGIC: [u8; 9] = *b"redb\x1a\n\xa9\r\n";

enum Access {
    Read(ReadOnlyDatabase),
    Write(Database),
    Closed,
}

pub(super) struct Handle {
    access: Access,
    storage: Storage,
    broken: AtomicBool,
}

pub(super) fn builder() -> redb::Builder {
    let mut builder = redb::Builder::new();
    builder.set_concurrency_mode(ConcurrencyMode::MultiWriter).set_cache_size(CACHE_BYTES);
    builder
}

/// Gives a new database our tables.
pub(super) fn initialize(transaction: &WriteTransaction) -> Attempt {
    transaction.open_table(MARKER)?.insert(FORMAT_KEY, (FORMAT, !FORMAT))?;
    for table in Table::ALL {
        transaction.open_table(pieces::definition(table))?;
    }
    Ok(())
}

impl Handle {
    /// Opens the file without writing to it, whatever it turns out to be.
    pub(super) fn reader(disk: Disk) -> Result<Self> {
        let storage = Storage::new(Arc::new(disk), true);
        let path = &storage.disk.path;
        let database = contain(|| {
            check_magic(&storage.disk)?;
            let database = builder().open_read_only_with_backend(storage.clone())?;
            check_format(&database.begin_read()?, path)?;
            Ok(database)
        });
        let access = Access::Read(database.map_err(|failure| match failure.at(path) {
            Error::NotAStore { reason, .. } if reason == FOREIGN && has_our_catalogue(&storage.disk) => {
                Error::corrupt(format!("{path:?} has a broken header or list of tables"))
            }
            error => error,
        })?);
        Ok(Self { access, storage, broken: AtomicBool::new(false) })
    }

    /// Opens this handle's file again, for writing.
    pub(super) fn writer(&self) -> Result<Self> {
        self.run(|| {
            // A write transaction would create a missing table, and so hide the loss.
            check_tables(&self.begin_read()?)?;
            let disk = Disk::shared(self.path(), true)?;
            if !self.is_at_path() {
                self.retire();
                return Err(not_a_store(self.path(), "it was replaced while it was open").into());
            }
            // Whoever put the file here may have died before its name was durable.
            disk::sync_name(self.path())?;
            length::round_up(&disk)?;
            let storage = Storage::new(Arc::new(disk), false);
            let access = Access::Write(builder().create_with_backend(storage.clone())?);
            Ok(Self { access, storage, broken: AtomicBool::new(false) })
        })
    }

    pub(super) fn path(&self) -> &Path {
        &self.storage.disk.path
    }

    pub(super) fn is_at_path(&self) -> bool {
        self.storage.disk.is_at_path()
    }

    pub(super) fn is_writer(&self) -> bool {
        matches!(self.access, Access::Write(_))
    }

    pub(super) fn is_retired(&self) -> bool {
        self.broken.load(Ordering::Relaxed)
    }

    /// Has the next call open the file afresh.
    pub(super) fn retire(&self) {
        self.broken.store(true, Ordering::Relaxed);
    }

    /// Runs calls into redb. If redb fails, its state is not trusted again.
    pub(super) fn run<T>(&self, calls: impl FnOnce() -> Attempt<T>) -> Result<T> {
        contain(calls).map_err(|failure| self.report(failure))
    }

    fn report(&self, failure: Failure) -> Error {
        if !matches!(failure, Failure::Ours(_)) {
            self.retire();
        }
        failure.at(self.path())
    }

    fn begin_read(&self) -> Attempt<ReadTransaction> {
        match &self.access {
            Access::Read(database) => Ok(database.begin_read()?),
            Access::Write(database) => Ok(database.begin_read()?),
            Access::Closed => Err(Error::Closed.into()),
        }
    }

    pub(super) fn begin_write(&self) -> Attempt<WriteTransaction> {
        match &self.access {
            Access::Write(database) => Ok(database.begin_write()?),
            Access::Read(_) | Access::Closed => Err(Error::Closed.into()),
        }
    }

    pub(super) fn read(&self, job: &mut dyn FnMut(&dyn Read) -> Result<()>) -> Result<()> {
        let transaction = self.run(|| self.begin_read())?;
        let snapshot = Snapshot { handle: self, tables: Default::default(), transaction };
        let result = job(&snapshot);
        result.and(self.run(|| {
            drop(snapshot);
            Ok(())
        }))
    }

    /// Moves pages towards the start of the file and trims it. False if a reader is in the way.
    pub(super) fn compact(&mut self) -> Result<bool> {
        let Access::Write(database) = &mut self.access else { return Err(Error::Closed) };
        let compacted = contain(|| match database.compact(redb::CompactionMode::Maximum) {
            Ok(_) => Ok(true),
            Err(redb::CompactionError::TransactionInProgress) => Ok(false),
            Err(error) => Err(error.into()),
        });
        compacted.map_err(|failure| self.report(failure))
    }

    pub(super) fn close(&mut self) -> Result<()> {
        // Closing commits redb's record of free pages, which after a failure may be wrong.
        let retired = self.is_retired();
        if retired {
            self.storage.seal();
        }
        let access = std::mem::replace(&mut self.access, Access::Closed);
        let closed = self.run(|| match access {
            Access::Read(database) => Ok(database.close()?),
            Access::Write(database) => {
                database.close()?;
                length::close_gap(&self.storage)
            }
            Access::Closed => Ok(()),
        });
        if retired { Ok(()) } else { closed }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // Every commit is already durable, so a failure here loses nothing.
        let _ = self.close();
    }
}

pub(super) fn check_tables(snapshot: &ReadTransaction) -> Attempt {
    for table in Table::ALL {
        snapshot.open_table(pieces::definition(table))?;
    }
    Ok(())
}

fn check_magic(disk: &Disk) -> Attempt {
    let mut start = vec![0; disk.len()?.min(REDB_MAGIC.len() as u64) as usize];
    disk.read(0, &mut start)?;
    let wrong = start.iter().zip(REDB_MAGIC).filter(|(found, expected)| **found != *expected).count();
    match (start.len() == REDB_MAGIC.len(), wrong) {
        _ if start.is_empty() => Err(not_a_store(&disk.path, "the file is empty").into()),
        (true, 0) => Ok(()),
        (true, 1) | (false, 0) => Err(Error::corrupt(format!("{:?} has a broken header", disk.path)).into()),
        _ => Err(not_a_store(&disk.path, "it is some other kind of file").into()),
    }
}

/// Whether the names of our tables are in the file, as redb lists them. That tells a damaged store from
/// another program's file.
fn has_our_catalogue(disk: &Disk) -> bool {
    const SEARCHED_BYTES: u64 = 1 << 30;
    let mut names = Table::ALL.map(Table::name);
    names.sort_unstable();
    // Either half, since the damage may be in the names themselves.
    let halves = [names[..4].concat(), names[4..].concat()];
    let (mut block, len) = (vec![0; 1 << 20], disk.len().unwrap_or(0));
    (0..len.min(SEARCHED_BYTES)).step_by(block.len()).any(|offset| {
        let block = &mut block[..(len - offset).min(1 << 20) as usize];
        disk.read(offset, block).is_ok()
            && halves.iter().any(|half| memchr::memmem::find(block, half.as_bytes()).is_some())
    })
}

fn check_format(snapshot: &ReadTransaction, path: &Path) -> Attempt {
    let damaged = || Err(Error::corrupt(format!("{path:?} has lost its format number")).into());
    let marker = match snapshot.open_table(MARKER) {
        Ok(marker) => marker,
        Err(redb::TableError::Storage(error)) => return Err(error.into()),
        Err(_) => return Err(not_a_store(path, FOREIGN).into()),
    };
    match marker.get(FORMAT_KEY)?.map(|format| format.value()) {
        Some((found, complement)) if found == !complement && found >= FORMAT => {
            Ok(crate::backend::check_format(found)?)
        }
        _ => damaged(),
    }
}

struct Snapshot<'a> {
    handle: &'a Handle,
    tables: [OnceCell<ReadOnlyTable<Bytes, Bytes>>; Table::ALL.len()],
    transaction: ReadTransaction,
}

impl Snapshot<'_> {
    fn table(&self, table: Table) -> Attempt<&ReadOnlyTable<Bytes, Bytes>> {
        let cell = &self.tables[table as usize];
        if let Some(entries) = cell.get() {
            return Ok(entries);
        }
        let entries = self.transaction.open_table(pieces::definition(table))?;
        Ok(cell.get_or_init(|| entries))
    }
}

impl Read for Snapshot<'_> {
    fn get(&self, table: Table, keys: &[Key], found: Found<'_>) -> Result<()> {
        self.handle.run(|| pieces::get(self.table(table)?, table, keys, found))
    }

    fn range(&self, table: Table, bounds: &Bounds, visit: Visit<'_>) -> Result<()> {
        self.handle.run(|| pieces::range(self.table(table)?, table, bounds, visit))
    }
}
