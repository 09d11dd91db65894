//! The queries and mutations that only a v2 record has, by node id.

use crate::chat::{Chat, capture, edit, query, state};
use crate::model::{Editable, Ix, Nodes, Progress, Tree};
use crate::{
    Exchange, Header, Json, Message, NewExchange, NodeId, NodeRef, Record, Result, State, StateEntry, Status,
    Text, Timestamp,
};

/// Queries.
impl Record {
    /// The displayed messages of the active branch.
    pub fn transcript(&self) -> Vec<Message> {
        // Content in memory cannot fail to load.
        query::transcript(self).unwrap_or_default()
    }

    /// The turns, system prompt and values in effect at `at`, by default the active leaf.
    pub fn state(&self, at: Option<&str>) -> Result<State> {
        state::state(self, self.tree().resolve(at)?)
    }

    /// The state that an edit, retry or regeneration of this exchange starts from.
    pub fn state_before(&self, id: &str) -> Result<State> {
        state::state(self, self.tree().parent(self.ix(id)?))
    }

    /// The end of the branch below a node that was visited last.
    pub fn subtree_leaf(&self, id: &str) -> Result<NodeRef<'_>> {
        Ok(self.at(query::subtree_leaf(self, self.ix(id)?)))
    }

    /// The node at or below `id` where the conversation would resume, if there is one.
    pub fn checkpoint_leaf(&self, id: &str) -> Result<Option<NodeRef<'_>>> {
        Ok(query::checkpoint_leaf(self, self.ix(id)?).map(|ix| self.at(ix)))
    }

    /// The siblings of a node that have somewhere to resume: what its version arrows move through.
    pub fn versions(&self, id: &str) -> Result<Vec<NodeRef<'_>>> {
        Ok(query::versions(self, self.ix(id)?).into_iter().map(|(sibling, _)| self.at(sibling)).collect())
    }

    /// The node whose input is message number `index` of the transcript, counted from 0.
    pub fn node_of_message(&self, index: usize) -> Result<NodeRef<'_>> {
        Ok(self.at(query::node_of_message(self, index)?))
    }

    /// Whether the active leaf is no place to resume, as after a crash in mid-response.
    pub fn is_interrupted(&self) -> bool {
        self.tree().leaf().is_some_and(|leaf| !query::can_rest_at(self, leaf))
    }

    fn ix(&self, id: &str) -> Result<Ix> {
        self.tree().require(id)
    }
}

/// Mutations. One that fails changes nothing.
impl Record {
    /// A conversation that begins now, with only its root, `n_0000`.
    pub fn new(id: impl Into<String>, title: impl Into<Text>) -> Self {
        let mut record = Self::assemble(Header::new(id, title), Tree::default(), Vec::new());
        // An edit in memory cannot fail.
        _ = edit::plant(&mut record);
        record
    }

    /// Adds an exchange and makes it active. Returns its id.
    pub fn append(&mut self, exchange: &NewExchange) -> Result<NodeId> {
        edit::append(self, exchange).map(|ix| self.tree().id(ix).clone())
    }

    /// Opens a pending exchange under the active leaf. With no `id`, one is made.
    pub fn open(&mut self, id: Option<&str>, input: Option<Message>) -> Result<NodeId> {
        if let Some(id) = id.filter(|id| self.tree().find(id).is_some()) {
            return Err(crate::Error::operation(format!("the conversation already has a node {id:?}")));
        }
        let parent = self.leaf().map(|leaf| leaf.id().clone());
        self.append(&NewExchange { id: id.map(NodeId::from), parent, input, ..NewExchange::default() })
    }

    /// Opens a pending sibling of an exchange on the active branch, with another input.
    pub fn edit(&mut self, id: &str, input: Message) -> Result<NodeId> {
        self.again(id, Some(&input))
    }

    /// Opens a pending sibling of an exchange on the active branch, with the same input.
    pub fn retry(&mut self, id: &str) -> Result<NodeId> {
        self.again(id, None)
    }

    /// The same as [`retry`](Self::retry).
    pub fn regenerate(&mut self, id: &str) -> Result<NodeId> {
        self.again(id, None)
    }

    fn again(&mut self, id: &str, edited: Option<&Message>) -> Result<NodeId> {
        edit::again(self, self.ix(id)?, edited).map(|ix| self.tree().id(ix).clone())
    }

    /// Adds a complete message. An assistant's makes the status `ok`.
    pub fn add_message(&mut self, id: &str, message: Message) -> Result<()> {
        edit::add_message(self, self.ix(id)?, &message, false)
    }

    /// Adds the first part of a streamed message, which makes the status `pending`.
    pub fn stream_message(&mut self, id: &str, message: Message) -> Result<()> {
        edit::add_message(self, self.ix(id)?, &message, true)
    }

    /// Replaces a node's last message.
    pub fn replace_message(&mut self, id: &str, message: Message) -> Result<()> {
        edit::replace_message(self, self.ix(id)?, &message)
    }

    /// Sets a final status, and leaves the checkpoint alone. Beside shinychat's messages, an `error` that is
    /// not one of its fixed sentences is stored as "The response could not be completed."
    pub fn finish(&mut self, id: &str, status: Status, error: Option<&str>) -> Result<()> {
        edit::finish(self, self.ix(id)?, status, error)
    }

    /// Marks a finished exchange as a place to resume, and counts its response.
    pub fn settle(&mut self, id: &str) -> Result<()> {
        edit::settle(self, self.ix(id)?)
    }

    /// Makes a node the active leaf.
    pub fn set_active_leaf(&mut self, id: &str) -> Result<()> {
        edit::set_active_leaf(self, self.ix(id)?);
        Ok(())
    }

    /// Moves `step` places among a node's [`versions`](Self::versions). Returns the new active leaf, or
    /// none if there is no such version.
    pub fn switch_version(&mut self, id: &str, step: isize) -> Result<Option<NodeId>> {
        Ok(edit::switch_version(self, self.ix(id)?, step).map(|ix| self.tree().id(ix).clone()))
    }

    /// Records the model's whole list of turns at a node: as a delta if the parent's context is a prefix
    /// of it, and otherwise as a snapshot. The nodes below keep their own contexts.
    pub fn capture_turns(&mut self, id: &str, turns: &Json, kind: Option<&Text>) -> Result<()> {
        capture::turns(self, self.ix(id)?, turns, kind)
    }

    /// Records the system prompt at a node; `""` means none. The nodes below keep theirs.
    pub fn capture_system_prompt(&mut self, id: &str, prompt: &Text) -> Result<()> {
        capture::system_prompt(self, self.ix(id)?, prompt)
    }

    /// Records the app's values, an object, at a node. The nodes below keep theirs.
    pub fn capture_values(&mut self, id: &str, values: &Json) -> Result<()> {
        capture::values(self, self.ix(id)?, values)
    }
}

impl Record {
    fn exchange_mut(&mut self, ix: Ix) -> &mut Exchange {
        self.lineage.note_change();
        &mut self.contents[ix as usize]
    }
}

impl Editable for Record {
    fn tree_mut(&mut self) -> &mut Tree {
        self.lineage.note_change();
        // Only a stored conversation has rows to bring up to date.
        self.tree.take_touched();
        &mut self.tree
    }

    fn set_exchange(&mut self, ix: Ix, exchange: &Exchange) -> Result<()> {
        match ix as usize == self.contents.len() {
            true => self.contents.push(exchange.clone().into()),
            false => self.exchange_mut(ix).clone_from(exchange),
        }
        Ok(())
    }

    fn set_progress(&mut self, ix: Ix, progress: Progress) -> Result<()> {
        self.exchange_mut(ix).set_progress(progress);
        Ok(())
    }

    fn set_error(&mut self, ix: Ix, error: Option<Json>) -> Result<()> {
        self.exchange_mut(ix).error = error;
        Ok(())
    }

    fn push_message(&mut self, ix: Ix, message: &Message) -> Result<()> {
        self.exchange_mut(ix).messages.push(message.clone());
        Ok(())
    }

    fn set_messages(&mut self, ix: Ix, messages: &[Message]) -> Result<()> {
        self.exchange_mut(ix).messages = messages.to_vec();
        Ok(())
    }

    fn set_entry(&mut self, ix: Ix, key: &Text, entry: Option<&StateEntry>) -> Result<()> {
        self.exchange_mut(ix).set_state(key, entry.cloned());
        Ok(())
    }
}

impl Chat for Record {
    fn created_at(&self) -> &Timestamp {
        &self.header.created_at
    }

    fn updated_at_mut(&mut self) -> &mut Timestamp {
        &mut self.header.updated_at
    }

    fn responses_mut(&mut self) -> &mut i64 {
        &mut self.header.response_count
    }

    fn next_node_mut(&mut self) -> &mut i64 {
        &mut self.header.next_node_seq
    }
}
