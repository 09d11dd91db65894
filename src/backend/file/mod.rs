//! Tables in one redb file, shared by threads and processes.

mod disk;
mod draft;
mod failure;
#[cfg(any(test, feature = "faults"))]
pub mod faults;
mod group;
mod handle;
mod length;
mod pieces;
mod place;
mod storage;
#[cfg(test)]
mod tests;
mod transaction;
mod upkeep;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub(crate) use self::disk::sync_name;
pub(crate) use self::place::backup;

use self::disk::Disk;
use self::failure::{Failure, is_secondhand};
use self::group::Writers;
use self::handle::Handle;
use self::transaction::Transaction;
use super::fork::{PerProcess, Registry, lock};
use super::{Backend, Compaction, Read, Write};
use crate::{Error, Result};

/// How often a job runs again after another thread's I/O error took the file away under it.
const RETRIES: usize = 3;
/// How long to wait for others to get out of the way, where waiting for ever could hang.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(2);

static OPEN_FILES: Registry<Shared> = Registry::new();

/// One opener's use of a store file.
pub(super) struct FileStore {
    path: PathBuf,
    create: bool,
    shared: PerProcess<Shared>,
}

/// What all openers of one file in this process have in common.
struct Shared {
    path: PathBuf,
    /// Read-only until the first write, because opening and closing a writer costs several syncs.
    handle: Mutex<Option<Arc<Handle>>>,
    writers: Writers,
}

fn open_reader(path: &Path) -> Result<Handle> {
    match Disk::shared(path, false) {
        Ok(disk) => Handle::reader(disk),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Err(Error::StoreNotFound { location: path.display().to_string() })
        }
        Err(error) => Err(Failure::from(error).at(path)),
    }
}

impl Shared {
    fn of(path: &Path) -> Arc<Self> {
        let new = || Self { path: path.to_owned(), handle: Mutex::default(), writers: Writers::default() };
        OPEN_FILES.share(|file| file.path == path, new)
    }

    /// A file that has been deleted or replaced is let go, or else saves would be acknowledged into nothing.
    fn handle(&self, write: bool, create: bool) -> Result<Arc<Handle>> {
        let mut slot = lock(&self.handle);
        slot.take_if(|handle| handle.is_retired() || !handle.is_at_path());
        let handle = match &*slot {
            Some(handle) => Arc::clone(handle),
            None => Arc::clone(slot.insert(Arc::new(open_reader(&place::locate(&self.path, create)?)?))),
        };
        if !write || handle.is_writer() {
            return Ok(handle);
        }
        // Opening a writer waits for other processes' transactions, and readers need not wait with it.
        drop(slot);
        let writer = Arc::new(handle.writer()?);
        drop(handle);
        *lock(&self.handle) = Some(Arc::clone(&writer));
        Ok(writer)
    }
}

impl FileStore {
    pub(super) fn open(path: &Path, create: bool) -> Result<Self> {
        failure::silence_contained_panics();
        let store = Self { path: place::locate(path, create)?, create, shared: PerProcess::new() };
        store.shared()?.handle(false, create)?;
        Ok(store)
    }

    fn shared(&self) -> Result<Arc<Shared>> {
        self.shared.get(|| Shared::of(&self.path))
    }
}

impl Backend for FileStore {
    fn read(&self, job: &mut dyn FnMut(&dyn Read) -> Result<()>) -> Result<()> {
        let shared = self.shared()?;
        let mut retries = RETRIES;
        loop {
            match shared.handle(false, self.create)?.read(job) {
                Err(error) if is_secondhand(&error) && retries > 0 => retries -= 1,
                result => return result,
            }
        }
    }

    fn write(&self, job: &mut dyn FnMut(&dyn Write) -> Result<()>) -> Result<()> {
        let shared = self.shared()?;
        shared.writers.write(|| Transaction::begin(shared.handle(true, self.create)?), job)
    }

    fn is_busy(&self) -> bool {
        self.shared().is_ok_and(|shared| shared.writers.is_busy())
    }

    fn compact(&self) -> Result<Compaction> {
        let shared = self.shared()?;
        shared.writers.exclude(|| {
            let mut slot = lock(&shared.handle);
            let bytes_before = upkeep::size(&self.path)?;
            // A thread that reads for longer than this counts as another process.
            if let Some(handle) = slot.take() {
                upkeep::keep_trying(PATIENCE, || Ok((Arc::strong_count(&handle) == 1).then_some(())))?;
            }
            upkeep::compact(&self.path, bytes_before)
        })
    }

    fn check(&self) -> Result<Vec<String>> {
        upkeep::check(&self.shared()?.path)
    }

    fn size(&self) -> Result<u64> {
        upkeep::size(&self.shared()?.path)
    }

    fn close(&self) -> Result<()> {
        let last = self.shared.close().and_then(Arc::into_inner);
        let handle = last.and_then(|shared| lock(&shared.handle).take()).and_then(Arc::into_inner);
        handle.map_or(Ok(()), |mut handle| handle.close())
    }
}
