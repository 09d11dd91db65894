//! What a writer knows after a save.

use super::judge::Verdict;
use super::matching::SeenNodes;
use super::writer::{Base, Seen, SeenNode, Step, leaf_version};
use super::{Plan, header};
use crate::model::{Ix, Nodes, Part};
use crate::tables::Draft;

/// A writer knows the store's version of a part unless that was kept against its own.
fn seen_after(before: Option<Seen>, verdict: Verdict, own: u64, stored: u64) -> Seen {
    Seen {
        own,
        stored: if verdict == Verdict::Keep { before.map_or(own, |before| before.stored) } else { stored },
    }
}

impl<N: Nodes> Plan<'_, N> {
    /// `merged` is the draft with the plan applied.
    pub(super) fn step(&self, merged: &Draft<'_>) -> Step {
        let (copy, before) = (self.copy.nodes, self.seen.as_ref().map(SeenNodes::base));
        let mut base = self.blank_base(merged);
        [base.title, base.metadata] = [0, 1].map(|at| {
            let part = header::PARTS[at];
            // A deleted conversation's title is not another writer's, so a new one may follow it.
            let verdict = if self.copy.is_of_deleted && before.is_none() {
                Verdict::Same
            } else {
                self.header.verdicts[at]
            };
            seen_after(
                before.map(|base| base.seen(part)),
                verdict,
                self.copy.info.version_of(part),
                merged.version_of(part),
            )
        });
        let view = if self.takes_view { Verdict::Take } else { Verdict::Keep };
        base.leaf = seen_after(before.map(|base| base.leaf), view, leaf_version(copy), leaf_version(merged));

        base.deleted = before.map(|before| before.deleted.clone()).unwrap_or_default();
        let continues = self.seen.as_ref().is_some_and(SeenNodes::is_in_step) && !self.copy.is_pruned;
        let nodes = copy.tree().all().filter_map(|ix| {
            let before = self.seen.as_ref().and_then(|seen| seen.get(copy.tree(), ix));
            let is_as_before = before.is_some_and(|before| before.digest == copy.summary(ix).digest)
                && !self.matching.added.contains_key(&ix);
            (!(continues && is_as_before)).then(|| (ix, self.seen_node(merged, ix, before)))
        });
        Step { nodes: nodes.collect(), base, continues, node_count: copy.tree().len() }
    }

    fn blank_base(&self, stored: &Draft<'_>) -> Base {
        let ((title, metadata, leaf, nodes), life) = (Default::default(), stored.head().life);
        let (slot, schema) = (stored.slot(), self.copy.schema());
        let before = self.seen.as_ref().map(SeenNodes::base);
        Base {
            slot,
            generation: life.generation,
            revision: life.revision,
            was_exact: self.is_exact,
            schema,
            title,
            metadata,
            own_metadata: self.copy.info.metadata.clone().or_else(|| before?.own_metadata.clone()),
            has_outlived: self.copy.is_of_deleted || before.is_some_and(|base| base.has_outlived),
            details: self.copy.details.clone(),
            leaf,
            nodes,
            deleted: Vec::new(),
            deleted_state: Default::default(),
            contexts: Default::default(),
        }
    }

    fn seen_node(&self, merged: &Draft<'_>, ix: Ix, before: Option<&SeenNode>) -> SeenNode {
        let (id, own) = (self.copy.nodes.tree().id(ix), self.copy.nodes.summary(ix));
        let there = if self.is_exact { ix } else { self.matching.merged(ix) };
        let (stored_id, stored) = (merged.tree().id(there), merged.summary(there));
        let at_fork = || Some(&self.matching.added.get(&ix)?.forked_from.as_ref()?.1);
        let verdicts = self.matching.differing.get(&ix).or_else(at_fork);
        let parts = own.parts().chain(
            stored.parts().filter(|&part| matches!(part, Part::Entry(key) if own.entry(key).is_none())),
        );
        let seen = |part| {
            let verdict = verdicts.map_or(Verdict::Same, |verdicts| verdicts.of(part));
            (
                part,
                seen_after(
                    before.map(|before| before.part(part)),
                    verdict,
                    own.version_of(part),
                    stored.version_of(part),
                ),
            )
        };
        let stored_as = (stored_id != id).then(|| Box::new(stored_id.clone()));
        SeenNode { id: id.clone(), digest: own.digest, stored_as, parts: parts.map(seen).collect() }
    }

    /// A writer that has been told of a clash has given up its version of that part, and knows the other.
    pub(super) fn step_after_conflict(&self, stored: &Draft<'_>) -> Option<Step> {
        let (mut base, copy) = (self.seen.as_ref()?.base().clone(), self.copy.nodes);
        for (ix, part, _) in self.undecided() {
            let Some(ix) = ix else {
                let seen = Seen { own: self.copy.info.version_of(part), stored: stored.version_of(part) };
                *if part == Part::Title { &mut base.title } else { &mut base.metadata } = seen;
                if part == Part::Metadata {
                    base.own_metadata.clone_from(&self.copy.info.metadata);
                }
                continue;
            };
            if let Some(node) = base.nodes.iter_mut().find(|node| node.id == *copy.tree().id(ix)) {
                // Whatever it adds to its messages would still be added to the ones that were overwritten.
                let known = match part {
                    Part::Shown => node.part(part).stored,
                    _ => stored.summary(self.matching.merged(ix)).version_of(part),
                };
                let seen = Seen { own: copy.summary(ix).version_of(part), stored: known };
                node.set_part(part, seen);
            }
        }
        Some(base.into())
    }
}
