mod damage;
mod opening;
mod space;
mod writing;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tempfile::TempDir;

use super::faults::{Operation, Watch, watch};
use crate::backend::contract::{key, noise, store};
use crate::backend::{Backend, open};

crate::backend::contract::contract_tests!(Some(place()));

fn place() -> (TempDir, PathBuf) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().canonicalize().unwrap().join("chats.turntree");
    (directory, path)
}

/// A new store with `rows` rows of `len` bytes.
fn filled(path: &Path, rows: u32, len: usize) -> Box<dyn Backend> {
    let backend = open(path, true).unwrap();
    backend
        .write(&mut |tables| (0..rows).try_for_each(|n| store(tables, &key(1, n), &noise(n, len))))
        .unwrap();
    backend
}

/// Counts the operations in a directory that `wanted` picks.
fn tally(directory: &TempDir, wanted: fn(Operation<'_>) -> bool) -> (Watch, impl Fn() -> usize + use<>) {
    let count = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&count);
    let watch = watch(directory.path(), move |_, operation| {
        counter.fetch_add(wanted(operation).into(), Ordering::SeqCst);
        Ok(())
    });
    (watch.unwrap(), move || count.load(Ordering::SeqCst))
}

fn is_change(operation: Operation<'_>) -> bool {
    !matches!(operation, Operation::Read { .. })
}

fn files_in(directory: &TempDir) -> usize {
    directory.path().read_dir().unwrap().count()
}
