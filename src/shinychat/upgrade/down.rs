//! The way back, from schema 2 to schema 1.
//!
//! In v1 a branch's context is its nodes' turns joined, and shinychat 0.7.2 finds what a reply added by
//! counting those nodes, so each must hold exactly one group of turns. The tree is therefore cut into
//! *stretches*: consecutive exchanges that together add turns. An exchange that adds none joins the stretch
//! above it. One that rewrote the context starts again from the top, with all that was displayed before it.
//! One that adds the turns of messages shown earlier takes in the stretches that have those, since a node with
//! no message would be drawn from its turns, and show them twice.

use super::deal;
use crate::chat::{self, state};
use crate::fold::Fold;
use crate::model::{Ix, Nodes, Tree};
use crate::{Json, Message, Mode, NodeId, Record, RecordV1, Result, StateEntry, Status, V1Node};

const TURNS: &str = StateEntry::TURNS;

/// A v2 record as v1.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Downgrade {
    /// Every branch has its messages and its turns. The nodes are numbered afresh.
    pub record: RecordV1,
    /// What v1 cannot express.
    pub dropped: Vec<String>,
}

/// The exchanges from `top` down to the one that this belongs to.
#[derive(Clone, Copy, Default)]
struct Stretch {
    top: Ix,
    /// The last of them that changed the context. None if the context is empty.
    source: Option<Ix>,
    /// How many questions and replies are shown from the root to here, and how many are in the context.
    shown: usize,
    in_context: usize,
}

impl Stretch {
    /// How many of the questions and replies that are shown so far have no turns.
    fn spare(self) -> usize {
        self.shown.saturating_sub(self.in_context)
    }
}

impl Record {
    /// The record as shinychat 0.7.2 can read and continue it.
    pub fn downgrade(&self) -> Result<Downgrade> {
        let old = self.tree();
        let (stretches, rewritten) = self.stretches()?;
        let order = old.depth_first();
        let above = |ix: Ix| old.parent(stretches[ix as usize].top);
        let mut needed = vec![false; old.len()];
        for &ix in order.iter().rev() {
            needed[ix as usize] |= old.children(ix).is_empty() || old.leaf() == Some(ix);
            if let Some(above) = above(ix).filter(|_| needed[ix as usize]) {
                needed[above as usize] = true;
            }
        }

        let (mut tree, mut contents) = (Tree::default(), Vec::new());
        let mut spans = vec![0..0; old.len()];
        for ix in old.all().filter(|&ix| needed[ix as usize]) {
            let first = tree.all().end;
            for side in self.sides(ix, stretches[ix as usize])? {
                tree.reserve(NodeId::numbered(tree.len() as i64 + 1));
                contents.push(side);
            }
            spans[ix as usize] = first..tree.all().end;
        }
        let mut ends: Vec<Option<Ix>> = vec![None; old.len()];
        for &ix in order.iter().filter(|&&ix| needed[ix as usize]) {
            let mut parent = above(ix).and_then(|above| ends[above as usize]);
            let top = stretches[ix as usize].top;
            let mut selected = above(ix).is_some_and(|above| old.selected(above) == Some(top));
            for side in spans[ix as usize].clone() {
                tree.attach(side, parent);
                if let Some(parent) = parent.filter(|_| selected) {
                    tree.select(parent, Some(side));
                }
                (parent, selected) = (Some(side), true);
            }
            ends[ix as usize] = parent;
        }
        if let Some(leaf) = old.leaf().and_then(|leaf| ends[leaf as usize]) {
            tree.activate(leaf);
        }
        tree.take_touched();

        let mut header = self.header.clone();
        header.next_node_seq = tree.len() as i64 + 1;
        header.values = Some(state::values(self, old.leaf())?).filter(Json::is_object);
        header.extra.retain(|(key, _)| key != "current_leaf" && key != "values");
        let redrawn = contents.iter().any(|side| side.ui.is_none());
        let dropped = self.dropped(rewritten, redrawn, header.values.as_ref());
        Ok(Downgrade {
            record: Record::assemble(header, tree, contents.into_iter().map(Into::into).collect()),
            dropped,
        })
    }

    /// The stretch that ends at each node, and how many nodes rewrote their context.
    fn stretches(&self) -> Result<(Vec<Stretch>, usize)> {
        let tree = self.tree();
        let has_turns =
            self.nodes().any(|node| node.entry(TURNS).is_some_and(|entry| !entry.data.inside().is_empty()));
        let (mut stretches, mut rewritten) = (vec![Stretch::default(); tree.len()], 0);
        let root = tree.roots().first().copied().unwrap_or_default();
        for ix in tree.top_down() {
            let blank = Stretch { top: root, ..Stretch::default() };
            let mut own = tree.parent(ix).map_or(blank, |parent| stretches[parent as usize]);
            own.shown += deal::count_in_messages(self.at(ix).content().displayed());
            match self.added_turns(ix)? {
                _ if !has_turns => own.top = ix,
                Some(added) if added.inside().is_empty() => {}
                Some(added) => {
                    own.in_context += deal::count_in_turns(&added);
                    own.top = if own.source.replace(ix).is_some() { ix } else { root };
                    while let Some(above) = tree.parent(own.top).map(|above| stretches[above as usize])
                        && above.spare() > own.spare()
                    {
                        own.top = above.top;
                    }
                }
                None => {
                    rewritten += 1;
                    own.in_context = deal::count_in_turns(&self.context(Some(ix))?);
                    (own.top, own.source) = (root, Some(ix));
                }
            }
            stretches[ix as usize] = own;
        }
        Ok((stretches, rewritten))
    }

    /// The turns at a node, whatever their kinds.
    fn context(&self, at: Option<Ix>) -> Result<Json> {
        state::list(self, &Fold::new(self, at, chat::TURNS))
    }

    /// The turns that a node adds to its parent's. None if it does not start with those.
    fn added_turns(&self, ix: Ix) -> Result<Option<Json>> {
        let node = self.at(ix);
        Ok(match node.entry(TURNS).filter(|entry| entry.data.is_array()) {
            None => Some(Json::empty_array()),
            Some(entry) if entry.mode == Mode::Delta => Some(entry.data.clone()),
            Some(entry) => state::strip_prefix(&entry.data, &self.context(self.tree().parent(ix))?),
        })
    }

    /// The v1 nodes for the stretch that ends at `end`.
    fn sides(&self, end: Ix, Stretch { top, source, .. }: Stretch) -> Result<Vec<V1Node>> {
        let tree = self.tree();
        let mut path: Vec<Ix> = tree.ancestry(end).take_while(|&ix| Some(ix) != tree.parent(top)).collect();
        path.reverse();
        let shown = |nodes: &[Ix]| -> Vec<Message> {
            nodes.iter().flat_map(|&ix| self.at(ix).content().displayed()).cloned().collect()
        };
        let Some(source) = source else { return Ok(deal::without_turns(shown(&path))) };
        let turns = match tree.parent(top) {
            Some(_) => {
                let added = path.iter().map(|&ix| self.added_turns(ix)).collect::<Result<Vec<_>>>()?;
                Json::array(added.iter().flatten().flat_map(Json::elements))
            }
            None => self.context(Some(source))?,
        };
        let (through, after) =
            path.split_at(path.iter().rposition(|&ix| ix == source).map_or(0, |at| at + 1));
        Ok(deal::with_turns(&turns, shown(through), shown(after)))
    }

    fn dropped(&self, rewritten: usize, redrawn: bool, values: Option<&Json>) -> Vec<String> {
        let count = |has: &dyn Fn(&crate::Exchange) -> bool| {
            self.nodes().filter(|node| node.parent().is_some() && has(node)).count()
        };
        let entries = |key| self.nodes().filter_map(move |node| Some(&node.content().entry(key)?.data));
        let other_values =
            entries(StateEntry::VALUES).filter(|own| values.is_none_or(|kept| !kept.equivalent(own))).count();
        let prompts = entries(StateEntry::SYSTEM_PROMPT)
            .filter(|prompt| !matches!(prompt.as_str(), "null" | "\"\""))
            .count();
        let is_unknown = |key: &crate::Text| {
            ![TURNS, StateEntry::SYSTEM_PROMPT, StateEntry::VALUES].contains(&key.escaped())
        };
        let losses = [
            (rewritten, "the context before a compaction, where no branch still uses it"),
            (other_values, "values other than those of the active branch"),
            (prompts, "the system prompt"),
            (count(&|node| node.status != Status::Ok), "the status of a response that did not complete"),
            (
                count(&|node| !node.extra.is_empty() || node.state.iter().any(|(key, _)| is_unknown(key))),
                "keys that the schema does not name",
            ),
        ];
        let mut dropped: Vec<String> = losses
            .into_iter()
            .filter(|&(nodes, _)| nodes > 0)
            .map(|(nodes, what)| format!("{what} ({nodes} node{})", if nodes == 1 { "" } else { "s" }))
            .collect();
        dropped.extend(
            redrawn.then(|| "that some turns have no message: shinychat 0.7.2 will show them".to_owned()),
        );
        dropped
    }
}
