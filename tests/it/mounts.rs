//! Stores on real file systems that are shared or full. Two bindfs mounts of one directory stand for two hosts
//! on NFS: neither sees the other's locks or cached pages.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use turntree::{Error, Partition, Prune, Store};

use crate::support::*;

struct Mount(PathBuf);

impl Mount {
    fn new(site: &Site, name: &str, command: &mut Command) -> Option<Self> {
        let path = site.path(name);
        std::fs::create_dir_all(&path).unwrap();
        if command.arg(&path).output().is_ok_and(|output| output.status.success()) {
            return Some(Self(path));
        }
        // Unlike other skips this is always allowed, since no package can make up for the right to mount.
        _ = writeln!(std::io::stderr(), "SKIPPED: a test that needs {:?} to work", command.get_program());
        None
    }

    /// Two mounts of one directory.
    fn pair(site: &Site) -> Option<[Self; 2]> {
        std::fs::create_dir(site.path("disk")).unwrap();
        let mount = |name| {
            Self::new(site, name, Command::new("bindfs").arg("--no-allow-other").arg(site.path("disk")))
        };
        Some([mount("first")?, mount("second")?])
    }

    fn small(site: &Site) -> Option<Self> {
        Self::new(site, "small", Command::new("mount").args(["-t", "tmpfs", "-o", "size=16m", "none"]))
    }

    fn store(&self) -> PathBuf {
        self.0.join("store.turntree")
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        let unmounts = |program, flags| Command::new(program).arg(flags).arg(&self.0).output();
        if !unmounts("fusermount", "-uz").is_ok_and(|output| output.status.success()) {
            unmounts("umount", "-l").unwrap();
        }
    }
}

fn assert_refused(path: &Path) {
    let error = options().open(path).unwrap_err().to_string();
    assert!(
        error.contains("another host or through another mount") && error.contains("PostgreSQL"),
        "{error}"
    );
}

#[test]
fn a_second_mount_is_refused_until_the_first_has_closed() {
    let site = Site::file();
    let Some([first, second]) = Mount::pair(&site) else { return };
    let store = options().open(first.store()).unwrap();
    put(&store, &v1("a", &["a"]));
    assert_refused(&second.store());
    assert_refused(&site.path("disk/store.turntree"));
    assert!(turntree(&[&"compact", &first.store()]).status.success());
    put(&store, &v1("b", &["b"]));
    store.close().unwrap();

    let store = options().open(second.store()).unwrap();
    put(&store, &v1("c", &["c"]));
    assert_eq!(ids(&store, &ada()).len(), 3);
    assert_sound(&store);
    store.close().unwrap();
    assert_eq!(site.path("disk").read_dir().unwrap().count(), 1);
}

/// A process that saves until something stops it.
struct Writer {
    process: Child,
    saved: Box<dyn Iterator<Item = String>>,
}

impl Writer {
    fn start(path: &Path) -> Self {
        options().open(path).unwrap().create(&ada(), "shared", "Tides").unwrap();
        let mut command = child("processes::writer");
        command.env("STORE", path).env("NAME", "w").stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = command.spawn().unwrap();
        let lines = BufReader::new(process.stdout.take().unwrap()).lines().map_while(Result::ok);
        Self { process, saved: Box::new(lines.filter(|line| line.starts_with("saved "))) }
    }

    fn signal(&self, name: &str) {
        assert!(
            Command::new("kill").args([name, &self.process.id().to_string()]).status().unwrap().success()
        );
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

fn exchanges(store: &Store) -> usize {
    ["shared", "w"].map(|id| get(store, id).nodes().count()).into_iter().sum()
}

#[test]
fn one_mount_goes_on_at_once_after_a_crash() {
    let site = Site::file();
    let Some([first, _]) = Mount::pair(&site) else { return };
    let mut writer = Writer::start(&first.store());
    assert_eq!(writer.saved.by_ref().take(20).count(), 20);
    drop(writer);
    let store = options().timeout(std::time::Duration::from_secs(2)).open(first.store()).unwrap();
    assert!(exchanges(&store) >= 20);
    put(&store, &v1("after", &["a"]));
    assert_sound(&store);
}

/// To another host, a crash and a suspension look the same.
#[test]
fn another_mount_takes_over_from_a_silent_one_which_then_writes_no_more() {
    let site = Site::file();
    let Some([first, second]) = Mount::pair(&site) else { return };
    let mut writer = Writer::start(&first.store());
    assert_eq!(writer.saved.by_ref().take(20).count(), 20);
    writer.signal("-STOP");
    let store = options().open(second.store()).unwrap();
    put(&store, &v1("after", &["a"]));
    writer.signal("-CONT");
    let acknowledged = 20 + writer.saved.by_ref().count();
    assert!(!writer.process.wait().unwrap().success());
    assert!(exchanges(&store) >= acknowledged);
    assert_sound(&store);
}

/// Saves conversations of `size` bytes, of four owners by turns, until the disk is full.
fn fill(store: &Store, size: usize) -> usize {
    let mut random = Random(size as u64);
    for number in 0.. {
        let mut record = v2(&format!("c{number}"), &[]);
        record.append(&picture("look", &random.bytes(size))).unwrap();
        match store.put(&Partition::new("chat", (number % 4).to_string()), &record.into()) {
            Ok(_) => {}
            Err(Error::Io { source, .. }) if source.kind() == std::io::ErrorKind::StorageFull => {
                return number;
            }
            Err(error) => panic!("{error}"),
        }
    }
    unreachable!()
}

#[test]
fn on_a_full_disk_deleting_and_compacting_free_space() {
    let cases = [(20_000, false, false), (20_000, true, true), (2_000, true, false), (2_000, false, true)];
    for (size, reopens, prunes) in cases {
        let site = Site::file();
        let Some(disk) = Mount::small(&site) else { return };
        let mut store = options().open(disk.store()).unwrap();
        let saved = fill(&store, size);
        if reopens {
            store.close().unwrap();
            store = options().open(disk.store()).unwrap();
        }
        std::fs::write(disk.0.join("whatever was left"), vec![1; 16 << 20]).unwrap_err();
        let deleted = if prunes {
            store
                .prune(&Prune { max_bytes: Some((saved * size / 4) as u64), ..Prune::default() })
                .unwrap()
                .len()
        } else {
            let delete = |owner| store.delete_partition(&Partition::new("chat", owner)).unwrap() as usize;
            ["0", "1", "2"].map(delete).into_iter().sum()
        };
        assert!(deleted > saved / 2, "{deleted} of {saved}");
        (0..5).for_each(|number| _ = put(&store, &v1(&number.to_string(), &["saved before any compaction"])));
        let done = store.compact().unwrap();
        assert!(done.erased && done.bytes_after < done.bytes_before / 2, "{done:?}");
        assert_eq!(store.verify().unwrap().conversations as usize, saved - deleted + 5);
        put(&store, &v1("after", &["a"]));
        assert_sound(&store);
    }
}
