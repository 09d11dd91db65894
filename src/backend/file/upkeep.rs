//! Compaction and the integrity check.

use std::io::ErrorKind;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use super::disk::{Disk, WRITER_BYTE};
use super::draft::{self, Draft};
use super::failure::contain;
use super::handle::{CACHE_BYTES, Handle};
use super::storage::Scratch;
use super::{PATIENCE, PAUSE};
use crate::backend::Compaction;
use crate::{Error, Result};

/// Long enough for a passing command to finish with the file.
const WAIT_FOR_SOLE_ACCESS: Duration = Duration::from_millis(50);

pub(super) fn size(path: &Path) -> Result<u64> {
    fs::metadata(path).map(|file| file.len()).map_err(|error| Error::io(path, error))
}

/// Repeats `attempt` until it gives something, or for `limit`.
pub(super) fn keep_trying<T>(
    limit: Duration,
    mut attempt: impl FnMut() -> Result<Option<T>>,
) -> Result<Option<T>> {
    let deadline = Instant::now() + limit;
    loop {
        match attempt()? {
            None if Instant::now() < deadline => thread::sleep(PAUSE),
            outcome => return Ok(outcome),
        }
    }
}

/// The caller has let go of the file, which was `bytes_before` long.
pub(super) fn compact(path: &Path, bytes_before: u64) -> Result<Compaction> {
    draft::sweep(path);
    let erased = match rewrite(path) {
        // The file is a mount point, or its directory or its owner is not ours to touch.
        Err(Error::Io { source, .. })
            if matches!(
                source.kind(),
                ErrorKind::PermissionDenied | ErrorKind::ResourceBusy | ErrorKind::ReadOnlyFilesystem
            ) =>
        {
            false
        }
        other => other?,
    };
    if !erased {
        compact_in_place(path)?;
    }
    Ok(Compaction { bytes_before, bytes_after: size(path)?, erased })
}

/// Replaces the file by a copy of its live rows. False if it has other users or other names.
fn rewrite(path: &Path) -> Result<bool> {
    let failed = |error| Error::io(path, error);
    let Some(disk) = keep_trying(WAIT_FOR_SOLE_ACCESS, || Disk::sole(path).map_err(failed))? else {
        return Ok(false);
    };
    let original = fs::metadata(path).map_err(failed)?;
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::nlink(&original) > 1 {
        return Ok(false);
    }
    // Whoever opens the old file meanwhile waits for this handle's lock, then finds the new one.
    Handle::reader(disk)?.read(&mut |rows| {
        let draft = Draft::build(path, Some(rows))?;
        draft.resemble(&original).and_then(|()| draft.replace()).map_err(failed)
    })?;
    Ok(true)
}

fn compact_in_place(path: &Path) -> Result<()> {
    let mut handle = super::open_reader(path)?.writer()?;
    match keep_trying(PATIENCE, || Ok(handle.compact()?.then_some(())))? {
        Some(()) => handle.close(),
        None => Err(Error::operation(format!(
            "{path:?} was being read the whole time, so it was not compacted; try again when it is quieter"
        ))),
    }
}

/// Verifies the checksum of every page in use. Readers go on meanwhile, and writers wait: a snapshot
/// would not keep redb's own tables in place.
pub(super) fn check(path: &Path) -> Result<Vec<String>> {
    let checked = contain(|| {
        let disk = Disk::shared(path, false)?;
        disk.wait_for_shared(WRITER_BYTE)?;
        let mut builder = redb::Builder::new();
        builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true);
        let database = builder.create_with_backend(Scratch::new(disk)?)?;
        super::handle::check_tables(&redb::ReadableDatabase::begin_read(&database)?)
    });
    match checked.map_err(|failure| failure.at(path)) {
        Ok(()) => Ok(Vec::new()),
        Err(Error::Corrupt { reason } | Error::NotAStore { reason, .. }) => Ok(vec![reason]),
        Err(error) => Err(error),
    }
}
