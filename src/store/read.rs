//! Reads of one conversation.

use super::{Store, not_found};
use crate::backend::Read;
use crate::model::{Ix, Nodes, query};
use crate::tables::{AnyDraft, Draft, Slot};
use crate::{AnyRecord, Exchange, Json, Message, Node, NodeId, Partition, Record, RecordV1, Result, State};
use crate::{fold, upgrade};

/// Reading. A conversation stored as v1 is upgraded in memory, and stays v1. Where there is no `Option`,
/// an unknown id is [`Error::ConversationNotFound`](crate::Error::ConversationNotFound).
impl Store {
    /// The whole conversation, as v2.
    pub fn get(&self, partition: &Partition, id: &str) -> Result<Option<Record>> {
        Ok(self.get_as_stored(partition, id)?.map(AnyRecord::into_v2))
    }

    /// The whole conversation, in the schema that it was written in.
    pub fn get_as_stored(&self, partition: &Partition, id: &str) -> Result<Option<AnyRecord>> {
        self.find(partition, id, |draft| draft.record())
    }

    /// The v1 record that a conversation was converted from. It is kept only where the conversion
    /// discarded or approximated something, and goes when the conversation is deleted or replaced.
    pub fn original(&self, partition: &Partition, id: &str) -> Result<Option<RecordV1>> {
        let kept = |tx: &dyn Read, home| Ok(original(tx, Slot::new(home, id))?.map(Some));
        self.in_partition(partition, kept, |_, _| Ok(None))
    }

    /// The list of turns that the model has at the node `at`, by default the active leaf.
    pub fn turns(&self, partition: &Partition, id: &str, at: Option<&str>) -> Result<Json> {
        let turns = |draft: AnyDraft<'_>| match draft {
            AnyDraft::V2(draft) => fold::turns(&draft, draft.tree().resolve(at)?),
            // The upgrade keeps each node's id and turns, and adds only a root that has none.
            AnyDraft::V1(draft) => {
                let is_root = at.is_some_and(|at| upgrade::root_id(draft.tree()) == at);
                fold::turns(&draft, if is_root { None } else { draft.tree().resolve(at)? })
            }
        };
        self.find(partition, id, turns)?.ok_or_else(|| not_found(id))
    }

    /// The turns, system prompt and values in effect at the node `at`, by default the active leaf.
    pub fn state(&self, partition: &Partition, id: &str, at: Option<&str>) -> Result<State> {
        self.find_v2(partition, id, |draft| fold::state(draft, draft.tree().resolve(at)?))
    }

    /// The state that an edit, retry or regeneration of this exchange starts from.
    pub fn state_before(&self, partition: &Partition, id: &str, node: &str) -> Result<State> {
        self.find_v2(partition, id, |draft| {
            fold::state(draft, draft.tree().parent(draft.tree().require(node)?))
        })
    }

    /// The displayed messages of the active branch.
    pub fn transcript(&self, partition: &Partition, id: &str) -> Result<Vec<Message>> {
        self.find_v2(partition, id, |draft| query::transcript(draft))
    }

    /// One node.
    pub fn node(&self, partition: &Partition, id: &str, node: &str) -> Result<Node> {
        self.find_v2(partition, id, |draft| self::node(draft, draft.tree().require(node)?))
    }

    /// The children of a node's parent, itself included, in the order that the user sees them.
    pub fn siblings(&self, partition: &Partition, id: &str, node: &str) -> Result<Vec<NodeId>> {
        self.find_v2(partition, id, |draft| {
            let tree = draft.tree();
            Ok(tree.siblings(tree.require(node)?).iter().map(|&ix| tree.id(ix).clone()).collect())
        })
    }

    /// The last `count` exchanges of the active branch, oldest first. The root is not an exchange.
    pub fn last(&self, partition: &Partition, id: &str, count: usize) -> Result<Vec<Node>> {
        self.find_v2(partition, id, |draft| {
            let tree = draft.tree();
            let exchanges = tree.ancestry(tree.leaf()).filter(|&ix| tree.parent(ix).is_some());
            let newest_first: Vec<Ix> = exchanges.take(count).collect();
            draft.prefetch(&newest_first)?;
            newest_first.into_iter().rev().map(|ix| node(draft, ix)).collect()
        })
    }
}

fn node(draft: &Draft<'_, Exchange>, ix: Ix) -> Result<Node> {
    Ok(Node::in_tree(draft.tree(), ix, draft.content(ix)?))
}

/// The original that is kept for the conversation in `slot`.
pub(super) fn original(tx: &dyn Read, slot: Slot) -> Result<Option<RecordV1>> {
    match AnyDraft::open(tx, None, slot.original())? {
        Some(AnyDraft::V1(draft)) => draft.record().map(Some),
        _ => Ok(None),
    }
}
