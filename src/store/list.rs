//! A partition's list of conversations.

use std::cmp::Ordering;

use foldhash::HashSet;

use super::Store;
use crate::backend::Read;
use crate::tables::{PartitionKey, Slot, head, partitions, tombstones};
use crate::{ListEntry, Partition, Result};

/// Listing.
impl Store {
    /// A partition's conversations, newest `created_at` first, and on a tie the greater id first. It reads
    /// one small row for each, whatever their size.
    pub fn list(&self, partition: &Partition) -> Result<Vec<ListEntry>> {
        let list = |tx: &dyn Read, home, count: u64| {
            let mut entries = Vec::with_capacity(count.min(1 << 16) as usize);
            head::scan(tx, home, count, |head| entries.push(head.entry()))?;
            let ids = entries.iter().map(|entry| entry.id.as_str());
            let legacy = self.legacy_entries(tx, partition, home, ids)?;
            entries.extend(legacy);
            Ok(entries)
        };
        let mut entries = self.in_partition(
            partition,
            |tx, home| partitions::count(tx, home)?.map(|count| list(tx, home, count)).transpose(),
            |tx, home| list(tx, home, 0),
        )?;
        entries.sort_unstable_by(newest_first);
        Ok(entries)
    }

    /// The conversations in the legacy directory that are neither among `stored` nor deleted.
    pub(super) fn legacy_entries<'a>(
        &self,
        tx: &dyn Read,
        partition: &Partition,
        home: PartitionKey,
        stored: impl Iterator<Item = &'a str>,
    ) -> Result<Vec<ListEntry>> {
        let Some(legacy) = &self.0.legacy else { return Ok(Vec::new()) };
        let stored: HashSet<&str> = stored.collect();
        let mut entries = legacy.list(partition, &|id| stored.contains(id))?;
        let slots: Vec<Slot> = entries.iter().map(|entry| Slot::new(home, &entry.id)).collect();
        let mut deleted = tombstones::exist(tx, &slots)?.into_iter();
        entries.retain(|_| deleted.next() == Some(false));
        Ok(entries)
    }
}

pub(super) fn newest_first(a: &ListEntry, b: &ListEntry) -> Ordering {
    (b.created_at.micros(), &b.id).cmp(&(a.created_at.micros(), &a.id))
}
