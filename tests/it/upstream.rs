//! shinychat's own test cases.

use serde_json::{Value, json};
use turntree::{Message, NewExchange, Node, Partition, Parts, StateEntry, Status};

use crate::support::*;

fn cases(name: &str) -> Vec<Value> {
    let Some(path) = shared(&format!("upstream-cases/history-{name}-matrix.json")) else { return Vec::new() };
    let file = read_json(path);
    let cases = file.get("cases").unwrap_or(&file).as_array().unwrap().clone();
    assert!(!cases.is_empty());
    cases
}

fn display(messages: &[Message]) -> Vec<Value> {
    let shown = |message: &Message| {
        let files: Vec<Value> = message
            .attachments()
            .iter()
            .map(value)
            .map(|file| json!({"mime": file["mime"], "name": file["name"]}))
            .collect();
        json!({"role": message.role(), "content": message.text(), "attachments": files})
    };
    messages.iter().map(shown).collect()
}

#[test]
fn v1_import() {
    for case in cases("v1-import") {
        let (site, expect) = (Site::file(), &case["expect"]);
        std::fs::create_dir(site.path("old")).unwrap();
        for (name, text) in case["files"].as_object().unwrap() {
            std::fs::write(site.path("old").join(name), text.as_str().unwrap()).unwrap();
        }
        let (store, partition) = (site.open(), Partition::new("chat", ""));
        assert_eq!(store.import(&[site.path("old")], &plainly()).unwrap().notes, []);
        let record = store.get(&partition, &ids(&store, &partition)[0]).unwrap().unwrap();
        let links = |node: turntree::NodeRef<'_>| {
            let Node { id, parent, children, selected_child, content } = node.to_node();
            let children: Vec<&str> = children.iter().map(|child| child.as_str()).collect();
            (
                id.to_string(),
                json!({"parent": parent.as_deref(), "children": children, "selected_child": selected_child.as_deref(), "status": content.status.as_str()}),
            )
        };
        assert_eq!(Value::Object(record.nodes().map(links).collect()), expect["nodes"]);
        assert_eq!(record.leaf().unwrap().id().as_str(), expect["active_leaf"]);
        assert_eq!(json!(display(&record.transcript())), expect["display"]);
        for (id, entry) in expect["turns_state"].as_object().unwrap() {
            let mut found = value(&record.to_json())["nodes"][id]["state"][StateEntry::TURNS].take();
            if case["name"] == "r_0_5_0" {
                // Upstream drops R's turns, and we keep them.
                assert_eq!(std::mem::replace(&mut found["data"], json!([])).as_array().unwrap().len(), 2);
            }
            assert_eq!(found, *entry);
        }
    }
}

#[test]
fn values() {
    for case in cases("values-fixture") {
        on_both(|site| {
            let store = site.open();
            store.create(&ada(), "c", "Tides").unwrap();
            store.capture_values(&ada(), "c", "n_0000", &json(case["at_first_input"].clone())).unwrap();
            for (number, values) in case["exchanges"].as_array().unwrap().iter().enumerate() {
                let node = store.append(&ada(), "c", &exchange(&number.to_string())).unwrap();
                store.capture_values(&ada(), "c", &node, &json(values.clone())).unwrap();
                let own = store
                    .node(&ada(), "c", &node)
                    .unwrap()
                    .content
                    .entry(StateEntry::VALUES)
                    .map(|entry| value(&entry.data));
                assert_eq!(json!(own), case["entries"][number]);
                assert_eq!(value(&store.state(&ada(), "c", None).unwrap().values), *values);
            }
        });
    }
}

#[test]
fn checkpoint_validity() {
    for mut case in cases("checkpoint-validity") {
        case["node"]["created_at"] = json!(TIME);
        let node: Node = Node::from_json("it", &json(case["node"].clone())).unwrap();
        let root = node.parent.as_ref().map(|_| {
            Node::from_json("root", &json(json!({"children": ["it"], "created_at": TIME, "status": "ok"})))
                .unwrap()
        });
        let parts =
            Parts { nodes: root.into_iter().chain([node]).collect(), leaf: None, ..v2("c", &[]).to_parts() };
        assert_eq!(
            parts.to_record().unwrap().node("it").unwrap().checkpoint().as_str(),
            case["expected"],
            "{case}"
        );
    }
}

#[test]
fn turn_rewrite() {
    for case in cases("turn-rewrite") {
        on_both(|site| {
            let (store, p, mut node) = (site.open(), ada(), "n_0000".into());
            store.create(&p, "c", "Tides").unwrap();
            for step in case["steps"].as_array().unwrap().iter().filter(|step| step.get("turns").is_some()) {
                let text = step["content"].as_str().unwrap_or_default();
                if step["op"] == "input" {
                    node = store
                        .append(
                            &p,
                            "c",
                            &NewExchange { input: Some(Message::user(text)), ..NewExchange::default() },
                        )
                        .unwrap();
                    continue;
                } else if step["op"] == "response" {
                    store.add_message(&p, "c", &node, &Message::assistant(text)).unwrap();
                    store.finish(&p, "c", &node, Status::Ok, None).unwrap();
                }
                store.capture_turns(&p, "c", &node, &json(step["turns"].clone()), None).unwrap();
            }
            let record = get(&site.open(), "c");
            assert_eq!(value(&record.turns(None).unwrap()), case["expect"]["turns"]);
            let shown: Vec<Value> = record
                .transcript()
                .iter()
                .map(|message| json!({"role": message.role(), "content": message.text()}))
                .collect();
            assert_eq!(json!(shown), case["expect"]["display"]);
            assert_eq!(record.header.response_count, case["expect"]["response_count"]);
        });
    }
}
