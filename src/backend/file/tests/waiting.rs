use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use super::{PATIENT, as_another_process, files_in, filled, logged, place, suspend_at};
use crate::Error;
use crate::backend::contract::{get, key, noise, put, rows};
use crate::backend::file::disk::{Disk, Operation};
use crate::backend::{Options, backup, open_with};
use crate::wait::{StopCheck, interruptible};

const BRIEF: Duration = Duration::from_millis(30);

fn stop_after(checks: usize) -> StopCheck {
    let asked = AtomicUsize::new(0);
    Arc::new(move || asked.fetch_add(1, Ordering::SeqCst) >= checks)
}

/// The writer stops at each of its writes in turn, those of a checkpoint and of redb's header included.
#[test]
fn a_suspended_writer_holds_up_no_read_and_no_write_for_ever() {
    for writes_before in 0.. {
        let (directory, path) = place();
        let writer = logged(&path, 2, 10);
        let [impatient, patient] = [BRIEF, PATIENT].map(|timeout| as_another_process(&path, timeout));
        let neighbour = open_with(&path, Options { create: false, timeout: BRIEF }).unwrap();
        put(&*impatient, &key(2, 0), b"").unwrap();
        let (writes, large) = (AtomicUsize::new(0), noise(0, 140_000));
        let suspension = suspend_at(&directory, move |_, operation| {
            matches!(operation, Operation::Write { .. })
                && writes.fetch_add(1, Ordering::SeqCst) == writes_before
        });
        let was_suspended = thread::scope(|scope| {
            let suspension = suspension;
            let writing = scope.spawn(|| put(&*writer, &key(3, 0), &large).unwrap());
            while suspension.reached.recv_timeout(Duration::from_millis(1)).is_err() {
                if writing.is_finished() {
                    return false;
                }
            }
            for backend in [&impatient, &neighbour] {
                assert!(matches!(put(&**backend, &key(4, 0), b""), Err(Error::TimedOut { .. })));
                assert!((4..=5).contains(&rows(&**backend).unwrap().len()));
            }
            let stopped = interruptible(stop_after(3), || put(&*patient, &key(4, 0), b""));
            assert!(matches!(stopped, Err(Error::Interrupted)));
            assert!(matches!(impatient.compact(), Err(Error::TimedOut { .. })));
            assert_eq!(as_another_process(&path, PATIENT).check().unwrap(), Vec::<String>::new());
            impatient.close().unwrap();
            true
        });
        assert!(get(&*patient, &key(3, 0)).unwrap().unwrap() == large);
        assert_eq!(get(&*patient, &key(4, 0)).unwrap(), None);
        if !was_suspended {
            assert!(writes_before > 8);
            break;
        }
    }
}

#[test]
fn opening_gives_up_on_a_process_that_keeps_the_file_to_itself() {
    let (_directory, path) = place();
    drop(filled(&path, 1, 1));
    let _sole = Disk::sole(&path).unwrap().unwrap();
    let opened = open_with(&path, Options { create: false, timeout: BRIEF });
    assert!(matches!(opened.err(), Some(Error::TimedOut { .. })));
}

#[test]
fn upkeep_stops_when_asked_and_leaves_nothing() {
    let (directory, path) = place();
    let backend = filled(&path, 3000, 900);
    let stopped = [
        interruptible(stop_after(2), || backup(&*backend, &directory.path().join("backup"))),
        interruptible(stop_after(2), || backend.compact().map(drop)),
        interruptible(stop_after(2), || backend.check().map(drop)),
    ];
    assert!(stopped.iter().all(|result| matches!(result, Err(Error::Interrupted))), "{stopped:?}");
    assert_eq!(files_in(&directory), 1);
    assert_eq!(rows(&*backend).unwrap().len(), 3000);
}

/// So that not even `kill -9` leaves one.
#[cfg(target_os = "linux")]
#[test]
fn a_backup_has_no_name_until_it_is_whole() {
    let (directory, path) = place();
    let backend = filled(&path, 30, 900);
    let suspension = suspend_at(&directory, |_, operation| matches!(operation, Operation::Rename { .. }));
    thread::scope(|scope| {
        let suspension = suspension;
        scope.spawn(|| backup(&*backend, &directory.path().join("backup")).unwrap());
        suspension.reached.recv().unwrap();
        assert_eq!(files_in(&directory), 1);
    });
    assert_eq!(files_in(&directory), 2);
}
