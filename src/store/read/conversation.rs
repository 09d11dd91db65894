//! Reads of one conversation.

use crate::backend::Read;
use crate::chat::{query, state};
use crate::model::{Ix, Nodes, Wanted};
use crate::shinychat::{stored, upgrade};
use crate::store::{Store, not_found};
use crate::tables::{Draft, Slot, Source, head};
use crate::{
    AnyRecord, Json, ListEntry, Message, Node, NodeId, Partition, Record, RecordV1, Result, Schema, State,
};

/// An exchange of the active branch, with its place among its siblings.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct PageItem {
    /// The exchange.
    pub node: Node,
    /// Its parent's children, itself included, in the order that the user sees them.
    pub siblings: Vec<NodeId>,
    /// Its position in `siblings`.
    pub position: usize,
}

/// Reading. A conversation stored as v1 is upgraded in memory, and stays v1. Where there is no `Option`,
/// an unknown id is [`Error::ConversationNotFound`](crate::Error::ConversationNotFound).
impl Store {
    /// The whole conversation, as v2.
    pub fn get(&self, partition: &Partition, id: &str) -> Result<Option<Record>> {
        Ok(self.open_record(partition, id, |record| record.into_v2().into())?.map(AnyRecord::into_v2))
    }

    /// The whole conversation, in the schema that it was written in.
    pub fn get_as_stored(&self, partition: &Partition, id: &str) -> Result<Option<AnyRecord>> {
        self.open_record(partition, id, |record| record)
    }

    /// The record in the form that `convert` gives, with its writer's base.
    fn open_record(
        &self,
        partition: &Partition,
        id: &str,
        convert: impl Fn(AnyRecord) -> AnyRecord,
    ) -> Result<Option<AnyRecord>> {
        self.find(partition, id, |draft| {
            let record = convert(stored::record(&draft)?);
            record.writer().set_base(record.base(draft.slot(), draft.head().life)?);
            Ok(record)
        })
    }

    /// What a list says of one conversation, with its metadata and its revision.
    pub fn entry(&self, partition: &Partition, id: &str) -> Result<Option<ListEntry>> {
        let stored =
            |tx: &dyn Read, home| Ok(head::get(tx, Slot::new(home, id))?.map(|head| Some(head.into())));
        self.in_partition(partition, stored, |tx, home| {
            Ok(self
                .legacy_entries(tx, partition, home, std::iter::empty())?
                .into_iter()
                .find(|entry| entry.id == id))
        })
    }

    /// The v1 record that a conversation was converted from. It is kept only where the conversion
    /// discarded or approximated something, and goes when the conversation is deleted or replaced.
    pub fn original(&self, partition: &Partition, id: &str) -> Result<Option<RecordV1>> {
        let kept = |tx: &dyn Read, home| Ok(original(self.source(tx), Slot::new(home, id))?.map(Some));
        self.in_partition(partition, kept, |_, _| Ok(None))
    }

    /// The list of turns that the model has at the node `at`, by default the active leaf.
    pub fn turns(&self, partition: &Partition, id: &str, at: Option<&str>) -> Result<Json> {
        self.turns_at(partition, id, at, |draft, at| state::turns(draft, at))
    }

    /// The last `count` of those turns, at a cost that does not depend on how many come before.
    pub fn last_turns(
        &self,
        partition: &Partition,
        id: &str,
        at: Option<&str>,
        count: usize,
    ) -> Result<Json> {
        self.turns_at(partition, id, at, |draft, at| state::last_turns(draft, at, count))
    }

    /// The upgrade keeps each node's id and turns, and adds only a root that has none. So turns need no upgrade.
    fn turns_at(
        &self,
        partition: &Partition,
        id: &str,
        at: Option<&str>,
        turns: impl Fn(&Draft<'_>, Option<Ix>) -> Result<Json>,
    ) -> Result<Json> {
        let found = self.find(partition, id, |draft| {
            let is_root = Schema::stored(draft.info()) == Schema::V1
                && at.is_some_and(|at| upgrade::root_id(draft.tree()) == at);
            turns(&draft, if is_root { None } else { draft.tree().resolve(at)? })
        });
        found?.ok_or_else(|| not_found(id))
    }

    /// The turns, system prompt and values in effect at the node `at`, by default the active leaf.
    pub fn state(&self, partition: &Partition, id: &str, at: Option<&str>) -> Result<State> {
        self.find_v2(partition, id, |draft| state::state(draft, draft.tree().resolve(at)?))
    }

    /// The state that an edit, retry or regeneration of this exchange starts from.
    pub fn state_before(&self, partition: &Partition, id: &str, node: &str) -> Result<State> {
        self.find_v2(partition, id, |draft| {
            state::state(draft, draft.tree().parent(draft.tree().require(node)?))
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
        Ok(self.page(partition, id, count, None)?.into_iter().map(|item| item.node).collect())
    }

    /// As `last`, with each exchange's place among its siblings. With `before`, they are those above that node.
    pub fn page(
        &self,
        partition: &Partition,
        id: &str,
        count: usize,
        before: Option<&str>,
    ) -> Result<Vec<PageItem>> {
        self.find_v2(partition, id, |draft| {
            let tree = draft.tree();
            let end =
                before.map_or(Ok(tree.leaf()), |before| tree.require(before).map(|ix| tree.parent(ix)))?;
            let newest_first: Vec<Ix> =
                tree.ancestry(end).filter(|&ix| tree.parent(ix).is_some()).take(count).collect();
            draft.prefetch(&newest_first, Wanted::All)?;
            let item = |ix: Ix| {
                let siblings = tree.siblings(ix).iter().map(|&sibling| tree.id(sibling).clone()).collect();
                Ok(PageItem { node: node(draft, ix)?, siblings, position: tree.link(ix).rank as usize })
            };
            newest_first.into_iter().rev().map(item).collect()
        })
    }
}

fn node(draft: &Draft<'_>, ix: Ix) -> Result<Node> {
    Ok(Node::in_tree(draft.tree(), ix, stored::content(draft, ix)?))
}

/// The original that is kept for the conversation in `slot`.
pub(in crate::store) fn original(source: Source<'_>, slot: Slot) -> Result<Option<RecordV1>> {
    let head = source.tx.map(|tx| head::get(tx, slot.original())).transpose()?.flatten();
    head.map(|head| stored::record_as(&Draft::load(Source { cache: None, ..source }, slot.original(), head)?))
        .transpose()
}
