//! Group commit. Each thread runs its own job on the open transaction and leaves it to the next in line;
//! the one that finds nobody waiting commits for all. So a lone writer never waits, and the slower the
//! disk, the larger the groups.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use super::failure::is_secondhand;
use super::transaction::Transaction;
use crate::Result;
use crate::backend::Write;
use crate::backend::fork::lock;

/// Bounds how long a job waits for its commit, and how long other processes wait for the file.
const MOST_JOBS: usize = 128;

#[derive(Default)]
pub(super) struct Writers {
    /// Each thread holds a clone from when it joins the line until it has its answer.
    present: Arc<()>,
    waiting: AtomicUsize,
    open: Mutex<Option<Group>>,
}

struct Group {
    transaction: Transaction,
    jobs: usize,
    outcome: Arc<OnceLock<Outcome>>,
}

enum Outcome {
    Ended(Result<()>),
    /// Another job spoiled the transaction.
    RunAgain,
}

impl Group {
    fn end(self) {
        if self.transaction.changes() == 0 {
            self.transaction.abort();
        } else {
            let committed = self.transaction.commit();
            self.outcome.get_or_init(|| Outcome::Ended(committed));
        }
    }
}

impl Writers {
    #[cfg(test)]
    pub(super) fn waiting(&self) -> usize {
        self.waiting.load(Ordering::SeqCst)
    }

    pub(super) fn is_busy(&self) -> bool {
        Arc::strong_count(&self.present) > 1
    }

    /// Runs `work` with no transaction open.
    pub(super) fn exclude<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut open = lock(&self.open);
        if let Some(group) = open.take() {
            group.end();
        }
        work()
    }

    pub(super) fn write(
        &self,
        begin: impl Fn() -> Result<Transaction>,
        job: &mut dyn FnMut(&dyn Write) -> Result<()>,
    ) -> Result<()> {
        let (_present, mut retries) = (Arc::clone(&self.present), super::RETRIES);
        loop {
            match self.take_turn(&begin, job) {
                Ok(Some(result)) => return result,
                Ok(None) => {}
                Err(error) if is_secondhand(&error) && retries > 0 => retries -= 1,
                Err(error) => return Err(error),
            }
        }
    }

    /// Returns the call's result, or `None` to run again. An outer error means that nothing landed.
    fn take_turn(
        &self,
        begin: impl Fn() -> Result<Transaction>,
        job: &mut dyn FnMut(&dyn Write) -> Result<()>,
    ) -> Result<Option<Result<()>>> {
        self.waiting.fetch_add(1, Ordering::SeqCst);
        let mut open = lock(&self.open);
        self.waiting.fetch_sub(1, Ordering::SeqCst);
        let mut group = match open.take() {
            Some(group) => group,
            None => Group { transaction: begin()?, jobs: 0, outcome: Arc::default() },
        };
        group.jobs += 1;
        let outcome = Arc::clone(&group.outcome);

        let before = group.transaction.changes();
        let ran = panic::catch_unwind(AssertUnwindSafe(|| job(&group.transaction)));
        let changes = group.transaction.changes();
        let failure = group.transaction.failure().cloned();

        if failure.is_some() || (changes > before && !matches!(ran, Ok(Ok(())))) {
            group.transaction.abort();
            outcome.get_or_init(|| Outcome::RunAgain);
            drop(open);
            let result = ran.unwrap_or_else(|payload| panic::resume_unwind(payload));
            return failure.map_or(Ok(Some(result)), Err);
        }

        if group.jobs < MOST_JOBS && self.waiting.load(Ordering::SeqCst) > 0 {
            *open = Some(group);
        } else {
            group.end();
        }
        drop(open);

        let result = ran.unwrap_or_else(|payload| panic::resume_unwind(payload));
        if changes == 0 {
            return Ok(Some(result));
        }
        // Even a job that wrote nothing has seen the others' writes, so its answer stands only if they do.
        Ok(match outcome.wait() {
            Outcome::Ended(committed) => Some(committed.clone().and(result)),
            Outcome::RunAgain => None,
        })
    }
}
