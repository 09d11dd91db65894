//! Whole records: what comes back, and what happens when several tabs save.

use serde_json::json;
use turntree::{
    AnyRecord, Error, Json, Message, Mode, NewExchange, Outcome, Partition, Record, Schema, StateEntry,
    Status, TitleSource,
};

use crate::support::*;

#[test]
fn a_record_comes_back_as_it_was_saved() {
    let odd = r#"[[1],1,1.0,1.00,true,{},[],null,18446744073709551616,-0.0,5e-324,1e400,"\u0000\ud83d",{"z":1,"a":2}]"#;
    let lookalikes = r#""html_deps":[7,{"html_deps":[{"in":"1.1.x","at":0}]}],"dependencies":3"#;
    let message = format!(
        r#"{{"role":"assistant","segments":[{{"type":"new","x":{odd},{lookalikes}}}],"later":{odd}}}"#
    );
    let entry =
        format!(r#"{{"kind":"turns","version":1,"mode":"snapshot","data":[{{"x":{odd}}}],"later":1}}"#);
    let node = |rest: &str| {
        format!(
            r#""created_at":"2027-01-05T10:00:00.5+01:00","status":"ok","messages":[{message}],"state":{{"shinychat:turns":{entry}}}{rest}"#
        )
    };
    let text = format!(
        r#"{{"schema_version":2,"id":"c","title":"half \ud83d","response_count":0,"created_at":"{TIME}","updated_at":"{TIME}","client_info":{{}},"nodes":{{"b":{{"parent_id":"r","children":[],{}}},"r":{{"children":["a","b"],{}}},"a":{{"parent_id":"r","children":[],{}}}}},"next_node_seq":1,"active_leaf":"b","later":{odd}}}"#,
        node(""),
        node(r#","later":null"#),
        node(r#","not_sent":true"#),
    );
    on_both(|site| {
        site.open().put(&ada(), &AnyRecord::parse(&text).unwrap()).unwrap();
        assert_eq!(get(&site.open(), "c").to_json().as_str(), text);
    });
}

#[test]
fn values_that_look_alike_are_not_deduplicated_with_each_other() {
    on_both(|site| {
        let (store, mut record) = (site.open(), v2("c", &[]));
        for value in ["[1]", "1", "1.0", "true", "{}", "[]", "null", "-0.0", "0.0"] {
            let dependency = format!(r#"{{"name":"{}","x":{value}}}"#, "a long name ".repeat(9));
            let message = Json::parse(&format!(
                r#"{{"role":"assistant","segments":[{{"html_deps":[{dependency}]}}]}}"#
            ))
            .unwrap();
            record
                .append(&NewExchange { messages: vec![Message::new(message).unwrap()], ..exchange(value) })
                .unwrap();
            put(&store, &record);
        }
        assert_eq!(get(&site.open(), "c"), record);
        assert_eq!(store.stats().unwrap().total.shared_values, 9);
    });
}

#[test]
fn a_save_that_changes_nothing_writes_nothing() {
    let site = Site::file();
    let (store, record) = (site.open(), v2("c", &["a", "b"]));
    assert_eq!(put(&store, &record).outcome, Outcome::Created);
    let before = std::fs::read(&site.location).unwrap();
    assert_eq!(put(&store, &record).outcome, Outcome::Unchanged);
    assert!(std::fs::read(&site.location).unwrap() == before);
}

#[test]
fn deltas_do_not_leak_across_siblings() {
    on_both(|site| {
        let mut record = v2("c", &[]);
        record.capture_turns("n_0000", &turns(&["r"]), None).unwrap();
        for (parent, id) in [("n_0000", "x"), ("n_0000", "y"), ("y", "s"), ("s", "z")] {
            record.append(&under(parent, exchange(id))).unwrap();
            if id == "s" {
                record.capture_turns("s", &turns(&["s"]), None).unwrap();
            }
        }
        put(&site.open(), &record);
        let at = |node| site.open().turns(&ada(), "c", Some(node)).unwrap();
        assert_eq!(["x", "y", "z"].map(at), [turns(&["r", "x"]), turns(&["r", "y"]), turns(&["s", "z"])]);
    });
}

#[test]
fn two_tabs_that_choose_the_same_ids_make_two_branches() {
    on_both(|site| {
        let store = site.open();
        let (left, mut right) = (v1("c", &["shared", "left"]), v1("c", &["shared", "right"]));
        put(&store, &left);
        let saved = put(&store, &right);
        assert_eq!((saved.outcome, saved.added, saved.renamed.len()), (Outcome::Merged, 2, 2));
        assert!(saved.renamed.iter().all(|(old, new)| new.starts_with(&format!("{old}_"))));
        say(&mut right, "again");
        assert_eq!(put(&store, &right).added, 2);

        assert_eq!(store.turns(&ada(), "c", None).unwrap(), turns(&["shared", "right", "again"]));
        assert_eq!(store.turns(&ada(), "c", Some("n_0004")).unwrap(), turns(&["shared", "left"]));
        store.select(&ada(), "c", "n_0004").unwrap();
        assert_eq!(
            texts(&store.transcript(&ada(), "c").unwrap()),
            ["shared", "re: shared", "left", "re: left"]
        );
        assert_eq!(store.list(&ada()).unwrap()[0].schema, Schema::V1);
    });
}

#[test]
fn an_idle_tab_undoes_nothing() {
    on_both(|site| {
        let store = site.open();
        let mut idle = v2("c", &["a"]);
        idle.append(&NewExchange { messages: Vec::new(), turns: None, ..exchange("b") }).unwrap();
        let mut busy = idle.clone();
        put(&store, &idle);
        busy.add_message("b", Message::assistant("done")).unwrap();
        busy.append(&exchange("c")).unwrap();
        (busy.header.title, busy.header.title_source) = ("Renamed".into(), Some(TitleSource::User));
        put(&store, &busy);
        assert_eq!(put(&store, &idle).outcome, Outcome::Unchanged);
        assert_eq!(get(&store, "c"), busy);
        assert_eq!(get(&store, "c").node("b").unwrap().status, Status::Ok);
    });
}

#[test]
fn titles_only_rise_and_a_stale_tab_can_still_rename() {
    on_both(|site| {
        let store = site.open();
        let titled = |questions: &[&str], title: &str, source| {
            let mut record = v1("c", questions);
            (record.header.title, record.header.title_source) = (title.into(), source);
            put(&store, &record);
            get(&store, "c").header.title.to_string()
        };
        assert_eq!(titled(&["a", "b"], "Mine", Some(TitleSource::User)), "Mine");
        assert_eq!(titled(&["a", "b"], "Generated", Some(TitleSource::Llm)), "Mine");
        assert_eq!(titled(&["a"], "New", Some(TitleSource::User)), "New");
        assert_eq!(titled(&["a"], "Mine", Some(TitleSource::User)), "New");

        // With no base, this may be a way back or a stale tab.
        let mut unclear = v1("c", &["a", "b"]);
        (unclear.header.title, unclear.header.title_source) = ("Mine".into(), Some(TitleSource::User));
        let unclear = unclear.into();
        assert!(matches!(store.put(&ada(), &unclear), Err(Error::Conflict { .. })));
        let revision = store.entry(&ada(), "c").unwrap().unwrap().revision;
        store.expecting(revision).put(&ada(), &unclear).unwrap();
        assert_eq!(get(&store, "c").header.title, "Mine");
    });
}

#[test]
fn a_stored_descendant_is_pinned_when_a_stale_tab_recaptures_its_parent() {
    on_both(|site| {
        let (store, mut stale) = (site.open(), v2("c", &["a"]));
        let mut ahead = stale.clone();
        ahead.append(&exchange("b")).unwrap();
        put(&store, &ahead);
        stale.capture_turns("a", &turns(&["summary"]), None).unwrap();
        stale.append(&exchange("c")).unwrap();
        put(&store, &stale);
        assert_eq!(store.turns(&ada(), "c", Some("b")).unwrap(), turns(&["a", "b"]));
        assert_eq!(store.turns(&ada(), "c", Some("c")).unwrap(), turns(&["summary", "c"]));
    });
}

#[test]
fn a_deleted_conversation_keeps_only_what_is_added_afterwards() {
    on_both(|site| {
        let (store, mut record) = (site.open(), v1("c", &["a"]));
        put(&store, &record);
        assert!(store.delete(&ada(), "c").unwrap());
        assert!(!store.delete(&ada(), "c").unwrap());
        assert_eq!(put(&store, &record).outcome, Outcome::StillDeleted);
        assert_eq!(put(&store, &record.upgrade().record).outcome, Outcome::StillDeleted);
        assert!(ids(&store, &ada()).is_empty());
        say(&mut record, "b");
        assert_eq!(put(&store, &record).outcome, Outcome::Restored);
        assert_eq!(store.turns(&ada(), "c", None).unwrap(), turns(&["b"]));
    });
}

#[test]
fn v1_stays_v1_until_it_is_written_as_v2() {
    on_both(|site| {
        let (store, old) = (site.open(), v1("c", &["a", "b"]));
        put(&store, &old);
        let mut upgraded = get(&store, "c");
        assert_eq!(store.get_as_stored(&ada(), "c").unwrap(), Some(old.clone().into()));

        // shinychat's own upgrade may derive other messages, which must not fork the tree.
        upgraded.content_mut("n_0002").unwrap().input = Some(Message::user("derived otherwise"));
        upgraded.append(&exchange("c")).unwrap();
        let saved = put(&store, &upgraded);
        assert!(saved.converted && saved.renamed.is_empty());
        assert_eq!(get(&store, "c"), upgraded);
        assert_eq!(store.original(&ada(), "c").unwrap(), Some(old.clone()));

        assert!(matches!(store.put(&ada(), &old.clone().into()), Err(Error::V1OverV2 { .. })));
        store.replace(&ada(), &old.clone().into()).unwrap();
        assert_eq!(store.get_as_stored(&ada(), "c").unwrap(), Some(old.into()));
        assert_eq!(store.original(&ada(), "c").unwrap(), None);
    });
}

#[test]
fn a_conversion_that_loses_nothing_keeps_no_original() {
    on_both(|site| {
        let store = site.open();
        put(&store, &v1("c", &["a"]));
        store.append(&ada(), "c", &exchange("b")).unwrap();
        assert_eq!(store.list(&ada()).unwrap()[0].schema, Schema::V2);
        assert_eq!(store.turns(&ada(), "c", None).unwrap(), turns(&["a", "b"]));
        assert_eq!(store.original(&ada(), "c").unwrap(), None);
    });
}

#[test]
fn partitions_are_kept_apart() {
    on_both(|site| {
        let store = site.open();
        let names =
            [("a\0b", "c"), ("a", "b\0c"), ("chat", "user"), ("chat", "user2"), ("", ""), ("x'; --", "../%")];
        for (number, names) in names.into_iter().enumerate() {
            store.put(&names.into(), &v2("c", &[&number.to_string()]).into()).unwrap();
        }
        for (number, partition) in names.map(Partition::from).iter().enumerate() {
            assert_eq!(ids(&store, partition), ["c"]);
            assert_eq!(store.turns(partition, "c", None).unwrap(), turns(&[&number.to_string()]));
            assert_eq!(store.get(partition, "../c").unwrap(), None);
        }
    });
}

#[test]
fn shared_values_live_as_long_as_one_conversation_uses_them() {
    on_both(|site| {
        let (store, image) = (site.open(), Random(1).bytes(5000));
        let with_image = |id| {
            let mut record = v2(id, &[]);
            record.append(&picture("look", &image)).unwrap();
            store.replace(&ada(), &record.clone().into()).unwrap();
            record
        };
        let shared = || store.stats().unwrap().total.shared_values;
        for by_replacing in [false, true] {
            let remove = |id| match by_replacing {
                true => store.replace(&ada(), &v2(id, &["plain"]).into()).unwrap(),
                false => assert!(store.delete(&ada(), id).unwrap()),
            };
            let (_, second) = (with_image("first"), with_image("second"));
            assert_eq!(shared(), 1);
            remove("first");
            assert_eq!(get(&site.open(), "second"), second);
            remove("second");
            assert_eq!(shared(), 0);
        }
    });
}

#[test]
fn nodes_given_children_first_keep_their_order() {
    const COUNT: usize = 20_000;
    let id = |number: usize| format!("n_{number:04}");
    let node = |number: usize| {
        let children: Vec<String> =
            [2 * number + 2, 2 * number + 1].into_iter().filter(|&child| child < COUNT).map(id).collect();
        let parent = number.checked_sub(1).map(|before| id(before / 2));
        (
            id(number),
            json(json!({"parent_id": parent, "children": children, "created_at": TIME, "status": "ok"})),
        )
    };
    let nodes = Json::object((0..COUNT).rev().map(node));
    let text = format!(
        r#"{{"schema_version":2,"id":"c","title":"","created_at":"{TIME}","updated_at":"{TIME}","nodes":{nodes},"active_leaf":"n_19999"}}"#
    );
    let record = Record::from_json(&Json::parse(&text).unwrap()).unwrap();
    on_both(|site| {
        put(&site.open(), &record);
        assert!(get(&site.open(), "c") == record);
        assert_eq!(site.open().siblings(&ada(), "c", "n_9999").unwrap(), ["n_10000", "n_9999"]);
    });
}

#[test]
fn the_mode_of_each_entry_is_kept() {
    on_both(|site| {
        let mut record = v2("c", &["a long enough question to be worth a patch", "b"]);
        let all = record.turns(None).unwrap();
        record
            .content_mut("b")
            .unwrap()
            .set_entry(StateEntry::TURNS, Some(StateEntry::new("chatlas", Mode::Snapshot, all)));
        put(&site.open(), &record);
        assert_eq!(get(&site.open(), "c"), record);
    });
}

#[test]
fn the_branched_trees_of_open_assistant_round_trip() {
    let Some(path) = shared("datasets/oasst_en_trees.jsonl") else { return };
    let trees = std::fs::read_to_string(path).unwrap();
    on_both(|site| {
        let (store, mut leaves) = (site.open(), 0);
        for (number, line) in trees.lines().enumerate() {
            let tree: serde_json::Value = serde_json::from_str(line).unwrap();
            let (mut record, mut ends) = (v2(&number.to_string(), &[]), Vec::new());
            let mut pending = vec![(&tree["prompt"], "n_0000", Vec::new())];
            while let Some((message, parent, mut context)) = pending.pop() {
                let (id, text) = (message["message_id"].as_str().unwrap(), message["text"].as_str().unwrap());
                let asks = message["role"] == "prompter";
                context.push(turn(if asks { "user" } else { "assistant" }, text));
                let (input, messages) = if asks {
                    (Some(Message::user(text)), vec![])
                } else {
                    (None, vec![Message::assistant(text)])
                };
                record
                    .append(&NewExchange {
                        id: Some(id.into()),
                        parent: Some(parent.into()),
                        input,
                        messages,
                        ..NewExchange::default()
                    })
                    .unwrap();
                record.capture_turns(id, &json(context.clone().into()), None).unwrap();
                let replies = message["replies"].as_array().map_or(&[][..], Vec::as_slice);
                pending.extend(replies.iter().map(|reply| (reply, id, context.clone())));
                ends.extend(replies.is_empty().then_some((id, context)));
            }
            put(&store, &record);
            assert_eq!(get(&site.open(), &record.header.id), record);
            for (id, context) in ends {
                assert_eq!(store.turns(&ada(), &record.header.id, Some(id)).unwrap(), json(context.into()));
                leaves += 1;
            }
        }
        assert_eq!(leaves, 588);
    });
}
