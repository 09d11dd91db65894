//! Keeps every node of a merged tree folding to what its writer saved.
//!
//! Going down the tree, each node's fold is known to equal the stored record's, the copy's, or both. Where
//! a node comes from one side but its parent folds like the other, it is given a snapshot of its own.

use std::collections::BTreeMap;

use super::Matching;
use crate::fold::{self, PROMPT, Plan, TURNS, VALUES};
use crate::model::{Ix, Marks, Nodes};
use crate::{Content, Json, Mode, NodeContent, Record, Result, Schema, StateEntry};

/// Which of the two records a merged node folds like.
#[derive(Debug, Clone, Copy)]
struct Likeness {
    stored: bool,
    copy: bool,
}

/// `contents` has the nodes that are taken from the copy, and gains the pins.
pub(super) fn pin<C: NodeContent>(
    stored: &impl Nodes<C>,
    copy: &Record<C>,
    matching: &Matching,
    contents: &mut BTreeMap<Ix, Content<C>>,
) -> Result<()> {
    if C::SCHEMA == Schema::V1 {
        // Two copies of a v1 node have the same turns, and it has no other state.
        return Ok(());
    }
    let (old, new) = (stored.tree(), copy.tree());
    let added = new.top_down().into_iter().map(|ix| matching.merged(ix)).filter(|ix| !old.all().contains(ix));
    let order: Vec<Ix> = old.top_down().into_iter().chain(added).collect();
    let taken: foldhash::HashSet<Ix> = contents.keys().copied().collect();

    for key in [TURNS, PROMPT, VALUES] {
        let mut likeness = vec![Likeness { stored: true, copy: true }; order.len()];
        for &ix in &order {
            let (in_store, in_copy) = (old.all().contains(&ix).then_some(ix), matching.in_copy(ix));
            let parent = in_copy.map_or_else(|| old.parent(ix), |own| matching.merged_parent(new, own));
            let copy_parent = parent.and_then(|parent| matching.in_copy(parent));
            let mut above =
                parent.map_or(Likeness { stored: true, copy: true }, |parent| likeness[parent as usize]);
            above.copy &= parent.is_none() || copy_parent.is_some();

            let both = in_store.zip(in_copy);
            let identical =
                both.is_some_and(|(old, new)| stored.summary(old).digest == copy.summary(new).digest);
            let from_copy = in_copy.filter(|_| taken.contains(&ix) || (identical && !above.stored));
            let alone = stands_alone(
                from_copy.map_or_else(|| stored.summary(ix), |own| copy.summary(own)).marks,
                key,
            );

            let mut pinned = false;
            if !alone && !(if from_copy.is_some() { above.copy } else { above.stored }) {
                let (stored_above, copy_above) =
                    (entry(stored, parent, key)?, entry(copy, copy_parent, key)?);
                if !same(stored_above.as_ref(), copy_above.as_ref()) {
                    let (wanted, mut content) = match from_copy {
                        Some(own) => (entry(copy, Some(own), key)?, copy.content(own)?),
                        None => (entry(stored, in_store, key)?, stored.content(ix)?),
                    };
                    // With no turns to keep, the pin is an empty list. No entry can say "no prompt was recorded".
                    let empty = stored_above.or(copy_above).filter(|_| key == TURNS);
                    let wanted =
                        wanted.or(empty.map(|other| StateEntry { data: Json::empty_array(), ..other }));
                    content = contents.get(&ix).cloned().unwrap_or(content);
                    if let (Some(wanted), Some(exchange)) = (wanted, content.as_exchange_mut()) {
                        exchange.set_entry(key, Some(wanted));
                        contents.insert(ix, content);
                        pinned = true;
                    }
                }
            }

            let same_entry = match both {
                Some((old, new)) if !identical => {
                    own_entry(&*stored.content(old)?, key) == own_entry(&*copy.at(new), key)
                }
                both => both.is_some(),
            };
            let also = |parent_is_like: bool| same_entry && (alone || (parent_is_like && !pinned));
            likeness[ix as usize] = match from_copy {
                Some(_) => Likeness { stored: also(above.stored), copy: true },
                None => Likeness { stored: true, copy: also(above.copy) },
            };
        }
    }
    Ok(())
}

fn stands_alone(marks: Marks, key: &str) -> bool {
    match key {
        TURNS => marks.turns == Some(Mode::Snapshot),
        PROMPT => marks.prompt,
        _ => marks.values,
    }
}

fn own_entry<'a, C: NodeContent>(content: &'a C, key: &str) -> Option<&'a StateEntry> {
    content.as_exchange()?.entry(key)
}

/// A snapshot of what is in effect at a node, if anything is.
fn entry<C: NodeContent>(nodes: &impl Nodes<C>, at: Option<Ix>, key: &str) -> Result<Option<StateEntry>> {
    Ok(match key {
        TURNS => {
            let plan = Plan::new(nodes, at);
            let Some(kind) = plan.kind_name(nodes)? else { return Ok(None) };
            Some(StateEntry::new(kind, Mode::Snapshot, plan.run(nodes)?))
        }
        PROMPT => fold::system_prompt(nodes, at)?.as_ref().map(StateEntry::system_prompt),
        _ => Some(StateEntry::values(fold::values(nodes, at)?)),
    })
}

fn same(a: Option<&StateEntry>, b: Option<&StateEntry>) -> bool {
    match (a, b) {
        (Some(a), Some(b)) => a.kind == b.kind && a.data.equivalent(&b.data),
        (Some(only), None) | (None, Some(only)) => only.data.as_str() == "[]",
        (None, None) => true,
    }
}
