//! A history directory that is read in place, and never written.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use foldhash::HashMap;

use super::read::is_absent;
use super::{RECORD, TURNS, UI, names, read};
use crate::json::Reader;
use crate::tables::Head;
use crate::{AnyRecord, Dialect, Error, Json, ListEntry, NodeContent, Partition, Parts, Result, Schema};

/// Past this many list entries, all are forgotten.
const REMEMBERED: usize = 100_000;

/// When a `record.json` was written, and its size. Every save replaces that file.
type Stamp = (Option<SystemTime>, u64);

pub(crate) struct Legacy {
    root: PathBuf,
    /// Only ever tried, never waited for: after a fork, the thread that held it may not exist.
    entries: Mutex<HashMap<PathBuf, (Stamp, Option<ListEntry>)>>,
}

impl Legacy {
    pub(crate) fn new(root: PathBuf) -> Self {
        Self { root, entries: Mutex::default() }
    }

    /// The history directory that `TurntreeStore()` has put this file in, if it is such a file.
    pub(crate) fn around(store: &Path) -> Option<PathBuf> {
        let store = std::path::absolute(store).ok().filter(|_| store.ends_with("history.turntree"))?;
        let root = store.parent()?;
        children(root, names::is_name).is_ok_and(|chats| !chats.is_empty()).then(|| root.to_owned())
    }

    /// The folders that hold one conversation, or all of a partition's.
    pub(crate) fn folders(&self, partition: &Partition, id: Option<&str>) -> Vec<PathBuf> {
        let scopes = self.directories(partition).into_iter().filter(|_| id.is_none_or(names::is_id));
        scopes
            .map(|scope| id.iter().fold(scope, |scope, id| scope.join(id)))
            .filter(|own| own.is_dir())
            .collect()
    }

    pub(crate) fn get(&self, partition: &Partition, id: &str) -> Result<Option<AnyRecord>> {
        if !names::is_id(id) {
            return Ok(None);
        }
        let Some((_, directory)) =
            self.latest(self.directories(partition).iter().map(|scope| scope.join(id)))
        else {
            return Ok(None);
        };
        let mut record = read::conversation(&directory)?.map(|loaded| loaded.record);
        // shinychat too goes by the directory's name.
        record.iter_mut().for_each(|record| record.header_mut().id = id.to_owned());
        Ok(record)
    }

    /// The folders of each of the partition's conversations, apart from those whose id is to be skipped.
    pub(crate) fn conversations(
        &self,
        partition: &Partition,
        skip: &dyn Fn(&str) -> bool,
    ) -> Result<HashMap<String, Vec<PathBuf>>> {
        let mut homes = HashMap::<String, Vec<PathBuf>>::default();
        for scope in self.directories(partition) {
            for id in children(&scope, |id| names::is_id(id) && !skip(id))? {
                homes.entry(id.clone()).or_default().push(scope.join(id));
            }
        }
        Ok(homes)
    }

    /// The list entries of the same, apart from unreadable ones.
    pub(crate) fn list(&self, partition: &Partition, skip: &dyn Fn(&str) -> bool) -> Result<Vec<ListEntry>> {
        let entry = |(id, homes): (String, Vec<PathBuf>)| {
            let (stamp, directory) = self.latest(homes.into_iter())?;
            Some(ListEntry { id, ..self.entry(stamp, directory)? })
        };
        Ok(self.conversations(partition, skip)?.into_iter().filter_map(entry).collect())
    }

    pub(crate) fn partitions(&self) -> Result<Vec<Partition>> {
        let mut partitions = Vec::new();
        for chat in children(&self.root, names::is_name)? {
            let scopes = children(&self.root.join(&chat), names::is_name)?;
            partitions.extend(scopes.iter().map(|scope| names::partition([&chat, scope], [None; 2])));
        }
        partitions.sort_unstable();
        partitions.dedup();
        Ok(partitions)
    }

    fn directories(&self, partition: &Partition) -> Vec<PathBuf> {
        let all =
            if partition.is_named() { names::directory_names(partition) } else { vec![partition.clone()] };
        let pairs = all.iter().map(|own| [own.chat_id().escaped(), own.scope().escaped()]);
        let safe = pairs.filter(|pair| pair.iter().all(|name| names::is_name(name)));
        safe.map(|[chat, scope]| self.root.join(chat).join(scope)).collect()
    }

    /// Of the directories that could hold one conversation, the one that was saved last.
    fn latest(&self, directories: impl Iterator<Item = PathBuf>) -> Option<(Stamp, PathBuf)> {
        let stamped = directories.filter_map(|directory| match directory.join(RECORD).metadata() {
            Ok(file) => Some(((file.modified().ok(), file.len()), directory)),
            Err(error) if is_absent(&error) => None,
            // Reading it will say what is wrong.
            Err(_) => Some(((None, 0), directory)),
        });
        stamped.max()
    }

    fn entry(&self, stamp: Stamp, directory: PathBuf) -> Option<ListEntry> {
        if let Some((_, entry)) = self
            .entries
            .try_lock()
            .ok()
            .and_then(|entries| entries.get(&directory).filter(|(known, _)| *known == stamp).cloned())
        {
            return entry;
        }
        let bytes = read::file(&directory.join(RECORD)).ok()??;
        let journals =
            [TURNS, UI].into_iter().filter_map(|name| Some(directory.join(name).metadata().ok()?.len()));
        let entry = summarize(&bytes, stamp.1 + journals.sum::<u64>()).ok();
        let entry = entry.map(|entry| ListEntry { dialect: dialect(&directory), ..entry });
        if let Ok(mut entries) = self.entries.try_lock() {
            if entries.len() >= REMEMBERED {
                entries.clear();
            }
            entries.insert(directory, (stamp, entry.clone()));
        }
        entry
    }
}

/// Goes by how the first turn in the journal begins: R's are strings, and Python's are objects.
fn dialect(directory: &Path) -> Dialect {
    let mut start = Vec::new();
    _ = std::fs::File::open(directory.join(TURNS)).and_then(|file| file.take(64).read_to_end(&mut start));
    let start = String::from_utf8_lossy(&start);
    match start.split_once("\"data\":").and_then(|(_, turn)| turn.trim_start().chars().next()) {
        Some('"') => Dialect::R,
        Some('{') => Dialect::Python,
        _ => Dialect::Any,
    }
}

fn summarize(record: &[u8], size_bytes: u64) -> Result<ListEntry> {
    fn outline<C: NodeContent>(json: &Json, size_bytes: u64) -> Result<ListEntry> {
        let mut nodes = 0;
        let skip = |_, reader: &mut Reader<'_>| {
            nodes += 1;
            reader.value();
            Ok(None)
        };
        let header = Parts::<C>::read(json, skip)?.header;
        let (mut info, _) = header.to_stored(C::SCHEMA)?;
        (info.created_at, info.updated_at) = (info.created_at.zulu(), info.updated_at.zulu());
        let mut head = Head::new(info);
        (head.nodes, head.life.written) = (nodes, head.info.updated_at.micros());
        Ok(ListEntry { size_bytes, ..head.into() })
    }
    let json = Json::from_slice(record)?;
    match Schema::of(&json)? {
        Schema::V1 => outline::<crate::V1Node>(&json, size_bytes),
        Schema::V2 => outline::<crate::Exchange>(&json, size_bytes),
    }
}

/// The names in a directory that pass the test. One that does not exist has none.
fn children(directory: &Path, wanted: impl Fn(&str) -> bool) -> Result<Vec<String>> {
    let entries = match directory.read_dir() {
        Err(error) if is_absent(&error) => return Ok(Vec::new()),
        entries => entries.and_then(Iterator::collect::<std::io::Result<Vec<_>>>),
    };
    let names = entries
        .map_err(|error| Error::io(directory, error))?
        .into_iter()
        .filter_map(|entry| entry.file_name().into_string().ok());
    Ok(names.filter(|name| wanted(name)).collect())
}
