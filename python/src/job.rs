//! A call that a [`Scheduler`] runs, as Python awaits it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use turntree::Error;

use crate::answer::{Answer, Object};
use crate::errors::{bug, guarded};
use crate::lock;
use crate::order::Access;
use crate::scheduler::{Scheduler, Work, briefly};

/// Makes the call's result, or raises its error.
type Outcome = Box<dyn for<'py> FnOnce(Python<'py>) -> Object<'py> + Send>;

#[derive(Default)]
struct Shared {
    done: AtomicBool,
    abandoned: AtomicBool,
    outcome: Mutex<Option<Outcome>>,
    /// Whoever sets `done` or a listener holds this, so a listener is never missed.
    listener: Mutex<Option<Py<PyAny>>>,
}

/// One call under way.
#[pyclass(frozen, module = "turntree._turntree")]
pub struct Job {
    shared: Arc<Shared>,
    is_read: bool,
    is_write: bool,
}

#[pymethods]
impl Job {
    /// Whether it is a read that is done within a fraction of a millisecond, as most are.
    fn is_done_soon(&self) -> bool {
        self.is_read && briefly(|| self.shared.done.load(Ordering::Acquire))
    }

    /// Whether it is done. If not, a thread that shares this core gets to run.
    fn is_done(&self) -> bool {
        let is_done = self.shared.done.load(Ordering::Acquire);
        if !is_done {
            std::thread::yield_now();
        }
        is_done
    }

    /// Have `listener` called when it is done, on any thread, in place of any earlier listener.
    fn when_done(&self, listener: Bound<'_, PyAny>) -> PyResult<()> {
        let mut slot = lock(&self.shared.listener);
        if self.shared.done.load(Ordering::Acquire) {
            drop(slot);
            return listener.call0().map(drop);
        }
        let earlier = slot.replace(listener.unbind());
        drop((slot, earlier));
        Ok(())
    }

    /// Give the result of a job that is done, or raise its error. Only the first call has either.
    fn result<'py>(&self, py: Python<'py>) -> Object<'py> {
        let outcome = lock(&self.shared.outcome).take();
        outcome.map_or_else(|| ().into_python(py), |outcome| guarded(py, || outcome(py)))
    }

    /// Stop it, unless it is a write. Returns whether it stops.
    fn abandon(&self) -> bool {
        self.shared.abandoned.store(!self.is_write, Ordering::Relaxed);
        !self.is_write
    }
}

impl Job {
    /// `call` gives an outer error if the store cannot be opened. `timeout` is the store's.
    pub fn start<T: Answer>(
        scheduler: &Arc<Scheduler>,
        access: Access,
        timeout: Duration,
        call: impl FnOnce() -> PyResult<turntree::Result<T>> + Send + 'static,
    ) -> PyResult<Self> {
        let (is_read, is_write) = (matches!(access, Access::Read(_)), matches!(access, Access::Write(_)));
        let shared = Arc::<Shared>::default();
        let work =
            Call { call: Some(call), shared: Arc::clone(&shared), began: Instant::now(), timeout, is_write };
        scheduler.submit(access, Box::new(work))?;
        Ok(Self { shared, is_read, is_write })
    }
}

struct Call<F> {
    call: Option<F>,
    shared: Arc<Shared>,
    began: Instant,
    timeout: Duration,
    is_write: bool,
}

impl<T: Answer, F: FnOnce() -> PyResult<turntree::Result<T>> + Send> Work for Call<F> {
    fn run(&mut self, behind_a_timeout: bool) -> bool {
        let Some(call) = self.call.take() else { return false };
        // The time in the queue counts, or else the hundredth write behind a stalled one would wait a hundred
        // timeouts.
        let (shared, began, timeout) = (Arc::clone(&self.shared), self.began, self.timeout);
        let is_hurried = behind_a_timeout && self.is_write;
        let stop =
            move || shared.abandoned.load(Ordering::Relaxed) || (is_hurried && began.elapsed() > timeout);
        let mut result = catch_unwind(AssertUnwindSafe(|| turntree::interruptible(Arc::new(stop), call)));
        if let (true, Ok(Ok(Err(error @ Error::Interrupted)))) = (is_hurried, &mut result) {
            *error = Error::TimedOut { waiting_for: "another writer", timeout };
        }
        let timed_out = matches!(result, Ok(Ok(Err(Error::TimedOut { .. }))));
        *lock(&self.shared.outcome) =
            Some(Box::new(move |py| result.map_err(|panic| bug(py, &*panic))??.into_python(py)));
        timed_out
    }

    fn announce(self: Box<Self>) {
        let mut slot = lock(&self.shared.listener);
        self.shared.done.store(true, Ordering::Release);
        let listener = slot.take();
        drop(slot);
        if let Some(listener) = listener {
            Python::try_attach(move |py| {
                listener.call0(py).map_err(|error| error.write_unraisable(py, None)).is_ok()
            });
        }
    }
}
