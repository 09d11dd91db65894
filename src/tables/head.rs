//! The table `conversations`: one small row for each, from which lists are made.

use super::{PartitionKey, Skeleton, Slot, get_one};
use crate::backend::{Read, Table};
use crate::codec::row;
use crate::codec::rows::HeadRow;
use crate::json::Escaped;
use crate::{Error, ListEntry, Result, Schema, Timestamp, TitleSource};

/// The head's bytes, if the conversation is stored.
pub(crate) fn get(tx: &dyn Read, slot: Slot) -> Result<Option<Vec<u8>>> {
    row(tx, slot)?.map_or_else(|| check_absent(tx, slot).map(|()| None), |head| Ok(Some(head)))
}

pub(crate) fn row(tx: &dyn Read, slot: Slot) -> Result<Option<Vec<u8>>> {
    get_one(tx, slot.table, slot.key(), |_, row| Ok(row.to_vec()))
}

/// A damaged key hides its row, which must not pass for "no such conversation".
pub(crate) fn check_absent(tx: &dyn Read, slot: Slot) -> Result<()> {
    match get_one(tx, Table::Tree, slot.about(), |_, _| Ok(()))? {
        Some(()) => Err(Error::corrupt("a conversation has lost its list entry")),
        None => Ok(()),
    }
}

pub(crate) fn decode(slot: Slot, bytes: &[u8]) -> Result<HeadRow<'_>> {
    row::decode(slot.table, &slot.key(), bytes).map(|(head, _)| head)
}

/// Visits the heads of a partition, which must number `expected`.
pub(crate) fn scan(
    tx: &dyn Read,
    partition: PartitionKey,
    expected: u64,
    mut visit: impl FnMut(&HeadRow<'_>),
) -> Result<()> {
    let mut seen = 0;
    tx.scan(Table::Conversations, &partition.0, &mut |key, bytes| {
        seen += 1;
        row::decode(Table::Conversations, key, bytes).map(|(head, _)| visit(&head))
    })?;
    if seen != expected {
        return Err(Error::corrupt(format!("a partition lists {seen} conversations of its {expected}")));
    }
    Ok(())
}

pub(super) fn encode(slot: Slot, skeleton: &Skeleton) -> Result<Vec<u8>> {
    let header = &skeleton.header;
    let head = HeadRow {
        v2: skeleton.schema == Schema::V2,
        id: &header.id,
        title: header.title.escaped(),
        title_source: header.title_source.map_or(0, |source| if source == TitleSource::Llm { 1 } else { 2 }),
        created_at: (header.created_at.as_str(), header.created_at.micros()),
        updated_at: (header.updated_at.as_str(), header.updated_at.micros()),
        newest: skeleton.newest,
        response_count: header.response_count,
        next_node_seq: header.next_node_seq,
        leaf: skeleton.tree.leaf(),
        nodes: skeleton.tree.all().end,
        stored_bytes: skeleton.stored_bytes,
        json_bytes: skeleton.json_bytes,
        checksum: skeleton.checksum,
        reporters: skeleton.reporters.clone(),
    };
    row::encode(slot.table, &slot.key(), &head, &[])
}

impl HeadRow<'_> {
    pub(crate) fn schema(&self) -> Schema {
        if self.v2 { Schema::V2 } else { Schema::V1 }
    }

    pub(crate) fn entry(&self) -> ListEntry {
        // The fields of the head are about as long here as in JSON, so they count on both sides.
        let own =
            (self.id.len() + self.title.len() + self.created_at.0.len() + self.updated_at.0.len()) as u64;
        ListEntry {
            id: self.id.to_owned(),
            title: Escaped(self.title).into(),
            title_source: match self.title_source {
                0 => None,
                1 => Some(TitleSource::Llm),
                _ => Some(TitleSource::User),
            },
            created_at: Timestamp::from_row(self.created_at.0, self.created_at.1),
            updated_at: Timestamp::from_row(self.updated_at.0, self.updated_at.1),
            size_bytes: own.saturating_add(self.stored_bytes.min(self.json_bytes)),
            schema: self.schema(),
            nodes: self.nodes as usize,
        }
    }
}
