//! Follows the latest state of one file: the tables' latest commit, and the log's frames after it.
//!
//! It takes no lock that a writer could be holding. It pins a commit, reads the log, and then checks that
//! the commit is still the latest; if not, it starts again.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use redb::{ReadOnlyDatabase, ReadableDatabase};

use super::disk::Disk;
use super::failure::{Attempt, FOREIGN, Failure, attempt, contain};
use super::header::{self, Header, Layout};
use super::locks::{Pin, Pins, WRITER};
use super::log::frame::Position;
use super::log::{Changes, Log};
use super::snapshot::{self, Snapshot};
use super::storage::{self, ReadOnly, Storage};
use super::view::View;
use crate::backend::fork::lock;
use crate::{Error, Result};

/// How often damage must be seen before it is believed, since a reader can also catch a write half done.
const SIGHTINGS: u32 = 4;

pub(super) struct Reader {
    state: Mutex<State>,
    pub(super) disk: Arc<Disk>,
    pub(super) format: u32,
    pins: Pins,
    retired: AtomicBool,
}

#[derive(Default)]
struct State {
    latest: Option<Latest>,
    database: Option<(ReadOnlyDatabase, Arc<ReadOnly>)>,
    has_checked_log: bool,
}

/// It is kept between reads without a pin, so an idle process holds no pages back.
struct Latest {
    header: Header,
    tables: Arc<Snapshot>,
    log: Log,
}

/// What a writer needs to know besides the rows.
#[derive(Clone)]
pub(super) struct Tip {
    pub(super) header: Header,
    pub(super) layout: Layout,
    pub(super) end: Position,
    pub(super) synced: u32,
}

impl Reader {
    /// Reads the file without writing to it, whatever it turns out to be.
    pub(super) fn open(disk: Arc<Disk>) -> Result<Self> {
        attempt(&disk.path, || header::check_magic(&disk))?;
        let (state, pins, retired) = Default::default();
        let mut reader = Self { state, disk, format: 0, pins, retired };
        match reader.view().map(|view| view.tables.format) {
            Err(Error::NotAStore { reason, .. })
                if reason == FOREIGN && snapshot::has_our_catalogue(&reader.disk) =>
            {
                Err(Error::corrupt(format!("{:?} has a broken header or list of tables", reader.path())))
            }
            format => {
                reader.format = format?;
                Ok(reader)
            }
        }
    }

    pub(super) fn path(&self) -> &Path {
        &self.disk.path
    }

    pub(super) fn is_retired(&self) -> bool {
        self.retired.load(Ordering::Relaxed) || self.disk.check_lease().is_err()
    }

    /// Has the next call open the file afresh.
    pub(super) fn retire(&self) {
        self.retired.store(true, Ordering::Relaxed);
    }

    /// Runs calls into redb or the file. If they fail, what we know of either is not trusted again.
    pub(super) fn run<T>(&self, calls: impl FnOnce() -> Attempt<T>) -> Result<T> {
        contain(calls).map_err(|failure| {
            if !matches!(failure, Failure::Ours(_)) {
                self.retire();
            }
            failure.at(self.path())
        })
    }

    /// Everything that has been acknowledged, and nothing that is still being synced.
    pub(super) fn view(&self) -> Result<View<'_>> {
        let (mut sightings, mut seen) = (0, String::new());
        loop {
            let viewed = self.run(|| {
                let mut state = lock(&self.state);
                let (latest, pin) = self.refresh(&mut state, true)?;
                latest.log.confirm(&self.disk)?;
                Ok(self.view_of(latest, latest.log.visible, pin))
            });
            let Err(Error::Corrupt { reason }) = &viewed else { return viewed };
            sightings = if *reason == seen { sightings + 1 } else { 1 };
            if sightings == SIGHTINGS {
                return viewed;
            }
            seen.clone_from(reason);
            if self.disk.is_locked(WRITER).unwrap_or(false) {
                std::thread::sleep(Duration::from_millis(1 << (2 * sightings)));
            }
        }
    }

    /// Every whole frame, for the holder of the write lock. Nobody else can commit, so it needs no pin.
    pub(super) fn view_for_writing(&self) -> Result<(View<'_>, Tip)> {
        self.run(|| {
            let mut state = lock(&self.state);
            let (latest, _) = self.refresh(&mut state, false)?;
            let Latest { header, log, .. } = &*latest;
            if log.is_cut_short {
                return Err(log.damaged(&self.disk));
            }
            let layout = header.layout.unwrap_or(Layout::without_log(0));
            let tip = Tip { header: header.clone(), layout, end: log.end, synced: log.synced };
            Ok((self.view_of(latest, log.end.sector, None), tip))
        })
    }

    /// Takes in what others have committed. After a failure, the next view starts afresh.
    pub(super) fn follow(&self) {
        _ = contain(|| self.refresh(&mut lock(&self.state), true).map(drop));
    }

    fn view_of<'a>(&'a self, latest: &Latest, sector: u32, pin: Option<Pin<'a>>) -> View<'a> {
        let (tables, log) = (Arc::clone(&latest.tables), Arc::clone(&latest.log.rows));
        View { reader: self, header: latest.header.clone(), tables, log, sector, _pin: pin }
    }

    fn refresh<'a, 's>(
        &'a self,
        state: &'s mut State,
        pins: bool,
    ) -> Attempt<(&'s mut Latest, Option<Pin<'a>>)> {
        loop {
            let known = state.latest.take();
            let header = match &known {
                Some(latest) => latest.header.clone(),
                None => Header::read(&self.disk)?,
            };
            let pin = pins.then(|| self.pins.pin(&self.disk, header.commit())).transpose()?;
            let mut latest = match known {
                Some(latest) => latest,
                None if Header::read(&self.disk)?.agrees_with(&header) => self.load(state, header)?,
                None => continue,
            };
            let caught_up = latest.log.catch_up(&self.disk).and_then(|()| match state.has_checked_log {
                true => Ok(()),
                false => latest.log.check_rest(&self.disk),
            });
            let now = Header::read(&self.disk)?;
            if now.agrees_with(&latest.header) {
                caught_up?;
                (latest.header, state.has_checked_log) = (now, true);
                return Ok((state.latest.insert(latest), pin));
            }
        }
    }

    fn load(&self, state: &mut State, header: Header) -> Attempt<Latest> {
        // redb goes by a commit's number, which an earlier copy that was written over the file uses again.
        state.database.take_if(|(_, pages)| {
            let before = lock(&pages.header);
            header.commit() <= before.commit() && !header.has_commit_of(&before)
        });
        let (database, pages) = match &mut state.database {
            Some(open) => open,
            empty => {
                let pages =
                    Arc::new(ReadOnly { disk: Arc::clone(&self.disk), header: Mutex::new(header.clone()) });
                empty.insert((
                    storage::builder().open_read_only_with_backend(Storage(Arc::clone(&pages)))?,
                    pages,
                ))
            }
        };
        *lock(&pages.header) = header.clone();
        let tables = Arc::new(Snapshot::new(database.begin_read()?, self.path())?);
        let layout = match header.layout {
            _ if tables.format == 1 => Layout::without_log(0),
            Some(layout) => layout,
            None => return Err(Error::corrupt(format!("{:?} has a broken header", self.path())).into()),
        };
        Ok(Latest { log: Log::new(layout, tables.epoch), header, tables })
    }

    /// Takes in a frame that this process has written, unless a reader has found it or the log has been resized.
    pub(super) fn add_frame(&self, changes: Changes, tip: &Tip, after: Position) {
        let is_at_tip =
            |latest: &&mut Latest| latest.log.end == tip.end && latest.header.layout == Some(tip.layout);
        if let Some(latest) = lock(&self.state).latest.as_mut().filter(is_at_tip) {
            latest.log.add(changes, after);
        }
    }

    pub(super) fn note_synced(&self, position: Position) {
        if let Some(latest) = &mut lock(&self.state).latest {
            latest.log.note_synced(position);
        }
    }
}
