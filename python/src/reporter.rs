//! `turntree.Reporter`.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::{PyList, PyString};
use turntree::Message;

use crate::changes::{Converted, Detector};
use crate::errors::{OrRaise, exception, guarded};
use crate::{decode, encode, names, signals};

/// Turns the messages that are displayed into small reports for `Store.apply_report`.
///
/// Use one for each conversation.
#[pyclass(frozen, module = "turntree")]
#[derive(Default)]
pub struct Reporter(Mutex<State>);

#[derive(Default)]
struct State {
    reporter: turntree::Reporter,
    /// The messages that `reporter` was last given.
    displayed: Vec<Arc<Converted<Message>>>,
}

#[pymethods]
impl Reporter {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// Give the report, as JSON text, that makes the stored transcript equal to `messages`.
    ///
    /// It notices any change, also one that was made in place. `unchanged` is your promise that so many of
    /// the first messages are as they were at the last `report` or `resume`. They are then not looked at.
    #[pyo3(signature = (messages, *, unchanged = 0))]
    fn report(&self, messages: &Bound<'_, PyAny>, unchanged: isize) -> PyResult<String> {
        let (py, messages) = (messages.py(), as_list(messages)?);
        let State { reporter, displayed } = &mut *self.lock(py);
        let (same, changed) = compare(&messages, displayed, unchanged.try_into().unwrap_or(0))?;
        let kept = same.min(reporter.acknowledged());
        let rest: Vec<Message> =
            displayed[kept..same].iter().chain(&changed).map(|message| message.result.clone()).collect();
        let report = guarded(py, || reporter.report_after(kept, &rest).or_raise(py))?;
        displayed.splice(same.., changed);
        Ok(report)
    }

    /// Take note of what `Store.apply_report` answered.
    fn acknowledge(&self, py: Python<'_>, acknowledgement: &str) -> PyResult<()> {
        guarded(py, || self.lock(py).reporter.acknowledge(acknowledgement).or_raise(py))
    }

    /// Start from what `Store.restore` gave, so that none of it is sent again. Returns its messages.
    fn resume<'py>(&self, restored: &Bound<'py, PyString>) -> PyResult<Bound<'py, PyList>> {
        let (py, restored) = (restored.py(), encode::json_text(restored)?);
        let State { reporter, displayed } = &mut *self.lock(py);
        let messages = signals::run(py, || reporter.resume(&restored))?;
        displayed.clear();
        let (list, mut detector) = (decode::list(py, &messages)?, Detector::default());
        for (value, message) in list.iter().zip(messages) {
            displayed.push(detector.convert(&value, None, || Ok(message))?);
        }
        Ok(list)
    }

    /// Forget what the store was thought to have. Call it after a `ResyncError`, and report again.
    fn resync(&self, py: Python<'_>) {
        let State { reporter, displayed } = &mut *self.lock(py);
        reporter.resync();
        displayed.clear();
    }
}

impl Reporter {
    /// Encoding a message can run Python code, so a thread that waits here must let go of the GIL.
    fn lock(&self, py: Python<'_>) -> MutexGuard<'_, State> {
        self.0.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner)
    }
}

fn as_list<'py>(messages: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyList>> {
    let py = messages.py();
    if let Ok(list) = messages.cast_exact() {
        return Ok(list.clone());
    }
    let list = encode::rare(py)?.call_method1(names::plain(py), (messages,)).ok();
    list.and_then(|list| list.cast_into_exact().ok())
        .ok_or_else(|| exception(py, "InvalidRecordError", "messages must be a list".to_owned()))
}

/// How many of the first messages are as they were, and all that follow those.
fn compare(
    messages: &Bound<'_, PyList>,
    earlier: &mut [Arc<Converted<Message>>],
    unchanged: usize,
) -> PyResult<(usize, Vec<Arc<Converted<Message>>>)> {
    let (mut detector, mut changed) = (Detector::default(), Vec::new());
    let promised = unchanged.min(earlier.len()).min(messages.len());
    let mut same = promised;
    for position in promised..messages.len() {
        let value = messages.get_item(position)?;
        Converted::prefetch(earlier.get(position..).unwrap_or_default(), &value);
        let message = detector.convert(&value, earlier.get(position), || {
            let json = encode::json_within(&value, 1, &|| format!("messages[{position}]"))?;
            Message::new(json).or_raise(value.py())
        })?;
        match earlier.get_mut(position).filter(|_| changed.is_empty()) {
            Some(before) if Arc::ptr_eq(before, &message) || before.result == message.result => {
                *before = message;
                same += 1;
            }
            _ => changed.push(message),
        }
    }
    Ok((same, changed))
}
