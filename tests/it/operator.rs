//! Search, paging, retention, export, copy and backup.

use turntree::{Error, Partition, Prune, Schema, Selection, Store, TransferOptions};

use crate::history::history;
use crate::support::*;

fn bob() -> Partition {
    Partition::new("chat", "bob")
}

/// Imports a conversation that was begun and last used on this day of 2026's first month.
fn dated(store: &Store, partition: &Partition, id: &str, day: usize) {
    let mut record = v1(id, &["a"]);
    record.header.created_at = format!("2026-01-{day:02}T00:00:00Z").parse().unwrap();
    record.header.updated_at = record.header.created_at.clone();
    let (site, selection) = (Site::file(), partition.into());
    std::fs::write(site.path("old.json"), record.to_json().as_str()).unwrap();
    assert_eq!(
        store.import(&[site.path("old.json")], &TransferOptions { selection, ..plainly() }).unwrap().added,
        1
    );
}

#[test]
fn search_covers_titles_and_all_branches_in_any_case() {
    on_both(|site| {
        let (store, mut record) = (site.open(), v2("c", &["ΣΊΣΥΦΟΣ in the Straße", "50%_(x)"]));
        record.append(&under("n_0000", exchange("elsewhere"))).unwrap();
        put(&store, &record);
        put(&store, &v1("old", &[&format!("{} STRASSE {}", "İ".repeat(50), "z".repeat(50))]));
        store.put(&bob(), &v2("c", &["strasse"]).into()).unwrap();
        let found = |text| -> Vec<(String, Option<String>, String)> {
            let hits = store
                .search(&ada(), text, None)
                .unwrap()
                .into_iter()
                .filter(|hit| hit.role.as_ref().is_none_or(|role| role == "user"));
            let mut hits: Vec<_> =
                hits.map(|hit| (hit.id, hit.node.map(|node| node.to_string()), hit.snippet)).collect();
            hits.sort();
            hits
        };
        let long = format!("…{} STRASSE {}…", "İ".repeat(39), "z".repeat(39));
        let short =
            ("c".to_owned(), Some("ΣΊΣΥΦΟΣ in the Straß".to_owned()), "ΣΊΣΥΦΟΣ in the Straße".to_owned());
        assert_eq!(found("strasse"), [short.clone(), ("old".into(), Some("n_0002".into()), long)]);
        assert_eq!(found("σίσυφος"), [short]);
        assert_eq!(found("TIDES"), ["c", "old"].map(|id| (id.into(), None, "Tides".into())));
        assert_eq!(["%_(", ".*", "markdown"].map(|text| found(text).len()), [1, 0, 0]);
        assert_eq!(store.search(&ada(), "strasse", Some(3)).unwrap().len(), 3);
    });
}

#[test]
fn pages_do_not_shift_when_the_list_changes() {
    on_both(|site| {
        let store = site.open();
        (0..10).for_each(|n| dated(&store, &ada(), &format!("c{n}"), 1 + n / 4));
        let (mut seen, mut cursor) = (String::new(), None);
        while let page @ [.., last] = &store.list_page(&ada(), cursor.as_deref(), Some(3)).unwrap()[..] {
            seen.extend(page.iter().map(|entry| &entry.id[1..]));
            store.delete(&ada(), &last.id).unwrap();
            dated(&store, &ada(), &format!("new{seen}"), 20);
            cursor = Some(last.cursor());
        }
        assert_eq!(seen, "9876543210");
        assert!(store.list_page(&ada(), Some("c3"), None).is_err());
    });
}

#[test]
fn deleting_a_partition_reaches_imported_and_legacy_conversations() {
    on_both(|site| {
        let source = history(site, [v1("imported", &["a"])]);
        assert_eq!(site.open().import(&[&source], &plainly()).unwrap().added, 1);
        history(site, [v1("legacy", &["a"])]);
        let store = site.open_beside(&source);
        dated(&store, &bob(), "his", 1);
        assert_eq!(store.delete_partition(&ada()).unwrap(), 2);
        assert_eq!(store.partitions(&Selection::default()).unwrap(), [bob()]);
        assert_eq!(store.import(&[&source], &plainly()).unwrap().skipped, 2);

        // What was deleted stays so after a move.
        let other = Site::file();
        assert_eq!(store.copy(&other.open(), &plainly()).unwrap().added, 1);
        assert_eq!(other.open_beside(&source).partitions(&Selection::default()).unwrap(), [bob()]);
        assert_eq!(other.open().import(&[&source], &plainly()).unwrap().skipped, 2);
        assert_sound(&other.open());
    });
}

#[test]
fn prune_takes_the_least_recently_used() {
    on_both(|site| {
        let store = site.open();
        (1..=4).for_each(|day| dated(&store, &ada(), &format!("a{day}"), day));
        (5..=6).for_each(|day| dated(&store, &bob(), &format!("b{day}"), day));
        let size = store.list(&ada()).unwrap().iter().map(|entry| entry.size_bytes).max().unwrap() + 5;
        let pruned = |rule: Prune| {
            let mut ids: Vec<String> =
                store.prune(&rule).unwrap().into_iter().map(|(_, entry)| entry.id).collect();
            ids.sort();
            ids.concat()
        };
        let dry = || Prune { dry_run: true, ..Prune::default() };
        assert_eq!(pruned(dry()), "");
        assert_eq!(pruned(Prune { max_bytes: Some(3 * size), ..dry() }), "a1a2a3");
        assert_eq!(pruned(Prune { max_partition_bytes: Some(size), ..dry() }), "a1a2a3b5");
        assert_eq!(pruned(Prune { max_bytes: Some(0), selection: (&bob()).into(), ..dry() }), "b5b6");
        assert_eq!(pruned(Prune { unused_since: "2026-01-03".parse().ok(), ..Prune::default() }), "a1a2");
        assert_eq!(ids(&store, &ada()), ["a4", "a3"]);

        let plan = store.prune(&Prune { max_bytes: Some(0), ..dry() }).unwrap();
        store.append(&ada(), "a3", &exchange("just now")).unwrap();
        assert_eq!(store.delete_listed(&plan).unwrap().len(), 3);
        assert_eq!(ids(&store, &ada()), ["a3"]);
    });
}

#[test]
fn export_overwrites_only_its_own_work() {
    on_both(|site| {
        let (store, out) = (site.open(), site.path("out"));
        put(&store, &v1("c", &["a"]));
        put(&store, &v1("../escape", &["a"]));
        let export = |schema, options: &TransferOptions<'_>| {
            let tally = store.export(&out, schema, options).unwrap();
            [tally.added, tally.updated, tally.unchanged, tally.failed]
        };
        assert_eq!(export(None, &plainly()), [1, 0, 0, 1]);
        store.delete(&ada(), "../escape").unwrap();
        assert_eq!(export(None, &plainly()), [0, 0, 1, 0]);
        assert_eq!(export(Some(Schema::V2), &plainly()), [0, 1, 0, 0]);
        let [_, (record, _)] = &files(&out)[..] else { panic!("a v2 conversation is one file") };
        std::fs::write(record, "the app has saved since").unwrap();
        assert_eq!(export(None, &plainly()), [0, 0, 0, 1]);
        assert_eq!(std::fs::read(record).unwrap(), b"the app has saved since");
        assert_eq!(export(None, &forced()), [0, 1, 0, 0]);

        assert_eq!(store.export(site.path("a.jsonl"), None, &plainly()).unwrap().added, 1);
        assert!(matches!(store.export(site.path("a.jsonl"), None, &plainly()), Err(Error::Io { .. })));
    });
}

#[test]
fn a_directory_name_from_a_file_cannot_lead_an_export_elsewhere() {
    let site = Site::file();
    site.open().put(&Partition::unnamed("..", ".."), &v1("c", &["a"]).into()).unwrap();
    assert_eq!(site.open().export(site.path("deep/down/out"), None, &plainly()).unwrap().added, 1);
    assert_eq!(files(&site.path("deep/down/out")).len(), 4);
}

#[test]
fn copy_merges_there_and_back_with_originals() {
    on_both(|site| {
        let (file, store) = (Site::file(), site.open());
        let mut unversioned = value(&v1("converted", &["a"]).to_json());
        unversioned["nodes"]["n_0001"]["ui"][0]["version"].take();
        let original = turntree::RecordV1::from_json(&json(unversioned)).unwrap();
        put(&file.open(), &original);
        file.open().append(&ada(), "converted", &exchange("b")).unwrap();
        put(&file.open(), &v1("both", &["a", "here"]));
        put(&store, &v1("both", &["a", "there"]));

        let tally = file.open().copy(&store, &plainly()).unwrap();
        assert_eq!((tally.added, tally.updated), (1, 1));
        assert_eq!(store.original(&ada(), "converted").unwrap(), Some(original));
        assert_eq!(get(&store, "both").nodes().len(), 4);
        assert_eq!(file.open().copy(&store, &plainly()).unwrap().unchanged, 2);

        let back = Site::file();
        assert_eq!(store.copy(&back.open(), &plainly()).unwrap().added, 2);
        store.backup(back.path("backup")).unwrap();
        assert!(store.backup(back.path("backup")).is_err());
        for copy in [back.open(), options().open(back.path("backup")).unwrap()] {
            assert_eq!(contents(&copy).unwrap(), contents(&store).unwrap());
        }
        assert_eq!(store.copy(&file.open(), &plainly()).unwrap().failed, 0);
        assert_eq!(get(&file.open(), "both").nodes().len(), 4);
    });
}

#[test]
fn stats_say_what_deduplication_saves() {
    on_both(|site| {
        let (store, image) = (site.open(), Random(1).bytes(30_000));
        store.create(&ada(), "c", "Tides").unwrap();
        ["a", "b"].iter().for_each(|text| _ = store.append(&ada(), "c", &picture(text, &image)).unwrap());
        dated(&store, &bob(), "his", 1);
        let stats = store.stats().unwrap();
        assert_eq!(
            (stats.total.conversations, stats.total.v1_conversations, stats.total.exchanges),
            (2, 1, 3)
        );
        assert!((119_000..121_000).contains(&stats.total.deduplicated_bytes), "{stats:?}");
        assert!((30_000..33_000).contains(&stats.total.stored_bytes) && stats.total.json_bytes > 160_000);
        assert_eq!(
            stats.partitions.into_iter().map(|(partition, _)| partition).collect::<Vec<_>>(),
            [ada(), bob()]
        );
    });
}

#[test]
fn saves_follow_the_path_when_the_file_is_deleted_or_replaced() {
    let site = Site::file();
    let store = site.open();
    put(&store, &v1("backed up", &["a"]));
    store.backup(site.path("backup")).unwrap();
    let on_disk = || {
        std::fs::copy(&site.location, site.path("look")).unwrap();
        ids(&options().open(site.path("look")).unwrap(), &ada())
    };
    std::fs::remove_file(&site.location).unwrap();
    put(&store, &v1("after removal", &["a"]));
    assert_eq!(on_disk(), ["after removal"]);
    std::fs::rename(site.path("backup"), &site.location).unwrap();
    put(&store, &v1("later", &["a"]));
    assert_eq!(on_disk(), ["later", "backed up"]);
}

#[test]
fn a_rename_outlasts_a_copy_and_a_repeated_import() {
    let (site, other, mut record) = (Site::file(), Site::file(), v1("c", &["a"]));
    record.header.title_source = Some(turntree::TitleSource::User);
    let source = history(&site, [record]);
    site.open_beside(&source).rename(&ada(), "c", "Newer").unwrap();
    assert_eq!(site.open().copy(&other.open(), &plainly()).unwrap().added, 1);
    assert_eq!(other.open().import(&[&source], &plainly()).unwrap().unchanged, 1);
}
