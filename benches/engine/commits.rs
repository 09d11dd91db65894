//! Synced appends, from one thread, from many and from many processes. Checkpoints count, and the
//! contenders take turns at going first.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Barrier, Mutex};
use std::time::Duration;

use turntree::{NewExchange, Store};

use crate::peers::{BareSync, Sqlite};
use crate::workload::Workload;
use crate::{ada, scratch, timed};

pub const ALL: [(&str, fn()); 4] = [
    ("commits/one thread", one_thread),
    ("commits/threads", threads),
    ("commits/processes", processes),
    ("commits/disk", disk),
];

const THREADS: usize = 32;
const PROCESSES: usize = 8;
const ROUNDS: usize = 6;
/// How many exchanges each thread, and each process, appends in a round.
const PER_THREAD: usize = 64;
const PER_PROCESS: usize = 400;

fn mean(times: &[Duration]) -> Duration {
    times.iter().sum::<Duration>() / times.len() as u32
}

pub fn percentile(times: &mut [Duration], share: f64) -> Duration {
    times.sort();
    times[((times.len() - 1) as f64 * share) as usize]
}

fn exchanges(workload: &mut Workload, count: usize) -> Vec<NewExchange> {
    (0..count).map(|_| workload.exchange()).collect()
}

/// Back to back into a new store, in conversations of 100; then one at a time, after idleness.
fn one_thread() {
    let (directory, mut workload) = (scratch(), Workload::new());
    let store = Store::open(directory.path().join("store")).unwrap();
    let mut sqlite = Sqlite::open(&directory.path().join("sqlite"));
    let mut bare = BareSync::open(&directory.path().join("bare"));
    type Append<'a> = &'a mut dyn FnMut(&str, &NewExchange);
    let contenders: [Append<'_>; 3] = [
        &mut |id, new| _ = store.append(&ada(), id, new).unwrap(),
        &mut |id, new| sqlite.append(id, new, false),
        &mut |_, new| bare.append(new),
    ];
    for (name, rounds, length, idle) in [("back to back", 60, 100, 0), ("after 20 ms idle", 6, 16, 20)] {
        let mut times = [const { Vec::new() }; 3];
        for round in 0..rounds {
            let (id, work) = (format!("{name} {round}"), exchanges(&mut workload, length));
            store.create(&ada(), &id, "Tides").unwrap();
            for at in (round..round + 3).map(|turn| turn % 3) {
                for new in &work {
                    std::thread::sleep(Duration::from_millis(idle));
                    times[at].push(timed(|| contenders[at](&id, new)));
                }
            }
        }
        let [ours, sqlite, bare] = times.each_ref().map(|times| mean(times));
        let medians = times.each_mut().map(|times| percentile(times, 0.5));
        println!(
            "one append, {name}: mean {ours:.1?}, {:.2} of SQLite's {sqlite:.1?}, {:.2} of a bare sync's {bare:.1?}; \
             medians {medians:.1?}",
            ours.div_duration_f64(sqlite),
            ours.div_duration_f64(bare),
        );
    }
}

/// Each thread appends to a conversation of its own.
fn threads() {
    let (directory, mut workload) = (scratch(), Workload::new());
    let store = Store::open(directory.path().join("store")).unwrap();
    (0..THREADS).for_each(|thread| store.create(&ada(), &thread.to_string(), "Tides").unwrap());
    // One connection behind a lock is far quicker than one for each thread, whose waits are sleeps.
    let sqlite = Mutex::new(Sqlite::open(&directory.path().join("sqlite")));
    type Append<'a> = &'a (dyn Fn(&str, &NewExchange) + Sync);
    let contenders: [Append<'_>; 2] = [&|id, new| _ = store.append(&ada(), id, new).unwrap(), &|id, new| {
        sqlite.lock().unwrap().append(id, new, false);
    }];
    let mut totals = [Duration::ZERO; 2];
    for round in 0..ROUNDS {
        let work: Vec<_> = (0..THREADS).map(|_| exchanges(&mut workload, PER_THREAD)).collect();
        for at in [round % 2, 1 - round % 2] {
            let line = Barrier::new(THREADS + 1);
            std::thread::scope(|scope| {
                for (thread, work) in work.iter().enumerate() {
                    let (line, id) = (&line, thread.to_string());
                    scope.spawn(move || {
                        line.wait();
                        work.iter().for_each(|new| contenders[at](&id, new));
                        line.wait();
                    });
                }
                totals[at] += timed(|| (0..2).for_each(|_| _ = line.wait()));
            });
        }
    }
    let [ours, theirs] = totals.map(|total| total / (ROUNDS * THREADS * PER_THREAD) as u32);
    println!(
        "{THREADS} threads: an append every {ours:.1?}, SQLite {theirs:.1?} = {:.2}x",
        theirs.div_duration_f64(ours)
    );
}

const WORKER: &str = "TURNTREE_BENCH_WORKER";

/// As a child of [`processes`]: for each contender named on the input, appends and prints how long each took.
pub fn run_as_worker() -> bool {
    let Ok(id) = std::env::var(WORKER) else { return false };
    let (store, mut sqlite) = (Store::open("store").unwrap(), Sqlite::open(Path::new("sqlite")));
    let mut work = exchanges(&mut Workload::new(), ROUNDS * PER_PROCESS);
    store.create(&ada(), &id, "Tides").unwrap();
    work.rotate_left(id.parse::<usize>().unwrap() * PER_PROCESS / 2);
    println!();
    for (turn, contender) in std::io::stdin().lines().map(Result::unwrap).enumerate() {
        let append = |new| match contender.as_str() {
            "0" => timed(|| _ = store.append(&ada(), &id, new).unwrap()),
            _ => timed(|| sqlite.append(&id, new, false)),
        };
        let times = work[turn / 2 * PER_PROCESS..][..PER_PROCESS].iter().map(append);
        println!("{}", times.map(|time| time.as_nanos().to_string()).collect::<Vec<_>>().join(" "));
    }
    true
}

fn processes() {
    let directory = scratch();
    drop((
        Store::open(directory.path().join("store")).unwrap(),
        Sqlite::open(&directory.path().join("sqlite")),
    ));
    let start = |id: usize| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.env(WORKER, id.to_string()).current_dir(directory.path());
        let mut worker = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(worker.stdout.take().unwrap()).lines().map(Result::unwrap);
        lines.next().unwrap();
        (worker, lines)
    };
    let mut workers: Vec<_> = (0..PROCESSES).map(start).collect();
    let (mut totals, mut times) = ([Duration::ZERO; 2], [const { Vec::new() }; 2]);
    for at in (0..ROUNDS).flat_map(|round| [round % 2, 1 - round % 2]) {
        let mut answers = Vec::new();
        totals[at] += timed(|| {
            workers.iter().for_each(|(worker, _)| writeln!(worker.stdin.as_ref().unwrap(), "{at}").unwrap());
            answers.extend(workers.iter_mut().map(|(_, lines)| lines.next().unwrap()));
        });
        let each = answers.iter().flat_map(|line| line.split(' '));
        times[at].extend(each.map(|nanos| Duration::from_nanos(nanos.parse().unwrap())));
    }
    workers.into_iter().for_each(|(mut worker, _)| assert!(worker.wait().unwrap().success()));
    let [ours, theirs] = totals.map(|total| total / times[0].len() as u32);
    println!(
        "{PROCESSES} processes: an append every {ours:.1?}, SQLite {theirs:.1?} = {:.2}x",
        theirs.div_duration_f64(ours)
    );
    for (name, share) in [("median", 0.5), ("p99", 0.99), ("p99.9", 0.999), ("longest", 1.0)] {
        let [ours, theirs] = times.each_mut().map(|times| percentile(times, share));
        println!("  {name} {ours:.1?}, SQLite {theirs:.1?}");
    }
}

fn disk() {
    let (directory, mut workload) = (scratch(), Workload::new());
    let path = directory.path().join("store");
    let store = Store::open(&path).unwrap();
    store.create(&ada(), "c", "Tides").unwrap();
    exchanges(&mut workload, 1050).iter().for_each(|new| _ = store.append(&ada(), "c", new).unwrap());
    let size = |store: &Store| store.stats().unwrap().disk_bytes;
    let open = size(&store);
    store.close().unwrap();
    let store = Store::open(&path).unwrap();
    let closed = size(&store);
    let compacted = store.compact().unwrap().bytes_after;
    println!(
        "disk for 1,000 exchanges and 50 edits: {open} bytes while open, {closed} closed, {compacted} compacted"
    );
}
