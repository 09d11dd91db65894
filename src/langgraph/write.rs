//! Saves checkpoints and pending writes.
//!
//! A checkpoint's header names its parent for LangGraph. Its place in the tree only decides which lists it can
//! extend and what is displayed before it, so a subgraph's first checkpoint goes under the thread's latest.

use foldhash::HashSet;

use super::layout::{self, CHECKPOINT, Channel, Entry, Header, Pieces, ROOT, is_stored};
use super::value::Digest;
use super::{Checkpoint, Item, MSGPACK, Thread, Value, Write, display, msgpack, remove, transcript};
use crate::{
    Conversation, Edit, Error, Exchange, Message, Mode, NodeId, Result, StateEntry, Status, Store, Text,
    Timestamp,
};

impl Thread {
    /// Saves a checkpoint, in place of any that has its id.
    pub fn put(&self, store: &Store, namespace: &str, id: &str, checkpoint: &Checkpoint) -> Result<()> {
        let node = checked_id(namespace, id)?;
        self.commit(store, |chat| put(chat, &node, namespace, checkpoint))
    }

    /// Saves what a task wrote after a checkpoint, which need not be stored yet.
    pub fn put_writes(&self, store: &Store, namespace: &str, id: &str, writes: &[Write]) -> Result<()> {
        let (node, entry) = (checked_id(namespace, id)?, layout::writes_entry(writes)?);
        self.commit(store, |chat| add_writes(chat, &node, entry.clone()))
    }

    /// Saves whichever of a checkpoint and its writes the thread lacks, in one commit.
    pub fn import(
        &self,
        store: &Store,
        namespace: &str,
        id: &str,
        checkpoint: Option<&Checkpoint>,
        writes: &[Write],
    ) -> Result<()> {
        let node = checked_id(namespace, id)?;
        self.commit(store, |chat| {
            if let Some(checkpoint) = checkpoint.filter(|_| !is_stored(chat, &node)) {
                put(chat, &node, namespace, checkpoint)?;
            }
            let stored = if chat.has(&node) { layout::writes(chat, &node)? } else { Vec::new() };
            let stored: HashSet<_> = stored.iter().map(|own| (&own.task_id, own.position)).collect();
            let new: Vec<Write> = writes
                .iter()
                .filter(|own| !stored.contains(&(&own.task_id, own.position)))
                .cloned()
                .collect();
            if new.is_empty() { Ok(()) } else { add_writes(chat, &node, layout::writes_entry(&new)?) }
        })
    }
}

fn checked_id(namespace: &str, id: &str) -> Result<NodeId> {
    layout::node_id(namespace, id)
        .ok_or_else(|| Error::operation(format!("the checkpoint id {id:?} has an @")))
}

/// The last node of the active branch that has its checkpoint. No node is ever put under one that is pending.
fn latest(chat: &Conversation<'_>) -> Result<NodeId> {
    let leaf = chat.leaf().cloned().unwrap_or_else(|| ROOT.into());
    Ok(if is_stored(chat, &leaf) { leaf } else { chat.parent(&leaf)?.cloned().unwrap_or(leaf) })
}

fn add_writes(chat: &mut Conversation<'_>, node: &NodeId, entry: StateEntry) -> Result<()> {
    if !chat.has(node) {
        let exchange = Box::new(Exchange::new(Timestamp::now(), Status::Pending, None));
        chat.apply(&Edit::Add { node: node.clone(), parent: Some(latest(chat)?), exchange })?;
    }
    let key = format!("w{}", chat.keys(node)?.filter(|(key, _)| layout::is_writes_key(key)).count());
    chat.apply(&Edit::SetState { node: node.clone(), key: key.into(), entry: Some(entry) })
}

fn put(chat: &mut Conversation<'_>, node: &NodeId, namespace: &str, checkpoint: &Checkpoint) -> Result<()> {
    if let Some(stored) = Entry::of(chat, node)? {
        if transcript::is_replay(chat, namespace, &stored.header, checkpoint)? {
            return Ok(());
        }
        // Its children keep the lists that they had from it.
        let writes = layout::writes(chat, node)?;
        remove::nodes(chat, vec![node.clone()])?;
        add_writes(chat, node, layout::writes_entry(&writes)?)?;
    }
    let parent = checkpoint.parent.as_deref().and_then(|id| layout::node_id(namespace, id));
    let parent = match parent.filter(|parent| is_stored(chat, parent)) {
        Some(parent) => parent,
        None if namespace.is_empty() => ROOT.into(),
        None => latest(chat)?,
    };
    let mut exchange = Exchange::new(time(checkpoint).unwrap_or_else(Timestamp::now), Status::Ok, None);
    let above = Entry::of(chat, &parent)?.map(|entry| entry.header);
    exchange.state = entries(chat, (&parent, above.as_ref()), namespace, checkpoint)?;
    if namespace.is_empty() {
        let channel = checkpoint.channels.iter().find(|(name, _)| name == display::CHANNEL);
        exchange.messages = new_messages(chat, (&parent, above.as_ref()), channel.map(|(_, value)| value))?;
    }
    if !chat.has(node) {
        return chat.apply(&Edit::Add {
            node: node.clone(),
            parent: Some(parent),
            exchange: exchange.into(),
        });
    }
    chat.apply(&Edit::Move { node: node.clone(), parent })?;
    for (key, entry) in exchange.state {
        chat.apply(&Edit::SetState { node: node.clone(), key, entry: Some(entry) })?;
    }
    chat.apply(&Edit::SetMessages { node: node.clone(), messages: exchange.messages })?;
    chat.apply(&Edit::SetStatus { node: node.clone(), status: Status::Ok, error: None })?;
    chat.apply(&Edit::Select(node.clone()))
}

/// When a checkpoint was made, if that can be read.
fn time(Checkpoint { rest, .. }: &Checkpoint) -> Option<Timestamp> {
    let members = (rest.tag == MSGPACK).then(|| msgpack::members(&rest.bytes))??;
    let time: Timestamp = msgpack::string(msgpack::member(&members, "ts")?)?.parse().ok()?;
    Timestamp::from_micros(time.micros()).ok()
}

/// The node above, and its header unless it is the root.
pub(super) type Above<'a> = (&'a str, Option<&'a Header>);

fn entries(
    chat: &Conversation<'_>,
    (parent, above): Above<'_>,
    namespace: &str,
    checkpoint: &Checkpoint,
) -> Result<Vec<(Text, StateEntry)>> {
    let inherited: Vec<_> = above.iter().flat_map(|above| above.lists(parent)).collect();
    let (mut entries, mut pieces, mut channels) = (Vec::new(), Pieces::default(), Vec::new());
    let mut add_list = |key: Text, tag: &str, items: &[Item]| {
        let start = inherited.iter().find(|(own, _)| *own == key).and_then(|(_, own)| own.start_of(items));
        let (mode, new) = match start.map_or(0, <[Item]>::len) {
            0 => (Mode::Snapshot, items),
            len => (Mode::Delta, &items[len..]),
        };
        if mode == Mode::Snapshot || !new.is_empty() {
            entries.push((key, layout::list_entry(tag, mode, new)));
        }
        Digest::of(items)
    };
    transcript::check_distinct(checkpoint)?;
    for (name, value) in &checkpoint.channels {
        let channel = match value {
            Value::Whole(whole) => Channel::Inline(pieces.whole(whole)),
            Value::List(list) => {
                let digest = add_list(layout::list_key(name), &list.tag, &list.items);
                Channel::List { tag: list.tag.clone(), digest }
            }
            Value::Transcript(write) => {
                let parent = above.filter(|_| layout::names(parent).is_some_and(|(_, own)| own == namespace));
                let items = write.items(chat, namespace, parent)?;
                let digest = add_list(transcript::key(namespace, &write.id), "", &items);
                Channel::Transcript { id: write.id.clone(), digest }
            }
        };
        channels.push((name.clone(), channel));
    }
    let (rest, metadata) = (pieces.whole(&checkpoint.rest), pieces.whole(&checkpoint.metadata));
    let header = Header { parent: checkpoint.parent.clone(), rest, metadata, channels };
    entries.push((CHECKPOINT.into(), pieces.entry(&header)?));
    Ok(entries)
}

/// The messages to display at a node whose displayed channel has this value: those that the node above lacks.
pub(super) fn new_messages(
    chat: &Conversation<'_>,
    (parent, above): Above<'_>,
    value: Option<&Value>,
) -> Result<Vec<Message>> {
    let messages = |values: Vec<&[u8]>| values.into_iter().filter_map(display::message).collect();
    Ok(match (value, above.and_then(|above| above.channel(display::CHANNEL))) {
        (Some(Value::List(list)), Some(Channel::List { tag, digest })) if list.tag == MSGPACK => {
            if digest.start_of(&list.items).is_some() {
                return Ok(messages(list.items[digest.len..].iter().map(|item| &*item.bytes).collect()));
            }
            let old = layout::fold(chat, parent, &layout::list_key(display::CHANNEL), tag)?;
            let old: HashSet<u128> = old.iter().map(|item| item.hash).collect();
            messages(
                list.items.iter().filter(|item| !old.contains(&item.hash)).map(|item| &*item.bytes).collect(),
            )
        }
        (Some(list @ Value::List(_)), _) => messages(list.readable()),
        (Some(Value::Transcript(write)), _) => {
            let values = write.entries.iter().map(|entry| &entry.value).filter(|value| value.tag == MSGPACK);
            messages(values.map(|value| &value.bytes[..]).collect())
        }
        // A `DeltaChannel` has its messages in the writes.
        _ => {
            let writes = layout::writes(chat, parent)?;
            let writes = writes.iter().filter(|write| write.channel == display::CHANNEL);
            messages(writes.flat_map(|write| write.value.readable()).collect())
        }
    })
}
