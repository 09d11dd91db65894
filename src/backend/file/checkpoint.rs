//! Writes to the tables, which otherwise never change. The caller has the write lock.

use std::sync::Arc;
use std::time::Duration;

use redb::{CompactionMode, Database, TableDefinition, WriteTransaction};

use super::disk::Disk;
use super::failure::{Attempt, contain, is_out_of_space};
use super::header::Header;
use super::locks::COMPACTING;
use super::log::{Changes, frame};
use super::pieces::{self, Bytes};
use super::reader::Tip;
use super::snapshot;
use super::space::Space;
use super::storage::{self, Storage};

/// While a compaction copies the file: the keys that each checkpoint changed, by the commit before it.
pub(super) const CHANGED_KEYS: TableDefinition<'_, u64, Bytes> = TableDefinition::new("turntree changes");

/// Moving pages reads the whole file, which past this length would be noticeably slow.
pub(super) const LARGEST_TO_TIDY: u64 = 64 << 20;

pub(super) struct TableWriter {
    pub(super) space: Arc<Space>,
    disk: Arc<Disk>,
    /// Opened by the first checkpoint, since that costs several syncs.
    database: Option<Database>,
}

impl TableWriter {
    pub(super) fn new(disk: Arc<Disk>) -> Self {
        Self { space: Arc::new(Space::new(Arc::clone(&disk))), disk, database: None }
    }

    fn open(&self) -> Attempt<Database> {
        Ok(storage::builder().create_with_backend(Storage(Arc::clone(&self.space)))?)
    }

    fn database(&mut self) -> Attempt<&mut Database> {
        let database = match self.database.take() {
            Some(database) => database,
            None => {
                self.space.round_up_tables()?;
                self.open()?
            }
        };
        Ok(self.database.insert(database))
    }

    /// Puts `rows`, which include all of the log's, into the tables, and so begins the log's next epoch.
    pub(super) fn checkpoint(&mut self, rows: &Changes, tip: &Tip) -> Attempt {
        let transaction = self.database()?.begin_write()?;
        pieces::apply(&transaction, rows)?;
        self.end_epoch(transaction, rows, tip)
    }

    /// As [`checkpoint`](Self::checkpoint), when all of `rows` are in the log and space is short. Deletions go
    /// first, a few at a time, and each commit works in the pages that those before it freed. The log lies
    /// over all of these rows until the last, so no reader can tell.
    pub(super) fn checkpoint_in_steps(&mut self, rows: &Changes, tip: &Tip) -> Attempt {
        let mut ordered: Vec<_> = rows.iter().collect();
        ordered.sort_by_key(|(_, value)| value.is_some());
        let (mut rest, mut size) = (&ordered[..], 1);
        while !rest.is_empty() {
            let (step, later) = rest.split_at(rest.len().min(size));
            let stepped = contain(|| {
                let transaction = self.database()?.begin_write()?;
                pieces::apply(&transaction, step.iter().copied())?;
                Ok(transaction.commit()?)
            });
            match stepped.map_err(|failure| failure.at(&self.disk.path)) {
                Ok(()) => (rest, size) = (later, size + 1 + size / 8),
                Err(error) if is_out_of_space(&error) && size > 1 => {
                    size = size.div_ceil(4);
                    self.restart_without_reserve(tip)?;
                }
                Err(error) => return Err(error.into()),
            }
        }
        let transaction = self.database()?.begin_write()?;
        self.end_epoch(transaction, rows, tip)
    }

    /// Starts afresh after redb has run out of space.
    pub(super) fn restart_without_reserve(&mut self, tip: &Tip) -> Attempt {
        *self = Self::new(Arc::clone(&self.disk));
        let layout = Header::read(&self.disk)?.layout.unwrap_or(tip.layout);
        self.space.resume(layout, tip.end.sector)?;
        Ok(self.space.release_reserve()?)
    }

    fn end_epoch(&self, transaction: WriteTransaction, rows: &Changes, tip: &Tip) -> Attempt {
        if self.disk.is_locked(COMPACTING)? {
            let mut keys = Vec::new();
            frame::encode_rows(rows.keys().map(|(table, key)| (*table, key, None)), &mut keys);
            transaction.open_table(CHANGED_KEYS)?.insert(tip.header.commit(), keys.as_slice())?;
        } else {
            transaction.delete_table(CHANGED_KEYS)?;
        }
        snapshot::set_epoch(&transaction, tip.end.epoch.wrapping_add(1))?;
        transaction.commit()?;
        self.space.resume(self.space.layout(), 0)?;
        self.space.top_up_reserve();
        Ok(())
    }

    /// Moves pages towards the start of the file, and trims it. The log holds no frames.
    pub(super) fn move_pages(&mut self, mode: CompactionMode, patience: Duration) -> Attempt {
        self.space.remove_log()?;
        self.space.wait_for_readers(Some(patience));
        let database = match self.database.take() {
            Some(database) => database,
            None => self.open()?,
        };
        self.database.insert(database).compact(mode)?;
        self.trim()?;
        self.space.wait_for_readers(None);
        Ok(())
    }

    fn trim(&mut self) -> Attempt {
        self.database.take().map_or(Ok(()), |database| Ok(database.close()?))
    }

    /// Leaves a file with no log, about as long as its contents. The log holds no frames.
    pub(super) fn close(&mut self) -> Attempt {
        self.space.remove_log()?;
        self.database()?;
        self.trim()?;
        let (used, len) = self.space.measure()?;
        if self.space.has_grown() && len <= LARGEST_TO_TIDY && used < len - len / 8 {
            // Some pages lie beyond a hole. They stay there if a reader is in the way.
            let _ = contain(|| self.move_pages(CompactionMode::Balanced, Duration::from_millis(20)));
        }
        self.space.restore_reserve();
        Ok(())
    }
}

impl Drop for TableWriter {
    fn drop(&mut self) {
        // redb would commit now, and we may not have the write lock. Its last commit left nothing undone.
        self.space.seal();
        let _ = contain(|| {
            self.database = None;
            Ok(())
        });
    }
}
