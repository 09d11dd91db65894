use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicIsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use tempfile::TempDir;

use super::{PATIENT, as_another_process, files_in, is_change, place, suspend_at, tally};
use crate::backend::contract::{key, put};
use crate::backend::file::faults::{Operation, watch};
use crate::backend::file::storage;
use crate::backend::{Backend, FORMAT, Read, Table, Write, backup, open};
use crate::{Error, Result};

type Rows = Vec<(Table, Vec<u8>, Vec<u8>)>;

/// A store that the release of format 1 wrote.
fn old_store() -> (TempDir, PathBuf) {
    let (directory, path) = place();
    fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1/store.redb"), &path).unwrap();
    (directory, path)
}

fn all_rows(tables: &dyn Read) -> Result<Rows> {
    let mut rows = Rows::new();
    for table in if tables.format() == 1 { &Table::FORMAT_1[..] } else { &Table::ALL } {
        tables.scan(*table, &[], &mut |key, value| {
            rows.push((*table, key.to_vec(), value.to_vec()));
            Ok(())
        })?;
    }
    Ok(rows)
}

/// The format, and every value in order.
fn state(backend: &dyn Backend) -> (u32, Vec<Vec<u8>>) {
    let mut state = (0, Rows::new());
    backend.read(&mut |tables| all_rows(tables).map(|rows| state = (tables.format(), rows))).unwrap();
    (state.0, state.1.into_iter().map(|(.., value)| value).collect())
}

/// Numbers the old values, and puts them last to first.
fn convert(old: &dyn Read, new: &dyn Write) -> Result<()> {
    let mut rows = all_rows(old)?.into_iter().enumerate().rev();
    rows.try_for_each(|(n, (.., value))| new.put(crate::backend::contract::TABLE, &key(1, n as u32), &value))
}

#[test]
fn format_1_is_read_without_a_change_and_refuses_writes() {
    let (directory, path) = old_store();
    let (watch, changes) = tally(&directory, is_change);
    let backend = open(&path, true).unwrap();
    let old = state(&*backend);
    assert!(old.0 == 1 && old.1.len() > 10);
    for table in Table::ALL.into_iter().filter(|table| !Table::FORMAT_1.contains(table)) {
        backend
            .read(&mut |tables| tables.scan(table, &[], &mut |_, _| panic!("{table:?} has rows")))
            .unwrap();
    }
    assert!(matches!(put(&*backend, &key(1, 0), b""), Err(Error::OlderFormat { found: 1 })));
    assert_eq!(backend.check().unwrap(), Vec::<String>::new());
    assert_eq!((changes(), files_in(&directory)), (0, 1));
    drop(watch);

    backup(&*backend, &directory.path().join("backup")).unwrap();
    assert!(state(&*open(&directory.path().join("backup"), false).unwrap()) == old);
    assert!(backend.compact().unwrap().erased && state(&*backend) == old);
}

#[test]
fn one_opener_migrates_and_the_others_follow() {
    let (directory, path) = old_store();
    let openers = [(); 4].map(|()| as_another_process(&path, PATIENT));
    let ((_, values), runs) = (state(&*openers[0]), AtomicIsize::new(0));
    thread::scope(|scope| {
        for opener in &openers[1..] {
            scope.spawn(|| {
                let counted = &mut |old: &dyn Read, new: &dyn Write| {
                    runs.fetch_add(1, Ordering::SeqCst);
                    convert(old, new)
                };
                opener.migrate(counted).unwrap();
            });
        }
    });
    assert_eq!((runs.into_inner(), files_in(&directory)), (1, 1));
    assert!(state(&*openers[0]) == (FORMAT, values));
    put(&*openers[0], &key(2, 0), b"").unwrap();
    assert_eq!(openers[1].check().unwrap(), Vec::<String>::new());
}

/// As after a kill: nothing more is done to any file from the Nth operation on.
#[test]
fn a_migration_that_dies_anywhere_leaves_the_old_store_or_the_new() {
    for allowed in 0.. {
        let (directory, path) = old_store();
        let backend = open(&path, false).unwrap();
        let ((_, values), left) = (state(&*backend), Arc::new(AtomicIsize::new(allowed)));
        let countdown = Arc::clone(&left);
        let hook = move |_: &Path, operation: Operation<'_>| match is_change(operation) {
            true if countdown.fetch_sub(1, Ordering::SeqCst) <= 0 => Err(io::Error::other("killed")),
            _ => Ok(()),
        };
        let dying = watch(directory.path(), hook).unwrap();
        let migrated = backend.migrate(&mut convert);
        drop((backend, dying));
        let backend = open(&path, false).unwrap();
        assert!(state(&*backend).1 == values, "{allowed}");
        backend.migrate(&mut convert).unwrap();
        assert!(state(&*backend) == (FORMAT, values), "{allowed}");
        if left.load(Ordering::SeqCst) >= 0 {
            assert!(migrated.is_ok() && allowed > 10);
            break;
        }
    }
}

/// The release of format 1 checks the path, and then waits in redb for the write lock.
#[test]
fn an_old_writer_that_was_waiting_for_the_lock_fails() {
    let (directory, path) = old_store();
    let old_writer = storage::builder().open(&path).unwrap();
    let (backend, began) = (open(&path, false).unwrap(), Mutex::new(None));
    let suspension = suspend_at(&directory, |_, operation| matches!(operation, Operation::Rename { .. }));
    thread::scope(|scope| {
        let suspension = suspension;
        scope.spawn(|| backend.migrate(&mut convert).unwrap());
        suspension.reached.recv().unwrap();
        scope.spawn(|| *began.lock().unwrap() = Some(old_writer.begin_write().is_ok()));
    });
    assert_eq!(began.into_inner().unwrap(), Some(false));
}
