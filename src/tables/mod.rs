//! Conversations as rows.
//!
//! A conversation's content lies in append-only streams, cut into blocks in `exchanges`. Its [`Skeleton`], in
//! `tree`, says which spans of the streams make up each message list and state entry. Its [`Head`], in
//! `conversations`, vouches for both. A [`Draft`] reads these as they are needed and collects edits, and
//! encoding it gives the [`Changes`] that every write comes down to.

mod audit;
mod blocks;
mod cache;
mod changes;
mod draft;
mod edits;
#[cfg(feature = "fuzzing")]
pub(crate) mod forge;
pub(crate) mod head;
mod keys;
pub(crate) mod listing;
mod packing;
pub(crate) mod partitions;
mod past;
mod placing;
mod shared;
mod skeleton;
mod spans;
pub(crate) mod tombstones;
mod tree_rows;
pub(crate) mod usage;

pub(crate) use audit::Audit;
pub(crate) use cache::Cache;
pub(crate) use changes::Changes;
pub(crate) use draft::{Draft, Rules, Source};
pub(crate) use head::Head;
pub(crate) use keys::{PartitionKey, Slot};
pub(crate) use past::Author;
pub(crate) use shared::{Values, fetch as fetch_shared};
use skeleton::Skeleton;

use crate::Result;
use crate::backend::{Key, Read, Table};

/// Reads one row, if it exists.
pub(crate) fn get_one<T>(
    tx: &dyn Read,
    table: Table,
    key: Key,
    mut read: impl FnMut(&[u8], &[u8]) -> Result<T>,
) -> Result<Option<T>> {
    let mut found = None;
    tx.get(table, std::slice::from_ref(&key), &mut |_, row| {
        read(&key, row).map(|value| found = Some(value))
    })?;
    Ok(found)
}
