//! What a thread takes and gives: serialised values, with lists kept as their items.

use std::sync::Arc;

use bincode::{Decode, Encode};
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::{TranscriptWrite, msgpack};

/// The tag of the only bytes that are looked into.
pub const MSGPACK: &str = "msgpack";

/// What a serialiser made of one value.
#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub struct Tagged {
    pub tag: String,
    pub bytes: Vec<u8>,
}

/// One element of a list.
#[derive(Clone)]
pub struct Item {
    pub bytes: Arc<[u8]>,
    pub hash: u128,
}

impl Item {
    pub fn new(bytes: &[u8]) -> Self {
        Self { bytes: bytes.into(), hash: xxh3_128(bytes) }
    }
}

/// Under the tag [`MSGPACK`], each item is an element's own encoding. Under any other, it is that of a list
/// with only this element.
#[derive(Clone)]
pub struct List {
    pub tag: String,
    pub items: Arc<[Item]>,
}

/// Tells a list's items from any others, so that neither a read nor a write need fetch those it already has.
#[derive(Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub(super) struct Digest {
    pub(super) len: usize,
    hash: u128,
}

impl Digest {
    pub(super) fn of(items: &[Item]) -> Self {
        let mut hasher = Xxh3::new();
        items.iter().for_each(|item| hasher.update(&item.hash.to_le_bytes()));
        Self { len: items.len(), hash: hasher.digest128() }
    }

    /// The start of `items`, if that is what it stands for.
    pub(super) fn start_of(self, items: &[Item]) -> Option<&[Item]> {
        items.get(..self.len).filter(|start| Self::of(start) == self)
    }
}

impl List {
    /// The msgpack of a list that has these items.
    pub fn join<'a>(items: impl Iterator<Item = &'a Item> + Clone) -> Tagged {
        let mut bytes = msgpack::array_header(items.clone().count());
        bytes.reserve(items.clone().map(|item| item.bytes.len()).sum());
        items.for_each(|item| bytes.extend_from_slice(&item.bytes));
        Tagged { tag: MSGPACK.into(), bytes }
    }
}

#[derive(Clone)]
pub enum Value {
    Whole(Tagged),
    List(List),
    /// Only a channel has one. What is read back has no entries.
    Transcript(TranscriptWrite),
}

impl Value {
    /// A list in msgpack is taken apart.
    pub fn new(whole: Tagged) -> Self {
        match (whole.tag == MSGPACK).then(|| msgpack::elements(&whole.bytes)).flatten() {
            Some(elements) => {
                Self::List(List { items: elements.into_iter().map(Item::new).collect(), tag: whole.tag })
            }
            None => Self::Whole(whole),
        }
    }

    /// The msgpack of each element, or of the one value. There is none under another tag.
    pub(super) fn readable(&self) -> Vec<&[u8]> {
        match self {
            Self::Whole(whole) if whole.tag == MSGPACK => vec![&whole.bytes],
            Self::List(list) if list.tag == MSGPACK => list.items.iter().map(|item| &*item.bytes).collect(),
            _ => Vec::new(),
        }
    }
}

pub struct Checkpoint {
    pub parent: Option<String>,
    /// The checkpoint with its `channel_values` empty.
    pub rest: Tagged,
    pub metadata: Tagged,
    pub channels: Vec<(String, Value)>,
}

impl Checkpoint {
    /// Takes apart a checkpoint that was serialised in one piece.
    pub fn from_msgpack(parent: Option<String>, bytes: &[u8], metadata: Tagged) -> Option<Self> {
        const EMPTY_MAP: &[u8] = &[0x80];
        let tagged = |bytes| Tagged { tag: MSGPACK.into(), bytes };
        let values = msgpack::member(&msgpack::members(bytes)?, "channel_values")?;
        let start = values.as_ptr().addr() - bytes.as_ptr().addr();
        let rest = tagged([&bytes[..start], EMPTY_MAP, &bytes[start + values.len()..]].concat());
        let channels = msgpack::members(values)?.into_iter();
        let channels =
            channels.map(|(name, value)| (name.into(), Value::new(tagged(value.into())))).collect();
        Some(Self { parent, rest, metadata, channels })
    }
}

/// What a task wrote after a checkpoint.
#[derive(Clone)]
pub struct Write {
    pub task_id: String,
    pub task_path: String,
    /// Of a task's writes at one position the first counts, or if the position is negative the last.
    pub position: i64,
    pub channel: String,
    pub value: Value,
}
