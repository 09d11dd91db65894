//! Writes of a whole record.

use super::target::{Commit, Target};
use crate::chat::Counter;
use crate::model::{Info, Nodes};
use crate::shinychat::deleted::{self, Survivors};
use crate::shinychat::merge::{self, Base, Incoming, Origin, Step};
use crate::shinychat::stored::{self, Conversion};
use crate::store::Store;
use crate::tables::{Changes, Draft};
use crate::{AnyRecord, Error, NodeContent, NodeId, Partition, Record, Result, Schema, V1Node, report};

/// What [`Store::put`] did.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Saved {
    /// What became of the record as a whole.
    pub outcome: Outcome,
    /// How many nodes the store gained.
    pub added: usize,
    /// Nodes whose id another writer had taken, each with the id that it is stored under.
    pub renamed: Vec<(NodeId, NodeId)>,
    /// Whether the conversation was v1 and is now v2.
    pub converted: bool,
}

/// What became of a saved record.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// The store did not have the conversation.
    Created,
    /// The record had everything stored, and is now the stored one.
    Updated,
    /// Someone else had written, and what the record changed was merged in. `get` now gives more than was saved.
    Merged,
    /// The record held nothing new, and nothing was written.
    Unchanged,
    /// The record is an old copy of a deleted conversation, and nothing was written.
    StillDeleted,
    /// The conversation had been deleted. It now has what the record added since, or after a forced import all of it.
    Restored,
}

impl Outcome {
    /// The name in snake case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Updated => "updated",
            Self::Merged => "merged",
            Self::Unchanged => "unchanged",
            Self::StillDeleted => "still_deleted",
            Self::Restored => "restored",
        }
    }
}

impl Saved {
    fn new(outcome: Outcome, added: usize) -> Self {
        Self { outcome, added, renamed: Vec::new(), converted: false }
    }
}

/// Saving whole records.
impl Store {
    /// Saves a record of either schema, at a cost in proportion to what changed.
    ///
    /// It changes only what the record's writer has changed since the record was read or last saved. Exchanges
    /// that two writers add, or both change, become sibling branches. Where that cannot be done, it fails with
    /// [`Error::Conflict`]. What has been deleted stays deleted. The first v2 record converts a v1
    /// conversation; v1 over v2 is refused.
    pub fn put(&self, partition: &Partition, record: &AnyRecord) -> Result<Saved> {
        let (lineage, header) = (record.lineage(), record.header());
        let base = lineage.writer.base();
        let (saved, step) = self.at(partition, &header.id, |target| {
            let Saving { commit, saved, mut step } = target.save(
                record,
                Origin::Live,
                Known { base: base.as_deref(), is_current: self.1.is_some() },
            )?;
            let head = commit.conversation.as_ref().and_then(Changes::head).or(target.sound_head());
            if let Some((step, head)) = step.as_mut().zip(head).filter(|_| saved.is_ok()) {
                (step.base.generation, step.base.revision) = (head.life.generation, head.life.revision);
            }
            Ok((commit, (saved, step)))
        })?;
        drop(base);
        step.into_iter().for_each(|step| lineage.advance(header, step));
        saved
    }

    /// Stores exactly this record, whatever is there: a later copy, v2 under v1, damage or a deletion.
    /// A kept v1 original goes too, and the nodes that the record lacks count as deleted.
    pub fn replace(&self, partition: &Partition, record: &AnyRecord) -> Result<()> {
        let step = self.at(partition, &record.header().id, |target| {
            let commit = match target.replace(record) {
                Err(Error::Corrupt { .. }) => target.afresh(record)?,
                commit => commit?,
            };
            let head = commit.conversation.as_ref().and_then(Changes::head).or(target.sound_head());
            let step = head.map(|head| record.base(target.slot, head.life).map(Step::from)).transpose()?;
            let original = Some(target.keep(None)?).filter(|changes| !changes.is_empty());
            Ok((Commit { original, ..commit }, step))
        })?;
        step.into_iter().for_each(|step| record.lineage().advance(record.header(), step));
        Ok(())
    }
}

/// What is known of the state that a copy was made from.
#[derive(Clone, Copy, Default)]
pub(super) struct Known<'a> {
    base: Option<&'a Base>,
    /// Its writer has vouched for the stored revision.
    is_current: bool,
}

/// A save that is ready to be written, or that has met a conflict.
pub(super) struct Saving {
    pub(super) commit: Commit,
    pub(super) saved: Result<Saved>,
    step: Option<Step>,
}

impl Saving {
    fn nothing(outcome: Outcome) -> Self {
        Self { commit: Commit::default(), saved: Ok(Saved::new(outcome, 0)), step: None }
    }
}

impl<'t> Target<'t> {
    fn save(&self, record: &AnyRecord, origin: Origin, known: Known<'_>) -> Result<Saving> {
        let (info, details) = record.header().to_stored(record.schema())?;
        match record {
            AnyRecord::V1(record) => self.merge(&Incoming::new(record, info, details, origin), known, None),
            AnyRecord::V2(record) => self.merge(&Incoming::new(record, info, details, origin), known, None),
        }
    }

    /// Merges in a copy of either schema. `written` is the time of the copy's last write, for an import.
    pub(super) fn merge<N: Nodes>(
        &self,
        copy: &Incoming<'_, N>,
        known: Known<'_>,
        written: Option<i64>,
    ) -> Result<Saving> {
        let stored = self.open()?;
        let tombstone = self.deleted()?.filter(|_| copy.origin != Origin::Forced);
        let survivors = tombstone
            .map(|tombstone| {
                deleted::survivors(&tombstone, (copy.nodes, &copy.info), stored.as_ref(), known.base)
            })
            .transpose()?;
        let Some(Survivors {
            record,
            is_of_deleted,
            has_deleted_title,
            independent,
            deleted_state,
            contexts,
        }) = survivors.flatten()
        else {
            return self.merge_into(stored, copy, known, written);
        };
        let is_empty = copy.schema().exchanges(record.tree().len() as u64) == 0;
        if is_of_deleted && (is_empty || copy.origin != Origin::Live) {
            return Ok(Saving::nothing(Outcome::StillDeleted));
        }
        let left = Incoming {
            is_pruned: true,
            independent: Some(&independent),
            is_of_deleted,
            has_deleted_title,
            ..Incoming::new(&record, copy.info.clone(), copy.details.clone(), copy.origin)
        };
        let stored = stored.or_else(|| {
            // Its title was deleted too, so it gets one from what is left.
            let first = record.nodes().find_map(|node| node.content().displayed().next());
            let mut info = Info { title: report::title(first), metadata: None, ..copy.info.clone() };
            (info[Counter::TitleSource], info[Counter::Responses]) = (0, 0);
            is_of_deleted.then(|| Draft::new(self.source, self.slot, info))
        });
        let base = known.base.map(|base| base.keeping(&record, &contexts));
        let mut saving = self.merge_into(stored, &left, Known { base: base.as_ref(), ..known }, written)?;
        if let Some(step) = &mut saving.step {
            step.base.deleted_state = deleted_state;
            if saving.saved.is_ok() {
                step.base.contexts = contexts;
            }
        }
        Ok(saving)
    }

    fn merge_into<N: Nodes>(
        &self,
        stored: Option<Draft<'t>>,
        copy: &Incoming<'_, N>,
        known: Known<'_>,
        written: Option<i64>,
    ) -> Result<Saving> {
        let Some(mut draft) = stored else { return self.create(copy, written) };
        if let Some(written) = written {
            draft.set_written(written.max(draft.head().life.written));
        }
        let mut conversion = None;
        match (Schema::stored(draft.info()), copy.schema()) {
            (Schema::V2, Schema::V1) if copy.origin == Origin::Forced => {
                let record = stored::assemble::<V1Node>(copy.nodes, &copy.info, copy.details.as_ref())?
                    .upgrade()
                    .record;
                let (info, details) = record.header.to_stored(Schema::V2)?;
                let upgraded =
                    Incoming { is_converting: true, ..Incoming::new(&record, info, details, copy.origin) };
                return self.merge_drafted(draft, &upgraded, known, None);
            }
            (Schema::V2, Schema::V1) => return Err(Error::V1OverV2 { id: self.id.to_owned() }),
            (Schema::V1, Schema::V2) => (draft, conversion) = stored::upgraded(draft)?,
            _ => {}
        }
        let copy = Incoming {
            is_converting: conversion.is_some(),
            info: copy.info.clone(),
            details: copy.details.clone(),
            ..*copy
        };
        self.merge_drafted(draft, &copy, known, conversion)
    }

    fn merge_drafted<N: Nodes>(
        &self,
        draft: Draft<'t>,
        copy: &Incoming<'_, N>,
        known: Known<'_>,
        conversion: Option<Conversion>,
    ) -> Result<Saving> {
        // To know the revision is not to have written all that the copy still has from before a deletion.
        let has_outlived = copy.is_of_deleted || known.base.is_some_and(|base| base.has_outlived);
        let current = (known.is_current && !has_outlived).then(|| {
            Ok::<_, Error>(Base::of(
                self.slot,
                draft.head().life,
                &draft,
                (draft.info(), draft.conversation_details()?.as_ref()),
            ))
        });
        let current = current.transpose()?;
        // A base from a legacy directory is of the first conversation to have this id.
        let base = known.base.filter(|base| {
            base.generation > 0 || !draft.head().life.has_tombstone && self.tombstone.is_none()
        });
        let (draft, merged) = merge::merge(draft, copy, current.as_ref().or(base))?;
        if let Some(conflict) = merged.conflict {
            return Ok(Saving { commit: Commit::default(), saved: Err(conflict), step: merged.step });
        }
        // The v1 record may be the newer one, after a way back: an import must bring something.
        if conversion.is_some() && copy.origin == Origin::Imported && !merged.advances {
            return Ok(Saving {
                commit: self.commit(self.require()?)?,
                ..Saving::nothing(Outcome::Unchanged)
            });
        }
        let conversion =
            conversion.map(|own| Conversion { lossless: own.lossless && !merged.discards, ..own });
        let commit = Commit { original: self.keep_if_lossy(conversion.as_ref())?, ..self.commit(draft)? };
        let outcome = match commit.conversation {
            None => Outcome::Unchanged,
            Some(_) if self.tombstone.is_some() => Outcome::Restored,
            Some(_) if merged.is_behind || copy.is_pruned => Outcome::Merged,
            Some(_) if self.head.is_none() => Outcome::Created,
            Some(_) => Outcome::Updated,
        };
        let saved =
            Saved { outcome, added: merged.added, renamed: merged.renamed, converted: conversion.is_some() };
        Ok(Saving { commit, saved: Ok(saved), step: merged.step })
    }

    fn create<N: Nodes>(&self, copy: &Incoming<'_, N>, written: Option<i64>) -> Result<Saving> {
        let mut draft = Draft::new(self.source, self.slot, copy.info.clone());
        written.into_iter().for_each(|written| draft.set_written(written));
        draft.set_conversation_details(copy.details.as_ref())?;
        draft.fill(copy.nodes)?;
        let base = || Base::of(self.slot, draft.head().life, copy.nodes, (&copy.info, copy.details.as_ref()));
        let step = (copy.origin == Origin::Live).then(|| base().into());
        let is_restored = self.tombstone.is_some() && copy.origin == Origin::Forced;
        let saved = Saved::new(
            if is_restored { Outcome::Restored } else { Outcome::Created },
            copy.nodes.tree().len(),
        );
        Ok(Saving { commit: self.commit(draft)?, saved: Ok(saved), step })
    }

    /// The commit that makes the conversation equal to `record`, and leaves a kept original alone.
    fn replace(&self, record: &AnyRecord) -> Result<Commit> {
        match (self.head.as_ref().map(|_| self.require()).transpose()?, record) {
            (Some(draft), AnyRecord::V1(copy)) => self.assign(draft, copy),
            (Some(draft), AnyRecord::V2(copy)) => self.assign(draft, copy),
            (None, _) => self.afresh(record),
        }
    }

    fn assign<C: NodeContent>(&self, draft: Draft<'t>, copy: &Record<C>) -> Result<Commit> {
        let (info, details) = copy.header.to_stored(C::SCHEMA)?;
        if Schema::stored(draft.info()) != C::SCHEMA {
            let mut next = draft.successor();
            return stored::fill(&mut next, copy).and_then(|()| self.commit(next));
        }
        let lacking = draft.tree().all().filter(|&ix| copy.tree().find(draft.tree().id(ix)).is_none());
        let tombstone = deleted::nodes(&draft, &lacking.collect::<Vec<_>>())?;
        let mut draft = merge::assign_all(draft, copy)?;
        let dialect = if draft.is_stored() { draft.info()[Counter::Dialect] } else { 0 };
        *draft.info_mut() = info;
        draft.info_mut()[Counter::Dialect] = dialect;
        draft.set_conversation_details(details.as_ref())?;
        self.commit_deleting(draft, tombstone)
    }

    /// The commit that stores `record` without reading what is here, which may be damaged.
    fn afresh(&self, record: &AnyRecord) -> Result<Commit> {
        let mut commit = self.commit(self.draft_of(record)?)?;
        if let Some(changes) = commit.conversation.as_mut().filter(|_| self.head.is_none()) {
            changes.clear_first(self.tx)?;
        }
        Ok(commit)
    }
}
