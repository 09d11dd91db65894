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
        if mode == Mode::Snapshot {
            self.0.truncate(1);
        }
        if self.0.len() > 1 && !turns.is_empty() {
            self.0.push(',');
        }
        self.0.push_str(turns);
    }

    pub(crate) fn apply_content<C: NodeContent>(&mut self, content: &Content<C>) {
        if let (Some(mode), Some(turns)) = (content.summary().marks.turns, content.turns()) {
            self.apply(mode, turns.inside());
        }
    }

    pub(crate) fn finish(mut self) -> Json {
        self.0.push(']');
        Json::trusted(self.0)
    }
}
