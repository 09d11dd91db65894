//! The table `conversations`: one small row for each, from which lists are made.

use super::{PartitionKey, Slot, get_one};
use crate::backend::{Bounds, Read, Table};
use crate::codec::row;
use crate::codec::rows::{HeadRow, Life, Sizes};
use crate::json::Escaped;
use crate::model::{Info, Ix};
use crate::{Error, Json, Result, Timestamp, limits};

/// A conversation's one row that every write replaces. It vouches for all its other rows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Head {
    pub(crate) info: Info,
    pub(crate) leaf: Option<Ix>,
    pub(crate) nodes: u32,
    pub(crate) life: Life,
    pub(crate) sizes: Sizes,
    pub(crate) senders: Vec<(u64, u64)>,
    pub(super) blocks: u32,
    pub(super) checksum: u64,
}

impl Head {
    /// The head of a conversation that has no rows yet.
    pub(crate) fn new(info: Info) -> Self {
        let (life, sizes, senders) = Default::default();
        Self { info, leaf: None, nodes: 0, life, sizes, senders, blocks: 0, checksum: 0 }
    }

    pub(crate) fn decode(slot: Slot, bytes: &[u8]) -> Result<Self> {
        let (row, _) = row::decode::<HeadRow<'_>>(slot.table, &slot.key(), bytes)?;
        let HeadRow { leaf, nodes, blocks, life, sizes, checksum, senders, counters, .. } = row;
        let info = Info {
            id: row.id.to_owned(),
            title: Escaped(row.title).into(),
            created_at: Timestamp::from_row(row.created_at.0, row.created_at.1),
            updated_at: Timestamp::from_row(row.updated_at.0, row.updated_at.1),
            metadata: (!row.metadata.is_empty()).then(|| Json::trusted(row.metadata.to_owned())),
            counters,
        };
        Ok(Self { info, leaf, nodes, life, sizes, senders, blocks, checksum })
    }

    pub(crate) fn encode(&self, slot: Slot) -> Result<Vec<u8>> {
        let Self { ref info, leaf, nodes, life, sizes, blocks, checksum, .. } = *self;
        let (id, title, metadata) =
            (&*info.id, info.title.escaped(), info.metadata.as_ref().map_or("", Json::as_str));
        limits::check("the length of a conversation's id in bytes", id.len(), limits::NAME_BYTES)?;
        limits::check("the length of a title in bytes", title.len(), limits::NAME_BYTES)?;
        limits::check(
            "the size of a conversation's metadata in bytes",
            metadata.len(),
            limits::METADATA_BYTES,
        )?;
        limits::check_nesting(metadata, 1)?;
        let [created_at, updated_at] =
            [&info.created_at, &info.updated_at].map(|time| (time.as_str(), time.micros()));
        let (counters, senders) = (info.counters, self.senders.clone());
        let row = HeadRow {
            id,
            title,
            created_at,
            updated_at,
            metadata,
            counters,
            leaf,
            nodes,
            blocks,
            life,
            sizes,
            checksum,
            senders,
        };
        row::encode(slot.table, &slot.key(), &row, &[])
    }

    /// Whether two heads describe the same conversation in the same rows, whenever each was written.
    pub(crate) fn has_same_content(&self, other: &Self) -> bool {
        (self.checksum, self.leaf, &self.info) == (other.checksum, other.leaf, &other.info)
    }

    /// What it takes in the store, shared values included, and never more than its JSON would.
    pub(crate) fn size_bytes(&self) -> u64 {
        let Info { id, title, created_at, updated_at, metadata, .. } = &self.info;
        let own = [
            id.as_str(),
            title.escaped(),
            created_at.as_str(),
            updated_at.as_str(),
            metadata.as_ref().map_or("", Json::as_str),
        ];
        let content = self.sizes.rows.saturating_add(self.sizes.shared).min(self.sizes.json);
        content.saturating_add(own.iter().map(|text| text.len() as u64).sum())
    }
}

/// The head, if the conversation is stored.
pub(crate) fn get(tx: &dyn Read, slot: Slot) -> Result<Option<Head>> {
    match get_one(tx, slot.table, slot.key(), |_, bytes| Head::decode(slot, bytes))? {
        None => check_absent(tx, slot).map(|()| None),
        head => Ok(head),
    }
}

/// The head's bytes, unchecked.
pub(crate) fn row(tx: &dyn Read, slot: Slot) -> Result<Option<Vec<u8>>> {
    get_one(tx, slot.table, slot.key(), |_, row| Ok(row.to_vec()))
}

/// A damaged key hides its row, which must not pass for "no such conversation".
pub(crate) fn check_absent(tx: &dyn Read, slot: Slot) -> Result<()> {
    let first = Bounds { limit: 1, ..Bounds::prefix(Table::Tree, &slot.key()) };
    tx.range(Table::Tree, &first, &mut |_, _| Err(Error::corrupt("a conversation has lost its list entry")))
}

/// Visits the heads of a partition, which must number `expected`.
pub(crate) fn scan(
    tx: &dyn Read,
    partition: PartitionKey,
    expected: u64,
    mut visit: impl FnMut(Head),
) -> Result<()> {
    let mut seen = 0;
    tx.scan(Table::Conversations, &partition.0, &mut |key, bytes| {
        seen += 1;
        Head::decode(Slot::from_key(Table::Conversations, key)?, bytes).map(&mut visit)
    })?;
    if seen != expected {
        return Err(Error::corrupt(format!("a partition lists {seen} conversations of its {expected}")));
    }
    Ok(())
}
