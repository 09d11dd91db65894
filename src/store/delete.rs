//! Deletion.

use super::Store;
use super::place::Place;
use crate::backend::{Table, Write};
use crate::codec::rows::TombstoneRow;
use crate::tables::{Changes, Slot, head, partitions, tombstones};
use crate::{Partition, Result};

/// Deleting.
impl Store {
    /// Deletes a conversation, even a damaged one, and frees what no other uses. Returns whether there was
    /// one. An idle tab's old copy does not bring it back, and neither does an import.
    ///
    /// Its bytes may stay in the file's free space until [`compact`](Self::compact).
    pub fn delete(&self, partition: &Partition, id: &str) -> Result<bool> {
        self.writing(|tx| self.place(tx, partition, id)?.delete(tx))
    }

    /// Deletes all of one owner's conversations in one commit, imported and legacy ones included, and the
    /// owner's name with them. Returns how many there were. A legacy directory's files are only hidden.
    pub fn delete_partition(&self, partition: &Partition) -> Result<u64> {
        self.writing(|tx| {
            self.claim(tx, partition)?;
            let home = partitions::lock(tx, partition)?;
            let mut deleted = Vec::new();
            tx.scan(Table::Conversations, &home.0, &mut |key, row| {
                let slot = Slot::from_key(Table::Conversations, key)?;
                let tombstone = head::decode(slot, row).map(|head| TombstoneRow::of_head(&head));
                deleted.push((slot, tombstone.unwrap_or_else(|_| TombstoneRow::as_of_now())));
                Ok(())
            })?;
            for table in
                Table::ALL.into_iter().filter(|table| !matches!(table, Table::Partitions | Table::Tombstones))
            {
                partitions::keys(tx, table, home)?.iter().try_for_each(|key| tx.delete(table, key))?;
            }
            for &(slot, tombstone) in &deleted {
                tombstones::put(tx, slot, tombstone)?;
                self.0.cache.remove(slot);
            }
            if !deleted.is_empty() {
                partitions::add(tx, partition, home, i64::MIN)?;
            }
            let mut count = deleted.len() as u64;
            for entry in self.legacy_entries(tx, partition, home, std::iter::empty())? {
                count += u64::from(self.place(tx, partition, &entry.id)?.delete(tx)?);
            }
            Ok(count)
        })
    }
}

impl Place<'_> {
    pub(super) fn delete(&self, tx: &dyn Write) -> Result<bool> {
        let tombstone = match (&self.head, self.legacy.filter(|_| self.tombstone.is_none())) {
            (Some(head), _) => Some(head::decode(self.slot, head).map(|head| TombstoneRow::of_head(&head))),
            (None, _) if head::check_absent(tx, self.slot).is_err() => Some(Ok(TombstoneRow::as_of_now())),
            (None, Some(legacy)) => legacy
                .get(self.partition, self.id)
                .transpose()
                .map(|found| Ok(TombstoneRow::of_record(&found?))),
            (None, None) => None,
        };
        let Some(tombstone) = tombstone else { return Ok(false) };
        erase(tx, self.slot)?;
        tombstones::put(tx, self.slot, tombstone.unwrap_or_else(|_| TombstoneRow::as_of_now()))?;
        partitions::add(tx, self.partition, self.slot.partition, -i64::from(self.head.is_some()))?;
        if let Some(cache) = self.cache {
            cache.remove(self.slot);
        }
        Ok(true)
    }
}

/// Removes the rows of a conversation and of its kept original.
pub(super) fn erase(tx: &dyn Write, slot: Slot) -> Result<()> {
    [slot, slot.original()].into_iter().try_for_each(|slot| {
        let mut changes = Changes::new(slot);
        changes.clear_first(tx)?;
        changes.apply(tx)
    })
}
