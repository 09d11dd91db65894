//! The few calls into CPython's stable ABI that PyO3 does not offer, or offers with a reference count per
//! item. Every function here is safe for any argument.
//!
//! The module declares that it needs the GIL, so nothing else touches an object between two of these calls.
#![allow(unsafe_code)]

use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyList, PyString};

/// A reference to the item, unless it is the expected object. That one's memory is not touched, which is
/// where most of a comparison's time would go.
///
/// # Safety
/// `item` must point to a live object.
#[inline]
unsafe fn unless_expected<'py>(
    py: Python<'py>,
    item: *mut ffi::PyObject,
    expected: &Py<PyAny>,
) -> Option<Bound<'py, PyAny>> {
    // SAFETY: the caller vouches for the item.
    (expected.as_ptr() != item).then(|| unsafe { Bound::from_borrowed_ptr(py, item) })
}

/// Whether the dict's keys and values, by turns, are the expected objects or else satisfy `matches`, which is
/// also told their position.
#[inline]
pub fn dict_matches<'py>(
    dict: &Bound<'py, PyDict>,
    expected: &[Py<PyAny>],
    mut matches: impl FnMut(Bound<'py, PyAny>, usize) -> bool,
) -> bool {
    let (py, mut position, mut key, mut value) = (dict.py(), 0, null_mut(), null_mut());
    2 * dict.len() == expected.len()
        && expected.as_chunks().0.iter().enumerate().all(|(entry, [expected_key, expected_value])| {
            // SAFETY: `PyDict_Next` checks `position` against the dict's present size, so it stays in bounds
            // even if `matches` has changed the dict. No Python code runs before both references are taken.
            let (key, value) = unsafe {
                if ffi::PyDict_Next(dict.as_ptr(), &mut position, &mut key, &mut value) == 0 {
                    return false;
                }
                (unless_expected(py, key, expected_key), unless_expected(py, value, expected_value))
            };
            key.is_none_or(|key| matches(key, 2 * entry))
                && value.is_none_or(|value| matches(value, 2 * entry + 1))
        })
}

/// Whether the list's elements are the expected objects or else satisfy `matches`, which is
/// also told their position.
#[inline]
pub fn list_matches<'py>(
    list: &Bound<'py, PyList>,
    expected: &[Py<PyAny>],
    mut matches: impl FnMut(Bound<'py, PyAny>, usize) -> bool,
) -> bool {
    list.len() == expected.len()
        && expected.iter().enumerate().all(|(index, expected)| {
            // SAFETY: `PyList_GetItem` checks the index, and the list keeps the element alive meanwhile.
            let element = unsafe {
                Borrowed::from_ptr_or_err(
                    list.py(),
                    ffi::PyList_GetItem(list.as_ptr(), index as ffi::Py_ssize_t),
                )
                .map(|element| unless_expected(list.py(), element.as_ptr(), expected))
            };
            element.is_ok_and(|element| element.is_none_or(|element| matches(element, index)))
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

/// `object.__getattribute__`, which passes by the class's own hooks.
#[inline]
pub fn object_getattr<'py>(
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

/// `object.__setattr__`, which passes by the class's own.
pub fn object_setattr(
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

/// Holds off the cyclic collector, which would otherwise search a growing result many times for cycles
/// that JSON cannot have.
pub struct CollectorPause<'py> {
    was_on: bool,
    py: Python<'py>,
}

/// Whether the collector is off because of a pause, and not by the program's wish.
static IS_PAUSED: AtomicBool = AtomicBool::new(false);

impl<'py> CollectorPause<'py> {
    pub fn new(py: Python<'py>) -> Self {
        // SAFETY: the thread holds the GIL.
        let was_on = unsafe { ffi::PyGC_Disable() } != 0;
        IS_PAUSED.fetch_or(was_on, Ordering::Relaxed);
        Self { was_on, py }
    }

    /// Ends any thread's pause. Python code that runs during one lets other threads run, and fork.
    pub fn end(_attached: Python<'_>) {
        if IS_PAUSED.swap(false, Ordering::Relaxed) {
            // SAFETY: the thread holds the GIL.
            unsafe { ffi::PyGC_Enable() };
        }
    }
}

impl Drop for CollectorPause<'_> {
    fn drop(&mut self) {
        if self.was_on {
            Self::end(self.py);
        }
    }
}

/// Asks the processor to start loading this address, which need not be valid.
#[inline]
fn prefetch(address: usize) {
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

/// Prefetches the start of an object, which may span two cache lines.
#[inline]
pub fn prefetch_object(object: &Py<PyAny>) {
    [0, 32].into_iter().for_each(|offset| prefetch(object.as_ptr().addr() + offset));
}

/// Prefetches all of a value's own memory.
#[inline]
pub fn prefetch_all<T: ?Sized>(value: &T) {
    prefetch_bytes(std::ptr::from_ref(value).addr(), size_of_val(value));
}

/// Prefetches up to 4 KiB, which need not be valid.
#[inline]
pub fn prefetch_bytes(start: usize, len: usize) {
    (start & !63..start.saturating_add(len)).step_by(64).take(64).for_each(prefetch);
}

/// A guess, good only for prefetching, at where a dict or a list keeps its items. No ABI promises it, but in
/// every CPython so far it is the object's last word but one. For anything else it is 0.
pub fn likely_items_address(object: &Bound<'_, PyAny>) -> usize {
    static SIZES: [PyOnceLock<usize>; 2] = [const { PyOnceLock::new() }; 2];
    let kinds = [object.is_exact_instance_of::<PyDict>(), object.is_exact_instance_of::<PyList>()];
    let Some(kind) = kinds.iter().position(|&is_kind| is_kind) else { return 0 };
    let of_type = || object.get_type().getattr("__basicsize__").and_then(|size| size.extract()).unwrap_or(0);
    let word = (SIZES[kind].get_or_init(object.py(), of_type) / size_of::<usize>()).checked_sub(2);
    // SAFETY: the object is live, and has at least its type's `__basicsize__` bytes.
    word.map_or(0, |word| unsafe { object.as_ptr().cast::<usize>().add(word).read() })
}

/// How many references an object has.
pub fn references(object: &Bound<'_, PyAny>) -> isize {
    // SAFETY: `Bound` has a live object, and shows that the GIL is held.
    unsafe { pyo3::ffi::Py_REFCNT(object.as_ptr()) }
}
