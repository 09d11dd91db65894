use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use redb::ReadableTableMetadata;

use super::{PATIENT, as_another_process, contains, files_in, filled, is_draft, logged, place, suspend_at};
use crate::backend::contract::{TABLE, count, get, increment, key, noise, put, rows, store};
use crate::backend::file::disk::{Disk, Operation};
use crate::backend::file::draft::Draft;
use crate::backend::file::reader::Reader;
use crate::backend::{FORMAT, backup, open};

/// Bytes in the pages of the table under test.
fn pages(path: &Path) -> usize {
    let reader = Reader::open(Disk::open(path, false).unwrap().into()).unwrap();
    let stats = reader.view().unwrap().tables.table(TABLE).unwrap().unwrap().stats().unwrap();
    (stats.stored_bytes() + stats.metadata_bytes() + stats.fragmented_bytes()) as usize
}

#[test]
fn a_value_among_small_rows_wastes_little() {
    for len in [5_000, 9_000, 17_000, 21_000, 30_000, 33_000, 66_000, 3_000_000] {
        let (_directory, path) = place();
        let backend = filled(&path, 3, 10);
        put(&*backend, &key(1, 1), &noise(0, len)).unwrap();
        backend.close().unwrap();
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
            let most = (len + len / 7 + 150_000) as u64 + super::super::space::reserve_for(len as u64);
            assert!(fs::metadata(&path).unwrap().len() < most, "{len}");
        }
    }
}

#[test]
fn compaction_beside_another_process_erases_and_shrinks() {
    let (directory, path) = place();
    let backend = filled(&path, 2000, 900);
    let secret = &noise(1001, 900)[..32];
    let doomed = || (0..2000).filter(|n| n % 20 != 0);
    backend.write(&mut |tables| doomed().try_for_each(|n| tables.delete(TABLE, &key(1, n)))).unwrap();
    assert!(contains(&path, secret));
    let kept = rows(&*backend).unwrap();
    let (other_opener, held_open) = (as_another_process(&path, PATIENT), fs::File::open(&path).unwrap());
    let done = backend.compact().unwrap();
    assert!(done.erased && !contains(&path, secret));
    assert!(done.bytes_before > 1_800_000 && done.bytes_after < 170_000, "{done:?}");
    assert_eq!(held_open.metadata().unwrap().len(), 0);
    assert!(rows(&*other_opener).unwrap() == kept);
    assert_eq!(files_in(&directory), 1);
}

#[test]
fn compaction_erases_what_was_only_ever_in_the_log() {
    let (_directory, path) = place();
    let backend = logged(&path, 3, 100);
    backend.write(&mut |tables| tables.delete(TABLE, &key(1, 1))).unwrap();
    assert!(contains(&path, &noise(1, 100)));
    assert!(backend.compact().unwrap().erased && !contains(&path, &noise(1, 100)));
    assert_eq!(rows(&*backend).unwrap().len(), 3);
}

#[test]
fn compaction_never_leaves_the_store_larger() {
    let (_directory, path) = place();
    let unused = open(&path, true).unwrap().compact().unwrap();
    assert!(unused.bytes_after <= unused.bytes_before, "{unused:?}");
    for rows in [0, 1, 40, 3000] {
        let (directory, path) = place();
        backup(&*filled(&directory.path().join("source"), rows, 1100), &path).unwrap();
        let backend = open(&path, false).unwrap();
        for _ in 0..2 {
            let done = backend.compact().unwrap();
            assert!(done.bytes_after <= done.bytes_before, "{rows}: {done:?}");
            assert_eq!(done.bytes_after, backend.size().unwrap());
        }
    }
}

#[test]
fn a_process_that_opens_the_store_as_compaction_empties_the_old_file_gets_the_new_one() {
    // Those are its reads before it has a pin, which would keep the old file whole.
    for passed in 0..2 {
        let (directory, path) = place();
        let (backend, reads) = (filled(&path, 5, 100), AtomicUsize::new(0));
        let suspension = suspend_at(&directory, move |_, operation| {
            matches!(operation, Operation::Read { .. }) && reads.fetch_add(1, Ordering::SeqCst) == passed
        });
        thread::scope(|scope| {
            let opener = scope.spawn(|| as_another_process(&path, PATIENT));
            suspension.reached.recv().unwrap();
            assert!(backend.compact().unwrap().erased);
            drop(suspension);
            assert_eq!(rows(&*opener.join().unwrap()).unwrap().len(), 5);
        });
    }
}

#[test]
fn writers_go_on_during_compaction_and_lose_nothing() {
    let (directory, path) = place();
    let backend = logged(&path, 300, 900);
    let suspension = suspend_at(&directory, |path, operation| {
        is_draft(path) && matches!(operation, Operation::Write { offset: 200_000.., .. })
    });
    thread::scope(|scope| {
        let compaction = scope.spawn(|| backend.compact().unwrap());
        suspension.reached.recv().unwrap();
        // Several checkpoints, a commit that bypasses the log, and some frames after them.
        (0..400).for_each(|n| put(&*backend, &key(2, n), &noise(n, 700)).unwrap());
        put(&*backend, &key(1, 7), &noise(7, 400_000)).unwrap();
        (100..200).for_each(|n| backend.write(&mut |tables| tables.delete(TABLE, &key(1, n))).unwrap());
        let expected = rows(&*backend).unwrap();
        drop(suspension);
        assert!(compaction.join().unwrap().erased);
        assert!(rows(&*backend).unwrap() == expected);
    });
    assert_eq!(backend.check().unwrap(), Vec::<String>::new());
}

#[test]
fn a_read_that_began_before_a_compaction_can_finish() {
    let (_directory, path) = place();
    let backend = filled(&path, 500, 900);
    let job = &mut |tables: &dyn crate::backend::Read| {
        assert!(backend.compact()?.erased);
        let mut count = 0;
        tables.scan(TABLE, &[], &mut |_, value| {
            assert_eq!(value, noise(count, 900));
            count += 1;
            Ok(())
        })?;
        assert_eq!(count, 500);
        Ok(())
    };
    backend.read(job).unwrap();
}

#[test]
fn writers_go_on_during_a_check() {
    let (directory, path) = place();
    drop(filled(&path, 2000, 900));
    let backend = open(&path, false).unwrap();
    for reads_before in [3, 8, 12, 16, 200, 400] {
        let reads = std::sync::atomic::AtomicUsize::new(0);
        let suspension = suspend_at(&directory, move |_, _| {
            reads.fetch_add(1, std::sync::atomic::Ordering::SeqCst) == reads_before
        });
        thread::scope(|scope| {
            let check = scope.spawn(|| backend.check().unwrap());
            suspension.reached.recv().unwrap();
            (0..4).for_each(|n| put(&*backend, &key(1, n * 400), &noise(n, 300_000)).unwrap());
            drop(suspension);
            assert_eq!(check.join().unwrap(), Vec::<String>::new());
        });
    }
}

#[cfg(unix)]
#[test]
fn appends_during_a_long_read_cost_about_their_own_size() {
    let (_directory, path) = place();
    let backend = filled(&path, 400, 50_000);
    (0..2).for_each(|n| put(&*backend, &key(2, n), b"").unwrap());
    let before = backend.size().unwrap();
    backend.read(&mut |_| (0..2000).try_for_each(|n| put(&*backend, &key(2, n), &noise(n, 900)))).unwrap();
    let grown = backend.size().unwrap() - before;
    assert!(grown < 2 * 2000 * 900, "{grown}");
    assert_eq!(get(&*backend, &key(2, 1999)).unwrap().unwrap(), noise(1999, 900));
}

#[test]
fn abandoned_drafts_are_swept() {
    let (directory, path) = place();
    let prefix = crate::backend::file::place::hidden_name("draft", &path);
    let [live, abandoned] =
        ["a", "b"].map(|digit| directory.path().join(format!("{prefix}-{}", digit.repeat(16))));
    let owner = Disk::create(&live).unwrap();
    assert!(owner.try_join().unwrap());
    fs::write(&abandoned, "deleted text").unwrap();
    drop(Draft::empty(&path, FORMAT).unwrap());
    assert!(live.exists() && !abandoned.exists());
}

#[cfg(unix)]
#[test]
fn a_file_with_two_names_is_compacted_in_place_beside_readers() {
    let (directory, path) = place();
    let backend = filled(&path, 2000, 900);
    backend.write(&mut |tables| (9..2000).try_for_each(|n| tables.delete(TABLE, &key(1, n)))).unwrap();
    let second = directory.path().join("second name");
    fs::hard_link(&path, &second).unwrap();
    let other = open(&second, false).unwrap();
    thread::scope(|scope| {
        let compaction = scope.spawn(|| backend.compact().unwrap());
        while !compaction.is_finished() {
            assert_eq!(rows(&*other).unwrap().len(), 9);
        }
        let done = compaction.join().unwrap();
        assert!(!done.erased && done.bytes_after < done.bytes_before / 10, "{done:?}");
    });
    put(&*backend, &key(2, 0), b"").unwrap();
    assert_eq!(rows(&*other).unwrap().len(), 10);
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
