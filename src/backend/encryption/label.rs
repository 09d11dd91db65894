//! The row that says that a store is encrypted, and by which a key is recognised.
//!
//! Without it nothing can be decrypted, so two tables each have a copy, under the last key there can be.

use bincode::{Decode, Encode};

use super::EncryptionKey;
use crate::backend::{Bounds, FORMAT, Key, PARTITION_LEN, Read, Table, Write};
use crate::codec::row;
use crate::{Error, Result};

const TABLES: [Table; 2] = [Table::Partitions, Table::Listing];

/// What the label's keys start with, and the lock of those who settle whether an empty store is encrypted.
pub(super) const PARTITION: [u8; PARTITION_LEN] = [u8::MAX; PARTITION_LEN];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub(super) struct Label {
    /// Random, so that stores with one key have nothing in common.
    pub(super) store_id: [u8; 16],
    key_check: [u8; 32],
}

impl Label {
    pub(super) fn new(key: &EncryptionKey) -> Result<Self> {
        let mut store_id = [0; 16];
        getrandom::fill(&mut store_id)
            .map_err(|error| Error::operation(format!("the system gave no random bytes: {error}")))?;
        Ok(Self::of(key, store_id))
    }

    fn of(key: &EncryptionKey, store_id: [u8; 16]) -> Self {
        Self { store_id, key_check: key.derive("turntree 2 key check", &store_id) }
    }

    pub(super) fn fits(&self, key: &EncryptionKey) -> bool {
        blake3::Hash::from(Self::of(key, self.store_id).key_check) == self.key_check
    }

    /// The first sound copy.
    pub(super) fn get(tx: &dyn Read) -> Result<Option<Self>> {
        let mut damage = None;
        for table in TABLES {
            match copy_in(tx, table) {
                Ok(None) => {}
                Err(error @ Error::Corrupt { .. }) => damage = Some(error),
                found => return found,
            }
        }
        damage.map_or(Ok(None), Err)
    }

    pub(super) fn put(&self, tx: &dyn Write) -> Result<()> {
        TABLES.into_iter().try_for_each(|table| {
            tx.put(table, &key_in(table), &row::encode(table, &key_in(table), self, &[])?)
        })
    }

    /// What is wrong with the copies.
    pub(super) fn check(&self, tx: &dyn Read) -> Result<Vec<String>> {
        let mut faults = Vec::new();
        for table in TABLES {
            match copy_in(tx, table) {
                Ok(Some(copy)) if copy == *self => {}
                Ok(_) | Err(Error::Corrupt { .. }) => {
                    faults.push(format!("the table {:?} has lost its copy of the key check", table.name()));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(faults)
    }
}

pub(super) fn is_label(table: Table, key: &[u8]) -> bool {
    TABLES.contains(&table) && key.starts_with(&PARTITION)
}

/// Whether a store has no rows, and so can still become encrypted. One of an older format never can.
pub(super) fn is_blank(tx: &dyn Read) -> Result<bool> {
    let mut is_blank = tx.format() == FORMAT;
    for table in Table::ALL {
        if is_blank {
            let first = Bounds { limit: 1, ..Bounds::prefix(table, &[]) };
            tx.range(table, &first, &mut |_, _| {
                is_blank = false;
                Ok(())
            })?;
        }
    }
    Ok(is_blank)
}

fn key_in(table: Table) -> Key {
    Key::from_elem(u8::MAX, table.key_len())
}

fn copy_in(tx: &dyn Read, table: Table) -> Result<Option<Label>> {
    let (key, mut copy) = (key_in(table), None);
    if tx.format() == FORMAT {
        tx.get(table, std::slice::from_ref(&key), &mut |_, bytes| {
            row::decode(table, &key, bytes).map(|(label, _)| copy = Some(label))
        })?;
    }
    Ok(copy)
}
