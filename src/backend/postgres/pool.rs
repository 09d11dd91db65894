//! One process's connections to one database, and the patience to outlast a restart.

use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::connection::Connection;
use super::fault::{Attempt, Fault};
use super::settings::Settings;
use crate::backend::fork::lock;

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
const MOST_CONFLICTS: usize = 100;

pub(super) struct Pool {
    pub(super) settings: Settings,
    state: Mutex<State>,
    returned: Condvar,
}

#[derive(Default)]
struct State {
    idle: Vec<Connection>,
    in_use: usize,
}

/// A place in the pool, given back even if its user panics.
struct Place<'a>(&'a Pool);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        lock(&self.0.state).in_use -= 1;
        self.0.returned.notify_one();
    }
}

impl Pool {
    pub(super) fn new(settings: Settings) -> Self {
        Self { settings, state: Mutex::default(), returned: Condvar::new() }
    }

    fn take(&self) -> Attempt<(Place<'_>, Option<Connection>)> {
        let is_full = |state: &mut State| state.in_use >= self.settings.pool_size;
        let waited =
            self.returned.wait_timeout_while(lock(&self.state), self.settings.socket_timeout, is_full);
        let (mut state, wait) = waited.unwrap_or_else(PoisonError::into_inner);
        if wait.timed_out() {
            return Err(Fault::Unusable("every connection stayed busy; raise pool_size".into()));
        }
        state.in_use += 1;
        Ok((Place(self), state.idle.pop()))
    }

    /// Lends a connection. `work` must leave it outside a transaction, unless the server made it fail.
    pub(super) fn once<T>(&self, work: impl FnOnce(&mut Connection) -> Attempt<T>) -> Attempt<T> {
        let (_place, idle) = self.take()?;
        let mut connection = idle.map_or_else(|| Connection::open(&self.settings), Ok)?;
        let result = work(&mut connection);
        if connection.is_reusable() {
            lock(&self.state).idle.push(connection);
        } else if !result.as_ref().is_err_and(Fault::is_conflict) {
            // Whatever ended this connection has probably ended the idle ones too.
            let _stale = std::mem::take(&mut lock(&self.state).idle);
        }
        result
    }

    /// Repeats `attempt` after a deadlock, and through an outage of up to `connect_timeout`.
    pub(super) fn persist<T>(&self, mut attempt: impl FnMut() -> Attempt<T>) -> Attempt<T> {
        let (mut deadline, mut pause, mut conflicts) = (None, Duration::ZERO, 0);
        loop {
            match attempt() {
                Err(fault) if fault.is_conflict() && conflicts < MOST_CONFLICTS => conflicts += 1,
                Err(fault) if fault.is_outage() => {
                    let now = Instant::now();
                    if now >= *deadline.get_or_insert(now + self.settings.connect_timeout) {
                        return Err(fault);
                    }
                    thread::sleep(pause);
                    pause = (2 * pause).clamp(FIRST_PAUSE, LONGEST_PAUSE);
                }
                result => return result,
            }
        }
    }

    /// Runs `work`, which must be safe to repeat.
    pub(super) fn run<T>(&self, mut work: impl FnMut(&mut Connection) -> Attempt<T>) -> Attempt<T> {
        self.persist(|| self.once(&mut work))
    }
}
