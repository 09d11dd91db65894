//! Stores of format 1: read as they are, and converted on their first write.

mod conversation;
mod migrate;
mod translated;

pub(crate) use migrate::convert;
pub(crate) use translated::Translated;

use crate::Result;
use crate::backend::Table;
use crate::codec::format_1::TombstoneRow;
use crate::codec::row;
use crate::codec::rows::{Deletion, Tombstone};

/// The row of today's format for a row of `tombstones`. A damaged one stays damaged.
fn tombstone(key: &[u8], bytes: &[u8]) -> Result<Vec<u8>> {
    let Ok((TombstoneRow { holds_exchanges, newest, nodes }, _)) = row::decode(Table::Tombstones, key, bytes)
    else {
        return Ok(bytes.to_vec());
    };
    let (exchanges, form) = if holds_exchanges { (nodes, 2) } else { (nodes.div_ceil(2), 1) };
    let deletions = vec![Deletion { created: None, newest: Some(newest), exchanges, form }];
    Tombstone { deletions, ..Tombstone::default() }.encode(key)
}
