//! Merges a record's own fields.

use super::judge::{Verdict, by_base, by_past};
use super::writer::{Base, Seen};
use super::{Incoming, Origin};
use crate::TitleSource;
use crate::chat::Counter;
use crate::model::{Fingerprint, Info, Nodes, Part};
use crate::tables::Draft;

pub(super) const PARTS: [Part; 3] = [Part::Title, Part::Metadata, Part::Details];

impl Base {
    pub(super) fn seen(&self, part: Part) -> Seen {
        match part {
            Part::Title => self.title,
            Part::Metadata => self.metadata,
            _ => self.details,
        }
    }
}

impl<N: Nodes> Incoming<'_, N> {
    pub(super) fn version_of(&self, part: Part) -> u64 {
        if part == Part::Details {
            Fingerprint::of_json(self.details.as_ref()).digest
        } else {
            self.info.version_of(part)
        }
    }

    /// The verdict on one of `PARTS`. `takes_view` says whether the copy's branch becomes the active one.
    pub(super) fn judge(
        &self,
        stored: &Draft<'_>,
        base: Option<&Base>,
        part: Part,
        takes_view: bool,
    ) -> Verdict {
        let (old, new) = (stored.version_of(part), self.version_of(part));
        let (old_rank, new_rank) = (TitleSource::stored(stored.info()), TitleSource::stored(&self.info));
        let known = base.map(|base| by_base(base.seen(part), old, new));
        let (past, is_live) = (by_past(stored, "", part, new), self.origin == Origin::Live);
        let is_later = self.info.updated_at.micros() > stored.info().updated_at.micros();
        let is_cleared = self.info.metadata.as_ref().is_some_and(|own| own.inside().is_empty());
        let verdict = match (part, known) {
            _ if old == new => Verdict::Same,
            // shinychat drops the keys that it does not know.
            (Part::Metadata, _) if new == 0 || (old == 0 && is_cleared) => Verdict::Same,
            // What the copy had when its conversation was deleted stays deleted, and so does a title made from that.
            (_, None) if self.is_of_deleted => Verdict::Keep,
            (Part::Title, _) if self.is_of_deleted && new_rank != Some(TitleSource::User) => Verdict::Keep,
            (Part::Title, Some(Verdict::Clash))
                if (old_rank, new_rank) != (Some(TitleSource::User), Some(TitleSource::User)) =>
            {
                if new_rank > old_rank { Verdict::Take } else { Verdict::Keep }
            }
            // A v1 record has one set of values, which belongs to the branch that was saved last.
            (Part::Details, Some(Verdict::Clash)) => Verdict::Take,
            (_, Some(verdict)) => verdict,
            (Part::Details, None) if takes_view => Verdict::Take,
            (Part::Details, None) => Verdict::Keep,
            (Part::Title, None) if new_rank < old_rank => Verdict::Keep,
            (Part::Title, None) if new_rank > old_rank && past.is_none_or(|past| past == Verdict::Clash) => {
                Verdict::Take
            }
            // A later export may go back to what an earlier one had, as when a pin is taken off.
            (Part::Metadata, None)
                if !is_live
                    && is_later
                    && past == Some(Verdict::Unclear)
                    && by_past(stored, "", part, 0) != Some(Verdict::Keep) =>
            {
                Verdict::Take
            }
            (_, None) => past.unwrap_or(if is_live || is_later || self.is_ahead_of(stored) {
                Verdict::Take
            } else {
                Verdict::Keep
            }),
        };
        if !is_live && matches!(verdict, Verdict::Clash | Verdict::Unclear) { Verdict::Keep } else { verdict }
    }

    /// The info to store. `is_exact` says that the copy has all that the store does.
    pub(super) fn merged_info(&self, old: &Info, [title, metadata, _]: [Verdict; 3], is_exact: bool) -> Info {
        let (new, mut info) = (&self.info, old.clone());
        if is_exact {
            (info.created_at, info.updated_at) = (new.created_at.clone(), new.updated_at.clone());
        } else if new.updated_at.micros() > old.updated_at.micros() {
            info.updated_at = new.updated_at.clone();
        }
        for counter in [Counter::Responses, Counter::NextNode] {
            info[counter] = if is_exact { new[counter] } else { old[counter].max(new[counter]) };
        }
        match title {
            Verdict::Take => {
                (info.title, info[Counter::TitleSource]) = (new.title.clone(), new[Counter::TitleSource])
            }
            _ if old.title == new.title => {
                info[Counter::TitleSource] = old[Counter::TitleSource].max(new[Counter::TitleSource])
            }
            _ => {}
        }
        if metadata == Verdict::Take {
            info.metadata.clone_from(&new.metadata);
        }
        info
    }
}
