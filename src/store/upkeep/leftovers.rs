//! Finds what the legacy directory keeps of deleted conversations, since it is never written.

use std::collections::BTreeSet;
use std::path::PathBuf;

use foldhash::{HashMap, HashSet};

use crate::backend::{Read, Table};
use crate::shinychat::history::Legacy;
use crate::store::Store;
use crate::tables::{PartitionKey, Slot, head, partitions};
use crate::{Partition, Result};

/// Erasing from the legacy directory.
impl Store {
    /// The folders of the legacy directory that hold this conversation, or all of this partition's.
    /// Deleting only hides them, so an erasure has to remove them too.
    ///
    /// A conversation that was moved here still has its folder under its former owner, which is found by its id.
    pub fn legacy_folders(&self, partition: &Partition, id: Option<&str>) -> Result<Vec<PathBuf>> {
        self.legacy_folders_of(&[(partition, id)])
    }

    /// The same for many at once.
    pub(crate) fn legacy_folders_of(&self, wanted: &[(&Partition, Option<&str>)]) -> Result<Vec<PathBuf>> {
        let Some(legacy) = &self.0.legacy else { return Ok(Vec::new()) };
        let mut folders: BTreeSet<_> =
            wanted.iter().flat_map(|&(partition, id)| legacy.folders(partition, id)).collect();
        self.reading(|tx| {
            let hidden = hidden_folders(tx, legacy)?;
            for &(partition, id) in wanted {
                let home = partitions::home(tx, partition)?;
                let prefix = id.map_or_else(|| home.0.to_vec(), |id| Slot::new(home, id).key().to_vec());
                for table in [Table::Conversations, Table::Tombstones] {
                    let known = ids(tx, table, &prefix)?;
                    folders.extend(known.iter().filter_map(|id| hidden.get(id)).flatten().cloned());
                }
            }
            Ok(())
        })?;
        let is_within_another =
            |folder: &PathBuf| folder.parent().is_some_and(|owner| folders.contains(owner));
        Ok(folders.iter().filter(|folder| !is_within_another(folder)).cloned().collect())
    }

    /// The selected partitions that may have folders, even if they have no conversation left.
    #[cfg(feature = "cli")]
    pub(crate) fn legacy_owners(&self, selection: &crate::Selection) -> Result<BTreeSet<Partition>> {
        use crate::shinychat::history::names;

        let all = self.0.legacy.as_ref().map(Legacy::partitions).transpose()?.unwrap_or_default();
        // An owner who only had conversations moved to them has no directory, but the chat has one.
        let newcomers = all.iter().filter_map(|other| {
            let chat = other.chat_id();
            let chat = if other.is_named() { Some(chat.clone()) } else { names::original(chat.escaped()) };
            Some(Partition::new(selection.chat_id.clone().or(chat)?, selection.scope.clone()?))
        });
        Ok(all.iter().cloned().chain(newcomers).filter(|owner| selection.covers(owner)).collect())
    }
}

/// A conversation's id as the tables have it, whatever its partition.
fn anywhere(slot: Slot) -> Slot {
    slot.moved_to(PartitionKey(Default::default()))
}

fn ids(tx: &dyn Read, table: Table, prefix: &[u8]) -> Result<HashSet<Slot>> {
    let mut ids = HashSet::default();
    tx.scan(table, prefix, &mut |key, _| {
        ids.insert(anywhere(Slot::from_key(Table::Conversations, key)?));
        Ok(())
    })?;
    Ok(ids)
}

/// The folders of the conversations that were deleted or moved away, by id.
fn hidden_folders(tx: &dyn Read, legacy: &Legacy) -> Result<HashMap<Slot, Vec<PathBuf>>> {
    let mut hidden = HashMap::<_, Vec<_>>::default();
    for partition in legacy.partitions()? {
        let home = partitions::home(tx, &partition)?;
        let deleted = ids(tx, Table::Tombstones, &home.0)?;
        if deleted.is_empty() {
            continue;
        }
        for (id, folders) in legacy.conversations(&partition, &|_| false)? {
            let slot = Slot::new(home, &id);
            // One that only lost a branch has a tombstone too.
            if deleted.contains(&anywhere(slot)) && head::row(tx, slot)?.is_none() {
                hidden.entry(anywhere(slot)).or_default().extend(folders);
            }
        }
    }
    Ok(hidden)
}
