//! Writes that need no whole record.

use pyo3::prelude::*;
use turntree::{NewExchange, NodeId};

use super::Store;
use crate::args::{self, Id, PartitionArg, TextArg};
use crate::encode;
use crate::errors::{OrRaise, detached};

type Any<'a, 'py> = &'a Bound<'py, PyAny>;

fn node_id(py: Python<'_>, work: impl FnOnce() -> turntree::Result<NodeId> + Send) -> PyResult<String> {
    detached(py, work).map(|id| id.to_string())
}

#[pymethods]
impl Store {
    /// Start a conversation that has only its root, and return its id. By default one is made.
    #[pyo3(signature = (partition, id=None, *, title=None))]
    fn create(
        &self,
        py: Python<'_>,
        partition: PartitionArg,
        id: Option<&Bound<'_, pyo3::types::PyString>>,
        title: Option<TextArg>,
    ) -> PyResult<String> {
        let id = id.map(encode::id).transpose()?.map_or_else(turntree::new_conversation_id, str::to_owned);
        detached(py, || self.engine.create(&partition, &id, title.map_or("New chat".into(), |title| title.0)))
            .map(|()| id)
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
    fn append(
        &self,
        py: Python<'_>,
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
    ) -> PyResult<String> {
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
        node_id(py, || self.engine.append(&partition, id.required()?, &exchange))
    }

    /// Open a pending sibling of an exchange on the active branch, with another input.
    fn edit(
        &self,
        py: Python<'_>,
        partition: PartitionArg,
        id: Id,
        node: &str,
        input: Any<'_, '_>,
    ) -> PyResult<String> {
        let input = args::message(input, "input", true)?;
        node_id(py, || self.engine.edit(&partition, id.required()?, node, input))
    }

    /// Open a pending sibling of an exchange whose response did not complete.
    fn retry(&self, py: Python<'_>, partition: PartitionArg, id: Id, node: &str) -> PyResult<String> {
        node_id(py, || self.engine.retry(&partition, id.required()?, node))
    }

    /// Open a pending sibling of an exchange whose response completed.
    fn regenerate(&self, py: Python<'_>, partition: PartitionArg, id: Id, node: &str) -> PyResult<String> {
        node_id(py, || self.engine.regenerate(&partition, id.required()?, node))
    }

    /// Add a complete message. An assistant's makes the status `ok`.
    fn add_message(
        &self,
        py: Python<'_>,
        partition: PartitionArg,
        id: Id,
        node: &str,
        message: Any<'_, '_>,
    ) -> PyResult<()> {
        let message = args::message(message, "message", false)?;
        detached(py, || self.engine.add_message(&partition, id.required()?, node, &message))
    }

    /// Add the first part of a streamed message, which makes the status `pending`.
    fn stream_message(
        &self,
        py: Python<'_>,
        partition: PartitionArg,
        id: Id,
        node: &str,
        message: Any<'_, '_>,
    ) -> PyResult<()> {
        let message = args::message(message, "message", false)?;
        detached(py, || self.engine.stream_message(&partition, id.required()?, node, &message))
    }

    /// Replace a node's last message.
    fn replace_message(
        &self,
        py: Python<'_>,
        partition: PartitionArg,
        id: Id,
        node: &str,
        message: Any<'_, '_>,
    ) -> PyResult<()> {
        let message = args::message(message, "message", false)?;
        detached(py, || self.engine.replace_message(&partition, id.required()?, node, &message))
    }

    /// End a response as `ok`, `error` or `cancelled`, and mark it as a place to resume.
    ///
    /// An `error` that is not one of shinychat's fixed messages is stored as the general one.
    #[pyo3(signature = (partition, id, node, status="ok", error=None))]
    fn finish(
        &self,
        py: Python<'_>,
        partition: PartitionArg,
        id: Id,
        node: &str,
        status: &str,
        error: Option<&str>,
    ) -> PyResult<()> {
        detached(py, || self.engine.finish(&partition, id.required()?, node, status.parse()?, error))
    }

    /// Record the model's whole list of turns at a node. The nodes below keep their own.
    #[pyo3(signature = (partition, id, node, turns, kind=None))]
    fn capture_turns(
        &self,
        py: Python<'_>,
        partition: PartitionArg,
        id: Id,
        node: &str,
        turns: Any<'_, '_>,
        kind: Option<TextArg>,
    ) -> PyResult<()> {
        let (turns, kind) = (encode::json(turns, "turns")?, kind.map(|kind| kind.0));
        detached(py, || self.engine.capture_turns(&partition, id.required()?, node, &turns, kind.as_ref()))
    }

    /// Record the system prompt at a node; `""` means none. The nodes below keep theirs.
    fn capture_system_prompt(
        &self,
        py: Python<'_>,
        partition: PartitionArg,
        id: Id,
        node: &str,
        prompt: TextArg,
    ) -> PyResult<()> {
        detached(py, || self.engine.capture_system_prompt(&partition, id.required()?, node, &prompt.0))
    }

    /// Record the app's values, a dict, at a node. The nodes below keep theirs.
    fn capture_values(
        &self,
        py: Python<'_>,
        partition: PartitionArg,
        id: Id,
        node: &str,
        values: Any<'_, '_>,
    ) -> PyResult<()> {
        let values = encode::json(values, "values")?;
        detached(py, || self.engine.capture_values(&partition, id.required()?, node, &values))
    }

    /// Make exactly this node the active leaf.
    fn select(&self, py: Python<'_>, partition: PartitionArg, id: Id, node: &str) -> PyResult<()> {
        detached(py, || self.engine.select(&partition, id.required()?, node))
    }

    /// Make active the branch through this node, down to where it was left. Returns the new leaf.
    fn select_branch(&self, py: Python<'_>, partition: PartitionArg, id: Id, node: &str) -> PyResult<String> {
        node_id(py, || self.engine.select_branch(&partition, id.required()?, node))
    }

    /// Set the title, as the user's choice.
    fn rename(&self, py: Python<'_>, partition: PartitionArg, id: Id, title: TextArg) -> PyResult<()> {
        detached(py, || self.engine.rename(&partition, id.required()?, title.0))
    }
}
