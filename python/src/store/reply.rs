//! Streaming a response.

use std::sync::Arc;

use pyo3::exceptions::{PyBaseException, PyException};
use pyo3::prelude::*;
use pyo3::types::PyString;
use turntree::{Error, Json, Status};

use super::Store;
use crate::answer::{Object, built};
use crate::args::{Id, PartitionArg, TextArg};
use crate::errors::OrRaise;
use crate::order::{Access, Scope};
use crate::{decode, encode};

/// A response under way. `write` and `add` never wait, and what they bring is saved four times a second.
///
/// Leaving its `with` saves the rest, and ends it: as `ok`; as `error`, with the text of the
/// exception; or as `cancelled`, after Ctrl-C, a cancelled task or a closed generator.
#[pyclass(frozen, module = "turntree")]
pub struct Reply {
    /// None only while it is dropped.
    reply: Option<Arc<turntree::Reply>>,
    store: Store,
    scope: Scope,
    /// The exchange's id.
    #[pyo3(get)]
    node: String,
    /// The turns to send to the model, this input included.
    #[pyo3(get)]
    context: Py<PyAny>,
    /// The system prompt in effect, or None.
    #[pyo3(get)]
    system_prompt: Option<Py<PyAny>>,
}

#[pymethods]
impl Store {
    /// Add a pending exchange, and give its response to fill in. Use it in a `with`.
    ///
    /// Args:
    ///     input: A message as a model takes it, or the text of a user's.
    ///     parent: By default the active leaf. To edit or regenerate an exchange, give its parent.
    #[pyo3(signature = (partition, id, input, *, parent=None, expect=None))]
    fn reply<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        input: &Bound<'py, PyAny>,
        parent: Option<String>,
        expect: Option<u64>,
    ) -> Object<'py> {
        let input = match encode::json(input, "input")? {
            text if input.is_instance_of::<PyString>() => {
                Json::object([("role", "user".into()), ("content", text)])
            }
            message => message,
        };
        let (own, scope) = (self.expecting(None), id.scope(&partition));
        self.expecting(expect).write(py, partition, id, move |store, partition, id| {
            let reply = store.reply(partition, id, &input, parent.as_deref())?;
            Ok(built(move |py| Reply::wrap(py, reply, own, scope)))
        })
    }
}

impl Reply {
    fn wrap(py: Python<'_>, reply: turntree::Reply, store: Store, scope: Scope) -> Object<'_> {
        let prompt =
            reply.state().system_prompt.as_ref().map(|prompt| decode::text(py, prompt)).transpose()?;
        let own = Self {
            node: reply.node().to_string(),
            context: decode::value(py, &reply.state().turns)?.unbind(),
            system_prompt: prompt.map(Bound::unbind),
            reply: Some(Arc::new(reply)),
            store,
            scope,
        };
        Bound::new(py, own).map(Bound::into_any)
    }
}

#[pymethods]
impl Reply {
    /// Add text to the assistant's message. Raises the error of an earlier save, as after a deletion.
    fn write(&self, py: Python<'_>, text: TextArg) -> PyResult<()> {
        self.reply.as_ref().map_or(Ok(()), |reply| reply.write(text.0)).or_raise(py)
    }

    /// Add a whole message, such as a tool call or its result. Later text starts a new message.
    fn add(&self, message: &Bound<'_, PyAny>) -> PyResult<()> {
        let json = encode::json(message, "message")?;
        self.reply.as_ref().map_or(Ok(()), |reply| reply.add(&json)).or_raise(message.py())
    }

    fn __enter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    #[pyo3(signature = (_class, exception, _traceback, /))]
    fn __exit__<'py>(
        &self,
        _class: &Bound<'py, PyAny>,
        exception: Option<&Bound<'py, PyBaseException>>,
        _traceback: &Bound<'py, PyAny>,
    ) -> Object<'py> {
        let (status, error) = match exception {
            None => (Status::Ok, None),
            Some(failure) if failure.is_instance_of::<PyException>() => {
                let text = failure.str().ok().filter(|text| text.is_empty().is_ok_and(|empty| !empty));
                let text = text.map_or_else(|| failure.get_type().name(), Ok)?;
                (Status::Error, Some(text.to_string_lossy().into_owned()))
            }
            Some(_) => (Status::Cancelled, None),
        };
        let reply = self.reply.clone();
        self.store.call(_class.py(), Access::Write(self.scope.clone()), move |_| {
            match reply.map_or(Ok(()), |reply| reply.end(status, error.as_deref())) {
                // There is nothing left to mark, and the caller's own exception says more.
                Err(
                    Error::ConversationNotFound { .. } | Error::NodeNotFound { .. } | Error::Conflict { .. },
                ) if status != Status::Ok => Ok(()),
                ended => ended,
            }
        })
    }
}

/// One that has not ended is cancelled, which is a write, and so must not hold the GIL.
impl Drop for Reply {
    fn drop(&mut self) {
        let reply = self.reply.take();
        Python::try_attach(|py| py.detach(|| drop(reply)));
    }
}
