//! An open write transaction, which jobs from several threads use in turn.

use std::cell::{Cell, OnceCell, RefCell};
use std::sync::Arc;

use redb::WriteTransaction;

use super::failure::{Attempt, Failure, contain};
use super::handle::Handle;
use super::pieces::{self, Writable};
use crate::backend::{Bounds, Found, Key, PARTITION_LEN, Read, Table, Visit, Write};
use crate::{Error, Result};

type Tables<'txn> = RefCell<[Option<Writable<'txn>>; Table::ALL.len()]>;

self_cell::self_cell!(
    struct Open {
        owner: WriteTransaction,
        #[not_covariant]
        dependent: Tables,
    }
);

pub(super) struct Transaction {
    open: Open,
    changes: Cell<u64>,
    /// Set once the transaction may hold half of a change, whether or not the job passes the error on.
    failure: OnceCell<Error>,
    handle: Arc<Handle>,
}

impl Transaction {
    pub(super) fn begin(handle: Arc<Handle>) -> Result<Self> {
        let open = Open::new(handle.run(|| handle.begin_write())?, |_| Tables::default());
        Ok(Self { open, changes: Cell::new(0), failure: OnceCell::new(), handle })
    }

    /// How many rows have been written or removed.
    pub(super) fn changes(&self) -> u64 {
        self.changes.get()
    }

    pub(super) fn failure(&self) -> Option<&Error> {
        self.failure.get()
    }

    pub(super) fn commit(self) -> Result<()> {
        self.end(|transaction| Ok(transaction.commit()?))
    }

    pub(super) fn abort(self) {
        // A failure retires the handle, which discards the transaction just as well.
        let _ = self.end(|transaction| Ok(transaction.abort()?));
    }

    fn end(self, end: impl FnOnce(WriteTransaction) -> Attempt) -> Result<()> {
        let Self { open, handle, .. } = self;
        // One at a time, because a second panic during the unwinding of a first would abort the process.
        let closed = open.with_dependent(|_, tables| {
            let close = |table| {
                handle.run(|| {
                    drop(table);
                    Ok(())
                })
            };
            tables.take().into_iter().flatten().map(close).fold(Ok(()), Result::and)
        });
        handle.run(|| {
            let transaction = open.into_owner();
            closed?;
            end(transaction)
        })
    }

    fn with_table<T>(&self, table: Table, calls: impl FnOnce(&mut Writable<'_>) -> Attempt<T>) -> Result<T> {
        let attempt = contain(|| {
            self.open.with_dependent(|transaction, tables| match &mut tables.borrow_mut()[table as usize] {
                Some(entries) => calls(entries),
                slot => calls(slot.insert(transaction.open_table(pieces::definition(table))?)),
            })
        });
        attempt.or_else(|failure| match failure {
            Failure::Ours(error) => Err(error),
            failure => self.handle.run(|| Err(failure)).inspect_err(|error| self.spoil(error)),
        })
    }

    fn change(&self, table: Table, change: impl FnOnce(&mut Writable<'_>) -> Attempt<bool>) -> Result<()> {
        let changed = self.with_table(table, change).inspect_err(|error| self.spoil(error))?;
        self.changes.set(self.changes.get() + u64::from(changed));
        Ok(())
    }

    fn spoil(&self, error: &Error) {
        self.failure.get_or_init(|| error.clone());
    }
}

impl Read for Transaction {
    fn get(&self, table: Table, keys: &[Key], found: Found<'_>) -> Result<()> {
        self.with_table(table, |entries| pieces::get(entries, table, keys, found))
    }

    fn range(&self, table: Table, bounds: &Bounds, visit: Visit<'_>) -> Result<()> {
        self.with_table(table, |entries| pieces::range(entries, table, bounds, visit))
    }
}

impl Write for Transaction {
    /// A file has one writer at a time.
    fn lock(&self, _: &[u8; PARTITION_LEN]) -> Result<()> {
        Ok(())
    }

    fn put(&self, table: Table, key: &[u8], value: &[u8]) -> Result<()> {
        debug_assert_eq!(key.len(), table.key_len());
        self.change(table, |entries| pieces::put(entries, key, value).map(|()| true))
    }

    fn delete(&self, table: Table, key: &[u8]) -> Result<()> {
        self.change(table, |entries| pieces::delete(entries, key))
    }
}
