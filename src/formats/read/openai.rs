//! OpenAI's chat format: `messages` in order, which are plain already and are kept as given.

use super::chat::{Chat, Post, id, time};
use crate::Json;
use crate::model::part::{self, Fields, Speaker};

pub(super) fn read(fields: &Fields<'_>) -> Option<Chat> {
    let messages = fields.get("messages").filter(|messages| messages.is_array())?;
    let is_plain = |message: &Json| {
        let message = Fields::of(message);
        let has_content =
            || message.first(&["content", "contents", "segments", "tool_calls", "function_call", "refusal"]);
        // With a role alone, its words would be under some key that is not known.
        message.get("role").map_or(message.get("type").is_some(), |_| has_content().is_some())
    };
    let is_blank = |message: &Json| message.get("role").is_some() && message.get("content").is_some();
    if !messages.elements().all(|message| is_plain(&message) || is_blank(&message)) {
        return None;
    }
    let mut chat = Chat {
        tools: fields.get("tools").cloned().or_else(|| functions(fields.get("functions")?)),
        ..opening(fields, "openai")
    };
    chat.chain(messages.elements().map(|message| (post(&message), message)));
    Some(chat)
}

/// What a line of a data set may say of itself.
pub(super) fn opening(fields: &Fields<'_>, source: &str) -> Chat {
    Chat {
        id: id(fields, &["id", "conversation_id"]),
        title: fields.get("title").and_then(Json::as_text),
        created_at: time(fields, &["created_at", "createdAt", "timestamp"]),
        updated_at: time(fields, &["updated_at", "updatedAt"]),
        model: fields.get("model").cloned(),
        system_prompt: fields.string(&["system"]),
        ..Chat::from_source(source)
    }
}

pub(super) fn post(message: &Json) -> Post {
    let parts = part::parts(message);
    Post {
        plain: Some(message.clone()),
        time: time(&Fields::of(message), &["created_at", "timestamp"]),
        ..Post::new(Speaker::of(message, &parts), parts)
    }
}

/// A list of functions, as the tools that they now are.
pub(super) fn functions(list: &Json) -> Option<Json> {
    let tool = |one: Json| match one.get("function") {
        Some(_) => one,
        None => Json::object([("type", "function".into()), ("function", one)]),
    };
    list.is_array().then(|| Json::array(list.elements().map(tool)))
}
