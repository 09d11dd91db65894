//! Plain messages are also the model's turns. This keeps the two in step.

use std::borrow::Cow;

use super::replacement::{Replacement, common_start};
use super::{NewExchange, PLAIN, TURNS, capture};
use crate::model::{Editable, Ix, Nodes};
use crate::{Json, Message, Result, StateEntry, fold};

/// Whether it is a message as a model takes it, and not one of shinychat's for display.
pub(crate) fn is_plain(message: &Message) -> bool {
    message.json().get("segments").is_none()
}

/// The message as a model takes it. Of one of shinychat's, that is its role and its words.
fn as_plain(message: &Message) -> Message {
    if is_plain(message) {
        return message.clone();
    }
    let role = message.json().get("role").unwrap_or_else(|| "assistant".into());
    let given =
        message.segments().first().filter(|_| message.may_be_plain()).and_then(|own| own.get("content"));
    let content = given.unwrap_or_else(|| message.text().as_str().into());
    Message::trusted(Json::object([("role", role), ("content", content)]))
}

/// Whether the model is told of the nearest messages at or above `at`, or else on the active branch, and they
/// are plain.
fn is_plain_at(nodes: &impl Nodes, at: Option<Ix>) -> Result<bool> {
    let tree = nodes.tree();
    let nearest =
        tree.ancestry(at).chain(tree.ancestry(tree.leaf())).find(|&ix| nodes.summary(ix).shown.count > 0);
    match nearest.filter(|&ix| nodes.summary(ix).entry(TURNS).is_some_and(|own| own.label.kind != "chatlas"))
    {
        Some(ix) => Ok(nodes.shown(ix)?.iter().any(is_plain)),
        None => Ok(false),
    }
}

fn fit(message: &mut Message) {
    if message.may_be_plain() {
        *message = as_plain(message);
    }
}

/// The messages for a node, with those that [may be plain](Message::or_plain) made so if the others are, or with
/// no others if the chat is.
pub(crate) fn fitted<'m>(nodes: &impl Nodes, at: Ix, messages: &'m [Message]) -> Result<Cow<'m, [Message]>> {
    let mut messages = Cow::Borrowed(messages);
    if needs_fitting(nodes, Some(at), messages.iter())? {
        messages.to_mut().iter_mut().for_each(fit);
    }
    Ok(messages)
}

/// The same for a new exchange, unless it brings its turns.
pub(crate) fn fitted_exchange<'e>(nodes: &impl Nodes, new: &'e NewExchange) -> Result<Cow<'e, NewExchange>> {
    let at = [&new.id, &new.parent].into_iter().find_map(|id| nodes.tree().find(id.as_deref()?));
    if new.turns.is_some() || !needs_fitting(nodes, at, new.input.iter().chain(&new.messages))? {
        return Ok(Cow::Borrowed(new));
    }
    let mut new = new.clone();
    new.input.iter_mut().chain(&mut new.messages).for_each(fit);
    Ok(Cow::Owned(new))
}

fn needs_fitting<'m>(
    nodes: &impl Nodes,
    at: Option<Ix>,
    all: impl Iterator<Item = &'m Message>,
) -> Result<bool> {
    let (texts, others): (Vec<&Message>, Vec<&Message>) = all.partition(|message| message.may_be_plain());
    match (texts.is_empty(), others.is_empty()) {
        (true, _) => Ok(false),
        (false, true) => is_plain_at(nodes, at),
        (false, false) => Ok(others.into_iter().any(is_plain)),
    }
}

/// The entry that makes these messages the turns of a node under `parent`, if they are plain and the turns
/// above are not chatlas's.
pub(super) fn own_turns(
    nodes: &impl Nodes,
    parent: Option<Ix>,
    shown: Vec<&Message>,
) -> Result<Option<StateEntry>> {
    if shown.is_empty() || shown.iter().any(|message| !is_plain(message)) {
        return Ok(None);
    }
    let above = capture::kind_at(nodes, parent);
    if above.is_some_and(|above| above.kind == "chatlas") {
        return Ok(None);
    }
    capture::added_turns(nodes, parent, &Json::array(shown), above.is_none().then(|| PLAIN.into()).as_ref())
        .map(Some)
}

/// Gives turns to the nodes at the end of a branch that have only shinychat's messages, so that a model which goes
/// on from there is told of them. They stay as they are if any other branch has turns that go on without them.
/// Returns false if there was nothing to do.
pub(super) fn supply_turns(nodes: &mut impl Editable, last: Option<Ix>) -> Result<bool> {
    let has_none = |ix: Ix| nodes.summary(ix).entry(TURNS).is_none();
    let mut untold: Vec<Ix> = nodes.tree().ancestry(last).take_while(|&ix| has_none(ix)).collect();
    untold.retain(|&ix| nodes.summary(ix).shown.count > 0);
    let Some(&first) = untold.last() else { return Ok(false) };
    if !fold::dependants(nodes, first, TURNS, has_none)?.is_empty() {
        return Ok(false);
    }
    for ix in untold.into_iter().rev() {
        let shown = nodes.shown(ix)?;
        let said: Vec<Message> = shown.iter().map(as_plain).collect();
        if said != shown
            && let Some(own) = own_turns(nodes, nodes.tree().parent(ix), said.iter().collect())?
        {
            nodes.set_entry(ix, &StateEntry::TURNS.into(), Some(&own))?;
        }
    }
    Ok(true)
}

/// The node's entry for turns, if those are its messages.
fn mirror(nodes: &impl Nodes, ix: Ix) -> Result<Option<StateEntry>> {
    let summary = nodes.summary(ix);
    if summary.entry(TURNS).is_none_or(|own| own.payload.bytes != summary.shown_bytes) {
        return Ok(None);
    }
    let shown = Json::array(nodes.shown(ix)?);
    Ok(nodes.entry(ix, TURNS)?.filter(|own| own.data == shown))
}

/// Whether the node's turns are its messages, or it has neither yet.
pub(super) fn is_own_turns(nodes: &impl Nodes, ix: Ix) -> Result<bool> {
    Ok(is_blank(nodes, ix) || mirror(nodes, ix)?.is_some())
}

pub(super) fn is_blank(nodes: &impl Nodes, ix: Ix) -> bool {
    nodes.summary(ix).entry(TURNS).is_none() && nodes.summary(ix).shown.count == 0
}

/// Adds messages at the end of a node. Plain ones extend its turns, if those are its messages.
pub(crate) fn push_messages(nodes: &mut impl Editable, ix: Ix, messages: &[Message]) -> Result<()> {
    let own = if messages.iter().all(is_plain) { mirror(nodes, ix)? } else { None };
    messages.iter().try_for_each(|message| nodes.push_message(ix, message))?;
    let Some(own) = own else { return Ok(()) };
    let added = Json::array(messages);
    let comma = if own.data.inside().is_empty() || messages.is_empty() { "" } else { "," };
    let data = Json::trusted(["[", own.data.inside(), comma, added.inside(), "]"].concat());
    nodes.set_entry(ix, &StateEntry::TURNS.into(), Some(&StateEntry { data, ..own }))
}

/// Replaces a node's messages after its input. In its turns and in the snapshots below it, the new take the places
/// of the old.
pub(crate) fn set_messages(nodes: &mut impl Editable, ix: Ix, messages: &[Message]) -> Result<()> {
    let Some(own) = turns_of_messages(nodes, ix)? else { return nodes.set_messages(ix, messages) };
    let old = nodes.shown(ix)?;
    nodes.set_messages(ix, messages)?;
    let input = &old[..usize::from(nodes.summary(ix).has_input)];
    let data = following(&own, &old, &[input, messages].concat());
    if !nodes.tree().children(ix).is_empty() {
        let replacement = Replacement::new(nodes, ix, &own.data, &data)?;
        for (below, snapshot) in replacement.in_snapshots_below(nodes, ix)? {
            nodes.set_entry(below, &StateEntry::TURNS.into(), Some(&snapshot))?;
        }
    }
    nodes.set_entry(ix, &StateEntry::TURNS.into(), Some(&StateEntry { data, ..own }))
}

/// The node's entry for turns, if it is of a kind that follows its messages.
pub(crate) fn turns_of_messages(nodes: &impl Nodes, ix: Ix) -> Result<Option<StateEntry>> {
    if nodes.summary(ix).entry(TURNS).is_none_or(|own| own.label.kind == "chatlas") {
        return Ok(None);
    }
    Ok(nodes.entry(ix, TURNS)?.filter(|own| own.data.is_array()))
}

/// What a node's turns become when it shows `new` in place of `old`.
pub(crate) fn following(own: &StateEntry, old: &[Message], new: &[Message]) -> Json {
    let kept = common_start(old, new);
    let added = new[kept..].iter().map(|message| as_plain(message).json().clone());
    if own.data == Json::array(old) {
        Json::array(old[..kept].iter().map(|message| message.json().clone()).chain(added))
    } else if own.data == Json::array(new) {
        own.data.clone()
    } else {
        replaced(own, &old[kept..], added.collect())
    }
}

/// The turns, with each that stands for a removed message replaced by the added one at that message's place. The
/// last takes all that are left.
fn replaced(own: &StateEntry, removed: &[Message], mut added: Vec<Json>) -> Json {
    let mut turns: Vec<Json> = own.data.elements().collect();
    let mut end = turns.len();
    for (place, message) in removed.iter().enumerate().rev() {
        // An import's turns leave out what only a person should see, such as reasoning.
        let text = if own.kind == PLAIN { message.text() } else { String::new() };
        let says_it = |turn: &Json| {
            !text.is_empty()
                && Message::new(turn.clone())
                    .is_ok_and(|turn| turn.role() == message.role() && turn.text() == text)
        };
        let successors = added.split_off(place.min(added.len()));
        if let Some(at) = turns[..end].iter().rposition(|turn| turn == message.json() || says_it(turn)) {
            turns.splice(at..=at, successors);
            end = at;
        }
    }
    Json::array(turns)
}
