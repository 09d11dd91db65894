//! Makes a conversation's active branch display what a report says, and changes no other branch.

use std::collections::hash_map::Entry::{Occupied, Vacant};

use foldhash::HashMap;

use super::marks::{self, Mark, Seals};
use super::wire::{self, Dependency, Entry, Report};
use crate::chat::edit;
use crate::model::{Editable, Ix, Nodes, Shown, Wanted};
use crate::shinychat::upgrade;
use crate::tables::Draft;
use crate::{Exchange, Json, Message, NewExchange, Result, Status, Text, TitleSource, limits};

/// The title of a conversation in which the user has said nothing yet.
const UNTITLED: &str = "New chat";
const TITLE_CHARACTERS: usize = 50;

/// A report, found in a tree.
pub(crate) struct Placed {
    /// What is to be displayed from the start of the node that the report builds on.
    messages: Vec<Message>,
    /// How many of those the report does not add.
    standing: usize,
    /// The parent of that node, and the seal of all above it.
    top: Option<Ix>,
    above: u64,
    /// The stored node that goes furthest through `messages`, and how far. None if even the root differs.
    reached: Option<Ix>,
    matched: usize,
    /// The node from whose siblings the messages are followed.
    start: Option<Ix>,
    /// Some messages were left out as deleted, so the others can have no marks.
    has_gap: bool,
}

impl Placed {
    pub(crate) fn new(nodes: &impl Nodes, report: &Report) -> Result<Self> {
        let (tree, mut seals) = (nodes.tree(), Seals::default());
        let known = report
            .add
            .iter()
            .filter_map(|entry| if let Entry::Known(mark) = entry { Some(mark) } else { None });
        let holders = report
            .dependencies
            .iter()
            .filter_map(|one| if let Dependency::Known(mark, _) = one { Some(mark) } else { None });
        let mut named: Vec<Ix> = known.chain(holders).chain(&report.after).map(|mark| mark.node).collect();
        named.retain(|ix| tree.all().contains(ix));
        named.sort_unstable();
        named.dedup();
        nodes.prefetch(&named, Wanted::Shown)?;

        let mut messages = report.after.map(|mark| seals.open(nodes, mark)).transpose()?.unwrap_or_default();
        let standing = messages.len();
        messages.extend(Expansion { nodes, seals: &mut seals, bytes: 0 }.messages(report)?);

        let start = report.after.map(|mark| mark.node).or(tree.roots().first().copied());
        let (top, above) = start.map_or((None, 0), |start| (tree.parent(start), seals.above(nodes, start)));
        let mut placed =
            Self { messages, standing, top, above, reached: top, matched: 0, start, has_gap: false };
        placed.follow(nodes);
        Ok(placed)
    }

    /// The messages that no stored branch has.
    pub(crate) fn unmatched(&self) -> &[Message] {
        &self.messages[self.matched..]
    }

    /// Whether nothing that is stored comes before those.
    pub(crate) fn is_at_start(&self) -> bool {
        self.matched == 0 && self.top.is_none()
    }

    /// Leaves out the first `count` of them.
    pub(crate) fn drop_unmatched(&mut self, nodes: &impl Nodes, count: usize) {
        if count > 0 {
            self.messages.drain(self.matched..self.matched + count);
            self.has_gap = true;
            self.follow(nodes);
        }
    }

    /// Finds the stored branch that displays the most of the messages.
    fn follow(&mut self, nodes: &impl Nodes) {
        let (tree, Some(start)) = (nodes.tree(), self.start) else { return };
        let mut pending: Vec<(Ix, usize)> = tree.siblings(start).iter().map(|&ix| (ix, 0)).collect();
        let mut digests = HashMap::<(usize, u32), Option<Shown>>::default();
        let mut best = None;
        while let Some((ix, from)) = pending.pop() {
            let shown = nodes.summary(ix).shown;
            let to = from + shown.count as usize;
            if *digests
                .entry((from, shown.count))
                .or_insert_with(|| self.messages.get(from..to).map(Shown::of))
                == Some(shown)
            {
                best = best.max(Some((to, tree.leaf() == Some(ix), ix == start, ix)));
                pending.extend(tree.children(ix).iter().map(|&child| (child, to)));
            }
        }
        if let Some((to, .., ix)) = best {
            (self.reached, self.matched) = (Some(ix), to);
        }
    }

    /// The marks of the added messages that are stored.
    pub(crate) fn marks(&self, nodes: &impl Nodes) -> Vec<Mark> {
        if self.has_gap {
            return Vec::new();
        }
        let mut path: Vec<Ix> =
            nodes.tree().ancestry(self.reached).take_while(|&ix| Some(ix) != self.top).collect();
        path.reverse();
        marks::along(nodes, self.above, &path, &self.messages).into_iter().skip(self.standing).collect()
    }
}

/// Fills in a report's references, which could otherwise make a small report enormous.
struct Expansion<'a, N> {
    nodes: &'a N,
    seals: &'a mut Seals,
    bytes: usize,
}

impl<N: Nodes> Expansion<'_, N> {
    fn messages(&mut self, report: &Report) -> Result<Vec<Message>> {
        let mut held = HashMap::<Mark, Vec<Json>>::default();
        let mut table = Vec::with_capacity(report.dependencies.len());
        for dependency in &report.dependencies {
            table.push(match *dependency {
                Dependency::New(ref value) => value.clone(),
                Dependency::Known(mark, position) => {
                    let own = match held.entry(mark) {
                        Occupied(own) => own.into_mut(),
                        Vacant(own) => own.insert(wire::dependencies(&self.known(mark)?)?),
                    };
                    own.get(position).ok_or_else(marks::unknown)?.clone()
                }
            });
        }
        let message = |entry: &Entry| match entry {
            Entry::Known(mark) => self.known(*mark),
            Entry::New(json) => Message::new(wire::swap_dependencies(json, &mut |position| {
                let value = position.as_i64().and_then(|at| table.get(usize::try_from(at).ok()?));
                let value = value
                    .ok_or_else(|| wire::invalid("a message's dependency must be a position in deps"))?;
                self.count(value).map(|()| value.clone())
            })?),
        };
        report.add.iter().map(message).collect()
    }

    fn known(&mut self, mark: Mark) -> Result<Message> {
        let mut messages = self.seals.open(self.nodes, mark)?;
        messages.iter().try_for_each(|message| self.count(message.json()))?;
        messages.pop().ok_or_else(marks::unknown)
    }

    fn count(&mut self, value: &Json) -> Result<()> {
        self.bytes += value.as_str().len();
        limits::check("the size of what a report refers to in bytes", self.bytes, limits::REPORT_BYTES)
    }
}

/// Stores the messages that no branch has yet, and makes their end active.
pub(crate) fn apply(nodes: &mut Draft<'_>, placed: &mut Placed) -> Result<()> {
    let mut at = placed.reached.map_or_else(|| lift_root(nodes), Ok)?;
    let opens = |message: &Message| message.has_role("user");
    for group in placed.messages[placed.matched..].chunk_by(|_, next| !opens(next)) {
        let input = group.first().filter(|first| opens(first));
        let messages = &group[usize::from(input.is_some())..];
        // A node that others follow, or that has failed, stays as it is.
        let tree = nodes.tree();
        let is_open = input.is_none()
            && placed.matched > 0
            && tree.parent(at).is_some()
            && tree.children(at).is_empty();
        if is_open && matches!(nodes.summary(at).progress.status, Status::Pending | Status::Ok) {
            messages.iter().try_for_each(|message| edit::add_message(nodes, at, message, false))?;
            if nodes.summary(at).progress.status == Status::Ok {
                edit::settle(nodes, at)?;
            }
        } else {
            let parent = Some(tree.id(at).clone());
            at = edit::append(
                nodes,
                &NewExchange {
                    parent,
                    input: input.cloned(),
                    messages: messages.to_vec(),
                    ..NewExchange::default()
                },
            )?;
        }
        if nodes.info().title == UNTITLED && TitleSource::stored(nodes.info()).is_none() {
            nodes.info_mut().title = title(input);
        }
    }
    if nodes.tree().leaf() != Some(at) {
        edit::set_active_leaf(nodes, at);
    }
    (placed.reached, placed.matched) = (Some(at), placed.messages.len());
    Ok(())
}

/// A provisional title, from the user's first words.
pub(crate) fn title(input: Option<&Message>) -> Text {
    let text = input.map(Message::text).unwrap_or_default();
    let words: String = text.split_whitespace().take(TITLE_CHARACTERS).collect::<Vec<_>>().join(" ");
    match words.chars().nth(TITLE_CHARACTERS) {
        _ if words.is_empty() => UNTITLED.into(),
        Some(_) => (words.chars().take(TITLE_CHARACTERS - 3).collect::<String>() + "...").into(),
        None => words.into(),
    }
}

/// Adds a new root that displays nothing, so that a branch can do without the old one's messages.
fn lift_root(draft: &mut Draft<'_>) -> Result<Ix> {
    let (id, old) = (upgrade::root_id(draft.tree()), draft.tree().roots().first().copied());
    let root = draft.tree_mut().push(id, None);
    old.into_iter().for_each(|old| draft.tree_mut().reparent(old, Some(root)));
    draft.tree_mut().select(root, old);
    draft.set_exchange(root, &Exchange::new(draft.info().created_at.clone(), Status::Ok, None)).map(|()| root)
}
