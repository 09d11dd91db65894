//! The rows that one write puts and deletes. Every write ends here.

use std::collections::{BTreeMap, BTreeSet};

use super::{Head, Skeleton, Slot, shared};
use crate::backend::{Bounds, Found, Key, Read, Table, Visit, Write};
use crate::codec::{Address, Block, SharedValue, row};
use crate::{Error, Result};

pub(crate) struct Changes {
    pub(crate) slot: Slot,
    /// None deletes a row.
    rows: BTreeMap<(Table, Key), Option<Vec<u8>>>,
    head: Option<Head>,
    /// Values that the conversation starts to use, each with its row in case the partition lacks it.
    pub(super) acquired: Vec<(Address, Vec<u8>)>,
    /// Values that the conversation stops using.
    pub(super) released: Vec<Address>,
}

impl Changes {
    pub(crate) fn new(slot: Slot) -> Self {
        Self { slot, rows: BTreeMap::new(), head: None, acquired: Vec::new(), released: Vec::new() }
    }

    /// The changes that store, from nothing, the very rows that this head vouches for. Each is checked, and
    /// none but the shared values is decompressed.
    pub(crate) fn copy_of(tx: &dyn Read, slot: Slot, head: Head) -> Result<Self> {
        let (skeleton, mut changes) = (Skeleton::load(tx, slot, head.clone())?, Self::new(slot));
        tx.scan(Table::Tree, &slot.key(), &mut |key, row| {
            changes.put(Table::Tree, Key::from_slice(key), row.to_vec());
            Ok(())
        })?;
        let keys: Vec<Key> = (0..head.blocks).map(|number| slot.numbered(number)).collect();
        let mut sound = 0;
        tx.get(Table::Exchanges, &keys, &mut |at, bytes| {
            row::unseal(Table::Exchanges, &keys[at], bytes)?;
            sound += usize::from(row::fingerprint(bytes) == skeleton.blocks[at].fingerprint);
            changes.put(Table::Exchanges, keys[at].clone(), bytes.to_vec());
            Ok(())
        })?;
        let used: BTreeSet<Address> =
            skeleton.blocks.iter().flat_map(|note| &note.shared).map(|&(address, _)| address).collect();
        let (used, shared): (Vec<Address>, Vec<Key>) =
            used.into_iter().map(|own| (own, slot.partition.shared(own))).unzip();
        tx.get(Table::Shared, &shared, &mut |at, bytes| {
            SharedValue::text_bytes(&shared[at], bytes)
                .map(|_| changes.acquired.push((used[at], bytes.to_vec())))
        })?;
        if sound != keys.len() || changes.acquired.len() != used.len() {
            return Err(Error::corrupt("the content of some exchanges is missing"));
        }
        changes.set_head(head).map(|()| changes)
    }

    /// The same changes, which store a conversation from nothing, for another slot.
    pub(crate) fn moved_to(&self, slot: Slot) -> Result<Self> {
        let mut moved = Self::new(slot);
        let reseal = |table, (old, new): (&Key, &Key), bytes| {
            row::unseal(table, old, bytes).map(|body| row::seal(table, new, body.to_vec()))
        };
        for (table, key, bytes) in self.puts().filter(|(table, ..)| *table != self.slot.table) {
            let new = slot.numbered(Slot::number(key));
            moved.put(table, new.clone(), reseal(table, (key, &new), bytes)?);
        }
        for (address, bytes) in &self.acquired {
            let keys = (&self.slot.partition.shared(*address), &slot.partition.shared(*address));
            moved.acquired.push((*address, reseal(Table::Shared, keys, bytes)?));
        }
        self.head.iter().try_for_each(|head| moved.set_head(head.clone())).map(|()| moved)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub(crate) fn puts(&self) -> impl Iterator<Item = (Table, &Key, &Vec<u8>)> {
        self.rows.iter().filter_map(|((table, key), row)| Some((*table, key, row.as_ref()?)))
    }

    /// The rows of the shared values that it starts to use.
    pub(crate) fn acquired(&self) -> &[(Address, Vec<u8>)] {
        &self.acquired
    }

    /// The size of the rows to put.
    pub(crate) fn bytes(&self) -> usize {
        self.puts().map(|(.., row)| row).chain(self.acquired.iter().map(|(_, row)| row)).map(Vec::len).sum()
    }

    /// The head that it puts.
    pub(crate) fn head(&self) -> Option<&Head> {
        self.head.as_ref()
    }

    pub(crate) fn set_head(&mut self, head: Head) -> Result<()> {
        self.put(self.slot.table, self.slot.key(), head.encode(self.slot)?);
        self.head = Some(head);
        Ok(())
    }

    pub(super) fn put(&mut self, table: Table, key: Key, row: Vec<u8>) {
        self.rows.insert((table, key), Some(row));
    }

    /// Deletes a row, unless it is put.
    pub(super) fn delete(&mut self, table: Table, key: Key) {
        self.rows.entry((table, key)).or_insert(None);
    }

    /// First removes whatever the slot holds, even if it is damaged. A value that only a damaged row
    /// lists is not released, since it is safer to keep a value too long than to lose it.
    pub(crate) fn clear_first(&mut self, tx: &dyn Read) -> Result<()> {
        let (slot, mut used) = (self.slot, BTreeSet::new());
        for (table, prefix) in [Table::Tree, Table::Exchanges, slot.table].map(|table| (table, slot.key())) {
            tx.scan(table, &prefix, &mut |key, bytes| {
                if table == Table::Exchanges {
                    used.extend(Block::decode(key, bytes).iter().flat_map(Block::addresses));
                }
                self.delete(table, Key::from_slice(key));
                Ok(())
            })?;
        }
        self.acquired.retain(|(address, _)| !used.remove(address));
        self.released.extend(used);
        Ok(())
    }

    pub(crate) fn apply(&self, tx: &dyn Write) -> Result<()> {
        let addresses = self.acquired.iter().map(|(address, _)| address).chain(&self.released);
        let keys: Vec<Key> = addresses.map(|&address| self.slot.partition.shared(address)).collect();
        let counts = shared::counts(tx, &keys)?;
        for ((table, key), row) in &self.rows {
            row.as_ref().map_or_else(|| tx.delete(*table, key), |row| tx.put(*table, key, row))?;
        }
        for (at, (key, count)) in keys.iter().zip(counts).enumerate() {
            match (self.acquired.get(at), count) {
                (Some((_, row)), Some(0)) => {
                    tx.put(Table::Shared, key, row)?;
                    shared::set_count(tx, key, 1)?;
                }
                (Some(_), Some(count)) => shared::set_count(tx, key, count.saturating_add(1))?,
                (None, Some(count @ 1..)) => shared::set_count(tx, key, count - 1)?,
                // A count that is damaged or lost stays so, and its value is kept.
                (_, None) | (None, Some(0)) => {}
            }
        }
        Ok(())
    }
}

/// The changes that store a conversation from nothing hold all of it, and can be read back.
impl Read for Changes {
    fn get(&self, table: Table, keys: &[Key], found: Found<'_>) -> Result<()> {
        let acquired = self.acquired.iter().filter(|_| table == Table::Shared);
        let shared: BTreeMap<Key, _> =
            acquired.map(|(address, row)| (self.slot.partition.shared(*address), row)).collect();
        let row =
            |key: &Key| shared.get(key).copied().or_else(|| self.rows.get(&(table, key.clone()))?.as_ref());
        keys.iter().enumerate().try_for_each(|(at, key)| row(key).map_or(Ok(()), |row| found(at, row)))
    }

    fn range(&self, table: Table, bounds: &Bounds, visit: Visit<'_>) -> Result<()> {
        let rows = self.puts().filter(|(own, key, _)| *own == table && bounds.contains(key));
        rows.take(bounds.limit).try_for_each(|(_, key, row)| visit(key, row))
    }
}
