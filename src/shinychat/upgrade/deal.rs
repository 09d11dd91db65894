//! Deals turns and messages out to v1 nodes.

use super::derive;
use crate::{Json, Message, V1Node};

/// A node for each user's message, and one for each run of others.
pub(super) fn without_turns(messages: Vec<Message>) -> Vec<V1Node> {
    let runs = messages.chunk_by(|a, b| !a.has_role("user") && !b.has_role("user"));
    runs.map(|run| side(&[], run)).collect()
}

/// A node for each group of turns. The last `replies` of `shown` answer the last input, and `after` came
/// later with no turns of its own.
pub(super) fn with_turns(
    turns: &Json,
    mut shown: Vec<Message>,
    replies: usize,
    after: Vec<Message>,
) -> Vec<V1Node> {
    let turns: Vec<Json> = turns.elements().collect();
    let groups = groups(&turns);
    if groups.is_empty() {
        shown.extend(after);
        return without_turns(shown);
    }
    // From the end, so that editing a recent message goes back to the right context.
    let mut sides = Vec::with_capacity(groups.len());
    let mut own = shown.split_off(shown.len() - replies);
    let mut is_answered = !own.is_empty();
    own.extend(after);
    for (position, group) in groups.iter().enumerate().rev() {
        let from_user = group.first().is_some_and(is_question);
        let fits = shown.last().is_some_and(|last| last.has_role("user") == from_user);
        let taken =
            if position == 0 { shown.len() } else { usize::from(fits && (from_user || !is_answered)) };
        own.splice(..0, shown.split_off(shown.len() - taken));
        sides.push(side(group, &std::mem::take(&mut own)));
        is_answered = false;
    }
    sides.reverse();
    sides
}

/// The groups that shinychat makes: a question, or a whole reply with its tool calls. With a client that
/// it does not know, each turn stands alone.
fn groups(turns: &[Json]) -> Vec<&[Json]> {
    let is_known = turns.iter().all(|turn| derive::contents(turn).is_some() || turn.as_escaped().is_some());
    turns
        .chunk_by(|a, b| is_known && (derive::is_tool_results(b) || !(is_question(a) || is_question(b))))
        .collect()
}

fn is_question(turn: &Json) -> bool {
    match turn.as_escaped() {
        Some(from_r) => {
            from_r.raw().contains("ellmer::UserTurn") && !from_r.raw().contains("ellmer::ContentToolResult")
        }
        None => derive::shown_role(turn) == "user",
    }
}

fn side(turns: &[Json], messages: &[Message]) -> V1Node {
    let ui = (!messages.is_empty()).then(|| messages.iter().map(marked).collect());
    V1Node { turns: Json::array(turns), ui, extra: Vec::new() }
}

/// The message with the marks that make shinychat 0.7.2 show it as it is.
fn marked(message: &Message) -> Message {
    let json = message.without_nulls().json().with("version", Some(1.into()));
    Message::trusted(match message.attachments().is_empty() {
        true => json.with("attachments", None),
        false => json.with("attachment_content_stripped", Some(true.into())),
    })
}
