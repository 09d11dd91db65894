//! Conversations as rows.
//!
//! A conversation is a head in `conversations`, a [`Skeleton`] in `tree`, and runs of content in
//! `exchanges`. A [`Draft`] reads them as they are needed and collects edits; encoding it gives the
//! [`Changes`] that every write comes down to.

mod about;
mod audit;
mod cache;
mod changes;
mod deletions;
mod draft;
mod encode;
#[cfg(feature = "fuzzing")]
mod forge;
pub(crate) mod head;
mod keys;
pub(crate) mod partitions;
mod shared;
mod skeleton;
mod stored;
pub(crate) mod tombstones;
pub(crate) mod usage;

pub(crate) use audit::Audit;
pub(crate) use cache::Cache;
pub(crate) use changes::Changes;
pub(crate) use deletions::Deletions;
pub(crate) use draft::{AnyDraft, Draft};
#[cfg(feature = "fuzzing")]
pub(crate) use forge::forge;
pub(crate) use keys::{PartitionKey, Slot};
pub(crate) use skeleton::Skeleton;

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
