//! A store file built under a temporary name, so that it appears whole or not at all.

use std::ffi::OsString;
use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempPath;

use super::disk::{self, Disk, Operation};
use super::failure::{Attempt, call_out, contain};
use super::storage::Storage;
use super::{handle, pieces};
use crate::backend::{Read, Table};
use crate::{Error, Result};

const RANDOM_DIGITS: usize = 16;

pub(super) struct Draft {
    name: TempPath,
    /// Its lock tells [`sweep`] that the draft is not abandoned.
    disk: Arc<Disk>,
    target: PathBuf,
}

impl Draft {
    /// Builds and syncs a store beside `target`, empty or with all of `rows`.
    pub(super) fn build(target: &Path, rows: Option<&dyn Read>) -> Result<Self> {
        sweep(target);
        let draft = Self::create(target).map_err(|error| Error::io(target, error))?;
        contain(|| draft.fill(rows)).map_err(|failure| failure.at(target))?;
        Ok(draft)
    }

    fn create(target: &Path) -> io::Result<Self> {
        loop {
            let mut name = prefix(target);
            // Forked children inherit the hasher's keys.
            name.push(format!("{:0RANDOM_DIGITS$x}", RandomState::new().hash_one(std::process::id())));
            let path = target.with_file_name(name);
            if let Some(disk) = Disk::create(&path)? {
                let name = TempPath::try_from_path(path)?;
                return Ok(Self { name, disk: Arc::new(disk), target: target.to_owned() });
            }
        }
    }

    fn fill(&self, rows: Option<&dyn Read>) -> Attempt {
        let storage = Storage::new(Arc::clone(&self.disk), false);
        let mut database = handle::builder().create_with_backend(storage)?;
        let transaction = database.begin_write()?;
        handle::initialize(&transaction)?;
        if let Some(rows) = rows {
            Table::ALL.into_iter().try_for_each(|table| self.copy(rows, table, &transaction))?;
        }
        transaction.commit()?;
        if rows.is_some() {
            // The leaves are full, but redb scatters them over a file that it grows by doubling.
            database.compact(redb::CompactionMode::Balanced)?;
        }
        database.close()?;
        Ok(self.disk.sync()?)
    }

    fn copy(&self, rows: &dyn Read, table: Table, transaction: &redb::WriteTransaction) -> Attempt {
        let mut entries = transaction.open_table(pieces::definition(table))?;
        let mut end = entries.upper_bound_mut(Bound::<&[u8]>::Unbounded)?;
        call_out(|| {
            rows.scan(table, &[], &mut |key, value| {
                contain(|| pieces::insert(&mut end, key, value)).map_err(|failure| failure.at(&self.target))
            })
        })?;
        Ok(end.close()?)
    }

    /// Takes the owner and permissions of the file that it is to replace.
    pub(super) fn resemble(&self, original: &fs::Metadata) -> io::Result<()> {
        let file = fs::OpenOptions::new().write(true).open(&self.name)?;
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            let own = file.metadata()?;
            if (own.uid(), own.gid()) != (original.uid(), original.gid()) {
                fchown(&file, Some(original.uid()), Some(original.gid()))?;
            }
        }
        file.set_permissions(original.permissions())?;
        file.sync_all()
    }

    /// Takes the target's name, unless something has it.
    pub(super) fn publish(self) -> io::Result<()> {
        self.rename(|name, target| name.persist_noclobber(target))
    }

    /// Takes the place of the target, to which the caller has sole access.
    pub(super) fn replace(self) -> io::Result<()> {
        self.rename(|name, target| name.persist(target))
    }

    fn rename(
        self,
        rename: impl FnOnce(TempPath, &Path) -> Result<(), tempfile::PathPersistError>,
    ) -> io::Result<()> {
        disk::announce(&self.name, Operation::Rename { to: &self.target })?;
        rename(self.name, &self.target)?;
        disk::sync_name(&self.target)
    }
}

/// Starts the name of every draft of `target`. A hash keeps it short however long the target's name is.
fn prefix(target: &Path) -> OsString {
    let name = target.file_name().unwrap_or_default();
    format!(".turntree-draft-{:08x}-", crc32fast::hash(name.as_encoded_bytes())).into()
}

/// Removes the drafts of `target` that killed processes left behind, as far as it can.
pub(super) fn sweep(target: &Path) {
    let prefix = prefix(target);
    let Some(Ok(entries)) = target.parent().map(fs::read_dir) else { return };
    for entry in entries.flatten() {
        let name = entry.file_name();
        let random = name.as_encoded_bytes().strip_prefix(prefix.as_encoded_bytes());
        if random.is_some_and(|random| random.len() == RANDOM_DIGITS)
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && let Ok(Some(abandoned)) = Disk::sole(&entry.path())
        {
            let _ = fs::remove_file(&abandoned.path);
        }
    }
}
