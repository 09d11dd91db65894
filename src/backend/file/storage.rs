//! The two views of a [`Disk`] that redb is given.

use std::io;
use std::ops::Bound;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use redb::{BackendError, StorageBackend};

use super::disk::{Disk, LIVE_WRITER_BYTE, uninterrupted};
use crate::backend::fork::lock;

type Result<T = ()> = std::result::Result<T, BackendError>;

// The flags in redb's header, as its design document gives them.
const FLAGS_OFFSET: usize = 9;
const RECOVERY_REQUIRED: u8 = 2;
const TWO_PHASE_COMMIT: u8 = 4;
const PRIMARY_UNFLUSHED: u8 = 8;

/// The file itself. Its locks last until the `Disk` is dropped.
#[derive(Debug, Clone)]
pub(super) struct Storage {
    pub(super) disk: Arc<Disk>,
    read_only: bool,
    sealed: Arc<AtomicBool>,
    grown: Arc<AtomicBool>,
}

impl Storage {
    pub(super) fn new(disk: Arc<Disk>, read_only: bool) -> Self {
        Self { disk, read_only, sealed: Arc::default(), grown: Arc::default() }
    }

    pub(super) fn has_grown(&self) -> bool {
        self.grown.load(Ordering::Relaxed)
    }

    /// Refuses all further changes.
    pub(super) fn seal(&self) {
        self.sealed.store(true, Ordering::Relaxed);
    }

    fn change(&self, change: impl FnOnce(&Disk) -> io::Result<()>) -> Result {
        if self.sealed.load(Ordering::Relaxed) {
            return Err(io::Error::other("the file is being reopened").into());
        }
        Ok(change(&self.disk)?)
    }

    /// Shows a reader the header as recovery would leave it, so that reading after a crash needs no write.
    /// A two-phase commit is whole on disk before the header names it, so recovery always keeps it.
    fn recover(&self, flags: &mut u8) -> Result {
        if *flags & TWO_PHASE_COMMIT != 0 {
            *flags &= !RECOVERY_REQUIRED;
            if *flags & PRIMARY_UNFLUSHED != 0 && !self.disk.is_locked(LIVE_WRITER_BYTE)? {
                *flags &= !PRIMARY_UNFLUSHED;
            }
        }
        Ok(())
    }
}

impl StorageBackend for Storage {
    fn len(&self) -> Result<u64> {
        Ok(self.disk.len()?)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result {
        self.disk.read(offset, out)?;
        match out.get_mut(FLAGS_OFFSET) {
            Some(flags) if self.read_only && offset == 0 => self.recover(flags),
            _ => Ok(()),
        }
    }

    fn set_len(&self, len: u64) -> Result {
        self.grown.fetch_or(len > self.disk.len()?, Ordering::Relaxed);
        self.change(|disk| disk.set_len(len))
    }

    fn sync_data(&self) -> Result {
        self.change(Disk::sync)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result {
        self.change(|disk| disk.write(offset, data))
    }

    fn try_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool> {
        self.disk.file.try_lock_range(start, end)
    }

    fn try_lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool> {
        self.disk.file.try_lock_shared_range(start, end)
    }

    fn lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result {
        uninterrupted(|| self.disk.file.lock_range(start, end))
    }

    fn lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result {
        uninterrupted(|| self.disk.file.lock_shared_range(start, end))
    }

    fn unlock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result {
        self.disk.file.unlock_range(start, end)
    }

    fn query_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool> {
        self.disk.file.query_lock_range(start, end)
    }
}

/// The file with its changes kept in memory, for redb's integrity check, which insists on writing.
#[derive(Debug)]
pub(super) struct Scratch {
    disk: Disk,
    changes: Mutex<Changes>,
}

#[derive(Debug)]
struct Changes {
    len: u64,
    writes: Vec<(u64, Vec<u8>)>,
}

impl Scratch {
    pub(super) fn new(disk: Disk) -> io::Result<Self> {
        Ok(Self { changes: Mutex::new(Changes { len: disk.len()?, writes: Vec::new() }), disk })
    }
}

impl StorageBackend for Scratch {
    fn len(&self) -> Result<u64> {
        Ok(lock(&self.changes).len)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result {
        self.disk.read(offset, out)?;
        for (start, data) in &lock(&self.changes).writes {
            let source = data.iter().skip(offset.saturating_sub(*start) as usize);
            let target = out.iter_mut().skip(start.saturating_sub(offset) as usize);
            target.zip(source).for_each(|(target, source)| *target = *source);
        }
        Ok(())
    }

    fn set_len(&self, len: u64) -> Result {
        lock(&self.changes).len = len;
        Ok(())
    }

    fn sync_data(&self) -> Result {
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result {
        lock(&self.changes).writes.push((offset, data.to_vec()));
        Ok(())
    }
}
