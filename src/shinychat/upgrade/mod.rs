//! From schema 1 to schema 2 as shinychat does it, and back. Nothing here does I/O.

mod attachments;
mod deal;
mod derive;
mod display;
mod down;
mod python;

pub use down::Downgrade;

use crate::chat::state;
use crate::model::{Ix, Nodes, Tree};
use crate::{Exchange, Json, Message, Mode, NodeId, Record, RecordV1, StateEntry, Status};
use display::Display;

/// A v1 record as v2.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Upgrade {
    /// Each reply keeps its id, and takes in the question before it.
    pub record: Record,
    /// Displayed messages that could not be carried over.
    pub warnings: Vec<String>,
    /// False if anything was discarded or approximated.
    pub lossless: bool,
}

/// The id of the root that the upgrade adds.
pub(crate) fn root_id(tree: &Tree) -> NodeId {
    let mut id = NodeId::numbered(0);
    for suffix in 1.. {
        if tree.find(&id).is_none() {
            break;
        }
        id = format!("n_0000_{suffix}").into();
    }
    id
}

/// Whether a v1 node is an assistant's, and follows a question.
pub(crate) fn is_answer(record: &RecordV1, ix: Ix) -> bool {
    let opens_with_user = |ix: Ix| Display::of(record.at(ix), &mut Vec::new()).opens_with_user;
    opens_with_user(ix) == Some(false)
        && record.tree().parent(ix).is_some_and(|parent| opens_with_user(parent) == Some(true))
}

/// The v1 nodes, with who speaks first in each.
struct Sides<'a> {
    tree: &'a Tree,
    displays: &'a [Display],
}

impl Sides<'_> {
    fn is_question(&self, ix: Ix) -> bool {
        self.displays[ix as usize].opens_with_user == Some(true)
    }

    /// Whether the node is an assistant's, and follows a question.
    fn is_answer(&self, ix: Ix) -> bool {
        self.displays[ix as usize].opens_with_user == Some(false)
            && self.tree.parent(ix).is_some_and(|parent| self.is_question(parent))
    }

    /// Whether the node is a question that lives on only as the input of its answers.
    fn is_absorbed(&self, ix: Ix) -> bool {
        let children = self.tree.children(ix);
        !children.is_empty()
            && self.tree.leaf() != Some(ix)
            && children.iter().all(|&child| self.is_answer(child))
    }

    /// The exchanges that take the place of these siblings, in order.
    fn slots(&self, siblings: &[Ix]) -> Vec<Ix> {
        let mut slots = Vec::with_capacity(siblings.len());
        for &ix in siblings.iter().filter(|&&ix| !self.is_answer(ix)) {
            let mut own = (!self.is_absorbed(ix)).then_some(ix);
            for &child in self.tree.children(ix) {
                slots.extend(if self.is_answer(child) { Some(child) } else { own.take() });
            }
            slots.extend(own);
        }
        slots
    }

    /// The exchange that the node's exchange selects.
    fn selection(&self, ix: Ix) -> Option<Ix> {
        let selected = self.tree.selected(ix).filter(|&child| !self.is_answer(child))?;
        let below = self.tree.selected(selected).or(self.tree.children(selected).last().copied());
        Some(below.filter(|&below| self.is_answer(below)).unwrap_or(selected))
    }
}

impl RecordV1 {
    /// The record as shinychat 0.8 would upgrade it, except that R's turns and messages are kept.
    pub fn upgrade(&self) -> Upgrade {
        let old = self.tree();
        let mut warnings = Vec::new();
        let displays: Vec<Display> = self.nodes().map(|node| Display::of(node, &mut warnings)).collect();
        let sides = Sides { tree: old, displays: &displays };
        let kept: Vec<Ix> = old.all().filter(|&ix| !sides.is_absorbed(ix)).collect();

        let mut tree = Tree::default();
        let root = tree.push(root_id(old), None);
        let mut moved = vec![root; old.len()];
        for &ix in &kept {
            moved[ix as usize] = tree.reserve(old.id(ix).clone());
        }
        let moved = |ix: Ix| moved[ix as usize];
        sides.slots(old.roots()).into_iter().for_each(|child| tree.attach(moved(child), Some(root)));
        for &ix in &kept {
            for child in sides.slots(old.children(ix)) {
                tree.attach(moved(child), Some(moved(ix)));
            }
            tree.select(moved(ix), sides.selection(ix).map(moved));
        }
        let leaf = old.leaf().map_or(root, moved);
        tree.activate(leaf);
        tree.take_touched();

        let mut header = self.header.clone();
        let blank = Exchange::new(header.created_at.clone(), Status::Ok, None);
        let kind = state::infer_kind(self.nodes().flat_map(|node| node.content().turns.elements()));
        let exchanges = kept.iter().map(|&ix| {
            let parts = old.parent(ix).filter(|_| sides.is_answer(ix)).into_iter().chain([ix]);
            let mut shown = parts.clone().flat_map(|part| &displays[part as usize].messages);
            let has_input = sides.is_answer(ix) || sides.is_question(ix);
            let input = has_input.then(|| shown.next().map(display::as_input)).flatten();
            let messages: Vec<Message> = shown.cloned().collect();
            let turns: Vec<&str> = parts
                .map(|part| self.at(part).content().turns.inside())
                .filter(|turns| !turns.is_empty())
                .collect();
            let turns = Json::trusted(["[", &turns.join(","), "]"].concat());
            Exchange {
                status: if has_input && messages.is_empty() { Status::Cancelled } else { Status::Ok },
                state: vec![(StateEntry::TURNS.into(), StateEntry::new(kind.clone(), Mode::Delta, turns))],
                input,
                messages,
                ..blank.clone()
            }
        });
        let mut contents: Vec<_> = std::iter::once(blank.clone()).chain(exchanges).collect();
        let values = header.values.take().unwrap_or_else(Json::empty_object);
        contents[leaf as usize].set_entry(StateEntry::VALUES, Some(StateEntry::values(values)));

        header.extra.retain(|(key, _)| key != "active_leaf");
        let lossless = header.extra.len() == self.header.extra.len()
            && displays.iter().all(|display| display.exact)
            && self.nodes().all(|node| node.extra.is_empty());
        let record = Record::assemble(header, tree, contents.into_iter().map(Into::into).collect());
        Upgrade { record, warnings, lossless }
    }
}
