//! What a store holds.

use std::cmp::Reverse;

use super::Store;
use super::select::named_homes;
use crate::tables::usage;
use crate::{Partition, Result, Usage};

/// What [`Store::stats`] counted. Conversations that are still in a legacy directory are not in it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// What the store takes on disk, free space included.
    pub disk_bytes: u64,
    /// All partitions together.
    pub total: Usage,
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
        Ok(Stats { disk_bytes: self.0.backend.size()?, total, partitions })
    }
}
