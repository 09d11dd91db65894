//! Open WebUI's export: a `chat`, alone or with its owner and dates around it, whose `history` has the tree.

use super::chat::{Chat, Post, id, ids, owner, time};
use crate::model::part::{self, Fields, File, Part, Speaker, spelled};
use crate::{Json, Status};

pub(super) fn read(outer: &Fields<'_>) -> Option<Chat> {
    let wrapped = outer.get("chat").filter(|chat| chat.is_object()).map(Fields::of);
    let inner = wrapped.as_ref().unwrap_or(outer);
    let history = inner.object("history");
    let (tree, branch) = (history.get("messages"), inner.get("messages").filter(|list| list.is_array()));
    tree.or(branch.filter(|_| wrapped.is_some() || inner.get("models").is_some()))?;
    let mut chat = Chat {
        id: Some(id(outer, &["id"])).filter(|id| !id.is_empty()).unwrap_or_else(|| id(inner, &["id"])),
        title: outer.get("title").or(inner.get("title")).and_then(Json::as_text),
        created_at: time(outer, &["created_at"]).or(time(inner, &["timestamp"])),
        updated_at: time(outer, &["updated_at"]),
        owner: owner(outer, "user_id"),
        model: inner.list("models").next(),
        system_prompt: inner.object("params").string(&["system"]),
        leaf: id(&history, &["currentId", "current_id"]),
        ..Chat::from_source("open-webui")
    };
    if chat.system_prompt.is_empty() {
        chat.system_prompt = inner.string(&["system"]);
    }
    for (key, message) in tree.into_iter().flat_map(Json::members).filter(|(_, message)| message.is_object())
    {
        chat.posts.push(Post { id: key.to_string_lossy().into_owned(), ..post(&message) });
    }
    if chat.posts.is_empty() {
        let list = tree.filter(|list| !list.inside().is_empty()).or(branch);
        chat.posts.extend(list.into_iter().flat_map(Json::elements).map(|message| post(&message)));
        if chat.posts.iter().all(|post| post.parent.is_empty()) {
            chat.link_in_order();
        }
    }
    let meta = outer.object("meta");
    let tags = meta.list("tags").chain(inner.list("tags")).map(|tag| tag.get("name").unwrap_or(tag));
    let mut seen = foldhash::HashSet::default();
    let files = inner.list("files").filter_map(|file| file.get("name"));
    chat.metadata.extend([
        ("pinned", outer.is_true("pinned").then(|| true.into())),
        ("archived", outer.is_true("archived").then(|| true.into())),
        ("folder", outer.get("folder_id").cloned()),
        ("tags", Some(Json::array(tags.filter(|tag| seen.insert(tag.to_string()))))),
        ("files", Some(Json::array(files))),
    ]);
    Some(chat)
}

fn post(json: &Json) -> Post {
    let message = Fields::of(json);
    let speaker = Speaker::named(&message.string(&["role"]));
    // `output` has the same as `content`, without the markup.
    let mut parts: Vec<Part> = message.list("output").flat_map(|item| part::parts(&item)).collect();
    let has_output = !parts.is_empty();
    if !parts.iter().any(|part| matches!(part, Part::Text(_))) {
        let mut content = Vec::new();
        match message.get("content") {
            Some(text) if speaker == Speaker::Assistant && !text.is_array() => {
                details(&spelled(text), &mut content)
            }
            other => other.into_iter().for_each(|other| part::blocks(other, &mut content)),
        }
        parts.extend(content.into_iter().filter(|part| !has_output || matches!(part, Part::Text(_))));
    }
    parts.extend(message.list("files").map(|file| attachment(&Fields::of(&file))));
    let status =
        match (message.get("error").filter(|error| error.as_bool() != Some(false)), message.get("done")) {
            (Some(_), _) => Status::Error,
            (None, Some(done)) if done.as_bool() == Some(false) => Status::Cancelled,
            _ => Status::Ok,
        };
    let usage = message.first(&["usage", "info"]).map(Fields::of).unwrap_or_default();
    Post {
        id: id(&message, &["id"]),
        parent: id(&message, &["parentId"]),
        children: ids(&message, "childrenIds"),
        status,
        time: time(&message, &["timestamp"]),
        model: message.get("model").cloned(),
        tokens: usage.first(&["completion_tokens", "output_tokens", "eval_count"]).cloned(),
        sources: message.first(&["sources", "citations"]).cloned(),
        ..Post::new(speaker, parts)
    }
}

fn attachment(file: &Fields<'_>) -> Part {
    let stored = file.object("file");
    Part::File(File {
        name: file.string(&["name", "filename"]),
        mime: file.string(&["content_type"]),
        url: file.get("url").cloned(),
        text: stored.object("data").string(&["content"]),
    })
}

/// Reasoning and tools are `<details>` elements in a reply's Markdown.
fn details(mut text: &str, parts: &mut Vec<Part>) {
    const END: &str = "</details>";
    let opening = |text: &str| {
        let starts = text.match_indices("<details type=\"").map(|(at, tag)| (at, &text[at + tag.len()..]));
        starts
            .filter(|(_, kind)| kind.starts_with("reasoning\"") || kind.starts_with("tool_calls\""))
            .map(|(at, _)| at)
            .next()
    };
    let mut has_any = false;
    while let Some((start, len)) = opening(text).and_then(|start| Some((start, text[start..].find(END)?))) {
        let element = &text[start..start + len];
        let attribute = |name| crate::model::html::attribute(element, name);
        let body = element.split_once("</summary>").or(element.split_once('>')).map_or("", |(_, body)| body);
        let body = crate::model::html::text(body);
        parts.push(Part::Text(text[..start].trim().to_owned()));
        if attribute("type") == "reasoning" {
            let lines = body.lines().map(|line| line.trim_start_matches('>').trim_start());
            parts.push(Part::Reasoning(lines.collect::<Vec<_>>().join("\n")));
        } else {
            // The arguments and the result are JSON, often a string of more JSON.
            let value = |text: String| Json::parse(&text).map_or(text, |json| spelled(&json));
            let (id, name) = (attribute("id"), attribute("name"));
            parts.push(Part::call(id.clone(), name.clone(), value(attribute("arguments"))));
            let result = Some(attribute("result")).filter(|result| !result.is_empty()).unwrap_or(body);
            parts.push(Part::Result { id, name, text: value(result) });
        }
        (text, has_any) = (&text[start + len + END.len()..], true);
    }
    parts.push(Part::Text(if has_any { text.trim() } else { text }.to_owned()));
    parts.retain(Part::says_something);
}
