//! Cuts the power after every file operation, with what was not yet synced dropped, reordered or torn.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use bincode::{Decode, Encode, config};
use turntree::faults::{self, Operation};
use turntree::{Error, Store};

use crate::disk_faults::{STEPS, seed, state};
use crate::support::*;

pub const SECTOR: usize = 512;
const WRITERS: usize = 3;

#[derive(Clone, Encode, Decode)]
enum Event {
    Write(usize, Vec<u8>),
    SetLen(usize),
    Sync,
    Rename,
    SyncDirectory,
    /// A call of this writer's has returned.
    Acknowledged(usize),
}

#[derive(Default)]
struct File {
    synced: Vec<u8>,
    unsynced: Vec<Event>,
}

impl File {
    /// What the disk holds if it has done only some of the unsynced work, in any order.
    fn after_a_cut(&self, random: &mut Random) -> Vec<u8> {
        let (mut bytes, mut pending) = (self.synced.clone(), self.unsynced.clone());
        let (odds, tears) = (random.below(5), random.below(2) == 0);
        while !pending.is_empty() {
            match pending.swap_remove(random.below(pending.len())) {
                Event::Write(offset, data) if tears => {
                    let sectors = data.chunks(SECTOR).enumerate().filter(|_| random.below(4) < odds);
                    sectors.for_each(|(at, sector)| {
                        apply(&mut bytes, &Event::Write(offset + at * SECTOR, sector.to_vec()))
                    });
                }
                event if random.below(4) < odds => apply(&mut bytes, &event),
                _ => {}
            }
        }
        bytes
    }
}

fn apply(bytes: &mut Vec<u8>, event: &Event) {
    match event {
        Event::Write(offset, data) => {
            bytes.resize(bytes.len().max(offset + data.len()), 0);
            bytes[*offset..][..data.len()].copy_from_slice(data);
        }
        Event::SetLen(len) => bytes.resize(*len, 0),
        _ => {}
    }
}

/// What was done to the files of a directory, in order. It is a file, to which any process may append.
#[derive(Clone)]
struct Recording(PathBuf);

impl Recording {
    fn of(directory: &Path) -> Self {
        Self(directory.join("recording"))
    }

    fn add(&self, path: &Path, event: Event) {
        let bytes = bincode::encode_to_vec((path, event), config::standard()).unwrap();
        let mut file = std::fs::File::options().create(true).append(true).open(&self.0).unwrap();
        file.lock().and_then(|()| file.write_all(&bytes)).unwrap();
    }

    fn events(&self) -> Vec<(PathBuf, Event)> {
        let bytes = std::fs::read(&self.0).unwrap();
        let (mut rest, mut events) = (&bytes[..], Vec::new());
        while !rest.is_empty() {
            events.push(bincode::decode_from_std_read(&mut rest, config::standard()).unwrap());
        }
        events
    }

    fn watch(&self, directory: &Path) -> faults::Watch {
        let recording = self.clone();
        let hook = move |path: &Path, operation: Operation<'_>| {
            let event = match operation {
                Operation::Read { .. } => return Ok(()),
                Operation::Write { offset, data } => Event::Write(offset as usize, data.to_vec()),
                Operation::SetLen { len } => Event::SetLen(len as usize),
                Operation::Sync => {
                    // Long enough for other writers to add frames that are not synced either.
                    thread::sleep(Duration::from_micros(500));
                    Event::Sync
                }
                Operation::Rename { .. } => Event::Rename,
                Operation::SyncDirectory => Event::SyncDirectory,
            };
            recording.add(path, event);
            Ok(())
        };
        faults::watch(directory, hook).unwrap()
    }

    fn acknowledge(&self, writer: usize) {
        self.add(Path::new(""), Event::Acknowledged(writer));
    }

    /// Cuts the power after each event. `check` gets the store, and how many calls of each writer had returned.
    fn cut_everywhere(&self, check: impl Fn(&Store, [usize; WRITERS]) -> bool) {
        // Files go by the names that they were created under. The store's name leads to one of them.
        let (mut files, mut named, mut durably_named) =
            (HashMap::<PathBuf, File>::new(), None::<PathBuf>, None);
        let (mut acknowledged, mut random, mut cuts) = ([0; WRITERS], Random(seed()), 0);
        for (position, (path, event)) in self.events().iter().enumerate() {
            let path = if path.ends_with("store.turntree") { named.clone().unwrap() } else { path.clone() };
            let file = files.entry(path.clone()).or_default();
            match event {
                Event::Write(..) | Event::SetLen(_) => file.unsynced.push(event.clone()),
                Event::Sync => {
                    std::mem::take(&mut file.unsynced).iter().for_each(|event| apply(&mut file.synced, event))
                }
                Event::Rename => named = Some(path.clone()),
                Event::SyncDirectory => durably_named.clone_from(&named),
                Event::Acknowledged(writer) => acknowledged[*writer] += 1,
            }
            if matches!(event, Event::Write(..)) && named != Some(path) {
                continue;
            }
            for _ in 0..rounds("TURNTREE_CUTS", 1) {
                let after = Site::file();
                if let Some(path) = [&named, &durably_named][random.below(2)] {
                    std::fs::write(&after.location, files[path].after_a_cut(&mut random)).unwrap();
                }
                let store =
                    options().open(&after.location).unwrap_or_else(|error| panic!("cut {position}: {error}"));
                assert!(check(&store, acknowledged), "cut {position}");
                assert_eq!(store.verify().unwrap().damage, [], "cut {position}");
                let found = state(&store).len();
                store.put(&("chat", "bob").into(), &v1("after", &["a"]).into()).unwrap();
                assert_eq!(state(&store).len(), found + 1, "cut {position}");
                assert_sound(&store);
                cuts += 1;
            }
        }
        println!("{cuts} power cuts");
    }
}

#[test]
fn every_acknowledged_write_survives() {
    let site = Site::file();
    let recording = Recording::of(site.directory());
    let watch = recording.watch(site.directory());
    let (mut store, mut states) = (site.open(), vec![Vec::new()]);
    for (number, (_, step)) in STEPS.into_iter().enumerate() {
        step(&store).unwrap();
        recording.acknowledge(0);
        states.push(state(&store));
        if number % 4 == 3 {
            store.close().unwrap();
            store = site.open();
        }
    }
    drop((store, watch));
    recording.cut_everywhere(|store, acknowledged| {
        let found = state(store);
        states[acknowledged[0]..].iter().take(2).any(|state| *state == found)
    });
}

/// Opens the store, and starts to write when its input ends.
#[test]
#[ignore = "runs as a child of the test below"]
fn writer() {
    let (Ok(location), Ok(id)) = (std::env::var("STORE"), std::env::var("NAME")) else { return };
    let (writer, directory) = (id.parse().unwrap(), Path::new(&location).parent().unwrap());
    let (recording, mut random) = (Recording::of(directory), Random(seed() + writer as u64));
    let _watch = recording.watch(directory);
    let store = options().open(&location).unwrap();
    store.create(&ada(), &id, "Tides").unwrap();
    recording.acknowledge(writer);
    println!("ready");
    std::io::stdin().read_line(&mut String::new()).unwrap();
    for number in 0..20 {
        let size = [100, 700, 12_000][random.below(3)];
        store.append(&ada(), &id, &picture(&number.to_string(), &random.bytes(size))).unwrap();
        recording.acknowledge(writer);
        if (writer, number) == (0, 8) {
            assert!(store.compact().unwrap().erased);
        }
    }
}

/// Between them they fill the log several times, grow the tables under it, and compact.
#[test]
fn processes_that_share_the_log_lose_nothing() {
    let site = Site::file();
    let recording = Recording::of(site.directory());
    let watch = recording.watch(site.directory());
    drop((site.open(), watch));
    let mut writers: [_; WRITERS] = std::array::from_fn(|writer| {
        let mut command = child("power_loss::writer");
        command.env("STORE", &site.location).env("NAME", writer.to_string());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
    });
    for writer in &mut writers {
        assert!(BufReader::new(writer.stdout.as_mut().unwrap()).lines().any(|line| line.unwrap() == "ready"));
    }
    writers.iter_mut().for_each(|writer| writer.stdin = None);
    assert!(writers.into_iter().all(|writer| writer.wait_with_output().unwrap().status.success()));
    recording.cut_everywhere(|store, acknowledged| {
        acknowledged.into_iter().enumerate().all(|(writer, count)| {
            let calls = match store.transcript(&ada(), &writer.to_string()) {
                Err(Error::ConversationNotFound { .. }) => 0,
                shown => 1 + shown.unwrap().len() / 2,
            };
            [count, count + 1].contains(&calls)
        })
    });
}
