//! How a verb runs. Each is written once: it converts its arguments, and hands its work to a method here.
//!
//! A user's `Store` does the work at once and returns its result. One from [`scheduled`] returns a [`Job`]
//! instead, which `AsyncStore` and the adapters await.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use turntree::{Partition, Result};

use super::Store;
use crate::answer::{Answer, Object};
use crate::args::{Id, PartitionArg, Timeout};
use crate::job::Job;
use crate::order::{Access, Scope};
use crate::scheduler::Scheduler;
use crate::signals;
use crate::writers::Place;

#[derive(Clone)]
pub enum Handle {
    Direct(turntree::Store),
    Scheduled(Arc<Lazy>),
}

/// A store that its first job opens.
pub struct Lazy {
    timeout: Duration,
    open: Py<PyAny>,
    engine: OnceLock<turntree::Store>,
}

/// Give a `Store` whose verbs return jobs. The first of them calls `open`, which gives an ordinary `Store`.
///
/// Jobs are kept in order among all stores that have the same `location`.
#[pyfunction]
pub fn scheduled(location: &str, open: Py<PyAny>, timeout: Timeout) -> Store {
    let timeout = timeout.0;
    let lazy = Lazy { timeout, open, engine: OnceLock::new() };
    Store(Handle::Scheduled(Arc::new(lazy)), location.into(), None)
}

impl Handle {
    /// It may have to open the store, so the caller must not hold the GIL.
    pub fn engine(&self) -> PyResult<&turntree::Store> {
        let lazy = match self {
            Self::Direct(engine) => return Ok(engine),
            Self::Scheduled(lazy) => lazy,
        };
        if let Some(engine) = lazy.engine.get() {
            return Ok(engine);
        }
        let opened =
            Python::attach(|py| PyResult::Ok(lazy.open.bind(py).call0()?.cast::<Store>()?.get().0.clone()))?;
        opened.engine().map(|engine| lazy.engine.get_or_init(|| engine.clone()))
    }
}

impl Store {
    /// The same store, whose write fails unless the conversation is at this revision.
    pub fn expecting(&self, revision: Option<u64>) -> Self {
        Self(self.0.clone(), Arc::clone(&self.1), revision)
    }

    pub fn place(&self, partition: &Partition) -> Place {
        Place::new(&self.1, partition)
    }

    pub fn call<'py, T: Answer>(
        &self,
        py: Python<'py>,
        access: Access,
        work: impl FnOnce(&turntree::Store) -> Result<T> + Send + 'static,
    ) -> Object<'py> {
        let expected = self.2;
        let work = move |engine: &turntree::Store| match expected {
            Some(revision) => work(&engine.expecting(revision)),
            None => work(engine),
        };
        match (&self.0, access) {
            (Handle::Direct(engine), Access::Upkeep) => {
                signals::run_long(py, || work(engine))?.into_python(py)
            }
            (Handle::Direct(engine), _) => signals::run(py, || work(engine))?.into_python(py),
            (Handle::Scheduled(lazy), access) => {
                let (scheduler, handle) = (Scheduler::of(py, &self.1), self.0.clone());
                Job::start(&scheduler, access, lazy.timeout, move || handle.engine().map(work))?
                    .into_bound_py_any(py)
            }
        }
    }

    /// Reads a conversation that must exist.
    pub fn read<'py, T: Answer>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        work: impl FnOnce(&turntree::Store, &Partition, &str) -> Result<T> + Send + 'static,
    ) -> Object<'py> {
        let access = Access::Read(id.scope(&partition));
        self.call(py, access, move |store| work(store, &partition, id.required()?))
    }

    /// Writes to a conversation that must exist.
    pub fn write<'py, T: Answer>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        work: impl FnOnce(&turntree::Store, &Partition, &str) -> Result<T> + Send + 'static,
    ) -> Object<'py> {
        let access = Access::Write(id.scope(&partition));
        self.call(py, access, move |store| work(store, &partition, id.required()?))
    }

    /// Reads across a partition.
    pub fn read_partition<'py, T: Answer>(
        &self,
        py: Python<'py>,
        PartitionArg(partition): PartitionArg,
        work: impl FnOnce(&turntree::Store, &Partition) -> Result<T> + Send + 'static,
    ) -> Object<'py> {
        self.call(py, Access::Read(Scope::Partition(partition.clone())), move |store| work(store, &partition))
    }
}
