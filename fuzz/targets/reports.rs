//! Reports, one to a line, on one conversation. Each is also offered to a reporter as an answer.
#![no_main]

use std::sync::LazyLock;

use turntree::{Error, Partition, Record, Reporter, Store};

static STORE: LazyLock<(tempfile::TempDir, Store)> = LazyLock::new(|| {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(directory.path().join("store")).unwrap();
    (directory, store)
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (store, partition) = (&STORE.1, Partition::new("chat", "ada"));
    store.delete(&partition, "c").unwrap();
    store.replace(&partition, &Record::new("c", "").into()).unwrap();
    for line in text.lines() {
        _ = (Reporter::named("tab").acknowledge(line), Reporter::new().resume(line));
        let before = store.get(&partition, "c").unwrap();
        match store.apply_report(&partition, "c", line) {
            Ok(_) => turntree_fuzz::check(&store.get_as_stored(&partition, "c").unwrap().unwrap()),
            Err(Error::InvalidReport { .. } | Error::Resync { .. } | Error::TooLarge { .. }) => {
                assert_eq!(store.get(&partition, "c").unwrap(), before);
            }
            Err(error) => panic!("{error}"),
        }
    }
});
