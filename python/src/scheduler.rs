//! Threads that do one store's waiting, so that an event loop never does.
//!
//! A task runs after the earlier writes that it could observe, and beside all other tasks. Each store has
//! threads of its own, and its reads and writes have separate allowances, so a stalled writer holds up only
//! that store's writes.
//!
//! Python's own threads would need the GIL to begin and to end each task, which costs more than a list
//! does, and far more while the loop is busy.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use pyo3::prelude::*;

use crate::cpython::CollectorPause;
use crate::lock;
use crate::order::{Access, Ticket, Writes};

/// So many reads of a store run at once, and so many of its other tasks.
const MOST_AT_ONCE: usize = 32;

/// A save is followed by two lists, and a list is over sooner than a thread can sleep and be woken. So
/// both sides stay awake this long.
const BRIEF: Duration = Duration::from_micros(300);

/// Once no write has ended for this long, reads stop waiting for writes, and see the latest commit.
const STALLED_AFTER: Duration = Duration::from_secs(1);

/// A thread ends after this long without work.
const IDLE_FOR: Duration = Duration::from_secs(300);

/// Every scheduler that has a thread, by its store's location. It is locked only under the GIL, so a `fork`
/// cannot copy it in its locked state.
static ALL: Mutex<Vec<(Arc<str>, Weak<Scheduler>)>> = Mutex::new(Vec::new());

/// Work for a scheduler. Neither step may panic.
pub trait Work: Send {
    /// Does the work. Returns whether it gave up at the store's timeout.
    fn run(&mut self, behind_a_timeout: bool) -> bool;

    /// Tells the caller, once later tasks no longer wait for this one.
    fn announce(self: Box<Self>);
}

struct Task {
    work: Box<dyn Work>,
    access: Access,
    submitted_at: Instant,
    ticket: Ticket,
    /// The earlier writes that it could observe.
    after: Vec<Ticket>,
}

#[derive(Default)]
struct Queue {
    ready: VecDeque<Task>,
    running: usize,
}

impl Queue {
    fn runnable(&self) -> usize {
        self.ready.len().min(MOST_AT_ONCE - self.running)
    }
}

const READS: usize = 0;
const OTHERS: usize = 1;

#[derive(Default)]
struct State {
    queues: [Queue; 2],
    /// The unfinished writes, each with the tasks other than reads that wait for it. Those take no thread.
    writes: Writes<Task>,
    threads: usize,
    /// A thread is watching the queues, and need not be woken.
    watched: bool,
    /// When a write last ended in time, or began with none before it.
    progressed_at: Option<Instant>,
    timed_out_at: Option<Instant>,
}

impl State {
    fn runnable(&self) -> usize {
        self.queues.iter().map(Queue::runnable).sum()
    }

    fn running(&self) -> usize {
        self.queues.iter().map(|queue| queue.running).sum()
    }

    fn enqueue(&mut self, mut task: Task) {
        if matches!(task.access, Access::Read(_)) {
            return self.queues[READS].ready.push_back(task);
        }
        match self.writes.first_unfinished(&mut task.after) {
            Some(waiting) => waiting.push(task),
            None => self.queues[OTHERS].ready.push_back(task),
        }
    }
}

#[derive(Default)]
pub struct Scheduler {
    state: Mutex<State>,
    /// What a watching thread looks at, without the lock.
    has_work: AtomicBool,
    work_arrived: Condvar,
    write_ended: Condvar,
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

/// Whether every task of every store has ended.
#[pyfunction]
pub fn is_idle(_attached: Python<'_>) -> bool {
    lock(&ALL).iter().filter_map(|(_, scheduler)| scheduler.upgrade()).all(|scheduler| {
        let state = lock(&scheduler.state);
        state.running() + state.runnable() == 0
    })
}

/// For a forked child, which has none of the threads. The queued tasks are its parent's to finish.
#[pyfunction]
pub fn forget_threads(py: Python<'_>) {
    lock(&ALL).clear();
    CollectorPause::end(py);
}

impl Scheduler {
    /// The one that serves every handle to the store at `location`.
    pub fn of(_attached: Python<'_>, location: &Arc<str>) -> Arc<Self> {
        let mut all = lock(&ALL);
        all.iter().filter(|(own, _)| own == location).find_map(|(_, known)| known.upgrade()).unwrap_or_else(
            || {
                let new = Arc::default();
                all.retain(|(_, scheduler)| scheduler.strong_count() > 0);
                all.push((Arc::clone(location), Arc::downgrade(&new)));
                new
            },
        )
    }

    /// Once submitted, the work is run, whatever becomes of the caller.
    pub fn submit(self: &Arc<Self>, access: Access, work: Box<dyn Work>) -> std::io::Result<()> {
        let (submitted_at, mut state) = (Instant::now(), lock(&self.state));
        if state.threads == 0 {
            self.add_thread(&mut state)?;
        }
        if state.writes.is_empty() {
            state.progressed_at = Some(submitted_at);
        }
        let (ticket, after) = state.writes.begin(&access);
        state.enqueue(Task { work, access, submitted_at, ticket, after });
        self.find_threads(state);
        Ok(())
    }

    fn add_thread(self: &Arc<Self>, state: &mut State) -> std::io::Result<()> {
        let this = Arc::clone(self);
        // The thread stays known to Python, which would otherwise set it up anew for each announcement.
        let serve = move || Python::try_attach(|py| py.detach(|| this.serve()));
        std::thread::Builder::new().name("turntree".to_owned()).spawn(serve).map(|_| state.threads += 1)
    }

    /// Sees that a thread will take up the next task. That one sees to the task after it.
    fn find_threads(self: &Arc<Self>, mut state: MutexGuard<'_, State>) {
        let runnable = state.runnable();
        self.has_work.store(runnable > 0, Ordering::Relaxed);
        if runnable == 0 || state.watched {
            return;
        }
        if state.threads == state.running() {
            // If the system has no thread to spare, the task waits for a running one.
            _ = self.add_thread(&mut state);
        } else {
            drop(state);
            self.work_arrived.notify_one();
        }
    }

    fn serve(self: &Arc<Self>) {
        let mut state = lock(&self.state);
        loop {
            let Some(queue) = state.queues.iter().position(|queue| queue.runnable() > 0) else {
                let waited =
                    self.work_arrived.wait_timeout_while(state, IDLE_FOR, |state| state.runnable() == 0);
                let idle;
                (state, idle) = waited.unwrap_or_else(PoisonError::into_inner);
                if idle.timed_out() {
                    return state.threads -= 1;
                }
                continue;
            };
            let Some(task) = state.queues[queue].ready.pop_front() else { continue };
            state.queues[queue].running += 1;
            let behind_a_timeout = state.timed_out_at > Some(task.submitted_at);
            self.find_threads(state);
            self.complete(task, behind_a_timeout);

            state = lock(&self.state);
            state.queues[queue].running -= 1;
            if !state.watched && state.runnable() == 0 {
                state.watched = true;
                drop(state);
                briefly(|| self.has_work.load(Ordering::Relaxed));
                state = lock(&self.state);
                state.watched = false;
            }
        }
    }

    fn complete(self: &Arc<Self>, mut task: Task, behind_a_timeout: bool) {
        self.wait_for_writes(&mut task.after);
        let timed_out = task.work.run(behind_a_timeout);
        if let Access::Write(scope) = &task.access {
            let mut state = lock(&self.state);
            *if timed_out { &mut state.timed_out_at } else { &mut state.progressed_at } =
                Some(Instant::now());
            for waiting in state.writes.end(scope, task.ticket) {
                state.enqueue(waiting);
            }
            if state.queues[READS].running > 0 {
                self.write_ended.notify_all();
            }
            self.find_threads(state);
        }
        task.work.announce();
    }

    /// Only a read gets here with writes still to wait for.
    fn wait_for_writes(&self, after: &mut Vec<Ticket>) {
        let mut state = lock(&self.state);
        while state.writes.first_unfinished(after).is_some()
            && let Some(left) = state.progressed_at.and_then(|at| STALLED_AFTER.checked_sub(at.elapsed()))
        {
            state = self.write_ended.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}
