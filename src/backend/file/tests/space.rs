use std::fs;
use std::path::Path;

use redb::{ReadableDatabase, ReadableTableMetadata};

use super::{files_in, filled, place};
use crate::backend::contract::{TABLE, count, increment, key, noise, put, rows, store};
use crate::backend::file::draft::Draft;
use crate::backend::file::{handle, open_reader, pieces};
use crate::backend::open;

/// Bytes in the pages of the table under test.
fn pages(path: &Path) -> usize {
    let snapshot = handle::builder().open_read_only(path).unwrap().begin_read().unwrap();
    let stats = snapshot.open_table(pieces::definition(TABLE)).unwrap().stats().unwrap();
    (stats.stored_bytes() + stats.metadata_bytes() + stats.fragmented_bytes()) as usize
}

fn contains(path: &Path, text: &[u8]) -> bool {
    memchr::memmem::find(&fs::read(path).unwrap(), text).is_some()
}

#[test]
fn a_value_among_small_rows_wastes_little() {
    for len in [5_000, 9_000, 17_000, 21_000, 30_000, 33_000, 66_000, 3_000_000] {
        let (_directory, path) = place();
        let backend = filled(&path, 3, 10);
        put(&*backend, &key(1, 1), &noise(0, len)).unwrap();
        // The neighbours on either side now have a page each, and there is a branch page.
        assert!(pages(&path) < len + len / 200 + 4 * 4096, "{len}: {}", pages(&path));
    }
}

#[cfg(unix)]
#[test]
fn a_closed_file_is_about_as_long_as_its_contents() {
    for len in [1_000_000, 2_250_000, 3_400_000, 5_000_000] {
        let (_directory, path) = place();
        drop(filled(&path, 1, len));
        for n in 0..3 {
            put(&*open(&path, false).unwrap(), &key(2, n), &noise(n, 9000)).unwrap();
            assert!(fs::metadata(&path).unwrap().len() < (len + len / 7 + 150_000) as u64);
        }
    }
}

#[test]
fn compaction_with_sole_access_erases_and_shrinks() {
    let (directory, path) = place();
    let backend = filled(&path, 2000, 900);
    let secret = &noise(1001, 900)[..32];
    let doomed = || (0..2000).filter(|n| n % 20 != 0);
    backend.write(&mut |tables| doomed().try_for_each(|n| tables.delete(TABLE, &key(1, n)))).unwrap();
    assert!(contains(&path, secret));
    let kept = rows(&*backend).unwrap();
    let other_opener = open(&path, false).unwrap();
    let done = backend.compact().unwrap();
    assert!(done.erased && !contains(&path, secret));
    assert!(done.bytes_before > 1_800_000 && done.bytes_after < 160_000, "{done:?}");
    assert!(rows(&*other_opener).unwrap() == kept);
    assert_eq!(files_in(&directory), 1);
}

#[test]
fn compaction_beside_another_user_works_in_place() {
    let (_directory, path) = place();
    let backend = filled(&path, 2000, 900);
    backend.write(&mut |tables| (9..2000).try_for_each(|n| tables.delete(TABLE, &key(1, n)))).unwrap();
    let other = open_reader(&path).unwrap();
    let done = backend.compact().unwrap();
    assert!(!done.erased && done.bytes_after < done.bytes_before / 10, "{done:?}");
    assert!(other.is_at_path());
    assert_eq!(rows(&*backend).unwrap().len(), 9);
}

#[test]
fn only_abandoned_drafts_are_swept() {
    let (directory, path) = place();
    let _live = Draft::build(&path, None).unwrap();
    let live = directory.path().read_dir().unwrap().next().unwrap().unwrap().path();
    let abandoned = format!("{}0123456789abcdef", &live.to_str().unwrap()[..live.as_os_str().len() - 16]);
    fs::write(&abandoned, "deleted text").unwrap();
    drop(open(&path, true).unwrap());
    assert!(live.exists() && !Path::new(&abandoned).exists());
}

#[cfg(unix)]
#[test]
fn compaction_keeps_mode_and_links() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let (directory, path) = place();
    drop(filled(&path, 1, 1));
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    let link = directory.path().join("link");
    symlink(&path, &link).unwrap();
    let backend = open(&link, false).unwrap();
    assert!(backend.compact().unwrap().erased && link.is_symlink());
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o640);
    fs::hard_link(&path, directory.path().join("second name")).unwrap();
    assert!(!backend.compact().unwrap().erased);
}

#[cfg(unix)]
#[test]
fn processes_that_open_during_compaction_lose_nothing() {
    let (_directory, path) = place();
    let backend = open(&path, true).unwrap();
    backend
        .write(&mut |tables| (0..300).try_for_each(|n| store(tables, &key(2, n), &noise(n, 3000))))
        .unwrap();
    let work = || {
        for _ in 0..15 {
            open(&path, false).unwrap().write(&mut |tables| increment(tables, 1)).unwrap();
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    };
    let children: Vec<_> = (0..2).map(|_| crate::backend::fork::os::in_forked_child(work)).collect();
    for _ in 0..20 {
        backend.compact().unwrap();
        assert_eq!(backend.check().unwrap(), Vec::<String>::new());
    }
    assert!(children.into_iter().all(|child| child()));
    assert_eq!(count(&*backend, 1), 30);
}
