//! Reads that need no whole record.

use pyo3::prelude::*;
use turntree::{Describe, Json, Node};

use super::Store;
use crate::answer::Object;
use crate::args::{Id, PartitionArg};

/// A node as it stands in a record, led by its id.
fn with_id(node: &Node) -> Json {
    let json = node.to_json();
    let own = json.members().map(|(key, value)| (turntree::Text::from(key), value));
    Json::object([("id".into(), node.id.as_str().into())].into_iter().chain(own))
}

#[pymethods]
impl Store {
    /// Give the model's turns at the node `at`, by default the active leaf.
    #[pyo3(signature = (partition, id, at=None))]
    fn turns<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        at: Option<String>,
    ) -> Object<'py> {
        self.read(py, partition, id, move |store, partition, id| store.turns(partition, id, at.as_deref()))
    }

    /// Give the displayed messages of the active branch.
    fn transcript<'py>(&self, py: Python<'py>, partition: PartitionArg, id: Id) -> Object<'py> {
        self.read(py, partition, id, |store, partition, id| store.transcript(partition, id))
    }

    /// Give the turns, system prompt and values in effect at `at`, by default the active leaf.
    #[pyo3(signature = (partition, id, at=None))]
    fn state<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        at: Option<String>,
    ) -> Object<'py> {
        self.read(py, partition, id, move |store, partition, id| {
            Ok(store.state(partition, id, at.as_deref())?.describe())
        })
    }

    /// Give the state that an edit, retry or regeneration of this exchange starts from.
    fn state_before<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        node: String,
    ) -> Object<'py> {
        self.read(py, partition, id, move |store, partition, id| {
            Ok(store.state_before(partition, id, &node)?.describe())
        })
    }

    /// Give one node, with its `id`.
    fn node<'py>(&self, py: Python<'py>, partition: PartitionArg, id: Id, node: String) -> Object<'py> {
        self.read(py, partition, id, move |store, partition, id| {
            Ok(with_id(&store.node(partition, id, &node)?))
        })
    }

    /// Give the ids of the children of a node's parent, in the order that the user sees them.
    fn siblings<'py>(&self, py: Python<'py>, partition: PartitionArg, id: Id, node: String) -> Object<'py> {
        self.read(py, partition, id, move |store, partition, id| store.siblings(partition, id, &node))
    }

    /// Give the last `count` exchanges of the active branch, oldest first, each with its `id`.
    fn last<'py>(&self, py: Python<'py>, partition: PartitionArg, id: Id, count: usize) -> Object<'py> {
        self.read(py, partition, id, move |store, partition, id| {
            Ok(Json::array(store.last(partition, id, count)?.iter().map(with_id)))
        })
    }
}
