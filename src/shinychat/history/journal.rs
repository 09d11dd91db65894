//! The two append-only files of a v1 conversation.
//!
//! Lines end at a line feed and nowhere else. A torn line is never repaired by its writer, so the next
//! save's first entry follows it on the same line, whole.

use std::hash::Hash;

use foldhash::HashMap;

use crate::Json;

/// No real line is torn this often, and each try reads the rest of the line.
const MOST_TRIES: usize = 64;

pub(super) struct Journal<K> {
    file: &'static str,
    /// The last entry for each key, and whether a node has asked for it.
    entries: HashMap<K, (Json, bool)>,
}

impl<K: Hash + Eq> Journal<K> {
    /// Reads lines of `{key: ..., "data": ...}`. `check` gives the key of an entry that is well typed.
    pub(super) fn read(
        file: &'static str,
        bytes: &[u8],
        key: &str,
        check: impl Fn(&Json, &Json) -> Option<K>,
        repairs: &mut Vec<String>,
    ) -> Self {
        let entry = |text: &[u8]| {
            let (mut name, mut data) = (None, None);
            for (field, value) in Json::from_slice(text).ok()?.members() {
                if field.raw() == key {
                    name = Some(value);
                } else if field.raw() == "data" {
                    data = Some(value);
                }
            }
            let data = data?;
            Some((check(&name?, &data)?, (data, false)))
        };
        let (mut entries, mut start) = (HashMap::default(), 0);
        let (mut fused, mut lost) = (Vec::new(), Vec::new());
        for (number, end) in (1..).zip(memchr::memchr_iter(b'\n', bytes).chain([bytes.len()])) {
            let line = bytes[start..end].trim_ascii();
            start = end + 1;
            if let Some(whole) = entry(line) {
                entries.extend([whole]);
            } else if !line.is_empty() && line != "\u{feff}".as_bytes() {
                let recovered = recover(line, &format!("{{\"{key}\":"), entry);
                if recovered.is_empty() { &mut lost } else { &mut fused }.push(number);
                entries.extend(recovered.into_iter().rev());
            }
        }
        repairs.extend(lines(file, &fused, "recovered the whole entries after a torn one"));
        repairs.extend(lines(file, &lost, "skipped what is torn or is no entry"));
        Self { file, entries }
    }

    pub(super) fn take(&mut self, key: &K) -> Option<Json> {
        self.entries.get_mut(key).map(|(data, used)| {
            *used = true;
            data.clone()
        })
    }

    /// Says how many entries no node asked for, if any.
    pub(super) fn unused(&self) -> Option<String> {
        let count = self.entries.values().filter(|(_, used)| !used).count();
        let what = if count == 1 { "entry" } else { "entries" };
        (count > 0).then(|| format!("{}: left out {count} {what} that no node refers to", self.file))
    }
}

/// The whole entries in a line that is not one, last first.
fn recover<T>(line: &[u8], opening: &str, entry: impl Fn(&[u8]) -> Option<T>) -> Vec<T> {
    let starts: Vec<usize> = memchr::memmem::rfind_iter(line, opening).take(MOST_TRIES).collect();
    let (mut found, mut ends) = (Vec::new(), vec![line.len()]);
    for start in starts {
        // An opening may be a payload's own, so it bounds an entry only if no longer one is whole.
        let longest =
            [ends.first(), ends.last()].into_iter().flatten().find_map(|&end| entry(line.get(start..end)?));
        if let Some(whole) = longest {
            found.push(whole);
            ends.clear();
        }
        ends.push(start);
    }
    found
}

fn lines(file: &str, numbers: &[usize], what: &str) -> Option<String> {
    let (first, more) = numbers.split_first()?;
    let more = if more.is_empty() { String::new() } else { format!(" and {} more", more.len()) };
    Some(format!("{file}, line {first}{more}: {what}"))
}
