//! Reads pydantic models, without a dump where that would only copy their fields.

use std::sync::Mutex;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyType};

use crate::{cpython, encode, lock, names};

const MOST_CLASSES: usize = 64;

/// Classes that have been met, each with its number of fields if it is a plain model. It is locked only under
/// the GIL, and never while Python code runs.
static CLASSES: Mutex<Vec<(Py<PyType>, Option<usize>)>> = Mutex::new(Vec::new());

/// Whether this is an instance of pydantic's `BaseModel`.
pub fn is_model(value: &Bound<'_, PyAny>) -> bool {
    value.get_type().hasattr(names::pydantic_fields_set(value.py())).unwrap_or(false)
}

/// The `__dict__` of a model, if it has the same JSON as the model's dump.
pub fn fields<'py>(value: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyDict>>> {
    let Some(count) = plain_field_count(&value.get_type())? else { return Ok(None) };
    // A cached property adds to it.
    Ok(Some(cpython::instance_dict(value)?).filter(|fields| fields.len() == count))
}

fn plain_field_count(class: &Bound<'_, PyType>) -> PyResult<Option<usize>> {
    if let Some((_, count)) = lock(&CLASSES).iter().find(|(known, _)| class.is(known)) {
        return Ok(*count);
    }
    let count = encode::rare(class.py())?.call_method1("plain_field_count", (class,))?.extract()?;
    // Declared before the lock, so dropped after it: freeing a class can run Python code.
    let _oldest;
    let mut classes = lock(&CLASSES);
    _oldest = (classes.len() >= MOST_CLASSES).then(|| classes.remove(0));
    classes.push((class.clone().unbind(), count));
    Ok(count)
}
