//! What to store when a whole record arrives, from any number of writers.
//!
//! A save changes only what its writer changed. It takes four steps, and `docs/design.md` has the rules:
//!
//! 1. `matching` finds each of the copy's nodes in the store, or gives it a free id.
//! 2. `judge`, `header`, `outlived` and `details` decide, for each part that differs, whose version is the later one.
//! 3. `pins` keeps each node's context what its own writer saved.
//! 4. [`merge`] makes the changes, and `step` says what the writer's base is from now on.

mod assign;
mod details;
mod files;
mod header;
mod judge;
mod matching;
pub(crate) mod outlived;
mod pins;
mod refit;
mod step;
mod writer;

pub(crate) use assign::assign_all;
use foldhash::HashSet;
use judge::{Verdict, Verdicts};
pub(crate) use matching::before_renaming;
use matching::{Matching, SeenNodes};
pub(crate) use refit::{MadeFrom, refit};
pub use writer::Writer;
use writer::leaf_version;
pub(crate) use writer::{Base, Contexts, Lineage, Step};

use crate::chat::Counter;
use crate::model::{Editable, Info, Ix, Nodes, Part, StateKey};
use crate::tables::{Author, Draft};
use crate::{Error, Exchange, Json, Message, NodeId, Result, Schema};

/// Where a record to be saved comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// A writer who has the conversation open.
    Live,
    /// A file or another store. It is skipped if the conversation was deleted or has been converted.
    Imported,
    /// As `Imported`, but never skipped.
    Forced,
}

/// A copy of a conversation, to be merged into the stored one.
pub(crate) struct Incoming<'a, N> {
    pub(crate) nodes: &'a N,
    pub(crate) info: Info,
    pub(crate) details: Option<Json>,
    pub(crate) origin: Origin,
    /// One of the two was v1 until now, so their messages may have been derived differently.
    pub(crate) is_converting: bool,
    /// It is what is left of a copy that had deleted nodes.
    pub(crate) is_pruned: bool,
    /// The nodes below those, each with a key under which, for its writer, it does not follow a change further up.
    pub(crate) independent: Option<&'a HashSet<(NodeId, StateKey)>>,
    /// The deleted nodes went with the whole conversation.
    pub(crate) is_of_deleted: bool,
    /// A deleted conversation had its title.
    pub(crate) has_deleted_title: bool,
}

impl<'a, N: Nodes> Incoming<'a, N> {
    pub(crate) fn new(nodes: &'a N, info: Info, details: Option<Json>, origin: Origin) -> Self {
        Self {
            nodes,
            info,
            details,
            origin,
            is_converting: false,
            is_pruned: false,
            independent: None,
            is_of_deleted: false,
            has_deleted_title: false,
        }
    }

    pub(crate) fn schema(&self) -> Schema {
        Schema::stored(&self.info)
    }

    /// Whether it has grown since the store's last change, as far as counts and times can show.
    fn is_ahead_of(&self, stored: &Draft<'_>) -> bool {
        let (old, new) = (
            (stored.tree().len(), stored.info()[Counter::Responses]),
            (self.nodes.tree().len(), self.info[Counter::Responses]),
        );
        new.0 >= old.0
            && new.1 >= old.1
            && new != old
            && self.info.updated_at.micros() >= stored.info().updated_at.micros()
    }
}

/// What a merge did.
pub(crate) struct Merged {
    /// The store has something that the copy does not.
    pub(crate) is_behind: bool,
    /// The copy has a new node, or a higher count of responses.
    pub(crate) advances: bool,
    /// A stored node lost turns or messages to the copy, as it may in a conversion.
    pub(crate) discards: bool,
    pub(crate) added: usize,
    pub(crate) renamed: Vec<(NodeId, NodeId)>,
    /// Why the draft must not be stored, if it must not.
    pub(crate) conflict: Option<Error>,
    /// What becomes of the writer's base.
    pub(crate) step: Option<Step>,
}

/// Merges the copy into the draft. `base` is what the copy's writer last knew.
pub(crate) fn merge<'t, N: Nodes>(
    mut draft: Draft<'t>,
    copy: &Incoming<'_, N>,
    base: Option<&Base>,
) -> Result<(Draft<'t>, Merged)> {
    let seen = base
        .filter(|base| base.is_of(&draft, copy.schema()))
        .and_then(|base| SeenNodes::new(base, copy.nodes.tree()));
    let mut plan = Plan::new(&draft, copy, seen, base)?;
    let mut merged = Merged {
        is_behind: plan.is_behind,
        advances: plan.advances,
        discards: copy.is_converting && plan.discards(&draft)?,
        added: plan.matching.added.len(),
        renamed: std::mem::take(&mut plan.matching.renamed),
        conflict: plan.conflict(&draft),
        step: None,
    };
    if merged.conflict.is_some() {
        merged.step = plan.step_after_conflict(&draft);
    } else {
        draft.set_author(if plan.seen.is_some() { Author::Informed } else { Author::Unknown });
        draft = plan.apply(draft)?;
        merged.step = (copy.origin == Origin::Live).then(|| plan.step(&draft));
    }
    Ok((draft, merged))
}

/// The outcome of comparing a copy with what is stored.
struct Plan<'a, N> {
    copy: &'a Incoming<'a, N>,
    seen: Option<SeenNodes<'a>>,
    matching: Matching,
    header: outlived::Judged,
    details: details::Merged,
    is_behind: bool,
    advances: bool,
    /// Whether to take the copy's leaf and selections.
    takes_view: bool,
    /// Whether the stored tree becomes just what the copy's is, down to the order of its nodes.
    is_exact: bool,
}

impl<'a, N: Nodes> Plan<'a, N> {
    fn new(
        stored: &Draft<'_>,
        copy: &'a Incoming<'a, N>,
        seen: Option<SeenNodes<'a>>,
        any_base: Option<&Base>,
    ) -> Result<Self> {
        let mut matching = Matching::new(stored, copy, seen.as_ref())?;
        let (old, new, base) = (stored.info(), &copy.info, seen.as_ref().map(SeenNodes::base));
        let has_fewer_responses = new[Counter::Responses] < old[Counter::Responses];
        let is_own_count =
            base.is_some_and(|base| base.was_exact && base.revision == stored.head().life.revision);
        let is_older = has_fewer_responses || new.updated_at.micros() < old.updated_at.micros();
        let is_stale = matching.lacks_some() || (is_older && !is_own_count);
        let (adds, is_live) = (!matching.added.is_empty(), copy.origin == Origin::Live);
        let advances = adds || new[Counter::Responses] > old[Counter::Responses];
        let takes_view = match base {
            Some(base) => {
                adds || judge::by_base(base.leaf, leaf_version(stored), leaf_version(copy.nodes))
                    != Verdict::Keep
            }
            None if is_live => {
                adds || stored.tree().leaf().is_none_or(|leaf| matching.in_copy(leaf).is_some())
            }
            None => advances && new.updated_at.micros() >= old.updated_at.micros(),
        };
        let mut header = outlived::Judged::new(stored, copy, &matching, [base, any_base]);
        let guide = match base {
            Some(base) => details::Guide::Base(base.details.as_ref()),
            None if takes_view && !copy.is_of_deleted => details::Guide::Past { is_stale, is_live },
            None => details::Guide::Ignored,
        };
        let details = details::Merged::new(stored, copy.details.as_ref(), guide)?;

        // A copy that is stale in any way has its earlier versions because it never had the later ones.
        let mut keeps_some = false;
        let in_nodes = matching
            .differing
            .values_mut()
            .flat_map(|verdicts| &mut verdicts.0)
            .map(|(_, verdict)| (verdict, true));
        for (verdict, is_in_node) in
            in_nodes.chain(header.verdicts.iter_mut().map(|verdict| (verdict, false)))
        {
            if *verdict == Verdict::Unclear && is_stale {
                *verdict = Verdict::Keep;
            }
            keeps_some |= *verdict == Verdict::Keep && is_in_node;
        }
        let is_partial = matching.lacks_some() || (has_fewer_responses && !is_own_count) || keeps_some;
        let is_exact = is_live
            && takes_view
            && !is_partial
            && !copy.is_pruned
            && matching.renamed.is_empty()
            && (base.is_none() || !is_stale);
        let is_behind = is_partial || header.verdicts.contains(&Verdict::Keep) || details.is_behind;
        Ok(Self { copy, seen, matching, header, details, is_behind, advances, takes_view, is_exact })
    }

    /// The parts that could be neither taken, left nor made a branch, each with its node in the copy.
    fn undecided(&self) -> impl Iterator<Item = (Option<Ix>, Part, Verdict)> {
        let in_nodes = self.matching.differing.iter().flat_map(|(&ix, verdicts)| {
            verdicts.0.iter().map(move |&(part, verdict)| (Some(ix), part, verdict))
        });
        let own =
            header::PARTS.into_iter().zip(self.header.verdicts).map(|(part, verdict)| (None, part, verdict));
        own.chain(in_nodes).filter(|(.., verdict)| matches!(verdict, Verdict::Clash | Verdict::Unclear))
    }

    fn conflict(&self, stored: &Draft<'_>) -> Option<Error> {
        let (ix, part, _) = self.undecided().next()?;
        let what = match (ix.map(|ix| self.copy.nodes.tree().id(ix)), part) {
            (Some(node), Part::Entry(_)) => format!("the state of node {node:?}"),
            (Some(node), _) => format!("the response of node {node:?}"),
            (None, Part::Title) => "the title".to_owned(),
            (None, _) => "the metadata".to_owned(),
        };
        let id = &stored.info().id;
        Some(Error::conflict(match self.seen {
            Some(_) => format!(
                "someone else has also changed {what} in conversation {id:?}; theirs stands, and saving again saves the rest"
            ),
            None => format!(
                "{what} in conversation {id:?} has changed, and this copy does not say whether it was read before or after; \
                 save a record from get, or expect a revision"
            ),
        }))
    }

    fn discards(&self, stored: &Draft<'_>) -> Result<bool> {
        let copy = self.copy.nodes;
        for (there, here) in self.matching.differing.keys().map(|&here| (self.matching.merged(here), here)) {
            let new_turns = matching::turns(copy, here)?;
            let loses_turns = matching::turns(stored, there)?
                .is_some_and(|old| new_turns.is_none_or(|new| !new.equivalent(&old)));
            let [old, new] = [stored.shown(there)?, copy.shown(here)?]
                .map(|all| all.iter().map(Message::identity).collect::<Vec<_>>());
            if loses_turns || !new.starts_with(&old) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A node of the copy, with the store's version of each part for which `keeps` says so.
    fn combined(
        &self,
        stored: &Draft<'_>,
        (there, here): (Ix, Ix),
        verdicts: &Verdicts,
        keeps: impl Fn(Verdict) -> bool,
    ) -> Result<Exchange> {
        let mut exchange = self.copy.nodes.exchange(here)?.into_owned();
        for &(part, _) in verdicts.0.iter().filter(|&&(_, verdict)| keeps(verdict)) {
            match part {
                Part::Shown => {
                    Exchange { input: exchange.input, messages: exchange.messages, .. } =
                        stored.outline(there)?
                }
                Part::Outcome => {
                    let Exchange { input, messages, state, .. } = exchange;
                    exchange = Exchange { input, messages, state, ..stored.outcome(there)? };
                }
                Part::Entry(key) => {
                    let own = stored.summary(there).entry(key).or(self.copy.nodes.summary(here).entry(key));
                    own.iter().try_for_each(|own| {
                        stored.entry(there, key).map(|entry| exchange.set_state(&own.label.name, entry))
                    })?;
                }
                Part::Title | Part::Metadata | Part::Details => {}
            }
        }
        Ok(exchange)
    }

    fn apply<'t>(&self, mut draft: Draft<'t>) -> Result<Draft<'t>> {
        let (copy, matching) = (self.copy.nodes, &self.matching);
        let info = self.copy.merged_info(draft.info(), &self.header, self.is_exact);
        if *draft.info() != info {
            *draft.info_mut() = info;
        }
        self.header.note_left_out(&mut draft);
        self.details.apply(&mut draft)?;
        if self.is_exact && !assign::extends(copy, &draft) {
            return assign_all(draft, copy);
        }
        // All that comes from the stored nodes is read before any of them changes. Turns in v1 are always deltas.
        let (mut pins, mut replacements) = (Vec::new(), Vec::new());
        if !self.is_exact && self.copy.schema() == Schema::V2 {
            pins = pins::find(&draft, self.copy, matching)?;
            replacements = pins::replacements(&draft, copy, matching)?;
        }
        let mut contents = Vec::new();
        for (&here, verdicts) in matching.differing.iter().filter(|(_, verdicts)| verdicts.has(Verdict::Take))
        {
            let there = matching.merged(here);
            contents.push((
                there,
                self.combined(&draft, (there, here), verdicts, |verdict| verdict != Verdict::Take)?,
            ));
        }
        for (&here, (there, verdicts)) in
            matching.added.iter().filter_map(|(here, added)| Some((here, added.forked_from.as_ref()?)))
        {
            contents.push((
                matching.merged(here),
                self.combined(&draft, (*there, here), verdicts, |verdict| verdict == Verdict::Keep)?,
            ));
        }

        if !self.is_exact {
            self.link(&mut draft)?;
        }
        contents.iter().try_for_each(|(ix, exchange)| draft.set_exchange(*ix, exchange))?;
        if self.is_exact {
            assign::assign_tree(&mut draft, copy)?;
        }
        draft.set_author(Author::Informed);
        pins.iter().try_for_each(|pin| pin.apply(&mut draft))?;
        for (ix, replacement) in &replacements {
            pins::replacing(&draft, *ix, replacement)?.iter().try_for_each(|pin| pin.apply(&mut draft))?;
        }
        draft.set_author(if self.seen.is_some() { Author::Informed } else { Author::Unknown });
        Ok(draft)
    }

    /// Adds the copy's new nodes to the stored tree, and takes its view if that is to be taken.
    fn link(&self, draft: &mut Draft<'_>) -> Result<()> {
        let (matching, copied, stored_len) = (&self.matching, self.copy.nodes.tree(), draft.tree().all().end);
        if matching.added.is_empty() && !self.takes_view {
            return Ok(());
        }
        let (tree, added) = (
            draft.tree_mut(),
            copied.top_down().into_iter().filter(|&ix| matching.merged(ix) >= stored_len).collect::<Vec<_>>(),
        );
        matching.added.values().for_each(|added| _ = tree.reserve(added.id.clone()));
        added.iter().for_each(|&ix| tree.attach(matching.merged(ix), matching.merged_parent(copied, ix)));
        let moves = self.takes_view
            && (!added.is_empty()
                || self
                    .seen
                    .as_ref()
                    .is_none_or(|seen| seen.base().leaf.own != leaf_version(self.copy.nodes)));
        for ix in copied.all() {
            let (merged, selected) =
                (matching.merged(ix), copied.selected(ix).map(|child| matching.merged(child)));
            if merged >= stored_len || (moves && (selected.is_some() || copied.leaf() == Some(ix))) {
                tree.select(merged, selected);
            }
        }
        if moves {
            tree.set_leaf(copied.leaf().map(|leaf| matching.merged(leaf)));
            if let (Some(parent), Some(&root)) = (matching.graft_point, copied.roots().first()) {
                tree.select(parent, Some(matching.merged(root)));
            }
        }
        draft.add_blank_nodes();
        let mut whole = added.into_iter().filter(|ix| matching.added[ix].forked_from.is_none());
        whole.try_for_each(|ix| draft.set_exchange(matching.merged(ix), &*self.copy.nodes.exchange(ix)?))
    }
}
