//! Writes that need no whole record.

use super::Store;
use crate::fold::capture;
use crate::model::edit::{self, Again};
use crate::model::{Edit, Ix, Nodes, query};
use crate::tables::{AnyDraft, Draft};
use crate::{
    Error, Exchange, Header, Json, Message, NewExchange, NodeId, Partition, Record, Result, Status, Text,
    TitleSource,
};

type V2<'t> = Draft<'t, Exchange>;

/// Changing a conversation in place. Each call is one commit, and does what the [`Record`] method of its
/// name does. Apart from `select`, `select_branch` and `rename`, it converts a v1 conversation to v2.
impl Store {
    /// Starts a conversation that has only its root. [`new_conversation_id`](crate::new_conversation_id)
    /// makes an id; one that is in use is refused.
    pub fn create(&self, partition: &Partition, id: &str, title: impl Into<Text>) -> Result<()> {
        let record = Record::new(id, title);
        self.at(partition, id, |place| match place.open()? {
            Some(_) => Err(Error::operation(format!("there already is a conversation {id:?}"))),
            None => Ok((place.commit(Draft::new(place.cache, place.slot, &record))?, ())),
        })
    }

    /// Adds an exchange under any node, by default the active leaf, and makes it active. Returns its id.
    /// The cost does not grow with the conversation.
    pub fn append(&self, partition: &Partition, id: &str, exchange: &NewExchange) -> Result<NodeId> {
        self.change(partition, id, |draft| {
            edit::append(draft, exchange).map(|ix| draft.tree().id(ix).clone())
        })
    }

    /// Opens a pending sibling of an exchange on the active branch, with another input. Returns its id.
    pub fn edit(&self, partition: &Partition, id: &str, node: &str, input: Message) -> Result<NodeId> {
        self.again(partition, id, node, &Again::Edit(input))
    }

    /// Opens a pending sibling of an exchange whose response did not complete. Returns its id.
    pub fn retry(&self, partition: &Partition, id: &str, node: &str) -> Result<NodeId> {
        self.again(partition, id, node, &Again::Retry)
    }

    /// Opens a pending sibling of an exchange whose response completed. Returns its id.
    pub fn regenerate(&self, partition: &Partition, id: &str, node: &str) -> Result<NodeId> {
        self.again(partition, id, node, &Again::Regenerate)
    }

    /// Adds a complete message. An assistant's makes the status `ok`.
    pub fn add_message(&self, partition: &Partition, id: &str, node: &str, message: &Message) -> Result<()> {
        self.change_node(partition, id, node, |draft, ix| {
            edit::add_message(draft, ix, message.clone(), false)
        })
    }

    /// Adds the first part of a streamed message, which makes the status `pending`.
    pub fn stream_message(
        &self,
        partition: &Partition,
        id: &str,
        node: &str,
        message: &Message,
    ) -> Result<()> {
        self.change_node(partition, id, node, |draft, ix| edit::add_message(draft, ix, message.clone(), true))
    }

    /// Replaces a node's last message.
    pub fn replace_message(
        &self,
        partition: &Partition,
        id: &str,
        node: &str,
        message: &Message,
    ) -> Result<()> {
        self.change_node(partition, id, node, |draft, ix| edit::replace_message(draft, ix, message.clone()))
    }

    /// Ends a response with a final status, counts it, and marks it as a place to resume: both
    /// [`Record::finish`] and [`Record::settle`].
    pub fn finish(
        &self,
        partition: &Partition,
        id: &str,
        node: &str,
        status: Status,
        error: Option<&str>,
    ) -> Result<()> {
        self.change_node(partition, id, node, |draft, ix| {
            edit::finish(draft, ix, status, error)?;
            edit::settle(draft, ix)
        })
    }

    /// Records the model's whole list of turns at a node: as a delta if the parent's context is a prefix
    /// of it, and otherwise as a snapshot. The nodes below keep their own contexts.
    pub fn capture_turns(
        &self,
        partition: &Partition,
        id: &str,
        node: &str,
        turns: &Json,
        kind: Option<&Text>,
    ) -> Result<()> {
        self.change_node(partition, id, node, |draft, ix| capture::turns(draft, ix, turns, kind))
    }

    /// Records the system prompt at a node; `""` means none. The nodes below keep theirs.
    pub fn capture_system_prompt(
        &self,
        partition: &Partition,
        id: &str,
        node: &str,
        prompt: &Text,
    ) -> Result<()> {
        self.change_node(partition, id, node, |draft, ix| capture::system_prompt(draft, ix, prompt))
    }

    /// Records the app's values, an object, at a node. The nodes below keep theirs.
    pub fn capture_values(&self, partition: &Partition, id: &str, node: &str, values: &Json) -> Result<()> {
        self.change_node(partition, id, node, |draft, ix| capture::values(draft, ix, values))
    }

    /// Makes exactly this node the active leaf.
    pub fn select(&self, partition: &Partition, id: &str, node: &str) -> Result<()> {
        self.activate(partition, id, |draft| draft.tree().require(node)).map(drop)
    }

    /// Makes active the branch through this node, down to where it was last left. Returns the new leaf.
    pub fn select_branch(&self, partition: &Partition, id: &str, node: &str) -> Result<NodeId> {
        self.activate(partition, id, |draft| query::subtree_leaf(draft, draft.tree().require(node)?))
    }

    /// Sets the title, as the user's choice.
    pub fn rename(&self, partition: &Partition, id: &str, title: impl Into<Text>) -> Result<()> {
        let title = title.into();
        let rename = |header: &mut Header| {
            (header.title, header.title_source) = (title.clone(), Some(TitleSource::User))
        };
        self.at(partition, id, |place| {
            let commit = match place.require()? {
                AnyDraft::V1(mut draft) => {
                    rename(draft.header_mut());
                    place.commit(draft)
                }
                AnyDraft::V2(mut draft) => {
                    rename(draft.header_mut());
                    place.commit(draft)
                }
            };
            Ok((commit?, ()))
        })
    }

    fn again(&self, partition: &Partition, id: &str, node: &str, how: &Again) -> Result<NodeId> {
        self.change_node(partition, id, node, |draft, ix| {
            edit::again(draft, ix, how).map(|ix| draft.tree().id(ix).clone())
        })
    }

    /// Makes active the node that `choose` finds in the conversation as v2.
    fn activate(
        &self,
        partition: &Partition,
        id: &str,
        choose: impl Fn(&V2<'_>) -> Result<Ix>,
    ) -> Result<NodeId> {
        let chosen = |draft: &V2<'_>| choose(draft).map(|ix| (ix, draft.tree().id(ix).clone()));
        self.at(partition, id, |place| match place.require()? {
            AnyDraft::V2(mut draft) => {
                let (ix, leaf) = chosen(&draft)?;
                edit::set_active_leaf(&mut draft, ix);
                Ok((place.commit(draft)?, leaf))
            }
            AnyDraft::V1(mut draft) => {
                let (_, leaf) = chosen(&Draft::new(None, place.slot, &draft.record()?.upgrade().record))?;
                // Only the root is missing from v1, whose `updated_at` moves with new nodes alone.
                match draft.tree().find(&leaf) {
                    Some(ix) => draft.tree_mut().activate(ix),
                    None => draft.tree_mut().set_leaf(None),
                }
                Ok((place.commit(draft)?, leaf))
            }
        })
    }

    fn change<T>(
        &self,
        partition: &Partition,
        id: &str,
        edit: impl Fn(&mut V2<'_>) -> Result<T>,
    ) -> Result<T> {
        self.at(partition, id, |place| place.edit(place.require()?, &edit))
    }

    fn change_node<T>(
        &self,
        partition: &Partition,
        id: &str,
        node: &str,
        edit: impl Fn(&mut V2<'_>, Ix) -> Result<T>,
    ) -> Result<T> {
        self.change(partition, id, |draft| edit(draft, draft.tree().require(node)?))
    }
}
