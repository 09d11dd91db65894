//! LibreChat's export: one conversation, whose messages are a flat list or nest through `children`.

use super::chat::{Chat, Post, id, owner, time};
use crate::json::scan;
use crate::model::part::{self, Fields, File, Part, Speaker, spelled};
use crate::{Json, Status};

pub(super) fn read(fields: &Fields<'_>) -> Option<Chat> {
    fields.get("conversationId")?;
    let lists = ["messagesTree", "messages"].into_iter().filter_map(|key| fields.get(key));
    let messages = flatten(lists.filter(|list| list.is_array()).max_by_key(|list| list.as_str().len())?);
    let options = fields.object("options");
    let mut chat = Chat {
        id: id(fields, &["conversationId"]),
        title: fields.get("title").and_then(Json::as_text),
        created_at: time(fields, &["createdAt"]).or(time(&options, &["createdAt"])),
        updated_at: time(fields, &["updatedAt"]).or(time(&options, &["updatedAt"])),
        owner: messages.iter().find_map(|(message, _)| owner(message, "user")),
        model: options.get("model").cloned(),
        system_prompt: options.string(&["promptPrefix", "system", "instructions"]),
        ..Chat::from_source("librechat")
    };
    for (at, (message, enclosing)) in messages.iter().enumerate() {
        let mut post = post(message);
        post.id = if post.id.is_empty() { format!("m{at}") } else { post.id };
        post.parent = enclosing.map_or(post.parent, |parent| chat.posts[parent].id.clone());
        chat.posts.push(post);
    }
    if chat.posts.iter().all(|post| post.parent.is_empty()) && !fields.is_true("recursive") {
        chat.link_in_order();
    }
    chat.metadata.extend([
        ("archived", options.is_true("isArchived").then(|| true.into())),
        ("tags", fields.get("tags").or(options.get("tags")).cloned()),
    ]);
    Some(chat)
}

/// Each message, with the position of the one that it is nested in. It passes over the text once, where reading
/// level by level would pass over the rest of the chat for each message.
fn flatten(list: &Json) -> Vec<(Fields<'_>, Option<usize>)> {
    let (text, bytes) = (list.as_str(), list.as_str().as_bytes());
    let (mut messages, mut open, mut at) = (Vec::<(Vec<_>, _)>::new(), Vec::new(), 0);
    while let Some(byte) = bytes.get(at) {
        at = match (byte, scan::key(text, at).zip(open.last().copied())) {
            (_, Some((("children", start), _))) if bytes.get(start) == Some(&b'[') => start + 1,
            (_, Some(((key, start), message))) => {
                let (end, (members, _)) = (scan::value_end(bytes, start), &mut messages[message]);
                Vec::push(members, (key, list.slice(start..end)));
                end
            }
            (b'"', None) => scan::string_end(bytes, at),
            (b'{', None) => {
                messages.push((Vec::new(), open.last().copied()));
                open.push(messages.len() - 1);
                at + 1
            }
            (other, None) => {
                open.pop_if(|_| *other == b'}');
                at + 1
            }
        };
    }
    messages.into_iter().map(|(members, parent)| (members.into_iter().collect(), parent)).collect()
}

fn post(message: &Fields<'_>) -> Post {
    let mut parts = Vec::new();
    message.list("content").for_each(|block| read_block(&block, &mut parts));
    parts.retain(Part::says_something);
    if parts.is_empty() {
        parts.push(Part::Text(message.string(&["text", "content"])));
    }
    parts.extend(message.list("files").chain(message.list("attachments")).map(|json| {
        let file = Fields::of(&json);
        let [name, mime, text] = ["filename", "type", "text"].map(|key| file.string(&[key]));
        if name.is_empty() { Part::Other(json) } else { Part::File(File { name, mime, text, url: None }) }
    }));
    // The sender is only a name to display.
    let is_user = message.get("isCreatedByUser").and_then(Json::as_bool);
    let is_user = is_user.unwrap_or_else(|| message.string(&["sender", "role"]).eq_ignore_ascii_case("user"));
    Post {
        id: id(message, &["messageId", "id"]),
        parent: id(message, &["parentMessageId"]),
        status: match (message.is_true("error"), message.is_true("unfinished")) {
            (true, _) => Status::Error,
            (_, true) => Status::Cancelled,
            _ => Status::Ok,
        },
        time: time(message, &["createdAt"]),
        model: message.get("model").cloned(),
        tokens: message.get("tokenCount").cloned(),
        ..Post::new(if is_user { Speaker::User } else { Speaker::Assistant }, parts)
    }
}

/// A block has its content under the name of its type. Text is a string, or an object with a `value`.
fn read_block(json: &Json, parts: &mut Vec<Part>) {
    let block = Fields::of(json);
    let kind = block.string(&["type"]);
    let text = |key| {
        block.get(key).map(|text| spelled(&text.get("value").unwrap_or(text.clone()))).unwrap_or_default()
    };
    match kind.as_str() {
        "text" => parts.push(Part::Text(text("text"))),
        "error" => parts.push(Part::Text(part::paragraphs([text("error"), text("text")]))),
        "think" => parts.push(Part::Reasoning(text("think"))),
        "tool_call" => {
            let outer = block.object("tool_call");
            let function = outer.get("function").map(Fields::of);
            let call = function.as_ref().unwrap_or(&outer);
            let (id, name) = (outer.string(&["id"]), call.string(&["name", "type"]));
            let arguments = call.first(&["args", "arguments", "code_interpreter"]).map(spelled);
            parts.push(Part::call(id.clone(), name.clone(), arguments.unwrap_or_default()));
            parts.extend(call.get("output").map(|output| Part::Result { id, name, text: spelled(output) }));
        }
        _ => part::block(json, parts),
    }
}
