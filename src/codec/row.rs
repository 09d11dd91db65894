//! What every row has: a version byte, a bincode header, a payload, and a CRC that also covers the key.

use bincode::config::{Configuration, Limit, LittleEndian, Varint};
use bincode::{BorrowDecode, Encode};

use crate::backend::Table;
use crate::{Error, Result, limits};

const VERSION: u8 = 1;

/// The most memory that decoding a header may ask for.
const DECODE_LIMIT: usize = 256 << 20;

/// The longest header that is written, which keeps decoding within its limit.
const HEADER_BYTES: usize = 16 << 20;

const CONFIG: Configuration<LittleEndian, Varint, Limit<DECODE_LIMIT>> =
    bincode::config::standard().with_limit();

pub(crate) fn encode(table: Table, key: &[u8], header: &impl Encode, payload: &[u8]) -> Result<Vec<u8>> {
    Ok(seal(table, key, unsealed(header, payload)?))
}

/// A row without its CRC.
pub(crate) fn unsealed(header: &impl Encode, payload: &[u8]) -> Result<Vec<u8>> {
    let mut row = Vec::with_capacity(payload.len() + 192);
    row.push(VERSION);
    bincode::encode_into_std_write(header, &mut row, CONFIG)
        .map_err(|error| Error::operation(format!("a row could not be encoded: {error}")))?;
    limits::check("the size of what describes one exchange in bytes", row.len(), HEADER_BYTES)?;
    row.extend_from_slice(payload);
    Ok(row)
}

/// Adds the CRC.
pub(crate) fn seal(table: Table, key: &[u8], mut row: Vec<u8>) -> Vec<u8> {
    let crc = crc(table, key, &row);
    row.extend_from_slice(&crc);
    row
}

/// Checks and removes the CRC.
pub(crate) fn unseal<'a>(table: Table, key: &[u8], row: &'a [u8]) -> Result<&'a [u8]> {
    match row.split_last_chunk() {
        Some((body, stored)) if *stored == crc(table, key, body) => Ok(body),
        _ => Err(damaged(table, "fails its checksum")),
    }
}

/// A row's header and payload.
pub(crate) fn decode<'a, H: BorrowDecode<'a, ()>>(
    table: Table,
    key: &[u8],
    row: &'a [u8],
) -> Result<(H, &'a [u8])> {
    parse(table, unseal(table, key, row)?)
}

/// The same, for a row without its CRC.
pub(crate) fn parse<'a, H: BorrowDecode<'a, ()>>(table: Table, row: &'a [u8]) -> Result<(H, &'a [u8])> {
    let Some((&VERSION, body)) = row.split_first() else {
        return Err(damaged(table, "has an unknown version"));
    };
    let (header, len) = bincode::borrow_decode_from_slice(body, CONFIG)
        .map_err(|_| damaged(table, "has an unreadable header"))?;
    Ok((header, body.get(len..).unwrap_or_default()))
}

/// A hash by which one row vouches for another. It leaves out the CRC, and so the key, so that rows can
/// move to another partition as they are.
pub(crate) fn fingerprint(row: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(row.split_last_chunk::<4>().map_or(row, |(body, _)| body))
}

#[cold]
pub(crate) fn damaged(table: Table, how: &str) -> Error {
    Error::corrupt(format!("a row in the table {:?} {how}", table.name()))
}

fn crc(table: Table, key: &[u8], body: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    for part in [table.name().as_bytes(), key, body] {
        hasher.update(part);
    }
    hasher.finalize().to_le_bytes()
}
