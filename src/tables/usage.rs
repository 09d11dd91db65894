//! Adds up what each partition holds, without reading any exchange.

use std::collections::BTreeMap;

use super::{Head, PartitionKey, Slot};
use crate::Result;
use crate::backend::{Read, Table};
use crate::codec::SharedValue;
use crate::codec::rows::Tombstone;

/// How much one partition holds.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Totals {
    pub(crate) deleted: u64,
    /// Of its content as JSON.
    pub(crate) json_bytes: u64,
    /// Of the part of that which is stored, before compression.
    pub(crate) text_bytes: u64,
    pub(crate) stored_bytes: u64,
    pub(crate) shared_values: u64,
}

/// Gives `visit` the head of each conversation on the way.
pub(crate) fn by_partition(
    tx: &dyn Read,
    mut visit: impl FnMut(PartitionKey, &Head),
) -> Result<BTreeMap<PartitionKey, Totals>> {
    let mut all = BTreeMap::<PartitionKey, Totals>::new();
    for table in [Table::Conversations, Table::Originals, Table::Shared, Table::Tombstones] {
        tx.scan(table, &[], &mut |key, bytes| {
            let slot = Slot::from_key(table, key)?;
            let totals = all.entry(slot.partition).or_default();
            totals.stored_bytes += bytes.len() as u64;
            match table {
                Table::Tombstones => {
                    totals.deleted += u64::from(Tombstone::decode(key, bytes)?.has_conversation())
                }
                Table::Shared => {
                    totals.shared_values += 1;
                    totals.text_bytes += SharedValue::text_bytes(key, bytes)? as u64;
                }
                _ => {
                    let head = Head::decode(slot, bytes)?;
                    totals.json_bytes = totals.json_bytes.saturating_add(head.sizes.json);
                    totals.text_bytes = totals.text_bytes.saturating_add(head.sizes.text);
                    totals.stored_bytes = totals.stored_bytes.saturating_add(head.sizes.rows);
                    if table == Table::Conversations {
                        visit(slot.partition, &head);
                    }
                }
            }
            Ok(())
        })?;
    }
    Ok(all)
}
