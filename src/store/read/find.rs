//! Finds a conversation to read: in the store, under its owner's directory names, or in the legacy directory.

use crate::backend::{FORMAT, Read};
use crate::shinychat::history::directory_names;
use crate::shinychat::stored;
use crate::store::{Store, not_found};
use crate::tables::{Draft, PartitionKey, Slot, Source, head, partitions, tombstones};
use crate::{Partition, Result};

impl Store {
    /// Runs `job` on a partition. If it finds nothing there, history that was imported before the owner
    /// was known is adopted for them, and `job` runs again.
    pub(in crate::store) fn in_partition<T>(
        &self,
        partition: &Partition,
        mut job: impl FnMut(&dyn Read, PartitionKey) -> Result<Option<T>>,
        mut otherwise: impl FnMut(&dyn Read, PartitionKey) -> Result<T>,
    ) -> Result<T> {
        loop {
            let found = self.reading(|tx| {
                let home = partitions::home(tx, partition)?;
                if let Some(found) = job(tx, home)? {
                    return Ok(Some(found));
                }
                match partitions::waiting(tx, partition, directory_names)?.first() {
                    None => otherwise(tx, home).map(Some),
                    // Adopting is a write, which would migrate an older store, so that is read where it lies.
                    Some(&waiting) if tx.format() < FORMAT => {
                        job(tx, waiting)?.map_or_else(|| otherwise(tx, waiting), Ok).map(Some)
                    }
                    Some(_) => Ok(None),
                }
            })?;
            match found {
                Some(found) => return Ok(found),
                None => self.writing(|tx| self.adopt(tx, partition).map(drop))?,
            }
        }
    }

    /// Runs `job` on a conversation as it is stored, if there is one.
    pub(in crate::store) fn find<T>(
        &self,
        partition: &Partition,
        id: &str,
        job: impl Fn(Draft<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        let stored = |tx: &dyn Read, home| {
            let slot = Slot::new(home, id);
            head::get(tx, slot)?
                .map(|head| job(Draft::load(self.source(tx), slot, head)?).map(Some))
                .transpose()
        };
        let legacy = |tx: &dyn Read, home| {
            let slot = Slot::new(home, id);
            let Some(legacy) = &self.0.legacy else { return Ok(None) };
            if tombstones::get(tx, slot)?.is_some() {
                return Ok(None);
            }
            let source = Source { cache: None, ..self.source(tx) };
            legacy.get(partition, id)?.map(|record| job(stored::draft_of(source, slot, &record)?)).transpose()
        };
        self.in_partition(partition, stored, legacy)
    }

    /// Runs `job` on a conversation as v2, which must exist.
    pub(in crate::store) fn find_v2<T>(
        &self,
        partition: &Partition,
        id: &str,
        job: impl Fn(&Draft<'_>) -> Result<T>,
    ) -> Result<T> {
        self.find(partition, id, |draft| job(&stored::upgraded(draft)?.0))?.ok_or_else(|| not_found(id))
    }
}
