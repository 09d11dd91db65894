//! What is known of an exchange without reading it: enough to plan a fold, and to tell what has changed.

use std::sync::Arc;

use smallvec::SmallVec;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Label, Progress, StateKey};
use crate::{Exchange, Json, Message, StateEntry, Text};

/// The least JSON that an exchange, and each of its entries, has around its messages and data.
const NODE_SYNTAX: usize = 20;
const ENTRY_SYNTAX: usize = 2;

pub(crate) fn hash_all<const N: usize>(numbers: [u64; N]) -> u64 {
    xxh3_64(numbers.map(u64::to_le_bytes).as_flattened())
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Summary {
    /// A hash of all the other fields. Call `seal` after changing any.
    pub(crate) digest: u64,
    /// When it was opened, in microseconds.
    pub(crate) created: i64,
    pub(crate) progress: Progress,
    /// Whether the first displayed message is an input.
    pub(crate) has_input: bool,
    pub(crate) shown: Shown,
    /// The size of the displayed messages, each with a comma.
    pub(crate) shown_bytes: usize,
    /// Of [`Exchange::details`].
    pub(crate) details: Fingerprint,
    pub(crate) entries: SmallVec<[EntrySummary; 2]>,
}

/// The hash and size of some bytes. The default stands for none at all.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Fingerprint {
    pub(crate) digest: u64,
    pub(crate) bytes: usize,
}

impl Fingerprint {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        if bytes.is_empty() { Self::default() } else { Self { digest: xxh3_64(bytes), bytes: bytes.len() } }
    }

    pub(crate) fn of_json(json: Option<&Json>) -> Self {
        Self::of(json.map_or("", Json::as_str).as_bytes())
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct EntrySummary {
    pub(crate) label: Arc<Label>,
    pub(crate) payload: Fingerprint,
}

impl EntrySummary {
    fn of(name: &Text, entry: &StateEntry) -> Self {
        let (shape, payload) = entry.payload();
        Self { label: Arc::new(Label::of(name, entry, shape)), payload: Fingerprint::of(&payload) }
    }

    fn digest(&self) -> u64 {
        hash_all([self.label.digest, self.payload.digest])
    }
}

/// Stands for a list of displayed messages, so that one can be matched to a tree without reading it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Shown {
    pub(crate) count: u32,
    pub(crate) digest: u64,
}

impl Shown {
    /// `has_input` says whether the first of the messages is the input.
    pub(crate) fn version(self, has_input: bool) -> u64 {
        self.digest ^ u64::from(has_input)
    }

    pub(crate) fn of<'a>(messages: impl IntoIterator<Item = &'a Message>) -> Self {
        messages.into_iter().fold(Self::default(), Self::then)
    }

    pub(crate) fn then(self, message: &Message) -> Self {
        let digest = xxh3_64_with_seed(message.json().as_str().as_bytes(), self.digest);
        Self { count: self.count.saturating_add(1), digest }
    }
}

/// A part of a conversation that one writer can change while another changes the rest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    Title,
    Metadata,
    /// What the layer above keeps about the whole conversation.
    Details,
    /// An exchange's input and messages.
    Shown,
    /// An exchange's time, status, error and extra keys.
    Outcome,
    Entry(StateKey),
}

impl Summary {
    pub(crate) fn of(exchange: &Exchange) -> Self {
        let mut summary = Self {
            digest: 0,
            created: exchange.created_at.micros(),
            progress: exchange.progress(),
            has_input: exchange.input.is_some(),
            shown: Shown::of(exchange.displayed()),
            shown_bytes: exchange.displayed().map(|message| message.json().as_str().len() + 1).sum(),
            details: Fingerprint::of_json(exchange.details().as_ref()),
            entries: exchange.state.iter().map(|(name, entry)| EntrySummary::of(name, entry)).collect(),
        };
        summary.seal();
        summary
    }

    pub(crate) fn seal(&mut self) {
        let own = hash_all([self.version_of(Part::Shown), self.version_of(Part::Outcome)]);
        self.digest = self.entries.iter().fold(own, |digest, entry| hash_all([digest, entry.digest()]));
    }

    #[inline]
    pub(crate) fn position(&self, key: StateKey) -> Option<usize> {
        self.entries.iter().position(|entry| entry.label.key == key)
    }

    #[inline]
    pub(crate) fn entry(&self, key: StateKey) -> Option<&EntrySummary> {
        self.entries.iter().find(|entry| entry.label.key == key)
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = Part> + '_ {
        [Part::Shown, Part::Outcome]
            .into_iter()
            .chain(self.entries.iter().map(|entry| Part::Entry(entry.label.key)))
    }

    /// A hash of one part, or 0 if the exchange does not have it.
    pub(crate) fn version_of(&self, part: Part) -> u64 {
        match part {
            Part::Shown => self.shown.version(self.has_input),
            Part::Outcome => {
                hash_all([self.created as u64, self.progress.to_byte().into(), self.details.digest])
            }
            Part::Entry(key) => self.entry(key).map_or(0, EntrySummary::digest),
            Part::Title | Part::Metadata | Part::Details => 0,
        }
    }

    /// Its size as JSON, near enough, and never more.
    pub(crate) fn json_bytes(&self) -> usize {
        let entries = self.entries.iter().map(|entry| entry.payload.bytes + ENTRY_SYNTAX);
        NODE_SYNTAX + self.shown_bytes + self.details.bytes + entries.sum::<usize>()
    }
}
