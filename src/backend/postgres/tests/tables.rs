use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use super::super::transaction::{Transaction, begin_read};
use super::proxy::Proxy;
use super::{Schema, table_name};
use crate::backend::contract::{TABLE, count, get, increment, key, noise, put, rows, store};
use crate::backend::{Bounds, FORMAT, Read, Write, open};
use crate::{Error, Json, Message, NewExchange, Partition, Record, Reporter, Store};

#[test]
fn round_trips_do_not_grow_with_the_rows() {
    let Some(schema) = Schema::new() else { return };
    let (proxy, through) = Proxy::start(&schema);
    let backend = schema.open(&through).unwrap();
    // Opening ends without waiting, so its last message could be counted below.
    put(&*backend, &key(2, 0), b"").unwrap();
    for rows in [1, 2000] {
        proxy.batches.store(0, Ordering::SeqCst);
        let job = &mut |tables: &dyn Write| {
            increment(tables, 1)?;
            (1..=rows).try_for_each(|n| store(tables, &key(1, n), b"row"))
        };
        backend.write(job).unwrap();
        assert_eq!(proxy.batches.load(Ordering::SeqCst), 2);
    }
}

#[test]
fn round_trips_do_not_grow_with_the_conversation() {
    let Some(schema) = Schema::new() else { return };
    let (proxy, through) = Proxy::start(&schema);
    let (url, p) = (format!("{}&{through}", schema.url), Partition::new("chat", "ada"));
    let exchange = |number: u32| {
        let text = format!("{:?}", noise(number, 2000));
        NewExchange {
            turns: Some(Json::array([Json::from(text.as_str())])),
            messages: vec![Message::assistant(text)],
            ..NewExchange::default()
        }
    };
    // It keeps the pool's connection open, while each operation starts with nothing in memory.
    let writer = Store::open(&url).unwrap();
    let [short, long] = [10, 1000].map(|length| {
        let (id, mut record) = (&length.to_string(), Record::new(length.to_string(), "Tides"));
        let first = record.append(&exchange(0)).unwrap();
        (1..length).for_each(|number| _ = record.append(&exchange(number)).unwrap());
        writer.put(&p, &record.clone().into()).unwrap();
        record.append(&exchange(length)).unwrap();
        let operations: [&dyn Fn(&Store) -> bool; 9] = [
            &|store| store.get(&p, id).is_ok(),
            &|store| store.turns(&p, id, None).is_ok(),
            &|store| store.transcript(&p, id).is_ok(),
            &|store| store.list(&p).is_ok(),
            &|store| store.put(&p, &record.clone().into()).is_ok(),
            &|store| store.append(&p, id, &exchange(7)).is_ok(),
            &|store| store.select_branch(&p, id, &first).is_ok(),
            &|store| {
                store.apply_report(&p, id, &Reporter::new().report(&record.transcript()).unwrap()).is_ok()
            },
            &|store| store.delete(&p, id).is_ok(),
        ];
        operations.map(|operation| {
            let store = Store::open(&url).unwrap();
            proxy.batches.store(0, Ordering::SeqCst);
            assert!(operation(&store));
            proxy.batches.load(Ordering::SeqCst)
        })
    });
    // A transaction that only read ends without waiting, so that message may be counted with the next.
    assert!(short.iter().zip(long).all(|(short, long)| long <= short + 2), "{short:?} {long:?}");
}

#[test]
fn writers_to_different_partitions_do_not_wait() {
    let Some(schema) = Schema::new() else { return };
    let backend = schema.open("").unwrap();
    let job = &mut |tables: &dyn Write| {
        increment(tables, 1)?;
        backend.write(&mut |tables| increment(tables, 2))
    };
    backend.write(job).unwrap();
    assert_eq!((count(&*backend, 1), count(&*backend, 2)), (1, 1));
}

#[test]
fn a_deadlock_is_retried() {
    let Some(schema) = Schema::new() else { return };
    let backend = schema.open("").unwrap();
    let (both_hold_one, runs) = (Barrier::new(2), AtomicUsize::new(0));
    let write = |first, second| {
        backend.write(&mut |tables| {
            increment(tables, first)?;
            if runs.fetch_add(1, Ordering::SeqCst) < 2 {
                both_hold_one.wait();
            }
            increment(tables, second)
        })
    };
    thread::scope(|scope| {
        scope.spawn(|| write(1, 2).unwrap());
        write(2, 1).unwrap();
    });
    assert_eq!((runs.into_inner(), count(&*backend, 1), count(&*backend, 2)), (3, 2, 2));
}

#[test]
fn more_threads_than_connections_take_turns() {
    let Some(schema) = Schema::new() else { return };
    let backend = schema.open(&format!("pool_size=2&application_name={}", schema.name)).unwrap();
    thread::scope(|scope| {
        for _ in 0..12 {
            scope.spawn(|| backend.write(&mut |tables| increment(tables, 1)).unwrap());
        }
    });
    let sessions =
        format!("SELECT count(*) FROM pg_stat_activity WHERE application_name = '{}'", schema.name);
    assert!(matches!(schema.connect().integer(&sessions, &[]).unwrap(), Some(1 | 2)));
    assert_eq!(count(&*backend, 1), 12);
}

#[test]
fn a_job_may_be_larger_than_the_buffers() {
    let Some(schema) = Schema::new() else { return };
    let backend = schema.open("").unwrap();
    let large = noise(0, 33 << 20);
    let job = &mut |tables: &dyn Write| {
        (0..=255).try_for_each(|partition| store(tables, &key(partition, 0), b"row"))?;
        store(tables, &key(1, 1), &large)
    };
    backend.write(job).unwrap();
    assert!(get(&*backend, &key(1, 1)).unwrap().unwrap() == large);
    backend.write(&mut |tables| tables.delete(TABLE, &key(1, 1))).unwrap();
    assert_eq!(rows(&*backend).unwrap().len(), 256);
    assert!(!backend.compact().unwrap().erased);
}

#[test]
fn a_connection_is_kept_unless_its_buffers_have_grown() {
    let Some(schema) = Schema::new() else { return };
    let backend = schema.open("").unwrap();
    for len in [1, 1 << 20, 5 << 20, 1] {
        put(&*backend, &key(1, 0), &noise(0, len)).unwrap();
    }
    assert_eq!(schema.sql("SELECT commits FROM turntree_receipts ORDER BY at"), "3\n1");
}

#[test]
fn commits_are_synchronous_whatever_the_defaults() {
    let Some(schema) = Schema::new() else { return };
    let defaults = "-csynchronous_commit=off%20-cdefault_transaction_isolation=serializable";
    let backend = schema.open(&format!("options=-csearch_path={}%20{defaults}", schema.name)).unwrap();
    let table = table_name(TABLE);
    schema.sql(&format!("ALTER TABLE {table} ADD CHECK (current_setting('synchronous_commit') = 'on')"));
    put(&*backend, &key(1, 0), b"").unwrap();
}

#[test]
fn other_and_damaged_tables_are_told_apart() {
    let Some(schema) = Schema::new() else { return };
    let missing = open(format!("{}&dbname=missing", schema.url).as_ref(), false);
    assert!(matches!(missing.err(), Some(Error::StoreNotFound { .. })));
    let table = table_name(TABLE);
    schema.sql(&format!("CREATE TABLE {table} (theirs int)"));
    assert!(matches!(schema.open("").err(), Some(Error::NotAStore { .. })));
    schema.sql(&format!("DROP TABLE {table}"));
    drop(schema.open("").unwrap());

    schema.sql(&format!("DROP TABLE {table}"));
    let backend = schema.open("").unwrap();
    assert!(matches!(rows(&*backend), Err(Error::Corrupt { .. })));
    assert_eq!(backend.check().unwrap(), [format!("table {table} is missing")]);
    schema.sql("UPDATE turntree_format SET format = 9");
    assert!(matches!(schema.open("").err(), Some(Error::NewerFormat { found: 9, .. })));
    assert!(matches!(rows(&*backend), Err(Error::NewerFormat { found: 9, .. })));
}

#[test]
fn a_page_reads_only_its_part_of_the_index() {
    let Some(schema) = Schema::new() else { return };
    let backend = schema.open("").unwrap();
    backend.write(&mut |tables| (0..30_000).try_for_each(|n| store(tables, &key(1, n), b"row"))).unwrap();
    let table = table_name(TABLE);
    let pages_read = format!(
        "SELECT pg_stat_get_xact_blocks_fetched('{table}'::regclass)
            + pg_stat_get_xact_blocks_fetched('{table}_pkey'::regclass)"
    );
    for (last, limit) in [(key(1, u32::MAX), 20), (key(9, 0), 20), (key(1, 10_019), usize::MAX)] {
        let (mut connection, settings, mut seen) = (schema.connect(), schema.settings(), Vec::new());
        begin_read(&mut connection).unwrap();
        let transaction = Transaction::new(&mut connection, &settings);
        let bounds = Bounds { first: key(1, 10_000), last, limit };
        let read = transaction.tables(FORMAT).range(TABLE, &bounds, &mut |key, _| {
            seen.push(key.to_vec());
            Ok(())
        });
        let pages = transaction.finish(read).unwrap().integer(&pages_read, &[]).unwrap().unwrap();
        assert!(seen.into_iter().eq((10_000..10_020).map(|n| key(1, n).to_vec())));
        assert!((1..12).contains(&pages), "{pages} pages for {bounds:?}");
    }
}

#[test]
fn a_long_range_is_streamed() {
    let Some(schema) = Schema::new() else { return };
    let backend = schema.open(&format!("application_name={}", schema.name)).unwrap();
    let row = noise(0, 1 << 18);
    backend.write(&mut |tables| (0..256).try_for_each(|n| store(tables, &key(1, n), &row))).unwrap();
    let state = format!("SELECT state FROM pg_stat_activity WHERE application_name = '{}'", schema.name);
    let mut at_first_row = None;
    let visit = &mut |_: &[u8], _: &[u8]| {
        at_first_row.get_or_insert_with(|| schema.sql(&state));
        Ok(())
    };
    backend.read(&mut |tables| tables.scan(TABLE, &[], visit)).unwrap();
    assert_eq!(at_first_row.unwrap(), "active");
}
