//! Finds a conversation to read: in the store, under its owner's directory names, or in the legacy directory.

use super::{Store, not_found};
use crate::backend::Read;
use crate::tables::{AnyDraft, Draft, PartitionKey, Slot, partitions, tombstones};
use crate::{Exchange, Partition, Result};

impl Store {
    /// Runs `job` on a partition. If it finds nothing there, history that was imported before the owner
    /// was known is claimed for them, and `job` runs again.
    pub(super) fn in_partition<T>(
        &self,
        partition: &Partition,
        mut job: impl FnMut(&dyn Read, PartitionKey) -> Result<Option<T>>,
        mut otherwise: impl FnMut(&dyn Read, PartitionKey) -> Result<T>,
    ) -> Result<T> {
        loop {
            let found = self.reading(|tx| {
                let home = partitions::home(tx, partition)?;
                match job(tx, home)? {
                    None if !partitions::is_awaited(tx, partition)? => otherwise(tx, home).map(Some),
                    found => Ok(found),
                }
            })?;
            match found {
                Some(found) => return Ok(found),
                None => self.writing(|tx| self.claim(tx, partition).map(drop))?,
            }
        }
    }

    /// Runs `job` on a conversation as it is stored, if there is one.
    pub(super) fn find<T>(
        &self,
        partition: &Partition,
        id: &str,
        job: impl Fn(AnyDraft<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        let stored = |tx: &dyn Read, home| {
            let draft = AnyDraft::open(tx, Some(&self.0.cache), Slot::new(home, id))?;
            draft.map(|draft| job(draft).map(Some)).transpose()
        };
        let legacy = |tx: &dyn Read, home| {
            let slot = Slot::new(home, id);
            let Some(legacy) = &self.0.legacy else { return Ok(None) };
            if tombstones::get(tx, slot)?.is_some() {
                return Ok(None);
            }
            legacy.get(partition, id)?.map(|record| job(AnyDraft::new(None, slot, &record))).transpose()
        };
        self.in_partition(partition, stored, legacy)
    }

    /// Runs `job` on a conversation as v2, which must exist.
    pub(super) fn find_v2<T>(
        &self,
        partition: &Partition,
        id: &str,
        job: impl Fn(&Draft<'_, Exchange>) -> Result<T>,
    ) -> Result<T> {
        let as_v2 = |draft: AnyDraft<'_>| match draft {
            AnyDraft::V2(draft) => job(&draft),
            AnyDraft::V1(draft) => job(&Draft::new(None, draft.slot(), &draft.record()?.upgrade().record)),
        };
        self.find(partition, id, as_v2)?.ok_or_else(|| not_found(id))
    }
}
