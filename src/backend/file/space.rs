//! Shares out the file among the tables, the log and the reserve. Only the holder of the write lock does.
//!
//! The log lies after the tables, and moves when they grow. The reserve lies after the log. It is disk space
//! that we hold and do not use, so that there is some to work with when the disk is full.

use std::io;
use std::ops::Bound;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use redb::StorageBackend;

use super::disk::{Disk, to_io};
use super::failure::{is_full, through_redb};
use super::header::{Header, Layout};
use super::log::SECTOR;
use super::os;
use super::pieces::PAGE;
use super::storage::Pages;
use crate::backend::fork::lock;
use crate::wait::Deadline;

/// Tables get a log of half their size past `SMALL_TABLES`, so that a small store stays small on disk.
const SMALLEST_LOG: u64 = 128 << 10;
const SMALL_TABLES: u64 = 1 << 20;
/// Bounds what opening reads and what a checkpoint writes.
const LARGEST_LOG: u64 = 2 << 20;
/// Tables under this size keep no reserve.
const RESERVE_FROM: u64 = 2 << 20;
/// Enough for a few small commits of redb's.
const SMALLEST_RESERVE: u64 = 256 << 10;
/// From this length on, redb grows by whole regions.
const REGION: u64 = 4 << 30;

/// The length to give tables before they are written to.
///
/// redb doubles a full file, takes each page from its smallest free block, and on closing trims only what
/// is free at the end. Unless the pages number a power of two, that block is at the very end.
pub(super) fn rounded_up(len: u64) -> u64 {
    let page = PAGE as u64;
    Some(page * (1 + (len / page).saturating_sub(1).next_power_of_two()))
        .filter(|&len| len < REGION)
        .unwrap_or(len)
}

/// The reserve of a closed file whose tables take this much disk.
pub(super) fn reserve_for(tables: u64) -> u64 {
    if tables < RESERVE_FROM { 0 } else { SMALLEST_RESERVE + (tables / 512).next_multiple_of(64 << 10) }
}

#[derive(Debug)]
pub(super) struct Space {
    disk: Arc<Disk>,
    state: Mutex<State>,
}

#[derive(Debug, Clone, Copy)]
struct State {
    layout: Layout,
    /// How many of the log's sectors hold frames.
    used: u32,
    keeps_reserve: bool,
    /// While pages are being moved, how long to wait for each reader to let go of the old ones.
    waits_for_readers: Option<Duration>,
    has_grown: bool,
    is_sealed: bool,
}

impl Space {
    pub(super) fn new(disk: Arc<Disk>) -> Self {
        let state = State {
            layout: Layout::without_log(0),
            used: 0,
            keeps_reserve: true,
            waits_for_readers: None,
            has_grown: false,
            is_sealed: false,
        };
        Self { disk, state: Mutex::new(state) }
    }

    /// Starts from the file as it is now.
    pub(super) fn resume(&self, layout: Layout, used: u32) -> io::Result<()> {
        if layout != self.layout() {
            if self.disk.len()? < layout.end() {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            // Whoever wrote it may have died before syncing it, and we may be about to reuse the old log.
            self.store(layout)?;
        }
        lock(&self.state).used = used;
        Ok(())
    }

    pub(super) fn layout(&self) -> Layout {
        lock(&self.state).layout
    }

    fn store(&self, layout: Layout) -> io::Result<()> {
        layout.store(&self.disk)?;
        lock(&self.state).layout = layout;
        Ok(())
    }

    /// Refuses all further changes, such as the commit that redb makes when it is dropped.
    pub(super) fn seal(&self) {
        lock(&self.state).is_sealed = true;
    }

    fn unsealed(&self) -> io::Result<&Disk> {
        if lock(&self.state).is_sealed { Err(io::Error::other("the file is closed")) } else { Ok(&self.disk) }
    }

    pub(super) fn wait_for_readers(&self, limit: Option<Duration>) {
        lock(&self.state).waits_for_readers = limit;
    }

    pub(super) fn has_grown(&self) -> bool {
        lock(&self.state).has_grown
    }

    /// The disk that the tables take, and the file's length.
    pub(super) fn measure(&self) -> io::Result<(u64, u64)> {
        let (file, layout) = (self.disk.metadata()?, self.layout());
        let others = file.len().saturating_sub(layout.log_start);
        Ok((os::allocated(&file).saturating_sub(others).min(layout.tables_len), file.len()))
    }

    /// How many sectors the log should have.
    pub(super) fn wanted_log(&self) -> io::Result<u32> {
        let bytes = (self.measure()?.0.saturating_sub(SMALL_TABLES) / 2).clamp(SMALLEST_LOG, LARGEST_LOG);
        Ok((1 << bytes.ilog2()) / SECTOR as u32)
    }

    /// False if the disk cannot hold a log of this length and a reserve besides.
    pub(super) fn make_room_for_log(&self, log_sectors: u32) -> io::Result<bool> {
        let (tables, len) = self.measure()?;
        let end = self.layout().offset_of(log_sectors) + reserve_for(tables);
        match if end > len { self.disk.allocate(len, end) } else { Ok(()) } {
            Err(error) if is_full(error.kind()) => self.disk.set_len(len).map(|()| false),
            _ => Ok(true),
        }
    }

    /// Lengthens the log. Its sectors are written now, so that no commit has to wait for blocks to be found.
    pub(super) fn extend_log(&self, log_sectors: u32) -> io::Result<()> {
        let old = self.layout();
        let new = Layout { log_sectors, ..old };
        // In small writes, or the system would cache the log in large units and write a whole one each time.
        for offset in (old.end()..new.end()).step_by(PAGE) {
            self.disk.write(offset, &[0; PAGE][..(new.end() - offset).min(PAGE as u64) as usize])?;
        }
        self.disk.sync()?;
        self.store(new)
    }

    /// Removes the log, which holds no frames.
    pub(super) fn remove_log(&self) -> io::Result<()> {
        let bare = Layout::without_log(self.layout().tables_len);
        if bare != self.layout() {
            self.store(bare)?;
        }
        self.disk.set_len(bare.end())
    }

    /// Hands the reserve back to the file system, and takes none until [`restore_reserve`](Self::restore_reserve).
    pub(super) fn release_reserve(&self) -> io::Result<()> {
        lock(&self.state).keeps_reserve = false;
        self.disk.set_len(self.layout().end())
    }

    pub(super) fn restore_reserve(&self) {
        lock(&self.state).keeps_reserve = true;
        self.top_up_reserve();
    }

    /// Takes as much of the reserve as the disk has room for.
    pub(super) fn top_up_reserve(&self) {
        let State { layout, keeps_reserve, .. } = *lock(&self.state);
        let Ok((tables, len)) = self.measure() else { return };
        if !keeps_reserve || reserve_for(tables) == 0 {
            return;
        }
        // The tables can only grow if there is room to move the log.
        let wanted = reserve_for(tables) + (layout.end() - layout.log_start);
        for end in [4, 3, 2, 1].map(|quarters| layout.end() + wanted / 4 * quarters) {
            if end <= len || self.disk.allocate(layout.end(), end).is_ok() {
                return;
            }
        }
    }

    /// Gives the tables `tables_len` bytes, and moves the log's frames out of their way.
    fn grow(&self, tables_len: u64) -> io::Result<()> {
        let State { layout: old, used, .. } = *lock(&self.state);
        let log_start = if used == 0 { tables_len } else { tables_len.max(old.end()) };
        let new = Layout { tables_len, log_start, log_sectors: used };
        let mut frames = vec![0; used as usize * SECTOR];
        self.disk.read(old.log_start, &mut frames)?;
        self.disk.set_len(old.end())?;
        self.disk.set_len(old.end().max(new.end()))?;
        for (offset, page) in (log_start..).step_by(PAGE).zip(frames.chunks(PAGE)) {
            self.disk.write(offset, page)?;
        }
        self.disk.sync()?;
        self.store(new)?;
        // redb may not come to the old log's blocks for long, and the reserve may need them now.
        os::free(&self.disk.file, old.log_start, old.end());
        self.top_up_reserve();
        Ok(())
    }

    /// Gives the tables their [`rounded_up`] length, unless that would take moving frames.
    pub(super) fn round_up_tables(&self) -> io::Result<()> {
        let State { layout, used, .. } = *lock(&self.state);
        if used == 0 { self.resize_tables(rounded_up(layout.tables_len)) } else { Ok(()) }
    }

    fn resize_tables(&self, tables_len: u64) -> io::Result<()> {
        let old = self.layout();
        if tables_len > old.log_start {
            self.grow(tables_len)
        } else if tables_len == old.tables_len {
            Ok(())
        } else if old.log_sectors > 0 {
            self.store(Layout { tables_len, ..old })
        } else {
            self.store(Layout::without_log(tables_len))?;
            self.disk.set_len(tables_len)
        }
    }
}

impl Pages for Space {
    fn len(&self) -> io::Result<u64> {
        Ok(self.layout().tables_len)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.unsealed()?.read(offset, out)
    }

    fn write(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        self.unsealed()?.write(offset, data)
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.unsealed()?;
        let grows = len > self.layout().tables_len;
        lock(&self.state).has_grown |= grows;
        self.resize_tables(len)
    }

    fn sync(&self) -> io::Result<()> {
        self.unsealed()?.sync()
    }

    fn is_pinned(&self, start: Bound<u64>, end: Bound<u64>) -> io::Result<bool> {
        let Some(limit) = lock(&self.state).waits_for_readers else {
            return self.disk.backend.query_lock_range(start, end).map_err(to_io);
        };
        // Readers of the latest commit hold back no page that is free yet.
        let waited = self.disk.wait_for_readers(Header::read(&self.disk)?.commit(), Deadline::after(limit));
        waited.map(|()| false).map_err(|failure| through_redb(failure.at(&self.disk.path)))
    }
}
