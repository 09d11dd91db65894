//! Importing files, and reading a history directory in place.

use std::fs;
use std::ops::ControlFlow;
use std::path::PathBuf;

use serde_json::json;
use turntree::{AnyRecord, Error, NoteKind, Outcome, Partition, Selection, Transfer, TransferOptions};

use crate::support::*;

/// Writes these records as a history directory of ada's.
pub fn history(site: &Site, records: impl IntoIterator<Item = impl Into<AnyRecord>>) -> PathBuf {
    let scratch = Site::file();
    let store = scratch.open();
    records.into_iter().for_each(|record| _ = store.put(&ada(), &record.into()).unwrap());
    assert_eq!(store.export(site.path("history"), None, &forced()).unwrap().failed, 0);
    site.path("history")
}

fn rewrite(history: &std::path::Path, file: &str, change: impl FnOnce(Vec<u8>) -> Vec<u8>) {
    let (path, bytes) = files(history).into_iter().find(|(path, _)| path.ends_with(file)).unwrap();
    fs::write(path, change(bytes)).unwrap();
}

fn edit(history: &std::path::Path, file: &str, old: &str, new: &str) {
    rewrite(history, file, |bytes| {
        let text = String::from_utf8(bytes).unwrap();
        assert!(text.contains(old), "{text}");
        text.replace(old, new).into()
    });
}

fn reasons(tally: &Transfer, kind: NoteKind) -> String {
    tally.notes.iter().filter(|note| note.kind == kind).map(|note| format!("{}\n", note.reason)).collect()
}

#[test]
fn only_the_owner_finds_history_that_was_imported_without_names() {
    on_both(|site| {
        let (store, source) = (site.open(), history(site, [v1("c", &["a"])]));
        let before = files(&source);
        assert_eq!(store.import(&[&source], &plainly()).unwrap().added, 1);
        let [unnamed] = &store.partitions(&Selection::default()).unwrap()[..] else { panic!() };
        assert!(!unnamed.is_named());
        for scope in ["ada_example_com", "ada@example,com", unnamed.scope().escaped()] {
            for chat in ["chat", unnamed.chat_id().escaped()] {
                assert!(ids(&store, &Partition::new(chat, scope)).is_empty());
            }
        }
        assert_eq!(ids(&store, &ada()), ["c"]);
        assert_eq!(store.partitions(&Selection::default()).unwrap(), [ada()]);

        history(site, [v1("later", &["b"])]);
        let tally = store.import(&[&source], &plainly()).unwrap();
        assert_eq!((tally.added, tally.unchanged, ids(&store, &ada()).len()), (1, 1, 2));
        assert!(
            before
                .iter()
                .filter(|(path, _)| !path.ends_with(".turntree-export"))
                .all(|file| files(&source).contains(file))
        );
    });
}

#[test]
fn an_import_never_undoes_newer_work() {
    on_both(|site| {
        let (store, source) =
            (site.open(), history(site, ["grown", "deleted", "converted"].map(|id| v1(id, &["a"]))));
        assert_eq!(store.import(&[&source], &plainly()).unwrap().added, 3);
        put(&store, &v1("grown", &["a", "b"]));
        store.rename(&ada(), "grown", "Renamed").unwrap();
        store.delete(&ada(), "deleted").unwrap();
        store.append(&ada(), "converted", &exchange("b")).unwrap();
        let before = contents(&store).unwrap();
        let tally = store.import(&[&source], &plainly()).unwrap();
        assert_eq!((tally.unchanged, tally.skipped, tally.failed), (1, 2, 0));
        assert_eq!(contents(&store).unwrap(), before);
        assert_eq!(store.import(&[&source], &forced()).unwrap().added, 1);
        assert_eq!(store.turns(&ada(), "converted", None).unwrap(), turns(&["a", "b"]));
    });
}

#[test]
fn an_interrupted_import_can_be_repeated() {
    let site = Site::file();
    let (store, source) = (site.open(), history(&site, (0..30).map(|n| v1(&format!("c{n}"), &["a"]))));
    let stop = |done, total| {
        if (done, total) == (10, Some(30)) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    assert!(matches!(
        store.import(&[&source], &TransferOptions { progress: Some(&stop), ..plainly() }),
        Err(Error::Interrupted)
    ));
    assert_eq!(store.import(&[&source], &plainly()).unwrap().failed, 0);
    assert_eq!(ids(&store, &ada()).len(), 30);
}

#[test]
fn line_separators_and_torn_and_fused_lines_lose_no_whole_entry() {
    let site = Site::file();
    let record = v1("c", &["a\u{2028}\u{2029}\u{85}", "b", "c"]);
    let source = history(&site, [record.clone()]);
    for file in ["turns.jsonl", "ui.jsonl"] {
        edit(&source, file, r"\u2028\u2029\u0085", "\u{2028}\u{2029}\u{85}");
    }
    edit(
        &source,
        "turns.jsonl",
        r#"{"seq":2,"#,
        r#"{"seq": 9, "data": {"x": {"seq": 1, "data": {}}, "y": "to{"seq": 2,"#,
    );
    edit(&source, "turns.jsonl", "\n{\"seq\":5,", "{\"seq\":5,");
    rewrite(&source, "ui.jsonl", |bytes| {
        [&bytes, &b"{\"node_id\": \"n_0099\", \"data\": []}\n{\"node_id\": \"\xe7\xa0"[..]].concat()
    });
    let tally = site.open().import(&[&source], &plainly()).unwrap();
    assert_eq!(site.open().get_as_stored(&ada(), "c").unwrap(), Some(record.into()));
    assert_eq!(
        reasons(&tally, NoteKind::Repaired),
        "turns.jsonl, line 3 and 1 more: recovered the whole entries after a torn one\n\
         ui.jsonl, line 8: skipped what is torn or is no entry\n\
         ui.jsonl: left out 1 entry that no node refers to\n"
    );
}

#[test]
fn files_with_a_byte_order_mark_and_crlf_read_like_clean_ones() {
    let site = Site::file();
    let (record, source) = (v1("c", &["a"]), history(&site, [v1("c", &["a"])]));
    for file in ["record.json", "turns.jsonl", "ui.jsonl"] {
        rewrite(&source, file, |bytes| {
            format!("\u{feff}{}\r\n", String::from_utf8(bytes).unwrap().replace('\n', "\r\n")).into()
        });
    }
    assert_eq!(site.open().import(&[&source], &plainly()).unwrap().notes, []);
    assert_eq!(site.open().get_as_stored(&ada(), "c").unwrap(), Some(record.into()));
}

#[test]
fn dangling_links_are_repaired_and_a_cycle_stops_no_other() {
    let site = Site::file();
    let source = history(&site, ["leaf", "parent", "cycle"].map(|id| v1(id, &["a", "b"])));
    edit(&source, "leaf/record.json", r#""current_leaf":"n_0004""#, r#""current_leaf":"n_0009""#);
    edit(&source, "leaf/record.json", r#""values":{}"#, r#""values":{"x":NaN}"#);
    edit(&source, "parent/record.json", r#""parent":"n_0002""#, r#""parent":"gone""#);
    edit(&source, "cycle/record.json", r#""parent":null"#, r#""parent":"n_0004""#);
    let store = site.open();
    let tally = store.import(&[&source], &plainly()).unwrap();
    assert_eq!((tally.added, tally.repaired, tally.failed), (2, 2, 1));
    assert!(reasons(&tally, NoteKind::Failed).contains("cycle"));
    for id in ["leaf", "parent"] {
        assert_eq!(store.turns(&ada(), id, None).unwrap(), turns(&["a", "b"]));
    }
    assert_eq!(value(&store.state(&ada(), "leaf", None).unwrap().values), json!({"x": null}));
}

#[test]
fn records_are_read_from_json_and_json_lines() {
    let (first, second) = (v1("first", &["a"]).to_json(), v2("second", &["b"]).to_json());
    let pretty = |value| serde_json::to_string_pretty(&value).unwrap();
    let texts = [
        (format!("\u{feff}{}\r\n", pretty(value(&first))), 1, 0),
        (format!("[{first},\n{second}]"), 2, 0),
        (format!("[\n{first}\n]"), 1, 0),
        (format!("\u{feff}\n{first}\r\n\r\n{second}"), 2, 0),
        (format!("{{\"torn\n{first}\n7\n{second}\n"), 2, 2),
        (pretty(json!({"chat_id": "chat", "scope": "ada@example.com", "record": value(&second)})), 1, 0),
        ("not JSON\nat all".to_owned(), 0, 1),
        (String::new(), 0, 0),
    ];
    for (text, added, failed) in texts {
        let site = Site::file();
        fs::write(site.path("records"), &text).unwrap();
        let tally = site
            .open()
            .import(&[site.path("records")], &TransferOptions { selection: (&ada()).into(), ..plainly() })
            .unwrap();
        assert_eq!(
            (tally.added, tally.failed, ids(&site.open(), &ada()).len() as u64),
            (added, failed, added),
            "{text}"
        );
    }
}

#[test]
fn naming_a_partition_never_moves_another_owners_history_into_it() {
    let site = Site::file();
    let source = history(&site, [v1("c", &["a"])]);
    let options = TransferOptions { selection: (&Partition::new("chat", "eve")).into(), ..plainly() };
    assert_eq!(site.open().import(&[&source], &options).unwrap(), Transfer::default());
}

#[test]
fn a_legacy_directory_is_read_at_once_and_moves_in_when_saved() {
    on_both(|site| {
        let source = history(site, ["kept", "deleted", "appended"].map(|id| v1(id, &["a"])));
        let (before, store) = (files(&source), site.open_beside(&source));
        assert_eq!(ids(&store, &ada()), ["kept", "deleted", "appended"]);
        assert_eq!(store.turns(&ada(), "kept", None).unwrap(), turns(&["a"]));
        assert_eq!(store.get(&ada(), "../kept").unwrap(), None);
        assert_eq!(store.stats().unwrap().total.conversations, 0);

        put(&store, &v1("kept", &["a", "b"]));
        store.append(&ada(), "appended", &exchange("b")).unwrap();
        assert!(store.delete(&ada(), "deleted").unwrap());
        assert_eq!(put(&store, &v1("deleted", &["a"])).outcome, Outcome::StillDeleted);
        for store in [site.open_beside(&source), site.open()] {
            assert_eq!(ids(&store, &ada()), ["kept", "appended"]);
            assert_eq!(store.get(&ada(), "deleted").unwrap(), None);
            assert_eq!(store.turns(&ada(), "appended", None).unwrap(), turns(&["a", "b"]));
        }
        assert_eq!(files(&source), before);

        history(site, [v2("new", &["a"])]);
        assert_eq!(ids(&store, &ada()).len(), 3);
    });
}
