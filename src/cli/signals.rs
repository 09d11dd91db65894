//! Ctrl-C in a command that has a temporary file. Any other command is safe to end at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

use super::Exit;

/// Lets `work` clean up before a signal ends the process. A second signal ends it at once.
pub(super) fn tidily<T>(work: impl FnOnce() -> Exit<T>) -> Exit<T> {
    let (ends_at_once, received) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicUsize::new(0)));
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, Arc::clone(&ends_at_once))?;
        flag::register_usize(signal, Arc::clone(&received), signal as usize)?;
        flag::register(signal, Arc::clone(&ends_at_once))?;
    }
    let stop = Arc::clone(&ends_at_once);
    let exit = crate::interruptible(Arc::new(move || stop.load(Ordering::SeqCst)), work);
    if ends_at_once.swap(true, Ordering::SeqCst) {
        // A shell stops its script only if the signal itself has ended the command.
        low_level::emulate_default_handler(received.load(Ordering::SeqCst) as i32)?;
    }
    exit
}
