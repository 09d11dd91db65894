//! Adds up what each partition holds, without reading any exchange.

use std::collections::BTreeMap;

use super::{PartitionKey, Slot, head};
use crate::Result;
use crate::backend::{Read, Table};
use crate::codec::rows::{AboutRow, RunRow};
use crate::codec::{SharedValue, row};

/// How much a store or a partition holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Conversations of both schemas.
    pub conversations: u64,
    /// Those of them that are stored as v1.
    pub v1_conversations: u64,
    /// Exchanges on all branches. Two v1 nodes, a question and its reply, count as one.
    pub exchanges: u64,
    /// Conversations that have been deleted.
    pub deleted: u64,
    /// The content as compact JSON, kept v1 originals included.
    pub json_bytes: u64,
    /// How much of that JSON repeats a shared value or a parent's turns, and so is not stored again.
    pub deduplicated_bytes: u64,
    /// The rows that hold the rest, compressed.
    pub stored_bytes: u64,
    /// Values that are stored once per partition.
    pub shared_values: u64,
}

impl Usage {
    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            conversations: self.conversations + other.conversations,
            v1_conversations: self.v1_conversations + other.v1_conversations,
            exchanges: self.exchanges + other.exchanges,
            deleted: self.deleted + other.deleted,
            json_bytes: self.json_bytes + other.json_bytes,
            deduplicated_bytes: self.deduplicated_bytes + other.deduplicated_bytes,
            stored_bytes: self.stored_bytes + other.stored_bytes,
            shared_values: self.shared_values + other.shared_values,
        }
    }
}

pub(crate) fn by_partition(tx: &dyn Read) -> Result<BTreeMap<PartitionKey, Usage>> {
    let mut all = BTreeMap::<PartitionKey, Usage>::new();
    // Heads come first: all their JSON counts as deduplicated, until the rows that hold it are seen.
    for table in [Table::Conversations, Table::Originals, Table::Tree, Table::Shared, Table::Tombstones] {
        tx.scan(table, &[], &mut |key, bytes| {
            let usage = all.entry(PartitionKey::from_key(table, key)?).or_default();
            usage.stored_bytes += bytes.len() as u64;
            let slot = Slot::from_key(table, key)?;
            let mut text_bytes = 0;
            match table {
                Table::Tombstones => row::unseal(table, key, bytes).map(|_| usage.deleted += 1)?,
                Table::Shared => {
                    usage.shared_values += 1;
                    text_bytes = SharedValue::text_bytes(key, bytes)?;
                }
                Table::Tree if key == &slot.about()[..] => {
                    text_bytes = row::decode::<AboutRow>(table, key, bytes)?.0.frame.plain_len();
                }
                Table::Tree => {
                    let (run, _) = row::decode::<RunRow<'_>>(table, key, bytes)?;
                    let ids: usize = run.nodes.iter().map(|node| node.id.len()).sum();
                    text_bytes = (run.body.text_bytes as usize).saturating_sub(ids);
                    usage.stored_bytes += u64::from(run.body.row_bytes);
                }
                _ => {
                    let head = head::decode(slot, bytes)?;
                    usage.json_bytes = usage.json_bytes.saturating_add(head.json_bytes);
                    usage.deduplicated_bytes = usage.json_bytes;
                    if table == Table::Conversations {
                        usage.conversations += 1;
                        usage.v1_conversations += u64::from(!head.v2);
                        usage.exchanges += u64::from(if head.v2 {
                            head.nodes.saturating_sub(1)
                        } else {
                            head.nodes.div_ceil(2)
                        });
                    }
                }
            }
            usage.deduplicated_bytes = usage.deduplicated_bytes.saturating_sub(text_bytes as u64);
            Ok(())
        })?;
    }
    Ok(all)
}
