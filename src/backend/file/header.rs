//! The start of the file: redb's header in the first sector, and ours, the layout, in the second.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::disk::Disk;
use super::failure::{Attempt, not_a_store};
use super::locks::LIVE_WRITER;
use super::log::SECTOR;
use crate::Error;

// redb's header, as its design document gives it.
const REDB_LEN: usize = 320;
const MAGIC: [u8; 9] = *b"redb\x1a\n\xa9\r\n";
const FLAGS: usize = 9;
const SECOND_SLOT_IS_LATEST: u8 = 1;
const RECOVERY_REQUIRED: u8 = 2;
const TWO_PHASE_COMMIT: u8 = 4;
const LATEST_IS_UNSYNCED: u8 = 8;
const SLOTS: usize = 64;
const SLOT_LEN: usize = 128;
const SLOT_HAS_TABLES: usize = 1;
const SLOT_COMMIT: usize = 104;
const SLOT_CHECKSUM: usize = 112;

/// Takes the place of the magic's first letters in a file of format 1 that is being replaced.
const FENCE: [u8; 4] = *b"gone";

const LAYOUT_LEN: usize = 24;

/// Which parts of the file are whose. What follows both parts is the reserve.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Layout {
    /// redb has this many bytes at the start.
    pub(super) tables_len: u64,
    pub(super) log_start: u64,
    pub(super) log_sectors: u32,
}

impl Layout {
    pub(super) fn without_log(tables_len: u64) -> Self {
        Self { tables_len, log_start: tables_len, log_sectors: 0 }
    }

    pub(super) fn offset_of(self, sector: u32) -> u64 {
        self.log_start + u64::from(sector) * SECTOR as u64
    }

    pub(super) fn end(self) -> u64 {
        self.offset_of(self.log_sectors)
    }

    /// Makes this the file's layout, durably.
    pub(super) fn store(self, disk: &Disk) -> io::Result<()> {
        let mut bytes = [self.tables_len.to_le_bytes(), self.log_start.to_le_bytes()].concat();
        bytes.extend(self.log_sectors.to_le_bytes());
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        disk.write(SECTOR as u64, &bytes)?;
        disk.sync()
    }

    fn decode(bytes: &[u8; LAYOUT_LEN]) -> Option<Self> {
        let (fields, checksum) = bytes.split_last_chunk()?;
        let (tables_len, rest) = fields.split_first_chunk()?;
        let (log_start, log_sectors) = rest.split_first_chunk()?;
        let layout = Self {
            tables_len: u64::from_le_bytes(*tables_len),
            log_start: u64::from_le_bytes(*log_start),
            log_sectors: u32::from_le_bytes(log_sectors.try_into().ok()?),
        };
        let is_sane = (layout.tables_len..1 << 60).contains(&layout.log_start);
        (is_sane && crc32fast::hash(fields) == u32::from_le_bytes(*checksum)).then_some(layout)
    }
}

#[derive(Debug, Clone)]
pub(super) struct Header {
    /// redb's header as recovery would leave it, so that reading after a crash needs no write. A commit is
    /// whole on disk before the header names it, so recovery always keeps it.
    pub(super) redb: [u8; REDB_LEN],
    /// The flags as they are in the file.
    flags: u8,
    /// `None` in format 1, or if it is damaged.
    pub(super) layout: Option<Layout>,
}

impl Header {
    /// Takes no lock, so what it reads may be torn. A second reading that agrees shows that it was not.
    pub(super) fn read(disk: &Disk) -> io::Result<Self> {
        let mut header = Self::read_as_is(disk)?;
        // A live writer may be syncing the latest commit now, and until then the one before it counts.
        while header.is_unsynced() && disk.is_locked(LIVE_WRITER)? {
            let again = Self::read_as_is(disk)?;
            if again.redb == header.redb {
                header.redb[FLAGS] ^= SECOND_SLOT_IS_LATEST;
                break;
            }
            header = again;
        }
        if header.flags & TWO_PHASE_COMMIT != 0 {
            header.redb[FLAGS] &= !(RECOVERY_REQUIRED | LATEST_IS_UNSYNCED);
        }
        Ok(header)
    }

    fn read_as_is(disk: &Disk) -> io::Result<Self> {
        let (mut bytes, mut redb) = ([0; SECTOR + LAYOUT_LEN], [0; REDB_LEN]);
        disk.read(0, &mut bytes)?;
        redb.copy_from_slice(&bytes[..REDB_LEN]);
        remove_fence(&mut redb);
        Ok(Self { redb, flags: redb[FLAGS], layout: bytes.last_chunk().and_then(Layout::decode) })
    }

    fn slot_start(&self) -> usize {
        SLOTS + SLOT_LEN * usize::from(self.redb[FLAGS] & SECOND_SLOT_IS_LATEST)
    }

    fn slot(&self) -> &[u8] {
        &self.redb[self.slot_start()..][..SLOT_LEN]
    }

    /// The number of the latest commit of the tables.
    pub(super) fn commit(&self) -> u64 {
        self.slot()[SLOT_COMMIT..].first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes))
    }

    pub(super) fn has_commit_of(&self, other: &Self) -> bool {
        self.slot() == other.slot()
    }

    pub(super) fn agrees_with(&self, other: &Self) -> bool {
        self.has_commit_of(other) && self.layout == other.layout
    }

    /// Whether the tables' newest commit may not be on disk yet.
    pub(super) fn is_unsynced(&self) -> bool {
        self.flags & LATEST_IS_UNSYNCED != 0
    }

    /// Finishes the commit of a writer that died or failed. The caller has the write lock.
    pub(super) fn finish_commit(&self, disk: &Disk) -> io::Result<()> {
        disk.sync()?;
        disk.write(FLAGS as u64, &[self.flags & !LATEST_IS_UNSYNCED])
    }

    /// The same commit with only redb's own tables in it.
    pub(super) fn without_our_tables(&self) -> Self {
        let (mut header, start) = (self.clone(), self.slot_start());
        let (fields, checksum) = header.redb[start..][..SLOT_LEN].split_at_mut(SLOT_CHECKSUM);
        fields[SLOT_HAS_TABLES] = 0;
        checksum.copy_from_slice(&xxhash_rust::xxh3::xxh3_128(fields).to_le_bytes());
        header
    }
}

/// Makes the file unusable, or usable again, to the release that wrote format 1. Its writers read the magic
/// once they have the write lock, so even one that is already waiting fails. We read past the fence.
pub(super) fn set_fence(disk: &Disk, is_fenced: bool) -> io::Result<()> {
    disk.write(0, if is_fenced { &FENCE } else { &MAGIC[..FENCE.len()] })
}

fn remove_fence(start: &mut [u8]) {
    if start.starts_with(&FENCE) {
        start[..FENCE.len()].copy_from_slice(&MAGIC[..FENCE.len()]);
    }
}

/// Whether there is a file here that starts as a store does.
pub(crate) fn is_store(path: &Path) -> bool {
    let mut start = [0; FENCE.len()];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && MAGIC.starts_with(&start)
}

pub(super) fn check_magic(disk: &Disk) -> Attempt {
    let mut start = vec![0; disk.len()?.min(MAGIC.len() as u64) as usize];
    disk.read(0, &mut start)?;
    remove_fence(&mut start);
    let wrong = start.iter().zip(MAGIC).filter(|(found, expected)| **found != *expected).count();
    match (start.len() == MAGIC.len(), wrong) {
        _ if start.is_empty() => Err(not_a_store(&disk.path, "the file is empty").into()),
        (true, 0) => Ok(()),
        (true, 1) | (false, 0) => Err(Error::corrupt(format!("{:?} has a broken header", disk.path)).into()),
        _ => Err(not_a_store(&disk.path, "it is some other kind of file").into()),
    }
}
