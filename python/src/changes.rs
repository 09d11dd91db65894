//! Tells whether a Python value is as it was, without serialising it. An adapter keeps a [`Converted`] for
//! each part of what it saves, and so converts only the parts that have changed.
//!
//! A fingerprint lists every container in a value, with references to the items that each one had. Every
//! container is looked into every time, so no edit in place goes unseen. An item is known by its address: the
//! fingerprint keeps it alive, so no other object can come to have it.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDateTime, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple, PyType};

use crate::{cpython, models, names};

/// A value with more items than this is not fingerprinted, but converted each time.
const MOST_ITEMS: usize = 1 << 22;

/// What was made of a Python value, with what that value looked like.
pub struct Converted<T> {
    pub result: T,
    /// None if the value has a part that could change unseen, or is very large.
    fingerprint: Option<Fingerprint>,
}

struct Fingerprint {
    /// The value, and then the containers among `items`, in the same order.
    containers: Box<[Container]>,
    /// The items of each container in turn.
    items: Box<[Py<PyAny>]>,
}

struct Container {
    object: Py<PyAny>,
    /// Where its items probably are.
    items_address: usize,
    shape: Shape,
    /// How many items it has.
    len: u32,
    /// Its own place in `items`, counted from 1. The whole value has 0.
    place: u32,
}

#[derive(Clone, Copy)]
enum Shape {
    /// Its items are its keys and values, by turns.
    Dict,
    List,
    Tuple,
    /// A pydantic model. Its items are its class, its extra and private attributes, and its `__dict__`.
    Model,
}

impl Container {
    #[inline]
    fn prefetch(&self) {
        cpython::prefetch_object(&self.object);
        let header = match self.shape {
            Shape::Dict => 40,
            Shape::List => 0,
            Shape::Tuple | Shape::Model => return,
        };
        cpython::prefetch_bytes(self.items_address, header + size_of::<usize>() * self.len as usize);
    }
}

/// How a value compares with a fingerprint.
enum Likeness {
    /// Equal, with the very same strings.
    Same,
    /// Equal, though some strings had to be read to tell. A new fingerprint would be quicker next time.
    Equal,
    Different,
}

/// Compares values one after another, and keeps its working space between them.
#[derive(Default)]
pub struct Detector<'py> {
    /// For each container of the fingerprint, the other object that now stands in its place, as in a copy.
    stand_ins: Vec<Option<Bound<'py, PyAny>>>,
    /// Classes known to be pydantic models.
    models: Vec<Bound<'py, PyType>>,
    read_strings: bool,
}

impl<'py> Detector<'py> {
    /// What `convert` makes of the value. It is not called if the value is as it was for `earlier`.
    pub fn convert<T: Clone>(
        &mut self,
        value: &Bound<'py, PyAny>,
        earlier: Option<&Arc<Converted<T>>>,
        convert: impl FnOnce() -> PyResult<T>,
    ) -> PyResult<Arc<Converted<T>>> {
        let likeness = earlier.and_then(|own| Some((self.compare(value, own.fingerprint.as_ref()?), own)));
        if let Some((Likeness::Same, earlier)) = likeness {
            return Ok(Arc::clone(earlier));
        }
        // The fingerprint comes first: a change that another thread makes in between then shows up next time.
        let fingerprint = self.fingerprint(value);
        let result =
            if let Some((Likeness::Equal, earlier)) = likeness { earlier.result.clone() } else { convert()? };
        Ok(Arc::new(Converted { result, fingerprint }))
    }

    fn fingerprint(&mut self, value: &Bound<'py, PyAny>) -> Option<Fingerprint> {
        let (mut containers, mut items) = (Vec::with_capacity(16), Vec::<Py<PyAny>>::with_capacity(64));
        let (mut next, mut place) = (Some(value.clone()), 0);
        while let Some(object) = next {
            let first = items.len();
            let shape = if let Ok(dict) = object.cast_exact::<PyDict>() {
                dict.iter().for_each(|(key, value)| items.extend([key.unbind(), value.unbind()]));
                Shape::Dict
            } else if let Ok(list) = object.cast_exact::<PyList>() {
                items.extend(list.iter().map(Bound::unbind));
                Shape::List
            } else if let Ok(tuple) = object.cast_exact::<PyTuple>() {
                items.extend(tuple.iter().map(Bound::unbind));
                Shape::Tuple
            } else {
                items.push(self.model_class(&object)?.into_any().unbind());
                items.extend(model_parts(&object)?.map(Bound::unbind));
                Shape::Model
            };
            if items.len() > MOST_ITEMS {
                return None;
            }
            containers.push(Container {
                items_address: cpython::likely_items_address(&object),
                object: object.unbind(),
                shape,
                len: (items.len() - first) as u32,
                place: place as u32,
            });
            next = items[place..]
                .iter()
                .map(|item| item.bind(value.py()))
                .find(|item| {
                    place += 1;
                    !is_leaf(item) && !self.models.iter().any(|class| class.is(item))
                })
                .cloned();
        }
        Some(Fingerprint { containers: containers.into(), items: items.into() })
    }

    fn model_class(&mut self, value: &Bound<'py, PyAny>) -> Option<Bound<'py, PyType>> {
        let class = value.get_type();
        if !self.models.iter().any(|known| known.is(&class)) {
            models::is_model(value).then(|| self.models.push(class.clone()))?;
        }
        Some(class)
    }

    fn compare(&mut self, value: &Bound<'py, PyAny>, fingerprint: &Fingerprint) -> Likeness {
        self.read_strings = false;
        self.stand_ins.clear();
        self.stand_ins.resize(fingerprint.containers.len(), None);
        self.stand_ins[0] = Some(value.clone());
        let mut first = 0;
        let equal = fingerprint.containers.iter().enumerate().all(|(at, container)| {
            let (stand_in, own) = (self.stand_ins[at].take(), first..first + container.len as usize);
            first = own.end;
            let object = stand_in.as_ref().unwrap_or_else(|| container.object.bind(value.py()));
            let matches = |item, position| self.other_matches(item, fingerprint, own.start + position);
            has_items(object, container.shape, &fingerprint.items[own.clone()], matches) == Some(true)
        });
        match (equal, self.read_strings) {
            (false, _) => Likeness::Different,
            (true, false) => Likeness::Same,
            (true, true) => Likeness::Equal,
        }
    }

    /// For an item that is another object than the fingerprint has `at` this place. A container is compared
    /// when its turn comes.
    fn other_matches(&mut self, item: Bound<'py, PyAny>, fingerprint: &Fingerprint, at: usize) -> bool {
        match fingerprint.containers.binary_search_by_key(&(at + 1), |container| container.place as usize) {
            Ok(container) => self.stand_ins[container].replace(item).is_none(),
            Err(_) => self.equal(&item, fingerprint.items[at].bind(item.py())).unwrap_or(false),
        }
    }

    /// Whether two leaves have the same JSON. Python's `==` says more: that `1` is `1.0`, `0.0` is `-0.0`,
    /// and noon in London is one o'clock in Paris.
    #[cold]
    fn equal(&mut self, item: &Bound<'py, PyAny>, leaf: &Bound<'py, PyAny>) -> PyResult<bool> {
        if item.get_type_ptr() != leaf.get_type_ptr() {
            return Ok(false);
        }
        if let (Ok(item), Ok(leaf)) = (item.cast_exact::<PyFloat>(), leaf.cast_exact::<PyFloat>()) {
            return Ok(item.value().to_bits() == leaf.value().to_bits());
        }
        if leaf.is_exact_instance_of::<PyString>() {
            self.read_strings = true;
        } else if leaf.is_exact_instance_of::<PyDateTime>() {
            let offset = names::utcoffset(item.py());
            return Ok(item.eq(leaf)? && item.call_method0(offset)?.eq(leaf.call_method0(offset)?)?);
        }
        item.eq(leaf)
    }
}

/// Whether a container has this shape, and these very items or others that satisfy `matches`.
#[inline]
fn has_items<'py>(
    object: &Bound<'py, PyAny>,
    shape: Shape,
    expected: &[Py<PyAny>],
    mut matches: impl FnMut(Bound<'py, PyAny>, usize) -> bool,
) -> Option<bool> {
    let mut is_expected =
        |(at, item): (usize, Bound<'py, PyAny>)| item.is(&expected[at]) || matches(item, at);
    Some(match shape {
        Shape::Dict => cpython::dict_matches(object.cast_exact().ok()?, expected, matches),
        Shape::List => cpython::list_matches(object.cast_exact().ok()?, expected, matches),
        Shape::Tuple => {
            let tuple = object.cast_exact::<PyTuple>().ok()?;
            tuple.len() == expected.len() && tuple.iter().enumerate().all(is_expected)
        }
        Shape::Model => {
            expected.first()?.as_ptr() == object.get_type_ptr().cast()
                && (1..).zip(model_parts(object)?).all(&mut is_expected)
        }
    })
}

fn model_parts<'py>(model: &Bound<'py, PyAny>) -> Option<[Bound<'py, PyAny>; 3]> {
    let py = model.py();
    let extra = cpython::object_getattr(model, names::pydantic_extra(py)).ok()?;
    let private = cpython::object_getattr(model, names::pydantic_private(py)).ok()?;
    Some([extra, private, cpython::instance_dict(model).ok()?.into_any()])
}

fn is_leaf(value: &Bound<'_, PyAny>) -> bool {
    value.is_exact_instance_of::<PyString>()
        || value.is_none()
        || value.is_exact_instance_of::<PyInt>()
        || value.is_exact_instance_of::<PyBool>()
        || value.is_exact_instance_of::<PyFloat>()
        || value.is_exact_instance_of::<PyDateTime>()
}

impl<T> Converted<T> {
    /// Roughly the memory that its fingerprint takes and keeps alive, apart from the text of strings.
    pub fn kept_bytes(&self) -> usize {
        self.fingerprint.as_ref().map_or(0, |own| 160 * own.containers.len() + 32 * own.items.len())
    }

    /// Starts loading what the coming comparisons will need, each step a little before the next depends on it.
    /// They would otherwise spend most of their time waiting for memory. The first of `coming` is about to be
    /// compared with `current`.
    pub fn prefetch(coming: &[Arc<Self>], current: &Bound<'_, PyAny>) {
        let fingerprint = |ahead: usize| coming.get(ahead)?.fingerprint.as_ref();
        coming.get(8).inspect(|own| cpython::prefetch_all::<Self>(own));
        if let Some(Fingerprint { containers, items }) = fingerprint(6) {
            cpython::prefetch_all(&**containers);
            cpython::prefetch_all(&**items);
        }
        // A copy of what was compared before has other containers.
        if fingerprint(0).is_some_and(|own| current.is(&own.containers[0].object)) {
            let containers = fingerprint(4).into_iter().flat_map(|own| &own.containers);
            containers.for_each(Container::prefetch);
        }
    }
}
