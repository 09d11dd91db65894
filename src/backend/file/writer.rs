//! Commits. Under the write lock a job runs and its frame is written; the sync comes after the lock is
//! released, so that threads and processes share it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use super::checkpoint::TableWriter;
use super::disk::{self, Disk};
use super::failure::{Attempt, attempt, is_out_of_space};
use super::locks::{self, Held, LIVE_WRITER, LONGEST_PAUSE, WAITING, WRITER};
use super::log::frame::{self, Position};
use super::log::{Changes, SECTOR};
use super::os;
use super::reader::{Reader, Tip};
use super::threads::{Front, Queue, Syncs, YIELDS};
use super::view::View;
use crate::Result;
use crate::backend::Table;
use crate::backend::fork::lock;
use crate::wait::Deadline;

/// Each place in the tables costs a checkpoint a page or two, so this bounds how long one takes.
const MOST_PLACES: usize = 384;
/// Bounds the deleted rows that a read of a range has to pass.
const MOST_ROWS: usize = 2048;
/// A larger commit goes straight to the tables, rather than be written twice.
const LARGEST_FRAME: usize = (256 << 10) / SECTOR;
/// Whoever had the lock for this long lets the others have it before taking it again.
const LONG_HOLD: Duration = Duration::from_millis(5);

pub(super) struct Writer {
    pub(super) disk: Arc<Disk>,
    queue: Queue,
    /// Each thread holds a clone from when it begins a write until it has its answer.
    pub(super) present: Arc<()>,
    /// Whether the last commit found that another process had written since the one before.
    has_company: AtomicBool,
    syncs: Syncs,
    state: Mutex<State>,
}

struct State {
    tables: TableWriter,
    is_live: bool,
    has_committed: bool,
    /// After this process's last frame.
    own_end: Option<Position>,
    salt: u64,
}

/// The write lock.
pub(super) struct Locked<'a> {
    writer: &'a Writer,
    reader: &'a Reader,
    state: MutexGuard<'a, State>,
    _file: Held<'a>,
    _front: Front<'a>,
    _give_way: GiveWay<'a>,
}

struct GiveWay<'a>(&'a Writer, Instant);

impl Drop for GiveWay<'_> {
    fn drop(&mut self) {
        let Self(writer, since) = self;
        if since.elapsed() > LONG_HOLD
            && (writer.queue.has_waiters() || writer.disk.is_locked(WAITING).unwrap_or(false))
        {
            thread::sleep(2 * LONGEST_PAUSE);
        }
    }
}

/// The part of the log that must be synced before a call returns.
#[must_use]
pub(super) struct Unsynced<'a> {
    end: Position,
    _hidden_from_readers: Option<Held<'a>>,
}

impl Writer {
    /// `None` if the path has come to name another file.
    pub(super) fn open(reader: &Reader) -> Attempt<Option<Self>> {
        let mut disk = match Disk::open(reader.path(), true) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        if !disk.is_same_file(&reader.disk) {
            return Ok(None);
        }
        disk.lease.clone_from(&reader.disk.lease);
        // Whoever put the file here may have died before its name was durable.
        disk::sync_name(reader.path())?;
        let disk = Arc::new(disk);
        let tables = TableWriter::new(Arc::clone(&disk));
        let state = Mutex::new(State {
            tables,
            is_live: false,
            has_committed: false,
            own_end: None,
            salt: os::random(),
        });
        let (queue, present, has_company, syncs) = Default::default();
        Ok(Some(Self { disk, queue, present, has_company, syncs, state }))
    }

    pub(super) fn is_busy(&self) -> bool {
        Arc::strong_count(&self.present) > 1 || self.has_company.load(Ordering::Relaxed)
    }

    pub(super) fn lock<'a>(&'a self, reader: &'a Reader, deadline: Deadline) -> Result<Locked<'a>> {
        let front = self.queue.enter(deadline)?;
        let (mut tries, mut waiting) = (0, None);
        let file = reader.run(|| {
            locks::poll(deadline, "another process's write", || {
                tries += 1;
                if tries == 6 {
                    waiting = Some(self.disk.mark(WAITING)?);
                }
                // What is read of the others' frames now need not be read under the lock. Errors wait till then.
                if tries > 1 {
                    reader.follow();
                }
                for _ in 0..if tries == 1 { YIELDS } else { 0 } {
                    match self.disk.try_hold(WRITER)? {
                        None => thread::yield_now(),
                        held => return Ok(held),
                    }
                }
                Ok(self.disk.try_hold(WRITER)?)
            })
        })?;
        let (state, give_way) = (lock(&self.state), GiveWay(self, Instant::now()));
        Ok(Locked { writer: self, reader, state, _file: file, _front: front, _give_way: give_way })
    }

    pub(super) fn has_committed(&self) -> bool {
        lock(&self.state).has_committed
    }

    pub(super) fn sync(&self, reader: &Reader, unsynced: Unsynced<'_>, timeout: Duration) -> Result<()> {
        reader.run(|| Ok(self.syncs.share(timeout, || self.disk.sync())?))?;
        reader.note_synced(unsynced.end);
        Ok(())
    }
}

impl<'a> Locked<'a> {
    pub(super) fn tables(&mut self) -> &mut TableWriter {
        &mut self.state.tables
    }

    /// The latest state, once what a writer before us left half done is made good.
    pub(super) fn begin(&mut self) -> Result<(View<'a>, Tip)> {
        let (reader, disk) = (self.reader, &self.writer.disk);
        let (mut view, mut tip) = reader.view_for_writing()?;
        if tip.header.is_unsynced() {
            reader.run(|| Ok(tip.header.finish_commit(disk)?))?;
            (view, tip) = reader.view_for_writing()?;
        }
        if !self.state.is_live {
            reader.run(|| {
                // A checkpoint would create a missing table, and so hide the loss.
                view.tables.check_tables()?;
                // After a failed sync the system may take frames for written that are not.
                let mut frames = vec![0; tip.end.sector as usize * SECTOR];
                if !frames.is_empty() {
                    disk.read(tip.layout.log_start, &mut frames)?;
                    disk.write(tip.layout.log_start, &frames)?;
                }
                Ok(disk.share(LIVE_WRITER)?)
            })?;
            self.state.is_live = true;
        }
        Ok((view, tip))
    }

    /// Writes `changes`, and returns what is left to sync. Even with none, the job has seen others' frames.
    pub(super) fn commit(
        &mut self,
        view: &View<'_>,
        tip: &Tip,
        changes: Changes,
    ) -> Result<Option<Unsynced<'a>>> {
        if changes.is_empty() {
            return Ok((tip.synced < tip.end.sector)
                .then_some(Unsynced { end: tip.end, _hidden_from_readers: None }));
        }
        let path = self.reader.path();
        // Any kind of deletion leaves a tombstone, or nothing.
        let deletes =
            changes.values().all(Option::is_none) || changes.keys().any(|row| row.0 == Table::Tombstones);
        let spare = deletes.then(|| changes.clone());
        let committed = match (attempt(path, || self.log_or_checkpoint(view, tip, changes)), spare) {
            (Err(error), Some(changes)) if is_out_of_space(&error) => {
                self.reader.retire();
                self.delete_on_a_full_disk(changes).map(|()| None)
            }
            (committed, _) => committed,
        };
        self.state.has_committed = true;
        committed.inspect_err(|_| self.reader.retire())
    }

    fn log_or_checkpoint(
        &mut self,
        view: &View<'_>,
        tip: &Tip,
        changes: Changes,
    ) -> Attempt<Option<Unsynced<'a>>> {
        let (sectors, mut layout) = (frame::sectors_for(&changes), tip.layout);
        let is_small = sectors <= LARGEST_FRAME
            && view.log.places() + changes.len() <= MOST_PLACES
            && view.log.len() + changes.len() <= MOST_ROWS;
        // A process that commits only once is quicker without making a log.
        if is_small && tip.end.sector == 0 && self.state.has_committed {
            let space = &self.state.tables.space;
            space.resume(layout, 0)?;
            let wanted = space.wanted_log()?;
            if layout.log_sectors < wanted && space.make_room_for_log(wanted)? {
                space.extend_log(wanted)?;
                space.top_up_reserve();
                // The reader must know the new layout before it is given a frame.
                layout = self.reader.view_for_writing()?.1.layout;
            }
        }
        if is_small && sectors <= (layout.log_sectors - tip.end.sector) as usize {
            return self.append(&Tip { layout, ..tip.clone() }, changes).map(Some);
        }
        let mut rows = view.log.since(0);
        rows.extend(changes);
        self.state.tables.space.resume(layout, tip.end.sector)?;
        self.state.tables.checkpoint(&rows, tip).map(|()| None)
    }

    fn append(&mut self, tip: &Tip, changes: Changes) -> Attempt<Unsynced<'a>> {
        let disk = &self.writer.disk;
        let (frame, end) = frame::encode(&changes, tip.end, tip.synced, self.state.salt);
        let hidden = disk.mark(locks::unsynced_frame(tip.end.epoch, tip.end.sector))?;
        disk.write(tip.layout.offset_of(tip.end.sector), &frame)?;
        if tip.end.sector > 0 {
            self.writer.has_company.store(self.state.own_end != Some(tip.end), Ordering::Relaxed);
        }
        self.state.own_end = Some(end);
        self.reader.add_frame(changes, tip, end);
        Ok(Unsynced { end, _hidden_from_readers: Some(hidden) })
    }

    /// Commits a deletion in the reserve's space, and then frees its pages.
    fn delete_on_a_full_disk(&mut self, changes: Changes) -> Result<()> {
        let logged = self.log_without_reserve(changes);
        if logged.is_ok() {
            // The deletion is durable whether or not this works.
            let _ = self.empty_log_in_steps();
        }
        self.state.tables.space.restore_reserve();
        logged
    }

    /// Gives up the reserve, and adds a synced frame however long the log has to become.
    pub(super) fn log_without_reserve(&mut self, changes: Changes) -> Result<()> {
        let (_, tip) = self.begin()?;
        attempt(self.reader.path(), || {
            self.state.tables.restart_without_reserve(&tip)?;
            let (space, needed) =
                (&self.state.tables.space, tip.end.sector + frame::sectors_for(&changes) as u32);
            if tip.end.sector == 0 {
                space.remove_log()?;
                space.round_up_tables()?;
            }
            if space.layout().log_sectors < needed {
                space.extend_log(needed)?;
            }
            let tip = Tip { layout: space.layout(), ..tip };
            let _until_synced = self.append(&tip, changes)?;
            Ok(self.writer.disk.sync()?)
        })
    }

    /// Follows [`log_without_reserve`](Self::log_without_reserve), whose frame shows readers all before it.
    pub(super) fn empty_log_in_steps(&mut self) -> Result<()> {
        let (view, tip) = self.begin()?;
        attempt(self.reader.path(), || {
            self.state.tables.space.resume(tip.layout, tip.end.sector)?;
            self.state.tables.checkpoint_in_steps(&view.log.since(0), &tip)?;
            Ok(self.state.tables.space.remove_log()?)
        })
    }

    /// Takes the log into the tables and removes it, unless another process is still writing.
    pub(super) fn close(&mut self) -> Result<()> {
        let (view, tip) = self.begin()?;
        let disk = &self.writer.disk;
        let closed = attempt(self.reader.path(), || {
            // Windows would take our own lock for another's.
            disk.unlock(LIVE_WRITER);
            if disk.is_locked(LIVE_WRITER)? {
                return Ok(());
            }
            disk.share(LIVE_WRITER)?;
            self.state.tables.space.resume(tip.layout, tip.end.sector)?;
            if tip.end.sector > 0 {
                self.state.tables.checkpoint(&view.log.since(0), &tip)?;
            }
            self.state.tables.close()
        });
        // Before the write lock goes, so that of two who close at once the second knows that it is the last.
        disk.unlock(LIVE_WRITER);
        closed
    }
}
