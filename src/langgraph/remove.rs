//! Deletes checkpoints, and leaves the others as they were.

use foldhash::HashSet;

use super::layout::{self, Entry};
use super::{Thread, Value, display, write};
use crate::{Conversation, Edit, Error, NodeId, Result, Store, Text};

impl Thread {
    /// Deletes these checkpoints, by namespace and id, with their writes. A thread that is left empty goes too.
    pub fn remove(&self, store: &Store, checkpoints: &[(String, String)]) -> Result<()> {
        let (is_empty, revision) = store.commit_with(&self.partition, &self.id, |chat| {
            let doomed = checkpoints.iter().filter_map(|(namespace, id)| layout::node_id(namespace, id));
            let doomed: Vec<NodeId> = doomed.filter(|node| chat.has(node)).collect();
            if !doomed.is_empty() {
                nodes(chat, doomed)?;
            }
            Ok(chat.nodes().len() == 1)
        })?;
        match is_empty.then(|| store.expecting(revision).delete(&self.partition, &self.id)) {
            None | Some(Ok(_) | Err(Error::Conflict { .. })) => Ok(()),
            Some(Err(error)) => Err(error),
        }
    }
}

/// The core hands a deleted node's entries to its children. Each keeps only the lists that its checkpoint has.
pub(super) fn nodes(chat: &mut Conversation<'_>, doomed: Vec<NodeId>) -> Result<()> {
    let (is_doomed, mut heirs) = (doomed.iter().collect::<HashSet<_>>(), Vec::new());
    for node in chat.nodes().filter(|node| !is_doomed.contains(node)) {
        if chat.parent(node)?.is_some_and(|parent| is_doomed.contains(parent)) {
            let mut kept: Vec<Text> = chat.keys(node)?.map(|(key, _)| key.clone()).collect();
            kept.extend(
                Entry::of(chat, node)?.iter().flat_map(|own| own.header.lists(node)).map(|own| own.0),
            );
            heirs.push((node.clone(), kept));
        }
    }
    chat.apply(&Edit::DeleteNodes(doomed))?;
    for (node, kept) in heirs {
        let keys = chat.keys(&node)?.map(|(key, _)| key.clone());
        for key in keys.filter(|key| !kept.contains(key)).collect::<Vec<_>>() {
            chat.apply(&Edit::SetState { node: node.clone(), key, entry: None })?;
        }
        display_afresh(chat, node)?;
    }
    Ok(())
}

/// Has a node display the messages that only the deleted nodes above it did.
fn display_afresh(chat: &mut Conversation<'_>, node: NodeId) -> Result<()> {
    let (Some(entry), Some(parent)) = (Entry::of(chat, &node)?, chat.parent(&node)?) else { return Ok(()) };
    if layout::names(&node).is_some_and(|(_, namespace)| namespace.is_empty())
        && let Some(list @ Value::List(_)) = entry.channel(chat, &node, display::CHANNEL, &[])?
    {
        let above = Entry::of(chat, parent)?.map(|entry| entry.header);
        let messages = write::new_messages(chat, (parent, above.as_ref()), Some(&list))?;
        chat.apply(&Edit::SetMessages { node, messages })?;
    }
    Ok(())
}
