//! What a call returns, on its way from the engine to Python.

use std::path::PathBuf;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyList;
use turntree::{Json, Message, NodeId};

use crate::decode;
use crate::errors::OrRaise;

pub type Object<'py> = PyResult<Bound<'py, PyAny>>;

/// A result that is made without the GIL, and becomes a Python object on the caller's thread.
pub trait Answer: Send + 'static {
    fn into_python(self, py: Python<'_>) -> Object<'_>;
}

macro_rules! as_pyo3_converts {
    ($($type:ty),+) => {$(
        impl Answer for $type {
            fn into_python(self, py: Python<'_>) -> Object<'_> {
                self.into_bound_py_any(py)
            }
        }
    )+};
}

as_pyo3_converts!(bool, u64, String, Vec<PathBuf>);

impl Answer for () {
    fn into_python(self, py: Python<'_>) -> Object<'_> {
        Ok(py.None().into_bound(py))
    }
}

impl Answer for Json {
    fn into_python(self, py: Python<'_>) -> Object<'_> {
        decode::value(py, &self)
    }
}

impl Answer for Vec<Message> {
    fn into_python(self, py: Python<'_>) -> Object<'_> {
        decode::list(py, &self).map(Bound::into_any)
    }
}

impl Answer for NodeId {
    fn into_python(self, py: Python<'_>) -> Object<'_> {
        self.as_str().into_bound_py_any(py)
    }
}

impl Answer for Vec<NodeId> {
    fn into_python(self, py: Python<'_>) -> Object<'_> {
        PyList::new(py, self.iter().map(NodeId::as_str)).map(Bound::into_any)
    }
}

impl<T: Answer> Answer for Option<T> {
    fn into_python(self, py: Python<'_>) -> Object<'_> {
        self.map_or_else(|| ().into_python(py), |answer| answer.into_python(py))
    }
}

impl<T: Answer> Answer for PyResult<T> {
    fn into_python(self, py: Python<'_>) -> Object<'_> {
        self?.into_python(py)
    }
}

impl<T: Answer> Answer for turntree::Result<T> {
    fn into_python(self, py: Python<'_>) -> Object<'_> {
        self.or_raise(py)?.into_python(py)
    }
}

/// An answer that this function builds, for an adapter that returns its own objects.
pub struct Built<F>(F);

pub fn built<F: for<'py> FnOnce(Python<'py>) -> Object<'py>>(build: F) -> Built<F> {
    Built(build)
}

impl<F: for<'py> FnOnce(Python<'py>) -> Object<'py> + Send + 'static> Answer for Built<F> {
    fn into_python(self, py: Python<'_>) -> Object<'_> {
        self.0(py)
    }
}
