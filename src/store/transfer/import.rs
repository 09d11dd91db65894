//! From files into a store.

use std::path::Path;

use super::pipeline::Parcel;
use super::{Subject, Transfer, TransferOptions};
use crate::shinychat::history::{Envelope, Item, Sources};
use crate::store::write::batch::Prepared;
use crate::{Partition, Result, Selection, Store};

/// Moving conversations in bulk. One that fails stops no other, and is named in the result.
impl Store {
    /// Merges in shinychat's history directories, files of records as JSON or JSON Lines, and the exports of
    /// ChatGPT, Claude.ai, Open WebUI, LibreChat, OpenAI chat and ShareGPT as files, folders or zips. The sources
    /// are never written. It is safe to interrupt and to repeat, and never undoes newer work.
    ///
    /// History whose directory names hide its owner is found as soon as they ask for it. A bare record
    /// goes to the selection's partition, whose names default to `chat` and the empty string.
    pub fn import(&self, sources: &[impl AsRef<Path>], options: &TransferOptions<'_>) -> Result<Transfer> {
        Self::import_into(|| Ok(self.clone()), sources, options)
    }

    /// Calls `open` only if there is something to import, or nothing went wrong. So a mistake leaves no
    /// empty store behind.
    pub(crate) fn import_into(
        open: impl FnOnce() -> Result<Self>,
        sources: &[impl AsRef<Path>],
        options: &TransferOptions<'_>,
    ) -> Result<Transfer> {
        let (sources, mut tally) = (Sources::find(sources)?, Transfer::default());
        let (count, mut passed) = (sources.count(), 0);
        let (mut items, mut first) = (sources.into_items(), None);
        for item in &mut items {
            match parcel(&item, &options.selection) {
                Parcel { prepared: Ok(None), .. } => {}
                Parcel { prepared: Err(error), subject, .. } => tally.fail(&subject, &error),
                ready => {
                    first = Some(ready);
                    break;
                }
            }
            crate::wait::check_interrupt()?;
            passed += 1;
        }
        if first.is_none() && (tally.failed > 0 || options.selection != Selection::default()) {
            return Ok(tally);
        }
        // The first is ready, and the others are still to be read.
        let all = first.into_iter().map(Ok).chain(items.map(Err));
        let prepare =
            |own: Result<Parcel, Item>| own.unwrap_or_else(|item| parcel(&item, &options.selection));
        open()?.receive((all, count.map(|count| count - passed)), prepare, options, tally)
    }
}

fn parcel(item: &Item, selection: &Selection) -> Parcel {
    let position = item.position.map(|(unit, number)| format!(", {unit} {number}")).unwrap_or_default();
    let mut subject =
        Subject { source: Some(format!("{}{position}", item.path.display())), ..Subject::default() };
    let Envelope { partition, record, original, written, repairs, made_from } = match item.read(selection) {
        Ok(Some(envelope)) => envelope,
        other => return Parcel { subject, repairs: Vec::new(), prepared: other.map(|_| None) },
    };
    let partition = partition.unwrap_or_else(|| {
        Partition::new(
            selection.chat_id.clone().unwrap_or_else(|| "chat".into()),
            selection.scope.clone().unwrap_or_default(),
        )
    });
    let id = &record.header().id;
    let is_selected = selection.covers(&partition) && selection.id.as_ref().is_none_or(|own| own == id);
    (subject.partition, subject.id) = (Some(partition.clone()), Some(id.clone()));
    let prepared = is_selected
        .then(|| Prepared::new(partition, &record, original, written).map(|own| own.made_from(made_from)))
        .transpose();
    Parcel { subject, repairs, prepared }
}
