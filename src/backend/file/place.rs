//! Finds the store file that a path names, or puts one there.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::disk::{self, Disk};
use super::draft::Draft;
use super::failure::{attempt, not_a_store};
use super::locks::poll;
use crate::backend::{Backend, FORMAT};
use crate::wait::Deadline;
use crate::{Error, Result};

/// As many symbolic links as Linux follows.
const MOST_LINKS: usize = 40;

/// Returns the absolute path, free of links, of the file at `path`.
pub(super) fn locate(path: &Path, create: bool, deadline: Deadline) -> Result<PathBuf> {
    let failed = |error| Error::io(path, error);
    loop {
        match fs::metadata(path) {
            Ok(found) if found.is_dir() => return Err(not_a_store(path, "it is a directory")),
            Ok(found) if !found.is_file() => return Err(not_a_store(path, "it is not a regular file")),
            Ok(found) if found.len() == 0 && create => {
                replace_empty(&path.canonicalize().map_err(failed)?, deadline)?;
            }
            Ok(_) => return path.canonicalize().map_err(failed),
            Err(error) if error.kind() == ErrorKind::NotFound && create => {
                match Draft::empty(&prepare(path).map_err(failed)?, FORMAT)?.publish() {
                    Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(failed(error)),
                    _ => return path.canonicalize().map_err(failed),
                }
            }
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) && !create =>
            {
                return Err(Error::StoreNotFound { location: path.display().to_string() });
            }
            Err(error) => return Err(failed(error)),
        }
    }
}

/// Turns an empty file, such as `mkstemp` leaves, into a store, unless another process is doing so.
fn replace_empty(path: &Path, deadline: Deadline) -> Result<()> {
    attempt(path, || {
        poll(deadline, "another process to create the store", || {
            if path.metadata()?.len() > 0 {
                return Ok(Some(()));
            }
            match Disk::sole(path)? {
                Some(empty) if empty.len()? == 0 => Ok(Some(Draft::empty(path, FORMAT)?.replace()?)),
                _ => Ok(None),
            }
        })
    })
}

/// Starts the name of something that belongs beside `store`. A hash keeps it short however long the store's is.
pub(super) fn hidden_name(kind: &str, store: &Path) -> String {
    let name = store.file_name().unwrap_or_default();
    format!(".turntree-{kind}-{:08x}", crc32fast::hash(name.as_encoded_bytes()))
}

/// Follows links to where a new file would go, and durably creates the directories above it.
fn prepare(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MOST_LINKS {
        let Ok(target) = fs::read_link(&path) else { break };
        path.pop();
        path.push(target);
    }
    let names_directory = path.as_os_str().as_encoded_bytes().ends_with(b"/");
    let (Some(parent), Some(name), false) = (path.parent(), path.file_name(), names_directory) else {
        return Err(io::Error::new(ErrorKind::InvalidInput, "the path does not end in a file name"));
    };
    let missing: Vec<_> = parent.ancestors().take_while(|directory| !directory.exists()).collect();
    fs::create_dir_all(parent)?;
    missing.into_iter().try_for_each(disk::sync_name)?;
    Ok(parent.canonicalize()?.join(name))
}

/// Writes one consistent state of `from` as a new store file, which appears whole or not at all.
pub(crate) fn backup(from: &dyn Backend, to: &Path) -> Result<()> {
    if crate::is_database(to) {
        return Err(Error::operation("a backup is a file; use copy to fill a PostgreSQL database"));
    }
    let failed = |error| Error::io(to, error);
    if to.exists() {
        let reason = "it already exists, and a backup never overwrites; choose another name";
        return Err(failed(io::Error::new(ErrorKind::AlreadyExists, reason)));
    }
    let target = prepare(to).map_err(failed)?;
    let mut draft = None;
    from.read(&mut |rows| draft.insert(Draft::empty(&target, rows.format())?).fill(rows))?;
    draft.map_or(Ok(()), Draft::publish).map_err(failed)
}
