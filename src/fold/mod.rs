//! The turns, system prompt and values in effect at a node. `at` is none above the root.

pub(crate) mod capture;
mod context;

pub(crate) use context::Context;

use crate::model::{Ix, Kind, Marks, Nodes};
use crate::{Error, Exchange, Json, Mode, NodeContent, Result, StateEntry, Text};

pub(crate) const TURNS: &str = StateEntry::TURNS;
pub(crate) const PROMPT: &str = StateEntry::SYSTEM_PROMPT;
pub(crate) const VALUES: &str = StateEntry::VALUES;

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

/// Which entries a fold of turns reads, found from the skeleton alone.
pub(crate) struct Plan {
    /// Nodes with an entry, from the top down.
    nodes: Vec<Ix>,
    /// The kind of the entries since the last snapshot: unreadable if they differ, none if there are none.
    pub(crate) kind: Option<Kind>,
    /// The lowest node on the path with malformed state.
    malformed: Option<Ix>,
}

impl Plan {
    /// A plan that goes no higher than it must, and takes malformed state as it comes.
    pub(crate) fn new<C: NodeContent>(nodes: &impl Nodes<C>, at: Option<Ix>) -> Self {
        let mut plan = Self { nodes: Vec::new(), kind: None, malformed: None };
        let mut past_snapshot = false;
        for ix in nodes.tree().ancestry(at) {
            let marks = nodes.summary(ix).marks;
            plan.malformed = plan.malformed.or(marks.malformed.then_some(ix));
            let Some(mode) = marks.turns else { continue };
            plan.nodes.push(ix);
            if !past_snapshot {
                let agrees = plan.kind.is_none_or(|kind| kind == marks.kind);
                plan.kind = Some(if agrees { marks.kind } else { Kind::UNREADABLE });
            }
            past_snapshot |= mode == Mode::Snapshot;
            if mode == Mode::Snapshot && nodes.stands_alone(ix) {
                break;
            }
        }
        plan.nodes.reverse();
        plan
    }

    /// A plan for a path with no malformed state anywhere, even above its last snapshot.
    pub(crate) fn checked<C: NodeContent>(nodes: &impl Nodes<C>, at: Option<Ix>) -> Result<Self> {
        let plan = Self::new(nodes, at);
        let above =
            || nodes.tree().ancestry(*plan.nodes.first()?).find(|&ix| nodes.summary(ix).marks.malformed);
        let Some(ix) = plan.malformed.or_else(above) else { return Ok(plan) };
        let reason = nodes.content(ix)?.as_exchange().and_then(Exchange::fault).unwrap_or_default();
        Err(Error::MalformedState { node: nodes.tree().id(ix).to_string(), reason })
    }

    pub(crate) fn available(&self) -> bool {
        self.kind != Some(Kind::UNREADABLE)
    }

    pub(crate) fn nodes(&self) -> &[Ix] {
        &self.nodes
    }

    pub(crate) fn run<C: NodeContent>(&self, nodes: &impl Nodes<C>) -> Result<Json> {
        let mut context = Context::default();
        nodes.apply_turns(&self.nodes, &mut context)?;
        Ok(context.finish())
    }

    /// The name of the kind of the lowest entry.
    pub(crate) fn kind_name<C: NodeContent>(&self, nodes: &impl Nodes<C>) -> Result<Option<Text>> {
        self.nodes.last().map_or(Ok(None), |&ix| kind_at(nodes, ix))
    }
}

/// The kind of a node's own turns entry.
fn kind_at<C: NodeContent>(nodes: &impl Nodes<C>, ix: Ix) -> Result<Option<Text>> {
    if let Some(name) = nodes.summary(ix).marks.kind.name() {
        return Ok(Some(name));
    }
    Ok(nodes.content(ix)?.as_exchange().and_then(|node| Some(node.entry(TURNS)?.kind.clone())))
}

/// The kind that shinychat gives to these turns: `chatlas` if there are any and all have `contents`.
pub(crate) fn infer_kind(turns: impl IntoIterator<Item = Json>) -> Text {
    let mut turns = turns.into_iter().peekable();
    let chatlas =
        turns.peek().is_some() && turns.all(|turn| turn.get("contents").is_some_and(|list| list.is_array()));
    if chatlas { "chatlas" } else { "turns" }.into()
}

fn unavailable<C: NodeContent>(nodes: &impl Nodes<C>, at: Option<Ix>) -> Error {
    Error::TurnsUnavailable { node: at.map(|ix| nodes.tree().id(ix).to_string()).unwrap_or_default() }
}

pub(crate) fn check_available<C: NodeContent>(nodes: &impl Nodes<C>, at: Option<Ix>) -> Result<Plan> {
    Some(Plan::checked(nodes, at)?).filter(Plan::available).ok_or_else(|| unavailable(nodes, at))
}

pub(crate) fn turns<C: NodeContent>(nodes: &impl Nodes<C>, at: Option<Ix>) -> Result<Json> {
    check_available(nodes, at)?.run(nodes)
}

/// The lowest node on the path whose marks pass the test.
fn nearest<C: NodeContent>(nodes: &impl Nodes<C>, at: Option<Ix>, has: impl Fn(Marks) -> bool) -> Option<Ix> {
    nodes.tree().ancestry(at).find(|&ix| has(nodes.summary(ix).marks))
}

/// The data of the entry in effect under `PROMPT` or `VALUES`.
pub(crate) fn latest<C: NodeContent>(
    nodes: &impl Nodes<C>,
    at: Option<Ix>,
    key: &str,
) -> Result<Option<Json>> {
    let Some(ix) = nearest(nodes, at, |marks| if key == PROMPT { marks.prompt } else { marks.values }) else {
        return Ok(None);
    };
    Ok(nodes.content(ix)?.as_exchange().and_then(|node| Some(node.entry(key)?.data.detached())))
}

pub(crate) fn system_prompt<C: NodeContent>(nodes: &impl Nodes<C>, at: Option<Ix>) -> Result<Option<Text>> {
    Ok(latest(nodes, at, PROMPT)?.and_then(|prompt| prompt.as_text()))
}

pub(crate) fn values<C: NodeContent>(nodes: &impl Nodes<C>, at: Option<Ix>) -> Result<Json> {
    Ok(latest(nodes, at, VALUES)?.unwrap_or_else(Json::empty_object))
}

pub(crate) fn state(nodes: &impl Nodes<Exchange>, at: Option<Ix>) -> Result<State> {
    let plan = Plan::checked(nodes, at)?;
    let available = plan.available();
    Ok(State {
        turns: if available { plan.run(nodes)? } else { Json::empty_array() },
        kind: if available { plan.kind_name(nodes)? } else { None },
        available,
        system_prompt: system_prompt(nodes, at)?,
        values: values(nodes, at)?,
    })
}

/// The turns of `list` after those of `prefix`, if it starts with them.
pub(crate) fn strip_prefix(list: &Json, prefix: &Json) -> Option<Json> {
    let rest = match list.inside().strip_prefix(prefix.inside()) {
        Some(rest) if prefix.inside().is_empty() || rest.is_empty() => Some(rest),
        Some(rest) => rest.strip_prefix(','),
        None => None,
    };
    if let Some(rest) = rest {
        return Some(Json::trusted(["[", rest, "]"].concat()));
    }
    let mut turns = list.elements();
    prefix
        .elements()
        .all(|old| turns.next().is_some_and(|new| new.equivalent(&old)))
        .then(|| Json::array(turns))
}
