//! Works out which of a copy's nodes are stored already, and under which ids the others will be.
//!
//! It goes down the copy's tree, and looks for each node among the children of the node that its parent was
//! matched with. Say that two tabs both add `n_0003` under `n_0002`, with different questions. The second tab's
//! finds its id taken by another node, so it is stored as `n_0003_` and a hash, and what that tab adds next goes
//! below it.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::judge::{Pair, Verdict, Verdicts};
use super::writer::{Base, SeenNode};
use super::{Incoming, Origin, files};
use crate::chat::TURNS;
use crate::json::Nulls;
use crate::model::{Ix, Nodes, Part, Tree, Wanted};
use crate::tables::{Author, Draft};
use crate::{Json, Message, NodeId, Result, Schema};

const NEW: Ix = Ix::MAX;

/// Positions in the merged tree are the stored ones, followed by the new nodes in the copy's order.
#[derive(Default)]
pub(super) struct Matching {
    /// For each node of the copy, its position in the merged tree.
    merged: Vec<Ix>,
    /// For each stored node, its position in the copy.
    in_copy: Vec<Option<Ix>>,
    /// The copy's new nodes.
    pub(super) added: BTreeMap<Ix, Added>,
    added_in_order: Vec<Ix>,
    pub(super) renamed: Vec<(NodeId, NodeId)>,
    /// For each node of the copy that differs from the stored one, who has the later parts.
    pub(super) differing: BTreeMap<Ix, Verdicts>,
    /// The stored root, if the copy is v2 and has another, which then goes under it.
    pub(super) graft_point: Option<Ix>,
}

pub(super) struct Added {
    pub(super) id: NodeId,
    /// The stored node that this one parts from, because both writers changed it.
    pub(super) forked_from: Option<(Ix, Verdicts)>,
}

/// A writer's base, with its nodes found by the copy's positions.
pub(super) struct SeenNodes<'a> {
    base: &'a Base,
    /// Empty where they are in step, with each at its position in the copy.
    by_id: HashMap<&'a str, &'a SeenNode>,
    is_in_step: bool,
}

impl<'a> SeenNodes<'a> {
    /// None if the copy lacks a node that the base has. Writers only add nodes, so it is not that writer's.
    pub(super) fn new(base: &'a Base, copy: &Tree) -> Option<Self> {
        let is_in_step = base.nodes.len() <= copy.len()
            && (0..).zip(&base.nodes).all(|(ix, seen)| seen.id == *copy.id(ix));
        let is_whole = is_in_step || base.nodes.iter().all(|seen| copy.find(&seen.id).is_some());
        let by_id = base.nodes.iter().take_while(|_| !is_in_step).map(|seen| (seen.id.as_str(), seen));
        is_whole.then(|| Self { base, by_id: by_id.collect(), is_in_step })
    }

    pub(super) fn base(&self) -> &'a Base {
        self.base
    }

    pub(super) fn is_in_step(&self) -> bool {
        self.is_in_step
    }

    pub(super) fn get(&self, copy: &Tree, ix: Ix) -> Option<&'a SeenNode> {
        if self.is_in_step {
            return self.base.nodes.get(ix as usize);
        }
        self.by_id.get(copy.id(ix).as_str()).copied()
    }
}

struct Matcher<'a, N> {
    stored: &'a Draft<'a>,
    copy: &'a Incoming<'a, N>,
    seen: Option<&'a SeenNodes<'a>>,
    found: Matching,
}

impl Matching {
    pub(super) fn new<N: Nodes>(
        stored: &Draft<'_>,
        copy: &Incoming<'_, N>,
        seen: Option<&SeenNodes<'_>>,
    ) -> Result<Self> {
        let (old, new) = (stored.tree(), copy.nodes.tree());
        let found = Self { merged: vec![NEW; new.len()], in_copy: vec![None; old.len()], ..Self::default() };
        let mut matcher = Matcher { stored, copy, seen, found };
        let namesakes: Vec<Option<Ix>> = new.all().map(|ix| matcher.namesake(ix)).collect();
        let doubtful = new
            .all()
            .zip(&namesakes)
            .filter_map(|(ix, there)| there.filter(|&there| matcher.needs_reading(there, ix)));
        stored.prefetch(&doubtful.collect::<Vec<_>>(), Wanted::Shown)?;

        if let (Schema::V2, Some(&root), Some(&own)) =
            (copy.schema(), old.roots().first(), new.roots().first())
        {
            let is_one = namesakes[own as usize] == Some(root) && matcher.is_same(root, own)?;
            matcher.found.graft_point = (!is_one).then_some(root);
        }
        new.top_down().into_iter().try_for_each(|ix| matcher.place(ix, namesakes[ix as usize]))?;
        let mut found = matcher.found;
        found.added_in_order = found.added.keys().copied().collect();
        (old.all().end..)
            .zip(&found.added_in_order)
            .for_each(|(position, &ix)| found.merged[ix as usize] = position);
        Ok(found)
    }

    pub(super) fn merged(&self, in_copy: Ix) -> Ix {
        self.merged[in_copy as usize]
    }

    /// Where the parent of one of the copy's nodes is in the merged tree.
    pub(super) fn merged_parent(&self, copy: &Tree, in_copy: Ix) -> Option<Ix> {
        copy.parent(in_copy).map(|parent| self.merged(parent)).or(self.graft_point)
    }

    /// Where a node of the merged tree is in the copy.
    pub(super) fn in_copy(&self, merged: Ix) -> Option<Ix> {
        match (merged as usize).checked_sub(self.in_copy.len()) {
            Some(added) => self.added_in_order.get(added).copied(),
            None => self.in_copy[merged as usize],
        }
    }

    /// Whether the store gains a node, or a part of one.
    pub(super) fn changes_something(&self) -> bool {
        !self.added.is_empty() || self.differing.values().any(|verdicts| verdicts.has(Verdict::Take))
    }

    /// Whether the store has nodes that the copy does not.
    pub(super) fn lacks_some(&self) -> bool {
        self.in_copy.contains(&None)
    }
}

impl<'a, N: Nodes> Matcher<'a, N> {
    fn seen(&self, ix: Ix) -> Option<&'a SeenNode> {
        self.seen?.get(self.copy.nodes.tree(), ix)
    }

    /// The stored node that has the id under which this one is, or may be, stored.
    fn namesake(&self, ix: Ix) -> Option<Ix> {
        let (old, own) = (self.stored.tree(), self.copy.nodes.tree().id(ix));
        let id = self.seen(ix).and_then(|seen| seen.stored_as.as_deref()).unwrap_or(own);
        if old.all().contains(&ix) && old.id(ix) == id {
            return Some(ix);
        }
        // Another store may have had to rename a node that this one has under its writer's own id.
        old.find(id).or_else(|| old.find(before_renaming(id).filter(|_| self.copy.origin != Origin::Live)?))
    }

    fn differs(&self, there: Ix, ix: Ix) -> bool {
        self.stored.summary(there).digest != self.copy.nodes.summary(ix).digest
    }

    fn needs_reading(&self, there: Ix, ix: Ix) -> bool {
        self.differs(there, ix)
            && self.seen(ix).is_none_or(|seen| seen.digest != self.copy.nodes.summary(ix).digest)
    }

    /// Whether a stored node with the right id and parent is a version of this one.
    fn is_same(&self, there: Ix, ix: Ix) -> Result<bool> {
        let (stored, copy, schema) = (self.stored, self.copy.nodes, self.copy.schema());
        let part = if schema == Schema::V1 { Part::Entry(TURNS) } else { Part::Shown };
        let version = copy.summary(ix).version_of(part);
        let was_its_version = |by| stored.was_overwritten(stored.tree().id(there), part, version, by);
        if !self.differs(there, ix)
            || self.seen(ix).is_some()
            || version == stored.summary(there).version_of(part)
        {
            return Ok(true);
        }
        let (old, new) = (identity(stored, there, schema)?, identity(copy, ix, schema)?);
        if version != 0 && [Author::Informed, Author::Unknown].into_iter().any(was_its_version) {
            return Ok(true);
        }
        match self
            .copy
            .is_converting
            .then(|| Ok::<_, crate::Error>(turns(stored, there)?.zip(turns(copy, ix)?)))
            .transpose()?
            .flatten()
        {
            // The input decides only where the turns were captured again, or dropped, as Python drops R's.
            Some((then, now)) => {
                Ok((old == new && (!new.is_empty() || now.inside().is_empty())) || then.equivalent(&now))
            }
            None if old == new || schema == Schema::V1 || self.copy.origin == Origin::Live => Ok(old == new),
            None => Ok(files::fuller(&stored.shown(there)?, &copy.shown(ix)?).is_some()),
        }
    }

    /// Whether a stored node is unmatched so far, and has the parent that this one needs.
    fn fits(&self, there: Ix, ix: Ix) -> bool {
        self.stored.tree().parent(there) == self.found.merged_parent(self.copy.nodes.tree(), ix)
            && self.found.in_copy[there as usize].is_none()
    }

    fn place(&mut self, ix: Ix, namesake: Option<Ix>) -> Result<()> {
        let id = self.copy.nodes.tree().id(ix);
        let same = match namesake {
            Some(there) if self.fits(there, ix) && self.is_same(there, ix)? => Some(there),
            _ => self.twin(ix)?,
        };
        match same {
            Some(there) => self.pair(there, ix),
            None if self.stored.tree().find(id).is_none() => {
                self.found.added.insert(ix, Added { id: id.clone(), forked_from: None });
                Ok(())
            }
            None => self.place_under_alias(ix, &identity(self.copy.nodes, ix, self.copy.schema())?, None),
        }
    }

    /// Matches two versions of one node, or parts them if both writers have changed it and that can be done.
    fn pair(&mut self, there: Ix, ix: Ix) -> Result<()> {
        let (tree, seen) = (self.copy.nodes.tree(), self.seen(ix));
        if self.differs(there, ix) {
            let pair = Pair { stored: self.stored, there, copy: self.copy, here: ix, seen };
            let verdicts = pair.judge()?;
            let has_stored_child = || {
                tree.children(ix).iter().any(|&child| {
                    self.seen(child).is_some()
                        || self.namesake(child).is_some_and(|own| {
                            self.stored.tree().parent(own) == Some(there) && !self.differs(own, child)
                        })
                })
            };
            let is_root = tree.parent(ix).is_none() && self.copy.schema() == Schema::V2;
            let clashes = if seen.is_some() {
                verdicts.has(Verdict::Clash)
            } else {
                verdicts.of(Part::Shown) == Verdict::Clash
            };
            if clashes && !is_root && !has_stored_child() && !pair.repeats_overwritten(&verdicts)? {
                let (summary, taken) = (self.copy.nodes.summary(ix), self.stored.tree().id(there));
                let version = if seen.is_some() { summary.digest } else { summary.version_of(Part::Shown) };
                return self.place_under_alias(ix, &format!("{taken} {version}"), Some((there, verdicts)));
            }
            self.found.differing.insert(ix, verdicts);
        }
        (self.found.merged[ix as usize], self.found.in_copy[there as usize]) = (there, Some(ix));
        if self.stored.tree().id(there) != tree.id(ix)
            && before_renaming(self.stored.tree().id(there)) == Some(tree.id(ix))
        {
            self.found.renamed.push((tree.id(ix).clone(), self.stored.tree().id(there).clone()));
        }
        Ok(())
    }

    /// Gives a node whose id is taken another. It depends only on the node and its stored parent, so even a
    /// writer with no base finds it again.
    fn place_under_alias(
        &mut self,
        ix: Ix,
        identity: &str,
        forked_from: Option<(Ix, Verdicts)>,
    ) -> Result<()> {
        let (old, new) = (self.stored.tree(), self.copy.nodes.tree());
        let parent = match self.found.merged_parent(new, ix) {
            Some(NEW) => new.parent(ix).and_then(|parent| Some(self.found.added.get(&parent)?.id.as_str())),
            parent => parent.map(|parent| old.id(parent).as_str()),
        };
        let parent = parent.unwrap_or_default();
        let mut hasher = blake3::Hasher::new();
        hasher
            .update(&(parent.len() as u64).to_le_bytes())
            .update(parent.as_bytes())
            .update(identity.as_bytes());
        let mut hashes = hasher.finalize_xof();
        loop {
            let mut hash = [0; 8];
            hashes.fill(&mut hash);
            let id = NodeId::from(format!("{}_{:012x}", new.id(ix), u64::from_be_bytes(hash) >> 16));
            match old.find(&id) {
                _ if new.find(&id).is_some() => {}
                Some(there) if self.fits(there, ix) => return self.pair(there, ix),
                Some(_) => {}
                None => {
                    self.found.renamed.push((new.id(ix).clone(), id.clone()));
                    self.found.added.insert(ix, Added { id, forked_from });
                    return Ok(());
                }
            }
        }
    }

    /// The way back to v1 numbers nodes afresh, so across it only their content tells which are the same.
    fn twin(&self, ix: Ix) -> Result<Option<Ix>> {
        let (stored, copy) = (self.stored, self.copy.nodes);
        let is_across = self.copy.is_converting && self.copy.origin != Origin::Live;
        let parent = self.found.merged_parent(copy.tree(), ix).filter(|&parent| is_across && parent != NEW);
        for &there in parent
            .iter()
            .flat_map(|&parent| stored.tree().children(parent))
            .filter(|&&there| self.fits(there, ix))
        {
            let both = turns(stored, there)?.zip(turns(copy, ix)?);
            if both.is_some_and(|(a, b)| !a.inside().is_empty() && a.equivalent(&b))
                && identity(stored, there, Schema::V2)? == identity(copy, ix, Schema::V2)?
            {
                return Ok(Some(there));
            }
        }
        Ok(None)
    }
}

/// A node's own list of turns.
pub(super) fn turns(nodes: &impl Nodes, ix: Ix) -> Result<Option<Json>> {
    Ok(nodes.entry(ix, TURNS)?.map(|entry| entry.data).filter(Json::is_array))
}

/// Text that is the same for two copies of one node, and differs for two nodes given the same id.
pub(super) fn identity(nodes: &impl Nodes, ix: Ix, schema: Schema) -> Result<String> {
    Ok(match schema {
        Schema::V1 => turns(nodes, ix)?.map(|turns| turns.canonical(Nulls::Keep)),
        Schema::V2 if nodes.summary(ix).has_input => nodes.shown(ix)?.first().map(Message::identity),
        Schema::V2 => None,
    }
    .unwrap_or_default())
}

/// The id that an alias was made from, if this could be one.
pub(crate) fn before_renaming(id: &str) -> Option<&str> {
    id.rsplit_once('_').filter(|(_, hash)| hash.len() == 12).map(|(own, _)| own)
}
