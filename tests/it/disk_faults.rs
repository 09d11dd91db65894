//! Fails the Nth file operation of each kind of write, for every N.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering};

use turntree::faults::{self, Operation};
use turntree::{AnyRecord, NewExchange, Partition, Store};

use crate::support::*;

pub type Step = (&'static str, fn(&Store) -> turntree::Result<()>);

/// Every kind of write. Each is one commit, and is safe to repeat.
pub const STEPS: [Step; 10] = [
    ("put v1", |store| store.put(&ada(), &v1("old", &["a", "b"]).into()).map(drop)),
    ("put v2", |store| store.put(&ada(), &fixed("new").into()).map(drop)),
    ("append", |store| store.append(&ada(), "new", &picture("look", &Random(1).bytes(90_000))).map(drop)),
    ("convert", |store| {
        store
            .append(&ada(), "old", &NewExchange { messages: vec![widget(&"x".repeat(99))], ..exchange("c") })
            .map(drop)
    }),
    ("import", |store| {
        store.import(&[sample_history()], &plainly()).map(|tally| assert_eq!(tally.failed, 0))
    }),
    ("claim", |store| store.list(&ada()).map(drop)),
    ("report", |store| {
        store.apply_report(&ada(), "told", r#"{"id":"tab.1","add":[{"role":"user"}]}"#).map(drop)
    }),
    ("delete", |store| store.delete(&ada(), "new").map(drop)),
    ("compact", |store| store.compact().map(drop)),
    ("put after compact", |store| store.put(&ada(), &v1("last", &["a"]).into()).map(drop)),
];

fn fixed(id: &str) -> turntree::Record {
    v1(id, &["a"]).upgrade().record
}

/// Where the random choices of the tests of faults start. The soak picks another each time.
pub fn seed() -> u64 {
    rounds("TURNTREE_SEED", 1) as u64
}

/// All that a store holds, apart from the times and ids that differ between runs.
pub fn state(store: &Store) -> Vec<(Partition, String, usize, Vec<turntree::Message>)> {
    let brief = |(partition, record): (Partition, AnyRecord)| {
        let (id, nodes) = (record.header().id.clone(), record.node_count());
        (partition, id, nodes, record.into_v2().transcript())
    };
    let mut all: Vec<_> = contents(store).unwrap().into_iter().map(brief).collect();
    all.sort_by(|a, b| a.1.cmp(&b.1));
    all
}

#[derive(Debug, Clone, Copy)]
enum Fault {
    /// One operation of any kind fails.
    Once,
    /// From then on nothing can be written, until there is room again.
    FullDisk,
}

/// Lets `allowed` operations pass. The count goes below zero once the fault has struck.
fn arm(directory: &Path, fault: Fault, allowed: isize) -> (faults::Watch, Arc<AtomicIsize>) {
    let left = Arc::new(AtomicIsize::new(allowed));
    let count = Arc::clone(&left);
    let hook = move |_: &Path, operation: Operation<'_>| match (fault, operation) {
        (Fault::FullDisk, Operation::Read { .. }) => Ok(()),
        (Fault::FullDisk, _) if count.fetch_sub(1, Ordering::SeqCst) <= 0 => {
            Err(io::ErrorKind::StorageFull.into())
        }
        (Fault::Once, _) if count.fetch_sub(1, Ordering::SeqCst) == 0 => Err(io::Error::other("injected")),
        _ => Ok(()),
    };
    (faults::watch(directory, hook).unwrap(), left)
}

/// Makes commits that leave nothing to see, after which the store's next ones go to its log.
pub fn warm_up(store: &Store) {
    let other = Partition::new("chat", "warm");
    store.replace(&other, &v1("up", &["a"]).into()).unwrap();
    store.delete_partition(&other).unwrap();
}

#[test]
fn after_any_failed_operation_the_store_is_old_or_new_and_saves_again() {
    let (mut injected, mut random) = (0, Random(seed()));
    for (fault, has_log) in [Fault::Once, Fault::FullDisk].into_iter().flat_map(|f| [(f, false), (f, true)]) {
        let clean = Site::file();
        drop(clean.open());
        for (name, step) in STEPS {
            let (start, before) = (std::fs::read(&clean.location).unwrap(), state(&clean.open()));
            step(&clean.open()).unwrap();
            let after = state(&clean.open());
            // The soak tries every operation, and a usual run every few.
            let stride = rounds("TURNTREE_STRIDE", 5);
            for allowed in (random.below(stride) as isize..).step_by(stride) {
                let site = Site::file();
                std::fs::write(&site.location, &start).unwrap();
                let store = site.open();
                if has_log {
                    warm_up(&store);
                }
                let (watch, left) = arm(site.directory(), fault, allowed);
                let acknowledged = step(&store).is_ok();
                // The last operations are those of closing, which must harm nothing either.
                let store = if acknowledged {
                    _ = store.close();
                    None
                } else {
                    Some(store)
                };
                drop(watch);
                if left.load(Ordering::SeqCst) >= 0 {
                    assert!(acknowledged);
                    break;
                }
                injected += 1;
                let store = store.unwrap_or_else(|| site.open());
                let found = state(&store);
                assert!(
                    found == after || (found == before && !acknowledged),
                    "{name}, {fault:?} at {allowed}, {has_log}"
                );
                step(&store)
                    .unwrap_or_else(|error| panic!("{name}, {fault:?} at {allowed}, {has_log}: {error}"));
                drop(store);
                assert!(state(&site.open()) == after, "{name}, {fault:?} at {allowed}, {has_log}");
                assert_sound(&site.open());
            }
        }
    }
    println!("{injected} I/O faults injected into writes");
}

#[test]
fn a_creation_that_fails_anywhere_can_be_repeated() {
    let mut injected = 0;
    for fault in [Fault::Once, Fault::FullDisk] {
        for allowed in 0.. {
            let site = Site::file();
            let (watch, left) = arm(site.directory(), fault, allowed);
            let created = options().open(&site.location).is_ok();
            drop(watch);
            put(&site.open(), &v1("c", &["a"]));
            assert_sound(&site.open());
            assert_eq!(files(site.directory()).len(), 1);
            if left.load(Ordering::SeqCst) >= 0 {
                assert!(created);
                break;
            }
            injected += 1;
        }
    }
    println!("{injected} I/O faults injected into creation");
}
