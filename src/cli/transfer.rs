//! Commands that move many conversations.

use std::io;
use std::ops::ControlFlow;
use std::path::Path;

use indicatif::{ProgressBar, ProgressStyle};

use super::args::{Bulk, Copy, Downgrade, Export, Import};
use super::terminal::{self, plain};
use super::{Exit, Out, ignore_closed_pipe, key, quantity, signals, status};
use crate::{Describe, Error, Format, Note, NoteKind, Selection, Store, Transfer, TransferOptions};

/// So many notes of each kind but failures are printed, unless JSON is asked for.
const MOST_NOTES: usize = 40;

pub(super) fn import(Import { bulk, sources, force }: &Import, out: Out<'_>) -> Exit {
    let paths: Vec<&Path> =
        sources.iter().map(|path| if path == "-" { Path::new("/dev/stdin") } else { path }).collect();
    let place = &bulk.of.whole.place;
    let opening = place.options()?;
    let open = || opening.open(&place.store);
    let tally = bulk.run(*force, |options| Store::import_into(open, &paths, options))?;
    bulk.finish("imported", &tally, out)
}

pub(super) fn export(Export { bulk, to, schema, format, force }: &Export, out: Out<'_>) -> Exit {
    let format = format.unwrap_or(Format::Records(*schema));
    let store = bulk.of.whole.place.open()?;
    if store.is_encrypted() && !bulk.of.whole.json {
        terminal::complain("An export is not encrypted: anyone who has it can read it.");
    }
    if to == "-" {
        let tally = bulk.run(*force, |options| store.export_lines(out, format, options))?;
        return bulk.finish("written", &tally, &mut io::stderr());
    }
    let tally = signals::tidily(|| Ok(bulk.run(*force, |options| store.export(to, format, options))?))?;
    bulk.finish("written", &tally, out)
}

pub(super) fn copy(Copy { bulk, other, target_key_file, decrypt, force }: &Copy, out: Out<'_>) -> Exit {
    let (place, selection) = (&bulk.of.whole.place, bulk.selection());
    let store = place.open()?;
    if selection != Selection::default() {
        // First, so that a mistyped name leaves no empty store behind.
        _ = store.survey_some(&selection)?;
    }
    let other = match target_key_file {
        Some(file) => place.options()?.key(key::read(file)?).open(other)?,
        None if *decrypt => place.options()?.key(None).open(other)?,
        None => place.options()?.open(other)?,
    };
    let copy = if *decrypt { Store::copy_decrypting } else { Store::copy };
    let tally = bulk.run(*force, |options| copy(&store, &other, options))?;
    other.close()?;
    bulk.finish("copied", &tally, out)
}

pub(super) fn downgrade(Downgrade { bulk, consent }: &Downgrade, out: Out<'_>) -> Exit {
    let store = bulk.of.whole.place.open()?;
    if consent.dry_run || !consent.yes {
        let plan = bulk.run(false, |options| store.downgrade(true, options))?;
        if consent.dry_run || plan.updated == 0 {
            return bulk.finish("would be downgraded", &plan, out);
        }
        consent.ask(&format!(
            "turn {} into v1, and drop what v1 cannot hold",
            quantity::count(plan.updated, "conversation")
        ))?;
    }
    bulk.finish("downgraded", &bulk.run(false, |options| store.downgrade(false, options))?, out)
}

impl Bulk {
    fn selection(&self) -> Selection {
        self.of.names.select(self.id.as_ref())
    }

    /// Does the work under a progress bar, which is drawn only on a terminal.
    fn run(
        &self,
        force: bool,
        work: impl FnOnce(&TransferOptions<'_>) -> crate::Result<Transfer>,
    ) -> crate::Result<Transfer> {
        let style = |template| {
            ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar())
        };
        let bar = ProgressBar::no_length().with_style(style("{spinner} {human_pos} conversations"));
        let progress = |done, total: Option<u64>| {
            if let Some(total) = total.filter(|_| done == 1) {
                bar.set_style(style("{wide_bar} {human_pos}/{human_len} conversations, {eta} left"));
                bar.set_length(total);
            }
            bar.set_position(done);
            ControlFlow::Continue(())
        };
        let tally = work(&TransferOptions { selection: self.selection(), force, progress: Some(&progress) });
        bar.finish_and_clear();
        tally
    }

    fn finish(&self, verb: &str, tally: &Transfer, out: Out<'_>) -> Exit {
        let seen = tally.added + tally.updated + tally.unchanged + tally.skipped + tally.failed;
        if seen == 0 && self.selection() != Selection::default() {
            return Err(Error::NothingSelected.into());
        }
        ignore_closed_pipe(match self.of.whole.json {
            true => writeln!(out, "{}", tally.describe().to_portable()),
            false => summarize(verb, tally, out),
        })?;
        Ok(if tally.failed > 0 { status::SOME_FAILED } else { status::OK })
    }
}

fn summarize(verb: &str, tally: &Transfer, out: Out<'_>) -> io::Result<()> {
    for kind in [NoteKind::Repaired, NoteKind::Dropped, NoteKind::Skipped] {
        let mut notes = tally.notes.iter().filter(|note| note.kind == kind);
        notes.by_ref().take(MOST_NOTES).try_for_each(|note| writeln!(out, "{}", plain(&line(note))))?;
        if let more @ 1.. = notes.count() {
            writeln!(out, "{}: {more} more notes, which --json lists", kind.as_str())?;
        }
    }
    out.flush()?;
    tally
        .notes
        .iter()
        .filter(|note| note.kind == NoteKind::Failed)
        .for_each(|note| terminal::complain(&line(note)));
    let updated = if tally.added > 0 { tally.updated } else { 0 };
    let others = [
        (updated, "of them updated"),
        (tally.repaired, "repaired"),
        (tally.unchanged, "unchanged"),
        (tally.skipped, "skipped"),
        (tally.failed, "failed"),
    ];
    let others: String = others
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!(", {count} {what}"))
        .collect();
    writeln!(out, "{} {verb}{others}", quantity::count(tally.added + tally.updated, "conversation"))
}

fn line(Note { kind, subject, reason }: &Note) -> String {
    let name = match (&subject.source, &subject.id) {
        (Some(source), Some(id)) if *kind == NoteKind::Failed && !source.ends_with(id) => {
            format!(" {id} in {source}")
        }
        (Some(source), None) => format!(" {source}"),
        (_, Some(id)) => format!(" {id}"),
        (None, None) => String::new(),
    };
    format!("{}{name}: {reason}", kind.as_str())
}
