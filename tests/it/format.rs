//! Format 1 is fixed: every later turntree must open the store in `tests/format-1`, and find all of it.

use std::path::{Path, PathBuf};

use turntree::{Describe, Json, Outcome, Partition, Selection, Store, TitleSource};

use crate::support::*;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1").join(name)
}

/// Every list entry, record, kept original and report mark, a line for each conversation.
fn everything(store: &Store) -> String {
    let line = |(partition, entry): (Partition, turntree::ListEntry)| {
        let record = store.get_as_stored(&partition, &entry.id).unwrap().unwrap().to_json();
        let original = store
            .original(&partition, &entry.id)
            .unwrap()
            .map_or_else(Json::null, |original| original.to_json());
        let marks =
            Json::parse(&store.restore(&partition, &entry.id).unwrap()).unwrap().get("marks").unwrap();
        Json::array([(partition, entry).describe(), record, original, marks])
    };
    store.list_all(&Selection::default(), None, None).unwrap().into_iter().map(line).map(comparable).collect()
}

/// A line without the fields of a list entry that later formats add, or that depend on the format.
fn comparable(line: Json) -> String {
    let varies = ["size_bytes", "written_at", "metadata", "revision", "generation", "dialect"];
    let entry = line.elements().next().unwrap();
    let entry = Json::object(entry.members().filter(|(key, _)| !varies.contains(&key.raw())));
    format!("{}\n", Json::array([entry].into_iter().chain(line.elements().skip(1))))
}

#[test]
fn a_store_of_format_1_opens_whole() {
    let site = Site::file();
    std::fs::write(&site.location, std::fs::read(fixture("store.redb")).unwrap()).unwrap();
    let (store, bob) = (site.open(), Partition::new("chat", "bob@example.com"));
    let lines = std::fs::read_to_string(fixture("contents.jsonl")).unwrap();
    let expected: String = lines.lines().map(|line| comparable(line.parse().unwrap())).collect();
    assert!(everything(&store) == expected);
    assert_sound(&store);
    assert_eq!(store.search(&ada(), "Brest", Some(1)).unwrap().len(), 1);
    assert_eq!(store.stats().unwrap().total.conversations, 7);
    assert!(
        files(site.directory()) == [(site.location.clone(), std::fs::read(fixture("store.redb")).unwrap())]
    );

    // The first write migrates it.
    assert!(!store.delete(&bob, "never there").unwrap());
    assert!(files(site.directory())[0].1 != std::fs::read(fixture("store.redb")).unwrap());
    assert!(everything(&site.open()) == expected);
    assert_sound(&store);

    // What no read shows: a tombstone, a past title, a report's number, an alias and waiting history.
    assert_eq!(store.put(&bob, &v1("deleted", &["a"]).into()).unwrap().outcome, Outcome::StillDeleted);
    let mut stale = v1("renamed", &[]);
    (stale.header.title, stale.header.title_source) = ("First".into(), Some(TitleSource::User));
    assert_eq!(store.put(&bob, &stale.into()).unwrap().outcome, Outcome::Unchanged);
    assert!(store.apply_report(&bob, "told", r#"{"id":"tab.1"}"#).unwrap().contains("unchanged"));
    assert_eq!(
        store.import(&[crate::history::history(&site, [v1("new", &["a"])])], &plainly()).unwrap().added,
        1
    );
    assert_eq!(ids(&store, &ada()), ["new", "c_tides", "c_knots"]);
    store
        .export(site.path("bob"), None, &turntree::TransferOptions { selection: (&bob).into(), ..plainly() })
        .map(drop)
        .unwrap();
    assert_eq!(store.import(&[site.path("bob")], &plainly()).unwrap().unchanged, 4);

    store.append(&bob, "long", &exchange("later")).unwrap();
    assert_eq!(store.delete_partition(&bob).unwrap(), 4);
    assert_sound(&store);
}
