//! Real exports, against a reading of each that shares no code with the importers.

use std::collections::HashMap;

use turntree::Timestamp;

use super::*;

/// A message as its file has it. `text` is None for one that the user does not see.
struct Line {
    id: String,
    parent: String,
    text: Option<String>,
    time: Option<i64>,
}

struct Reading {
    id: String,
    lines: Vec<Line>,
    leaf: String,
    dates: [Option<i64>; 2],
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn micros(time: &Value) -> Option<i64> {
    let seconds = time.as_f64().map(|number| (number * if number > 1e11 { 1e3 } else { 1e6 }).round() as i64);
    seconds.or_else(|| Some(time.as_str()?.parse::<Timestamp>().unwrap().micros()))
}

fn in_order(texts: impl Iterator<Item = Option<String>>) -> Vec<Line> {
    let line =
        |(at, text): (usize, _)| Line { id: (at + 1).to_string(), parent: at.to_string(), text, time: None };
    texts.enumerate().map(line).collect()
}

fn read(program: &str, chat: &Value) -> Option<Reading> {
    let mut lines = Vec::new();
    let (id, leaf, dates) = match program {
        "chatgpt" => {
            for (id, node) in chat["mapping"].as_object()? {
                let message = &node["message"];
                let role = text(&message["author"]["role"]);
                let is_hidden = matches!(&*role, "" | "system")
                    || message["metadata"]["is_visually_hidden_from_conversation"] == true;
                let is_words = role != "tool" && message["recipient"].as_str().unwrap_or("all") == "all";
                let parts = each(&message["content"]["parts"]).map(|part| text(part) + &text(&part["text"]));
                let words = (!is_hidden).then(|| parts.filter(|_| is_words).collect());
                lines.push(Line {
                    id: id.clone(),
                    parent: text(&node["parent"]),
                    text: words,
                    time: micros(&message["create_time"]),
                });
            }
            (
                chat.get("conversation_id").unwrap_or(&chat["id"]),
                &chat["current_node"],
                [&chat["create_time"], &chat["update_time"]],
            )
        }
        "claude" => {
            for message in chat["chat_messages"].as_array()? {
                let blocks: Vec<_> = each(&message["content"])
                    .map(|block| text(&block["text"]))
                    .filter(|own| !own.is_empty())
                    .collect();
                let has_tools = each(&message["content"]).any(|block| block["type"] == "tool_use");
                let before = lines.last().map(|line: &Line| line.id.clone()).unwrap_or_default();
                lines.push(Line {
                    id: text(&message["uuid"]),
                    parent: message.get("parent_message_uuid").map_or(before, text),
                    text: Some(if blocks.is_empty() && !has_tools {
                        text(&message["text"])
                    } else {
                        blocks.join("\n\n")
                    }),
                    time: micros(&message["created_at"]),
                });
            }
            (&chat["uuid"], &chat["current_leaf_message_uuid"], [&chat["created_at"], &chat["updated_at"]])
        }
        "open-webui" => {
            let inner = chat.get("chat").unwrap_or(chat);
            for (id, message) in inner["history"]["messages"].as_object()? {
                let words = text(&message["content"]).rsplit("</details>").next().map(str::to_owned);
                lines.push(Line {
                    id: id.clone(),
                    parent: text(&message["parentId"]),
                    text: words,
                    time: micros(&message["timestamp"]),
                });
            }
            (
                &chat["id"],
                &inner["history"]["currentId"],
                [chat.get("created_at").unwrap_or(&inner["timestamp"]), &chat["updated_at"]],
            )
        }
        "librechat" => {
            let mut pending: Vec<_> = chat["messages"].as_array()?.iter().rev().collect();
            while let Some(message) = pending.pop() {
                let (id, parent) = (text(&message["messageId"]), text(&message["parentMessageId"]));
                // With no times at all, the last leaf is taken: the one that the app shows.
                lines.push(Line { id, parent, text: Some(text(&message["text"])), time: None });
                pending.extend(message["children"].as_array().into_iter().flatten().rev());
            }
            (&chat["conversationId"], &Value::Null, [&chat["messages"][0]["createdAt"], &Value::Null])
        }
        _ => {
            let turns = chat.get("messages").unwrap_or(&chat["conversations"]);
            lines = in_order(each(turns).map(|turn| match &*(text(&turn["role"]) + &text(&turn["from"])) {
                "system" => None,
                "tool" | "function_call" | "observation" => Some(String::new()),
                _ => Some(text(&turn["content"]) + &text(&turn["value"])),
            }));
            (&chat["id"], &Value::Null, [&Value::Null; 2])
        }
    };
    Some(Reading { id: text(id), lines, leaf: text(leaf), dates: dates.map(micros) })
}

impl Reading {
    /// The words on the active branch, and the number of branches.
    fn summary(&self) -> (Vec<String>, usize) {
        let by_id: HashMap<&str, &Line> = self.lines.iter().map(|line| (&*line.id, line)).collect();
        let upward = |id: &str| {
            std::iter::successors(by_id.get(id), |line| by_id.get(&*line.parent)).collect::<Vec<_>>()
        };
        let seen = || self.lines.iter().filter(|line| line.text.is_some());
        let inner: Vec<&str> = seen().flat_map(|line| upward(&line.parent)).map(|line| &*line.id).collect();
        let leaves: Vec<&Line> = seen().filter(|line| !inner.contains(&&*line.id)).collect();
        let newest = leaves.iter().max_by_key(|line| line.time).map_or("", |line| &line.id);
        let branch = upward(if self.leaf.is_empty() { newest } else { &self.leaf });
        let words =
            branch.iter().rev().filter_map(|line| line.text.clone()).filter(|own| !own.trim().is_empty());
        (words.collect(), leaves.len())
    }
}

#[test]
fn every_sample_imports_with_its_branches_and_dates() {
    let Some(root) = shared("exports") else { return };
    let mut checked = 0;
    for program in ["chatgpt", "claude", "open-webui", "librechat", "openai-chat", "sharegpt"] {
        for (path, bytes) in
            files(&root.join(program)).into_iter().filter(|(path, _)| !path.ends_with("export_manifest.json"))
        {
            let values =
                serde_json::Deserializer::from_slice(&bytes).into_iter::<Value>().map(Result::unwrap);
            let chats: Vec<Value> =
                values.flat_map(|one| one.as_array().cloned().unwrap_or(vec![one])).collect();
            let readings: Vec<Reading> = chats.iter().filter_map(|chat| read(program, chat)).collect();
            let site = Site::file();
            let store = site.open();
            let tally = store.import(&[&path], &plainly()).unwrap();
            let counts =
                [tally.added + tally.unchanged, tally.failed, tally.repaired].map(|count| count as usize);
            assert_eq!(
                counts,
                [readings.len(), chats.len() - readings.len(), 0],
                "{path:?}: {:?}",
                tally.notes
            );
            assert_eq!(
                store.import(&[&path], &plainly()).unwrap().unchanged as usize,
                readings.len(),
                "{path:?}"
            );

            let stored: Vec<_> = records(&store)
                .into_iter()
                .map(|(_, record)| ((said(&record), branch_count(&record)), record.header))
                .collect();
            for reading in &readings {
                let expected = reading.summary();
                let found = stored.iter().find(|(summary, header)| {
                    if reading.id.is_empty() { *summary == expected } else { header.id == reading.id }
                });
                let (summary, header) = found.unwrap_or_else(|| panic!("{path:?} lacks {expected:?}"));
                assert_eq!(*summary, expected, "{path:?}, {}", reading.id);
                for (expected, time) in reading.dates.iter().zip([&header.created_at, &header.updated_at]) {
                    assert!(expected.is_none_or(|micros| micros == time.micros()), "{path:?}: {time}");
                }
                checked += 1;
            }
            for format in [Format::Markdown, Format::Html, Format::OpenAi, Format::Messages] {
                assert!(!exported(&store, format).is_empty() || format == Format::OpenAi);
            }
            assert_sound(&store);
        }
    }
    assert!(checked > 900, "{checked}");
}
