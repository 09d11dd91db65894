//! What a writing job works on. Its changes stay in memory until it has succeeded.

use std::cell::RefCell;

use super::log::Changes;
use super::pieces;
use super::view::View;
use crate::Result;
use crate::backend::{Bounds, Found, Key, PARTITION_LEN, Read, Table, Visit, Write};

pub(super) struct Transaction<'a> {
    view: &'a View<'a>,
    changes: RefCell<Changes>,
}

impl<'a> Transaction<'a> {
    /// Runs `job`, and returns what it changed.
    pub(super) fn run(view: &'a View<'a>, job: &mut dyn FnMut(&dyn Write) -> Result<()>) -> Result<Changes> {
        let transaction = Self { view, changes: RefCell::default() };
        job(&transaction).map(|()| transaction.changes.into_inner())
    }
}

impl Read for Transaction<'_> {
    fn get(&self, table: Table, keys: &[Key], found: Found<'_>) -> Result<()> {
        self.view.get_under(&self.changes.borrow(), table, keys, found)
    }

    fn range(&self, table: Table, bounds: &Bounds, visit: Visit<'_>) -> Result<()> {
        self.view.range_under(&self.changes.borrow(), table, bounds, visit)
    }
}

impl Write for Transaction<'_> {
    /// A file has one writer at a time.
    fn lock(&self, _: &[u8; PARTITION_LEN]) -> Result<()> {
        Ok(())
    }

    fn put(&self, table: Table, key: &[u8], value: &[u8]) -> Result<()> {
        // The log leaves out the lengths of keys, so a wrong one would garble the rows after it.
        assert_eq!(key.len(), table.key_len());
        pieces::check_len(value)?;
        self.changes.borrow_mut().insert((table, Key::from_slice(key)), Some(value.into()));
        Ok(())
    }

    fn delete(&self, table: Table, key: &[u8]) -> Result<()> {
        let row = (table, Key::from_slice(key));
        if self.view.contains(&row)? {
            self.changes.borrow_mut().insert(row, None);
        } else {
            self.changes.borrow_mut().remove(&row);
        }
        Ok(())
    }
}
