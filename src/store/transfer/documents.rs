//! Exports in the formats that are for people, analysts and training jobs.

use std::fs;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;

use super::export::{Survey, create_directory, create_file};
use super::{Transfer, TransferOptions};
use crate::formats::write;
use crate::shinychat::history::Written;
use crate::{Error, Format, Header, Result, Store};

impl Store {
    /// Markdown and HTML go to a directory, with a file for each conversation, unless the path names one file.
    pub(super) fn export_documents(
        &self,
        path: &Path,
        format: Format,
        options: &TransferOptions<'_>,
    ) -> Result<Transfer> {
        let extension = write::extension(format);
        let is_file = match super::export::ending(path).as_deref() {
            None => extension == "jsonl",
            Some(ending) if ending == extension => true,
            Some("ndjson" | "json") if extension == "jsonl" => true,
            Some(_) => {
                let or_directory = if extension == "jsonl" { "" } else { ", or in a slash for a directory" };
                return Err(Error::operation(format!(
                    "for this format, end the name in .{extension}{or_directory}"
                )));
            }
        };
        let survey = self.survey_some(&options.selection)?;
        if is_file {
            create_file(path, options.force, |file| self.send_document(survey, (file, path), format, options))
        } else if path.symlink_metadata().is_err() {
            create_directory(path, |new| self.send_documents(survey, new, format, options))
        } else if options.force || path.read_dir().map_err(|error| Error::io(path, error))?.next().is_none() {
            self.send_documents(survey, path, format, options)
        } else {
            Err(Error::io(
                path,
                io::Error::new(ErrorKind::AlreadyExists, "it is not empty; write into it with force"),
            ))
        }
    }

    /// Writes all the conversations one after another.
    pub(super) fn send_document(
        &self,
        survey: Survey,
        (out, name): (impl Write, &Path),
        format: Format,
        options: &TransferOptions<'_>,
    ) -> Result<Transfer> {
        let mut entries = survey.0.iter().flat_map(|list| &list.entries);
        let only = entries.next().filter(|_| entries.next().is_none());
        let [start, end] =
            write::frame(format, &only.map_or("Conversations".into(), |only| only.title.to_string_lossy()));
        let (mut out, failed) = (BufWriter::with_capacity(1 << 16, out), |error| Error::io(name, error));
        out.write_all(start.as_bytes()).map_err(failed)?;
        let tally = self.send(survey, None, options, |partition, outgoing| {
            match write::conversation(format, partition, &outgoing.record.clone().into_v2()) {
                Ok(text) if text.is_empty() => Ok(Ok(None)),
                Ok(text) => out.write_all(text.as_bytes()).map(|()| Ok(Some(Written::New))).map_err(failed),
                Err(error) => Ok(Err(error)),
            }
        })?;
        out.write_all(end.as_bytes()).and_then(|()| out.flush()).map(|()| tally).map_err(failed)
    }

    fn send_documents(
        &self,
        survey: Survey,
        directory: &Path,
        format: Format,
        options: &TransferOptions<'_>,
    ) -> Result<Transfer> {
        let mut files: Vec<(String, Header)> = Vec::new();
        let tally = self.send(survey, None, options, |partition, outgoing| {
            let record = outgoing.record.clone().into_v2();
            let [start, end] = write::frame(format, &record.header.title.to_string_lossy());
            let name = write::file_name(format, partition, &record);
            replace(directory, &name, &(start + &write::conversation(format, partition, &record)? + &end))?;
            files.push((name, record.header));
            Ok(Ok(Some(Written::New)))
        })?;
        if format == Format::Html {
            replace(directory, "index.html", &write::html_index(files))?;
        }
        Ok(tally)
    }
}

/// Writes a file that only its owner can read. A link of that name is replaced, not followed.
fn replace(directory: &Path, name: &str, text: &str) -> Result<()> {
    let path = directory.join(name);
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(text.as_bytes())?;
        file.persist(&path).map(drop::<fs::File>).map_err(io::Error::from)
    };
    write().map_err(|error| Error::io(&path, error))
}
