//! Spreads work on many conversations over the cores, with only a few of them in memory at a time.

use std::sync::mpsc::sync_channel;
use std::thread;

use crate::Result;

const MOST_WORKERS: usize = 4;
/// How far a worker may get ahead of the consumer.
const AHEAD: usize = 2;

/// Gives `consume` the result of `work` on each item, in order and on the calling thread, until it fails.
pub(super) fn in_order<T: Send, U: Send>(
    items: impl Iterator<Item = T> + Send,
    work: impl Fn(T) -> U + Sync,
    mut consume: impl FnMut(U) -> Result<()>,
) -> Result<()> {
    let few = items.size_hint().1.is_some_and(|most| most < 8);
    let workers =
        if few { 1 } else { thread::available_parallelism().map_or(1, usize::from).min(MOST_WORKERS) };
    if workers == 1 {
        return items.map(work).try_for_each(consume);
    }
    thread::scope(|scope| {
        let (mut inboxes, mut outboxes) = (Vec::new(), Vec::new());
        for _ in 0..workers {
            let ((inbox, given), (done, outbox)) = (sync_channel::<T>(AHEAD), sync_channel(AHEAD));
            let work = &work;
            scope.spawn(move || given.into_iter().try_for_each(|item| done.send(work(item)).ok()));
            inboxes.push(inbox);
            outboxes.push(outbox);
        }
        scope.spawn(move || {
            items.zip(inboxes.iter().cycle()).try_for_each(|(item, inbox)| inbox.send(item).ok())
        });
        outboxes.iter().cycle().map_while(|outbox| outbox.recv().ok()).try_for_each(&mut consume)
    })
}
