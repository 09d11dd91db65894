//! What a v1 node shows once it is v2.

use super::{attachments, derive};
use crate::json::{ObjectWriter, write_array};
use crate::{Json, Message, NodeRef, V1Node};

pub(super) struct Display {
    pub(super) messages: Vec<Message>,
    /// None if there is no message.
    pub(super) opens_with_user: Option<bool>,
    /// Nothing was discarded or approximated.
    pub(super) exact: bool,
}

impl Display {
    pub(super) fn of(node: NodeRef<'_, V1Node>, warnings: &mut Vec<String>) -> Self {
        let stored = node.ui.as_deref().unwrap_or_default();
        let is_versioned = |first: &Message| first.json().get("version").is_some_and(|mark| !mark.is_null());
        // Nothing can be derived from R's turns, so its messages are all there is to show.
        let is_from_r = node.turns.inside().starts_with('"');
        let mut display = Self { messages: Vec::new(), opens_with_user: None, exact: true };

        if stored.first().is_some_and(|first| is_from_r || is_versioned(first)) {
            for (position, message) in stored.iter().enumerate() {
                match Fields::read(message, &mut display.exact) {
                    Some(fields) => display.push(fields),
                    None => {
                        display.exact = false;
                        warnings
                            .push(format!("node {:?}: message {position} cannot be shown in v2", node.id()));
                    }
                }
            }
            return display;
        }
        if stored.len() > usize::from(!node.turns.inside().is_empty()) {
            let (id, count) = (node.id(), stored.len());
            warnings.push(format!("node {id:?}: its {count} unversioned messages give way to its turns"));
        }
        let derived = derive::message(&node.turns);
        display.exact = stored.is_empty() && derived.exact;
        if derived.role == "system" {
            warnings.push(format!("node {:?}: a system message cannot be shown in v2", node.id()));
        } else {
            let (from_user, segments) = (derived.role == "user", derived.segments);
            display.push(Fields { from_user, segments, attachments: None });
        }
        display
    }

    fn push(&mut self, Fields { from_user, segments, attachments }: Fields) {
        self.opens_with_user.get_or_insert(from_user);
        self.messages.push(Message::trusted(Json::build(|out| {
            out.reserve(
                segments.iter().chain(&attachments).map(|part| part.as_str().len() + 1).sum::<usize>() + 64,
            );
            let mut message = ObjectWriter::new(out);
            message.string("role", if from_user { "user" } else { "assistant" });
            write_array(message.key("segments"), &segments, |out, segment| out.push_str(segment.as_str()));
            if let Some(attachments) = &attachments {
                message.json("attachments", attachments);
            }
            message.end();
        })));
    }
}

/// A message of a `Display` as an exchange's input, which always lists its attachments.
pub(super) fn as_input(message: &Message) -> Message {
    match message.json().as_str().strip_suffix('}').filter(|_| message.json().get("attachments").is_none()) {
        Some(open) => Message::trusted(Json::trusted([open, r#","attachments":[]}"#].concat())),
        None => message.clone(),
    }
}

struct Fields {
    from_user: bool,
    segments: Vec<Json>,
    /// None if there are none.
    attachments: Option<Json>,
}

impl Fields {
    /// None if v2 has no place for the message. `exact` is cleared if part of it is left out.
    fn read(message: &Message, exact: &mut bool) -> Option<Self> {
        let (mut role, mut segments, mut attachments, mut dependencies) = (None, None, None, None);
        let mut stripped = false;
        for (key, value) in message.json().members().filter(|(_, value)| !value.is_null()) {
            match key.raw() {
                "role" => role = value.as_text(),
                "segments" => segments = Some(value),
                "attachments" => attachments = Some(value).filter(|list| list.as_str() != "[]"),
                "htmlDeps" => dependencies = Some(value).filter(|list| list.as_str() != "[]"),
                "attachment_content_stripped" => stripped = value.as_bool() == Some(true),
                "version" => {}
                _ => *exact = false,
            }
        }
        let from_user = role.filter(|role| role == "user" || role == "assistant")? == "user";
        let mut segments: Vec<Json> = segments.filter(Json::is_array)?.elements().collect();
        let are_attachments = |list: &Json| list.is_array() && list.elements().all(|one| is_attachment(&one));
        if !segments.iter().all(is_segment) || !attachments.as_ref().is_none_or(are_attachments) {
            return None;
        }
        if let Some(attachments) = attachments.as_ref().filter(|_| from_user && !stripped) {
            attachments::strip(&mut segments, attachments);
        }
        if let Some(dependencies) = dependencies {
            *exact &= hold_dependencies(&mut segments, &dependencies);
        }
        Some(Self { from_user, segments, attachments })
    }
}

/// Moves R's dependencies from the message to its first text segment, where v2 has them.
fn hold_dependencies(segments: &mut Vec<Json>, dependencies: &Json) -> bool {
    let first = derive::ensure_text(segments);
    let text = &segments[first];
    let own = text.get("html_deps").unwrap_or_else(Json::null);
    let all = Json::array(own.elements().chain(dependencies.elements()));
    segments[first] = text.with("html_deps", Some(all));
    dependencies.is_array()
}

fn is_segment(segment: &Json) -> bool {
    let (mut content, mut content_type) = (false, false);
    for (key, value) in segment.members() {
        match (key.raw(), value.as_escaped().map(|text| text.raw())) {
            ("type", _) => return true,
            ("content", Some(_)) => content = true,
            ("content_type", Some("markdown" | "html" | "text" | "thinking")) => content_type = true,
            _ => {}
        }
    }
    content && content_type
}

fn is_attachment(attachment: &Json) -> bool {
    let is_required = |key: &str| matches!(key, "mime" | "name" | "data_url");
    attachment.members().filter(|(key, value)| is_required(key.raw()) && value.as_escaped().is_some()).count()
        >= 3
}
