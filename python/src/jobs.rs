//! shinychat's four calls, as jobs for a [`Pool`].

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use pyo3::prelude::*;
use turntree::{AnyRecord, ListEntry, Partition};

use crate::args::{Id, PartitionArg};
use crate::capture::Capture;
use crate::errors::{OrRaise, bug};
use crate::pool::{Access, Pool, briefly, lock};
use crate::recent;
use crate::store::Store;

pub enum Output {
    Nothing,
    Entries(Vec<ListEntry>),
    Record(Box<AnyRecord>),
}

/// The outer error is from opening the store, or from a panic.
type Outcome = PyResult<turntree::Result<Output>>;

#[derive(Default)]
struct Progress {
    done: AtomicBool,
    outcome: Mutex<Option<Outcome>>,
    /// Whoever sets `done` or a listener holds this, so a listener is never missed.
    listener: Mutex<Option<Py<PyAny>>>,
}

/// One call under way.
#[pyclass(frozen, module = "turntree._turntree")]
pub struct Job(Arc<Progress>);

#[pymethods]
impl Job {
    /// Whether it is done within a fraction of a millisecond.
    fn is_done_soon(&self) -> bool {
        briefly(|| self.0.done.load(Ordering::Acquire))
    }

    /// Have `listener` called when it is done, on any thread, in place of any earlier listener.
    fn when_done(&self, listener: Bound<'_, PyAny>) -> PyResult<()> {
        let mut slot = lock(&self.0.listener);
        if self.0.done.load(Ordering::Acquire) {
            drop(slot);
            return listener.call0().map(drop);
        }
        let earlier = slot.replace(listener.unbind());
        drop((slot, earlier));
        Ok(())
    }

    /// Raise what it failed with, if it did.
    fn check(&self, py: Python<'_>) -> PyResult<()> {
        self.take(py).map(drop)
    }
}

impl Job {
    /// The result of a job that is done.
    pub fn take(&self, py: Python<'_>) -> PyResult<Output> {
        let outcome = lock(&self.0.outcome).take();
        outcome.map_or(Ok(Output::Nothing), |outcome| outcome?.or_raise(py))
    }
}

struct Unopened {
    location: Arc<str>,
    open: Py<PyAny>,
    engine: OnceLock<turntree::Store>,
}

impl Unopened {
    fn engine(&self) -> PyResult<&turntree::Store> {
        if let Some(engine) = self.engine.get() {
            return Ok(engine);
        }
        let engine = Python::attach(|py| {
            Ok::<_, PyErr>(self.open.bind(py).call0()?.cast::<Store>()?.get().engine.clone())
        })?;
        Ok(self.engine.get_or_init(|| engine))
    }
}

/// Starts jobs on a store, which the first of them opens.
#[pyclass(frozen, module = "turntree._turntree")]
pub struct Jobs(Arc<Unopened>);

#[pymethods]
impl Jobs {
    /// `open` gives the `Store`. Calls are kept in order among all that have the same `location`.
    #[new]
    fn new(location: &str, open: Py<PyAny>) -> Self {
        Self(Arc::new(Unopened { location: location.into(), open, engine: OnceLock::new() }))
    }

    fn list(&self, pool: &Pool, partition: PartitionArg) -> PyResult<Job> {
        self.start(pool, partition, Access::List, |store, partition| {
            store.list(partition).map(Output::Entries)
        })
    }

    fn get(&self, pool: &Pool, partition: PartitionArg, id: Id) -> PyResult<Job> {
        self.start(
            pool,
            partition,
            Access::Read(id.possible().unwrap_or_default().to_owned()),
            move |store, partition| {
                let found = id.possible().map(|id| store.get_as_stored(partition, id)).transpose()?.flatten();
                Ok(found.map_or(Output::Nothing, |record| Output::Record(record.into())))
            },
        )
    }

    fn put(&self, pool: &Pool, partition: PartitionArg, capture: Py<Capture>) -> PyResult<Job> {
        self.start(pool, partition, Access::Write(capture.get().id().to_owned()), move |store, partition| {
            capture.get().save(|record| store.put(partition, record)).map(|_| Output::Nothing)
        })
    }

    fn delete(&self, py: Python<'_>, pool: &Pool, partition: PartitionArg, id: Id) -> PyResult<Job> {
        let name = id.possible().unwrap_or_default().to_owned();
        recent::forget(py, &partition, &name);
        self.start(pool, partition, Access::Write(name), move |store, partition| {
            id.possible().map(|id| store.delete(partition, id)).transpose().map(|_| Output::Nothing)
        })
    }
}

impl Jobs {
    fn start(
        &self,
        pool: &Pool,
        PartitionArg(partition): PartitionArg,
        access: Access,
        call: impl Fn(&turntree::Store, &Partition) -> turntree::Result<Output> + Send + 'static,
    ) -> PyResult<Job> {
        let (store, progress) = (Arc::clone(&self.0), Arc::<Progress>::default());
        let (place, job) = ((Arc::clone(&store.location), partition.clone()), Job(Arc::clone(&progress)));
        pool.submit(place, access, move || {
            let outcome =
                catch_unwind(AssertUnwindSafe(|| store.engine().map(|engine| call(engine, &partition))));
            *lock(&progress.outcome) =
                Some(outcome.unwrap_or_else(|panic| Err(Python::attach(|py| bug(py, &*panic)))));
            Box::new(move || {
                let mut slot = lock(&progress.listener);
                progress.done.store(true, Ordering::Release);
                let listener = slot.take();
                drop(slot);
                if let Some(listener) = listener {
                    Python::try_attach(move |py| {
                        _ = listener.call0(py).map_err(|error| error.write_unraisable(py, None));
                        // With the GIL, so that what the call held is freed at once.
                        drop((listener, call));
                    });
                }
            })
        })?;
        Ok(job)
    }
}
