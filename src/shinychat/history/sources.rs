//! Finds the conversations in what is given to an import, holding one at a time.

use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::{Envelope, RECORD, names, read};
use crate::formats::read::{Bundle, Entry, Imported};
use crate::{Error, Partition, Result, Selection, formats};

/// One conversation, found but not yet read.
pub(crate) struct Item {
    pub(crate) path: PathBuf,
    /// In a file of several records, the number of its line or element.
    pub(crate) position: Option<(&'static str, usize)>,
    form: Result<Form>,
}

enum Form {
    Directory,
    Entry(Entry),
}

impl Item {
    /// None if it lies in a directory that the selection leaves out.
    pub(crate) fn read(&self, selection: &Selection) -> Result<Option<Envelope>> {
        match self.form.as_ref().map_err(Error::clone)? {
            Form::Entry(entry) => read_entry(entry, selection).map(Some),
            Form::Directory => {
                let name = |above| {
                    self.path
                        .ancestors()
                        .nth(above)?
                        .file_name()?
                        .to_str()
                        .filter(|name| names::is_name(name))
                };
                let hints = [selection.chat_id.as_ref(), selection.scope.as_ref()];
                let partition = name(2).zip(name(1)).map(|names| names::partition(names.into(), hints));
                if partition.as_ref().is_some_and(|partition| !selection.covers(partition)) {
                    return Ok(None);
                }
                let loaded =
                    read::conversation(&self.path)?.ok_or_else(|| Error::record(RECORD, "is missing"))?;
                Envelope::new(partition, loaded).unless_foreign().map(Some)
            }
        }
    }
}

pub(crate) struct Sources {
    /// Conversations' directories, and errors met while looking for them.
    directories: Vec<Item>,
    files: Vec<Bundle>,
}

impl Sources {
    /// Fails if a source does not exist, or is a directory with no conversation in it.
    pub(crate) fn find(paths: &[impl AsRef<Path>]) -> Result<Self> {
        let mut sources = Self { directories: Vec::new(), files: Vec::new() };
        for path in paths.iter().map(AsRef::as_ref) {
            if crate::is_database(path) {
                return Err(Bundle::store_error(path));
            }
            let failed = |error| Error::io(path, error);
            let is_directory = path.metadata().map_err(failed)?.is_dir();
            if !is_directory && !is_in_conversation(path) {
                sources.files.extend(Bundle::open(path)?);
                continue;
            }
            // The names of the directories above say whose the conversations are.
            let whole = path.canonicalize().map_err(failed)?;
            let before = sources.directories.len();
            sources.walk(if is_directory { &whole } else { whole.parent().unwrap_or(&whole) });
            if sources.directories.len() == before
                && path.read_dir().is_ok_and(|mut inside| inside.next().is_some())
            {
                sources.files.extend(Bundle::open(path)?);
            }
        }
        Ok(sources)
    }

    /// How many conversations there are, if that is known before they are read.
    pub(crate) fn count(&self) -> Option<u64> {
        self.files.is_empty().then_some(self.directories.len() as u64)
    }

    pub(crate) fn into_items(self) -> impl Iterator<Item = Item> + Send {
        let item = |entry: Entry| Item {
            path: entry.path.clone(),
            position: entry.position(),
            form: Ok(Form::Entry(entry)),
        };
        self.directories.into_iter().chain(formats::read::stream(self.files, Envelope::is_record).map(item))
    }

    fn walk(&mut self, top: &Path) {
        let (mut pending, mut links) = (vec![top.to_owned()], HashSet::default());
        while let Some(path) = pending.pop() {
            if path.join(RECORD).symlink_metadata().is_ok() {
                self.directories.push(Item { path, position: None, form: Ok(Form::Directory) });
                continue;
            }
            let mut entries = match path.read_dir().and_then(Iterator::collect::<std::io::Result<Vec<_>>>) {
                Ok(entries) => entries,
                Err(error) => {
                    self.directories.push(Item { form: Err(Error::io(&path, error)), path, position: None });
                    continue;
                }
            };
            entries.sort_by_cached_key(|entry| std::cmp::Reverse(entry.file_name()));
            if entries.iter().any(|entry| entry.file_name() == super::TURNS) {
                // A first save that failed: reading it says so.
                self.directories.push(Item { path, position: None, form: Ok(Form::Directory) });
                continue;
            }
            for entry in entries.iter().filter(|entry| entry.file_name() != super::write::STAGE) {
                let (Ok(kind), path) = (entry.file_type(), entry.path()) else { continue };
                let is_new = |target: PathBuf| {
                    target.is_dir()
                        && !target.starts_with(top)
                        && !top.starts_with(&target)
                        && links.insert(target)
                };
                if kind.is_dir() || (kind.is_symlink() && path.canonicalize().is_ok_and(is_new)) {
                    pending.push(path);
                }
            }
        }
    }
}

/// One of our own records, or a conversation from another program.
fn read_entry(entry: &Entry, selection: &Selection) -> Result<Envelope> {
    let json = entry.json()?;
    let Some(imported) = formats::read::conversation(&json, entry) else {
        return Envelope::read(&json)
            .map_err(|error| if Envelope::is_record(&json) { error } else { Entry::unknown(&json) });
    };
    let Imported { record, owner, repairs, made_from } = imported?;
    // A scope says where one user's export goes. Among several users, it picks one, and never mixes them.
    let owner = owner.filter(|_| selection.scope.is_none() || !entry.bundle.has_one_owner());
    let chat_id = selection.chat_id.clone().unwrap_or_else(|| "chat".into());
    let partition = owner.map(|owner| Partition::new(chat_id, owner));
    Ok(Envelope { partition, record: record.into(), original: None, written: None, repairs, made_from })
}

/// Whether a file is one of the three in a conversation's directory.
fn is_in_conversation(path: &Path) -> bool {
    path.file_name().is_some_and(|name| [RECORD, super::TURNS, super::UI].iter().any(|own| name == *own))
        && path.with_file_name(RECORD).is_file()
}
