//! Transcript reports.

use super::Store;
use super::place::{Commit, Place};
use crate::model::Nodes;
use crate::report::{self, Placed, Report};
use crate::tables::{AnyDraft, Draft};
use crate::{Exchange, Outcome, Partition, Record, Result};

/// Incremental transcript reports, which a [`Reporter`](crate::Reporter) makes.
impl Store {
    /// Makes the transcript equal to what the report's sender displays, in one commit, and creates the
    /// conversation if need be. Returns the acknowledgement, as JSON text.
    ///
    /// A changed or shortened past becomes a branch. A report that is repeated, or that a later one has
    /// overtaken, changes nothing. One that builds on something which is not stored fails with
    /// [`Error::Resync`](crate::Error::Resync).
    pub fn apply_report(&self, partition: &Partition, id: &str, report: &str) -> Result<String> {
        let report = Report::parse(report)?;
        self.at(partition, id, |place| place.report(&report))
    }

    /// The transcript with its marks, as JSON text for [`Reporter::resume`](crate::Reporter::resume).
    pub fn restore(&self, partition: &Partition, id: &str) -> Result<String> {
        self.find_v2(partition, id, |draft| report::restore(draft))
    }
}

impl Place<'_> {
    fn report(&self, report: &Report) -> Result<(Commit, String)> {
        let stored = self.open()?;
        let mut outcome = if stored.is_some() { Outcome::Updated } else { Outcome::Created };
        let blank =
            || AnyDraft::V2(Draft::new(self.cache, self.slot, &Record::new(self.id, report::title(None))));
        let (commit, acknowledgement) = self.edit(stored.unwrap_or_else(blank), |draft| {
            let mut placed = Placed::new(draft, report)?;
            if !draft.note_report(report.sender, report.number) {
                outcome = Outcome::Unchanged;
            } else {
                if placed.needs_root() {
                    *draft = draft.successor(&report::lift_root(&draft.record()?)?);
                    placed = Placed::new(draft, report)?;
                }
                report::apply(draft, &mut placed)?;
            }
            // Reported exchanges have no time of their own, so only their number tells an old copy.
            match self.tombstone {
                Some(deleted) if draft.tree().len() as u64 - 1 > deleted.exchanges() => {
                    outcome = Outcome::Restored
                }
                Some(_) => outcome = Outcome::StillDeleted,
                None => {}
            }
            Ok(acknowledge(draft, report, outcome, &placed))
        })?;
        let writes = !matches!(outcome, Outcome::Unchanged | Outcome::StillDeleted);
        Ok((if writes { commit } else { Commit::default() }, acknowledgement))
    }
}

fn acknowledge(draft: &Draft<'_, Exchange>, report: &Report, outcome: Outcome, placed: &Placed) -> String {
    if outcome == Outcome::StillDeleted {
        return report::acknowledgement(report, outcome.as_str(), None, &[]);
    }
    let leaf = draft.tree().leaf().map(|leaf| draft.tree().id(leaf).as_str());
    report::acknowledgement(report, outcome.as_str(), leaf, &placed.marks(draft))
}
