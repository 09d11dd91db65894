//! Survives `fork`, as pre-forking servers and Python's `multiprocessing` use it.
//!
//! A child shares its parent's file locks and sockets, and inherits mutexes whose holders do not exist
//! in it. So it closes the descriptors at once, never touches or drops inherited state, and starts afresh.
//! The backends use the standard library's locks, which unlike `parking_lot`'s share no global table.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

/// Descriptors to close in a child. A fork waits for this lock, so a child never finds it taken.
static GATE: Mutex<Vec<i32>> = Mutex::new(Vec::new());

/// How many forks separate this process from the one that loaded the library.
static GENERATION: AtomicU64 = AtomicU64::new(0);

/// Locks a mutex whose contents stay valid when a holder panics.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps other threads from forking while the guard lives.
pub(super) fn gate() -> MutexGuard<'static, Vec<i32>> {
    os::watch_forks();
    lock(&GATE)
}

/// Has a descriptor closed in every child, until this is dropped. Drop it before the descriptor.
#[derive(Debug)]
pub(super) struct CloseInChild(i32);

impl CloseInChild {
    /// No fork can come between `open` and the registration, so `open` must be quick.
    pub(super) fn open<T: os::Descriptor>(open: impl FnOnce() -> io::Result<T>) -> io::Result<(Self, T)> {
        let mut descriptors = gate();
        let opened = open()?;
        descriptors.push(opened.number());
        Ok((Self(opened.number()), opened))
    }
}

impl Drop for CloseInChild {
    fn drop(&mut self) {
        gate().retain(|&number| number != self.0);
    }
}

/// A value that a forked child does not inherit.
pub(super) struct PerProcess<T>(Mutex<Slot<T>>);

enum Slot<T> {
    Empty,
    Filled { generation: u64, value: Arc<T> },
    Closed,
}

impl<T> Slot<T> {
    fn forget_inherited(&mut self) {
        if matches!(self, Self::Filled { generation, .. } if *generation != GENERATION.load(Ordering::Relaxed))
        {
            std::mem::forget(std::mem::replace(self, Self::Empty));
        }
    }
}

impl<T> PerProcess<T> {
    pub(super) const fn new() -> Self {
        Self(Mutex::new(Slot::Empty))
    }

    fn with_slot<R>(&self, action: impl FnOnce(&mut Slot<T>) -> R) -> R {
        let _gate = gate();
        let mut slot = lock(&self.0);
        slot.forget_inherited();
        action(&mut slot)
    }

    /// This process's value, which `make` supplies on first use.
    pub(super) fn get(&self, make: impl Fn() -> Arc<T>) -> crate::Result<Arc<T>> {
        let mut made = None;
        loop {
            let found = self.with_slot(|slot| {
                if let Slot::Empty = slot
                    && let Some(value) = made.take()
                {
                    *slot = Slot::Filled { generation: GENERATION.load(Ordering::Relaxed), value };
                }
                match slot {
                    Slot::Empty => None,
                    Slot::Filled { value, .. } => Some(Ok(Arc::clone(value))),
                    Slot::Closed => Some(Err(crate::Error::Closed)),
                }
            });
            match found {
                Some(found) => return found,
                None => made = Some(make()),
            }
        }
    }

    /// Takes this process's value, and makes every later `get` fail.
    pub(super) fn close(&self) -> Option<Arc<T>> {
        match self.with_slot(|slot| std::mem::replace(slot, Slot::Closed)) {
            Slot::Filled { value, .. } => Some(value),
            Slot::Empty | Slot::Closed => None,
        }
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        self.close();
    }
}

/// Values that this process's users share for as long as any of them has one.
pub(super) struct Registry<T>(PerProcess<Mutex<Vec<Weak<T>>>>);

impl<T> Registry<T> {
    pub(super) const fn new() -> Self {
        Self(PerProcess::new())
    }

    pub(super) fn share(&self, fits: impl Fn(&T) -> bool, make: impl FnOnce() -> T) -> Arc<T> {
        let Ok(values) = self.0.get(Arc::default) else { return Arc::new(make()) };
        let mut values = lock(&values);
        values.retain(|value| value.strong_count() > 0);
        values.iter().filter_map(Weak::upgrade).find(|value| fits(value)).unwrap_or_else(|| {
            let value = Arc::new(make());
            values.push(Arc::downgrade(&value));
            value
        })
    }
}

#[cfg(unix)]
#[allow(unsafe_code, reason = "fork handlers exist only in the C library")]
pub(super) mod os {
    use std::cell::Cell;
    use std::mem::ManuallyDrop;
    use std::os::fd::AsRawFd;
    use std::sync::MutexGuard;
    use std::sync::atomic::{AtomicBool, Ordering};

    use super::{GATE, GENERATION, lock};

    pub(in crate::backend) trait Descriptor {
        fn number(&self) -> i32;
    }

    impl<T: AsRawFd> Descriptor for T {
        fn number(&self) -> i32 {
            self.as_raw_fd()
        }
    }

    type Held = ManuallyDrop<MutexGuard<'static, Vec<i32>>>;

    thread_local! {
        // Without a destructor, so that it is there even for a thread that forks while it exits.
        static HELD: Cell<Option<Held>> = const { Cell::new(None) };
    }

    /// A `Once` could be inherited half run. Racing threads may register twice, which the handlers allow.
    pub(super) fn watch_forks() {
        static WATCHING: AtomicBool = AtomicBool::new(false);
        // SAFETY: the handlers are plain functions that never unwind.
        if !WATCHING.load(Ordering::Acquire)
            && unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) } == 0
        {
            WATCHING.store(true, Ordering::Release);
        }
    }

    extern "C" fn before() {
        HELD.set(HELD.take().or_else(|| Some(ManuallyDrop::new(lock(&GATE)))));
    }

    extern "C" fn in_parent() {
        drop(HELD.take().map(ManuallyDrop::into_inner));
    }

    extern "C" fn in_child() {
        let Some(mut descriptors) = HELD.take().map(ManuallyDrop::into_inner) else { return };
        GENERATION.fetch_add(1, Ordering::Relaxed);
        for number in descriptors.drain(..) {
            // SAFETY: its owner belongs to the earlier generation, and is never used or dropped here.
            unsafe { libc::close(number) };
        }
    }

    /// Runs `work` in a forked child. The result waits for the child, and says whether `work` succeeded.
    #[cfg(test)]
    pub(in crate::backend) fn in_forked_child(work: impl FnOnce()) -> impl FnOnce() -> bool {
        // SAFETY: the child runs only `work`, and leaves without returning into the test harness.
        let child = unsafe { libc::fork() };
        assert!(child >= 0);
        if child == 0 {
            unsafe { libc::alarm(60) };
            let failed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).is_err();
            unsafe { libc::_exit(failed.into()) };
        }
        move || {
            let mut status = 0;
            // SAFETY: `status` outlives the call.
            unsafe { libc::waitpid(child, &raw mut status, 0) == child && status == 0 }
        }
    }
}

#[cfg(not(unix))]
pub(super) mod os {
    pub(in crate::backend) trait Descriptor {
        fn number(&self) -> i32 {
            0
        }
    }

    impl<T> Descriptor for T {}

    pub(super) fn watch_forks() {}
}
