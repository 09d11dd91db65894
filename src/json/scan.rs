//! Finds the ends of values in compact JSON. On other text the answers mean nothing, but every function
//! still returns, with positions inside the text.

use std::ops::Range;

const ONES: u64 = u64::from_ne_bytes([1; 8]);

/// The position of the next quote, backslash or control character, or the end.
#[inline]
pub(crate) fn special(bytes: &[u8], mut at: usize) -> usize {
    while let Some(word) = bytes.get(at..).and_then(<[u8]>::first_chunk::<8>) {
        let word = u64::from_le_bytes(*word);
        // Flipping bit 1 moves the quote (0x22) next to the control characters, so one test finds both.
        let low = (word ^ (ONES * 0x02)).wrapping_sub(ONES * 0x21);
        let backslash = (word ^ (ONES * b'\\' as u64)).wrapping_sub(ONES);
        let hits = (low | backslash) & !word & (ONES * 0x80);
        if hits != 0 {
            return at + hits.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    while bytes.get(at).is_some_and(|&byte| byte >= 0x20 && byte != b'"' && byte != b'\\') {
        at += 1;
    }
    at.min(bytes.len())
}

/// The position after the string that opens at `start`.
#[inline]
pub(crate) fn string_end(bytes: &[u8], start: usize) -> usize {
    // Most strings are keys, which end before a vectorised search has paid for itself.
    let near = bytes.get(..start + 17).unwrap_or(bytes);
    let mut at = special(near, start + 1);
    if near.get(at) == Some(&b'"') {
        return at + 1;
    }
    while let Some(found) = bytes.get(at..).and_then(|rest| memchr::memchr(b'"', rest)) {
        let backslashes = bytes[..at + found].iter().rev().take_while(|&&byte| byte == b'\\').count();
        at += found + 1;
        if backslashes % 2 == 0 {
            return at;
        }
    }
    bytes.len()
}

/// The position after the value that starts at `start`.
pub(crate) fn value_end(bytes: &[u8], start: usize) -> usize {
    let (mut at, mut depth) = (start, 0usize);
    while let Some(byte) = bytes.get(at) {
        match byte {
            b'"' => at = string_end(bytes, at),
            b'[' | b'{' => (at, depth) = (at + 1, depth + 1),
            b']' | b'}' | b',' if depth == 0 => return at,
            b']' | b'}' => (at, depth) = (at + 1, depth - 1),
            _ => {
                at += 1;
                continue;
            }
        }
        if depth == 0 {
            return at;
        }
    }
    bytes.len()
}

/// The deepest nesting in the text.
pub(crate) fn depth(bytes: &[u8]) -> usize {
    let (mut at, mut depth, mut deepest) = (0, 0usize, 0);
    while let Some(byte) = bytes.get(at) {
        match byte {
            b'"' => at = string_end(bytes, at) - 1,
            b'[' | b'{' => (depth, deepest) = (depth + 1, deepest.max(depth + 1)),
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        at += 1;
    }
    deepest
}

/// The ranges of the values in a comma-separated list, up to its closing bracket or the text's end.
pub(crate) fn elements(list: &str) -> impl Iterator<Item = Range<usize>> + '_ {
    let bytes = list.as_bytes();
    let mut next = Some(0);
    std::iter::from_fn(move || {
        let start = next.take()?;
        let end = value_end(bytes, start);
        next = (bytes.get(end) == Some(&b',')).then_some(end + 1);
        (end > start).then_some(start..end)
    })
}

/// The key that opens at `at`, still escaped, and the position of its value.
#[inline]
pub(crate) fn key(text: &str, at: usize) -> Option<(&str, usize)> {
    let bytes = text.as_bytes();
    if bytes.get(at) != Some(&b'"') {
        return None;
    }
    let end = string_end(bytes, at);
    (bytes.get(end) == Some(&b':')).then_some((text.get(at + 1..end - 1)?, end + 1))
}

/// The keys of an object, still escaped, with the ranges of their values.
pub(crate) fn members(object: &str) -> impl Iterator<Item = (&str, Range<usize>)> {
    let mut next = object.starts_with('{').then_some(1);
    std::iter::from_fn(move || {
        let (key, start) = key(object, next.take()?)?;
        let end = value_end(object.as_bytes(), start);
        next = (object.as_bytes().get(end) == Some(&b',')).then_some(end + 1);
        Some((key, start..end))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_string_ends_at_its_first_quote_that_is_not_escaped() {
        for escapes in ["", r#"\""#, r"\\", r#"\\\""#, r"\n\\\\", r#"\"\"\\"#] {
            for (before, after) in (0..40).flat_map(|before| [(before, 0), (before, 1), (before, 40)]) {
                let string = format!(r#""{}{escapes}{}""#, "a".repeat(before), "b".repeat(after));
                let list = format!(r#"[{string},"c"]"#);
                assert_eq!(super::string_end(list.as_bytes(), 1), 1 + string.len(), "{string}");
                let unended = &string.as_bytes()[..string.len() - 1];
                assert_eq!(super::string_end(unended, 0), unended.len(), "{string}");
            }
        }
    }

    #[test]
    fn special_finds_exactly_quotes_backslashes_and_controls() {
        for byte in 0..=u8::MAX {
            for (at, filler) in (0..20).flat_map(|at| [(at, b'a'), (at, b' '), (at, b'!'), (at, 0xc3)]) {
                let mut bytes = [filler; 20];
                bytes[at] = byte;
                let expected = if byte < 0x20 || byte == b'"' || byte == b'\\' { at } else { 20 };
                assert_eq!(super::special(&bytes, 0), expected, "byte {byte:#x} at {at}");
            }
        }
    }
}
