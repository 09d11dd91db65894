//! Older copies, overlapping requests and deletions: no write is undone, and nothing deleted comes back.

use serde_json::json;
use turntree::{
    AnyRecord, Error, Json, Message, NewExchange, Outcome, Prune, Record, RecordV1, Status, Store, Timestamp,
    TitleSource,
};

use crate::support::*;

/// Runs a test with copies that know what they were read from, and with copies that went through JSON.
pub fn with_both_copies(test: impl Fn(&Store, &dyn Fn() -> Record)) {
    on_both(|site| test(&site.open(), &|| get(&site.open(), "c")));
    on_both(|site| test(&site.open(), &|| Record::from_json(&get(&site.open(), "c").to_json()).unwrap()));
}

fn asked(text: &str) -> NewExchange {
    NewExchange { messages: Vec::new(), turns: None, ..exchange(text) }
}

fn answer(store: &Store, node: &str, context: &[&str]) {
    store.add_message(&ada(), "c", node, &Message::assistant(format!("re: {node}"))).unwrap();
    store.capture_turns(&ada(), "c", node, &turns(context), None).unwrap();
    store.finish(&ada(), "c", node, Status::Ok, None).unwrap();
}

#[track_caller]
pub fn assert_absent(store: &Store, word: &str) {
    let all: String =
        contents(store).unwrap().iter().map(|(_, record)| record.to_json().to_string()).collect();
    assert!(!all.contains(word), "{all}");
}

#[test]
fn a_tab_that_saw_a_reply_pending_keeps_it_and_has_it_in_its_context() {
    with_both_copies(|store, read| {
        put(store, &v2("c", &["first"]));
        store.append(&ada(), "c", &asked("a")).unwrap();
        let mut tab = read();
        answer(store, "a", &["first", "a"]);
        tab.append(&under("a", exchange("b"))).unwrap();
        assert_eq!(put(store, &tab).outcome, Outcome::Merged);
        tab.append(&exchange("c")).unwrap();
        put(store, &tab);
        assert_eq!(texts(&store.transcript(&ada(), "c").unwrap())[2..6], ["a", "re: a", "b", "re: b"]);
        assert_eq!(store.turns(&ada(), "c", None).unwrap(), turns(&["first", "a", "b", "c"]));
    });
}

#[test]
fn an_older_copy_undoes_no_redaction_capture_rename_or_update() {
    with_both_copies(|store, read| {
        store.create(&ada(), "c", "Tides").unwrap();
        let (messages, values) = (vec![Message::assistant("hunter2")], Some(json(json!({"v": 1}))));
        store.append(&ada(), "c", &NewExchange { messages, values, ..exchange("a") }).unwrap();
        store.rename(&ada(), "c", "First").unwrap();
        store.update(&ada(), "c", &json(json!({"pinned": true}))).unwrap();
        let mut tab = read();
        store.replace_message(&ada(), "c", "a", &Message::assistant("[redacted]")).unwrap();
        store.capture_values(&ada(), "c", "a", &json(json!({"v": 2}))).unwrap();
        store.rename(&ada(), "c", "Second").unwrap();
        store.update(&ada(), "c", &json(json!({"pinned": null}))).unwrap();
        assert_eq!(put(store, &tab).outcome, Outcome::Unchanged);
        tab.append(&exchange("b")).unwrap();
        assert_eq!(put(store, &tab).added, 1);

        assert_absent(store, "hunter2");
        let entry = store.entry(&ada(), "c").unwrap().unwrap();
        assert_eq!((entry.title.escaped(), entry.metadata.as_str()), ("Second", "{}"));
        assert_eq!(store.state(&ada(), "c", Some("a")).unwrap().values.as_str(), r#"{"v":2}"#);
    });
}

#[test]
fn a_save_may_give_a_conversation_its_first_metadata() {
    with_both_copies(|store, read| {
        put(store, &v2("c", &["a"]));
        let mut tab = read();
        for (metadata, outcome) in
            [(json!({}), Outcome::Unchanged), (json!({"pinned": true}), Outcome::Updated)]
        {
            tab.header.extra = vec![("turntree:metadata".into(), json(metadata.clone()))];
            assert_eq!(put(store, &tab).outcome, outcome);
            assert_eq!(store.entry(&ada(), "c").unwrap().unwrap().metadata, json(metadata));
        }
    });
}

#[test]
fn a_v1_tab_changes_only_the_fields_that_it_changed() {
    for has_base in [true, false] {
        on_both(|site| {
            let (store, mut record) = (site.open(), v1("c", &["a"]));
            record.header.values = Some(json(json!({"port": "Brest", "tide": "low", "old": 1})));
            put(&store, &record);
            let read = || match store.get_as_stored(&ada(), "c").unwrap().unwrap() {
                AnyRecord::V1(own) if has_base => own,
                any => RecordV1::from_json(&any.to_json()).unwrap(),
            };
            let mut stale = read();
            record.header.values = Some(json(json!({"port": "Cork", "tide": "low", "new": 2})));
            record.header.client_info = json(json!({"model": "large"}));
            record.header.extra.push(("theirs".into(), 1.into()));
            put(&store, &record);

            stale.header.bookmark_state_id = Some("mark".into());
            assert_eq!(put(&store, &stale).outcome, Outcome::Merged);
            record.header.bookmark_state_id = Some("mark".into());
            assert_eq!(read().header, record.header);

            stale.header.values = Some(json(json!({"port": "Brest", "tide": "high", "old": 1})));
            stale.header.extra.push(("mine".into(), 2.into()));
            put(&store, &stale);
            assert_eq!(put(&store, &stale).outcome, Outcome::Unchanged);
            record.header.values = Some(json(json!({"port": "Cork", "tide": "high", "new": 2})));
            record.header.extra.push(("mine".into(), 2.into()));
            assert_eq!(read().header, record.header);
        });
    }
}

#[test]
fn one_writer_may_go_back_to_an_earlier_value() {
    on_both(|site| {
        let (store, mut record) = (site.open(), v2("c", &["a"]));
        for version in ["1", "2", "1", "2"] {
            (record.header.title, record.header.title_source) = (version.into(), Some(TitleSource::User));
            record.replace_message("a", Message::assistant(version)).unwrap();
            record.capture_values("a", &json(json!({"v": version}))).unwrap();
            put(&store, &record);
            assert_eq!(get(&store, "c"), record);
        }
    });
}

#[test]
fn two_replies_under_one_id_become_two_branches() {
    with_both_copies(|store, read| {
        put(store, &v2("c", &["first"]));
        let tabs = [("left", read()), ("right", read())].map(|(reply, mut tab)| {
            let new = NewExchange {
                messages: vec![Message::assistant(reply)],
                turns: Some(turns(&[reply])),
                ..exchange("x")
            };
            tab.append(&new).map(|_| (reply, tab)).unwrap()
        });
        for (reply, tab) in &tabs {
            put(store, tab);
            assert_eq!(texts(&store.transcript(&ada(), "c").unwrap())[2..], ["x", reply]);
            assert_eq!(store.turns(&ada(), "c", None).unwrap(), turns(&["first", reply]));
        }
        assert_eq!(put(store, &tabs[1].1).outcome, Outcome::Unchanged);
        assert_eq!(store.siblings(&ada(), "c", "x").unwrap().len(), 2);
    });
}

#[test]
fn a_clash_that_cannot_be_a_branch_is_reported_once() {
    on_both(|site| {
        let store = site.open();
        put(&store, &v2("c", &["a"]));
        let mut tab = get(&store, "c");
        store.rename(&ada(), "c", "Theirs").unwrap();
        (tab.header.title, tab.header.title_source) = ("Mine".into(), Some(TitleSource::User));
        tab.append(&exchange("b")).unwrap();
        assert!(matches!(store.put(&ada(), &tab.clone().into()), Err(Error::Conflict { .. })));
        assert_eq!(get(&store, "c").nodes().len(), 2);
        assert_eq!((put(&store, &tab).added, get(&store, "c").header.title), (1, "Theirs".into()));
        tab.header.title = "Mine after all".into();
        put(&store, &tab);
        assert_eq!(get(&store, "c").header.title, "Mine after all");
    });
}

#[test]
fn an_append_that_reuses_an_id_with_other_state_is_a_conflict() {
    on_both(|site| {
        let (store, first) =
            (site.open(), NewExchange { values: Some(json(json!({"v": 1}))), ..exchange("x") });
        store.create(&ada(), "c", "Tides").unwrap();
        (0..2).for_each(|_| assert_eq!(store.append(&ada(), "c", &first).unwrap(), "x"));
        for other in [
            NewExchange { turns: Some(turns(&["other"])), ..first.clone() },
            NewExchange { values: Some(json(json!({"v": 2}))), ..first.clone() },
            NewExchange { system_prompt: Some("Be brief.".into()), ..first.clone() },
        ] {
            assert!(matches!(store.append(&ada(), "c", &other), Err(Error::Conflict { .. })), "{other:?}");
        }
    });
}

#[test]
fn overlapping_requests_become_two_branches() {
    on_both(|site| {
        let store = site.open();
        store.create(&ada(), "c", "Tides").unwrap();
        let nodes = ["a", "b"].map(|text| store.append(&ada(), "c", &asked(text)).unwrap());
        nodes.iter().for_each(|node| answer(&store, node, &[node]));
        assert_eq!(store.siblings(&ada(), "c", "a").unwrap(), nodes);
        assert_eq!(texts(&store.transcript(&ada(), "c").unwrap()), ["b", "re: b"]);
        assert_eq!(store.turns(&ada(), "c", None).unwrap(), turns(&["b"]));
    });
}

#[test]
fn a_captured_turn_keeps_its_own_order_of_keys() {
    on_both(|site| {
        let store = site.open();
        put(&store, &v2("c", &["a", "b"]));
        for (node, list) in [("a", r#"[{"x":1,"y":2}]"#), ("b", r#"[{"y":2,"x":1},{"z":3}]"#)] {
            store.capture_turns(&ada(), "c", node, &list.parse().unwrap(), None).unwrap();
            assert_eq!(store.turns(&ada(), "c", Some(node)).unwrap().as_str(), list);
        }
    });
}

#[test]
fn every_write_is_a_use_and_a_transfer_is_none() {
    on_both(|site| {
        let (store, lines) = (site.open(), site.path("old.jsonl"));
        let old = |id| {
            let mut record = v2(id, &["a"]);
            record.header.updated_at = "2020-01-01T00:00:00Z".parse().unwrap();
            format!(
                "{}\n",
                json(json!({"chat_id": "chat", "scope": "ada@example.com", "record": record.to_json()}))
            )
        };
        std::fs::write(&lines, ["idle", "renamed", "captured", "updated"].map(old).concat()).unwrap();
        assert_eq!(store.import(&[&lines], &plainly()).unwrap().added, 4);
        store.rename(&ada(), "renamed", "Keep").unwrap();
        store.capture_values(&ada(), "captured", "a", &json(json!({"v": 1}))).unwrap();
        store.update(&ada(), "updated", &json(json!({"pinned": true}))).unwrap();

        let (copied, imported) = (Site::file(), Site::file());
        assert_eq!(store.copy(&copied.open(), &plainly()).unwrap().added, 4);
        assert_eq!(store.export(site.path("new.jsonl"), None, &plainly()).unwrap().added, 4);
        assert_eq!(imported.open().import(&[site.path("new.jsonl")], &plainly()).unwrap().added, 4);
        let unused_since = Timestamp::from_micros(Timestamp::now().micros() - 86_400_000_000).ok();
        for store in [store, copied.open(), imported.open()] {
            let pruned =
                store.prune(&Prune { unused_since: unused_since.clone(), ..Prune::default() }).unwrap();
            assert_eq!(pruned.iter().map(|(_, entry)| entry.id.as_str()).collect::<Vec<_>>(), ["idle"]);
        }
    });
}

#[test]
fn an_erased_user_who_types_in_an_open_tab_leaves_only_the_new_exchanges() {
    with_both_copies(|store, read| {
        let mut record = v2("c", &["secret"]);
        record.header.title = "secret title".into();
        record.capture_values("secret", &json(json!({"name": "secret name"}))).unwrap();
        put(store, &record);
        let mut tab = read();
        assert_eq!(store.delete_partition(&ada()).unwrap(), 1);
        assert_eq!(put(store, &tab).outcome, Outcome::StillDeleted);

        tab.append(&exchange("thanks")).unwrap();
        let window = Json::array(turns(&["secret", "thanks"]).elements().skip(1));
        tab.capture_turns("thanks", &window, None).unwrap();
        tab.capture_values("thanks", &json(json!({"name": "secret name", "count": 2}))).unwrap();
        assert_eq!(put(store, &tab).outcome, Outcome::Restored);
        tab.append(&exchange("bye")).unwrap();
        assert_eq!(put(store, &tab).added, 1);
        assert_absent(store, "secret");
        assert_eq!(
            texts(&store.transcript(&ada(), "c").unwrap()),
            ["thanks", "re: thanks", "bye", "re: bye"]
        );
        let state = store.state(&ada(), "c", None).unwrap();
        assert_eq!((state.turns, state.values.as_str()), (turns(&["thanks", "bye"]), r#"{"count":2}"#));
    });
}

#[test]
fn a_conversation_that_a_tab_restored_takes_any_title_but_the_deleted_one() {
    with_both_copies(|store, read| {
        store.create(&ada(), "c", "secret title").unwrap();
        let mut tab = read();
        assert!(store.delete(&ada(), "c").unwrap());
        tab.append(&exchange("a")).unwrap();
        put(store, &tab);
        put(store, &<Record>::from_json(&tab.to_json()).unwrap());
        assert_absent(store, "secret");

        let mut fresh = read();
        (fresh.header.title, fresh.header.title_source) = ("Tides".into(), Some(TitleSource::Llm));
        put(store, &fresh);
        assert_eq!(get(store, "c").header.title, "Tides");
    });
}

#[test]
fn a_v1_tab_goes_on_after_a_deletion_with_only_what_it_adds() {
    on_both(|site| {
        let (store, mut tab) = (site.open(), v1("c", &["secret", "more secret"]));
        (tab.header.title, tab.header.values) =
            ("secret title".into(), Some(json(json!({"name": "secret"}))));
        put(&store, &tab);
        assert!(store.delete(&ada(), "c").unwrap());
        for (count, text) in [(1, "thanks"), (2, "bye")] {
            say(&mut tab, text);
            put(&store, &tab);
            assert_absent(&store, "secret");
            assert_eq!(store.turns(&ada(), "c", None).unwrap(), turns(&["thanks", "bye"][..count]));
        }
        assert_eq!(put(&store, &tab).outcome, Outcome::Unchanged);
    });
}

#[test]
fn a_reply_that_ends_after_the_deletion_is_kept_without_its_question() {
    on_both(|site| {
        let (store, mut tab) = (site.open(), v2("c", &["secret"]));
        tab.append(&NewExchange { id: Some("x".into()), ..asked("secret question") }).unwrap();
        put(&store, &tab);
        assert!(store.delete(&ada(), "c").unwrap());
        tab.add_message("x", Message::assistant("Late.")).unwrap();
        let context = turns(&["secret"])
            .elements()
            .chain([turn("user", "secret question"), turn("assistant", "Late.")].map(json))
            .collect::<Vec<_>>();
        tab.capture_turns("x", &Json::array(context), None).unwrap();
        put(&store, &tab);
        tab.append(&exchange("next")).unwrap();
        put(&store, &tab);
        assert_absent(&store, "secret");
        assert_eq!(texts(&store.transcript(&ada(), "c").unwrap()), ["Late.", "next", "re: next"]);
    });
}

#[test]
fn a_new_conversation_with_the_same_id_gets_nothing_of_the_old() {
    with_both_copies(|store, read| {
        let site = Site::file();
        store.create(&ada(), "c", "secret title").unwrap();
        store.append(&ada(), "c", &exchange("secret")).unwrap();
        assert_eq!(store.export(site.path("old.jsonl"), None, &plainly()).unwrap().added, 1);
        let (mut tab, old) = (read(), store.entry(&ada(), "c").unwrap().unwrap());
        assert!(store.delete(&ada(), "c").unwrap());
        store.create(&ada(), "c", "Fresh").unwrap();
        store.append(&ada(), "c", &exchange("fresh")).unwrap();
        let new = store.entry(&ada(), "c").unwrap().unwrap();
        assert!(new.generation > old.generation && new.revision > old.revision);

        assert_eq!(put(store, &tab).outcome, Outcome::StillDeleted);
        assert_eq!(store.import(&[site.path("old.jsonl")], &plainly()).unwrap().skipped, 1);
        tab.append(&exchange("later")).unwrap();
        assert_eq!(put(store, &tab).added, 1);
        assert_absent(store, "secret");
        assert_eq!(store.siblings(&ada(), "c", "later").unwrap(), ["fresh", "later"]);

        assert_eq!(store.import(&[site.path("old.jsonl")], &forced()).unwrap().updated, 1);
        assert_eq!(store.search(&ada(), "\"re: secret\"", None).unwrap().len(), 1);
    });
}

#[test]
fn a_deleted_branch_stays_deleted() {
    for by_replacing in [false, true] {
        with_both_copies(|store, read| {
            let mut record = v2("c", &["a"]);
            record.append(&exchange("kept")).unwrap();
            let without = AnyRecord::from(record.clone());
            record.append(&under("a", exchange("secret"))).unwrap();
            put(store, &record);
            let mut tab = read();
            match by_replacing {
                true => store.replace(&ada(), &without).unwrap(),
                false => store.delete_branch(&ada(), "c", "secret").unwrap(),
            }
            assert_eq!(store.turns(&ada(), "c", None).unwrap(), turns(&["a", "kept"]));
            put(store, &tab);
            tab.append(&exchange("later")).unwrap();
            assert_eq!(put(store, &tab).added, 1);
            assert_absent(store, "secret");
            assert_eq!(store.turns(&ada(), "c", None).unwrap(), turns(&["a", "later"]));
        });
    }
}

#[test]
fn a_branch_is_deleted_from_a_v1_conversation_with_its_question() {
    on_both(|site| {
        let (store, tab) = (site.open(), v1("c", &["a", "secret"]));
        put(&store, &tab);
        store.delete_branch(&ada(), "c", "n_0004").unwrap();
        assert_eq!(store.get_as_stored(&ada(), "c").unwrap().unwrap().node_count(), 2);
        put(&store, &tab);
        put(&store, &tab.upgrade().record);
        assert_absent(&store, "secret");
    });
}
