//! JSON to Python objects.

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString};
use turntree::json::{Escaped, Token};
use turntree::{Json, Text};

use crate::cpython::CollectorPause;
use crate::encode::rare;
use crate::errors::guarded;

/// What `json.loads` would give.
pub fn value<'py>(py: Python<'py>, json: &Json) -> PyResult<Bound<'py, PyAny>> {
    guarded(py, || Decoder::new(py).value(json))
}

/// A list of these values.
pub fn list<'py>(py: Python<'py>, values: &[impl AsRef<Json>]) -> PyResult<Bound<'py, PyList>> {
    guarded(py, || Decoder::new(py).list(values))
}

/// Any string, half a surrogate pair included.
pub fn text<'py>(py: Python<'py>, text: &Text) -> PyResult<Bound<'py, PyAny>> {
    string(py, text.as_escaped())
}

fn string<'py>(py: Python<'py>, escaped: Escaped<'_>) -> PyResult<Bound<'py, PyAny>> {
    if let Some(whole) = escaped.to_str() {
        return Ok(PyString::new(py, &whole).into_any());
    }
    let units: Vec<u8> = escaped.to_utf16().into_iter().flat_map(u16::to_le_bytes).collect();
    PyBytes::new(py, &units).call_method1("decode", ("utf-16-le", "surrogatepass"))
}

fn number<'py>(py: Python<'py>, written: &str) -> PyResult<Bound<'py, PyAny>> {
    if let Ok(small) = written.parse::<i64>() {
        Ok(PyInt::new(py, small).into_any())
    } else if written.contains(['.', 'e', 'E']) {
        Ok(PyFloat::new(py, written.parse()?).into_any())
    } else {
        rare(py)?.call_method1("integer", (written,))
    }
}

enum Open<'py> {
    /// With the key whose value comes next.
    Dict(Bound<'py, PyDict>, Option<Bound<'py, PyAny>>),
    /// With the place in `elements` of its first element.
    List(usize),
}

const RECENT_BITS: u32 = 9;

/// Builds the objects of one result.
pub struct Decoder<'a, 'py> {
    py: Python<'py>,
    /// Keys and short words recur all the time, and a message's text recurs in its turn. One object serves
    /// each, and keeps its hash.
    recent: Vec<Option<(Escaped<'a>, Bound<'py, PyAny>)>>,
    open: Vec<Open<'py>>,
    elements: Vec<Bound<'py, PyAny>>,
    _pause: CollectorPause<'py>,
}

impl<'a, 'py> Decoder<'a, 'py> {
    pub fn new(py: Python<'py>) -> Self {
        let recent = vec![None; 1 << RECENT_BITS];
        Self { py, recent, open: Vec::new(), elements: Vec::new(), _pause: CollectorPause::new(py) }
    }

    pub fn list(&mut self, values: &'a [impl AsRef<Json>]) -> PyResult<Bound<'py, PyList>> {
        let values = values.iter().map(|json| self.value(json.as_ref())).collect::<PyResult<Vec<_>>>()?;
        PyList::new(self.py, values)
    }

    pub fn value(&mut self, json: &'a Json) -> PyResult<Bound<'py, PyAny>> {
        let py = self.py;
        for token in json.tokens() {
            let value = match token {
                Token::Object => {
                    self.open.push(Open::Dict(PyDict::new(py), None));
                    continue;
                }
                Token::Array => {
                    self.open.push(Open::List(self.elements.len()));
                    continue;
                }
                Token::Key(key) => {
                    let key = self.string(key)?;
                    if let Some(Open::Dict(_, next)) = self.open.last_mut() {
                        *next = Some(key);
                    }
                    continue;
                }
                Token::End => match self.open.pop() {
                    Some(Open::Dict(dict, _)) => dict.into_any(),
                    Some(Open::List(first)) => PyList::new(py, self.elements.drain(first..))?.into_any(),
                    None => break,
                },
                Token::String(string) => self.string(string)?,
                Token::Number(written) => number(py, written)?,
                Token::Bool(flag) => PyBool::new(py, flag).to_owned().into_any(),
                Token::Null => py.None().into_bound(py),
            };
            match self.open.last_mut() {
                Some(Open::Dict(dict, key)) => dict.set_item(key.take(), value)?,
                Some(Open::List(_)) => self.elements.push(value),
                None => return Ok(value),
            }
        }
        Ok(py.None().into_bound(py))
    }

    #[inline]
    fn string(&mut self, escaped: Escaped<'a>) -> PyResult<Bound<'py, PyAny>> {
        let slot = &mut self.recent[slot(escaped.raw().as_bytes())];
        match slot {
            Some((known, object)) if *known == escaped => Ok(object.clone()),
            _ => Ok(slot.insert((escaped, string(self.py, escaped)?)).1.clone()),
        }
    }
}

/// A hash of a string's length and ends. A collision only costs a second object.
#[inline]
fn slot(bytes: &[u8]) -> usize {
    let ends = match (bytes.first_chunk(), bytes.last_chunk()) {
        (Some(first), Some(last)) => {
            u64::from(u32::from_le_bytes(*first)) << 32 | u64::from(u32::from_le_bytes(*last))
        }
        _ => bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    ((ends ^ bytes.len() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RECENT_BITS)) as usize
}
