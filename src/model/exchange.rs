//! What one node of the tree holds.

use crate::json::Members;
use crate::{Checkpoint, Error, Json, Message, Result, StateEntry, Status, Text, Timestamp};

/// A user's input, the response to it, and the state that it left.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Exchange {
    /// When the exchange was opened.
    pub created_at: Timestamp,
    /// How the response ended.
    pub status: Status,
    /// What the user sent. The root, and output that nobody asked for, have none.
    pub input: Option<Message>,
    /// What was displayed after the input.
    pub messages: Vec<Message>,
    /// State entries by key, in order.
    pub state: Vec<(Text, StateEntry)>,
    /// `{"message": ...}`, with status `error`.
    pub error: Option<Json>,
    /// As stored; see [`NodeRef::checkpoint`](crate::NodeRef::checkpoint) for the one in effect.
    pub checkpoint: Option<Checkpoint>,
    /// Whether this is an edit that was never sent to the model.
    pub not_sent: Option<bool>,
    /// Keys of the writer's own.
    pub extra: Members,
}

/// How far an exchange's response has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Progress {
    pub(crate) status: Status,
    pub(crate) checkpoint: Option<Checkpoint>,
    pub(crate) not_sent: Option<bool>,
}

impl Progress {
    pub(crate) fn to_byte(self) -> u8 {
        let checkpoint = self.checkpoint.map_or(0, |checkpoint| 1 + checkpoint as u8);
        self.status as u8 | checkpoint << 2 | self.not_sent.map_or(0, |flag| 1 + u8::from(flag)) << 4
    }

    pub(crate) fn from_byte(byte: u8) -> Self {
        use Checkpoint::{Candidate, Invalid, Valid};
        let field = |shift: u8| usize::from(byte >> shift & 3);
        Self {
            status: [Status::Pending, Status::Ok, Status::Error, Status::Cancelled][field(0)],
            checkpoint: [None, Some(Candidate), Some(Valid), Some(Invalid)][field(2)],
            not_sent: [None, Some(false), Some(true), None][field(4)],
        }
    }

    /// The stored checkpoint, or the one that the status implies.
    pub(crate) fn checkpoint_in_effect(self, is_blank_root: bool) -> Checkpoint {
        let settled = self.status != Status::Pending || is_blank_root;
        self.checkpoint.unwrap_or(if settled { Checkpoint::Valid } else { Checkpoint::Candidate })
    }
}

impl Exchange {
    /// An exchange with no messages, state or checkpoint.
    pub fn new(created_at: Timestamp, status: Status, input: Option<Message>) -> Self {
        Self {
            created_at,
            status,
            input,
            messages: Vec::new(),
            state: Vec::new(),
            error: None,
            checkpoint: None,
            not_sent: None,
            extra: Vec::new(),
        }
    }

    /// The node's own entry under `key`.
    pub fn entry(&self, key: &str) -> Option<&StateEntry> {
        self.state.iter().find(|(own, _)| own == key).map(|(_, entry)| entry)
    }

    /// Sets the node's own entry under `key`, or removes it.
    pub fn set_entry(&mut self, key: &str, entry: Option<StateEntry>) {
        self.set_state(&key.into(), entry);
    }

    pub(crate) fn set_state(&mut self, key: &Text, entry: Option<StateEntry>) {
        match (self.state.iter_mut().find(|(own, _)| own == key), entry) {
            (Some((_, old)), Some(entry)) => *old = entry,
            (None, Some(entry)) => self.state.push((key.clone(), entry)),
            (_, None) => self.state.retain(|(own, _)| own != key),
        }
    }

    /// What the exchange displays: its input, if any, and then its messages.
    pub fn displayed(&self) -> impl Iterator<Item = &Message> {
        self.input.iter().chain(&self.messages)
    }

    pub(crate) fn progress(&self) -> Progress {
        Progress { status: self.status, checkpoint: self.checkpoint, not_sent: self.not_sent }
    }

    pub(crate) fn set_progress(&mut self, progress: Progress) {
        Progress { status: self.status, checkpoint: self.checkpoint, not_sent: self.not_sent } = progress;
    }

    /// The fields that few exchanges have, as `[time's unusual spelling, error, extra]`. None if it has none.
    pub(crate) fn details(&self) -> Option<Json> {
        let spelling = self.created_at.unusual_spelling();
        (spelling.is_some() || self.error.is_some() || !self.extra.is_empty()).then(|| {
            let error = self.error.clone().unwrap_or_else(Json::null);
            Json::array([
                spelling.map_or_else(Json::null, Json::from),
                error,
                Json::object(self.extra.iter().cloned()),
            ])
        })
    }

    pub(crate) fn set_details(&mut self, details: &Json) -> Result<()> {
        let [spelling, error, extra] = <[Json; 3]>::try_from(details.elements().collect::<Vec<_>>())
            .map_err(|_| Error::corrupt("an exchange's details are unreadable"))?;
        if let Some(spelling) = spelling.as_escaped() {
            self.created_at = Timestamp::from_row(spelling.raw(), self.created_at.micros());
        }
        self.error = Some(error).filter(|error| !error.is_null());
        self.extra = extra.members().map(|(key, value)| (key.into(), value)).collect();
        Ok(())
    }
}
