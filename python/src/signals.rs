//! Runs the engine without the GIL, and lets Ctrl-C end it.
//!
//! As in Python's own waits, signal handlers run meanwhile, and the call ends only if one of them raises.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pyo3::prelude::*;

use crate::errors::{OrRaise, guarded};
use crate::lock;

/// Taking the GIL can mean waiting for another thread, so signals are looked for only this often.
const EVERY: Duration = Duration::from_millis(40);

struct Watch {
    looked_at: Instant,
    raised: Option<PyErr>,
}

/// For a call that is short unless it has to wait.
pub fn run<T: Send>(py: Python<'_>, work: impl FnOnce() -> turntree::Result<T> + Send) -> PyResult<T> {
    let watch = Arc::new(Mutex::new(Watch { looked_at: Instant::now(), raised: None }));
    let own = Arc::clone(&watch);
    let stop = Arc::new(move || {
        let mut watch = lock(&own);
        if watch.raised.is_none() && watch.looked_at.elapsed() > EVERY {
            *watch = Watch { raised: run_handlers().err(), looked_at: Instant::now() };
        }
        watch.raised.is_some()
    });
    let result = guarded(py, || py.detach(|| turntree::interruptible(stop, work)).or_raise(py));
    lock(&watch).raised.take().map_or(result, Err)
}

/// For long work. It gets a thread of its own, since only the caller's can see a signal.
pub fn run_long<T: Send>(py: Python<'_>, work: impl FnOnce() -> turntree::Result<T> + Send) -> PyResult<T> {
    let stopped = Arc::new(AtomicBool::new(false));
    let own = Arc::clone(&stopped);
    let work = move || turntree::interruptible(Arc::new(move || own.load(Ordering::Relaxed)), work);
    let supervise = || {
        std::thread::scope(|scope| {
            let (running, ended) = mpsc::channel::<()>();
            let worker =
                std::thread::Builder::new().spawn_scoped(scope, move || (work(), drop(running)).0)?;
            while ended.recv_timeout(EVERY) == Err(RecvTimeoutError::Timeout) {
                run_handlers().inspect_err(|_| stopped.store(true, Ordering::Relaxed))?;
            }
            PyResult::Ok(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    };
    guarded(py, || py.detach(supervise)?.or_raise(py))
}

fn run_handlers() -> PyResult<()> {
    Python::try_attach(|py| py.check_signals()).unwrap_or(Ok(()))
}
