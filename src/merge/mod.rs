//! What to store when a whole record arrives with no revision, from any number of writers.
//!
//! A copy that has everything stored is stored exactly. From a copy that is behind, only what loses
//! nothing is taken, and concurrent additions become sibling branches. `docs/design.md` has the rules.

mod assign;
mod matching;
mod pins;
mod progress;

use std::collections::BTreeMap;

pub(crate) use assign::assign;
use matching::Matching;

use crate::model::{Edit, Ix, Nodes};
use crate::{Content, Header, NodeContent, NodeId, Record, Result, Text};

/// What is known of where a copy comes from.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Source {
    /// It comes from a file or another store, so it may be old even if it lacks nothing.
    pub(crate) imported: bool,
    /// It is the first v2 copy of a v1 record, so its messages may have been derived differently.
    pub(crate) converting: bool,
}

/// The outcome of comparing a copy with what is stored. Nothing has changed yet.
pub(crate) struct Merge<C> {
    /// The copy lacks a stored node, or has a lower `response_count`.
    pub(crate) behind: bool,
    /// The copy has a new node, or a higher `response_count`.
    pub(crate) advances: bool,
    /// The header to store.
    pub(crate) header: Header,
    matching: Matching,
    /// None if the copy is to be stored exactly.
    partial: Option<Partial<C>>,
}

struct Partial<C> {
    /// By position in the merged tree: the content of every new node, and of each stored one that changes.
    contents: BTreeMap<Ix, Content<C>>,
    /// Whether to take the copy's leaf and selections.
    takes_view: bool,
}

impl<C: NodeContent> Merge<C> {
    /// `has_had` says whether the conversation has or ever had a title.
    pub(crate) fn new(
        stored: &impl Nodes<C>,
        copy: &Record<C>,
        source: Source,
        has_had: impl Fn(&Text) -> bool,
    ) -> Result<Self> {
        let matching = Matching::new(stored, copy, source)?;
        let (old, new) = (stored.header(), &copy.header);
        let behind = matching.lacks_some() || new.response_count < old.response_count;
        let advances = !matching.added.is_empty() || new.response_count > old.response_count;
        if !behind && !source.imported {
            let mut header = new.clone();
            if new.title_source < old.title_source {
                (header.title, header.title_source) = (old.title.clone(), old.title_source);
            }
            return Ok(Self { behind, advances, header, matching, partial: None });
        }

        let is_recent = new.updated_at.micros() >= old.updated_at.micros();
        let takes_view = if source.imported {
            advances && is_recent
        } else {
            !matching.added.is_empty()
                || stored.tree().leaf().is_none_or(|leaf| matching.in_copy(leaf).is_some())
        };
        let mut header = old.clone();
        // A rename does not move `updated_at`, so an imported title is the later one only with a later exchange.
        let outranks = new.title_source > old.title_source;
        let may_rename = outranks
            || (new.title_source == old.title_source
                && (!source.imported || (!behind && is_recent && advances)));
        if may_rename && (new.title == old.title || !has_had(&new.title)) {
            (header.title, header.title_source) = (new.title.clone(), new.title_source);
        }
        header.response_count = old.response_count.max(new.response_count);
        header.next_node_seq = old.next_node_seq.max(new.next_node_seq);
        if new.updated_at.micros() > old.updated_at.micros() {
            header.updated_at = new.updated_at.clone();
        }
        if takes_view {
            (header.values, header.bookmark_state_id) = (new.values.clone(), new.bookmark_state_id.clone());
        }

        // An imported copy that is not strictly ahead may be older than the store in ways that leave no trace.
        let needs_progress = source.imported && (behind || !advances);
        let mut contents = BTreeMap::new();
        let differing: Vec<(Ix, Ix)> = matching.differing(stored, copy).collect();
        stored.prefetch(&differing.iter().map(|&(old, _)| old).collect::<Vec<_>>())?;
        for &(old, new) in &differing {
            let takes = match progress::compare(stored, old, copy, new)? {
                _ if source.converting && !source.imported => true,
                progress::Step::Forward => true,
                progress::Step::Sideways => !needs_progress,
                progress::Step::None | progress::Step::Back => false,
            };
            contents.extend(takes.then(|| (old, copy.at(new).content().clone())));
        }
        contents.extend(
            matching.added.iter().map(|&(new, _)| (matching.merged(new), copy.at(new).content().clone())),
        );
        if !differing.is_empty() || matching.graft_point.is_some() {
            pins::pin(stored, copy, &matching, &mut contents)?;
        }
        Ok(Self { behind, advances, header, matching, partial: Some(Partial { contents, takes_view }) })
    }

    pub(crate) fn added(&self) -> usize {
        self.matching.added.len()
    }

    /// The copy's nodes that are stored under another id, with that id.
    pub(crate) fn renamed(&self) -> Vec<(NodeId, NodeId)> {
        self.matching.renamed.clone()
    }

    /// Whether a stored node would lose turns or messages to the copy, as it may in a conversion.
    pub(crate) fn discards(&self, stored: &impl Nodes<C>, copy: &Record<C>) -> Result<bool> {
        for (old, new) in self.matching.differing(stored, copy) {
            let (old, new) = (stored.content(old)?, copy.at(new));
            let turns_differ =
                old.turns().is_some_and(|old| new.turns().is_none_or(|new| !new.equivalent(old)));
            let same_message =
                |(old, new): (&crate::Message, &crate::Message)| old.identity() == new.identity();
            let keeps_messages = new.messages().len() >= old.messages().len()
                && old.messages().iter().zip(new.messages()).all(same_message);
            if turns_differ || !keeps_messages || old.identity() != new.identity() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Makes the changes. Returns false, having made none, if the copy is to be stored exactly but has
    /// its nodes in another order, so that it must be written afresh with [`Self::header`].
    pub(crate) fn apply(&self, stored: &mut impl Edit<C>, copy: &Record<C>) -> Result<bool> {
        let Some(Partial { contents, takes_view }) = &self.partial else {
            return assign(stored, copy, &self.header);
        };
        let (matching, copied) = (&self.matching, copy.tree());
        let stored_len = stored.tree().all().end;
        *stored.header_mut() = self.header.clone();
        let tree = stored.tree_mut();
        for (_, id) in &matching.added {
            tree.reserve(id.clone());
        }
        for ix in copied.top_down().into_iter().filter(|&ix| matching.merged(ix) >= stored_len) {
            tree.attach(matching.merged(ix), matching.merged_parent(copied, ix));
        }
        for ix in copied.all() {
            let (merged, selected) =
                (matching.merged(ix), copied.selected(ix).map(|child| matching.merged(child)));
            if merged >= stored_len || (*takes_view && (selected.is_some() || copied.leaf() == Some(ix))) {
                tree.select(merged, selected);
            }
        }
        if *takes_view {
            tree.set_leaf(copied.leaf().map(|leaf| matching.merged(leaf)));
            if let (Some(parent), Some(&root)) = (matching.graft_point, copied.roots().first()) {
                tree.select(parent, Some(matching.merged(root)));
            }
        }
        contents.iter().for_each(|(&ix, content)| stored.set_content(ix, content.clone()));
        Ok(true)
    }
}
