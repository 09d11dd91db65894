//! Values to bytes and back, through the caller's serialiser, which sees only the elements that are new.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyList, PyType};
use turntree::langgraph::{Item, List, MSGPACK, Tagged, Value};

use super::forms::Forms;
use super::recent::{Known, Recent};
use super::template::{Classes, Template};
use crate::answer::Object;
use crate::lock;

/// A long list is decoded in parts, which reuse one another's memory and stay in the processor's cache.
const DECODED_AT_ONCE: usize = 32;

/// One serialiser, with the templates that were decoded by it.
#[pyclass(frozen, module = "turntree._turntree")]
pub struct Codec {
    dumps: Py<PyAny>,
    loads: Py<PyAny>,
    /// None for a serialiser that is not known to treat each element of a list on its own.
    classes: Option<Classes>,
    /// The tag that it gives a list. Items under any other are never reused, or plain text could outlive a
    /// change to encryption.
    tag: String,
    /// Makes a transcript's pointer from its id and head.
    pointer: Py<PyAny>,
    /// It is locked only under the GIL, and never while Python code runs: freeing a template runs none.
    recent: Mutex<Recent>,
}

#[pymethods]
impl Codec {
    #[new]
    fn new(
        serde: &Bound<'_, PyAny>,
        models: Option<(Vec<Py<PyType>>, Py<PyType>)>,
        pointer: Py<PyAny>,
    ) -> PyResult<Self> {
        let new = serde.py().get_type::<PyAny>().getattr("__new__")?.unbind();
        Ok(Self {
            dumps: serde.getattr("dumps_typed")?.unbind(),
            loads: serde.getattr("loads_typed")?.unbind(),
            classes: models.map(|(models, chunk)| Classes { models, chunk, new }),
            tag: serde.call_method1("dumps_typed", (PyList::empty(serde.py()),))?.get_item(0)?.extract()?,
            pointer,
            recent: Mutex::default(),
        })
    }

    /// Let go of a thread's templates.
    pub fn forget(&self, thread: &str) {
        lock(&self.recent).forget(thread);
    }
}

/// Whose value it is.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub thread: &'a str,
    pub channel: &'a str,
    pub owner: Owner,
}

/// Only a checkpoint's lists are remembered. A write's are compared with those.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Graph,
    Subgraph,
    Write,
}

impl Owner {
    /// For a checkpoint in this namespace.
    pub fn of(namespace: &str) -> Self {
        if namespace.is_empty() { Self::Graph } else { Self::Subgraph }
    }
}

impl Codec {
    pub fn dump(&self, value: &Bound<'_, PyAny>) -> PyResult<Tagged> {
        let (tag, bytes): (String, PyBackedBytes) = self.dumps.bind(value.py()).call1((value,))?.extract()?;
        Ok(Tagged { tag, bytes: bytes.to_vec() })
    }

    pub fn load<'py>(&self, py: Python<'py>, tag: &str, bytes: &[u8]) -> Object<'py> {
        self.loads.bind(py).call1(((tag, PyBytes::new(py, bytes)),))
    }

    pub fn known_lists(&self, thread: &str) -> Vec<(String, List)> {
        let recent = lock(&self.recent);
        let channels = recent.channels(thread).into_iter().flatten();
        channels.map(|((channel, _), known)| (channel.clone(), known.list.clone())).collect()
    }

    /// The list to compare with: for a subgraph or a write, the longest of those that start alike.
    fn known(&self, place: Place<'_>, starts_alike: impl Fn(&Known) -> bool) -> Option<Arc<Known>> {
        let [graph, subgraph] = [false, true].map(|is_subgraph| {
            lock(&self.recent).channels(place.thread)?.get(&(place.channel.into(), is_subgraph)).cloned()
        });
        let all = graph.into_iter().chain(subgraph.filter(|_| place.owner != Owner::Graph));
        all.max_by_key(|known| starts_alike(known).then_some(known.templates.len()))
    }

    fn keep(&self, place: Place<'_>, known: Known) {
        lock(&self.recent).keep(place.thread, (place.channel.into(), place.owner == Owner::Subgraph), known);
    }

    pub fn encode(&self, place: Place<'_>, value: &Bound<'_, PyAny>) -> PyResult<Value> {
        if let (Ok(list), Some(classes)) = (value.cast_exact::<PyList>(), &self.classes)
            && let Some(list) = self.encode_list(place, list, classes)?
        {
            return Ok(Value::List(list));
        }
        self.dump(value).map(Value::new)
    }

    /// None if the list has to be serialised in one piece.
    fn encode_list(
        &self,
        place: Place<'_>,
        list: &Bound<'_, PyList>,
        classes: &Classes,
    ) -> PyResult<Option<List>> {
        // Other threads may change the list while the serialiser runs.
        let (py, elements) = (list.py(), list.to_tuple());
        let known = self.known(place, |known| {
            matches!((known.templates.first(), elements.iter().next()), (Some(Some(own)), Some(first)) if own.matches(&first))
        });
        let (old_items, old_templates) =
            known.as_ref().map_or((&[][..], &[][..]), |known| (&known.list.items, &known.templates));
        let (mut items, mut templates) =
            (Vec::with_capacity(elements.len()), Vec::with_capacity(elements.len()));
        // Elements keep their order as a rule, so each is looked for after the last that was found. The budget
        // keeps a list that is all new from being compared with every old element.
        let (mut next, mut budget, mut unchanged) = (0, 4 * elements.len() + 8, 0);
        for element in elements.iter_borrowed() {
            let is_match =
                |own: &Option<Arc<Template>>| own.as_ref().is_some_and(|own| own.matches(&element));
            let candidates = old_templates.get(next..).unwrap_or_default();
            if let Some(skipped) = candidates.iter().take(budget + 1).position(is_match) {
                unchanged += usize::from(next + skipped == items.len());
                items.push(old_items[next + skipped].clone());
                templates.push(candidates[skipped].clone());
                (next, budget) = (next + skipped + 1, budget - skipped);
                continue;
            }
            budget = budget.saturating_sub(candidates.len());
            let alone = self.dump(PyList::new(py, [&*element])?.as_any())?;
            if alone.tag != self.tag {
                return Ok(None);
            }
            let item = Item::new(&alone.bytes[usize::from(alone.tag == MSGPACK)..]);
            let is_same = old_items.get(next).is_some_and(|old| old.hash == item.hash);
            templates.push(if is_same {
                old_templates[next].clone()
            } else if place.owner != Owner::Write && Template::of(&element, classes).is_some() {
                let decoded = self.load(py, &alone.tag, &alone.bytes).and_then(|list| list.get_item(0));
                decoded.ok().and_then(|decoded| Template::of(&decoded, classes)).map(Arc::new)
            } else {
                None
            });
            next += usize::from(is_same || matches!(candidates.first(), Some(None)));
            items.push(item);
        }
        let list = List { tag: self.tag.clone(), items: items.into() };
        if place.owner != Owner::Write && unchanged < list.items.len() {
            self.keep(place, Known::new(list.clone(), templates));
        }
        Ok(Some(list))
    }

    pub fn decode<'py>(&self, py: Python<'py>, place: Place<'_>, value: &Value) -> Object<'py> {
        match (value, &self.classes) {
            (Value::Whole(whole), _) => self.load(py, &whole.tag, &whole.bytes),
            (Value::Transcript(pointer), _) => self.pointer.bind(py).call1((&pointer.id, pointer.base)),
            (Value::List(list), Some(classes)) if place.owner != Owner::Write && list.tag == self.tag => {
                self.decode_list(py, place, list, classes)
            }
            (Value::List(list), _) => {
                Ok(PyList::new(py, self.load_items(py, &list.tag, list.items.iter().collect())?)?.into_any())
            }
        }
    }

    fn load_items<'py>(
        &self,
        py: Python<'py>,
        tag: &str,
        items: Vec<&Item>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        if tag != MSGPACK || items.is_empty() {
            return items.iter().map(|item| self.load(py, tag, &item.bytes)?.get_item(0)).collect();
        }
        self.load(py, tag, &List::join(items.into_iter()).bytes)?.extract()
    }

    fn decode_list<'py>(
        &self,
        py: Python<'py>,
        place: Place<'_>,
        list: &List,
        classes: &Classes,
    ) -> Object<'py> {
        let first = |list: &List| list.items.first().map(|item| item.hash);
        let known = self.known(place, |known| first(&known.list) == first(list));
        let old = || known.iter().flat_map(|known| known.list.items.iter().zip(&known.templates));
        let same = old().zip(list.items.iter()).take_while(|((old, _), item)| old.hash == item.hash);
        let mut templates: Vec<_> = same.map(|((_, template), _)| template.clone()).collect();
        let is_known = templates.len() == list.items.len();
        if !is_known {
            let by_hash: HashMap<_, _> = old().map(|(item, template)| (item.hash, template)).collect();
            let rest = list.items[templates.len()..].iter();
            templates.extend(rest.map(|item| by_hash.get(&item.hash).and_then(|&own| own.clone())));
        }
        let is_long = list.items.len() > DECODED_AT_ONCE;
        let (elements, mut forms) = (PyList::empty(py), Forms::default());
        for (items, slots) in list.items.chunks(DECODED_AT_ONCE).zip(templates.chunks_mut(DECODED_AT_ONCE)) {
            for (item, slot) in items.iter().zip(&mut *slots).filter(|(_, slot)| slot.is_none()) {
                *slot = forms.template(py, &item.bytes).map(Arc::new);
            }
            let missing = items.iter().zip(&*slots).filter(|(_, template)| template.is_none());
            let mut decoded =
                self.load_items(py, &list.tag, missing.map(|(item, _)| item).collect())?.into_iter();
            for (item, slot) in items.iter().zip(slots) {
                elements.append(match slot {
                    Some(template) => template.copy(py, classes)?,
                    None => {
                        let element =
                            decoded.next().ok_or_else(|| PyValueError::new_err("a list lost an element"))?;
                        *slot = Template::of(&element, classes).map(Arc::new);
                        if let Some(template) = slot.as_ref().filter(|_| is_long && list.tag == MSGPACK) {
                            forms.meet(&item.bytes, &element, template, classes);
                        }
                        slot.as_ref().map_or(Ok(element), |template| template.copy(py, classes))?
                    }
                })?;
            }
        }
        if !is_known {
            self.keep(place, Known::new(list.clone(), templates));
        }
        Ok(elements.into_any())
    }
}
