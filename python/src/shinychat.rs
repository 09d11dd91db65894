//! shinychat's pydantic models, built without validation yet as validation would leave them.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PySet, PyString, PyType};
use turntree::{AnyRecord, Describe, Dialect, ListEntry, RecordV1, Timestamp};

use crate::answer::{Object, built};
use crate::args::{Id, PartitionArg};
use crate::cpython::{self, CollectorPause};
use crate::decode::{self, Decoder};
use crate::errors::{OrRaise, exception};
use crate::names;
use crate::order::Access;
use crate::snapshot::Snapshot;
use crate::store::Store;
use crate::writers::{self, Place};

/// Makes instances of one model, all of whose fields are set.
struct Model {
    class: Py<PyType>,
    /// `object.__new__`.
    new: Py<PyAny>,
    fields: Vec<Py<PyAny>>,
    /// Copying a dict is quicker than growing one.
    blank: Py<PyDict>,
}

impl Model {
    fn new(class: Bound<'_, PyType>) -> PyResult<Self> {
        let py = class.py();
        let fields = class.getattr("__pydantic_fields__")?.try_iter()?.collect::<PyResult<Vec<_>>>()?;
        let blank = PyDict::new(py);
        fields.iter().try_for_each(|field| blank.set_item(field, py.None()))?;
        Ok(Self {
            class: class.unbind(),
            new: py.get_type::<PyAny>().getattr("__new__")?.unbind(),
            fields: fields.into_iter().map(Bound::unbind).collect(),
            blank: blank.unbind(),
        })
    }

    /// The names of all the fields. pydantic only adds to such a set, so the models of one result share one.
    fn all_set<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PySet>> {
        PySet::new(py, &self.fields)
    }

    /// The values are in the order of the model's fields.
    fn build<'py, const N: usize>(
        &self,
        all_set: &Bound<'py, PySet>,
        values: [Bound<'py, PyAny>; N],
    ) -> Object<'py> {
        let py = all_set.py();
        let dict = self.blank.bind(py).copy()?;
        let mut filled = self.fields.iter().zip(values).filter(|(_, value)| !value.is_none());
        filled.try_for_each(|(field, value)| dict.set_item(field, value))?;
        let (instance, none) = (self.new.bind(py).call1((&self.class,))?, py.None().into_bound(py));
        cpython::object_setattr(&instance, names::dict(py), &dict)?;
        cpython::object_setattr(&instance, names::pydantic_fields_set(py), all_set)?;
        cpython::object_setattr(&instance, names::pydantic_extra(py), &none)?;
        cpython::object_setattr(&instance, names::pydantic_private(py), &none)?;
        Ok(instance)
    }
}

/// A store's reads, with shinychat's models for results.
#[pyclass(frozen, module = "turntree._turntree")]
pub struct Builder {
    parse_time: Py<PyAny>,
    parse_usual_time: Py<PyAny>,
    meta: Option<Model>,
    /// The models of a v1 record and of its nodes.
    v1: Option<(Model, Model)>,
    newest_schema: u8,
}

#[pymethods]
impl Builder {
    /// `parse_time` makes a datetime of ISO 8601 text. Where a class is None, dicts take its place.
    #[new]
    fn new<'py>(
        parse_time: Bound<'py, PyAny>,
        meta: Option<Bound<'py, PyType>>,
        v1: Option<(Bound<'py, PyType>, Bound<'py, PyType>)>,
        newest_schema: u8,
    ) -> PyResult<Self> {
        let datetime = parse_time.py().import("datetime")?.getattr("datetime")?;
        Ok(Self {
            parse_time: parse_time.unbind(),
            parse_usual_time: datetime.getattr("fromisoformat")?.unbind(),
            meta: meta.map(Model::new).transpose()?,
            v1: v1
                .map(|(record, node)| PyResult::Ok((Model::new(record)?, Model::new(node)?)))
                .transpose()?,
            newest_schema,
        })
    }

    /// List shinychat's conversations, up to the newest schema.
    fn list<'py>(this: Bound<'py, Self>, store: &Store, partition: PartitionArg) -> Object<'py> {
        let (py, this) = (this.py(), this.unbind());
        store.read_partition(py, partition, |store, partition| {
            store.list(partition).map(|entries| built(move |py| this.get().entries(py, &entries)))
        })
    }

    /// Give a v1 record as a model with its snapshot, or any other of shinychat's as a dict with None.
    fn get<'py>(this: Bound<'py, Self>, store: &Store, partition: PartitionArg, id: Id) -> Object<'py> {
        let (py, this, place) = (this.py(), this.unbind(), store.place(&partition));
        store.call(py, Access::Read(id.scope(&partition)), move |store| {
            let Some(id) = id.possible() else { return Ok(None) };
            let mut found = store.get_as_stored(&partition, id)?;
            if let Some(record @ AnyRecord::V2(_)) = &found {
                // One with only its root may yet become another program's.
                let is_blank = this.get().newest_schema < 2 && record.node_count() <= 1;
                if is_blank || !store.entry(&partition, id)?.is_some_and(|entry| is_for_python(&entry)) {
                    found = None;
                }
            }
            Ok(found.map(|record| built(move |py| this.get().found(py, &record, place))))
        })
    }
}

fn is_for_python(entry: &ListEntry) -> bool {
    matches!(entry.dialect, Dialect::Any | Dialect::Python)
}

impl Builder {
    fn entries<'py>(&self, py: Python<'py>, entries: &[ListEntry]) -> Object<'py> {
        let _pause = CollectorPause::new(py);
        let readable = entries
            .iter()
            .filter(|entry| entry.schema.number() <= self.newest_schema && is_for_python(entry));
        let all_set = self.meta.as_ref().map(|meta| meta.all_set(py)).transpose()?;
        let build = |entry: &ListEntry| match self.meta.as_ref().zip(all_set.as_ref()) {
            Some((meta, all_set)) => self.meta(meta, all_set, entry),
            None => decode::value(py, &entry.describe()),
        };
        readable.map(build).collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
    }

    fn found<'py>(&self, py: Python<'py>, stored: &AnyRecord, place: Place) -> Object<'py> {
        let (writer, nodes) = (stored.writer(), stored.node_count());
        let (AnyRecord::V1(stored), Some((record, node))) = (stored, &self.v1) else {
            let record = decode::value(py, &stored.to_json())?;
            writers::note_read(&record, place, writer, nodes)?;
            return (record, py.None()).into_bound_py_any(py);
        };
        let _pause = CollectorPause::new(py);
        let record = self.record(py, record, node, stored)?;
        writers::note_read(&record, place, writer, nodes)?;
        (&record, Snapshot::of_loaded(&record, stored)?).into_bound_py_any(py)
    }

    /// A leap second or the year 0, which Python cannot hold, must not cost its owner their whole list.
    fn time<'py>(&self, py: Python<'py>, time: &Timestamp) -> PyResult<Bound<'py, PyAny>> {
        const YEAR_1: i64 = -62_135_596_800_000_000;
        let nearest = || Timestamp::from_micros(time.micros().max(YEAR_1)).or_raise(py);
        self.parse(py, time.as_str()).or_else(|_| self.parse(py, nearest()?.as_str()))
    }

    fn parse<'py>(&self, py: Python<'py>, text: &str) -> PyResult<Bound<'py, PyAny>> {
        match text.strip_suffix('Z').filter(|seconds| seconds.len() == "2027-01-05T09:00:00".len()) {
            // The usual spelling, which Python's own parser reads several times as quickly.
            Some(seconds) => self.parse_usual_time.bind(py).call1(([seconds, "+00:00"].concat(),)),
            None => self.parse_time.bind(py).call1((text,)),
        }
    }

    fn meta<'py>(&self, meta: &Model, all_set: &Bound<'py, PySet>, entry: &ListEntry) -> Object<'py> {
        let py = all_set.py();
        meta.build(
            all_set,
            [
                PyString::new(py, &entry.id).into_any(),
                decode::text(py, &entry.title)?,
                self.time(py, &entry.created_at)?,
                self.time(py, &entry.updated_at)?,
                entry.size_bytes.into_bound_py_any(py)?,
            ],
        )
    }

    fn record<'py>(
        &self,
        py: Python<'py>,
        record: &Model,
        node: &Model,
        stored: &RecordV1,
    ) -> PyResult<Bound<'py, PyAny>> {
        let header = &stored.header;
        let mut decoder = Decoder::new(py);
        let ids: Vec<_> = stored.nodes().map(|node| PyString::new(py, node.id()).into_any()).collect();
        let id = |node: Option<turntree::NodeRef<'_, turntree::V1Node>>| {
            node.and_then(|node| ids.get(node.position()).cloned())
                .unwrap_or_else(|| py.None().into_bound(py))
        };
        let (nodes, all_set) = (PyDict::new(py), node.all_set(py)?);
        for stored in stored.nodes() {
            let side = stored.content();
            if side.turns.as_str().starts_with("[\"") {
                let reason = "was written by shinychat for R, whose turns a Python client cannot use";
                return Err(exception(py, "SchemaError", format!("conversation {:?} {reason}", header.id)));
            }
            let built = node.build(
                &all_set,
                [
                    id(stored.parent()),
                    PyList::new(py, stored.children().map(|child| id(Some(child))))?.into_any(),
                    decoder.value(&side.turns)?,
                    side.ui.as_deref().map(|ui| decoder.list(ui)).transpose()?.into_bound_py_any(py)?,
                    id(stored.selected_child()),
                ],
            )?;
            nodes.set_item(id(Some(stored)), built)?;
        }
        record.build(
            &record.all_set(py)?,
            [
                1.into_bound_py_any(py)?,
                PyString::new(py, &header.id).into_any(),
                decode::text(py, &header.title)?,
                header.title_source.map(|source| source.as_str()).into_bound_py_any(py)?,
                header.response_count.into_bound_py_any(py)?,
                self.time(py, &header.created_at)?,
                self.time(py, &header.updated_at)?,
                decoder.value(&header.client_info)?,
                nodes.into_any(),
                header.next_node_seq.into_bound_py_any(py)?,
                id(stored.leaf()),
                header
                    .values
                    .as_ref()
                    .map(|values| decoder.value(values))
                    .transpose()?
                    .into_bound_py_any(py)?,
                header
                    .bookmark_state_id
                    .as_ref()
                    .map(|id| decode::text(py, id))
                    .transpose()?
                    .into_bound_py_any(py)?,
            ],
        )
    }
}
