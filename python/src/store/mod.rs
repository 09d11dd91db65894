//! `turntree.Store`: opening it, and whole records.

mod arrange;
mod call;
mod commit;
mod edit;
mod operate;
mod read;
mod reply;

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use turntree::{Describe, Json, ListOptions, limits};

use crate::answer::{Object, built};
use crate::args::{Id, PartitionArg, Timeout};
use crate::errors::OrRaise;
use crate::key::KeyArg;
use crate::order::{Access, Scope};
use crate::snapshot::{self, Snapshot};
use crate::{decode, encode, recent, signals, writers};
use call::Handle;
pub use call::scheduled;
pub use reply::Reply;

/// Branching conversations in a file or a PostgreSQL database.
///
/// A call that returns has been synced. Any number of threads and processes may share a store, and
/// it may be opened before a `fork`. A partition is any two strings, `(chat_id, scope)`.
///
/// A write that is given `expect` raises `ConflictError` unless the conversation is at that revision.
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
pub struct Store(
    Handle,
    /// The `repr` of its absolute location.
    Arc<str>,
    /// The revision that its write expects.
    Option<u64>,
);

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
        let engine = signals::run(py, || options.open(&path))?;
        let location = if turntree::is_database(&path) { path } else { std::path::absolute(path)? };
        Ok(Self(
            Handle::Direct(engine),
            location.as_os_str().into_pyobject(py)?.repr()?.to_str()?.into(),
            None,
        ))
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
    /// It changes only what has changed in the record since it was read or last saved. Exchanges
    /// that two writers add, or both change, become branches; any other clash raises `ConflictError`.
    #[pyo3(signature = (partition, record, *, expect=None))]
    fn put<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        record: &Bound<'py, PyAny>,
        expect: Option<u64>,
    ) -> Object<'py> {
        let snapshot = Snapshot::take(py, &partition, record, None)?.unbind();
        let writer = writers::of_record(record, self.place(&partition), snapshot.get().node_count())?;
        let access = Access::Write(Scope::conversation(&partition, snapshot.get().id()));
        self.expecting(expect)
            .call(py, access, move |store| Ok(snapshot.get().save(store, &partition, writer)?.describe()))
    }

    /// Store exactly this record, whatever is there: a later copy, v2 under v1, or a deletion.
    #[pyo3(signature = (partition, record, *, expect=None))]
    fn replace<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        record: &Bound<'py, PyAny>,
        expect: Option<u64>,
    ) -> Object<'py> {
        let mut whole = snapshot::whole(record)?;
        let writer = writers::of_record(record, self.place(&partition), whole.node_count())?;
        let access = Access::Write(Scope::conversation(&partition, &whole.header().id));
        self.expecting(expect).call(py, access, move |store| {
            whole.set_writer(writer.into_writer());
            store.replace(&partition, &whole)
        })
    }

    /// Give the whole record as v2, or with `as_stored` as it was written. None if there is none.
    #[pyo3(signature = (partition, id, as_stored=false))]
    fn get<'py>(&self, py: Python<'py>, partition: PartitionArg, id: Id, as_stored: bool) -> Object<'py> {
        let place = self.place(&partition);
        self.call(py, Access::Read(id.scope(&partition)), move |store| {
            let found = match id.possible() {
                Some(id) if as_stored => store.get_as_stored(&partition, id)?,
                Some(id) => store.get(&partition, id)?.map(Into::into),
                None => None,
            };
            Ok(found.map(|record| {
                let (json, writer, nodes) = (record.to_json(), record.writer(), record.node_count());
                built(move |py| {
                    let object = decode::value(py, &json)?;
                    writers::note_read(&object, place, writer, nodes).map(|()| object)
                })
            }))
        })
    }

    /// Give the v1 record that a conversation was converted from, if the conversion lost anything.
    fn original<'py>(&self, py: Python<'py>, partition: PartitionArg, id: Id) -> Object<'py> {
        self.read(py, partition, id, move |store, partition, id| {
            Ok(store.original(partition, id)?.map(|record| record.to_json()))
        })
    }

    /// List a partition's conversations, newest first.
    ///
    /// Args:
    ///     order: By when each was "created", or last "updated" in any way.
    ///     where: Only those whose metadata has these values. None stands for no such key.
    ///     after: For the next page, the last entry's `cursor`.
    #[pyo3(signature = (partition, *, order="created", r#where=None, limit=None, after=None))]
    fn list<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        order: &str,
        r#where: Option<&Bound<'py, PyAny>>,
        limit: Option<usize>,
        after: Option<String>,
    ) -> Object<'py> {
        let filter = r#where.map(|filter| encode::json(filter, "where")).transpose()?;
        let options = ListOptions { order: order.parse().or_raise(py)?, filter, after, limit };
        self.read_partition(py, partition, move |store, partition| {
            let entries = store.list_with(partition, &options)?;
            Ok(Json::array(entries.iter().map(|entry| Json::object(entry.fields_in(options.order)))))
        })
    }

    /// Give what `list` says of one conversation, with its metadata and revision. None if there is none.
    fn entry<'py>(&self, py: Python<'py>, partition: PartitionArg, id: Id) -> Object<'py> {
        self.call(py, Access::Read(id.scope(&partition)), move |store| {
            let found = id.possible().map(|id| store.entry(&partition, id)).transpose()?.flatten();
            Ok(found.map(|entry| entry.describe()))
        })
    }

    /// Delete a conversation, and say whether there was one. An old copy does not bring it back.
    #[pyo3(signature = (partition, id, *, expect=None))]
    fn delete<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        expect: Option<u64>,
    ) -> Object<'py> {
        recent::forget(py, &partition, id.possible().unwrap_or_default());
        self.expecting(expect).call(py, Access::Write(id.scope(&partition)), move |store| {
            id.possible().map_or(Ok(false), |id| store.delete(&partition, id))
        })
    }

    /// Make the transcript equal to what a `Reporter` reports. Returns the acknowledgement for it.
    ///
    /// Raises `ResyncError`, having changed nothing, if the report builds on what is not stored.
    #[pyo3(signature = (partition, id, report, *, expect=None))]
    fn apply_report<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        report: &Bound<'py, pyo3::types::PyString>,
        expect: Option<u64>,
    ) -> Object<'py> {
        let report = encode::json_text(report)?;
        encode::check_size(py, "the size of a report in bytes", report.len(), limits::REPORT_BYTES)?;
        let report = report.into_owned();
        self.expecting(expect)
            .write(py, partition, id, move |store, partition, id| store.apply_report(partition, id, &report))
    }

    /// Give the transcript with its marks, as JSON text for `Reporter.resume`.
    fn restore<'py>(&self, py: Python<'py>, partition: PartitionArg, id: Id) -> Object<'py> {
        self.read(py, partition, id, move |store, partition, id| store.restore(partition, id))
    }
}
