use std::io;
use std::sync::atomic::{AtomicIsize, Ordering};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use super::{files_in, filled, is_change, place, tally};
use crate::Error;
use crate::backend::contract::{TABLE, count, increment, key, noise, put, rows};
use crate::backend::file::FileStore;
use crate::backend::file::faults::{Operation, Watch, watch};
use crate::backend::{Backend, Write, open};

type Job = fn(&dyn Write) -> crate::Result<()>;

/// Queues `jobs` behind one that has written, and returns how often that one ran, and the jobs' results.
fn behind_a_writer(store: &FileStore, jobs: &[Job]) -> (usize, Vec<thread::Result<crate::Result<()>>>) {
    let shared = store.shared().unwrap();
    let started = Barrier::new(jobs.len() + 1);
    thread::scope(|scope| {
        let queue = |&job: &Job| {
            let started = &started;
            scope.spawn(move || {
                started.wait();
                store.write(&mut { job })
            })
        };
        let queued: Vec<_> = jobs.iter().map(queue).collect();
        let mut runs = 0;
        let first = &mut |tables: &dyn Write| {
            runs += 1;
            if runs == 1 {
                started.wait();
                while shared.writers.waiting() < jobs.len() {
                    thread::sleep(Duration::from_millis(1));
                }
            }
            increment(tables, 1)
        };
        store.write(first).unwrap();
        (runs, queued.into_iter().map(|thread| thread.join()).collect())
    })
}

#[test]
fn waiting_writers_share_one_commit() {
    let (directory, path) = place();
    let store = FileStore::open(&path, true).unwrap();
    store.write(&mut |tables| increment(tables, 1)).unwrap();
    let (_watch, syncs) = tally(&directory, |operation| matches!(operation, Operation::Sync));
    behind_a_writer(&store, &[(|tables| increment(tables, 1)) as Job; 30]);
    assert_eq!(count(&store, 1), 32);
    // Two for the commit, and one each time the file grows.
    assert!(syncs() <= 4, "{}", syncs());
}

#[test]
fn only_a_job_that_fails_after_writing_makes_others_run_again() {
    let (_directory, path) = place();
    let store = FileStore::open(&path, true).unwrap();
    let (runs, results) = behind_a_writer(&store, &[|_| Err(Error::Closed)]);
    assert!(runs == 1 && matches!(results[..], [Ok(Err(Error::Closed))]));
    let (runs, results) = behind_a_writer(&store, &[|tables| increment(tables, 2).and(Err(Error::Closed))]);
    assert!(runs == 2 && matches!(results[..], [Ok(Err(Error::Closed))]));
    let panics: Job = |tables| increment(tables, 2).map(|()| std::panic::resume_unwind(Box::new(())));
    let (runs, results) = behind_a_writer(&store, &[panics]);
    assert!(runs == 2 && matches!(results[..], [Err(_)]));
    assert_eq!((count(&store, 1), count(&store, 2)), (3, 0));
}

#[test]
fn a_job_that_changes_nothing_writes_nothing() {
    let (directory, path) = place();
    let backend = filled(&path, 1, 1);
    let (_watch, changes) = tally(&directory, is_change);
    backend.write(&mut |tables| tables.delete(TABLE, &key(9, 9))).unwrap();
    assert_eq!(changes(), 0);
}

/// Fails the operation after the first `allowed`. The counter is negative once that has happened.
fn fail_after(directory: &tempfile::TempDir, allowed: isize) -> (Watch, Arc<AtomicIsize>) {
    let left = Arc::new(AtomicIsize::new(allowed));
    let countdown = Arc::clone(&left);
    let hook = move |_: &std::path::Path, _: Operation<'_>| match countdown.fetch_sub(1, Ordering::SeqCst) {
        0 => Err(io::ErrorKind::StorageFull.into()),
        _ => Ok(()),
    };
    (watch(directory.path(), hook).unwrap(), left)
}

#[test]
fn the_call_after_any_io_error_works() {
    for allowed in 0.. {
        let (directory, path) = place();
        let (watch, left) = fail_after(&directory, allowed);
        let checked = |result: crate::Result<()>| {
            assert!(matches!(result, Ok(()) | Err(Error::Io { .. })), "{allowed}: {result:?}");
            result
        };
        let backend = open(&path, true).or_else(|_| open(&path, true)).unwrap();
        let save = || checked(put(&*backend, &key(1, 0), &noise(0, 100_000)));
        save().or_else(|_| save()).unwrap();
        let compact = || checked(backend.compact().map(drop));
        compact().or_else(|_| compact()).unwrap();
        drop(watch);
        assert!(rows(&*backend).unwrap() == [(key(1, 0), noise(0, 100_000))]);
        assert_eq!(backend.check().unwrap(), Vec::<String>::new());
        assert_eq!(files_in(&directory), 1);
        if left.load(Ordering::SeqCst) >= 0 {
            assert!(allowed > 50);
            break;
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_forked_child_holds_no_descriptor_of_the_file() {
    let (_directory, path) = place();
    let backend = filled(&path, 1, 1);
    let descriptors = || {
        let open = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
        open.filter(|entry| entry.path().read_link().is_ok_and(|target| target == path)).count()
    };
    let job = &mut |tables: &dyn Write| {
        let child = crate::backend::fork::os::in_forked_child(|| assert_eq!(descriptors(), 0));
        assert!(child());
        assert_eq!(descriptors(), 1);
        increment(tables, 2)
    };
    backend.write(job).unwrap();
    assert_eq!(count(&*backend, 2), 1);
}
