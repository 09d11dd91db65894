//! Keeps a closed file about as long as its contents.
//!
//! redb doubles a full file, takes each page from its smallest free block, and on closing trims only what
//! is free at the end. Unless the file is a power of two long, that block is at the very end.

use redb::StorageBackend;

use super::disk::{Disk, LIVE_WRITER_BYTE, WRITER_BYTE, byte, to_io};
use super::failure::Attempt;
use super::storage::Storage;

const PAGE: u64 = super::pieces::PAGE as u64;
/// From this length on, redb grows by whole regions.
const REGION: u64 = 4 << 30;
/// Where redb's header counts the pages of a file with one region.
const PAGE_COUNT_OFFSET: u64 = 28;
/// Moving pages reads the whole file, which past this length would make closing noticeably slow.
const LARGEST_TO_TIDY: u64 = 64 << 20;

/// Extends a file that nobody is writing, with a hole, to its header and a power of two of pages.
pub(super) fn round_up(disk: &Disk) -> Attempt {
    let (start, end) = byte(WRITER_BYTE);
    if !disk.file.try_lock_range(start, end).map_err(to_io)? {
        return Ok(());
    }
    let mut pages = [0; 4];
    disk.read(PAGE_COUNT_OFFSET, &mut pages)?;
    let pages = u64::from(u32::from_le_bytes(pages));
    let (stated, rounded) = (PAGE * (1 + pages), PAGE * (1 + pages.next_power_of_two()));
    // A file that is shorter than its header says is damaged, and must stay recognisably so.
    if disk.len()? == stated
        && (stated + 1..REGION).contains(&rounded)
        && !disk.is_locked(LIVE_WRITER_BYTE).map_err(to_io)?
    {
        disk.set_len(rounded)?;
        disk.sync()?;
    }
    Ok(disk.file.unlock_range(start, end).map_err(to_io)?)
}

/// After the last writer has closed a file that it grew, moves down the pages that lie beyond a hole.
pub(super) fn close_gap(storage: &Storage) -> Attempt {
    let disk = &storage.disk;
    let len = disk.len()?;
    if !storage.has_grown()
        || len > LARGEST_TO_TIDY
        || allocated(disk).is_none_or(|bytes| bytes > len - len / 8)
    {
        return Ok(());
    }
    let (start, end) = byte(LIVE_WRITER_BYTE);
    disk.file.unlock_range(start, end).map_err(to_io)?;
    if disk.is_locked(LIVE_WRITER_BYTE).map_err(to_io)? {
        return Ok(());
    }
    let mut database = super::handle::builder().create_with_backend(storage.clone())?;
    match database.compact(redb::CompactionMode::Balanced) {
        Ok(_) | Err(redb::CompactionError::TransactionInProgress) => Ok(database.close()?),
        Err(error) => Err(error.into()),
    }
}

#[cfg(unix)]
fn allocated(disk: &Disk) -> Option<u64> {
    let metadata = std::fs::metadata(&disk.path).ok().filter(|_| disk.is_at_path())?;
    Some(std::os::unix::fs::MetadataExt::blocks(&metadata) * 512)
}

#[cfg(not(unix))]
fn allocated(_: &Disk) -> Option<u64> {
    None
}
