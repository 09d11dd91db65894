//! `turntree.Store`: opening it, and whole records.

mod call;
mod edit;
mod operate;
mod read;

use std::path::PathBuf;

use pyo3::prelude::*;
use turntree::{Describe, limits};

use crate::answer::Object;
use crate::args::{Id, PartitionArg, Timeout};
use crate::key::KeyArg;
use crate::order::{Access, Scope};
use crate::snapshot::{self, Snapshot};
use crate::{encode, recent, signals};
use call::Handle;
pub use call::scheduled;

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
///     timeout: After so many seconds of waiting, for another writer or for the database, a call
///         raises `TimedOutError`.
///     key: 32 random bytes or 64 hex digits. A new store is encrypted with it, and cannot be read
///         without it.
#[pyclass(frozen, weakref, module = "turntree")]
pub struct Store(Handle);

#[pymethods]
impl Store {
    #[new]
    #[pyo3(signature = (path, legacy_dir=None, *, create=true, timeout=Timeout::DEFAULT, key=None))]
    #[pyo3(text_signature = "(path, legacy_dir=None, *, create=True, timeout=30, key=None)")]
    fn new(
        py: Python<'_>,
        path: PathBuf,
        legacy_dir: Option<PathBuf>,
        create: bool,
        timeout: Timeout,
        key: Option<KeyArg>,
    ) -> PyResult<Self> {
        let options = turntree::Store::options().create(create).timeout(timeout.0).key(key.map(|key| key.0));
        let options =
            legacy_dir.into_iter().fold(options, |options, directory| options.legacy_dir(directory));
        signals::run(py, || options.open(path)).map(|engine| Self(Handle::Direct(engine)))
    }

    /// Do nothing but open a scheduled store.
    fn _open<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.call(py, Access::Read(Scope::Store), |_| Ok(()))
    }

    /// Let go of the file or the connections. Later calls raise `ClosedError`.
    fn close<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.call(py, Access::Write(Scope::Store), turntree::Store::close)
    }

    fn __enter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, pyo3::types::PyTuple>) -> PyResult<()> {
        self.close(_exception.py()).map(drop)
    }

    /// Save a v1 or v2 record: a dict, a pydantic model or JSON text. Says what it did.
    ///
    /// A record that has everything stored is stored exactly. One that is behind, as another tab's
    /// may be, is merged: no exchange is dropped, and concurrent additions become sibling branches.
    fn put<'py>(&self, py: Python<'py>, partition: PartitionArg, record: &Bound<'py, PyAny>) -> Object<'py> {
        let snapshot = Snapshot::take(py, &partition, record, None)?.unbind();
        self.call(py, Access::Write(Scope::conversation(&partition, snapshot.get().id())), move |store| {
            Ok(snapshot.get().save(|record| store.put(&partition, record))?.describe())
        })
    }

    /// Store exactly this record, whatever is there: a later copy, v2 under v1, or a deletion.
    fn replace<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        record: &Bound<'py, PyAny>,
    ) -> Object<'py> {
        let record = snapshot::whole(record)?;
        let access = Access::Write(Scope::conversation(&partition, &record.header().id));
        self.call(py, access, move |store| store.replace(&partition, &record))
    }

    /// Give the whole record as v2, or with `as_stored` as it was written. None if there is none.
    #[pyo3(signature = (partition, id, as_stored=false))]
    fn get<'py>(&self, py: Python<'py>, partition: PartitionArg, id: Id, as_stored: bool) -> Object<'py> {
        self.call(py, Access::Read(id.scope(&partition)), move |store| {
            Ok(match id.possible() {
                Some(id) if as_stored => store.get_as_stored(&partition, id)?.map(|record| record.to_json()),
                Some(id) => store.get(&partition, id)?.map(|record| record.to_json()),
                None => None,
            })
        })
    }

    /// Give the v1 record that a conversation was converted from, if the conversion lost anything.
    fn original<'py>(&self, py: Python<'py>, partition: PartitionArg, id: Id) -> Object<'py> {
        self.read(py, partition, id, move |store, partition, id| {
            Ok(store.original(partition, id)?.map(|record| record.to_json()))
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
        after: Option<String>,
    ) -> Object<'py> {
        self.read_partition(py, partition, move |store, partition| {
            Ok(Describe::describe_all(&store.list_page(partition, after.as_deref(), limit)?))
        })
    }

    /// Delete a conversation, and say whether there was one. An old copy does not bring it back.
    fn delete<'py>(&self, py: Python<'py>, partition: PartitionArg, id: Id) -> Object<'py> {
        recent::forget(py, &partition, id.possible().unwrap_or_default());
        self.call(py, Access::Write(id.scope(&partition)), move |store| {
            id.possible().map_or(Ok(false), |id| store.delete(&partition, id))
        })
    }

    /// Make the transcript equal to what a `Reporter` reports. Returns the acknowledgement for it.
    ///
    /// Raises `ResyncError`, having changed nothing, if the report builds on what is not stored.
    fn apply_report<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        report: &Bound<'py, pyo3::types::PyString>,
    ) -> Object<'py> {
        let report = encode::json_text(report)?;
        encode::check_size(py, "the size of a report in bytes", report.len(), limits::REPORT_BYTES)?;
        let report = report.into_owned();
        self.write(py, partition, id, move |store, partition, id| store.apply_report(partition, id, &report))
    }

    /// Give the transcript with its marks, as JSON text for `Reporter.resume`.
    fn restore<'py>(&self, py: Python<'py>, partition: PartitionArg, id: Id) -> Object<'py> {
        self.read(py, partition, id, move |store, partition, id| store.restore(partition, id))
    }
}
