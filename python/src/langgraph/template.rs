//! A private copy of a list's element, decoded from its stored bytes and never handed out.
//!
//! An element that matches its template need not be serialised again, and a read copies the template rather
//! than decode it. The match is strict, and looks into every container, so no edit in place goes unseen.

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PySet, PyString, PyType};

use crate::answer::Object;
use crate::{cpython, names};

const DEEPEST: usize = 64;

/// The classes that have templates, besides plain data. Their instances are nothing but their fields.
pub struct Classes {
    pub models: Vec<Py<PyType>>,
    /// The one of those whose validation reads the text of its fields.
    pub chunk: Py<PyType>,
    /// `object.__new__`.
    pub new: Py<PyAny>,
}

pub enum Template {
    /// A value that cannot change.
    Leaf(Py<PyAny>),
    /// Its contents are its keys and values, by turns. A copy starts from the dict, and then sets the nested values.
    Dict(Py<PyDict>, Contents),
    List(Contents),
    Model(Box<Model>),
}

pub struct Contents {
    objects: Box<[Py<PyAny>]>,
    /// The templates of the containers among them, and of the leaves that were refilled, each with its position.
    nested: Box<[(usize, Template)]>,
}

pub struct Model {
    class: Py<PyType>,
    fields: Template,
    extra: Template,
    fields_set: Py<PySet>,
}

fn is_leaf(value: &Bound<'_, PyAny>) -> bool {
    value.is_exact_instance_of::<PyString>()
        || value.is_none()
        || value.is_exact_instance_of::<PyInt>()
        || value.is_exact_instance_of::<PyBool>()
        || value.is_exact_instance_of::<PyFloat>()
        || value.is_exact_instance_of::<PyBytes>()
}

/// Python's `==` says more: that `1` is `1.0` and `True`, and `0.0` is `-0.0`.
fn is_same_leaf(value: &Bound<'_, PyAny>, leaf: &Py<PyAny>) -> bool {
    let leaf = leaf.bind(value.py());
    match (value.cast_exact::<PyFloat>(), leaf.cast_exact::<PyFloat>()) {
        (Ok(value), Ok(leaf)) => value.value().to_bits() == leaf.value().to_bits(),
        _ => {
            value.is(leaf) || (value.get_type_ptr() == leaf.get_type_ptr() && value.eq(leaf).unwrap_or(false))
        }
    }
}

/// A copy of a set of field names. Strings form no cycles, so the collector is spared looking into it.
#[allow(unsafe_code)]
fn copy_names<'py>(names: &Bound<'py, PySet>) -> Object<'py> {
    // SAFETY: `PySet_New` gives a new set or an exception. A set may be untracked at any time in its life.
    unsafe {
        let copy = Bound::from_owned_ptr_or_err(names.py(), pyo3::ffi::PySet_New(names.as_ptr()))?;
        pyo3::ffi::PyObject_GC_UnTrack(copy.as_ptr().cast());
        Ok(copy)
    }
}

impl Template {
    /// None if the value holds anything else than plain data and these classes. Nobody may change it afterwards.
    pub fn of(value: &Bound<'_, PyAny>, classes: &Classes) -> Option<Self> {
        Self::within(value, classes, 0)
    }

    fn within(value: &Bound<'_, PyAny>, classes: &Classes, depth: usize) -> Option<Self> {
        let (py, inner) = (value.py(), |value: &Bound<'_, PyAny>| Self::within(value, classes, depth + 1));
        let contents = |objects: Vec<Bound<'_, PyAny>>| {
            let nested = objects.iter().enumerate().filter(|(_, object)| !is_leaf(object));
            let nested = nested.map(|(at, object)| Some((at, inner(object)?))).collect::<Option<_>>()?;
            Some(Contents { nested, objects: objects.into_iter().map(Bound::unbind).collect() })
        };
        if is_leaf(value) {
            Some(Self::Leaf(value.clone().unbind()))
        } else if depth > DEEPEST {
            None
        } else if let Ok(dict) = value.cast_exact::<PyDict>() {
            let mut objects = Vec::with_capacity(2 * dict.len());
            dict.iter().for_each(|(key, value)| objects.extend([key, value]));
            Some(Self::Dict(dict.clone().unbind(), contents(objects)?))
        } else if let Ok(list) = value.cast_exact::<PyList>() {
            contents(list.iter().collect()).map(Self::List)
        } else {
            let class = classes.models.iter().find(|class| class.as_ptr() == value.get_type_ptr().cast())?;
            let slot = |name| cpython::object_getattr(value, name).ok();
            slot(names::pydantic_private(py))?.is_none().then_some(())?;
            Some(Self::Model(Box::new(Model {
                class: class.clone_ref(py),
                fields: inner(cpython::instance_dict(value).ok()?.as_any())?,
                extra: inner(&slot(names::pydantic_extra(py))?)?,
                fields_set: slot(names::pydantic_fields_set(py))?.cast_into_exact().ok()?.unbind(),
            })))
        }
    }

    /// Whether the value is exactly what the stored bytes decode to.
    pub fn matches(&self, value: &Bound<'_, PyAny>) -> bool {
        match self {
            Self::Leaf(leaf) => is_same_leaf(value, leaf),
            Self::Dict(_, own) => value.cast_exact().is_ok_and(|dict| {
                cpython::dict_matches(dict, &own.objects, |item, at| own.matches(&item, at))
            }),
            Self::List(own) => value.cast_exact().is_ok_and(|list| {
                cpython::list_matches(list, &own.objects, |item, at| own.matches(&item, at))
            }),
            Self::Model(model) => {
                model.class.as_ptr() == value.get_type_ptr().cast()
                    && cpython::instance_dict(value).is_ok_and(|fields| model.fields.matches(&fields))
                    && cpython::object_getattr(value, names::pydantic_extra(value.py()))
                        .is_ok_and(|extra| model.extra.matches(&extra))
            }
        }
    }

    /// The same form, with what `leaf` gives for each key and leaf in turn. None for a model with extra fields.
    /// A copy would still have the old keys, so change those only in order to call `matches`.
    pub fn refilled(
        &self,
        py: Python<'_>,
        leaf: &mut dyn FnMut(&Py<PyAny>) -> Option<Py<PyAny>>,
    ) -> Option<Self> {
        Some(match self {
            Self::Leaf(old) => Self::Leaf(leaf(old)?),
            Self::Dict(dict, own) => Self::Dict(dict.clone_ref(py), own.refilled(py, leaf)?),
            Self::List(own) => Self::List(own.refilled(py, leaf)?),
            Self::Model(model) => Self::Model(Box::new(Model {
                class: model.class.clone_ref(py),
                fields: model.fields.refilled(py, leaf)?,
                extra: model.extra.refilled(py, &mut |_: &Py<PyAny>| None)?,
                fields_set: model.fields_set.clone_ref(py),
            })),
        })
    }

    /// New objects that share only what cannot change.
    pub fn copy<'py>(&self, py: Python<'py>, classes: &Classes) -> Object<'py> {
        Ok(match self {
            Self::Leaf(leaf) => leaf.bind(py).clone(),
            Self::Dict(_, own) if own.objects.is_empty() => PyDict::new(py).into_any(),
            Self::Dict(dict, own) => {
                let copy = dict.bind(py).copy()?;
                for (at, template) in &own.nested {
                    copy.set_item(&own.objects[at & !1], template.copy(py, classes)?)?;
                }
                copy.into_any()
            }
            Self::List(own) => {
                let copy = PyList::new(py, own.objects.iter())?;
                own.nested
                    .iter()
                    .try_for_each(|(at, template)| copy.set_item(*at, template.copy(py, classes)?))?;
                copy.into_any()
            }
            Self::Model(model) => {
                let instance = classes.new.bind(py).call1((&model.class,))?;
                let set = |name, value: Bound<'py, PyAny>| cpython::object_setattr(&instance, name, &value);
                set(names::dict(py), model.fields.copy(py, classes)?)?;
                set(names::pydantic_extra(py), model.extra.copy(py, classes)?)?;
                set(names::pydantic_fields_set(py), copy_names(model.fields_set.bind(py))?)?;
                set(names::pydantic_private(py), py.None().into_bound(py))?;
                instance
            }
        })
    }
}

impl Contents {
    fn refilled(
        &self,
        py: Python<'_>,
        leaf: &mut dyn FnMut(&Py<PyAny>) -> Option<Py<PyAny>>,
    ) -> Option<Self> {
        let mut objects: Box<[_]> = self.objects.iter().map(|object| object.clone_ref(py)).collect();
        let (mut old, mut nested) = (self.nested.iter().peekable(), Vec::new());
        for (at, object) in objects.iter_mut().enumerate() {
            let template = match old.next_if(|(own, _)| *own == at) {
                Some((_, template)) => template.refilled(py, leaf)?,
                None => Template::Leaf(leaf(object)?),
            };
            match &template {
                Template::Leaf(new) if new.is(&*object) => continue,
                Template::Leaf(new) => *object = new.clone_ref(py),
                _ => {}
            }
            nested.push((at, template));
        }
        Some(Self { objects, nested: nested.into() })
    }

    /// For an item that is another object than the template has at this position.
    fn matches(&self, item: &Bound<'_, PyAny>, at: usize) -> bool {
        match self.nested.binary_search_by_key(&at, |(own, _)| *own) {
            Ok(found) => self.nested[found].1.matches(item),
            Err(_) => is_same_leaf(item, &self.objects[at]),
        }
    }
}
