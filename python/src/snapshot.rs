//! A caller's record as it stood at one moment, made by serialising only the nodes that have changed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::HashMap;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString};
use turntree::{
    AnyRecord, Exchange, Json, Node, NodeContent, NodeRef, Partition, Parts, Record, RecordV1, Saved, Schema,
    V1Node, limits,
};

use crate::answer::Object;
use crate::args::PartitionArg;
use crate::changes::{Converted, Detector};
use crate::errors::{OrRaise, guarded};
use crate::order::{Access, Scope};
use crate::store::Store;
use crate::writers::{self, Descent};
use crate::{encode, models, names, recent};

/// One node, as the engine takes it.
#[derive(Clone)]
struct Encoded<C> {
    node: Node<C>,
    json_bytes: usize,
}

type Nodes<C> = [Arc<Converted<Encoded<C>>>];

/// A record whose nodes can be reused by the next snapshot of it.
struct Split<C> {
    /// Everything but the nodes.
    outline: Parts<C>,
    nodes: Vec<Arc<Converted<Encoded<C>>>>,
    bytes: usize,
}

enum Form {
    V1(Split<V1Node>),
    V2(Split<Exchange>),
    Whole(AnyRecord),
}

/// A record as it stood when it was handed over. Later changes to the caller's objects do not reach it.
#[pyclass(frozen, module = "turntree._turntree")]
pub struct Snapshot {
    form: Form,
    stored: AtomicBool,
}

#[pymethods]
impl Snapshot {
    #[new]
    fn of(
        py: Python<'_>,
        partition: PartitionArg,
        record: &Bound<'_, PyAny>,
        earlier: Option<Py<Self>>,
    ) -> PyResult<Py<Self>> {
        Self::take(py, &partition, record, earlier).map(Bound::unbind)
    }

    #[getter]
    fn schema(&self) -> u8 {
        match &self.form {
            Form::V1(_) => 1,
            Form::V2(_) => 2,
            Form::Whole(record) => record.schema().number(),
        }
    }

    /// Whether `earlier` was read from the store or has been saved to it, and this says nothing else.
    fn repeats(&self, earlier: &Self) -> bool {
        earlier.stored.load(Ordering::Acquire)
            && matches!((&self.form, &earlier.form), (Form::V1(now), Form::V1(then)) if now.same(then))
    }

    /// `Store.put` of `record`, whose snapshot this is, with no result. `is_copy` says that its writer saves a
    /// fresh copy each time.
    fn put<'py>(
        this: Bound<'py, Self>,
        store: &Store,
        partition: PartitionArg,
        record: &Bound<'py, PyAny>,
        is_copy: bool,
    ) -> Object<'py> {
        let (py, this) = (this.py(), this.unbind());
        let find = if is_copy { writers::of_copies } else { writers::of_record };
        let writer = find(record, store.place(&partition), this.get().node_count())?;
        let access = Access::Write(Scope::conversation(&partition, this.get().id()));
        store.call(py, access, move |store| this.get().save(store, &partition, writer).map(drop))
    }
}

impl Snapshot {
    /// Takes a snapshot of a record with the help of `earlier`, or else of the latest snapshot of its conversation.
    pub fn take<'py>(
        py: Python<'py>,
        partition: &Partition,
        record: &Bound<'py, PyAny>,
        earlier: Option<Py<Self>>,
    ) -> PyResult<Bound<'py, Self>> {
        let snapshot =
            Bound::new(py, Self::new(record, |id| earlier.or_else(|| recent::get(py, partition, id)))?)?;
        recent::keep(partition, &snapshot);
        Ok(snapshot)
    }

    /// Takes JSON text, a dict or a pydantic model. `earlier` finds a snapshot of the conversation with
    /// a given id, whose work is reused.
    fn new(record: &Bound<'_, PyAny>, earlier: impl FnOnce(&str) -> Option<Py<Self>>) -> PyResult<Self> {
        let py = record.py();
        guarded(py, || {
            let Some((outline, nodes)) = take_apart(record)? else {
                return Ok(Self { form: Form::Whole(whole(record)?), stored: false.into() });
            };
            let id = outline.get("id").and_then(|id| id.as_text()).unwrap_or_default();
            let earlier = earlier(&id.to_string_lossy());
            let form = match (Schema::of(&outline).or_raise(py)?, earlier.as_ref().map(|it| &it.get().form)) {
                (Schema::V1, Some(Form::V1(then))) => Form::V1(Split::new(&outline, &nodes, &then.nodes)?),
                (Schema::V2, Some(Form::V2(then))) => Form::V2(Split::new(&outline, &nodes, &then.nodes)?),
                (Schema::V1, _) => Form::V1(Split::new(&outline, &nodes, &[])?),
                (Schema::V2, _) => Form::V2(Split::new(&outline, &nodes, &[])?),
            };
            Ok(Self { form, stored: false.into() })
        })
    }

    /// The snapshot of `object`, which has just been built from `record`. No node is serialised.
    pub fn of_loaded(object: &Bound<'_, PyAny>, record: &RecordV1) -> PyResult<Self> {
        let Some((outline, nodes)) = take_apart(object)? else { return Self::new(object, |_| None) };
        let mut detector = Detector::default();
        let nodes = nodes.iter().zip(record.nodes().map(NodeRef::to_node)).map(|((_, value), node)| {
            detector.convert(&value, None, || Ok(Encoded { json_bytes: node.content.json_bytes(), node }))
        });
        let outline = Parts::from_json(&outline).or_raise(object.py())?;
        let split = Split { outline, nodes: nodes.collect::<PyResult<_>>()?, bytes: 0 };
        Ok(Self { form: Form::V1(split), stored: true.into() })
    }

    /// The conversation's id.
    pub fn id(&self) -> &str {
        match &self.form {
            Form::V1(split) => &split.outline.header.id,
            Form::V2(split) => &split.outline.header.id,
            Form::Whole(record) => &record.header().id,
        }
    }

    pub fn node_count(&self) -> usize {
        match &self.form {
            Form::V1(split) => split.nodes.len(),
            Form::V2(split) => split.nodes.len(),
            Form::Whole(record) => record.node_count(),
        }
    }

    /// Checks the tree, and saves the record. It needs no GIL.
    pub fn save(
        &self,
        store: &turntree::Store,
        partition: &Partition,
        writer: Descent,
    ) -> turntree::Result<Saved> {
        // Settled first, so that the record keeps its writer even if this save is refused.
        let writer = writer.into_writer();
        let mut record = match &self.form {
            Form::V1(split) => split.record()?,
            Form::V2(split) => split.record()?,
            Form::Whole(record) => record.clone(),
        };
        record.set_writer(writer);
        let saved = store.put(partition, &record);
        self.stored.store(saved.is_ok(), Ordering::Release);
        saved
    }

    /// Roughly the memory that it keeps alive, if a later snapshot can gain from it.
    pub fn reusable_bytes(&self) -> Option<usize> {
        match &self.form {
            Form::V1(split) => Some(split.bytes),
            Form::V2(split) => Some(split.bytes),
            Form::Whole(_) => None,
        }
    }
}

/// Reads a record in one piece.
pub fn whole(record: &Bound<'_, PyAny>) -> PyResult<AnyRecord> {
    let py = record.py();
    if let Ok(text) = record.cast::<PyString>() {
        let text = encode::json_text(text)?;
        return py.detach(|| AnyRecord::parse(&text)).or_raise(py);
    }
    let json = match record.cast::<PyBytes>() {
        Ok(bytes) => Json::from_slice(bytes.as_bytes()).or_raise(py)?,
        Err(_) => encode::whole(record, "record")?,
    };
    py.detach(|| AnyRecord::from_json(&json)).or_raise(py)
}

/// A record's JSON without its nodes, and a dict of those. None if the record has to be read in one piece.
fn take_apart<'py>(record: &Bound<'py, PyAny>) -> PyResult<Option<(Json, Bound<'py, PyDict>)>> {
    let py = record.py();
    let key = names::nodes(py);
    let fields = match record.cast_exact::<PyDict>() {
        Ok(dict) => Some(dict.clone()),
        Err(_) => models::fields(record)?,
    };
    let (rest, nodes) = if let Some(fields) = fields {
        let rest = fields.copy()?;
        rest.set_item(key, PyDict::new(py))?;
        (rest.into_any(), fields.get_item(key)?)
    } else if models::is_model(record) {
        (encode::rare(py)?.call_method1(names::without_nodes(py), (record,))?, record.getattr_opt(key)?)
    } else {
        return Ok(None);
    };
    let Some(nodes) = nodes.and_then(|nodes| nodes.cast_into_exact::<PyDict>().ok()) else { return Ok(None) };
    let plain_ids = nodes.iter().all(|(id, _)| id.is_exact_instance_of::<PyString>());
    // Where v1 leaves the next node's number out, it follows from the nodes.
    let outline = encode::json(&rest, "record")?;
    let complete = outline.get("next_node_seq").is_some() || matches!(Schema::of(&outline), Ok(Schema::V2));
    // The copy is out of reach of any Python code that runs during the snapshot.
    (plain_ids && complete).then(|| Ok((outline, nodes.copy()?))).transpose()
}

impl<C: NodeContent> Split<C> {
    fn new(outline: &Json, nodes: &Bound<'_, PyDict>, earlier: &Nodes<C>) -> PyResult<Self> {
        let py = nodes.py();
        let mut split = Self {
            outline: Parts::from_json(outline).or_raise(py)?,
            nodes: Vec::with_capacity(nodes.len()),
            bytes: size_of::<Self>() + outline.as_str().len(),
        };
        let (mut detector, mut by_id) = (Detector::default(), None::<HashMap<_, _>>);
        let (mut unmatched, mut json_bytes) = (earlier.len(), 0);
        for (position, (key, value)) in nodes.iter().enumerate() {
            Converted::prefetch(earlier.get(position..).unwrap_or_default(), &value);
            let key = key.cast_into_exact::<PyString>()?;
            let id = encode::id(&key)?;
            // Nodes keep their places as a rule, and new ones come last.
            let before =
                earlier.get(position).filter(|own| own.result.node.id.as_str() == id).or_else(|| {
                    let index = || earlier.iter().map(|own| (own.result.node.id.as_str(), own)).collect();
                    (unmatched > 0).then(|| by_id.get_or_insert_with(index).get(id).copied())?
                });
            unmatched = unmatched.saturating_sub(before.is_some().into());
            let now = detector.convert(&value, before, || {
                let json = encode::json_within(&value, 2, &|| format!("record['nodes'][{key:?}]"))?;
                Ok(Encoded {
                    node: Node::from_json(id, &json).or_raise(py)?,
                    json_bytes: json.as_str().len(),
                })
            })?;
            json_bytes += now.result.json_bytes;
            encode::check_size(py, "the size of a record in bytes", json_bytes, limits::RECORD_BYTES)?;
            // The text is held twice: as JSON, and in the strings that the fingerprint keeps alive.
            split.bytes += 2 * now.result.json_bytes + now.kept_bytes() + 512;
            split.nodes.push(now);
        }
        Ok(split)
    }

    fn same(&self, other: &Self) -> bool {
        self.outline == other.outline
            && self.nodes.len() == other.nodes.len()
            && self
                .nodes
                .iter()
                .zip(&other.nodes)
                .all(|(a, b)| Arc::ptr_eq(a, b) || a.result.node == b.result.node)
    }

    fn record(&self) -> turntree::Result<AnyRecord> {
        let nodes: Vec<&Node<C>> = self.nodes.iter().map(|own| &own.result.node).collect();
        Record::from_nodes(self.outline.header.clone(), &nodes, self.outline.leaf.as_deref())
            .map(AnyRecord::from)
    }
}
