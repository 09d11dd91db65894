//! Writes that arrange conversations, and leave one that is v1 as it is.

use pyo3::prelude::*;

use super::Store;
use crate::answer::Object;
use crate::args::{Id, PartitionArg, TextArg};
use crate::order::{Access, Scope};
use crate::{encode, recent};

#[pymethods]
impl Store {
    /// Make exactly this node the active leaf.
    #[pyo3(signature = (partition, id, node, *, expect=None))]
    fn select<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        node: String,
        expect: Option<u64>,
    ) -> Object<'py> {
        self.expecting(expect)
            .write(py, partition, id, move |store, partition, id| store.select(partition, id, &node))
    }

    /// Make active the branch through this node, down to where it was left. Returns the new leaf.
    #[pyo3(signature = (partition, id, node, *, expect=None))]
    fn select_branch<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        node: String,
        expect: Option<u64>,
    ) -> Object<'py> {
        self.expecting(expect)
            .write(py, partition, id, move |store, partition, id| store.select_branch(partition, id, &node))
    }

    /// Set the title, as the user's choice.
    #[pyo3(signature = (partition, id, title, *, expect=None))]
    fn rename<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        title: TextArg,
        expect: Option<u64>,
    ) -> Object<'py> {
        self.expecting(expect)
            .write(py, partition, id, move |store, partition, id| store.rename(partition, id, title.0))
    }

    /// Set these keys of the metadata, and leave the others. None removes a key.
    #[pyo3(signature = (partition, id, metadata, *, expect=None))]
    fn update<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        metadata: &Bound<'py, PyAny>,
        expect: Option<u64>,
    ) -> Object<'py> {
        let changes = encode::json(metadata, "metadata")?;
        self.expecting(expect)
            .write(py, partition, id, move |store, partition, id| store.update(partition, id, &changes))
    }

    /// Delete an exchange and all below it. An old copy does not bring them back.
    #[pyo3(signature = (partition, id, node, *, expect=None))]
    fn delete_branch<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        node: String,
        expect: Option<u64>,
    ) -> Object<'py> {
        recent::forget(py, &partition, id.possible().unwrap_or_default());
        self.expecting(expect)
            .write(py, partition, id, move |store, partition, id| store.delete_branch(partition, id, &node))
    }

    /// Start a conversation with one branch of another, and return its id.
    ///
    /// Args:
    ///     to: Its partition. By default, the same.
    ///     at: The last exchange to take. By default, the active leaf.
    #[pyo3(signature = (partition, id, to=None, at=None))]
    fn fork<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Id,
        to: Option<PartitionArg>,
        at: Option<String>,
    ) -> Object<'py> {
        let scope = if to.is_some() { Scope::Store } else { Scope::Partition(partition.clone()) };
        self.call(py, Access::Write(scope), move |store| {
            store.fork(&partition, id.required()?, to.as_deref(), at.as_deref())
        })
    }

    /// Move one conversation, or all of a partition's, to another. Returns how many it moved.
    ///
    /// Each moves whole, with its times, so an interrupted move loses nothing and can be repeated.
    #[pyo3(name = "move", signature = (partition, to, id=None, *, expect=None))]
    fn move_to<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        to: PartitionArg,
        id: Option<Id>,
        expect: Option<u64>,
    ) -> Object<'py> {
        if id.is_none() && expect.is_some() {
            return Err(pyo3::exceptions::PyValueError::new_err(
                "a revision is one conversation's; give its id",
            ));
        }
        self.expecting(expect).call(py, Access::Write(Scope::Store), move |store| {
            store.move_to(&partition, &to, id.as_ref().map(Id::required).transpose()?)
        })
    }
}
