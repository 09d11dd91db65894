//! Replaces a file of an older format, which processes of an older release may have open.

use std::cell::RefCell;
use std::io::ErrorKind;
use std::path::Path;

use redb::{CompactionMode, WriteTransaction};

use crate::backend::file::draft::Draft;
use crate::backend::file::failure::{Attempt, attempt, call_out, io_kind};
use crate::backend::file::handle::Handle;
use crate::backend::file::pieces::{self, Writable};
use crate::backend::file::{header, lease};
use crate::backend::{Bounds, FORMAT, Found, Key, PARTITION_LEN, Read, Table, Visit, Write};
use crate::wait::{Deadline, check_interrupt};
use crate::{Error, Result};

/// `None` if something else replaced the file first.
pub(crate) fn migrate(
    handle: &Handle,
    deadline: Deadline,
    convert: &mut dyn FnMut(&dyn Read, &dyn Write) -> Result<()>,
) -> Result<Option<()>> {
    if handle.reader.format == FORMAT {
        return Ok(Some(()));
    }
    let path = handle.reader.path();
    let replaced = replace(handle, FORMAT, deadline, |old, draft| {
        draft.edit(|transaction| {
            let new = NewTables { transaction, open: RefCell::default(), path };
            call_out(|| convert(old, &new))
        })?;
        draft.tidy(CompactionMode::Maximum)
    });
    replaced.map(|replaced| replaced.map(drop)).map_err(|error| match io_kind(&error) {
        Some(kind @ (ErrorKind::PermissionDenied | ErrorKind::ResourceBusy)) => {
            let reason = format!(
                "{kind}: the store has an older format, and its first write replaces the file, which takes \
                 its owner and a directory that may be written"
            );
            Error::io(path, std::io::Error::new(kind, reason))
        }
        _ => error,
    })
}

/// Puts a draft of `format` in the file's place, and returns its size. Writers wait meanwhile.
pub(super) fn replace(
    handle: &Handle,
    format: u32,
    deadline: Deadline,
    fill: impl FnOnce(&dyn Read, &Draft) -> Result<()>,
) -> Result<Option<u64>> {
    let path = handle.reader.path();
    let failed = |error| Error::io(path, error);
    let lease = attempt(path, || lease::take(path, true, deadline))?;
    let (Some(writer), Some(_locked)) = (handle.writer()?, handle.lock(deadline)?) else { return Ok(None) };
    let Some(old) = handle.view()? else { return Ok(None) };
    let mut draft = Draft::empty(path, format)?;
    draft.resemble(&writer.disk).map_err(failed)?;
    fill(&old, &draft)?;
    let size = draft.finish(u64::MAX).map_err(failed)?;
    lease.map_or(Ok(()), |lease| lease.check()).map_err(failed)?;
    // The fence comes first, so that there is no moment at which our death lets a waiting writer into a file
    // that has lost its name.
    header::set_fence(&writer.disk, true).map_err(failed)?;
    let replaced = draft.replace();
    if writer.disk.is_at(path) {
        header::set_fence(&writer.disk, false).map_err(failed)?;
    }
    handle.reader.retire();
    replaced.map(|()| Some(size)).map_err(failed)
}

/// The tables of a draft. redb writes their pages out as its cache fills.
struct NewTables<'a> {
    transaction: &'a WriteTransaction,
    open: RefCell<Vec<(Table, Writable<'a>)>>,
    path: &'a Path,
}

impl<'a> NewTables<'a> {
    fn with(&self, table: Table, calls: impl FnOnce(&mut Writable<'a>) -> Attempt) -> Result<()> {
        attempt(self.path, || {
            let mut open = self.open.borrow_mut();
            let at = open.iter().position(|(known, _)| *known == table).unwrap_or(open.len());
            if at == open.len() {
                open.push((table, self.transaction.open_table(pieces::definition(table))?));
            }
            calls(&mut open[at].1)
        })
    }
}

impl Read for NewTables<'_> {
    fn get(&self, table: Table, keys: &[Key], found: Found<'_>) -> Result<()> {
        self.with(table, |entries| {
            let get = |(position, key): (usize, &Key)| {
                pieces::get(entries, table, key, |value| found(position, value))
            };
            keys.iter().enumerate().try_for_each(get)
        })
    }

    fn range(&self, table: Table, bounds: &Bounds, visit: Visit<'_>) -> Result<()> {
        let mut wanted = 0..bounds.limit;
        self.with(table, |entries| {
            pieces::range(entries, table, bounds, |key, value| {
                wanted.next().map_or(Ok(false), |_| visit(key, value).map(|()| true))
            })
        })
    }
}

impl Write for NewTables<'_> {
    fn lock(&self, _: &[u8; PARTITION_LEN]) -> Result<()> {
        Ok(())
    }

    fn put(&self, table: Table, key: &[u8], value: &[u8]) -> Result<()> {
        check_interrupt()?;
        self.with(table, |entries| pieces::put(entries, key, value))
    }

    fn delete(&self, table: Table, key: &[u8]) -> Result<()> {
        self.with(table, |entries| pieces::delete(entries, key))
    }
}
