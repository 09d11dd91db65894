//! Keeps libpq usable in a forked child.
//!
//! Making or ending a connection takes locks in OpenSSL and the resolver, which a child would inherit taken,
//! so a fork waits for those. The child then closes its copies of the sockets, so that the server notices when
//! the parent dies. libpq may close a socket at any call, so the child asks it which ones are open.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard};

use pq_sys::PGconn;

use crate::backend::fork::lock;

/// The addresses of this process's connections. A fork holds this lock.
static CONNECTIONS: Mutex<Vec<usize>> = Mutex::new(Vec::new());

/// How many threads are making or ending a connection.
static BUSY: AtomicUsize = AtomicUsize::new(0);

fn connections() -> MutexGuard<'static, Vec<usize>> {
    #[cfg(unix)]
    handlers::install();
    lock(&CONNECTIONS)
}

/// Has forks wait while `work` runs.
pub(super) fn hold_off<T>(work: impl FnOnce() -> T) -> T {
    let no_fork = connections();
    BUSY.fetch_add(1, Ordering::SeqCst);
    drop(no_fork);
    let result = work();
    BUSY.fetch_sub(1, Ordering::SeqCst);
    result
}

pub(super) fn close_in_children(connection: NonNull<PGconn>) {
    connections().push(connection.as_ptr().expose_provenance());
}

/// Must come before the connection is freed.
pub(super) fn forget(connection: NonNull<PGconn>) {
    connections().retain(|&address| address != connection.addr().get());
}

#[cfg(unix)]
mod handlers {
    use std::cell::Cell;
    use std::mem::ManuallyDrop;
    use std::sync::MutexGuard;
    use std::sync::atomic::{AtomicBool, Ordering};
    use std::time::{Duration, Instant};

    use super::{BUSY, CONNECTIONS, lock};

    /// A connection that takes longer is waiting for the network, and holds no lock meanwhile.
    const LONGEST_WAIT: Duration = Duration::from_secs(1);

    thread_local! {
        static HELD: Cell<Option<ManuallyDrop<MutexGuard<'static, Vec<usize>>>>> = const { Cell::new(None) };
    }

    /// Racing threads may install the handlers twice, which they allow.
    pub(super) fn install() {
        static INSTALLED: AtomicBool = AtomicBool::new(false);
        // SAFETY: the handlers are plain functions that never unwind.
        if !INSTALLED.load(Ordering::Acquire)
            && unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) } == 0
        {
            INSTALLED.store(true, Ordering::Release);
        }
    }

    extern "C" fn before() {
        HELD.set(HELD.take().or_else(|| Some(ManuallyDrop::new(lock(&CONNECTIONS)))));
        let began = Instant::now();
        while BUSY.load(Ordering::SeqCst) > 0 && began.elapsed() < LONGEST_WAIT {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    extern "C" fn in_parent() {
        drop(HELD.take().map(ManuallyDrop::into_inner));
    }

    extern "C" fn in_child() {
        let Some(mut connections) = HELD.take().map(ManuallyDrop::into_inner) else { return };
        BUSY.store(0, Ordering::SeqCst);
        for address in connections.drain(..) {
            // SAFETY: a listed connection is not freed, and a child never uses or drops an inherited one.
            unsafe { libc::close(pq_sys::PQsocket(std::ptr::with_exposed_provenance(address))) };
        }
    }
}
