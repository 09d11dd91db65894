//! Format 1 is fixed: every later turntree must open the store in `tests/format-1`, and find all of it.

use std::path::{Path, PathBuf};

use serde_json::json;
use turntree::{
    Describe, Json, Message, Mode, NewExchange, Outcome, Partition, Reporter, Selection, StateEntry, Store,
    TitleSource,
};

use crate::support::*;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1").join(name)
}

/// Every list entry, record, kept original and report mark, a line for each conversation.
fn everything(store: &Store) -> String {
    let line = |(partition, entry): (Partition, turntree::ListEntry)| {
        let record = store.get_as_stored(&partition, &entry.id).unwrap().unwrap().to_json();
        let original = store
            .original(&partition, &entry.id)
            .unwrap()
            .map_or_else(Json::null, |original| original.to_json());
        let marks =
            Json::parse(&store.restore(&partition, &entry.id).unwrap()).unwrap().get("marks").unwrap();
        format!("{}\n", Json::array([(partition, entry).describe(), record, original, marks]).to_portable())
    };
    store.list_all(&Selection::default(), None, None).unwrap().into_iter().map(line).collect()
}

#[test]
fn a_store_of_format_1_opens_whole() {
    let site = Site::file();
    std::fs::write(&site.location, std::fs::read(fixture("store.redb")).unwrap()).unwrap();
    let (store, bob) = (site.open(), Partition::new("chat", "bob@example.com"));
    assert!(everything(&store) == std::fs::read_to_string(fixture("contents.jsonl")).unwrap());
    assert_sound(&store);

    // What no read shows: a tombstone, a past title, a report's number, an alias and waiting history.
    assert_eq!(store.put(&bob, &v1("deleted", &["a"]).into()).unwrap().outcome, Outcome::StillDeleted);
    let mut stale = v1("renamed", &[]);
    (stale.header.title, stale.header.title_source) = ("First".into(), Some(TitleSource::User));
    assert_eq!(store.put(&bob, &stale.into()).unwrap().outcome, Outcome::Unchanged);
    assert!(store.apply_report(&bob, "told", r#"{"id":"tab.1"}"#).unwrap().contains("unchanged"));
    assert_eq!(
        store.import(&[crate::history::history(&site, [v1("new", &["a"])])], &plainly()).unwrap().added,
        1
    );
    assert_eq!(ids(&store, &ada()), ["new", "c_tides", "c_knots"]);
    store
        .export(site.path("bob"), None, &turntree::TransferOptions { selection: (&bob).into(), ..plainly() })
        .map(drop)
        .unwrap();
    assert_eq!(store.import(&[site.path("bob")], &plainly()).unwrap().unchanged, 4);

    store.append(&bob, "long", &exchange("later")).unwrap();
    assert_eq!(store.delete_partition(&bob).unwrap(), 4);
    assert_sound(&store);
}

#[test]
#[ignore = "made the fixture, which must never be made again"]
fn write_the_fixture() {
    assert!(!fixture("store.redb").exists());
    let (store, bob, mut random) =
        (Store::open(fixture("store.redb")).unwrap(), Partition::new("chat", "bob@example.com"), Random(1));
    assert_eq!(store.import(&[sample_history()], &plainly()).unwrap().added, 3);

    // Packed and loose runs, both compressions, a row in pieces, each kind of shared value, and a patch.
    let mut long = v2("long", &[]);
    long.header.extra.push(("later".into(), Json::parse(r#"[1.0,18446744073709551616,"\ud83d"]"#).unwrap()));
    long.header.bookmark_state_id = Some("bookmark".into());
    store.put(&bob, &long.into()).unwrap();
    for number in 0..20 {
        let system_prompt =
            Some("You answer questions about tides, briefly, and in metres above chart datum.".into());
        let values = (number % 7 == 0).then(|| json(json!({"number": number})));
        store
            .append(
                &bob,
                "long",
                &NewExchange {
                    id: Some(format!("x{number}").into()),
                    system_prompt,
                    values,
                    ..exchange(&random.words(60))
                },
            )
            .unwrap();
    }
    store.append(&bob, "long", &under("x3", picture("look", &random.bytes(9000)))).unwrap();
    store.add_message(&bob, "long", "look", &widget(&random.words(20))).unwrap();
    store.add_message(&bob, "long", "look", &Message::assistant(random.words(3200))).unwrap();
    store.append(&bob, "long", &NewExchange { turns: None, ..exchange(&random.words(1200)) }).unwrap();
    let mut long = store.get(&bob, "long").unwrap().unwrap();
    let window = Json::array(long.turns(Some("x5")).unwrap().elements().skip(2));
    long.content_mut("x5")
        .unwrap()
        .set_entry(StateEntry::TURNS, Some(StateEntry::new("chatlas", Mode::Snapshot, window)));
    long.content_mut("x19")
        .unwrap()
        .set_entry("app:unknown", Some(StateEntry::new("other", Mode::Delta, Json::null())));
    long.content_mut("x18")
        .unwrap()
        .set_entry(StateEntry::TURNS, Some(StateEntry::new("other", Mode::Delta, turns(&["a"]))));
    store.put(&bob, &long.into()).unwrap();

    let mut unversioned = value(&v1("converted", &["a"]).to_json());
    unversioned["nodes"]["n_0001"]["ui"][0]["version"].take();
    for record in [
        turntree::RecordV1::from_json(&json(unversioned)).unwrap(),
        v1("deleted", &["a"]),
        v1("renamed", &["a"]),
    ] {
        store.put(&bob, &record.into()).unwrap();
    }
    store.append(&bob, "converted", &exchange("b")).unwrap();
    store.delete(&bob, "deleted").unwrap();
    ["First", "Second"].into_iter().for_each(|title| store.rename(&bob, "renamed", title).unwrap());
    store.apply_report(&bob, "told", &Reporter::named("tab").report(&[Message::user("a")]).unwrap()).unwrap();
    store.compact().unwrap();
    std::fs::write(fixture("contents.jsonl"), everything(&store)).unwrap();
}
