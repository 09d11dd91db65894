//! The compiled part of the R package. `../src/init.c` lists these functions, and `../R/store.R` calls them
//! with arguments that it has checked.

mod copies;
mod decode;
mod engine;
mod failure;
mod record;
mod table;
mod value;

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::time::Duration;

use savvy::{FunctionSexp, ListSexp, RawSexp, Sexp, StringSexp, savvy};
use turntree::{
    AnyRecord, Dialect, Format, ListEntry, Note, NoteKind, Partition, Schema, Selection, TransferOptions,
};

use copies::{Copies, Copy};
use engine::{Engine, Settings};
use failure::answer;
use record::Encoders;
use value::{Value, call, member, text};

fn partition(names: &StringSexp) -> Partition {
    let mut names = names.iter();
    Partition::new(names.next().unwrap_or_default(), names.next().unwrap_or_default())
}

/// Relative paths are taken from `directory`.
#[savvy]
fn open(
    directory: &str,
    ask_host: FunctionSexp,
    timeout: f64,
    path: Option<&str>,
    legacy_dir: Option<&str>,
    key: Option<RawSexp>,
) -> savvy::Result<Sexp> {
    answer(|| {
        let absolute = |path: &str| Path::new(directory).join(path);
        let mut legacy_dir = legacy_dir.map(absolute);
        let location = match path {
            Some(url) if turntree::is_database(url) => url.into(),
            Some(path) => absolute(path),
            None => {
                let location = default_location(&ask_host)?;
                legacy_dir = legacy_dir.or_else(|| location.parent().map(Path::to_owned));
                location
            }
        };
        let timeout = Duration::try_from_secs_f64(timeout).unwrap_or(Duration::MAX);
        Value::scalar(Engine::open(Settings {
            location,
            legacy_dir,
            key: key.map(|key| key.to_vec()),
            timeout,
        })?)
    })
}

fn default_location(ask_host: &FunctionSexp) -> failure::Result<PathBuf> {
    let ask = |id: &str| -> failure::Result<_> {
        let answer = call(ask_host, Value::string(id)?.sexp())?;
        Ok(text(&answer.sexp(), "the directory").ok().map(|directory| PathBuf::from(&*directory)))
    };
    Ok(turntree::bindings::default_location(ask)??)
}

#[savvy]
fn new_copies() -> savvy::Result<Copies> {
    Ok(Copies::default())
}

#[savvy]
fn list(engine: &Engine, names: StringSexp) -> savvy::Result<Sexp> {
    answer(|| {
        let mut entries = engine.0.list(&partition(&names))?;
        entries
            .retain(|entry| entry.schema == Schema::V1 && matches!(entry.dialect, Dialect::Any | Dialect::R));
        entries.sort_by_key(|entry| Reverse(entry.updated_at.micros()));
        Value::list(entries.iter().map(meta))
    })
}

fn meta(entry: &ListEntry) -> failure::Result<Value> {
    Value::named_list([
        ("id", Value::string(&entry.id)),
        ("title", Value::string(&entry.title.to_string_lossy())),
        ("created_at", Value::string(entry.created_at.as_str())),
        ("updated_at", Value::string(entry.updated_at.as_str())),
        ("size_bytes", Value::scalar(entry.size_bytes as f64)),
    ])
}

#[savvy]
fn get(
    engine: &Engine,
    names: StringSexp,
    id: &str,
    copies: &Copies,
    unserialize: FunctionSexp,
) -> savvy::Result<Sexp> {
    answer(|| {
        let partition = partition(&names);
        let found = engine.0.get_as_stored(&partition, id)?;
        let Some(stored @ AnyRecord::V1(record)) = &found else { return Ok(Value::null()) };
        if record.nodes().any(|node| node.turns.as_str().starts_with("[{")) {
            return Ok(Value::null());
        }
        let (list, known) = record::to_list(record, &unserialize)?;
        let mut copy = Copy::new(&engine.0, &partition, member(&ListSexp(list.sexp().0), "id"));
        (copy.known, copy.writer) = (known, stored.writer());
        copies.keep(copy);
        Ok(list)
    })
}

/// `header` is the JSON text of all the record's fields but its nodes.
#[savvy]
fn put(
    engine: &Engine,
    names: StringSexp,
    record: ListSexp,
    header: Sexp,
    copies: &Copies,
    encoders: ListSexp,
) -> savvy::Result<Sexp> {
    answer(|| {
        let encoders = Encoders {
            turns: member(&encoders, "turns").try_into()?,
            json: member(&encoders, "json").try_into()?,
        };
        let (partition, header) = (partition(&names), text(&header, "the record")?);
        let mut copy = copies.take(&engine.0, &partition, member(&record, "id"));
        let saved = record::from_list(&header, member(&record, "nodes"), &mut copy.known, &encoders)
            .and_then(|record| {
                let mut record = AnyRecord::V1(record);
                record.set_writer(copy.writer.clone());
                Ok(engine.0.put(&partition, &record)?)
            });
        copies.keep(copy);
        saved.map(|_| Value::null())
    })
}

#[savvy]
fn delete(engine: &Engine, names: StringSexp, id: &str) -> savvy::Result<Sexp> {
    answer(|| Value::scalar(engine.0.delete(&partition(&names), id)?))
}

#[savvy]
fn turns(
    engine: &Engine,
    names: StringSexp,
    id: &str,
    unserialize: FunctionSexp,
    at: Option<&str>,
) -> savvy::Result<Sexp> {
    answer(|| decode::turns(&engine.0.turns(&partition(&names), id, at)?, &unserialize))
}

#[savvy]
fn transcript(engine: &Engine, names: StringSexp, id: &str) -> savvy::Result<Sexp> {
    answer(|| {
        let messages = engine.0.transcript(&partition(&names), id)?;
        Value::list(messages.iter().map(|message| decode::plain(message.json())))
    })
}

#[savvy]
fn apply_report(engine: &Engine, names: StringSexp, id: &str, report: &str) -> savvy::Result<Sexp> {
    answer(|| Value::string(&engine.0.apply_report(&partition(&names), id, report)?))
}

#[savvy]
fn restore(engine: &Engine, names: StringSexp, id: &str) -> savvy::Result<Sexp> {
    answer(|| Value::string(&engine.0.restore(&partition(&names), id)?))
}

/// The `messages` export as the `wanted` columns, and why each conversation that is missing from it failed.
#[savvy]
fn messages(
    engine: &Engine,
    wanted: ListSexp,
    names: Option<StringSexp>,
    id: Option<&str>,
) -> savvy::Result<Sexp> {
    answer(|| {
        let partition = names.as_ref().map(partition);
        let selection = Selection {
            chat_id: partition.as_ref().map(|own| own.chat_id().clone()),
            scope: partition.as_ref().map(|own| own.scope().clone()),
            id: id.map(str::to_owned),
        };
        let (mut lines, options) = (Vec::new(), TransferOptions { selection, ..TransferOptions::default() });
        let notes = engine.0.export_lines(&mut lines, Format::Messages, &options)?.notes;
        let failures = notes.iter().filter(|note| note.kind == NoteKind::Failed);
        let say = |note: &Note| {
            let id = note.subject.id.as_ref().or(note.subject.source.as_ref());
            format!("conversation {:?} is left out: {}", id.map_or("", String::as_str), note.reason)
        };
        let failures: Vec<_> = failures.map(|note| Some(say(note))).collect();
        Value::named_list([
            ("columns", table::columns(&lines, &wanted)),
            ("failures", Value::strings(&failures)),
        ])
    })
}
