//! From v2 to v1.

use serde_json::json;
use turntree::{Json, Message, NewExchange, NoteKind, Record, RecordV1, Schema};

use crate::model::Script;
use crate::support::*;

/// The turns and the displayed text at the end of each branch, and at the active leaf first.
fn branches(record: &Record) -> Vec<(Json, Vec<String>)> {
    let ends = record.leaf().into_iter().chain(record.nodes().filter(|node| node.children().len() == 0));
    let shown = |id| {
        record
            .path(Some(id))
            .unwrap()
            .iter()
            .flat_map(|node| node.content().displayed())
            .map(Message::text)
            .collect()
    };
    ends.map(|end| (record.turns(Some(end.id())).unwrap(), shown(end.id()))).collect()
}

fn branch(record: &RecordV1, end: Option<&str>) -> (Json, Vec<String>) {
    let path = record.path(end).unwrap();
    (
        record.turns(end).unwrap(),
        path.iter().flat_map(|node| texts(node.ui.as_deref().unwrap_or_default())).collect(),
    )
}

#[test]
fn what_shinychat_0_7_wrote_comes_back_exactly() {
    let mut record = v1("c", &["a", "b"]);
    record = turntree::Parts { leaf: Some("n_0002".into()), ..record.to_parts() }.to_record().unwrap();
    say(&mut record, "edited");
    let back = record.upgrade().record.downgrade().unwrap();
    assert_eq!((value(&back.record.to_json()), back.dropped), (value(&record.to_json()), vec![]));
}

#[test]
fn every_branch_keeps_its_turns_and_messages() {
    for seed in 0..300 {
        let (bytes, mut record) = (Random(seed).bytes(60), v2("c", &[]));
        let mut script = Script(&bytes);
        while !script.0.is_empty() {
            let node = record.nodes().nth(script.pick(record.nodes().len())).unwrap().id().clone();
            let text = script.0.len().to_string();
            match script.pick(9) {
                0 => record.capture_turns(&node, &turns(&[&text]), None),
                1 => record.add_message(&node, Message::assistant(text.as_str())),
                2 => record.set_active_leaf(&node),
                3 => record
                    .append(&NewExchange { turns: None, messages: Vec::new(), ..exchange(&text) })
                    .map(drop),
                4 => record
                    .append(&under(&node, NewExchange { turns: None, input: None, ..exchange(&text) }))
                    .map(drop),
                5 => record.append(&under(&node, exchange(&text))).map(drop),
                _ => record.append(&exchange(&text)).map(drop),
            }
            .unwrap();
        }
        let (old, expected) = (record.downgrade().unwrap().record, branches(&record));
        assert_eq!(RecordV1::from_json(&old.to_json()).unwrap(), old);
        assert_eq!(branch(&old, None), expected[0], "seed {seed}");
        let found: Vec<_> = old.nodes().map(|node| branch(&old, Some(node.id()))).collect();
        assert!(expected.iter().all(|own| found.contains(own) || own.1.is_empty()), "seed {seed}");
        // shinychat 0.7.2 can go on only where each node of the path holds one group of turns.
        let groups = expected[0].0.elements().count();
        assert!(groups == 0 || old.path(None).unwrap().len() == groups, "seed {seed}");
    }
}

#[test]
fn turns_that_were_cut_at_one_exchange_show_no_message_twice() {
    let (all, cut_at) = (["a", "b", "c", "d"], "c");
    for (kept, replies) in (0..6).flat_map(|kept| [(kept, 1), (kept, 3)]) {
        let mut record = v2("c", &all);
        for node in (1..replies).flat_map(|_| all) {
            record.add_message(node, Message::assistant("more")).unwrap();
        }
        record.capture_turns(cut_at, &Json::array(turns(&all).elements().take(kept)), None).unwrap();
        let old = record.downgrade().unwrap().record;
        assert_eq!(branches(&old.upgrade().record), branches(&record), "{kept} turns, {replies} replies");
        let sizes: Vec<_> =
            old.path(None).unwrap().iter().map(|node| node.ui.as_ref().unwrap().len()).collect();
        assert_eq!(sizes, [1, replies].repeat(4));
    }
}

#[test]
fn no_branch_shows_a_message_twice_wherever_turns_were_cut() {
    for seed in 0..300 {
        let (bytes, mut record) = (Random(seed).bytes(40), v2("c", &["first"]));
        let mut script = Script(&bytes);
        while !script.0.is_empty() {
            let node = record.nodes().nth(1 + script.pick(record.nodes().len() - 1)).unwrap().id().clone();
            let (text, all) = (script.0.len().to_string(), record.turns(Some(&node)).unwrap());
            match script.pick(5) {
                0 => record.capture_turns(&node, &Json::array(all.elements().take(2 * script.pick(4))), None),
                1 => record.add_message(&node, Message::assistant(text.as_str())),
                2 => record.append(&under(&node, exchange(&text))).map(drop),
                _ => record.append(&exchange(&text)).map(drop),
            }
            .unwrap();
        }
        let found = branches(&record.downgrade().unwrap().record.upgrade().record);
        assert!(branches(&record).iter().all(|own| found.contains(own)), "seed {seed}");
    }
}

#[test]
fn turns_that_come_late_or_stand_alone_show_no_message_twice() {
    let mut late = v2("c", &["a"]);
    late.append(&NewExchange { turns: None, ..exchange("b") }).unwrap();
    late.append(&NewExchange { turns: Some(turns(&["b", "c"])), ..exchange("c") }).unwrap();

    let (mut alone, steps) = (v2("c", &[]), ["looking", "found", "High."]);
    let said = |role, text| json(json!({"role": role, "content": text}));
    let own = [said("user", "a")].into_iter().chain(steps.map(|text| said("assistant", text)));
    let (messages, turns) = (steps.map(Message::assistant).into(), Some(Json::array(own)));
    alone.append(&NewExchange { messages, turns, ..exchange("a") }).unwrap();
    for record in [late, alone] {
        assert_eq!(branches(&record.downgrade().unwrap().record.upgrade().record), branches(&record));
    }
}

#[test]
fn a_store_goes_back_in_place_and_says_what_it_dropped() {
    on_both(|site| {
        let (store, mut record) = (site.open(), v2("c", &["a", "b"]));
        record.capture_values("a", &json(json!({"port": "Brest"}))).unwrap();
        record.capture_turns("b", &turns(&["summary"]), None).unwrap();
        record.append(&NewExchange { values: Some(json(json!({"port": "Cork"}))), ..exchange("c") }).unwrap();
        put(&store, &record);
        put(&store, &v1("old", &["a"]));

        let plan = store.downgrade(true, &plainly()).unwrap();
        assert_eq!(get(&store, "c"), record);
        assert_eq!(store.downgrade(false, &plainly()).unwrap(), plan);
        assert_eq!((plan.updated, plan.unchanged), (1, 1));
        let dropped: Vec<_> = plan.notes.iter().map(|note| (note.kind, &note.reason[..20])).collect();
        assert_eq!(
            dropped,
            [(NoteKind::Dropped, "the context before a"), (NoteKind::Dropped, "values other than th")]
        );

        assert!(store.list(&ada()).unwrap().iter().all(|entry| entry.schema == Schema::V1));
        let state = store.state(&ada(), "c", None).unwrap();
        assert_eq!((state.turns, value(&state.values)), (turns(&["summary", "c"]), json!({"port": "Cork"})));
        assert_eq!(texts(&store.transcript(&ada(), "c").unwrap()), texts(&record.transcript()));
    });
}

#[test]
fn merging_across_the_way_back_duplicates_nothing() {
    let (site, backup, mut record) = (Site::file(), Site::file(), v2("c", &["a", "b"]));
    record.append(&under("a", exchange("c"))).unwrap();
    let store = site.open();
    put(&store, &record);
    put(&backup.open(), &record);
    assert_eq!(store.downgrade(false, &plainly()).unwrap().updated, 1);
    assert_eq!(backup.open().copy(&store, &plainly()).unwrap().unchanged, 1);
    assert_eq!(store.list(&ada()).unwrap()[0].schema, Schema::V1);
    assert_eq!(store.copy(&backup.open(), &forced()).unwrap().failed, 0);
    assert_eq!(branches(&get(&backup.open(), "c")), branches(&record));
}
