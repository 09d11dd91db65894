//! Carries tombstones from one store to another.

use std::collections::BTreeMap;

use super::{PartitionKey, Slot, head, partitions, tombstones};
use crate::Result;
use crate::backend::{Read, Table, Write};
use crate::codec::row;
use crate::codec::rows::{PartitionRow, TombstoneRow};

/// What was deleted from one partition, whose name may have gone with its last conversation.
pub(crate) struct Deletions {
    home: PartitionKey,
    /// The keys of the directory names that it could have had.
    aliases: Vec<PartitionKey>,
    tombstones: Vec<(Slot, TombstoneRow)>,
}

impl Deletions {
    pub(crate) fn of_store(tx: &dyn Read) -> Result<Vec<Self>> {
        let mut all = BTreeMap::new();
        tx.scan(Table::Tombstones, &[], &mut |key, bytes| {
            let (slot, (tombstone, _)) =
                (Slot::from_key(Table::Conversations, key)?, row::decode(Table::Tombstones, key, bytes)?);
            let blank = || Self { home: slot.partition, aliases: Vec::new(), tombstones: Vec::new() };
            all.entry(slot.partition).or_insert_with(blank).tombstones.push((slot, tombstone));
            Ok(())
        })?;
        tx.scan(Table::Partitions, &[], &mut |key, bytes| {
            if let PartitionRow::Alias { of } = partitions::decode(key, bytes)?
                && let Some(own) = all.get_mut(&PartitionKey(of))
            {
                own.aliases.push(PartitionKey::from_key(Table::Partitions, key)?);
            }
            Ok(())
        })?;
        Ok(all.into_values().collect())
    }

    /// Adds the tombstones of the conversations that this store does not have.
    pub(crate) fn adopt(&self, tx: &dyn Write) -> Result<()> {
        tx.lock(&self.home.0)?;
        let home = match partitions::get(tx, self.home)? {
            Some(PartitionRow::Home { .. }) => self.home,
            Some(PartitionRow::Alias { of }) => PartitionKey(of),
            None => self.settle(tx)?,
        };
        tx.lock(&home.0)?;
        for &(slot, tombstone) in &self.tombstones {
            let slot = slot.moved_to(home);
            if head::row(tx, slot)?.is_none() && tombstones::get(tx, slot)?.is_none() {
                tombstones::put(tx, slot, tombstone)?;
            }
        }
        Ok(())
    }

    /// Gives the partition its row, unless history is waiting for it, which the tombstones then join.
    fn settle(&self, tx: &dyn Write) -> Result<PartitionKey> {
        for &alias in &self.aliases {
            tx.lock(&alias.0)?;
            if let Some(PartitionRow::Home { .. }) = partitions::get(tx, alias)? {
                return Ok(alias);
            }
        }
        self.aliases
            .iter()
            .try_for_each(|&alias| partitions::put(tx, alias, &PartitionRow::Alias { of: self.home.0 }))?;
        partitions::put(tx, self.home, &PartitionRow::Home { conversations: 0, name: None })?;
        Ok(self.home)
    }
}
