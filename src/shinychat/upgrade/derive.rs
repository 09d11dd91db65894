//! Draws a message from turns, for a node that has none stored.

use super::{attachments, python};
use crate::json::Escaped;
use crate::{Json, Text};

pub(super) struct Derived {
    pub(super) role: &'static str,
    pub(super) segments: Vec<Json>,
    /// False where shinychat would ask chatlas, or the app's own renderers.
    pub(super) exact: bool,
}

pub(super) fn message(turns: &Json) -> Derived {
    let turns: Vec<Json> = turns.elements().collect();
    let role = turns.first().map_or("assistant", shown_role);
    let lists: Option<Vec<Json>> = turns.iter().map(contents).collect();
    let mut draft = Draft { segments: Vec::new(), text: String::new(), exact: true };
    match lists {
        Some(lists) => lists.iter().flat_map(Json::elements).for_each(|item| draft.item(&item)),
        None => turns.iter().for_each(|turn| draft.content(turn)),
    }
    draft.end_text();
    let Draft { mut segments, exact, .. } = draft;
    if let (true, Some(last)) = (segments.is_empty(), turns.last()) {
        let items = contents(last).unwrap_or_else(Json::null);
        let texts = items.elements().filter(|item| string(item, "content_type") == "text");
        let text: String = texts.map(|item| string(&item, "text").escaped().to_owned()).collect();
        return Derived { role: shown_role(last), segments: vec![markdown(&text)], exact };
    }
    ensure_text(&mut segments);
    Derived { role, segments, exact }
}

pub(super) fn contents(turn: &Json) -> Option<Json> {
    turn.get("contents").filter(Json::is_array)
}

/// Whether this is the turn in which tools answer, which has the role `user`.
pub(super) fn is_tool_results(turn: &Json) -> bool {
    let is_result = |item: Json| string(&item, "content_type") == "tool_result";
    string(turn, "role") == "user"
        && contents(turn).is_some_and(|items| !items.inside().is_empty() && items.elements().all(is_result))
}

pub(super) fn shown_role(turn: &Json) -> &'static str {
    match string(turn, "role").escaped() {
        "user" if !is_tool_results(turn) => "user",
        "system" => "system",
        _ => "assistant",
    }
}

/// The position of the first text segment, which is added if there is none.
pub(super) fn ensure_text(segments: &mut Vec<Json>) -> usize {
    segments.iter().position(|segment| segment.get("type").is_none()).unwrap_or_else(|| {
        segments.insert(0, markdown(""));
        0
    })
}

/// A member that is a string, or else the empty one.
pub(super) fn string(object: &Json, key: &str) -> Text {
    object.get(key).and_then(|value| value.as_text()).unwrap_or_default()
}

fn markdown(escaped: &str) -> Json {
    Json::trusted([r#"{"content":""#, escaped, r#"","content_type":"markdown"}"#].concat())
}

struct Draft {
    segments: Vec<Json>,
    /// The text segment being written, escaped.
    text: String,
    exact: bool,
}

impl Draft {
    fn text(&mut self, text: Escaped<'_>) {
        if !self.text.is_empty() && !text.raw().is_empty() {
            self.text.push_str(r"\n\n");
        }
        self.text.push_str(text.raw());
    }

    fn end_text(&mut self) {
        if !self.text.is_empty() {
            self.segments.push(markdown(&std::mem::take(&mut self.text)));
        }
    }

    fn block(&mut self, block: Json) {
        self.end_text();
        self.segments.push(block);
    }

    /// A turn of a client other than chatlas.
    fn content(&mut self, turn: &Json) {
        self.exact &= turn.is_object();
        if let Some(content) = turn.get("content").filter(|content| !content.is_null()) {
            self.exact &= content.as_escaped().is_some();
            self.text(as_text(&content).as_escaped());
        }
    }

    fn item(&mut self, item: &Json) {
        match string(item, "content_type").escaped() {
            "text" => {
                let text = string(item, "text");
                if !["<tool-content", "</tool-content"].iter().any(|tag| text.escaped().starts_with(tag)) {
                    self.text(text.as_escaped());
                }
            }
            "thinking" => self.text(string(item, "thinking").as_escaped()),
            "pdf" => self.text(attachments::pdf_name(string(item, "filename")).as_escaped()),
            "image_remote" => self.block(attachments::image(&string(item, "url").to_string_lossy())),
            "image_inline" => {
                let (kind, data) = (string(item, "image_content_type"), string(item, "data"));
                self.block(attachments::image(&format!("data:{kind};base64,{data}")));
            }
            kind @ ("tool_request" | "tool_result") => {
                self.exact = false;
                self.block(if kind == "tool_request" { tool_request(item) } else { tool_result(item) });
            }
            _ => self.exact = false,
        }
    }
}

fn as_text(value: &Json) -> Text {
    value.as_text().unwrap_or_else(|| python::dumps(value, None).into())
}

fn tool_block(kind: &str, request: &Json, rest: Vec<(&str, Json)>) -> Json {
    let named =
        [("request_id", "id"), ("tool_name", "name")].map(|(key, own)| (key, (&string(request, own)).into()));
    Json::object([("type", kind.into()), ("version", 1.into())].into_iter().chain(named).chain(rest))
}

fn tool_request(request: &Json) -> Json {
    let arguments = python::dumps(&request.get("arguments").unwrap_or_else(Json::null), None);
    tool_block("tool_request", request, vec![("arguments", arguments.as_str().into())])
}

fn tool_result(result: &Json) -> Json {
    let given = |object: &Json, key: &str| object.get(key).filter(|value| !value.is_null());
    let request = given(result, "request").unwrap_or_else(Json::empty_object);
    let call = Json::object(
        ["id", "name", "arguments"].map(|key| (key, request.get(key).unwrap_or_else(Json::null))),
    );
    let display =
        given(result, "extra").and_then(|extra| given(&extra, "display")).unwrap_or_else(Json::null);
    let error = given(result, "error");
    let custom = ["markdown", "text"].into_iter().find_map(|kind| Some((given(&display, kind)?, kind)));
    let (value, value_type) = match (&error, custom) {
        (Some(error), _) => (error.clone(), "code"),
        (None, Some(custom)) => custom,
        (None, None) => (result.get("value").unwrap_or_else(Json::null), "code"),
    };
    let mut fields = vec![
        ("status", if error.is_some() { "error" } else { "success" }.into()),
        ("value", (&as_text(&value)).into()),
        ("value_type", value_type.into()),
        ("request_call", python::dumps(&call, Some(2)).as_str().into()),
    ];
    fields.extend(
        display.get("title").filter(|title| title.as_escaped().is_some()).map(|title| ("title", title)),
    );
    fields.push(("show_request", true.into()));
    tool_block("tool_result", &request, fields)
}
