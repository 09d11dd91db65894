//! Lets a test observe, record or fail what is done to store files.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

pub use super::disk::Operation;
use crate::backend::fork::{gate, lock};

type Hook = dyn Fn(&Path, Operation<'_>) -> io::Result<()> + Send + Sync;

static HOOKS: Mutex<Vec<(PathBuf, Arc<Hook>)>> = Mutex::new(Vec::new());

/// Removes its hook when dropped.
#[must_use]
pub struct Watch(Arc<Hook>);

/// Calls `hook` before each operation on a file under `directory`, with the name that the file was opened
/// by. If the hook fails, the operation is not done and fails with that error.
pub fn watch(
    directory: &Path,
    hook: impl Fn(&Path, Operation<'_>) -> io::Result<()> + Send + Sync + 'static,
) -> io::Result<Watch> {
    let directory = directory.canonicalize()?;
    let hook: Arc<Hook> = Arc::new(hook);
    let _gate = gate();
    lock(&HOOKS).push((directory, Arc::clone(&hook)));
    Ok(Watch(hook))
}

impl Drop for Watch {
    fn drop(&mut self) {
        let _gate = gate();
        lock(&HOOKS).retain(|(_, hook)| !Arc::ptr_eq(hook, &self.0));
    }
}

pub(super) fn announce(path: &Path, operation: Operation<'_>) -> io::Result<()> {
    let hooks: Vec<_> = {
        let _gate = gate();
        let hooks = lock(&HOOKS);
        hooks.iter().filter(|(under, _)| path.starts_with(under)).map(|(_, hook)| Arc::clone(hook)).collect()
    };
    hooks.iter().try_for_each(|hook| hook(path, operation))
}
