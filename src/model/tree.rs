//! The shape of a conversation: ids and links by position, with no content. A `Tree` is always well formed.

use std::hash::BuildHasher;
use std::sync::OnceLock;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use smallvec::SmallVec;

use crate::{Error, NodeId, Result};

/// A node's position in its conversation, in order of creation. Methods panic on one that is not from this tree.
pub(crate) type Ix = u32;

/// What a node knows of its own place. A parent's `children` and `selected_child` follow from these, so
/// adding a child leaves the parent's row alone.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Link {
    pub(crate) id: NodeId,
    pub(crate) parent: Option<Ix>,
    /// Its position among its parent's children.
    pub(crate) rank: u32,
    /// Its parent selects it.
    pub(crate) selected: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
struct Below {
    children: SmallVec<[Ix; 4]>,
    selected: Option<Ix>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Tree {
    links: Vec<Link>,
    below: Vec<Below>,
    roots: Vec<Ix>,
    leaf: Option<Ix>,
    /// Built on the first search by id, which a fold at the active leaf never makes.
    index: OnceLock<Index>,
    /// Nodes whose links have changed since `take_touched`.
    touched: Vec<Ix>,
}

#[derive(Debug, Clone, Default)]
struct Index {
    table: HashTable<Ix>,
    hasher: RandomState,
}

impl Index {
    fn find<'a>(&self, id: &str, id_at: impl Fn(Ix) -> &'a str) -> Option<Ix> {
        self.table.find(self.hasher.hash_one(id), |&ix| id_at(ix) == id).copied()
    }

    fn insert<'a>(&mut self, ix: Ix, id_at: impl Fn(Ix) -> &'a str) {
        self.table.insert_unique(self.hasher.hash_one(id_at(ix)), ix, |&ix| self.hasher.hash_one(id_at(ix)));
    }

    fn with_capacity(capacity: usize) -> Self {
        Self { table: HashTable::with_capacity(capacity), hasher: RandomState::default() }
    }
}

impl Tree {
    pub(crate) fn from_links(links: Vec<Link>, leaf: Option<Ix>) -> Result<Self> {
        let (mut below, mut roots) = (vec![Below::default(); links.len()], Vec::new());
        let (mut parents_first, mut in_rank_order) = (true, true);
        for (ix, link) in (0..).zip(&links) {
            let Some(parent) = link.parent else {
                roots.push(ix);
                continue;
            };
            let family =
                below.get_mut(parent as usize).ok_or_else(|| Error::tree(&link.id, "has lost its parent"))?;
            parents_first &= parent < ix;
            in_rank_order &= link.rank as usize == family.children.len();
            family.children.push(ix);
            if link.selected {
                family.selected = Some(ix);
            }
        }
        if !in_rank_order {
            for family in &mut below {
                family.children.sort_by_key(|&child| links[child as usize].rank);
            }
        }
        if leaf.is_some_and(|leaf| leaf as usize >= links.len()) {
            return Err(Error::corrupt("a conversation's leaf does not exist"));
        }
        let tree = Self { links, below, roots, leaf, ..Self::default() };
        if !parents_first {
            tree.check_acyclic()?;
        }
        Ok(tree)
    }

    fn check_acyclic(&self) -> Result<()> {
        let mut reached = vec![false; self.len()];
        for ix in self.top_down() {
            reached[ix as usize] = true;
        }
        let Some(stray) = reached.iter().position(|reached| !reached) else { return Ok(()) };
        // The stray node may only hang below the cycle; enough steps up are on it.
        let on_cycle = self.ancestry(stray as Ix).nth(self.len()).unwrap_or(stray as Ix);
        Err(Error::tree(self.id(on_cycle), "is its own ancestor: the parents form a cycle"))
    }

    pub(crate) fn len(&self) -> usize {
        self.links.len()
    }

    pub(crate) fn all(&self) -> std::ops::Range<Ix> {
        0..self.links.len() as Ix
    }

    pub(crate) fn link(&self, ix: Ix) -> &Link {
        &self.links[ix as usize]
    }

    pub(crate) fn id(&self, ix: Ix) -> &NodeId {
        &self.link(ix).id
    }

    pub(crate) fn parent(&self, ix: Ix) -> Option<Ix> {
        self.link(ix).parent
    }

    pub(crate) fn children(&self, ix: Ix) -> &[Ix] {
        &self.below[ix as usize].children
    }

    pub(crate) fn selected(&self, ix: Ix) -> Option<Ix> {
        self.below[ix as usize].selected
    }

    pub(crate) fn roots(&self) -> &[Ix] {
        &self.roots
    }

    pub(crate) fn leaf(&self) -> Option<Ix> {
        self.leaf
    }

    pub(crate) fn siblings(&self, ix: Ix) -> &[Ix] {
        self.parent(ix).map_or(&self.roots, |parent| self.children(parent))
    }

    pub(crate) fn find(&self, id: &str) -> Option<Ix> {
        let id_at = |ix: Ix| self.id(ix).as_str();
        if let Some(leaf) = self.leaf.filter(|&leaf| id_at(leaf) == id) {
            return Some(leaf);
        }
        let index = self.index.get_or_init(|| {
            let mut index = Index::with_capacity(self.len());
            self.all().for_each(|ix| index.insert(ix, id_at));
            index
        });
        index.find(id, id_at)
    }

    pub(crate) fn require(&self, id: &str) -> Result<Ix> {
        self.find(id).ok_or_else(|| Error::NodeNotFound { node: id.to_owned() })
    }

    /// The node with this id, or with no id the active leaf.
    pub(crate) fn resolve(&self, id: Option<&str>) -> Result<Option<Ix>> {
        id.map_or(Ok(self.leaf), |id| self.require(id).map(Some))
    }

    /// The node, its parent, and so on up to a root.
    pub(crate) fn ancestry(&self, from: impl Into<Option<Ix>>) -> impl Iterator<Item = Ix> + '_ {
        std::iter::successors(from.into(), |&ix| self.parent(ix))
    }

    /// From a root down to the node.
    pub(crate) fn path(&self, to: impl Into<Option<Ix>>) -> Vec<Ix> {
        let mut path: Vec<Ix> = self.ancestry(to).collect();
        path.reverse();
        path
    }

    /// Every node, each after its parent and its earlier siblings.
    pub(crate) fn top_down(&self) -> Vec<Ix> {
        self.descend(&self.roots)
    }

    /// The nodes and all below them, each after its parent and its earlier siblings.
    pub(crate) fn descend(&self, from: &[Ix]) -> Vec<Ix> {
        let (mut order, mut next) = (from.to_vec(), 0);
        while let Some(&ix) = order.get(next) {
            order.extend_from_slice(self.children(ix));
            next += 1;
        }
        order
    }

    /// Adds a node, whose id must be new, as the last child of `parent`.
    pub(crate) fn push(&mut self, id: NodeId, parent: Option<Ix>) -> Ix {
        let ix = self.reserve(id);
        self.attach(ix, parent);
        ix
    }

    /// Gives a new node its position. It must then be attached.
    pub(crate) fn reserve(&mut self, id: NodeId) -> Ix {
        let ix = self.all().end;
        self.links.push(Link { id, parent: None, rank: 0, selected: false });
        self.below.push(Below::default());
        if let Some(index) = self.index.get_mut() {
            index.insert(ix, |ix| &self.links[ix as usize].id);
        }
        ix
    }

    pub(crate) fn attach(&mut self, ix: Ix, parent: Option<Ix>) {
        let Some(parent) = parent else { return self.roots.push(ix) };
        let (link, children) = (&mut self.links[ix as usize], &mut self.below[parent as usize].children);
        (link.parent, link.rank) = (Some(parent), children.len() as u32);
        children.push(ix);
    }

    /// Moves a node, with all below it, to be the last child of `parent`, which must not be among those.
    pub(crate) fn reparent(&mut self, ix: Ix, parent: Option<Ix>) {
        match self.parent(ix) {
            Some(old) => {
                if self.selected(old) == Some(ix) {
                    self.select(old, None);
                }
                let others: Vec<Ix> =
                    self.children(old).iter().copied().filter(|&child| child != ix).collect();
                self.reorder(old, &others);
            }
            None => self.roots.retain(|&root| root != ix),
        }
        (self.links[ix as usize].parent, self.links[ix as usize].rank) = (None, 0);
        self.attach(ix, parent);
        self.roots.sort_unstable();
        self.touched.push(ix);
    }

    /// The tree of the nodes that are kept, in their order. A node whose parent goes takes the parent's place.
    pub(crate) fn keeping(&self, kept: &[bool]) -> Result<Self> {
        let mut links: Vec<Link> = Vec::new();
        // Where each node ends up, or for one that goes, where its nearest kept ancestor does.
        let mut moved: Vec<Option<Ix>> = vec![None; self.len()];
        for ix in self.all().filter(|&ix| kept[ix as usize]) {
            moved[ix as usize] = Some(links.len() as Ix);
            links.push(self.link(ix).clone());
        }
        let (mut selected, mut children) = (vec![true; self.len()], vec![0; links.len()]);
        for ix in self.depth_first() {
            let above = self.parent(ix).and_then(|parent| moved[parent as usize]);
            let through =
                self.parent(ix).is_none_or(|parent| kept[parent as usize] || selected[parent as usize]);
            selected[ix as usize] = through && self.link(ix).selected;
            let Some(own) = moved[ix as usize] else {
                moved[ix as usize] = above;
                continue;
            };
            let rank = above.map_or(0, |above| {
                children[above as usize] += 1;
                children[above as usize] - 1
            });
            let link = &mut links[own as usize];
            (link.parent, link.rank, link.selected) = (above, rank, above.is_some() && selected[ix as usize]);
        }
        Self::from_links(links, self.leaf.and_then(|leaf| moved[leaf as usize]))
    }

    /// Every node, each followed by all that is below it.
    pub(crate) fn depth_first(&self) -> Vec<Ix> {
        let mut order = Vec::with_capacity(self.len());
        let mut pending: Vec<Ix> = self.roots.iter().rev().copied().collect();
        while let Some(ix) = pending.pop() {
            order.push(ix);
            pending.extend(self.children(ix).iter().rev());
        }
        order
    }

    /// Takes in a link that another writer stored: a new last child, or a change of selection. Returns false
    /// for any other change, after which the tree must be built afresh.
    pub(crate) fn follow(&mut self, ix: Ix, link: Link) -> bool {
        let fits = match (self.links.get(ix as usize), link.parent) {
            (Some(old), _) => (&old.id, old.parent, old.rank) == (&link.id, link.parent, link.rank),
            (None, None) => ix == self.all().end,
            (None, Some(parent)) => {
                ix == self.all().end && parent < ix && self.children(parent).len() == link.rank as usize
            }
        };
        if fits && ix == self.all().end {
            self.push(link.id, link.parent);
        }
        if let Some(parent) =
            link.parent.filter(|&parent| fits && (link.selected || self.selected(parent) == Some(ix)))
        {
            self.select(parent, link.selected.then_some(ix));
        }
        fits
    }

    /// Puts a node's children in another order.
    pub(crate) fn reorder(&mut self, parent: Ix, children: &[Ix]) {
        for (rank, &child) in (0..).zip(children) {
            self.links[child as usize].rank = rank;
        }
        self.touched.extend_from_slice(children);
        self.below[parent as usize].children = children.into();
    }

    pub(crate) fn select(&mut self, parent: Ix, child: Option<Ix>) {
        let old = std::mem::replace(&mut self.below[parent as usize].selected, child);
        if old != child {
            for ix in old.into_iter().chain(child) {
                self.links[ix as usize].selected = Some(ix) == child;
                self.touched.push(ix);
            }
        }
    }

    /// Moves the leaf alone, and leaves every selection as it is.
    pub(crate) fn set_leaf(&mut self, leaf: Option<Ix>) {
        self.leaf = leaf;
    }

    /// Makes `leaf` active: each node above it selects the next, and it selects none.
    pub(crate) fn activate(&mut self, leaf: Ix) {
        self.leaf = Some(leaf);
        let (mut at, mut child) = (Some(leaf), None);
        while let Some(ix) = at {
            self.select(ix, child);
            (at, child) = (self.parent(ix), at);
        }
    }

    pub(crate) fn take_touched(&mut self) -> Vec<Ix> {
        std::mem::take(&mut self.touched)
    }
}

impl PartialEq for Tree {
    fn eq(&self, other: &Self) -> bool {
        self.leaf == other.leaf && self.links == other.links
    }
}
