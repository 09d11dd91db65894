//! shinychat's history directories, and records in files of their own.

mod journal;
mod legacy;
mod lines;
pub(crate) mod names;
mod read;
mod repair;
mod sources;
mod write;

pub(crate) use legacy::Legacy;
pub(crate) use lines::{Envelope, envelope};
pub(crate) use names::directory_names;
#[cfg(feature = "fuzzing")]
pub(crate) use read::assemble;
pub(crate) use sources::{Item, Sources};
pub(crate) use write::{Directory, Written};

const RECORD: &str = "record.json";
const TURNS: &str = "turns.jsonl";
const UI: &str = "ui.jsonl";
