use std::fs;

use super::{filled, place};
use crate::Error;
use crate::backend::contract::{key, put, rows};
use crate::backend::open;

/// Values are not compared: their checksums belong to the layer above.
fn survives(path: &std::path::Path, bytes: &[u8], expected: usize) -> bool {
    fs::write(path, bytes).unwrap();
    let outcome = open(path, false).and_then(|backend| {
        let problems = backend.check().unwrap();
        assert!(fs::read(path).unwrap() == bytes);
        let found = rows(&*backend);
        assert!(found.is_ok() || !problems.is_empty());
        assert_eq!(found?.len(), expected);
        // redb can abort the process when it commits over a damaged list of free pages.
        if problems.is_empty() { put(&*backend, &key(2, 0), b"new") } else { Ok(()) }
    });
    assert!(matches!(outcome, Ok(()) | Err(Error::Corrupt { .. })), "{outcome:?}");
    outcome.is_ok() && open(path, false).unwrap().check().unwrap().is_empty()
}

#[test]
fn damaged_page_headers_give_every_row_or_an_error() {
    let (_directory, path) = place();
    let backend = filled(&path, 12, 1500);
    backend.compact().unwrap();
    drop(backend);
    let intact = fs::read(&path).unwrap();
    let mut errors = 0;
    for page in (0..intact.len()).step_by(4096) {
        for (offset, bit) in [(0, 1), (0, 2), (2, 1), (2, 2), (3, 64), (5, 8), (7, 1), (9, 16)] {
            let mut bytes = intact.clone();
            bytes[page + offset] ^= bit;
            errors += usize::from(!survives(&path, &bytes, 12));
        }
    }
    assert!(errors > 20);
}

#[test]
fn a_truncated_file_is_damaged() {
    let (_directory, path) = place();
    drop(filled(&path, 12, 1500));
    let intact = fs::read(&path).unwrap();
    for len in [4, 9, 100, 320].into_iter().chain((2048..intact.len()).step_by(2048)) {
        assert!(!survives(&path, &intact[..len], 12), "{len}");
    }
}
