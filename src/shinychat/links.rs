//! Makes a tree from nodes that name their parents and children.

use foldhash::{HashMap, HashMapExt};

use crate::model::{Ix, Link, Tree};
use crate::{Error, Node, NodeId, Result};

impl Tree {
    /// Checks that the nodes' links agree, and names the node where they do not.
    pub(crate) fn from_nodes<C>(nodes: &[&Node<C>], leaf: Option<&str>) -> Result<Self> {
        let mut index = HashMap::with_capacity(nodes.len());
        if let Some((_, twice)) =
            (0..).zip(nodes).find(|&(ix, node)| index.insert(node.id.as_str(), ix).is_some())
        {
            return Err(Error::tree(&twice.id, "appears twice"));
        }
        // In a chain, a node's parent and child are its neighbours.
        let find = |id: &NodeId, guess: usize| match nodes.get(guess) {
            Some(node) if node.id == *id => Some(guess as Ix),
            _ => index.get(&id[..]).copied(),
        };
        const UNLISTED: u32 = u32::MAX;
        let mut links = Vec::with_capacity(nodes.len());
        for (at, node) in nodes.iter().enumerate() {
            let missing =
                |parent| Error::tree(&node.id, format!("has the parent {parent:?}, which does not exist"));
            let parent =
                node.parent.as_ref().map(|id| find(id, at.wrapping_sub(1)).ok_or_else(|| missing(id)));
            let rank = if parent.is_some() { UNLISTED } else { 0 };
            links.push(Link { id: node.id.clone(), parent: parent.transpose()?, rank, selected: false });
        }
        for (at, node) in nodes.iter().enumerate() {
            for (rank, child) in (0..).zip(&node.children) {
                let fault = match find(child, at + 1).map(|ix| &mut links[ix as usize]) {
                    None => "which does not exist",
                    Some(link) if link.parent != Some(at as Ix) => "which has another parent",
                    Some(link) if link.rank != UNLISTED => "twice",
                    Some(link) => {
                        (link.rank, link.selected) = (rank, node.selected_child.as_ref() == Some(child));
                        continue;
                    }
                };
                return Err(Error::tree(&node.id, format!("lists the child {child:?}, {fault}")));
            }
            if let Some(selected) = node.selected_child.as_ref().filter(|id| !node.children.contains(id)) {
                return Err(Error::tree(&node.id, format!("selects {selected:?}, which is not its child")));
            }
        }
        if let Some(link) = links.iter().find(|link| link.rank == UNLISTED) {
            return Err(Error::tree(&link.id, "is not among its parent's children"));
        }
        let leaf = leaf.map(|id| {
            index.get(id).copied().ok_or_else(|| Error::tree(id, "is the leaf, but does not exist"))
        });
        Self::from_links(links, leaf.transpose()?)
    }
}
