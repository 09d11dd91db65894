//! Finds the parts of compact JSON that are worth storing once per partition.
//!
//! A part is cut out and put back as plain text, so a payload that only looks like one of these comes to
//! no harm.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::json::scan;

/// A shorter dependency or prompt costs less in place than a reference to it would.
const SHORTEST_VALUE: usize = 64;
const SHORTEST_BASE64: usize = 512;
/// A shorter string compresses better among its neighbours.
const SHORTEST_STRING: usize = 16 << 10;

const DEPENDENCY_KEYS: [&str; 3] = ["\"html_dep", "\"htmlDep", "\"dependencie"];
const LIST_OF_OBJECTS: &str = "s\":[{";
const PROMPT: &str = r#""kind":"system_prompt","version":1,"mode":"snapshot","data":"#;

static FINDERS: LazyLock<[Finder<'static>; 2]> = LazyLock::new(|| [LIST_OF_OBJECTS, PROMPT].map(Finder::new));

/// The parts, in order, with no overlaps.
pub(super) fn shareable(text: &str) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    let [lists, prompts] = &*FINDERS;
    dependencies(text, lists, &mut spans);
    let prompt = prompts.find(text.as_bytes()).map(|at| at + PROMPT.len());
    let prompt = prompt.map(|start| start..scan::value_end(text.as_bytes(), start));
    add(&mut spans, prompt.filter(|span| span.len() >= SHORTEST_VALUE));
    add(&mut spans, base64(text.as_bytes()));
    if text.len() >= SHORTEST_STRING {
        add(&mut spans, strings(text.as_bytes()).filter(|span| span.len() >= SHORTEST_STRING));
    }
    spans
}

/// Adds those of `more`, which are in order, that overlap none of `spans`.
fn add(spans: &mut Vec<Range<usize>>, more: impl IntoIterator<Item = Range<usize>>) {
    let is_free = |new: &Range<usize>| {
        spans.get(spans.partition_point(|old| old.end <= new.start)).is_none_or(|old| old.start >= new.end)
    };
    let free: Vec<_> = more.into_iter().filter(is_free).collect();
    if !free.is_empty() {
        spans.extend(free);
        spans.sort_by_key(|span| span.start);
    }
}

fn dependencies(text: &str, lists: &Finder<'_>, spans: &mut Vec<Range<usize>>) {
    let mut passed = 0;
    for at in lists.find_iter(text.as_bytes()) {
        let before = text.get(..at).unwrap_or_default();
        if at >= passed && DEPENDENCY_KEYS.iter().any(|key| before.ends_with(key)) {
            let first = at + LIST_OF_OBJECTS.len() - 1;
            for element in scan::elements(text.get(first..).unwrap_or_default()) {
                passed = first + element.end;
                spans.extend((element.len() >= SHORTEST_VALUE).then_some(first + element.start..passed));
            }
        }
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
        at = scan::string_end(bytes, start).0;
        Some(start..at)
    })
}
