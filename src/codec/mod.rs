//! One row to bytes and back. `docs/design.md` describes the bytes. Nothing here does I/O, and nothing
//! here trusts what it decodes.
#![deny(clippy::indexing_slicing)]

mod frame;
pub(crate) mod patch;
pub(crate) mod row;
pub(crate) mod rows;
mod run;
mod shared;
mod spans;
mod template;

pub(crate) use frame::{Effort, Frame};
pub(crate) use run::{NodeText, RunBody, Section};
pub(crate) use shared::{Address, SharedValue};
pub(crate) use template::{Found, Hole, Template};
