//! From a store into files.

use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;

use super::{NoteKind, Subject, Transfer, TransferOptions, own};
use crate::history::{self, Directory, Written};
use crate::store::inventory::{self, Shelf};
use crate::store::parallel;
use crate::{AnyRecord, Error, Partition, RecordV1, Result, Schema, Store};

/// A conversation in the schema that was asked for.
struct Outgoing {
    record: AnyRecord,
    original: Option<RecordV1>,
    dropped: Vec<String>,
}

impl Outgoing {
    fn new((record, original): (AnyRecord, Option<RecordV1>), schema: Option<Schema>) -> Result<Self> {
        Ok(match (record, schema) {
            (AnyRecord::V1(record), Some(Schema::V2)) => {
                let upgrade = record.upgrade();
                Self {
                    record: upgrade.record.into(),
                    original: (!upgrade.lossless).then_some(record),
                    dropped: upgrade.warnings,
                }
            }
            (AnyRecord::V2(record), Some(Schema::V1)) => {
                let downgrade = record.downgrade()?;
                Self { record: downgrade.record.into(), original: None, dropped: downgrade.dropped }
            }
            (record, _) => Self { record, original, dropped: Vec::new() },
        })
    }
}

impl Store {
    /// Writes a history directory for shinychat's file store, or JSON Lines if the path ends in `.jsonl`.
    /// Each conversation is in `schema`, or by default as it is stored.
    ///
    /// Unless forced, it overwrites no file of JSON Lines, and in a directory only what an export wrote.
    pub fn export(
        &self,
        path: impl AsRef<Path>,
        schema: Option<Schema>,
        options: &TransferOptions<'_>,
    ) -> Result<Transfer> {
        if crate::is_database(&path) {
            return Err(Error::operation(
                "an export is a directory or a file; use copy to fill a PostgreSQL database",
            ));
        }
        let (path, survey) = (path.as_ref(), self.survey(&options.selection)?);
        if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("jsonl") || ending == "ndjson") {
            return create(path, options.force, |file| {
                self.send_lines(survey, (file, path), schema, options)
            });
        }
        let mut directory = Directory::open(path)?;
        let write = |partition: &Partition, outgoing: &Outgoing| match directory.write(
            partition,
            &outgoing.record,
            options.force,
        ) {
            Err(Error::Io { path, source }) if source.kind() == ErrorKind::StorageFull => {
                Err(Error::Io { path, source })
            }
            written => Ok(written),
        };
        let tally = self.send(survey, schema, options, write)?;
        directory.finish().map(|()| tally)
    }

    /// Writes JSON Lines that `import` reads back with their partitions.
    pub fn export_lines(
        &self,
        out: impl Write,
        schema: Option<Schema>,
        options: &TransferOptions<'_>,
    ) -> Result<Transfer> {
        self.send_lines(self.survey(&options.selection)?, (out, Path::new("-")), schema, options)
    }

    fn send_lines(
        &self,
        survey: (Vec<Shelf>, Transfer),
        (out, name): (impl Write, &Path),
        schema: Option<Schema>,
        options: &TransferOptions<'_>,
    ) -> Result<Transfer> {
        let (mut out, failed) = (BufWriter::with_capacity(1 << 16, out), |error| Error::io(name, error));
        let tally = self.send(survey, schema, options, |partition, Outgoing { record, original, .. }| {
            out.write_all(history::envelope(partition, record, original.as_ref()).as_bytes())
                .map_err(failed)?;
            Ok(Ok(Written::New))
        })?;
        out.flush().map(|()| tally).map_err(failed)
    }

    /// `write` gives an outer error to stop, and an inner one to go on.
    fn send(
        &self,
        (shelves, mut tally): (Vec<Shelf>, Transfer),
        schema: Option<Schema>,
        options: &TransferOptions<'_>,
        mut write: impl FnMut(&Partition, &Outgoing) -> Result<Result<Written>>,
    ) -> Result<Transfer> {
        let all = inventory::conversations(&shelves);
        let (mut done, total) = (0, Some(all.len() as u64));
        let read = |(shelf, id)| {
            (
                shelf,
                id,
                self.load(shelf, id)
                    .and_then(|found| found.map(|found| Outgoing::new(found, schema)).transpose()),
            )
        };
        parallel::in_order(all.into_iter(), read, |(shelf, id, outgoing): (&Shelf, &str, _)| {
            let subject = Subject::stored(&shelf.partition, id);
            let written = match own(outgoing)?.transpose() {
                Some(Ok(outgoing)) => Some(
                    write(&shelf.partition, &outgoing)?
                        .inspect(|_| tally.note(NoteKind::Dropped, &subject, outgoing.dropped)),
                ),
                Some(Err(error)) => Some(Err(error)),
                None => None,
            };
            match written {
                Some(Ok(Written::New)) => tally.added += 1,
                Some(Ok(Written::Replaced)) => tally.updated += 1,
                Some(Ok(Written::Same)) => tally.unchanged += 1,
                Some(Err(error)) => tally.fail(&subject, &error),
                None => {}
            }
            done += 1;
            options.advance(done, total)
        })?;
        Ok(tally)
    }
}

/// Fills a file that only its owner can read, and that appears whole or not at all.
fn create<T>(path: &Path, overwrite: bool, fill: impl FnOnce(&std::fs::File) -> Result<T>) -> Result<T> {
    let failed = |error| Error::io(path, error);
    if !overwrite && path.symlink_metadata().is_ok() {
        return Err(failed(io::Error::new(
            ErrorKind::AlreadyExists,
            "it already exists; overwrite it with force",
        )));
    }
    let whole = std::path::absolute(path).map_err(failed)?;
    let directory = whole.parent().unwrap_or(&whole);
    let file = std::fs::create_dir_all(directory)
        .and_then(|()| tempfile::NamedTempFile::new_in(directory))
        .map_err(failed)?;
    let result = fill(file.as_file())?;
    file.as_file().sync_all().map_err(failed)?;
    if overwrite { file.persist(path) } else { file.persist_noclobber(path) }
        .map_err(|error| failed(error.error))?;
    crate::backend::sync_name(&whole).map(|()| result).map_err(failed)
}
