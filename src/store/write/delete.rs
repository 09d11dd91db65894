//! Deletion.

use super::target::{Commit, Target};
use crate::backend::{Read, Table, Write};
use crate::shinychat::deleted;
use crate::shinychat::history::directory_names;
use crate::store::Store;
use crate::tables::{Changes, Draft, Head, Slot, Source, head, listing, partitions, tombstones};
use crate::{Edit, Error, Partition, Result};

/// Deleting. Deleted bytes may stay in the file's free space until [`compact`](Self::compact).
impl Store {
    /// Deletes a conversation, even a damaged one, and frees what no other uses. Returns whether there was
    /// one. Neither an open tab's copy nor an import brings any of it back.
    pub fn delete(&self, partition: &Partition, id: &str) -> Result<bool> {
        self.writing(|tx| {
            let target = self.target(tx, partition, id)?;
            target.check_revision(self.1).and_then(|()| target.delete(tx))
        })
    }

    /// Deletes an exchange and all below it. If the active leaf goes, the nearest other branch becomes active.
    pub fn delete_branch(&self, partition: &Partition, id: &str, node: &str) -> Result<()> {
        self.commit(partition, id, &[Edit::DeleteBranch(node.into())]).map(drop)
    }

    /// Deletes all of one owner's conversations in one commit, imported and legacy ones included, and the
    /// owner's name with them. Returns how many there were. A legacy directory's files are only hidden.
    pub fn delete_partition(&self, partition: &Partition) -> Result<u64> {
        self.writing(|tx| {
            self.adopt(tx, partition)?;
            let (home, mut heads) = (partitions::lock(tx, partition)?, Vec::new());
            tx.scan(Table::Conversations, &home.0, &mut |key, row| {
                Slot::from_key(Table::Conversations, key)
                    .map(|slot| heads.push((slot, Head::decode(slot, row).ok())))
            })?;
            for (slot, head) in &heads {
                let draft = head
                    .clone()
                    .map(|head| Draft::load(Source { cache: None, ..self.source(tx) }, *slot, head));
                tombstones::add(tx, *slot, tombstone_of(draft.transpose(), head.as_ref())?)?;
                head.as_ref().map_or_else(
                    || listing::remove_unreadable(tx, *slot),
                    |head| listing::update(tx, *slot, Some(head), None),
                )?;
                self.0.cache.remove(*slot);
            }
            for table in
                Table::ALL.into_iter().filter(|table| !matches!(table, Table::Partitions | Table::Tombstones))
            {
                partitions::keys(tx, table, home)?.iter().try_for_each(|key| tx.delete(table, key))?;
            }
            if !heads.is_empty() {
                partitions::add(tx, partition, home, i64::MIN, directory_names)?;
            }
            let mut count = heads.len() as u64;
            for entry in self.legacy_entries(tx, partition, home, std::iter::empty())? {
                count += u64::from(self.target(tx, partition, &entry.id)?.delete(tx)?);
            }
            Ok(count)
        })
    }
}

/// The tombstone of a conversation, however much of it could be read.
fn tombstone_of(
    draft: Result<Option<Draft<'_>>>,
    head: Option<&Head>,
) -> Result<crate::codec::rows::Tombstone> {
    match draft {
        Ok(Some(draft)) => deleted::conversation(&draft),
        Ok(None) | Err(Error::Corrupt { .. }) => Ok(deleted::unreadable(head)),
        Err(error) => Err(error),
    }
}

impl Target<'_> {
    pub(in crate::store) fn delete(&self, tx: &dyn Write) -> Result<bool> {
        let in_files = || {
            self.legacy
                .filter(|_| self.tombstone.is_none())
                .is_some_and(|legacy| !matches!(legacy.get(self.partition, self.id), Ok(None)))
        };
        if self.head.is_none() && head::check_absent(tx, self.slot).is_ok() && !in_files() {
            return Ok(false);
        }
        let tombstone = Some(tombstone_of(self.open(), self.sound_head())?);
        let (conversation, original) =
            (Some(removal(tx, self.slot)?), Some(removal(tx, self.slot.original())?));
        self.apply(tx, &Commit { conversation, original, tombstone })?;
        self.source.cache.inspect(|cache| cache.remove(self.slot));
        Ok(true)
    }
}

/// The changes that remove all of a slot's rows.
pub(super) fn removal(tx: &dyn Read, slot: Slot) -> Result<Changes> {
    let mut changes = Changes::new(slot);
    changes.clear_first(tx).map(|()| changes)
}
