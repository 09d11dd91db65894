//! ChatGPT's export: a `mapping` of nodes, each with a parent and perhaps a message.

use base64_simd::STANDARD as BASE64;

use super::Bundle;
use super::chat::{Chat, Post, id, ids, time};
use crate::json::{Escaped, Reader};
use crate::model::part::{Fields, File, Part, Speaker, paragraphs, spelled};
use crate::{Json, Status, limits};

pub(super) fn read(fields: &Fields<'_>, bundle: &Bundle) -> Option<Chat> {
    let mapping = fields.get("mapping").filter(|mapping| mapping.is_object())?;
    let mut uploads = Uploads { bundle, room: limits::NODE_BYTES, repairs: Vec::new() };
    let (mut posts, mut has_nodes) = (Vec::new(), mapping.as_str() == "{}");
    // Nearly all of an export is in the mapping, so it is read in one pass down to each message's own fields.
    each_member(&mut Reader::new(mapping), |reader, key| {
        let (mut node, mut message) = (Vec::new(), Vec::new());
        each_member(reader, |reader, key| match key.raw() {
            "message" => each_member(reader, |reader, key| message.push((key.raw(), reader.value()))),
            other => node.push((other, reader.value())),
        });
        has_nodes |= !message.is_empty() || node.iter().any(|(key, _)| matches!(*key, "parent" | "children"));
        let (node, post) = (Fields::from_iter(node), post(&Fields::from_iter(message), &mut uploads));
        let (parent, children) = (id(&node, &["parent"]), ids(&node, "children"));
        posts.push(Post { id: key.to_string_lossy().into_owned(), parent, children, ..post });
    });
    pass_over_empty_replies(&mut posts);
    let mut chat = Chat {
        posts,
        id: id(fields, &["conversation_id", "id"]),
        title: fields.get("title").and_then(Json::as_text),
        created_at: time(fields, &["create_time"]),
        updated_at: time(fields, &["update_time"]),
        model: fields.get("default_model_slug").cloned(),
        leaf: id(fields, &["current_node"]),
        repairs: uploads.repairs,
        ..Chat::from_source("chatgpt")
    };
    let is_pinned = fields.is_true("is_starred") || fields.get("pinned_time").is_some();
    chat.metadata.extend([
        ("pinned", is_pinned.then(|| true.into())),
        ("archived", fields.is_true("is_archived").then(|| true.into())),
        ("folder", fields.get("gizmo_id").cloned()),
    ]);
    has_nodes.then_some(chat)
}

/// Calls `member` to consume each value of an object. Any other value is passed over.
fn each_member<'a>(reader: &mut Reader<'a>, mut member: impl FnMut(&mut Reader<'a>, Escaped<'a>)) {
    let read = reader.object("", |reader, key| {
        member(reader, key);
        Ok(())
    });
    if read.is_err() {
        reader.value();
    }
}

/// An empty reply counts only where it is all that the user got.
fn pass_over_empty_replies(posts: &mut [Post]) {
    let parents: foldhash::HashSet<&str> = posts.iter().map(|post| post.parent.as_str()).collect();
    let is_filler =
        |post: &Post| post.parts.is_empty() && !post.is_input() && parents.contains(post.id.as_str());
    for at in (0..posts.len()).filter(|&at| is_filler(&posts[at])).collect::<Vec<_>>() {
        posts[at].speaker = Speaker::System;
    }
}

fn post(message: &Fields<'_>, uploads: &mut Uploads<'_>) -> Post {
    let (author, metadata) = (message.object("author"), message.object("metadata"));
    let Some(content) = message.get("content") else { return Post::new(Speaker::System, Vec::new()) };
    let role = Some(author.string(&["role"])).filter(|role| !role.is_empty());
    let speaker = Speaker::named(&role.unwrap_or_else(|| message.string(&["role"])));
    let (mut parts, is_context) = content_parts(content, &metadata, uploads);
    for attachment in metadata.list("attachments") {
        let attachment = Fields::of(&attachment);
        let id = attachment.string(&["id"]);
        if id.is_empty() || !content.as_str().contains(&format!("://{id}\"")) {
            parts.push(uploads.file(&id, &attachment));
        }
    }
    parts.retain(Part::says_something);
    if parts.is_empty() && speaker == Speaker::System {
        // Older exports have the custom instructions only here.
        let about = metadata.object("user_context_message_data");
        parts.extend(
            ["about_user_message", "about_model_message"].map(|key| Part::Text(about.string(&[key]))),
        );
        parts.retain(Part::says_something);
    }
    let is_hidden = is_context || metadata.is_true("is_visually_hidden_from_conversation");
    let recipient = message.string(&["recipient"]);
    let is_call = speaker == Speaker::Assistant && !matches!(recipient.as_str(), "" | "all" | "assistant");
    if is_call || speaker == Speaker::Tool {
        let texts = parts.extract_if(.., |part| matches!(part, Part::Text(_)));
        let (id, text) = (String::new(), paragraphs(texts.map(|part| part.words()[1].to_owned())));
        let part = match is_call {
            true => Part::Call { id, name: recipient, arguments: text },
            false => Part::Result { id, name: author.string(&["name"]), text },
        };
        parts.insert(0, part);
    }
    let is_systems = is_context || (is_hidden && (speaker == Speaker::User || parts.is_empty()));
    let speaker = if is_systems { Speaker::System } else { speaker };
    let was_stopped = metadata.object("finish_details").string(&["type"]) == "interrupted";
    let sources = metadata.list("citations").filter_map(|citation| {
        let page = citation.get("metadata")?;
        Some(Json::object(page.members().filter(|(key, _)| key.is("title") || key.is("url"))))
    });
    let sources: Vec<Json> = sources.collect();
    Post {
        is_hidden: is_hidden || speaker == Speaker::System,
        status: if was_stopped { Status::Cancelled } else { Status::Ok },
        time: time(message, &["create_time"]),
        model: metadata.get("model_slug").cloned(),
        sources: (!sources.is_empty()).then(|| Json::array(sources)),
        ..Post::new(speaker, parts)
    }
}

/// The parts, and whether they are context that the app added.
fn content_parts(json: &Json, metadata: &Fields<'_>, uploads: &mut Uploads<'_>) -> (Vec<Part>, bool) {
    let content = Fields::of(json);
    let joined = |keys: &[&str]| paragraphs(keys.iter().map(|key| content.string(&[key])));
    let kind = content.string(&["content_type"]);
    let parts = match kind.as_str() {
        _ if json.as_escaped().is_some() => vec![Part::Text(spelled(json))],
        "text" | "multimodal_text" | "" if content.get("parts").is_some() => content
            .list("parts")
            .filter(|part| !part.is_null())
            .map(|part| piece(&part, metadata, uploads))
            .collect(),
        "text" | "code" | "execution_output" | "system_error" => vec![Part::Text(joined(&["name", "text"]))],
        "tether_quote" | "sonic_webpage" => vec![Part::Text(joined(&["title", "url", "text"]))],
        "tether_browsing_display" => vec![Part::Text(joined(&["result", "summary"]))],
        "thoughts" => {
            let thought =
                |one: Json| paragraphs(["summary", "content"].map(|key| Fields::of(&one).string(&[key])));
            content.list("thoughts").map(thought).map(Part::Reasoning).collect()
        }
        "reasoning_recap" => vec![Part::Reasoning(joined(&["content"]))],
        "user_editable_context" | "model_editable_context" => {
            vec![Part::Text(joined(&["user_profile", "user_instructions", "model_set_context"]))]
        }
        _ => vec![Part::Other(json.clone())],
    };
    (parts, kind.ends_with("_editable_context"))
}

/// One element of `parts`.
fn piece(json: &Json, metadata: &Fields<'_>, uploads: &mut Uploads<'_>) -> Part {
    if !json.is_object() {
        return Part::Text(with_links(spelled(json), metadata));
    }
    let fields = Fields::of(json);
    let pointer =
        fields.string(&["asset_pointer"]) + &fields.object("audio_asset_pointer").string(&["asset_pointer"]);
    match pointer.rsplit_once("://") {
        Some((_, id)) => {
            let listed = metadata.list("attachments").find(|listed| listed.get("id") == Some(id.into()));
            uploads.file(id, &listed.as_ref().map(Fields::of).unwrap_or_default())
        }
        None if fields.string(&["content_type"]) == "audio_transcription" => {
            Part::Text(fields.string(&["text"]))
        }
        None => Part::Other(json.clone()),
    }
}

/// A citation is a run of private-use characters, which only the app can show. Its `alt` is a Markdown link.
fn with_links(text: String, metadata: &Fields<'_>) -> String {
    const OPENS: char = '\u{e200}';
    const CLOSES: char = '\u{e201}';
    if memchr::memchr(0xee, text.as_bytes()).is_none() {
        return text;
    }
    let reference = |json: Json| {
        <(String, String)>::from(["matched_text", "alt"].map(|key| Fields::of(&json).string(&[key])))
    };
    let links: foldhash::HashMap<String, String> =
        metadata.list("content_references").map(reference).collect();
    let mut linked = String::with_capacity(text.len());
    for run in text.split_inclusive(CLOSES) {
        let start = run.rfind(OPENS).filter(|_| run.ends_with(CLOSES));
        let (before, mark) = run.split_at(start.unwrap_or(run.len()));
        let fallback = if mark.starts_with("\u{e200}cite") { "" } else { mark };
        linked
            .extend([before, links.get(mark).filter(|_| !mark.is_empty()).map_or(fallback, String::as_str)]);
    }
    linked.replace(['\u{e203}', '\u{e204}', '\u{e206}'], "")
}

/// Reads the files that one conversation's messages point to.
struct Uploads<'a> {
    bundle: &'a Bundle,
    /// How many more bytes the conversation may take in.
    room: usize,
    repairs: Vec<String>,
}

impl Uploads<'_> {
    fn file(&mut self, id: &str, listed: &Fields<'_>) -> Part {
        let found = self.bundle.upload(id);
        let name = Some(listed.string(&["name"])).filter(|name| !name.is_empty());
        let name = name.unwrap_or_else(|| found.map_or(id, |(_, name)| name).to_owned());
        let mut file = File { name, mime: listed.string(&["mime_type", "mimeType"]), ..File::default() };
        match found.map(|(path, _)| self.bundle.bytes(path, limits::ATTACHMENT_BYTES.min(self.room))) {
            Some(Ok(Some(bytes))) => {
                self.room = self.room.saturating_sub(bytes.len());
                let listed = if file.mime.is_empty() { "application/octet-stream" } else { &file.mime };
                file.mime = infer::get(&bytes).map_or(listed, |kind| kind.mime_type()).to_owned();
                let url = format!("data:{};base64,{}", file.mime, BASE64.encode_to_string(&bytes));
                file.url = Some(url.as_str().into());
            }
            Some(Ok(None)) => {
                self.repairs.push(format!("{:?} is too large to attach; its name is kept", file.name))
            }
            Some(Err(error)) => {
                self.repairs.push(format!("{:?} cannot be read ({error}); its name is kept", file.name))
            }
            None => {}
        }
        Part::File(file)
    }
}
