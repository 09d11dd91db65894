//! A node's id and entries, to bytes and back.
//!
//! The entries `c` and `w` are a header in bincode, and then the pieces of the values that it lists.

use std::collections::BTreeMap;

use bincode::{Decode, Encode};

use super::value::Digest;
use super::{Checkpoint, Item, List, MSGPACK, Tagged, Value, Write, msgpack, transcript};
use crate::{Conversation, Error, Mode, NodeId, Result, StateEntry, Status, TaggedBytes, Text};

pub(super) const ROOT: &str = "n_0000";
pub(super) const CHECKPOINT: &str = "c";
/// The kind of every entry.
const KIND: &str = "langgraph";

/// A checkpoint's node. None if no checkpoint can have this id.
pub(super) fn node_id(namespace: &str, id: &str) -> Option<NodeId> {
    (!id.contains('@')).then(|| format!("{id}@{namespace}").into())
}

/// The id and the namespace of a node's checkpoint. The root has none.
pub(super) fn names(node: &str) -> Option<(&str, &str)> {
    node.split_once('@')
}

/// Whether the node has its checkpoint. One that is pending has only the writes that came ahead of it.
pub(super) fn is_stored(chat: &Conversation<'_>, node: &str) -> bool {
    node != ROOT && matches!(chat.status(node), Ok(Status::Ok))
}

pub(super) fn list_key(channel: &str) -> Text {
    format!("l{channel}").into()
}

pub(super) fn is_writes_key(key: &Text) -> bool {
    key.escaped().starts_with('w')
}

pub(super) fn damaged() -> Error {
    Error::corrupt("a LangGraph checkpoint is unreadable")
}

pub(super) fn encode(header: &impl Encode) -> Result<Vec<u8>> {
    bincode::encode_to_vec(header, bincode::config::standard())
        .map_err(|error| Error::operation(format!("a checkpoint could not be encoded: {error}")))
}

pub(super) fn decode<T: Decode<()>>(bytes: &[u8]) -> Result<T> {
    let config = bincode::config::standard().with_limit::<{ crate::limits::NODE_BYTES }>();
    bincode::decode_from_slice(bytes, config).map(|(header, _)| header).map_err(|_| damaged())
}

/// A value that lies among an entry's pieces.
#[derive(Encode, Decode)]
pub(super) struct Inline {
    tag: String,
    is_list: bool,
    start: usize,
    end: usize,
}

/// Where a channel's value is.
#[derive(Encode, Decode)]
pub(super) enum Channel {
    Inline(Inline),
    List { tag: String, digest: Digest },
    Transcript { id: String, digest: Digest },
}

#[derive(Encode, Decode)]
pub(super) struct Header {
    pub(super) parent: Option<String>,
    pub(super) rest: Inline,
    pub(super) metadata: Inline,
    pub(super) channels: Vec<(String, Channel)>,
}

impl Header {
    pub(super) fn channel(&self, name: &str) -> Option<&Channel> {
        self.channels.iter().find(|(own, _)| own == name).map(|(_, channel)| channel)
    }

    /// The key of each list that is folded at this node, and what the fold must be.
    pub(super) fn lists<'a>(&'a self, node: &'a str) -> impl Iterator<Item = (Text, Digest)> + 'a {
        self.channels.iter().filter_map(move |(name, channel)| match channel {
            Channel::Inline(_) => None,
            Channel::List { digest, .. } => Some((list_key(name), *digest)),
            Channel::Transcript { id, digest } => Some((transcript::key(names(node)?.1, id), *digest)),
        })
    }
}

/// The pieces of an entry that is being made.
#[derive(Default)]
pub(super) struct Pieces<'a>(Vec<&'a [u8]>);

impl<'a> Pieces<'a> {
    fn add(&mut self, tag: &str, is_list: bool, values: impl IntoIterator<Item = &'a [u8]>) -> Inline {
        let start = self.0.len();
        for value in values {
            if tag == MSGPACK { self.0.extend(msgpack::pieces(value)) } else { self.0.push(value) }
        }
        Inline { tag: tag.into(), is_list, start, end: self.0.len() }
    }

    pub(super) fn whole(&mut self, whole: &'a Tagged) -> Inline {
        self.add(&whole.tag, false, [&whole.bytes[..]])
    }

    fn items(&mut self, tag: &str, items: &'a [Item]) -> Inline {
        self.add(tag, true, items.iter().map(|item| &*item.bytes))
    }

    fn value(&mut self, value: &'a Value) -> Result<Inline> {
        match value {
            Value::Whole(whole) => Ok(self.whole(whole)),
            Value::List(list) => Ok(self.items(&list.tag, &list.items)),
            Value::Transcript(_) => Err(Error::operation("only a checkpoint can hold a transcript")),
        }
    }

    pub(super) fn entry(self, header: &impl Encode) -> Result<StateEntry> {
        Ok(StateEntry::byte_list(KIND, Mode::Snapshot, [&encode(header)?[..]].into_iter().chain(self.0)))
    }
}

pub(super) fn list_entry(tag: &str, mode: Mode, items: &[Item]) -> StateEntry {
    let mut pieces = Pieces::default();
    pieces.items(tag, items);
    StateEntry::byte_list(KIND, mode, pieces.0)
}

fn items(tag: &str, pieces: &[&[u8]]) -> Result<Vec<Item>> {
    if tag != MSGPACK {
        return Ok(pieces.iter().copied().map(Item::new).collect());
    }
    // An element is one piece unless it is large. From the first that was cut, the pieces are joined.
    let (mut items, mut rest) = (Vec::with_capacity(pieces.len()), pieces);
    while let Some(piece) = rest.first().filter(|piece| msgpack::value(&mut &piece[..]) == Some(piece)) {
        items.push(Item::new(piece));
        rest = &rest[1..];
    }
    items.extend(msgpack::values(&rest.concat()).ok_or_else(damaged)?.into_iter().map(Item::new));
    Ok(items)
}

/// The list in effect at a node.
pub(super) fn fold(chat: &Conversation<'_>, node: &str, key: &Text, tag: &str) -> Result<Vec<Item>> {
    let bytes = chat.fold_bytes(Some(node), key)?;
    items(tag, &bytes.iter().flat_map(TaggedBytes::items).collect::<Vec<_>>())
}

/// A node's own entry that has a header.
pub(super) struct Entry<H> {
    pub(super) header: H,
    bytes: TaggedBytes,
}

impl<H: Decode<()>> Entry<H> {
    fn read(chat: &Conversation<'_>, node: &str, key: &Text) -> Result<Self> {
        let bytes = chat.fold_bytes(Some(node), key)?.ok_or_else(damaged)?;
        let header = decode(bytes.items().next().ok_or_else(damaged)?)?;
        Ok(Self { header, bytes })
    }

    fn pieces(&self, inline: &Inline) -> Vec<&[u8]> {
        self.bytes.items().skip(1).take(inline.end).skip(inline.start).collect()
    }

    pub(super) fn whole(&self, inline: &Inline) -> Tagged {
        Tagged { tag: inline.tag.clone(), bytes: self.pieces(inline).concat() }
    }

    fn value(&self, inline: &Inline) -> Result<Value> {
        Ok(match inline.is_list {
            true => {
                let items = items(&inline.tag, &self.pieces(inline))?.into();
                Value::List(List { tag: inline.tag.clone(), items })
            }
            false => Value::Whole(self.whole(inline)),
        })
    }
}

impl Entry<Header> {
    /// None unless the node has its checkpoint.
    pub(super) fn of(chat: &Conversation<'_>, node: &str) -> Result<Option<Self>> {
        is_stored(chat, node).then(|| Self::read(chat, node, &CHECKPOINT.into())).transpose()
    }

    /// One channel's value. A list that one of `known` starts with is not fetched.
    pub(super) fn channel(
        &self,
        chat: &Conversation<'_>,
        node: &str,
        name: &str,
        known: &[(String, List)],
    ) -> Result<Option<Value>> {
        Ok(Some(match self.header.channel(name) {
            None => return Ok(None),
            Some(Channel::Inline(inline)) => self.value(inline)?,
            Some(Channel::Transcript { id, digest }) => Value::Transcript(transcript::pointer(id, *digest)?),
            Some(Channel::List { tag, digest }) => {
                let mut known = known.iter().filter(|(own, _)| own == name);
                let items = match known.find_map(|(_, list)| digest.start_of(&list.items)) {
                    Some(start) => start.into(),
                    None => Some(fold(chat, node, &list_key(name), tag)?)
                        .filter(|items| Digest::of(items) == *digest)
                        .ok_or_else(damaged)?
                        .into(),
                };
                Value::List(List { tag: tag.clone(), items })
            }
        }))
    }

    pub(super) fn checkpoint(
        &self,
        chat: &Conversation<'_>,
        node: &str,
        known: &[(String, List)],
    ) -> Result<Checkpoint> {
        let Header { parent, rest, metadata, channels } = &self.header;
        let channel = |(name, _): &(String, _)| {
            Ok((name.clone(), self.channel(chat, node, name, known)?.ok_or_else(damaged)?))
        };
        let channels = channels.iter().map(channel).collect::<Result<_>>()?;
        Ok(Checkpoint {
            parent: parent.clone(),
            rest: self.whole(rest),
            metadata: self.whole(metadata),
            channels,
        })
    }
}

/// Each write's task id, task path, position, channel and value.
type WritesHeader = Vec<(String, String, i64, String, Inline)>;

pub(super) fn writes_entry(writes: &[Write]) -> Result<StateEntry> {
    let (mut pieces, mut header) = (Pieces::default(), WritesHeader::new());
    for Write { task_id, task_path, position, channel, value } in writes {
        header.push((task_id.clone(), task_path.clone(), *position, channel.clone(), pieces.value(value)?));
    }
    pieces.entry(&header)
}

/// The writes after a node's checkpoint that count, in the order in which LangGraph applies them.
pub(super) fn writes(chat: &Conversation<'_>, node: &str) -> Result<Vec<Write>> {
    let mut counted = BTreeMap::new();
    for (key, _) in chat.keys(node)?.filter(|(key, _)| is_writes_key(key)) {
        let entry = Entry::<WritesHeader>::read(chat, node, key)?;
        for (task_id, task_path, position, channel, inline) in &entry.header {
            let place = (task_id.clone(), *position);
            if *position < 0 || !counted.contains_key(&place) {
                let (task_id, task_path, channel) = (task_id.clone(), task_path.clone(), channel.clone());
                let value = entry.value(inline)?;
                counted.insert(place, Write { task_id, task_path, position: *position, channel, value });
            }
        }
    }
    let mut writes: Vec<Write> = counted.into_values().collect();
    writes.sort_by(|a, b| a.task_path.cmp(&b.task_path));
    Ok(writes)
}
