//! Looking after a whole store.

pub(super) mod prune;
pub(super) mod stats;
pub(super) mod verify;
