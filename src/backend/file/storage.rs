//! What redb is given in place of the file.
//!
//! We hold the locks ourselves, since redb's waits have no timeout. So every lock that it asks for is
//! granted, and all that it learns of other processes is which commits they are reading.

use std::fmt::Debug;
use std::io;
use std::ops::Bound;
use std::sync::{Arc, Mutex};

use redb::{BackendError, ConcurrencyMode, StorageBackend};

use super::disk::Disk;
use super::header::Header;
use super::locks::PINS;
use super::pieces::PAGE;
use crate::backend::fork::lock;

type Result<T = ()> = std::result::Result<T, BackendError>;

const CACHE_BYTES: usize = 64 << 20;

pub(super) fn builder() -> redb::Builder {
    let mut builder = redb::Builder::new();
    builder.set_concurrency_mode(ConcurrencyMode::MultiWriter).set_cache_size(CACHE_BYTES);
    builder
}

/// The bytes of a redb database.
pub(super) trait Pages: Debug + Send + Sync + 'static {
    fn len(&self) -> io::Result<u64>;

    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()>;

    fn write(&self, offset: u64, data: &[u8]) -> io::Result<()>;

    fn set_len(&self, len: u64) -> io::Result<()>;

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    /// Whether a reader has pinned one of these bytes.
    fn is_pinned(&self, _start: Bound<u64>, _end: Bound<u64>) -> io::Result<bool> {
        Ok(false)
    }
}

#[derive(Debug)]
pub(super) struct Storage<P>(pub(super) Arc<P>);

impl<P: Pages> StorageBackend for Storage<P> {
    fn len(&self) -> Result<u64> {
        Ok(self.0.len()?)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result {
        match self.0.read(offset, out) {
            // Only damage points past the end. redb rejects a blank page and goes on, where an I/O error
            // would make the rest of the file unreadable too.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof && offset > 0 => {
                out.iter_mut().take(PAGE).for_each(|byte| *byte = 0);
                Ok(())
            }
            other => Ok(other?),
        }
    }

    fn set_len(&self, len: u64) -> Result {
        Ok(self.0.set_len(len)?)
    }

    fn sync_data(&self) -> Result {
        Ok(self.0.sync()?)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result {
        Ok(self.0.write(offset, data)?)
    }

    fn try_lock_range(&self, _: Bound<u64>, _: Bound<u64>) -> Result<bool> {
        Ok(true)
    }

    fn try_lock_shared_range(&self, _: Bound<u64>, _: Bound<u64>) -> Result<bool> {
        Ok(true)
    }

    fn lock_range(&self, _: Bound<u64>, _: Bound<u64>) -> Result {
        Ok(())
    }

    fn lock_shared_range(&self, _: Bound<u64>, _: Bound<u64>) -> Result {
        Ok(())
    }

    fn unlock_range(&self, _: Bound<u64>, _: Bound<u64>) -> Result {
        Ok(())
    }

    fn query_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool> {
        Ok(matches!(start, Bound::Included(first) if first >= PINS) && self.0.is_pinned(start, end)?)
    }
}

/// The file under a header of our choosing, so that redb reads exactly the commit that we have pinned.
#[derive(Debug)]
pub(super) struct ReadOnly {
    pub(super) disk: Arc<Disk>,
    pub(super) header: Mutex<Header>,
}

impl Pages for ReadOnly {
    fn len(&self) -> io::Result<u64> {
        self.disk.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        if offset == 0
            && let Some(header) = lock(&self.header).redb.get(..out.len())
        {
            out.copy_from_slice(header);
            return Ok(());
        }
        self.disk.read(offset, out)
    }

    fn write(&self, _: u64, _: &[u8]) -> io::Result<()> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }

    fn set_len(&self, _: u64) -> io::Result<()> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }
}
