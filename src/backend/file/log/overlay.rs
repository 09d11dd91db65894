//! The log's rows in memory, in every version, so that each reader sees them as of its own frame.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard};

use foldhash::HashSet;
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Changes, RowKey, Value};
use crate::backend::fork::lock;

/// Rows whose keys agree this far, as those of one conversation do, lie side by side in their table.
const PLACE_LEN: usize = 32;

/// Each version has the sector at which its frame ends. The oldest is first.
type Versions = SmallVec<[(u32, Value); 1]>;

#[derive(Default)]
pub(crate) struct Overlay {
    rows: RwLock<BTreeMap<RowKey, Versions>>,
    /// Their hashes.
    places: Mutex<HashSet<u64>>,
}

fn as_of(versions: &Versions, sector: u32) -> Option<Value> {
    versions.iter().rfind(|(end, _)| *end <= sector).map(|(_, value)| value.clone())
}

impl Overlay {
    fn rows(&self) -> RwLockReadGuard<'_, BTreeMap<RowKey, Versions>> {
        self.rows.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds the frame that ends at `sector`.
    pub(crate) fn add(&self, changes: Changes, sector: u32) {
        let mut rows = self.rows.write().unwrap_or_else(PoisonError::into_inner);
        let mut places = lock(&self.places);
        for (key, value) in changes {
            places.insert(xxh3_64_with_seed(&key.1[..key.1.len().min(PLACE_LEN)], key.0 as u64));
            rows.entry(key).or_default().push((sector, value));
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.rows().len()
    }

    /// In how many places of the tables the rows lie.
    pub(crate) fn places(&self) -> usize {
        lock(&self.places).len()
    }

    /// `None` if no frame before `sector` changed the row.
    pub(crate) fn get(&self, key: &RowKey, sector: u32) -> Option<Value> {
        as_of(self.rows().get(key)?, sector)
    }

    pub(crate) fn range(&self, keys: RangeInclusive<&RowKey>, sector: u32) -> Changes {
        let rows = self.rows();
        let found = rows.range::<RowKey, _>(keys);
        found.filter_map(|(key, versions)| Some((key.clone(), as_of(versions, sector)?))).collect()
    }

    /// The latest version of each row that was changed after `sector`.
    pub(crate) fn since(&self, sector: u32) -> Changes {
        let latest = |(key, versions): (&RowKey, &Versions)| {
            versions.last().filter(|(end, _)| *end > sector).map(|(_, value)| (key.clone(), value.clone()))
        };
        self.rows().iter().filter_map(latest).collect()
    }
}
