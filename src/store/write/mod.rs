//! Writing. Every write of a conversation is a job on its `Target`, and comes to one `Commit`.

mod adopt;
pub(super) mod batch;
pub(super) mod commit;
pub(super) mod conversation;
mod delete;
pub(super) mod optimistic;
mod relocate;
pub(super) mod reply;
mod report;
pub(super) mod save;
pub(super) mod target;
pub(super) mod verbs;
