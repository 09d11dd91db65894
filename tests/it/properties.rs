//! Random operations against trivial models, the same on every run.

use std::cell::Cell;
use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use turntree::{Json, NodeContent, Partition, Record, RecordV1, Store};

use crate::model::{self, Script};
use crate::support::*;

/// Runs `test` on random scripts, each in a partition of its own.
pub fn for_scripts(cases: usize, longest: usize, test: impl Fn(&Site, &Partition, Script<'_>)) {
    on_both(|site| {
        let cases = rounds("TURNTREE_CASES", cases) as u32;
        let config = Config {
            cases,
            rng_seed: RngSeed::Fixed(crate::disk_faults::seed()),
            failure_persistence: None,
            max_shrink_iters: 40,
            ..Config::default()
        };
        let count = Cell::new(0);
        let outcome = TestRunner::new(config).run(&prop::collection::vec(any::<u8>(), 0..longest), |bytes| {
            test(site, &Partition::new("chat", count.replace(count.get() + 1).to_string()), Script(&bytes));
            Ok(())
        });
        outcome.unwrap();
    });
}

#[test]
fn one_writer_agrees_with_the_model() {
    for_scripts(24, 1500, |site, partition, script| model::run(|| site.open(), partition, script));
}

/// The questions on the way to each exchange, with the turns there.
fn branches(record: &Record) -> Vec<(Vec<String>, Json)> {
    let branch = |id: &str| {
        let path = record.path(Some(id)).unwrap();
        (
            path.iter().filter_map(|node| Some(node.input.as_ref()?.text())).collect(),
            record.turns(Some(id)).unwrap(),
        )
    };
    record.nodes().filter(|node| node.input.is_some()).map(|node| branch(node.id())).collect()
}

/// Three tabs change their own copies, save them and reload, in any order.
fn stale_writers<C: NodeContent>(
    (site, partition, mut script): (&Site, &Partition, Script<'_>),
    start: Record<C>,
    load: impl Fn(&Store) -> Record<C>,
    change: impl Fn(&mut Record<C>, &mut Script<'_>),
    as_v2: impl Fn(&Record<C>) -> Record,
) {
    let stores = [site.open(), site.open(), site.open()];
    stores[0].put(partition, &start.clone().into()).unwrap();
    let mut tabs = [start.clone(), start.clone(), start];
    // Every list of turns that any writer has saved at each exchange.
    let mut saved = BTreeMap::<Vec<String>, Vec<Json>>::new();
    while !script.0.is_empty() {
        let at = script.pick(3);
        match script.pick(8) {
            0 => tabs[at] = load(&stores[at]),
            1..=4 => change(&mut tabs[at], &mut script),
            _ => {
                stores[at].put(partition, &tabs[at].clone().into()).unwrap();
                branches(&as_v2(&tabs[at]))
                    .into_iter()
                    .for_each(|(path, turns)| saved.entry(path).or_default().push(turns));
                let mut stored = branches(&site.open().get(partition, "c").unwrap().unwrap());
                stored.sort_by(|a, b| a.0.cmp(&b.0));
                assert!(stored.iter().map(|(path, _)| path).eq(saved.keys()), "{stored:?} against {saved:?}");
                assert!(
                    stored.iter().all(|(path, turns)| saved[path].contains(turns)),
                    "{stored:?} against {saved:?}"
                );
                let again = stores[at].put(partition, &tabs[at].clone().into()).unwrap();
                assert_eq!(again.outcome, turntree::Outcome::Unchanged);
            }
        }
    }
}

#[test]
fn stale_v1_writers_lose_nothing() {
    let change = |record: &mut RecordV1, script: &mut Script<'_>| {
        if script.pick(4) == 0 {
            let replies: Vec<_> = record.nodes().skip(1).step_by(2).map(|node| node.id().clone()).collect();
            let leaf = replies.get(script.pick(replies.len() + 1)).cloned();
            *record = turntree::Parts { leaf, ..record.to_parts() }.to_record().unwrap();
        }
        say(record, &format!("question {}", script.0.len()));
    };
    for_scripts(40, 120, |site, partition, script| {
        let load = |store: &Store| {
            RecordV1::from_json(&store.get_as_stored(partition, "c").unwrap().unwrap().to_json()).unwrap()
        };
        stale_writers((site, partition, script), v1("c", &[]), load, change, |record| {
            record.upgrade().record
        });
    });
}
