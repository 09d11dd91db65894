//! Gives history that was imported under directory names to its owner, when they first ask for it.

use super::Store;
use super::batch::Prepared;
use super::delete::erase;
use super::save::Origin;
use crate::backend::{Table, Write};
use crate::tables::{AnyDraft, PartitionKey, Slot, head, partitions, tombstones};
use crate::{Partition, Result};

impl Store {
    /// Returns whether anything was waiting. It must come before a named partition's row is created.
    pub(super) fn claim(&self, tx: &dyn Write, partition: &Partition) -> Result<bool> {
        let home = partitions::lock(tx, partition)?;
        if !partition.is_named() || partitions::count(tx, home)?.is_some() {
            return Ok(false);
        }
        partitions::alias_keys(partition).iter().try_for_each(|alias| tx.lock(&alias.0))?;
        let waiting = partitions::waiting(tx, partition)?;
        // One owner can have several directories, and the same conversation in more than one.
        let mut twins = Vec::new();
        for (position, &from) in waiting.iter().enumerate() {
            if position > 0 {
                twins.extend(take_twins(tx, from, partition)?);
            }
            partitions::hand_over(tx, from, partition)?;
        }
        for twin in &twins {
            self.save_prepared(tx, twin, Origin::Forced)??;
        }
        Ok(!waiting.is_empty())
    }
}

/// Removes from `from` the conversations that `partition` has too, and returns them. Where one side has a
/// conversation and the other its tombstone, the conversation stays.
fn take_twins(tx: &dyn Write, from: PartitionKey, partition: &Partition) -> Result<Vec<Prepared>> {
    let (home, mut twins) = (PartitionKey::of(partition), Vec::new());
    for table in [Table::Conversations, Table::Tombstones] {
        for key in partitions::keys(tx, table, from)? {
            let here = Slot::from_key(Table::Conversations, &key)?;
            let there = here.moved_to(home);
            match (table, head::row(tx, there)?) {
                (Table::Tombstones, Some(_)) => tombstones::remove(tx, here)?,
                (Table::Tombstones, None) => {}
                (_, None) => tombstones::remove(tx, there)?,
                (_, Some(_)) => {
                    let record = AnyDraft::open(tx, None, here)?.map(|draft| draft.record()).transpose()?;
                    twins.extend(
                        record.map(|record| Prepared::new(partition.clone(), &record, None)).transpose()?,
                    );
                    erase(tx, here)?;
                }
            }
        }
    }
    Ok(twins)
}
