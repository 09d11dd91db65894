//! Questions about a v2 tree that depend on what its nodes hold.

use foldhash::HashMap;

use super::{Ix, Nodes};
use crate::{Checkpoint, Error, Exchange, Message, NodeContent, Result};

/// The node that was created last; on a tie, and in v1, the one later in the list.
pub(crate) fn newest<C: NodeContent>(nodes: &impl Nodes<C>, among: &[Ix]) -> Result<Option<Ix>> {
    if among.len() < 2 {
        return Ok(among.first().copied());
    }
    nodes.prefetch(among)?;
    let created = |&ix: &Ix| Ok((nodes.content(ix)?.as_exchange().map(|node| node.created_at.micros()), ix));
    let dated = among.iter().map(created).collect::<Result<Vec<_>>>()?;
    Ok(dated.into_iter().max_by_key(|&(created, _)| created).map(|(_, ix)| ix))
}

/// The end of the branch below `from` that was visited last.
pub(crate) fn subtree_leaf<C: NodeContent>(nodes: &impl Nodes<C>, mut from: Ix) -> Result<Ix> {
    let tree = nodes.tree();
    loop {
        from = match tree.selected(from) {
            Some(child) => child,
            None => match newest(nodes, tree.children(from))? {
                Some(child) => child,
                None => return Ok(from),
            },
        };
    }
}

pub(crate) fn checkpoint(nodes: &impl Nodes<Exchange>, ix: Ix) -> Result<Checkpoint> {
    Ok(nodes.content(ix)?.effective_checkpoint(nodes.tree().parent(ix).is_none()))
}

/// Whether a branch may be shown ending here: the node is valid, or is an edit that was not sent.
pub(crate) fn can_rest_at(nodes: &impl Nodes<Exchange>, ix: Ix) -> Result<bool> {
    Ok(checkpoint(nodes, ix)? == Checkpoint::Valid || nodes.content(ix)?.not_sent == Some(true))
}

/// The node at or below `from` where the conversation would resume, if there is one.
pub(crate) fn checkpoint_leaf(nodes: &impl Nodes<Exchange>, from: Ix) -> Result<Option<Ix>> {
    let tree = nodes.tree();
    let subtree = tree.descend(&[from]);
    nodes.prefetch(&subtree)?;
    let mut results = HashMap::<Ix, Ix>::default();
    for &ix in subtree.iter().rev() {
        let eligible: Vec<Ix> =
            tree.children(ix).iter().copied().filter(|child| results.contains_key(child)).collect();
        let child = match tree.selected(ix).filter(|child| results.contains_key(child)) {
            Some(selected) => Some(selected),
            None => newest(nodes, &eligible)?,
        };
        let result = match child {
            Some(child) => results.get(&child).copied(),
            None => can_rest_at(nodes, ix)?.then_some(ix),
        };
        results.extend(result.map(|result| (ix, result)));
    }
    Ok(results.get(&from).copied())
}

/// The siblings of a node that the user can switch to, each with its checkpoint leaf.
pub(crate) fn versions(nodes: &impl Nodes<Exchange>, ix: Ix) -> Result<Vec<(Ix, Ix)>> {
    let version = |&sibling: &Ix| Ok(checkpoint_leaf(nodes, sibling)?.map(|leaf| (sibling, leaf)));
    nodes.tree().siblings(ix).iter().map(version).filter_map(Result::transpose).collect()
}

pub(crate) fn transcript(nodes: &impl Nodes<Exchange>) -> Result<Vec<Message>> {
    let path = nodes.tree().path(nodes.tree().leaf());
    nodes.prefetch(&path)?;
    let mut messages = Vec::with_capacity(2 * path.len());
    for ix in path {
        messages.extend(nodes.content(ix)?.displayed().cloned());
    }
    Ok(messages)
}

/// The node whose input is message number `index` of the transcript.
pub(crate) fn node_of_message(nodes: &impl Nodes<Exchange>, index: usize) -> Result<Ix> {
    let mut passed = 0;
    for ix in nodes.tree().path(nodes.tree().leaf()) {
        let exchange = nodes.content(ix)?;
        if passed == index && exchange.input.is_some() {
            return Ok(ix);
        }
        passed += exchange.displayed().count();
        if passed > index {
            return Err(Error::operation(format!("message {index} is not the input of an exchange")));
        }
    }
    Err(Error::operation(format!("there is no message {index}: the transcript has {passed}")))
}
