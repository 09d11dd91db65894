//! Reads one conversation's directory.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use super::journal::Journal;
use super::repair::{self, Loaded};
use super::{RECORD, TURNS, UI};
use crate::json::Reader;
use crate::{Error, Json, Message, Node, NodeId, Parts, Result, Schema, V1Node, limits};

/// The conversation in a directory, if it has a `record.json`.
pub(super) fn conversation(directory: &Path) -> Result<Option<Loaded>> {
    // The record is renamed into place last, so the journals read after it hold all that it refers to.
    let Some(record) = file(&directory.join(RECORD))? else { return Ok(None) };
    let json = Json::from_slice(&record)?;
    if Schema::of(&json)? == Schema::V2 {
        return repair::record(&json).map(Some);
    }
    let journal = |name| file(&directory.join(name)).map(Option::unwrap_or_default);
    assemble(&json, &journal(TURNS)?, &journal(UI)?).map(Some)
}

/// A file's bytes, if it exists.
pub(super) fn file(path: &Path) -> Result<Option<Vec<u8>>> {
    let failed = |error| Error::io(path, error);
    let mut options = File::options();
    // Opening a pipe would otherwise wait for ever.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK);
    let file = match options.read(true).open(path) {
        Err(error) if is_absent(&error) => return Ok(None),
        file => file.map_err(failed)?,
    };
    let size = file.metadata().map_err(failed)?.len();
    limits::check("the size of a history file in bytes", size as usize, limits::RECORD_BYTES)?;
    let mut bytes = vec![0; size as usize];
    (&file).read_exact(&mut bytes).map(|()| Some(bytes)).map_err(failed)
}

pub(super) fn is_absent(error: &std::io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// Joins a v1 `record.json` with its two journals.
pub(crate) fn assemble(record: &Json, turns: &[u8], ui: &[u8]) -> Result<Loaded> {
    let mut repairs = Vec::new();
    let is_turn =
        |seq: &Json, data: &Json| seq.as_i64().filter(|_| data.is_object() || data.as_escaped().is_some());
    let is_ui =
        |id: &Json, data: &Json| NodeId::read(id.as_escaped().filter(|_| data.is_array())?, "node_id").ok();
    let mut turns = Journal::read(TURNS, turns, "seq", is_turn, &mut repairs);
    let mut ui = Journal::read(UI, ui, "node_id", is_ui, &mut repairs);

    let parts = Parts::<V1Node>::read(record, |id, reader| {
        let mut node = Node::<V1Node>::read_with(id, reader, V1Node::blank_fields())?;
        let Some(at) = node.content.extra.iter().position(|(key, _)| key == "turn_ids") else {
            return Ok(Some(node));
        };
        let (id, side) = (&node.id, &mut *node.content);
        let seqs: Result<Vec<i64>> =
            Reader::new(&side.extra.remove(at).1).list("turn_ids", |list| list.integer("turn_ids"));
        let seqs = seqs.map_err(|error| error.within(format_args!("node {id:?}")))?;
        let found: Vec<Json> = seqs.iter().filter_map(|seq| turns.take(seq)).collect();
        if found.len() < seqs.len() {
            repairs.push(format!(
                "node {id:?}: {TURNS} lacks {} of its {} turns",
                seqs.len() - found.len(),
                seqs.len()
            ));
        }
        side.turns = Json::array(found);
        side.ui = ui.take(id).map(|list| {
            let messages = list.elements().map(Message::new).filter_map(|message| {
                message
                    .inspect_err(|_| {
                        repairs.push(format!("node {id:?}: skipped a message that is not an object"))
                    })
                    .ok()
            });
            messages.collect()
        });
        Ok(Some(node))
    });
    let mut parts = parts?;
    repairs.extend(turns.unused().into_iter().chain(ui.unused()));
    // shinychat's reader gives times in this spelling, and hands them back in it.
    (parts.header.created_at, parts.header.updated_at) =
        (parts.header.created_at.zulu(), parts.header.updated_at.zulu());
    repair::parts(parts, repairs)
}
