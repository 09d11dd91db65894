//! Mends the links of a record that comes from a file. No content is dropped, and a cycle is not guessed at.

use foldhash::{HashMap, HashSet};

use crate::chat::query;
use crate::model::Nodes;
use crate::{AnyRecord, Exchange, Json, Node, NodeContent, NodeId, Parts, Result, Schema, V1Node};

/// A record, with what had to be done to read it.
pub(crate) struct Loaded {
    pub(crate) record: AnyRecord,
    pub(crate) repairs: Vec<String>,
}

/// Reads a whole record of either schema.
pub(super) fn record(json: &Json) -> Result<Loaded> {
    match Schema::of(json)? {
        Schema::V1 => parts(Parts::<V1Node>::from_json(json)?, Vec::new()),
        Schema::V2 => parts(Parts::<Exchange>::from_json(json)?, Vec::new()),
    }
}

pub(super) fn parts<C: NodeContent>(mut parts: Parts<C>, mut repairs: Vec<String>) -> Result<Loaded> {
    if let Ok(record) = parts.to_record() {
        return Ok(Loaded { record: record.into(), repairs });
    }
    mend_parents(&mut parts.nodes, &mut repairs);
    mend_children(&mut parts.nodes, &mut repairs);
    let lost_leaf = parts.leaf.take_if(|leaf| parts.nodes.iter().all(|node| node.id != *leaf));
    let mut record = parts.to_record()?;
    if let Some(lost) = lost_leaf {
        let last_root = record.tree().roots().last().copied();
        if let Some(leaf) = last_root.map(|root| query::subtree_leaf(&record, root)) {
            record.tree.activate(leaf);
        }
        repairs.push(format!("the leaf {lost:?} does not exist; the branch visited last is active instead"));
    }
    Ok(Loaded { record: record.into(), repairs })
}

/// Gives a node whose parent is missing the one that lists it, or else puts it at the top.
fn mend_parents<C: NodeContent>(nodes: &mut [Node<C>], repairs: &mut Vec<String>) {
    let ids: HashSet<NodeId> = nodes.iter().map(|node| node.id.clone()).collect();
    let listed =
        nodes.iter().flat_map(|node| node.children.iter().map(|child| (child.clone(), node.id.clone())));
    let listed_by: HashMap<NodeId, NodeId> = listed.filter(|(child, parent)| child != parent).collect();
    let is_orphan = |node: &Node<C>| node.parent.as_ref().is_none_or(|parent| !ids.contains(parent));
    let root =
        nodes.iter().find(|node| node.parent.is_none()).or_else(|| nodes.iter().find(|node| is_orphan(node)));
    let root = root.map(|root| root.id.clone()).filter(|_| C::SCHEMA == Schema::V2);
    for node in nodes.iter_mut().filter(|node| is_orphan(node)) {
        let top = root.clone().filter(|root| *root != node.id);
        let is_root = root.as_ref() == Some(&node.id) || (root.is_none() && node.parent.is_none());
        let parent = if is_root { None } else { listed_by.get(&node.id).cloned().or(top) };
        if parent != node.parent {
            let place = parent.as_ref().map_or("at the top".to_owned(), |parent| format!("under {parent:?}"));
            repairs.push(format!("node {:?} had lost its parent, and is now {place}", node.id));
            node.parent = parent;
        }
    }
}

/// Makes each list of children agree with the parents.
fn mend_children<C: NodeContent>(nodes: &mut [Node<C>], repairs: &mut Vec<String>) {
    let mut families = HashMap::<NodeId, Vec<NodeId>>::default();
    for node in nodes.iter() {
        if let Some(parent) = &node.parent {
            families.entry(parent.clone()).or_default().push(node.id.clone());
        }
    }
    for node in nodes {
        let family = families.remove(&node.id).unwrap_or_default();
        let mut unlisted: HashSet<&NodeId> = family.iter().collect();
        let children: Vec<NodeId> =
            node.children.iter().chain(&family).filter(|id| unlisted.remove(id)).cloned().collect();
        let lost_selection = node.selected_child.take_if(|selected| !children.contains(selected));
        if children != node.children || lost_selection.is_some() {
            repairs.push(format!("node {:?} named other children than it has", node.id));
            node.children = children;
        }
    }
}
