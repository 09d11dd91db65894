//! What an operator does.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::OnceLock;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use turntree::{Describe, Prune, Selection, Transfer, TransferOptions};

use super::{Object, Store, answer};
use crate::args::{self, PartitionArg};
use crate::{encode, recent};

/// Taking the GIL can mean waiting for another thread's turn to end, so it is not done for every one.
const SIGNALS_EVERY: u64 = 64;

/// Runs a bulk operation, which Ctrl-C interrupts.
fn transfer<'py>(
    py: Python<'py>,
    selection: Selection,
    force: bool,
    work: impl FnOnce(&TransferOptions<'_>) -> turntree::Result<Transfer> + Send,
) -> Object<'py> {
    let signal = OnceLock::new();
    let progress = |done: u64, _| match done
        .is_multiple_of(SIGNALS_EVERY)
        .then(|| Python::attach(|py| py.check_signals()))
    {
        Some(Err(raised)) => ControlFlow::Break(_ = signal.set(raised)),
        _ => ControlFlow::Continue(()),
    };
    let result =
        answer(py, || Ok(work(&TransferOptions { selection, force, progress: Some(&progress) })?.describe()));
    signal.into_inner().map_or(result, Err)
}

#[pymethods]
impl Store {
    /// Find text, in any case, in a partition's titles and in its messages on all branches.
    #[pyo3(signature = (partition, text, *, limit=None))]
    fn search<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        text: args::TextArg,
        limit: Option<usize>,
    ) -> Object<'py> {
        answer(py, || {
            Ok(Describe::describe_all(&self.engine.search(&partition, &text.0.to_string_lossy(), limit)?))
        })
    }

    /// List the partitions that have conversations. Each can be passed wherever a partition is.
    fn partitions<'py>(&self, py: Python<'py>) -> Object<'py> {
        answer(py, || Ok(Describe::describe_all(&self.engine.partitions(&Selection::default())?)))
    }

    /// Delete all of one owner's conversations, legacy ones included. Returns how many there were.
    fn delete_partition(&self, py: Python<'_>, partition: PartitionArg) -> PyResult<u64> {
        recent::clear(py);
        crate::errors::detached(py, || self.engine.delete_partition(&partition))
    }

    /// Delete the conversations that were used longest ago, and return their list entries.
    ///
    /// Args:
    ///     partition: By default, all.
    ///     older_than: Those last used longer ago than a timedelta, or before a datetime.
    ///     max_bytes: Enough to bring the rest within this size.
    ///     max_partition_bytes: Enough to bring each partition within this size.
    ///     dry_run: Only say what would go.
    #[pyo3(signature = (partition=None, *, older_than=None, max_bytes=None, max_partition_bytes=None, dry_run=false))]
    fn prune<'py>(
        &self,
        py: Python<'py>,
        partition: Option<PartitionArg>,
        older_than: Option<&Bound<'py, PyAny>>,
        max_bytes: Option<u64>,
        max_partition_bytes: Option<u64>,
        dry_run: bool,
    ) -> Object<'py> {
        if older_than.is_none() && max_bytes.is_none() && max_partition_bytes.is_none() {
            return Err(PyValueError::new_err("prune needs older_than, max_bytes or max_partition_bytes"));
        }
        let since: Option<String> =
            older_than.map(|age| encode::rare(py)?.call_method1("instant", (age,))?.extract()).transpose()?;
        answer(py, || {
            let (selection, unused_since) =
                (args::selection(partition, None), since.as_deref().map(str::parse).transpose()?);
            Ok(Describe::describe_all(&self.engine.prune(&Prune {
                selection,
                unused_since,
                max_partition_bytes,
                max_bytes,
                dry_run,
            })?))
        })
    }

    /// Merge in shinychat's history directories, and files of records as JSON or JSON Lines.
    ///
    /// It is safe to repeat. A conversation that fails stops no other, and is named in the result.
    ///
    /// Args:
    ///     partition: Only this one's. It is also where a bare record goes.
    ///     force: Also bring back what was deleted, and merge v1 into what is now v2.
    #[pyo3(signature = (*sources, partition=None, id=None, force=false))]
    fn import_history<'py>(
        &self,
        py: Python<'py>,
        sources: Vec<PathBuf>,
        partition: Option<PartitionArg>,
        id: Option<String>,
        force: bool,
    ) -> Object<'py> {
        transfer(py, args::selection(partition, id), force, |options| self.engine.import(&sources, options))
    }

    /// Write a shinychat history directory, or JSON Lines if the path ends in `.jsonl`.
    ///
    /// Args:
    ///     schema: 1 or 2. By default, each conversation is written as it is stored.
    ///     force: Overwrite files that no export wrote.
    #[pyo3(signature = (path, *, schema=None, partition=None, id=None, force=false))]
    fn export<'py>(
        &self,
        py: Python<'py>,
        path: PathBuf,
        schema: Option<i64>,
        partition: Option<PartitionArg>,
        id: Option<String>,
        force: bool,
    ) -> Object<'py> {
        transfer(py, args::selection(partition, id), force, |options| {
            self.engine.export(path, schema.map(|number| number.to_string().parse()).transpose()?, options)
        })
    }

    /// Merge conversations into another store, given as a `Store`, a path or a URL.
    #[pyo3(signature = (target, *, partition=None, id=None, force=false))]
    fn copy<'py>(
        &self,
        target: &Bound<'py, PyAny>,
        partition: Option<PartitionArg>,
        id: Option<String>,
        force: bool,
    ) -> Object<'py> {
        let py = target.py();
        let target = match target.cast::<Self>() {
            Ok(store) => store.get().engine.clone(),
            Err(_) => Self::new(py, target.extract()?, None, true)?.engine,
        };
        transfer(py, args::selection(partition, id), force, move |options| self.engine.copy(&target, options))
    }

    /// Turn v2 conversations into v1 in place, for shinychat 0.7.2. The notes say what is dropped.
    #[pyo3(signature = (partition=None, id=None, *, dry_run=false))]
    fn downgrade<'py>(
        &self,
        py: Python<'py>,
        partition: Option<PartitionArg>,
        id: Option<String>,
        dry_run: bool,
    ) -> Object<'py> {
        transfer(py, args::selection(partition, id), false, |options| self.engine.downgrade(dry_run, options))
    }

    /// Return free space to the file system. With sole access, also erase what was deleted.
    fn compact<'py>(&self, py: Python<'py>) -> Object<'py> {
        answer(py, || Ok(self.engine.compact()?.describe()))
    }

    /// Write a consistent copy to a new file, which appears whole or not at all.
    ///
    /// Conversations that are still only in `legacy_dir` are not in it; `import_history` moves them in.
    fn backup(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        crate::errors::detached(py, || self.engine.backup(path))
    }

    /// Count conversations, exchanges and bytes, in all and for each partition.
    fn stats<'py>(&self, py: Python<'py>) -> Object<'py> {
        answer(py, || Ok(self.engine.stats()?.describe()))
    }

    /// Check every page, row, tree and count. Damage is in the result, and is not raised.
    fn verify<'py>(&self, py: Python<'py>) -> Object<'py> {
        answer(py, || Ok(self.engine.verify()?.describe()))
    }
}
