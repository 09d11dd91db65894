//! Reads of a thread.

use foldhash::HashSet;

use super::layout::{self, Entry, is_stored, names, node_id};
use super::{Checkpoint, List, Tagged, Thread, Value, Write};
use crate::{Conversation, NodeId, Result, Store};

/// A checkpoint as it is read back.
pub struct Saved {
    pub id: String,
    pub checkpoint: Checkpoint,
    pub writes: Vec<Write>,
}

/// A checkpoint in a thread's list.
pub struct Listed {
    pub id: String,
    pub namespace: String,
    pub metadata: Option<Tagged>,
}

/// What a `DeltaChannel` is rebuilt from.
#[derive(Default)]
pub struct History {
    /// The ids of the ancestors that it needs, nearest first.
    pub ancestors: Vec<String>,
    /// The value at the last of those, if it has one.
    pub seed: Option<Value>,
    /// Oldest first.
    pub writes: Vec<Write>,
}

/// The node of the checkpoint with this id, or of the one with the greatest.
fn find(chat: &Conversation<'_>, namespace: &str, id: Option<&str>) -> Option<NodeId> {
    let Some(id) = id else {
        let mut latest: Option<(&str, &NodeId)> = None;
        for node in chat.nodes().rev() {
            if let Some((id, own)) = names(node)
                && own == namespace
                && latest.is_none_or(|(greatest, _)| id > greatest)
                && is_stored(chat, node)
            {
                latest = Some((id, node));
            }
        }
        return latest.map(|(_, node)| node.clone());
    };
    node_id(namespace, id).filter(|node| is_stored(chat, node))
}

impl Thread {
    /// The checkpoint with this id, or the latest. `known` has lists that the caller still holds, by channel.
    pub fn get(
        &self,
        store: &Store,
        namespace: &str,
        id: Option<&str>,
        known: &[(String, List)],
    ) -> Result<Option<Saved>> {
        self.read(store, |chat| {
            let Some(node) = find(chat, namespace, id) else { return Ok(None) };
            let (entry, (id, _)) = Entry::of(chat, &node)?.zip(names(&node)).ok_or_else(layout::damaged)?;
            let (checkpoint, writes) = (entry.checkpoint(chat, &node, known)?, layout::writes(chat, &node)?);
            Ok(Some(Saved { id: id.into(), checkpoint, writes }))
        })
    }

    /// The checkpoints of one namespace or of all, in no order. Without metadata, none of them is read.
    pub fn list(&self, store: &Store, namespace: Option<&str>, with_metadata: bool) -> Result<Vec<Listed>> {
        self.read(store, |chat| {
            let nodes = chat.nodes().filter_map(|node| Some((node.as_str(), names(node)?)));
            let nodes: Vec<_> = nodes
                .filter(|&(node, (_, own))| {
                    namespace.is_none_or(|wanted| own == wanted) && is_stored(chat, node)
                })
                .collect();
            chat.prefetch(nodes.iter().map(|&(node, _)| node).filter(|_| with_metadata))?;
            let listed = |(node, (id, namespace)): (&str, (&str, &str))| {
                let entry = if with_metadata { Entry::of(chat, node)? } else { None };
                let metadata = entry.map(|entry| entry.whole(&entry.header.metadata));
                Ok(Listed { id: id.into(), namespace: namespace.into(), metadata })
            };
            nodes.into_iter().map(listed).collect()
        })
    }

    /// For each channel, the nearest value above a checkpoint and the writes since.
    pub fn history(
        &self,
        store: &Store,
        namespace: &str,
        id: Option<&str>,
        channels: &[String],
    ) -> Result<Vec<History>> {
        let blank = || channels.iter().map(|_| History::default()).collect::<Vec<_>>();
        let walk = |chat: &Conversation<'_>| {
            let (mut all, mut seen) = (blank(), HashSet::default());
            let Some(node) = find(chat, namespace, id) else { return Ok(all) };
            let mut next = Entry::of(chat, &node)?.and_then(|entry| entry.header.parent);
            while let Some(id) = next.filter(|_| all.iter().any(|history| history.seed.is_none()))
                && let Some(node) = node_id(namespace, &id).filter(|node| seen.insert(node.clone()))
                && let Some(entry) = Entry::of(chat, &node)?
            {
                let writes = layout::writes(chat, &node)?;
                for (channel, history) in channels.iter().zip(&mut all).filter(|(_, own)| own.seed.is_none())
                {
                    history.ancestors.push(id.clone());
                    history.writes.extend(writes.iter().rev().filter(|own| own.channel == *channel).cloned());
                    history.seed = entry.channel(chat, &node, channel, &[])?;
                }
                next = entry.header.parent;
            }
            all.iter_mut().for_each(|history| history.writes.reverse());
            Ok(all)
        };
        Ok(store.read(&self.partition, &self.id, walk)?.unwrap_or_else(blank))
    }
}
