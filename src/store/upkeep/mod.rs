//! Looking after a whole store.

mod leftovers;
pub(super) mod prune;
pub(super) mod stats;
pub(super) mod verify;
