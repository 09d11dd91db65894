//! Waits that end: at the store's timeout, or when the caller asks to stop.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::{Error, Result};

/// The longest that a thread blocks before it looks at its stop check again.
const SLICE: Duration = Duration::from_millis(25);

/// Says whether the caller wants to stop. It is asked often, so it must be quick.
pub type StopCheck = Arc<dyn Fn() -> bool + Send + Sync>;

thread_local! {
    static STOP: RefCell<Option<StopCheck>> = const { RefCell::new(None) };
}

/// Runs `work` on this thread. Once `stop` says so, a wait or a long operation in it fails with
/// [`Error::Interrupted`].
pub fn interruptible<T>(stop: StopCheck, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<StopCheck>);
    impl Drop for Restore {
        fn drop(&mut self) {
            STOP.set(self.0.take());
        }
    }
    let _outer = Restore(STOP.replace(Some(stop)));
    work()
}

/// Makes `work`, which another thread will run, stop when this thread's caller wants to.
pub(crate) fn inherit_stop<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let stop = STOP.with_borrow(Clone::clone);
    move || match stop {
        Some(stop) => interruptible(stop, work),
        None => work(),
    }
}

/// Fails if this thread's caller wants to stop.
pub(crate) fn check_interrupt() -> Result<()> {
    if STOP.with_borrow(Clone::clone).is_some_and(|stop| stop()) { Err(Error::Interrupted) } else { Ok(()) }
}

/// When one call's waiting must end.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Deadline {
    began: Instant,
    timeout: Duration,
}

impl Deadline {
    pub(crate) fn after(timeout: Duration) -> Self {
        Self { began: Instant::now(), timeout }
    }

    /// How long to block before asking again. Fails once the time is up, or the caller wants to stop.
    pub(crate) fn next_slice(self, waiting_for: &'static str) -> Result<Duration> {
        check_interrupt()?;
        match self.timeout.saturating_sub(self.began.elapsed()) {
            Duration::ZERO => Err(Error::TimedOut { waiting_for, timeout: self.timeout }),
            left => Ok(left.min(SLICE)),
        }
    }
}
