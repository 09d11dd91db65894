//! Reads that need no whole record.

use pyo3::prelude::*;
use turntree::{Describe, Json, PageItem};

use super::Store;
use crate::answer::Object;
use crate::args::{Id, PartitionArg};

#[pymethods]
impl Store {
    /// Give the model's turns at the node `at`, by default the active leaf, or only the `last` few.
    #[pyo3(signature = (partition, id, at=None, last=None))]
    fn turns<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        at: Option<String>,
        last: Option<usize>,
    ) -> Object<'py> {
        self.read(py, partition, id, move |store, partition, id| match last {
            Some(count) => store.last_turns(partition, id, at.as_deref(), count),
            None => store.turns(partition, id, at.as_deref()),
        })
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
            Ok(store.node(partition, id, &node)?.to_json_with_id())
        })
    }

    /// Give the ids of the children of a node's parent, in the order that the user sees them.
    fn siblings<'py>(&self, py: Python<'py>, partition: PartitionArg, id: Id, node: String) -> Object<'py> {
        self.read(py, partition, id, move |store, partition, id| store.siblings(partition, id, &node))
    }

    /// Give the last `count` exchanges of the active branch, or those above `before`, oldest first.
    ///
    /// Each has its `id`, the ids of its `siblings`, itself included, and its `position` among them.
    #[pyo3(signature = (partition, id, count, before=None))]
    fn last<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        count: usize,
        before: Option<String>,
    ) -> Object<'py> {
        self.read(py, partition, id, move |store, partition, id| {
            Ok(Json::array(
                store.page(partition, id, count, before.as_deref())?.iter().map(PageItem::to_json),
            ))
        })
    }
}
