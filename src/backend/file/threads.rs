//! How the threads of one process take turns at writing, and share syncs.

use std::io;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::Result;
use crate::backend::fork::lock;
use crate::wait::Deadline;

/// How often to yield before sleeping for the write lock, which is mostly held for less time than a sleep takes.
pub(super) const YIELDS: usize = 8;

fn wait<'a, T>(signal: &Condvar, state: MutexGuard<'a, T>, limit: Duration) -> MutexGuard<'a, T> {
    signal.wait_timeout(state, limit).unwrap_or_else(PoisonError::into_inner).0
}

/// A mutex whose waits end.
#[derive(Default)]
pub(super) struct Queue {
    state: Mutex<QueueState>,
    freed: Condvar,
}

#[derive(Default)]
struct QueueState {
    is_taken: bool,
    waiting: usize,
}

#[must_use]
pub(super) struct Front<'a>(&'a Queue);

impl Queue {
    pub(super) fn enter(&self, deadline: Deadline) -> Result<Front<'_>> {
        let mut state = lock(&self.state);
        for _ in 0..YIELDS {
            if state.is_taken {
                drop(state);
                std::thread::yield_now();
                state = lock(&self.state);
            }
        }
        while state.is_taken {
            // The caller's stop check may itself wait, as for Python's lock.
            drop(state);
            let slice = deadline.next_slice("another thread's write")?;
            state = lock(&self.state);
            if state.is_taken {
                state.waiting += 1;
                state = wait(&self.freed, state, slice);
                state.waiting -= 1;
            }
        }
        state.is_taken = true;
        Ok(Front(self))
    }

    pub(super) fn has_waiters(&self) -> bool {
        lock(&self.state).waiting > 0
    }
}

impl Drop for Front<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        state.is_taken = false;
        let has_waiters = state.waiting > 0;
        drop(state);
        if has_waiters {
            self.0.freed.notify_one();
        }
    }
}

/// Group commit. One thread syncs at a time, for all who had written before it began. So a lone writer
/// never waits, and the slower the disk, the larger the groups.
#[derive(Default)]
pub(super) struct Syncs {
    state: Mutex<SyncState>,
    /// For the syncs with even and with odd numbers, so that the end of one wakes only its own group.
    ended: [Condvar; 2],
}

#[derive(Default)]
struct SyncState {
    begun: usize,
    succeeded: usize,
    waiting: [usize; 2],
    /// A failed sync may drop pages that the next would not know of, so none follows it.
    failure: Option<(io::ErrorKind, String)>,
}

impl Syncs {
    /// Returns once a `sync` that began after this call has ended.
    pub(super) fn share(&self, timeout: Duration, sync: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let mut state = lock(&self.state);
        let (needed, mut began) = (state.begun + 1, None);
        let (own, next) = (needed % 2, (needed + 1) % 2);
        loop {
            if state.succeeded >= needed {
                return Ok(());
            } else if let Some((kind, reason)) = &state.failure {
                return Err(io::Error::new(*kind, reason.clone()));
            } else if state.succeeded == state.begun {
                break;
            }
            let left = timeout.checked_sub(began.get_or_insert_with(Instant::now).elapsed());
            let left =
                left.ok_or_else(|| io::Error::new(io::ErrorKind::TimedOut, "the disk does not answer"))?;
            state.waiting[own] += 1;
            state = wait(&self.ended[own], state, left);
            state.waiting[own] -= 1;
        }
        state.begun = needed;
        drop(state);

        let synced = sync();
        let mut state = lock(&self.state);
        match &synced {
            Ok(()) => state.succeeded = needed,
            Err(error) => state.failure = Some((error.kind(), error.to_string())),
        }
        let waiting = state.waiting;
        drop(state);
        match waiting[next] {
            0 => {}
            _ if synced.is_ok() => self.ended[next].notify_one(),
            _ => self.ended[next].notify_all(),
        }
        if waiting[own] > 0 {
            self.ended[own].notify_all();
        }
        synced
    }
}
