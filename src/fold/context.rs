//! A list of turns while it is being folded.

use crate::{Content, Json, Mode, NodeContent};

/// The text of a list of turns, without its closing bracket.
pub(crate) struct Context(String);

impl Default for Context {
    fn default() -> Self {
        Self("[".to_owned())
    }
}

impl Context {
    /// The turns so far, separated by commas.
    pub(crate) fn inside(&self) -> &str {
        self.0.get(1..).unwrap_or_default()
    }

    pub(crate) fn reserve(&mut self, bytes: usize) {
        self.0.reserve(bytes + 1);
    }

    /// Applies an entry, given as turns separated by commas.
    #[inline]
    pub(crate) fn apply(&mut self, mode: Mode, turns: &str) {
        if mode == Mode::Snapshot || !turns.is_empty() {
            self.open(mode).push_str(turns);
        }
    }

    /// Starts an entry whose turns the caller appends. A delta must have at least one.
    #[inline]
    pub(crate) fn open(&mut self, mode: Mode) -> &mut String {
        if mode == Mode::Snapshot {
            self.0.truncate(1);
        } else if self.0.len() > 1 {
            self.0.push(',');
        }
        &mut self.0
    }

    /// Keeps the first `bytes` of the turns, if there are that many, for the caller to append to.
    pub(crate) fn keep(&mut self, bytes: usize) -> Option<&mut String> {
        self.inside().get(..bytes)?;
        self.0.truncate(1 + bytes);
        Some(&mut self.0)
    }

    pub(crate) fn apply_content<C: NodeContent>(&mut self, content: &Content<C>) {
        if let Some(turns) = content.turns() {
            let entry = content.as_exchange().and_then(|exchange| exchange.entry(super::TURNS));
            self.apply(entry.map_or(Mode::Delta, |entry| entry.mode), turns.inside());
        }
    }

    pub(crate) fn finish(mut self) -> Json {
        self.0.push(']');
        Json::trusted(self.0)
    }
}
