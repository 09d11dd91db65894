//! Forks a conversation, or moves it to another partition.

use super::batch::Prepared;
use super::target::Commit;
use crate::backend::Write;
use crate::chat::Counter;
use crate::model::{Editable, Info, Nodes, Wanted};
use crate::shinychat::history::directory_names;
use crate::shinychat::merge::Origin;
use crate::shinychat::{stored, upgrade};
use crate::store::{Store, not_found, read};
use crate::tables::{Changes, Draft, PartitionKey, Slot, Source, head, partitions, tombstones};
use crate::{Error, Header, Partition, Result, Schema, Timestamp, new_conversation_id};

/// Forking and moving. Neither converts a v1 conversation.
impl Store {
    /// Starts a new conversation with one branch of another: the exchanges down to `at`, by default the active
    /// leaf. It is in `to`, by default the same partition; in another it has no metadata. Returns its id.
    pub fn fork(
        &self,
        partition: &Partition,
        id: &str,
        to: Option<&Partition>,
        at: Option<&str>,
    ) -> Result<String> {
        let (to, new_id, now) = (to.unwrap_or(partition), new_conversation_id(), Timestamp::now());
        let rows = self.find(partition, id, |old| {
            let (tree, schema) = (old.tree(), Schema::stored(old.info()));
            let is_root = schema == Schema::V1 && at.is_some_and(|at| upgrade::root_id(tree) == at);
            let end = if is_root {
                None
            } else {
                tree.resolve(at)?.or(tree.roots().first().copied().filter(|_| schema == Schema::V2))
            };
            let path = tree.path(end);
            let mut info = Info {
                id: new_id.clone(),
                created_at: now.clone(),
                updated_at: now.clone(),
                metadata: old.info().metadata.clone().filter(|_| to == partition),
                ..old.info().clone()
            };
            info[Counter::Responses] = schema.exchanges(path.len() as u64) as i64;
            let source = Source { tx: None, cache: None, rules: &stored::RULES };
            let mut new = Draft::new(source, Slot::new(PartitionKey::of(to), &new_id), info);
            let mut header =
                Header::from_stored(old.info(), old.conversation_details()?.as_ref()).undamaged()?;
            // These two belong to the active leaf.
            if end != tree.leaf() {
                (header.values, header.bookmark_state_id) = (None, None);
            }
            new.set_conversation_details(header.to_stored(schema)?.1.as_ref())?;
            old.prefetch(&path, Wanted::All)?;
            let mut last = None;
            for &ix in &path {
                let own = new.tree_mut().push(tree.id(ix).clone(), last);
                new.set_exchange(own, &*old.exchange(ix)?)?;
                last = Some(own);
            }
            last.into_iter().for_each(|leaf| new.tree_mut().activate(leaf));
            stored::note_dialect(&mut new).and_then(|()| new.encode())
        })?;
        let prepared = Prepared::of_rows(to.clone(), rows.ok_or_else(|| not_found(id))?, None)?;
        self.writing(|tx| self.save_prepared(tx, &prepared, Origin::Imported)?).map(|_| new_id)
    }

    /// Moves one conversation, or with no `id` all of them, to another partition. Returns how many it moved.
    ///
    /// Each moves whole in one commit, with its times, so an interrupted move loses nothing and can be repeated.
    /// It stops with [`Error::Conflict`] at an id that anything but an exact copy has in `to`. When all move, what
    /// was deleted stays deleted there too.
    pub fn move_to(&self, partition: &Partition, to: &Partition, id: Option<&str>) -> Result<u64> {
        let ids = match id {
            Some(id) => vec![id.to_owned()],
            None => self.list(partition)?.into_iter().map(|entry| entry.id).collect(),
        };
        let mut moved = 0;
        for id in &ids {
            crate::wait::check_interrupt()?;
            moved += u64::from(self.writing(|tx| self.move_one(tx, [partition, to], id))?);
        }
        match id {
            None => self.writing(|tx| self.copy_tombstones(tx, [partition, to])).map(|()| moved),
            Some(id) if moved == 0 && self.entry(partition, id)?.is_none() => Err(not_found(id)),
            _ => Ok(moved),
        }
    }

    /// Two moves in opposite directions take their locks in the same order.
    fn lock_both(&self, tx: &dyn Write, mut both: [&Partition; 2]) -> Result<()> {
        both.sort_by_key(|partition| PartitionKey::of(partition));
        both.into_iter().try_for_each(|partition| self.adopt(tx, partition).map(drop))
    }

    fn move_one(&self, tx: &dyn Write, [from, to]: [&Partition; 2], id: &str) -> Result<bool> {
        self.lock_both(tx, [from, to])?;
        let (here, there) = (self.target(tx, from, id)?, self.target(tx, to, id)?);
        here.check_revision(self.1)?;
        let Some(mut draft) = here.open()?.filter(|_| here.slot != there.slot) else { return Ok(false) };
        if let Some(other) = there.open()? {
            if !(other.is_stored() && draft.is_stored() && other.head().has_same_content(draft.head())) {
                return Err(Error::conflict(format!(
                    "another conversation has the id {id:?} there; fork this one to it instead"
                )));
            }
            return here.delete(tx);
        }
        // Its deleted branches stay deleted there, and an earlier move from there was no deletion.
        tombstones::forget(tx, there.slot, draft.info().created_at.micros())?;
        here.deleted()?.map_or(Ok(()), |tombstone| tombstones::add(tx, there.slot, tombstone))?;
        let rows = match here.sound_head() {
            Some(head) => Changes::copy_of(tx, here.slot, head.clone())?,
            None => {
                draft.set_written(draft.info().updated_at.micros());
                stored::note_dialect(&mut draft).and_then(|()| draft.encode())?
            }
        };
        // The very rows move, so that it still remembers what was overwritten.
        let mut rows = rows.moved_to(there.slot)?;
        if let Some((mut head, tombstone)) = rows.head().cloned().zip(tombstones::get(tx, there.slot)?) {
            (head.life.revision, head.life.has_tombstone) =
                (head.life.revision.max(tombstone.revision + 1), true);
            rows.set_head(head)?;
        }
        let original = read::original(self.source(tx), here.slot)?;
        let original = original.map(|original| there.keep(Some(&original))).transpose()?;
        there.apply(tx, &Commit { conversation: Some(rows), original, tombstone: None })?;
        self.target(tx, from, id)?.delete(tx)
    }

    fn copy_tombstones(&self, tx: &dyn Write, [from, to]: [&Partition; 2]) -> Result<()> {
        self.lock_both(tx, [from, to])?;
        let (old, new) = (partitions::lock(tx, from)?, partitions::lock(tx, to)?);
        let all = tombstones::of_partition(tx, old)?;
        if old != new && !all.is_empty() {
            partitions::add(tx, to, new, 0, directory_names)?;
        }
        for (slot, tombstone) in all {
            if head::row(tx, slot.moved_to(new))?.is_none() {
                tombstones::add(tx, slot.moved_to(new), tombstone)?;
            }
        }
        Ok(())
    }
}
