//! The tables of format 1, seen as today's. Each conversation is translated when its head is asked for.

use std::cell::RefCell;

use super::conversation::{listed_head, translate};
use crate::Result;
use crate::backend::{Bounds, Found, Key, Read, Table, Visit};
use crate::tables::{Changes, Slot};

/// So many translations are kept: a conversation, and its original.
const KEPT: usize = 2;

pub(crate) struct Translated<'a> {
    old: &'a dyn Read,
    latest: RefCell<Vec<Changes>>,
}

impl<'a> Translated<'a> {
    pub(crate) fn new(old: &'a dyn Read) -> Self {
        Self { old, latest: RefCell::default() }
    }

    /// The position in `latest` of the conversation that a key belongs to.
    fn holder(&self, key: &[u8]) -> Option<usize> {
        self.latest.borrow().iter().position(|rows| key.starts_with(&rows.slot.key()))
    }

    fn get_heads(&self, table: Table, keys: &[Key], found: Found<'_>) -> Result<()> {
        let mut heads = Vec::new();
        self.old.get(table, keys, &mut |at, bytes| {
            heads.push((at, bytes.to_vec()));
            Ok(())
        })?;
        for (at, bytes) in heads {
            let (key, mut latest) = (&keys[at..=at], self.latest.take());
            let known = latest
                .iter()
                .position(|rows| rows.slot.key() == key[0])
                .map(|position| latest.remove(position));
            let rows =
                known.map_or_else(|| translate(self.old, Slot::from_key(table, &key[0])?, &bytes), Ok)?;
            rows.get(table, key, &mut |_, head| found(at, head))?;
            latest.insert(0, rows);
            latest.truncate(KEPT);
            self.latest.replace(latest);
        }
        Ok(())
    }
}

impl Read for Translated<'_> {
    fn get(&self, table: Table, keys: &[Key], found: Found<'_>) -> Result<()> {
        match table {
            Table::Conversations | Table::Originals => self.get_heads(table, keys, found),
            Table::Tombstones => {
                self.old.get(table, keys, &mut |at, bytes| found(at, &super::tombstone(&keys[at], bytes)?))
            }
            Table::Exchanges | Table::Shared => (0..keys.len()).try_for_each(|at| {
                let mut row = None;
                for rows in self.latest.borrow().iter() {
                    rows.get(table, &keys[at..=at], &mut |_, bytes| {
                        row = Some(bytes.to_vec());
                        Ok(())
                    })?;
                }
                row.map_or(Ok(()), |row| found(at, &row))
            }),
            _ => self.old.get(table, keys, found),
        }
    }

    fn range(&self, table: Table, bounds: &Bounds, visit: Visit<'_>) -> Result<()> {
        match (table, self.holder(&bounds.first).filter(|&holder| self.holder(&bounds.last) == Some(holder)))
        {
            (Table::Tree | Table::Exchanges, Some(holder)) => {
                self.latest.borrow()[holder].range(table, bounds, visit)
            }
            (Table::Conversations | Table::Originals, _) => {
                self.old.range(table, bounds, &mut |key, bytes| {
                    let slot = Slot::from_key(table, key)?;
                    // A damaged head stays damaged.
                    visit(
                        key,
                        &listed_head(slot, bytes).and_then(|head| head.encode(slot)).unwrap_or_default(),
                    )
                })
            }
            (Table::Tombstones, _) => {
                self.old.range(table, bounds, &mut |key, bytes| visit(key, &super::tombstone(key, bytes)?))
            }
            (Table::Listing, _) => Ok(()),
            _ => self.old.range(table, bounds, visit),
        }
    }

    fn format(&self) -> u32 {
        self.old.format()
    }
}
