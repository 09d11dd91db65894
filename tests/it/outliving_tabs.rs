//! A tab that goes on after its conversation was deleted: its changes are stored, and nothing that it had before.

use serde_json::{Value, json};
use turntree::{Error, Outcome, Record, Store, TitleSource};

use crate::lost_writes::assert_absent;
use crate::support::*;

/// Runs a test with saves of the tab itself, and with saves that each go through JSON.
fn with_both_saves(test: impl Fn(&Store, &dyn Fn(&Record) -> Outcome)) {
    on_both(|site| test(&site.open(), &|tab| put(&site.open(), tab).outcome));
    on_both(|site| test(&site.open(), &|tab| put(&site.open(), &parsed(tab)).outcome));
}

fn parsed(tab: &Record) -> Record {
    Record::from_json(&tab.to_json()).unwrap()
}

fn set_metadata(tab: &mut Record, metadata: Value) {
    tab.header.extra = vec![("turntree:metadata".into(), json(metadata))];
}

fn metadata(store: &Store) -> Value {
    value(&store.entry(&ada(), "c").unwrap().unwrap().metadata)
}

/// Saves the record, and gives a tab that read it before it was deleted and has added an exchange since.
fn outliving(store: &Store, record: &Record) -> Record {
    put(store, record);
    let mut tab = get(store, "c");
    assert!(store.delete(&ada(), "c").unwrap());
    tab.append(&exchange("later")).unwrap();
    tab
}

fn with_metadata() -> Record {
    let mut record = v2("c", &["a"]);
    set_metadata(&mut record, json!({"a": "secret"}));
    record
}

#[test]
fn a_capture_leaves_the_stored_state_of_the_nodes_below() {
    on_both(|site| {
        let store = site.open();
        let mut record = v2("c", &[]);
        record.capture_system_prompt("n_0000", &"secret".into()).unwrap();
        record.capture_values("n_0000", &json(json!({"name": "secret"}))).unwrap();
        let mut tab = outliving(&store, &record);
        tab.append(&exchange("last")).unwrap();
        store.create(&ada(), "c", "Fresh").unwrap();
        store.capture_system_prompt(&ada(), "c", "n_0000", &"fresh".into()).unwrap();
        store.capture_values(&ada(), "c", "n_0000", &json(json!({"name": "fresh"}))).unwrap();
        put(&store, &tab);

        tab.capture_system_prompt("later", &"own".into()).unwrap();
        tab.capture_values("later", &json(json!({"name": "own"}))).unwrap();
        put(&store, &tab);
        assert_eq!(put(&store, &tab).outcome, Outcome::Unchanged);
        for (node, word) in [("later", "own"), ("last", "fresh")] {
            let state = store.state(&ada(), "c", Some(node)).unwrap();
            assert_eq!(
                (state.system_prompt, value(&state.values)),
                (Some(word.into()), json!({"name": word}))
            );
        }
        assert_absent(&store, "secret");
    });
}

#[test]
fn so_does_a_capture_on_the_deleted_root() {
    on_both(|site| {
        let (store, fresh) = (site.open(), json(json!({"name": "fresh"})));
        let mut tab = outliving(&store, &v2("c", &[]));
        store.create(&ada(), "c", "Fresh").unwrap();
        store.capture_values(&ada(), "c", "n_0000", &fresh).unwrap();
        put(&store, &tab);
        tab.capture_values("n_0000", &json(json!({"name": "own"}))).unwrap();
        put(&store, &tab);
        assert_eq!(store.state(&ada(), "c", Some("later")).unwrap().values, fresh);
    });
}

#[test]
fn a_new_title_brings_back_nothing_of_a_conversation_that_had_no_exchange() {
    for (title, has_state) in [("secret title", true), ("later", true), ("secret title", false)] {
        for source in [TitleSource::User, TitleSource::Llm] {
            with_both_saves(|store, save| {
                let mut record = v2("c", &[]);
                (record.header.title, record.header.client_info) =
                    (title.into(), json(json!({"x": "secret"})));
                if has_state {
                    record.capture_system_prompt("n_0000", &"secret prompt".into()).unwrap();
                    record.capture_values("n_0000", &json(json!({"v": "secret"}))).unwrap();
                    set_metadata(&mut record, json!({"a": "secret"}));
                }
                let mut tab = outliving(store, &record);
                assert_eq!([save(&tab), save(&tab)], [Outcome::Restored, Outcome::Unchanged]);
                (tab.header.title, tab.header.title_source) = ("Tides".into(), Some(source));
                for _ in 0..2 {
                    save(&tab);
                    assert_absent(store, "secret");
                }
                assert!(source != TitleSource::User || get(store, "c").header.title == "Tides");
            });
        }
    }
}

#[test]
fn nor_does_it_in_a_tab_that_has_dropped_its_old_exchanges() {
    with_both_saves(|store, save| {
        let mut record = v2("c", &[]);
        record.capture_system_prompt("n_0000", &"secret prompt".into()).unwrap();
        let mut tab = parsed(&record);
        record.append(&exchange("a")).unwrap();
        outliving(store, &record);
        tab.append(&exchange("later")).unwrap();
        save(&tab);
        (tab.header.title, tab.header.title_source) = ("Mine".into(), Some(TitleSource::User));
        save(&tab);
        assert_absent(store, "secret");
        assert_eq!(get(store, "c").header.title, "Mine");
    });
}

#[test]
fn whoever_reads_the_restored_conversation_may_give_it_what_it_once_had() {
    on_both(|site| {
        let (store, mut record) = (site.open(), with_metadata());
        record.capture_system_prompt("n_0000", &"Be brief.".into()).unwrap();
        put(&store, &outliving(&store, &record));
        let mut fresh = get(&store, "c");
        set_metadata(&mut fresh, json!({"a": "secret"}));
        assert!(matches!(store.put(&ada(), &parsed(&fresh).into()), Err(Error::Conflict { .. })));
        fresh.capture_system_prompt("n_0000", &"Be brief.".into()).unwrap();
        put(&store, &fresh);
        assert_eq!(get(&store, "c"), fresh);
    });
}

#[test]
fn only_the_metadata_that_the_tab_changes_is_stored_and_so_is_its_rename() {
    with_both_saves(|store, save| {
        let mut tab = outliving(store, &with_metadata());
        save(&tab);
        for pinned in [1, 2] {
            set_metadata(&mut tab, json!({"a": "secret", "pinned": pinned}));
            assert_eq!([save(&tab), save(&tab)], [Outcome::Merged, Outcome::Unchanged]);
            assert_eq!(metadata(store), json!({"pinned": pinned}));
        }
        store.update(&ada(), "c", &json(json!({"pinned": null}))).unwrap();
        (tab.header.title, tab.header.title_source) = ("Mine".into(), Some(TitleSource::User));
        save(&tab);
        assert_eq!((get(store, "c").header.title, metadata(store)), ("Mine".into(), json!({})));
    });
}

#[test]
fn a_base_from_before_the_deletion_shows_what_the_first_save_changes() {
    on_both(|site| {
        let store = site.open();
        let mut tab = outliving(&store, &with_metadata());
        set_metadata(&mut tab, json!({"a": "secret", "pinned": true}));
        (tab.header.title, tab.header.title_source) = ("Mine".into(), Some(TitleSource::User));
        assert_eq!(put(&store, &tab).outcome, Outcome::Restored);
        assert_eq!(
            (get(&store, "c").header.title, metadata(&store)),
            ("Mine".into(), json!({"pinned": true}))
        );
        set_metadata(&mut tab, json!({"a": "secret"}));
        put(&store, &tab);
        assert_eq!(metadata(&store), json!({}));
    });
}

#[test]
fn a_new_conversation_with_the_same_id_keeps_its_own_metadata() {
    on_both(|site| {
        let store = site.open();
        let mut tab = outliving(&store, &with_metadata());
        store.create(&ada(), "c", "Fresh").unwrap();
        store.update(&ada(), "c", &json(json!({"theirs": 1}))).unwrap();
        put(&store, &tab);
        set_metadata(&mut tab, json!({"a": "secret", "pinned": true}));
        put(&store, &tab);
        assert_eq!(metadata(&store), json!({"theirs": 1, "pinned": true}));
    });
}

#[test]
fn an_expected_revision_brings_back_nothing() {
    for has_base in [true, false] {
        on_both(|site| {
            let store = site.open();
            let mut tab = outliving(&store, &with_metadata());
            put(&store, &tab);
            set_metadata(&mut tab, json!({"a": "secret", "pinned": true}));
            let revision = store.entry(&ada(), "c").unwrap().unwrap().revision;
            let copy = if has_base { tab } else { parsed(&tab) };
            store.expecting(revision).put(&ada(), &copy.into()).unwrap();
            assert_eq!(metadata(&store), json!({"pinned": true}));
        });
    }
}
