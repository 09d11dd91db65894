//! Verifies the checksum of every page in use, and the log, while others go on writing.
//!
//! A pin keeps our tables' pages in place, but not those of redb's own few tables. So those are checked
//! first, alone and quickly, and the copies made then stand in for them during the long check of the whole.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use crate::backend::file::disk::Disk;
use crate::backend::file::failure::{Attempt, attempt, through_redb};
use crate::backend::file::handle::Handle;
use crate::backend::file::header::Header;
use crate::backend::file::storage::{Pages, Storage};
use crate::backend::fork::lock;
use crate::wait::{Deadline, check_interrupt};
use crate::{Error, Result};

/// Each page is read a few times in a row, and then never again.
const CACHE_BYTES: usize = 16 << 20;

/// Pages by their offset and length.
type Copies = HashMap<(u64, usize), Vec<u8>>;

/// Returns what is wrong with the file.
pub(crate) fn check(location: &Path, deadline: Deadline) -> Result<Vec<String>> {
    loop {
        match Handle::open(location, false, deadline).and_then(|handle| try_check(&handle)) {
            Ok(Some(())) => return Ok(Vec::new()),
            Ok(None) => drop(deadline.next_slice("a pause between large writes")?),
            Err(Error::Corrupt { reason } | Error::NotAStore { reason, .. }) => return Ok(vec![reason]),
            Err(error) => return Err(error),
        }
    }
}

/// `None` if a checkpoint came between.
fn try_check(handle: &Handle) -> Result<Option<()>> {
    let Some(view) = handle.view()? else { return Ok(None) };
    let (disk, header) = (&handle.reader.disk, &view.header);
    let failed = |error| Error::io(&disk.path, error);
    let file_len = disk.len().map_err(failed)?;
    let len = header.layout.map_or(file_len, |layout| layout.tables_len);

    let own = Arc::new(Scratch::new(disk, &header.without_our_tables(), len, None));
    let checked = attempt(&disk.path, || match file_len < len {
        true => Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()),
        false => open_checked(&own),
    });
    if !Header::read(disk).map_err(failed)?.agrees_with(header) {
        return Ok(None);
    }
    checked?;
    let copies = std::mem::take(&mut lock(&own.state).copies);
    attempt(&disk.path, || {
        open_checked(&Arc::new(Scratch::new(disk, header, len, Some(copies))))?;
        view.tables.check_tables().map(Some)
    })
}

fn open_checked(pages: &Arc<Scratch>) -> Attempt {
    let mut builder = redb::Builder::new();
    builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true);
    builder.create_with_backend(Storage(Arc::clone(pages)))?;
    Ok(())
}

/// The file with its changes kept in memory, since redb's check insists on writing.
#[derive(Debug)]
struct Scratch {
    disk: Arc<Disk>,
    makes_copies: bool,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    len: u64,
    copies: Copies,
    writes: Vec<(u64, Vec<u8>)>,
    reads: u64,
}

impl Scratch {
    fn new(disk: &Arc<Disk>, header: &Header, len: u64, copies: Option<Copies>) -> Self {
        let (makes_copies, writes) = (copies.is_none(), vec![(0, header.redb.to_vec())]);
        let state = Mutex::new(State { len, copies: copies.unwrap_or_default(), writes, reads: 0 });
        Self { disk: Arc::clone(disk), makes_copies, state }
    }
}

impl Pages for Scratch {
    fn len(&self) -> io::Result<u64> {
        Ok(lock(&self.state).len)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let mut state = lock(&self.state);
        if state.reads.is_multiple_of(256) {
            check_interrupt().map_err(through_redb)?;
        }
        state.reads += 1;
        match state.copies.get(&(offset, out.len())) {
            Some(copy) => out.copy_from_slice(copy),
            None => self.disk.read(offset, out)?,
        }
        if self.makes_copies {
            state.copies.insert((offset, out.len()), out.to_vec());
        }
        for (start, data) in &state.writes {
            let source = data.iter().skip(offset.saturating_sub(*start) as usize);
            let target = out.iter_mut().skip(start.saturating_sub(offset) as usize);
            target.zip(source).for_each(|(target, source)| *target = *source);
        }
        Ok(())
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        lock(&self.state).len = len;
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        lock(&self.state).writes.push((offset, data.to_vec()));
        Ok(())
    }
}
