//! Converts a whole store, a conversation at a time.

use std::collections::BTreeMap;

use super::conversation::{listed_head, translate};
use crate::backend::{Bounds, Key, Read, Table, Write};
use crate::codec::row;
use crate::codec::rows::CountRow;
use crate::tables::{PartitionKey, Slot, head, listing};
use crate::{Error, Result};

const ROWS_AT_ONCE: usize = 256;

/// Puts the rows of today's format that hold all that `old` does.
pub(crate) fn convert(old: &dyn Read, new: &dyn Write) -> Result<()> {
    each_row(old, Table::Partitions, &[], |key, bytes| new.put(Table::Partitions, key, bytes))?;
    each_row(old, Table::Tombstones, &[], |key, bytes| {
        new.put(Table::Tombstones, key, &super::tombstone(key, bytes)?)
    })?;
    let mut converter = Converter { old, new, partition: None, counts: BTreeMap::new() };
    each_row(old, Table::Conversations, &[], |key, bytes| {
        crate::wait::check_interrupt()?;
        let slot = Slot::from_key(Table::Conversations, key)?;
        converter.conversation(slot, bytes)?;
        head::row(old, slot.original())?
            .map_or(Ok(()), |bytes| converter.conversation(slot.original(), &bytes))
    })?;
    converter.write_counts()
}

/// Visits the rows with this prefix, outside any read's callback.
fn each_row(
    old: &dyn Read,
    table: Table,
    prefix: &[u8],
    mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
) -> Result<()> {
    let (mut bounds, mut seen) = (Bounds { limit: ROWS_AT_ONCE, ..Bounds::prefix(table, prefix) }, 0);
    loop {
        let mut rows = Vec::new();
        old.range(table, &bounds, &mut |key, bytes| {
            rows.push((Key::from_slice(key), bytes.to_vec()));
            Ok(())
        })?;
        rows.iter().skip(seen).try_for_each(|(key, bytes)| visit(key, bytes))?;
        let Some((last, _)) = rows.get(ROWS_AT_ONCE - 1) else { return Ok(()) };
        (bounds.first, seen) = (last.clone(), 1);
    }
}

struct Converter<'a> {
    old: &'a dyn Read,
    new: &'a dyn Write,
    partition: Option<PartitionKey>,
    /// How many conversations use each of that partition's shared values, so far.
    counts: BTreeMap<Key, u64>,
}

impl Converter<'_> {
    fn conversation(&mut self, slot: Slot, head_bytes: &[u8]) -> Result<()> {
        if self.partition.replace(slot.partition) != Some(slot.partition) {
            self.write_counts()?;
        }
        let head = match translate(self.old, slot, head_bytes) {
            Ok(rows) => {
                rows.puts().try_for_each(|(table, key, bytes)| self.new.put(table, key, bytes))?;
                for (address, bytes) in rows.acquired() {
                    let key = slot.partition.shared(*address);
                    if !self.counts.contains_key(&key) {
                        self.new.put(Table::Shared, &key, bytes)?;
                    }
                    *self.counts.entry(key).or_default() += 1;
                }
                rows.head().cloned()
            }
            // It stops no other. It stays listed and damaged, with its rows as they were.
            Err(Error::Corrupt { .. }) => {
                for table in [Table::Tree, Table::Exchanges] {
                    each_row(self.old, table, &slot.key(), |key, bytes| self.new.put(table, key, bytes))?;
                }
                let head = listed_head(slot, head_bytes).ok();
                self.new.put(
                    slot.table,
                    &slot.key(),
                    &head.as_ref().map_or(Ok(Vec::new()), |head| head.encode(slot))?,
                )?;
                head
            }
            Err(error) => return Err(error),
        };
        listing::update(self.new, slot, None, head.as_ref().filter(|_| slot.table == Table::Conversations))
    }

    fn write_counts(&mut self) -> Result<()> {
        let put = |(key, count): (Key, u64)| {
            self.new.put(Table::Counts, &key, &row::encode(Table::Counts, &key, &CountRow(count), &[])?)
        };
        std::mem::take(&mut self.counts).into_iter().try_for_each(put)
    }
}
