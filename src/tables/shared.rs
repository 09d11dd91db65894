//! The tables `shared` and `counts`. A value lives while any conversation of its partition uses it.

use super::PartitionKey;
use crate::backend::{Key, Read, Table, Write};
use crate::codec::rows::CountRow;
use crate::codec::{Address, SharedValue, row};
use crate::{Error, Result};

/// The text of some shared values.
pub(crate) type Values = foldhash::HashMap<Address, Vec<u8>>;

/// Adds to `values` those of `wanted` that it lacks, and returns their size.
pub(crate) fn fetch(
    tx: &dyn Read,
    partition: PartitionKey,
    mut wanted: Vec<Address>,
    values: &mut Values,
) -> Result<usize> {
    wanted.retain(|address| !values.contains_key(address));
    wanted.sort_unstable();
    wanted.dedup();
    let keys: Vec<Key> = wanted.iter().map(|&address| partition.shared(address)).collect();
    let (expected, mut bytes) = (values.len() + keys.len(), 0);
    tx.get(Table::Shared, &keys, &mut |at, row| {
        let text = SharedValue::decode(&keys[at], row)?;
        bytes += text.len();
        values.insert(wanted[at], text);
        Ok(())
    })?;
    if values.len() == expected { Ok(bytes) } else { Err(Error::corrupt("a shared value is missing")) }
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
