//! What an export does to a conversation that the store has, or had.

use std::time::{Duration, UNIX_EPOCH};

use super::*;

/// Imports JSON Lines from a file that was last changed on this day.
fn import_on(site: &Site, day: u64, chats: &[Value]) -> Transfer {
    let path = site.path("chats.jsonl");
    std::fs::write(&path, chats.iter().map(|chat| chat.to_string() + "\n").collect::<String>()).unwrap();
    let file = std::fs::File::options().write(true).open(&path).unwrap();
    file.set_modified(UNIX_EPOCH + Duration::from_secs(day * 86_400)).unwrap();
    site.open().import(&[path], &plainly()).unwrap()
}

fn undated(texts: &[&str]) -> Value {
    let roles = ["user", "assistant"].into_iter().cycle();
    json!({"messages": roles.zip(texts).map(|(role, text)| json!({"role": role, "content": text})).collect::<Vec<_>>()})
}

fn only(site: &Site) -> Record {
    let mut all = records(&site.open());
    assert_eq!(all.len(), 1);
    all.remove(0).1
}

#[test]
fn what_was_deleted_of_an_undated_chat_stays_deleted_when_its_file_is_touched() {
    let chats = [undated(&["Tide?", "High.", "Code?", "Secret."])];
    for goes_on in [false, true] {
        let site = Site::file();
        assert_eq!((import_on(&site, 1, &chats).added, import_on(&site, 2, &chats).unchanged), (1, 1));
        let record = only(&site);
        let id = &record.header.id;
        site.open().delete_branch(&nobody(), id, record.leaf().unwrap().id()).unwrap();
        assert_eq!(import_on(&site, 3, &chats).failed, 0);
        assert_eq!((said(&only(&site)).join(" "), only(&site).nodes().len()), ("Tide? High.".into(), 2));
        if goes_on {
            site.open().append(&nobody(), id, &exchange("more")).unwrap();
        }
        site.open().delete(&nobody(), id).unwrap();
        assert_eq!((import_on(&site, 4, &chats).skipped, records(&site.open()).len()), (1, 0));
        assert_eq!(site.open().import(&[site.path("chats.jsonl")], &forced()).unwrap().added, 1);
        assert_eq!(said(&only(&site)).len(), 4);
    }
}

#[test]
fn undated_chats_are_listed_in_the_order_of_their_file() {
    let site = Site::file();
    assert_eq!(import_on(&site, 1, &["a", "b", "c"].map(|text| undated(&[text, "Yes."]))).added, 3);
    let mut all: Vec<_> = records(&site.open()).into_iter().map(|(_, record)| record.header).collect();
    all.sort_by_key(|header| header.title.to_string());
    assert!(all.windows(2).all(|pair| pair[0].created_at.micros() < pair[1].created_at.micros()));
}

#[test]
fn a_message_that_an_exchange_gains_reaches_its_turns() {
    let nodes =
        [("u1", "root", json!("Tide?")), ("a1", "u1", json!("High.")), ("a2", "a1", json!("At noon."))];
    let ((site, _), later) = (imported(&short_chat("c")), chatgpt("c", "a2", &nodes));
    assert_eq!(import_text(&site, later.to_string()).updated, 1);
    assert_eq!(import_text(&site, short_chat("c").to_string()).unchanged, 1);
    assert_eq!(said(&only(&site)), ["Tide?", "High.", "At noon."]);
    assert_eq!(only(&site).turns(None).unwrap(), imported(&later).1.turns(None).unwrap());
}

#[test]
fn empty_metadata_clears_it_and_none_leaves_it() {
    let (site, mut record) = imported(&short_chat("c"));
    let (store, before) = (site.open(), metadata(&record));
    let stored = || metadata(&store.get(&nobody(), "c").unwrap().unwrap());
    record.header.extra.clear();
    store.put(&nobody(), &record.into()).unwrap();
    assert_eq!(stored(), before);
    let mut record: Record = store.get(&nobody(), "c").unwrap().unwrap();
    record.header.extra = vec![("turntree:metadata".into(), json(json!({})))];
    store.put(&nobody(), &record.into()).unwrap();
    assert_eq!(stored(), json!({}));
    store.update(&nobody(), "c", &json(json!({"pinned": true}))).unwrap();
    assert_eq!(stored(), json!({"pinned": true}));
    assert_sound(&store);
}

#[test]
fn chats_that_share_an_id_keep_their_own_system_prompts() {
    let chat = |prompt: &str| {
        let mut chat = undated(&["Tide?", format!("As {prompt}").as_str()]);
        if !prompt.is_empty() {
            chat["messages"].as_array_mut().unwrap().insert(0, json!({"role": "system", "content": prompt}));
        }
        chat["id"] = "x".into();
        chat
    };
    for prompts in [["pirate", "lawyer", ""], ["", "pirate", "lawyer"]] {
        let site = Site::file();
        assert_eq!(import_on(&site, 1, &prompts.map(chat)).failed, 0);
        assert_eq!(import_on(&site, 2, &prompts.map(chat)).unchanged, 3);
        let record = only(&site);
        assert_eq!(branch_count(&record), 3);
        for node in record.nodes().filter(|node| node.parent().is_some()) {
            let prompt = record.state(Some(node.id())).unwrap().system_prompt.unwrap_or_default();
            assert_eq!(node.messages[0].text(), format!("As {prompt}"));
        }
        assert_eq!(exported(&site.open(), Format::Preferences), "");
    }
}

#[test]
fn an_export_without_its_uploads_is_the_same_chat_and_the_files_are_kept() {
    let asks = json!({"content": {"content_type": "text", "parts": ["Tide?"]},
        "metadata": {"attachments": [{"id": "file-abc123", "name": "chart.pdf"}]}});
    let nodes = [
        ("u1", "root", asks),
        ("a1", "u1", json!("High.")),
        ("u2", "a1", json!("When?")),
        ("a2", "u2", json!("Noon.")),
    ];
    let (earlier, later) =
        (chatgpt("c", "a1", &nodes[..2]).to_string(), chatgpt("c", "a2", &nodes).to_string());
    for files_first in [true, false] {
        let site = Site::file();
        let files =
            [("conversations.json", earlier.as_bytes()), ("file-abc123-chart.pdf", b"%PDF-1".as_slice())];
        write_zip(&site.path("all.zip"), &files);
        for has_files in [files_first, !files_first, false] {
            let tally = match has_files {
                true => site.open().import(&[site.path("all.zip")], &plainly()).unwrap(),
                false => import_text(&site, &later),
            };
            assert_eq!(tally.failed, 0);
        }
        let record = only(&site);
        assert_eq!((record.nodes().len(), said(&record).len()), (3, 4));
        for json in [record.transcript()[0].json().clone(), record.turns(None).unwrap()] {
            assert!(json.as_str().contains("base64,JVBERi0x"), "{json}");
        }
    }
}

#[test]
fn a_later_export_renames_and_pins_unless_that_was_done_in_the_store() {
    let (site, _) = imported(&short_chat("c"));
    let after = |seconds: u64, title: &str, is_pinned: bool| {
        let mut chat = short_chat("c");
        (chat["update_time"], chat["title"]) = ((1_700_000_000 + seconds).into(), title.into());
        if is_pinned {
            chat["is_starred"] = true.into();
        }
        assert_eq!(import_text(&site, chat.to_string()).failed, 0);
        let record = only(&site);
        (record.header.title.to_string(), metadata(&record)["pinned"] == true)
    };
    assert_eq!(after(100, "Neaps", true), ("Neaps".into(), true));
    assert_eq!(after(50, "Older", false), ("Neaps".into(), true));
    assert_eq!(after(200, "Springs", false), ("Springs".into(), false));
    site.open().rename(&nobody(), "c", "Mine").unwrap();
    site.open().update(&nobody(), "c", &json(json!({"folder": "sea"}))).unwrap();
    assert_eq!(after(1_000_000_000, "Theirs", true), ("Mine".into(), false));
}
