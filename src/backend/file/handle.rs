//! One process's use of one file, from opening to closing.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::disk::Disk;
use super::failure::{attempt, io_kind, is_out_of_space};
use super::reader::Reader;
use super::transaction::Transaction;
use super::view::View;
use super::writer::{Locked, Writer};
use super::{lease, log, place};
use crate::backend::{FORMAT, Write};
use crate::wait::Deadline;
use crate::{Error, Result};

/// Closing only tidies up, so it does not wait long for the write lock.
const WAIT_TO_CLOSE: Duration = Duration::from_millis(100);

pub(super) struct Handle {
    /// The path as the user gave it. Each call checks that it still leads to this file.
    location: PathBuf,
    /// Opened by the first write.
    writer: OnceLock<Writer>,
    pub(super) reader: Reader,
}

impl Handle {
    pub(super) fn open(location: &Path, create: bool, deadline: Deadline) -> Result<Self> {
        loop {
            let disk = Arc::new(Self::join(location, create, deadline)?);
            match Reader::open(Arc::clone(&disk)) {
                // A compaction has replaced the file meanwhile, and may have emptied it.
                Err(_) if !disk.is_at(location) => drop(deadline.next_slice("the file to stay in place")?),
                reader => {
                    return Ok(Self {
                        location: location.to_owned(),
                        writer: OnceLock::new(),
                        reader: reader?,
                    });
                }
            }
        }
    }

    fn join(location: &Path, create: bool, deadline: Deadline) -> Result<Disk> {
        let path = place::locate(location, create, deadline)?;
        let opened = attempt(&path, || {
            let lease = lease::take(&path, false, deadline)?;
            let mut disk = Disk::join(&path, deadline)?;
            disk.lease = lease;
            Ok(disk)
        });
        opened.map_err(|error| match io_kind(&error) {
            Some(io::ErrorKind::NotFound) => {
                Error::StoreNotFound { location: location.display().to_string() }
            }
            _ => error,
        })
    }

    /// A file that has been deleted or replaced is let go, or else saves would be acknowledged into nothing.
    pub(super) fn is_current(&self) -> bool {
        if !self.reader.disk.is_at(&self.location) {
            self.reader.retire();
        }
        !self.reader.is_retired()
    }

    /// `None`, here and below, means that nothing was done, and the file must be opened afresh.
    pub(super) fn view(&self) -> Result<Option<View<'_>>> {
        // In this order, so that whoever replaces the file and then finds no pins knows that it has no readers.
        let view = self.reader.view();
        if self.reader.disk.is_at(&self.location) {
            return view.map(Some);
        }
        self.reader.retire();
        Ok(None)
    }

    pub(super) fn writer(&self) -> Result<Option<&Writer>> {
        if self.writer.get().is_none() {
            match self.reader.run(|| Writer::open(&self.reader))? {
                Some(writer) => drop(self.writer.set(writer)),
                None => self.reader.retire(),
            }
        }
        Ok(self.writer.get())
    }

    pub(super) fn lock(&self, deadline: Deadline) -> Result<Option<Locked<'_>>> {
        let Some(writer) = self.writer()? else { return Ok(None) };
        let locked = writer.lock(&self.reader, deadline)?;
        Ok(self.is_current().then_some(locked))
    }

    pub(super) fn write(
        &self,
        job: &mut dyn FnMut(&dyn Write) -> Result<()>,
        deadline: Deadline,
        timeout: Duration,
    ) -> Result<Option<()>> {
        if self.reader.format < FORMAT {
            return if self.is_current() {
                Err(Error::OlderFormat { found: self.reader.format })
            } else {
                Ok(None)
            };
        }
        let Some(writer) = self.writer()? else { return Ok(None) };
        let _present = Arc::clone(&writer.present);
        let Some(mut locked) = self.lock(deadline)? else { return Ok(None) };
        let (view, tip) = locked.begin()?;
        let (changes, result) = match Transaction::run(&view, job) {
            Ok(changes) => (changes, Ok(Some(()))),
            Err(error) if self.reader.is_retired() => return Err(error),
            Err(error) => (log::Changes::new(), Err(error)),
        };
        let unsynced = locked.commit(&view, &tip, changes)?;
        drop(locked);
        if let Some(unsynced) = unsynced {
            writer.sync(&self.reader, unsynced, timeout)?;
        }
        result
    }

    pub(super) fn is_busy(&self) -> bool {
        self.writer.get().is_some_and(Writer::is_busy)
    }

    pub(super) fn close(&mut self) -> Result<()> {
        if self.reader.is_retired() || !self.writer.get().is_some_and(Writer::has_committed) {
            return Ok(());
        }
        let locked = self.lock(Deadline::after(WAIT_TO_CLOSE));
        let closed = locked.and_then(|locked| locked.map_or(Ok(()), |mut locked| locked.close()));
        self.reader.retire();
        // Every commit is durable already, and the log may as well stay in the file.
        match closed {
            Err(Error::TimedOut { .. } | Error::Interrupted) => Ok(()),
            Err(error) if is_out_of_space(&error) => Ok(()),
            closed => closed,
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let _ = self.close();
    }
}
