//! `turntree.Reporter`.

use std::sync::Mutex;

use pyo3::prelude::*;
use pyo3::types::{PyList, PyString};
use turntree::Message;

use crate::errors::exception;
use crate::{decode, encode, lock, signals};

/// Turns the messages that are displayed into small reports for `Store.apply_report`.
///
/// Use one for each conversation.
#[pyclass(frozen, module = "turntree")]
#[derive(Default)]
pub struct Reporter(Mutex<turntree::Reporter>);

impl Reporter {
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut turntree::Reporter) -> turntree::Result<T> + Send,
    ) -> PyResult<T> {
        signals::run(py, || work(&mut lock(&self.0)))
    }
}

#[pymethods]
impl Reporter {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// Give the report, as JSON text, that makes the stored transcript equal to `messages`.
    fn report(&self, messages: &Bound<'_, PyAny>) -> PyResult<String> {
        let json = encode::whole(messages, "messages")?;
        if !json.is_array() {
            return Err(exception(messages.py(), "InvalidRecordError", "messages must be a list".to_owned()));
        }
        self.with(messages.py(), |reporter| {
            reporter.report(&json.elements().map(Message::new).collect::<Result<Vec<_>, _>>()?)
        })
    }

    /// Take note of what `Store.apply_report` answered.
    fn acknowledge(&self, py: Python<'_>, acknowledgement: &str) -> PyResult<()> {
        self.with(py, |reporter| reporter.acknowledge(acknowledgement))
    }

    /// Start from what `Store.restore` gave, so that none of it is sent again. Returns its messages.
    fn resume<'py>(&self, restored: &Bound<'py, PyString>) -> PyResult<Bound<'py, PyList>> {
        let (py, restored) = (restored.py(), encode::json_text(restored)?);
        decode::list(py, &self.with(py, |reporter| reporter.resume(&restored))?)
    }

    /// Forget what the store was thought to have. Call it after a `ResyncError`, and report again.
    fn resync(&self, py: Python<'_>) -> PyResult<()> {
        self.with(py, |reporter| {
            reporter.resync();
            Ok(())
        })
    }
}
