//! A chat on top of the core: exchanges that are opened, answered and finished, and three kinds of state,
//! which are the model's turns, the system prompt and the app's values. Nothing here does I/O.

pub(crate) mod capture;
pub(crate) mod edit;
pub(crate) mod plain;
pub(crate) mod query;
pub(crate) mod replacement;
pub(crate) mod state;

pub use edit::NewExchange;
pub use state::State;

use crate::model::{Editable, Info, StateKey};
use crate::tables::Draft;
use crate::{Json, Mode, StateEntry, Text, Timestamp};

pub(crate) const TURNS: StateKey = StateKey::fixed(StateEntry::TURNS);
pub(crate) const PROMPT: StateKey = StateKey::fixed(StateEntry::SYSTEM_PROMPT);
pub(crate) const VALUES: StateKey = StateKey::fixed(StateEntry::VALUES);

/// The kind of turns that are an exchange's own plain messages.
pub(crate) const PLAIN: &str = "messages";

/// The keys are shinychat's, so that a chat is also one of its records.
impl StateEntry {
    /// The key of the model's turns.
    pub const TURNS: &str = "shinychat:turns";
    /// The key of the system prompt.
    pub const SYSTEM_PROMPT: &str = "shinychat:system_prompt";
    /// The key of the app's values.
    pub const VALUES: &str = "shinychat:values";

    pub(crate) fn system_prompt(prompt: &Text) -> Self {
        Self::new("system_prompt", Mode::Snapshot, prompt.into())
    }

    pub(crate) fn values(values: Json) -> Self {
        Self::new("values", Mode::Snapshot, values)
    }
}

/// The meaning of each of a conversation's [`counters`](Info::counters).
#[derive(Debug, Clone, Copy)]
pub(crate) enum Counter {
    /// Settled responses over all branches.
    Responses,
    /// The number of the next node.
    NextNode,
    /// A [`Dialect`](crate::Dialect).
    Dialect,
    /// 1 for a record of shinychat's schema 1.
    IsV1,
    /// 0 for nobody, 1 for a model, 2 for the user.
    TitleSource,
}

impl std::ops::Index<Counter> for Info {
    type Output = i64;

    fn index(&self, counter: Counter) -> &i64 {
        &self.counters[counter as usize]
    }
}

impl std::ops::IndexMut<Counter> for Info {
    fn index_mut(&mut self, counter: Counter) -> &mut i64 {
        &mut self.counters[counter as usize]
    }
}

/// What the verbs need of a conversation besides its nodes.
pub(crate) trait Chat: Editable {
    fn created_at(&self) -> &Timestamp;

    fn updated_at_mut(&mut self) -> &mut Timestamp;

    fn responses_mut(&mut self) -> &mut i64;

    fn next_node_mut(&mut self) -> &mut i64;
}

impl Chat for Draft<'_> {
    fn created_at(&self) -> &Timestamp {
        &self.info().created_at
    }

    fn updated_at_mut(&mut self) -> &mut Timestamp {
        &mut self.info_mut().updated_at
    }

    fn responses_mut(&mut self) -> &mut i64 {
        &mut self.info_mut()[Counter::Responses]
    }

    fn next_node_mut(&mut self) -> &mut i64 {
        &mut self.info_mut()[Counter::NextNode]
    }
}
