//! The conversation that a write is for: what the store has under its id, and the commit that replaces that.

use crate::backend::{Read, Write};
use crate::codec::rows::Tombstone;
use crate::shinychat::history::{Legacy, directory_names};
use crate::shinychat::stored::{self, Conversion, RULES};
use crate::store::{Store, not_found};
use crate::tables::{Changes, Draft, Head, Slot, Source, head, listing, partitions, tombstones};
use crate::{AnyRecord, Error, Partition, RecordV1, Result};

pub(in crate::store) struct Target<'t> {
    pub(in crate::store) tx: &'t dyn Read,
    pub(in crate::store) source: Source<'t>,
    pub(in crate::store) partition: &'t Partition,
    pub(in crate::store) id: &'t str,
    pub(in crate::store) slot: Slot,
    /// None if the conversation has no head, and an error if that is damaged.
    pub(in crate::store) head: Option<Result<Head>>,
    /// Read at once only where there is no head.
    pub(super) tombstone: Option<Tombstone>,
    pub(super) legacy: Option<&'t Legacy>,
}

/// What to write. Making one writes nothing, so a refusal leaves the transaction as it was.
#[derive(Default)]
pub(in crate::store) struct Commit {
    pub(super) conversation: Option<Changes>,
    pub(super) original: Option<Changes>,
    /// What it deletes.
    pub(super) tombstone: Option<Tombstone>,
}

impl Store {
    /// Locks the partition, and looks at what it has under `id`.
    pub(in crate::store) fn target<'t>(
        &'t self,
        tx: &'t dyn Write,
        partition: &'t Partition,
        id: &'t str,
    ) -> Result<Target<'t>> {
        let mut target = self.look_at(tx, partition, id, Slot::new(partitions::lock(tx, partition)?, id))?;
        if target.head.is_none() && self.adopt(tx, partition)? {
            target = self.look_at(tx, partition, id, target.slot)?;
        }
        if target.head.is_none() {
            target.tombstone = tombstones::get(tx, target.slot)?;
        }
        Ok(target)
    }

    pub(super) fn look_at<'t>(
        &'t self,
        tx: &'t dyn Read,
        partition: &'t Partition,
        id: &'t str,
        slot: Slot,
    ) -> Result<Target<'t>> {
        let head = head::row(tx, slot)?.map(|row| Head::decode(slot, &row));
        Ok(Target {
            tx,
            source: self.source(tx),
            partition,
            id,
            slot,
            head,
            tombstone: None,
            legacy: self.0.legacy.as_ref(),
        })
    }
}

impl<'t> Target<'t> {
    /// The head, if there is a sound one.
    pub(in crate::store) fn sound_head(&self) -> Option<&Head> {
        self.head.as_ref()?.as_ref().ok()
    }

    pub(super) fn check_revision(&self, expected: Option<u64>) -> Result<()> {
        let found = self.sound_head().map_or(0, |head| head.life.revision);
        match expected.filter(|&expected| expected != found) {
            Some(expected) => Err(Error::conflict(format!(
                "conversation {:?} is at revision {found}, and {expected} was expected",
                self.id
            ))),
            None => Ok(()),
        }
    }

    /// What has been deleted under this id.
    pub(super) fn deleted(&self) -> Result<Option<Tombstone>> {
        match self.sound_head() {
            Some(head) if head.life.has_tombstone => tombstones::get(self.tx, self.slot),
            _ => Ok(self.tombstone.clone()),
        }
    }

    /// The conversation that is here, if there is one. One from the legacy directory has no rows yet, so
    /// committing its draft moves it into the store.
    pub(in crate::store) fn open(&self) -> Result<Option<Draft<'t>>> {
        if let Some(head) = &self.head {
            return Draft::load(self.source, self.slot, head.clone()?).map(Some);
        }
        head::check_absent(self.tx, self.slot)?;
        let Some(legacy) = self.legacy.filter(|_| self.tombstone.is_none()) else { return Ok(None) };
        match legacy.get(self.partition, self.id) {
            Ok(record) => record.map(|record| self.draft_of(&record)).transpose(),
            Err(error @ Error::Io { .. }) => Err(error),
            // Files that hold no readable conversation are not listed either, and must not block a save.
            Err(_) => Ok(None),
        }
    }

    pub(super) fn require(&self) -> Result<Draft<'t>> {
        self.open()?.ok_or_else(|| not_found(self.id))
    }

    pub(super) fn draft_of(&self, record: &AnyRecord) -> Result<Draft<'t>> {
        stored::draft_of(self.source, self.slot, record)
    }

    /// The commit that stores this draft. A draft with no rows takes the place of whatever is stored.
    pub(in crate::store) fn commit(&self, draft: Draft<'_>) -> Result<Commit> {
        self.commit_deleting(draft, None)
    }

    /// The same, where the draft has lost the nodes that `tombstone` stands for.
    pub(super) fn commit_deleting(
        &self,
        mut draft: Draft<'_>,
        tombstone: Option<Tombstone>,
    ) -> Result<Commit> {
        let is_afresh = !draft.is_stored();
        if is_afresh {
            let (life, earlier) = (draft.life_mut(), self.sound_head().map(|head| head.life));
            life.revision = earlier
                .map(|life| life.revision)
                .or(self.tombstone.as_ref().map(|own| own.revision))
                .unwrap_or(0);
            life.has_tombstone =
                self.tombstone.is_some() || earlier.map_or(self.head.is_some(), |life| life.has_tombstone);
        }
        if tombstone.is_some() {
            draft.life_mut().has_tombstone = true;
        }
        stored::note_dialect(&mut draft)?;
        let mut changes = draft.encode()?;
        if is_afresh && self.head.is_some() {
            changes.clear_first(self.tx)?;
        }
        Ok(Commit { conversation: (!changes.is_empty()).then_some(changes), original: None, tombstone })
    }

    /// The changes that keep this original, or none, in place of any that was kept before.
    pub(super) fn keep(&self, original: Option<&RecordV1>) -> Result<Changes> {
        let (slot, source) = (self.slot.original(), Source { tx: None, cache: None, rules: &RULES });
        let encode = |record: &RecordV1| stored::draft_of(source, slot, &record.clone().into())?.encode();
        let mut changes = original.map_or(Ok(Changes::new(slot)), encode)?;
        changes.clear_first(self.tx).map(|()| changes)
    }

    /// The changes that keep what a conversation was, if its conversion lost something.
    pub(super) fn keep_if_lossy(&self, conversion: Option<&Conversion>) -> Result<Option<Changes>> {
        conversion.filter(|own| !own.lossless).map(|own| self.keep(Some(&own.original))).transpose()
    }

    pub(super) fn apply(
        &self,
        tx: &dyn Write,
        Commit { conversation, original, tombstone }: &Commit,
    ) -> Result<()> {
        // The original goes first, so that the values which it takes over are never freed.
        original.iter().try_for_each(|changes| changes.apply(tx))?;
        tombstone.iter().try_for_each(|tombstone| tombstones::add(tx, self.slot, tombstone.clone()))?;
        conversation.iter().try_for_each(|changes| self.write(tx, changes))
    }

    /// Writes the conversation's own rows, or with no head among them removes it, and keeps the lists in step.
    pub(super) fn write(&self, tx: &dyn Write, changes: &Changes) -> Result<()> {
        changes.apply(tx)?;
        if self.sound_head().is_none()
            && (self.head.is_some() || (changes.head().is_none() && !changes.is_empty()))
        {
            listing::remove_unreadable(tx, self.slot)?;
        }
        listing::update(tx, self.slot, self.sound_head(), changes.head())?;
        if self.head.is_none() || changes.head().is_none() {
            let change = i64::from(changes.head().is_some()) - i64::from(self.head.is_some());
            partitions::add(tx, self.partition, self.slot.partition, change, directory_names)?;
        }
        Ok(())
    }
}
