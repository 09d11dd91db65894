//! Gives history that was imported under directory names to its owner, when they first ask for it.

use super::batch::Prepared;
use super::delete::removal;
use crate::backend::{Table, Write};
use crate::shinychat::history::directory_names;
use crate::shinychat::merge::Origin;
use crate::store::Store;
use crate::tables::{Changes, PartitionKey, Slot, head, listing, partitions};
use crate::{Partition, Result};

impl Store {
    /// Returns whether anything was waiting. It must come before a named partition's row is created.
    pub(in crate::store) fn adopt(&self, tx: &dyn Write, partition: &Partition) -> Result<bool> {
        let home = partitions::lock(tx, partition)?;
        if !partition.is_named() || partitions::count(tx, home)?.is_some() {
            return Ok(false);
        }
        directory_names(partition).iter().try_for_each(|alias| tx.lock(&PartitionKey::of(alias).0))?;
        let (waiting, mut twins) = (partitions::waiting(tx, partition, directory_names)?, Vec::new());
        for (position, &from) in waiting.iter().enumerate() {
            // One owner can have several directories, and the same conversation in more than one.
            if position > 0 {
                twins.extend(take_twins(tx, from, partition)?);
            }
            let moved = partitions::keys(tx, Table::Conversations, from)?.len();
            partitions::hand_over(tx, from, home)?;
            partitions::add(tx, partition, home, moved as i64, directory_names)?;
        }
        for twin in &twins {
            self.save_prepared(tx, twin, Origin::Forced)??;
        }
        Ok(!waiting.is_empty())
    }
}

/// Removes from `from` the conversations that `partition` has too, and returns them.
fn take_twins(tx: &dyn Write, from: PartitionKey, partition: &Partition) -> Result<Vec<Prepared>> {
    let mut twins = Vec::new();
    for key in partitions::keys(tx, Table::Conversations, from)? {
        let here = Slot::from_key(Table::Conversations, &key)?;
        if head::row(tx, here.moved_to(PartitionKey::of(partition)))?.is_some()
            && let Some(head) = head::get(tx, here)?
        {
            listing::update(tx, here, Some(&head), None)?;
            twins.push(Prepared::of_rows(partition.clone(), Changes::copy_of(tx, here, head)?, None)?);
            [here, here.original()].into_iter().try_for_each(|slot| removal(tx, slot)?.apply(tx))?;
        }
    }
    Ok(twins)
}
