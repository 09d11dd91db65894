//! Keeps two hosts, or two mounts, from using one file on a shared disk at once.
//!
//! They may see neither each other's locks nor each other's writes. So each process there keeps a small file
//! in a directory beside the store, named after its mount, and renews it from a thread. It makes its own
//! before it looks for the others', so of two that come at once at least one sees the other.

use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use super::disk::Disk;
use super::draft::Draft;
use super::failure::Attempt;
use super::header::Header;
use super::locks::{self, WRITER};
use super::os;
use crate::Error;
use crate::backend::fork::lock;
use crate::wait::Deadline;

const RENEWAL: Duration = Duration::from_millis(500);
/// A process that has not renewed its lease for this long stops using the file.
const LAPSE: Duration = Duration::from_secs(5);
/// Others wait for twice as long before they take over.
const ABANDONED: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(super) struct Lease {
    /// Its lock shows processes on the same mount that its owner is alive.
    _file: Disk,
    name: Name,
    /// When the last renewal began, by both clocks, since only one runs while the machine sleeps.
    renewed: Mutex<Option<(Instant, SystemTime)>>,
}

/// Fails if the file is in use through another mount. On a shared disk, returns the right to write it, which
/// one who cannot write does without.
pub(super) fn take(path: &Path, to_migrate: bool, deadline: Deadline) -> Attempt<Option<Arc<Lease>>> {
    let directory = path.with_file_name(super::place::hidden_name("leases", path));
    if !os::is_on_shared_disk(path)? && !directory.exists() {
        return Ok(None);
    }
    let mount = format!("{:016x}-", xxhash_rust::xxh3::xxh3_64(os::mount_name(path)?.as_bytes()));
    let may_write = match Disk::open(path, true) {
        Ok(disk) => to_migrate || Header::read(&disk).is_ok_and(|header| header.layout.is_some()),
        Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) => {
            false
        }
        Err(error) => return Err(error.into()),
    };
    let lease = may_write.then(|| Lease::create(&directory, &mount)).transpose()?;
    let abandoned = wait_for_others(path, &directory, &mount, deadline)?;
    if may_write && !abandoned.is_empty() {
        take_over(path, &abandoned, deadline)?;
    }
    Ok(lease)
}

impl Lease {
    fn create(directory: &Path, mount: &str) -> io::Result<Arc<Self>> {
        let renewed = Mutex::new(Some((Instant::now(), SystemTime::now())));
        let file = loop {
            if fs::create_dir(directory).is_ok()
                && let Some(parent) = directory.parent()
            {
                // Whoever may replace the store may use it.
                let _ = fs::set_permissions(directory, parent.metadata()?.permissions());
            }
            let path = directory.join(format!("{mount}{:016x}", os::random()));
            match Disk::new(&path, || fs::File::create_new(&path)) {
                Ok(file) if file.try_join()? && file.is_at(&path) => break file,
                // Another process has just tidied it, or the directory, away.
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::NotFound => fs::create_dir_all(directory)?,
                Err(error) => return Err(error),
            }
        };
        let lease = Arc::new(Self { name: Name(file.path.clone()), _file: file, renewed });
        let weak = Arc::downgrade(&lease);
        thread::Builder::new().name("turntree lease".into()).spawn(move || {
            while Weak::upgrade(&weak).is_some_and(|lease| lease.renew()) {
                thread::sleep(RENEWAL);
            }
        })?;
        Ok(lease)
    }

    /// False once the lease has lapsed.
    fn renew(&self) -> bool {
        let began = (Instant::now(), SystemTime::now());
        let write = || {
            self.check()?;
            // Opened and closed each time, since that is when network file systems pass changes on.
            let mut file = fs::File::options().write(true).open(&self.name.0)?;
            file.write_all(&os::random().to_le_bytes()).and_then(|()| file.sync_data())
        };
        let written = write();
        let is_held = self.check().is_ok();
        if written.is_ok()
            && let Some(renewed) = &mut *lock(&self.renewed)
        {
            *renewed = began;
        }
        is_held
    }

    pub(super) fn check(&self) -> io::Result<()> {
        let mut renewed = lock(&self.renewed);
        renewed.take_if(|(steady, wall)| steady.elapsed().max(wall.elapsed().unwrap_or_default()) > LAPSE);
        let lapsed =
            "this process was held up for so long that another host may be using the file; try again";
        renewed.map(drop).ok_or_else(|| io::Error::other(lapsed))
    }
}

/// Removes a lease's file once it is closed, and the directory with the last.
#[derive(Debug)]
struct Name(PathBuf);

impl Drop for Name {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
        let _ = self.0.parent().map(fs::remove_dir);
    }
}

/// Watches the leases of other mounts, and returns those that stay as they are for too long.
fn wait_for_others(path: &Path, directory: &Path, mount: &str, deadline: Deadline) -> Attempt<Vec<PathBuf>> {
    let names: Vec<OsString> = match fs::read_dir(directory) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        entries => entries?.map(|entry| entry.map(|entry| entry.file_name())).collect::<io::Result<_>>()?,
    };
    let mut others = Vec::new();
    // The names with a dot are what some file systems make of a file that is removed while it is open.
    for name in names.iter().filter(|name| !name.as_encoded_bytes().starts_with(b".")) {
        let lease = directory.join(name);
        if !name.as_encoded_bytes().starts_with(mount.as_bytes()) {
            others.extend(read(&lease)?.map(|content| (lease, content)));
        } else if let Ok(Some(_ownerless)) = Disk::sole(&lease) {
            let _ = fs::remove_file(&lease);
        }
    }
    let began = Instant::now();
    while !others.is_empty() && began.elapsed() < ABANDONED {
        thread::sleep(
            deadline.next_slice("the host that last used the store to show whether it still does")?,
        );
        for (lease, before) in std::mem::take(&mut others) {
            match read(&lease)? {
                Some(now) if now != before => return Err(in_use(path).into()),
                Some(_) => others.push((lease, before)),
                None => {}
            }
        }
    }
    Ok(others.into_iter().map(|(lease, _)| lease).collect())
}

fn read(lease: &Path) -> io::Result<Option<Vec<u8>>> {
    match fs::read(lease) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle) => {
            Ok(None)
        }
        content => content.map(Some),
    }
}

fn in_use(path: &Path) -> Error {
    Error::operation(format!(
        "{path:?} is on a shared disk, and is in use on another host or through another mount. Two at once \
         would damage it; to share a store between hosts, use PostgreSQL (a postgresql:// URL)"
    ))
}

/// Replaces the file by a copy. A writer that was only suspended then has nothing left that it could harm.
fn take_over(path: &Path, abandoned: &[PathBuf], deadline: Deadline) -> Attempt {
    let disk = Disk::open(path, true)?;
    let _lock = locks::poll(deadline, "another process's write", || Ok(disk.try_hold(WRITER)?))?;
    if disk.is_at(path) && abandoned.iter().any(|lease| lease.exists()) {
        Draft::copy_of(&disk)?.replace()?;
        for lease in abandoned {
            let _ = fs::remove_file(lease);
        }
    }
    Ok(())
}
