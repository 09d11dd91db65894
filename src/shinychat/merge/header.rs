//! Merges a record's title, metadata, times and counts.

use super::judge::{Verdict, by_base, by_past};
use super::outlived::Judged;
use super::writer::{Base, Seen};
use super::{Incoming, Origin};
use crate::TitleSource;
use crate::chat::Counter;
use crate::model::{Info, Nodes, Part};
use crate::tables::Draft;

pub(super) const PARTS: [Part; 2] = [Part::Title, Part::Metadata];

impl Base {
    pub(super) fn seen(&self, part: Part) -> Seen {
        if part == Part::Title { self.title } else { self.metadata }
    }
}

impl<N: Nodes> Incoming<'_, N> {
    /// The verdict on one of `PARTS` in `info`, which is the copy's or what is left of it.
    pub(super) fn judge(&self, stored: &Draft<'_>, base: Option<&Base>, part: Part, info: &Info) -> Verdict {
        let (old, new) = (stored.version_of(part), info.version_of(part));
        let (old_rank, new_rank) = (TitleSource::stored(stored.info()), TitleSource::stored(info));
        let known = base.map(|base| by_base(base.seen(part), old, new));
        let (past, is_live) = (by_past(stored, "", part, new), self.origin == Origin::Live);
        let is_later = info.updated_at.micros() > stored.info().updated_at.micros();
        let is_cleared = info.metadata.as_ref().is_some_and(|own| own.members().next().is_none());
        let verdict = match (part, known) {
            _ if old == new => Verdict::Same,
            // shinychat drops the keys that it does not know.
            (Part::Metadata, _) if new == 0 || (old == 0 && is_cleared) => Verdict::Same,
            // A title that was made from deleted messages stays deleted.
            (Part::Title, _) if self.is_of_deleted && new_rank != Some(TitleSource::User) => Verdict::Keep,
            (Part::Title, Some(Verdict::Clash))
                if (old_rank, new_rank) != (Some(TitleSource::User), Some(TitleSource::User)) =>
            {
                if new_rank > old_rank { Verdict::Take } else { Verdict::Keep }
            }
            (_, Some(verdict)) => verdict,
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
    pub(super) fn merged_info(&self, old: &Info, judged: &Judged, is_exact: bool) -> Info {
        let [title, metadata] = judged.verdicts;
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
            info.metadata.clone_from(&judged.metadata);
        }
        info
    }
}
