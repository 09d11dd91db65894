//! Makes a conversation equal to a record, changing as little as it can.

use crate::model::{Edit, Ix, Nodes};
use crate::{Header, NodeContent, Record, Result};

/// Gives `stored` this header and the copy's nodes. Returns false, having changed nothing, unless the
/// copy starts with the stored nodes, in their order and under their parents.
pub(crate) fn assign<C: NodeContent>(
    stored: &mut impl Edit<C>,
    copy: &Record<C>,
    header: &Header,
) -> Result<bool> {
    let (old, new) = (stored.tree(), copy.tree());
    let (kept, added) = (old.all(), old.all().end..new.all().end);
    let same_node = |ix: Ix| old.id(ix) == new.id(ix) && old.parent(ix) == new.parent(ix);
    if old.len() > new.len() || !kept.clone().all(same_node) {
        return Ok(false);
    }
    let changed: Vec<Ix> =
        kept.clone().filter(|&ix| stored.summary(ix).digest != copy.summary(ix).digest).collect();
    let relinked: Vec<Ix> = kept
        .filter(|&ix| old.children(ix) != new.children(ix) || old.selected(ix) != new.selected(ix))
        .collect();

    stored.prefetch(&changed)?;
    for ix in changed {
        if !stored.content(ix)?.same(&copy.at(ix)) {
            stored.set_content(ix, copy.content(ix)?);
        }
    }
    if stored.header() != header {
        *stored.header_mut() = header.clone();
    }
    if relinked.is_empty() && added.is_empty() && stored.tree().leaf() == new.leaf() {
        return Ok(true);
    }
    let tree = stored.tree_mut();
    added.clone().for_each(|ix| _ = tree.reserve(new.id(ix).clone()));
    added.clone().for_each(|ix| tree.attach(ix, new.parent(ix)));
    for ix in relinked.into_iter().chain(added.clone()) {
        if tree.children(ix) != new.children(ix) {
            tree.reorder(ix, new.children(ix));
        }
        tree.select(ix, new.selected(ix));
    }
    tree.set_leaf(new.leaf());
    added.for_each(|ix| stored.set_content(ix, copy.at(ix).content().clone()));
    Ok(true)
}
