//! Matches what a person typed against a text, and cuts a snippet around the match.

mod fold;

use std::ops::Range;

use memchr::memmem::Finder;
use unicode_normalization::char::compose;

use self::fold::{fold, source_position};
use crate::Message;

/// Characters on each side of a match.
const CONTEXT: usize = 40;

/// Words and quoted phrases, which must all be there, in any order.
pub(crate) struct Query(Vec<Phrase>);

/// Folded words that follow one another with only spaces, punctuation or markup between them.
struct Phrase {
    first: Finder<'static>,
    others: Vec<String>,
}

impl Query {
    /// A quote at the start of a word opens a phrase, which ends at the next quote or with the text.
    pub(crate) fn parse(typed: &str) -> Self {
        let (typed, mut phrases) = (fold(typed), Vec::new());
        let mut rest = typed.trim_start();
        while !rest.is_empty() {
            let (phrase, after) = match rest.strip_prefix('"') {
                Some(quoted) => quoted.split_once('"').unwrap_or((quoted, "")),
                None => rest.split_once(char::is_whitespace).unwrap_or((rest, "")),
            };
            let is_exact = rest.starts_with('"') && phrase.split_whitespace().count() == 1;
            let mut words = phrase.split_whitespace().map(|word| if is_exact { word } else { bare(word) });
            phrases.extend(words.next().map(|first| Phrase {
                first: Finder::new(first).into_owned(),
                others: words.map(str::to_owned).collect(),
            }));
            rest = after.trim_start();
        }
        Self(phrases)
    }

    /// The first match with the words around it, on one line, if the text has all of the query.
    pub(crate) fn in_text(&self, text: &str) -> Option<String> {
        let folded = fold(text);
        let matches: Vec<_> = self.0.iter().map(|phrase| phrase.find(&folded)).collect::<Option<_>>()?;
        matches.into_iter().min_by_key(|found| found.start).map(|found| snippet(text, found, CONTEXT))
    }

    /// As `in_text`, for all that a message shows: its text, reasoning, tools and the names of its files.
    pub(crate) fn in_message(&self, message: &Message) -> Option<String> {
        let parts = message.parts();
        let words = parts.iter().flat_map(|part| part.words()).filter(|words| !words.is_empty());
        match &words.collect::<Vec<_>>()[..] {
            [only] => self.in_text(only),
            several => self.in_text(&several.join("\n")),
        }
    }

    /// A snippet with at most `before` characters ahead of its match, so that a narrow column shows the match.
    #[cfg(feature = "cli")]
    pub(crate) fn lead_with_match(&self, text: &str, before: usize) -> String {
        let folded = fold(text);
        let first = self.0.iter().filter_map(|phrase| phrase.find(&folded)).min_by_key(|found| found.start);
        first.map_or_else(|| text.to_owned(), |found| snippet(text, found.start..folded.len(), before))
    }
}

impl Phrase {
    fn find(&self, folded: &str) -> Option<Range<usize>> {
        let mut from = 0;
        loop {
            let start = from + self.first.find(&folded.as_bytes()[from..])?;
            let after_first = start + self.first.needle().len();
            let end = self.others.iter().try_fold(after_first, |at, word| after_next(folded, at, word));
            match end.filter(|&end| !splits_a_letter(folded, end)) {
                Some(end) => return Some(start..end),
                None => from = start + 1,
            }
        }
    }
}

/// A word without the punctuation of the sentence around it. `c++`, `c#`, `.net` and `:)` stay whole.
fn bare(word: &str) -> &str {
    if !word.contains(char::is_alphanumeric) {
        return word;
    }
    word.trim_start_matches(|mark| "([{\"'«‹„¿¡「『".contains(mark))
        .trim_end_matches(|mark| ".,;:!?)]}\"'»›」』。、،؟।".contains(mark))
}

/// Where `word` ends, if it is the next one after `at`.
fn after_next(folded: &str, at: usize, word: &str) -> Option<usize> {
    let gap = folded[at..].char_indices().take_while(|(_, character)| !character.is_alphanumeric());
    let mut starts = gap.take(CONTEXT).map(|(offset, character)| at + offset + character.len_utf8());
    starts.find(|&start| folded[start..].starts_with(word)).map(|start| start + word.len())
}

/// Folding takes letters apart, and か is no match for が.
fn splits_a_letter(folded: &str, at: usize) -> bool {
    let (mut before, next) = (folded[..at].chars(), folded[at..].chars().next());
    let (Some(last), Some(next)) = (before.next_back(), next) else { return false };
    // A Korean syllable has up to three pieces.
    let last = before.next_back().and_then(|earlier| compose(earlier, last)).unwrap_or(last);
    compose(last, next).is_some()
}

/// `found` is a range of the folded text.
fn snippet(text: &str, found: Range<usize>, before: usize) -> String {
    let (start, end) = (source_position(text, found.start), source_position(text, found.end));
    let from = text[..start].char_indices().rev().take(before).last().map_or(start, |(at, _)| at);
    let to = text[end..].char_indices().nth(CONTEXT).map_or(text.len(), |(at, _)| end + at);
    let words = text[from..to].split_whitespace().collect::<Vec<_>>().join(" ");
    [if from > 0 { "…" } else { "" }, &words, if to < text.len() { "…" } else { "" }].concat()
}
