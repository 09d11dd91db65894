//! What differs between operating systems.

use std::fs::{File, Metadata};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::Path;

pub(super) use self::system::*;

pub(super) fn random() -> u64 {
    // Forked children inherit the hasher's keys.
    RandomState::new().hash_one((std::process::id(), std::time::SystemTime::now()))
}

/// Leaves only the owner with access. On Unix the mode that the file was created with does that.
pub(super) fn make_private(path: &Path) -> io::Result<()> {
    if cfg!(windows) {
        let root = std::env::var_os("SystemRoot").unwrap_or_else(|| r"C:\Windows".into());
        let owner_only = ["/inheritance:r", "/grant:r", "*S-1-3-4:F"];
        // Its status is ignored, since some file systems have no permissions at all.
        let mut icacls = std::process::Command::new(Path::new(&root).join(r"System32\icacls.exe"));
        icacls.arg(path).args(owner_only).output()?;
    }
    Ok(())
}

#[cfg(unix)]
mod system {
    use std::os::unix::fs::MetadataExt;

    use super::{File, Metadata, Path, io};

    /// Tells a file from another that took its name.
    #[derive(Debug, PartialEq)]
    pub(crate) struct Identity(u64, u64);

    impl Identity {
        pub(crate) fn of_file(file: &File) -> io::Result<Self> {
            file.metadata().map(|found| Self(found.dev(), found.ino()))
        }

        pub(crate) fn of_path(path: &Path) -> io::Result<Self> {
            // Once a file's times have been asked for, Linux records the next write's exactly, which can add a
            // second write to its sync. Kernels and sandboxes without `statx` go on to the usual call.
            #[cfg(target_os = "linux")]
            {
                use rustix::fs::{AtFlags, CWD, StatxFlags, makedev, statx};
                if let Ok(found) = statx(CWD, path, AtFlags::empty(), StatxFlags::INO) {
                    return Ok(Self(makedev(found.stx_dev_major, found.stx_dev_minor), found.stx_ino));
                }
            }
            std::fs::metadata(path).map(|found| Self(found.dev(), found.ino()))
        }
    }

    /// The bytes that a file takes on disk, which leaves out its holes.
    pub(crate) fn allocated(file: &Metadata) -> u64 {
        file.len().min(file.blocks() * 512)
    }

    pub(crate) fn names(file: &Metadata) -> u64 {
        file.nlink()
    }

    pub(crate) fn allocate(file: &File, start: u64, end: u64) -> io::Result<()> {
        Ok(rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), start, end - start)?)
    }

    pub(crate) fn open_directory(path: &Path) -> io::Result<File> {
        File::open(path)
    }

    pub(crate) fn copy_owner(from: &Metadata, to: &File) -> io::Result<()> {
        let own = to.metadata()?;
        if (own.uid(), own.gid()) == (from.uid(), from.gid()) {
            return Ok(());
        }
        std::os::unix::fs::fchown(to, Some(from.uid()), Some(from.gid()))
    }

    /// Whether other hosts or mounts may reach the file with locks and caches of their own.
    #[cfg(target_os = "linux")]
    pub(crate) fn is_on_shared_disk(path: &Path) -> io::Result<bool> {
        const SHARED: [u32; 15] = [
            0x6969,      // NFS
            0x6573_5546, // FUSE and virtiofs
            0x517b,      // SMB
            0xfe53_4d42, // SMB 2
            0xff53_4d42, // CIFS
            0x0102_1997, // 9P
            0x00c3_6400, // Ceph
            0x0bd0_0bd0, // Lustre
            0x4750_4653, // GPFS
            0x1983_0326, // BeeGFS
            0x0116_1970, // GFS2
            0x7461_636f, // OCFS2
            0x5346_414f, // AFS
            0x6b41_4653, // kAFS
            0x786f_4256, // VirtualBox
        ];
        Ok(SHARED.contains(&(rustix::fs::statfs(path)?.f_type as u32)))
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn is_on_shared_disk(path: &Path) -> io::Result<bool> {
        Ok(rustix::fs::statfs(path)?.f_flags & libc::MNT_LOCAL as u32 == 0)
    }

    /// The same for all processes that share the file's locks and cached pages, and for no others.
    pub(crate) fn mount_name(path: &Path) -> io::Result<String> {
        let kernel = if cfg!(target_os = "linux") {
            std::fs::read_to_string("/proc/sys/kernel/random/boot_id")?
        } else {
            rustix::system::uname().nodename().to_string_lossy().into_owned()
        };
        Ok(format!("{kernel} {}", path.metadata()?.dev()))
    }
}

#[cfg(windows)]
mod system {
    use std::os::windows::fs::OpenOptionsExt;
    use std::path::{Component, Prefix};

    use super::{File, Metadata, Path, io};

    /// Tells a file from another that took its name.
    #[derive(Debug, PartialEq)]
    pub(crate) struct Identity(same_file::Handle);

    impl Identity {
        pub(crate) fn of_file(file: &File) -> io::Result<Self> {
            same_file::Handle::from_file(file.try_clone()?).map(Self)
        }

        pub(crate) fn of_path(path: &Path) -> io::Result<Self> {
            same_file::Handle::from_path(path).map(Self)
        }
    }

    pub(crate) fn allocated(file: &Metadata) -> u64 {
        file.len()
    }

    /// The standard library does not count hard links here.
    pub(crate) fn names(_: &Metadata) -> u64 {
        1
    }

    pub(crate) fn allocate(file: &File, _start: u64, end: u64) -> io::Result<()> {
        file.set_len(end)
    }

    pub(crate) fn open_directory(path: &Path) -> io::Result<File> {
        const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;
        File::options().write(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)
    }

    pub(crate) fn copy_owner(_: &Metadata, _: &File) -> io::Result<()> {
        Ok(())
    }

    /// The canonical path of a file on a mapped drive names its server.
    pub(crate) fn is_on_shared_disk(path: &Path) -> io::Result<bool> {
        Ok(matches!(path.components().next(), Some(Component::Prefix(prefix))
            if matches!(prefix.kind(), Prefix::UNC(..) | Prefix::VerbatimUNC(..))))
    }

    pub(crate) fn mount_name(path: &Path) -> io::Result<String> {
        Ok(format!("{:?} {:?}", std::env::var_os("COMPUTERNAME"), path.components().next()))
    }
}

/// Makes a hole from `start` to `end`, where the system can.
#[cfg(target_os = "linux")]
pub(super) fn free(file: &File, start: u64, end: u64) {
    use rustix::fs::{FallocateFlags, fallocate};
    let _ = fallocate(file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, start, end - start);
}

#[cfg(not(target_os = "linux"))]
pub(super) fn free(_: &File, _start: u64, _end: u64) {}

/// Opens a file in `directory` that has no name, and so goes with its process. `None` where there are none.
#[cfg(target_os = "linux")]
pub(super) fn create_unnamed(directory: &Path, path: &Path) -> Option<super::disk::Disk> {
    use std::os::unix::fs::OpenOptionsExt;
    let mut options = File::options();
    options.read(true).write(true).mode(0o600).custom_flags(libc::O_TMPFILE);
    super::disk::Disk::new(path, || options.open(directory))
        .ok()
        .filter(|disk| disk.is_at(&link_to(&disk.file)))
}

/// Gives a file from [`create_unnamed`] a name, unless something has it.
#[cfg(target_os = "linux")]
pub(super) fn name(file: &File, path: &Path) -> io::Result<()> {
    use rustix::fs::{AtFlags, CWD, linkat};
    Ok(linkat(CWD, link_to(file), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
}

#[cfg(target_os = "linux")]
fn link_to(file: &File) -> std::path::PathBuf {
    format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)).into()
}

#[cfg(not(target_os = "linux"))]
pub(super) fn create_unnamed(_: &Path, _: &Path) -> Option<super::disk::Disk> {
    None
}

#[cfg(not(target_os = "linux"))]
pub(super) fn name(_: &File, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
