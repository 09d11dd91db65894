//! From a store into files.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::{NoteKind, Subject, Transfer, TransferOptions, own};
use crate::shinychat::history::{self, Directory, Written};
use crate::store::parallel;
use crate::store::read::inventory::{self, PartitionList};
use crate::{AnyRecord, Error, Format, Partition, RecordV1, Result, Schema, Selection, Store};

/// The selected conversations, and the failures met while finding them.
pub(super) type Survey = (Vec<PartitionList>, Transfer);

/// A conversation in the schema that was asked for.
pub(super) struct Outgoing {
    pub(super) record: AnyRecord,
    original: Option<RecordV1>,
    written: i64,
    dropped: Vec<String>,
}

impl Outgoing {
    fn new(
        (record, original, written): (AnyRecord, Option<RecordV1>, i64),
        schema: Option<Schema>,
    ) -> Result<Self> {
        Ok(match (record, schema) {
            (AnyRecord::V1(record), Some(Schema::V2)) => {
                let upgrade = record.upgrade();
                Self {
                    record: upgrade.record.into(),
                    original: (!upgrade.lossless).then_some(record),
                    written,
                    dropped: upgrade.warnings,
                }
            }
            (AnyRecord::V2(record), Some(Schema::V1)) => {
                let downgrade = record.downgrade()?;
                Self { record: downgrade.record.into(), original: None, written, dropped: downgrade.dropped }
            }
            (record, _) => Self { record, original, written, dropped: Vec::new() },
        })
    }
}

impl Store {
    /// Writes a history directory for shinychat's file store, or JSON Lines if the path ends in `.jsonl`.
    /// Each conversation is in the schema that is given as `format`, or with `None` as it is stored. Any
    /// other [`Format`] is for reading elsewhere, and a path that ends in `.md` or `.html` implies its own.
    ///
    /// Unless forced, it overwrites no file of JSON Lines, and in a directory only what an export wrote.
    /// A file or a new directory appears whole or not at all. A selection that covers nothing is an error.
    pub fn export(
        &self,
        path: impl AsRef<Path>,
        format: impl Into<Format>,
        options: &TransferOptions<'_>,
    ) -> Result<Transfer> {
        if crate::is_database(&path) {
            return Err(Error::operation(
                "an export is a directory or a file; use copy to fill a PostgreSQL database",
            ));
        }
        let path = path.as_ref();
        let schema = match (format.into(), ending(path).as_deref()) {
            (Format::Records(None), Some("md")) => {
                return self.export_documents(path, Format::Markdown, options);
            }
            (Format::Records(None), Some("html")) => {
                return self.export_documents(path, Format::Html, options);
            }
            (Format::Records(schema), _) => schema,
            (format, _) => return self.export_documents(path, format, options),
        };
        let is_lines = is_json_lines(path)?;
        let survey = self.survey_some(&options.selection)?;
        if is_lines {
            create_file(path, options.force, |file| self.send_lines(survey, (file, path), schema, options))
        } else if path.symlink_metadata().is_ok() {
            self.send_directory(survey, path, schema, options)
        } else {
            create_directory(path, |new| self.send_directory(survey, new, schema, options))
        }
    }

    fn send_directory(
        &self,
        survey: Survey,
        path: &Path,
        schema: Option<Schema>,
        options: &TransferOptions<'_>,
    ) -> Result<Transfer> {
        let mut directory = Directory::open(path)?;
        let write = |partition: &Partition, outgoing: &Outgoing| match directory.write(
            partition,
            &outgoing.record,
            options.force,
        ) {
            Err(Error::Io { path, source }) if source.kind() == ErrorKind::StorageFull => {
                Err(Error::Io { path, source })
            }
            written => Ok(written.map(Some)),
        };
        let tally = self.send(survey, schema, options, write)?;
        directory.finish().map(|()| tally)
    }

    /// Writes JSON Lines that `import` reads back with their partitions, or one file of another format.
    pub fn export_lines(
        &self,
        out: impl Write,
        format: impl Into<Format>,
        options: &TransferOptions<'_>,
    ) -> Result<Transfer> {
        let (survey, out) = (self.survey_some(&options.selection)?, (out, Path::new("-")));
        match format.into() {
            Format::Records(schema) => self.send_lines(survey, out, schema, options),
            format => self.send_document(survey, out, format, options),
        }
    }

    /// As `survey`, where a selection that covers nothing is taken for a mistake.
    pub(crate) fn survey_some(&self, selection: &Selection) -> Result<(Vec<PartitionList>, Transfer)> {
        let (lists, tally) = self.survey(selection)?;
        let is_mistaken = lists.is_empty() && tally.failed == 0 && *selection != Selection::default();
        if is_mistaken { Err(Error::NothingSelected) } else { Ok((lists, tally)) }
    }

    fn send_lines(
        &self,
        survey: Survey,
        (out, name): (impl Write, &Path),
        schema: Option<Schema>,
        options: &TransferOptions<'_>,
    ) -> Result<Transfer> {
        let (mut out, failed) = (BufWriter::with_capacity(1 << 16, out), |error| Error::io(name, error));
        let tally =
            self.send(survey, schema, options, |partition, Outgoing { record, original, written, .. }| {
                out.write_all(history::envelope(partition, record, original.as_ref(), *written).as_bytes())
                    .map_err(failed)?;
                Ok(Ok(Some(Written::New)))
            })?;
        out.flush().map(|()| tally).map_err(failed)
    }

    /// `write` gives an outer error to stop, and an inner one to go on. None means that it had nothing to write.
    pub(super) fn send(
        &self,
        (lists, mut tally): Survey,
        schema: Option<Schema>,
        options: &TransferOptions<'_>,
        mut write: impl FnMut(&Partition, &Outgoing) -> Result<Result<Option<Written>>>,
    ) -> Result<Transfer> {
        let all = inventory::conversations(&lists);
        let (mut done, total) = (0, Some(all.len() as u64));
        let read = |(list, id)| {
            (
                list,
                id,
                self.load(list, id)
                    .and_then(|found| found.map(|found| Outgoing::new(found, schema)).transpose()),
            )
        };
        parallel::in_order(all.into_iter(), read, |(list, id, outgoing): (&PartitionList, &str, _)| {
            let subject = Subject::stored(&list.partition, id);
            let written = match own(outgoing)?.transpose() {
                Some(Ok(outgoing)) => Some(
                    write(&list.partition, &outgoing)?
                        .inspect(|_| tally.note(NoteKind::Dropped, &subject, outgoing.dropped)),
                ),
                Some(Err(error)) => Some(Err(error)),
                None => None,
            };
            match written {
                Some(Ok(Some(Written::New))) => tally.added += 1,
                Some(Ok(Some(Written::Replaced))) => tally.updated += 1,
                Some(Ok(Some(Written::Same))) => tally.unchanged += 1,
                Some(Ok(None)) => tally.skipped += 1,
                Some(Err(error)) => tally.fail(&subject, &error),
                None => {}
            }
            done += 1;
            options.advance(done, total)
        })?;
        Ok(tally)
    }
}

/// The extension in lower case, unless the path is a directory's or ends in something like a date.
pub(super) fn ending(path: &Path) -> Option<String> {
    let is_directory = path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator);
    let ending = path.extension().filter(|_| !is_directory).map(|own| own.to_string_lossy().to_lowercase());
    ending.filter(|ending| ending.starts_with(char::is_alphabetic))
}

/// False for a history directory. A name that asks for any other format is refused.
fn is_json_lines(path: &Path) -> Result<bool> {
    match ending(path).as_deref() {
        Some("jsonl" | "ndjson") => Ok(true),
        Some(other) => Err(Error::operation(format!(
            "cannot export as {other:?}: end the name in .jsonl for JSON Lines, in .md or .html, or in a slash for a history directory"
        ))),
        None => Ok(false),
    }
}

/// Fills a file that only its owner can read, and that appears whole or not at all.
pub(super) fn create_file(
    path: &Path,
    overwrite: bool,
    fill: impl FnOnce(&File) -> Result<Transfer>,
) -> Result<Transfer> {
    let (failed, exists) = (|error| Error::io(path, error), path.symlink_metadata().is_ok());
    if crate::backend::is_store(path) {
        return Err(Error::operation(format!("{path:?} is a store, which an export never overwrites")));
    }
    if exists && !overwrite {
        return Err(failed(io::Error::new(
            ErrorKind::AlreadyExists,
            "it already exists; overwrite it with force",
        )));
    }
    let target = Target::new(path)?;
    let file = tempfile::NamedTempFile::new_in(&target.nearest).map_err(failed)?;
    let tally = fill(file.as_file())?;
    if exists && tally.failed > 0 {
        return Err(Error::operation(format!(
            "{path:?} is left as it was, since some conversations are unreadable; export the rest to a new file"
        )));
    }
    file.as_file().sync_all().map_err(failed)?;
    target.publish(tally, || {
        if overwrite { file.persist(path) } else { file.persist_noclobber(path) }?;
        Ok(())
    })
}

/// Fills a new directory, which appears whole or not at all.
pub(super) fn create_directory(
    path: &Path,
    fill: impl FnOnce(&Path) -> Result<Transfer>,
) -> Result<Transfer> {
    let target = Target::new(path)?;
    let directory = tempfile::tempdir_in(&target.nearest).map_err(|error| Error::io(path, error))?;
    target.publish(fill(directory.path())?, || fs::rename(directory.path(), path))
}

/// Where an export will appear.
struct Target {
    path: PathBuf,
    /// The nearest directory above it that exists, where it is put together.
    nearest: PathBuf,
}

impl Target {
    fn new(path: &Path) -> Result<Self> {
        let path = std::path::absolute(path).map_err(|error| Error::io(path, error))?;
        Ok(Self {
            nearest: path.ancestors().skip(1).find(|above| above.exists()).unwrap_or(&path).into(),
            path,
        })
    }

    /// Gives the export its name, unless every conversation failed.
    fn publish(&self, tally: Transfer, rename: impl FnOnce() -> io::Result<()>) -> Result<Transfer> {
        crate::wait::check_interrupt()?;
        if tally.added > 0 || tally.failed == 0 {
            fs::create_dir_all(self.path.parent().unwrap_or(&self.nearest))
                .and_then(|()| rename())
                .and_then(|()| crate::backend::sync_name(&self.path))
                .map_err(|error| Error::io(&self.path, error))?;
        }
        Ok(tally)
    }
}
