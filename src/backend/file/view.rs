//! One consistent state of the rows: the tables, with the log's changes laid over them.

use std::sync::Arc;

use redb::ReadableTable;

use super::header::Header;
use super::locks::Pin;
use super::log::{Changes, Overlay, RowKey};
use super::pieces;
use super::reader::Reader;
use super::snapshot::Snapshot;
use crate::Result;
use crate::backend::{Bounds, Found, Key, Read, Table, Visit};

pub(super) struct View<'a> {
    pub(super) reader: &'a Reader,
    pub(super) header: Header,
    pub(super) tables: Arc<Snapshot>,
    pub(super) log: Arc<Overlay>,
    /// Frames from this sector on are not part of the view.
    pub(super) sector: u32,
    pub(super) _pin: Option<Pin<'a>>,
}

impl View<'_> {
    pub(super) fn contains(&self, row: &RowKey) -> Result<bool> {
        if let Some(value) = self.log.get(row, self.sector) {
            return Ok(value.is_some());
        }
        self.reader.run(|| match self.tables.table(row.0)? {
            Some(entries) => Ok(entries.get(row.1.as_slice())?.is_some()),
            None => Ok(false),
        })
    }

    /// As [`Read::get`], with `own` laid over the view.
    pub(super) fn get_under(
        &self,
        own: &Changes,
        table: Table,
        keys: &[Key],
        found: Found<'_>,
    ) -> Result<()> {
        for (position, key) in keys.iter().enumerate() {
            let row = (table, key.clone());
            match own.get(&row).cloned().or_else(|| self.log.get(&row, self.sector)) {
                Some(Some(value)) => found(position, &value)?,
                Some(None) => {}
                None => self.reader.run(|| match self.tables.table(table)? {
                    Some(entries) => pieces::get(entries, table, key, |value| found(position, value)),
                    None => Ok(()),
                })?,
            }
        }
        Ok(())
    }

    /// As [`Read::range`], with `own` laid over the view.
    pub(super) fn range_under(
        &self,
        own: &Changes,
        table: Table,
        bounds: &Bounds,
        visit: Visit<'_>,
    ) -> Result<()> {
        if bounds.limit == 0 || bounds.first > bounds.last {
            return Ok(());
        }
        let (first, last) = ((table, bounds.first.clone()), (table, bounds.last.clone()));
        let mut changed = self.log.range(&first..=&last, self.sector);
        changed.extend(own.range(first..=last).map(|(key, value)| (key.clone(), value.clone())));
        let mut changed =
            changed.iter().map(|((_, key), value)| (key.as_slice(), value.as_deref())).peekable();

        // Visits a row unless it is deleted, and says whether more are wanted.
        let mut left = bounds.limit;
        let mut emit = |key: &[u8], value: Option<&[u8]>| -> Result<bool> {
            if let Some(value) = value.filter(|_| left > 0) {
                visit(key, value)?;
                left -= 1;
            }
            Ok(left > 0)
        };
        self.reader.run(|| {
            let Some(entries) = self.tables.table(table)? else { return Ok(()) };
            pieces::range(entries, table, bounds, |key, stored| {
                while let Some((earlier, value)) = changed.next_if(|(next, _)| *next < key) {
                    emit(earlier, value)?;
                }
                emit(key, changed.next_if(|(next, _)| *next == key).map_or(Some(stored), |(_, value)| value))
            })
        })?;
        changed.try_for_each(|(key, value)| emit(key, value).map(drop))
    }
}

impl Read for View<'_> {
    fn get(&self, table: Table, keys: &[Key], found: Found<'_>) -> Result<()> {
        self.get_under(&Changes::new(), table, keys, found)
    }

    fn range(&self, table: Table, bounds: &Bounds, visit: Visit<'_>) -> Result<()> {
        self.range_under(&Changes::new(), table, bounds, visit)
    }

    fn format(&self) -> u32 {
        self.tables.format
    }
}
