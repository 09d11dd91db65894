//! The argument `key`.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyString;
use turntree::EncryptionKey;

use crate::errors::OrRaise;

/// A key that has been checked, and that no `repr` shows.
#[pyclass(frozen, eq, hash, module = "turntree._turntree")]
#[derive(PartialEq, Hash)]
pub struct Key(EncryptionKey);

#[pymethods]
impl Key {
    #[new]
    fn new(given: KeyArg) -> Self {
        Self(given.0)
    }
}

/// 64 hex digits, 32 bytes, or a `Key`.
pub struct KeyArg(pub EncryptionKey);

impl FromPyObject<'_, '_> for KeyArg {
    type Error = PyErr;

    fn extract(given: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let key = if let Ok(key) = given.cast::<Key>() {
            Ok(key.get().0.clone())
        } else if let Ok(digits) = given.cast::<PyString>() {
            digits.to_string_lossy().parse()
        } else {
            let bytes = given.extract::<PyBackedBytes>();
            EncryptionKey::from_bytes(&bytes.map_err(|_| PyTypeError::new_err("a key is a str or bytes"))?)
        };
        key.map(Self).or_raise(given.py())
    }
}
