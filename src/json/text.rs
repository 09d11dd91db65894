//! Strings that may hold half a surrogate pair, and JSON's escapes.

use std::borrow::Cow;
use std::fmt::{self, Write};

use compact_str::CompactString;

use super::{Escaped, scan};

/// Any string that JSON, Python or a browser can hold. Unlike `String`, it may have half a surrogate
/// pair, as a title cut in the middle of an emoji does.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Text(CompactString);

impl Text {
    /// As it stands between the quotes of a JSON string.
    pub fn escaped(&self) -> &str {
        &self.0
    }

    /// The same, for decoding.
    pub fn as_escaped(&self) -> Escaped<'_> {
        Escaped(&self.0)
    }

    /// The string, with U+FFFD for each half of a surrogate pair.
    pub fn to_string_lossy(&self) -> Cow<'_, str> {
        self.as_escaped().to_string_lossy()
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        if scan::special(text.as_bytes(), 0) == text.len() {
            return Self(text.into());
        }
        let mut escaped = String::with_capacity(text.len() + 8);
        push_escaped(&mut escaped, text);
        Self(escaped.into())
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<&String> for Text {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<Escaped<'_>> for Text {
    fn from(escaped: Escaped<'_>) -> Self {
        Self(escaped.0.into())
    }
}

impl PartialEq<str> for Text {
    fn eq(&self, other: &str) -> bool {
        self.as_escaped().is(other)
    }
}

impl PartialEq<&str> for Text {
    fn eq(&self, other: &&str) -> bool {
        self == *other
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.to_string_lossy())
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.to_string_lossy(), f)
    }
}

impl serde::Serialize for Text {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        super::Json::from(self).serialize(serializer)
    }
}

pub(super) fn push_escaped(out: &mut String, mut text: &str) {
    while let Some((plain, rest)) = text.split_at_checked(scan::special(text.as_bytes(), 0)) {
        out.push_str(plain);
        let mut rest = rest.chars();
        let Some(special) = rest.next() else { break };
        push_code_point(out, special.into());
        text = rest.as_str();
    }
}

/// Writes one code point of a string in its one spelling, which is also Python's.
pub(super) fn push_code_point(out: &mut String, code_point: u32) {
    match char::from_u32(code_point) {
        Some('"') => out.push_str("\\\""),
        Some('\\') => out.push_str("\\\\"),
        Some('\n') => out.push_str("\\n"),
        Some('\r') => out.push_str("\\r"),
        Some('\t') => out.push_str("\\t"),
        Some('\u{8}') => out.push_str("\\b"),
        Some('\u{c}') => out.push_str("\\f"),
        Some(plain @ ' '..) => out.push(plain),
        _ => _ = write!(out, "\\u{code_point:04x}"),
    }
}

/// The code point and length of the escape that `bytes` starts with. A surrogate pair is one escape.
pub(super) fn read_escape(bytes: &[u8]) -> Option<(u32, usize)> {
    let unit = |at: usize| {
        let digits = bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)?))
    };
    let simple = match bytes.get(1)? {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 8,
        b'f' => 12,
        &same @ (b'"' | b'\\' | b'/') => same,
        _ => {
            return Some(match (unit(0)?, unit(6)) {
                (high @ 0xd800..0xdc00, Some(low @ 0xdc00..0xe000)) => {
                    (0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00), 12)
                }
                (alone, _) => (alone, 6),
            });
        }
    };
    Some((simple.into(), 2))
}
