//! Formats 1 and 2 are fixed: every later turntree must open the stores in `tests/format-1` and `tests/format-2`,
//! and find all that they hold.

use std::path::{Path, PathBuf};

use turntree::{
    AnyRecord, Describe, Json, ListOptions, Order, Outcome, Partition, Selection, Store, TitleSource,
};

use crate::support::*;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(name)
}

/// Every list entry, record, kept original and report mark, a line for each conversation.
fn everything(store: &Store, left_out: &[&str]) -> String {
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
    let entries = store.list_all(&Selection::default(), None, None).unwrap().into_iter();
    entries.map(|entry| without(&line(entry), left_out)).collect()
}

/// The fields of a list entry that format 1 lacks, or that a migration changes.
const NOT_IN_FORMAT_1: [&str; 6] =
    ["size_bytes", "written_at", "metadata", "revision", "generation", "dialect"];

/// A line without these fields of its list entry.
fn without(line: &Json, left_out: &[&str]) -> String {
    let entry = line.elements().next().unwrap();
    let entry = Json::object(entry.members().filter(|(key, _)| !left_out.contains(&key.raw())));
    format!("{}\n", Json::array([entry].into_iter().chain(line.elements().skip(1))))
}

#[test]
fn a_store_of_format_1_opens_whole() {
    let site = Site::file();
    std::fs::write(&site.location, std::fs::read(fixture("format-1/store.redb")).unwrap()).unwrap();
    let (store, bob) = (site.open(), Partition::new("chat", "bob@example.com"));
    let lines = std::fs::read_to_string(fixture("format-1/contents.jsonl")).unwrap();
    let expected: String =
        lines.lines().map(|line| without(&line.parse().unwrap(), &NOT_IN_FORMAT_1)).collect();
    assert!(everything(&store, &NOT_IN_FORMAT_1) == expected);
    assert_sound(&store);
    assert_eq!(store.search(&ada(), "Brest", Some(1)).unwrap().len(), 1);
    assert_eq!(store.stats().unwrap().total.conversations, 7);
    assert!(
        files(site.directory())
            == [(site.location.clone(), std::fs::read(fixture("format-1/store.redb")).unwrap())]
    );

    // The first write migrates it.
    assert!(!store.delete(&bob, "never there").unwrap());
    assert!(files(site.directory())[0].1 != std::fs::read(fixture("format-1/store.redb")).unwrap());
    assert!(everything(&site.open(), &NOT_IN_FORMAT_1) == expected);
    assert_sound(&store);

    remembers_what_no_read_shows(&site, &store);
}

/// Each has every kind of row, and was left by a crash with its last commits only in the log.
#[test]
fn stores_of_format_2_open_whole() {
    for (name, key) in [("plain", None), ("encrypted", Some("02".repeat(32)))] {
        let site = Site::file();
        let bytes = std::fs::read(fixture(&format!("format-2/{name}.turntree"))).unwrap();
        std::fs::write(&site.location, &bytes).unwrap();
        let options = Store::options().key(key.map(|key| key.parse().unwrap()));
        let (store, cy) = (options.open(&site.location).unwrap(), Partition::new("app", "cy@example.com"));
        let expected = std::fs::read_to_string(fixture(&format!("format-2/{name}.jsonl"))).unwrap();
        let is_whole = |store: &Store| {
            assert!(everything(store, &[]) == expected, "{name}");
            let listed = |order, filter: Option<&str>| {
                let filter = filter.map(|filter| filter.parse().unwrap());
                let page = ListOptions { order, filter, limit: Some(9), after: None };
                store.list_with(&cy, &page).unwrap().into_iter().map(|entry| entry.id).collect::<Vec<_>>()
            };
            assert_eq!(listed(Order::Created, None), ["logged", "bytes", "plain"]);
            assert_eq!(listed(Order::Updated, None), ["plain", "logged", "bytes"]);
            assert_eq!(listed(Order::Created, Some(r#"{"tag":"logged"}"#)), ["plain"]);
            assert_eq!(store.transcript(&cy, "logged").unwrap()[1].text(), "Yes.");
            assert_sound(store);
        };
        is_whole(&store);
        assert!(files(site.directory()) == [(site.location.clone(), bytes)]);
        store.compact().unwrap();
        is_whole(&store);

        let deleted = std::fs::read_to_string(fixture("format-2/deleted.jsonl")).unwrap();
        for (partition, copy) in
            [&cy, &Partition::new("app", "erased@example.com")].into_iter().zip(deleted.lines())
        {
            assert_eq!(
                store.put(partition, &AnyRecord::parse(copy).unwrap()).unwrap().outcome,
                Outcome::StillDeleted
            );
        }
        remembers_what_no_read_shows(&site, &store);
    }
}

/// A tombstone, a past title, a report's number, an alias and waiting history. All the stores have these.
fn remembers_what_no_read_shows(site: &Site, store: &Store) {
    let bob = Partition::new("chat", "bob@example.com");
    assert_eq!(store.put(&bob, &v1("deleted", &["a"]).into()).unwrap().outcome, Outcome::StillDeleted);
    let mut stale = v1("renamed", &[]);
    (stale.header.title, stale.header.title_source) = ("First".into(), Some(TitleSource::User));
    assert_eq!(store.put(&bob, &stale.into()).unwrap().outcome, Outcome::Unchanged);
    assert!(store.apply_report(&bob, "told", r#"{"id":"tab.1"}"#).unwrap().contains("unchanged"));
    assert_eq!(
        store.import(&[crate::history::history(site, [v1("new", &["a"])])], &plainly()).unwrap().added,
        1
    );
    assert_eq!(ids(store, &ada()), ["new", "c_tides", "c_knots"]);
    store
        .export(site.path("bob"), None, &turntree::TransferOptions { selection: (&bob).into(), ..plainly() })
        .map(drop)
        .unwrap();
    assert_eq!(store.import(&[site.path("bob")], &plainly()).unwrap().unchanged, 4);

    store.append(&bob, "long", &exchange("later")).unwrap();
    assert_eq!(store.delete_partition(&bob).unwrap(), 4);
    assert_sound(store);
}
