//! An encrypted store's tables, as if they were plain.

use std::cell::Cell;

use super::label::{self, Label};
use super::row_keys::KeyCipher;
use super::row_values::ValueCipher;
use super::{EncryptionKey, Place};
use crate::backend::{Bounds, Found, Key, PARTITION_LEN, Read, Table, Visit, Write};
use crate::{Error, Result};

/// All that is needed to read and write one store.
pub(super) struct Ciphers {
    pub(super) label: Label,
    pub(super) key: EncryptionKey,
    keys: KeyCipher,
    values: ValueCipher,
}

impl Ciphers {
    pub(super) fn new(key: &EncryptionKey, label: Label) -> Self {
        let (keys, values) = (KeyCipher::new(key, &label.store_id), ValueCipher::new(key, &label.store_id));
        Self { label, key: key.clone(), keys, values }
    }
}

/// Another store can take the place of one that is open, as when a file is renamed over it. So a transaction
/// that has decrypted nothing looks at the label before it writes, or reports that there is nothing.
pub(super) struct Transaction<'a> {
    stored: &'a dyn Read,
    writer: Option<&'a dyn Write>,
    ciphers: &'a Ciphers,
    place: &'a Place,
    is_own_store: Cell<bool>,
}

impl<'a> Transaction<'a> {
    pub(super) fn run(
        stored: &'a dyn Read,
        writer: Option<&'a dyn Write>,
        ciphers: &'a Ciphers,
        place: &'a Place,
        job: impl FnOnce(&Self) -> Result<()>,
    ) -> Result<()> {
        let tx = Self { stored, writer, ciphers, place, is_own_store: Cell::new(false) };
        let result = job(&tx);
        if !tx.is_own_store.get() {
            tx.has_label()?;
        }
        result
    }

    /// Fails unless the store is the one that was opened, or a blank one in its place.
    fn has_label(&self) -> Result<bool> {
        match self.place.label_for(self.stored, &self.ciphers.key)? {
            Some(label) if label != self.ciphers.label => {
                Err(Error::operation("another store has taken the place of this one; open it again"))
            }
            label => Ok(label.is_some()),
        }
    }

    fn writer(&self) -> Result<&'a dyn Write> {
        let writer = self.writer.ok_or_else(|| Error::operation("a read cannot write"))?;
        if !self.is_own_store.get() && !self.has_label()? {
            self.ciphers.label.put(writer)?;
        }
        self.is_own_store.set(true);
        Ok(writer)
    }

    /// A row that is not authentic comes out empty. No row is, so its reader finds it damaged, and can go on to
    /// the next.
    fn decrypt<'b>(&self, table: Table, key: &[u8], stored: &[u8], buffer: &'b mut Vec<u8>) -> &'b [u8] {
        let value = self.ciphers.values.decrypt(table, key, stored, buffer);
        value.inspect(|_| self.is_own_store.set(true)).unwrap_or_default()
    }
}

impl Read for Transaction<'_> {
    fn get(&self, table: Table, keys: &[Key], found: Found<'_>) -> Result<()> {
        let keys: Vec<Key> = keys.iter().map(|key| self.ciphers.keys.hide(table, key)).collect();
        let mut buffer = Vec::new();
        self.stored
            .get(table, &keys, &mut |at, row| found(at, self.decrypt(table, &keys[at], row, &mut buffer)))
    }

    fn range(&self, table: Table, bounds: &Bounds, visit: Visit<'_>) -> Result<()> {
        let mut buffer = Vec::new();
        self.stored.range(table, &self.ciphers.keys.hide_bounds(table, bounds), &mut |key, row| {
            if label::is_label(table, key) {
                return Ok(());
            }
            visit(&self.ciphers.keys.reveal(table, key), self.decrypt(table, key, row, &mut buffer))
        })
    }
}

impl Write for Transaction<'_> {
    fn lock(&self, partition: &[u8; PARTITION_LEN]) -> Result<()> {
        self.writer.map_or(Ok(()), |writer| writer.lock(&self.ciphers.keys.hide_partition(partition)))
    }

    fn put(&self, table: Table, key: &[u8], value: &[u8]) -> Result<()> {
        let key = self.ciphers.keys.hide(table, key);
        self.writer()?.put(table, &key, &self.ciphers.values.encrypt(table, &key, value)?)
    }

    fn delete(&self, table: Table, key: &[u8]) -> Result<()> {
        self.writer()?.delete(table, &self.ciphers.keys.hide(table, key))
    }
}
