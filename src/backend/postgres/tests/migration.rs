use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use super::super::schema::{create_store, name};
use super::{Schema, table_name};
use crate::backend::contract::{TABLE, count, increment, key, rows};
use crate::backend::{Backend, FORMAT, PARTITION_LEN, Read, Table, Write};
use crate::{Error, Result};

fn hex(bytes: &[u8]) -> String {
    format!("'\\x{}'", bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>())
}

/// A store of format 1 whose first partition counts one.
fn old_store() -> Option<Schema> {
    let schema = Schema::new()?;
    let mut connection = schema.connect();
    connection.begin("BEGIN").unwrap();
    create_store(&mut connection, 1).unwrap();
    connection.commit().unwrap();
    let key = key(1, 0);
    let (partition, rest) = key.split_at(PARTITION_LEN);
    schema.sql(&format!(
        "INSERT INTO {} VALUES ({}, {}, '\\x00')",
        name(TABLE, 1),
        hex(partition),
        hex(rest)
    ));
    Some(schema)
}

fn copy(old: &dyn Read, new: &dyn Write) -> Result<()> {
    assert_eq!((old.format(), new.format()), (1, FORMAT));
    let mut rows = Vec::new();
    old.scan(TABLE, &[], &mut |key, value| {
        rows.push((key.to_vec(), value.to_vec()));
        Ok(())
    })?;
    rows.iter().try_for_each(|(key, value)| new.put(TABLE, key, value))
}

fn format(backend: &dyn Backend) -> u32 {
    let mut format = 0;
    let job = &mut |tables: &dyn Read| {
        format = tables.format();
        Ok(())
    };
    backend.read(job).unwrap();
    format
}

fn tables_in(schema: &Schema) -> String {
    schema.sql(&format!("SELECT tablename FROM pg_tables WHERE schemaname = '{}' ORDER BY 1", schema.name))
}

#[test]
fn an_old_store_is_read_as_it_is_and_migrates_wholly_or_not_at_all() {
    let Some(schema) = old_store() else { return };
    let before = tables_in(&schema);
    let [backend, reader, writer] = [(); 3].map(|()| schema.open("").unwrap());
    assert_eq!((format(&*backend), count(&*backend, 1)), (1, 1));
    for table in Table::ALL.into_iter().filter(|&table| table != TABLE) {
        backend.read(&mut |tables| tables.scan(table, &[], &mut |_, _| panic!("a row"))).unwrap();
    }
    assert!(backend.check().unwrap().is_empty() && backend.compact().unwrap().bytes_after > 0);
    assert!(matches!(backend.write(&mut |_| panic!("a write")), Err(Error::OlderFormat { found: 1 })));
    assert!(backend.migrate(&mut |old, new| copy(old, new).and(Err(Error::operation("no")))).is_err());
    assert_eq!((format(&*backend), tables_in(&schema)), (1, before));

    backend.migrate(&mut copy).unwrap();
    writer.write(&mut |tables| increment(tables, 1)).unwrap();
    assert_eq!((format(&*reader), count(&*reader, 1)), (FORMAT, 2));
    assert!(backend.check().unwrap().is_empty());
    assert_eq!(tables_in(&schema).lines().count(), Table::ALL.len() + 2);
}

#[test]
fn of_several_hosts_one_migrates_while_reads_wait_and_go_on() {
    let Some(schema) = old_store() else { return };
    let (hosts, reader) = ([(); 3].map(|()| schema.open("").unwrap()), schema.open("").unwrap());
    let runs = AtomicUsize::new(0);
    let convert = |old: &dyn Read, new: &dyn Write| {
        runs.fetch_add(1, Ordering::SeqCst);
        thread::sleep(Duration::from_millis(300));
        copy(old, new)
    };
    thread::scope(|scope| {
        for host in &hosts {
            scope.spawn(move || host.migrate(&mut { convert }).unwrap());
        }
        for _ in 0..2000 {
            assert_eq!(rows(&*reader).unwrap().len(), 1);
            if runs.load(Ordering::SeqCst) > 0 && format(&*reader) == FORMAT {
                break;
            }
        }
    });
    assert_eq!(runs.into_inner(), 1);
}

#[test]
fn an_older_writer_lands_before_the_migration_or_fails() {
    let Some(schema) = old_store() else { return };
    let (backend, mut older) = (schema.open("").unwrap(), schema.connect());
    let increment = format!("UPDATE {} SET value = value || '\\x00' RETURNING 1::bigint", name(TABLE, 1));
    older.begin("BEGIN").unwrap();
    older.integer(&increment, &[]).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| backend.migrate(&mut copy).unwrap());
        thread::sleep(Duration::from_millis(300));
        older.commit().unwrap();
    });
    assert!(older.integer(&increment, &[]).is_err());
    assert_eq!(count(&*backend, 1), 2);
}

#[test]
fn a_migration_keeps_the_schema_the_owner_the_grants_and_row_security() {
    let Some(schema) = old_store() else { return };
    let [owner, app, anon, stranger] = ["owner", "app", "anon", "stranger"].map(|role| schema.role(role));
    let (home, old, new) = (&schema.name, name(TABLE, 1), table_name(TABLE));
    for table in super::super::schema::names(1) {
        schema.sql(&format!("ALTER TABLE {table} OWNER TO {owner}"));
    }
    schema.sql(&format!(
        "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {home} TO {app};
        GRANT SELECT ON {old} TO {anon} WITH GRANT OPTION;
        ALTER TABLE {old} ENABLE ROW LEVEL SECURITY;
        CREATE POLICY \"the app's\" ON {old} TO {app} USING (length(key) > 0);
        ALTER DEFAULT PRIVILEGES IN SCHEMA {home} GRANT ALL ON TABLES TO {stranger};
        CREATE SCHEMA {home}_first"
    ));
    let access = |table: &str| {
        schema.sql(&format!(
            "SELECT relowner, relrowsecurity, ARRAY(SELECT unnest(relacl)::text ORDER BY 1),
                (SELECT (policyname, roles, cmd, qual) FROM pg_policies WHERE schemaname = '{home}' AND tablename = relname)
            FROM pg_class WHERE oid = '{table}'::regclass"
        ))
    };
    let (before, as_app) = (access(&old), schema.open_as(&app).unwrap());
    let refused = as_app.migrate(&mut copy).unwrap_err();
    assert!(refused.to_string().contains("only the owner"), "{refused}");

    schema.open(&format!("options=-csearch_path={home}_first,{home}")).unwrap().migrate(&mut copy).unwrap();
    assert_eq!(access(&new), before);
    as_app.write(&mut |tables| increment(tables, 1)).unwrap();
    assert_eq!(count(&*as_app, 1), 2);
    assert!(as_app.check().unwrap().is_empty());
    assert_eq!(schema.sql(&format!("SET ROLE {anon}; SELECT count(*) FROM {new}")), "0");
}
