//! Finds the store file that a path names, or puts one there.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::{fs, thread};

use super::disk::{self, Disk};
use super::draft::Draft;
use super::failure::not_a_store;
use crate::backend::Backend;
use crate::{Error, Result};

/// As many symbolic links as Linux follows.
const MOST_LINKS: usize = 40;

/// Returns the absolute path, free of links, of the file at `path`.
pub(super) fn locate(path: &Path, create: bool) -> Result<PathBuf> {
    let failed = |error| Error::io(path, error);
    let deadline = std::time::Instant::now() + super::PATIENCE;
    loop {
        match fs::metadata(path) {
            Ok(found) if found.is_dir() => return Err(not_a_store(path, "it is a directory")),
            Ok(found) if !found.is_file() => return Err(not_a_store(path, "it is not a regular file")),
            Ok(found) if found.len() == 0 && create && std::time::Instant::now() < deadline => {
                replace_empty(&path.canonicalize().map_err(failed)?)?;
            }
            Ok(_) => return path.canonicalize().map_err(failed),
            Err(error) if error.kind() == ErrorKind::NotFound && create => {
                match Draft::build(&prepare(path).map_err(failed)?, None)?.publish() {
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
fn replace_empty(path: &Path) -> Result<()> {
    let failed = |error| Error::io(path, error);
    match Disk::sole(path).map_err(failed)? {
        Some(empty) if empty.len().map_err(failed)? == 0 => {
            Draft::build(path, None)?.replace().map_err(failed)
        }
        _ => {
            thread::sleep(super::PAUSE);
            Ok(())
        }
    }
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
    from.read(&mut |rows| {
        draft = Some(Draft::build(&target, Some(rows))?);
        Ok(())
    })?;
    draft.map_or(Ok(()), Draft::publish).map_err(failed)
}
