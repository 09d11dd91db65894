//! Other programs' exports on the way in, and the formats on the way out.

mod archives;
mod exporting;
mod importing;
mod reimporting;
mod samples;

use std::path::Path;

use serde_json::{Value, json};
use turntree::{Format, Partition, Record, Store, Transfer};

use crate::support::*;

/// Where a conversation goes that names no owner.
fn nobody() -> Partition {
    Partition::new("chat", "")
}

fn import_text(site: &Site, text: impl AsRef<[u8]>) -> Transfer {
    std::fs::write(site.path("export.json"), text).unwrap();
    site.open().import(&[site.path("export.json")], &plainly()).unwrap()
}

/// A store with this one conversation, which must import cleanly.
fn imported(json: &Value) -> (Site, Record) {
    let site = Site::file();
    let tally = import_text(&site, json.to_string());
    assert_eq!((tally.added, tally.notes), (1, vec![]));
    let record = records(&site.open()).remove(0).1;
    (site, record)
}

fn records(store: &Store) -> Vec<(Partition, Record)> {
    let entries = store.list_all(&Default::default(), None, None).unwrap().into_iter();
    entries
        .map(|(partition, entry)| (partition.clone(), store.get(&partition, &entry.id).unwrap().unwrap()))
        .collect()
}

/// The words on the active branch.
fn said(record: &Record) -> Vec<String> {
    record.transcript().iter().map(|message| message.text()).filter(|text| !text.trim().is_empty()).collect()
}

fn branch_count(record: &Record) -> usize {
    record.nodes().filter(|node| node.parent().is_some() && node.children().len() == 0).count()
}

fn metadata(record: &Record) -> Value {
    value(&record.to_json().get("turntree:metadata").unwrap())
}

fn exported(store: &Store, format: Format) -> String {
    let mut out = Vec::new();
    assert_eq!(store.export_lines(&mut out, format, &plainly()).unwrap().failed, 0);
    String::from_utf8(out).unwrap()
}

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// A ChatGPT conversation with no lists of children. Each node is its id, its parent, and its message or else the
/// text of one, which is the user's if the id starts with `u`.
fn chatgpt(id: &str, leaf: &str, nodes: &[(&str, &str, Value)]) -> Value {
    let mut mapping = json!({"root": {"message": null, "parent": null}});
    for (number, (id, parent, said)) in nodes.iter().enumerate() {
        let role = if id.starts_with('u') { "user" } else { "assistant" };
        let mut message = json!({
            "author": {"role": role},
            "create_time": 1_700_000_000.25 + number as f64,
            "content": {"content_type": "text", "parts": [said]},
        });
        message.as_object_mut().unwrap().extend(said.as_object().cloned().unwrap_or_default());
        mapping[id] = json!({"parent": parent, "message": message});
    }
    json!({
        "id": id, "title": "Tides", "current_node": leaf, "default_model_slug": "small",
        "create_time": 1_700_000_000, "update_time": 1_700_000_000 + nodes.len(),
        "mapping": mapping,
    })
}

fn short_chat(id: &str) -> Value {
    chatgpt(id, "a1", &[("u1", "root", json!("Tide?")), ("a1", "u1", json!("High."))])
}

fn write_zip(path: &Path, files: &[(&str, &[u8])]) {
    let mut zip = zip::ZipWriter::new(std::fs::File::create(path).unwrap());
    for (name, bytes) in files {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        std::io::Write::write_all(&mut zip, bytes).unwrap();
    }
    zip.finish().unwrap();
}
