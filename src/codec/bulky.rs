//! Finds the parts of any JSON that are bulky enough to store once per partition: attachments and long strings.

use std::ops::Range;

use crate::json::scan;

const SHORTEST_BASE64: usize = 512;
/// A shorter string compresses better among its neighbours.
const SHORTEST_STRING: usize = 16 << 10;

/// Adds them to `parts`, which stay in order and never overlap.
pub(crate) fn add_to(parts: &mut Vec<Range<usize>>, text: &str) {
    add(parts, base64(text.as_bytes()));
    if text.len() >= SHORTEST_STRING {
        add(parts, strings(text.as_bytes()).filter(|part| part.len() >= SHORTEST_STRING));
    }
}

/// Adds those of `more`, which are in order, that overlap none of `parts`.
fn add(parts: &mut Vec<Range<usize>>, more: impl IntoIterator<Item = Range<usize>>) {
    let is_free = |new: &Range<usize>| {
        parts.get(parts.partition_point(|old| old.end <= new.start)).is_none_or(|old| old.start >= new.end)
    };
    let free: Vec<_> = more.into_iter().filter(is_free).collect();
    if !free.is_empty() {
        parts.extend(free);
        parts.sort_by_key(|part| part.start);
    }
}

fn is_base64(byte: u8) -> bool {
    // With no branches, so that a chunk is tested in vector registers.
    ((byte | 0x20).wrapping_sub(b'a') < 26) | (byte.wrapping_sub(b'/') < 11) | (byte == b'+')
}

/// Long stretches of base64, in whole groups of four. Probes are far apart, so prose is barely read.
fn base64(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> + '_ {
    let mut probe = SHORTEST_BASE64 - 1;
    std::iter::from_fn(move || {
        loop {
            let (before, after) = bytes.split_at_checked(probe)?;
            let mut start = probe - before.iter().rev().take_while(|&&byte| is_base64(byte)).count();
            let is_whole = |chunk: &&[u8; 32]| chunk.iter().fold(true, |all, &byte| all & is_base64(byte));
            let chunks = 32 * after.as_chunks::<32>().0.iter().take_while(is_whole).count();
            let end = probe + chunks + after.iter().skip(chunks).take_while(|&&byte| is_base64(byte)).count();
            probe = end + SHORTEST_BASE64;
            // The letter of an escape such as \n is no part of the data.
            start += usize::from(start.checked_sub(1).and_then(|at| bytes.get(at)) == Some(&b'\\'));
            if end >= start + SHORTEST_BASE64 {
                return Some(start..end - (end - start) % 4);
            }
        }
    })
}

fn strings(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> + '_ {
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = at + bytes.get(at..)?.iter().position(|&byte| byte == b'"')?;
        at = scan::string_end(bytes, start);
        Some(start..at)
    })
}
