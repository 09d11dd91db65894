//! `cargo bench`: turntree with its default settings, beside SQLite and a bare sync.
//!
//! `cargo bench -- upkeep` measures what backup, verify and compact do to an app, on a store of 2 GB.

mod commits;
mod operations;
mod peers;
mod upkeep;
mod workload;

use std::path::Path;
use std::time::{Duration, Instant};

use criterion::Criterion;
use peers::Sqlite;
use turntree::{Json, NewExchange, Partition, Reporter, Store};
use workload::Workload;

/// The conversation is started again after so many appends, so that its length stays about as named.
const WINDOW: usize = 16;

/// Each is the time of the first benchmark over that of the second.
const RATIOS: [[&str; 2]; 5] = [
    ["append/at 10000", "append/at 10"],
    ["turns/SQLite 100", "turns/turntree 100"],
    ["turns/SQLite 1000", "turns/turntree 1000"],
    ["turns/SQLite 100 opened", "turns/turntree 100 opened"],
    ["turns/SQLite 1000 opened", "turns/turntree 1000 opened"],
];

fn ada() -> Partition {
    Partition::new("chat", "ada")
}

/// On the disk that holds the build, since the temporary directory may be in memory.
fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// The bytes that this process has handed to the kernel, where that says.
fn bytes_written() -> u64 {
    let counters = std::fs::read_to_string("/proc/self/io").unwrap_or_default();
    counters.lines().find_map(|line| line.strip_prefix("wchar: ")?.parse().ok()).unwrap_or(0)
}

fn append(criterion: &mut Criterion) {
    let (mut group, directory) = (criterion.benchmark_group("append"), scratch());
    for length in [10, 10_000] {
        let (store, mut workload) =
            (Store::open(directory.path().join(length.to_string())).unwrap(), Workload::new());
        // Both stores hold the long conversation, so that only the length of the one appended to differs.
        store.put(&ada(), &Workload::new().record("c0", 10_000).into()).unwrap();
        let (mut count, mut written, mut id) = (0, 0, "c0".to_owned());
        let mut once = |_| {
            if length == 10 && count % WINDOW == 0 {
                id = format!("c{}", count + 1);
                store.put(&ada(), &workload.record(&id, 2).into()).unwrap();
            }
            let (exchange, before) = (workload.exchange(), bytes_written());
            let time = timed(|| _ = store.append(&ada(), &id, &exchange).unwrap());
            (count, written) = (count + 1, written + bytes_written() - before);
            time
        };
        group.bench_function(format!("at {length}"), |bencher| {
            bencher.iter_custom(|runs| (0..runs).map(&mut once).sum())
        });
        println!("an append at {length} writes {} bytes\n", written / count.max(1) as u64);
    }
}

fn turns(criterion: &mut Criterion) {
    let (mut group, directory) = (criterion.benchmark_group("turns"), scratch());
    let (store, mut sqlite) = (
        Store::open(directory.path().join("store")).unwrap(),
        Sqlite::open(&directory.path().join("sqlite")),
    );
    let mut workload = Workload::new();
    for length in [100, 1000] {
        let id = length.to_string();
        store.create(&ada(), &id, "Tides").unwrap();
        let mut parent = None;
        for number in 1..=length {
            for abandoned in [true, false].into_iter().skip(usize::from(number % 20 != 0)) {
                let exchange = NewExchange { parent: parent.clone(), ..workload.exchange() };
                sqlite.append(&id, &exchange, abandoned);
                parent =
                    Some(store.append(&ada(), &id, &exchange).unwrap()).filter(|_| !abandoned).or(parent);
            }
        }
        assert!(store.turns(&ada(), &id, None).unwrap().as_str() == sqlite.turns(&id));
        group.bench_function(format!("turntree {length}"), |bencher| {
            bencher.iter(|| store.turns(&ada(), &id, None).unwrap())
        });
        group.bench_function(format!("SQLite {length}"), |bencher| bencher.iter(|| sqlite.turns(&id)));
    }
    // Neither has anything in memory, though the system has the files.
    drop((store, sqlite));
    let (ours, theirs) = (directory.path().join("store"), directory.path().join("sqlite"));
    for id in ["100", "1000"] {
        group.bench_function(format!("turntree {id} opened"), |bencher| {
            bencher.iter(|| Store::open(&ours).unwrap().turns(&ada(), id, None).unwrap())
        });
        group.bench_function(format!("SQLite {id} opened"), |bencher| {
            bencher.iter(|| Sqlite::open(&theirs).turns(id))
        });
    }
}

fn report(criterion: &mut Criterion) {
    let (mut group, directory) = (criterion.benchmark_group("report"), scratch());
    let mut both = [10, 1000].map(|length| {
        let (store, mut workload) =
            (Store::open(directory.path().join(length.to_string())).unwrap(), Workload::new());
        store.put(&ada(), &Workload::new().record("c0", 1000).into()).unwrap();
        let (mut id, mut count, mut reporter, mut shown) = ("c0".to_owned(), 0, Reporter::new(), Vec::new());
        move || {
            if length == 10 && count % WINDOW == 0 {
                id = format!("c{}", count + 1);
                store.put(&ada(), &workload.record(&id, 2).into()).unwrap();
            }
            // The reporter is shown only the end of the transcript, which gives the same kind of report. Hashing
            // all of it is a browser's work, and here would empty the processor's caches before each timing.
            if count == 0 || (length == 10 && count % WINDOW == 0) {
                let restored = Json::parse(&store.restore(&ada(), &id).unwrap()).unwrap();
                let end = restored.members().map(|(key, list)| (key, Json::array(list.elements().last())));
                shown = reporter.resume(Json::object(end).as_str()).unwrap();
            }
            let exchange = workload.exchange();
            shown.extend(exchange.input.into_iter().chain(exchange.messages));
            let (report, mut answer) = (reporter.report(&shown).unwrap(), String::new());
            let time = timed(|| answer = store.apply_report(&ada(), &id, &report).unwrap());
            let last = Json::parse(&answer).unwrap().get("marks").unwrap().elements().last();
            shown = reporter
                .resume(
                    Json::object([("messages", Json::array(shown.last())), ("marks", Json::array(last))])
                        .as_str(),
                )
                .unwrap();
            count += 1;
            time
        }
    });
    // The two take turns, since the difference between them is smaller than a disk's drift.
    let mut times = [Vec::new(), Vec::new()];
    group.bench_function("at 10 and at 1000", |bencher| {
        bencher.iter_custom(|runs| {
            let mut once = |at: usize| Some(both[at]()).inspect(|&time| times[at].push(time));
            (0..2 * runs as usize).filter_map(|run| once(run % 2)).sum()
        });
    });
    times.iter_mut().for_each(|times| times.sort());
    if let [Some(short), Some(long)] = times.each_ref().map(|times| times.get(times.len() / 2)) {
        println!("a report at 1000 {long:.1?} / at 10 {short:.1?} = {:.2}\n", long.div_duration_f64(*short));
    }
}

/// The median that criterion found in this run.
fn median(results: &Path, name: &str, since: std::time::SystemTime) -> Option<f64> {
    let path = results.join(name).join("new/estimates.json");
    path.metadata().ok()?.modified().ok().filter(|&written| written >= since)?;
    serde_json::from_slice::<serde_json::Value>(&std::fs::read(path).ok()?).ok()?["median"]["point_estimate"]
        .as_f64()
}

fn main() {
    if commits::run_as_worker() {
        return;
    }
    // These need means and tails of runs that take turns, which criterion does not give.
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    for (name, measure) in commits::ALL {
        if name.contains(filter.as_deref().unwrap_or_default()) {
            measure();
        }
    }
    match filter.as_deref() {
        Some("upkeep") => return upkeep::all(),
        Some(filter) if filter.starts_with("commits") => return,
        _ => {}
    }
    let (results, start) =
        (Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("criterion"), std::time::SystemTime::now());
    let criterion = Criterion::default()
        .output_directory(&results)
        .sample_size(30)
        .warm_up_time(Duration::from_millis(300));
    let mut criterion = criterion.measurement_time(Duration::from_secs(2)).configure_from_args();
    for group in [append, turns, report, operations::all] {
        group(&mut criterion);
    }
    for names in RATIOS {
        if let [Some(first), Some(second)] = names.map(|name| median(&results, name, start)) {
            println!(
                "{:>22} {:9.1} µs / {:>22} {:9.1} µs = {:.2}",
                names[0],
                first / 1e3,
                names[1],
                second / 1e3,
                first / second
            );
        }
    }
}
