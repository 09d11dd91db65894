//! Entry points to the decoders that have no public one. They are no part of the API.

mod format_1;

pub use self::format_1::OldRows;
pub use crate::backend::fuzz_log as read_log;
use crate::chat::{capture, edit, state};
use crate::model::Nodes;
use crate::shinychat::history;
use crate::shinychat::stored::{self, RULES};
use crate::tables::{Changes, Draft, PartitionKey, Slot, Source, forge};
use crate::{AnyRecord, Error, Json, NewExchange, Partition, Result};

/// The rows of one conversation.
pub struct Rows(Changes);

impl Rows {
    /// Encodes a record.
    pub fn of(record: &AnyRecord) -> Result<Self> {
        let slot = Slot::new(PartitionKey::of(&Partition::new("", "")), &record.header().id);
        stored::draft_of(Source { tx: None, cache: None, rules: &RULES }, slot, record)?.encode().map(Self)
    }

    /// Damages the rows under their checksums, and then reads and changes the conversation.
    pub fn read_damaged(&self, edits: &[u8]) -> Result<AnyRecord> {
        let rows = forge::forge(&self.0, edits);
        let head = rows.head().ok_or_else(|| Error::corrupt("the head is unreadable"))?;
        let load =
            || Draft::load(Source { tx: Some(&rows), cache: None, rules: &RULES }, rows.slot, head.clone());
        let mut draft = load()?;
        draft.tree().all().for_each(|ix| _ = state::state(&draft, Some(ix)));
        if edit::append(&mut draft, &NewExchange::default()).is_ok()
            && capture::turns(&mut draft, 0, &Json::empty_array(), None).is_ok()
        {
            _ = draft.encode();
        }
        stored::record(&load()?)
    }
}

/// Reads the three files of a v1 conversation.
pub fn read_directory(record: &[u8], turns: &[u8], ui: &[u8]) -> Result<AnyRecord> {
    Ok(history::assemble(&Json::from_slice(record)?, turns, ui)?.record)
}
