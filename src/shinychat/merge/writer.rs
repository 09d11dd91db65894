//! What a writer's copy held when it was read or last saved. With that, a save is a three-way merge.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use crate::codec::rows::Life;
use crate::model::{Info, Ix, Nodes, Part, StateKey, Summary};
use crate::tables::{Draft, Slot};
use crate::{Header, Json, NodeId, Schema};

/// Stands for whoever has a record open, such as a tab. It knows what that copy held when it was read or last
/// saved, and so what has been changed in it since. Clones stand for the same writer.
#[derive(Clone, Default)]
pub struct Writer(Arc<Mutex<Option<Arc<Base>>>>);

impl Writer {
    /// Another writer, whose copy starts from where this one's now is.
    pub fn fork(&self) -> Self {
        Self(Arc::new(Mutex::new(self.base())))
    }

    fn slot(&self) -> MutexGuard<'_, Option<Arc<Base>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn base(&self) -> Option<Arc<Base>> {
        self.slot().clone()
    }

    pub(crate) fn set_base(&self, base: Base) {
        *self.slot() = Some(Arc::new(base));
    }
}

impl fmt::Debug for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer").finish_non_exhaustive()
    }
}

/// A record's writer. A clone that is saved unchanged also speaks for the record that it was made from.
#[derive(Debug, Default)]
pub(crate) struct Lineage {
    pub(crate) writer: Writer,
    cloned_from: Option<Box<(Writer, Header)>>,
}

impl Lineage {
    pub(crate) fn of_clone(&self, header: &Header) -> Self {
        Self {
            writer: self.writer.fork(),
            cloned_from: Some(Box::new((self.writer.clone(), header.clone()))),
        }
    }

    pub(crate) fn note_change(&mut self) {
        self.cloned_from = None;
    }

    /// Takes in what a save of the record, whose header this is, has made of its base.
    pub(crate) fn advance(&self, header: &Header, step: Step) {
        let mut own = self.writer.slot();
        let address = |base: &Option<Arc<Base>>| base.as_ref().map(Arc::as_ptr);
        let source = self
            .cloned_from
            .as_deref()
            .filter(|(writer, then)| then == header && address(&writer.base()) == address(&own));
        let old = own.take().filter(|_| step.continues).map(|old| Arc::unwrap_or_clone(old).nodes);
        let (mut base, mut nodes) = (step.base, old.unwrap_or_default());
        nodes.resize_with(step.node_count, SeenNode::default);
        step.nodes.into_iter().for_each(|(ix, node)| nodes[ix as usize] = node);
        base.nodes = nodes;
        *own = Some(Arc::new(base));
        if let Some((writer, _)) = source {
            writer.slot().clone_from(&own);
        }
    }
}

impl From<Writer> for Lineage {
    fn from(writer: Writer) -> Self {
        Self { writer, cloned_from: None }
    }
}

/// Two records are equal whoever has them open.
impl PartialEq for Lineage {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// Two versions of one part, as hashes. They differ where the store spells it otherwise, as after a pin.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Seen {
    /// The copy's.
    pub(crate) own: u64,
    /// The store's, when the writer last knew it.
    pub(crate) stored: u64,
}

impl Seen {
    pub(crate) fn both(version: u64) -> Self {
        Self { own: version, stored: version }
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct SeenNode {
    pub(crate) id: NodeId,
    /// Of the copy's node as a whole.
    pub(crate) digest: u64,
    /// The id that the store has it under, if that is another.
    pub(crate) stored_as: Option<Box<NodeId>>,
    pub(crate) parts: SmallVec<[(Part, Seen); 3]>,
}

impl SeenNode {
    pub(crate) fn of(id: &NodeId, summary: &Summary) -> Self {
        let parts = summary.parts().map(|part| (part, Seen::both(summary.version_of(part)))).collect();
        Self { id: id.clone(), digest: summary.digest, stored_as: None, parts }
    }

    pub(crate) fn part(&self, part: Part) -> Seen {
        self.parts.iter().find(|(own, _)| *own == part).map(|&(_, seen)| seen).unwrap_or_default()
    }

    pub(crate) fn set_part(&mut self, part: Part, seen: Seen) {
        self.parts.retain(|(own, _)| *own != part);
        self.parts.push((part, seen));
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Base {
    pub(crate) slot: Slot,
    /// 0 for a conversation that was still in a legacy directory.
    pub(crate) generation: u64,
    pub(crate) revision: u64,
    /// Whether the store had just what the copy did, at that revision.
    pub(crate) was_exact: bool,
    pub(crate) schema: Schema,
    pub(crate) title: Seen,
    pub(crate) metadata: Seen,
    /// The copy's, when it last had any.
    pub(crate) own_metadata: Option<Json>,
    /// The copy was read before its conversation was deleted, and has been saved since.
    pub(crate) has_outlived: bool,
    /// The copy's.
    pub(crate) details: Option<Json>,
    pub(crate) leaf: Seen,
    /// In the copy's order.
    pub(crate) nodes: Vec<SeenNode>,
    /// The nodes that the copy still has, and the store has deleted.
    pub(crate) deleted: Vec<SeenNode>,
    /// A hash of each piece of state that those have had at any save.
    pub(crate) deleted_state: HashSet<u64>,
    /// Of the nodes below deleted ones, at the last save.
    pub(crate) contexts: Contexts,
}

/// A hash of a node's fold under a key, as a copy has it with its deleted nodes.
pub(crate) type Contexts = HashMap<(NodeId, StateKey), u64>;

/// The version of the active leaf.
pub(crate) fn leaf_version(nodes: &impl Nodes) -> u64 {
    nodes.tree().leaf().map_or(0, |leaf| xxhash_rust::xxh3::xxh3_64(nodes.tree().id(leaf).as_bytes()))
}

impl Base {
    /// The base of a copy that says just what the store does.
    pub(crate) fn of(
        slot: Slot,
        life: Life,
        copy: &impl Nodes,
        (info, details): (&Info, Option<&Json>),
    ) -> Self {
        Self {
            slot,
            generation: life.generation,
            revision: life.revision,
            was_exact: true,
            schema: Schema::stored(info),
            title: Seen::both(info.version_of(Part::Title)),
            metadata: Seen::both(info.version_of(Part::Metadata)),
            own_metadata: info.metadata.clone(),
            has_outlived: false,
            details: details.cloned(),
            leaf: Seen::both(leaf_version(copy)),
            nodes: copy.tree().all().map(|ix| SeenNode::of(copy.tree().id(ix), copy.summary(ix))).collect(),
            deleted: Vec::new(),
            deleted_state: HashSet::default(),
            contexts: Contexts::default(),
        }
    }

    /// Each node's id in the copy, with its id in the store.
    pub(crate) fn stored_ids(&self) -> HashMap<&NodeId, &NodeId> {
        self.nodes
            .iter()
            .chain(&self.deleted)
            .map(|node| (&node.id, node.stored_as.as_deref().unwrap_or(&node.id)))
            .collect()
    }

    /// Those of the contexts that are as at the last save.
    pub(crate) fn unchanged<'a>(&'a self, now: &'a Contexts) -> impl Iterator<Item = &'a (NodeId, StateKey)> {
        now.keys().filter(|&place| self.contexts.get(place) == now.get(place))
    }

    /// The base of the copy once its deleted nodes are taken out, which leaves `left`. Where a context is unchanged,
    /// so is the entry: only a pin or the pruning can have made it differ.
    pub(crate) fn keeping(&self, left: &impl Nodes, contexts: &Contexts) -> Self {
        let mut base = self.clone();
        base.deleted.extend(base.nodes.extract_if(.., |node| left.tree().find(&node.id).is_none()));
        let mut nodes: HashMap<_, _> = base.nodes.iter_mut().map(|node| (node.id.clone(), node)).collect();
        for (id, key) in self.unchanged(contexts) {
            if let Some((node, ix)) = nodes.get_mut(id).zip(left.tree().find(id)) {
                let part = Part::Entry(*key);
                node.set_part(part, Seen { own: left.summary(ix).version_of(part), ..node.part(part) });
            }
        }
        base
    }

    /// Whether it was made from this very conversation, as it is or was. A restored backup is older than that.
    pub(crate) fn is_of(&self, stored: &Draft<'_>, schema: Schema) -> bool {
        let life = stored.head().life;
        (self.slot, self.schema) == (stored.slot(), schema)
            && [0, life.generation].contains(&self.generation)
            && self.revision <= life.revision
    }
}

/// How a save changes its writer's base.
pub(crate) struct Step {
    /// The new base, without its nodes.
    pub(crate) base: Base,
    /// Whether the old base's nodes stay, where `nodes` has no other for their position.
    pub(crate) continues: bool,
    pub(crate) nodes: Vec<(Ix, SeenNode)>,
    pub(crate) node_count: usize,
}

impl From<Base> for Step {
    fn from(mut base: Base) -> Self {
        let nodes = std::mem::take(&mut base.nodes);
        Self { base, continues: false, node_count: nodes.len(), nodes: (0..).zip(nodes).collect() }
    }
}
