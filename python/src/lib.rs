//! The extension module of the Python package: conversions only. `turntree/_turntree.pyi` has the types.

mod agent_session;
mod answer;
mod args;
mod changes;
mod cpython;
mod decode;
mod encode;
mod errors;
mod job;
mod key;
mod langgraph;
mod models;
mod names;
mod order;
mod recent;
mod reporter;
mod scheduler;
mod shinychat;
mod signals;
mod snapshot;
mod store;
mod writers;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Saves and imports make many small allocations, often freed by another thread.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[pyo3::pymodule(gil_used = true)]
mod _turntree {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    use super::errors::OrRaise;
    #[pymodule_export]
    use super::{
        agent_session::AgentSession,
        job::Job,
        key::Key,
        langgraph::{Codec, GraphThread},
        reporter::Reporter,
        scheduler::{forget_threads, is_idle},
        shinychat::Builder,
        snapshot::Snapshot,
        store::{Reply, Store, scheduled},
    };

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        super::names::prepare(module.py())
    }

    /// Whether a location names a database, and not a file.
    #[pyfunction]
    fn is_database(location: std::path::PathBuf) -> bool {
        turntree::is_database(&location)
    }

    /// The file of an app that names none. `ask_host` gives the host's directory for a bookmark's id, or None.
    #[pyfunction]
    fn default_location(ask_host: &Bound<'_, PyAny>) -> PyResult<std::path::PathBuf> {
        turntree::bindings::default_location(|id| ask_host.call1((id,))?.extract())?.or_raise(ask_host.py())
    }

    /// Runs the `turntree` command, and returns its exit status.
    #[pyfunction]
    fn run(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| turntree::cli::run(arguments))
    }
}
