//! Stores a snapshot of turns as copies from its parent's turns plus what is new, so that a snapshot on
//! every node, or a sliding window of turns, takes space in proportion to new content.

use std::ops::Range;

use foldhash::HashMap;

use super::{Found, Hole, Template};
use crate::json::scan;

/// Snapshots shorter than this are stored whole.
pub(crate) const SHORTEST: usize = 256;

/// A shorter turn is not worth starting a copy for.
const SHORTEST_COPY: usize = 32;

/// The template for `turns`, if it can copy from `parent`. Both are turns separated by commas.
pub(crate) fn diff(parent: &str, turns: &str, found: &mut Found) -> Option<Template> {
    let copies = copies(parent, turns);
    if copies.iter().map(|(_, from)| from.len()).sum::<usize>() < SHORTEST / 2 {
        return None;
    }
    let (mut template, mut at) = (Template::default(), 0);
    for (start, from) in copies {
        template.push(turns.get(at..start)?, found);
        at = start + from.len();
        template.holes.push((template.text.len(), Hole::Copy(from)));
    }
    template.push(turns.get(at..)?, found);
    Some(template)
}

/// Where in `turns` each copy starts, and which bytes of `parent` it takes. Copies are of whole turns.
fn copies(parent: &str, turns: &str) -> Vec<(usize, Range<usize>)> {
    if turns.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with(',')) {
        return vec![(0, 0..parent.len())];
    }
    let mut known = HashMap::default();
    for range in scan::elements(parent) {
        known.entry(parent.get(range.clone())).or_insert(range);
    }
    let mut copies: Vec<(usize, Range<usize>)> = Vec::new();
    for range in scan::elements(turns) {
        if let Some((start, from)) =
            copies.last_mut().filter(|(start, from)| start + from.len() + 1 == range.start)
        {
            let end = from.start + (range.end - *start);
            if parent.get(from.end..end) == turns.get(range.start - 1..range.end) {
                from.end = end;
                continue;
            }
        }
        let from = known.get(&turns.get(range.clone())).filter(|from| from.len() >= SHORTEST_COPY);
        copies.extend(from.map(|from| (range.start, from.clone())));
    }
    copies
}
