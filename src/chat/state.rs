//! The turns, system prompt and values in effect at a node. `at` is none above the root.

use super::{PROMPT, TURNS, VALUES};
use crate::fold::{self, Fold};
use crate::model::{Ix, Label, Nodes, Shape};
use crate::{Error, Json, Mode, Result, Text};

/// What the model and the app had at one node.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct State {
    /// The list of turns. It is empty if they are unavailable.
    pub turns: Json,
    /// The kind that the turns share, if any node has turns and they are available.
    pub kind: Option<Text>,
    /// False if the turns mix kinds or have a version other than 1. Show such a branch read-only.
    pub available: bool,
    /// None means that none was recorded, and `""` that there was none.
    pub system_prompt: Option<Text>,
    /// An object.
    pub values: Json,
}

/// Why an entry cannot be one of a chat's three, if it has such a key and cannot.
pub(crate) fn fault(label: &Label) -> Option<&'static str> {
    let is_snapshot_of =
        |kind: &str| label.kind.escaped() == kind && label.version == 1 && label.mode == Mode::Snapshot;
    let (is_good, otherwise) = match label.key {
        TURNS if label.kind.escaped().is_empty() => (false, "has an empty kind"),
        TURNS if label.version < 1 => (false, "has a version below 1"),
        // R's turns are strings.
        TURNS => (matches!(label.shape, Shape::Objects | Shape::Strings), "must hold a list of objects"),
        PROMPT => (
            is_snapshot_of("system_prompt") && matches!(label.shape, Shape::Null | Shape::String),
            "must be a version 1 snapshot of kind system_prompt that holds a string or null",
        ),
        VALUES => (
            is_snapshot_of("values") && label.shape == Shape::Object,
            "must be a version 1 snapshot of kind values that holds an object",
        ),
        _ => return None,
    };
    (!is_good).then_some(otherwise)
}

/// The fold of the turns, for a path with no malformed entry anywhere, even above its last snapshot.
pub(crate) fn checked_fold(nodes: &impl Nodes, at: Option<Ix>) -> Result<Fold<'_>> {
    for ix in nodes.tree().ancestry(at) {
        let mut labels = nodes.summary(ix).entries.iter().map(|entry| &entry.label);
        if let Some(reason) = labels.find_map(|label| Some(format!("{:?} {}", label.name, fault(label)?))) {
            return Err(Error::MalformedState { node: nodes.tree().id(ix).to_string(), reason });
        }
    }
    Ok(Fold::new(nodes, at, TURNS))
}

pub(crate) fn is_available(fold: &Fold<'_>) -> bool {
    fold.is_uniform && fold.label.is_none_or(|label| label.version == 1)
}

pub(crate) fn unavailable(nodes: &impl Nodes, at: Option<Ix>) -> Error {
    Error::TurnsUnavailable { node: at.map(|ix| nodes.tree().id(ix).to_string()).unwrap_or_default() }
}

pub(crate) fn available_fold(nodes: &impl Nodes, at: Option<Ix>) -> Result<Fold<'_>> {
    Some(checked_fold(nodes, at)?).filter(is_available).ok_or_else(|| unavailable(nodes, at))
}

/// The list that a fold of turns gives.
pub(crate) fn list(nodes: &impl Nodes, fold: &Fold<'_>) -> Result<Json> {
    Ok(fold.snapshot(nodes)?.map(|entry| entry.data).filter(Json::is_array).unwrap_or_else(Json::empty_array))
}

pub(crate) fn turns(nodes: &impl Nodes, at: Option<Ix>) -> Result<Json> {
    list(nodes, &available_fold(nodes, at)?)
}

/// The last `count` turns, for which only the entries that hold them are read.
pub(crate) fn last_turns(nodes: &impl Nodes, at: Option<Ix>, count: usize) -> Result<Json> {
    let (mut fold, mut entries) = (available_fold(nodes, at)?, count.max(1));
    let all = std::mem::take(&mut fold.nodes);
    loop {
        fold.nodes = all[all.len().saturating_sub(entries)..].to_vec();
        let turns: Vec<Json> = list(nodes, &fold)?.elements().collect();
        if turns.len() >= count || entries >= all.len() {
            return Ok(Json::array(&turns[turns.len().saturating_sub(count)..]));
        }
        entries = entries.saturating_mul(4);
    }
}

pub(crate) fn system_prompt(nodes: &impl Nodes, at: Option<Ix>) -> Result<Option<Text>> {
    let Some(ix) = fold::nearest(nodes, at, PROMPT, |label| label.shape != Shape::Null) else {
        return Ok(None);
    };
    Ok(nodes.entry(ix, PROMPT)?.and_then(|entry| entry.data.as_text()))
}

pub(crate) fn values(nodes: &impl Nodes, at: Option<Ix>) -> Result<Json> {
    Ok(Fold::new(nodes, at, VALUES).snapshot(nodes)?.map_or_else(Json::empty_object, |entry| entry.data))
}

pub(crate) fn state(nodes: &impl Nodes, at: Option<Ix>) -> Result<State> {
    let fold = checked_fold(nodes, at)?;
    let available = is_available(&fold);
    Ok(State {
        turns: if available { list(nodes, &fold)? } else { Json::empty_array() },
        kind: fold.label.filter(|_| available).map(|label| label.kind.clone()),
        available,
        system_prompt: system_prompt(nodes, at)?,
        values: values(nodes, at)?,
    })
}

/// The kind that shinychat gives to these turns: `chatlas` if there are any and all have `contents`.
pub(crate) fn infer_kind(turns: impl IntoIterator<Item = Json>) -> Text {
    let mut turns = turns.into_iter().peekable();
    let chatlas =
        turns.peek().is_some() && turns.all(|turn| turn.get("contents").is_some_and(|list| list.is_array()));
    if chatlas { "chatlas" } else { "turns" }.into()
}

/// The turns of `list` after those of `prefix`, if it starts with exactly those.
pub(crate) fn strip_prefix(list: &Json, prefix: &Json) -> Option<Json> {
    let rest = list.inside().strip_prefix(prefix.inside())?;
    let rest = if prefix.inside().is_empty() || rest.is_empty() { rest } else { rest.strip_prefix(',')? };
    Some(Json::trusted(["[", rest, "]"].concat()))
}
