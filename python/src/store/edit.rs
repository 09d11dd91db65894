//! Writes that add an exchange, or fill one in.

use pyo3::prelude::*;
use turntree::{NewConversation, NewExchange};

use super::Store;
use crate::answer::Object;
use crate::args::{self, Id, PartitionArg, TextArg, TimeArg};
use crate::encode;
use crate::errors::OrRaise;
use crate::order::{Access, Scope};

type Any<'a, 'py> = &'a Bound<'py, PyAny>;

pub const NEW_TITLE: &str = "New chat";

#[pymethods]
impl Store {
    /// Start a conversation that has only its root, and return its id. By default one is made.
    ///
    /// Args:
    ///     system_prompt: That of every branch, until an exchange has its own.
    ///     metadata: The app's own keys, by which `list` can filter.
    ///     created_at: By default, now.
    #[pyo3(signature = (partition, id=None, *, title=None, system_prompt=None, metadata=None, created_at=None, expect=None))]
    #[allow(clippy::too_many_arguments, reason = "they are keywords in Python")]
    fn create<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Option<&Bound<'_, pyo3::types::PyString>>,
        title: Option<TextArg>,
        system_prompt: Option<TextArg>,
        metadata: Option<Any<'_, '_>>,
        created_at: Option<TimeArg>,
        expect: Option<u64>,
    ) -> Object<'py> {
        let id = id.map(encode::id).transpose()?.map_or_else(turntree::new_conversation_id, str::to_owned);
        let new = NewConversation {
            title: title.map_or(NEW_TITLE.into(), |title| title.0),
            system_prompt: system_prompt.map(|prompt| prompt.0),
            metadata: metadata.map(|metadata| encode::json(metadata, "metadata")).transpose()?,
            created_at: created_at.map(|time| time.0),
        };
        let access = Access::Write(Scope::conversation(&partition, &id));
        self.expecting(expect)
            .call(py, access, move |store| store.create_with(&partition, &id, &new).map(|()| id))
    }

    /// Add an exchange and make it active. Returns its id. The cost does not grow with the chat.
    ///
    /// Args:
    ///     input: What the user sent: a message, or a string, which takes the shape of the others.
    ///     messages: The response: a message or a string, or a list of them.
    ///     turns: The turns that this exchange adds to its parent's context. By default, plain
    ///         messages, such as `{"role": ..., "content": ...}`, are their own turns.
    ///     parent: By default the active leaf. Under any other node, it starts a branch.
    ///         If that leaf still waits for its turns, a new question goes beside it instead.
    ///     node: The new node's id. Giving one makes the call safe to repeat.
    ///     status: By default `ok` if there are messages, and `pending` if not.
    ///     kind: The kind of the turns. By default, that of those above.
    ///     system_prompt: The system prompt from here on.
    ///     values: The app's values from here on.
    #[pyo3(signature = (partition, id, input=None, messages=None, turns=None, *, parent=None, node=None, status=None, kind=None, system_prompt=None, values=None, expect=None))]
    #[allow(clippy::too_many_arguments, reason = "they are keywords in Python")]
    fn append<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        input: Option<Any<'_, '_>>,
        messages: Option<Any<'_, '_>>,
        turns: Option<Any<'_, '_>>,
        parent: Option<&str>,
        node: Option<&str>,
        status: Option<&str>,
        kind: Option<TextArg>,
        system_prompt: Option<TextArg>,
        values: Option<Any<'_, '_>>,
        expect: Option<u64>,
    ) -> Object<'py> {
        let exchange = NewExchange {
            id: node.map(Into::into),
            parent: parent.map(Into::into),
            input: input.map(|input| args::message(input, "input", true)).transpose()?,
            messages: messages.map(args::response).transpose()?.unwrap_or_default(),
            status: status.map(str::parse).transpose().or_raise(py)?,
            turns: turns.map(|turns| encode::json(turns, "turns")).transpose()?,
            kind: kind.map(|kind| kind.0),
            system_prompt: system_prompt.map(|prompt| prompt.0),
            values: values.map(|values| encode::json(values, "values")).transpose()?,
        };
        self.expecting(expect)
            .write(py, partition, id, move |store, partition, id| store.append(partition, id, &exchange))
    }

    /// Open a pending sibling of an exchange on the active branch, with another input.
    #[pyo3(signature = (partition, id, node, input, *, expect=None))]
    fn edit<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        node: String,
        input: Any<'_, '_>,
        expect: Option<u64>,
    ) -> Object<'py> {
        let input = args::message(input, "input", true)?;
        self.expecting(expect)
            .write(py, partition, id, move |store, partition, id| store.edit(partition, id, &node, input))
    }

    /// Open a pending sibling of an exchange on the active branch, with the same input.
    #[pyo3(signature = (partition, id, node, *, expect=None))]
    fn retry<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        node: String,
        expect: Option<u64>,
    ) -> Object<'py> {
        self.expecting(expect)
            .write(py, partition, id, move |store, partition, id| store.retry(partition, id, &node))
    }

    /// The same as `retry`.
    #[pyo3(signature = (partition, id, node, *, expect=None))]
    fn regenerate<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        node: String,
        expect: Option<u64>,
    ) -> Object<'py> {
        self.expecting(expect)
            .write(py, partition, id, move |store, partition, id| store.regenerate(partition, id, &node))
    }

    /// Add a complete message. An assistant's makes the status `ok`.
    #[pyo3(signature = (partition, id, node, message, *, expect=None))]
    fn add_message<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        node: String,
        message: Any<'_, '_>,
        expect: Option<u64>,
    ) -> Object<'py> {
        let message = args::message(message, "message", false)?;
        self.expecting(expect).write(py, partition, id, move |store, partition, id| {
            store.add_message(partition, id, &node, &message)
        })
    }

    /// Add the first part of a streamed message, which makes the status `pending`.
    #[pyo3(signature = (partition, id, node, message, *, expect=None))]
    fn stream_message<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        node: String,
        message: Any<'_, '_>,
        expect: Option<u64>,
    ) -> Object<'py> {
        let message = args::message(message, "message", false)?;
        self.expecting(expect).write(py, partition, id, move |store, partition, id| {
            store.stream_message(partition, id, &node, &message)
        })
    }

    /// Replace a node's last message.
    #[pyo3(signature = (partition, id, node, message, *, expect=None))]
    fn replace_message<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        node: String,
        message: Any<'_, '_>,
        expect: Option<u64>,
    ) -> Object<'py> {
        let message = args::message(message, "message", false)?;
        self.expecting(expect).write(py, partition, id, move |store, partition, id| {
            store.replace_message(partition, id, &node, &message)
        })
    }

    /// End a response as `ok`, `error` or `cancelled`, and mark it as a place to resume.
    ///
    /// Beside shinychat's messages, an `error` that is not one of its own is stored as the general one.
    #[pyo3(signature = (partition, id, node, status="ok", error=None, *, expect=None))]
    #[allow(clippy::too_many_arguments, reason = "they are keywords in Python")]
    fn finish<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        node: String,
        status: &str,
        error: Option<String>,
        expect: Option<u64>,
    ) -> Object<'py> {
        let status = status.parse().or_raise(py)?;
        self.expecting(expect).write(py, partition, id, move |store, partition, id| {
            store.finish(partition, id, &node, status, error.as_deref())
        })
    }

    /// Record the model's whole list of turns at a node. The nodes below keep their own.
    #[pyo3(signature = (partition, id, node, turns, kind=None, *, expect=None))]
    #[allow(clippy::too_many_arguments, reason = "they are keywords in Python")]
    fn capture_turns<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        node: String,
        turns: Any<'_, '_>,
        kind: Option<TextArg>,
        expect: Option<u64>,
    ) -> Object<'py> {
        let (turns, kind) = (encode::whole(turns, "turns")?, kind.map(|kind| kind.0));
        self.expecting(expect).write(py, partition, id, move |store, partition, id| {
            store.capture_turns(partition, id, &node, &turns, kind.as_ref())
        })
    }

    /// Record the system prompt at a node; `""` means none. The nodes below keep theirs.
    #[pyo3(signature = (partition, id, node, prompt, *, expect=None))]
    fn capture_system_prompt<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        node: String,
        prompt: TextArg,
        expect: Option<u64>,
    ) -> Object<'py> {
        self.expecting(expect).write(py, partition, id, move |store, partition, id| {
            store.capture_system_prompt(partition, id, &node, &prompt.0)
        })
    }

    /// Record the app's values, a dict, at a node. The nodes below keep theirs.
    #[pyo3(signature = (partition, id, node, values, *, expect=None))]
    fn capture_values<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        node: String,
        values: Any<'_, '_>,
        expect: Option<u64>,
    ) -> Object<'py> {
        let values = encode::json(values, "values")?;
        self.expecting(expect).write(py, partition, id, move |store, partition, id| {
            store.capture_values(partition, id, &node, &values)
        })
    }
}
