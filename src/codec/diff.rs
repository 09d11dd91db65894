//! Finds what a new value has in common with an old one, so that only the rest is stored.

use std::ops::Range;

use foldhash::HashMap;

use crate::json::scan;

/// A shorter match is not worth a span of its own.
pub(crate) const SHORTEST_MATCH: usize = 32;

/// A new value is a series of these.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Source {
    /// These bytes of the old value.
    Old(Range<usize>),
    /// These bytes of the new one.
    New(Range<usize>),
}

#[derive(Default)]
struct Sources(Vec<Source>);

impl Sources {
    fn push(&mut self, source: Source) {
        match (self.0.last_mut(), source) {
            (_, Source::Old(range) | Source::New(range)) if range.is_empty() => {}
            (Some(Source::Old(last)), Source::Old(range)) | (Some(Source::New(last)), Source::New(range))
                if last.end == range.start =>
            {
                last.end = range.end;
            }
            (_, source) => self.0.push(source),
        }
    }
}

fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let whole =
        32 * a.as_chunks::<32>().0.iter().zip(b.as_chunks::<32>().0).take_while(|(a, b)| a == b).count();
    whole + a.iter().zip(b).skip(whole).take_while(|(a, b)| a == b).count()
}

fn common_suffix(a: &[u8], b: &[u8]) -> usize {
    let (chunks_a, chunks_b) = (a.as_rchunks::<32>().1.iter().rev(), b.as_rchunks::<32>().1.iter().rev());
    let whole = 32 * chunks_a.zip(chunks_b).take_while(|(a, b)| a == b).count();
    whole + a.iter().rev().zip(b.iter().rev()).skip(whole).take_while(|(a, b)| a == b).count()
}

fn slice(bytes: &[u8], range: Range<usize>) -> &[u8] {
    bytes.get(range).unwrap_or_default()
}

/// Compares any bytes. The common start and end are kept however short they are, so that text which is
/// streamed into the middle of a message lies in one piece.
pub(crate) fn bytes(old: &[u8], new: &[u8]) -> Vec<Source> {
    let start = common_prefix(old, new);
    let end = common_suffix(slice(old, start..old.len()), slice(new, start..new.len()));
    let (old_end, new_end, mut sources) = (old.len() - end, new.len() - end, Sources::default());
    sources.push(Source::Old(0..start));

    // Where each aligned chunk of the old middle starts.
    let chunks = slice(old, start..old_end).as_chunks::<SHORTEST_MATCH>().0;
    let known: HashMap<_, _> = chunks
        .iter()
        .enumerate()
        .rev()
        .map(|(number, chunk)| (chunk, start + number * SHORTEST_MATCH))
        .collect();
    let (mut done, mut at) = (start, start);
    while let Some(chunk) = slice(new, at..new_end).first_chunk().filter(|_| !known.is_empty()) {
        let Some(&from) = known.get(chunk) else {
            // Long new text is skimmed. An odd stride still meets every alignment.
            at += if at - done < 8 * SHORTEST_MATCH { 1 } else { SHORTEST_MATCH + 1 };
            continue;
        };
        let before = common_suffix(slice(old, 0..from), slice(new, done..at));
        let after = common_prefix(slice(old, from..old_end), slice(new, at..new_end));
        if before + after < 2 * SHORTEST_MATCH {
            at += 1;
            continue;
        }
        sources.push(Source::New(done..at - before));
        sources.push(Source::Old(from - before..from + after));
        (done, at) = (at + after, at + after);
    }
    sources.push(Source::New(done..new_end));
    sources.push(Source::Old(old_end..old.len()));
    sources.0
}

/// Compares two lists of JSON, each item followed by a comma. Only whole items match, so a window that
/// slides along a list stays one span.
pub(crate) fn lists(old: &str, new: &str) -> Vec<Source> {
    let mut sources = Sources::default();
    if new.starts_with(old) {
        sources.push(Source::Old(0..old.len()));
        sources.push(Source::New(old.len()..new.len()));
        return sources.0;
    }
    let items = |list| scan::elements(list).map(|item| item.start..item.end + 1);
    let mut known = HashMap::default();
    for item in items(old).filter(|item| item.len() >= SHORTEST_MATCH) {
        known.entry(old.get(item.clone())).or_insert(item);
    }
    for item in items(new) {
        let next = match sources.0.last() {
            Some(Source::Old(last)) => Some(last.end..last.end + item.len()),
            _ => None,
        };
        let text = new.get(item.clone());
        let same = next.filter(|next| old.get(next.clone()) == text).or_else(|| known.get(&text).cloned());
        sources.push(same.map_or(Source::New(item), Source::Old));
    }
    sources.0
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rebuilt(old: &[u8], new: &[u8], sources: &[Source]) -> (Vec<u8>, usize) {
        let bytes = |source: &Source| match source.clone() {
            Source::Old(range) => old[range].to_vec(),
            Source::New(range) => new[range].to_vec(),
        };
        let fresh =
            sources.iter().map(|source| if let Source::New(range) = source { range.len() } else { 0 });
        (sources.iter().flat_map(bytes).collect(), fresh.sum())
    }

    #[test]
    fn scattered_changes_cost_their_own_size() {
        let old: Vec<u8> = (0..20_000u32).flat_map(|number| format!("{number},").into_bytes()).collect();
        let mut new = old.clone();
        new.splice(90_000..90_010, *b"late");
        new.splice(40_000..40_000, *b"inserted");
        new.splice(100..600, []);
        let (again, fresh) = rebuilt(&old, &new, &bytes(&old, &new));
        assert!(again == new && fresh <= 12, "{fresh}");
    }

    #[test]
    fn a_sliding_window_is_one_old_stretch_and_one_new() {
        let list = |items: Range<u32>| items.map(|number| format!("\"{number:040}\",")).collect::<String>();
        let (old, new) = (list(0..10), list(2..11));
        assert_eq!(lists(&old, &new), [Source::Old(86..430), Source::New(344..387)]);
    }
}
