//! What a store holds.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::PathBuf;

use super::Store;
use super::select::named_homes;
use crate::tables::{Slot, head, partitions, usage};
use crate::{Partition, Result, Usage};

/// What [`Store::stats`] counted.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// What the store takes on disk, free space included.
    pub disk_bytes: u64,
    /// All partitions together.
    pub total: Usage,
    /// Conversations that are still only in the legacy directory. No other figure counts them, and no
    /// backup holds them.
    pub legacy_conversations: u64,
    /// Each partition that has conversations, the largest first.
    pub partitions: Vec<(Partition, Usage)>,
}

/// Counting.
impl Store {
    /// Counts conversations, exchanges and bytes, in one consistent state.
    pub fn stats(&self) -> Result<Stats> {
        let (total, mut partitions) = self.reading(|tx| {
            let usage = usage::by_partition(tx)?;
            let own = |(home, partition)| (partition, usage.get(&home).copied().unwrap_or_default());
            let named: Vec<_> = named_homes(tx)?.into_iter().map(own).collect();
            Ok((usage.into_values().fold(Usage::default(), Usage::plus), named))
        })?;
        partitions.sort_by(|(a, of_a), (b, of_b)| {
            (Reverse(of_a.stored_bytes), a).cmp(&(Reverse(of_b.stored_bytes), b))
        });
        let (disk_bytes, legacy_conversations) = (self.0.backend.size()?, self.count_legacy()?);
        Ok(Stats { disk_bytes, total, legacy_conversations, partitions })
    }

    /// The folders of the legacy directory that hold this conversation, or all of this partition's.
    /// Deleting only hides them, so an erasure has to remove them too.
    pub fn legacy_folders(&self, partition: &Partition, id: Option<&str>) -> Vec<PathBuf> {
        self.0.legacy.as_ref().map(|legacy| legacy.folders(partition, id)).unwrap_or_default()
    }

    /// How many conversations are still only in the legacy directory.
    pub(crate) fn count_legacy(&self) -> Result<u64> {
        let Some(legacy) = &self.0.legacy else { return Ok(0) };
        // One owner can have several directories, and the same conversation in more than one.
        let mut outside = BTreeSet::new();
        for partition in legacy.partitions()? {
            self.reading(|tx| {
                let home = partitions::home(tx, &partition)?;
                for entry in self.legacy_entries(tx, &partition, home, std::iter::empty())? {
                    if head::row(tx, Slot::new(home, &entry.id))?.is_none() {
                        outside.insert((home, entry.id));
                    }
                }
                Ok(())
            })?;
        }
        Ok(outside.len() as u64)
    }
}
