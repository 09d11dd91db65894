use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering};
use std::thread;

use super::{PATIENT, as_another_process, files_in, filled, is_change, logged, place, suspend_at, tally};
use crate::Error;
use crate::backend::contract::{TABLE, count, get, increment, key, noise, put, rows};
use crate::backend::file::faults::{Operation, Watch, watch};
use crate::backend::{Write, open};

fn is_sync(operation: Operation<'_>) -> bool {
    matches!(operation, Operation::Sync)
}

#[test]
fn a_commit_is_one_write_and_one_sync() {
    let (directory, path) = place();
    let backend = logged(&path, 1, 1);
    let ((_all, changes), (_some, syncs)) = (tally(&directory, is_change), tally(&directory, is_sync));
    (0..20).for_each(|n| put(&*backend, &key(2, n), &noise(n, 1200)).unwrap());
    assert_eq!((changes(), syncs()), (40, 20));
}

#[test]
fn threads_that_write_during_a_sync_share_the_next() {
    let (directory, path) = place();
    let backend = logged(&path, 0, 0);
    backend.write(&mut |tables| increment(tables, 1)).unwrap();
    let (_syncs, syncs) = tally(&directory, is_sync);
    let (_writes, writes) = tally(&directory, |operation| matches!(operation, Operation::Write { .. }));
    let suspension = suspend_at(&directory, |_, operation| is_sync(operation));
    thread::scope(|scope| {
        for _ in 0..30 {
            scope.spawn(|| backend.write(&mut |tables| increment(tables, 1)).unwrap());
        }
        while writes() < 30 {
            thread::yield_now();
        }
        assert_eq!(count(&*backend, 1), 1);
        drop(suspension);
    });
    assert_eq!(count(&*backend, 1), 31);
    // The last few may not have been waiting yet.
    assert!(syncs() < 10, "{}", syncs());
}

#[test]
fn a_frame_is_hidden_until_its_own_sync_or_a_later_one() {
    let (directory, path) = place();
    let (first, second) = (logged(&path, 1, 1), as_another_process(&path, PATIENT));
    let suspension = suspend_at(&directory, |_, operation| is_sync(operation));
    thread::scope(|scope| {
        scope.spawn(|| put(&*first, &key(2, 0), b"slow").unwrap());
        suspension.reached.recv().unwrap();
        assert_eq!([get(&*first, &key(2, 0)).unwrap(), get(&*second, &key(2, 0)).unwrap()], [None, None]);
        put(&*second, &key(2, 1), b"quick").unwrap();
        assert_eq!([rows(&*first).unwrap().len(), rows(&*second).unwrap().len()], [4, 4]);
        drop(suspension);
    });
}

#[test]
fn a_job_that_only_looks_syncs_what_it_saw() {
    let (directory, path) = place();
    let (first, second) = (logged(&path, 1, 1), as_another_process(&path, PATIENT));
    second.write(&mut |_| Ok(())).unwrap();
    put(&*first, &key(2, 0), b"").unwrap();
    let (_watch, syncs) = tally(&directory, is_sync);
    (0..3).for_each(|_| second.write(&mut |_| Ok(())).unwrap());
    assert_eq!(syncs(), 1);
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
        (0..2).for_each(|_| save().or_else(|_| save()).unwrap());
        let small = || checked(put(&*backend, &key(1, 1), b"logged"));
        small().or_else(|_| small()).unwrap();
        let compact = || checked(backend.compact().map(drop));
        compact().or_else(|_| compact()).unwrap();
        drop(watch);
        assert!(
            rows(&*backend).unwrap() == [(key(1, 0), noise(0, 100_000)), (key(1, 1), b"logged".to_vec())]
        );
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
        assert!(descriptors() > 0);
        increment(tables, 2)
    };
    backend.write(job).unwrap();
    assert_eq!(count(&*backend, 2), 1);
}
