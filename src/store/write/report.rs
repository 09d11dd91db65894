//! Transcript reports.

use super::target::{Commit, Target};
use crate::model::Nodes;
use crate::report::{self, Placed, Report};
use crate::shinychat::{deleted, stored};
use crate::store::Store;
use crate::{Outcome, Partition, Result, chat};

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
        self.at(partition, id, |target| target.report(&report))
    }

    /// The transcript with its marks, as JSON text for [`Reporter::resume`](crate::Reporter::resume).
    pub fn restore(&self, partition: &Partition, id: &str) -> Result<String> {
        self.find_v2(partition, id, |draft| report::restore(draft))
    }
}

impl Target<'_> {
    fn report(&self, report: &Report) -> Result<(Commit, String)> {
        let (stored, tombstone) = (self.open()?, self.deleted()?);
        let mut outcome = if stored.is_some() { Outcome::Updated } else { Outcome::Created };
        let (mut draft, conversion) =
            stored::upgraded(stored.map_or_else(|| self.blank(report::title(None)), Ok)?)?;
        if draft.tree().len() == 0 {
            chat::edit::plant(&mut draft)?;
        }
        let (mut placed, mut found_deleted) = (Placed::new(&draft, report)?, None);
        if let Some(tombstone) = &tombstone {
            let (count, more) = deleted::leading_messages(tombstone, placed.unmatched(), self.head.is_none());
            placed.drop_unmatched(&draft, count);
            if placed.unmatched().is_empty() && (self.head.is_none() || (count > 0 && placed.is_at_start())) {
                return Ok((
                    Commit::default(),
                    report::acknowledgement(report, Outcome::StillDeleted.as_str(), None, &[]),
                ));
            }
            (outcome, found_deleted) =
                (if self.head.is_none() && count > 0 { Outcome::Restored } else { outcome }, more);
        }
        if draft.note_sender(report.sender, report.number) {
            report::apply(&mut draft, &mut placed)?;
        } else {
            outcome = Outcome::Unchanged;
        }
        let leaf = draft.tree().leaf().map(|leaf| draft.tree().id(leaf).as_str());
        let acknowledgement = report::acknowledgement(report, outcome.as_str(), leaf, &placed.marks(&draft));
        if outcome == Outcome::Unchanged {
            return Ok((Commit::default(), acknowledgement));
        }
        let original = self.keep_if_lossy(conversion.as_ref())?;
        Ok((Commit { original, ..self.commit_deleting(draft, found_deleted)? }, acknowledgement))
    }
}
