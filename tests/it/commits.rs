//! The core: commits of edits, state under any key, revisions and lists.

use serde_json::json;
use turntree::{
    Edit, Error, Exchange, ListOptions, Message, Mode, NewConversation, Order, Outcome, Partition, Record,
    Selection, StateEntry, Status, Store, Timestamp,
};

use crate::model::Script;
use crate::properties::for_scripts;
use crate::support::*;

fn create() -> Edit {
    Edit::Create { title: "Tides".into(), created_at: None }
}

fn add(node: &str, parent: &str) -> Edit {
    let exchange = Box::new(Exchange::new(Timestamp::now(), Status::Ok, None));
    Edit::Add { node: node.into(), parent: Some(parent.into()), exchange }
}

fn set(node: &str, key: &str, entry: StateEntry) -> Edit {
    Edit::SetState { node: node.into(), key: key.into(), entry: Some(entry) }
}

fn items(store: &Store, partition: &Partition, node: &str, key: &str) -> Vec<Vec<u8>> {
    let fold = store.read(partition, "c", |chat| chat.fold_bytes(Some(node), &key.into())).unwrap().unwrap();
    fold.iter().flat_map(|bytes| bytes.items()).map(<[u8]>::to_vec).collect()
}

#[test]
fn a_commit_lands_whole_or_not_at_all() {
    on_both(|site| {
        let store = site.open();
        assert!(matches!(
            store.commit(&ada(), "c", &[add("a", "n_0000")]),
            Err(Error::ConversationNotFound { .. })
        ));
        let revision = store.expecting(0).commit(&ada(), "c", &[create(), add("a", "n_0000")]).unwrap();
        let before = get(&store, "c");
        let failing = [Edit::Rename("Lost".into()), add("b", "a"), add("c", "missing")];
        assert!(matches!(store.commit(&ada(), "c", &failing), Err(Error::NodeNotFound { .. })));
        let stale = store.expecting(revision - 1);
        assert!(matches!(stale.commit(&ada(), "c", &failing[..2]), Err(Error::Conflict { .. })));
        assert!(matches!(stale.delete(&ada(), "c"), Err(Error::Conflict { .. })));
        assert_eq!(store.commit(&ada(), "c", &[create()]).unwrap(), revision);
        assert_eq!(get(&site.open(), "c"), before);
        assert_eq!(store.expecting(revision).commit(&ada(), "c", &failing[..2]).unwrap(), revision + 1);
    });
}

#[test]
fn bytes_are_stored_once_and_travel_as_json() {
    on_both(|site| {
        let (store, mut random) = (site.open(), Random(1));
        let messages: Vec<Vec<u8>> = (0..50).map(|_| random.bytes(2000)).collect();
        let list = |mode, range: std::ops::Range<usize>| {
            StateEntry::byte_list("raw", mode, messages[range].iter().map(Vec::as_slice))
        };
        store
            .commit(
                &ada(),
                "c",
                &[create(), add("early", "n_0000"), set("early", "write", list(Mode::Snapshot, 10..50))],
            )
            .unwrap();
        let edits = [
            add("a", "n_0000"),
            set("a", "list", list(Mode::Snapshot, 0..30)),
            Edit::Move { node: "early".into(), parent: "a".into() },
        ];
        site.open().commit(&ada(), "c", &edits).unwrap();
        store
            .commit(
                &ada(),
                "c",
                &[
                    set("early", "list", list(Mode::Delta, 30..50)),
                    set("a", "one", StateEntry::bytes("png", &[0, 255])),
                ],
            )
            .unwrap();
        assert!(store.stats().unwrap().total.stored_bytes < 105_000);

        let other = Site::file();
        assert_eq!(store.export(other.path("all.jsonl"), None, &plainly()).unwrap().added, 1);
        assert_eq!(other.open().import(&[other.path("all.jsonl")], &plainly()).unwrap().added, 1);
        for store in [store, other.open()] {
            assert!(
                items(&store, &ada(), "early", "list") == messages
                    && items(&store, &ada(), "early", "one") == [[0, 255]]
            );
            assert!(store.stats().unwrap().total.stored_bytes < 105_000);
        }
    });
}

/// Random edits through two handles, against nodes that each hold their whole fold.
#[test]
fn folds_survive_any_edits() {
    for_scripts(16, 700, |site, p, mut script| {
        let stores = [site.open(), site.open()];
        stores[0].commit(p, "c", &[create()]).unwrap();
        // Each node's id, its parent's, its list and its value.
        let mut nodes =
            vec![("n_0000".to_owned(), String::new(), Vec::<Vec<u8>>::new(), Vec::<Vec<u8>>::new())];
        let item =
            |script: &mut Script<'_>| Random(script.pick(20) as u64).bytes([0, 5, 40, 3000][script.pick(4)]);
        while !script.0.is_empty() {
            let (store, at) = (&stores[script.pick(2)], nodes.len() - 1 - script.pick(nodes.len().min(5)));
            let (id, parent, mut list, mut value) = nodes[at].clone();
            if script.pick(6) == 0 && at > 0 {
                store.commit(p, "c", &[Edit::DeleteNodes(vec![id.as_str().into()])]).unwrap();
                nodes.remove(at);
                nodes.iter_mut().filter(|node| node.1 == id).for_each(|child| child.1.clone_from(&parent));
                continue;
            }
            let new = format!("x{}", script.0.len());
            let mut edits = vec![add(&new, &id)];
            let (mode, added) = (
                [Mode::Delta, Mode::Delta, Mode::Snapshot][script.pick(3)],
                [item(&mut script), item(&mut script)],
            );
            list.drain(..if mode == Mode::Snapshot { list.len().min(3) } else { 0 });
            list.extend(added.clone());
            let own = if mode == Mode::Snapshot { &list[..] } else { &added };
            edits.extend([set(
                &new,
                "list",
                StateEntry::byte_list("raw", mode, own.iter().map(Vec::as_slice)),
            )]);
            if script.pick(2) == 0 {
                let mut bytes = value.concat();
                let cut = script.pick(200) * bytes.len() / 200;
                bytes.splice(cut..bytes.len().min(cut + script.pick(99)), item(&mut script));
                edits.push(set(&new, "value", StateEntry::bytes("raw", &bytes)));
                value = vec![bytes];
            }
            store.commit(p, "c", &edits).unwrap();
            nodes.push((new, id, list, value));
        }
        for (store, (id, _, list, value)) in [site.open(), stores[0].clone()]
            .iter()
            .flat_map(|store| nodes.iter().map(move |node| (store, node)))
        {
            assert!(
                items(store, p, id, "list") == *list && items(store, p, id, "value") == *value,
                "at {id}"
            );
        }
    });
}

#[test]
fn overwritten_and_deleted_text_leaves_no_trace() {
    let site = Site::file();
    let (store, mut random) = (site.open(), Random(1));
    // It is too short to be compressed, and so shows in the file for as long as it is stored.
    let secret = |number: u8| {
        Random(number.into()).bytes(9).iter().map(|byte| char::from(b'A' + byte % 26)).collect::<String>()
    };
    let has = |number| {
        files(site.directory())
            .iter()
            .any(|(_, bytes)| bytes.windows(9).any(|window| window == secret(number).as_bytes()))
    };
    put(&store, &v2("c", &["a", &secret(1)]));
    store
        .add_message(&ada(), "c", "a", &Message::assistant(format!("{} {}", secret(2), random.words(3))))
        .unwrap();
    store.update(&ada(), "c", &json(json!({"name": secret(3)}))).unwrap();
    assert!(store.compact().unwrap().erased && (1..4).all(has));

    store.delete_branch(&ada(), "c", &secret(1)).unwrap();
    store.replace_message(&ada(), "c", "a", &Message::assistant("[redacted]")).unwrap();
    store.update(&ada(), "c", &json(json!({"name": null}))).unwrap();
    assert!(store.compact().unwrap().erased);
    assert_eq!([1, 2, 3].map(has), [false; 3]);

    // Of a long string, which is a shared value, only the part that is kept stays.
    let long = random.words(5000);
    store.add_message(&ada(), "c", "a", &Message::assistant(&long)).unwrap();
    assert_eq!(store.stats().unwrap().total.shared_values, 1);
    store.replace_message(&ada(), "c", "a", &Message::assistant(&long[..100])).unwrap();
    assert_eq!(store.stats().unwrap().total.shared_values, 0);
    assert_eq!(texts(&site.open().transcript(&ada(), "c").unwrap())[3], long[..100]);
    assert_sound(&store);
}

#[test]
fn pages_in_any_order_and_filter_are_those_of_the_whole_list() {
    on_both(|site| {
        let (store, mut random) = (site.open(), Random(1));
        let partitions = [ada(), Partition::new("chat", "bob")];
        for number in 0..60 {
            let created_at = Timestamp::from_micros((random.below(12) as i64 - 2) * 1_000_000).ok();
            let metadata =
                Some(json(json!({"pinned": (number % 3 == 0).then_some(true), "folder": number % 2})));
            let new = NewConversation { metadata, created_at, ..NewConversation::default() };
            store
                .create_with(&partitions[usize::from(number % 5 == 0)], &format!("c{number}"), &new)
                .unwrap();
        }
        store.update(&ada(), "c1", &json(json!({"pinned": true}))).unwrap();
        assert!(store.delete(&ada(), "c3").unwrap());
        let filters = [None, Some(json!({"pinned": true})), Some(json!({"pinned": null, "folder": 1}))];
        for (order, filter) in [Order::Created, Order::Updated]
            .into_iter()
            .flat_map(|order| filters.clone().map(|filter| (order, filter)))
        {
            for selection in [Selection::default(), (&ada()).into()] {
                let mut whole = store.list_all(&selection, None, None).unwrap();
                let matches = |metadata: serde_json::Value| {
                    filter
                        .iter()
                        .flat_map(|filter| filter.as_object().unwrap())
                        .all(|(key, wanted)| metadata[key] == *wanted)
                };
                whole.retain(|(_, entry)| matches(value(&entry.metadata)));
                if order == Order::Updated {
                    whole.sort_by_key(|(_, entry)| -entry.written_at.micros());
                }
                let (mut options, mut paged) = (
                    ListOptions { order, filter: filter.clone().map(json), after: None, limit: Some(4) },
                    Vec::new(),
                );
                while let page @ [.., (_, last)] = &store.list_all_with(&selection, &options).unwrap()[..] {
                    assert!(page.len() == 4 || paged.len() + page.len() == whole.len());
                    options.after = Some(last.cursor_in(order));
                    paged.extend_from_slice(page);
                }
                assert!(paged.len() > 8 && paged == whole, "{order} {filter:?} {selection:?}");
            }
        }
    });
}

#[test]
fn a_move_can_be_taken_back_and_a_fork_has_one_branch() {
    on_both(|site| {
        let (store, bob) = (site.open(), Partition::new("chat", "bob"));
        let mut record = v2("c", &["a", "b"]);
        record.append(&under("a", picture("look", &Random(1).bytes(5000)))).unwrap();
        put(&store, &record);
        put(&store, &v1("old", &["a", "b"]));
        let before = contents(&store).unwrap();
        for (from, to) in [(&ada(), &bob), (&bob, &ada())] {
            assert_eq!(store.move_to(from, to, None).unwrap(), 2);
            assert_eq!((ids(&store, from).len(), ids(&store, to).len()), (0, 2));
        }
        assert_eq!(contents(&store).unwrap(), before);
        record.append(&exchange("later")).unwrap();
        assert_eq!(put(&store, &record).added, 1);
        assert_eq!(get(&store, "c"), record);

        for (id, at) in [("c", "b"), ("old", "n_0004")] {
            let fork = store.fork(&ada(), id, Some(&bob), Some(at)).unwrap();
            assert_eq!(store.turns(&bob, &fork, None).unwrap(), turns(&["a", "b"]));
            let [old, new] =
                [(&ada(), id), (&bob, &fork)].map(|(p, id)| store.entry(p, id).unwrap().unwrap());
            assert_eq!((new.schema, new.nodes), (old.schema, if id == "c" { 3 } else { 4 }));
        }
    });
}

#[test]
fn a_move_undoes_no_redaction_and_no_deletion() {
    on_both(|site| {
        let (store, bob) = (site.open(), Partition::new("chat", "bob"));
        put(&store, &v2("c", &["a", "b"]));
        put(&store, &v2("gone", &["secret"]));
        let [stale, deleted]: [Record; 2] =
            ["c", "gone"].map(|id| Record::from_json(&get(&store, id).to_json()).unwrap());
        store.replace_message(&ada(), "c", "a", &Message::assistant("[redacted]")).unwrap();
        store.delete_branch(&ada(), "c", "b").unwrap();
        assert!(store.delete(&ada(), "gone").unwrap());
        for (from, to) in [(&ada(), &bob), (&bob, &ada())] {
            assert_eq!(store.move_to(from, to, None).unwrap(), 1);
            store.put(to, &stale.clone().into()).unwrap();
            assert_eq!(texts(&store.transcript(to, "c").unwrap()), ["a", "[redacted]"]);
            assert_eq!(store.put(to, &deleted.clone().into()).unwrap().outcome, Outcome::StillDeleted);
        }
        assert_sound(&store);
    });
}

#[test]
fn a_move_onto_a_copy_that_differs_is_refused() {
    on_both(|site| {
        let (store, bob) = (site.open(), Partition::new("chat", "bob"));
        put(&store, &v2("c", &["a"]));
        store.put(&bob, &get(&store, "c").into()).unwrap();
        store.add_message(&ada(), "c", "a", &Message::assistant("Only Ada's.")).unwrap();
        let before = contents(&store).unwrap();
        assert!(matches!(store.move_to(&ada(), &bob, Some("c")), Err(Error::Conflict { .. })));
        assert_eq!(contents(&store).unwrap(), before);
    });
}

#[test]
fn a_shared_fork_has_no_metadata_and_no_later_values() {
    let (site, bob) = (Site::file(), Partition::new("chat", "bob"));
    let (store, mut record) = (site.open(), v1("c", &["a", "b"]));
    record.header.values = Some(json(json!({"note": "secret"})));
    put(&store, &record);
    store.update(&ada(), "c", &json(json!({"folder": "secret"}))).unwrap();
    let secrets = |to: &Partition, at| {
        let fork = store.fork(&ada(), "c", Some(to), at).unwrap();
        let (entry, record) =
            (store.entry(to, &fork).unwrap().unwrap(), store.get_as_stored(to, &fork).unwrap().unwrap());
        [entry.metadata.to_string(), format!("{:?}", record.header().values)]
            .map(|text| text.contains("secret"))
    };
    assert_eq!([secrets(&ada(), None), secrets(&bob, Some("n_0002"))], [[true; 2], [false; 2]]);
}

#[test]
fn a_page_by_last_write_is_found_among_many_matches() {
    let site = Site::file();
    let store = site.open();
    for number in 0..700 {
        let new = [create(), Edit::Update(json(json!({"kept": number % 5 > 0})))];
        store.commit(&ada(), &number.to_string(), &new).unwrap();
    }
    store.rename(&ada(), "1", "Latest").unwrap();
    let filter = Some(json(json!({"kept": true})));
    let options = ListOptions { order: Order::Updated, filter, limit: Some(6), after: None };
    let page = store.list_with(&ada(), &options).unwrap();
    assert_eq!(
        page.iter().map(|entry| &entry.id).collect::<Vec<_>>(),
        ["1", "699", "698", "697", "696", "694"]
    );
}
