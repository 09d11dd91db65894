//! The verbs that change a chat's tree, for records and stored conversations alike.

use super::plain::{self, is_own_turns, is_plain, own_turns, supply_turns};
use super::{Chat, TURNS, capture, query, state};
use crate::model::{Ix, Nodes, Progress};
use crate::{
    Checkpoint, Error, Exchange, Json, Message, NodeId, Result, StateEntry, Status, Text, Timestamp,
};

/// An exchange to add. With messages it is complete and settled; without, it is pending.
///
/// ```
/// # use turntree::{Json, Message, NewExchange};
/// let exchange = NewExchange {
///     input: Some(Message::user("Tide at noon?")),
///     messages: vec![Message::assistant("High.")],
///     turns: Some(Json::parse(
///         r#"[{"role": "user", "content": "Tide at noon?"}, {"role": "assistant", "content": "High."}]"#,
///     )?),
///     ..NewExchange::default()
/// };
/// # Ok::<(), turntree::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct NewExchange {
    /// By default, one is made. Giving one makes the call safe to repeat.
    pub id: Option<NodeId>,
    /// By default, the active leaf. Under any other node, the exchange starts a branch. So does a question
    /// that is asked while the leaf still waits for its turns.
    pub parent: Option<NodeId>,
    /// What the user sent.
    pub input: Option<Message>,
    /// The response.
    pub messages: Vec<Message>,
    /// By default, `ok` if there are messages and `pending` if not.
    pub status: Option<Status>,
    /// The list of turns that this exchange adds to its parent's context. By default, plain messages are
    /// their own turns.
    pub turns: Option<Json>,
    /// The kind of those turns. By default, that of the turns above, or else what they look like.
    pub kind: Option<Text>,
    /// The system prompt from here on.
    pub system_prompt: Option<Text>,
    /// The app's values from here on: an object.
    pub values: Option<Json>,
}

/// What shinychat may tell a reader of a failure. Any other text could hold a provider's details.
const SAFE_ERRORS: [&str; 4] = [
    "The response could not be completed.",
    "The response stream could not be started.",
    "The response stream could not be completed.",
    "Message not sent.",
];

fn touch(chat: &mut impl Chat) {
    *chat.updated_at_mut() = Timestamp::now();
}

/// Gives a conversation with no nodes its root.
pub(crate) fn plant(chat: &mut impl Chat) -> Result<Ix> {
    let mut root = Exchange::new(chat.created_at().clone(), Status::Pending, None);
    root.checkpoint = Some(Checkpoint::Valid);
    let ix = chat.tree_mut().push(NodeId::numbered(0), None);
    chat.set_exchange(ix, &root)?;
    chat.tree_mut().activate(ix);
    let next = chat.next_node_mut();
    *next = (*next).max(1);
    Ok(ix)
}

pub(crate) fn set_active_leaf(chat: &mut impl Chat, ix: Ix) {
    chat.tree_mut().activate(ix);
    touch(chat);
}

/// Adds an exchange as the last child of `parent`, by default the active leaf, and makes it active.
pub(crate) fn add(
    chat: &mut impl Chat,
    id: Option<NodeId>,
    parent: Option<Ix>,
    exchange: &Exchange,
) -> Result<Ix> {
    if let Some(id) = id.as_ref().filter(|id| chat.tree().find(id).is_some()) {
        return Err(Error::conflict(format!("the conversation already has another node {id:?}")));
    }
    let parent = match parent.or(chat.tree().leaf()).or(chat.tree().roots().first().copied()) {
        Some(parent) => parent,
        None => plant(chat)?,
    };
    let above = chat.summary(parent).progress;
    if chat.tree().parent(parent).is_none() && above.status == Status::Pending {
        chat.set_progress(parent, Progress { status: Status::Ok, ..above })?;
    }
    let id = id.unwrap_or_else(|| free_id(chat, exchange.input.is_some()));
    let next = chat.next_node_mut();
    *next = next.saturating_add(1);
    if exchange.created_at.micros() >= chat.updated_at_mut().micros() {
        chat.updated_at_mut().clone_from(&exchange.created_at);
    }

    let tree = chat.tree_mut();
    let ix = tree.push(id, Some(parent));
    if tree.leaf() == Some(parent) {
        tree.select(parent, Some(ix));
        tree.set_leaf(Some(ix));
    } else {
        tree.activate(ix);
    }
    chat.set_exchange(ix, exchange).map(|()| ix)
}

fn free_id(chat: &mut impl Chat, has_input: bool) -> NodeId {
    loop {
        let seq = *chat.next_node_mut();
        let id = if has_input || seq == i64::MAX { NodeId::random() } else { NodeId::numbered(seq) };
        if chat.tree().find(&id).is_none() {
            return id;
        }
        *chat.next_node_mut() = seq.saturating_add((!has_input).into());
    }
}

/// Adds a whole exchange, at a cost that does not depend on the conversation's length.
pub(crate) fn append(chat: &mut impl Chat, new: &NewExchange) -> Result<Ix> {
    let parent = new.parent.as_deref().map(|id| chat.tree().require(id)).transpose()?;
    if let Some(ix) = new.id.as_deref().and_then(|id| chat.tree().find(id))
        && (parent.is_none() || parent == chat.tree().parent(ix))
        && is_repeat(chat, ix, new)?
    {
        return Ok(ix);
    }
    // Everything that can be refused is checked before anything changes.
    let parent = parent.map_or_else(|| default_parent(chat, new), |parent| Ok(Some(parent)))?;
    let status = new.status.unwrap_or(if new.messages.is_empty() { Status::Pending } else { Status::Ok });
    let mut exchange = Exchange::new(Timestamp::now(), status, new.input.clone());
    exchange.messages.clone_from(&new.messages);
    new.values.as_ref().map(capture::check_values).transpose()?;
    let turns = match &new.turns {
        Some(turns) => Some(capture::added_turns(chat, parent, turns, new.kind.as_ref())?),
        None => match own_turns(chat, parent, exchange.displayed().collect())? {
            Some(_) if supply_turns(chat, parent)? => {
                own_turns(chat, parent, exchange.displayed().collect())?
            }
            own => own,
        },
    };
    exchange.set_entry(StateEntry::TURNS, turns);
    exchange.set_entry(StateEntry::SYSTEM_PROMPT, new.system_prompt.as_ref().map(StateEntry::system_prompt));
    exchange.checkpoint =
        Some(if status == Status::Pending { Checkpoint::Candidate } else { Checkpoint::Valid });
    exchange.error = (status == Status::Error).then(|| error_json(SAFE_ERRORS[0]));

    let ix = add(chat, new.id.clone(), parent, &exchange)?;
    new.values.iter().try_for_each(|values| capture::values(chat, ix, values))?;
    if status != Status::Pending {
        count_response(chat);
    }
    Ok(ix)
}

/// The active leaf, unless that is a request under way whose turns are still to come. The model answers this
/// one without those, so the two become branches.
fn default_parent(chat: &impl Chat, new: &NewExchange) -> Result<Option<Ix>> {
    let Some(leaf) = chat.tree().leaf() else { return Ok(None) };
    let summary = chat.summary(leaf);
    let overlaps = summary.progress.status == Status::Pending && summary.has_input && new.input.is_some();
    let branches = overlaps && !is_own_turns(chat, leaf)?;
    Ok(chat.tree().parent(leaf).filter(|_| branches).or(Some(leaf)))
}

/// Whether the node has all that this call would have given it.
fn is_repeat(nodes: &impl Nodes, ix: Ix, new: &NewExchange) -> Result<bool> {
    let stored = nodes.outline(ix)?;
    let has_turns = |turns: &Json| {
        let own =
            nodes.entry(ix, TURNS)?.filter(|own| new.kind.as_ref().is_none_or(|kind| *kind == own.kind));
        Ok::<_, Error>(own.is_some_and(|own| {
            state::strip_prefix(&own.data, turns).is_some() || own.data.inside().ends_with(turns.inside())
        }))
    };
    Ok(stored.input == new.input
        && stored.messages.starts_with(&new.messages)
        && new.status.is_none_or(|status| status == Status::Pending || status == stored.status)
        && new.turns.as_ref().map_or(Ok(true), has_turns)?
        && new.values.as_ref().is_none_or(|values| capture::has_values(nodes, ix, values))
        && (new.system_prompt.is_none() || new.system_prompt == state::system_prompt(nodes, Some(ix))?))
}

/// Opens a new last sibling of `target`, with another input or with its own.
pub(crate) fn again(chat: &mut impl Chat, target: Ix, edited: Option<&Message>) -> Result<Ix> {
    let tree = chat.tree();
    let refuse = |why: &str| Err(Error::operation(format!("node {:?} {why}", tree.id(target))));
    let (Some(parent), Some(input)) = (tree.parent(target), chat.outline(target)?.input) else {
        return refuse("has no input to send again");
    };
    if !tree.ancestry(tree.leaf()).any(|ix| ix == target) {
        return refuse("is not on the active branch; select its branch first");
    }
    if query::checkpoint(chat, parent) != Checkpoint::Valid && !is_own_turns(chat, parent)? {
        return refuse(
            "follows a node whose state was not captured, so the conversation cannot resume there",
        );
    }
    state::available_fold(chat, Some(parent))?;
    let input = plain::fitted(chat, target, std::slice::from_ref(edited.unwrap_or(&input)))?.first().cloned();
    let parent = Some(tree.id(parent).clone());
    append(chat, &NewExchange { parent, input, ..NewExchange::default() })
}

/// Adds a complete message, or the first part of a streamed one.
pub(crate) fn add_message(chat: &mut impl Chat, ix: Ix, message: &Message, streaming: bool) -> Result<()> {
    add_messages(chat, ix, std::slice::from_ref(message), streaming)
}

/// The same for several, which change the turns once.
pub(crate) fn add_messages(
    chat: &mut impl Chat,
    ix: Ix,
    messages: &[Message],
    streaming: bool,
) -> Result<()> {
    let messages = plain::fitted(chat, ix, messages)?;
    let was_blank = plain::is_blank(chat, ix);
    plain::push_messages(chat, ix, &messages)?;
    if was_blank && let Some(turns) = own_turns(chat, chat.tree().parent(ix), messages.iter().collect())? {
        chat.set_entry(ix, &StateEntry::TURNS.into(), Some(&turns))?;
    }
    touch(chat);
    if streaming || messages.iter().any(|message| message.has_role("assistant")) {
        let status = if streaming { Status::Pending } else { Status::Ok };
        chat.set_progress(
            ix,
            Progress { status, checkpoint: Some(Checkpoint::Candidate), ..chat.summary(ix).progress },
        )?;
        chat.set_error(ix, None)?;
    }
    Ok(())
}

pub(crate) fn replace_message(chat: &mut impl Chat, ix: Ix, message: &Message) -> Result<()> {
    let mut messages = chat.outline(ix)?.messages;
    if messages.pop().is_none() {
        return Err(Error::operation(format!("node {:?} has no message to replace", chat.tree().id(ix))));
    }
    messages.extend_from_slice(&plain::fitted(chat, ix, std::slice::from_ref(message))?);
    plain::set_messages(chat, ix, &messages)?;
    touch(chat);
    Ok(())
}

fn error_json(text: &str) -> Json {
    Json::object([("message", text.into())])
}

/// The error's text is kept beside plain messages. Beside shinychat's, which it would show, it must be safe.
pub(crate) fn finish(chat: &mut impl Chat, ix: Ix, status: Status, error: Option<&str>) -> Result<()> {
    if status == Status::Pending {
        return Err(Error::operation("an exchange finishes as ok, error or cancelled, not as pending"));
    }
    let is_kept = match error {
        Some(text) => SAFE_ERRORS.contains(&text) || chat.shown(ix)?.first().is_some_and(is_plain),
        None => false,
    };
    let text = error.filter(|_| is_kept).unwrap_or(SAFE_ERRORS[0]);
    chat.set_error(ix, (status == Status::Error).then(|| error_json(text)))?;
    chat.set_progress(ix, Progress { status, ..chat.summary(ix).progress })?;
    touch(chat);
    Ok(())
}

/// Marks an ended response as a place to resume, and counts it once.
pub(crate) fn settle(chat: &mut impl Chat, ix: Ix) -> Result<()> {
    let progress = chat.summary(ix).progress;
    if progress.status == Status::Pending {
        return Err(Error::operation(format!("node {:?} is pending; finish it first", chat.tree().id(ix))));
    }
    if matches!(progress.checkpoint, Some(Checkpoint::Candidate) | None) {
        chat.set_progress(ix, Progress { checkpoint: Some(Checkpoint::Valid), ..progress })?;
        count_response(chat);
    }
    Ok(())
}

fn count_response(chat: &mut impl Chat) {
    let count = chat.responses_mut();
    *count = count.saturating_add(1);
}

/// Moves `step` places among the versions of a node. Returns the new leaf, or none past either end.
pub(crate) fn switch_version(chat: &mut impl Chat, ix: Ix, step: isize) -> Option<Ix> {
    let versions = query::versions(chat, ix);
    let own = versions.iter().position(|&(sibling, _)| sibling == ix)?;
    let &(_, leaf) = versions.get(own.checked_add_signed(step)?)?;
    set_active_leaf(chat, leaf);
    Some(leaf)
}
