//! Displayed messages.

use crate::json::{Nulls, ObjectWriter, Reader, write_array};
use crate::{Error, Json, Result, Text};

/// One displayed message: a JSON object with a `role` and `segments`, kept as it was given.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Message(Json);

impl Message {
    /// Wraps a JSON object. Its segments and blocks are stored without being judged.
    pub fn new(json: Json) -> Result<Self> {
        if json.is_object() { Ok(Self(json)) } else { Err(Error::record("a message", "must be an object")) }
    }

    /// Wraps JSON that is known to be an object.
    pub(crate) fn trusted(json: Json) -> Self {
        Self(json)
    }

    /// A user's message of one markdown segment.
    pub fn user(markdown: impl Into<Text>) -> Self {
        Self::user_with(markdown, &Json::empty_array())
    }

    /// A user's message of one markdown segment, with a list of attachments.
    pub fn user_with(markdown: impl Into<Text>, attachments: &Json) -> Self {
        Self::markdown("user", &markdown.into(), Some(attachments))
    }

    /// An assistant's message of one markdown segment.
    pub fn assistant(markdown: impl Into<Text>) -> Self {
        Self::markdown("assistant", &markdown.into(), None)
    }

    fn markdown(role: &str, content: &Text, attachments: Option<&Json>) -> Self {
        Self(Json::build(|out| {
            let mut message = ObjectWriter::new(out);
            message.string("role", role);
            write_array(message.key("segments"), [content], |out, content| {
                let mut segment = ObjectWriter::new(out);
                segment.text("content", content);
                segment.string("content_type", "markdown");
                segment.end();
            });
            if let Some(attachments) = attachments {
                message.json("attachments", attachments);
            }
            message.end();
        }))
    }

    /// The whole message.
    pub fn json(&self) -> &Json {
        &self.0
    }

    /// `user`, `assistant` or `system`.
    pub fn role(&self) -> Option<Text> {
        self.0.get("role")?.as_text()
    }

    /// Whether the message has this role.
    pub fn has_role(&self, role: &str) -> bool {
        self.role().is_some_and(|own| own == role)
    }

    /// The text segments and blocks, in order. A block has a `type`.
    pub fn segments(&self) -> Vec<Json> {
        self.list("segments")
    }

    /// The attachments, in order.
    pub fn attachments(&self) -> Vec<Json> {
        self.list("attachments")
    }

    /// The content of the text segments, joined by blank lines.
    pub fn text(&self) -> String {
        let texts = self.segments().into_iter().filter(|segment| segment.get("type").is_none());
        let contents =
            texts.filter_map(|text| Some(text.get("content")?.as_escaped()?.to_string_lossy().into_owned()));
        contents.filter(|content| !content.is_empty()).collect::<Vec<_>>().join("\n\n")
    }

    fn list(&self, key: &str) -> Vec<Json> {
        self.0.get(key).map(|list| list.elements().collect()).unwrap_or_default()
    }

    /// Text that is the same for all spellings of one message, whatever their nulls and key order.
    pub(crate) fn identity(&self) -> String {
        let said = self.0.members().filter(|(key, value)| !(key.is("attachments") && value.as_str() == "[]"));
        Json::object(said).canonical(Nulls::Drop)
    }

    /// The message in the spelling that leaves out the schema's optional fields when they are null.
    pub(crate) fn without_nulls(&self) -> Self {
        let without = |object: &Json, optional: &[&str]| {
            let said = |key: crate::json::Escaped<'_>, value: &Json| {
                !(value.is_null() && optional.contains(&key.raw()))
            };
            Json::object(object.members().filter(|(key, value)| said(*key, value)))
        };
        let segment =
            |segment: Json| if segment.is_object() { without(&segment, &["html_deps"]) } else { segment };
        Self(Json::object(without(&self.0, &["icon", "attachments"]).members().map(|(key, value)| {
            let is_segments = key.is("segments") && value.is_array();
            (key, if is_segments { Json::array(value.elements().map(segment)) } else { value })
        })))
    }

    pub(crate) fn read(reader: &mut Reader<'_>, field: &str) -> Result<Self> {
        Self::new(reader.value()).map_err(|error| error.within(field))
    }

    pub(crate) fn write_all(out: &mut String, messages: &[Self]) {
        write_array(out, messages, |out, message| out.push_str(message.0.as_str()));
    }
}

impl AsRef<Json> for Message {
    fn as_ref(&self) -> &Json {
        &self.0
    }
}
