//! The mutations of a v2 tree, for records and stored conversations alike.

use super::{Edit, Ix, query};
use crate::fold::{self, capture};
use crate::{
    Checkpoint, Error, Exchange, Json, Message, NodeContent, NodeId, Result, Status, Text, Timestamp,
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
    /// By default, the active leaf. Under any other node, the exchange starts a branch.
    pub parent: Option<NodeId>,
    /// What the user sent.
    pub input: Option<Message>,
    /// The response.
    pub messages: Vec<Message>,
    /// By default, `ok` if there are messages and `pending` if not.
    pub status: Option<Status>,
    /// The list of turns that this exchange adds to its parent's context.
    pub turns: Option<Json>,
    /// The kind of those turns. By default, that of the turns above, or else what they look like.
    pub kind: Option<Text>,
    /// The system prompt from here on.
    pub system_prompt: Option<Text>,
    /// The app's values from here on: an object.
    pub values: Option<Json>,
}

/// The ways to answer an exchange's input again, on a new branch.
#[derive(Debug, Clone)]
pub(crate) enum Again {
    Edit(Message),
    Retry,
    Regenerate,
}

/// What a reader may be told of a failure. Any other text could hold a provider's details.
const ERRORS: [&str; 4] = [
    "The response could not be completed.",
    "The response stream could not be started.",
    "The response stream could not be completed.",
    "Message not sent.",
];

fn touch<C: NodeContent>(nodes: &mut impl Edit<C>) {
    nodes.header_mut().updated_at = Timestamp::now();
}

/// Gives a conversation with no nodes its root.
pub(crate) fn plant(nodes: &mut impl Edit<Exchange>) -> Ix {
    let mut root = Exchange::new(nodes.header().created_at.clone(), Status::Pending, None);
    root.checkpoint = Some(Checkpoint::Valid);
    let ix = nodes.tree_mut().push(NodeId::numbered(0), None);
    nodes.set_content(ix, root.into());
    nodes.tree_mut().activate(ix);
    let next = &mut nodes.header_mut().next_node_seq;
    *next = (*next).max(1);
    ix
}

pub(crate) fn set_active_leaf<C: NodeContent>(nodes: &mut impl Edit<C>, ix: Ix) {
    nodes.tree_mut().activate(ix);
    touch(nodes);
}

/// Adds a pending exchange as the last child of `parent`, by default the active leaf, and makes it active.
pub(crate) fn open(
    nodes: &mut impl Edit<Exchange>,
    id: Option<NodeId>,
    parent: Option<Ix>,
    input: Option<Message>,
) -> Result<Ix> {
    if let Some(id) = id.as_ref().filter(|id| nodes.tree().find(id).is_some()) {
        return Err(Error::operation(format!("the conversation already has a node {id:?}")));
    }
    let parent = match parent.or(nodes.tree().leaf()).or(nodes.tree().roots().first().copied()) {
        Some(parent) => parent,
        None => plant(nodes),
    };
    if nodes.tree().parent(parent).is_none() && nodes.content(parent)?.status == Status::Pending {
        nodes.change(parent, |root| {
            root.status = Status::Ok;
            Ok(())
        })?;
    }
    let id = id.unwrap_or_else(|| free_id(nodes, input.is_some()));
    let mut exchange = Exchange::new(Timestamp::now(), Status::Pending, input);
    exchange.checkpoint = Some(Checkpoint::Candidate);
    let header = nodes.header_mut();
    header.updated_at = exchange.created_at.clone();
    header.next_node_seq = header.next_node_seq.saturating_add(1);

    let tree = nodes.tree_mut();
    let ix = tree.push(id, Some(parent));
    if tree.leaf() == Some(parent) {
        tree.select(parent, Some(ix));
        tree.set_leaf(Some(ix));
    } else {
        tree.activate(ix);
    }
    nodes.set_content(ix, exchange.into());
    Ok(ix)
}

fn free_id(nodes: &mut impl Edit<Exchange>, has_input: bool) -> NodeId {
    loop {
        let seq = nodes.header().next_node_seq;
        let id = if has_input || seq == i64::MAX { NodeId::random() } else { NodeId::numbered(seq) };
        if nodes.tree().find(&id).is_none() {
            return id;
        }
        nodes.header_mut().next_node_seq = seq.saturating_add((!has_input).into());
    }
}

/// Adds a whole exchange, at a cost that does not depend on the conversation's length.
pub(crate) fn append(nodes: &mut impl Edit<Exchange>, new: &NewExchange) -> Result<Ix> {
    let parent = new.parent.as_deref().map(|id| nodes.tree().require(id)).transpose()?;
    if let Some(ix) = new.id.as_deref().and_then(|id| nodes.tree().find(id)) {
        let stored = nodes.content(ix)?;
        let same_place = parent.is_none() || parent == nodes.tree().parent(ix);
        if same_place && stored.input == new.input && stored.messages.starts_with(&new.messages) {
            return Ok(ix);
        }
    }
    // Everything that can be refused is checked before anything changes.
    let above = parent.or(nodes.tree().leaf());
    let turns = new.turns.as_ref().map(|turns| capture::added_turns(nodes, above, turns, new.kind.as_ref()));
    let turns = turns.transpose()?;
    new.values.as_ref().map(capture::check_values).transpose()?;

    let ix = open(nodes, new.id.clone(), parent, new.input.clone())?;
    nodes.change(ix, |exchange| {
        exchange.messages.clone_from(&new.messages);
        exchange.set_entry(fold::TURNS, turns);
        Ok(())
    })?;
    if let Some(prompt) = &new.system_prompt {
        capture::system_prompt(nodes, ix, prompt)?;
    }
    if let Some(values) = &new.values {
        capture::values(nodes, ix, values)?;
    }
    let status = new.status.unwrap_or(if new.messages.is_empty() { Status::Pending } else { Status::Ok });
    if status != Status::Pending {
        finish(nodes, ix, status, None)?;
        settle(nodes, ix)?;
    }
    Ok(ix)
}

/// Opens a new last sibling of `target`, with its input or an edited one.
pub(crate) fn again(nodes: &mut impl Edit<Exchange>, target: Ix, how: &Again) -> Result<Ix> {
    let (tree, exchange) = (nodes.tree(), nodes.content(target)?);
    let refuse = |why: &str| Err(Error::operation(format!("node {:?} {why}", tree.id(target))));
    let (Some(parent), Some(input)) = (tree.parent(target), &exchange.input) else {
        return refuse("has no input to send again");
    };
    if !tree.ancestry(tree.leaf()).any(|ix| ix == target) {
        return refuse("is not on the active branch; select its branch first");
    }
    if query::checkpoint(nodes, parent)? != Checkpoint::Valid {
        return refuse(
            "follows a node whose state was not captured, so the conversation cannot resume there",
        );
    }
    fold::check_available(nodes, Some(parent))?;
    let input = match (how, exchange.status) {
        (Again::Edit(edited), _) => edited,
        (Again::Retry, Status::Ok) => return refuse("has a complete response: regenerate it instead"),
        (Again::Retry, _) | (Again::Regenerate, Status::Ok) => input,
        (Again::Regenerate, _) => return refuse("has no complete response: retry it instead"),
    };
    open(nodes, None, Some(parent), Some(input.clone()))
}

/// Adds a complete message, or the first part of a streamed one.
pub(crate) fn add_message(
    nodes: &mut impl Edit<Exchange>,
    ix: Ix,
    message: Message,
    streaming: bool,
) -> Result<()> {
    nodes.change(ix, |exchange| {
        if streaming || message.has_role("assistant") {
            exchange.status = if streaming { Status::Pending } else { Status::Ok };
            (exchange.checkpoint, exchange.error) = (Some(Checkpoint::Candidate), None);
        }
        exchange.messages.push(message);
        Ok(())
    })?;
    touch(nodes);
    Ok(())
}

pub(crate) fn replace_message(nodes: &mut impl Edit<Exchange>, ix: Ix, message: Message) -> Result<()> {
    if nodes.change(ix, |exchange| Ok(exchange.messages.last_mut().map(|last| *last = message)))?.is_none() {
        return Err(Error::operation(format!("node {:?} has no message to replace", nodes.tree().id(ix))));
    }
    touch(nodes);
    Ok(())
}

pub(crate) fn finish(
    nodes: &mut impl Edit<Exchange>,
    ix: Ix,
    status: Status,
    error: Option<&str>,
) -> Result<()> {
    if status == Status::Pending {
        return Err(Error::operation("an exchange finishes as ok, error or cancelled, not as pending"));
    }
    nodes.change(ix, |exchange| {
        let message = error.filter(|text| ERRORS.contains(text)).unwrap_or(ERRORS[0]);
        exchange.status = status;
        exchange.error = (status == Status::Error).then(|| Json::object([("message", message.into())]));
        Ok(())
    })?;
    touch(nodes);
    Ok(())
}

/// Marks an ended response as a place to resume, and counts it once.
pub(crate) fn settle(nodes: &mut impl Edit<Exchange>, ix: Ix) -> Result<()> {
    let exchange = nodes.content(ix)?;
    if exchange.status == Status::Pending {
        return Err(Error::operation(format!("node {:?} is pending; finish it first", nodes.tree().id(ix))));
    }
    if matches!(exchange.checkpoint, Some(Checkpoint::Candidate) | None) {
        nodes.change(ix, |exchange| {
            exchange.checkpoint = Some(Checkpoint::Valid);
            Ok(())
        })?;
        let count = &mut nodes.header_mut().response_count;
        *count = count.saturating_add(1);
    }
    Ok(())
}

/// Moves `step` places among the versions of a node. Returns the new leaf, or none past either end.
pub(crate) fn switch_version(nodes: &mut impl Edit<Exchange>, ix: Ix, step: isize) -> Result<Option<Ix>> {
    let versions = query::versions(nodes, ix)?;
    let own = versions.iter().position(|&(sibling, _)| sibling == ix);
    let leaf = own.and_then(|own| versions.get(own.checked_add_signed(step)?)).map(|&(_, leaf)| leaf);
    if let Some(leaf) = leaf {
        set_active_leaf(nodes, leaf);
    }
    Ok(leaf)
}
