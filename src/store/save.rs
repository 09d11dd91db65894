//! Writes of a whole record.

use super::Store;
use super::place::{Commit, Conversion, Place};
use crate::merge::{Merge, Source, assign};
use crate::tables::{AnyDraft, Changes, Draft};
use crate::{AnyRecord, Error, NodeContent, NodeId, Partition, Record, Result};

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
    /// The record was behind, and what it added was merged in. `get` now gives more than was saved.
    Merged,
    /// The record held nothing new, and nothing was written.
    Unchanged,
    /// The record is an old copy of a deleted conversation, and nothing was written.
    StillDeleted,
    /// The conversation had been deleted, and the record brought it back.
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

/// Where a record to be saved comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    /// A writer who has the conversation open.
    Live,
    /// A file or another store. It is skipped if the conversation was deleted or has been converted.
    Imported,
    /// As `Imported`, but never skipped.
    Forced,
}

/// Saving whole records.
impl Store {
    /// Saves a record of either schema, at a cost in proportion to what changed.
    ///
    /// A record that has everything stored is stored exactly. One that is behind, as another tab's may
    /// be, is merged: no stored exchange is dropped, and concurrent additions become sibling branches.
    /// The first v2 record converts a v1 conversation; v1 over v2 is refused.
    pub fn put(&self, partition: &Partition, record: &AnyRecord) -> Result<Saved> {
        self.at(partition, &record.header().id, |place| place.save(record, Origin::Live))
    }

    /// Stores exactly this record, whatever is there: a later copy, v2 under v1, damage or a deletion.
    /// A kept v1 original goes too.
    pub fn replace(&self, partition: &Partition, record: &AnyRecord) -> Result<()> {
        self.at(partition, &record.header().id, |place| {
            let commit = match place.replace(record) {
                Err(Error::Corrupt { .. }) => place.afresh(record)?,
                commit => commit?,
            };
            let original = Some(place.keep(None)?).filter(Changes::clears_rows);
            Ok((Commit { original, ..commit }, ()))
        })
    }
}

impl<'t> Place<'t> {
    /// The commit that merges a record in.
    pub(super) fn save(&self, record: &AnyRecord, origin: Origin) -> Result<(Commit, Saved)> {
        let source = Source { imported: origin != Origin::Live, converting: false };
        let converting = Source { converting: true, ..source };
        match (self.open()?, record) {
            (None, _) => self.create(record, origin),
            (Some(AnyDraft::V1(draft)), AnyRecord::V1(copy)) => {
                self.merge(compare(&draft, copy, source)?, draft, copy)
            }
            (Some(AnyDraft::V2(draft)), AnyRecord::V2(copy)) => {
                self.merge(compare(&draft, copy, source)?, draft, copy)
            }
            (Some(AnyDraft::V2(draft)), AnyRecord::V1(copy)) if origin == Origin::Forced => {
                let copy = copy.upgrade().record;
                self.merge(compare(&draft, &copy, converting)?, draft, &copy)
            }
            (Some(AnyDraft::V2(_)), AnyRecord::V1(_)) => Err(Error::V1OverV2 { id: self.id.to_owned() }),
            (Some(AnyDraft::V1(old)), AnyRecord::V2(copy)) => {
                let Conversion { draft, original, lossless } = Conversion::of(&old)?;
                let merge = compare(&draft, copy, converting)?;
                // The v1 record may be the newer one, after a way back: an import must bring something.
                if origin == Origin::Imported && !merge.advances {
                    return Ok((self.commit(old)?, Saved::new(Outcome::Unchanged, 0)));
                }
                let keeps = !lossless || merge.discards(&draft, copy)?;
                let original = keeps.then(|| self.keep(Some(&original))).transpose()?;
                let (commit, saved) = self.merge(merge, draft, copy)?;
                Ok((Commit { original, ..commit }, Saved { converted: true, ..saved }))
            }
        }
    }

    fn create(&self, record: &AnyRecord, origin: Origin) -> Result<(Commit, Saved)> {
        let outcome = match (self.tombstone, origin) {
            (None, _) => Outcome::Created,
            (Some(_), Origin::Forced) => Outcome::Restored,
            (Some(tombstone), Origin::Live) if tombstone.yields_to(record) => Outcome::Restored,
            (Some(_), _) => return Ok((Commit::default(), Saved::new(Outcome::StillDeleted, 0))),
        };
        let commit = Commit {
            conversation: Some(AnyDraft::new(self.cache, self.slot, record).encode()?),
            original: None,
        };
        Ok((commit, Saved::new(outcome, record.node_count())))
    }

    fn merge<C: NodeContent>(
        &self,
        merge: Merge<C>,
        mut draft: Draft<'t, C>,
        copy: &Record<C>,
    ) -> Result<(Commit, Saved)> {
        if !merge.apply(&mut draft, copy)? {
            let mut exact = copy.clone();
            exact.header = merge.header.clone();
            draft = draft.successor(&exact);
        }
        let commit = self.commit(draft)?;
        let outcome = match commit.conversation {
            None => Outcome::Unchanged,
            Some(_) if merge.behind => Outcome::Merged,
            Some(_) if self.head.is_none() => Outcome::Created,
            Some(_) => Outcome::Updated,
        };
        Ok((commit, Saved { renamed: merge.renamed(), ..Saved::new(outcome, merge.added()) }))
    }

    /// The commit that makes the conversation equal to `record`, and leaves a kept original alone.
    pub(super) fn replace(&self, record: &AnyRecord) -> Result<Commit> {
        match (self.head.as_ref().map(|_| self.require()).transpose()?, record) {
            (Some(AnyDraft::V1(draft)), AnyRecord::V1(copy)) => self.assign(draft, copy),
            (Some(AnyDraft::V2(draft)), AnyRecord::V2(copy)) => self.assign(draft, copy),
            (Some(AnyDraft::V1(draft)), AnyRecord::V2(copy)) => self.commit(draft.successor(copy)),
            (Some(AnyDraft::V2(draft)), AnyRecord::V1(copy)) => self.commit(draft.successor(copy)),
            (None, _) => self.afresh(record),
        }
    }

    fn assign<C: NodeContent>(&self, mut draft: Draft<'t, C>, copy: &Record<C>) -> Result<Commit> {
        let fits = assign(&mut draft, copy, &copy.header)?;
        self.commit(if fits { draft } else { draft.successor(copy) })
    }

    /// The commit that stores `record` without reading what is here, which may be damaged.
    fn afresh(&self, record: &AnyRecord) -> Result<Commit> {
        let mut changes = AnyDraft::new(self.cache, self.slot, record).encode()?;
        changes.clear_first(self.tx)?;
        Ok(Commit { conversation: Some(changes), original: None })
    }
}

fn compare<C: NodeContent>(draft: &Draft<'_, C>, copy: &Record<C>, source: Source) -> Result<Merge<C>> {
    Merge::new(draft, copy, source, |title| draft.skeleton().has_had(title))
}
