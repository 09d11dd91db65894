//! One process's connections to one database, and the patience to outlast a restart.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::connection::Connection;
use super::fault::{Attempt, Fault, LOCK_TIMEOUT};
use super::outage::{self, Watch};
use super::settings::Settings;
use crate::backend::fork::lock;
use crate::wait::Deadline;

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
const MOST_CONFLICTS: usize = 100;

pub(super) struct Pool {
    pub(super) settings: Settings,
    pub(super) watch: Watch,
    state: Mutex<State>,
    returned: Condvar,
}

/// What a connection is borrowed for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// A first contact. If no server answers, the location is most likely mistyped, so it is not tried again.
    Open,
    Read,
    /// Work that may wait for a lock. It leaves one connection free, so that reads go on.
    Write,
}

#[derive(Default)]
struct State {
    idle: Vec<Connection>,
    in_use: usize,
    writing: usize,
}

/// A place in the pool, given back even if its user panics.
struct Loan<'a>(&'a Pool, Purpose);

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        state.in_use -= 1;
        state.writing -= usize::from(self.1 == Purpose::Write);
        self.0.returned.notify_all();
    }
}

impl Pool {
    pub(super) fn new(settings: Settings) -> Self {
        Self { settings, watch: Watch::default(), state: Mutex::default(), returned: Condvar::new() }
    }

    fn take(&self, purpose: Purpose) -> Attempt<(Loan<'_>, Option<Connection>)> {
        let (size, writes) = (self.settings.pool_size, purpose == Purpose::Write);
        let is_full =
            |state: &mut State| state.in_use >= size || (writes && state.writing >= (size - 1).max(1));
        let (deadline, mut time) = (Deadline::after(self.settings.timeout), Duration::ZERO);
        loop {
            let waited = self.returned.wait_timeout_while(lock(&self.state), time, is_full);
            let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
            if !is_full(&mut state) {
                state.in_use += 1;
                state.writing += usize::from(writes);
                return Ok((Loan(self, purpose), state.idle.pop()));
            }
            drop(state);
            time = deadline.next_slice("a free connection (see pool_size)")?;
        }
    }

    /// Lends a connection. `work` must leave it outside a transaction, unless it fails.
    pub(super) fn once<T>(
        self: &Arc<Self>,
        purpose: Purpose,
        work: impl FnOnce(&mut Connection) -> Attempt<T>,
    ) -> Attempt<T> {
        let (_loan, idle) = self.take(purpose)?;
        let mut connection = idle.map_or_else(|| outage::connect(self), Ok)?;
        let result = work(&mut connection);
        match &result {
            Ok(_) if connection.has_large_buffers() => {}
            _ if connection.is_reusable() => lock(&self.state).idle.push(connection),
            Err(fault)
                if fault.is_conflict() || fault.is(LOCK_TIMEOUT) || matches!(fault, Fault::Ours(_)) => {}
            // Whatever ended this connection has probably ended the idle ones too.
            _ => {
                let _stale = std::mem::take(&mut lock(&self.state).idle);
            }
        }
        result
    }

    /// Repeats `attempt` after a deadlock, and through an outage of up to `connect_timeout`.
    pub(super) fn persist<T>(
        self: &Arc<Self>,
        purpose: Purpose,
        mut attempt: impl FnMut() -> Attempt<T>,
    ) -> Attempt<T> {
        let (mut down_since, mut pause, mut conflicts) = (None, Duration::ZERO, 0);
        loop {
            let began = Instant::now();
            let fault = match attempt() {
                Err(fault) if fault.is_conflict() && conflicts < MOST_CONFLICTS => {
                    conflicts += 1;
                    continue;
                }
                Err(fault) if fault.is_outage() => fault,
                result => return result,
            };
            // A connection that was lost may have served a long job well until then.
            let was_lost = matches!(fault, Fault::Lost(_));
            let down_for = down_since.get_or_insert(if was_lost { Instant::now() } else { began }).elapsed();
            let left = self.settings.outage_timeout.saturating_sub(down_for);
            if left.is_zero() {
                outage::declare(self, &fault);
                return Err(fault);
            }
            if (purpose == Purpose::Open && fault.found_no_server()) || (!was_lost && self.watch.is_down()) {
                return Err(fault);
            }
            sleep(pause.min(left))?;
            pause = (2 * pause).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        }
    }

    /// Runs `work`, which must be safe to repeat.
    pub(super) fn run<T>(
        self: &Arc<Self>,
        purpose: Purpose,
        mut work: impl FnMut(&mut Connection) -> Attempt<T>,
    ) -> Attempt<T> {
        self.persist(purpose, || self.once(purpose, &mut work))
    }
}

/// Ends early if the caller wants to stop.
fn sleep(time: Duration) -> Attempt {
    let deadline = Deadline::after(time);
    while let Ok(slice) = deadline.next_slice("") {
        thread::sleep(slice);
    }
    Ok(crate::wait::check_interrupt()?)
}
