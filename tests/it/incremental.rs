//! Reads and writes that need no whole record.

use serde_json::json;
use turntree::{Checkpoint, Error, Message, Mode, NewExchange, StateEntry, Status, TitleSource};

use crate::support::*;

#[test]
fn an_exchange_is_opened_streamed_captured_and_finished() {
    on_both(|site| {
        let (store, p) = (site.open(), ada());
        store.create(&p, "c", "Tides").unwrap();
        assert!(matches!(store.create(&p, "c", "Again"), Err(Error::InvalidOperation { .. })));
        let node = store
            .append(&p, "c", &NewExchange { input: Some(Message::user("a")), ..NewExchange::default() })
            .unwrap();
        assert!(get(&store, "c").is_interrupted());
        store.stream_message(&p, "c", &node, &Message::assistant("re")).unwrap();
        store.replace_message(&p, "c", &node, &Message::assistant("re: a")).unwrap();
        store.capture_turns(&p, "c", &node, &turns(&["a"]), None).unwrap();
        store.capture_system_prompt(&p, "c", &node, &"Be brief.".into()).unwrap();
        store.capture_values(&p, "c", &node, &json(json!({"port": "Brest"}))).unwrap();
        store.finish(&p, "c", &node, Status::Error, Some("key sk-123 is invalid")).unwrap();
        store.rename(&p, "c", "Brest").unwrap();

        let record = get(&site.open(), "c");
        let stored = record.node(&node).unwrap();
        assert_eq!(
            value(stored.error.as_ref().unwrap()),
            json!({"message": "The response could not be completed."})
        );
        assert_eq!((stored.checkpoint(), record.header.response_count), (Checkpoint::Valid, 1));
        assert_eq!(
            (record.header.title.escaped(), record.header.title_source),
            ("Brest", Some(TitleSource::User))
        );
        assert_eq!(texts(&store.transcript(&p, "c").unwrap()), ["a", "re: a"]);
        let (state, before) =
            (store.state(&p, "c", None).unwrap(), store.state_before(&p, "c", &node).unwrap());
        assert_eq!((state.turns, state.kind.unwrap().escaped()), (turns(&["a"]), "chatlas"));
        assert_eq!(
            (state.system_prompt, value(&state.values)),
            (Some("Be brief.".into()), json!({"port": "Brest"}))
        );
        assert_eq!(
            (before.turns, before.system_prompt, value(&before.values)),
            (turns(&[]), None, json!({}))
        );
    });
}

#[test]
fn edit_retry_and_regenerate_open_siblings() {
    on_both(|site| {
        let (store, p) = (site.open(), ada());
        put(&store, &v2("c", &["a", "b", "c"]));
        let regenerated = store.retry(&p, "c", "b").unwrap();
        assert!(store.edit(&p, "c", "b", Message::user("off the branch")).is_err());
        let retried = store.regenerate(&p, "c", &regenerated).unwrap();
        let edited = store.edit(&p, "c", &retried, Message::user("B")).unwrap();
        assert_eq!(store.siblings(&p, "c", "b").unwrap(), ["b".into(), regenerated, retried, edited.clone()]);
        assert_eq!(texts(&store.transcript(&p, "c").unwrap()), ["a", "re: a", "B"]);
        assert_eq!(store.turns(&p, "c", None).unwrap(), turns(&["a"]));
        assert_eq!(store.node(&p, "c", &edited).unwrap().content.status, Status::Pending);

        assert_eq!(store.select_branch(&p, "c", "b").unwrap(), "c");
        let last =
            |count| store.last(&p, "c", count).unwrap().into_iter().map(|node| node.id).collect::<Vec<_>>();
        assert_eq!((last(2), last(9).len()), (vec!["b".into(), "c".into()], 3));
    });
}

#[test]
fn versions_skip_branches_that_cannot_be_resumed() {
    let mut record = v2("c", &["a", "b"]);
    record.append(&under("n_0000", NewExchange { messages: Vec::new(), ..exchange("pending") })).unwrap();
    record.append(&under("n_0000", exchange("z"))).unwrap();
    assert_eq!(
        record.versions("z").unwrap().iter().map(|node| node.id().as_str()).collect::<Vec<_>>(),
        ["a", "z"]
    );
    assert!(record.checkpoint_leaf("pending").unwrap().is_none());
    assert_eq!(record.switch_version("z", 1).unwrap(), None);
    assert_eq!(record.switch_version("z", -1).unwrap().unwrap(), "b");
    assert_eq!(record.node_of_message(2).unwrap().id(), "b");
    assert!(record.node_of_message(1).is_err() && record.node_of_message(4).is_err());
    assert_eq!(record.open(None, None).unwrap(), "n_0005");
}

#[test]
fn a_capture_is_a_delta_only_when_it_extends_the_parent() {
    on_both(|site| {
        let (store, p) = (site.open(), ada());
        put(&store, &v2("c", &["a", "b", "c"]));
        let mode = |node| store.node(&p, "c", node).unwrap().content.entry(StateEntry::TURNS).unwrap().mode;
        store.capture_turns(&p, "c", "b", &turns(&["a", "b", "more"]), None).unwrap();
        assert_eq!(["b", "c"].map(mode), [Mode::Delta, Mode::Snapshot]);
        store.capture_turns(&p, "c", "b", &turns(&["summary"]), None).unwrap();
        assert_eq!(mode("b"), Mode::Snapshot);
        assert_eq!(store.turns(&p, "c", None).unwrap(), turns(&["a", "b", "c"]));
    });
}

#[test]
fn mixed_or_malformed_state_is_stored_but_not_folded() {
    on_both(|site| {
        let (store, mut record) = (site.open(), v2("c", &["a", "b", "c"]));
        let mut set = |node, key, entry| record.content_mut(node).unwrap().set_entry(key, Some(entry));
        set("b", StateEntry::TURNS, StateEntry::new("other", Mode::Delta, turns(&["b"])));
        set("a", "app:own", StateEntry::new("x", Mode::Snapshot, json(json!(1))));
        set("c", StateEntry::VALUES, StateEntry::new("x", Mode::Snapshot, json(json!(1))));
        put(&store, &record);
        assert_eq!(get(&store, "c"), record);
        assert!(!store.state(&ada(), "c", Some("b")).unwrap().available);
        assert!(
            matches!(store.turns(&ada(), "c", Some("b")), Err(Error::TurnsUnavailable { node }) if node == "b")
        );
        assert!(
            matches!(store.turns(&ada(), "c", None), Err(Error::MalformedState { node, .. }) if node == "c")
        );
    });
}

#[test]
fn an_append_with_an_id_is_safe_to_repeat() {
    on_both(|site| {
        let store = site.open();
        put(&store, &v2("c", &["a"]));
        (0..2).for_each(|_| _ = store.append(&ada(), "c", &exchange("b")).unwrap());
        assert_eq!(store.turns(&ada(), "c", None).unwrap(), turns(&["a", "b"]));
        assert!(
            store.append(&ada(), "c", &NewExchange { id: Some("b".into()), ..exchange("other") }).is_err()
        );
    });
}

#[test]
fn threads_that_append_to_one_conversation_lose_nothing() {
    on_both(|site| {
        let store = site.open();
        store.create(&ada(), "c", "Tides").unwrap();
        let append = |thread: usize| {
            (0..20).for_each(|n| {
                _ = site.open().append(&ada(), "c", &exchange(&format!("{thread}-{n}"))).unwrap()
            })
        };
        std::thread::scope(|scope| (0..8).for_each(|thread| _ = scope.spawn(move || append(thread))));
        assert_eq!(store.turns(&ada(), "c", None).unwrap().elements().count(), 320);
    });
}

#[test]
fn threads_that_share_a_store_lose_nothing_in_their_own_conversations_or_a_common_one() {
    on_both(|site| {
        let store = site.open();
        store.create(&ada(), "common", "Tides").unwrap();
        let write = |own: String| {
            store.create(&ada(), &own, "Knots").unwrap();
            for n in 0..40 {
                let new = exchange(&format!("{own}-{n}"));
                store.append(&ada(), &own, &new).unwrap();
                store.append(&ada(), "common", &new).unwrap();
            }
            assert_eq!(store.turns(&ada(), &own, None).unwrap().elements().count(), 80);
        };
        std::thread::scope(|scope| {
            (0..8).for_each(|thread| _ = scope.spawn(move || write(format!("c{thread}"))))
        });
        assert_eq!(site.open().turns(&ada(), "common", None).unwrap().elements().count(), 640);
    });
}
