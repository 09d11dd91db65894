//! Replaces the file by a copy of its live rows, while others go on reading and writing.
//!
//! The copy starts from one view, and then catches up, round by round, with the rows that have changed since.
//! Only the last round, which is short, has the write lock.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use redb::{CompactionMode, ReadableTable};

use super::migrate;
use crate::backend::file::checkpoint::CHANGED_KEYS;
use crate::backend::file::disk::Disk;
use crate::backend::file::draft::Draft;
use crate::backend::file::failure::{Attempt, attempt, call_out, io_kind, is_out_of_space};
use crate::backend::file::handle::Handle;
use crate::backend::file::locks::{COMPACTING, poll};
use crate::backend::file::log::{Changes, RowKey, frame};
use crate::backend::file::view::View;
use crate::backend::file::{os, pieces, size};
use crate::backend::{Compaction, FORMAT, Read};
use crate::wait::Deadline;
use crate::{Error, Result};

/// After a round of no more rows than this, the next is short enough to keep writers waiting.
const FEW_ROWS: usize = 256;
const MOST_ROUNDS: usize = 32;
/// How much of the old file is freed at a time, since that holds up syncs on the same disk.
const FREED_AT_ONCE: u64 = 8 << 20;

pub(crate) fn compact(location: &Path, timeout: Duration) -> Result<Compaction> {
    let bytes_before = size(location)?;
    let until_done = |work: &dyn Fn(&Handle) -> Result<Option<u64>>| loop {
        if let Some(bytes_after) = work(&Handle::open(location, false, Deadline::after(timeout))?)? {
            return Ok(bytes_after);
        }
    };
    let rewrite = || until_done(&|handle| rewrite(handle, timeout));
    let in_place = |mode| until_done(&|handle| in_place(handle, mode, timeout));
    let done = |erased| move |bytes_after| Compaction { bytes_before, bytes_after, erased };
    match rewrite() {
        Err(error) if is_out_of_space(&error) => {
            let bytes_after = in_place(CompactionMode::Balanced)?;
            match rewrite() {
                Err(error) if is_out_of_space(&error) => Ok(done(false)(bytes_after)),
                rewritten => rewritten.map(done(true)),
            }
        }
        // The file is a mount point or has other names, or its directory or its owner is not ours to touch.
        Err(error)
            if matches!(
                io_kind(&error),
                Some(ErrorKind::PermissionDenied | ErrorKind::ResourceBusy | ErrorKind::ReadOnlyFilesystem)
            ) =>
        {
            in_place(CompactionMode::Maximum).map(done(false))
        }
        rewritten => rewritten.map(done(true)),
    }
}

/// Returns the new file's size, or `None` if something else replaced the file first.
fn rewrite(handle: &Handle, timeout: Duration) -> Result<Option<u64>> {
    let (path, deadline) = (handle.reader.path(), || Deadline::after(timeout));
    let failed = |error| Error::io(path, error);
    if handle.reader.format < FORMAT {
        return migrate::replace(handle, handle.reader.format, deadline(), |old, draft| draft.fill(old));
    }
    let Some(writer) = handle.writer()? else { return Ok(None) };
    let old = &*writer.disk;
    if os::names(&old.metadata().map_err(failed)?) > 1 {
        return Err(failed(ErrorKind::ResourceBusy.into()));
    }
    let _only_one =
        attempt(path, || poll(deadline(), "another compaction", || Ok(old.try_hold(COMPACTING)?)))?;
    // Once we have had the write lock, no checkpoint is under way that does not know of us.
    if handle.lock(deadline())?.is_none() {
        return Ok(None);
    }
    let mut draft = Draft::empty(path, FORMAT)?;
    draft.resemble(old).map_err(failed)?;
    let Some(view) = handle.view()? else { return Ok(None) };
    draft.fill(&view)?;
    let mut copied = Copied::of(view);

    for _ in 0..MOST_ROUNDS {
        draft.sync().map_err(failed)?;
        let Some(view) = handle.view()? else { return Ok(None) };
        let rows = catch_up(&draft, &view, copied)?;
        copied = Copied::of(view);
        if rows <= FEW_ROWS {
            break;
        }
    }
    let Some(mut locked) = handle.lock(deadline())? else { return Ok(None) };
    let (view, _) = locked.begin()?;
    catch_up(&draft, &view, copied)?;
    let bytes_after = draft.finish(size(path)?).map_err(failed)?;
    old.check_lease().and_then(|()| draft.replace()).map_err(failed)?;
    drop(locked);
    // The store is compacted whether or not this works.
    let _ = discard(old, view.header.commit());
    Ok(Some(bytes_after))
}

/// The state that the copy has reached.
#[derive(Clone, Copy)]
struct Copied {
    commit: u64,
    epoch: u64,
    sector: u32,
}

impl Copied {
    fn of(view: View<'_>) -> Self {
        Self { commit: view.header.commit(), epoch: view.tables.epoch, sector: view.sector }
    }
}

/// Brings the copy up to `view`, and returns how many rows that took.
fn catch_up(draft: &Draft, view: &View<'_>, copied: Copied) -> Result<usize> {
    let keys = view.reader.run(|| changed_keys(view, copied))?;
    if keys.is_empty() {
        return Ok(0);
    }
    draft.edit(|transaction| {
        keys.iter().try_for_each(|row| {
            let mut value = None;
            call_out(|| {
                view.get(row.0, std::slice::from_ref(&row.1), &mut |_, found| {
                    value = Some(found.into());
                    Ok(())
                })
            })?;
            pieces::apply(transaction, [(row, &value)])
        })
    })?;
    Ok(keys.len())
}

fn changed_keys(view: &View<'_>, copied: Copied) -> Attempt<BTreeSet<RowKey>> {
    let checkpoints = view.tables.epoch.wrapping_sub(copied.epoch);
    if checkpoints == 0 {
        return Ok(view.log.since(copied.sector).into_keys().collect());
    }
    let mut keys: BTreeSet<_> = view.log.since(0).into_keys().collect();
    let (changes, mut found) = (view.tables.transaction.open_table(CHANGED_KEYS)?, 0);
    for entry in changes.range(copied.commit..)? {
        let rows = frame::decode_rows(entry?.1.value());
        found += u64::from(rows.is_some());
        keys.extend(rows.unwrap_or_default().into_keys());
    }
    if found != checkpoints {
        return Err(
            Error::corrupt(format!("{:?} has lost its list of recent changes", view.reader.path())).into()
        );
    }
    Ok(keys)
}

/// Empties a file that has lost its name. Idle processes keep it open, and with it its space and its deleted
/// rows; and the one that closed it last would have to wait while all of it is freed.
fn discard(old: &Disk, commit: u64) -> Attempt {
    old.wait_for_readers(commit + 1, Deadline::after(Duration::from_secs(2)))?;
    let file = old.metadata()?;
    if os::names(&file) == 0 {
        for step in (0..file.len().div_ceil(FREED_AT_ONCE)).rev() {
            old.file.set_len(step * FREED_AT_ONCE)?;
            old.file.sync_data()?;
        }
    }
    Ok(())
}

/// Moves pages within the file, which needs next to no room. Writers wait meanwhile, and readers do not.
fn in_place(handle: &Handle, mode: CompactionMode, timeout: Duration) -> Result<Option<u64>> {
    let path = handle.reader.path();
    if handle.reader.format < FORMAT {
        return Err(Error::operation(format!(
            "{path:?} has an older format, and can only be compacted by replacing it, which failed; \
             use backup to write it elsewhere"
        )));
    }
    let Some(mut locked) = handle.lock(Deadline::after(timeout))? else { return Ok(None) };
    let moved = (locked.log_without_reserve(Changes::new()))
        .and_then(|()| locked.empty_log_in_steps())
        .and_then(|()| attempt(path, || locked.tables().move_pages(mode, timeout)));
    locked.tables().space.restore_reserve();
    moved.and_then(|()| size(path)).map(Some)
}
