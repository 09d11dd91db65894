//! The seam that lets one fold, one merge and one set of verbs serve both a conversation in memory and one
//! whose content is still in its rows.

use std::borrow::Cow;

use super::{Ix, Progress, StateKey, Summary, Tree};
use crate::{Exchange, Json, Message, Result, StateEntry, Text, Timestamp};

/// Which parts of some nodes are about to be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wanted {
    Shown,
    Entry(StateKey),
    All,
}

/// A tree of exchanges, each read a part at a time.
pub(crate) trait Nodes {
    fn tree(&self) -> &Tree;

    fn summary(&self, ix: Ix) -> &Summary;

    /// Says what is about to be read, so that it is fetched together.
    fn prefetch(&self, _nodes: &[Ix], _wanted: Wanted) -> Result<()> {
        Ok(())
    }

    /// The input, if there is one, and then the messages.
    fn shown(&self, ix: Ix) -> Result<Vec<Message>>;

    fn details(&self, ix: Ix) -> Result<Option<Json>>;

    /// Appends the payloads of these nodes' entries under `key`.
    fn read_payloads(&self, nodes: &[Ix], key: StateKey, out: &mut Vec<u8>) -> Result<()>;

    /// The node's own entry under `key`.
    fn entry(&self, ix: Ix, key: StateKey) -> Result<Option<StateEntry>> {
        let Some(own) = self.summary(ix).entry(key) else { return Ok(None) };
        crate::fold::read_entry(self, &[ix], &own.label).map(Some)
    }

    /// The exchange without its messages and state.
    fn outcome(&self, ix: Ix) -> Result<Exchange> {
        let Summary { created, progress, .. } = *self.summary(ix);
        let mut exchange = Exchange::new(Timestamp::from_stored_micros(created)?, progress.status, None);
        exchange.set_progress(progress);
        self.details(ix)?.map_or(Ok(()), |details| exchange.set_details(&details)).map(|()| exchange)
    }

    /// The exchange without its state.
    fn outline(&self, ix: Ix) -> Result<Exchange> {
        let mut messages = self.shown(ix)?;
        let input = (self.summary(ix).has_input && !messages.is_empty()).then(|| messages.remove(0));
        Ok(Exchange { input, messages, ..self.outcome(ix)? })
    }

    /// The whole exchange.
    fn exchange(&self, ix: Ix) -> Result<Cow<'_, Exchange>> {
        let (mut exchange, entries) = (self.outline(ix)?, &self.summary(ix).entries);
        exchange.state.reserve_exact(entries.len());
        for own in entries {
            exchange
                .state
                .extend(self.entry(ix, own.label.key)?.map(|entry| (own.label.name.clone(), entry)));
        }
        Ok(Cow::Owned(exchange))
    }
}

/// The edits that every verb is made of. None touches a node's other parts, or any other node.
pub(crate) trait Editable: Nodes {
    fn tree_mut(&mut self) -> &mut Tree;

    /// Sets the content of a node, or of the first node of the tree that has none yet.
    fn set_exchange(&mut self, ix: Ix, exchange: &Exchange) -> Result<()>;

    fn set_progress(&mut self, ix: Ix, progress: Progress) -> Result<()>;

    fn set_error(&mut self, ix: Ix, error: Option<Json>) -> Result<()>;

    fn push_message(&mut self, ix: Ix, message: &Message) -> Result<()>;

    /// Replaces the messages after the input.
    fn set_messages(&mut self, ix: Ix, messages: &[Message]) -> Result<()>;

    fn set_entry(&mut self, ix: Ix, key: &Text, entry: Option<&StateEntry>) -> Result<()>;
}
