//! Works out which of a copy's nodes are stored already, and under which ids the others will be.

use crate::model::{Ix, Nodes, Tree};
use crate::{Content, NodeContent, NodeId, Record, Result, Schema};

/// Positions in the merged tree are the stored ones, followed by the new nodes in the copy's order.
pub(super) struct Matching {
    /// For each node of the copy, its position in the merged tree.
    merged: Vec<Ix>,
    /// For each stored node, its position in the copy.
    in_copy: Vec<Option<Ix>>,
    /// The copy's new nodes, with the ids that they get.
    pub(super) added: Vec<(Ix, NodeId)>,
    pub(super) renamed: Vec<(NodeId, NodeId)>,
    /// The stored root, if the copy is v2 and has another, which then goes under it.
    pub(super) graft_point: Option<Ix>,
}

const NEW: Ix = Ix::MAX;

impl Matching {
    pub(super) fn new<C: NodeContent>(
        stored: &impl Nodes<C>,
        copy: &Record<C>,
        source: super::Source,
    ) -> Result<Self> {
        let (old, new) = (stored.tree(), copy.tree());
        let namesake = |ix: Ix| {
            if old.all().contains(&ix) && old.id(ix) == new.id(ix) { Some(ix) } else { old.find(new.id(ix)) }
        };
        // Another store may have had to rename a node that this one has under its writer's own id.
        let unrenamed = |ix: Ix| old.find(before_renaming(new.id(ix)).filter(|_| source.imported)?);
        let namesakes: Vec<Option<Ix>> = new.all().map(|ix| namesake(ix).or_else(|| unrenamed(ix))).collect();
        let differs = |there: Ix, ix: Ix| stored.summary(there).digest != copy.summary(ix).digest;
        let doubtful =
            new.all().zip(&namesakes).filter_map(|(ix, there)| there.filter(|&there| differs(there, ix)));
        stored.prefetch(&doubtful.collect::<Vec<_>>())?;
        let is_same = |there: Ix, ix: Ix| -> Result<bool> {
            Ok(!differs(there, ix)
                || same_node(&stored.content(there)?, copy.at(ix).content(), source.converting))
        };

        let mut this = Self {
            merged: vec![NEW; new.len()],
            in_copy: vec![None; old.len()],
            added: Vec::new(),
            renamed: Vec::new(),
            graft_point: None,
        };
        if let (Schema::V2, Some(&root), Some(&own)) = (C::SCHEMA, old.roots().first(), new.roots().first()) {
            this.graft_point =
                (namesakes[own as usize] != Some(root) || !is_same(root, own)?).then_some(root);
        }
        let mut new_ids: foldhash::HashMap<Ix, NodeId> = Default::default();
        for ix in new.top_down() {
            let parent = this.merged_parent(new, ix);
            let fits = |there: Ix| old.parent(there) == parent && this.in_copy[there as usize].is_none();
            // The way back to v1 numbers nodes afresh, so across it only their content tells which are the same.
            let siblings = parent.filter(|&parent| source.converting && source.imported && parent != NEW);
            let siblings = siblings
                .into_iter()
                .flat_map(|parent| old.children(parent))
                .copied()
                .filter(|&there| fits(there));
            let same = match namesakes[ix as usize] {
                Some(there) if fits(there) && is_same(there, ix)? => Some(there),
                _ => twin(stored, siblings, copy.at(ix).content())?,
            };
            let (there, alias) = match namesakes[ix as usize].filter(|_| same.is_none()) {
                None => (same, None),
                Some(there) if old.id(there) != new.id(ix) => (None, None),
                Some(_) => {
                    let parent_id = match parent {
                        Some(NEW) => new.parent(ix).and_then(|parent| new_ids.get(&parent)),
                        parent => parent.map(|parent| old.id(parent)),
                    };
                    let is_usable = |id: &NodeId| new.find(id).is_none() && old.find(id).is_none_or(fits);
                    let alias = aliases(new.id(ix), parent_id, &copy.at(ix).identity()).find(is_usable);
                    (alias.as_ref().and_then(|alias| old.find(alias)), alias)
                }
            };
            this.renamed.extend(alias.clone().map(|alias| (new.id(ix).clone(), alias)));
            match there {
                Some(there) => (this.merged[ix as usize], this.in_copy[there as usize]) = (there, Some(ix)),
                None => _ = new_ids.insert(ix, alias.unwrap_or_else(|| new.id(ix).clone())),
            }
        }
        this.added = new_ids.into_iter().collect();
        this.added.sort_unstable_by_key(|&(ix, _)| ix);
        for (position, (ix, _)) in (old.all().end..).zip(&this.added) {
            this.merged[*ix as usize] = position;
        }
        Ok(this)
    }

    pub(super) fn merged(&self, in_copy: Ix) -> Ix {
        self.merged[in_copy as usize]
    }

    /// Where the parent of one of the copy's nodes is in the merged tree.
    pub(super) fn merged_parent(&self, copy: &Tree, in_copy: Ix) -> Option<Ix> {
        copy.parent(in_copy).map(|parent| self.merged(parent)).or(self.graft_point)
    }

    /// Where a node of the merged tree is in the copy.
    pub(super) fn in_copy(&self, merged: Ix) -> Option<Ix> {
        match (merged as usize).checked_sub(self.in_copy.len()) {
            Some(added) => self.added.get(added).map(|&(ix, _)| ix),
            None => self.in_copy[merged as usize],
        }
    }

    pub(super) fn lacks_some(&self) -> bool {
        self.in_copy.contains(&None)
    }

    /// The nodes that both have with different content: positions in the store and in the copy.
    pub(super) fn differing<'a, C: NodeContent>(
        &'a self,
        stored: &'a impl Nodes<C>,
        copy: &'a Record<C>,
    ) -> impl Iterator<Item = (Ix, Ix)> + 'a {
        let pairs = (0..).zip(&self.in_copy).filter_map(|(old, new)| Some((old, (*new)?)));
        pairs.filter(|&(old, new)| stored.summary(old).digest != copy.summary(new).digest)
    }
}

/// The first of these stored nodes that has the same input and the same turns, of which there are some.
fn twin<C: NodeContent>(
    stored: &impl Nodes<C>,
    among: impl Iterator<Item = Ix>,
    copy: &C,
) -> Result<Option<Ix>> {
    for there in among {
        let content = stored.content(there)?;
        let turns = content.turns().zip(copy.turns());
        if turns.is_some_and(|(a, b)| !a.inside().is_empty() && a.equivalent(b))
            && content.identity() == copy.identity()
        {
            return Ok(Some(there));
        }
    }
    Ok(None)
}

/// Whether two contents under one id and parent are copies of one node.
fn same_node<C: NodeContent>(stored: &Content<C>, copy: &Content<C>, converting: bool) -> bool {
    let (stored_identity, copy_identity) = (stored.identity(), copy.identity());
    let (true, Some(stored_turns), Some(copy_turns)) = (converting, stored.turns(), copy.turns()) else {
        return stored_identity == copy_identity;
    };
    // The input decides only where the turns were captured again, or dropped, as Python drops R's.
    let same_input =
        stored_identity == copy_identity && (!copy_identity.is_empty() || copy_turns.inside().is_empty());
    same_input || stored_turns.equivalent(copy_turns)
}

/// The ids for a node whose own is taken, in order of preference. They depend only on the node and its
/// stored parent, so its writer's later saves find it again.
fn aliases<'a>(
    id: &'a str,
    parent: Option<&NodeId>,
    identity: &str,
) -> impl Iterator<Item = NodeId> + use<'a> {
    let parent = parent.map_or("", NodeId::as_str);
    let mut hasher = blake3::Hasher::new();
    hasher.update(&(parent.len() as u64).to_le_bytes()).update(parent.as_bytes()).update(identity.as_bytes());
    let mut hashes = hasher.finalize_xof();
    std::iter::repeat_with(move || {
        let mut hash = [0; 8];
        hashes.fill(&mut hash);
        format!("{id}_{:012x}", u64::from_be_bytes(hash) >> 16).into()
    })
}

/// The id that an alias was made from, if this could be one.
fn before_renaming(id: &str) -> Option<&str> {
    id.rsplit_once('_').filter(|(_, hash)| hash.len() == 12).map(|(own, _)| own)
}
