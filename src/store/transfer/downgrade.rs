//! The way back, in place.

use super::{NoteKind, Subject, Transfer, TransferOptions, own};
use crate::store::inventory;
use crate::store::place::{Commit, Place};
use crate::tables::AnyDraft;
use crate::{Result, Schema, Store};

impl Store {
    /// Turns v2 conversations into v1, so that an app can return to shinychat 0.7.2 on the same store. Every
    /// branch keeps its messages and its turns, and the notes say what v1 cannot hold. A dry run only tells.
    pub fn downgrade(&self, dry_run: bool, options: &TransferOptions<'_>) -> Result<Transfer> {
        let (mut shelves, mut tally) = self.survey(&options.selection)?;
        for shelf in &mut shelves {
            tally.unchanged +=
                shelf.entries.extract_if(.., |entry| entry.schema == Schema::V1).count() as u64;
        }
        let all = inventory::conversations(&shelves);
        for (done, &(shelf, id)) in (1..).zip(&all) {
            let subject = Subject::stored(&shelf.partition, id);
            match own(self.at(&shelf.partition, id, |place| place.downgrade(dry_run)))? {
                Ok(Some(dropped)) => {
                    tally.updated += 1;
                    tally.note(NoteKind::Dropped, &subject, dropped);
                }
                Ok(None) => tally.unchanged += 1,
                Err(error) => tally.fail(&subject, &error),
            }
            options.advance(done, Some(all.len() as u64))?;
        }
        Ok(tally)
    }
}

impl Place<'_> {
    /// With what is dropped. None if the conversation is no longer v2.
    fn downgrade(&self, dry_run: bool) -> Result<(Commit, Option<Vec<String>>)> {
        let Some(AnyDraft::V2(draft)) = self.open()? else { return Ok((Commit::default(), None)) };
        let downgrade = draft.record()?.downgrade()?;
        let commit =
            if dry_run { Commit::default() } else { self.commit(draft.successor(&downgrade.record))? };
        Ok((commit, Some(downgrade.dropped)))
    }
}
