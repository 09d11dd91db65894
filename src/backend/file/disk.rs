//! One open store file, and the lock that says who is using it.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use redb::backends::FileBackend;
use redb::{BackendError, StorageBackend};

#[cfg(any(test, feature = "faults"))]
pub(super) use super::faults::announce;
use crate::backend::fork::CloseInChild;

/// redb's lock on this byte is held for the length of a write transaction.
pub(super) const WRITER_BYTE: u64 = 1 << 62;
/// redb's lock on this byte is held by every process that has the file open for writing.
pub(super) const LIVE_WRITER_BYTE: u64 = WRITER_BYTE + 4;
/// Shared by all who use the file, and exclusive to one who is about to replace or remove it.
const PRESENCE_BYTE: u64 = WRITER_BYTE - 1;
/// Locked only by a program that locks the whole file.
const FOREIGN_BYTE: u64 = WRITER_BYTE - 2;

/// Something that is about to be done to a file.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs, dead_code, reason = "only fault hooks read the fields")]
pub enum Operation<'a> {
    Read {
        offset: u64,
        len: usize,
    },
    Write {
        offset: u64,
        data: &'a [u8],
    },
    SetLen {
        len: u64,
    },
    Sync,
    /// A finished temporary file takes its final name.
    Rename {
        to: &'a Path,
    },
    /// The directory that holds the file is synced, which makes the file's name durable.
    SyncDirectory,
}

#[cfg(not(any(test, feature = "faults")))]
pub(super) fn announce(_: &Path, _: Operation<'_>) -> io::Result<()> {
    Ok(())
}

#[derive(Debug)]
pub(super) struct Disk {
    _close_in_child: CloseInChild,
    pub(super) file: FileBackend,
    pub(super) path: PathBuf,
    identity: Identity,
}

impl Disk {
    /// Opens the file beside its other users, once any rewrite of it is over.
    pub(super) fn shared(path: &Path, write: bool) -> io::Result<Self> {
        loop {
            if let Some(disk) = Self::open(path, OpenOptions::new().read(true).write(write))?.join()? {
                return Ok(disk);
            }
        }
    }

    /// Opens the file and keeps everyone else out, unless someone is using it.
    pub(super) fn sole(path: &Path) -> io::Result<Option<Self>> {
        let disk = Self::open(path, OpenOptions::new().read(true).write(true))?;
        let (start, end) = byte(PRESENCE_BYTE);
        Ok((disk.file.try_lock_range(start, end).map_err(to_io)? && disk.is_at_path()).then_some(disk))
    }

    /// Creates a file that only its owner can read. `None` if it was swept away before it was locked.
    pub(super) fn create(path: &Path) -> io::Result<Option<Self>> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        Self::open(path, options.read(true).write(true).create_new(true))?.join()
    }

    fn open(path: &Path, options: &OpenOptions) -> io::Result<Self> {
        let (close_in_child, file) = CloseInChild::open(|| options.open(path))?;
        match Identity::of_file(&file) {
            Ok(identity) => Ok(Self {
                _close_in_child: close_in_child,
                file: FileBackend::new(file),
                path: path.to_owned(),
                identity,
            }),
            Err(error) => {
                drop(close_in_child);
                Err(error)
            }
        }
    }

    /// Becomes one of the file's users. `None` if the path has come to name another file.
    fn join(self) -> io::Result<Option<Self>> {
        let (start, end) = byte(PRESENCE_BYTE);
        if !self.file.try_lock_shared_range(start, end).map_err(to_io)? {
            if self.is_locked(FOREIGN_BYTE).map_err(to_io)? {
                return Err(io::Error::new(io::ErrorKind::WouldBlock, "another program has locked it"));
            }
            self.wait_for_shared(PRESENCE_BYTE)?;
        }
        Ok(self.is_at_path().then_some(self))
    }

    pub(super) fn wait_for_shared(&self, offset: u64) -> io::Result<()> {
        let (start, end) = byte(offset);
        uninterrupted(|| self.file.lock_shared_range(start, end)).map_err(to_io)
    }

    pub(super) fn is_locked(&self, offset: u64) -> Result<bool, BackendError> {
        let (start, end) = byte(offset);
        self.file.query_lock_range(start, end)
    }

    pub(super) fn is_at_path(&self) -> bool {
        Identity::of_path(&self.path).is_ok_and(|identity| identity == self.identity)
    }

    pub(super) fn len(&self) -> io::Result<u64> {
        self.file.len().map_err(to_io)
    }

    pub(super) fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        announce(&self.path, Operation::Read { offset, len: out.len() })?;
        match self.file.read(offset, out).map_err(to_io) {
            // Only damage points past the end. redb rejects a blank page and goes on, where an I/O error
            // would make the rest of the file unreadable too.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof && offset > 0 => {
                out.iter_mut().take(super::pieces::PAGE).for_each(|byte| *byte = 0);
                Ok(())
            }
            other => other,
        }
    }

    pub(super) fn write(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        announce(&self.path, Operation::Write { offset, data })?;
        self.file.write(offset, data).map_err(to_io)
    }

    pub(super) fn set_len(&self, len: u64) -> io::Result<()> {
        announce(&self.path, Operation::SetLen { len })?;
        self.file.set_len(len).map_err(to_io)
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        announce(&self.path, Operation::Sync)?;
        self.file.sync_data().map_err(to_io)
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        // Closing the descriptor releases the locks too, but not while a child that is about to exec has it.
        let _ = self.file.close();
    }
}

/// Makes the name of the file or directory at `path` durable.
pub(crate) fn sync_name(path: &Path) -> io::Result<()> {
    announce(path, Operation::SyncDirectory)?;
    let Some(directory) = path.parent().filter(|_| cfg!(unix)) else { return Ok(()) };
    match File::open(directory).and_then(|directory| directory.sync_all()) {
        // A directory that may be entered but not listed cannot be synced, nor can any on some file systems.
        Err(error)
            if matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::InvalidInput) =>
        {
            Ok(())
        }
        other => other,
    }
}

/// Waits on through signals, which Python and others handle without restarting system calls.
pub(super) fn uninterrupted(wait: impl Fn() -> Result<(), BackendError>) -> Result<(), BackendError> {
    loop {
        match wait() {
            Err(BackendError::Io(error)) if error.kind() == io::ErrorKind::Interrupted => {}
            other => return other,
        }
    }
}

pub(super) fn byte(offset: u64) -> (Bound<u64>, Bound<u64>) {
    (Bound::Included(offset), Bound::Included(offset))
}

pub(super) fn to_io(error: BackendError) -> io::Error {
    match error {
        BackendError::Io(error) => error,
        BackendError::Unsupported => io::Error::new(
            io::ErrorKind::Unsupported,
            "the file system has no byte-range locks; use a local disk",
        ),
        other => io::Error::other(other),
    }
}

/// Tells a file from another that took its name.
#[derive(Debug, PartialEq)]
struct Identity(#[cfg(unix)] (u64, u64), #[cfg(not(unix))] same_file::Handle);

#[cfg(unix)]
impl Identity {
    fn of_file(file: &File) -> io::Result<Self> {
        file.metadata().map(Self::of)
    }

    fn of_path(path: &Path) -> io::Result<Self> {
        fs::metadata(path).map(Self::of)
    }

    fn of(metadata: fs::Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        Self((metadata.dev(), metadata.ino()))
    }
}

#[cfg(not(unix))]
impl Identity {
    fn of_file(file: &File) -> io::Result<Self> {
        same_file::Handle::from_file(file.try_clone()?).map(Self)
    }

    fn of_path(path: &Path) -> io::Result<Self> {
        Self::of_file(&fs::File::open(path)?)
    }
}
