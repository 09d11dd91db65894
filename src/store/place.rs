//! One conversation's place in a transaction: what is there, and the commit that replaces it.

use super::{Store, not_found};
use crate::backend::{Read, Write};
use crate::codec::rows::TombstoneRow;
use crate::history::Legacy;
use crate::tables::{AnyDraft, Cache, Changes, Draft, Slot, head, partitions, tombstones};
use crate::{Error, Exchange, NodeContent, Partition, RecordV1, Result, Side};

pub(super) struct Place<'t> {
    pub(super) tx: &'t dyn Read,
    pub(super) partition: &'t Partition,
    pub(super) id: &'t str,
    pub(super) slot: Slot,
    /// The conversation's row in `conversations`, unchecked.
    pub(super) head: Option<Vec<u8>>,
    /// Only where there is no head.
    pub(super) tombstone: Option<TombstoneRow>,
    pub(super) cache: Option<&'t Cache>,
    pub(super) legacy: Option<&'t Legacy>,
}

/// What to write in a place. Making one writes nothing, so a refusal leaves the transaction as it was.
#[derive(Default)]
pub(super) struct Commit {
    pub(super) conversation: Option<Changes>,
    pub(super) original: Option<Changes>,
}

impl Store {
    /// Locks the partition, and looks at what it has under `id`.
    pub(super) fn place<'t>(
        &'t self,
        tx: &'t dyn Write,
        partition: &'t Partition,
        id: &'t str,
    ) -> Result<Place<'t>> {
        let slot = Slot::new(partitions::lock(tx, partition)?, id);
        let mut head = head::row(tx, slot)?;
        if head.is_none() && self.claim(tx, partition)? {
            head = head::row(tx, slot)?;
        }
        let tombstone = if head.is_none() { tombstones::get(tx, slot)? } else { None };
        Ok(Place {
            tx,
            partition,
            id,
            slot,
            head,
            tombstone,
            cache: Some(&self.0.cache),
            legacy: self.0.legacy.as_ref(),
        })
    }
}

impl<'t> Place<'t> {
    /// The conversation that is here, if there is one. One from the legacy directory has no rows yet, so
    /// committing its draft moves it into the store.
    pub(super) fn open(&self) -> Result<Option<AnyDraft<'t>>> {
        if let Some(head) = &self.head {
            return AnyDraft::load(self.tx, self.cache, self.slot, head).map(Some);
        }
        head::check_absent(self.tx, self.slot)?;
        let Some(legacy) = self.legacy.filter(|_| self.tombstone.is_none()) else { return Ok(None) };
        match legacy.get(self.partition, self.id) {
            Ok(record) => Ok(record.map(|record| AnyDraft::new(self.cache, self.slot, &record))),
            Err(error @ Error::Io { .. }) => Err(error),
            // Files that hold no readable conversation are not listed either, and must not block a save.
            Err(_) => Ok(None),
        }
    }

    pub(super) fn require(&self) -> Result<AnyDraft<'t>> {
        self.open()?.ok_or_else(|| not_found(self.id))
    }

    /// The commit that stores this draft. A draft with no rows takes the place of whatever is stored.
    pub(super) fn commit<C: NodeContent>(&self, draft: Draft<'_, C>) -> Result<Commit> {
        let replaces = self.head.is_some() && !draft.skeleton().is_stored();
        let mut changes = draft.encode()?;
        if replaces {
            changes.clear_first(self.tx)?;
        }
        Ok(Commit { conversation: (!changes.is_empty()).then_some(changes), original: None })
    }

    /// The changes that keep this original, or none, in place of any that was kept before.
    pub(super) fn keep(&self, original: Option<&RecordV1>) -> Result<Changes> {
        let slot = self.slot.original();
        let mut changes =
            original.map_or(Ok(Changes::new(slot)), |record| Draft::new(None, slot, record).encode())?;
        changes.clear_first(self.tx)?;
        Ok(changes)
    }

    /// The commit that makes `edit` to a conversation as v2, and so converts one that is v1.
    pub(super) fn edit<T>(
        &self,
        draft: AnyDraft<'t>,
        edit: impl FnOnce(&mut Draft<'t, Exchange>) -> Result<T>,
    ) -> Result<(Commit, T)> {
        let (mut draft, original) = match draft {
            AnyDraft::V2(draft) => (draft, None),
            AnyDraft::V1(draft) => {
                let Conversion { draft, original, lossless } = Conversion::of(&draft)?;
                (draft, (!lossless).then_some(original))
            }
        };
        let result = edit(&mut draft)?;
        let original = original.map(|original| self.keep(Some(&original))).transpose()?;
        Ok((Commit { original, ..self.commit(draft)? }, result))
    }

    pub(super) fn apply(&self, tx: &dyn Write, Commit { conversation, original }: &Commit) -> Result<()> {
        // The original goes first, so that the values which it takes over are never freed.
        original.iter().try_for_each(|changes| changes.apply(tx))?;
        conversation.iter().try_for_each(|changes| self.write(tx, changes))
    }

    /// Writes the conversation's own rows.
    pub(super) fn write(&self, tx: &dyn Write, changes: &Changes) -> Result<()> {
        changes.apply(tx)?;
        if self.head.is_none() {
            partitions::add(tx, self.partition, self.slot.partition, 1)?;
            if self.tombstone.is_some() {
                tombstones::remove(tx, self.slot)?;
            }
        }
        Ok(())
    }
}

/// A v1 conversation on its way to v2.
pub(super) struct Conversion<'t> {
    pub(super) draft: Draft<'t, Exchange>,
    pub(super) original: RecordV1,
    pub(super) lossless: bool,
}

impl<'t> Conversion<'t> {
    pub(super) fn of(draft: &Draft<'t, Side>) -> Result<Self> {
        let original = draft.record()?;
        let upgrade = original.upgrade();
        Ok(Self { draft: draft.successor(&upgrade.record), original, lossless: upgrade.lossless })
    }
}
