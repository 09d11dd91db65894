//! A store file that is built out of sight, so that it appears whole or not at all.
//!
//! Where the system allows, it has no name until it is finished, so even `kill -9` leaves nothing behind.

use std::fs;
use std::io;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use redb::{CompactionMode, WriteTransaction};
use tempfile::TempPath;

use super::checkpoint::LARGEST_TO_TIDY;
use super::disk::{self, Disk, Operation};
use super::failure::{Attempt, attempt, call_out, through_redb};
use super::header::Layout;
use super::locks::WRITER;
use super::storage::{self, Pages, Storage};
use super::{os, pieces, place, snapshot, space};
use crate::backend::{Bounds, FORMAT, Read, Table};
use crate::wait::check_interrupt;
use crate::{Error, Result};

const RANDOM_DIGITS: usize = 16;
/// A sync of everything at the end would hold up the syncs of all who share the disk.
const SYNC_EVERY: u64 = 2 << 20;

pub(super) struct Draft {
    /// `None` while the file has no name.
    name: Option<TempPath>,
    pages: Arc<DraftPages>,
    target: PathBuf,
    /// Whether [`finish`](Self::finish) has yet to give it a layout.
    needs_layout: bool,
}

#[derive(Debug)]
struct DraftPages {
    /// Its lock tells [`sweep`] that the draft is not abandoned.
    disk: Disk,
    unsynced: AtomicU64,
}

/// redb's own syncs are left out, since nobody will open a draft after a crash.
impl Pages for DraftPages {
    fn len(&self) -> io::Result<u64> {
        self.disk.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.disk.read(offset, out)
    }

    fn write(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        self.disk.write(offset, data)?;
        if self.unsynced.fetch_add(data.len() as u64, Ordering::Relaxed) > SYNC_EVERY {
            self.unsynced.store(0, Ordering::Relaxed);
            check_interrupt().map_err(through_redb)?;
            self.disk.sync()?;
        }
        Ok(())
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.disk.set_len(len)
    }
}

impl Draft {
    /// A store without rows, in the directory of `target`.
    pub(super) fn empty(target: &Path, format: u32) -> Result<Self> {
        let draft = Self::create(target, format == FORMAT).map_err(|error| Error::io(target, error))?;
        draft.edit(|transaction| snapshot::initialize(transaction, format))?;
        Ok(draft)
    }

    /// Fills an empty draft with all of `rows`, which have its format.
    pub(super) fn fill(&self, rows: &dyn Read) -> Result<()> {
        let tables = snapshot::tables_of(rows.format());
        let mut is_empty = true;
        for &table in tables {
            rows.range(table, &Bounds { limit: 1, ..Bounds::prefix(table, &[]) }, &mut |_, _| {
                is_empty = false;
                Ok(())
            })?;
        }
        // Another commit would only make it larger than a new store.
        if is_empty {
            return Ok(());
        }
        self.edit(|transaction| tables.iter().try_for_each(|&table| self.copy(rows, table, transaction)))?;
        let len = self.pages.len().map_err(|error| Error::io(&self.target, error))?;
        if len <= LARGEST_TO_TIDY { self.tidy(CompactionMode::Balanced) } else { Ok(()) }
    }

    /// The very bytes of a file.
    pub(super) fn copy_of(original: &Disk) -> io::Result<Self> {
        let (draft, len) = (Self::create(&original.path, false)?, original.len()?);
        let mut block = vec![0; 64 << 10];
        draft.resemble(original)?;
        draft.pages.set_len(len)?;
        for offset in (0..len).step_by(block.len()) {
            let block = &mut block[..(len - offset).min(64 << 10) as usize];
            original.read(offset, block)?;
            if block.iter().any(|&byte| byte != 0) {
                draft.pages.write(offset, block)?;
            }
        }
        Ok(draft)
    }

    fn create(target: &Path, needs_layout: bool) -> io::Result<Self> {
        sweep(target);
        loop {
            let path = target.with_file_name(format!("{}{:0RANDOM_DIGITS$x}", prefix(target), os::random()));
            let (disk, name) = match target.parent().and_then(|parent| os::create_unnamed(parent, &path)) {
                Some(disk) => (disk, None),
                None => (Disk::create(&path)?, Some(TempPath::try_from_path(&path)?)),
            };
            // A sweep may have come between the name and the lock.
            if disk.try_join()? && (name.is_none() || disk.is_at(&path)) {
                let pages = Arc::new(DraftPages { disk, unsynced: AtomicU64::new(0) });
                return Ok(Self { name, pages, target: target.to_owned(), needs_layout });
            }
        }
    }

    fn open(&self) -> Attempt<redb::Database> {
        Ok(storage::builder().create_with_backend(Storage(Arc::clone(&self.pages)))?)
    }

    /// Makes one commit.
    pub(super) fn edit(&self, change: impl FnOnce(&WriteTransaction) -> Attempt) -> Result<()> {
        attempt(&self.target, || {
            if let len @ 1.. = self.pages.len()? {
                self.pages.set_len(space::rounded_up(len))?;
            }
            let database = self.open()?;
            let transaction = database.begin_write()?;
            change(&transaction)?;
            transaction.commit()?;
            Ok(database.close()?)
        })
    }

    /// Closes the gaps between pages.
    pub(super) fn tidy(&self, mode: CompactionMode) -> Result<()> {
        attempt(&self.target, || {
            let mut database = self.open()?;
            database.compact(mode)?;
            Ok(database.close()?)
        })
    }

    fn copy(&self, rows: &dyn Read, table: Table, transaction: &WriteTransaction) -> Attempt {
        let mut entries = transaction.open_table(pieces::definition(table))?;
        let mut end = entries.upper_bound_mut(Bound::<&[u8]>::Unbounded)?;
        let mut count = 0_u64;
        call_out(|| {
            rows.scan(table, &[], &mut |key, value| {
                if count.is_multiple_of(64) {
                    check_interrupt()?;
                }
                count += 1;
                attempt(&self.target, || pieces::insert(&mut end, key, value))
            })
        })?;
        Ok(end.close()?)
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        self.pages.disk.sync()
    }

    /// Ends the edits, and returns how much disk the file takes. It gets a reserve if that keeps it within `limit`.
    pub(super) fn finish(&mut self, limit: u64) -> io::Result<u64> {
        let disk = &self.pages.disk;
        if std::mem::take(&mut self.needs_layout) {
            let (len, used) = (disk.len()?, os::allocated(&disk.metadata()?));
            let reserve = space::reserve_for(used).min(limit.saturating_sub(used) / 4096 * 4096);
            if reserve > 0 {
                let _ = disk.allocate(len, len + reserve);
            }
            Layout::without_log(len).store(disk)?;
        } else {
            disk.sync()?;
        }
        Ok(os::allocated(&disk.metadata()?))
    }

    /// Takes the target's name, unless something has it.
    pub(super) fn publish(mut self) -> io::Result<()> {
        self.finish(0)?;
        let disk = &self.pages.disk;
        disk::announce(&disk.path, Operation::Rename { to: &self.target })?;
        match self.name.take() {
            Some(name) => name.persist_noclobber(&self.target)?,
            None => os::name(&disk.file, &self.target)?,
        }
        disk::sync_name(&self.target)
    }

    /// Takes the owner and permissions of the file that it is to replace.
    pub(super) fn resemble(&self, original: &Disk) -> io::Result<()> {
        let (original, file) = (original.metadata()?, &self.pages.disk.file);
        os::copy_owner(&original, file)?;
        file.set_permissions(original.permissions())?;
        file.sync_all()
    }

    /// Takes the place of the target, which the caller keeps others from writing.
    pub(super) fn replace(mut self) -> io::Result<()> {
        self.finish(0)?;
        let disk = &self.pages.disk;
        // Nothing may be saved to the new file until its name is durable.
        let _lock = disk.try_hold(WRITER)?;
        disk::announce(&disk.path, Operation::Rename { to: &self.target })?;
        let name = match self.name.take() {
            Some(name) => name,
            None => os::name(&disk.file, &disk.path).and_then(|()| TempPath::try_from_path(&disk.path))?,
        };
        // Unlike `persist`, this replaces a file that is open on Windows too.
        fs::rename(&name, &self.target)?;
        disk::sync_name(&self.target)
    }
}

fn prefix(target: &Path) -> String {
    place::hidden_name("draft", target) + "-"
}

/// Removes the drafts of `target` that killed processes left behind, as far as it can.
fn sweep(target: &Path) {
    let prefix = prefix(target);
    let Some(Ok(entries)) = target.parent().map(fs::read_dir) else { return };
    for entry in entries.flatten() {
        let name = entry.file_name();
        let random = name.as_encoded_bytes().strip_prefix(prefix.as_bytes());
        if random.is_some_and(|random| random.len() == RANDOM_DIGITS)
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && let Ok(Some(abandoned)) = Disk::sole(&entry.path())
        {
            let _ = fs::remove_file(&abandoned.path);
        }
    }
}
