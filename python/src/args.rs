//! Arguments on their way to the engine.

use std::ops::Deref;
use std::time::Duration;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyTuple};
use turntree::{Message, Partition, Selection, Text, Timestamp, limits};

use crate::encode;
use crate::errors::OrRaise;
use crate::order::Scope;

/// A pair of strings, an object with `chat_id` and `scope`, or a dict that `partitions` gave.
pub struct PartitionArg(pub Partition);

impl FromPyObject<'_, '_> for PartitionArg {
    type Error = PyErr;

    fn extract(given: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (mut named, keys) = (true, ["chat_id", "scope"]);
        let [chat_id, scope] = if given.is_instance_of::<PyTuple>() || given.is_instance_of::<PyList>() {
            [0, 1].map(|at| given.get_item(at).ok().filter(|_| given.len().is_ok_and(|len| len == 2)))
        } else if let Ok(dict) = given.cast::<PyDict>() {
            named = dict.get_item("named")?.map_or(Ok(true), |named| named.is_truthy())?;
            keys.map(|key| given.get_item(key).ok())
        } else {
            keys.map(|key| given.getattr(key).ok())
        };
        let name = |name: Option<Bound<'_, PyAny>>| match name.as_ref().map(Bound::cast::<PyString>) {
            Some(Ok(name)) => encode::text(name),
            _ => Err(PyTypeError::new_err("a partition is two strings: (chat_id, scope)")),
        };
        let (chat_id, scope) = (name(chat_id)?, name(scope)?);
        Ok(Self(if named { Partition::new(chat_id, scope) } else { Partition::unnamed(chat_id, scope) }))
    }
}

impl Deref for PartitionArg {
    type Target = Partition;

    fn deref(&self) -> &Partition {
        &self.0
    }
}

/// An id to look for. One with half a surrogate pair names nothing, since none can be stored.
pub struct Id(Option<String>);

impl FromPyObject<'_, '_> for Id {
    type Error = PyErr;

    fn extract(given: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(Self(given.cast::<PyString>()?.to_str().ok().map(str::to_owned)))
    }
}

impl Id {
    pub fn possible(&self) -> Option<&str> {
        self.0.as_deref()
    }

    pub fn scope(&self, partition: &Partition) -> Scope {
        Scope::conversation(partition, self.possible().unwrap_or_default())
    }

    /// For a call that needs the conversation to exist.
    pub fn required(&self) -> turntree::Result<&str> {
        self.possible().ok_or_else(|| turntree::Error::ConversationNotFound { id: "\u{fffd}".to_owned() })
    }
}

/// A number of seconds.
pub struct Timeout(pub Duration);

impl Timeout {
    pub const DEFAULT: Self = Self(Duration::from_secs(30));
}

impl FromPyObject<'_, '_> for Timeout {
    type Error = PyErr;

    fn extract(given: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Duration::try_from_secs_f64(given.extract()?).map(Self).map_err(|_| {
            PyValueError::new_err("timeout must be a finite number of seconds, and not negative")
        })
    }
}

/// Any string.
pub struct TextArg(pub Text);

impl FromPyObject<'_, '_> for TextArg {
    type Error = PyErr;

    fn extract(given: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        encode::text(&*given.cast()?).map(Self)
    }
}

/// A datetime, or ISO 8601 text.
pub struct TimeArg(pub Timestamp);

impl FromPyObject<'_, '_> for TimeArg {
    type Error = PyErr;

    fn extract(given: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let text = encode::json(&given, "the time")?.as_text();
        let text = text.ok_or_else(|| PyTypeError::new_err("a time is a datetime, or ISO 8601 text"))?;
        text.to_string_lossy().parse().map(Self).or_raise(given.py())
    }
}

/// A message, or a string that stands for one: plain among plain ones, and otherwise of markdown.
pub fn message(given: &Bound<'_, PyAny>, name: &str, from_user: bool) -> PyResult<Message> {
    match given.cast::<PyString>() {
        Ok(text) if from_user => encode::text(text).map(|text| Message::user(text).or_plain()),
        Ok(text) => encode::text(text).map(|text| Message::assistant(text).or_plain()),
        Err(_) => Message::new(encode::json(given, name)?).or_raise(given.py()),
    }
}

/// An assistant's messages: a list of them, or one.
pub fn response(given: &Bound<'_, PyAny>) -> PyResult<Vec<Message>> {
    let all = if given.is_instance_of::<PyList>() || given.is_instance_of::<PyTuple>() {
        given.extract()?
    } else {
        vec![given.clone()]
    };
    let mut bytes = 0;
    let convert = |one| {
        let message = message(one, "a message", false)?;
        bytes += message.json().as_str().len();
        encode::check_size(given.py(), "the size of an exchange in bytes", bytes, limits::NODE_BYTES)
            .map(|()| message)
    };
    all.iter().map(convert).collect()
}

pub fn selection(partition: Option<PartitionArg>, id: Option<String>) -> Selection {
    Selection { id, ..partition.map(|partition| Selection::from(&partition.0)).unwrap_or_default() }
}
