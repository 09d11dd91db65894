//! An export as it is given: one file, an unpacked folder, or a zip, which is read in place.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use zip::ZipArchive;

use crate::{Error, Json, Result, Timestamp, limits};

type Zip = ZipArchive<SharedFile>;

/// A zip that holds less than this is never refused for how much it expands.
const SMALL_ZIP: u64 = 64 << 20;

pub(crate) struct Bundle {
    pub(super) path: PathBuf,
    /// Stands in where a conversation has no time of its own.
    pub(super) modified: Timestamp,
    kind: Kind,
    /// The files inside, in order, by their paths from the top with `/` between the names.
    pub(super) names: Vec<String>,
    /// The paths of files that users uploaded, by their last names, which begin with their ids.
    uploads: OnceLock<BTreeMap<String, String>>,
    upload_names: OnceLock<BTreeMap<String, String>>,
    pub(super) has_one_owner: OnceLock<bool>,
}

enum Kind {
    File,
    Folder,
    Zip(Zip),
}

impl Bundle {
    /// The export at this path, and in a folder also each zip. Fails on what cannot hold one.
    pub(crate) fn open(path: &Path) -> Result<Vec<Self>> {
        let failed = |error| Error::io(path, error);
        let metadata = path.metadata().map_err(failed)?;
        let mut start = Vec::new();
        if metadata.is_file() {
            // A file that cannot be read fails later, and stops no other.
            _ = File::open(path).and_then(|file| file.take(4).read_to_end(&mut start));
        }
        let (kind, mut names) = match &start[..] {
            _ if crate::backend::is_store(path) => return Err(Self::store_error(path)),
            b"PK\x03\x04" | b"PK\x05\x06" => open_zip(path, metadata.len())?,
            _ if metadata.is_dir() => (Kind::Folder, list(path, true).map_err(failed)?),
            _ => (Kind::File, Vec::new()),
        };
        names.retain(|name| !last_name(name).starts_with('.'));
        names.sort_unstable();
        let since_epoch =
            metadata.modified().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
        let modified = Timestamp::from_micros(since_epoch.unwrap_or_default().as_secs() as i64 * 1_000_000)?;
        let mut bundles = Vec::new();
        for name in names.extract_if(.., |name| metadata.is_dir() && is_zip(name)) {
            bundles.extend(Self::open(&path.join(name))?);
        }
        let (uploads, upload_names, has_one_owner) = Default::default();
        let this =
            Self { path: path.to_owned(), modified, kind, names, uploads, upload_names, has_one_owner };
        if this.is_one_file() || this.names.iter().any(|name| is_json(name) || is_zip(name)) {
            bundles.insert(0, this);
        }
        match bundles.is_empty() {
            true => Err(Error::operation(format!("{path:?} has no conversations: {}", super::SUPPORTED))),
            false => Ok(bundles),
        }
    }

    pub(crate) fn store_error(location: &Path) -> Error {
        let location = crate::display_location(location);
        Error::operation(format!(
            "{location:?} is a store, not an export; `copy` merges one store into another"
        ))
    }

    pub(super) fn is_one_file(&self) -> bool {
        matches!(self.kind, Kind::File)
    }

    /// Calls `read` with the file of this name, and whether that is a file on disk.
    pub(super) fn with_file<T>(
        &self,
        name: &str,
        read: impl FnOnce(&mut dyn Read, bool) -> T,
    ) -> io::Result<T> {
        match &self.kind {
            Kind::File => Ok(read(&mut File::open(&self.path)?, self.path.is_file())),
            Kind::Folder => Ok(read(&mut File::open(self.path.join(name))?, true)),
            Kind::Zip(shared) => {
                let mut zip = shared.clone();
                let file = zip.by_name(name)?;
                // The expansion was checked by the size that it declares, so little more than that is read.
                let declared = file.size();
                Ok(read(&mut file.take(declared + 1), false))
            }
        }
    }

    /// The bytes of a small file in the export, or beside it. None if it has more than `limit`.
    pub(super) fn bytes(&self, name: &str, limit: usize) -> io::Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        let mut read = |file: &mut dyn Read, size: u64| match size > limit as u64 {
            true => Ok(false),
            false => file.take(size + 1).read_to_end(&mut bytes).map(|_| true),
        };
        let fits = if let Kind::Zip(shared) = &self.kind {
            let mut zip = shared.clone();
            let mut file = zip.by_name(name)?;
            let size = file.size();
            read(&mut file, size)?
        } else {
            let mut file = File::open(self.folder().join(name))?;
            let size = file.metadata()?.len();
            read(&mut file, size)?
        };
        Ok(fits.then_some(bytes))
    }

    pub(super) fn json(&self, name: &str) -> Option<Json> {
        Json::from_slice(&self.bytes(name, limits::ATTACHMENT_BYTES).ok()??).ok()
    }

    /// The path of the uploaded file that has this id, and the name that its user gave it.
    pub(super) fn upload(&self, id: &str) -> Option<(&str, &str)> {
        let uploads = self.uploads.get_or_init(|| {
            let beside = self.is_one_file().then(|| list(self.folder(), false).ok()).flatten();
            let uploads = beside.iter().flatten().chain(&self.names).filter(|name| is_upload(name));
            uploads.map(|name| (last_name(name).to_owned(), name.clone())).collect()
        });
        let (last, path) = uploads.range(id.to_owned()..).next().filter(|_| is_upload(id))?;
        let rest = last.strip_prefix(id).filter(|rest| rest.is_empty() || rest.starts_with(['-', '.']))?;
        let names = self.upload_names.get_or_init(|| {
            const NAMES: &str = "conversation_asset_file_names.json";
            let listed = self.names.iter().map(String::as_str).find(|name| last_name(name) == NAMES);
            let names = self.json(listed.unwrap_or(NAMES)).unwrap_or_else(Json::null);
            names
                .members()
                .filter_map(|(key, name)| Some((key.raw().to_owned(), name.as_text()?.to_string())))
                .collect()
        });
        Some((path, names.get(last).map_or(rest.strip_prefix('-').unwrap_or(last), String::as_str)))
    }

    fn folder(&self) -> &Path {
        match self.path.parent().filter(|_| self.is_one_file()) {
            Some(parent) if parent.as_os_str().is_empty() => Path::new("."),
            parent => parent.unwrap_or(&self.path),
        }
    }
}

/// A file whose clones each have their own position, so that attachments are read beside the conversations.
#[derive(Clone)]
struct SharedFile {
    file: Arc<Mutex<File>>,
    position: u64,
}

impl Read for SharedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.lock();
        file.seek(SeekFrom::Start(self.position))?;
        file.read(buffer).inspect(|&len| self.position += len as u64)
    }
}

impl Seek for SharedFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let mut file = self.file.lock();
        file.seek(SeekFrom::Start(self.position))?;
        file.seek(to).inspect(|&position| self.position = position)
    }
}

fn read_zip(path: &Path) -> io::Result<Zip> {
    Ok(ZipArchive::new(SharedFile { file: Arc::new(File::open(path)?.into()), position: 0 })?)
}

fn open_zip(path: &Path, size: u64) -> Result<(Kind, Vec<String>)> {
    let damaged =
        |error: io::Error| Error::operation(format!("{path:?} is a damaged or incomplete zip: {error}"));
    let (zip, mut names, mut expanded) = (read_zip(path).map_err(damaged)?, Vec::new(), 0u64);
    for index in 0..zip.len() {
        let entry = zip.by_index_data(index).map_err(|error| damaged(error.into()))?;
        expanded = expanded.saturating_add(entry.size());
        names.extend(entry.name().ok().filter(|_| entry.is_file()).map(String::from));
    }
    if expanded > SMALL_ZIP {
        limits::check(
            "the factor by which the zip expands",
            (expanded / size) as usize,
            limits::ZIP_EXPANSION,
        )?;
    }
    if names.iter().any(|name| last_name(name) == "record.json") {
        return Err(Error::operation(format!(
            "{path:?} holds a history directory; unpack it, and import that"
        )));
    }
    Ok((Kind::Zip(zip), names))
}

/// The files in a folder. Links are not followed, so an export cannot name a file outside itself.
fn list(top: &Path, with_folders: bool) -> io::Result<Vec<String>> {
    let (mut pending, mut names) = (vec![String::new()], Vec::new());
    while let Some(folder) = pending.pop() {
        for entry in top.join(&folder).read_dir()? {
            let entry = entry?;
            let (kind, name) = (entry.file_type()?, folder.clone() + &entry.file_name().to_string_lossy());
            if kind.is_file() {
                names.push(name);
            } else if kind.is_dir() && with_folders && !last_name(&name).starts_with('.') {
                pending.push(name + "/");
            }
        }
    }
    Ok(names)
}

pub(super) fn last_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// ChatGPT names what a user uploaded by its id. It is an attachment, even if it is JSON or a zip.
fn is_upload(path: &str) -> bool {
    let id = ["file-", "file_"].iter().find_map(|start| last_name(path).strip_prefix(start));
    id.is_some_and(|id| id.bytes().take_while(u8::is_ascii_alphanumeric).count() >= 6)
}

pub(super) fn is_json(path: &str) -> bool {
    [".json", ".jsonl", ".ndjson"].iter().any(|end| path.to_lowercase().ends_with(end)) && !is_upload(path)
}

pub(super) fn is_zip(path: &str) -> bool {
    path.to_lowercase().ends_with(".zip") && !is_upload(path)
}
