//! What was decoded lately: skeletons, so that an append need not read the tree that it adds to, and blocks.
//!
//! Neither can be stale, whoever wrote last and whether or not that write was committed. A skeleton is used
//! only if its head is the one in the transaction, and a block goes by the fingerprint in that skeleton.

use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard};

use foldhash::HashMap;

use super::{Head, Skeleton, Slot};
use crate::Result;
use crate::backend::Read;
use crate::codec::Block;

/// The weight at which the newer generation becomes the older, and the older is dropped.
const GENERATION_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(crate) struct Cache {
    skeletons: Recent<Slot, Skeleton>,
    pub(super) blocks: Recent<(Slot, u64), Block>,
}

impl Cache {
    /// The skeleton that this head vouches for.
    pub(super) fn skeleton(&self, tx: &dyn Read, slot: Slot, head: Head) -> Result<Arc<Skeleton>> {
        let caught_up = match self.skeletons.get(&slot) {
            Some(known) if known.head == head => return Ok(known),
            Some(known)
                if known.head.life.generation == head.life.generation
                    && known.head.life.revision < head.life.revision =>
            {
                self.remove(slot);
                Arc::unwrap_or_clone(known).catch_up(tx, slot, head.clone()).ok()
            }
            _ => None,
        };
        let skeleton = Arc::new(caught_up.map_or_else(|| Skeleton::load(tx, slot, head), Ok)?);
        self.insert(slot, Arc::clone(&skeleton));
        Ok(skeleton)
    }

    pub(super) fn insert(&self, slot: Slot, skeleton: Arc<Skeleton>) {
        self.skeletons.insert(slot, skeleton.weight(), skeleton);
    }

    pub(crate) fn remove(&self, slot: Slot) {
        let _freed_outside_the_lock = self.skeletons.lock().and_then(|mut recent| recent.remove(&slot));
    }
}

pub(super) struct Recent<K, V>(Mutex<Generations<K, V>>);

struct Generations<K, V> {
    newer: HashMap<K, (usize, Arc<V>)>,
    older: HashMap<K, (usize, Arc<V>)>,
    newer_weight: usize,
}

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(Mutex::new(Generations {
            newer: HashMap::default(),
            older: HashMap::default(),
            newer_weight: 0,
        }))
    }
}

impl<K: Hash + Eq, V> Recent<K, V> {
    pub(super) fn get(&self, key: &K) -> Option<Arc<V>> {
        let recent = self.lock()?;
        recent.newer.get(key).or_else(|| recent.older.get(key)).map(|(_, value)| Arc::clone(value))
    }

    pub(super) fn insert(&self, key: K, weight: usize, value: Arc<V>) {
        let Some(mut recent) = self.lock() else { return };
        let (replaced, mut dropped) = (recent.remove(&key), HashMap::default());
        if recent.newer_weight > GENERATION_BYTES {
            let newer = std::mem::take(&mut recent.newer);
            (dropped, recent.newer_weight) = (std::mem::replace(&mut recent.older, newer), 0);
        }
        recent.newer_weight += weight;
        recent.newer.insert(key, (weight, value));
        drop((recent, replaced, dropped));
    }

    /// Gives up rather than wait for ever: after a fork, the thread that held the lock may not exist.
    fn lock(&self) -> Option<MutexGuard<'_, Generations<K, V>>> {
        (0..100).find_map(|_| self.0.try_lock().inspect_err(|_| std::thread::yield_now()).ok())
    }
}

impl<K: Hash + Eq, V> Generations<K, V> {
    fn remove(&mut self, key: &K) -> Option<(usize, Arc<V>)> {
        let newer = self.newer.remove(key).inspect(|(weight, _)| self.newer_weight -= weight);
        newer.or_else(|| self.older.remove(key))
    }
}
