//! Whether a copy's version of a node is later or earlier than the stored one.

use crate::fold::{self, PROMPT, Plan, TURNS, VALUES};
use crate::model::{Ix, Nodes};
use crate::{Checkpoint, Exchange, Message, NodeContent, Record, Result, Status};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    /// Only the spelling differs.
    None,
    /// It has more messages, or has finished or settled.
    Forward,
    /// It differs, with no sign of which came first.
    Sideways,
    /// It would unfinish or shorten the node.
    Back,
}

pub(super) fn compare<C: NodeContent>(
    stored: &impl Nodes<C>,
    old_ix: Ix,
    copy: &Record<C>,
    new_ix: Ix,
) -> Result<Step> {
    let (old, new) = (stored.content(old_ix)?, copy.at(new_ix));
    if old.same(&new) {
        return Ok(Step::None);
    }
    let is_root = copy.tree().parent(new_ix).is_none();
    let ended = |node: &C| node.as_exchange().is_some_and(|node| node.status != Status::Pending);
    let settled = |node: &C| {
        node.as_exchange().is_some_and(|node| node.effective_checkpoint(is_root) != Checkpoint::Candidate)
    };
    let stage = |node: &C| (ended(node), node.messages().len(), settled(node));
    if new.messages().len() < old.messages().len() || stage(&new) < stage(&old) {
        return Ok(Step::Back);
    }
    if stage(&new) > stage(&old) {
        return Ok(Step::Forward);
    }
    let length =
        |node: &C| node.messages().iter().map(Message::identity).map(|text| text.len()).sum::<usize>();
    if old.messages() != new.messages() && length(&new) < length(&old) {
        return Ok(Step::Back);
    }
    let (Some(old), Some(new)) = (old.as_exchange(), new.as_exchange()) else { return Ok(Step::Sideways) };
    Ok(if loses_state(stored, (old_ix, old), copy, (new_ix, new))? { Step::Back } else { Step::Sideways })
}

/// Whether the copy lacks an entry that matters, or has only the start of the stored turns.
fn loses_state<C: NodeContent>(
    stored: &impl Nodes<C>,
    (old_ix, old): (Ix, &Exchange),
    copy: &Record<C>,
    (new_ix, new): (Ix, &Exchange),
) -> Result<bool> {
    for (key, entry) in &old.state {
        let own = new.entry(&key.to_string_lossy());
        let loses = match key.escaped() {
            _ if own == Some(entry) => false,
            TURNS => {
                let old_turns = Plan::new(stored, Some(old_ix)).run(stored)?;
                let new_turns = Plan::new(copy, Some(new_ix)).run(copy)?;
                fold::strip_prefix(&old_turns, &new_turns)
                    .map_or(own.is_none(), |lost| !lost.inside().is_empty())
            }
            _ if own.is_some() => false,
            key @ (PROMPT | VALUES) => {
                let inherited = fold::latest(copy, Some(new_ix), key)?;
                inherited.map_or(entry.data.as_str() != "{}", |inherited| !inherited.equivalent(&entry.data))
            }
            _ => true,
        };
        if loses {
            return Ok(true);
        }
    }
    Ok(false)
}
