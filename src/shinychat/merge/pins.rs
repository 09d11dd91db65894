//! Keeps every node of a merged tree folding to what its own writer saved.
//!
//! Say that tab A has summarised the turns at `x`, and tab B, which never saw that, adds `y` below `x` with a
//! delta. In the merged tree `y` would extend the summary, which its model never had. So `y` is *pinned*: it
//! gets a snapshot of its fold in B's copy.
//!
//! Going down the tree, each node's fold is known to be the stored record's, the copy's, or both. A node whose
//! entry comes from one side, under a parent that folds like the other, is pinned.

use std::collections::BTreeSet;

use foldhash::HashSet;

use super::judge::Verdict;
use super::matching::Matching;
use super::{Incoming, Origin, files};
use crate::chat::replacement::Replacement;
use crate::chat::{TURNS, VALUES, plain, state};
use crate::fold::Fold;
use crate::model::{Editable, Ix, Nodes, Part, StateKey};
use crate::tables::Draft;
use crate::{Json, NodeId, Result, StateEntry, Status, Text};

pub(super) struct Pin {
    /// In the merged tree.
    ix: Ix,
    key: Text,
    snapshot: StateEntry,
}

impl Pin {
    pub(super) fn apply(&self, draft: &mut Draft<'_>) -> Result<()> {
        let (id, part) = (draft.tree().id(self.ix).clone(), Part::Entry(StateKey::of(&self.key)));
        draft.note_overwritten(&id, part, draft.summary(self.ix).version_of(part));
        draft.set_entry(self.ix, &self.key, Some(&self.snapshot))
    }
}

/// Which of the two records a merged node folds like.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Like {
    Stored,
    Copy,
    Both,
}

pub(super) fn find(
    stored: &Draft<'_>,
    copy: &Incoming<'_, impl Nodes>,
    matching: &Matching,
) -> Result<Vec<Pin>> {
    let forks = matching.added.values().filter_map(|added| Some(&added.forked_from.as_ref()?.1));
    let parts = matching.differing.values().chain(forks).flat_map(|verdicts| &verdicts.0);
    let mut keys: BTreeSet<StateKey> =
        parts.filter_map(|&(part, _)| if let Part::Entry(key) = part { Some(key) } else { None }).collect();
    keys.extend(
        matching
            .graft_point
            .iter()
            .flat_map(|&root| &stored.summary(root).entries)
            .map(|entry| entry.label.key),
    );
    let (mut pins, is_import, independent) = (Vec::new(), copy.origin != Origin::Live, copy.independent);
    for key in keys.into_iter().filter(|_| matching.changes_something()) {
        Pinning { stored, copy: copy.nodes, matching, is_import, independent, key }.find(&mut pins)?;
    }
    Ok(pins)
}

/// The messages that one writer has replaced, turns and all, while the other still had them. Each comes with its
/// node in the merged tree. No snapshot of the other's may bring them back, be it a pin or its own.
pub(super) fn replacements(
    stored: &Draft<'_>,
    copy: &impl Nodes,
    matching: &Matching,
) -> Result<Vec<(Ix, Replacement)>> {
    fn between(old: (&impl Nodes, Ix), new: (&impl Nodes, Ix)) -> Result<Option<Replacement>> {
        let Some(own) = plain::turns_of_messages(old.0, old.1)? else { return Ok(None) };
        let turns = plain::following(&own, &old.0.shown(old.1)?, &new.0.shown(new.1)?);
        Replacement::new(old.0, old.1, &own.data, &turns).map(Some)
    }
    let paired = matching.differing.iter().map(|(&here, verdicts)| (matching.merged(here), here, verdicts));
    let forked = matching.added.iter().filter_map(|(&here, added)| {
        added.forked_from.as_ref().map(|(there, verdicts)| (*there, here, verdicts))
    });
    let mut found = Vec::new();
    for (there, here, verdicts) in paired.chain(forked).filter(|_| matching.changes_something()) {
        let replacement = match verdicts.of(Part::Shown) {
            _ if verdicts.of(Part::Entry(TURNS)) == Verdict::Same => None,
            Verdict::Keep => between((copy, here), (stored, there))?,
            Verdict::Take => between((stored, there), (copy, here))?,
            _ => None,
        };
        found.extend(replacement.map(|replacement| (matching.merged(here), replacement)));
    }
    Ok(found)
}

/// The snapshots that take one of those in, once the merged tree has its nodes and its other pins.
pub(super) fn replacing(merged: &Draft<'_>, ix: Ix, replacement: &Replacement) -> Result<Vec<Pin>> {
    let own = merged.entry(ix, TURNS)?.and_then(|own| replacement.applied(own)).map(|own| (ix, own));
    let all = own.into_iter().chain(replacement.in_snapshots_below(merged, ix)?);
    Ok(all.map(|(ix, snapshot)| Pin { ix, key: StateEntry::TURNS.into(), snapshot }).collect())
}

struct Pinning<'a, N> {
    stored: &'a Draft<'a>,
    copy: &'a N,
    matching: &'a Matching,
    is_import: bool,
    independent: Option<&'a HashSet<(NodeId, StateKey)>>,
    key: StateKey,
}

impl<N: Nodes> Pinning<'_, N> {
    fn find(&self, pins: &mut Vec<Pin>) -> Result<()> {
        let (old, new, matching) = (self.stored.tree(), self.copy.tree(), self.matching);
        let added =
            new.top_down().into_iter().map(|ix| matching.merged(ix)).filter(|ix| !old.all().contains(ix));
        let order: Vec<Ix> = old.top_down().into_iter().chain(added).collect();
        let mut likeness = vec![Like::Both; order.len()];
        for ix in order {
            let (there, here) = self.sides(ix);
            let parent = here.map_or_else(|| old.parent(ix), |here| matching.merged_parent(new, here));
            let above = parent.map_or(Like::Both, |parent| likeness[parent as usize]);
            let side = self.side_of_entry(there, here);
            let own = match (side, there, here) {
                (Like::Copy, _, Some(here)) => self.copy.summary(here).entry(self.key),
                (_, there, _) => there.and_then(|there| self.stored.summary(there).entry(self.key)),
            };
            let stands_alone = own.is_some_and(|own| own.label.stands_alone());
            if side != Like::Both && !stands_alone && above != Like::Both && above != side {
                pins.extend(self.pin(ix, parent, side)?);
            }
            likeness[ix as usize] = match side {
                Like::Both if !stands_alone => above,
                _ if self.was_finished_meanwhile(there, here)? || self.differs_in_files(there, here)? => {
                    Like::Both
                }
                side => side,
            };
        }
        Ok(())
    }

    /// Where a merged node is in the store and in the copy. A fork counts as the node that it parts from.
    fn sides(&self, ix: Ix) -> (Option<Ix>, Option<Ix>) {
        let here = self.matching.in_copy(ix);
        let forked = || Some(self.matching.added.get(&here?)?.forked_from.as_ref()?.0);
        (self.stored.tree().all().contains(&ix).then_some(ix).or_else(forked), here)
    }

    /// Which record a merged node has its own entry from.
    fn side_of_entry(&self, there: Option<Ix>, here: Option<Ix>) -> Like {
        let Some(here) = here else { return Like::Stored };
        let (matching, part) = (self.matching, Part::Entry(self.key));
        let verdict = match matching.added.get(&here) {
            _ if there.is_none() => return Like::Copy,
            Some(added) => added
                .forked_from
                .as_ref()
                .map(|(_, verdicts)| verdicts.of(part))
                .filter(|&own| own == Verdict::Keep)
                .or(Some(Verdict::Take)),
            None => matching.differing.get(&here).map(|verdicts| verdicts.of(part)),
        };
        let is_independent = || {
            self.independent.is_some_and(|all| all.contains(&(self.copy.tree().id(here).clone(), self.key)))
        };
        match verdict {
            Some(Verdict::Take) => Like::Copy,
            None | Some(Verdict::Same) if !is_independent() => Like::Both,
            _ => Like::Stored,
        }
    }

    /// Whether one writer had the node pending, and the other has since added its turns. What either puts below
    /// is shown after that reply, so it must have the reply in its context too.
    fn was_finished_meanwhile(&self, there: Option<Ix>, here: Option<Ix>) -> Result<bool> {
        let (Some(there), Some(here), TURNS) = (there, here, self.key) else { return Ok(false) };
        let pending = [self.stored.summary(there), self.copy.summary(here)]
            .map(|own| own.progress.status == Status::Pending);
        if pending[0] == pending[1] {
            return Ok(false);
        }
        let old = state::list(self.stored, &Fold::new(self.stored, Some(there), TURNS))?;
        let new = state::list(self.copy, &Fold::new(self.copy, Some(here), TURNS))?;
        Ok(if pending[0] { state::strip_prefix(&new, &old) } else { state::strip_prefix(&old, &new) }
            .is_some())
    }

    /// Whether one of two exports only came without the node's files. The model had them in both.
    fn differs_in_files(&self, there: Option<Ix>, here: Option<Ix>) -> Result<bool> {
        let (Some(there), Some(here), TURNS) = (there, here, self.key) else { return Ok(false) };
        Ok(self.is_import
            && self.matching.differing.contains_key(&here)
            && files::fuller(&self.stored.shown(there)?, &self.copy.shown(here)?).is_some())
    }

    /// The pin that makes a node fold as it does on `side`, unless both records agree at its parent after all.
    fn pin(&self, ix: Ix, parent: Option<Ix>, side: Like) -> Result<Option<Pin>> {
        let ((there, here), (above_there, above_here)) =
            (self.sides(ix), parent.map_or((None, None), |parent| self.sides(parent)));
        let (old, new) =
            (Fold::new(self.stored, above_there, self.key), Fold::new(self.copy, above_here, self.key));
        if old.payload(self.stored)? == new.payload(self.copy)? {
            return Ok(None);
        }
        let Some(label) = old.label.or(new.label) else { return Ok(None) };
        let own = match side {
            Like::Copy => Fold::new(self.copy, here, self.key).snapshot(self.copy)?,
            _ => Fold::new(self.stored, there, self.key).snapshot(self.stored)?,
        };
        // Where there is nothing to keep, the pin is an empty list or object. No other entry can say "none".
        let blank =
            label.shape.is_list().then(Json::empty_array).or((self.key == VALUES).then(Json::empty_object));
        let blank = blank
            .map(|data| StateEntry { mode: crate::Mode::Snapshot, ..StateEntry::with_label(label, data) });
        Ok(own.or(blank).map(|snapshot| Pin { ix, key: label.name.clone(), snapshot }))
    }
}
