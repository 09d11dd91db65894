//! JSON Lines for training jobs, in OpenAI's chat shape.

use crate::formats::TOOLS;
use crate::formats::plain::Plain;
use crate::model::part::{self, Fields, Part, Speaker};
use crate::{Json, Message, NodeRef, Record, Result, StateEntry, Status, Text};

/// The active branch up to its last whole reply: `messages`, and `tools` if the source had them.
pub(super) fn openai(record: &Record) -> Result<String> {
    let Some(end) = record.path(None)?.into_iter().rfind(|&node| is_answered(node)) else {
        return Ok(String::new());
    };
    let mut messages = context(record, end)?;
    let is_assistants = |message: &Json| message.get("role") == Some("assistant".into());
    let Some(last) = messages.iter().rposition(is_assistants) else { return Ok(String::new()) };
    messages.truncate(last + 1);
    Ok(line(record, [("messages", Json::array(messages))]))
}

/// A line for each reply that was passed over for another to the same input: `prompt`, `chosen` and `rejected`.
pub(super) fn preferences(record: &Record) -> Result<String> {
    let (mut out, is_active) = (String::new(), super::outline::active(record));
    for parent in record.nodes().filter(|node| node.children().len() > 1) {
        let mut replies: Vec<_> = parent.children().filter(|&child| is_answered(child)).collect();
        replies.retain(|reply| reply.input.is_some());
        let input = |node: &NodeRef<'_>| {
            (
                system_prompt(*node).map(|own| own.escaped().to_owned()),
                node.input.as_ref().map(Message::identity),
            )
        };
        replies.sort_by_cached_key(input);
        for versions in replies.chunk_by(|one, next| input(one) == input(next)).filter(|all| all.len() > 1) {
            let Some(chosen) = choice(versions, &is_active) else { continue };
            let reply = |node: NodeRef<'_>| {
                Json::array(as_chat(node.messages.iter().map(|own| own.json().clone()).collect()))
            };
            let mut prompt = with_prompt(chosen, turns(record, parent)?);
            prompt.extend(as_chat(chosen.input.iter().map(|input| input.json().clone()).collect()));
            let (prompt, best) = (Json::array(prompt), reply(chosen));
            let is_usable = |rejected: &Json| {
                *rejected != best && ![rejected, &best].iter().any(|one| one.inside().is_empty())
            };
            for rejected in versions.iter().copied().map(reply).filter(is_usable) {
                out += &line(
                    record,
                    [("prompt", prompt.clone()), ("chosen", best.clone()), ("rejected", rejected)],
                );
            }
        }
    }
    Ok(out)
}

fn is_answered(node: NodeRef<'_>) -> bool {
    node.status == Status::Ok && !node.messages.is_empty()
}

/// The version on the active branch, or else the only one that the user went on from, or else the one last viewed.
fn choice<'a>(versions: &[NodeRef<'a>], is_active: &[bool]) -> Option<NodeRef<'a>> {
    let only = |test: &dyn Fn(NodeRef<'_>) -> bool| {
        let mut passing = versions.iter().copied().filter(|&node| test(node));
        passing.next().filter(|_| passing.next().is_none())
    };
    only(&|node| is_active[node.position()]).or_else(|| only(&|node| node.children().len() > 0)).or_else(
        || {
            only(&|node| {
                node.parent().and_then(NodeRef::selected_child).is_some_and(|own| own.id() == node.id())
            })
        },
    )
}

/// The system prompt and the messages up to the end of a node.
fn context(record: &Record, node: NodeRef<'_>) -> Result<Vec<Json>> {
    Ok(with_prompt(node, turns(record, node)?))
}

/// What the model had. Where that was not kept up, or only its framework can read it, what was displayed.
fn turns(record: &Record, node: NodeRef<'_>) -> Result<Vec<Json>> {
    let turns: Vec<Json> = record.turns(Some(node.id())).iter().flat_map(Json::elements).collect();
    let is_readable = |turn: &Json| Fields::of(turn).first(&["role", "type"]).is_some();
    let is_current = node.entry(StateEntry::TURNS).is_some() || node.displayed().next().is_none();
    if is_current && !turns.is_empty() && turns.iter().all(is_readable) {
        return Ok(as_chat(turns));
    }
    let displayed = record.path(Some(node.id()))?.into_iter().flat_map(|node| node.content().displayed());
    Ok(as_chat(displayed.map(|message| message.json().clone()).collect()))
}

fn system_prompt(node: NodeRef<'_>) -> Option<Text> {
    let mut above = std::iter::successors(Some(node), |node| node.parent());
    let prompt = above.find_map(|node| node.content().entry(StateEntry::SYSTEM_PROMPT)?.data.as_text());
    prompt.filter(|prompt| !prompt.escaped().is_empty())
}

fn with_prompt(node: NodeRef<'_>, mut messages: Vec<Json>) -> Vec<Json> {
    if let Some(prompt) = system_prompt(node) {
        let message = Json::object([("role", "system".into()), ("content", (&prompt).into())]);
        if messages.first().is_none_or(|first| !first.equivalent(&message)) {
            messages.insert(0, message);
        }
    }
    messages
}

/// Messages that have the shape already stay as given.
fn as_chat(messages: Vec<Json>) -> Vec<Json> {
    if messages.iter().all(is_chat) {
        return messages;
    }
    let (mut plain, mut waiting) = (Plain::new(""), Vec::new());
    for message in &messages {
        let parts = part::parts(message);
        // Some APIs give each of several calls a message of its own, where this shape has them in one.
        let goes_on = matches!(parts[..], [Part::Call { .. }]) && message.get("role").is_none();
        match waiting.last_mut() {
            Some((Speaker::Assistant, last)) if goes_on => Vec::extend(last, parts),
            _ => waiting.push((Speaker::of(message, &parts), parts)),
        }
    }
    waiting.iter().for_each(|(speaker, parts)| plain.add(*speaker, parts));
    plain.turns
}

fn is_chat(message: &Json) -> bool {
    const KEYS: [&str; 8] =
        ["role", "content", "name", "tool_calls", "tool_call_id", "function_call", "refusal", "weight"];
    let fields = Fields::of(message);
    // In this shape, a block has its content under the name of its type.
    let is_block = |block: Json| {
        let block = Fields::of(&block);
        let kind = block.string(&["type"]);
        ["text", "image_url", "input_audio", "file", "refusal"].contains(&kind.as_str())
            && block.get(&kind).is_some()
    };
    ["system", "developer", "user", "assistant", "tool", "function"]
        .contains(&fields.string(&["role"]).as_str())
        && message.members().all(|(key, _)| KEYS.contains(&key.raw()))
        && fields.list("content").all(is_block)
        && fields.list("tool_calls").all(|call| call.get("function").is_some())
}

fn line<const N: usize>(record: &Record, members: [(&str, Json); N]) -> String {
    let extra = record.roots().into_iter().flat_map(|root| &root.content().extra);
    let tools = extra.filter(|(key, _)| key == TOOLS).map(|(_, tools)| ("tools", tools.clone()));
    Json::object(members.into_iter().chain(tools)).to_portable().into_owned() + "\n"
}
