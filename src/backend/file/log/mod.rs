//! The log: commits that are not in the tables yet, as frames after the end of redb's part of the file.

pub(crate) mod frame;
mod overlay;

use std::collections::BTreeMap;
use std::sync::Arc;

use self::frame::{Decoded, Position, Sector};
pub(super) use self::overlay::Overlay;
use super::disk::Disk;
use super::failure::{Attempt, Failure};
use super::header::Layout;
use super::locks::unsynced_frame;
use crate::Error;
use crate::backend::{Key, Table};

pub(crate) const SECTOR: usize = 512;

/// While this is set, a damaged log is read as far as it is sound. It can never be written.
const RESCUE: &str = "TURNTREE_SKIP_DAMAGED_LOG";

pub(crate) type RowKey = (Table, Key);
/// `None` for a row that was deleted.
pub(crate) type Value = Option<Arc<[u8]>>;
pub(crate) type Changes = BTreeMap<RowKey, Value>;

/// What this process has read of one epoch of the log.
pub(super) struct Log {
    layout: Layout,
    pub(super) rows: Arc<Overlay>,
    /// After the last whole frame. A writer works on all of them.
    pub(super) end: Position,
    /// Readers see the frames before this sector, whose writers have finished with them.
    pub(super) visible: u32,
    /// This process has itself synced the sectors before this one.
    pub(super) synced: u32,
    /// The start and end of each frame from elsewhere that is not visible yet.
    unconfirmed: Vec<(u32, u32)>,
    /// Whether damage was skipped.
    pub(super) is_cut_short: bool,
    buffer: Vec<u8>,
}

impl Log {
    pub(super) fn new(layout: Layout, epoch: u64) -> Self {
        let (rows, end) = (Arc::default(), Position::start(epoch));
        Self {
            layout,
            rows,
            end,
            visible: 0,
            synced: 0,
            unconfirmed: Vec::new(),
            is_cut_short: false,
            buffer: Vec::new(),
        }
    }

    /// Takes in the frames that others have added.
    pub(super) fn catch_up(&mut self, disk: &Disk) -> Attempt {
        // Nearly always there is none, and one sector shows that.
        let mut wanted = 1;
        loop {
            let left = self.layout.log_sectors - self.end.sector;
            let count = left.min(wanted);
            let mut buffer = std::mem::take(&mut self.buffer);
            self.read(disk, count, &mut buffer)?;
            let mut new = &buffer[buffer.len() - count as usize * SECTOR..];
            let stop = loop {
                match frame::decode(new, self.end) {
                    Decoded::Frame(changes, after) => {
                        new = &new[(after.sector - self.end.sector) as usize * SECTOR..];
                        self.unconfirmed.push((self.end.sector, after.sector));
                        self.add(changes, after);
                    }
                    stop => break stop,
                }
            };
            if wanted <= 64 {
                self.buffer = buffer;
            }
            match stop {
                Decoded::CutOff if count < left => wanted = (wanted * 8).min(2 * wanted + 256),
                // A sector that is being written now may be half copied.
                Decoded::Damaged if !self.is_unsynced(disk, self.end.sector)? => {
                    return self.stop_at_damage(disk);
                }
                _ => return Ok(()),
            }
        }
    }

    /// Reads `count` sectors from the end on, after the last one that is known.
    fn read(&self, disk: &Disk, count: u32, buffer: &mut Vec<u8>) -> Attempt {
        let known = self.end.sector.min(1);
        buffer.resize((known + count) as usize * SECTOR, 0);
        if !buffer.is_empty() {
            disk.read(self.layout.offset_of(self.end.sector - known), buffer)?;
        }
        // It is another if an earlier copy of the file has been written over this one.
        let is_same = |sector: Sector<'_>| sector.frame == self.end.checksum;
        if known == 0 || Sector::parse(&buffer[..SECTOR]).is_some_and(is_same) {
            Ok(())
        } else {
            Err(self.damaged(disk))
        }
    }

    /// Fails if a sector past the end shows that there was once more before it than there is now.
    pub(super) fn check_rest(&mut self, disk: &Disk) -> Attempt {
        let mut rest = Vec::new();
        self.read(disk, self.layout.log_sectors - self.end.sector, &mut rest)?;
        let Position { epoch, sector: end, .. } = self.end;
        let shows_loss = |sector: Sector<'_>| {
            (sector.epoch == epoch && sector.synced > end) || sector.epoch == epoch.wrapping_add(1)
        };
        if rest.chunks(SECTOR).filter_map(Sector::parse).any(shows_loss) {
            return self.stop_at_damage(disk);
        }
        Ok(())
    }

    fn stop_at_damage(&mut self, disk: &Disk) -> Attempt {
        self.is_cut_short = std::env::var_os(RESCUE).is_some_and(|value| value == "1");
        if self.is_cut_short { Ok(()) } else { Err(self.damaged(disk)) }
    }

    pub(super) fn damaged(&self, disk: &Disk) -> Failure {
        let (path, sector) = (&disk.path, self.end.sector);
        let rescue = format!("set {RESCUE}=1 to read what was saved before it");
        Error::corrupt(format!("{path:?} has a broken commit at sector {sector} of its log ({rescue})"))
            .into()
    }

    fn is_unsynced(&self, disk: &Disk, sector: u32) -> Attempt<bool> {
        Ok(disk.is_locked(unsynced_frame(self.end.epoch, sector))?)
    }

    /// Shows readers the frames that others have synced. A sync covers all earlier frames as well, so a
    /// writer that is suspended before its own holds up nobody.
    pub(super) fn confirm(&mut self, disk: &Disk) -> Attempt {
        for &(start, end) in self.unconfirmed.iter().rev() {
            if !self.is_unsynced(disk, start)? {
                self.show(end);
                break;
            }
        }
        Ok(())
    }

    pub(super) fn add(&mut self, changes: Changes, after: Position) {
        self.rows.add(changes, after.sector);
        self.end = after;
    }

    /// Notes that this process has synced everything before `position`.
    pub(super) fn note_synced(&mut self, position: Position) {
        if position.epoch == self.end.epoch && position.sector <= self.end.sector {
            self.synced = self.synced.max(position.sector);
            self.show(position.sector);
        }
    }

    fn show(&mut self, sector: u32) {
        self.visible = self.visible.max(sector);
        self.unconfirmed.retain(|&(_, end)| end > sector);
    }
}
