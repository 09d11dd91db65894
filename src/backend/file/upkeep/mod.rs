//! Work on the whole file. Each function has a handle of its own, and so counts as one more process.

mod check;
mod compact;
mod migrate;

pub(super) use self::check::check;
pub(super) use self::compact::compact;
pub(super) use self::migrate::migrate;
