//! Stores of format 1 that are damaged under checksums that agree. What reads before the migration reads the
//! same after it.
#![no_main]

use std::path::Path;
use std::sync::LazyLock;

use turntree::fuzzing::OldRows;
use turntree::{Error, ListEntry, NewExchange, Partition, Selection, Store};

/// Each conversation of the tests' store, with its partition and id.
static CONVERSATIONS: LazyLock<Vec<(OldRows, Partition, String)>> = LazyLock::new(|| {
    let directory = tempfile::tempdir().unwrap();
    let whole = directory.path().join("whole");
    std::fs::write(&whole, include_bytes!("../../tests/format-1/store.redb")).unwrap();
    let stores = OldRows::of_each_conversation(&whole).unwrap().into_iter().enumerate();
    let named = stores.map(|(number, rows)| {
        let store = open(&rows, &[], &directory.path().join(number.to_string()));
        let (partition, entry) = store.list_all(&Selection::default(), None, None).unwrap().remove(0);
        assert!(answers(&store, &partition, &entry.id).iter().all(Option::is_some));
        (rows, partition, entry.id)
    });
    named.collect()
});

fn open(rows: &OldRows, edits: &[u8], path: &Path) -> Store {
    rows.write_damaged(edits, path).unwrap();
    Store::open(path).unwrap()
}

/// None if the store says that it is damaged.
fn readable<T>(answer: turntree::Result<T>) -> Option<T> {
    answer.inspect_err(|error| assert!(matches!(error, Error::Corrupt { .. }), "{error}")).ok()
}

fn answers(store: &Store, partition: &Partition, id: &str) -> [Option<String>; 3] {
    let brief = |entry: ListEntry| format!("{:?}", (entry.id, entry.title, entry.created_at, entry.nodes));
    [
        store.list(partition).map(|list| list.into_iter().map(brief).collect()),
        store
            .get_as_stored(partition, id)
            .map(|found| found.iter().map(|it| it.to_json().to_string()).collect()),
        store.original(partition, id).map(|found| found.iter().map(|it| it.to_json().to_string()).collect()),
    ]
    .map(readable)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&which, edits)) = bytes.split_first() else { return };
    let (rows, partition, id) = &CONVERSATIONS[usize::from(which) % CONVERSATIONS.len()];
    let directory = tempfile::tempdir().unwrap();
    let store = open(rows, edits, &directory.path().join("store"));
    let before = answers(&store, partition, id);

    // The first write migrates it, and no damage to a row may stop that.
    store.create(&Partition::new("other", "other"), "new", "").unwrap();
    for (before, after) in before.into_iter().zip(answers(&store, partition, id)) {
        assert!(before.is_none() || before == after, "{before:?} became {after:?}");
    }
    store.verify().unwrap();
    _ = store.append(partition, id, &NewExchange::default());
    readable(store.delete(partition, id));
});
