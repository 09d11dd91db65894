//! The rows that one write puts and deletes. Every write ends here.

use foldhash::{HashMap, HashSet};

use super::{Slot, shared};
use crate::Result;
use crate::backend::{Bounds, Found, Key, Read, Table, Visit, Write};
use crate::codec::rows::{AboutRow, Ref, RunRow};
use crate::codec::{Address, row};

pub(crate) struct Changes {
    pub(crate) slot: Slot,
    deletes: Vec<(Table, Key)>,
    puts: Vec<(Table, Key, Vec<u8>)>,
    /// Values that the conversation starts to use, each with its row in case the partition lacks it.
    pub(super) acquired: Vec<(Address, Vec<u8>)>,
    /// Values that the conversation stops using.
    pub(super) released: Vec<Address>,
}

impl Changes {
    pub(crate) fn new(slot: Slot) -> Self {
        Self { slot, deletes: Vec::new(), puts: Vec::new(), acquired: Vec::new(), released: Vec::new() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.puts.is_empty() && self.deletes.is_empty()
    }

    /// Whether `clear_first` found anything to remove.
    pub(crate) fn clears_rows(&self) -> bool {
        self.deletes.iter().any(|&(table, _)| table == Table::Tree)
    }

    /// The size of the rows to put.
    pub(crate) fn bytes(&self) -> usize {
        self.puts
            .iter()
            .map(|(_, _, row)| row)
            .chain(self.acquired.iter().map(|(_, row)| row))
            .map(Vec::len)
            .sum()
    }

    /// The head, which is always put last.
    pub(crate) fn head(&self) -> Option<&[u8]> {
        self.puts.last().map(|(_, _, row)| row.as_slice())
    }

    pub(super) fn put(&mut self, table: Table, key: Key, row: Vec<u8>) {
        self.puts.push((table, key, row));
    }

    pub(super) fn delete(&mut self, table: Table, key: Key) {
        self.deletes.push((table, key));
    }

    /// First removes whatever the slot holds, even if it is damaged. A value that only a damaged row
    /// lists is not released, since it is safer to keep a value too long than to lose it.
    pub(crate) fn clear_first(&mut self, tx: &dyn Read) -> Result<()> {
        let (slot, mut used) = (self.slot, HashSet::default());
        tx.scan(Table::Tree, &slot.key(), &mut |key, bytes| {
            let refs: Result<Vec<Ref>> = if key == &slot.about()[..] {
                row::decode::<AboutRow>(Table::Tree, key, bytes).map(|(about, _)| about.refs)
            } else {
                row::decode::<RunRow<'_>>(Table::Tree, key, bytes).map(|(run, _)| run.refs)
            };
            used.extend(refs.unwrap_or_default().iter().map(|used| used.address));
            self.deletes.extend([Table::Exchanges, Table::Tree].map(|table| (table, Key::from_slice(key))));
            Ok(())
        })?;
        self.deletes.push((slot.table, slot.key()));
        self.acquired.retain(|(address, _)| !used.remove(address));
        self.released.extend(used);
        Ok(())
    }

    pub(crate) fn apply(&self, tx: &dyn Write) -> Result<()> {
        let addresses = self.acquired.iter().map(|(address, _)| address).chain(&self.released);
        let keys: Vec<Key> = addresses.map(|&address| self.slot.partition.shared(address)).collect();
        let counts = shared::counts(tx, &keys)?;
        self.deletes.iter().try_for_each(|(table, key)| tx.delete(*table, key))?;
        self.puts.iter().try_for_each(|(table, key, row)| tx.put(*table, key, row))?;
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
        let shared = self
            .acquired
            .iter()
            .map(|(address, row)| (Table::Shared, self.slot.partition.shared(*address), row));
        let rows = self.puts.iter().map(|(table, key, row)| (*table, key.clone(), row)).chain(shared);
        let rows: HashMap<Key, &Vec<u8>> =
            rows.filter(|(own, ..)| *own == table).map(|(_, key, row)| (key, row)).collect();
        keys.iter().enumerate().try_for_each(|(at, key)| rows.get(key).map_or(Ok(()), |row| found(at, row)))
    }

    /// They were put in the order of their keys.
    fn range(&self, table: Table, bounds: &Bounds, visit: Visit<'_>) -> Result<()> {
        let rows = self.puts.iter().filter(|(own, key, _)| *own == table && bounds.contains(key));
        rows.take(bounds.limit).try_for_each(|(_, key, row)| visit(key, row))
    }
}
