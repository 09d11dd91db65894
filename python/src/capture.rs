//! A caller's record as it stood at one moment, made by serialising only the nodes that have changed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::HashMap;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString};
use turntree::{
    AnyRecord, Exchange, Json, Node, NodeContent, NodeRef, Partition, Parts, Record, RecordV1, Schema, Side,
};

use crate::args::PartitionArg;
use crate::errors::{OrRaise, guarded};
use crate::names;
use crate::trace::{self, Likeness, Trace, Walk};
use crate::{encode, raw, recent};

/// One node, with what its Python objects looked like.
struct Seen<C> {
    key: Py<PyString>,
    trace: Option<Trace>,
    node: Node<C>,
    json_bytes: usize,
}

/// A record whose nodes can be reused by the next capture of it.
struct Traced<C> {
    /// Everything but the nodes.
    outline: Parts<C>,
    nodes: Vec<Arc<Seen<C>>>,
    bytes: usize,
}

enum Form {
    V1(Traced<Side>),
    V2(Traced<Exchange>),
    Whole(AnyRecord),
}

/// A record as it stood when it was handed over. Later changes to the caller's objects do not reach it.
#[pyclass(frozen, module = "turntree._turntree")]
pub struct Capture {
    form: Form,
    stored: AtomicBool,
}

#[pymethods]
impl Capture {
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
}

impl Capture {
    /// Captures a record with the help of `earlier`, or else of the latest capture of its conversation.
    pub fn take<'py>(
        py: Python<'py>,
        partition: &Partition,
        record: &Bound<'py, PyAny>,
        earlier: Option<Py<Self>>,
    ) -> PyResult<Bound<'py, Self>> {
        let capture =
            Bound::new(py, Self::new(record, |id| earlier.or_else(|| recent::get(py, partition, id)))?)?;
        recent::keep(partition, &capture);
        Ok(capture)
    }

    /// Captures JSON text, a dict or a pydantic model. `earlier` finds a capture of the conversation with
    /// a given id, whose work is reused.
    fn new(record: &Bound<'_, PyAny>, earlier: impl FnOnce(&str) -> Option<Py<Self>>) -> PyResult<Self> {
        let py = record.py();
        guarded(py, || {
            let Some((outline, nodes)) = split(record)? else {
                return Ok(Self { form: Form::Whole(whole(record)?), stored: false.into() });
            };
            let id = outline.get("id").and_then(|id| id.as_text()).unwrap_or_default();
            let earlier = earlier(&id.to_string_lossy());
            let form = match (Schema::of(&outline).or_raise(py)?, earlier.as_ref().map(|it| &it.get().form)) {
                (Schema::V1, Some(Form::V1(then))) => Form::V1(Traced::new(&outline, &nodes, &then.nodes)?),
                (Schema::V2, Some(Form::V2(then))) => Form::V2(Traced::new(&outline, &nodes, &then.nodes)?),
                (Schema::V1, _) => Form::V1(Traced::new(&outline, &nodes, &[])?),
                (Schema::V2, _) => Form::V2(Traced::new(&outline, &nodes, &[])?),
            };
            Ok(Self { form, stored: false.into() })
        })
    }

    /// The capture of `object`, which has just been built from `record`. No node is serialised.
    pub fn of_loaded(object: &Bound<'_, PyAny>, record: &RecordV1) -> PyResult<Self> {
        let Some((outline, nodes)) = split(object)? else { return Self::new(object, |_| None) };
        let mut walk = Walk::default();
        let seen = nodes.iter().zip(record.nodes().map(NodeRef::to_node)).map(|((key, value), node)| {
            let json_bytes = node.content.json_bytes();
            Ok(Arc::new(Seen { key: key.cast_into()?.unbind(), trace: walk.trace(&value), node, json_bytes }))
        });
        let outline = Parts::from_json(&outline).or_raise(object.py())?;
        let traced = Traced { outline, nodes: seen.collect::<PyResult<_>>()?, bytes: 0 };
        Ok(Self { form: Form::V1(traced), stored: true.into() })
    }

    /// The conversation's id.
    pub fn id(&self) -> &str {
        match &self.form {
            Form::V1(traced) => &traced.outline.header.id,
            Form::V2(traced) => &traced.outline.header.id,
            Form::Whole(record) => &record.header().id,
        }
    }

    /// Checks the tree, and lends the record to `save`. It needs no GIL.
    pub fn save<T>(&self, save: impl FnOnce(&AnyRecord) -> turntree::Result<T>) -> turntree::Result<T> {
        let saved = match &self.form {
            Form::V1(traced) => save(&traced.record()?),
            Form::V2(traced) => save(&traced.record()?),
            Form::Whole(record) => save(record),
        };
        self.stored.store(saved.is_ok(), Ordering::Release);
        saved
    }

    /// Roughly the memory that it keeps alive, if a later capture can gain from it.
    pub fn reusable_bytes(&self) -> Option<usize> {
        match &self.form {
            Form::V1(traced) => Some(traced.bytes),
            Form::V2(traced) => Some(traced.bytes),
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
        Err(_) => encode::json(record, "record")?,
    };
    py.detach(|| AnyRecord::from_json(&json)).or_raise(py)
}

/// A record's JSON without its nodes, and a dict of those. None if the record has to be read in one piece.
fn split<'py>(record: &Bound<'py, PyAny>) -> PyResult<Option<(Json, Bound<'py, PyDict>)>> {
    let py = record.py();
    let key = names::nodes(py);
    let (rest, nodes) = if let Ok(dict) = record.cast_exact::<PyDict>() {
        let rest = dict.copy()?;
        rest.set_item(key, PyDict::new(py))?;
        (rest.into_any(), dict.get_item(key)?)
    } else if trace::is_model(record) {
        (encode::rare(py)?.call_method1(names::without_nodes(py), (record,))?, record.getattr_opt(key)?)
    } else {
        return Ok(None);
    };
    let Some(nodes) = nodes.and_then(|nodes| nodes.cast_into_exact::<PyDict>().ok()) else { return Ok(None) };
    let plain_ids = nodes.iter().all(|(id, _)| id.is_exact_instance_of::<PyString>());
    // Where v1 leaves the next node's number out, it follows from the nodes.
    let outline = encode::json(&rest, "record")?;
    let complete = outline.get("next_node_seq").is_some() || matches!(Schema::of(&outline), Ok(Schema::V2));
    // The copy is out of reach of any Python code that runs during the capture.
    (plain_ids && complete).then(|| Ok((outline, nodes.copy()?))).transpose()
}

impl<C: NodeContent> Traced<C> {
    fn new(outline: &Json, nodes: &Bound<'_, PyDict>, earlier: &[Arc<Seen<C>>]) -> PyResult<Self> {
        let py = nodes.py();
        let mut traced = Self {
            outline: Parts::from_json(outline).or_raise(py)?,
            nodes: Vec::with_capacity(nodes.len()),
            bytes: size_of::<Self>() + outline.as_str().len(),
        };
        let (mut walk, mut by_id) = (Walk::default(), None::<HashMap<_, _>>);
        let mut unmatched = earlier.len();
        for (position, (key, value)) in nodes.iter().enumerate() {
            prefetch(earlier.get(position..).unwrap_or_default(), &value);
            let key = key.cast_into_exact::<PyString>()?;
            let same_id = |seen: &&Arc<Seen<C>>| key.is(&seen.key) || key == *seen.node.id.as_str();
            // Nodes keep their places as a rule, and new ones come last.
            let before = earlier.get(position).filter(same_id).or_else(|| {
                let index = || earlier.iter().map(|seen| (seen.node.id.as_str(), seen)).collect();
                (unmatched > 0).then(|| by_id.get_or_insert_with(index).get(key.to_str().ok()?).copied())?
            });
            unmatched = unmatched.saturating_sub(before.is_some().into());
            let seen = Seen::new(key, &value, before, &mut walk)?;
            // The text is held twice: as JSON, and in the strings that the trace keeps alive.
            traced.bytes += 2 * seen.json_bytes + 4 * seen.trace.as_ref().map_or(0, Trace::bytes) + 512;
            traced.nodes.push(seen);
        }
        Ok(traced)
    }

    fn same(&self, other: &Self) -> bool {
        self.outline == other.outline
            && self.nodes.len() == other.nodes.len()
            && self.nodes.iter().zip(&other.nodes).all(|(a, b)| Arc::ptr_eq(a, b) || a.node == b.node)
    }

    fn record(&self) -> turntree::Result<AnyRecord> {
        let nodes: Vec<&Node<C>> = self.nodes.iter().map(|seen| &seen.node).collect();
        Record::from_nodes(self.outline.header.clone(), &nodes, self.outline.leaf.as_deref())
            .map(AnyRecord::from)
    }
}

/// Starts loading what the coming nodes will need, each step a little before the next depends on it.
fn prefetch<C>(coming: &[Arc<Seen<C>>], current: &Bound<'_, PyAny>) {
    let trace = |ahead: usize| coming.get(ahead)?.trace.as_ref();
    coming.get(6).inspect(|seen| raw::prefetch_all::<Seen<C>>(seen));
    trace(4).inspect(|trace| trace.prefetch_itself());
    if trace(0).is_some_and(|own| own.is_of(current)) {
        trace(2).inspect(|trace| trace.prefetch_value());
    }
}

impl<C: NodeContent> Seen<C> {
    fn new<'py>(
        key: Bound<'py, PyString>,
        value: &Bound<'py, PyAny>,
        before: Option<&Arc<Self>>,
        walk: &mut Walk<'py>,
    ) -> PyResult<Arc<Self>> {
        let likeness = before.and_then(|seen| Some((walk.compare(value, seen.trace.as_ref()?), seen)));
        if let Some((Likeness::Same, seen)) = likeness {
            return Ok(Arc::clone(seen));
        }
        // The trace comes first: a change that another thread makes in between then shows up next time.
        let trace = walk.trace(value);
        let (node, json_bytes) = match likeness {
            Some((Likeness::Equal, seen)) => (seen.node.clone(), seen.json_bytes),
            _ => {
                let name = || format!("record['nodes'][{key:?}]");
                let json = encode::json_within(value, 2, &name)?;
                (Node::from_json(encode::id(&key)?, &json).or_raise(key.py())?, json.as_str().len())
            }
        };
        Ok(Arc::new(Self { key: key.unbind(), trace, node, json_bytes }))
    }
}
