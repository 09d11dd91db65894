//! The latest snapshot of each conversation that was saved lately, within a budget of memory.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex};

use foldhash::HashMap;
use pyo3::prelude::*;
use turntree::Partition;

use crate::lock;
use crate::snapshot::Snapshot;

const BUDGET_BYTES: usize = 128 << 20;
/// One snapshot may exceed the budget, on its own: a very long conversation gains the most from being kept.
const LARGEST_BYTES: usize = 1 << 30;

type Key = (Partition, String);

/// It is locked only under the GIL, and never while Python code runs. So nobody waits for the lock, and a
/// `fork` cannot copy it in its locked state.
static SNAPSHOTS: LazyLock<Mutex<Snapshots>> = LazyLock::new(Mutex::default);

#[derive(Default)]
struct Snapshots {
    by_key: HashMap<Key, Entry>,
    by_age: BTreeMap<u64, Key>,
    clock: u64,
    bytes: usize,
}

struct Entry {
    snapshot: Py<Snapshot>,
    saved_at: u64,
    bytes: usize,
}

pub fn get(py: Python<'_>, partition: &Partition, id: &str) -> Option<Py<Snapshot>> {
    let key = (partition.clone(), id.to_owned());
    lock(&SNAPSHOTS).by_key.get(&key).map(|entry| entry.snapshot.clone_ref(py))
}

pub fn keep(partition: &Partition, snapshot: &Bound<'_, Snapshot>) {
    let key = (partition.clone(), snapshot.get().id().to_owned());
    // Declared before the lock, so dropped after it: freeing an object can run Python code.
    let mut dropped = Vec::new();
    let mut snapshots = lock(&SNAPSHOTS);
    dropped.push(snapshots.remove(&key));
    let Some(bytes) = snapshot.get().reusable_bytes().filter(|&bytes| bytes <= LARGEST_BYTES) else { return };
    while snapshots.bytes + bytes > BUDGET_BYTES
        && let Some((_, oldest)) = snapshots.by_age.pop_first()
    {
        dropped.push(snapshots.remove(&oldest));
    }
    snapshots.clock += 1;
    snapshots.bytes += bytes;
    let saved_at = snapshots.clock;
    snapshots.by_age.insert(saved_at, key.clone());
    snapshots.by_key.insert(key, Entry { snapshot: snapshot.clone().unbind(), saved_at, bytes });
}

pub fn forget(_attached: Python<'_>, partition: &Partition, id: &str) {
    let _dropped = lock(&SNAPSHOTS).remove(&(partition.clone(), id.to_owned()));
}

pub fn clear(_attached: Python<'_>) {
    let _dropped = std::mem::take(&mut *lock(&SNAPSHOTS));
}

impl Snapshots {
    fn remove(&mut self, key: &Key) -> Option<Entry> {
        let entry = self.by_key.remove(key)?;
        self.by_age.remove(&entry.saved_at);
        self.bytes -= entry.bytes;
        Some(entry)
    }
}
