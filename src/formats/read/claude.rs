//! Claude.ai's export: `chat_messages` of all branches in one list, with blocks in their `content`.

use super::chat::{Chat, Post, id, owner, time};
use crate::Json;
use crate::model::part::{self, Fields, File, Part, Speaker};

pub(super) fn read(fields: &Fields<'_>) -> Option<Chat> {
    let messages = fields.get("chat_messages").filter(|messages| messages.is_array())?;
    let mut chat = Chat {
        posts: messages
            .elements()
            .filter(Json::is_object)
            .map(|message| post(&Fields::of(&message)))
            .collect(),
        id: id(fields, &["uuid", "id"]),
        title: fields.first(&["name", "title"]).and_then(Json::as_text),
        created_at: time(fields, &["created_at"]),
        updated_at: time(fields, &["updated_at"]),
        owner: owner(&fields.object("account"), "uuid"),
        model: fields.get("model").cloned(),
        leaf: id(fields, &["current_leaf_message_uuid"]),
        ..Chat::from_source("claude")
    };
    // Older exports have no parents, only order.
    if chat.posts.iter().all(|post| post.parent.is_empty()) {
        chat.link_in_order();
    }
    chat.metadata.extend([
        ("pinned", fields.is_true("is_starred").then(|| true.into())),
        ("folder", fields.get("project_uuid").cloned()),
        ("summary", fields.get("summary").cloned()),
    ]);
    Some(chat)
}

fn post(message: &Fields<'_>) -> Post {
    let mut parts = Vec::new();
    message.get("content").into_iter().for_each(|content| part::blocks(content, &mut parts));
    parts.retain(Part::says_something);
    // Beside blocks, `text` repeats them, with the thinking and the tools mixed in.
    if parts.iter().all(|part| matches!(part, Part::Other(_) | Part::File(_))) {
        parts.insert(0, Part::Text(message.string(&["text"])));
    }
    let files = message.first(&["files", "files_v2"]).into_iter().flat_map(Json::elements);
    parts.extend(message.list("attachments").chain(files).map(|file| {
        let file = Fields::of(&file);
        let [name, mime, text] =
            ["file_name", "file_type", "extracted_content"].map(|key| file.string(&[key]));
        Part::File(File { name, mime, text, url: None })
    }));
    let citations: Vec<Json> = message.list("content").filter_map(|block| block.get("citations")).collect();
    Post {
        id: id(message, &["uuid", "id"]),
        parent: id(message, &["parent_message_uuid"]),
        time: time(message, &["created_at"]),
        model: message.get("model").cloned(),
        sources: Some(Json::array(citations.iter().flat_map(Json::elements))),
        ..Post::new(Speaker::named(&message.string(&["sender", "role"])), parts)
    }
}
