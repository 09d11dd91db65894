//! The lists behind LangGraph's `TranscriptChannel`, which have ids of their own and only ever grow.
//!
//! A transcript is a list that is folded along the branch that wrote it. Its first item says where it was
//! forked, and the others are its entries, those from before the fork included.

use bincode::{Decode, Encode};
use foldhash::HashSet;

use super::layout::{self, Channel, Header};
use super::value::Digest;
use super::{Checkpoint, Item, Tagged, Thread, Value};
use crate::{Conversation, Error, Result, Store, Text};

/// The transcript that another starts as, and how many entries it takes from that one.
type Fork = Option<(String, usize)>;

#[derive(Clone, Encode, Decode)]
pub struct TranscriptEntry {
    pub message_id: String,
    pub value: Tagged,
}

/// The entries that a checkpoint adds after the first `base`.
#[derive(Clone, Default)]
pub struct TranscriptWrite {
    pub id: String,
    pub base: usize,
    pub entries: Vec<TranscriptEntry>,
    pub fork: Fork,
    /// Whether the channel has a new version. If not, this only carries a stored value forward.
    pub is_updated: bool,
}

#[derive(Default)]
pub struct Transcript {
    pub entries: Vec<TranscriptEntry>,
    pub has_later_entries: bool,
}

pub(super) fn key(namespace: &str, id: &str) -> Text {
    format!("t{}:{id}{namespace}", id.len()).into()
}

/// A channel's stored value.
pub(super) fn pointer(id: &str, digest: Digest) -> Result<TranscriptWrite> {
    let base = digest.len.checked_sub(1).ok_or_else(layout::damaged)?;
    Ok(TranscriptWrite { id: id.into(), base, ..TranscriptWrite::default() })
}

fn refusal(id: &str, reason: &str) -> Error {
    Error::operation(format!("transcript {id:?} {reason}"))
}

/// All of a transcript's items, or none if it is not stored. It is the longest of the folds under its key.
fn stored(chat: &Conversation<'_>, namespace: &str, id: &str) -> Result<Vec<Item>> {
    let (key, mut passed, mut longest) = (key(namespace, id), HashSet::default(), Vec::new());
    for node in chat.nodes().rev() {
        if !passed.contains(node) && chat.keys(node)?.any(|(own, _)| *own == key) {
            longest = std::cmp::max_by_key(longest, layout::fold(chat, node, &key, "")?, Vec::len);
            let mut above = Some(node);
            while let Some(node) = above.filter(|&node| passed.insert(node)) {
                above = chat.parent(node)?;
            }
        }
    }
    Ok(longest)
}

impl Thread {
    /// A transcript's first `head` entries.
    pub fn transcript(&self, store: &Store, namespace: &str, id: &str, head: usize) -> Result<Transcript> {
        let items = self.read(store, |chat| stored(chat, namespace, id))?;
        let Some((fork, all)) = items.split_first() else {
            return if head == 0 { Ok(Transcript::default()) } else { Err(refusal(id, "is not stored")) };
        };
        let entries =
            all.get(..head).ok_or_else(|| refusal(id, &format!("has fewer than {head} entries")))?;
        let inherited = layout::decode::<Fork>(&fork.bytes)?.map_or(0, |(_, count)| count);
        Ok(Transcript {
            entries: entries.iter().map(|item| layout::decode(&item.bytes)).collect::<Result<_>>()?,
            has_later_entries: all.len() > head.max(inherited),
        })
    }
}

impl TranscriptWrite {
    /// The transcript's items after this write, if LangGraph's rules allow it under this parent.
    pub(super) fn items(
        &self,
        chat: &Conversation<'_>,
        namespace: &str,
        parent: Option<&Header>,
    ) -> Result<Vec<Item>> {
        let require = |holds: bool, reason| if holds { Ok(()) } else { Err(refusal(&self.id, reason)) };
        let head_above = |wanted: &str| {
            parent?.channels.iter().find_map(|(_, channel)| match channel {
                Channel::Transcript { id, digest } if id == wanted => digest.len.checked_sub(1),
                _ => None,
            })
        };
        let (mut items, fork) = (stored(chat, namespace, &self.id)?, Item::new(&layout::encode(&self.fork)?));
        require(self.is_updated || self.entries.is_empty(), "has entries on a channel with no new version")?;
        if let Some(first) = items.first() {
            require(self.fork.is_none() || first.hash == fork.hash, "was forked at another point")?;
            let follows = !self.is_updated || head_above(&self.id) == Some(self.base);
            require(follows, "must go on from where the parent checkpoint points")?;
        } else {
            require(self.is_updated, "is not stored, so it cannot be carried forward")?;
            items.push(fork);
            if let Some((source, count)) = &self.fork {
                require(head_above(source) >= Some(*count), "forks from entries that its parent lacks")?;
                items.extend(stored(chat, namespace, source)?.into_iter().skip(1).take(*count));
            }
            require(items.len() - 1 == self.base, "must start at its fork, or else at 0")?;
        }
        require(self.base < items.len(), "has fewer entries than its pointer says")?;
        if !self.entries.is_empty() && items.len() - 1 > self.base {
            let reason = format!("transcript {:?} already has entry {}", self.id, self.base + 1);
            return Err(Error::conflict(reason));
        }
        items.truncate(self.base + 1);
        for entry in &self.entries {
            items.push(Item::new(&layout::encode(entry)?));
        }
        Ok(items)
    }
}

fn writes(checkpoint: &Checkpoint) -> impl Iterator<Item = (&str, &TranscriptWrite)> {
    checkpoint.channels.iter().filter_map(|(name, value)| match value {
        Value::Transcript(write) => Some((name.as_str(), write)),
        _ => None,
    })
}

pub(super) fn check_distinct(checkpoint: &Checkpoint) -> Result<()> {
    let mut seen = HashSet::default();
    let repeated = writes(checkpoint).find(|(_, write)| !seen.insert(&write.id));
    repeated.map_or(Ok(()), |(_, write)| Err(refusal(&write.id, "is written twice in one checkpoint")))
}

/// Whether a checkpoint that is already stored has transcripts, so that it may be repeated but not replaced.
pub(super) fn is_replay(
    chat: &Conversation<'_>,
    namespace: &str,
    header: &Header,
    checkpoint: &Checkpoint,
) -> Result<bool> {
    for (name, write) in writes(checkpoint) {
        let len = write.base.saturating_add(write.entries.len() + 1);
        if !matches!(header.channel(name), Some(Channel::Transcript { id, digest }) if *id == write.id && digest.len == len)
        {
            return Err(refusal(&write.id, "has another pointer in the stored checkpoint"));
        }
        for (item, entry) in
            stored(chat, namespace, &write.id)?.iter().skip(write.base + 1).zip(&write.entries)
        {
            if layout::decode::<TranscriptEntry>(&item.bytes)?.message_id != entry.message_id {
                return Err(Error::conflict(format!("transcript {:?} has other messages there", write.id)));
            }
        }
    }
    Ok(writes(checkpoint).next().is_some())
}
