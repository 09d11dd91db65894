//! Makes a conversation's tree equal to a record's, changing as little as it can.

use crate::Result;
use crate::model::{Editable, Ix, Nodes};
use crate::tables::Draft;

/// Whether the copy starts with the stored nodes, in their order and under their parents.
pub(crate) fn extends(copy: &impl Nodes, stored: &Draft<'_>) -> bool {
    let (old, new) = (stored.tree(), copy.tree());
    old.len() <= new.len() && old.all().all(|ix| old.id(ix) == new.id(ix) && old.parent(ix) == new.parent(ix))
}

/// Gives `stored`, which the copy `extends`, the copy's links, leaf and new nodes.
pub(crate) fn assign_tree(stored: &mut Draft<'_>, copy: &impl Nodes) -> Result<()> {
    let (old, new) = (stored.tree(), copy.tree());
    let added = old.all().end..new.all().end;
    let relinked: Vec<Ix> = old
        .all()
        .filter(|&ix| old.children(ix) != new.children(ix) || old.selected(ix) != new.selected(ix))
        .collect();
    if relinked.is_empty() && added.is_empty() && old.leaf() == new.leaf() {
        return Ok(());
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
    stored.add_blank_nodes();
    added.into_iter().try_for_each(|ix| stored.set_exchange(ix, &*copy.exchange(ix)?))
}

/// Makes the draft's nodes exactly the copy's. What they overwrite is remembered, so that it stays overwritten.
pub(crate) fn assign_all<'t>(mut stored: Draft<'t>, copy: &impl Nodes) -> Result<Draft<'t>> {
    if extends(copy, &stored) {
        for ix in stored.tree().all() {
            if stored.summary(ix).digest != copy.summary(ix).digest {
                stored.set_exchange(ix, &*copy.exchange(ix)?)?;
            }
        }
        return assign_tree(&mut stored, copy).map(|()| stored);
    }
    let mut next = stored.successor();
    next.set_conversation_details(stored.conversation_details()?.as_ref())?;
    next.fill(copy)?;
    for ix in copy.tree().all() {
        let (id, new) = (copy.tree().id(ix), copy.summary(ix));
        let Some(old) = stored.tree().find(id).map(|there| stored.summary(there)) else { continue };
        for part in
            old.parts().chain(new.parts()).filter(|&part| old.version_of(part) != new.version_of(part))
        {
            next.note_overwritten(id, part, old.version_of(part));
        }
    }
    Ok(next)
}
