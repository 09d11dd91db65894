//! What a store holds.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::backend::Backend;
use crate::store::Store;
use crate::store::read::select::named_homes;
use crate::tables::{PartitionKey, Slot, head, partitions, usage};
use crate::{Partition, Result, Schema};

/// How much a store or a partition holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Conversations of both schemas.
    pub conversations: u64,
    /// Those of them that are stored as v1.
    pub v1_conversations: u64,
    /// Exchanges on all branches. Two v1 nodes, a question and its reply, count as one.
    pub exchanges: u64,
    /// Conversations that have been deleted, or moved to another partition.
    pub deleted: u64,
    /// The content as compact JSON, kept v1 originals included.
    pub json_bytes: u64,
    /// How much of that JSON repeats a shared value or earlier content, and so is not stored again.
    pub deduplicated_bytes: u64,
    /// The rows that hold the rest, compressed.
    pub stored_bytes: u64,
    /// Values that are stored once per partition.
    pub shared_values: u64,
}

impl Usage {
    fn plus(self, other: Self) -> Self {
        Self {
            conversations: self.conversations + other.conversations,
            v1_conversations: self.v1_conversations + other.v1_conversations,
            exchanges: self.exchanges + other.exchanges,
            deleted: self.deleted + other.deleted,
            json_bytes: self.json_bytes + other.json_bytes,
            deduplicated_bytes: self.deduplicated_bytes + other.deduplicated_bytes,
            stored_bytes: self.stored_bytes + other.stored_bytes,
            shared_values: self.shared_values + other.shared_values,
        }
    }
}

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
            let mut usage = BTreeMap::<PartitionKey, Usage>::new();
            let totals = usage::by_partition(tx, |home, head| {
                let (own, schema) = (usage.entry(home).or_default(), Schema::stored(&head.info));
                own.conversations += 1;
                own.v1_conversations += u64::from(schema == Schema::V1);
                own.exchanges += schema.exchanges(head.nodes.into());
            })?;
            for (home, usage::Totals { deleted, json_bytes, text_bytes, stored_bytes, shared_values }) in
                totals
            {
                let (own, deduplicated_bytes) =
                    (usage.entry(home).or_default(), json_bytes.saturating_sub(text_bytes));
                *own = Usage { deleted, json_bytes, deduplicated_bytes, stored_bytes, shared_values, ..*own };
            }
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
