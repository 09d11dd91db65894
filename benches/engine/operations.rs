//! Every operation on one conversation: a tiny one, a very long one, and a tiny one in a crowded store.

use std::cell::LazyCell;
use std::time::Duration;

use criterion::Criterion;
use turntree::{AnyRecord, Json, Message, Partition, Record, Store, TransferOptions};

use crate::workload::Workload;
use crate::{ada, scratch, timed};

struct Scene {
    store: Store,
    record: Record,
    whole: AnyRecord,
    leaf: String,
    turns: Json,
    _directory: tempfile::TempDir,
}

impl Scene {
    fn new(length: usize, others: usize) -> Self {
        let (directory, mut workload) = (scratch(), Workload::new());
        let (store, record) =
            (Store::open(directory.path().join("store")).unwrap(), workload.record("c", length));
        let line = |number: usize| {
            format!(
                r#"{{"chat_id":"chat","scope":"{}","record":{}}}"#,
                number / 20,
                workload.record(&number.to_string(), 1).to_json()
            ) + "\n"
        };
        std::fs::write(directory.path().join("others.jsonl"), (0..others).map(line).collect::<String>())
            .unwrap();
        assert_eq!(
            store
                .import(&[directory.path().join("others.jsonl")], &TransferOptions::default())
                .unwrap()
                .added,
            others as u64
        );
        let (leaf, turns) = (record.leaf().unwrap().id().to_string(), record.turns(None).unwrap());
        Self { store, whole: record.clone().into(), record, leaf, turns, _directory: directory }
    }
}

type Operation = fn(&Scene, &Partition, u64) -> turntree::Result<()>;

const OPERATIONS: [(&str, Operation); 14] = [
    ("get", |scene, p, _| scene.store.get(p, "c").map(drop)),
    ("turns", |scene, p, _| scene.store.turns(p, "c", None).map(drop)),
    ("state", |scene, p, _| scene.store.state(p, "c", None).map(drop)),
    ("transcript", |scene, p, _| scene.store.transcript(p, "c").map(drop)),
    ("last", |scene, p, _| scene.store.last(p, "c", 10).map(drop)),
    ("siblings", |scene, p, _| scene.store.siblings(p, "c", &scene.leaf).map(drop)),
    ("list", |scene, p, _| scene.store.list(p).map(drop)),
    ("search", |scene, p, _| scene.store.search(p, "lighthouse", None).map(drop)),
    ("put unchanged", |scene, p, _| scene.store.put(p, &scene.whole).map(drop)),
    ("rename", |scene, p, run| scene.store.rename(p, "c", run.to_string())),
    ("replace_message", |scene, p, run| {
        scene.store.replace_message(p, "c", &scene.leaf, &Message::assistant(run.to_string()))
    }),
    ("capture_turns", |scene, p, _| scene.store.capture_turns(p, "c", &scene.leaf, &scene.turns, None)),
    ("select", |scene, p, run| {
        scene.store.select(p, "c", scene.record.nodes().nth_back(run as usize % 2).unwrap().id())
    }),
    ("replace and delete", |scene, p, _| {
        scene.store.replace(p, &scene.whole).and_then(|()| scene.store.delete(p, "c")).map(drop)
    }),
];

pub fn all(criterion: &mut Criterion) {
    for (name, length, others) in [("tiny", 2, 0), ("long", 10_000, 0), ("crowded", 2, 100_000)] {
        let (scene, mut group) =
            (LazyCell::new(|| Scene::new(length, others)), criterion.benchmark_group(name));
        group
            .sample_size(10)
            .warm_up_time(Duration::from_millis(50))
            .measurement_time(Duration::from_millis(400));
        for (name, operation) in OPERATIONS {
            group.bench_function(name, |bencher| {
                scene.store.replace(&ada(), &scene.whole).unwrap();
                bencher.iter_custom(|runs| {
                    timed(|| (0..runs).for_each(|run| operation(&scene, &ada(), run).unwrap()))
                });
            });
        }
    }
}
