//! Finds the conversations in what is given to an import, holding one at a time.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::{Envelope, RECORD, names, read};
use crate::{Error, Json, Result, Selection, limits};

/// One conversation, found but not yet read.
pub(crate) struct Item {
    pub(crate) path: PathBuf,
    /// In a file of several records, the number of its line or element.
    pub(crate) position: Option<(&'static str, usize)>,
    form: Result<Form>,
}

enum Form {
    Directory,
    Text(Vec<u8>),
    Parsed(Json),
}

impl Item {
    /// None if it lies in a directory that the selection leaves out.
    pub(crate) fn read(&self, selection: &Selection) -> Result<Option<Envelope>> {
        match self.form.as_ref().map_err(Error::clone)? {
            Form::Text(bytes) => Envelope::read(&parse(bytes)?).map(Some),
            Form::Parsed(json) => Envelope::read(json).map(Some),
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
    files: Vec<PathBuf>,
}

impl Sources {
    /// Fails if a source does not exist, or is a directory with no conversation in it.
    pub(crate) fn find(paths: &[impl AsRef<Path>]) -> Result<Self> {
        let mut sources = Self { directories: Vec::new(), files: Vec::new() };
        for path in paths.iter().map(AsRef::as_ref) {
            let failed = |error| Error::io(path, error);
            let is_directory = path.metadata().map_err(failed)?.is_dir();
            if !is_directory && !is_in_conversation(path) {
                sources.files.push(path.to_owned());
                continue;
            }
            // The names of the directories above say whose the conversations are.
            let whole = path.canonicalize().map_err(failed)?;
            let before = sources.directories.len();
            sources.walk(if is_directory { &whole } else { whole.parent().unwrap_or(&whole) });
            if sources.directories.len() == before
                && path.read_dir().is_ok_and(|mut inside| inside.next().is_some())
            {
                return Err(Error::operation(format!(
                    "{path:?} is not a history directory: there is no {RECORD} under it"
                )));
            }
        }
        Ok(sources)
    }

    /// How many conversations there are, if that is known before they are read.
    pub(crate) fn count(&self) -> Option<u64> {
        self.files.is_empty().then_some(self.directories.len() as u64)
    }

    pub(crate) fn into_items(self) -> impl Iterator<Item = Item> + Send {
        self.directories.into_iter().chain(self.files.into_iter().flat_map(records))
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

/// A record may be as deep as the limit allows, inside an envelope, inside a list.
fn parse(bytes: &[u8]) -> Result<Json> {
    Json::from_wrapped(bytes, 2)
}

/// Whether a file is one of the three in a conversation's directory.
fn is_in_conversation(path: &Path) -> bool {
    path.file_name().is_some_and(|name| [RECORD, super::TURNS, super::UI].iter().any(|own| name == *own))
        && path.with_file_name(RECORD).is_file()
}

/// The records in a file of JSON or JSON Lines.
fn records(path: PathBuf) -> Box<dyn Iterator<Item = Item> + Send> {
    let opened = File::open(&path).map_err(|error| Error::io(&path, error));
    let mut lines = match opened {
        Ok(file) => {
            Lines { reader: Some(BufReader::with_capacity(1 << 16, file)), path: path.clone(), number: 0 }
        }
        Err(error) => return Box::new([Item { path, position: None, form: Err(error) }].into_iter()),
    };
    // It is JSON Lines if one of its first two lines is a whole record, so a damaged first line costs no other.
    let mut start: VecDeque<(usize, Result<Vec<u8>>)> = VecDeque::new();
    let is_blank = |line: &[u8]| matches!(line.trim_ascii(), b"" | b"\xef\xbb\xbf");
    let is_record = |line: &[u8]| !line.starts_with(b" ") && parse(line).is_ok_and(|json| json.is_object());
    let (mut tried, mut is_lines) = (0, false);
    while tried < 2
        && !is_lines
        && let Some((number, line)) = lines.next()
    {
        let opens_list = tried == 0
            && line.as_ref().is_ok_and(|line| {
                line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii().starts_with(b"[")
            });
        tried += if opens_list { 2 } else { usize::from(!line.as_deref().is_ok_and(is_blank)) };
        is_lines = line.as_deref().map_or(true, is_record);
        start.push_back((number, line));
    }
    let lines = start.into_iter().chain(lines);
    if is_lines || tried == 0 {
        let item = move |(number, line): (usize, Result<Vec<u8>>)| Item {
            path: path.clone(),
            position: Some(("line", number)),
            form: line.map(Form::Text),
        };
        return Box::new(lines.filter(move |(_, line)| !line.as_deref().is_ok_and(is_blank)).map(item));
    }
    match document(&path, lines.map(|(_, line)| line)) {
        Ok(json) if json.is_array() => {
            let item = |(number, json)| Item {
                path: path.clone(),
                position: Some(("record", number)),
                form: Ok(Form::Parsed(json)),
            };
            Box::new((1..).zip(json.elements()).map(item).collect::<Vec<_>>().into_iter())
        }
        json => Box::new([Item { path, position: None, form: json.map(Form::Parsed) }].into_iter()),
    }
}

fn document(path: &Path, lines: impl Iterator<Item = Result<Vec<u8>>>) -> Result<Json> {
    let check = |size| limits::check("the size of a JSON file in bytes", size, limits::RECORD_BYTES);
    check(path.metadata().map_or(0, |file| file.len() as usize))?;
    let mut whole = Vec::new();
    for line in lines {
        whole.extend(line?);
        check(whole.len())?;
    }
    parse(&whole)
}

/// Numbered lines, each with its line feed. An error is the last.
struct Lines {
    reader: Option<BufReader<File>>,
    path: PathBuf,
    number: usize,
}

impl Iterator for Lines {
    type Item = (usize, Result<Vec<u8>>);

    fn next(&mut self) -> Option<Self::Item> {
        let (mut reader, mut line) = (self.reader.take()?, Vec::new());
        self.number += 1;
        let read = read_line(&mut reader, &mut line).map_err(|error| Error::io(&self.path, error));
        let read =
            read.and_then(|len| limits::check("the length of a line in bytes", len, limits::RECORD_BYTES));
        self.reader = read.is_ok().then_some(reader);
        (read.is_err() || !line.is_empty()).then(|| (self.number, read.map(|()| line)))
    }
}

/// Returns the line's length, which past the limit is not all read. A very long line in a file is measured
/// before it is held, so that refusing it takes no memory.
fn read_line(reader: &mut BufReader<File>, line: &mut Vec<u8>) -> std::io::Result<usize> {
    const UNMEASURED: usize = 16 << 20;
    let most = (limits::RECORD_BYTES + 1 - UNMEASURED) as u64;
    if reader.take(UNMEASURED as u64).read_until(b'\n', line)? < UNMEASURED || line.ends_with(b"\n") {
        return Ok(line.len());
    }
    if let Ok(position) = reader.stream_position() {
        let rest = reader.take(most).skip_until(b'\n')?;
        if rest as u64 == most {
            return Ok(line.len() + rest);
        }
        reader.seek(SeekFrom::Start(position))?;
        line.reserve_exact(rest);
    }
    reader.take(most).read_until(b'\n', line).map(|_| line.len())
}
