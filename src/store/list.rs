//! A partition's list of conversations.

use std::cmp::Ordering;

use foldhash::HashSet;

use super::Store;
use crate::backend::Read;
use crate::tables::{PartitionKey, Slot, head, partitions, tombstones};
use crate::{Error, ListEntry, Partition, Result, Selection};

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

    /// A page of [`list`](Self::list): at most `limit` conversations, from the one that follows the
    /// [`cursor`](ListEntry::cursor) `after`. Saves and deletions between pages shift nothing.
    pub fn list_page(
        &self,
        partition: &Partition,
        after: Option<&str>,
        limit: Option<usize>,
    ) -> Result<Vec<ListEntry>> {
        let mut entries = self.list(partition)?;
        page(&mut entries, |entry| entry, after, limit).map(|()| entries)
    }

    /// As `list_page`, over any number of partitions. A conversation's twins in other partitions stay on
    /// its page, even past the limit.
    pub fn list_all(
        &self,
        selection: &Selection,
        after: Option<&str>,
        limit: Option<usize>,
    ) -> Result<Vec<(Partition, ListEntry)>> {
        let mut all = Vec::new();
        for shelf in self.select_whole(selection)? {
            all.extend(shelf.entries.into_iter().map(|entry| (shelf.partition.clone(), entry)));
        }
        all.sort_by(|(_, a), (_, b)| newest_first(a, b));
        page(&mut all, |(_, entry)| entry, after, limit).map(|()| all)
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

impl ListEntry {
    /// Its place in the list, for asking for the page that follows.
    pub fn cursor(&self) -> String {
        format!("{}:{}", self.created_at.micros(), self.id)
    }
}

fn page<T>(
    all: &mut Vec<T>,
    entry: impl Fn(&T) -> &ListEntry,
    after: Option<&str>,
    limit: Option<usize>,
) -> Result<()> {
    if let Some(cursor) = after {
        let place = cursor.split_once(':').and_then(|(created, id)| Some((created.parse::<i64>().ok()?, id)));
        let place = place
            .ok_or_else(|| Error::operation(format!("{cursor:.80?} is not the cursor of a list entry")))?;
        all.retain(|own| (entry(own).created_at.micros(), entry(own).id.as_str()) < place);
    }
    let kept = match limit.map(|limit| limit.checked_sub(1).map(|last| all.get(last))) {
        Some(Some(Some(last))) => all.partition_point(|own| newest_first(entry(own), entry(last)).is_le()),
        Some(None) => 0,
        _ => all.len(),
    };
    all.truncate(kept);
    Ok(())
}
