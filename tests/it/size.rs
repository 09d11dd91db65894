//! Bytes stored and bytes written.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use turntree::faults::{self, Operation};
use turntree::{Json, Message, Mode, NewExchange, Record, StateEntry, Store};

use crate::support::*;

/// The size of the file that `fill` leaves, once closed.
fn size_after(fill: impl FnOnce(&Store)) -> u64 {
    let site = Site::file();
    fill(&site.open());
    site.file_size()
}

fn prose(id: &str, exchanges: usize) -> Record {
    let (mut random, mut record) =
        (Random(id.bytes().map(u64::from).fold(0, |seed, byte| seed * 131 + byte)), v2(id, &[]));
    (0..exchanges)
        .for_each(|_| _ = record.append(&NewExchange { id: None, ..exchange(&random.words(100)) }).unwrap());
    record
}

/// Counts the bytes that are read from and written to the site's files.
fn meter(site: &Site) -> (faults::Watch, impl Fn() -> [usize; 2] + use<>) {
    let counts = Arc::new([AtomicUsize::new(0), AtomicUsize::new(0)]);
    let seen = Arc::clone(&counts);
    let watch = faults::watch(site.directory(), move |_, operation| {
        match operation {
            Operation::Read { len, .. } => seen[0].fetch_add(len, Ordering::Relaxed),
            Operation::Write { data, .. } => seen[1].fetch_add(data.len(), Ordering::Relaxed),
            _ => 0,
        };
        Ok(())
    });
    (watch.unwrap(), move || [0, 1].map(|at| counts[at].swap(0, Ordering::Relaxed)))
}

#[test]
fn a_snapshot_on_every_node_costs_little_more_than_deltas() {
    let deltas = prose("c", 300);
    let mut snapshots = deltas.clone();
    for node in deltas.nodes().skip(1) {
        let entry = StateEntry::new("chatlas", Mode::Snapshot, deltas.turns(Some(node.id())).unwrap());
        snapshots.content_mut(node.id()).unwrap().set_entry(StateEntry::TURNS, Some(entry));
    }
    let [deltas, snapshots] = [deltas, snapshots].map(|record| {
        size_after(|store| {
            put(store, &record);
            assert!(get(store, "c") == record);
        })
    });
    println!("300 nodes: {deltas} bytes as deltas, {snapshots} as snapshots");
    assert!(snapshots as f64 <= 1.5 * deltas as f64);
}

#[test]
fn an_image_that_is_mentioned_16_times_is_stored_once_as_bytes() {
    let image = Random(1).bytes(3_000_000);
    let size = size_after(|store| {
        store.create(&ada(), "c", "Tides").unwrap();
        (0..8).for_each(|n| _ = store.append(&ada(), "c", &picture(&n.to_string(), &image)).unwrap());
    });
    println!("a 3 MB image, 16 times: {size} bytes");
    assert!(size <= 3_750_000);
}

#[test]
fn save_400_writes_about_as_much_as_save_10() {
    let (site, mut random) = (Site::file(), Random(1));
    let (store, (_watch, take), dependency) = (site.open(), meter(&site), random.words(9000));
    let mut record = v2("c", &[]);
    let written: Vec<usize> = (0..416)
        .map(|_| {
            let node = record.append(&NewExchange { id: None, ..exchange(&random.words(60)) }).unwrap();
            record.add_message(&node, widget(&dependency)).unwrap();
            record.capture_system_prompt(&node, &dependency[..2000].into()).unwrap();
            put(&store, &record);
            take()[1]
        })
        .collect();
    // Enough of them that each half has several of the log's checkpoints.
    let [early, late] = [2, 216].map(|from| written[from..from + 200].iter().sum::<usize>());
    println!("200 saves write {early} bytes early and {late} late");
    assert!(late as f64 <= 1.5 * early as f64);
    assert_eq!(store.stats().unwrap().total.shared_values, 2);
}

/// What the rows of a conversation take once `grow` has been called with each number below `count`.
fn stored_after(count: usize, mut grow: impl FnMut(&Store, usize)) -> u64 {
    let site = Site::file();
    let store = site.open();
    store.create(&ada(), "c", "Tides").unwrap();
    (0..count).for_each(|number| grow(&store, number));
    assert_sound(&store);
    store.stats().unwrap().total.stored_bytes
}

#[test]
fn a_sliding_window_costs_what_enters_it() {
    let all: Vec<Json> = (0..300).map(|seed| json(turn("user", &Random(seed).words(200)))).collect();
    let [deltas, window] = [usize::MAX, 50].map(|width| {
        stored_after(all.len(), |store, last| {
            let (node, window) = (
                store.append(&ada(), "c", &NewExchange::default()).unwrap(),
                Json::array(&all[last.saturating_sub(width)..=last]),
            );
            store.capture_turns(&ada(), "c", &node, &window, None).unwrap();
            assert!(store.turns(&ada(), "c", None).unwrap() == window);
        })
    });
    assert!(window as f64 <= 1.1 * deltas as f64, "{window} against {deltas}");
}

#[test]
fn small_changes_to_large_values_cost_what_changed() {
    let [once, often] = [1, 60].map(|count| {
        let (mut random, mut rows) =
            (Random(1), (0..2000).map(|seed| (seed, Random(seed).words(8))).collect::<Vec<_>>());
        stored_after(count, |store, _| {
            (0..3).for_each(|_| rows[random.below(2000)].0 += 7);
            let values = json(serde_json::json!({"table": {"rows": rows}}));
            store
                .append(&ada(), "c", &NewExchange { values: Some(values.clone()), ..NewExchange::default() })
                .unwrap();
            assert!(store.state(&ada(), "c", None).unwrap().values == values);
        })
    });
    assert!(often <= 3 * once, "{often} against {once}");
}

#[test]
fn a_long_exchange_writes_what_is_added_to_it() {
    for streams in [false, true] {
        let (site, mut random, mut text) = (Site::file(), Random(1), String::new());
        let (store, values) = (site.open(), Some(json(serde_json::json!({"notes": random.bytes(100_000)}))));
        store.create(&ada(), "c", "Tides").unwrap();
        store
            .append(
                &ada(),
                "c",
                &NewExchange { values, status: Some(turntree::Status::Pending), ..exchange("a") },
            )
            .unwrap();
        let (_watch, take) = meter(&site);
        let written = [(); 4].map(|()| {
            for words in (0..300).map(|_| random.words(60)) {
                text.push_str(&words);
                match streams {
                    true => store.replace_message(&ada(), "c", "a", &Message::assistant(&text)).unwrap(),
                    false => store.add_message(&ada(), "c", "a", &Message::assistant(words)).unwrap(),
                }
            }
            take()[1]
        });
        assert!(written[3] as f64 <= 1.5 * written[0] as f64, "{written:?}");
        assert!(texts(&site.open().transcript(&ada(), "c").unwrap()).concat().ends_with(&text));
    }
}

#[test]
fn a_list_reads_the_same_whatever_the_conversations_weigh() {
    let read = [1_000, 1_000_000].map(|bytes| {
        let site = Site::file();
        for number in 0..50 {
            let mut record = v2(&number.to_string(), &[]);
            record.append(&picture("look", &Random(number).bytes(bytes))).unwrap();
            put(&site.open(), &record);
        }
        let (_watch, take) = meter(&site);
        assert_eq!(site.open().list(&ada()).unwrap().len(), 50);
        take()[0]
    });
    assert!(read[1] <= read[0] + 4096, "{read:?}");
}

#[test]
fn size_bytes_never_exceeds_the_json() {
    on_both(|site| {
        let store = site.open();
        for record in [v1("empty", &[]), v1("short", &["a"]), prose("long", 50).downgrade().unwrap().record] {
            put(&store, &record);
            let entry =
                store.list(&ada()).unwrap().into_iter().find(|entry| entry.id == record.header.id).unwrap();
            assert!((1..=record.to_json().as_str().len() as u64).contains(&entry.size_bytes));
        }
    });
}

#[test]
fn compacting_returns_the_space_of_what_was_deleted() {
    let fill =
        |store: &Store, count| (0..count).for_each(|n: usize| _ = put(store, &prose(&n.to_string(), 40)));
    let fresh = size_after(|store| fill(store, 10));
    let compacted = size_after(|store| {
        fill(store, 200);
        (10..200).for_each(|n| assert!(store.delete(&ada(), &n.to_string()).unwrap()));
        assert!(store.compact().unwrap().erased);
    });
    // Each deletion leaves a tombstone, here of under 1 KiB. With a key, where pages fall differs from run to run.
    let (tombstones, spare_pages) = (190 * 1024, 16 * 4096);
    assert!(compacted <= fresh + tombstones + spare_pages, "{compacted} against {fresh}");
}

#[test]
fn compacting_leaves_no_trace_of_what_was_deleted() {
    let (site, secret) = (Site::file(), turntree::Partition::new("chat", "SECRET-OWNER"));
    let store = site.open();
    for n in 0..200 {
        put(&store, &v2(&format!("kept {n}"), &["fine"]));
        for partition in [&ada(), &secret] {
            let mut record = v2(&format!("SECRET-ID {n}"), &["SECRET-TEXT"]);
            record.header.title = "SECRET-TITLE".into();
            store.put(partition, &record.into()).unwrap();
        }
    }
    let has_trace = || {
        files(site.directory()).iter().any(|(_, bytes)| bytes.windows(7).any(|window| window == b"SECRET-"))
    };
    assert!(has_trace());
    (0..200).for_each(|n| assert!(store.delete(&ada(), &format!("SECRET-ID {n}")).unwrap()));
    assert_eq!(store.delete_partition(&secret).unwrap(), 200);
    assert!(store.compact().unwrap().erased);
    assert!(!has_trace());
    assert_eq!(ids(&store, &ada()).len(), 200);
}
