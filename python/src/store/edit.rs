//! Writes that need no whole record.

use pyo3::prelude::*;
use turntree::NewExchange;

use super::Store;
use crate::answer::Object;
use crate::args::{self, Id, PartitionArg, TextArg};
use crate::encode;
use crate::errors::OrRaise;
use crate::order::{Access, Scope};

type Any<'a, 'py> = &'a Bound<'py, PyAny>;

#[pymethods]
impl Store {
    /// Start a conversation that has only its root, and return its id. By default one is made.
    #[pyo3(signature = (partition, id=None, *, title=None))]
    fn create<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Option<&Bound<'_, pyo3::types::PyString>>,
        title: Option<TextArg>,
    ) -> Object<'py> {
        let id = id.map(encode::id).transpose()?.map_or_else(turntree::new_conversation_id, str::to_owned);
        let title = title.map_or("New chat".into(), |title| title.0);
        let access = Access::Write(Scope::conversation(&partition, &id));
        self.call(py, access, move |store| store.create(&partition, &id, title).map(|()| id))
    }

    /// Add an exchange and make it active. Returns its id. The cost does not grow with the chat.
    ///
    /// Args:
    ///     input: What the user sent: a message, or a string of markdown.
    ///     messages: The response: a message or a string, or a list of them.
    ///     turns: The turns that this exchange adds to its parent's context.
    ///     parent: By default the active leaf. Under any other node, it starts a branch.
    ///     node: The new node's id. Giving one makes the call safe to repeat.
    ///     status: By default `ok` if there are messages, and `pending` if not.
    ///     kind: The kind of the turns. By default, that of those above.
    ///     system_prompt: The system prompt from here on.
    ///     values: The app's values from here on.
    #[pyo3(signature = (partition, id, input=None, messages=None, turns=None, *, parent=None, node=None, status=None, kind=None, system_prompt=None, values=None))]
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
        self.write(py, partition, id, move |store, partition, id| store.append(partition, id, &exchange))
    }

    /// Open a pending sibling of an exchange on the active branch, with another input.
    fn edit<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        node: String,
        input: Any<'_, '_>,
    ) -> Object<'py> {
        let input = args::message(input, "input", true)?;
        self.write(py, partition, id, move |store, partition, id| store.edit(partition, id, &node, input))
    }

    /// Open a pending sibling of an exchange whose response did not complete.
    fn retry<'py>(&self, py: Python<'py>, partition: PartitionArg, id: Id, node: String) -> Object<'py> {
        self.write(py, partition, id, move |store, partition, id| store.retry(partition, id, &node))
    }

    /// Open a pending sibling of an exchange whose response completed.
    fn regenerate<'py>(&self, py: Python<'py>, partition: PartitionArg, id: Id, node: String) -> Object<'py> {
        self.write(py, partition, id, move |store, partition, id| store.regenerate(partition, id, &node))
    }

    /// Add a complete message. An assistant's makes the status `ok`.
    fn add_message<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        node: String,
        message: Any<'_, '_>,
    ) -> Object<'py> {
        let message = args::message(message, "message", false)?;
        self.write(py, partition, id, move |store, partition, id| {
            store.add_message(partition, id, &node, &message)
        })
    }

    /// Add the first part of a streamed message, which makes the status `pending`.
    fn stream_message<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        node: String,
        message: Any<'_, '_>,
    ) -> Object<'py> {
        let message = args::message(message, "message", false)?;
        self.write(py, partition, id, move |store, partition, id| {
            store.stream_message(partition, id, &node, &message)
        })
    }

    /// Replace a node's last message.
    fn replace_message<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        node: String,
        message: Any<'_, '_>,
    ) -> Object<'py> {
        let message = args::message(message, "message", false)?;
        self.write(py, partition, id, move |store, partition, id| {
            store.replace_message(partition, id, &node, &message)
        })
    }

    /// End a response as `ok`, `error` or `cancelled`, and mark it as a place to resume.
    ///
    /// An `error` that is not one of shinychat's fixed messages is stored as the general one.
    #[pyo3(signature = (partition, id, node, status="ok", error=None))]
    fn finish<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        node: String,
        status: &str,
        error: Option<String>,
    ) -> Object<'py> {
        let status = status.parse().or_raise(py)?;
        self.write(py, partition, id, move |store, partition, id| {
            store.finish(partition, id, &node, status, error.as_deref())
        })
    }

    /// Record the model's whole list of turns at a node. The nodes below keep their own.
    #[pyo3(signature = (partition, id, node, turns, kind=None))]
    fn capture_turns<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        node: String,
        turns: Any<'_, '_>,
        kind: Option<TextArg>,
    ) -> Object<'py> {
        let (turns, kind) = (encode::whole(turns, "turns")?, kind.map(|kind| kind.0));
        self.write(py, partition, id, move |store, partition, id| {
            store.capture_turns(partition, id, &node, &turns, kind.as_ref())
        })
    }

    /// Record the system prompt at a node; `""` means none. The nodes below keep theirs.
    fn capture_system_prompt<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        node: String,
        prompt: TextArg,
    ) -> Object<'py> {
        self.write(py, partition, id, move |store, partition, id| {
            store.capture_system_prompt(partition, id, &node, &prompt.0)
        })
    }

    /// Record the app's values, a dict, at a node. The nodes below keep theirs.
    fn capture_values<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        node: String,
        values: Any<'_, '_>,
    ) -> Object<'py> {
        let values = encode::json(values, "values")?;
        self.write(py, partition, id, move |store, partition, id| {
            store.capture_values(partition, id, &node, &values)
        })
    }

    /// Make exactly this node the active leaf.
    fn select<'py>(&self, py: Python<'py>, partition: PartitionArg, id: Id, node: String) -> Object<'py> {
        self.write(py, partition, id, move |store, partition, id| store.select(partition, id, &node))
    }

    /// Make active the branch through this node, down to where it was left. Returns the new leaf.
    fn select_branch<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        node: String,
    ) -> Object<'py> {
        self.write(py, partition, id, move |store, partition, id| store.select_branch(partition, id, &node))
    }

    /// Set the title, as the user's choice.
    fn rename<'py>(&self, py: Python<'py>, partition: PartitionArg, id: Id, title: TextArg) -> Object<'py> {
        self.write(py, partition, id, move |store, partition, id| store.rename(partition, id, title.0))
    }
}
