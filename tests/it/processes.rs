//! Several processes on one store, some of which are killed.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use turntree::Store;
use turntree::faults::{self, Operation};

use crate::disk_faults::seed;
use crate::support::*;

/// Where the file gives the length of its tables.
const LAYOUT: u64 = 512;

/// Saves until it is killed or has no reader, and prints each exchange that has been acknowledged.
#[test]
#[ignore = "runs as a child of the tests below"]
fn writer() {
    let (Ok(location), Ok(name)) = (std::env::var("STORE"), std::env::var("NAME")) else { return };
    let (store, mut own) = (options().open(&location).unwrap(), v2(&name, &[]));
    let _watch = std::env::var("STOP_AFTER")
        .map(|operations| stop_in_a_checkpoint(location.as_ref(), operations.parse().unwrap()));
    for number in 0.. {
        let text = format!("{name}-{number}");
        let id = match number % 4 {
            0 => store.append(&ada(), "shared", &exchange(&text)).map(|_| "shared"),
            turn => {
                own.append(&if turn == 1 {
                    picture(&text, &Random(number % 3).bytes(20_000))
                } else {
                    exchange(&text)
                })
                .unwrap();
                store.put(&ada(), &own.clone().into()).map(|_| name.as_str())
            }
        };
        println!("saved {} {text}", id.unwrap());
        thread::sleep(Duration::from_micros(500));
    }
}

/// Lets so many writes and syncs of the tables pass. Before the next, it says so and waits to be killed.
fn stop_in_a_checkpoint(store: &Path, allowed: usize) -> faults::Watch {
    let state = Mutex::new((File::open(store).unwrap(), false, 0));
    let hook = move |_: &Path, operation: Operation<'_>| {
        let (file, is_in_tables, count) = &mut *state.lock().unwrap();
        match operation {
            Operation::Write { offset, .. } => {
                let mut tables_len = [0; 8];
                file.seek(SeekFrom::Start(LAYOUT)).and_then(|_| file.read_exact(&mut tables_len))?;
                *is_in_tables = offset != LAYOUT && offset < u64::from_le_bytes(tables_len);
            }
            Operation::Sync => {}
            _ => return Ok(()),
        }
        *count += usize::from(*is_in_tables);
        if *count > allowed {
            println!("stopped");
            // It ends when the test does.
            _ = std::io::stdin().read_line(&mut String::new());
            std::process::exit(1);
        }
        Ok(())
    };
    faults::watch(store.parent().unwrap(), hook).unwrap()
}

type Saves = Arc<Mutex<Vec<(String, String)>>>;

struct Writer {
    process: Child,
    listener: Option<JoinHandle<()>>,
    name: String,
    stopped: mpsc::Receiver<()>,
}

struct Load {
    writers: Vec<Writer>,
    saves: Saves,
}

impl Writer {
    fn start(site: &Site, number: usize, saves: &Saves) -> Self {
        Self::stopping(site, number, saves, None)
    }

    fn stopping(site: &Site, number: usize, saves: &Saves, after: Option<usize>) -> Self {
        let (name, saves, (stop, stopped)) = (format!("w{number}"), Arc::clone(saves), mpsc::channel());
        let mut process = child("processes::writer")
            .env("STORE", &site.location)
            .env("NAME", &name)
            .envs(after.map(|operations| ("STOP_AFTER", operations.to_string())))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(process.stdout.take().unwrap()).lines().map_while(Result::ok);
        let listener = thread::spawn(move || {
            for line in lines {
                if line == "stopped" {
                    _ = stop.send(());
                }
                let save = line.strip_prefix("saved ").and_then(|rest| rest.split_once(' '));
                saves.lock().unwrap().extend(save.map(|(id, node)| (id.to_owned(), node.to_owned())));
            }
        });
        Self { process, listener: Some(listener), name, stopped }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        kill(&mut self.process);
        self.listener.take().unwrap().join().unwrap();
    }
}

/// Kills a child, which must not have ended, nor begun to panic.
fn kill(child: &mut Child) {
    let ended = child.try_wait().unwrap();
    _ = child.kill();
    child.wait().unwrap();
    let errors = std::io::read_to_string(child.stderr.take().unwrap()).unwrap();
    assert!(ended.is_none() && errors.is_empty() || thread::panicking(), "a child failed: {errors}");
}

impl Load {
    fn start(site: &Site) -> Self {
        site.open().create(&ada(), "shared", "Tides").unwrap();
        let saves = Saves::default();
        Self { writers: (0..4).map(|number| Writer::start(site, number, &saves)).collect(), saves }
    }

    fn saves(&self) -> Vec<(String, String)> {
        self.saves.lock().unwrap().clone()
    }

    /// Waits until each writer has saved this many more times.
    fn goes_on(&self, count: usize) {
        let (from, deadline) = (self.saves().len(), Instant::now() + Duration::from_secs(120));
        let saved = |writer: &Writer| {
            self.saves.lock().unwrap()[from..]
                .iter()
                .filter(|(_, node)| node.starts_with(&format!("{}-", writer.name)))
                .count()
        };
        while !self.writers.iter().all(|writer| saved(writer) >= count) {
            assert!(Instant::now() < deadline, "the writers have stalled");
            thread::sleep(Duration::from_millis(5));
        }
    }

    /// Stops the writers, and checks that the store has all that they were told it has.
    fn check(mut self, site: &Site) -> usize {
        self.writers.clear();
        assert_holds(&site.open(), &self.saves());
        self.saves().len()
    }
}

fn assert_holds(store: &Store, saves: &[(String, String)]) {
    let mut stored = HashSet::new();
    for id in ids(store, &ada()) {
        stored.extend(get(store, &id).nodes().map(|node| (id.clone(), node.id().to_string())));
    }
    assert_eq!(saves.iter().find(|save| !stored.contains(save)), None);
    assert_sound(store);
}

#[test]
fn killed_writers_lose_nothing_and_the_others_go_on() {
    on_both(|site| {
        let (mut load, mut random, kills) = (Load::start(site), Random(seed()), rounds("TURNTREE_KILLS", 36));
        for number in 0..kills {
            thread::sleep(Duration::from_micros(random.below(40_000) as u64));
            load.writers.swap_remove(random.below(4));
            load.writers.push(Writer::start(site, 4 + number, &load.saves));
            if number % 12 == 0 {
                assert!(turntree(&[&"list", &site.location]).status.success());
                load.goes_on(1);
            }
        }
        load.goes_on(100);
        let backend = if site.location.exists() { "a file" } else { "PostgreSQL" };
        println!("{kills} kills of writers on {backend}, {} acknowledged saves", load.check(site));
    });
}

/// Each batch of kills has a new store, which keeps it small.
fn in_batches(kills: usize, mut batch: impl FnMut(&Site, usize) -> usize) -> usize {
    const BATCH: usize = 20;
    (0..kills).step_by(BATCH).map(|done| batch(&Site::file(), BATCH.min(kills - done))).sum()
}

#[test]
fn writers_killed_in_a_checkpoint_lose_nothing() {
    let (mut random, kills) = (Random(seed()), rounds("TURNTREE_KILLS", 36) / 3);
    let saves = in_batches(kills, |site, kills| {
        let mut load = Load::start(site);
        // With one beside it, the doomed writer makes about every other checkpoint.
        load.writers.truncate(1);
        for number in 0..kills {
            let doomed = Writer::stopping(site, 4 + number, &load.saves, Some(random.below(80)));
            doomed.stopped.recv_timeout(Duration::from_secs(120)).unwrap();
        }
        load.goes_on(5);
        load.check(site)
    });
    println!("{kills} kills in checkpoints, {saves} acknowledged saves");
}

#[test]
#[ignore = "runs as a child of the test below"]
fn compactor() {
    let Ok(location) = std::env::var("STORE") else { return };
    let store = options().open(location).unwrap();
    loop {
        assert!(store.compact().unwrap().erased);
        println!("compacted");
    }
}

/// Writers die too.
#[test]
fn killed_compactions_lose_nothing_and_leave_nothing() {
    let (mut random, mut compactions, kills) = (Random(seed()), 0, rounds("TURNTREE_KILLS", 36) / 3);
    let saves = in_batches(kills, |site, kills| {
        let mut load = Load::start(site);
        for number in 0..kills {
            let mut command = child("processes::compactor");
            command.env("STORE", &site.location).stdout(Stdio::piped()).stderr(Stdio::piped());
            let mut compactor = command.spawn().unwrap();
            let mut done = BufReader::new(compactor.stdout.take().unwrap()).lines().map_while(Result::ok);
            // It dies at any point of its second compaction, which takes about as long as its first.
            let began = Instant::now();
            assert!(done.any(|line| line == "compacted"));
            thread::sleep(began.elapsed().mul_f64(random.below(1000) as f64 / 1000.0));
            load.writers.swap_remove(random.below(4));
            kill(&mut compactor);
            compactions += 1 + done.count();
            load.writers.push(Writer::start(site, 4 + number, &load.saves));
        }
        load.goes_on(5);
        site.open().compact().unwrap();
        assert_eq!(site.directory().read_dir().unwrap().count(), 1);
        load.check(site)
    });
    println!("{kills} kills in live compactions, {compactions} compactions done, {saves} acknowledged saves");
}

#[test]
fn a_backup_under_load_holds_every_save_acknowledged_before_it() {
    on_both(|site| {
        let load = Load::start(site);
        for name in ["first", "second", "third"] {
            load.goes_on(20);
            let before = load.saves();
            assert!(turntree(&[&"backup", &site.location, &site.path(name)]).status.success());
            assert_holds(&options().open(site.path(name)).unwrap(), &before);
        }
        assert_sound(&site.open());
        assert_eq!(site.open().compact().unwrap().erased, site.location.exists());
        load.goes_on(5);
        load.check(site);
    });
}

#[test]
fn restarting_the_server_under_load_loses_no_acknowledged_save() {
    let _alone = SERVER.write().unwrap_or_else(PoisonError::into_inner);
    let Some(site) = Site::postgres() else {
        return skip("a PostgreSQL test; run it under scripts/with-postgres");
    };
    let load = Load::start(&site);
    for action in ["restart", "crash", "crash"] {
        load.goes_on(20);
        assert!(
            Command::new(std::env::var("TURNTREE_TEST_POSTGRES_CTL").unwrap())
                .arg(action)
                .status()
                .unwrap()
                .success()
        );
    }
    load.goes_on(20);
    println!("3 restarts, {} acknowledged saves", load.check(&site));
}
