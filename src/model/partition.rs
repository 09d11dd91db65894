//! Whose conversations these are.

use crate::Text;

/// A chat and its owner: any two strings. Nothing in one partition is visible from another.
///
/// A history directory's names are one-way hashes, so history can be imported before its owner's name
/// is known. Such a partition goes by its directory names until someone asks for it by its true ones.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition {
    chat_id: Text,
    scope: Text,
    named: bool,
}

impl Partition {
    /// `chat_id` names the chat within its app, and `scope` the user.
    pub fn new(chat_id: impl Into<Text>, scope: impl Into<Text>) -> Self {
        Self { chat_id: chat_id.into(), scope: scope.into(), named: true }
    }

    /// The partition that is known only by these two directory names.
    pub fn unnamed(chat_directory: impl Into<Text>, scope_directory: impl Into<Text>) -> Self {
        Self { named: false, ..Self::new(chat_directory, scope_directory) }
    }

    /// The chat's id, or for an unnamed partition its directory's name.
    pub fn chat_id(&self) -> &Text {
        &self.chat_id
    }

    /// The owner, or for an unnamed partition the directory's name.
    pub fn scope(&self) -> &Text {
        &self.scope
    }

    /// Whether the two strings are the true ones.
    pub fn is_named(&self) -> bool {
        self.named
    }
}

impl<A: Into<Text>, B: Into<Text>> From<(A, B)> for Partition {
    fn from((chat_id, scope): (A, B)) -> Self {
        Self::new(chat_id, scope)
    }
}
