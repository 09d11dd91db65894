//! One atomic commit of edits to a conversation. Every verb is written on it.

use super::conversation::Conversation;
use super::target::Target;
#[cfg(doc)]
use crate::Error;
use crate::shinychat::stored;
use crate::store::Store;
use crate::{Exchange, Json, Message, NodeId, Partition, Result, StateEntry, Status, Text, Timestamp};

/// One change to a conversation. Each changes only what it names, but turns that are plain messages follow those.
#[derive(Debug, Clone)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's description explains its fields")]
pub enum Edit {
    /// Starts the conversation, with only its root, `n_0000`. If it exists already, this does nothing.
    Create { title: Text, created_at: Option<Timestamp> },
    /// Sets the title, as the user's choice.
    Rename(Text),
    /// Sets the metadata's keys to those of this object, in which null removes a key.
    Update(Json),
    /// Adds an exchange as the last child of `parent`, by default the active leaf, and makes it active.
    Add { node: NodeId, parent: Option<NodeId>, exchange: Box<Exchange> },
    /// Makes a node, with all below it, the last child of another. Its deltas then extend that one's state.
    Move { node: NodeId, parent: NodeId },
    /// Deletes a node and all below it.
    DeleteBranch(NodeId),
    /// Deletes these nodes alone. Their children take their places, and keep their state.
    DeleteNodes(Vec<NodeId>),
    /// Sets how a response stands, and its error.
    SetStatus { node: NodeId, status: Status, error: Option<Json> },
    /// Adds a message at the end of a node.
    AddMessage { node: NodeId, message: Message },
    /// Replaces a node's messages, apart from its input.
    SetMessages { node: NodeId, messages: Vec<Message> },
    /// Sets or removes a node's own entry under a key. The folds of the nodes below it follow.
    SetState { node: NodeId, key: Text, entry: Option<StateEntry> },
    /// Makes exactly this node the active leaf.
    Select(NodeId),
}

/// The core: any state under any key, and commits of several edits.
impl Store {
    /// Makes all these edits, or none. Returns the conversation's revision after them.
    ///
    /// ```
    /// # use turntree::{Edit, Partition, StateEntry, Store};
    /// # let directory = tempfile::tempdir().unwrap();
    /// # let (store, ada) = (Store::open(directory.path().join("chats"))?, Partition::new("chat", "ada"));
    /// let entry = Some(StateEntry::bytes("png", b"\x89PNG"));
    /// let edits = [
    ///     Edit::Create { title: "Charts".into(), created_at: None },
    ///     Edit::SetState { node: "n_0000".into(), key: "chart".into(), entry: entry.clone() },
    /// ];
    /// let revision = store.commit(&ada, "c", &edits)?;
    /// store.expecting(revision).commit(&ada, "c", &[Edit::Rename("Tides".into())])?;
    /// assert_eq!(store.read(&ada, "c", |chat| chat.fold(None, &"chart".into()))?, Some(entry));
    /// # Ok::<(), turntree::Error>(())
    /// ```
    pub fn commit(&self, partition: &Partition, id: &str, edits: &[Edit]) -> Result<u64> {
        let apply =
            |conversation: &mut Conversation<'_>| edits.iter().try_for_each(|edit| conversation.apply(edit));
        self.commit_with(partition, id, apply).map(|((), revision)| revision)
    }

    /// As `commit`, for edits that depend on what is stored. Nobody else writes between the job's reads and
    /// its edits. It may run more than once, and only its last run counts.
    pub fn commit_with<T>(
        &self,
        partition: &Partition,
        id: &str,
        mut job: impl FnMut(&mut Conversation<'_>) -> Result<T>,
    ) -> Result<(T, u64)> {
        self.commit_at(partition, id, |_, conversation| job(conversation))
    }

    /// The same, for a job that also asks what has been deleted.
    pub(super) fn commit_at<T>(
        &self,
        partition: &Partition,
        id: &str,
        mut job: impl FnMut(&Target<'_>, &mut Conversation<'_>) -> Result<T>,
    ) -> Result<(T, u64)> {
        self.at(partition, id, |target| {
            let mut conversation = target.conversation()?;
            let result = job(target, &mut conversation)?;
            let commit = target.finish(conversation)?;
            let head =
                commit.conversation.as_ref().and_then(|changes| changes.head()).or(target.sound_head());
            let revision = head.map_or(0, |head| head.life.revision);
            Ok((commit, (result, revision)))
        })
    }

    /// Runs `job` on one state of a conversation, if there is one. It may run more than once.
    pub fn read<T>(
        &self,
        partition: &Partition,
        id: &str,
        job: impl Fn(&Conversation<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.find(partition, id, |draft| job(&Conversation::over(stored::upgraded(draft)?.0)))
    }

    /// The same store, whose writes of one conversation fail with [`Error::Conflict`] unless it is at this
    /// revision. Revision 0 means that it is not stored.
    pub fn expecting(&self, revision: u64) -> Self {
        Self(self.0.clone(), Some(revision))
    }
}
