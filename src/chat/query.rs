//! Questions about a chat's tree that depend on what its nodes hold.

use foldhash::HashMap;

use crate::model::{Ix, Nodes, Wanted};
use crate::{Checkpoint, Error, Message, Result};

/// The node that was created last; on a tie, the one later in the list.
fn newest(nodes: &impl Nodes, among: impl Iterator<Item = Ix>) -> Option<Ix> {
    among.max_by_key(|&ix| nodes.summary(ix).created)
}

/// The end of the branch below `from` that was visited last.
pub(crate) fn subtree_leaf(nodes: &impl Nodes, from: Ix) -> Ix {
    let tree = nodes.tree();
    let next = |&ix: &Ix| tree.selected(ix).or_else(|| newest(nodes, tree.children(ix).iter().copied()));
    std::iter::successors(Some(from), next).last().unwrap_or(from)
}

pub(crate) fn checkpoint(nodes: &impl Nodes, ix: Ix) -> Checkpoint {
    let summary = nodes.summary(ix);
    summary.progress.checkpoint_in_effect(nodes.tree().parent(ix).is_none() && summary.shown.count == 0)
}

/// Whether a branch may be shown ending here: the node is valid, or is an edit that was not sent.
pub(crate) fn can_rest_at(nodes: &impl Nodes, ix: Ix) -> bool {
    checkpoint(nodes, ix) == Checkpoint::Valid || nodes.summary(ix).progress.not_sent == Some(true)
}

/// The node at or below `from` where the conversation would resume, if there is one.
pub(crate) fn checkpoint_leaf(nodes: &impl Nodes, from: Ix) -> Option<Ix> {
    let (tree, mut results) = (nodes.tree(), HashMap::<Ix, Ix>::default());
    for &ix in tree.descend(&[from]).iter().rev() {
        let is_eligible = |child: &Ix| results.contains_key(child);
        let child = tree.selected(ix).filter(is_eligible);
        let result =
            match child.or_else(|| newest(nodes, tree.children(ix).iter().copied().filter(is_eligible))) {
                Some(child) => results.get(&child).copied(),
                None => can_rest_at(nodes, ix).then_some(ix),
            };
        results.extend(result.map(|result| (ix, result)));
    }
    results.get(&from).copied()
}

/// The siblings of a node that the user can switch to, each with its checkpoint leaf.
pub(crate) fn versions(nodes: &impl Nodes, ix: Ix) -> Vec<(Ix, Ix)> {
    let version = |&sibling: &Ix| Some((sibling, checkpoint_leaf(nodes, sibling)?));
    nodes.tree().siblings(ix).iter().filter_map(version).collect()
}

pub(crate) fn transcript(nodes: &impl Nodes) -> Result<Vec<Message>> {
    let path = nodes.tree().path(nodes.tree().leaf());
    nodes.prefetch(&path, Wanted::Shown)?;
    let mut messages = Vec::with_capacity(2 * path.len());
    for ix in path {
        messages.extend(nodes.shown(ix)?);
    }
    Ok(messages)
}

/// The node whose input is message number `index` of the transcript.
pub(crate) fn node_of_message(nodes: &impl Nodes, index: usize) -> Result<Ix> {
    let mut passed = 0;
    for ix in nodes.tree().path(nodes.tree().leaf()) {
        let summary = nodes.summary(ix);
        if passed == index && summary.has_input {
            return Ok(ix);
        }
        passed += summary.shown.count as usize;
        if passed > index {
            return Err(Error::operation(format!("message {index} is not the input of an exchange")));
        }
    }
    Err(Error::operation(format!("there is no message {index}: the transcript has {passed}")))
}
