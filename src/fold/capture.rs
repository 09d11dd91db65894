//! Records state at a node, and pins the nodes below it so that their folds keep their meaning.
//!
//! Each capture works out all its changes before it makes any.

use super::{Context, PROMPT, Plan, TURNS, VALUES, infer_kind, kind_at, nearest, strip_prefix, unavailable};
use crate::model::{Body, Edit, Ix, Kind, Marks, Nodes};
use crate::{Error, Exchange, Json, Mode, Result, StateEntry, Status, Text};

/// Records the model's whole list of turns. The kind defaults to that of the path, or else is inferred.
pub(crate) fn turns(
    nodes: &mut impl Edit<Exchange>,
    ix: Ix,
    turns: &Json,
    kind: Option<&Text>,
) -> Result<()> {
    let old = Plan::checked(nodes, Some(ix))?;
    let snapshot = turns_entry(nodes, Some(ix), Mode::Snapshot, turns, kind)?;
    let (name, kind) = (snapshot.kind.clone(), Kind::of(&snapshot.kind, 1));

    let above = Plan::new(nodes, nodes.tree().parent(ix));
    let added = if above.kind == Some(kind) { strip_prefix(turns, &above.run(nodes)?) } else { None };
    let own = added.map_or(snapshot, |added| StateEntry::new(name.clone(), Mode::Delta, added));
    let mut changes = vec![(ix, Some(own))];

    if !nodes.tree().children(ix).is_empty() {
        let old_turns = old.kind.is_none_or(|old| old == kind).then(|| old.run(nodes)).transpose()?;
        if old_turns.as_ref().is_none_or(|old| !old.equivalent(turns)) {
            for pinned in dependants(nodes, ix, old.kind.is_some())? {
                let (exchange, marks) = (nodes.content(pinned)?, nodes.summary(pinned).marks);
                let readable = marks.turns.is_none() || marks.kind == kind;
                let old_turns = old_turns.as_ref().filter(|_| readable);
                let mut context = Context::default();
                context
                    .apply(Mode::Delta, old_turns.ok_or_else(|| unavailable(nodes, Some(pinned)))?.inside());
                context.apply(Mode::Delta, exchange.turns().map_or("", Json::inside));
                changes.push((pinned, Some(StateEntry::new(name.clone(), Mode::Snapshot, context.finish()))));
            }
        }
    }
    apply(nodes, TURNS, changes)
}

/// The nodes below `ix` that must be pinned when its turns change. A node with no entry follows its
/// parent if it is still pending, or if the path had no turns for it to keep.
fn dependants(nodes: &impl Nodes<Exchange>, ix: Ix, had_turns: bool) -> Result<Vec<Ix>> {
    let (mut found, mut level) = (Vec::new(), nodes.tree().children(ix).to_vec());
    while !level.is_empty() {
        if had_turns {
            nodes.prefetch(&level)?;
        }
        for child in std::mem::take(&mut level) {
            match nodes.summary(child).marks.turns {
                Some(Mode::Snapshot) => {}
                None if !had_turns || nodes.content(child)?.status == Status::Pending => {
                    level.extend_from_slice(nodes.tree().children(child));
                }
                _ => found.push(child),
            }
        }
    }
    nodes.prefetch(&found)?;
    Ok(found)
}

/// The entry for a new node under `parent` that adds these turns.
pub(crate) fn added_turns(
    nodes: &impl Nodes<Exchange>,
    parent: Option<Ix>,
    turns: &Json,
    kind: Option<&Text>,
) -> Result<StateEntry> {
    let Some(above) = nearest(nodes, parent, |marks| marks.turns.is_some()) else {
        return turns_entry(nodes, None, Mode::Snapshot, turns, kind);
    };
    let entry = turns_entry(nodes, Some(above), Mode::Delta, turns, kind)?;
    if Kind::of(&entry.kind, 1) != nodes.summary(above).marks.kind {
        let (kind, above) = (&entry.kind, nodes.tree().id(above));
        return Err(Error::operation(format!(
            "turns of kind {kind:?} cannot extend those at node {above:?}; capture the whole list instead"
        )));
    }
    Ok(entry)
}

fn turns_entry(
    nodes: &impl Nodes<Exchange>,
    at: Option<Ix>,
    mode: Mode,
    turns: &Json,
    kind: Option<&Text>,
) -> Result<StateEntry> {
    let kind = match (kind, nearest(nodes, at, |marks| marks.turns.is_some())) {
        (Some(kind), _) => Some(kind.clone()),
        (None, Some(above)) => kind_at(nodes, above)?,
        (None, None) => None,
    };
    let entry = StateEntry::new(kind.unwrap_or_else(|| infer_kind(turns.elements())), mode, turns.clone());
    entry.fault(TURNS).map_or(Ok(entry), |fault| Err(Error::record("the entry for turns", fault)))
}

pub(crate) fn check_values(values: &Json) -> Result<()> {
    if values.is_object() { Ok(()) } else { Err(Error::record("values", "must be an object")) }
}

pub(crate) fn values(nodes: &mut impl Edit<Exchange>, ix: Ix, values: &Json) -> Result<()> {
    check_values(values)?;
    let inherited = nodes.tree().parent(ix).map(|parent| super::values(nodes, Some(parent))).transpose()?;
    let own = inherited.is_none_or(|inherited| !inherited.equivalent(values));
    let mut changes = vec![(ix, own.then(|| StateEntry::values(values.clone())))];
    let heirs = heirs(nodes, ix, |marks| marks.values);
    if !heirs.is_empty() {
        let old = super::values(nodes, Some(ix))?;
        if !old.equivalent(values) {
            changes.extend(heirs.into_iter().map(|heir| (heir, Some(StateEntry::values(old.clone())))));
        }
    }
    apply(nodes, VALUES, changes)
}

/// The entry is written even when the prompt is unchanged, as shinychat does.
pub(crate) fn system_prompt(nodes: &mut impl Edit<Exchange>, ix: Ix, prompt: &Text) -> Result<()> {
    let mut changes = vec![(ix, Some(StateEntry::system_prompt(prompt)))];
    let heirs = heirs(nodes, ix, |marks| marks.prompt);
    if !heirs.is_empty()
        && let Some(old) = super::system_prompt(nodes, Some(ix))?.filter(|old| old != prompt)
    {
        changes.extend(heirs.into_iter().map(|heir| (heir, Some(StateEntry::system_prompt(&old)))));
    }
    apply(nodes, PROMPT, changes)
}

/// The children that have no entry of their own.
fn heirs(nodes: &impl Nodes<Exchange>, ix: Ix, has_own: impl Fn(Marks) -> bool) -> Vec<Ix> {
    nodes.tree().children(ix).iter().copied().filter(|&child| !has_own(nodes.summary(child).marks)).collect()
}

fn apply(nodes: &mut impl Edit<Exchange>, key: &str, changes: Vec<(Ix, Option<StateEntry>)>) -> Result<()> {
    nodes.prefetch(&changes.iter().map(|&(ix, _)| ix).collect::<Vec<_>>())?;
    changes.into_iter().try_for_each(|(ix, entry)| {
        nodes.change(ix, |exchange| {
            exchange.set_entry(key, entry);
            Ok(())
        })
    })
}
