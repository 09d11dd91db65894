//! Runs a job on one conversation, and commits what it returns.
//!
//! A file has one writer at a time. A thread that would only wait for it works on the latest commit meanwhile,
//! and in its turn writes the rows that it has made, unless the conversation has changed since.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU32, Ordering};

use super::target::{Commit, Target};
use crate::backend::Backend;
use crate::backend::Read;
use crate::store::Store;
use crate::tables::{Head, Slot, head, partitions};
use crate::{Partition, Result};

/// How many threads are writing each conversation, by a hash of its name. Only a thread that is alone works
/// ahead, so two conversations with one hash merely make it wait as usual.
pub(in crate::store) struct Writing([AtomicU32; 1024]);

struct Counted<'a>(&'a AtomicU32);

impl Writing {
    pub(in crate::store) fn new() -> Self {
        Self([const { AtomicU32::new(0) }; _])
    }

    /// Counts this thread in, and says whether it is the only one.
    fn enter(&self, partition: &Partition, id: &str) -> (Counted<'_>, bool) {
        let hash = foldhash::fast::FixedState::default().hash_one((partition, id));
        let counter = &self.0[hash as usize % self.0.len()];
        (Counted(counter), counter.fetch_add(1, Ordering::Relaxed) == 0)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

/// What a job returned before its turn, and the state that it saw.
struct Ahead<T> {
    slot: Slot,
    head: Head,
    original: Option<Vec<u8>>,
    commit: Commit,
    result: T,
}

impl<T> Ahead<T> {
    /// The heads of the conversation and of its kept original vouch for all that a job can read.
    fn fits(&self, target: &Target<'_>) -> Result<bool> {
        Ok(self.slot == target.slot
            && Some(&self.head) == target.sound_head()
            && self.original == head::row(target.tx, target.slot.original())?)
    }
}

impl Store {
    /// `job` may run more than once, and only its last run counts.
    pub(in crate::store) fn at<T>(
        &self,
        partition: &Partition,
        id: &str,
        mut job: impl FnMut(&Target<'_>) -> Result<(Commit, T)>,
    ) -> Result<T> {
        let ((_counted, is_alone), mut ahead) = (self.0.writing.enter(partition, id), None);
        if is_alone && self.0.backend.is_busy() {
            // An error counts only if the job meets it again in its turn.
            ahead = self.reading(|tx| self.ahead(tx, partition, id, &mut job)).unwrap_or_default();
        }
        self.writing(|tx| {
            let target = self.target(tx, partition, id)?;
            target.check_revision(self.1)?;
            let (commit, result) = match ahead.take() {
                Some(ahead) if ahead.fits(&target)? => (ahead.commit, ahead.result),
                _ => job(&target)?,
            };
            target.apply(tx, &commit)?;
            Ok(result)
        })
    }

    /// None if the conversation is not stored. Without a head to compare, nothing would show that it had changed.
    fn ahead<T>(
        &self,
        tx: &dyn Read,
        partition: &Partition,
        id: &str,
        job: impl FnOnce(&Target<'_>) -> Result<(Commit, T)>,
    ) -> Result<Option<Ahead<T>>> {
        let target = self.look_at(tx, partition, id, Slot::new(partitions::home(tx, partition)?, id))?;
        let (slot, Some(head)) = (target.slot, target.sound_head().cloned()) else { return Ok(None) };
        let (commit, result) = job(&target)?;
        Ok(Some(Ahead { slot, head, original: head::row(tx, slot.original())?, commit, result }))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;
    use crate::chat::edit;
    use crate::{Error, Message, NewExchange, Status};

    fn ada() -> Partition {
        Partition::new("chat", "ada")
    }

    fn saying(text: &str) -> NewExchange {
        NewExchange { input: Some(Message::user(text)), status: Some(Status::Ok), ..NewExchange::default() }
    }

    /// Appends behind a writer that stays until the job has run, and does `meanwhile` before the job's turn.
    /// Gives how often the job ran, and the transcript.
    fn append_behind_a_writer(meanwhile: impl Fn(&Store)) -> Result<(usize, Vec<Message>)> {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::open(directory.path().join("store"))?;
        store.create(&ada(), "c", "Tides")?;
        store.append(&ada(), "c", &saying("first"))?;
        let (step, mut runs) = (Barrier::new(2), 0);
        std::thread::scope(|scope| {
            scope.spawn(|| store.writing(|_| Ok([step.wait(), step.wait()])));
            step.wait();
            store.at(&ada(), "c", |target| {
                runs += 1;
                let mut draft = target.require()?;
                edit::append(&mut draft, &saying("last"))?;
                let made = target.commit(draft).map(|commit| (commit, ()));
                if runs == 1 {
                    step.wait();
                    meanwhile(&store);
                }
                made
            })
        })?;
        assert!(store.verify()?.damage.is_empty());
        Ok((runs, store.transcript(&ada(), "c")?))
    }

    #[test]
    fn work_done_while_waiting_is_not_repeated() {
        let (runs, shown) =
            append_behind_a_writer(|store| store.create(&ada(), "d", "Knots").unwrap()).unwrap();
        assert_eq!((runs, shown), (1, ["first", "last"].map(Message::user).into()));
    }

    #[test]
    fn work_done_on_an_overtaken_state_is_done_again() {
        let overtake = |store: &Store| _ = store.append(&ada(), "c", &saying("between")).unwrap();
        let (runs, shown) = append_behind_a_writer(overtake).unwrap();
        assert_eq!((runs, shown), (2, ["first", "between", "last"].map(Message::user).into()));
    }

    #[test]
    fn work_done_before_an_original_was_kept_is_done_again() {
        let keep = |store: &Store| {
            let original = store.get(&ada(), "c").unwrap().unwrap().downgrade().unwrap().record;
            let commit = |target: &Target<'_>| {
                Ok((Commit { original: Some(target.keep(Some(&original))?), ..Commit::default() }, ()))
            };
            store.at(&ada(), "c", commit).unwrap();
        };
        assert_eq!(append_behind_a_writer(keep).unwrap().0, 2);
    }

    #[test]
    fn work_done_before_a_deletion_does_not_undo_it() {
        let outcome = append_behind_a_writer(|store| _ = store.delete(&ada(), "c").unwrap());
        assert!(matches!(outcome, Err(Error::ConversationNotFound { .. })), "{outcome:?}");
    }
}
