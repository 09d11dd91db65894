//! One row to bytes and back. `docs/design.md` describes the bytes. Nothing here does I/O, and nothing
//! here trusts what it decodes.
#![deny(clippy::indexing_slicing)]

mod block;
pub(crate) mod bulky;
pub(crate) mod diff;
pub(crate) mod format_1;
mod frame;
pub(crate) mod row;
pub(crate) mod rows;
mod shared;

pub(crate) use block::{Block, Piece, Stream};
pub(crate) use frame::{Effort, Frame};
pub(crate) use shared::{Address, SharedValue};
