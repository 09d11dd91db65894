//! Retention.

use crate::store::Store;
use crate::{ListEntry, Partition, Result, Selection, Timestamp};

/// So many conversations go in one commit.
const BATCH: usize = 256;

/// What [`Store::prune`] deletes. A conversation's last use is its `written_at`, and its size is its
/// `size_bytes`. The least recently used go first.
#[derive(Debug, Clone, Default)]
pub struct Prune {
    /// Only these are looked at.
    pub selection: Selection,
    /// Whatever was last written before this.
    pub unused_since: Option<Timestamp>,
    /// Enough to bring each partition within this many bytes.
    pub max_partition_bytes: Option<u64>,
    /// Enough to bring the whole selection within this many bytes.
    pub max_bytes: Option<u64>,
    /// Only say what would go.
    pub dry_run: bool,
}

impl Store {
    /// Deletes conversations by age or by size, and returns them. One that is used meanwhile is spared.
    pub fn prune(&self, rule: &Prune) -> Result<Vec<(Partition, ListEntry)>> {
        let (mut doomed, mut kept) = (Vec::new(), Vec::new());
        for list in self.select_whole(&rule.selection)? {
            let mut own: Vec<_> =
                list.entries.into_iter().map(|entry| (list.partition.clone(), entry)).collect();
            let since = rule.unused_since.as_ref().map_or(i64::MIN, Timestamp::micros);
            doomed.extend(own.extract_if(.., |(_, entry)| entry.written_at.micros() < since));
            doomed.extend(over_budget(&mut own, rule.max_partition_bytes));
            kept.extend(own);
        }
        doomed.extend(over_budget(&mut kept, rule.max_bytes));
        if rule.dry_run { Ok(doomed) } else { self.delete_listed(&doomed) }
    }

    /// Deletes those of these conversations that have not been used since they were listed, and returns them.
    pub fn delete_listed(&self, listed: &[(Partition, ListEntry)]) -> Result<Vec<(Partition, ListEntry)>> {
        let mut deleted = Vec::new();
        for batch in listed.chunks(BATCH) {
            deleted.extend(self.writing(|tx| {
                let mut deleted = Vec::new();
                for (partition, entry) in batch {
                    let target = self.target(tx, partition, &entry.id)?;
                    let revision = target.head.clone().transpose()?.map_or(0, |head| head.life.revision);
                    if revision == entry.revision && target.delete(tx)? {
                        deleted.push((partition.clone(), entry.clone()));
                    }
                }
                Ok(deleted)
            })?);
        }
        Ok(deleted)
    }
}

/// Takes out the least recently used until the rest fit.
fn over_budget(all: &mut Vec<(Partition, ListEntry)>, budget: Option<u64>) -> Vec<(Partition, ListEntry)> {
    let Some(mut room) = budget else { return Vec::new() };
    all.sort_by_key(|(_, entry)| std::cmp::Reverse(entry.written_at.micros()));
    let fitting =
        all.iter().map_while(|(_, entry)| room.checked_sub(entry.size_bytes).map(|left| room = left)).count();
    all.split_off(fitting)
}
