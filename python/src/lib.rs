//! The extension module of the Python package: conversions only. `turntree/_turntree.pyi` has the types.

mod args;
mod capture;
mod decode;
mod encode;
mod errors;
mod jobs;
mod models;
mod names;
mod pool;
mod raw;
mod recent;
mod reporter;
mod store;
mod trace;

/// Saves and imports make many small allocations, often freed by another thread.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyo3::pymodule(gil_used = true)]
mod _turntree {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{
        capture::Capture,
        jobs::{Job, Jobs},
        models::Builder,
        pool::Pool,
        reporter::Reporter,
        store::Store,
    };

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        super::names::prepare(module.py())
    }

    /// Runs the `turntree` command, and returns its exit status.
    #[pyfunction]
    fn run(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| turntree::cli::run(arguments))
    }
}
