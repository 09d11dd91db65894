mod damage;
mod logging;
mod migration;
mod opening;
mod space;
mod waiting;
mod writing;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use std::time::Duration;

use tempfile::TempDir;

use super::disk::Disk;
use super::faults::{Operation, Watch, watch};
use super::header::{Header, Layout};
use crate::backend::contract::{key, noise, put, store};
use crate::backend::{Backend, Options, open, open_with};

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

/// A store with the rows `0..rows` of partition 1 in its log, one to a frame.
fn logged(path: &Path, rows: u32, len: usize) -> Box<dyn Backend> {
    let backend = open(path, true).unwrap();
    put(&*backend, &key(0, 0), b"a process's first commit makes no log").unwrap();
    (0..rows).for_each(|n| put(&*backend, &key(1, n), &noise(n, len)).unwrap());
    backend
}

/// Opens the file by another path, so that it shares no more with other openers than a process would.
fn as_another_process(path: &Path, timeout: Duration) -> Box<dyn Backend> {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let directory = path.parent().unwrap();
    let detour = Path::new("..").join(directory.file_name().unwrap());
    let mut other = directory.to_owned();
    (0..=COUNT.fetch_add(1, Ordering::SeqCst) % 64).for_each(|_| other.push(&detour));
    open_with(&other.join(path.file_name().unwrap()), Options { create: false, timeout }).unwrap()
}

const PATIENT: Duration = Duration::from_secs(60);

fn layout(path: &Path) -> Layout {
    Header::read(&Disk::open(path, false).unwrap()).unwrap().layout.unwrap()
}

fn contains(path: &Path, text: &[u8]) -> bool {
    memchr::memmem::find(&std::fs::read(path).unwrap(), text).is_some()
}

/// Holds up the first thread that comes to an operation that `wanted` picks, as if it were suspended there.
struct Suspension {
    reached: std::sync::mpsc::Receiver<()>,
    _resume_when_dropped: std::sync::mpsc::Sender<()>,
    _watch: Watch,
}

fn suspend_at(
    directory: &TempDir,
    wanted: impl Fn(&Path, Operation<'_>) -> bool + Send + Sync + 'static,
) -> Suspension {
    let ((reach, reached), (resume, resumed)) = (std::sync::mpsc::channel(), std::sync::mpsc::channel());
    let resumed = std::sync::Mutex::new(Some(resumed));
    let hook = move |path: &Path, operation: Operation<'_>| {
        let first = resumed.lock().unwrap().take_if(|_| wanted(path, operation));
        if let Some(resumed) = first {
            reach.send(()).unwrap();
            resumed.recv().unwrap_err();
        }
        Ok(())
    };
    Suspension { reached, _resume_when_dropped: resume, _watch: watch(directory.path(), hook).unwrap() }
}

fn is_draft(path: &Path) -> bool {
    path.to_string_lossy().contains("draft")
}
