//! Carries the replacement of a node's messages into the snapshots that repeat its turns.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::{TURNS, state};
use crate::fold::Fold;
use crate::model::{Ix, Nodes, hash_all};
use crate::{Json, Message, Mode, Result, StateEntry};

/// Some consecutive turns of one node, and those that take their places.
#[derive(Default)]
pub(crate) struct Replacement {
    /// What each turn of the node's old context says.
    context: Vec<Gist>,
    /// Where the old turns start in that.
    start: usize,
    old: Vec<Json>,
    new: Vec<Json>,
}

impl Replacement {
    /// `old` is what the node's own entry has, and `new` what it is to have.
    pub(crate) fn new(nodes: &impl Nodes, ix: Ix, old: &Json, new: &Json) -> Result<Self> {
        let [old, new] = [old, new].map(|list| list.elements().collect::<Vec<_>>());
        let before = common_start(&old, &new);
        let after = common_end(&old[before..], &new[before..]);
        if before + after == old.len() {
            return Ok(Self::default());
        }
        let context = gists(&state::list(nodes, &Fold::new(nodes, Some(ix), TURNS))?);
        let start = context.len() - old.len() + before;
        let [old, new] = [old, new].map(|all| all[before..all.len() - after].to_vec());
        Ok(Self { context, start, old, new })
    }

    /// The nodes below `ix` whose snapshots have any of the old turns, each with what it is to have.
    pub(crate) fn in_snapshots_below(&self, nodes: &impl Nodes, ix: Ix) -> Result<Vec<(Ix, StateEntry)>> {
        let is_snapshot =
            |&ix: &Ix| nodes.summary(ix).entry(TURNS).is_some_and(|own| own.label.mode == Mode::Snapshot);
        let tops = if self.old.is_empty() { &[] } else { nodes.tree().children(ix) };
        let (mut changed, mut added) = (Vec::new(), HashMap::<Ix, Vec<Gist>>::default());
        for below in nodes.tree().descend(tops).into_iter().filter(is_snapshot) {
            let has_any = |own: &StateEntry| own.data.elements().any(|turn| self.old.contains(&turn));
            let Some(entry) = nodes.entry(below, TURNS)?.filter(has_any) else { continue };
            let upwards = std::iter::successors(Some(below), |&at| nodes.tree().parent(at));
            let (path, mut branch) =
                (upwards.take_while(|&at| at != ix).collect::<Vec<_>>(), self.context.clone());
            for &at in path.iter().rev() {
                branch.extend_from_slice(match added.entry(at) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(free) => free.insert(added_by(nodes, at)?),
                });
            }
            changed.extend(self.applied_on(branch, entry).map(|own| (below, own)));
        }
        Ok(changed)
    }

    /// The node's own entry with the new turns. None if it has none of the old.
    pub(crate) fn applied(&self, entry: StateEntry) -> Option<StateEntry> {
        self.applied_on(self.context.clone(), entry)
    }

    /// `branch` is all that was said down to the entry's node. Another exchange on it may have said the very same.
    /// A turn then counts only where its neighbours fit no other place better.
    fn applied_on(&self, mut branch: Vec<Gist>, entry: StateEntry) -> Option<StateEntry> {
        let (turns, mut said) = (entry.data.elements().collect::<Vec<_>>(), gists(&entry.data));
        branch.push(END);
        said.push(END);
        let likeness = |at: usize, place: usize| {
            common_end(&said[..at], &branch[..place]) + common_start(&said[at + 1..], &branch[place + 1..])
        };
        let (mut found, mut new) = (HashMap::default(), self.new.clone());
        for (number, old) in self.old.iter().enumerate().rev() {
            let (place, successors) = (self.start + number, new.split_off(number.min(new.len())));
            let others: Vec<usize> =
                (0..branch.len()).filter(|&other| other != place && branch[other] == branch[place]).collect();
            let is_unique = others.is_empty() && !self.new.contains(old);
            let best = (0..turns.len())
                .filter(|at| turns[*at] == *old && !found.contains_key(at))
                .map(|at| (at, likeness(at, place)))
                .filter(|&(at, alike)| is_unique || at == 0 || alike > 0)
                .filter(|&(at, alike)| others.iter().all(|&other| likeness(at, other) <= alike))
                .min_by_key(|&(_, alike)| Reverse(alike));
            found.extend(best.map(|(at, _)| (at, successors)));
        }
        (!found.is_empty()).then(|| {
            let all = turns
                .into_iter()
                .enumerate()
                .flat_map(|(at, own)| found.remove(&at).unwrap_or_else(|| vec![own]));
            StateEntry { data: Json::array(all), ..entry }
        })
    }
}

/// A hash of a role and its words, which a message shares with the turn that was made of it.
type Gist = u64;

/// Follows the last turn of a list, so that two lists that end together are the more alike.
const END: Gist = 0;

fn gist(turn: Json) -> Gist {
    let words = Message::new(turn.clone()).map(|own| own.text()).ok().filter(|words| !words.is_empty());
    let role = turn.get("role");
    let texts = [role.as_ref().map_or("", Json::as_str), words.as_deref().unwrap_or(turn.as_str())];
    hash_all(texts.map(|text| xxh3_64(text.as_bytes())))
}

fn gists(turns: &Json) -> Vec<Gist> {
    turns.elements().map(gist).collect()
}

/// What a node adds to its branch. A snapshot does not say which turns are its own, so the messages stand for them.
fn added_by(nodes: &impl Nodes, ix: Ix) -> Result<Vec<Gist>> {
    if nodes.summary(ix).entry(TURNS).is_some_and(|own| own.label.mode == Mode::Delta) {
        return Ok(nodes.entry(ix, TURNS)?.map(|own| gists(&own.data)).unwrap_or_default());
    }
    Ok(nodes.shown(ix)?.iter().map(|message| gist(message.json().clone())).collect())
}

pub(super) fn common_start<T: PartialEq>(a: &[T], b: &[T]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

fn common_end<T: PartialEq>(a: &[T], b: &[T]) -> usize {
    a.iter().rev().zip(b.iter().rev()).take_while(|(a, b)| a == b).count()
}
