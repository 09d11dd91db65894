//! Which of shinychat's values are stored once per partition: HTML dependencies and system prompts.
//!
//! A value is cut out and put back as plain text, so a payload that only looks like one comes to no harm.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::chat::PROMPT;
use crate::json::scan;
use crate::model::StateKey;

/// A shorter dependency or prompt costs less in place than a reference to it would.
const SHORTEST_VALUE: usize = 64;

const DEPENDENCY_KEYS: [&str; 3] = ["\"html_dep", "\"htmlDep", "\"dependencie"];
const LIST_OF_OBJECTS: &str = "s\":[{";

static LISTS: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(LIST_OF_OBJECTS));

/// The parts of new JSON that are worth sharing, in order. `key` is that of the state entry that it is in.
pub(crate) fn shareable(key: Option<StateKey>, text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    if key == Some(PROMPT) {
        found.push(0..text.len());
    } else {
        for at in LISTS.find_iter(text.as_bytes()) {
            let is_new = found.last().is_none_or(|last: &Range<usize>| at >= last.end);
            if is_new && DEPENDENCY_KEYS.iter().any(|key| text[..at].ends_with(key)) {
                let first = at + LIST_OF_OBJECTS.len() - 1;
                found.extend(scan::elements(&text[first..]).map(|item| first + item.start..first + item.end));
            }
        }
    }
    found.retain(|range| range.len() >= SHORTEST_VALUE);
    found
}
