//! Work on many conversations, in which one that fails stops no other.

mod copy;
mod documents;
mod downgrade;
mod export;
mod import;
mod pipeline;

use std::fmt;
use std::ops::ControlFlow;

use crate::{Error, Partition, Result, Selection};

/// Told how many conversations are done, and of how many if that is known. It can ask to stop.
pub type Progress<'a> = &'a (dyn Fn(u64, Option<u64>) -> ControlFlow<()> + Sync);

/// How to import, export, copy or downgrade.
#[derive(Clone, Default)]
pub struct TransferOptions<'a> {
    /// Which conversations. In an import, it also names the partition of a record that has none of its own.
    pub selection: Selection,
    /// In an import or a copy: also bring back what was deleted, and merge v1 into what is now v2. In an
    /// export: overwrite files that no export wrote.
    pub force: bool,
    /// Called on the calling thread after each conversation.
    pub progress: Option<Progress<'a>>,
}

impl TransferOptions<'_> {
    fn advance(&self, done: u64, total: Option<u64>) -> Result<()> {
        if self.progress.is_some_and(|progress| progress(done, total).is_break()) {
            Err(Error::Interrupted)
        } else {
            crate::wait::check_interrupt()
        }
    }
}

impl fmt::Debug for TransferOptions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TransferOptions")
            .field("selection", &self.selection)
            .field("force", &self.force)
            .finish_non_exhaustive()
    }
}

/// What became of the conversations. Each counts under one of the first five.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "some conversations may have failed"]
pub struct Transfer {
    /// New to the target.
    pub added: u64,
    /// Already there, and now changed.
    pub updated: u64,
    /// Already there, with nothing to gain.
    pub unchanged: u64,
    /// Deleted from the target, or converted there since. In an export, of no use to the format.
    pub skipped: u64,
    /// Unreadable, or refused.
    pub failed: u64,
    /// How many of them needed repairs.
    pub repaired: u64,
    /// Each repair, loss, skip and failure.
    pub notes: Vec<Note>,
}

/// Something to know about one conversation.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Note {
    /// What happened.
    pub kind: NoteKind,
    /// Which conversation, as far as that is known.
    pub subject: Subject,
    /// Why, or what.
    pub reason: String,
}

/// Names a conversation in a [`Note`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Subject {
    /// The file or directory that it came from.
    pub source: Option<String>,
    /// Its partition.
    pub partition: Option<Partition>,
    /// Its id.
    pub id: Option<String>,
}

/// The kinds of [`Note`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum NoteKind {
    /// Its files were damaged, and all that could be read was taken.
    Repaired,
    /// The other schema cannot express something.
    Dropped,
    /// It was left out on purpose.
    Skipped,
    /// It could not be read or written.
    Failed,
}

impl NoteKind {
    /// The name in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Repaired => "repaired",
            Self::Dropped => "dropped",
            Self::Skipped => "skipped",
            Self::Failed => "failed",
        }
    }
}

impl Subject {
    fn stored(partition: &Partition, id: &str) -> Self {
        Self { source: None, partition: Some(partition.clone()), id: Some(id.to_owned()) }
    }
}

impl Transfer {
    fn note(&mut self, kind: NoteKind, subject: &Subject, reasons: impl IntoIterator<Item = String>) {
        self.notes.extend(reasons.into_iter().map(|reason| Note { kind, subject: subject.clone(), reason }));
    }

    fn skip(&mut self, subject: &Subject, reason: &str) {
        self.skipped += 1;
        self.note(NoteKind::Skipped, subject, [reason.to_owned()]);
    }

    fn fail(&mut self, subject: &Subject, error: &Error) {
        self.failed += 1;
        self.note(NoteKind::Failed, subject, [error.to_string()]);
    }
}

impl super::Store {
    /// The selected conversations, with a tally that starts from the damage met on the way to them.
    fn survey(
        &self,
        selection: &Selection,
    ) -> Result<(Vec<super::read::inventory::PartitionList>, Transfer)> {
        let (found, mut tally) = (self.select_all(selection)?, Transfer::default());
        found.damage.iter().for_each(|error| tally.fail(&Subject::default(), error));
        match &selection.id {
            Some(id) if found.partitions.is_empty() && found.damage.is_empty() => Err(super::not_found(id)),
            _ => Ok((found.partitions, tally)),
        }
    }
}

/// Keeps an error that concerns one conversation, and passes on one that would fail all the others too.
fn own<T>(result: Result<T>) -> Result<Result<T>> {
    match result {
        Err(
            error @ (Error::Database { .. } | Error::TimedOut { .. } | Error::Closed | Error::Interrupted),
        ) => Err(error),
        result => Ok(result),
    }
}
