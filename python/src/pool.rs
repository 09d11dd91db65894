//! Threads that do the store's waiting, so that an event loop never does.
//!
//! Python's own would need the GIL to begin and to end each call, which costs more than a list does, and
//! far more while the loop is busy.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use pyo3::prelude::*;
use turntree::Partition;

const MOST_THREADS: usize = 32;

/// A save is followed by two lists, and a list is over sooner than a thread can sleep and be woken. So
/// both sides stay awake this long.
const BRIEF: Duration = Duration::from_micros(300);

/// A store's location, and a partition of it.
pub type Place = (Arc<str>, Partition);

/// What a call concerns.
pub enum Access {
    List,
    Read(String),
    Write(String),
}

type Ended = Arc<OnceLock<()>>;

struct Task {
    /// The earlier writes that it could observe.
    after: Vec<Ended>,
    writes: Option<(Place, String, Ended)>,
    /// Does the work, and returns how to announce that it is done.
    run: Box<dyn FnOnce() -> Box<dyn FnOnce()> + Send>,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Task>,
    threads: usize,
    busy: usize,
    /// A thread is watching the queue, and need not be woken.
    watched: bool,
    last_writes: HashMap<Place, HashMap<String, Ended>>,
}

impl State {
    fn unfinished(&self) -> usize {
        self.busy + self.queue.len()
    }
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    queued: AtomicUsize,
    work: Condvar,
}

/// Runs each call after the earlier writes that it could observe, and other calls side by side.
/// A forked child needs a new one.
#[pyclass(frozen, module = "turntree._turntree")]
#[derive(Default)]
pub struct Pool(Arc<Shared>);

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether the condition comes true within a brief wait.
pub fn briefly(holds: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while !holds() {
        if start.elapsed() > BRIEF {
            return false;
        }
        std::thread::yield_now();
    }
    true
}

#[pymethods]
impl Pool {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// Wait for the calls that have been submitted.
    fn drain(&self, py: Python<'_>) {
        py.detach(|| {
            while lock(&self.0.state).unfinished() > 0 {
                std::thread::sleep(Duration::from_millis(1));
            }
        });
    }
}

impl Pool {
    /// Once submitted, `run` is run, whatever becomes of the caller. It must not panic.
    pub fn submit(
        &self,
        place: Place,
        access: Access,
        run: impl FnOnce() -> Box<dyn FnOnce()> + Send + 'static,
    ) -> std::io::Result<()> {
        let mut state = lock(&self.0.state);
        if state.threads <= state.unfinished() && state.threads < MOST_THREADS {
            let shared = Arc::clone(&self.0);
            // The thread stays known to Python, which would otherwise set it up anew for each announcement.
            let serve = move || Python::try_attach(|py| py.detach(|| shared.serve()));
            std::thread::Builder::new().name("turntree".to_owned()).spawn(serve)?;
            state.threads += 1;
        }
        let earlier = state.last_writes.get(&place);
        let after = match &access {
            Access::List => earlier.into_iter().flat_map(HashMap::values).cloned().collect(),
            Access::Read(id) | Access::Write(id) => {
                earlier.and_then(|writes| writes.get(id)).cloned().into_iter().collect()
            }
        };
        let writes = if let Access::Write(id) = access { Some((place, id, Ended::default())) } else { None };
        if let Some((place, id, ended)) = writes.clone() {
            state.last_writes.entry(place).or_default().insert(id, ended);
        }
        state.queue.push_back(Task { after, writes, run: Box::new(run) });
        let is_seen = state.watched && state.queue.len() == 1;
        self.0.queued.store(state.queue.len(), Ordering::Relaxed);
        drop(state);
        if !is_seen {
            self.0.work.notify_one();
        }
        Ok(())
    }
}

impl Shared {
    fn serve(&self) {
        let mut state = lock(&self.state);
        loop {
            let Some(task) = state.queue.pop_front() else {
                state = self.work.wait(state).unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            self.queued.store(state.queue.len(), Ordering::Relaxed);
            state.busy += 1;
            drop(state);
            let watches = self.complete(task);
            if watches {
                briefly(|| self.queued.load(Ordering::Relaxed) > 0);
            }
            state = lock(&self.state);
            state.watched &= !watches;
        }
    }

    /// Returns whether this thread is now the one to watch the queue.
    fn complete(&self, Task { after, writes, run }: Task) -> bool {
        after.iter().for_each(|write| *write.wait());
        let announce = run();
        if let Some((place, id, ended)) = writes {
            _ = ended.set(());
            let all = &mut lock(&self.state).last_writes;
            if let Some(own) =
                all.get_mut(&place).filter(|own| own.get(&id).is_some_and(|last| Arc::ptr_eq(last, &ended)))
            {
                own.remove(&id);
                if own.is_empty() {
                    all.remove(&place);
                }
            }
        }
        announce();
        let mut state = lock(&self.state);
        state.busy -= 1;
        !std::mem::replace(&mut state.watched, true)
    }
}
