//! Reads and encodes conversations on several threads, and commits them in batches, in order.

use std::sync::mpsc::sync_channel;
use std::thread;

use super::{NoteKind, Subject, Transfer, TransferOptions, own};
use crate::store::parallel;
use crate::store::write::batch::Prepared;
use crate::{Error, Outcome, Result, Store};

/// A batch is committed at this many bytes of rows, or this many conversations. Other writers wait for one at most.
const BATCH_BYTES: usize = 4 << 20;
const BATCH_CONVERSATIONS: usize = 1024;

/// One conversation, ready to be saved. None if it turned out not to be selected.
pub(super) struct Parcel {
    pub(super) subject: Subject,
    pub(super) repairs: Vec<String>,
    pub(super) prepared: Result<Option<Prepared>>,
}

impl Store {
    /// Merges in the parcel of each item.
    pub(super) fn receive<T: Send>(
        &self,
        (items, total): (impl Iterator<Item = T> + Send, Option<u64>),
        prepare: impl Fn(T) -> Parcel + Sync,
        options: &TransferOptions<'_>,
        mut tally: Transfer,
    ) -> Result<Transfer> {
        thread::scope(|scope| {
            let (batches, to_commit) = sync_channel::<Vec<Parcel>>(0);
            let committer = scope.spawn(crate::wait::inherit_stop(move || {
                to_commit
                    .into_iter()
                    .try_for_each(|batch| self.commit_parcels(batch, options.force, &mut tally))?;
                Ok(tally)
            }));
            let (mut batch, mut bytes, mut done) = (Vec::new(), 0, 0);
            // A committer that has hung up has an error of its own to give.
            let send = |batch| batches.send(batch).map_err(|_| Error::Interrupted);
            let read = parallel::in_order(items, prepare, |parcel| {
                bytes += parcel.prepared.iter().flatten().map(Prepared::bytes).sum::<usize>();
                batch.push(parcel);
                if bytes >= BATCH_BYTES || batch.len() >= BATCH_CONVERSATIONS {
                    bytes = 0;
                    send(std::mem::take(&mut batch))?;
                }
                done += 1;
                options.advance(done, total)
            });
            let read = read.and_then(|()| send(batch));
            drop(batches);
            let committed: Result<Transfer> =
                committer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            committed.and_then(|tally| read.map(|()| tally))
        })
    }

    fn commit_parcels(&self, parcels: Vec<Parcel>, force: bool, tally: &mut Transfer) -> Result<()> {
        let batch: Vec<&Prepared> =
            parcels.iter().flat_map(|parcel| parcel.prepared.iter().flatten()).collect();
        let mut results = self.save_batch(&batch, force)?.into_iter();
        for Parcel { subject, repairs, prepared } in parcels {
            let saved = match own(prepared)? {
                Ok(Some(_)) => results.next().unwrap_or(Err(Error::Closed)),
                Ok(None) => continue,
                Err(error) => Err(error),
            };
            match saved {
                Ok(Outcome::StillDeleted) => {
                    tally.skip(&subject, "it was deleted from the store; force brings it back")
                }
                Err(Error::V1OverV2 { .. }) => {
                    tally.skip(&subject, "the store has converted it to v2; force merges this copy in")
                }
                Err(error) => tally.fail(&subject, &error),
                Ok(outcome) => {
                    *match outcome {
                        Outcome::Created | Outcome::Restored => &mut tally.added,
                        Outcome::Unchanged => &mut tally.unchanged,
                        _ => &mut tally.updated,
                    } += 1;
                    tally.repaired += u64::from(!repairs.is_empty());
                    tally.note(NoteKind::Repaired, &subject, repairs);
                }
            }
        }
        Ok(())
    }
}
