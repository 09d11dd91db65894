//! Entry points to the decoders that have no public one. They are no part of the API.

use crate::model::{Nodes, edit};
use crate::tables::{AnyDraft, Changes, PartitionKey, Slot, forge};
use crate::{AnyRecord, Json, NewExchange, Partition, Result, fold, history};

/// The rows of one conversation.
pub struct Rows(Changes);

impl Rows {
    /// Encodes a record.
    pub fn of(record: &AnyRecord) -> Result<Self> {
        let slot = Slot::new(PartitionKey::of(&Partition::new("", "")), &record.header().id);
        AnyDraft::new(None, slot, record).encode().map(Self)
    }

    /// Damages the rows under their checksums, and then reads and changes the conversation.
    pub fn read_damaged(&self, edits: &[u8]) -> Result<AnyRecord> {
        let rows = forge(&self.0, edits);
        let load = || AnyDraft::load(&rows, None, rows.slot, rows.head().unwrap_or_default());
        if let AnyDraft::V2(mut draft) = load()? {
            draft.tree().all().for_each(|ix| _ = fold::state(&draft, Some(ix)));
            _ = edit::append(&mut draft, &NewExchange::default());
            _ = fold::capture::turns(&mut draft, 0, &Json::empty_array(), None);
            _ = draft.encode();
        }
        load()?.record()
    }
}

/// Reads the three files of a v1 conversation.
pub fn read_directory(record: &[u8], turns: &[u8], ui: &[u8]) -> Result<AnyRecord> {
    Ok(history::assemble(&Json::from_slice(record)?, turns, ui)?.record)
}
