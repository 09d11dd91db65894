//! Displayed messages.

use super::part::{self, Part};
use crate::json::{Nulls, ObjectWriter, Reader, write_array};
use crate::{Error, Json, Result, Text};

/// One displayed message: a JSON object, kept as it was given. It has a `role` and either `segments` or, as
/// models' APIs take it, `content`.
#[derive(Debug, Clone, Eq)]
pub struct Message(Json, bool);

impl PartialEq for Message {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Message {
    /// Wraps a JSON object. Its segments and blocks are stored without being judged.
    pub fn new(json: Json) -> Result<Self> {
        if json.is_object() {
            Ok(Self(json, false))
        } else {
            Err(Error::record("a message", "must be an object"))
        }
    }

    /// A message of your own type, such as a struct with `role` and `content`.
    pub fn from_serde(message: &impl serde::Serialize) -> Result<Self> {
        Json::from_serde(message).and_then(Self::new)
    }

    /// Wraps JSON that is known to be an object.
    pub(crate) fn trusted(json: Json) -> Self {
        Self(json, false)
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

    /// Lets a store save a message of one segment as a plain one, where the messages beside it are plain.
    #[must_use]
    pub fn or_plain(self) -> Self {
        let is_text = self.segments().len() == 1 && self.attachments().is_empty();
        Self(self.0, is_text)
    }

    pub(crate) fn may_be_plain(&self) -> bool {
        self.1
    }

    fn markdown(role: &str, content: &Text, attachments: Option<&Json>) -> Self {
        Self::trusted(Json::build(|out| {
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

    /// What it says in words, with blank lines between its pieces. HTML gives the text that it shows.
    /// Reasoning, tools and attachments are left out.
    pub fn text(&self) -> String {
        part::paragraphs(self.parts().into_iter().filter_map(|part| match part {
            Part::Text(text) => Some(text),
            _ => None,
        }))
    }

    /// All that it shows, in order.
    pub(crate) fn parts(&self) -> Vec<Part> {
        part::parts(&self.0)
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
        Self::trusted(Json::object(without(&self.0, &["icon", "attachments"]).members().map(
            |(key, value)| {
                let is_segments = key.is("segments") && value.is_array();
                (key, if is_segments { Json::array(value.elements().map(segment)) } else { value })
            },
        )))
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
