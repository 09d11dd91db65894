//! JSON kept as text.
//!
//! Payloads come back exactly as they were saved: key order, `1` against `1.0`, integers of any size and
//! half a surrogate pair. No tree of values holds all of those, and a fold is fastest when it only joins
//! byte ranges, so a payload is checked and compacted once and stays text from then on.

mod canonical;
mod normalize;
mod reader;
pub(crate) mod scan;
mod text;
mod tokens;
mod writer;

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

pub(crate) use canonical::Nulls;
pub(crate) use reader::Reader;
pub use text::Text;
pub use tokens::{Escaped, Token, Tokens};
pub(crate) use writer::{ObjectWriter, write_array, write_string};

use crate::{Error, Result};

/// The members of an object, in order.
pub type Members = Vec<(Text, Json)>;

/// One JSON value, as compact text. Clones and parts share the text.
///
/// Whitespace is gone, and strings have only the escapes that they need. Numbers and key order are as
/// written. `==` compares the text; [`Json::equivalent`] compares values.
///
/// ```
/// # use turntree::Json;
/// let json = Json::parse(r#"{"b": 1.0, "a": [NaN, "\u00e9"]}"#)?;
/// assert_eq!(json.as_str(), r#"{"b":1.0,"a":[null,"é"]}"#);
/// # Ok::<(), turntree::Error>(())
/// ```
#[derive(Clone)]
pub struct Json {
    text: Arc<String>,
    start: usize,
    end: usize,
}

impl Json {
    /// Checks and compacts JSON text. `NaN` and `Infinity`, which Python writes, become `null`, and a
    /// leading byte order mark is skipped.
    pub fn parse(text: &str) -> Result<Self> {
        normalize::normalize(text, 0).map(Self::trusted)
    }

    /// As [`Json::parse`], from UTF-8.
    pub fn from_slice(bytes: &[u8]) -> Result<Self> {
        Self::from_wrapped(bytes, 0)
    }

    /// As [`Json::from_slice`], where the outermost `wrappers` levels do not count towards the limit on nesting.
    pub(crate) fn from_wrapped(bytes: &[u8], wrappers: usize) -> Result<Self> {
        let text =
            str::from_utf8(bytes).map_err(|e| normalize::invalid(bytes, e.valid_up_to(), "not UTF-8"))?;
        normalize::normalize(text, wrappers).map(Self::trusted)
    }

    /// The JSON form of anything that serde can serialise.
    pub fn from_serde(value: &impl serde::Serialize) -> Result<Self> {
        let text = serde_json::to_string(value)
            .map_err(|e| Error::record("the value", format!("is not JSON: {e}")))?;
        Self::parse(&text)
    }

    /// Reads the value as a type of your own, or as a `serde_json::Value`.
    pub fn to_serde<'a, T: serde::Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(self.as_str())
    }

    /// An array of these elements.
    pub fn array<T: AsRef<Self>>(elements: impl IntoIterator<Item = T>) -> Self {
        Self::build(|out| write_array(out, elements, |out, element| out.push_str(element.as_ref().as_str())))
    }

    /// An object with these members.
    pub fn object<K: Into<Text>>(members: impl IntoIterator<Item = (K, Self)>) -> Self {
        Self::build(|out| {
            let mut object = ObjectWriter::new(out);
            for (key, value) in members {
                object.json(key.into().escaped(), &value);
            }
            object.end();
        })
    }

    /// `null`.
    pub fn null() -> Self {
        Self::trusted("null".to_owned())
    }

    /// Wraps text that this crate wrote in compact form.
    pub(crate) fn trusted(text: String) -> Self {
        Self { start: 0, end: text.len(), text: Arc::new(text) }
    }

    /// Wraps bytes that this crate wrote in compact form, and has read back.
    pub(crate) fn from_stored(bytes: Vec<u8>) -> Result<Self> {
        simdutf8::basic::from_utf8(&bytes).map_err(|_| Error::corrupt("stored text is not UTF-8"))?;
        // SAFETY: the line above has checked them, several times as fast as `String::from_utf8` would.
        #[allow(unsafe_code)]
        Ok(Self::trusted(unsafe { String::from_utf8_unchecked(bytes) }))
    }

    /// The array of stored items, given as `[` and then each item followed by a comma.
    pub(crate) fn from_items(mut bytes: Vec<u8>) -> Result<Self> {
        bytes.pop_if(|last| *last == b',');
        bytes.push(b']');
        Self::from_stored(bytes)
    }

    pub(crate) fn build(write: impl FnOnce(&mut String)) -> Self {
        let mut text = String::new();
        write(&mut text);
        Self::trusted(text)
    }

    pub(crate) fn empty_object() -> Self {
        Self::trusted("{}".to_owned())
    }

    pub(crate) fn empty_array() -> Self {
        Self::trusted("[]".to_owned())
    }

    /// The compact text.
    pub fn as_str(&self) -> &str {
        self.text.get(self.start..self.end).unwrap_or_default()
    }

    pub(crate) fn slice(&self, range: Range<usize>) -> Self {
        Self { text: Arc::clone(&self.text), start: self.start + range.start, end: self.start + range.end }
    }

    /// A copy that does not keep the enclosing text alive.
    pub(crate) fn detached(&self) -> Self {
        Self::trusted(self.as_str().to_owned())
    }

    /// The text between an array's brackets.
    pub(crate) fn inside(&self) -> &str {
        self.as_str().strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or_default()
    }

    /// Whether this is `null`.
    pub fn is_null(&self) -> bool {
        self.as_str() == "null"
    }

    /// Whether this is an object.
    pub fn is_object(&self) -> bool {
        self.as_str().starts_with('{')
    }

    /// Whether this is an array.
    pub fn is_array(&self) -> bool {
        self.as_str().starts_with('[')
    }

    /// The string, if this is one.
    pub fn as_text(&self) -> Option<Text> {
        self.as_escaped().map(Text::from)
    }

    /// The string, if this is one, without copying it.
    pub fn as_escaped(&self) -> Option<Escaped<'_>> {
        self.as_str().strip_prefix('"')?.strip_suffix('"').map(Escaped)
    }

    /// The integer, if this is one that fits.
    pub fn as_i64(&self) -> Option<i64> {
        self.as_str().parse().ok()
    }

    /// The boolean, if this is one.
    pub fn as_bool(&self) -> Option<bool> {
        self.as_str().parse().ok()
    }

    /// The elements of an array. Any other value has none.
    pub fn elements(&self) -> impl Iterator<Item = Self> + '_ {
        scan::elements(self.inside()).map(|range| self.slice(range.start + 1..range.end + 1))
    }

    /// The members of an object. Any other value has none.
    pub fn members(&self) -> impl Iterator<Item = (Escaped<'_>, Self)> + '_ {
        scan::members(self.as_str()).map(|(key, value)| (Escaped(key), self.slice(value)))
    }

    /// The first member of an object with this key.
    pub fn get(&self, key: &str) -> Option<Self> {
        scan::members(self.as_str())
            .find(|(name, _)| Escaped(name).is(key))
            .map(|(_, value)| self.slice(value))
    }

    /// This object with one member set, in its place or else last, or removed.
    pub(crate) fn with(&self, key: &str, mut value: Option<Self>) -> Self {
        let others = self
            .members()
            .filter_map(|(name, old)| Some((name, if name.is(key) { value.take()? } else { old })));
        let mut members: Members = others.map(|(name, value)| (name.into(), value)).collect();
        members.extend(value.map(|value| (key.into(), value)));
        Self::object(members)
    }

    /// The text with every control character and line separator escaped, so that a terminal obeys none of
    /// it, and it is one line to any reader.
    pub fn to_portable(&self) -> Cow<'_, str> {
        let (text, mut out, mut copied) = (self.as_str(), String::new(), 0);
        for at in memchr::memchr3_iter(0x7f, 0xc2, 0xe2, text.as_bytes()) {
            if let Some(found @ ('\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}')) = text[at..].chars().next() {
                out.extend([&text[copied..at], &format!("\\u{:04x}", u32::from(found))]);
                copied = at + found.len_utf8();
            }
        }
        if copied == 0 { text.into() } else { (out + &text[copied..]).into() }
    }

    /// The value as a stream of tokens, for building another language's objects from it.
    pub fn tokens(&self) -> Tokens<'_> {
        Tokens::new(self.as_str())
    }

    /// Whether two values are equal once key order and the spelling of floats are set aside. `1`, `1.0`
    /// and `true` all differ, and so do a null member and an absent one.
    pub fn equivalent(&self, other: &Self) -> bool {
        self == other || self.canonical(Nulls::Keep) == other.canonical(Nulls::Keep)
    }

    /// Text that is the same for equivalent values.
    pub(crate) fn canonical(&self, nulls: Nulls) -> String {
        canonical::canonical(self.tokens(), nulls)
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Json {}

impl AsRef<Self> for Json {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl std::str::FromStr for Json {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
    }
}

/// A JSON string.
impl From<&Text> for Json {
    fn from(text: &Text) -> Self {
        Self::trusted(["\"", text.escaped(), "\""].concat())
    }
}

/// A JSON string. To read JSON text, use [`Json::parse`].
impl From<&str> for Json {
    fn from(text: &str) -> Self {
        Self::build(|out| write_string(out, text))
    }
}

impl From<i64> for Json {
    fn from(number: i64) -> Self {
        Self::trusted(number.to_string())
    }
}

impl From<bool> for Json {
    fn from(value: bool) -> Self {
        Self::trusted(value.to_string())
    }
}

/// With `serde_json`, the text is written as it is.
impl serde::Serialize for Json {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_serde::<&serde_json::value::RawValue>()
            .map_err(serde::ser::Error::custom)?
            .serialize(serializer)
    }
}
