//! The tables `shared` and `counts`. A value lives while any conversation of its partition uses it.

use super::PartitionKey;
use crate::backend::{Key, Read, Table, Write};
use crate::codec::rows::CountRow;
use crate::codec::{Address, Found, SharedValue, row};
use crate::{Error, Result};

/// Adds to `values` those of `wanted` that it lacks.
pub(super) fn fetch(
    tx: &dyn Read,
    partition: PartitionKey,
    wanted: impl Iterator<Item = Address>,
    values: &mut Found,
) -> Result<()> {
    let mut wanted: Vec<Address> = wanted.filter(|address| !values.contains_key(address)).collect();
    if wanted.is_empty() {
        return Ok(());
    }
    wanted.sort_unstable();
    wanted.dedup();
    let keys: Vec<Key> = wanted.iter().map(|&address| partition.shared(address)).collect();
    let expected = values.len() + keys.len();
    tx.get(Table::Shared, &keys, &mut |at, row| {
        SharedValue::decode(&keys[at], row).map(|text| _ = values.insert(wanted[at], text))
    })?;
    if values.len() == expected { Ok(()) } else { Err(Error::corrupt("a shared value is missing")) }
}

/// The count under each key: 0 where there is none, and none where its row is damaged.
pub(super) fn counts(tx: &dyn Read, keys: &[Key]) -> Result<Vec<Option<u64>>> {
    let mut counts = vec![Some(0); keys.len()];
    if !keys.is_empty() {
        tx.get(Table::Counts, keys, &mut |at, row| {
            counts[at] = row::decode(Table::Counts, &keys[at], row).ok().map(|(CountRow(count), _)| count);
            Ok(())
        })?;
    }
    Ok(counts)
}

/// Writes a count. At 0, the value goes too.
pub(super) fn set_count(tx: &dyn Write, key: &[u8], count: u64) -> Result<()> {
    if count > 0 {
        return tx.put(Table::Counts, key, &row::encode(Table::Counts, key, &CountRow(count), &[])?);
    }
    tx.delete(Table::Counts, key)?;
    tx.delete(Table::Shared, key)
}
