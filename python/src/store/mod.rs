//! `turntree.Store`: opening it, and whole records.

mod edit;
mod operate;
mod read;

use std::path::PathBuf;

use pyo3::prelude::*;
use turntree::{Describe, Json};

use crate::args::{Id, PartitionArg};
use crate::capture::{self, Capture};
use crate::errors::detached;
use crate::{decode, recent};

type Object<'py> = PyResult<Bound<'py, PyAny>>;

/// Branching conversations in a file or a PostgreSQL database.
///
/// A call that returns has been synced. Any number of threads and processes may share a store, and
/// it may be opened before a `fork`. A partition is any two strings, `(chat_id, scope)`.
///
/// Args:
///     path: A file, or a `postgresql://` URL.
///     legacy_dir: A history directory of shinychat's file store. Its conversations appear in this
///         store and move into it when they are next saved. Its files are never changed.
///     create: Whether to create the store if there is none.
#[pyclass(frozen, weakref, module = "turntree")]
pub struct Store {
    pub engine: turntree::Store,
}

/// Runs the engine with the GIL released, and gives its JSON as Python objects.
fn answer<'py>(py: Python<'py>, work: impl FnOnce() -> turntree::Result<Json> + Send) -> Object<'py> {
    decode::value(py, &detached(py, work)?)
}

#[pymethods]
impl Store {
    #[new]
    #[pyo3(signature = (path, legacy_dir=None, *, create=true))]
    fn new(py: Python<'_>, path: PathBuf, legacy_dir: Option<PathBuf>, create: bool) -> PyResult<Self> {
        let options =
            legacy_dir.into_iter().fold(turntree::Store::options().create(create), |options, directory| {
                options.legacy_dir(directory)
            });
        detached(py, || options.open(path)).map(|engine| Self { engine })
    }

    /// Let go of the file or the connections. Later calls raise `ClosedError`.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        detached(py, || self.engine.close())
    }

    fn __enter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, pyo3::types::PyTuple>) -> PyResult<()> {
        self.close(_exception.py())
    }

    /// Save a v1 or v2 record: a dict, a pydantic model or JSON text. Says what it did.
    ///
    /// A record that has everything stored is stored exactly. One that is behind, as another tab's
    /// may be, is merged: no exchange is dropped, and concurrent additions become sibling branches.
    fn put<'py>(&self, partition: PartitionArg, record: &Bound<'py, PyAny>) -> Object<'py> {
        let capture = Capture::take(record.py(), &partition, record, None)?;
        let capture = capture.get();
        answer(record.py(), || Ok(capture.save(|record| self.engine.put(&partition, record))?.describe()))
    }

    /// Store exactly this record, whatever is there: a later copy, v2 under v1, or a deletion.
    fn replace(&self, partition: PartitionArg, record: &Bound<'_, PyAny>) -> PyResult<()> {
        let whole = capture::whole(record)?;
        detached(record.py(), || self.engine.replace(&partition, &whole))
    }

    /// Give the whole record as v2, or with `as_stored` as it was written. None if there is none.
    #[pyo3(signature = (partition, id, as_stored=false))]
    fn get<'py>(&self, py: Python<'py>, partition: PartitionArg, id: Id, as_stored: bool) -> Object<'py> {
        answer(py, || {
            let json = match id.possible() {
                Some(id) if as_stored => {
                    self.engine.get_as_stored(&partition, id)?.map(|record| record.to_json())
                }
                Some(id) => self.engine.get(&partition, id)?.map(|record| record.to_json()),
                None => None,
            };
            Ok(json.unwrap_or_else(Json::null))
        })
    }

    /// Give the v1 record that a conversation was converted from, if the conversion lost anything.
    fn original<'py>(&self, py: Python<'py>, partition: PartitionArg, id: &str) -> Object<'py> {
        answer(py, || {
            Ok(self.engine.original(&partition, id)?.map_or_else(Json::null, |record| record.to_json()))
        })
    }

    /// List a partition's conversations, newest `created_at` first.
    ///
    /// For the next page, pass the last entry's `cursor` as `after`.
    #[pyo3(signature = (partition, *, limit=None, after=None))]
    fn list<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        limit: Option<usize>,
        after: Option<&str>,
    ) -> Object<'py> {
        answer(py, || Ok(Describe::describe_all(&self.engine.list_page(&partition, after, limit)?)))
    }

    /// Delete a conversation, and say whether there was one. An old copy does not bring it back.
    fn delete(&self, py: Python<'_>, partition: PartitionArg, id: Id) -> PyResult<bool> {
        let Some(id) = id.possible() else { return Ok(false) };
        recent::forget(py, &partition, id);
        detached(py, || self.engine.delete(&partition, id))
    }

    /// Make the transcript equal to what a `Reporter` reports. Returns the acknowledgement for it.
    ///
    /// Raises `ResyncError`, having changed nothing, if the report builds on what is not stored.
    fn apply_report(
        &self,
        partition: PartitionArg,
        id: &str,
        report: &Bound<'_, pyo3::types::PyString>,
    ) -> PyResult<String> {
        let text = crate::encode::json_text(report)?;
        detached(report.py(), || self.engine.apply_report(&partition, id, &text))
    }

    /// Give the transcript with its marks, as JSON text for `Reporter.resume`.
    fn restore(&self, py: Python<'_>, partition: PartitionArg, id: Id) -> PyResult<String> {
        detached(py, || self.engine.restore(&partition, id.required()?))
    }
}
