//! The engine's errors, and panics, as the exceptions of `turntree.errors`.

use std::panic::{AssertUnwindSafe, catch_unwind};

use pyo3::prelude::*;
use turntree::Error;

/// An exception of the class with this name in `turntree.errors`.
pub fn exception(py: Python<'_>, class: &str, message: String) -> PyErr {
    let made = py.import("turntree.errors").and_then(|errors| errors.call_method1(class, (message,)));
    made.map_or_else(|failure| failure, PyErr::from_value)
}

fn raise(py: Python<'_>, error: &Error) -> PyErr {
    let raised = exception(py, turntree::bindings::error_class(error), error.to_string());
    if let Error::Io { source, .. } = error {
        _ = raised.value(py).setattr("errno", source.raw_os_error());
    }
    raised
}

/// Turns the engine's result into Python's.
pub trait OrRaise<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T> OrRaise<T> for turntree::Result<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.map_err(|error| raise(py, &error))
    }
}

/// Makes a panic an ordinary exception. PyO3's own is a `BaseException`, which would end a Shiny session.
pub fn guarded<T>(py: Python<'_>, work: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(bug(py, &*panic)))
}

pub fn bug(py: Python<'_>, panic: &(dyn std::any::Any + Send)) -> PyErr {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
    exception(py, "TurntreeError", format!("a bug in turntree, which is worth reporting: {text}"))
}
