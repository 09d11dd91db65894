//! Makes connections, and remembers that the server is down, so that an outage is waited for only once.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::connection::{Connection, next_slice};
use super::fault::{Attempt, Fault};
use super::pool::Pool;
use crate::backend::fork::lock;
use crate::wait::Deadline;

/// The pause between two looks at a server that is down, unless a call asks sooner.
const PAUSE: Duration = Duration::from_secs(1);

/// How long a call waits for the next look, so that the first call after the server's return succeeds.
const GRACE: Duration = Duration::from_millis(200);

/// How long an outage is remembered after the last call, once no store is open.
const MEMORY: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct Watch {
    outage: Mutex<Option<Outage>>,
    /// A call has asked, or a look has ended.
    changed: Condvar,
}

struct Outage {
    reason: String,
    last_call: Instant,
    looks: u64,
}

impl Watch {
    pub(super) fn is_down(&self) -> bool {
        lock(&self.outage).is_some()
    }

    fn wait_while(
        &self,
        outage: MutexGuard<'_, Option<Outage>>,
        time: Duration,
        condition: impl Fn(&Outage) -> bool,
    ) -> Option<String> {
        let waited =
            self.changed.wait_timeout_while(outage, time, |now| now.as_ref().is_some_and(&condition));
        waited.unwrap_or_else(PoisonError::into_inner).0.as_ref().map(|outage| outage.reason.clone())
    }

    /// Fails if the server is known to be down, and is not back at a glance.
    fn check(&self) -> Attempt {
        let mut guard = lock(&self.outage);
        let Some(outage) = guard.as_mut() else { return Ok(()) };
        outage.last_call = Instant::now();
        let looks = outage.looks;
        self.changed.notify_all();
        let reason = self.wait_while(guard, GRACE, |outage| outage.looks == looks);
        reason.map_or(Ok(()), |reason| Err(Fault::Unreachable(reason)))
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> Attempt {
    let spawned = thread::Builder::new().name("turntree-connect".into()).spawn(work);
    spawned.map(drop).map_err(|error| Fault::Unusable(format!("cannot start a thread: {error}")))
}

/// libpq keeps to `connect_timeout` and moves on to the next host only when it may block, and a name's
/// lookup always blocks. So it gets a thread, which the caller can leave behind.
pub(super) fn connect(pool: &Arc<Pool>) -> Attempt<Connection> {
    pool.watch.check()?;
    let ((sender, receiver), settings) = (mpsc::channel(), pool.settings.clone());
    spawn(move || drop(sender.send(Connection::open(&settings))))?;
    let deadline = Deadline::after(pool.settings.answer_timeout());
    loop {
        match receiver.recv_timeout(next_slice(deadline)?) {
            Ok(connection) => return connection,
            Err(RecvTimeoutError::Timeout) => pool.watch.check()?,
            Err(RecvTimeoutError::Disconnected) => return Err(Fault::unexpected()),
        }
    }
}

/// Has calls fail at once from now on, while a thread watches for the server's return.
pub(super) fn declare(pool: &Arc<Pool>, fault: &Fault) {
    let (mut outage, watched) = (lock(&pool.watch.outage), Arc::clone(pool));
    if outage.is_none() && spawn(move || watch(&watched)).is_ok() {
        *outage = Some(Outage { reason: fault.reason(), last_call: Instant::now(), looks: 0 });
    }
}

/// Holds the pool, so that a store which failed to open leaves the knowledge for the next opener.
fn watch(pool: &Arc<Pool>) {
    let watch = &pool.watch;
    loop {
        let fault = Connection::open(&pool.settings).err().filter(Fault::is_outage);
        let mut guard = lock(&watch.outage);
        watch.changed.notify_all();
        match (guard.as_mut(), fault) {
            (Some(outage), Some(fault))
                if Arc::strong_count(pool) > 1 || outage.last_call.elapsed() < MEMORY =>
            {
                (outage.reason, outage.looks) = (fault.reason(), outage.looks + 1);
                let last_call = outage.last_call;
                watch.wait_while(guard, PAUSE, |outage| outage.last_call == last_call);
            }
            _ => return *guard = None,
        }
    }
}
