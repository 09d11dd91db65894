//! Cuts the power after every file operation, with what was not yet synced dropped, reordered or torn.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use turntree::faults::{self, Operation};

use crate::disk_faults::{STEPS, state};
use crate::support::*;

const SECTOR: usize = 512;

#[derive(Clone)]
enum Event {
    Write(usize, Vec<u8>),
    SetLen(usize),
    Sync,
    Rename,
    SyncDirectory,
    /// A call has returned.
    Acknowledged,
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

#[test]
fn every_acknowledged_write_survives() {
    let (site, log) = (Site::file(), Arc::new(Mutex::new(Vec::new())));
    let record = Arc::clone(&log);
    let watch = faults::watch(site.directory(), move |path: &Path, operation| {
        let event = match operation {
            Operation::Read { .. } => return Ok(()),
            Operation::Write { offset, data } => Event::Write(offset as usize, data.to_vec()),
            Operation::SetLen { len } => Event::SetLen(len as usize),
            Operation::Sync => Event::Sync,
            Operation::Rename { .. } => Event::Rename,
            Operation::SyncDirectory => Event::SyncDirectory,
        };
        record.lock().unwrap().push((path.to_owned(), event));
        Ok(())
    });
    let (mut store, mut states) = (site.open(), vec![Vec::new()]);
    for (number, (_, step)) in STEPS.into_iter().enumerate() {
        step(&store).unwrap();
        log.lock().unwrap().push((PathBuf::new(), Event::Acknowledged));
        states.push(state(&store));
        if number % 4 == 3 {
            store.close().unwrap();
            store = site.open();
        }
    }
    drop((store, watch));

    // Files go by the names that they were created under. The store's name leads to one of them.
    let (mut files, mut named, mut durably_named) = (HashMap::<PathBuf, File>::new(), None::<PathBuf>, None);
    let (mut acknowledged, mut random, mut cuts) = (0, Random(1), 0);
    for (position, (path, event)) in log.lock().unwrap().iter().enumerate() {
        let path = if path.ends_with("store.turntree") { named.clone().unwrap() } else { path.clone() };
        let file = files.entry(path.clone()).or_default();
        match event {
            Event::Write(..) | Event::SetLen(_) => file.unsynced.push(event.clone()),
            Event::Sync => {
                std::mem::take(&mut file.unsynced).iter().for_each(|event| apply(&mut file.synced, event))
            }
            Event::Rename => named = Some(path),
            Event::SyncDirectory => durably_named.clone_from(&named),
            Event::Acknowledged => acknowledged += 1,
        }
        for _ in 0..rounds("TURNTREE_CUTS", 2) {
            let after = Site::file();
            if let Some(path) = [&named, &durably_named][random.below(2)] {
                std::fs::write(&after.location, files[path].after_a_cut(&mut random)).unwrap();
            }
            let store = turntree::Store::open(&after.location)
                .unwrap_or_else(|error| panic!("cut {position}: {error}"));
            let found = state(&store);
            assert!(states[acknowledged..].iter().take(2).any(|state| *state == found), "cut {position}");
            assert_eq!(store.verify().unwrap().damage, [], "cut {position}");
            store.put(&("chat", "bob").into(), &v1("after", &["a"]).into()).unwrap();
            assert_eq!(state(&store).len(), found.len() + 1, "cut {position}");
            assert_sound(&store);
            cuts += 1;
        }
    }
    assert_eq!(acknowledged, STEPS.len());
    println!("{cuts} power cuts");
}
