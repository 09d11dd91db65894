//! The way back, in place.

use super::{NoteKind, Subject, Transfer, TransferOptions, own};
use crate::shinychat::stored;
use crate::store::read::inventory;
use crate::store::write::target::{Commit, Target};
use crate::{Result, Schema, Store};

impl Store {
    /// Turns v2 conversations into v1, so that an app can return to shinychat 0.7.2 on the same store. Every
    /// branch keeps its messages and its turns, and the notes say what v1 cannot hold. A dry run only tells.
    pub fn downgrade(&self, dry_run: bool, options: &TransferOptions<'_>) -> Result<Transfer> {
        let (mut lists, mut tally) = self.survey(&options.selection)?;
        for list in &mut lists {
            tally.unchanged += list.entries.extract_if(.., |entry| entry.schema == Schema::V1).count() as u64;
        }
        let all = inventory::conversations(&lists);
        for (done, &(list, id)) in (1..).zip(&all) {
            let subject = Subject::stored(&list.partition, id);
            match own(self.at(&list.partition, id, |target| target.downgrade(dry_run)))? {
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

impl Target<'_> {
    /// With what is dropped. None if the conversation is no longer v2.
    fn downgrade(&self, dry_run: bool) -> Result<(Commit, Option<Vec<String>>)> {
        let Some(draft) = self.open()?.filter(|draft| Schema::stored(draft.info()) == Schema::V2) else {
            return Ok((Commit::default(), None));
        };
        let (downgrade, mut next) =
            (stored::record_as::<crate::Exchange>(&draft)?.downgrade()?, draft.successor());
        if dry_run {
            return Ok((Commit::default(), Some(downgrade.dropped)));
        }
        // It is no use of the conversation.
        next.set_written(draft.head().life.written);
        let commit = stored::fill(&mut next, &downgrade.record).and_then(|()| self.commit(next))?;
        Ok((commit, Some(downgrade.dropped)))
    }
}
