//! The verbs of a chat, each one commit.

use super::conversation::exchange_hash;
use crate::chat::{capture, edit, plain, query};
use crate::model::{Ix, Nodes, Shown};
use crate::store::Store;
use crate::tables::Draft;
use crate::{Edit, Error, Json, Message, NewExchange, NodeId, Partition, Result, Status, Text, Timestamp};

/// A conversation to start.
#[derive(Debug, Clone, Default)]
pub struct NewConversation {
    /// What a list shows.
    pub title: Text,
    /// The system prompt of every branch, until an exchange has its own.
    pub system_prompt: Option<Text>,
    /// An object with the app's own keys, by which lists can be filtered.
    pub metadata: Option<Json>,
    /// By default, now.
    pub created_at: Option<Timestamp>,
}

/// Changing a conversation in place. Each call is one commit, and does what the [`Record`](crate::Record) method of its
/// name does. Apart from `select`, `select_branch`, `rename` and `update`, it converts a v1 conversation to v2.
impl Store {
    /// Starts a conversation that has only its root. [`new_conversation_id`](crate::new_conversation_id)
    /// makes an id; one that is in use is refused.
    pub fn create(&self, partition: &Partition, id: &str, title: impl Into<Text>) -> Result<()> {
        self.create_with(
            partition,
            id,
            &NewConversation { title: title.into(), ..NewConversation::default() },
        )
    }

    /// As `create`, with more than a title.
    pub fn create_with(&self, partition: &Partition, id: &str, new: &NewConversation) -> Result<()> {
        let created = self.commit_with(partition, id, |conversation| {
            if conversation.exists() {
                return Err(Error::operation(format!("there already is a conversation {id:?}")));
            }
            conversation
                .apply(&Edit::Create { title: new.title.clone(), created_at: new.created_at.clone() })?;
            new.metadata
                .iter()
                .try_for_each(|metadata| conversation.apply(&Edit::Update(metadata.clone())))?;
            new.system_prompt
                .iter()
                .try_for_each(|prompt| capture::system_prompt(conversation.as_v2()?, 0, prompt))
        });
        created.map(drop)
    }

    /// Adds an exchange under any node, by default the active leaf, and makes it active. Returns its id.
    /// The cost does not grow with the conversation. A repeat of a call whose branch was deleted adds nothing.
    pub fn append(&self, partition: &Partition, id: &str, exchange: &NewExchange) -> Result<NodeId> {
        let appended = self.commit_at(partition, id, |target, conversation| {
            let draft = conversation.as_v2()?;
            let exchange = plain::fitted_exchange(draft, exchange)?;
            if let Some(node) = exchange.id.as_ref().filter(|node| draft.tree().find(node).is_none())
                && let Some(deleted) = target.deleted()?
                && deleted.has(exchange_hash(
                    draft,
                    node,
                    Shown::of(exchange.input.iter().chain(&exchange.messages)),
                ))
            {
                return Ok(node.clone());
            }
            edit::append(draft, &exchange).map(|ix| draft.tree().id(ix).clone())
        });
        appended.map(|(node, _)| node)
    }

    /// Opens a pending sibling of an exchange on the active branch, with another input. Returns its id.
    pub fn edit(&self, partition: &Partition, id: &str, node: &str, input: Message) -> Result<NodeId> {
        self.again(partition, id, node, Some(&input))
    }

    /// Opens a pending sibling of an exchange on the active branch, with the same input. Returns its id.
    pub fn retry(&self, partition: &Partition, id: &str, node: &str) -> Result<NodeId> {
        self.again(partition, id, node, None)
    }

    /// The same as [`retry`](Self::retry).
    pub fn regenerate(&self, partition: &Partition, id: &str, node: &str) -> Result<NodeId> {
        self.again(partition, id, node, None)
    }

    /// Adds a complete message. An assistant's makes the status `ok`.
    pub fn add_message(&self, partition: &Partition, id: &str, node: &str, message: &Message) -> Result<()> {
        self.change_node(partition, id, node, |draft, ix| edit::add_message(draft, ix, message, false))
    }

    /// Adds the first part of a streamed message, which makes the status `pending`.
    pub fn stream_message(
        &self,
        partition: &Partition,
        id: &str,
        node: &str,
        message: &Message,
    ) -> Result<()> {
        self.change_node(partition, id, node, |draft, ix| edit::add_message(draft, ix, message, true))
    }

    /// Replaces a node's last message.
    pub fn replace_message(
        &self,
        partition: &Partition,
        id: &str,
        node: &str,
        message: &Message,
    ) -> Result<()> {
        self.change_node(partition, id, node, |draft, ix| edit::replace_message(draft, ix, message))
    }

    /// Ends a response with a final status, counts it, and marks it as a place to resume: both
    /// [`finish`](crate::Record::finish) and [`settle`](crate::Record::settle).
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
        self.commit(partition, id, &[Edit::Select(node.into())]).map(drop)
    }

    /// Makes active the branch through this node, down to where it was last left. Returns the new leaf.
    pub fn select_branch(&self, partition: &Partition, id: &str, node: &str) -> Result<NodeId> {
        let choose = |draft: &Draft<'_>| Ok(query::subtree_leaf(draft, draft.tree().require(node)?));
        self.commit_with(partition, id, |conversation| conversation.select(choose)).map(|(leaf, _)| leaf)
    }

    /// Sets the title, as the user's choice.
    pub fn rename(&self, partition: &Partition, id: &str, title: impl Into<Text>) -> Result<()> {
        self.commit(partition, id, &[Edit::Rename(title.into())]).map(drop)
    }

    /// Sets the metadata's keys to those of `changes`, an object in which null removes a key.
    pub fn update(&self, partition: &Partition, id: &str, changes: &Json) -> Result<()> {
        self.commit(partition, id, &[Edit::Update(changes.clone())]).map(drop)
    }

    fn again(&self, partition: &Partition, id: &str, node: &str, edited: Option<&Message>) -> Result<NodeId> {
        self.change_node(partition, id, node, |draft, ix| {
            edit::again(draft, ix, edited).map(|ix| draft.tree().id(ix).clone())
        })
    }

    fn change_node<T>(
        &self,
        partition: &Partition,
        id: &str,
        node: &str,
        edit: impl Fn(&mut Draft<'_>, Ix) -> Result<T>,
    ) -> Result<T> {
        self.commit_with(partition, id, |conversation| conversation.at_node(node, &edit))
            .map(|(result, _)| result)
    }
}
