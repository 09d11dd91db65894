//! Records state at a node. The nodes below it keep their own state: each that would change with it is first
//! *pinned*, by giving it a snapshot of what it had.

use super::state::{self, infer_kind, strip_prefix};
use super::{PROMPT, TURNS, VALUES};
use crate::fold::{self, Fold};
use crate::model::{Editable, Fingerprint, Ix, Label, Nodes, Shape, StateKey};
use crate::{Error, Json, Mode, Result, StateEntry, Status, Text};

/// Records the model's whole list of turns. The kind defaults to that of the path, or else is inferred.
pub(crate) fn turns(nodes: &mut impl Editable, ix: Ix, turns: &Json, kind: Option<&Text>) -> Result<()> {
    let (old, key) = (state::checked_fold(nodes, Some(ix))?, StateEntry::TURNS.into());
    let snapshot = turns_entry(nodes, Some(ix), Mode::Snapshot, turns, kind)?;
    let is_alike = |fold: &Fold<'_>| {
        state::is_available(fold) && fold.label.is_none_or(|label| label.kind == snapshot.kind)
    };

    let above = Fold::new(nodes, nodes.tree().parent(ix), TURNS);
    let context =
        (above.label.is_some() && is_alike(&above)).then(|| state::list(nodes, &above)).transpose()?;
    let added = context.and_then(|context| strip_prefix(turns, &context));

    // A node with no turns follows its parent if it is still pending, or if the path had none for it to keep.
    let follows = |ix: Ix| {
        let summary = nodes.summary(ix);
        summary.entry(TURNS).is_none() && (old.label.is_none() || summary.progress.status == Status::Pending)
    };
    let mut pinned = fold::dependants(nodes, ix, TURNS, follows)?;
    if !pinned.is_empty() && is_alike(&old) && state::list(nodes, &old)? == *turns {
        pinned.clear();
    }
    if let Some(&odd) = pinned.iter().find(|&&below| !is_alike(&Fold::new(nodes, Some(below), TURNS))) {
        return Err(state::unavailable(nodes, Some(odd)));
    }
    for below in pinned {
        let context = state::list(nodes, &Fold::new(nodes, Some(below), TURNS))?;
        nodes.set_entry(below, &key, Some(&StateEntry { data: context, ..snapshot.clone() }))?;
    }
    let own = added.map(|added| StateEntry::new(snapshot.kind.clone(), Mode::Delta, added));
    nodes.set_entry(ix, &key, Some(&own.unwrap_or(snapshot)))
}

/// The kind of the lowest turns on the path.
pub(crate) fn kind_at(nodes: &impl Nodes, at: Option<Ix>) -> Option<&Label> {
    nodes.tree().ancestry(at).find_map(|ix| Some(&*nodes.summary(ix).entry(TURNS)?.label))
}

/// The entry for a new node under `parent` that adds these turns.
pub(crate) fn added_turns(
    nodes: &impl Nodes,
    parent: Option<Ix>,
    turns: &Json,
    kind: Option<&Text>,
) -> Result<StateEntry> {
    let Some(above) = kind_at(nodes, parent) else {
        return turns_entry(nodes, None, Mode::Snapshot, turns, kind);
    };
    let entry = turns_entry(nodes, parent, Mode::Delta, turns, kind)?;
    if (&entry.kind, 1) != (&above.kind, above.version) {
        let (kind, above) = (&entry.kind, &above.kind);
        return Err(Error::operation(format!(
            "turns of kind {kind:?} cannot extend those of kind {above:?}; capture the whole list instead"
        )));
    }
    Ok(entry)
}

fn turns_entry(
    nodes: &impl Nodes,
    at: Option<Ix>,
    mode: Mode,
    turns: &Json,
    kind: Option<&Text>,
) -> Result<StateEntry> {
    let kind = kind.or_else(|| Some(&kind_at(nodes, at)?.kind)).cloned();
    let entry = StateEntry::new(kind.unwrap_or_else(|| infer_kind(turns.elements())), mode, turns.clone());
    let fault = state::fault(&Label::of(&StateEntry::TURNS.into(), &entry, Shape::of(turns)));
    fault.map_or(Ok(entry), |fault| Err(Error::record("the entry for turns", fault)))
}

pub(crate) fn check_values(values: &Json) -> Result<()> {
    if values.is_object() { Ok(()) } else { Err(Error::record("values", "must be an object")) }
}

/// Whether these are the values in effect at a node, which takes no reading.
pub(crate) fn has_values(nodes: &impl Nodes, at: Ix, values: &Json) -> bool {
    let own = nodes.tree().ancestry(at).find_map(|ix| nodes.summary(ix).entry(VALUES));
    own.map_or(values.as_str() == "{}", |own| own.payload == Fingerprint::of_json(Some(values)))
}

pub(crate) fn values(nodes: &mut impl Editable, ix: Ix, values: &Json) -> Result<()> {
    check_values(values)?;
    let (key, heirs) = (StateEntry::VALUES.into(), heirs(nodes, ix, VALUES));
    if !heirs.is_empty() && !has_values(nodes, ix, values) {
        let old = StateEntry::values(state::values(nodes, Some(ix))?);
        heirs.into_iter().try_for_each(|heir| nodes.set_entry(heir, &key, Some(&old)))?;
    }
    let is_inherited = nodes.tree().parent(ix).is_some_and(|parent| has_values(nodes, parent, values));
    nodes.set_entry(ix, &key, (!is_inherited).then(|| StateEntry::values(values.clone())).as_ref())
}

/// The entry is written even when the prompt is unchanged, as shinychat does.
pub(crate) fn system_prompt(nodes: &mut impl Editable, ix: Ix, prompt: &Text) -> Result<()> {
    let (key, heirs) = (StateEntry::SYSTEM_PROMPT.into(), heirs(nodes, ix, PROMPT));
    if !heirs.is_empty()
        && let Some(old) = state::system_prompt(nodes, Some(ix))?.filter(|old| old != prompt)
    {
        heirs
            .into_iter()
            .try_for_each(|heir| nodes.set_entry(heir, &key, Some(&StateEntry::system_prompt(&old))))?;
    }
    nodes.set_entry(ix, &key, Some(&StateEntry::system_prompt(prompt)))
}

/// The children that have no value of their own under `key`.
fn heirs(nodes: &impl Nodes, ix: Ix, key: StateKey) -> Vec<Ix> {
    let inherits =
        |child: &Ix| nodes.summary(*child).entry(key).is_none_or(|own| own.label.shape == Shape::Null);
    nodes.tree().children(ix).iter().copied().filter(inherits).collect()
}
