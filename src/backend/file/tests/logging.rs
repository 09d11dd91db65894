use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::{PATIENT, as_another_process, files_in, layout, logged, place};
use crate::backend::contract::{TABLE, get, key, noise, put, rows, store};
use crate::backend::file::log::SECTOR;
use crate::backend::{Bounds, Key, Read, Write, open};
use crate::{Error, Result};

/// The rows of a file with these bytes.
fn rows_of(path: &Path, bytes: &[u8]) -> Result<usize> {
    let copy = path.with_file_name("copy");
    fs::write(&copy, bytes).unwrap();
    Ok(rows(&*open(&copy, false)?)?.len())
}

#[test]
fn the_file_alone_holds_everything_open_or_closed() {
    let (directory, path) = place();
    let backend = logged(&path, 500, 700);
    assert!(layout(&path).log_sectors > 0);
    assert_eq!(files_in(&directory), 1);
    assert_eq!(rows_of(&path, &fs::read(&path).unwrap()).unwrap(), 501);
    backend.close().unwrap();
    assert_eq!((layout(&path).log_sectors, layout(&path).end()), (0, path.metadata().unwrap().len()));
    assert_eq!(rows_of(&path, &fs::read(&path).unwrap()).unwrap(), 501);
}

#[test]
fn only_the_last_writer_to_close_removes_the_log() {
    let (_directory, path) = place();
    let (first, second) = (logged(&path, 2, 10), as_another_process(&path, PATIENT));
    put(&*second, &key(2, 0), b"").unwrap();
    first.close().unwrap();
    assert!(layout(&path).log_sectors > 0);
    second.close().unwrap();
    assert_eq!(layout(&path).log_sectors, 0);
    assert_eq!(rows(&*open(&path, false).unwrap()).unwrap().len(), 4);
}

#[test]
fn a_flip_anywhere_in_a_frame_is_an_error() {
    let (_directory, path) = place();
    let _live = logged(&path, 3, 600);
    let (intact, start) = (fs::read(&path).unwrap(), layout(&path).log_start as usize);
    for at in (0..6 * SECTOR).step_by(13) {
        let mut bytes = intact.clone();
        bytes[start + at] ^= 1 << (at % 8);
        assert!(matches!(rows_of(&path, &bytes), Err(Error::Corrupt { .. })), "{at}");
    }
}

#[test]
fn a_lost_sector_is_a_torn_write_only_in_the_last_frame() {
    let (_directory, path) = place();
    let _live = logged(&path, 3, 600);
    let (intact, start) = (fs::read(&path).unwrap(), layout(&path).log_start as usize);
    for sector in 0..6 {
        let mut bytes = intact.clone();
        bytes[start + sector * SECTOR..][..SECTOR].fill(0);
        match rows_of(&path, &bytes) {
            Ok(rows) => assert!(sector >= 4 && rows == 3, "{sector}"),
            Err(error) => assert!(sector < 4 && matches!(error, Error::Corrupt { .. }), "{sector}"),
        }
    }
    assert!(matches!(rows_of(&path, &intact[..start + 4 * SECTOR]), Err(Error::Corrupt { .. })));
}

#[test]
fn tables_that_are_older_than_the_log_are_an_error() {
    let (_directory, path) = place();
    let _live = logged(&path, 3, 600);
    let mut bytes = fs::read(&path).unwrap();
    // redb's flag for which of its two commits is the latest.
    bytes[9] ^= 1;
    assert!(matches!(rows_of(&path, &bytes), Err(Error::Corrupt { .. })));
}

#[test]
fn an_earlier_copy_written_over_the_file_is_followed() {
    for later_rows in [2, 300] {
        let (_directory, path) = place();
        let backend = logged(&path, 3, 600);
        let earlier = fs::read(&path).unwrap();
        (0..later_rows).for_each(|n| put(&*backend, &key(2, n), &noise(n, 600)).unwrap());
        fs::write(&path, earlier).unwrap();
        assert_eq!(rows(&*backend).unwrap().len(), 4);
        put(&*backend, &key(3, 0), b"").unwrap();
        assert_eq!(rows_of(&path, &fs::read(&path).unwrap()).unwrap(), 5);
    }
}

#[test]
fn an_idle_reader_holds_back_no_space() {
    let size_beside = |reads: bool| {
        let (_directory, path) = place();
        let backend = logged(&path, 1, 1);
        let _idle = reads.then(|| as_another_process(&path, PATIENT)).inspect(|idle| drop(rows(&**idle)));
        (0..30).for_each(|n| put(&*backend, &key(1, 0), &noise(n, 300_000)).unwrap());
        backend.size().unwrap()
    };
    assert!(size_beside(true) < 2 * size_beside(false));
}

fn page(tables: &dyn Read, bounds: &Bounds) -> Result<Vec<(Key, Vec<u8>)>> {
    let mut rows = Vec::new();
    tables.range(TABLE, bounds, &mut |key, value| {
        rows.push((Key::from_slice(key), value.to_vec()));
        Ok(())
    })?;
    Ok(rows)
}

/// Rows are by turns in the tables, in the log and in the job's own changes, as two processes write them.
#[test]
fn pages_of_rows_agree_with_a_map() {
    let (_directory, path) = place();
    let both = [logged(&path, 0, 0), as_another_process(&path, PATIENT)];
    let mut model = BTreeMap::<Key, Vec<u8>>::new();
    for round in 0..600 {
        let dice = noise(round, 16);
        let [first, last] = [dice[0] % 40, dice[1] % 60].map(|n| key(1, n.into()));
        let bounds = Bounds { first, last, limit: usize::from(dice[2] % 12) };
        let expected = |model: &BTreeMap<Key, Vec<u8>>| -> Vec<_> {
            model.clone().into_iter().filter(|(key, _)| bounds.contains(key)).take(bounds.limit).collect()
        };
        let job = &mut |tables: &dyn Write| {
            for pair in dice[4..10].chunks(2) {
                let key = key(1, u32::from(pair[0] % 50));
                if pair[1] % 3 == 0 {
                    model.remove(&key);
                    tables.delete(TABLE, &key)?;
                } else {
                    model.insert(key.clone(), noise(round, usize::from(pair[1]) * 20));
                    store(tables, &key, &model[&key])?;
                }
            }
            assert!(page(tables, &bounds)? == expected(&model));
            Ok(())
        };
        both[usize::from(dice[3] % 2)].write(job).unwrap();
        let job =
            &mut |tables: &dyn Read| page(tables, &bounds).map(|rows| assert!(rows == expected(&model)));
        both[usize::from(dice[10] % 2)].read(job).unwrap();
    }
}

/// The writer keeps two rows equal, through checkpoints and moves of the log.
#[test]
fn readers_see_whole_commits_in_order() {
    let (_directory, path) = place();
    let writer = logged(&path, 0, 0);
    let write = |n: u32| {
        writer.write(&mut |tables| {
            store(tables, &key(2, n), &noise(n, 3000))?;
            [0, 1].into_iter().try_for_each(|row| store(tables, &key(1, row), &n.to_be_bytes()))
        })
    };
    write(0).unwrap();
    let acknowledged = std::sync::atomic::AtomicU32::new(0);
    std::thread::scope(|scope| {
        let writing = scope.spawn(|| {
            for n in 1..1200 {
                write(n).unwrap();
                acknowledged.store(n, std::sync::atomic::Ordering::SeqCst);
            }
        });
        let other = as_another_process(&path, PATIENT);
        while !writing.is_finished() {
            for reader in [&other, &writer, &as_another_process(&path, PATIENT)] {
                let (at_least, mut both) =
                    (acknowledged.load(std::sync::atomic::Ordering::SeqCst), Vec::new());
                reader
                    .read(&mut |tables| page(tables, &Bounds::prefix(TABLE, &[1])).map(|rows| both = rows))
                    .unwrap();
                let n = u32::from_be_bytes(both[0].1[..].try_into().unwrap());
                assert!(both[0].1 == both[1].1 && n >= at_least);
                assert!(get(&**reader, &key(2, n / 2)).unwrap().unwrap() == noise(n / 2, 3000));
            }
        }
    });
}
