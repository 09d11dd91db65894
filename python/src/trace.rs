//! Tells whether a value is as it was, without serialising it.
//!
//! A trace lists a value's containers by shape, and its leaves by reference. Every container is looked into
//! every time, so no edit in place goes unseen. Only immutable leaves are trusted by their address, and the
//! trace keeps them alive, so no other object can come to have it.

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDateTime, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple, PyType};
use turntree::limits;

use crate::names;
use crate::raw::{self, Item};

/// How a value compares with a trace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Likeness {
    /// Equal, with the very same strings.
    Same,
    /// Equal, though some strings had to be read to tell. A new trace would be quicker next time.
    Equal,
    Different,
}

enum Shape {
    Dict(u32),
    List(u32),
    Tuple(u32),
    /// A pydantic model. Its items are its class, its extra and private attributes, and its fields.
    Model(u32),
}

pub struct Trace {
    shapes: Box<[Shape]>,
    /// The items of each container in turn: a leaf, or none for a container whose shape is still to come.
    items: Box<[Option<Py<PyAny>>]>,
    /// Where the value was, and the memory that its containers took. A comparison spends most of its time
    /// waiting for that memory, unless it is asked for ahead.
    address: usize,
    lines: Box<[usize]>,
}

/// Containers that have been met and not yet looked into, kept from one value to the next for the space.
#[derive(Default)]
pub struct Walk<'py> {
    pending: Vec<Bound<'py, PyAny>>,
    /// Classes known to be pydantic models.
    models: Vec<Bound<'py, PyType>>,
}

impl<'py> Walk<'py> {
    /// None if the value has a part that could change unseen, or is too deep or large to save.
    pub fn trace(&mut self, value: &Bound<'py, PyAny>) -> Option<Trace> {
        let (mut shapes, mut items) = (Vec::with_capacity(16), Vec::with_capacity(64));
        let (mut pending, mut lines) = (vec![(value.clone(), 0)], Vec::with_capacity(64));
        let mut hint = |start, len: usize| lines.extend(raw::cache_lines(start, len.min(512)));
        while let Some((container, depth)) = pending.pop() {
            if depth > limits::NESTING || items.len() > limits::NODE_BYTES / 8 {
                return None;
            }
            hint(container.as_ptr().addr(), 48);
            let mut note = |item: Bound<'py, PyAny>, is_class: bool| {
                if is_class || is_leaf(&item) {
                    items.push(Some(item.unbind()));
                } else {
                    items.push(None);
                    pending.push((item, depth + 1));
                }
            };
            let (shape, dict) = if let Ok(dict) = container.cast_exact::<PyDict>() {
                (Shape::Dict(dict.len().try_into().ok()?), Some(dict.clone()))
            } else if let Ok(list) = container.cast_exact::<PyList>() {
                hint(raw::elements_address(list), 8 * list.len());
                list.iter().for_each(|element| note(element, false));
                (Shape::List(list.len().try_into().ok()?), None)
            } else if let Ok(tuple) = container.cast_exact::<PyTuple>() {
                tuple.iter().for_each(|element| note(element, false));
                (Shape::Tuple(tuple.len().try_into().ok()?), None)
            } else {
                note(self.model_class(&container)?.into_any(), true);
                beside_fields(&container)?.into_iter().for_each(|attributes| note(attributes, false));
                let fields = raw::instance_dict(&container).ok()?;
                hint(fields.as_ptr().addr(), 48);
                (Shape::Model(fields.len().try_into().ok()?), Some(fields))
            };
            if let Some(dict) = dict {
                hint(raw::entries_address(&dict), 48 + 16 * dict.len());
                raw::all_in_dict(&dict, |key, value| {
                    key.rare_hash_address().inspect(|&address| hint(address, 8));
                    [key.own(), value.own()].into_iter().for_each(|item| note(item, false));
                    true
                });
            }
            shapes.push(shape);
        }
        Some(Trace {
            shapes: shapes.into(),
            items: items.into(),
            address: value.as_ptr().addr(),
            lines: lines.into(),
        })
    }

    pub fn compare(&mut self, value: &Bound<'py, PyAny>, trace: &Trace) -> Likeness {
        self.pending.clear();
        self.pending.push(value.clone());
        let mut check = Check { items: trace.items.iter(), pending: &mut self.pending, read_strings: false };
        let equal = trace.shapes.iter().all(|shape| check.container(shape) == Some(true));
        match (equal && check.items.len() == 0, check.read_strings) {
            (false, _) => Likeness::Different,
            (true, false) => Likeness::Same,
            (true, true) => Likeness::Equal,
        }
    }

    fn model_class(&mut self, value: &Bound<'py, PyAny>) -> Option<Bound<'py, PyType>> {
        let class = value.get_type();
        if !self.models.iter().any(|known| known.is(&class)) {
            is_model(value).then(|| self.models.push(class.clone()))?;
        }
        Some(class)
    }
}

/// Whether this is an instance of pydantic's `BaseModel`.
pub fn is_model(value: &Bound<'_, PyAny>) -> bool {
    value.get_type().hasattr(names::pydantic_fields_set(value.py())).unwrap_or(false)
}

fn beside_fields<'py>(model: &Bound<'py, PyAny>) -> Option<[Bound<'py, PyAny>; 2]> {
    let py = model.py();
    let extra = raw::get_plainly(model, names::pydantic_extra(py)).ok()?;
    Some([extra, raw::get_plainly(model, names::pydantic_private(py)).ok()?])
}

fn is_leaf(value: &Bound<'_, PyAny>) -> bool {
    value.is_exact_instance_of::<PyString>()
        || value.is_none()
        || value.is_exact_instance_of::<PyInt>()
        || value.is_exact_instance_of::<PyBool>()
        || value.is_exact_instance_of::<PyFloat>()
        || value.is_exact_instance_of::<PyDateTime>()
}

/// One comparison under way.
struct Check<'a, 'py> {
    items: std::slice::Iter<'a, Option<Py<PyAny>>>,
    pending: &'a mut Vec<Bound<'py, PyAny>>,
    read_strings: bool,
}

impl<'py> Check<'_, 'py> {
    #[inline]
    fn container(&mut self, shape: &Shape) -> Option<bool> {
        let container = self.pending.pop()?;
        Some(match *shape {
            Shape::Dict(len) => self.dict(container.cast_exact().ok()?, len),
            Shape::List(len) => {
                let list = container.cast_exact::<PyList>().ok()?;
                list.len() == len as usize && raw::all_in_list(list, len as usize, |item| self.item(item))
            }
            Shape::Tuple(len) => {
                let tuple = container.cast_exact::<PyTuple>().ok()?;
                tuple.len() == len as usize && tuple.iter().all(|element| self.owned(element))
            }
            Shape::Model(len) => {
                self.items.next()?.as_ref()?.as_ptr() == container.get_type_ptr().cast()
                    && beside_fields(&container)?.into_iter().all(|attributes| self.owned(attributes))
                    && self.dict(&raw::instance_dict(&container).ok()?, len)
            }
        })
    }

    #[inline]
    fn dict(&mut self, dict: &Bound<'py, PyDict>, len: u32) -> bool {
        dict.len() == len as usize
            && raw::all_in_dict(dict, |key, value| {
                if self.pass(&key) {
                    return self.item(value);
                }
                let (key, value) = (key.own(), value.own());
                self.owned(key) && self.owned(value)
            })
    }

    /// Steps past the next item of the trace if it is this very leaf.
    #[inline]
    fn pass(&mut self, item: &Item<'_, 'py>) -> bool {
        let same = matches!(self.items.as_slice().first(), Some(Some(leaf)) if item.is(leaf));
        if same {
            self.items.next();
        }
        same
    }

    #[inline]
    fn item(&mut self, item: Item<'_, 'py>) -> bool {
        self.pass(&item) || self.owned(item.own())
    }

    #[inline]
    fn owned(&mut self, item: Bound<'py, PyAny>) -> bool {
        match self.items.next() {
            Some(Some(leaf)) => item.is(leaf) || self.equal(&item, leaf.bind(item.py())).unwrap_or(false),
            Some(None) => {
                self.pending.push(item);
                true
            }
            None => false,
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

impl Trace {
    /// The memory that it takes, apart from its leaves.
    pub fn bytes(&self) -> usize {
        size_of_val(&*self.shapes) + size_of_val(&*self.items) + size_of_val(&*self.lines)
    }

    /// Whether it was made from this very object, so that its hints hold.
    pub fn is_of(&self, value: &Bound<'_, PyAny>) -> bool {
        self.address == value.as_ptr().addr()
    }

    pub fn prefetch_itself(&self) {
        raw::prefetch_all(&*self.shapes);
        raw::prefetch_all(&*self.items);
        raw::prefetch_all(&*self.lines);
    }

    pub fn prefetch_value(&self) {
        self.lines.iter().copied().for_each(raw::prefetch);
    }
}
