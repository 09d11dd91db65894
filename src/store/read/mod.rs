//! Reading: one conversation, lists of them, and search.

pub(super) mod conversation;
mod find;
pub(super) mod inventory;
pub(super) mod list;
pub(super) mod search;
pub(super) mod select;

pub(super) use conversation::original;
