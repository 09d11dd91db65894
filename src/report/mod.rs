//! Transcript reports whose size does not grow with the conversation. `docs/reports.md` has the wire format.
//! Nothing here does I/O.

mod apply;
mod marks;
mod reporter;
mod wire;

pub(crate) use apply::{Placed, apply, title};
pub(crate) use marks::restore;
pub use reporter::Reporter;
pub(crate) use wire::{Report, acknowledgement};
