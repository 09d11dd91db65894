//! What is refused, and what must work however large it is.

use serde_json::{Value, json};
use turntree::{AnyRecord, Error, Json, Message, NewExchange, Reporter, Schema, Selection, Store, limits};

use crate::support::*;

fn refusal(change: impl FnOnce(&mut Value)) -> Error {
    let mut record = value(&v2("c", &["a", "b"]).to_json());
    change(&mut record);
    AnyRecord::from_json(&json(record)).unwrap_err()
}

#[test]
fn a_wrong_schema_version_is_named() {
    for version in [json!(3), json!("2"), json!(2.0), json!(true), json!(0)] {
        let error = refusal(|record| record["schema_version"] = version.clone());
        assert!(matches!(error, Error::UnsupportedSchema { found } if found == json(version).as_str()));
    }
}

#[test]
fn a_broken_tree_names_its_node() {
    let cases = [
        ("/active_leaf", json!("gone"), "gone"),
        ("/nodes/b/parent_id", json!("gone"), "b"),
        ("/nodes/a/children", json!(["b", "b"]), "a"),
        ("/nodes/b/children", json!(["a"]), "b"),
        ("/nodes/a/selected_child", json!("a"), "a"),
    ];
    for (place, wrong, named) in cases {
        let error = refusal(|record| *record.pointer_mut(place).unwrap() = wrong);
        assert!(matches!(&error, Error::BrokenTree { node, .. } if node == named), "{place}: {error}");
    }
    let error = refusal(|record| record["nodes"]["b"]["status"] = json!("done"));
    assert!(error.to_string().contains(r#"node "b": status is "done""#), "{error}");
    assert!(matches!(
        AnyRecord::parse("{\n \"id\": oops"),
        Err(Error::InvalidJson { line: 2, column: 8, .. })
    ));
}

#[test]
fn what_is_not_a_store_is_left_alone() {
    let site = Site::file();
    let missing = Store::options().create(false).open(&site.location);
    assert!(matches!(missing, Err(Error::StoreNotFound { .. })) && !site.location.exists());
    std::fs::write(&site.location, "SQLite format 3\0").unwrap();
    assert!(matches!(Store::open(&site.location), Err(Error::NotAStore { .. })));
    assert_eq!(std::fs::read(&site.location).unwrap(), b"SQLite format 3\0");
}

#[test]
fn a_refused_write_changes_nothing() {
    on_both(|site| {
        let (store, record) = (site.open(), v1("c", &["a"]));
        put(&store, &record);
        let wrong = NewExchange { values: Some(json(json!([1]))), ..exchange("b") };
        assert!(matches!(store.append(&ada(), "c", &wrong), Err(Error::InvalidRecord { .. })));
        assert!(matches!(
            store.append(&ada(), "c", &under("gone", exchange("b"))),
            Err(Error::NodeNotFound { .. })
        ));
        assert!(matches!(
            store.append(&ada(), "gone", &exchange("b")),
            Err(Error::ConversationNotFound { .. })
        ));
        assert!(matches!(
            store.rename(&ada(), "c", "x".repeat(limits::NAME_BYTES + 1)),
            Err(Error::TooLarge { .. })
        ));
        assert_eq!(contents(&store).unwrap(), [(ada(), record.into())]);
        store.close().unwrap();
        assert!(matches!(store.list(&ada()), Err(Error::Closed)));
    });
}

fn on_a_small_stack(test: impl FnOnce() + Send) {
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(256 << 10).spawn_scoped(scope, test).unwrap().join()
    })
    .unwrap();
}

#[test]
fn deep_nesting_works_or_is_refused() {
    on_a_small_stack(|| {
        let nested =
            |depth: usize| Json::parse(&format!(r#"[{{"x":{}{}}}]"#, "[".repeat(depth), "]".repeat(depth)));
        assert!(matches!(nested(10_000), Err(Error::TooLarge { .. })));
        let site = Site::file();
        let store = site.open();
        put(&store, &v2("c", &["a"]));
        let capture = |depth| store.capture_turns(&ada(), "c", "a", &nested(depth).unwrap(), None);
        capture(500).unwrap();
        assert!(matches!(capture(510), Err(Error::TooLarge { .. })));
        let text = get(&store, "c").downgrade().unwrap().record.upgrade().record.to_json();
        assert!(AnyRecord::parse(text.as_str()).is_ok());
    });
}

#[test]
fn a_message_with_30_mib_of_attachments_is_stored() {
    let image = Random(3).bytes(1 << 20).repeat(30);
    on_both(|site| {
        let mut record = v2("c", &[]);
        record.append(&picture("look", &image)).unwrap();
        put(&site.open(), &record);
        assert!(get(&site.open(), "c") == record);
    });
}

#[test]
fn a_node_past_the_limit_is_refused() {
    let site = Site::file();
    let store = site.open();
    put(&store, &v2("c", &["a"]));
    let message = Message::assistant("x".repeat(1 << 20));
    let huge = NewExchange { messages: vec![message; (limits::NODE_BYTES >> 20) + 1], ..exchange("b") };
    assert!(matches!(store.append(&ada(), "c", &huge), Err(Error::TooLarge { .. })));
    assert_eq!(get(&store, "c").nodes().len(), 2);
}

#[test]
fn a_chain_of_100_000_works_in_every_operation() {
    const LENGTH: usize = 100_000;
    on_a_small_stack(|| {
        let (site, other, p) = (Site::file(), Site::file(), ada());
        let (store, mut record) = (site.open(), v2("c", &[]));
        let turn = json(json!([{"role": "user"}]));
        for number in 0..LENGTH {
            let exchange = NewExchange {
                input: Some(Message::user(number.to_string())),
                turns: Some(turn.clone()),
                ..NewExchange::default()
            };
            record
                .append(&NewExchange {
                    id: Some(format!("x{number}").into()),
                    status: Some(turntree::Status::Ok),
                    ..exchange
                })
                .unwrap();
        }
        put(&store, &record);
        assert!(get(&store, "c") == record);
        assert_eq!(record.checkpoint_leaf("x0").unwrap().unwrap().id(), "x99999");
        assert_eq!(store.turns(&p, "c", None).unwrap().elements().count(), LENGTH);
        store.edit(&p, "c", "x1", Message::user("edited")).unwrap();
        assert_eq!(store.select_branch(&p, "c", "x1").unwrap(), "x99999");
        store.capture_values(&p, "c", "x5", &json(json!({"seen": true}))).unwrap();
        store.capture_turns(&p, "c", "x5", &turn, None).unwrap();
        record.append(&NewExchange { turns: None, ..exchange("stale") }).unwrap();
        assert_eq!(put(&store, &record).added, 1);

        let mut reporter = Reporter::new();
        let mut shown = reporter.resume(&store.restore(&p, "c").unwrap()).unwrap();
        shown.push(Message::user("reported"));
        store.apply_report(&p, "c", &reporter.report(&shown).unwrap()).unwrap();
        store.apply_report(&p, "fresh", &Reporter::new().report(&shown).unwrap()).unwrap();
        assert!(store.transcript(&p, "fresh").unwrap() == shown && store.delete(&p, "fresh").unwrap());
        assert_eq!(store.search(&p, "99999", None).unwrap().len(), 1);
        assert!(turntree(&[&"show", &site.location, &"c"]).status.success());

        assert_eq!(store.export(site.path("v1"), Some(Schema::V1), &plainly()).unwrap().added, 1);
        assert_eq!(other.open().import(&[site.path("v1")], &plainly()).unwrap().added, 1);
        assert_eq!(other.open().transcript(&p, "c").unwrap().len(), shown.len());
        assert_eq!(store.copy(&other.open(), &forced()).unwrap().failed, 0);
        store.backup(site.path("backup")).unwrap();
        store.compact().unwrap();
        assert_sound(&store);
        assert_eq!(store.delete_partition(&p).unwrap(), 1);
        assert_eq!(store.partitions(&Selection::default()).unwrap(), []);
    });
}

#[test]
fn files_past_a_limit_are_refused_under_a_cap_on_memory_and_time() {
    let site = Site::file();
    std::fs::create_dir(site.path("conversation")).unwrap();
    for (name, start) in
        [("conversation/record.json", "{"), ("one-line.jsonl", "{"), ("indented.json", "{\n \"id\":\n")]
    {
        std::fs::write(site.path(name), start).unwrap();
        std::fs::File::options().write(true).open(site.path(name)).unwrap().set_len(3 << 30).unwrap();
    }
    std::fs::write(site.path("deep.json"), "[".repeat(10_000_000)).unwrap();
    for name in ["conversation", "one-line.jsonl", "indented.json", "deep.json"] {
        let mut capped = std::process::Command::new("sh");
        capped.args([
            "-c",
            r#"ulimit -d 1500000 && ulimit -t 30 && exec "$@""#,
            "sh",
            env!("CARGO_BIN_EXE_turntree"),
            "import",
        ]);
        let output = capped.arg(&site.location).arg(site.path(name)).output().unwrap();
        let errors = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(1) && errors.contains("is over the limit of"),
            "{name}: {errors}"
        );
    }
}
