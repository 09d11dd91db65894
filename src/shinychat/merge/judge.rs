//! Decides, part by part, whether the store's version or the copy's is the later one.
//!
//! With the writer's base that is certain. Without it, there are only two things to go by: a response moves
//! forwards, and the store remembers the versions that have been overwritten.

use smallvec::SmallVec;

use super::writer::{Seen, SeenNode};
use super::{Incoming, Origin, files};
use crate::chat::{TURNS, query};
use crate::model::{Ix, Nodes, Part, Shown};
use crate::tables::{Author, Draft};
use crate::{Checkpoint, Message, Result, Schema, Status};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    /// Only the spelling differs.
    Same,
    /// The store's is later.
    Keep,
    /// The copy's is later.
    Take,
    /// Both have changed.
    Clash,
    /// The copy has an earlier version. Its writer may have gone back to it, or never have had the later one.
    Unclear,
}

/// The verdict on each part in which two copies of a node differ.
#[derive(Debug, Clone, Default)]
pub(super) struct Verdicts(pub(super) SmallVec<[(Part, Verdict); 4]>);

impl Verdicts {
    pub(super) fn of(&self, part: Part) -> Verdict {
        self.0.iter().find(|(own, _)| *own == part).map_or(Verdict::Same, |&(_, verdict)| verdict)
    }

    pub(super) fn has(&self, verdict: Verdict) -> bool {
        self.0.iter().any(|&(_, own)| own == verdict)
    }
}

pub(super) fn by_base(seen: Seen, stored: u64, copy: u64) -> Verdict {
    match () {
        () if copy == stored || (copy, stored) == (seen.own, seen.stored) => Verdict::Same,
        () if copy == seen.own => Verdict::Keep,
        () if stored == seen.stored => Verdict::Take,
        () => Verdict::Clash,
    }
}

/// None if the part has never had the copy's version, and no informed writer has changed it.
pub(super) fn by_past(stored: &Draft<'_>, node: &str, part: Part, copy: u64) -> Option<Verdict> {
    let tests = [
        (copy, Author::Informed, Verdict::Keep),
        (copy, Author::Unknown, Verdict::Unclear),
        (0, Author::Informed, Verdict::Clash),
    ];
    tests
        .into_iter()
        .find(|&(version, by, _)| stored.was_overwritten(node, part, version, by))
        .map(|(.., verdict)| verdict)
}

/// Two copies of one node.
pub(super) struct Pair<'a, N> {
    pub(super) stored: &'a Draft<'a>,
    pub(super) there: Ix,
    pub(super) copy: &'a Incoming<'a, N>,
    pub(super) here: Ix,
    pub(super) seen: Option<&'a SeenNode>,
}

impl<N: Nodes> Pair<'_, N> {
    pub(super) fn judge(&self) -> Result<Verdicts> {
        let (old, new) = (self.stored.summary(self.there), self.copy.nodes.summary(self.here));
        let mut verdicts = Verdicts::default();
        let parts = new
            .parts()
            .chain(old.parts().filter(|&part| new.version_of(part) == 0 && matches!(part, Part::Entry(_))));
        for part in parts.filter(|&part| old.version_of(part) != new.version_of(part)) {
            let verdict = match self
                .seen
                .map(|seen| by_base(seen.part(part), old.version_of(part), new.version_of(part)))
            {
                Some(verdict @ (Verdict::Same | Verdict::Keep)) => verdict,
                _ if part == Part::Shown && self.shown_alike()? == Some(std::cmp::Ordering::Equal) => {
                    Verdict::Same
                }
                // Whoever has ended the response knows more of it than one who still sees it pending.
                Some(Verdict::Clash) if part == Part::Outcome && self.ended()[0] != self.ended()[1] => {
                    later_if(self.ended()[1])
                }
                Some(verdict) => verdict,
                None if self.copy.is_converting && self.copy.origin == Origin::Live => Verdict::Take,
                None => self.guess(part, verdicts.of(Part::Shown))?,
            };
            verdicts.0.push((part, verdict));
        }
        Ok(verdicts)
    }

    /// Whether the copy's messages go on from some that the store has overwritten. A branch would bring those back.
    pub(super) fn repeats_overwritten(&self, verdicts: &Verdicts) -> Result<bool> {
        if verdicts.of(Part::Shown) != Verdict::Clash {
            return Ok(false);
        }
        let (old, new) = (self.stored.shown(self.there)?, self.copy.nodes.shown(self.here)?);
        let shared = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
        let has_input = self.copy.nodes.summary(self.here).has_input;
        let was_stored = |version| {
            self.seen.is_some_and(|seen| seen.part(Part::Shown).own == version)
                || by_past(self.stored, self.stored.tree().id(self.there), Part::Shown, version)
                    == Some(Verdict::Keep)
        };
        Ok((shared + 1..=new.len()).any(|count| was_stored(Shown::of(&new[..count]).version(has_input))))
    }

    /// Whether the stored response, and the copy's, has ended.
    pub(super) fn ended(&self) -> [bool; 2] {
        [self.stored.summary(self.there), self.copy.nodes.summary(self.here)]
            .map(|own| own.progress.status != Status::Pending)
    }

    /// How the copy's messages compare with the stored ones, if one list starts with the other.
    fn shown_alike(&self) -> Result<Option<std::cmp::Ordering>> {
        let (old, new) = (self.stored.shown(self.there)?, self.copy.nodes.shown(self.here)?);
        let is_v2 = self.copy.schema() == Schema::V2;
        let agree = |(old, new): (&Message, &Message)| {
            old == new || (is_v2 && old.without_nulls() == new.without_nulls())
        };
        Ok(old.iter().zip(&new).all(agree).then(|| new.len().cmp(&old.len())))
    }

    /// The verdict for a copy with no base. `shown` is the one on the node's messages.
    fn guess(&self, part: Part, shown: Verdict) -> Result<Verdict> {
        let (old, new) = (self.stored.summary(self.there), self.copy.nodes.summary(self.here));
        let past = by_past(self.stored, self.stored.tree().id(self.there), part, new.version_of(part));
        let ([had_ended, has_ended], is_live) = (self.ended(), self.copy.origin == Origin::Live);
        let settled =
            [query::checkpoint(self.stored, self.there), query::checkpoint(self.copy.nodes, self.here)]
                .map(|own| own != Checkpoint::Candidate);
        let is_root = self.copy.nodes.tree().parent(self.here).is_none() && self.copy.schema() == Schema::V2;
        let order = if part == Part::Shown { self.shown_alike()? } else { None };
        let fuller = if part == Part::Shown && !is_live && order.is_none() && past.is_none() {
            files::fuller(&self.stored.shown(self.there)?, &self.copy.nodes.shown(self.here)?)
        } else {
            None
        };
        // An import's turns go with its messages, unless someone has captured others in the store.
        let follows_shown =
            part == Part::Entry(TURNS) && !is_live && past.is_none() && new.version_of(part) != 0;
        let verdict = match part {
            _ if past == Some(Verdict::Keep) => Verdict::Keep,
            _ if fuller.is_some() => later_if(fuller == Some(Verdict::Take)),
            _ if follows_shown && shown == Verdict::Take => shown,
            _ if follows_shown && shown == Verdict::Keep && had_ended && old.version_of(part) != 0 => shown,
            Part::Shown if order.is_some_and(|order| order.is_gt()) && past != Some(Verdict::Unclear) => {
                Verdict::Take
            }
            Part::Outcome if matches!(shown, Verdict::Keep | Verdict::Take) => shown,
            Part::Outcome if (had_ended, settled[0]) != (has_ended, settled[1]) => {
                later_if((has_ended, settled[1]) > (had_ended, settled[0]))
            }
            // A stream's text only grows.
            Part::Shown if !had_ended && !has_ended => later_if(new.shown_bytes > old.shown_bytes),
            _ if had_ended != has_ended && !is_root => later_if(has_ended),
            _ if past.is_some() => past.unwrap_or(Verdict::Clash),
            _ if order.is_some() || new.version_of(part) == 0 && !is_live => Verdict::Keep,
            // Two tabs may have given one id to two different replies.
            Part::Shown if is_live && self.copy.schema() == Schema::V2 => Verdict::Clash,
            _ => later_if(is_live || self.copy.is_ahead_of(self.stored)),
        };
        // An import may be old however it looks, and never fails for that.
        Ok(if !is_live && verdict != Verdict::Take { Verdict::Keep } else { verdict })
    }
}

fn later_if(copy_is_later: bool) -> Verdict {
    if copy_is_later { Verdict::Take } else { Verdict::Keep }
}
