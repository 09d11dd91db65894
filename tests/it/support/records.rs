//! Small conversations.

use serde_json::{Value, json};
use turntree::{
    AnyRecord, Json, Message, NewExchange, Partition, Record, RecordV1, Saved, Selection, Store,
    TransferOptions,
};

pub const TIME: &str = "2027-01-05T09:00:00Z";

pub fn ada() -> Partition {
    Partition::new("chat", "ada@example.com")
}

pub fn json(value: Value) -> Json {
    Json::from_serde(&value).unwrap()
}

pub fn turn(role: &str, text: &str) -> Value {
    json!({"contents": [{"content_type": "text", "text": text}], "role": role})
}

/// The turns of these questions and their answers.
pub fn turns(questions: &[&str]) -> Json {
    json(
        questions
            .iter()
            .flat_map(|text| [turn("user", text), turn("assistant", &format!("re: {text}"))])
            .collect(),
    )
}

/// A whole exchange, whose id is its question.
pub fn exchange(text: &str) -> NewExchange {
    NewExchange {
        id: Some(format!("{text:.20}").into()),
        input: Some(Message::user(text)),
        messages: vec![Message::assistant(format!("re: {text}"))],
        turns: Some(turns(&[text])),
        ..NewExchange::default()
    }
}

pub fn under(parent: &str, exchange: NewExchange) -> NewExchange {
    NewExchange { parent: Some(parent.into()), ..exchange }
}

pub fn v2(id: &str, questions: &[&str]) -> Record {
    let mut record = Record::new(id, "Tides");
    questions.iter().for_each(|text| _ = record.append(&exchange(text)).unwrap());
    record
}

pub fn v1(id: &str, questions: &[&str]) -> RecordV1 {
    let blank = json!({"id": id, "title": "Tides", "created_at": TIME, "updated_at": TIME});
    let mut record = RecordV1::from_json(&json(blank)).unwrap();
    questions.iter().for_each(|text| say(&mut record, text));
    record
}

/// Adds an exchange as shinychat 0.7.2 does.
pub fn say(record: &mut RecordV1, text: &str) {
    let mut parts = record.to_parts();
    for (role, text) in [("user", text), ("assistant", &format!("re: {text}"))] {
        let id = format!("n_{:04}", parts.header.next_node_seq);
        parts.header.next_node_seq += 1;
        let message =
            json!({"role": role, "segments": [{"content": text, "content_type": "markdown"}], "version": 1});
        let node = json!({"parent": parts.leaf.as_deref(), "turns": [turn(role, text)], "ui": [message]});
        if let Some(parent) = parts.nodes.iter_mut().find(|node| Some(&node.id) == parts.leaf.as_ref()) {
            parent.children.push(id.as_str().into());
            parent.selected_child = Some(id.as_str().into());
        }
        parts.nodes.push(turntree::Node::from_json(id.as_str(), &json(node)).unwrap());
        parts.leaf = Some(id.into());
    }
    parts.header.response_count += 1;
    *record = parts.to_record().unwrap();
}

/// An assistant's message with a widget that needs this dependency.
pub fn widget(dependency: &str) -> Message {
    let dependency =
        json!({"name": "chart", "version": "1.0", "head": dependency, "script": [{"src": "lib/chart.js"}]});
    let block =
        json!({"type": "html_block", "version": 1, "content": "<div></div>", "html_deps": [dependency]});
    Message::new(json(json!({"role": "assistant", "segments": [block]}))).unwrap()
}

/// An exchange that has this image in its input and in its turns.
pub fn picture(text: &str, image: &[u8]) -> NewExchange {
    let data = base64_simd::STANDARD.encode_to_string(image);
    let file = json!([{"mime": "image/png", "name": "a.png", "size": image.len(), "data_url": format!("data:image/png;base64,{data}")}]);
    let asked = json!({"contents": [{"content_type": "image_inline", "image_content_type": "image/png", "data": data}], "role": "user"});
    NewExchange {
        input: Some(Message::user_with(text, &json(file))),
        turns: Some(json(json!([asked, turn("assistant", text)]))),
        ..exchange(text)
    }
}

#[track_caller]
pub fn put<C: turntree::NodeContent>(store: &Store, record: &Record<C>) -> Saved {
    store.put(&ada(), &record.clone().into()).unwrap()
}

#[track_caller]
pub fn get(store: &Store, id: &str) -> Record {
    store.get(&ada(), id).unwrap().unwrap()
}

pub fn texts(messages: &[Message]) -> Vec<String> {
    messages.iter().map(Message::text).collect()
}

pub fn ids(store: &Store, partition: &Partition) -> Vec<String> {
    store.list(partition).unwrap().into_iter().map(|entry| entry.id).collect()
}

/// All that a store holds.
pub fn contents(store: &Store) -> turntree::Result<Vec<(Partition, AnyRecord)>> {
    let mut all = Vec::new();
    for (partition, entry) in store.list_all(&Selection::default(), None, None)? {
        all.extend(store.get_as_stored(&partition, &entry.id)?.map(|record| (partition, record)));
    }
    Ok(all)
}

pub fn plainly() -> TransferOptions<'static> {
    TransferOptions::default()
}

pub fn forced() -> TransferOptions<'static> {
    TransferOptions { force: true, ..plainly() }
}
