//! Python objects to JSON.

use std::borrow::Cow;
use std::fmt::Write;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyDateTime, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use turntree::{Error, Json, Text, limits};

use crate::errors::{OrRaise, exception, guarded};
use crate::{models, names};

/// `turntree._values`, which handles the rare values that are simpler to handle in Python.
pub fn rare(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(MODULE.get_or_try_init(py, || py.import("turntree._values").map(Bound::unbind))?.bind(py))
}

/// Refuses what the engine would, before a copy of it takes memory.
pub fn check_size(py: Python<'_>, what: &'static str, size: usize, limit: usize) -> PyResult<()> {
    if size > limit { Err(Error::TooLarge { what, limit }).or_raise(py) } else { Ok(()) }
}

/// Any string, half a surrogate pair included.
pub fn text(string: &Bound<'_, PyString>) -> PyResult<Text> {
    check_size(string.py(), "the length of a string", string.len()?, limits::NODE_BYTES)?;
    if let Ok(whole) = string.to_str() {
        return Ok(whole.into());
    }
    let py = string.py();
    let quoted = py.import("json")?.call_method1("dumps", (string,))?;
    Ok(Json::parse(quoted.extract()?).or_raise(py)?.as_text().unwrap_or_default())
}

/// An id, which unlike other text may not have half a surrogate pair.
pub fn id<'a>(id: &'a Bound<'_, PyString>) -> PyResult<&'a str> {
    id.to_str().map_err(|_| {
        exception(id.py(), "InvalidRecordError", format!("the id {id:?} has half a surrogate pair"))
    })
}

/// JSON text as UTF-8. `json.dumps` can leave half a surrogate pair unescaped, and here it gets its escape.
pub fn json_text<'a>(text: &'a Bound<'_, PyString>) -> PyResult<Cow<'a, str>> {
    text.to_str().map(Cow::Borrowed).or_else(|_| {
        let escaped = text.call_method1("encode", ("utf-8", "backslashreplace"))?.call_method0("decode")?;
        escaped.extract().map(Cow::Owned)
    })
}

/// The JSON form of a value that one node has to hold. An error calls the value `name`.
pub fn json(value: &Bound<'_, PyAny>, name: &str) -> PyResult<Json> {
    json_within(value, 0, &|| name.to_owned())
}

/// The same, for a value that lies `depth` containers deep in a record.
pub fn json_within(value: &Bound<'_, PyAny>, depth: usize, name: &dyn Fn() -> String) -> PyResult<Json> {
    encode(value, depth, limits::NODE_BYTES, name)
}

/// The same, for a value that may be as large as a whole conversation.
pub fn whole(value: &Bound<'_, PyAny>, name: &str) -> PyResult<Json> {
    encode(value, 0, limits::RECORD_BYTES, &|| name.to_owned())
}

fn encode(value: &Bound<'_, PyAny>, depth: usize, limit: usize, name: &dyn Fn() -> String) -> PyResult<Json> {
    let py = value.py();
    let mut encoder = Encoder { out: String::with_capacity(4096), open: Vec::new(), depth, limit, name };
    guarded(py, || {
        let mut next = Some(value.clone());
        while let Some(value) = next {
            encoder.value(&value)?;
            next = encoder.advance(py)?;
        }
        Json::parse(&encoder.out).or_raise(py)
    })
}

/// A container that is partly written.
struct Open<'py> {
    /// What the caller gave, by which a cycle is recognised.
    source: Bound<'py, PyAny>,
    /// A dict's keys. They and the values are copied out, because converting one value can run Python code.
    keys: Option<Vec<Bound<'py, PyAny>>>,
    values: Vec<Bound<'py, PyAny>>,
    started: usize,
}

struct Encoder<'a, 'py> {
    out: String,
    open: Vec<Open<'py>>,
    depth: usize,
    limit: usize,
    name: &'a dyn Fn() -> String,
}

impl<'py> Encoder<'_, 'py> {
    /// Writes a scalar, or opens a container.
    fn value(&mut self, source: &Bound<'py, PyAny>) -> PyResult<()> {
        if self.built_in(source, source)? {
            return Ok(());
        }
        if let Ok(time) = source.cast_exact::<PyDateTime>() {
            let written = time.call_method0(names::isoformat(time.py()))?;
            let written: &str = written.extract()?;
            let (local, zone) = written.strip_suffix("+00:00").map_or((written, ""), |local| (local, "Z"));
            self.out.extend(["\"", local, zone, "\""]);
            return Ok(());
        }
        let plain = match models::fields(source)? {
            Some(fields) => fields.into_any(),
            None => self.convert(names::plain(source.py()), source)?,
        };
        if self.built_in(&plain, source)? { Ok(()) } else { Err(self.unserializable(source)) }
    }

    /// False if `value` is not exactly of one of JSON's types.
    fn built_in(&mut self, value: &Bound<'py, PyAny>, source: &Bound<'py, PyAny>) -> PyResult<bool> {
        if let Ok(string) = value.cast_exact::<PyString>() {
            self.string(string)?;
        } else if value.is_none() {
            self.out.push_str("null");
        } else if let Ok(dict) = value.cast_exact::<PyDict>() {
            let (keys, values) = dict.iter().unzip();
            self.enter(source, Some(keys), values)?;
        } else if let Ok(list) = value.cast_exact::<PyList>() {
            self.enter(source, None, list.iter().collect())?;
        } else if let Ok(tuple) = value.cast_exact::<PyTuple>() {
            self.enter(source, None, tuple.iter().collect())?;
        } else if let Ok(flag) = value.cast_exact::<PyBool>() {
            self.out.push_str(if flag.is_true() { "true" } else { "false" });
        } else if value.is_exact_instance_of::<PyInt>() {
            match value.extract::<i64>() {
                Ok(small) => _ = write!(self.out, "{small}"),
                Err(_) => self.out.push_str(rare(value.py())?.call_method1("digits", (value,))?.extract()?),
            }
        } else if let Ok(float) = value.cast_exact::<PyFloat>() {
            let written = float.repr()?;
            self.out.push_str(if float.value().is_finite() { written.to_str()? } else { "null" });
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn string(&mut self, string: &Bound<'py, PyString>) -> PyResult<()> {
        let text = text(string)?;
        self.make_room(string.py(), text.escaped().len())?;
        self.out.extend(["\"", text.escaped(), "\""]);
        Ok(())
    }

    /// Fails, where growing the text would abort, if `bytes` and some punctuation do not fit.
    #[inline]
    fn make_room(&mut self, py: Python<'py>, bytes: usize) -> PyResult<()> {
        let reason = if self.out.len() + bytes > self.limit {
            format!("is past the limit of {} bytes of JSON", self.limit)
        } else if self.out.try_reserve(bytes + 2 * limits::NESTING).is_err() {
            "makes the JSON too large for the memory that is free".to_owned()
        } else {
            return Ok(());
        };
        Err(self.error(py, "TooLargeError", &reason))
    }

    fn enter(
        &mut self,
        source: &Bound<'py, PyAny>,
        keys: Option<Vec<Bound<'py, PyAny>>>,
        values: Vec<Bound<'py, PyAny>>,
    ) -> PyResult<()> {
        let py = source.py();
        if self.open.iter().any(|outer| outer.source.is(source)) {
            return Err(self.error(py, "InvalidRecordError", "contains itself, which JSON cannot"));
        }
        if self.depth + self.open.len() >= limits::NESTING {
            let reason = format!("is nested more than {} levels deep", limits::NESTING);
            return Err(self.error(py, "TooLargeError", &reason));
        }
        self.out.push(if keys.is_some() { '{' } else { '[' });
        self.open.push(Open { source: source.clone(), keys, values, started: 0 });
        Ok(())
    }

    /// Closes the containers that are complete, and writes whatever comes before the next value.
    fn advance(&mut self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.make_room(py, 0)?;
        while let Some(open) = self.open.last_mut() {
            let Some(value) = open.values.get(open.started).cloned() else {
                self.out.push(if open.keys.is_some() { '}' } else { ']' });
                self.open.pop();
                continue;
            };
            if open.started > 0 {
                self.out.push(',');
            }
            let key = open.keys.as_ref().and_then(|keys| keys.get(open.started)).cloned();
            open.started += 1;
            if let Some(key) = key {
                match key.cast::<PyString>() {
                    Ok(key) => self.string(key)?,
                    Err(_) => self.string(self.convert(names::key(py), &key)?.cast()?)?,
                }
                self.out.push(':');
            }
            return Ok(Some(value));
        }
        Ok(None)
    }

    fn convert(&self, how: &Bound<'py, PyString>, value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let py = value.py();
        rare(py)?.call_method1(how, (value,)).map_err(|cause| {
            if !cause.is_instance_of::<PyException>(py) {
                return cause;
            }
            let error = self.unserializable(value);
            error.set_cause(py, Some(cause));
            error
        })
    }

    fn unserializable(&self, value: &Bound<'py, PyAny>) -> PyErr {
        let class = value.get_type().name().map(|name| name.to_string()).unwrap_or_default();
        let reason = format!("is of type {class}, which has no JSON form; convert it before saving");
        self.error(value.py(), "UnserializableError", &reason)
    }

    /// An error about the value being written, which it names as Python would subscript it.
    fn error(&self, py: Python<'py>, class: &str, reason: &str) -> PyErr {
        const SHOWN_STEPS: usize = 16;
        let mut place = (self.name)();
        for open in self.open.iter().take(SHOWN_STEPS) {
            let at = open.started.saturating_sub(1);
            let key = open.keys.as_ref().and_then(|keys| keys.get(at)?.repr().ok());
            _ = write!(place, "[{:.80}]", key.map_or_else(|| at.to_string(), |key| key.to_string()));
        }
        let more = if self.open.len() > SHOWN_STEPS { "..." } else { "" };
        exception(py, class, format!("{place}{more} {reason}"))
    }
}
