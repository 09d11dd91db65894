//! Checks JSON text and gives it its one compact spelling, in a single pass with no recursion.

use super::scan;
use super::text::{push_code_point, read_escape};
use crate::{Error, Result, limits};

pub(super) fn normalize(text: &str, wrappers: usize) -> Result<String> {
    limits::check("the size of a JSON text in bytes", text.len(), limits::RECORD_BYTES)?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let mut pass = Pass { text, at: 0, copied: 0, out: String::with_capacity(text.len()) };
    pass.document(wrappers)?;
    pass.replace(0, "");
    Ok(pass.out)
}

pub(super) fn invalid(bytes: &[u8], at: usize, reason: &'static str) -> Error {
    let before = bytes.get(..at).unwrap_or(bytes);
    let line_start = memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1);
    let characters = before.iter().skip(line_start).filter(|&&byte| byte & 0xc0 != 0x80).count();
    Error::InvalidJson {
        line: memchr::memchr_iter(b'\n', before).count() + 1,
        column: characters + 1,
        reason,
    }
}

struct Pass<'a> {
    text: &'a str,
    at: usize,
    /// Text from here to `at` is good as it stands, and is yet to be copied.
    copied: usize,
    out: String,
}

impl Pass<'_> {
    fn document(&mut self, wrappers: usize) -> Result<()> {
        let mut closers = smallvec::SmallVec::<[u8; 32]>::new();
        loop {
            if let Some(closer) = self.value()? {
                let depth = (closers.len() + 1).saturating_sub(wrappers);
                limits::check("the depth of nested JSON", depth, limits::NESTING)?;
                if self.next() == Some(closer) {
                    self.at += 1;
                } else {
                    closers.push(closer);
                    self.key_if(closer)?;
                    continue;
                }
            }
            loop {
                match (self.next(), closers.last().copied()) {
                    (None, None) => return Ok(()),
                    (Some(_), None) => return Err(self.fail("text follows the value")),
                    (Some(b','), Some(closer)) => {
                        self.at += 1;
                        self.key_if(closer)?;
                        break;
                    }
                    (byte, closer) if byte == closer => {
                        self.at += 1;
                        closers.pop();
                    }
                    _ => return Err(self.fail("expected a comma or a closing bracket")),
                }
            }
        }
    }

    /// Passes a scalar, or an opening bracket whose closer it returns.
    #[inline]
    fn value(&mut self) -> Result<Option<u8>> {
        match self.next() {
            Some(b'"') => self.string()?,
            Some(opener @ (b'{' | b'[')) => {
                self.at += 1;
                return Ok(Some(if opener == b'{' { b'}' } else { b']' }));
            }
            Some(b'0'..=b'9' | b'-') if !self.rest().starts_with(b"-I") => self.number()?,
            _ => {
                let found = |words: [&str; 3]| {
                    words.into_iter().find(|word| self.rest().starts_with(word.as_bytes())).map(str::len)
                };
                if let Some(len) = found(["null", "true", "false"]) {
                    self.at += len;
                } else if let Some(len) = found(["NaN", "Infinity", "-Infinity"]) {
                    self.replace(len, "null");
                } else {
                    return Err(self.fail("expected a value"));
                }
            }
        }
        Ok(None)
    }

    #[inline]
    fn key_if(&mut self, closer: u8) -> Result<()> {
        if closer == b'}' {
            if self.next() != Some(b'"') {
                return Err(self.fail("expected a key in double quotes"));
            }
            self.string()?;
            if self.next() != Some(b':') {
                return Err(self.fail("expected a colon"));
            }
            self.at += 1;
        }
        Ok(())
    }

    #[inline]
    fn string(&mut self) -> Result<()> {
        self.at += 1;
        loop {
            self.at = scan::special(self.text.as_bytes(), self.at);
            match self.rest() {
                [b'"', ..] => {
                    self.at += 1;
                    return Ok(());
                }
                [b'\\', b'n' | b'"' | b'\\' | b't' | b'r' | b'b' | b'f', ..] => self.at += 2,
                escape @ [b'\\', ..] => {
                    let (code_point, len) = read_escape(escape).ok_or_else(|| self.fail("invalid escape"))?;
                    self.replace(len, "");
                    push_code_point(&mut self.out, code_point);
                }
                _ => return Err(self.fail("a control character in a string must be escaped")),
            }
        }
    }

    fn number(&mut self) -> Result<()> {
        self.skip(b"-");
        if !self.skip(b"0") {
            self.digits()?;
        }
        if self.skip(b".") {
            self.digits()?;
        }
        if self.skip(b"eE") {
            self.skip(b"+-");
            self.digits()?;
        }
        Ok(())
    }

    fn digits(&mut self) -> Result<()> {
        let count = self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        if count == 0 { Err(self.fail("expected a digit")) } else { Ok(()) }
    }

    fn skip(&mut self, any: &[u8]) -> bool {
        let found = self.rest().first().is_some_and(|byte| any.contains(byte));
        self.at += usize::from(found);
        found
    }

    /// Drops whitespace, and returns the byte after it.
    #[inline]
    fn next(&mut self) -> Option<u8> {
        let byte = *self.text.as_bytes().get(self.at)?;
        if byte > b' ' {
            return Some(byte);
        }
        let spaces =
            self.rest().iter().take_while(|byte| matches!(byte, b' ' | b'\n' | b'\r' | b'\t')).count();
        self.replace(spaces, "");
        self.rest().first().copied()
    }

    #[inline]
    fn replace(&mut self, len: usize, with: &str) {
        self.out.push_str(self.text.get(self.copied..self.at).unwrap_or_default());
        self.out.push_str(with);
        self.at += len;
        self.copied = self.at;
    }

    #[inline]
    fn rest(&self) -> &[u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    #[cold]
    fn fail(&self, reason: &'static str) -> Error {
        invalid(
            self.text.as_bytes(),
            self.at,
            if self.rest().is_empty() { "the text ends too soon" } else { reason },
        )
    }
}
