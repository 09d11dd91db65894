//! Reads typed fields from compact JSON, passing over each byte once.

use super::{Escaped, Json, Text, scan};
use crate::{Error, Result};

/// A position in a value. Each method consumes one value, and names `field` if it is of the wrong type.
pub(crate) struct Reader<'a> {
    json: &'a Json,
    text: &'a str,
    at: usize,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(json: &'a Json) -> Self {
        Self { json, text: json.as_str(), at: 0 }
    }

    pub(crate) fn value(&mut self) -> Json {
        let start = self.at;
        self.raw();
        self.json.slice(start..self.at)
    }

    /// Calls `member` with each key; it must consume the value. `[]` counts as `{}`, as R writes it.
    pub(crate) fn object(
        &mut self,
        field: &str,
        mut member: impl FnMut(&mut Self, Escaped<'a>) -> Result<()>,
    ) -> Result<()> {
        if self.eat("{}") || self.eat("[]") {
            return Ok(());
        }
        self.sequence(field, ["{", "}", "an object"], |reader| {
            let (key, at) = scan::key(reader.text, reader.at).ok_or_else(|| expected(field, "an object"))?;
            reader.at = at;
            member(reader, Escaped(key))
        })
    }

    pub(crate) fn list<T, L: Default + Extend<T>>(
        &mut self,
        field: &str,
        mut element: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<L> {
        let mut list = L::default();
        if !self.eat("[]") {
            self.sequence(field, ["[", "]", "a list"], |reader| {
                element(reader).map(|value| list.extend([value]))
            })?;
        }
        Ok(list)
    }

    /// `None` for null, and otherwise what `read` gives.
    pub(crate) fn optional<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        if self.eat("null") { Ok(None) } else { read(self).map(Some) }
    }

    pub(crate) fn escaped(&mut self, field: &str) -> Result<Escaped<'a>> {
        let inside = self.raw().strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        inside.map(Escaped).ok_or_else(|| expected(field, "a string"))
    }

    pub(crate) fn text(&mut self, field: &str) -> Result<Text> {
        self.escaped(field).map(Text::from)
    }

    pub(crate) fn integer(&mut self, field: &str) -> Result<i64> {
        self.raw().parse().map_err(|_| expected(field, "an integer of at most 64 bits"))
    }

    pub(crate) fn boolean(&mut self, field: &str) -> Result<bool> {
        self.raw().parse().map_err(|_| expected(field, "true or false"))
    }

    /// An object, kept whole.
    pub(crate) fn map(&mut self, field: &str) -> Result<Json> {
        if self.eat("[]") {
            return Ok(Json::empty_object());
        }
        Some(self.value()).filter(Json::is_object).ok_or_else(|| expected(field, "an object"))
    }

    fn sequence(
        &mut self,
        field: &str,
        [open, close, what]: [&str; 3],
        mut item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let mut more = self.eat(open);
        while more {
            item(self)?;
            if self.eat(close) {
                return Ok(());
            }
            more = self.eat(",");
        }
        Err(expected(field, what))
    }

    fn raw(&mut self) -> &'a str {
        let start = self.at;
        self.at = scan::value_end(self.text.as_bytes(), start);
        self.text.get(start..self.at).unwrap_or_default()
    }

    #[inline]
    fn eat(&mut self, token: &str) -> bool {
        let found = self.text.as_bytes().get(self.at..self.at + token.len()) == Some(token.as_bytes());
        if found {
            self.at += token.len();
        }
        found
    }
}

#[cold]
fn expected(field: &str, what: &str) -> Error {
    Error::record(field, format!("must be {what}"))
}
