//! The core: commits of several edits, and state under any key.

use pyo3::conversion::FromPyObjectOwned;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList};
use turntree::{Conversation, Edit, Error, Exchange, Mode, NodeId, StateEntry, TaggedBytes, Text, Timestamp};

use super::Store;
use crate::answer::{Answer, Object};
use crate::args::{self, Id, PartitionArg, TextArg, TimeArg};
use crate::errors::OrRaise;
use crate::{decode, encode};

#[pymethods]
impl Store {
    /// Make all these edits, or none. Returns the conversation's revision after them.
    ///
    /// Each is a dict whose `op` says what it does. `turntree.edits` describes them.
    #[pyo3(signature = (partition, id, edits, *, expect=None))]
    fn commit<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        edits: Vec<Bound<'py, PyDict>>,
        expect: Option<u64>,
    ) -> Object<'py> {
        let edits = edits.iter().map(edit).collect::<PyResult<Vec<_>>>()?;
        self.expecting(expect)
            .write(py, partition, id, move |store, partition, id| store.commit(partition, id, &edits))
    }

    /// Give the `kind` and `data` of the state under `key` at `at`, by default the active leaf.
    ///
    /// A list is joined from its last snapshot and the deltas since. None if the branch has no such state.
    #[pyo3(signature = (partition, id, key, at=None))]
    fn fold<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        key: TextArg,
        at: Option<String>,
    ) -> Object<'py> {
        self.read(py, partition, id, move |store, partition, id| {
            let found =
                store.read(partition, id, |conversation| Folded::of(conversation, at.as_deref(), &key.0))?;
            found.ok_or_else(|| Error::ConversationNotFound { id: id.to_owned() })
        })
    }
}

enum Folded {
    Json(StateEntry),
    Bytes(TaggedBytes),
}

impl Folded {
    fn of(conversation: &Conversation<'_>, at: Option<&str>, key: &Text) -> turntree::Result<Option<Self>> {
        match conversation.fold_bytes(at, key) {
            Err(Error::InvalidOperation { .. }) => Ok(conversation.fold(at, key)?.map(Self::Json)),
            bytes => Ok(bytes?.map(Self::Bytes)),
        }
    }
}

impl Answer for Folded {
    fn into_python(self, py: Python<'_>) -> Object<'_> {
        let (kind, data) = match &self {
            Self::Json(entry) => (&entry.kind, decode::value(py, &entry.data)?),
            Self::Bytes(bytes) => {
                let items =
                    PyList::new(py, bytes.items().map(|item| PyBytes::new(py, item)).collect::<Vec<_>>())?;
                (&bytes.tag, if bytes.is_list { items.into_any() } else { items.get_item(0)? })
            }
        };
        let folded = PyDict::new(py);
        folded.set_item("kind", decode::text(py, kind)?)?;
        folded.set_item("data", data).map(|()| folded.into_any())
    }
}

/// The keys of an edit that have not been read yet.
struct Keys<'py>(Bound<'py, PyDict>);

impl<'py> Keys<'py> {
    fn take(&self, key: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.0.get_item(key)?.map(|value| self.0.del_item(key).map(|()| value)).transpose()
    }

    fn optional<T: FromPyObjectOwned<'py>>(&self, key: &str) -> PyResult<Option<T>> {
        self.take(key)?
            .filter(|value| !value.is_none())
            .map(|value| value.extract().map_err(Into::into))
            .transpose()
    }

    fn required<T: FromPyObjectOwned<'py>>(&self, key: &str) -> PyResult<T> {
        let value =
            self.take(key)?.ok_or_else(|| PyTypeError::new_err(format!("an edit lacks its {key:?}")))?;
        value.extract().map_err(Into::into)
    }

    fn node(&self, key: &str) -> PyResult<NodeId> {
        self.required::<String>(key).map(|id| id.as_str().into())
    }

    fn word<T: std::str::FromStr<Err = Error>>(&self, key: &str, default: &str) -> PyResult<T> {
        self.optional::<String>(key)?.as_deref().unwrap_or(default).parse().or_raise(self.0.py())
    }
}

fn edit(given: &Bound<'_, PyDict>) -> PyResult<Edit> {
    let keys = Keys(given.copy()?);
    let op: String = keys.required("op")?;
    let edit = match op.as_str() {
        "create" => Edit::Create {
            title: keys.optional::<TextArg>("title")?.map_or(super::edit::NEW_TITLE.into(), |title| title.0),
            created_at: keys.optional::<TimeArg>("created_at")?.map(|time| time.0),
        },
        "rename" => Edit::Rename(keys.required::<TextArg>("title")?.0),
        "update" => Edit::Update(encode::json(&keys.required("metadata")?, "metadata")?),
        "add" => Edit::Add {
            node: keys.node("node")?,
            parent: keys.optional::<String>("parent")?.map(|id| id.as_str().into()),
            exchange: Box::new(exchange(&keys)?),
        },
        "move" => Edit::Move { node: keys.node("node")?, parent: keys.node("parent")? },
        "delete_branch" => Edit::DeleteBranch(keys.node("node")?),
        "delete_nodes" => Edit::DeleteNodes(
            keys.required::<Vec<String>>("nodes")?.iter().map(|id| id.as_str().into()).collect(),
        ),
        "set_status" => Edit::SetStatus {
            node: keys.node("node")?,
            status: keys.required::<String>("status")?.parse().or_raise(given.py())?,
            error: keys.optional("error")?.map(|error| encode::json(&error, "error")).transpose()?,
        },
        "add_message" => Edit::AddMessage {
            node: keys.node("node")?,
            message: args::message(&keys.required("message")?, "message", false)?,
        },
        "set_messages" => Edit::SetMessages {
            node: keys.node("node")?,
            messages: args::response(&keys.required("messages")?)?,
        },
        "set_state" => Edit::SetState {
            node: keys.node("node")?,
            key: keys.required::<TextArg>("key")?.0,
            entry: Some(entry(&keys)?),
        },
        "delete_state" => {
            Edit::SetState { node: keys.node("node")?, key: keys.required::<TextArg>("key")?.0, entry: None }
        }
        "select" => Edit::Select(keys.node("node")?),
        _ => return Err(PyValueError::new_err(format!("{op:?} is not an edit; see turntree.edits"))),
    };
    match keys.0.iter().next() {
        Some((key, _)) => Err(PyTypeError::new_err(format!("the edit {op:?} takes no {key:?}"))),
        None => Ok(edit),
    }
}

fn exchange(keys: &Keys<'_>) -> PyResult<Exchange> {
    let created_at = keys.optional::<TimeArg>("created_at")?.map_or_else(Timestamp::now, |time| time.0);
    let input = keys.optional("input")?.map(|input| args::message(&input, "input", true)).transpose()?;
    let messages =
        keys.optional("messages")?.map(|all| args::response(&all)).transpose()?.unwrap_or_default();
    Ok(Exchange { messages, ..Exchange::new(created_at, keys.word("status", "ok")?, input) })
}

fn entry(keys: &Keys<'_>) -> PyResult<StateEntry> {
    let (data, mode): (Bound<'_, PyAny>, Mode) = (keys.required("data")?, keys.word("mode", "snapshot")?);
    let kind = keys.optional::<TextArg>("kind")?.map(|kind| kind.0);
    let tag = || kind.clone().unwrap_or("bytes".into());
    if let Ok(bytes) = data.cast::<PyBytes>() {
        return Ok(StateEntry::bytes(tag(), bytes.as_bytes()));
    }
    let items = data.cast::<PyList>().ok().and_then(|list| list.extract::<Vec<Bound<'_, PyBytes>>>().ok());
    Ok(match items.filter(|items| !items.is_empty()) {
        Some(items) => StateEntry::byte_list(tag(), mode, items.iter().map(|item| item.as_bytes())),
        None => StateEntry::new(kind.unwrap_or("json".into()), mode, encode::json(&data, "data")?),
    })
}
