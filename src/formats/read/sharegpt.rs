//! ShareGPT's format: `conversations` of `from` and `value`, in order.

use super::chat::{Chat, Post};
use super::openai;
use crate::Json;
use crate::model::part::{self, Fields, Part, Speaker, spelled};

pub(super) fn read(fields: &Fields<'_>) -> Option<Chat> {
    let turns = fields.first(&["conversations", "conversation", "items"]).filter(|turns| turns.is_array())?;
    let posts = turns.elements().map(|turn| Some((post(&turn)?, turn))).collect::<Option<Vec<_>>>()?;
    if posts.is_empty() && fields.get("conversations").is_none() {
        return None;
    }
    let tools = fields.get("tools").and_then(|tools| openai::functions(&inner_json(tools)?));
    let mut chat = Chat { tools, ..openai::opening(fields, "sharegpt") };
    chat.chain(posts);
    Some(chat)
}

fn post(json: &Json) -> Option<Post> {
    let turn = Fields::of(json);
    let from = turn.string(&["from", "role"]).to_lowercase();
    let is_tools = matches!(from.as_str(), "function_call" | "observation");
    if turn.get("from").is_none() && !is_tools && json.get("content").is_some() {
        return (!from.is_empty()).then(|| openai::post(json));
    }
    let value = ["value", "content", "text"]
        .into_iter()
        .find_map(|key| json.get(key))
        .filter(|_| !from.is_empty())?;
    let (mut parts, text) = (Vec::new(), || if value.is_null() { String::new() } else { spelled(&value) });
    let speaker = if from == "observation" { Speaker::Tool } else { Speaker::named(&from) };
    match inner_json(&value)
        .filter(|calls| from == "function_call" && (calls.is_object() || calls.is_array()))
    {
        Some(calls) if calls.is_array() => parts.extend(calls.elements().map(|one| call(&one))),
        Some(one) => parts.push(call(&one)),
        None if speaker == Speaker::Tool => {
            parts.push(Part::Result { id: String::new(), name: String::new(), text: text() })
        }
        None => part::blocks(&value, &mut parts),
    }
    Some(Post::new(speaker, parts))
}

fn call(json: &Json) -> Part {
    let call = Fields::of(json);
    let arguments = call.first(&["arguments", "parameters"]).or(call.get("name").is_none().then_some(json));
    Part::call(String::new(), call.string(&["name"]), arguments.map(spelled).unwrap_or_default())
}

/// JSON that may be wrapped in a string.
fn inner_json(value: &Json) -> Option<Json> {
    Json::parse(&spelled(value)).ok()
}
