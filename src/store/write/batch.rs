//! Saves many imported conversations in one commit.

use super::save::Known;
use super::target::{Commit, Target};
use crate::backend::Write;
use crate::shinychat::merge::{Incoming, MadeFrom, Origin, refit};
use crate::shinychat::stored::{self, RULES};
use crate::store::Store;
use crate::tables::{Changes, Draft, Head, PartitionKey, Slot, Source, partitions};
use crate::{AnyRecord, Error, Outcome, Partition, RecordV1, Result};

/// A conversation as the rows that it has if the store lacks it. Any thread can do the encoding, and they take
/// far less memory than a record.
pub(crate) struct Prepared {
    pub(super) partition: Partition,
    rows: Changes,
    /// Kept beside it, if it turns out to be new to the store.
    original: Option<RecordV1>,
    made_from: MadeFrom,
}

impl Prepared {
    /// Its last write is taken to be at `written`, in microseconds, or else at its `updated_at`.
    pub(crate) fn new(
        partition: Partition,
        record: &AnyRecord,
        original: Option<RecordV1>,
        written: Option<i64>,
    ) -> Result<Self> {
        let slot = Slot::new(PartitionKey::of(&partition), &record.header().id);
        let mut draft = stored::draft_of(Source { tx: None, cache: None, rules: &RULES }, slot, record)?;
        draft.set_written(written.unwrap_or(record.header().updated_at.micros()));
        stored::note_dialect(&mut draft)?;
        Self::of_rows(partition, draft.encode()?, original)
    }

    /// `rows` store a conversation from nothing.
    pub(crate) fn of_rows(partition: Partition, rows: Changes, original: Option<RecordV1>) -> Result<Self> {
        partitions::check_names(&partition).map(|()| Self {
            partition,
            rows,
            original,
            made_from: MadeFrom::Record,
        })
    }

    pub(crate) fn made_from(self, made_from: MadeFrom) -> Self {
        Self { made_from, ..self }
    }

    /// Roughly the memory that it holds.
    pub(crate) fn bytes(&self) -> usize {
        self.rows.bytes() + self.original.as_ref().map_or(0, RecordV1::json_bytes)
    }

    pub(super) fn head(&self) -> Result<&Head> {
        self.rows.head().ok_or_else(|| Error::corrupt("a conversation has lost its list entry"))
    }

    /// What to write. There is no commit if the rows can be written as they are.
    fn plan(&self, target: &Target<'_>, origin: Origin) -> Result<(Option<Commit>, Outcome)> {
        let head = self.head()?;
        if target.sound_head().is_some_and(|stored| stored.has_same_content(head)) {
            return Ok((Some(Commit::default()), Outcome::Unchanged));
        }
        let is_vacant = target.head.is_none() && target.tombstone.is_none() && target.open()?.is_none();
        let (mut commit, outcome) = match is_vacant {
            true if self.rows.slot == target.slot && self.original.is_none() => {
                return Ok((None, Outcome::Created));
            }
            true => (
                Commit { conversation: Some(self.rows.moved_to(target.slot)?), ..Commit::default() },
                Outcome::Created,
            ),
            false => {
                let draft = Draft::load(
                    Source { tx: Some(&self.rows), cache: None, rules: &RULES },
                    self.rows.slot,
                    head.clone(),
                )?;
                if self.made_from != MadeFrom::Record
                    && let Some(record) =
                        refit(&draft, self.made_from, target.open()?.as_ref(), target.deleted()?.as_ref())?
                {
                    return Self::new(self.partition.clone(), &record.into(), None, None)?
                        .plan(target, origin);
                }
                let copy = Incoming::new(&draft, head.info.clone(), draft.conversation_details()?, origin);
                let saving = target.merge(&copy, Known::default(), Some(head.life.written))?;
                (saving.commit, saving.saved?.outcome)
            }
        };
        if self.original.is_some()
            && commit.original.is_none()
            && matches!(outcome, Outcome::Created | Outcome::Restored)
        {
            commit.original = Some(target.keep(self.original.as_ref())?);
        }
        Ok((Some(commit), outcome))
    }
}

impl Store {
    /// Merges each conversation by the rules of an import, and says what became of it: one that is refused stops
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
        let mut target = self.target(tx, &prepared.partition, &prepared.head()?.info.id)?;
        target.source.cache = None;
        match prepared.plan(&target, origin) {
            Ok((Some(commit), outcome)) => target.apply(tx, &commit).map(|()| Ok(outcome)),
            Ok((None, outcome)) => target.write(tx, &prepared.rows).map(|()| Ok(outcome)),
            Err(
                error @ (Error::Io { .. }
                | Error::Database { .. }
                | Error::TimedOut { .. }
                | Error::Interrupted
                | Error::Closed),
            ) => Err(error),
            Err(refusal) => Ok(Err(refusal)),
        }
    }
}
