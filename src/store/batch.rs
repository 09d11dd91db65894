//! Saves many imported records in one commit.

use super::Store;
use super::place::{Commit, Place};
use super::save::Origin;
use crate::backend::Write;
use crate::tables::{AnyDraft, Changes, PartitionKey, Slot, partitions};
use crate::{AnyRecord, Error, Outcome, Partition, RecordV1, Result};

/// A record as the rows that it has if the store lacks it. Any thread can do the encoding, and they take
/// far less memory than the record.
pub(crate) struct Prepared {
    partition: Partition,
    id: String,
    rows: Changes,
    /// Kept beside the record, if that turns out to be new to the store.
    original: Option<RecordV1>,
}

impl Prepared {
    pub(crate) fn new(partition: Partition, record: &AnyRecord, original: Option<RecordV1>) -> Result<Self> {
        partitions::check_names(&partition)?;
        let id = record.header().id.clone();
        let rows = AnyDraft::new(None, Slot::new(PartitionKey::of(&partition), &id), record).encode()?;
        Ok(Self { partition, id, rows, original })
    }

    /// Roughly the memory that it holds.
    pub(crate) fn bytes(&self) -> usize {
        self.rows.bytes() + self.original.as_ref().map_or(0, RecordV1::json_bytes)
    }

    /// What to write. There is no commit if the rows can be written as they are.
    fn plan(&self, place: &Place<'_>, origin: Origin) -> Result<(Option<Commit>, Outcome)> {
        if place.head.is_some() && place.head.as_deref() == self.rows.head() {
            return Ok((Some(Commit::default()), Outcome::Unchanged));
        }
        let is_vacant = place.head.is_none() && place.tombstone.is_none() && place.open()?.is_none();
        if is_vacant && self.rows.slot == place.slot && self.original.is_none() {
            return Ok((None, Outcome::Created));
        }
        let record = AnyDraft::load(&self.rows, None, self.rows.slot, self.rows.head().unwrap_or_default())?
            .record()?;
        let (mut commit, saved) = place.save(&record, origin)?;
        if self.original.is_some()
            && commit.original.is_none()
            && matches!(saved.outcome, Outcome::Created | Outcome::Restored)
        {
            commit.original = Some(place.keep(self.original.as_ref())?);
        }
        Ok((Some(commit), saved.outcome))
    }
}

impl Store {
    /// Merges each record by the rules of an import, and says what became of it: one that is refused stops
    /// no other. Without `force`, a deleted conversation is `StillDeleted`, and a converted one `V1OverV2`.
    pub(crate) fn save_batch(&self, batch: &[&Prepared], force: bool) -> Result<Vec<Result<Outcome>>> {
        let origin = if force { Origin::Forced } else { Origin::Imported };
        self.writing(|tx| batch.iter().map(|prepared| self.save_prepared(tx, prepared, origin)).collect())
    }

    pub(super) fn save_prepared(
        &self,
        tx: &dyn Write,
        prepared: &Prepared,
        origin: Origin,
    ) -> Result<Result<Outcome>> {
        let mut place = self.place(tx, &prepared.partition, &prepared.id)?;
        place.cache = None;
        match prepared.plan(&place, origin) {
            Ok((Some(commit), outcome)) => place.apply(tx, &commit).map(|()| Ok(outcome)),
            Ok((None, outcome)) => place.write(tx, &prepared.rows).map(|()| Ok(outcome)),
            Err(error @ (Error::Io { .. } | Error::Database { .. } | Error::Closed)) => Err(error),
            Err(refusal) => Ok(Err(refusal)),
        }
    }
}
