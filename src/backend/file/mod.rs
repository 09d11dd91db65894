//! Tables in one redb file, behind a log, shared by threads and processes. `docs/file.md` tells the whole story.

mod checkpoint;
mod disk;
mod draft;
mod failure;
#[cfg(any(test, feature = "faults"))]
pub mod faults;
mod handle;
mod header;
mod lease;
mod locks;
mod log;
mod os;
mod pieces;
mod place;
mod reader;
mod snapshot;
mod space;
mod storage;
#[cfg(test)]
mod tests;
mod threads;
mod transaction;
mod upkeep;
mod view;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

pub(crate) use self::disk::sync_name;
pub(crate) use self::header::is_store;
#[cfg(feature = "fuzzing")]
pub use self::log::frame::fuzz as fuzz_log;
pub(crate) use self::place::backup;

use self::failure::is_secondhand;
use self::handle::Handle;
use super::fork::{PerProcess, Registry, lock};
use super::{Backend, Compaction, Options, Read, Write};
use crate::wait::Deadline;
use crate::{Error, Result};

/// How often a job runs again after another thread's I/O error took the file away under it.
const RETRIES: usize = 3;

static OPEN_FILES: Registry<Shared> = Registry::new();

/// One opener's use of a store file.
pub(super) struct FileStore {
    /// Absolute, but with its links left as they are, since they may come to point elsewhere.
    location: PathBuf,
    options: Options,
    shared: PerProcess<Shared>,
}

/// What all openers of one path in this process have in common.
struct Shared {
    location: PathBuf,
    handle: Mutex<Option<Arc<Handle>>>,
}

/// The disk that a file takes.
fn size(path: &Path) -> Result<u64> {
    path.metadata().map(|file| os::allocated(&file)).map_err(|error| Error::io(path, error))
}

impl FileStore {
    pub(super) fn open(location: &Path, options: Options) -> Result<Self> {
        failure::silence_contained_panics();
        let location = std::path::absolute(location).map_err(|error| Error::io(location, error))?;
        let store = Self { location, options, shared: PerProcess::new() };
        // Another opener's handle may be on a file that has gone since.
        store.with_handle(|handle, _| Ok(handle.is_current().then_some(())))?;
        Ok(store)
    }

    fn shared(&self) -> Result<Arc<Shared>> {
        let new = || Shared { location: self.location.clone(), handle: Mutex::default() };
        self.shared.get(|| OPEN_FILES.share(|file| file.location == self.location, new))
    }

    fn handle(&self, deadline: Deadline) -> Result<Arc<Handle>> {
        let shared = self.shared()?;
        // Handles are opened and dropped outside the mutex, whose waits have no end.
        let retired = lock(&shared.handle).take_if(|handle| handle.reader.is_retired());
        drop(retired);
        if let Some(handle) = &*lock(&shared.handle) {
            return Ok(Arc::clone(handle));
        }
        let opened = Arc::new(Handle::open(&self.location, self.options.create, deadline)?);
        let handle = Arc::clone(lock(&shared.handle).get_or_insert_with(|| Arc::clone(&opened)));
        Ok(handle)
    }

    /// Runs `work` on the file that is now at the path. It returns `None` if that is no longer its handle's.
    fn with_handle(&self, mut work: impl FnMut(&Handle, Deadline) -> Result<Option<()>>) -> Result<()> {
        let (deadline, mut failures) = (Deadline::after(self.options.timeout), 0);
        for tries in 0.. {
            match work(&*self.handle(deadline)?, deadline) {
                Ok(Some(())) => break,
                Ok(None) if tries > RETRIES => drop(deadline.next_slice("the file to stay in place")?),
                Ok(None) => {}
                Err(error) if is_secondhand(&error) && failures < RETRIES => failures += 1,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

impl Backend for FileStore {
    fn read(&self, job: &mut dyn FnMut(&dyn Read) -> Result<()>) -> Result<()> {
        self.with_handle(|handle, _| handle.view()?.map(|view| job(&view)).transpose())
    }

    fn write(&self, job: &mut dyn FnMut(&dyn Write) -> Result<()>) -> Result<()> {
        self.with_handle(|handle, deadline| handle.write(job, deadline, self.options.timeout))
    }

    fn migrate(&self, convert: &mut dyn FnMut(&dyn Read, &dyn Write) -> Result<()>) -> Result<()> {
        self.with_handle(|handle, deadline| upkeep::migrate(handle, deadline, convert))
    }

    fn is_busy(&self) -> bool {
        self.shared().is_ok_and(|shared| lock(&shared.handle).as_deref().is_some_and(Handle::is_busy))
    }

    fn compact(&self) -> Result<Compaction> {
        upkeep::compact(&self.shared()?.location, self.options.timeout)
    }

    fn check(&self) -> Result<Vec<String>> {
        upkeep::check(&self.shared()?.location, Deadline::after(self.options.timeout))
    }

    fn size(&self) -> Result<u64> {
        size(&self.shared()?.location)
    }

    fn close(&self) -> Result<()> {
        let last = self.shared.close().and_then(Arc::into_inner);
        let handle = last.and_then(|shared| lock(&shared.handle).take()).and_then(Arc::into_inner);
        handle.map_or(Ok(()), |mut handle| handle.close())
    }
}
