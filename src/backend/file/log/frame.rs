//! A commit as sectors of the log.
//!
//! A sector is written whole or not at all, and has a checksum of its own. So a power cut leaves sectors
//! that are sound but old, which is never mistaken for damage.

#![deny(clippy::indexing_slicing)]

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Changes, SECTOR};
use crate::backend::{Key, Table};

/// A sector's checksum, the epoch, its frame's checksum, and how many sectors were known to be synced.
const SECTOR_HEADER: usize = 4 + 8 + 8 + 4;
const BODY: usize = SECTOR - SECTOR_HEADER;
/// The frame's length, and a number that keeps it from repeating one that a crash tore.
const FRAME_HEADER: usize = 4 + 8;

/// Where the next frame goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Position {
    pub(crate) epoch: u64,
    pub(crate) sector: u32,
    /// Of the frame before, from which the next one's starts.
    pub(crate) checksum: u64,
}

impl Position {
    pub(crate) fn start(epoch: u64) -> Self {
        Self { epoch, sector: 0, checksum: epoch }
    }
}

pub(crate) struct Sector<'a> {
    pub(crate) epoch: u64,
    pub(crate) frame: u64,
    pub(crate) synced: u32,
    body: &'a [u8],
}

impl<'a> Sector<'a> {
    /// `None` if it is damaged. One that was never written is sound, and belongs to no frame.
    pub(crate) fn parse(mut bytes: &'a [u8]) -> Option<Self> {
        let is_blank = bytes == [0; SECTOR];
        let checksum = u32::from_le_bytes(take(&mut bytes)?);
        (is_blank || checksum == crc32fast::hash(bytes)).then_some(())?;
        Some(Self {
            epoch: u64::from_le_bytes(take(&mut bytes)?),
            frame: u64::from_le_bytes(take(&mut bytes)?),
            synced: u32::from_le_bytes(take(&mut bytes)?),
            body: bytes,
        })
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

/// How many sectors a frame of these changes takes.
pub(crate) fn sectors_for(changes: &Changes) -> usize {
    let (mut len, mut last) = (FRAME_HEADER, None);
    for ((table, key), value) in changes {
        if last.replace(table) != Some(table) {
            len += 5 + table.name().len();
        }
        len += 4 + key.len() + value.as_deref().map_or(0, <[u8]>::len);
    }
    len.div_ceil(BODY)
}

/// Returns the frame, and the position after it.
pub(crate) fn encode(changes: &Changes, at: Position, synced: u32, salt: u64) -> (Vec<u8>, Position) {
    let sectors = sectors_for(changes);
    let mut content = Vec::with_capacity(sectors * BODY);
    content.extend([0; 4].into_iter().chain(salt.to_le_bytes()));
    encode_rows(changes.iter().map(|((table, key), value)| (*table, key, value.as_deref())), &mut content);
    let len = content.len() as u32;
    content.splice(..4, len.to_le_bytes());
    let checksum = xxh3_64_with_seed(&content, at.checksum);
    content.resize(sectors * BODY, 0);

    let header =
        [&[0; 4][..], &at.epoch.to_le_bytes(), &checksum.to_le_bytes(), &synced.to_le_bytes()].concat();
    let mut frame = Vec::with_capacity(sectors * SECTOR);
    for body in content.chunks(BODY) {
        frame.extend_from_slice(&header);
        frame.extend_from_slice(body);
    }
    frame.chunks_mut(SECTOR).for_each(seal);
    (frame, Position { sector: at.sector + sectors as u32, checksum, ..at })
}

fn seal(sector: &mut [u8]) {
    let (checksum, rest) = sector.split_at_mut(4);
    checksum.copy_from_slice(&crc32fast::hash(rest).to_le_bytes());
}

/// Marks the start of a table's rows, where a row would give its length.
const NEW_TABLE: u32 = u32::MAX;

pub(crate) fn encode_rows<'a>(
    rows: impl Iterator<Item = (Table, &'a Key, Option<&'a [u8]>)>,
    out: &mut Vec<u8>,
) {
    let mut last = None;
    for (table, key, value) in rows {
        if last.replace(table) != Some(table) {
            out.extend(NEW_TABLE.to_le_bytes());
            out.push(table.name().len() as u8);
            out.extend_from_slice(table.name().as_bytes());
        }
        out.extend(value.map_or(0, |value| value.len() as u32 + 1).to_le_bytes());
        out.extend_from_slice(key);
        out.extend_from_slice(value.unwrap_or_default());
    }
}

/// `None` if the bytes are malformed.
pub(crate) fn decode_rows(mut bytes: &[u8]) -> Option<Changes> {
    let (mut changes, mut table) = (Changes::new(), None);
    while !bytes.is_empty() {
        match u32::from_le_bytes(take(&mut bytes)?) {
            NEW_TABLE => {
                let [len] = take(&mut bytes)?;
                let name = bytes.split_off(..usize::from(len))?;
                table = Some(Table::ALL.into_iter().find(|table| table.name().as_bytes() == name)?);
            }
            len => {
                let key = Key::from_slice(bytes.split_off(..table?.key_len())?);
                let value = bytes.split_off(..len.saturating_sub(1) as usize)?;
                changes.insert((table?, key), (len > 0).then(|| Arc::from(value)));
            }
        }
    }
    Some(changes)
}

pub(crate) enum Decoded {
    /// A commit, and the position after it.
    Frame(Changes, Position),
    /// No frame was written here, or not the whole of one.
    End,
    /// The frame goes on past the bytes given.
    CutOff,
    Damaged,
}

/// Reads the frame at the start of `bytes`, which are whole sectors.
pub(crate) fn decode(bytes: &[u8], at: Position) -> Decoded {
    let (mut content, mut frame) = (Vec::new(), None);
    for (count, sector) in (1..).zip(bytes.chunks_exact(SECTOR)) {
        let Some(sector) = Sector::parse(sector) else { return Decoded::Damaged };
        let checksum = *frame.get_or_insert(sector.frame);
        if (sector.epoch, sector.frame) != (at.epoch, checksum) {
            return Decoded::End;
        }
        content.extend_from_slice(sector.body);
        let len = content.first_chunk().map_or(0, |len| u32::from_le_bytes(*len) as usize);
        let Some(content) = content.get(..len) else { continue };
        if xxh3_64_with_seed(content, at.checksum) != checksum {
            return Decoded::End;
        }
        let after = Position { sector: at.sector + count, checksum, ..at };
        let changes = content.get(FRAME_HEADER..).and_then(decode_rows);
        return changes.map_or(Decoded::Damaged, |changes| Decoded::Frame(changes, after));
    }
    Decoded::CutOff
}

/// Decodes `bytes` as sectors and as rows, and checks that any rows come back from a frame unless it is changed.
#[cfg(feature = "fuzzing")]
pub fn fuzz(bytes: &[u8]) {
    let start = Position::start(1);
    // With checksums that agree, so that the decoder goes on to the rest.
    let mut sectors = bytes.to_vec();
    sectors.resize(bytes.len().next_multiple_of(SECTOR), 0);
    sectors.chunks_mut(SECTOR).for_each(seal);
    decode(&sectors, start);

    let Some(changes) = decode_rows(bytes) else { return };
    let (mut frame, after) = encode(&changes, start, 0, 0);
    assert!(matches!(decode(&frame, start), Decoded::Frame(found, end) if found == changes && end == after));
    assert!(matches!(decode(&frame, Position { checksum: 2, ..start }), Decoded::End));
    let at = crc32fast::hash(bytes) as usize % frame.len();
    frame.iter_mut().skip(at).take(1).for_each(|byte| *byte ^= 1);
    assert!(matches!(decode(&frame, start), Decoded::Damaged));
}
