//! The latest capture of each conversation that was saved lately, within a budget of memory.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex};

use foldhash::HashMap;
use pyo3::prelude::*;
use turntree::Partition;

use crate::capture::Capture;
use crate::pool::lock;

const BUDGET_BYTES: usize = 128 << 20;
/// One capture may exceed the budget, on its own: a very long conversation gains the most from being kept.
const LARGEST_BYTES: usize = 1 << 30;

type Key = (Partition, String);

/// It is locked only under the GIL, and never while Python code runs. So nobody waits for the lock, and a
/// `fork` cannot copy it in its locked state.
static CAPTURES: LazyLock<Mutex<Captures>> = LazyLock::new(Mutex::default);

#[derive(Default)]
struct Captures {
    by_key: HashMap<Key, Entry>,
    by_age: BTreeMap<u64, Key>,
    clock: u64,
    bytes: usize,
}

struct Entry {
    capture: Py<Capture>,
    saved_at: u64,
    bytes: usize,
}

pub fn get(py: Python<'_>, partition: &Partition, id: &str) -> Option<Py<Capture>> {
    let key = (partition.clone(), id.to_owned());
    lock(&CAPTURES).by_key.get(&key).map(|entry| entry.capture.clone_ref(py))
}

pub fn keep(partition: &Partition, capture: &Bound<'_, Capture>) {
    let key = (partition.clone(), capture.get().id().to_owned());
    // Declared before the lock, so dropped after it: freeing an object can run Python code.
    let mut dropped = Vec::new();
    let mut captures = lock(&CAPTURES);
    dropped.push(captures.remove(&key));
    let Some(bytes) = capture.get().reusable_bytes().filter(|&bytes| bytes <= LARGEST_BYTES) else { return };
    while captures.bytes + bytes > BUDGET_BYTES
        && let Some((_, oldest)) = captures.by_age.pop_first()
    {
        dropped.push(captures.remove(&oldest));
    }
    captures.clock += 1;
    captures.bytes += bytes;
    let saved_at = captures.clock;
    captures.by_age.insert(saved_at, key.clone());
    captures.by_key.insert(key, Entry { capture: capture.clone().unbind(), saved_at, bytes });
}

pub fn forget(_attached: Python<'_>, partition: &Partition, id: &str) {
    let _dropped = lock(&CAPTURES).remove(&(partition.clone(), id.to_owned()));
}

pub fn clear(_attached: Python<'_>) {
    let _dropped = std::mem::take(&mut *lock(&CAPTURES));
}

impl Captures {
    fn remove(&mut self, key: &Key) -> Option<Entry> {
        let entry = self.by_key.remove(key)?;
        self.by_age.remove(&entry.saved_at);
        self.bytes -= entry.bytes;
        Some(entry)
    }
}
