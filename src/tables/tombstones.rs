//! The table `tombstones`: enough of a deleted conversation to tell an old copy from a newer one.

use super::{Slot, get_one};
use crate::backend::{Key, Read, Table, Write};
use crate::codec::row;
use crate::codec::rows::{HeadRow, TombstoneRow};
use crate::{AnyRecord, Result, Timestamp};

pub(crate) fn get(tx: &dyn Read, slot: Slot) -> Result<Option<TombstoneRow>> {
    get_one(tx, Table::Tombstones, slot.key(), |key, bytes| Ok(row::decode(Table::Tombstones, key, bytes)?.0))
}

/// Whether each slot has a tombstone.
pub(crate) fn exist(tx: &dyn Read, slots: &[Slot]) -> Result<Vec<bool>> {
    let keys: Vec<Key> = slots.iter().map(|slot| slot.key()).collect();
    let mut exist = vec![false; keys.len()];
    if !keys.is_empty() {
        tx.get(Table::Tombstones, &keys, &mut |at, _| {
            exist[at] = true;
            Ok(())
        })?;
    }
    Ok(exist)
}

pub(crate) fn put(tx: &dyn Write, slot: Slot, tombstone: TombstoneRow) -> Result<()> {
    tx.put(Table::Tombstones, &slot.key(), &row::encode(Table::Tombstones, &slot.key(), &tombstone, &[])?)
}

pub(crate) fn remove(tx: &dyn Write, slot: Slot) -> Result<()> {
    tx.delete(Table::Tombstones, &slot.key())
}

impl TombstoneRow {
    fn new(v2: bool, newest_exchange: i64, updated_at: i64, nodes: u64) -> Self {
        Self {
            v2,
            newest: if v2 { newest_exchange } else { updated_at },
            nodes: nodes.saturating_sub(v2.into()),
        }
    }

    pub(crate) fn of_head(head: &HeadRow<'_>) -> Self {
        Self::new(head.v2, head.newest, head.updated_at.1, head.nodes.into())
    }

    pub(crate) fn of_record(record: &AnyRecord) -> Self {
        let (newest, nodes) = match record {
            AnyRecord::V1(record) => (None, record.nodes().len()),
            AnyRecord::V2(record) => {
                (record.nodes().map(|node| node.created_at.micros()).max(), record.nodes().len())
            }
        };
        let v2 = matches!(record, AnyRecord::V2(_));
        Self::new(v2, newest.unwrap_or(i64::MIN), record.header().updated_at.micros(), nodes as u64)
    }

    /// For a conversation that cannot be read: every copy made so far stays deleted.
    pub(crate) fn as_of_now() -> Self {
        Self { v2: false, newest: Timestamp::now().micros(), nodes: u64::MAX }
    }

    pub(crate) fn exchanges(self) -> u64 {
        if self.v2 { self.nodes } else { self.nodes.div_ceil(2) }
    }

    /// Whether this copy has an exchange that the deleted conversation did not. A v1 copy of what was
    /// already v2 is never newer.
    pub(crate) fn yields_to(self, copy: &AnyRecord) -> bool {
        let copy = Self::of_record(copy);
        (copy.v2 || !self.v2) && (copy.newest, copy.nodes) > (self.newest, self.nodes)
    }
}
