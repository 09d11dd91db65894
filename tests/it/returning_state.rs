//! Snapshots bring back nothing that was deleted or replaced.

use serde_json::json;
use turntree::{Json, Message, NewExchange, Record, Store};

use crate::lost_writes::{assert_absent, with_both_copies};
use crate::support::*;

#[test]
fn a_capture_on_a_deleted_node_brings_back_none_of_its_state() {
    let captures = [turns(&["summary"]), turns(&["a"]), turns(&[])];
    for (captured, captures_below) in captures.iter().flat_map(|own| [(own, false), (own, true)]) {
        with_both_copies(|store, read| {
            let mut record = v2("c", &["a", "secret"]);
            record.capture_values("secret", &json(json!({"name": "secret name"}))).unwrap();
            record.capture_system_prompt("secret", &"secret prompt".into()).unwrap();
            put(store, &record);
            let mut tab = read();
            store.delete_branch(&ada(), "c", "secret").unwrap();

            tab.append(&exchange("later")).unwrap();
            tab.capture_turns("secret", captured, None).unwrap();
            tab.capture_values("secret", &json(json!({"name": "other"}))).unwrap();
            tab.capture_system_prompt("secret", &"other".into()).unwrap();
            if captures_below {
                tab.capture_turns("later", &turns(&["a", "secret", "later"]), None).unwrap();
            }
            assert_eq!(put(store, &tab).added, 1);
            assert_absent(store, "secret");
            assert_eq!(store.turns(&ada(), "c", None).unwrap(), turns(&["a", "later"]));
        });
    }
}

#[test]
fn nor_does_one_on_a_deleted_conversation_of_either_schema() {
    for is_v1 in [false, true] {
        with_both_copies(|store, read| {
            let mut old = v1("c", &["secret"]);
            old.header.created_at = "2020-01-01T00:00:00Z".parse().unwrap();
            _ = if is_v1 { put(store, &old) } else { put(store, &v2("c", &["secret"])) };
            let mut tab = read();
            let node = tab.leaf().unwrap().id().clone();
            assert!(store.delete(&ada(), "c").unwrap());
            tab.append(&exchange("later")).unwrap();
            tab.capture_turns(&node, &turns(&["summary"]), None).unwrap();
            put(store, &tab);
            assert_absent(store, "secret");
            assert_eq!(store.turns(&ada(), "c", None).unwrap(), turns(&["later"]));
        });
    }
}

#[test]
fn nor_does_one_on_more_snapshots_than_a_deletion_reads() {
    let (site, filler) = (Site::file(), "secret ".repeat(150_000));
    let (store, mut tab) = (site.open(), v2("c", &[]));
    for number in 0..20 {
        let node = tab.append(&NewExchange::default()).unwrap();
        tab.capture_turns(&node, &turns(&[&format!("secret {number}"), &filler]), None).unwrap();
    }
    put(&store, &tab);
    let leaf = tab.leaf().unwrap().id().clone();
    assert!(store.delete(&ada(), "c").unwrap());
    tab.append(&exchange("later")).unwrap();
    tab.capture_turns(&leaf, &turns(&["summary"]), None).unwrap();
    put(&store, &tab);
    assert_eq!(store.turns(&ada(), "c", None).unwrap(), turns(&["later"]));
}

#[test]
fn nor_does_a_second_one_bring_back_what_the_first_captured() {
    on_both(|site| {
        let (store, mut tab) = (site.open(), v2("c", &["a", "b"]));
        put(&store, &tab);
        store.delete_branch(&ada(), "c", "b").unwrap();
        tab.capture_turns("b", &turns(&["a", "first"]), None).unwrap();
        tab.append(&exchange("later")).unwrap();
        put(&store, &tab);
        tab.capture_turns("b", &turns(&["second"]), None).unwrap();
        put(&store, &tab);
        assert_eq!(store.turns(&ada(), "c", None).unwrap(), turns(&["a", "later"]));
    });
}

#[test]
fn an_old_tab_does_not_get_the_turns_of_a_new_conversation_with_its_id() {
    with_both_copies(|store, read| {
        put(store, &v2("c", &["secret"]));
        let mut tab = read();
        assert!(store.delete(&ada(), "c").unwrap());
        store.create(&ada(), "c", "Fresh").unwrap();
        store.capture_turns(&ada(), "c", "n_0000", &turns(&["opening"]), None).unwrap();
        tab.append(&exchange("later")).unwrap();
        put(store, &tab);
        assert_eq!(store.turns(&ada(), "c", Some("later")).unwrap(), turns(&["later"]));
    });
}

#[test]
fn a_deleted_question_may_be_asked_again() {
    with_both_copies(|store, read| {
        put(store, &v2("c", &["a", "b"]));
        let mut tab = read();
        assert!(store.delete(&ada(), "c").unwrap());
        tab.append(&under("a", NewExchange { id: Some("again".into()), ..exchange("b") })).unwrap();
        put(store, &tab);
        assert_eq!(store.turns(&ada(), "c", None).unwrap(), turns(&["b"]));
    });
}

fn plain(role: &str, text: &str) -> Message {
    Message::new(json(json!({"role": role, "content": text}))).unwrap()
}

fn said(question: &str, reply: &str) -> NewExchange {
    let (input, messages) = (Some(plain("user", question)), vec![plain("assistant", reply)]);
    NewExchange { id: Some(question.into()), input, messages, ..NewExchange::default() }
}

fn context(store: &Store, at: &str) -> Vec<String> {
    let turns = store.turns(&ada(), "c", Some(at)).unwrap();
    turns.elements().map(|turn| Message::new(turn).unwrap().text()).collect()
}

/// Drops the first turns of a node's context.
fn slide(record: &mut Record, node: &str, by: usize) {
    let window = Json::array(record.turns(Some(node)).unwrap().elements().skip(by));
    record.capture_turns(node, &window, None).unwrap();
}

#[test]
fn a_replaced_message_leaves_later_snapshots_and_its_like_stays() {
    on_both(|site| {
        let (store, mut record) = (site.open(), v2("c", &[]));
        ["a", "b", "c", "d"].iter().for_each(|text| _ = record.append(&said(text, "yes")).unwrap());
        slide(&mut record, "c", 1);
        slide(&mut record, "d", 4);
        put(&store, &record);
        store.replace_message(&ada(), "c", "b", &plain("assistant", "no")).unwrap();
        assert_eq!(context(&store, "c"), ["yes", "b", "no", "c", "yes"]);
        assert_eq!(context(&store, "d"), ["c", "yes", "d", "yes"]);
    });
}

#[test]
fn a_replaced_message_is_found_after_a_summary_and_not_mistaken_for_its_like() {
    let cases: [(_, _, &[&str], &[&str]); 6] = [
        (["r", "secret", "r"], "b", &["summary", "secret", "c", "r"], &["summary", "no", "c", "r"]),
        (["r", "secret", "r"], "b", &["summary", "secret", "more"], &["summary", "no", "more"]),
        (["yes"; 3], "b", &["summary", "yes", "c", "yes"], &["summary", "no", "c", "yes"]),
        (["yes"; 3], "b", &["yes", "c", "yes"], &["no", "c", "yes"]),
        (["yes"; 3], "a", &["yes", "c", "yes"], &["yes", "c", "yes"]),
        (["yes", "r", "yes"], "a", &["summary", "c", "yes"], &["summary", "c", "yes"]),
    ];
    for (replies, replaced, window, expected) in cases {
        on_both(|site| {
            let (store, mut record) = (site.open(), v2("c", &[]));
            for (question, reply) in ["a", "b", "c"].into_iter().zip(replies) {
                record.append(&said(question, reply)).unwrap();
            }
            let role = |text| if replies.contains(text) { "assistant" } else { "user" };
            let window = Json::array(window.iter().map(|text| plain(role(text), text).json().clone()));
            record.capture_turns("c", &window, None).unwrap();
            put(&store, &record);
            store.replace_message(&ada(), "c", replaced, &plain("assistant", "no")).unwrap();
            assert_eq!(context(&store, "c"), expected);
        });
    }
}

#[test]
fn a_redaction_holds_in_the_context_of_what_another_writer_adds() {
    for (window, redacts_first) in [(0, false), (1, false), (0, true), (1, true)] {
        with_both_copies(|store, read| {
            let mut record = v2("c", &[]);
            record.append(&said("a", "hunter2")).unwrap();
            put(store, &record);
            let mut tab = read();
            record.replace_message("a", plain("assistant", "[redacted]")).unwrap();
            tab.append(&said("b", "fine")).unwrap();
            slide(&mut tab, "b", window);
            let writers = if redacts_first { [&record, &tab] } else { [&tab, &record] };
            writers.repeat(2).into_iter().for_each(|own| _ = put(store, own));
            assert_absent(store, "hunter2");
            assert_eq!(context(store, "b"), ["a", "[redacted]", "b", "fine"][window..]);
        });
    }
}

#[test]
fn a_capture_above_a_deleted_node_leaves_the_context_of_those_below() {
    with_both_copies(|store, read| {
        put(store, &v2("c", &["a", "secret"]));
        let mut tab = read();
        store.delete_branch(&ada(), "c", "secret").unwrap();
        tab.append(&exchange("later")).unwrap();
        put(store, &tab);

        // These pin the deleted node, so the pins are never stored.
        tab.capture_turns("a", &turns(&["summary"]), None).unwrap();
        tab.capture_values("a", &json(json!({"name": "Ada"}))).unwrap();
        put(store, &tab);
        let [above, below] = ["a", "later"].map(|at| store.state(&ada(), "c", Some(at)).unwrap());
        assert_eq!((above.turns, value(&above.values)), (turns(&["summary"]), json!({"name": "Ada"})));
        assert_eq!((below.turns, value(&below.values)), (turns(&["a", "later"]), json!({})));
    });
}

#[test]
fn deleted_turns_that_only_a_pin_still_has_stay_deleted() {
    with_both_copies(|store, read| {
        put(store, &v2("c", &["a", "secret"]));
        let mut tab = read();
        store.capture_turns(&ada(), "c", "secret", &turns(&["a", "one summary"]), None).unwrap();
        store.delete_branch(&ada(), "c", "secret").unwrap();

        ["b", "c"].iter().for_each(|text| _ = tab.append(&exchange(text)).unwrap());
        tab.capture_turns("secret", &turns(&["another summary"]), None).unwrap();
        assert_eq!(put(store, &tab).added, 2);
        assert_absent(store, "secret");
        assert_eq!(store.turns(&ada(), "c", None).unwrap(), turns(&["a", "b", "c"]));
    });
}

#[test]
fn a_capture_on_a_deleted_node_leaves_the_stored_context_of_those_below() {
    on_both(|site| {
        let store = site.open();
        put(&store, &v2("c", &["a", "secret"]));
        let mut tab = get(&store, "c");
        store.delete_branch(&ada(), "c", "secret").unwrap();
        tab.append(&exchange("later")).unwrap();
        put(&store, &tab);
        store.capture_turns(&ada(), "c", "later", &turns(&["theirs"]), None).unwrap();

        tab.capture_turns("secret", &turns(&["summary"]), None).unwrap();
        assert_eq!(put(&store, &tab).added, 0);
        assert_eq!(store.turns(&ada(), "c", Some("later")).unwrap(), turns(&["theirs"]));
    });
}

#[test]
fn a_deletion_elsewhere_does_not_stop_a_tab_from_redacting_its_turns() {
    with_both_copies(|store, read| {
        put(store, &v2("c", &["hunter2", "b", "z"]));
        let mut tab = read();
        store.delete_branch(&ada(), "c", "z").unwrap();
        tab.capture_turns("hunter2", &turns(&["redacted"]), None).unwrap();
        tab.capture_turns("b", &turns(&["redacted", "b"]), None).unwrap();
        put(store, &tab);
        assert_eq!(store.turns(&ada(), "c", Some("b")).unwrap(), turns(&["redacted", "b"]));
    });
}

#[test]
fn a_tool_result_that_repeats_the_question_is_not_taken_for_it() {
    with_both_copies(|store, read| {
        put(store, &v2("c", &["a", "secret"]));
        let mut tab = read();
        store.delete_branch(&ada(), "c", "secret").unwrap();
        tab.capture_turns("secret", &turns(&["summary"]), None).unwrap();
        tab.append(&exchange("Paris")).unwrap();
        let call = json!({"content_type": "tool_request", "name": "weather", "arguments": {"city": "Paris"}});
        let result = json!({"content_type": "tool_result", "value": "20", "request": call});
        let own = json(json!([
            turn("user", "Paris"),
            {"role": "assistant", "contents": [call]},
            {"role": "user", "contents": [result]},
            turn("assistant", "Sunny."),
        ]));
        tab.capture_turns("Paris", &own, None).unwrap();
        put(store, &tab);
        assert_eq!(store.turns(&ada(), "c", None).unwrap(), own);
    });
}
