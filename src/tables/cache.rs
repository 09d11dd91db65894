//! Recently used skeletons, so that an append need not read the tree that it adds to.
//!
//! A skeleton is used only if its head is the one in the transaction, so it is never stale, whoever wrote
//! last and whether or not that write was committed.

use std::sync::{Arc, Mutex, MutexGuard};

use foldhash::HashMap;

use super::{Skeleton, Slot};
use crate::Result;
use crate::backend::Read;

/// The weight at which the newer generation becomes the older, and the older is dropped.
const GENERATION_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(crate) struct Cache(Mutex<Generations>);

#[derive(Default)]
struct Generations {
    newer: HashMap<Slot, Arc<Skeleton>>,
    older: HashMap<Slot, Arc<Skeleton>>,
    newer_weight: usize,
}

impl Cache {
    /// The skeleton that this head vouches for.
    pub(super) fn load(&self, tx: &dyn Read, slot: Slot, head: &[u8]) -> Result<Arc<Skeleton>> {
        let known =
            self.lock().and_then(|cache| cache.newer.get(&slot).or_else(|| cache.older.get(&slot)).cloned());
        if let Some(known) = known.filter(|known| known.head == head) {
            return Ok(known);
        }
        let skeleton = Arc::new(Skeleton::load(tx, slot, head)?);
        self.insert(slot, Arc::clone(&skeleton));
        Ok(skeleton)
    }

    pub(super) fn insert(&self, slot: Slot, skeleton: Arc<Skeleton>) {
        let Some(mut cache) = self.lock() else { return };
        let replaced = cache.remove(slot);
        let mut dropped = HashMap::default();
        if cache.newer_weight > GENERATION_BYTES {
            let newer = std::mem::take(&mut cache.newer);
            (dropped, cache.newer_weight) = (std::mem::replace(&mut cache.older, newer), 0);
        }
        cache.newer_weight += skeleton.weight();
        cache.newer.insert(slot, skeleton);
        drop((cache, replaced, dropped));
    }

    pub(crate) fn remove(&self, slot: Slot) {
        let _freed_outside_the_lock = self.lock().and_then(|mut cache| cache.remove(slot));
    }

    /// Gives up rather than wait for ever: after a fork, the thread that held the lock may not exist.
    fn lock(&self) -> Option<MutexGuard<'_, Generations>> {
        (0..100).find_map(|_| self.0.try_lock().inspect_err(|_| std::thread::yield_now()).ok())
    }
}

impl Generations {
    fn remove(&mut self, slot: Slot) -> Option<Arc<Skeleton>> {
        let newer = self.newer.remove(&slot).inspect(|skeleton| self.newer_weight -= skeleton.weight());
        newer.or_else(|| self.older.remove(&slot))
    }
}
