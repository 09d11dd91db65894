//! Compact JSON as a flat stream of tokens.

use std::borrow::Cow;

use super::scan;
use super::text::read_escape;

/// One step through a [`Json`](super::Json) value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Token<'a> {
    /// `{`
    Object,
    /// `[`
    Array,
    /// The end of the innermost object or array.
    End,
    /// A member's key. Its value follows.
    Key(Escaped<'a>),
    /// A string.
    String(Escaped<'a>),
    /// A number, as written.
    Number(&'a str),
    /// `true` or `false`.
    Bool(bool),
    /// `null`
    Null,
}

/// The iterator of [`Json::tokens`](super::Json::tokens).
#[derive(Debug, Clone)]
pub struct Tokens<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Tokens<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    #[inline]
    fn next(&mut self) -> Option<Token<'a>> {
        let bytes = self.text.as_bytes();
        let start = self.at + usize::from(matches!(bytes.get(self.at)?, b',' | b':'));
        let (token, end) = match bytes.get(start)? {
            b'"' => {
                let end = scan::string_end(bytes, start);
                let string = Escaped(self.text.get(start + 1..end - 1)?);
                (if bytes.get(end) == Some(&b':') { Token::Key(string) } else { Token::String(string) }, end)
            }
            b'{' => (Token::Object, start + 1),
            b'[' => (Token::Array, start + 1),
            b'}' | b']' => (Token::End, start + 1),
            b't' => (Token::Bool(true), start + 4),
            b'f' => (Token::Bool(false), start + 5),
            b'n' => (Token::Null, start + 4),
            _ => {
                let end = scan::value_end(bytes, start).max(start + 1);
                (Token::Number(self.text.get(start..end)?), end)
            }
        };
        self.at = end;
        Some(token)
    }
}

/// A string as it stands between its quotes. Equal strings are spelled alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Escaped<'a>(pub(crate) &'a str);

impl<'a> Escaped<'a> {
    /// The text, escapes included.
    pub fn raw(self) -> &'a str {
        self.0
    }

    /// Whether the string is `other`.
    #[inline]
    pub fn is(self, other: &str) -> bool {
        match self.0.len().cmp(&other.len()) {
            std::cmp::Ordering::Less => false,
            std::cmp::Ordering::Equal => self.0 == other && !other.contains('\\'),
            std::cmp::Ordering::Greater => {
                self.0.contains('\\') && self.to_str().is_some_and(|text| text == other)
            }
        }
    }

    /// The string, unless it has half a surrogate pair.
    pub fn to_str(self) -> Option<Cow<'a, str>> {
        let (text, whole) = self.decode();
        whole.then_some(text)
    }

    /// The string, with U+FFFD for each half of a surrogate pair.
    pub fn to_string_lossy(self) -> Cow<'a, str> {
        self.decode().0
    }

    /// The string's UTF-16 code units, which lose nothing.
    pub fn to_utf16(self) -> Vec<u16> {
        let mut units = Vec::new();
        for (plain, escape) in self.parts() {
            units.extend(plain.encode_utf16());
            match escape.map(|code_point| char::from_u32(code_point).ok_or(code_point)) {
                Some(Ok(character)) => units.extend_from_slice(character.encode_utf16(&mut [0; 2])),
                Some(Err(half)) => units.push(half as u16),
                None => {}
            }
        }
        units
    }

    fn decode(self) -> (Cow<'a, str>, bool) {
        if memchr::memchr(b'\\', self.0.as_bytes()).is_none() {
            return (Cow::Borrowed(self.0), true);
        }
        let (mut text, mut whole) = (String::with_capacity(self.0.len()), true);
        for (plain, escape) in self.parts() {
            text.push_str(plain);
            if let Some(character) = escape.map(char::from_u32) {
                whole &= character.is_some();
                text.push(character.unwrap_or(char::REPLACEMENT_CHARACTER));
            }
        }
        (Cow::Owned(text), whole)
    }

    /// Each stretch of plain text, with the code point of the escape that ends it.
    fn parts(self) -> impl Iterator<Item = (&'a str, Option<u32>)> {
        let mut rest = Some(self.0);
        std::iter::from_fn(move || {
            let text = rest.take()?;
            let (plain, tail) =
                text.split_at_checked(memchr::memchr(b'\\', text.as_bytes()).unwrap_or(text.len()))?;
            let escape = read_escape(tail.as_bytes());
            rest = escape.and_then(|(_, len)| tail.get(len..));
            Some((plain, escape.map(|(code_point, _)| code_point)))
        })
    }
}
