//! Our tables in redb, as of one commit.

use std::path::Path;
use std::sync::OnceLock;

use redb::{ReadOnlyTable, ReadTransaction, ReadableTable, TableDefinition, WriteTransaction};

use super::disk::Disk;
use super::failure::{Attempt, FOREIGN, not_a_store};
use super::pieces::{self, Bytes};
use crate::Error;
use crate::backend::{FORMAT, Table};

// Each number is kept with its complement, so that a damaged one is not taken for another.
const MARKER: TableDefinition<'_, &str, (u32, u32)> = TableDefinition::new("turntree");
const FORMAT_KEY: &str = "format";
const EPOCH: TableDefinition<'_, (), (u64, u64)> = TableDefinition::new("turntree log");

pub(super) fn tables_of(format: u32) -> &'static [Table] {
    if format == 1 { &Table::FORMAT_1 } else { &Table::ALL }
}

/// Gives a new database our tables.
pub(super) fn initialize(transaction: &WriteTransaction, format: u32) -> Attempt {
    transaction.open_table(MARKER)?.insert(FORMAT_KEY, (format, !format))?;
    for &table in tables_of(format) {
        transaction.open_table(pieces::definition(table))?;
    }
    if format == FORMAT { set_epoch(transaction, super::os::random()) } else { Ok(()) }
}

pub(super) fn set_epoch(transaction: &WriteTransaction, epoch: u64) -> Attempt {
    transaction.open_table(EPOCH)?.insert((), (epoch, !epoch))?;
    Ok(())
}

pub(super) struct Snapshot {
    pub(super) format: u32,
    /// Only the log's frames of this epoch are changes to these tables.
    pub(super) epoch: u64,
    tables: Vec<(Table, OnceLock<ReadOnlyTable<Bytes, Bytes>>)>,
    pub(super) transaction: ReadTransaction,
}

impl Snapshot {
    pub(super) fn new(transaction: ReadTransaction, path: &Path) -> Attempt<Self> {
        let lost = |what| Error::corrupt(format!("{path:?} has lost {what}"));
        let marker = match transaction.open_table(MARKER) {
            Ok(marker) => marker,
            Err(redb::TableError::Storage(error)) => return Err(error.into()),
            Err(_) => return Err(not_a_store(path, FOREIGN).into()),
        };
        let format = match marker.get(FORMAT_KEY)?.map(|format| format.value()) {
            Some((format, complement)) if format == !complement && format > 0 => format,
            _ => return Err(lost("its format number").into()),
        };
        crate::backend::check_format(format)?;
        let epoch = match format {
            1 => 0,
            _ => match transaction.open_table(EPOCH)?.get(())?.map(|epoch| epoch.value()) {
                Some((epoch, complement)) if epoch == !complement => epoch,
                _ => return Err(lost("the epoch of its log").into()),
            },
        };
        let tables = tables_of(format).iter().map(|&table| (table, OnceLock::new())).collect();
        Ok(Self { format, epoch, tables, transaction })
    }

    /// `None` if the format has no such table.
    pub(super) fn table(&self, table: Table) -> Attempt<Option<&ReadOnlyTable<Bytes, Bytes>>> {
        let Some((_, cell)) = self.tables.iter().find(|(known, _)| *known == table) else { return Ok(None) };
        if let Some(entries) = cell.get() {
            return Ok(Some(entries));
        }
        let entries = self.transaction.open_table(pieces::definition(table))?;
        Ok(Some(cell.get_or_init(|| entries)))
    }

    pub(super) fn check_tables(&self) -> Attempt {
        self.tables.iter().try_for_each(|(table, _)| self.table(*table).map(drop))
    }
}

/// Whether the names of our tables are in the file, as redb lists them. That tells a damaged store from
/// another program's file.
pub(super) fn has_our_catalogue(disk: &Disk) -> bool {
    const SEARCHED_BYTES: u64 = 1 << 30;
    // Either half, since the damage may be in the names themselves.
    let halves = [1, FORMAT].map(|format| {
        let mut names: Vec<_> = tables_of(format).iter().map(|table| table.name()).collect();
        names.sort_unstable();
        [names[..3].concat(), names[3..6].concat()]
    });
    let (mut block, len) = (vec![0; 1 << 20], disk.len().unwrap_or(0));
    (0..len.min(SEARCHED_BYTES)).step_by(block.len()).any(|offset| {
        let block = &mut block[..(len - offset).min(1 << 20) as usize];
        disk.read(offset, block).is_ok()
            && halves.iter().flatten().any(|half| memchr::memmem::find(block, half.as_bytes()).is_some())
    })
}
