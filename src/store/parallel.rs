//! Spreads work on many conversations over the cores, with only a few of them in memory at a time.

use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::thread;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::Result;

const MOST_THREADS: usize = 4;
/// How many items may be begun and not yet consumed.
const WINDOW: usize = 8;

struct Line<I, U> {
    /// None once they have run out, or the consumer has stopped.
    items: Option<I>,
    begun: usize,
    consumed: usize,
    results: BTreeMap<usize, thread::Result<U>>,
}

/// Gives `consume` the result of `work` on each item, in order and on the calling thread, until it fails.
/// That thread works too whenever it has nothing to consume, so nobody sleeps between items.
pub(super) fn in_order<I: Iterator + Send, U: Send>(
    items: I,
    work: impl Fn(I::Item) -> U + Sync,
    mut consume: impl FnMut(U) -> Result<()>,
) -> Result<()> {
    let few = items.size_hint().1.is_some_and(|most| most < WINDOW);
    let threads =
        if few { 1 } else { thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS) };
    let line = Mutex::new(Line { items: Some(items), begun: 0, consumed: 0, results: BTreeMap::new() });
    let changed = Condvar::new();
    // Works on the next item, or waits for a change if none may be begun.
    let step = |line: &mut MutexGuard<'_, Line<I, U>>| {
        let (number, has_room) = (line.begun, line.begun < line.consumed + WINDOW);
        match line.items.as_mut().filter(|_| has_room).map(Iterator::next) {
            None => return changed.wait(line),
            Some(None) => line.items = None,
            Some(Some(item)) => {
                line.begun += 1;
                let result =
                    MutexGuard::unlocked(line, || panic::catch_unwind(AssertUnwindSafe(|| work(item))));
                line.results.insert(number, result);
            }
        }
        changed.notify_all();
    };
    thread::scope(|scope| {
        for _ in 1..threads {
            scope.spawn(|| {
                let mut line = line.lock();
                while line.items.is_some() {
                    step(&mut line);
                }
            });
        }
        let (mut line, mut outcome) = (line.lock(), Ok(Ok(())));
        while matches!(outcome, Ok(Ok(()))) && (line.items.is_some() || line.consumed < line.begun) {
            let next = line.consumed;
            let Some(result) = line.results.remove(&next) else {
                step(&mut line);
                continue;
            };
            line.consumed += 1;
            changed.notify_all();
            outcome = MutexGuard::unlocked(&mut line, || {
                result.and_then(|result| panic::catch_unwind(AssertUnwindSafe(|| consume(result))))
            });
        }
        line.items = None;
        changed.notify_all();
        drop(line);
        outcome.unwrap_or_else(|payload| panic::resume_unwind(payload))
    })
}
