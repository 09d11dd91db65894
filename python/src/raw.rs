//! The few calls into CPython that PyO3 does not offer, or offers with a reference count per item.
//!
//! The module declares that it needs the GIL, so nothing else touches an object between two of these calls.
#![allow(unsafe_code)]

use std::ptr::null_mut;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyType};

/// An item of a container, known by its address until someone needs the object.
pub struct Item<'a, 'py>(Borrowed<'a, 'py, PyAny>);

impl<'py> Item<'_, 'py> {
    /// Whether this is that very object. It does not touch the object's memory.
    #[inline]
    pub fn is(&self, other: &Py<PyAny>) -> bool {
        self.0.as_ptr() == other.as_ptr()
    }

    /// Where a key most likely keeps its hash, which iterating over its dict reads. None for one that so many
    /// dicts share that the processor has it at hand. It serves only as a hint for [`prefetch`].
    #[inline]
    pub fn rare_hash_address(&self) -> Option<usize> {
        // SAFETY: the item is live.
        let is_rare = unsafe { ffi::Py_REFCNT(self.0.as_ptr()) } < 64;
        is_rare.then(|| self.0.as_ptr().addr() + 3 * size_of::<usize>())
    }

    /// Takes a reference of one's own. Do so before running any Python code, which could free the item.
    #[inline]
    pub fn own(self) -> Bound<'py, PyAny> {
        self.0.to_owned()
    }
}

/// Shows each key and then its value to `visit`, for as long as it returns true.
#[inline]
pub fn all_in_dict<'py>(
    dict: &Bound<'py, PyDict>,
    mut visit: impl FnMut(Item<'_, 'py>, Item<'_, 'py>) -> bool,
) -> bool {
    let (mut position, mut key, mut value) = (0, null_mut(), null_mut());
    // SAFETY: `dict` is a live dict. `PyDict_Next` checks `position` against its present size, so it stays
    // in bounds even if `visit` changes the dict.
    while unsafe { ffi::PyDict_Next(dict.as_ptr(), &mut position, &mut key, &mut value) } != 0 {
        // SAFETY: both are non-null, and the dict keeps them alive until Python code next runs.
        let (key, value) =
            unsafe { (Borrowed::from_ptr(dict.py(), key), Borrowed::from_ptr(dict.py(), value)) };
        if !visit(Item(key), Item(value)) {
            return false;
        }
    }
    true
}

/// Shows the first `len` elements to `visit`, for as long as it returns true. False if there are fewer.
#[inline]
pub fn all_in_list<'py>(
    list: &Bound<'py, PyList>,
    len: usize,
    mut visit: impl FnMut(Item<'_, 'py>) -> bool,
) -> bool {
    (0..len).all(|index| {
        // SAFETY: `list` is a live list, `PyList_GetItem` checks the index, and the list keeps the element
        // alive until Python code next runs.
        let element = unsafe {
            Borrowed::from_ptr_or_err(list.py(), ffi::PyList_GetItem(list.as_ptr(), index as ffi::Py_ssize_t))
        };
        element.is_ok_and(|element| visit(Item(element)))
    })
}

/// An object's `__dict__`, without the search for an attribute.
#[inline]
pub fn instance_dict<'py>(object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyDict>> {
    // SAFETY: `object` is live, and the call returns a new reference or sets an exception.
    let dict = unsafe {
        Bound::from_owned_ptr_or_err(object.py(), ffi::PyObject_GenericGetDict(object.as_ptr(), null_mut()))
    };
    Ok(dict?.cast_into()?)
}

/// `object.__setattr__`, which passes by the class's own.
pub fn set_plainly(
    object: &Bound<'_, PyAny>,
    name: &Bound<'_, PyString>,
    value: &Bound<'_, PyAny>,
) -> PyResult<()> {
    // SAFETY: all three are live, and the call takes references of its own.
    match unsafe { ffi::PyObject_GenericSetAttr(object.as_ptr(), name.as_ptr(), value.as_ptr()) } {
        0 => Ok(()),
        _ => Err(PyErr::fetch(object.py())),
    }
}

/// `object.__new__(class)`, for a class written in Python whose only built-in base is `object`.
pub fn blank_instance<'py>(class: &Bound<'py, PyType>) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: `class` is a live type. Zeroed memory is a valid instance of such a class, and the call
    // returns a new reference or sets an exception.
    unsafe { Bound::from_owned_ptr_or_err(class.py(), ffi::PyType_GenericAlloc(class.as_type_ptr(), 0)) }
}

/// A set of the members of `members`.
pub fn new_set<'py>(members: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: `members` is live, and the call returns a new reference or sets an exception.
    unsafe { Bound::from_owned_ptr_or_err(members.py(), ffi::PySet_New(members.as_ptr())) }
}

/// Holds off the cyclic collector, which would otherwise search a growing result many times for cycles
/// that JSON cannot have.
pub struct CollectorPause<'py> {
    was_on: bool,
    _attached: Python<'py>,
}

impl<'py> CollectorPause<'py> {
    pub fn new(py: Python<'py>) -> Self {
        // SAFETY: the thread holds the GIL.
        Self { was_on: unsafe { ffi::PyGC_Disable() } != 0, _attached: py }
    }
}

impl Drop for CollectorPause<'_> {
    fn drop(&mut self) {
        if self.was_on {
            // SAFETY: the thread holds the GIL for as long as `'py` lasts.
            unsafe { ffi::PyGC_Enable() };
        }
    }
}

/// `object.__getattribute__`, which passes by the class's own hooks.
#[inline]
pub fn get_plainly<'py>(
    object: &Bound<'py, PyAny>,
    name: &Bound<'py, PyString>,
) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: both are live, and the call returns a new reference or sets an exception.
    unsafe {
        Bound::from_owned_ptr_or_err(
            object.py(),
            ffi::PyObject_GenericGetAttr(object.as_ptr(), name.as_ptr()),
        )
    }
}

/// Where CPython most likely keeps a dict's entries. It serves only as a hint for [`prefetch`].
pub fn entries_address(dict: &Bound<'_, PyDict>) -> usize {
    // SAFETY: a dict is at least five words long, in every version and build.
    unsafe { dict.as_ptr().cast::<usize>().add(4).read() }
}

/// The same for a list's elements.
pub fn elements_address(list: &Bound<'_, PyList>) -> usize {
    // SAFETY: a list is at least four words long, in every version and build.
    unsafe { list.as_ptr().cast::<usize>().add(3).read() }
}

/// Asks the processor to start loading this address, which need not be valid.
#[inline]
pub fn prefetch(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and changes nothing that a program can see.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address as *const i8, std::arch::x86_64::_MM_HINT_T0);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Prefetches all of a value's own memory.
#[inline]
pub fn prefetch_all<T: ?Sized>(value: &T) {
    cache_lines(std::ptr::from_ref(value).addr(), size_of_val(value)).take(64).for_each(prefetch);
}

/// The cache lines that hold these bytes.
pub fn cache_lines(start: usize, len: usize) -> impl Iterator<Item = usize> {
    (start & !63..start.saturating_add(len)).step_by(64)
}
