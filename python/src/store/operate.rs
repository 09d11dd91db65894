//! What an operator does.

use std::path::PathBuf;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use turntree::{Describe, Format, Prune, Selection, TransferOptions};

use super::{Handle, Store};
use crate::answer::Object;
use crate::args::{self, PartitionArg};
use crate::key::KeyArg;
use crate::order::{Access, Scope};
use crate::{encode, recent};

fn options(partition: Option<PartitionArg>, id: Option<String>, force: bool) -> TransferOptions<'static> {
    TransferOptions { selection: args::selection(partition, id), force, progress: None }
}

/// Where a copy goes.
enum Target {
    Open(Handle),
    Location(PathBuf),
}

#[pymethods]
impl Store {
    /// Find the titles, and the messages on all branches, that have all these words.
    ///
    /// A phrase in double quotes stays together. Case, accents and Unicode forms are ignored.
    ///
    /// Args:
    ///     partition: None searches all.
    #[pyo3(signature = (partition, text, *, limit=None))]
    fn search<'py>(
        &self,
        py: Python<'py>,
        partition: Option<PartitionArg>,
        text: args::TextArg,
        limit: Option<usize>,
    ) -> Object<'py> {
        let Some(partition) = partition else {
            return self.call(py, Access::Read(Scope::Store), move |store| {
                let hits = store.search_all(&Selection::default(), &text.0.to_string_lossy(), limit)?;
                Ok(Describe::describe_all(&hits))
            });
        };
        self.read_partition(py, partition, move |store, partition| {
            let hits = store.search(partition, &text.0.to_string_lossy(), limit)?.into_iter();
            Ok(Describe::describe_all(&hits.map(|hit| (partition.clone(), hit)).collect::<Vec<_>>()))
        })
    }

    /// List the partitions that have conversations. Each can be passed wherever a partition is.
    fn partitions<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.call(py, Access::Read(Scope::Store), |store| {
            Ok(Describe::describe_all(&store.partitions(&Selection::default())?))
        })
    }

    /// Delete all of one owner's conversations, legacy ones included. Returns how many there were.
    fn delete_partition<'py>(&self, py: Python<'py>, partition: PartitionArg) -> Object<'py> {
        recent::clear(py);
        self.call(py, Access::Write(Scope::Partition(partition.clone())), move |store| {
            store.delete_partition(&partition)
        })
    }

    /// Give the folders of `legacy_dir` that hold this conversation, or all of this partition's.
    ///
    /// Deleting only hides them, so an erasure has to remove them too.
    #[pyo3(signature = (partition, id=None))]
    fn legacy_folders<'py>(
        &self,
        py: Python<'py>,
        partition: PartitionArg,
        id: Option<String>,
    ) -> Object<'py> {
        self.read_partition(py, partition, move |store, partition| {
            store.legacy_folders(partition, id.as_deref())
        })
    }

    /// Delete the conversations that were written longest ago, and return their list entries.
    ///
    /// Args:
    ///     partition: By default, all.
    ///     older_than: Those last written longer ago than a timedelta, or before a datetime.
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
        self.call(py, Access::Upkeep, move |store| {
            let (selection, unused_since) =
                (args::selection(partition, None), since.as_deref().map(str::parse).transpose()?);
            Ok(Describe::describe_all(&store.prune(&Prune {
                selection,
                unused_since,
                max_partition_bytes,
                max_bytes,
                dry_run,
            })?))
        })
    }

    /// Merge in shinychat's history directories, files of records, and other programs' exports.
    ///
    /// Those of ChatGPT, Claude.ai, Open WebUI, LibreChat, OpenAI chat and ShareGPT are known by their
    /// content, as a file, a folder or a zip.
    ///
    /// It is safe to repeat. A conversation that fails stops no other, and is named in the result.
    ///
    /// Args:
    ///     partition: Only this one's. It is also where a bare record or one user's export goes.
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
        self.call(py, Access::Upkeep, move |store| {
            Ok(store.import(&sources, &options(partition, id, force))?.describe())
        })
    }

    /// Write a shinychat history directory, or JSON Lines if the path ends in `.jsonl`.
    ///
    /// A `partition` or `id` that has no conversation raises `NotFoundError`, and nothing is written.
    ///
    /// Args:
    ///     format: Instead, "markdown" or "html" to read, "openai" or "preferences" to train on, or
    ///         "messages" to analyse.
    ///     schema: 1 or 2. By default, each conversation is written as it is stored.
    ///     force: Overwrite files that no export wrote.
    #[pyo3(signature = (path, *, format=None, schema=None, partition=None, id=None, force=false))]
    #[allow(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn export<'py>(
        &self,
        py: Python<'py>,
        path: PathBuf,
        format: Option<String>,
        schema: Option<i64>,
        partition: Option<PartitionArg>,
        id: Option<String>,
        force: bool,
    ) -> Object<'py> {
        if format.is_some() && schema.is_some() {
            return Err(PyValueError::new_err(
                "a schema is for whole records; give it or a format, not both",
            ));
        }
        self.call(py, Access::Upkeep, move |store| {
            let schema = schema.map(|number| number.to_string().parse()).transpose()?;
            let format = format.map_or(Ok(Format::Records(schema)), |name| name.parse())?;
            Ok(store.export(path, format, &options(partition, id, force))?.describe())
        })
    }

    /// Merge conversations into another store, given as a `Store`, a path or a URL.
    ///
    /// A path or a URL is opened with `key`, which encrypts the copy, or else with this store's key.
    /// Only with `decrypt` does an encrypted store go into a plain one.
    #[pyo3(signature = (target, *, partition=None, id=None, force=false, key=None, decrypt=false))]
    #[allow(clippy::too_many_arguments)]
    fn copy<'py>(
        &self,
        py: Python<'py>,
        target: &Bound<'py, PyAny>,
        partition: Option<PartitionArg>,
        id: Option<String>,
        force: bool,
        key: Option<KeyArg>,
        decrypt: bool,
    ) -> Object<'py> {
        // An `AsyncStore` stands for the store that it wraps.
        let target = target.getattr_opt("_store")?.unwrap_or_else(|| target.clone());
        let target = match target.cast::<Self>() {
            Ok(_) if key.is_some() => {
                return Err(PyValueError::new_err("key is for a path or a URL; an open store has its own"));
            }
            Ok(store) => Target::Open(store.get().0.clone()),
            Err(_) => Target::Location(target.extract()?),
        };
        self.call(py, Access::Upkeep, move |store| {
            let copy = if decrypt { turntree::Store::copy_decrypting } else { turntree::Store::copy };
            let copy = |target: &turntree::Store| {
                Ok(copy(store, target, &options(partition, id, force))?.describe())
            };
            let key = key.map(|key| key.0).or_else(|| store.key().filter(|_| !decrypt).cloned());
            Ok(match target {
                Target::Open(handle) => handle.engine().map(copy),
                Target::Location(location) => {
                    Ok(turntree::Store::options().key(key).open(location).and_then(|target| copy(&target)))
                }
            })
        })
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
        self.call(py, Access::Upkeep, move |store| {
            Ok(store.downgrade(dry_run, &options(partition, id, false))?.describe())
        })
    }

    /// Return free space to the file system, and erase what was deleted. Others may go on meanwhile.
    fn compact<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.call(py, Access::Upkeep, |store| Ok(store.compact()?.describe()))
    }

    /// Write a consistent copy to a new file, which appears whole or not at all.
    ///
    /// Conversations that are still only in `legacy_dir` are not in it; `import_history` moves them in.
    fn backup<'py>(&self, py: Python<'py>, path: PathBuf) -> Object<'py> {
        self.call(py, Access::Upkeep, move |store| store.backup(path))
    }

    /// Count conversations, exchanges and bytes, in all and for each partition.
    fn stats<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.call(py, Access::Upkeep, |store| Ok(store.stats()?.describe()))
    }

    /// Check every page, row, tree and count. Damage is in the result, and is not raised.
    fn verify<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.call(py, Access::Upkeep, |store| Ok(store.verify()?.describe()))
    }
}
