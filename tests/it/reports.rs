//! Transcript reports.

use serde_json::json;
use turntree::{Error, Json, Message, Partition, Reporter, Store};

use crate::properties::for_scripts;
use crate::support::*;

/// Reports as a client does, and returns the bytes sent.
fn send(store: &Store, partition: &Partition, reporter: &mut Reporter, shown: &[Message]) -> usize {
    let report = reporter.report(shown).unwrap();
    match store.apply_report(partition, "c", &report) {
        Err(Error::Resync { .. }) => {
            reporter.resync();
            return report.len() + send(store, partition, reporter, shown);
        }
        acknowledgement => reporter.acknowledge(&acknowledgement.unwrap()).unwrap(),
    }
    report.len()
}

fn chat(texts: &[&str]) -> Vec<Message> {
    texts
        .iter()
        .map(|text| if text.starts_with('u') { Message::user(*text) } else { Message::assistant(*text) })
        .collect()
}

fn size(messages: &[Message]) -> usize {
    Json::array(messages).as_str().len()
}

#[test]
fn bytes_grow_linearly_and_a_stored_branch_costs_almost_nothing() {
    let (site, mut random, mut reporter) = (Site::file(), Random(1), Reporter::new());
    let (store, dependency) = (site.open(), random.words(100));
    let (mut shown, mut sent, mut at_200) = (Vec::new(), 0, 0);
    for number in 1..=400 {
        let replies = [Message::assistant(random.words(80))]
            .into_iter()
            .chain((number % 5 == 0).then(|| widget(&dependency)));
        for message in [Message::user(random.words(20))].into_iter().chain(replies) {
            shown.push(message);
            sent += send(&store, &ada(), &mut reporter, &shown);
        }
        at_200 = if number == 200 { sent } else { at_200 };
    }
    assert!(store.transcript(&ada(), "c").unwrap() == shown);
    assert_eq!(get(&store, "c").nodes().len(), 401);
    assert!(
        sent as f64 <= 2.2 * at_200 as f64 && sent as f64 <= 1.2 * size(&shown) as f64,
        "{sent} {at_200} {}",
        size(&shown)
    );

    send(&store, &ada(), &mut reporter, &[&shown[..2], &chat(&["u edited", "a"])].concat());
    assert!(send(&store, &ada(), &mut reporter, &shown) < 100);
    assert_eq!(get(&store, "c").nodes().len(), 402);

    let mut reconnected = Reporter::new();
    assert!(reconnected.resume(&store.restore(&ada(), "c").unwrap()).unwrap() == shown);
    shown.push(widget(&dependency));
    assert!(send(&store, &ada(), &mut reconnected, &shown) < 100);
    assert!(store.transcript(&ada(), "c").unwrap() == shown);
}

#[test]
fn a_changed_past_is_a_branch_and_turns_are_captured_as_usual() {
    on_both(|site| {
        let (store, p, mut reporter) = (site.open(), ada(), Reporter::new());
        let mut show = |texts: &[&str]| {
            send(&store, &p, &mut reporter, &chat(texts));
            assert_eq!(store.transcript(&p, "c").unwrap(), chat(texts));
            let record = get(&store, "c");
            (record.leaf().unwrap().id().clone(), record.nodes().len())
        };
        show(&["greeting"]);
        show(&["greeting", "u1"]);
        let (first, _) = show(&["greeting", "u1", "a1", "more"]);
        store.capture_turns(&p, "c", &first, &turns(&["u1"]), None).unwrap();
        let (second, nodes) = show(&["greeting", "u1", "a1", "more", "u2", "a2"]);
        assert_eq!((nodes, get(&store, "c").header.title.escaped()), (4, "u1"));
        assert_eq!(show(&["greeting", "u1", "a1 transformed"]).1, 5);
        assert_eq!(show(&["greeting", "u1"]).1, 6);
        assert_eq!(show(&[]).1, 6);
        assert_eq!(show(&["greeting", "u1", "a1", "more", "u2", "a2"]), (second, 6));
        assert_eq!(store.turns(&p, "c", None).unwrap(), turns(&["u1"]));
    });
}

#[test]
fn conversations_from_elsewhere_can_be_reported_on() {
    on_both(|site| {
        let (store, mut greeted) = (site.open(), v2("c", &["a"]));
        greeted.add_message("n_0000", Message::assistant("on the root")).unwrap();
        for record in [greeted.into(), v1("c", &["a"]).into()] {
            store.replace(&ada(), &record).unwrap();
            let mut reporter = Reporter::new();
            let restored = reporter.resume(&store.restore(&ada(), "c").unwrap()).unwrap();
            for shown in [[&restored[..], &chat(&["u2"])].concat(), chat(&["u other"]), restored] {
                send(&store, &ada(), &mut reporter, &shown);
                assert_eq!(store.transcript(&ada(), "c").unwrap(), shown);
            }
            assert_eq!(store.turns(&ada(), "c", None).unwrap(), turns(&["a"]));
        }
    });
}

#[test]
fn an_idle_tabs_report_does_not_undo_a_deletion() {
    on_both(|site| {
        let (store, mut reporter) = (site.open(), Reporter::new());
        send(&store, &ada(), &mut reporter, &chat(&["u1", "a1"]));
        store.delete(&ada(), "c").unwrap();
        send(&store, &ada(), &mut reporter, &chat(&["u1", "a1"]));
        assert!(ids(&store, &ada()).is_empty());
        send(&store, &ada(), &mut reporter, &chat(&["u1", "a1", "u2"]));
        assert_eq!(store.transcript(&ada(), "c").unwrap(), chat(&["u2"]));
        send(&store, &ada(), &mut reporter, &chat(&["u1", "a1", "u2", "a2"]));
        assert_eq!(store.transcript(&ada(), "c").unwrap(), chat(&["u2", "a2"]));
        assert_eq!(store.search(&ada(), "u1", None).unwrap(), []);
    });
}

#[test]
fn bad_reports_are_refused() {
    let (site, mut reporter) = (Site::file(), Reporter::new());
    let (store, shown) = (site.open(), [widget(&"x".repeat(1 << 20))]);
    send(&store, &ada(), &mut reporter, &shown);
    let before = get(&store, "c");
    let apply = |report: serde_json::Value| store.apply_report(&ada(), "c", &report.to_string()).unwrap_err();
    let malformed = [
        json!([]),
        json!({"id": "x"}),
        json!({"id": "x.1", "v": 2}),
        json!({"id": "x.1", "after": 3}),
        json!({"id": "x.1", "add": [{"segments": []}]}),
        json!({"id": "x.1", "add": [{"role": "user", "htmlDeps": [0]}]}),
        json!({"id": "x.1", "deps": [{"in": "1.1.AAAAAAAAAAA"}]}),
    ];
    assert!(malformed.into_iter().all(|report| matches!(apply(report), Error::InvalidReport { .. })));
    for mark in ["1.1.AAAAAAAAAAA", "4294967295.1.AAAAAAAAAAA", "1.0.AAAAAAAAAAA", "nonsense"] {
        assert!(matches!(apply(json!({"id": "x.1", "add": [mark]})), Error::Resync { .. }));
    }
    let mark = value(&Json::parse(&store.restore(&ada(), "c").unwrap()).unwrap())["marks"][0].take();
    let many = json!({"role": "user", "htmlDeps": vec![0; 1000]});
    assert!(matches!(
        apply(json!({"id": "x.1", "add": [many], "deps": [{"in": mark, "at": 0}]})),
        Error::TooLarge { .. }
    ));
    assert!(matches!(
        store.apply_report(
            &Partition::new("chat", "eve"),
            "c",
            &json!({"id": "x.1", "add": [mark]}).to_string()
        ),
        Err(Error::Resync { .. })
    ));
    assert!(get(&store, "c") == before);
}

#[test]
fn the_documented_vectors_hold() {
    let (site, mut reporter) = (Site::file(), Reporter::named("tab"));
    let store = site.open();
    for line in include_str!("../../docs/report-vectors.jsonl").lines() {
        let step = Json::parse(line).unwrap();
        let field = |key| step.get(key).unwrap();
        let shown: Vec<Message> =
            field("displayed").elements().map(|message| Message::new(message).unwrap()).collect();
        assert_eq!(reporter.report(&shown).unwrap(), field("report").as_str());
        let answer =
            Json::parse(&store.apply_report(&ada(), "c", field("report").as_str()).unwrap()).unwrap();
        assert!(
            ["id", "outcome", "marks"].iter().all(|key| answer.get(key) == field("acknowledgement").get(key)),
            "{answer}"
        );
        reporter.acknowledge(answer.as_str()).unwrap();
        assert_eq!(store.transcript(&ada(), "c").unwrap(), shown);
    }
}

#[derive(Default)]
struct Tab {
    reporter: Reporter,
    shown: Vec<Message>,
    past: Vec<Vec<Message>>,
}

#[test]
fn the_stored_transcript_always_ends_equal_to_the_displayed_one() {
    for_scripts(60, 300, |site, p, mut script| {
        let (store, mut tabs) = (site.open(), [Tab::default(), Tab::default()]);
        send(&store, p, &mut tabs[0].reporter, &[]);
        // Reports and acknowledgements that are under way. Each may arrive late, twice or never.
        let (mut reports, mut answers) = (Vec::<(String, Vec<Message>)>::new(), Vec::<String>::new());
        while !script.0.is_empty() {
            let tab = &mut tabs[script.pick(2)];
            let text = script.pick(4).to_string();
            let from_r = json!({"role": "assistant", "segments": [], "htmlDeps": [{"name": text}, 7]});
            let message = [
                Message::user(text.as_str()),
                Message::assistant(text.as_str()),
                widget(&text),
                Message::new(json(from_r)).unwrap(),
            ][script.pick(4)]
            .clone();
            let at = script.pick(tab.shown.len() + 1);
            tab.past.push(tab.shown.clone());
            match script.pick(12) {
                0..=4 => tab.shown.push(message),
                5 => tab.shown.truncate(at),
                6 => _ = tab.shown.splice(at..tab.shown.len().min(at + 1), [message]),
                7 => tab.shown = tab.past[script.pick(tab.past.len())].clone(),
                8 => tab.reporter = Reporter::new(),
                9 => tab.shown = tab.reporter.resume(&store.restore(p, "c").unwrap()).unwrap(),
                _ => {
                    let record = store.get(p, "c").unwrap().unwrap();
                    let node = record.nodes().nth(script.pick(record.nodes().len())).unwrap();
                    store.add_message(p, "c", node.id(), &message).unwrap();
                }
            }
            match script.pick(6) {
                0 => reports.push((tab.reporter.report(&tab.shown).unwrap(), tab.shown.clone())),
                1 if !reports.is_empty() => {
                    let (before, (report, shown)) =
                        (store.get(p, "c").unwrap(), &reports[script.pick(reports.len())]);
                    match store.apply_report(p, "c", report) {
                        Ok(answer) if answer.contains("updated") => {
                            assert_eq!(&store.transcript(p, "c").unwrap(), shown);
                            answers.push(answer);
                        }
                        Ok(_) | Err(Error::Resync { .. }) => assert_eq!(store.get(p, "c").unwrap(), before),
                        Err(error) => panic!("{error}"),
                    }
                }
                2 if !answers.is_empty() => {
                    tab.reporter.acknowledge(&answers[script.pick(answers.len())]).unwrap()
                }
                _ => {
                    let before = store.get(p, "c").unwrap().unwrap();
                    send(&store, p, &mut tab.reporter, &tab.shown);
                    let after = store.get(p, "c").unwrap().unwrap();
                    assert_eq!(after.transcript(), tab.shown);
                    assert!(
                        before.nodes().all(|old| after
                            .node(old.id())
                            .unwrap()
                            .messages
                            .starts_with(&old.messages))
                    );
                }
            }
        }
    });
}

#[test]
fn a_report_that_is_repeated_or_overtaken_changes_nothing() {
    on_both(|site| {
        let (store, mut reporter) = (site.open(), Reporter::new());
        let [early, late] = [&["u1"][..], &["u1", "a1"]].map(|texts| reporter.report(&chat(texts)).unwrap());
        store.apply_report(&ada(), "c", &late).unwrap();
        send(&store, &ada(), &mut Reporter::new(), &chat(&["u1", "a1", "u from another tab"]));
        let before = get(&store, "c");
        for report in [&early, &late] {
            reporter.acknowledge(&site.open().apply_report(&ada(), "c", report).unwrap()).unwrap();
            assert_eq!(get(&store, "c"), before);
        }
        assert!(!reporter.report(&chat(&["u1", "a1"])).unwrap().contains("add"));
    });
}
