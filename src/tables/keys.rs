//! Keys. Each starts with its partition, and is made of hashes, so none holds a user's text.

use crate::backend::{Key, PARTITION_LEN, Table};
use crate::codec::{Address, row};
use crate::{Partition, Result};

/// A BLAKE3 hash of parts, each led by its length so that no two lists of parts run together.
pub(super) fn hash(parts: &[&str]) -> [u8; 16] {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(&(part.len() as u64).to_le_bytes()).update(part.as_bytes());
    }
    let mut hash = [0; 16];
    hasher.finalize_xof().fill(&mut hash);
    hash
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PartitionKey(pub(crate) [u8; PARTITION_LEN]);

impl PartitionKey {
    pub(crate) fn of(partition: &Partition) -> Self {
        let kind = if partition.is_named() { "named" } else { "unnamed" };
        Self(hash(&[kind, partition.chat_id().escaped(), partition.scope().escaped()]))
    }

    /// The partition that a key of `table` starts with.
    pub(crate) fn from_key(table: Table, key: &[u8]) -> Result<Self> {
        key.first_chunk().copied().map(Self).ok_or_else(|| row::damaged(table, "has a short key"))
    }

    pub(crate) fn key(self) -> Key {
        Key::from_slice(&self.0)
    }

    pub(crate) fn join(self, rest: &[u8]) -> Key {
        let mut key = self.key();
        key.extend_from_slice(rest);
        key
    }

    pub(crate) fn shared(self, address: Address) -> Key {
        self.join(&address.0)
    }
}

/// Where one conversation, or the original kept from it, is stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Slot {
    pub(crate) partition: PartitionKey,
    pub(super) conversation: [u8; 16],
    /// The table of its head.
    pub(crate) table: Table,
}

impl Slot {
    pub(crate) fn new(partition: PartitionKey, id: &str) -> Self {
        Self { partition, conversation: hash(&["conversation", id]), table: Table::Conversations }
    }

    /// The slot whose head has this key in `table`.
    pub(crate) fn from_key(table: Table, key: &[u8]) -> Result<Self> {
        let conversation = key.get(PARTITION_LEN..).and_then(<[u8]>::first_chunk).copied();
        let conversation = conversation.ok_or_else(|| row::damaged(table, "has a short key"))?;
        Ok(Self { partition: PartitionKey::from_key(table, key)?, conversation, table })
    }

    /// The slot of this conversation's kept original, whose key has the last bit flipped.
    pub(crate) fn original(mut self) -> Self {
        self.conversation[15] ^= 1;
        Self { table: Table::Originals, ..self }
    }

    /// The same conversation in another partition.
    pub(crate) fn moved_to(self, partition: PartitionKey) -> Self {
        Self { partition, ..self }
    }

    /// The key of the head and of the tombstone, and the prefix of the other rows.
    pub(crate) fn key(self) -> Key {
        self.partition.join(&self.conversation)
    }

    /// The number at the end of a key in `tree` or `exchanges`.
    pub(crate) fn number(key: &[u8]) -> u32 {
        key.last_chunk().map_or(0, |number| u32::from_be_bytes(*number))
    }

    /// The key of one of its rows in `tree` or `exchanges`.
    pub(crate) fn numbered(self, number: u32) -> Key {
        let mut key = self.key();
        key.extend_from_slice(&number.to_be_bytes());
        key
    }
}
