//! One open descriptor of a store file.

use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use redb::backends::FileBackend;
use redb::{BackendError, StorageBackend};

#[cfg(any(test, feature = "faults"))]
pub(super) use super::faults::announce;
use super::lease::Lease;
use super::os::{self, Identity};
use crate::backend::fork::CloseInChild;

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
    _close_in_child: [CloseInChild; 2],
    /// Reads, writes and locks in the same way on every system.
    pub(super) backend: FileBackend,
    /// The same open file, for the calls that `backend` lacks.
    pub(super) file: File,
    pub(super) path: PathBuf,
    identity: Identity,
    /// On a shared disk, nothing is changed once this has lapsed.
    pub(super) lease: Option<Arc<Lease>>,
}

impl Disk {
    pub(super) fn open(path: &Path, write: bool) -> io::Result<Self> {
        Self::new(path, || OpenOptions::new().read(true).write(write).open(path))
    }

    /// Creates a file that only its owner can read.
    pub(super) fn create(path: &Path) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let disk = Self::new(path, || options.read(true).write(true).create_new(true).open(path))?;
        os::make_private(path).map(|()| disk)
    }

    pub(super) fn new(path: &Path, open: impl FnOnce() -> io::Result<File>) -> io::Result<Self> {
        let opened = CloseInChild::open(open)?;
        let identity = Identity::of_file(&opened.1)?;
        let (second, twin) = CloseInChild::open(|| opened.1.try_clone())?;
        let (first, file) = opened;
        let (backend, path) = (FileBackend::new(twin), path.to_owned());
        Ok(Self { _close_in_child: [first, second], backend, file, path, identity, lease: None })
    }

    /// Whether `path`, through any links, leads to this file.
    pub(super) fn is_at(&self, path: &Path) -> bool {
        Identity::of_path(path).is_ok_and(|identity| identity == self.identity)
    }

    pub(super) fn is_same_file(&self, other: &Self) -> bool {
        self.identity == other.identity
    }

    pub(super) fn metadata(&self) -> io::Result<Metadata> {
        self.file.metadata()
    }

    pub(super) fn len(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    pub(super) fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        announce(&self.path, Operation::Read { offset, len: out.len() })?;
        self.backend.read(offset, out).map_err(to_io)
    }

    pub(super) fn write(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        announce(&self.path, Operation::Write { offset, data })?;
        self.check_lease()?;
        self.backend.write(offset, data).map_err(to_io)
    }

    pub(super) fn set_len(&self, len: u64) -> io::Result<()> {
        announce(&self.path, Operation::SetLen { len })?;
        self.check_lease()?;
        self.file.set_len(len)
    }

    /// Lengthens the file from `start` to `end` with blocks that are really set aside.
    pub(super) fn allocate(&self, start: u64, end: u64) -> io::Result<()> {
        announce(&self.path, Operation::SetLen { len: end })?;
        self.check_lease()?;
        os::allocate(&self.file, start, end)
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        announce(&self.path, Operation::Sync)?;
        self.file.sync_data()?;
        self.check_lease()
    }

    pub(super) fn check_lease(&self) -> io::Result<()> {
        self.lease.as_deref().map_or(Ok(()), Lease::check)
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        // Closing the descriptor releases the locks too, but not while a child that is about to exec has it.
        let _ = self.backend.close();
    }
}

/// Makes the name of the file or directory at `path` durable.
pub(crate) fn sync_name(path: &Path) -> io::Result<()> {
    announce(path, Operation::SyncDirectory)?;
    let Some(directory) = path.parent() else { return Ok(()) };
    match os::open_directory(directory).and_then(|directory| directory.sync_all()) {
        // A directory that may be entered but not listed cannot be synced, nor can any on some file systems.
        Err(error)
            if matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::InvalidInput) =>
        {
            Ok(())
        }
        other => other,
    }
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
