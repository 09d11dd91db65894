use std::fs;
use std::path::Path;

use redb::TableDefinition;

use super::{Disk, Layout, files_in, filled, is_change, place, tally};
use crate::Error;
use crate::backend::contract::{count, get, increment, key, put, rows};
use crate::backend::file::{pieces, storage};
use crate::backend::{Table, open};

/// Opens a file that must be refused and left as it is.
fn refusal(path: &Path) -> Error {
    let before = fs::read(path).unwrap();
    let error = open(path, true).err().unwrap();
    assert!(fs::read(path).unwrap() == before);
    error
}

fn alter(path: &Path, change: impl FnOnce(&redb::WriteTransaction)) {
    let database = storage::builder().open(path).unwrap();
    let transaction = database.begin_write().unwrap();
    change(&transaction);
    transaction.commit().unwrap();
    drop(database);
    let disk = Disk::open(path, true).unwrap();
    Layout::without_log(disk.len().unwrap()).store(&disk).unwrap();
}

#[test]
fn other_files_are_refused_untouched() {
    let (directory, path) = place();
    assert!(matches!(open(directory.path(), true).err(), Some(Error::NotAStore { .. })));
    for text in ["{}", "SQLite format 3\0 and so on"] {
        fs::write(&path, text).unwrap();
        assert!(matches!(refusal(&path), Error::NotAStore { .. }));
    }
    fs::remove_file(&path).unwrap();

    let database = redb::Database::create(&path).unwrap();
    let transaction = database.begin_write().unwrap();
    transaction.open_table(TableDefinition::<u8, u8>::new("conversations")).unwrap();
    transaction.commit().unwrap();
    let crashed = directory.path().join("crashed");
    fs::copy(&path, &crashed).unwrap();
    assert!(matches!(refusal(&crashed), Error::NotAStore { .. }));
    assert!(matches!(refusal(&path), Error::NotAStore { .. }));
    drop(database);
    assert!(matches!(refusal(&path), Error::NotAStore { .. }));
}

#[test]
fn newer_and_damaged_formats_are_told_apart() {
    let (_directory, path) = place();
    drop(filled(&path, 1, 1));
    let marker = TableDefinition::<&str, (u32, u32)>::new("turntree");
    let mark =
        |format| alter(&path, |tables| drop(tables.open_table(marker).unwrap().insert("format", format)));
    mark((9, !9));
    assert!(matches!(refusal(&path), Error::NewerFormat { found: 9, .. }));
    mark((9, !1));
    assert!(matches!(refusal(&path), Error::Corrupt { .. }));
    alter(&path, |tables| assert!(tables.delete_table(marker).unwrap()));
    assert!(matches!(refusal(&path), Error::Corrupt { .. }));
}

#[test]
fn a_missing_table_is_damage() {
    let (_directory, path) = place();
    drop(filled(&path, 1, 1));
    alter(&path, |tables| assert!(tables.delete_table(pieces::definition(Table::Tree)).unwrap()));
    let before = fs::read(&path).unwrap();
    let backend = open(&path, true).unwrap();
    let scanned = backend.read(&mut |tables| tables.scan(Table::Tree, &[], &mut |_, _| Ok(())));
    assert!(matches!(scanned, Err(Error::Corrupt { .. })));
    assert!(matches!(put(&*backend, &key(1, 0), b""), Err(Error::Corrupt { .. })));
    assert_eq!(rows(&*backend).unwrap().len(), 1);
    assert_eq!(backend.check().unwrap().len(), 1);
    assert!(fs::read(&path).unwrap() == before);
}

#[test]
fn an_empty_file_becomes_a_store_only_when_asked() {
    let (directory, path) = place();
    fs::write(&path, "").unwrap();
    assert!(matches!(open(&path, false).err(), Some(Error::NotAStore { .. })));
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| open(&path, true).unwrap().write(&mut |tables| increment(tables, 1)).unwrap());
        }
    });
    assert_eq!(count(&*open(&path, false).unwrap(), 1), 6);
    assert_eq!(files_in(&directory), 1);
}

#[test]
fn reading_never_writes_even_after_a_crash() {
    let (directory, path) = place();
    let crashed = directory.path().join("crashed");
    let live = filled(&path, 3, 10);
    let mut bytes = fs::read(&path).unwrap();
    drop(live);
    let (_watch, changes) = tally(&directory, is_change);
    // The write that clears this flag is never synced, so a power cut can leave it on an acknowledged commit.
    for primary_unflushed in [0, 8] {
        bytes[9] |= primary_unflushed;
        fs::write(&crashed, &bytes).unwrap();
        let backend = open(&crashed, true).unwrap();
        assert_eq!(rows(&*backend).unwrap().len(), 3);
        assert_eq!(backend.check().unwrap(), Vec::<String>::new());
        backend.close().unwrap();
    }
    assert_eq!(changes(), 0);
    let backend = open(&crashed, false).unwrap();
    put(&*backend, &key(2, 0), b"").unwrap();
    assert_eq!(rows(&*backend).unwrap().len(), 4);
}

#[test]
fn a_new_store_at_an_old_path_is_not_confused_with_it() {
    let (_directory, path) = place();
    let _old = filled(&path, 1, 1);
    fs::remove_file(&path).unwrap();
    assert_eq!(get(&*open(&path, true).unwrap(), &key(1, 0)).unwrap(), None);
}

#[cfg(unix)]
#[test]
fn creation_is_private_and_follows_links() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let (directory, link) = place();
    symlink("new/folder/store", &link).unwrap();
    drop(filled(&link, 1, 1));
    let created = fs::symlink_metadata(directory.path().join("new/folder/store")).unwrap();
    assert_eq!(created.permissions().mode() & 0o777, 0o600);
    assert!(link.is_symlink());
}

#[cfg(unix)]
#[test]
fn calls_follow_a_link_that_is_repointed() {
    let (directory, link) = place();
    let [first, second, spare] = ["first", "second", "spare"].map(|name| directory.path().join(name));
    drop((filled(&first, 1, 1), filled(&second, 2, 1)));
    std::os::unix::fs::symlink(&first, &link).unwrap();
    let backend = open(&link, false).unwrap();
    put(&*backend, &key(2, 0), b"before").unwrap();
    std::os::unix::fs::symlink(&second, &spare).unwrap();
    fs::rename(&spare, &link).unwrap();
    put(&*backend, &key(2, 1), b"after").unwrap();
    assert_eq!(get(&*backend, &key(2, 0)).unwrap(), None);
    assert_eq!([first, second].map(|path| rows(&*open(&path, false).unwrap()).unwrap().len()), [2, 3]);
}

#[cfg(unix)]
#[test]
fn processes_create_one_store_together() {
    let (directory, path) = place();
    let work = || open(&path, true).unwrap().write(&mut |tables| increment(tables, 1)).unwrap();
    let children: Vec<_> = (0..6).map(|_| crate::backend::fork::os::in_forked_child(work)).collect();
    assert!(children.into_iter().all(|child| child()));
    assert_eq!(count(&*open(&path, false).unwrap(), 1), 6);
    assert_eq!(files_in(&directory), 1);
}

#[test]
fn a_url_never_becomes_a_file() {
    for url in ["postgresql://user:secret@[bad/db", "POSTGRES://user:secret@[bad/db"] {
        let error = open(Path::new(url), true).err().unwrap();
        assert!(matches!(error, Error::InvalidOperation { .. }));
        assert!(!format!("{error:?}").contains("secret"));
    }
}
