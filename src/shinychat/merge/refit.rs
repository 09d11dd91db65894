//! Fits another program's chat to the conversation that has, or had, its id, before the two are merged.

use crate::codec::rows::Tombstone;
use crate::model::{Ix, Nodes, StateKey};
use crate::shinychat::{deleted, stored};
use crate::tables::Draft;
use crate::{Record, Result, Schema, StateEntry, Timestamp};

/// What an imported conversation was made from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum MadeFrom {
    /// A whole record.
    Record,
    /// Another program's chat.
    Chat,
    /// A chat with no time in it, which has been given its file's.
    UndatedChat,
}

/// None if the copy fits as it is.
///
/// An undated chat takes the time that it got when it was first imported, by which its deleted parts are known.
/// A chat with another system prompt has it on its own first exchanges, since all branches share the root.
pub(crate) fn refit(
    copy: &Draft<'_>,
    made_from: MadeFrom,
    stored: Option<&Draft<'_>>,
    tombstone: Option<&Tombstone>,
) -> Result<Option<Record>> {
    let time = tombstone
        .and_then(|tombstone| deleted::creation_time(tombstone, copy))
        .or(stored.map(|stored| stored.info().created_at.micros()))
        .filter(|&time| made_from == MadeFrom::UndatedChat && time != copy.info().created_at.micros());
    let stored = stored.filter(|own| Schema::stored(own.info()) == Schema::V2 && own.tree().len() > 1);
    let (own, shared) = (root_prompt(copy)?, stored.map(root_prompt).transpose()?.flatten());
    let other = stored.filter(|_| own != shared);
    if time.is_none() && other.is_none() {
        return Ok(None);
    }
    let record: Record = stored::record_as(copy)?;
    let mut parts = record.to_parts();
    if let Some(time) = time.map(Timestamp::from_micros).transpose()? {
        (parts.header.created_at, parts.header.updated_at) = (time.clone(), time.clone());
        parts.nodes.iter_mut().for_each(|node| node.content.created_at = time.clone());
    }
    if let Some(stored) = other {
        let own = own.unwrap_or_else(|| StateEntry::system_prompt(&"".into()));
        let root = copy.tree().roots().first().map(|&root| copy.tree().id(root));
        let has_prompt = |there: Ix| stored.summary(there).entry(prompt_key()).is_some();
        for node in &mut parts.nodes {
            if node.parent.is_none() {
                node.content.set_entry(StateEntry::SYSTEM_PROMPT, shared.clone());
            } else if node.parent.as_ref() == root && stored.tree().find(&node.id).is_none_or(has_prompt) {
                node.content.set_entry(StateEntry::SYSTEM_PROMPT, Some(own.clone()));
            }
        }
    }
    parts.to_record().map(Some)
}

fn prompt_key() -> StateKey {
    StateKey::of(&StateEntry::SYSTEM_PROMPT.into())
}

fn root_prompt(nodes: &Draft<'_>) -> Result<Option<StateEntry>> {
    nodes.tree().roots().first().map_or(Ok(None), |&root| nodes.entry(root, prompt_key()))
}
