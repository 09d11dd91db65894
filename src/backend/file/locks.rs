//! Locks on bytes far past the file's end, through which processes tell each other what they are doing.
//!
//! A lock belongs to one [`Disk`], goes with its process, and is seen only through other `Disk`s. None is
//! ever broken, and none is waited for in the kernel, which would have no timeout.

use std::io;
use std::ops::{Bound, Range};
use std::path::Path;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use redb::StorageBackend;

use super::disk::{Disk, to_io};
use super::failure::{Attempt, not_a_store};
use crate::Error;
use crate::backend::fork::lock;
use crate::wait::Deadline;

/// The write lock. It is redb's own, so it also keeps out the release that wrote format 1.
pub(super) const WRITER: u64 = 1 << 62;
/// Shared by every process that has written, until it closes the file. This too is redb's.
pub(super) const LIVE_WRITER: u64 = WRITER + 4;
/// Shared by all who use the file, and exclusive to one who is about to remove it.
const PRESENCE: u64 = WRITER - 1;
/// Locked only by a program that locks the whole file.
const FOREIGN: u64 = WRITER - 2;
/// Shared by those who have waited a while for the write lock.
pub(super) const WAITING: u64 = WRITER - 3;
/// Held by a compaction while it copies the file.
pub(super) const COMPACTING: u64 = WRITER - 4;
/// A reader of commit `n` shares the `n`th byte from here, and redb then leaves that commit's pages alone.
pub(super) const PINS: u64 = WRITER + 1024;

/// The longest sleep between two tries at a lock.
pub(super) const LONGEST_PAUSE: Duration = Duration::from_millis(1);

/// Held from before a frame is written at this sector of the log until it is synced.
pub(super) fn unsynced_frame(epoch: u64, sector: u32) -> u64 {
    (1 << 61) + ((epoch % (1 << 28)) << 32) + u64::from(sector)
}

fn byte(offset: u64) -> (Bound<u64>, Bound<u64>) {
    (Bound::Included(offset), Bound::Included(offset))
}

/// Releases a lock when dropped.
#[must_use]
pub(super) struct Held<'a>(&'a Disk, u64);

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.0.unlock(self.1);
    }
}

impl Disk {
    /// Opens the file as one of its users.
    pub(super) fn join(path: &Path, deadline: Deadline) -> Attempt<Self> {
        poll(deadline, "another process to finish rewriting the store", || {
            let disk = Self::open(path, false)?;
            if disk.try_join()? {
                Ok(Some(disk))
            } else if disk.is_locked(FOREIGN)? {
                Err(not_a_store(path, "another program has locked it").into())
            } else {
                Ok(None)
            }
        })
    }

    /// False if someone has the file to themselves.
    pub(super) fn try_join(&self) -> io::Result<bool> {
        self.try_share(PRESENCE)
    }

    /// Opens the file and keeps everyone else out, unless someone is using it.
    pub(super) fn sole(path: &Path) -> io::Result<Option<Self>> {
        let disk = Self::open(path, true)?;
        let (start, end) = byte(PRESENCE);
        Ok((disk.backend.try_lock_range(start, end).map_err(to_io)? && disk.is_at(path)).then_some(disk))
    }

    pub(super) fn try_hold(&self, offset: u64) -> io::Result<Option<Held<'_>>> {
        let (start, end) = byte(offset);
        Ok(self.backend.try_lock_range(start, end).map_err(to_io)?.then(|| Held(self, offset)))
    }

    /// Shares a byte that nobody takes for themselves.
    pub(super) fn mark(&self, offset: u64) -> io::Result<Held<'_>> {
        self.share(offset).map(|()| Held(self, offset))
    }

    /// As [`mark`](Self::mark), until [`unlock`](Self::unlock) or until the file is closed.
    pub(super) fn share(&self, offset: u64) -> io::Result<()> {
        if self.try_share(offset)? { Ok(()) } else { Err(io::ErrorKind::WouldBlock.into()) }
    }

    fn try_share(&self, offset: u64) -> io::Result<bool> {
        let (start, end) = byte(offset);
        self.backend.try_lock_shared_range(start, end).map_err(to_io)
    }

    pub(super) fn unlock(&self, offset: u64) {
        let (start, end) = byte(offset);
        // If this fails, the lock goes when the file is closed.
        let _ = self.backend.unlock_range(start, end);
    }

    pub(super) fn is_locked(&self, offset: u64) -> io::Result<bool> {
        self.is_any_locked(offset..offset + 1)
    }

    fn is_any_locked(&self, bytes: Range<u64>) -> io::Result<bool> {
        self.backend.query_lock_range(Bound::Included(bytes.start), Bound::Excluded(bytes.end)).map_err(to_io)
    }

    /// Waits until nobody is reading a commit older than `commit`.
    pub(super) fn wait_for_readers(&self, commit: u64, deadline: Deadline) -> Attempt {
        poll(deadline, "a long read to end", || Ok((!self.is_any_locked(PINS..PINS + commit)?).then_some(())))
    }
}

/// Repeats `attempt` until it gives something, with ever longer pauses.
pub(super) fn poll<T>(
    deadline: Deadline,
    waiting_for: &'static str,
    mut attempt: impl FnMut() -> Attempt<Option<T>>,
) -> Attempt<T> {
    let mut pause = Duration::from_micros(20);
    loop {
        if let Some(found) = attempt()? {
            return Ok(found);
        }
        thread::sleep(deadline.next_slice(waiting_for)?.min(pause));
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

/// The commits that this process's threads are reading, once for each read. They share one lock on each.
#[derive(Default)]
pub(super) struct Pins(Mutex<Vec<u64>>);

/// Keeps a commit's pages from being reused, if it was still the latest after this was taken.
pub(super) struct Pin<'a> {
    pins: &'a Pins,
    disk: &'a Disk,
    commit: u64,
}

impl Pins {
    pub(super) fn pin<'a>(&'a self, disk: &'a Disk, commit: u64) -> Attempt<Pin<'a>> {
        if commit >= WRITER / 2 {
            return Err(Error::corrupt(format!("{:?} has a broken header", disk.path)).into());
        }
        let mut commits = lock(&self.0);
        if !commits.contains(&commit) {
            disk.share(PINS + commit)?;
        }
        commits.push(commit);
        Ok(Pin { pins: self, disk, commit })
    }
}

impl Drop for Pin<'_> {
    fn drop(&mut self) {
        let mut commits = lock(&self.pins.0);
        if let Some(at) = commits.iter().position(|&commit| commit == self.commit) {
            commits.swap_remove(at);
        }
        if !commits.contains(&self.commit) {
            self.disk.unlock(PINS + self.commit);
        }
    }
}
