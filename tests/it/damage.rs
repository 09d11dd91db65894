//! Flipped bits and truncations. A child process reads each damaged file, since redb may abort on one.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use turntree::faults::{self, Operation};
use turntree::{Error, Partition, Selection};

use crate::disk_faults::seed;
use crate::power_loss::SECTOR;
use crate::support::*;

const PAGE: usize = 4096;
const CONVERSATIONS: usize = 60;
/// redb may abort in no more than one of so many cases.
const CASES_PER_ABORT: usize = 100;

fn owner(number: usize) -> Partition {
    Partition::new("chat", format!("user{}", number % 2))
}

/// Large enough for its tables to have branch pages.
fn fill(site: &Site) {
    let (store, mut random) = (site.open(), Random(1));
    for number in 0..CONVERSATIONS {
        let (id, partition) = (format!("c{number}"), owner(number));
        store.put(&partition, &v1(&id, &[&random.words(40), "b"]).into()).unwrap();
        if number % 10 == 0 {
            store.append(&partition, &id, &picture("look", &random.bytes(3000))).unwrap();
        }
    }
    store.delete(&owner(1), "c1").unwrap();
    // These leave older copies of pages in the file, whose rows pass their checksums.
    for number in (0..CONVERSATIONS).step_by(7) {
        store.rename(&owner(number), &format!("c{number}"), "Renamed").unwrap();
    }
}

/// Damage number `case`, which by turns aims at the file's header, a page's header, a pointer to a child
/// page, any byte, and the length.
fn damaged(clean: &[u8], case: usize) -> Vec<u8> {
    let (mut bytes, mut random) = (clean.to_vec(), Random((seed() << 32) + case as u64));
    let page = PAGE * random.below(clean.len() / PAGE);
    let at = match case % 20 {
        0 => return bytes[..[page, random.below(clean.len())][random.below(2)].max(1)].to_vec(),
        1 | 2 => random.below(320),
        3..=8 => page + random.below(8),
        9..=13 => page + random.below(256),
        14..=16 => {
            let branches: Vec<usize> =
                (PAGE..clean.len()).step_by(PAGE).filter(|&page| clean[page] == 2).collect();
            let page = branches[random.below(branches.len())];
            let children = 1 + usize::from(clean[page + 2]);
            let pointer = page + 8 + 16 * children + 8 * random.below(children);
            // One flip can make a page its own child, but too rarely for a short run to meet that.
            if case % 20 == 16 {
                bytes[pointer..][..8].copy_from_slice(&(page as u64 / PAGE as u64 - 1).to_le_bytes());
                return bytes;
            }
            pointer + [0, 0, 0, 7][random.below(4)]
        }
        _ => random.below(clean.len()),
    };
    bytes[at] ^= 1 << random.below(8);
    bytes
}

/// Every answer that the store gives.
fn answers(path: &Path) -> turntree::Result<Vec<turntree::Result<String>>> {
    let store = options().create(false).open(path)?;
    let mut answers = vec![
        store.partitions(&Selection::default()).map(|all| format!("{all:?}")),
        store.stats().map(|stats| format!("{:?}", stats.total)),
    ];
    answers.extend([0, 1].map(|number| store.list(&owner(number)).map(|list| format!("{list:?}"))));
    for number in 0..CONVERSATIONS {
        let record = store.get_as_stored(&owner(number), &format!("c{number}"));
        answers
            .push(record.map(|record| record.map(|record| record.to_json().to_string()).unwrap_or_default()));
    }
    answers.push(store.turns(&owner(0), "c0", None).map(|turns| turns.to_string()));
    Ok(answers)
}

#[test]
#[ignore = "runs as a child of the test below"]
fn reader() {
    let Ok(source) = std::env::var("STORE") else { return };
    let (clean, expected) = (std::fs::read(&source).unwrap(), answers(source.as_ref()).unwrap());
    let path = Path::new(&source).with_file_name("damaged");
    // This comes before the store's own hook, which hides the panics that it turns into errors.
    let stores_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        println!("panic {}", panic.location().unwrap().file());
        stores_hook(panic);
    }));
    for case in rounds("FROM", 0)..rounds("TO", 0) {
        _ = std::fs::remove_file(&path);
        std::fs::write(&path, damaged(&clean, case)).unwrap();
        println!("case begun");
        let (mut right, mut failed) = (0, 0);
        for (at, answer) in answers(&path).unwrap_or_else(|error| vec![Err(error)]).into_iter().enumerate() {
            match answer {
                Ok(answer) if answer == *expected[at].as_ref().unwrap() => right += 1,
                Err(Error::Corrupt { .. }) => failed += 1,
                other => panic!("case {case}, answer {at}: {other:?}"),
            }
        }
        let is_reported = !options().verify(&path).unwrap().damage.is_empty();
        assert!(is_reported || failed == 0, "case {case}: verify finds nothing");
        println!("case writing");
        let written = options().open(&path).and_then(|store| {
            store.append(&owner(0), "c0", &exchange("more")).and(store.delete(&owner(0), "c10"))
        });
        assert!(matches!(written, Ok(true) | Err(Error::Corrupt { .. })), "case {case}: {written:?}");
        println!(
            "case {}",
            [["harmless", "harmless"], ["unreadable", "partly readable"]][failed.min(1)][right.min(1)]
        );
    }
}

/// What the reader has said of its latest case.
#[derive(Default)]
struct Case {
    is_writing: bool,
    /// The source file of each panic.
    panics: Vec<String>,
}

impl Case {
    /// Cargo gives only this package's files by relative paths.
    fn has_our_panic(&self) -> bool {
        self.panics.iter().any(|file| file.starts_with("src") || file.starts_with("tests"))
    }

    /// In a write, redb panics on a damaged page, and then again as the first panic unwinds. Any other death,
    /// such as a segmentation fault, an overflowing stack or a failed allocation, is a fault.
    fn is_redbs_abort(&self, status: ExitStatus) -> bool {
        #[cfg(unix)]
        let is_abort = std::os::unix::process::ExitStatusExt::signal(&status) == Some(libc::SIGABRT);
        #[cfg(not(unix))]
        let is_abort = !status.success();
        let [.., first, second, last] = &self.panics[..] else { return false };
        let is_double = [first, second].iter().all(|file| file.contains("redb-"));
        is_abort && self.is_writing && is_double && last.ends_with("panicking.rs") && !self.has_our_panic()
    }
}

#[test]
#[cfg(unix)]
fn only_an_abort_from_redbs_own_panics_in_a_write_is_excused() {
    let is_excused = |signal, is_writing, panics: &[&str]| {
        let case = Case { is_writing, panics: panics.iter().map(|&file| file.to_owned()).collect() };
        case.is_redbs_abort(std::os::unix::process::ExitStatusExt::from_raw(signal))
    };
    let (redb, ours, abort) = ("/crates/redb-5.0.1/src/db.rs", "src/lib.rs", "library/core/src/panicking.rs");
    assert!(is_excused(libc::SIGABRT, true, &[redb, redb, abort]));
    assert!(!is_excused(libc::SIGSEGV, true, &[redb, redb, abort]));
    assert!(!is_excused(libc::SIGABRT, false, &[redb, redb, abort]));
    for panics in [&[][..], &[redb, redb, redb], &[redb, ours, abort], &[ours, redb, redb, abort]] {
        assert!(!is_excused(libc::SIGABRT, true, panics), "{panics:?}");
    }
}

#[test]
fn damage_gives_the_right_answer_or_says_so() {
    let site = Site::file();
    fill(&site);
    let (mut counts, mut next, cases) = (BTreeMap::<String, usize>::new(), 0, rounds("TURNTREE_FLIPS", 600));
    let (mut wrong, mut aborts) = (Vec::new(), 0);
    while next < cases {
        let mut command = child("damage::reader");
        command.env("STORE", &site.location).env("FROM", next.to_string()).env("TO", cases.to_string());
        let errors = std::fs::File::create(site.path("errors")).unwrap();
        let mut process = command.stdout(Stdio::piped()).stderr(errors).spawn().unwrap();
        let (lines, (send, receive)) =
            (BufReader::new(process.stdout.take().unwrap()).lines(), mpsc::channel());
        std::thread::spawn(move || lines.map_while(Result::ok).try_for_each(|line| send.send(line)));
        let (first, mut case) = (next, Case::default());
        while let Ok(line) = receive.recv_timeout(Duration::from_secs(60)) {
            match line.split_once(' ') {
                Some(("case", "begun")) => (next, case) = (next + 1, Case::default()),
                Some(("case", "writing")) => case.is_writing = true,
                Some(("case", outcome)) => {
                    assert!(!case.has_our_panic(), "case {}: {:?}", next - 1, case.panics);
                    *counts.entry(outcome.to_owned()).or_default() += 1;
                }
                Some(("panic", file)) => case.panics.push(file.to_owned()),
                _ => {}
            }
        }
        if matches!(receive.try_recv(), Err(mpsc::TryRecvError::Empty)) {
            process.kill().unwrap();
            panic!("case {} hangs", next - 1);
        }
        let (status, errors) =
            (process.wait().unwrap(), std::fs::read_to_string(site.path("errors")).unwrap());
        assert!(next > first, "the reader did not start: {status}\n{errors}");
        if case.is_redbs_abort(status) {
            aborts += 1;
            let clean = std::fs::read(&site.location).unwrap();
            std::fs::write(site.path("damaged"), damaged(&clean, next - 1)).unwrap();
            let is_reported = turntree(&[&"verify", &site.path("damaged")]).status.code() == Some(4);
            wrong.extend((!is_reported).then_some(next - 1));
        } else if !status.success() {
            eprintln!("case {}: {status}, after panics in {:?}\n{errors}", next - 1, case.panics);
            wrong.push(next - 1);
        }
    }
    println!("{cases} flips and truncations: {counts:?}, and {aborts} writes aborted in redb");
    assert_eq!(wrong, [0; 0]);
    assert!(aborts <= 5 + cases / CASES_PER_ABORT);
    assert!(counts["partly readable"] > counts["unreadable"]);
}

/// The file of a process that died with commits in its log, and where in it they lie.
fn crashed_with_a_log(site: &Site) -> (Vec<u8>, Vec<Range<usize>>) {
    fill(site);
    let (store, frames) = (site.open(), Arc::new(Mutex::new(Vec::new())));
    let rename = |number: usize| store.rename(&owner(number), &format!("c{number}"), "In the log").unwrap();
    (2..4).for_each(rename);
    let written = Arc::clone(&frames);
    let _watch = faults::watch(site.directory(), move |_, operation| {
        if let Operation::Write { offset, data } = operation {
            written.lock().unwrap().push(offset as usize..offset as usize + data.len());
        }
        Ok(())
    });
    (4..12).for_each(rename);
    store.append(&owner(0), "c0", &picture("last", &Random(2).bytes(3000))).unwrap();
    let frames = frames.lock().unwrap().clone();
    assert_eq!(frames.len(), 9);
    (std::fs::read(&site.location).unwrap(), frames)
}

#[test]
fn a_flip_in_the_log_is_an_error_and_never_a_shorter_history() {
    let (site, mut random, flips) = (Site::file(), Random(seed()), rounds("TURNTREE_FLIPS", 600) / 4);
    let ((crashed, frames), path) = (crashed_with_a_log(&site), site.path("damaged"));
    let assert_corrupt = |at: usize, damage: &mut dyn FnMut(&mut [u8])| {
        let mut bytes = crashed.clone();
        damage(&mut bytes[at..]);
        std::fs::write(&path, bytes).unwrap();
        assert!(matches!(options().open(&path), Err(Error::Corrupt { .. })), "byte {at}");
        assert!(!options().verify(&path).unwrap().damage.is_empty(), "byte {at}");
    };
    let (first, last) = (&frames[0], &frames[frames.len() - 1]);
    for _ in 0..flips {
        let at = first.start + random.below(last.end - first.start);
        assert_corrupt(at, &mut |bytes| bytes[0] ^= 1 << random.below(8));
    }
    // A blank sector is sound, so only the frames after it show that it was once written.
    let sectors = (first.start..last.start).step_by(SECTOR);
    sectors.clone().for_each(|at| assert_corrupt(at, &mut |bytes| bytes[..SECTOR].fill(0)));
    println!("{flips} flips and {} blanked sectors in the log", sectors.len());
}

#[test]
fn what_was_saved_before_damage_to_the_log_can_be_rescued() {
    let (site, rescued) = (Site::file(), Site::file());
    let ((mut bytes, frames), path) = (crashed_with_a_log(&site), site.path("damaged"));
    bytes[frames[frames.len() - 1].end - 1] ^= 1;
    std::fs::write(&path, &bytes).unwrap();
    let run = |arguments: &[&Path]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_turntree"));
        command.env("TURNTREE_SKIP_DAMAGED_LOG", "1").args(arguments).output().unwrap().status.success()
    };
    assert!(!run(&["compact".as_ref(), &path]));
    assert!(run(&["copy".as_ref(), &path, &rescued.location]));
    assert!(std::fs::read(&path).unwrap() == bytes);
    let renamed = |entry: &turntree::ListEntry| entry.title == "In the log";
    assert_eq!(rescued.open().list(&owner(0)).unwrap().into_iter().filter(renamed).count(), 5);
    assert_sound(&rescued.open());
}

#[test]
fn verify_names_a_damaged_conversation_and_the_rest_is_rescued() {
    let (site, image) = (Site::file(), Random(9).bytes(3000));
    fill(&site);
    site.open().append(&owner(2), "c2", &picture("doomed", &image)).unwrap();
    site.open().compact().unwrap();
    let mut bytes = std::fs::read(&site.location).unwrap();
    let at = bytes.windows(32).position(|window| window == &image[100..132]).unwrap();
    bytes[at] ^= 1;
    std::fs::write(&site.location, bytes).unwrap();

    let store = site.open();
    let named: Vec<_> = store
        .verify()
        .unwrap()
        .damage
        .into_iter()
        .filter_map(|damage| damage.partition.zip(damage.id))
        .collect();
    assert_eq!(named, [(owner(2), "c2".to_owned())]);
    assert_eq!(turntree(&[&"get", &site.location, &"c2"]).status.code(), Some(4));
    let rescued = Site::file();
    for tally in [store.copy(&rescued.open(), &plainly()), store.export(site.path("out"), None, &plainly())]
        .map(Result::unwrap)
    {
        assert_eq!((tally.added, tally.failed), (CONVERSATIONS as u64 - 2, 1));
    }
    assert_sound(&rescued.open());
    assert!(store.delete(&owner(2), "c2").unwrap());
    store.compact().unwrap();
    assert_sound(&store);
}
