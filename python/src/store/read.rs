//! Reads that need no whole record.

use pyo3::prelude::*;
use pyo3::types::PyList;
use turntree::{Describe, Json, Node};

use super::{Object, Store, answer};
use crate::args::{Id, PartitionArg};
use crate::decode;
use crate::errors::detached;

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
    fn turns<'py>(&self, py: Python<'py>, partition: PartitionArg, id: Id, at: Option<&str>) -> Object<'py> {
        answer(py, || self.engine.turns(&partition, id.required()?, at))
    }

    /// Give the displayed messages of the active branch.
    fn transcript<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
    ) -> PyResult<Bound<'py, PyList>> {
        decode::list(py, &detached(py, || self.engine.transcript(&partition, id.required()?))?)
    }

    /// Give the turns, system prompt and values in effect at `at`, by default the active leaf.
    #[pyo3(signature = (partition, id, at=None))]
    fn state<'py>(&self, py: Python<'py>, partition: PartitionArg, id: Id, at: Option<&str>) -> Object<'py> {
        answer(py, || Ok(self.engine.state(&partition, id.required()?, at)?.describe()))
    }

    /// Give the state that an edit, retry or regeneration of this exchange starts from.
    fn state_before<'py>(&self, py: Python<'py>, partition: PartitionArg, id: Id, node: &str) -> Object<'py> {
        answer(py, || Ok(self.engine.state_before(&partition, id.required()?, node)?.describe()))
    }

    /// Give one node, with its `id`.
    fn node<'py>(&self, py: Python<'py>, partition: PartitionArg, id: Id, node: &str) -> Object<'py> {
        answer(py, || Ok(with_id(&self.engine.node(&partition, id.required()?, node)?)))
    }

    /// Give the ids of the children of a node's parent, in the order that the user sees them.
    fn siblings(&self, py: Python<'_>, partition: PartitionArg, id: Id, node: &str) -> PyResult<Vec<String>> {
        detached(py, || {
            Ok(self
                .engine
                .siblings(&partition, id.required()?, node)?
                .iter()
                .map(ToString::to_string)
                .collect())
        })
    }

    /// Give the last `count` exchanges of the active branch, oldest first, each with its `id`.
    fn last<'py>(&self, py: Python<'py>, partition: PartitionArg, id: Id, count: usize) -> Object<'py> {
        answer(py, || {
            Ok(Json::array(self.engine.last(&partition, id.required()?, count)?.iter().map(with_id)))
        })
    }
}
