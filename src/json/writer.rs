//! Writes compact JSON.

use std::fmt::{Display, Write};

use super::text::push_escaped;
use super::{Json, Members, Text};

pub(crate) fn write_string(out: &mut String, text: &str) {
    out.push('"');
    push_escaped(out, text);
    out.push('"');
}

pub(crate) fn write_array<T>(
    out: &mut String,
    elements: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut String, T),
) {
    out.push('[');
    for (position, element) in elements.into_iter().enumerate() {
        if position > 0 {
            out.push(',');
        }
        write(out, element);
    }
    out.push(']');
}

/// Writes one object. Keys are given already escaped.
pub(crate) struct ObjectWriter<'a> {
    out: &'a mut String,
    empty: bool,
}

impl<'a> ObjectWriter<'a> {
    pub(crate) fn new(out: &'a mut String) -> Self {
        out.push('{');
        Self { out, empty: true }
    }

    /// Starts a member, whose value the caller then writes.
    #[inline]
    pub(crate) fn key(&mut self, key: &str) -> &mut String {
        self.out.push_str(if self.empty { "\"" } else { ",\"" });
        self.empty = false;
        self.out.push_str(key);
        self.out.push_str("\":");
        self.out
    }

    pub(crate) fn json(&mut self, key: &str, value: &Json) {
        self.key(key).push_str(value.as_str());
    }

    pub(crate) fn string(&mut self, key: &str, value: &str) {
        write_string(self.key(key), value);
    }

    pub(crate) fn text(&mut self, key: &str, value: &Text) {
        let out = self.key(key);
        out.push('"');
        out.push_str(value.escaped());
        out.push('"');
    }

    /// Writes a number or a boolean.
    pub(crate) fn scalar(&mut self, key: &str, value: impl Display) {
        _ = write!(self.key(key), "{value}");
    }

    pub(crate) fn null(&mut self, key: &str) {
        self.key(key).push_str("null");
    }

    pub(crate) fn members(&mut self, members: &Members) {
        for (key, value) in members {
            self.json(key.escaped(), value);
        }
    }

    pub(crate) fn end(self) {
        self.out.push('}');
    }
}
