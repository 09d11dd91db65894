//! shinychat's pydantic models, built without validation yet as validation would leave them.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PySet, PyString, PyType};
use turntree::{AnyRecord, Describe, ListEntry, RecordV1, Timestamp};

use crate::capture::Capture;
use crate::decode::{self, Decoder};
use crate::errors::{OrRaise, exception, guarded};
use crate::jobs::{Job, Output};
use crate::names;
use crate::raw::{self, CollectorPause};

/// Makes instances of one model, all of whose fields are set.
struct Model<'py> {
    class: Bound<'py, PyType>,
    fields: Vec<Bound<'py, PyAny>>,
    /// Copying a dict or a set is quicker than growing one.
    blank: Bound<'py, PyDict>,
    all_set: Bound<'py, PySet>,
}

impl<'py> Model<'py> {
    fn new(class: Bound<'py, PyType>) -> PyResult<Self> {
        let py = class.py();
        let fields = class.getattr(names::pydantic_fields(py))?.try_iter()?.collect::<PyResult<Vec<_>>>()?;
        let blank = PyDict::new(py);
        fields.iter().try_for_each(|field| blank.set_item(field, py.None()))?;
        Ok(Self { class, all_set: PySet::new(py, &fields)?, fields, blank })
    }

    /// The values are in the order of the model's fields.
    fn build<const N: usize>(&self, values: [Bound<'py, PyAny>; N]) -> PyResult<Bound<'py, PyAny>> {
        let py = self.class.py();
        let dict = self.blank.copy()?;
        self.fields.iter().zip(values).try_for_each(|(field, value)| dict.set_item(field, value))?;
        let (instance, none) = (raw::blank_instance(&self.class)?, py.None().into_bound(py));
        raw::set_plainly(&instance, names::dict(py), &dict)?;
        raw::set_plainly(&instance, names::pydantic_fields_set(py), &raw::new_set(&self.all_set)?)?;
        raw::set_plainly(&instance, names::pydantic_extra(py), &none)?;
        raw::set_plainly(&instance, names::pydantic_private(py), &none)?;
        Ok(instance)
    }
}

/// Makes models of what jobs have read.
#[pyclass(frozen, module = "turntree._turntree")]
pub struct Builder {
    parse_time: Py<PyAny>,
    parse_usual_time: Py<PyAny>,
}

type Loaded<'py> = (Option<Bound<'py, PyAny>>, Option<Capture>);

#[pymethods]
impl Builder {
    /// `parse_time` makes a datetime of ISO 8601 text.
    #[new]
    fn new(py: Python<'_>, parse_time: Py<PyAny>) -> PyResult<Self> {
        let parse_usual_time = py.import("datetime")?.getattr("datetime")?.getattr("fromisoformat")?.unbind();
        Ok(Self { parse_time, parse_usual_time })
    }

    /// What a list job found, up to `newest_schema`: as instances of `meta`, or without it as dicts.
    fn entries<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        meta: Option<Bound<'py, PyType>>,
        newest_schema: u8,
    ) -> PyResult<Bound<'py, PyList>> {
        let Output::Entries(entries) = job.take(py)? else { return Ok(PyList::empty(py)) };
        guarded(py, || {
            let (meta, _pause) = (meta.map(Model::new).transpose()?, CollectorPause::new(py));
            let readable = entries.iter().filter(|entry| entry.schema.number() <= newest_schema);
            let build = |entry: &ListEntry| {
                meta.as_ref()
                    .map_or_else(|| decode::value(py, &entry.describe()), |meta| self.meta(meta, entry))
            };
            PyList::new(py, readable.map(build).collect::<PyResult<Vec<_>>>()?)
        })
    }

    /// What a get job found. A v1 record comes as the given record and node models, with its capture, and
    /// any other as a dict.
    fn found<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        classes: Option<(Bound<'py, PyType>, Bound<'py, PyType>)>,
    ) -> PyResult<Loaded<'py>> {
        let Output::Record(stored) = job.take(py)? else { return Ok((None, None)) };
        guarded(py, || match (&*stored, classes) {
            (AnyRecord::V1(stored), Some((record, node))) => {
                let _pause = CollectorPause::new(py);
                let record = self.record(&Model::new(record)?, &Model::new(node)?, stored)?;
                let capture = Capture::of_loaded(&record, stored)?;
                Ok((Some(record), Some(capture)))
            }
            (stored, _) => Ok((Some(decode::value(py, &stored.to_json())?), None)),
        })
    }
}

impl Builder {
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

    fn meta<'py>(&self, meta: &Model<'py>, entry: &ListEntry) -> PyResult<Bound<'py, PyAny>> {
        let py = meta.class.py();
        meta.build([
            PyString::new(py, &entry.id).into_any(),
            decode::text(py, &entry.title)?,
            self.time(py, &entry.created_at)?,
            self.time(py, &entry.updated_at)?,
            entry.size_bytes.into_bound_py_any(py)?,
        ])
    }

    fn record<'py>(
        &self,
        record: &Model<'py>,
        node: &Model<'py>,
        stored: &RecordV1,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, header) = (record.class.py(), &stored.header);
        let mut decoder = Decoder::new(py);
        let ids: Vec<_> = stored.nodes().map(|node| PyString::new(py, node.id()).into_any()).collect();
        let id = |node: Option<turntree::NodeRef<'_, turntree::Side>>| {
            node.and_then(|node| ids.get(node.position()).cloned())
                .unwrap_or_else(|| py.None().into_bound(py))
        };
        let nodes = PyDict::new(py);
        for stored in stored.nodes() {
            let side = stored.content();
            if side.turns.as_str().starts_with("[\"") {
                let reason = "was written by shinychat for R, whose turns a Python client cannot use";
                return Err(exception(py, "SchemaError", format!("conversation {:?} {reason}", header.id)));
            }
            let built = node.build([
                id(stored.parent()),
                PyList::new(py, stored.children().map(|child| id(Some(child))))?.into_any(),
                decoder.value(&side.turns)?,
                side.ui.as_deref().map(|ui| decoder.list(ui)).transpose()?.into_bound_py_any(py)?,
                id(stored.selected_child()),
            ])?;
            nodes.set_item(id(Some(stored)), built)?;
        }
        record.build([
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
            header.values.as_ref().map(|values| decoder.value(values)).transpose()?.into_bound_py_any(py)?,
            header
                .bookmark_state_id
                .as_ref()
                .map(|id| decode::text(py, id))
                .transpose()?
                .into_bound_py_any(py)?,
        ])
    }
}
