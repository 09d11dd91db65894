//! History that real releases of shinychat wrote.

use std::path::Path;

use serde_json::{Value, json};
use turntree::{Partition, Store};

use crate::support::*;

fn writers(corpus: &Path) -> Vec<std::path::PathBuf> {
    let writers: Vec<_> =
        corpus.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    assert!(writers.len() >= 6);
    writers
}

fn plain_messages(node: &Value) -> Vec<&Value> {
    let segments = node["messages"]
        .as_array()
        .unwrap()
        .iter()
        .chain(node.get("input"))
        .flat_map(|message| message["segments"].as_array().unwrap());
    segments.filter(|segment| segment["type"] != "tool_result").collect()
}

fn check(store: &Store, writer: &Path) {
    let upgraded = writer.join("upgraded.json").exists().then(|| read_json(writer.join("upgraded.json")));
    for case in read_json(writer.join("expected.json"))["conversations"].as_array().unwrap() {
        let [chat_id, scope, id] = ["chat_id", "scope", "id"].map(|key| case[key].as_str().unwrap());
        let partition = Partition::new(chat_id, scope);
        assert!(ids(store, &partition).iter().any(|own| own == id), "{id}");
        assert_eq!(store.get(&Partition::new(chat_id, format!("{scope}!")), id).unwrap(), None);

        let mut turns = value(&store.turns(&partition, id, None).unwrap());
        let stored = store.get_as_stored(&partition, id).unwrap().unwrap();
        let expected = case.get("intact_path_turns").unwrap_or(&case["path_turns"]).as_array().unwrap();
        if turns[0].is_string() {
            let journal = std::fs::read_to_string(
                writer.join("history").join(case["dir"].as_str().unwrap()).join("turns.jsonl"),
            )
            .unwrap();
            let written: Vec<Value> = journal
                .lines()
                .map(|line| serde_json::from_str::<Value>(line).unwrap()["data"].take())
                .collect();
            assert!(turns.as_array().unwrap().iter().all(|turn| written.contains(turn)));
            assert_eq!(turns.as_array().unwrap().len(), expected.len());
            assert!(
                store
                    .transcript(&partition, id)
                    .unwrap()
                    .iter()
                    .all(|message| !message.segments().is_empty())
            );
            continue;
        } else if id.ends_with("192b08") {
            // The entry that was fused onto a torn line, which no release recovers.
            assert_eq!(turns.as_array_mut().unwrap().remove(2)["role"], "user");
        } else {
            let mut record = case.get("intact_record").unwrap_or(&case["record"]).clone();
            for node in record["nodes"].as_object_mut().unwrap().values_mut() {
                node.as_object_mut().unwrap().entry("selected_child").or_insert(Value::Null);
            }
            assert_eq!(value(&stored.to_json()), record, "{id}");
        }
        assert_eq!(turns, json!(expected), "{id}");

        let (Some(expected), turntree::AnyRecord::V1(stored)) =
            (upgraded.as_ref().map(|all| &all[id]), stored)
        else {
            continue;
        };
        assert_eq!(stored.upgrade().warnings.len() as u64, expected["warnings"], "{id}");
        let (mut found, mut record) =
            (value(&store.get(&partition, id).unwrap().unwrap().to_json()), expected["record"].clone());
        if expected["exact"] == false {
            for node in [&mut found, &mut record]
                .into_iter()
                .flat_map(|record| record["nodes"].as_object_mut().unwrap().values_mut())
            {
                node["messages"] = json!(plain_messages(node));
            }
        }
        assert_eq!(found, record, "{id}");
    }
}

#[test]
fn every_conversation_imports_and_is_found_by_its_true_names() {
    let Some(corpus) = shared("corpus") else { return };
    on_both(|site| {
        let store = site.open();
        let tally = store.import(&[&corpus], &plainly()).unwrap();
        assert_eq!((tally.added, tally.failed), (43, 0));
        writers(&corpus).iter().for_each(|writer| check(&store, writer));
        assert_eq!(store.import(&[&corpus], &plainly()).unwrap().unchanged, 43);
    });
}

#[test]
fn every_conversation_is_read_in_place() {
    let Some(corpus) = shared("corpus") else { return };
    on_both(|site| {
        writers(&corpus).iter().for_each(|writer| check(&site.open_beside(&writer.join("history")), writer))
    });
}

#[test]
fn every_conversation_survives_export_in_each_form() {
    let Some(corpus) = shared("corpus") else { return };
    for form in ["history", "all.jsonl"] {
        let (site, other) = (Site::file(), Site::file());
        assert_eq!(site.open().import(&[&corpus], &plainly()).unwrap().failed, 0);
        assert_eq!(site.open().export(site.path(form), None, &plainly()).unwrap().added, 43);
        assert_eq!(other.open().import(&[site.path(form)], &plainly()).unwrap().notes, []);
        assert!(contents(&other.open()).unwrap() == contents(&site.open()).unwrap());
    }
}
