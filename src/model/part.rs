//! What a message says, whatever its shape.
//!
//! A message has a list of `segments`, or `content` that is a string or a list of blocks, perhaps with
//! `tool_calls`; or it is itself one block, such as a `function_call`. Every reader goes through [`parts`].

use super::html;
use crate::Json;

/// One piece of a message.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Part {
    /// Markdown or plain text. HTML is reduced to the text that it shows.
    Text(String),
    /// What the model thought before it answered.
    Reasoning(String),
    /// A call of a tool. The arguments are usually JSON.
    Call { id: String, name: String, arguments: String },
    /// What a tool answered to the call with this id.
    Result { id: String, name: String, text: String },
    /// An image or another attachment.
    File(File),
    /// A block of a kind that is not known.
    Other(Json),
}

/// An attachment. What is not known of it is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct File {
    pub(crate) name: String,
    pub(crate) mime: String,
    /// A JSON string, left undecoded because it may hold all the bytes.
    pub(crate) url: Option<Json>,
    /// The text that was extracted from it.
    pub(crate) text: String,
}

impl File {
    /// The media type and the base64 of a `data:` URL.
    pub(crate) fn inline(&self) -> Option<(&str, &str)> {
        self.url.as_ref()?.as_escaped()?.raw().strip_prefix("data:")?.split_once(";base64,")
    }
}

impl Part {
    /// A call, with arguments that are JSON in their compact spelling, which has no `\u` escapes to hide words.
    pub(crate) fn call(id: String, name: String, arguments: String) -> Self {
        let arguments = Json::parse(&arguments).map_or(arguments, |json| json.to_string());
        Self::Call { id, name, arguments }
    }

    /// False for an empty text.
    pub(crate) fn says_something(&self) -> bool {
        !matches!(self, Self::Text(text) | Self::Reasoning(text) if text.is_empty())
    }

    /// The name of the tool or the file, and the words inside.
    pub(crate) fn words(&self) -> [&str; 2] {
        match self {
            Self::Text(text) | Self::Reasoning(text) => ["", text],
            Self::Call { name, arguments: text, .. }
            | Self::Result { name, text, .. }
            | Self::File(File { name, text, .. }) => [name, text],
            Self::Other(_) => ["", ""],
        }
    }
}

/// Who a message is from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Speaker {
    System,
    User,
    Assistant,
    Tool,
}

impl Speaker {
    /// The speaker that a `role`, or the `type` of a message that has none, stands for.
    pub(crate) fn named(name: &str) -> Self {
        match name.trim().to_ascii_lowercase().as_str() {
            "system" | "developer" => Self::System,
            "user" | "human" => Self::User,
            "tool" | "function" => Self::Tool,
            _ if name.ends_with("_output") => Self::Tool,
            _ => Self::Assistant,
        }
    }

    /// A message that holds only results is the tools', though some providers send it as the user's.
    pub(crate) fn of(message: &Json, parts: &[Part]) -> Self {
        match !parts.is_empty() && parts.iter().all(|part| matches!(part, Part::Result { .. })) {
            true => Self::Tool,
            false => Self::named(&Fields::of(message).string(&["role", "type"])),
        }
    }

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::User => "user",
            Self::Assistant => "assistant",
            Self::Tool => "tool",
        }
    }
}

/// The pieces of a message or a turn, in order, without empty texts.
pub(crate) fn parts(message: &Json) -> Vec<Part> {
    let (fields, mut parts) = (Fields::of(message), Vec::new());
    let kind = fields.string(&["role", "type"]);
    let content = fields.first(&["segments", "content", "contents"]);
    if matches!(kind.as_str(), "tool" | "function") {
        parts.push(result(fields.string(&["tool_call_id"]), fields.string(&["name"]), content));
    } else if fields.get("role").is_none() && (content.is_none() || kind == "reasoning") {
        block(message, &mut parts);
    } else {
        parts.push(Part::Reasoning(fields.string(&["reasoning_content", "reasoning"])));
        content.into_iter().for_each(|content| blocks(content, &mut parts));
        parts.push(Part::Text(fields.string(&["refusal"])));
        // Some libraries list a call both among the blocks and under `tool_calls`.
        if !parts.iter().any(|part| matches!(part, Part::Call { .. })) {
            let calls = fields.list("tool_calls").chain(fields.get("function_call").cloned());
            parts.extend(calls.map(|listed| call(&Fields::of(&listed))));
        }
        parts.extend(fields.list("attachments").map(|attachment| file(&Fields::of(&attachment))));
    }
    parts.retain(Part::says_something);
    parts
}

pub(crate) fn blocks(content: &Json, parts: &mut Vec<Part>) {
    match content.is_array() {
        true => content.elements().for_each(|element| block(&element, parts)),
        false => block(content, parts),
    }
}

pub(crate) fn block(json: &Json, parts: &mut Vec<Part>) {
    if !json.is_object() {
        return parts.extend((!json.is_null()).then(|| Part::Text(spelled(json))));
    }
    let fields = Fields::of(json);
    let kind = fields.string(&["type", "content_type"]);
    let text = || fields.string(&["text", "content", "thinking", "refusal"]);
    let part = match kind.as_str() {
        "html" | "html_block" => return html::read(&text(), parts),
        "thinking" | "reasoning" => {
            let inner = fields.list("summary").chain(fields.list("content"));
            let inner = inner.map(|inner| Fields::of(&inner).string(&["text"]));
            Part::Reasoning(paragraphs(inner.chain([text(), fields.string(&["reasoning"])])))
        }
        "web_search" | "web_fetch" => {
            Part::call(fields.string(&["id"]), kind, fields.string(&["query", "url"]))
        }
        "web_search_results" | "web_search_citations" => {
            result(fields.string(&["search_id"]), "web_search".to_owned(), fields.get("sources"))
        }
        "image" | "image_url" | "input_image" | "image_inline" | "image_remote" | "file" | "input_file"
        | "document" | "pdf" | "input_audio" => file(&fields),
        _ if ["_call", "tool_use", "tool_request"].iter().any(|end| kind.ends_with(end)) => {
            parts.push(call(&fields));
            // A tool that the provider runs has its output in the call.
            let Some(output) = fields.get("output") else { return };
            result(fields.string(&["call_id", "id"]), fields.string(&["name"]), Some(output))
        }
        _ if kind.ends_with("tool_result") || kind.ends_with("_call_output") => answer(&fields),
        _ => match text() {
            text if text.is_empty() && !(kind.ends_with("text") || kind == "markdown") => {
                Part::Other(json.clone())
            }
            text => Part::Text(text),
        },
    };
    parts.push(part);
}

fn call(outer: &Fields<'_>) -> Part {
    let inner = outer.first(&["function", "custom"]).map(Fields::of);
    let fields = inner.as_ref().unwrap_or(outer);
    let arguments = fields.first(&["arguments", "input", "args", "action", "code", "queries"]);
    Part::call(
        outer.string(&["call_id", "request_id", "id"]),
        fields.string(&["name", "tool_name", "type"]),
        arguments.map(spelled).unwrap_or_default(),
    )
}

/// A block that holds a tool's result.
fn answer(fields: &Fields<'_>) -> Part {
    let request = fields.get("request").map(Fields::of);
    let names = request.as_ref().unwrap_or(fields);
    let id = names.string(&["tool_use_id", "call_id", "request_id", "id"]);
    let name = names.string(&["name", "tool_name"]);
    match fields.first(&["content", "output", "value", "error"]) {
        Some(value) if fields.string(&["value_type"]) == "html" => {
            Part::Result { id, name, text: html::text(&spelled(value)) }
        }
        value => result(id, name, value),
    }
}

/// A result is a string, a list of blocks, or any JSON that the tool returned.
fn result(id: String, name: String, value: Option<&Json>) -> Part {
    let piece = |element: Json| {
        let fields = Fields::of(&element);
        match fields.string(&["type"]).as_str() {
            "image" | "image_url" | "input_image" => "[image]".to_owned(),
            kind if kind.ends_with("text") => fields.string(&["text"]),
            "web_search_result" => format!("{} {}", fields.string(&["title"]), fields.string(&["url"])),
            _ => spelled(&element),
        }
    };
    let text = match value {
        Some(list) if list.elements().any(|element| element.get("type").is_some()) => {
            paragraphs(list.elements().map(piece))
        }
        value => value.map(spelled).unwrap_or_default(),
    };
    Part::Result { id, name, text }
}

fn file(outer: &Fields<'_>) -> Part {
    let inner = outer.first(&["image_url", "file", "source"]).filter(|inner| inner.is_object());
    let inner = inner.map(Fields::of);
    let fields = inner.as_ref().unwrap_or(outer);
    let is_text = fields.string(&["type"]) == "text";
    let inline = || {
        let (data, mime) = (fields.get("data")?, fields.first(&["media_type", "image_content_type"])?);
        (!is_text).then(|| format!("data:{};base64,{}", spelled(mime), spelled(data)).as_str().into())
    };
    let names = [fields.string(&["name", "filename"]), outer.string(&["title"])];
    Part::File(File {
        name: names.into_iter().find(|name| !name.is_empty()).unwrap_or_default(),
        mime: fields.string(&["mime", "media_type", "image_content_type"]),
        url: fields
            .first(&["data_url", "url", "image_url", "file_data", "file_url"])
            .cloned()
            .or_else(inline),
        text: fields.string(&[if is_text { "data" } else { "text" }]),
    })
}

/// A string's own text, or any other value as JSON.
pub(crate) fn spelled(json: &Json) -> String {
    json.as_escaped().map_or_else(|| json.to_string(), |text| text.to_string_lossy().into_owned())
}

/// The texts that are not empty, joined by blank lines.
pub(crate) fn paragraphs(texts: impl IntoIterator<Item = String>) -> String {
    let texts = texts.into_iter().filter(|text| !text.is_empty());
    texts.reduce(|all, text| all + "\n\n" + &text).unwrap_or_default()
}

/// An object's members, found in one pass. Any may be missing or of the wrong type, and null counts as missing.
#[derive(Default)]
pub(crate) struct Fields<'a>(Vec<(&'a str, Json)>);

impl<'a> Fields<'a> {
    pub(crate) fn of(object: &'a Json) -> Self {
        object.members().map(|(key, value)| (key.raw(), value)).collect()
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Json> {
        self.0.iter().find(|(own, _)| *own == key).map(|(_, value)| value)
    }

    /// The value of the first of these keys that is there.
    pub(crate) fn first(&self, keys: &[&str]) -> Option<&Json> {
        keys.iter().find_map(|key| self.get(key))
    }

    /// The first string that is not empty under any of these keys, or else the empty one.
    pub(crate) fn string(&self, keys: &[&str]) -> String {
        let found =
            keys.iter().find_map(|key| self.get(key)?.as_escaped().filter(|own| !own.raw().is_empty()));
        found.map(|text| text.to_string_lossy().into_owned()).unwrap_or_default()
    }

    /// The members of an object.
    pub(crate) fn object(&self, key: &str) -> Fields<'_> {
        self.get(key).map(Fields::of).unwrap_or_default()
    }

    pub(crate) fn is_true(&self, key: &str) -> bool {
        self.get(key).and_then(Json::as_bool) == Some(true)
    }

    /// The elements of a list.
    pub(crate) fn list(&self, key: &str) -> impl Iterator<Item = Json> {
        self.get(key).into_iter().flat_map(Json::elements)
    }
}

impl<'a> FromIterator<(&'a str, Json)> for Fields<'a> {
    fn from_iter<I: IntoIterator<Item = (&'a str, Json)>>(members: I) -> Self {
        Self(members.into_iter().filter(|(_, value)| !value.is_null()).collect())
    }
}
