//! Saves many imported records in one commit.

use super::Store;
use super::place::Commit;
use super::save::Origin;
use crate::backend::Write;
use crate::tables::{AnyDraft, Changes, PartitionKey, Slot, partitions};
use crate::{AnyRecord, Error, Outcome, Partition, RecordV1, Result, Saved};

/// A record with the rows that it has if the store lacks it, so that any thread can do the encoding.
pub(crate) struct Prepared {
    pub(crate) partition: Partition,
    pub(crate) record: AnyRecord,
    /// Kept beside the record, if that turns out to be new to the store.
    pub(crate) original: Option<RecordV1>,
    rows: Changes,
}

impl Prepared {
    pub(crate) fn new(partition: Partition, record: AnyRecord, original: Option<RecordV1>) -> Result<Self> {
        partitions::check_names(&partition)?;
        let rows = AnyDraft::new(None, Slot::new(PartitionKey::of(&partition), &record.header().id), &record)
            .encode()?;
        Ok(Self { partition, record, original, rows })
    }

    /// Roughly the memory that it holds.
    pub(crate) fn bytes(&self) -> usize {
        self.rows.bytes() + self.record.json_bytes()
    }
}

impl Store {
    /// Merges each record by the rules of an import, and says what became of it: one that is refused stops
    /// no other. Without `force`, a deleted conversation is `StillDeleted`, and a converted one `V1OverV2`.
    pub(crate) fn save_batch(&self, batch: &[&Prepared], force: bool) -> Result<Vec<Result<Saved>>> {
        let origin = if force { Origin::Forced } else { Origin::Imported };
        self.writing(|tx| batch.iter().map(|prepared| self.save_prepared(tx, prepared, origin)).collect())
    }

    pub(super) fn save_prepared(
        &self,
        tx: &dyn Write,
        prepared: &Prepared,
        origin: Origin,
    ) -> Result<Result<Saved>> {
        let Prepared { partition, record, original, rows } = prepared;
        let mut place = self.place(tx, partition, &record.header().id)?;
        place.cache = None;
        let planned = place.save(record, origin, Some(rows)).and_then(|(commit, saved)| {
            let is_new =
                matches!(saved.outcome, Outcome::Created | Outcome::Restored) && commit.original.is_none();
            let Some(original) = original.as_ref().filter(|_| is_new) else { return Ok((commit, saved)) };
            Ok((Commit { original: Some(place.keep(Some(original))?), ..commit }, saved))
        });
        match planned {
            Ok((commit, saved)) => place.apply(&commit).map(|()| Ok(saved)),
            Err(error @ (Error::Io { .. } | Error::Database { .. } | Error::Closed)) => Err(error),
            Err(refusal) => Ok(Err(refusal)),
        }
    }
}
