//! What every backend must do. Each function takes the location of a store that does not exist yet.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::thread;

use super::{Backend, Key, PARTITION_LEN, Read, Table, Write, backup, open};
use crate::{Error, Result};

/// Declares the suite's tests. `$place` gives something to keep alive and a location, or `None` to skip.
macro_rules! contract_tests {
    ($place:expr) => {
        $crate::backend::contract::contract_tests!(
            $place;
            is_created_only_when_asked,
            agrees_with_a_map,
            keeps_values_of_every_size,
            failed_jobs_leave_nothing,
            readers_keep_their_snapshot,
            writers_lose_no_update,
            openers_close_independently,
            backs_up_without_overwriting,
            #[cfg(unix)]
            works_in_children_forked_under_load
        );
    };
    ($place:expr; $($(#[$condition:meta])* $name:ident),*) => {$(
        $(#[$condition])*
        #[test]
        fn $name() {
            if let Some((_keep, location)) = $place {
                $crate::backend::contract::$name(location.as_ref());
            }
        }
    )*};
}
pub(super) use contract_tests;

pub(super) const TABLE: Table = Table::Exchanges;

pub(super) fn key(partition: u8, number: u32) -> Key {
    let mut key = Key::from_elem(partition, TABLE.key_len() - 4);
    key.extend_from_slice(&number.to_be_bytes());
    key
}

/// Bytes that do not compress and differ with `seed`.
pub(super) fn noise(seed: u32, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof().fill(&mut bytes);
    bytes
}

fn fetch(tables: &dyn Read, key: &Key) -> Result<Option<Vec<u8>>> {
    let mut value = None;
    tables.get(TABLE, std::slice::from_ref(key), &mut |_, found| {
        value = Some(found.to_vec());
        Ok(())
    })?;
    Ok(value)
}

fn collect(tables: &dyn Read, prefix: &[u8]) -> Result<Vec<(Key, Vec<u8>)>> {
    let mut rows = Vec::new();
    tables.scan(TABLE, prefix, &mut |key, value| {
        rows.push((Key::from_slice(key), value.to_vec()));
        Ok(())
    })?;
    Ok(rows)
}

pub(super) fn store(tables: &dyn Write, key: &Key, value: &[u8]) -> Result<()> {
    tables.lock(&[key[0]; PARTITION_LEN])?;
    tables.put(TABLE, key, value)
}

pub(super) fn put(backend: &dyn Backend, key: &Key, value: &[u8]) -> Result<()> {
    backend.write(&mut |tables| store(tables, key, value))
}

pub(super) fn get(backend: &dyn Backend, key: &Key) -> Result<Option<Vec<u8>>> {
    let mut value = None;
    backend.read(&mut |tables| fetch(tables, key).map(|found| value = found))?;
    Ok(value)
}

pub(super) fn rows(backend: &dyn Backend) -> Result<Vec<(Key, Vec<u8>)>> {
    let mut rows = Vec::new();
    backend.read(&mut |tables| collect(tables, &[]).map(|found| rows = found))?;
    Ok(rows)
}

/// Lengthens a partition's first row by a byte, so that its length counts the jobs that landed.
pub(super) fn increment(tables: &dyn Write, partition: u8) -> Result<()> {
    tables.lock(&[partition; PARTITION_LEN])?;
    let mut value = fetch(tables, &key(partition, 0))?.unwrap_or_default();
    value.push(0);
    tables.put(TABLE, &key(partition, 0), &value)
}

pub(super) fn count(backend: &dyn Backend, partition: u8) -> usize {
    get(backend, &key(partition, 0)).unwrap().map_or(0, |value| value.len())
}

pub(super) fn is_created_only_when_asked(location: &Path) {
    assert!(matches!(open(location, false).err(), Some(Error::StoreNotFound { .. })));
    thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| open(location, true).unwrap().write(&mut |tables| increment(tables, 1)).unwrap());
        }
    });
    let backend = open(location, false).unwrap();
    assert_eq!(count(&*backend, 1), 6);
    assert_eq!(backend.check().unwrap(), Vec::<String>::new());
    assert!(backend.size().unwrap() > 0);
}

pub(super) fn agrees_with_a_map(location: &Path) {
    let mut model = BTreeMap::<Key, Vec<u8>>::new();
    let mut backend = open(location, true).unwrap();
    for round in 0..40 {
        let before = model.clone();
        let job = &mut |tables: &dyn Write| {
            model = before.clone();
            for (step, dice) in noise(round, 80).chunks(4).enumerate() {
                let partition = [0, 7, 255][usize::from(dice[0] % 3)];
                let key = key(partition, u32::from(dice[1] % 8).wrapping_sub(4));
                tables.lock(&[partition; PARTITION_LEN])?;
                match dice[2] % 8 {
                    0 | 1 => {
                        tables.delete(TABLE, &key)?;
                        model.remove(&key);
                    }
                    2 => assert_eq!(fetch(tables, &key)?.as_ref(), model.get(&key)),
                    3 => {
                        let prefix = &key[..[16, 33, 36][step % 3]];
                        let expected = model.clone().into_iter().filter(|(key, _)| key.starts_with(prefix));
                        assert!(collect(tables, prefix)?.into_iter().eq(expected));
                    }
                    scale => {
                        let value =
                            noise(round, usize::from(dice[3]) * [0, 3, 60, 700][usize::from(scale - 4)]);
                        tables.put(TABLE, &key, &value)?;
                        model.insert(key, value);
                    }
                }
            }
            Ok(())
        };
        backend.write(job).unwrap();
        match round % 10 {
            4 => drop(backend.compact().unwrap()),
            9 => {
                backend.close().unwrap();
                backend = open(location, false).unwrap();
            }
            _ => {}
        }
        assert!(rows(&*backend).unwrap().into_iter().eq(model.clone()));
    }

    let mut asked: Vec<_> = model.keys().rev().cloned().collect();
    asked.insert(1, key(9, 9));
    asked.push(asked[0].clone());
    let mut positions = Vec::new();
    let job = &mut |tables: &dyn Read| {
        tables.scan(Table::Tree, &[], &mut |_, _| panic!("the tables are not separate"))?;
        tables.get(TABLE, &asked, &mut |position, value| {
            assert_eq!(value, model[&asked[position]]);
            positions.push(position);
            Ok(())
        })
    };
    backend.read(job).unwrap();
    assert!(positions.into_iter().eq((0..asked.len()).filter(|&position| position != 1)));
}

pub(super) fn keeps_values_of_every_size(location: &Path) {
    let backend = open(location, true).unwrap();
    let around_pages =
        [1, 2, 3, 4, 16, 17, 32].into_iter().flat_map(|pages| pages * 4096 - 102..pages * 4096 - 44);
    let sizes: Vec<_> = around_pages.chain([0, 1, 5 << 20]).collect();
    let bytes = noise(0, 5 << 20);
    let expected: Vec<_> = (0..).zip(sizes).map(|(n, size)| (key(1, n), bytes[..size].to_vec())).collect();
    backend
        .write(&mut |tables| expected.iter().try_for_each(|(key, value)| store(tables, key, value)))
        .unwrap();
    assert!(rows(&*backend).unwrap() == expected);
    for (key, value) in &expected {
        assert!(get(&*backend, key).unwrap().as_ref() == Some(value));
    }
    backend.write(&mut |tables| expected.iter().try_for_each(|(key, _)| store(tables, key, b"x"))).unwrap();
    assert!(rows(&*backend).unwrap().iter().map(|(_, value)| value).eq(expected.iter().map(|_| b"x")));
}

pub(super) fn failed_jobs_leave_nothing(location: &Path) {
    let backend = open(location, true).unwrap();
    put(&*backend, &key(1, 0), b"kept").unwrap();
    let spoil =
        |tables: &dyn Write| store(tables, &key(1, 0), b"lost").and_then(|()| collect(tables, &[1; 16]));
    let refused = backend.write(&mut |tables| spoil(tables).and(Err(Error::operation("no"))));
    assert!(matches!(refused, Err(Error::InvalidOperation { .. })));
    let panicked = catch_unwind(AssertUnwindSafe(|| {
        backend.write(&mut |tables| {
            spoil(tables)?;
            tables.scan(TABLE, &[1; 16], &mut |_, _| std::panic::resume_unwind(Box::new(7)))
        })
    }));
    assert_eq!(panicked.unwrap_err().downcast_ref(), Some(&7));
    let job = &mut |tables: &dyn Read| {
        assert!(tables.scan(TABLE, &[], &mut |_, _| Err(Error::operation("stop"))).is_err());
        assert_eq!(fetch(tables, &key(1, 0))?.unwrap(), b"kept");
        Ok(())
    };
    backend.read(job).unwrap();
    put(&*backend, &key(1, 1), b"next").unwrap();
}

pub(super) fn readers_keep_their_snapshot(location: &Path) {
    let backend = open(location, true).unwrap();
    let job = &mut |tables: &dyn Read| {
        assert_eq!(fetch(tables, &key(1, 0))?, None);
        put(&*backend, &key(1, 0), b"new")?;
        assert_eq!(collect(tables, &[])?, []);
        Ok(())
    };
    backend.read(job).unwrap();
    assert_eq!(get(&*backend, &key(1, 0)).unwrap().unwrap(), b"new");
}

/// Threads take two partitions in opposite orders, and every fifth job fails after writing.
pub(super) fn writers_lose_no_update(location: &Path) {
    let backend = open(location, true).unwrap();
    thread::scope(|scope| {
        for writer in 0..8 {
            let backend = &backend;
            scope.spawn(move || {
                for round in 0..25 {
                    let result = backend.write(&mut |tables| {
                        increment(tables, writer % 2)?;
                        if round == 0 && writer < 2 {
                            increment(tables, 1 - writer % 2)?;
                        }
                        if round % 5 == 4 { Err(Error::operation("no")) } else { Ok(()) }
                    });
                    assert_eq!(result.is_ok(), round % 5 != 4, "{result:?}");
                }
            });
        }
    });
    assert_eq!((count(&*backend, 0), count(&*backend, 1)), (81, 81));
}

pub(super) fn openers_close_independently(location: &Path) {
    let (first, second) = (open(location, true).unwrap(), open(location, true).unwrap());
    put(&*first, &key(1, 0), b"a").unwrap();
    first.close().unwrap();
    first.close().unwrap();
    assert!(matches!(rows(&*first), Err(Error::Closed)));
    assert!(matches!(put(&*first, &key(1, 0), b"b"), Err(Error::Closed)));
    assert!(matches!(first.size(), Err(Error::Closed)));
    second.write(&mut |tables| increment(tables, 1)).unwrap();
    assert_eq!(count(&*second, 1), 2);
}

pub(super) fn backs_up_without_overwriting(location: &Path) {
    let backend = open(location, true).unwrap();
    backend
        .write(&mut |tables| (0..50).try_for_each(|n| store(tables, &key(1, n), &noise(n, n as usize * 999))))
        .unwrap();
    let directory = tempfile::tempdir().unwrap();
    let copy = directory.path().join("nightly/copy");
    backup(&*backend, &copy).unwrap();
    let expected = rows(&*backend).unwrap();
    put(&*backend, &key(2, 0), b"later").unwrap();
    assert!(matches!(backup(&*backend, &copy), Err(Error::Io { .. })));
    assert!(rows(&*open(&copy, false).unwrap()).unwrap() == expected);
    assert_eq!(copy.parent().unwrap().read_dir().unwrap().count(), 1);
}

#[cfg(unix)]
pub(super) fn works_in_children_forked_under_load(location: &Path) {
    let backend = open(location, true).unwrap();
    let write = || backend.write(&mut |tables| increment(tables, 1)).unwrap();
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| (0..100).for_each(|_| write()));
        }
        for _ in 0..10 {
            let child = super::fork::os::in_forked_child(|| {
                write();
                backend.close().unwrap();
            });
            assert!(child());
        }
    });
    assert_eq!(count(&*backend, 1), 210);
}
