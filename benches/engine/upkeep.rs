//! How long an app's reads and saves take while backup, verify and compact run on its store.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use turntree::{Partition, Store, TransferOptions};

use crate::commits::percentile;
use crate::workload::Workload;
use crate::{scratch, timed};

const GIGABYTES: f64 = 2.0;
const LENGTH: usize = 100;
const PER_OWNER: usize = 20;

fn owner(conversation: usize) -> Partition {
    Partition::new("chat", (conversation / PER_OWNER).to_string())
}

/// Returns how many conversations it took. They repeat a few texts, but not within one partition.
fn fill(store: &Store, scratch: &std::path::Path) -> usize {
    let mut workload = Workload::new();
    let records: Vec<_> =
        (0..PER_OWNER).map(|id| workload.record(&id.to_string(), LENGTH).to_json()).collect();
    let line = |n: usize| {
        format!(r#"{{"chat_id":"chat","scope":"{}","record":{}}}"#, n / PER_OWNER, records[n % PER_OWNER])
            + "\n"
    };
    let (path, mut count) = (scratch.join("batch.jsonl"), 0);
    while (store.stats().unwrap().disk_bytes as f64) < GIGABYTES * 1e9 {
        std::fs::write(&path, (count..count + 1000).map(line).collect::<String>()).unwrap();
        count += store.import(&[&path], &TransferOptions::default()).unwrap().added as usize;
    }
    std::fs::remove_file(path).unwrap();
    count
}

pub fn all() {
    let directory = scratch();
    let store = Store::open(directory.path().join("store")).unwrap();
    let conversations = fill(&store, directory.path());
    println!("{conversations} conversations in {} bytes", store.stats().unwrap().disk_bytes);
    let tasks: [(&str, &dyn Fn()); 4] = [
        ("nothing", &|| std::thread::sleep(Duration::from_secs(3))),
        ("backup", &|| store.backup(directory.path().join("backup")).unwrap()),
        ("verify", &|| assert!(store.verify().unwrap().damage.is_empty())),
        ("compact", &|| assert!(store.compact().unwrap().erased)),
    ];
    let mut workload = Workload::new();
    for (name, task) in tasks {
        let (is_done, before) = (AtomicBool::new(false), store.stats().unwrap().disk_bytes);
        // A call every millisecond, each to another conversation.
        let app = |call: &mut dyn FnMut(&Partition, &str) -> Duration| {
            let picks =
                (0..).map(|n| n * 7919 % conversations).take_while(|_| !is_done.load(Ordering::Relaxed));
            let pause = |_: &Duration| std::thread::sleep(Duration::from_millis(1));
            picks.map(|n| call(&owner(n), &(n % PER_OWNER).to_string())).inspect(pause).collect::<Vec<_>>()
        };
        let (took, times) = std::thread::scope(|scope| {
            let saves = scope.spawn(|| {
                app(&mut |owner, id| {
                    let new = workload.exchange();
                    timed(|| _ = store.append(owner, id, &new).unwrap())
                })
            });
            let reads =
                scope.spawn(|| app(&mut |owner, id| timed(|| _ = store.last(owner, id, 10).unwrap())));
            let took = timed(task);
            is_done.store(true, Ordering::Relaxed);
            (took, [saves, reads].map(|thread| thread.join().unwrap()))
        });
        let grown = store.stats().unwrap().disk_bytes as i64 - before as i64;
        println!(
            "beside {name}, {took:.1?}; the store grew by {} bytes a save",
            grown / times[0].len() as i64
        );
        for (what, mut times) in ["saves", "reads"].into_iter().zip(times) {
            let [median, p99, longest] = [0.5, 0.99, 1.0].map(|share| percentile(&mut times, share));
            println!("  {} {what}: median {median:.1?}, p99 {p99:.1?}, longest {longest:.1?}", times.len());
        }
    }
}
