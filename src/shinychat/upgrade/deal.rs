//! Deals turns and messages out to v1 nodes.

use super::derive;
use crate::{Json, Message, V1Node};

/// A node for each user's message, and one for each run of others.
pub(super) fn without_turns(messages: Vec<Message>) -> Vec<V1Node> {
    let runs = messages.chunk_by(|a, b| !a.has_role("user") && !b.has_role("user"));
    runs.map(|run| side(&[], run)).collect()
}

/// A node for each group of turns. `after` was shown later, with no turns of its own.
pub(super) fn with_turns(turns: &Json, mut shown: Vec<Message>, mut after: Vec<Message>) -> Vec<V1Node> {
    let turns: Vec<Json> = turns.elements().collect();
    let groups = groups(&turns);
    if groups.is_empty() {
        shown.extend(after);
        return without_turns(shown);
    }
    // From the end, so that editing a recent message goes back to the right context.
    let mut sides = Vec::with_capacity(groups.len());
    let asks = |group: &[Json]| group.first().is_some_and(is_question);
    let is_user = |message: &Message| message.has_role("user");
    let mut spare_questions = shown.iter().filter(|own| is_user(own)).count() as isize
        - groups.iter().filter(|group| asks(group)).count() as isize;
    for (position, group) in groups.iter().enumerate().rev() {
        let start_of_run = |end: usize, from_user: bool| {
            shown[..end].iter().rposition(|own| is_user(own) != from_user).map_or(0, |at| at + 1)
        };
        let mut end = shown.len();
        let start = if position == 0 {
            0
        } else if asks(group) {
            // A reply that has no turns goes with its question.
            if spare_questions >= 0 || sides.is_empty() {
                end = start_of_run(end, false);
            }
            end - usize::from(shown[..end].last().is_some_and(is_user))
        } else {
            // Questions that have no turns go with the reply before them.
            if (end - start_of_run(end, true)) as isize <= spare_questions {
                end = start_of_run(end, true);
            }
            // Where each turn stands alone, the reply's earlier ones need a message too.
            let run = start_of_run(end, false);
            let earlier = groups[..position].iter().rev().take(end - run).take_while(|own| !asks(own));
            (run + earlier.count()).min(end.saturating_sub(1)).max(run)
        };
        let mut own = shown.split_off(start);
        spare_questions += isize::from(asks(group)) - own.iter().filter(|own| is_user(own)).count() as isize;
        own.append(&mut after);
        sides.push(side(group, &own));
    }
    sides.reverse();
    sides
}

/// How many questions and whole replies these turns make.
pub(super) fn count_in_turns(turns: &Json) -> usize {
    count(turns.elements().filter(|turn| derive::shown_role(turn) != "system").map(|turn| is_question(&turn)))
}

/// How many questions and whole replies these messages make.
pub(super) fn count_in_messages<'a>(messages: impl Iterator<Item = &'a Message>) -> usize {
    count(messages.map(|message| message.has_role("user")))
}

fn count(are_questions: impl Iterator<Item = bool>) -> usize {
    let mut follows_question = true;
    are_questions.filter(|&asks| std::mem::replace(&mut follows_question, asks) || asks).count()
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
