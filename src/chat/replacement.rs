//! Carries the replacement of a node's messages into the snapshots that repeat its turns.

use super::{TURNS, state};
use crate::fold::Fold;
use crate::model::{Ix, Nodes};
use crate::{Json, Mode, Result, StateEntry};

/// Some consecutive turns of one node, and those that take their places.
#[derive(Default)]
pub(crate) struct Replacement {
    /// The context down to the last of the old turns.
    context: Vec<Json>,
    /// Where the old turns start in that.
    start: usize,
    new: Vec<Json>,
}

impl Replacement {
    /// `old` is what the node's own entry has, and `new` what it is to have.
    pub(crate) fn new(nodes: &impl Nodes, ix: Ix, old: &Json, new: &Json) -> Result<Self> {
        let [old, new] = [old, new].map(|list| list.elements().collect::<Vec<_>>());
        let before = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
        let after = common_end(&old[before..], &new[before..]);
        if before + after == old.len() {
            return Ok(Self::default());
        }
        let mut context: Vec<Json> =
            state::list(nodes, &Fold::new(nodes, Some(ix), TURNS))?.elements().collect();
        let start = context.len() - old.len() + before;
        context.truncate(context.len() - after);
        Ok(Self { context, start, new: new[before..new.len() - after].to_vec() })
    }

    /// The nodes below `ix` whose snapshots have any of the old turns, each with what it is to have.
    pub(crate) fn in_snapshots_below(&self, nodes: &impl Nodes, ix: Ix) -> Result<Vec<(Ix, StateEntry)>> {
        let is_snapshot =
            |&ix: &Ix| nodes.summary(ix).entry(TURNS).is_some_and(|own| own.label.mode == Mode::Snapshot);
        let (mut changed, tops) =
            (Vec::new(), if self.context.is_empty() { &[] } else { nodes.tree().children(ix) });
        for below in nodes.tree().descend(tops).into_iter().filter(is_snapshot) {
            changed
                .extend(nodes.entry(below, TURNS)?.and_then(|own| self.applied(own)).map(|own| (below, own)));
        }
        Ok(changed)
    }

    /// None if the entry has none of the old turns. Another exchange may have said the very same, so a turn counts
    /// only where it opens the list or follows what it followed, and most of all where most is the same.
    pub(crate) fn applied(&self, entry: StateEntry) -> Option<StateEntry> {
        let (mut turns, mut new) = (entry.data.elements().collect::<Vec<_>>(), self.new.clone());
        let mut has_changed = false;
        for place in (self.start..self.context.len()).rev() {
            let successors = new.split_off((place - self.start).min(new.len()));
            let likeness =
                (0..turns.len()).map(|at| (at, common_end(&turns[..=at], &self.context[..=place])));
            let found =
                likeness.filter(|&(at, alike)| alike > at.min(1)).rev().max_by_key(|&(_, alike)| alike);
            if let Some((at, _)) = found {
                turns.splice(at..=at, successors);
                has_changed = true;
            }
        }
        has_changed.then(|| StateEntry { data: Json::array(turns), ..entry })
    }
}

fn common_end(a: &[Json], b: &[Json]) -> usize {
    a.iter().rev().zip(b.iter().rev()).take_while(|(a, b)| a == b).count()
}
