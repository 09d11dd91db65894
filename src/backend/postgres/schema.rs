//! The tables on the server, and their upkeep.

use super::connection::{Argument, Connection};
use super::fault::{Attempt, DUPLICATE_TABLE, Fault};
use super::settings::Settings;
use crate::Error;
use crate::backend::{FORMAT, Table, check_format};

/// Looks in the catalogue itself, because the session's cache can miss what another host just created.
const EXISTS: &str = "SELECT count(*) FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE relname::text = $1::text AND nspname = ANY (current_schemas(false))";

/// Spells "turntree".
const CREATION_LOCK: i64 = 0x7475_726e_7472_6565;

/// `VACUUM FULL` keeps everyone out of a table, which up to this size takes a second or two.
const LARGEST_TO_REWRITE: i64 = 256 << 20;

pub(super) fn name(table: Table) -> String {
    format!("turntree_{}", table.name())
}

fn names() -> impl Iterator<Item = String> {
    Table::ALL.into_iter().map(name).chain(["turntree_format".into(), "turntree_receipts".into()])
}

fn exists(connection: &mut Connection, table: &str) -> Attempt<bool> {
    Ok(connection.integer(EXISTS, &[Argument::Bytes(table.as_bytes())])? > Some(0))
}

fn definitions() -> String {
    // Rows arrive compressed, and are read fastest when they stay in their page.
    let tables = Table::ALL.map(name).map(|table| {
        format!(
            "CREATE TABLE {table} (
                partition bytea NOT NULL, key bytea NOT NULL, value bytea NOT NULL, PRIMARY KEY (partition, key)
            ) WITH (toast_tuple_target = 8160);
            ALTER TABLE {table} ALTER value SET STORAGE EXTERNAL;"
        )
    });
    format!(
        "{}
        CREATE TABLE turntree_receipts (
            connection bigint PRIMARY KEY, commits bigint NOT NULL, ended bool NOT NULL, at timestamptz NOT NULL
        );
        CREATE TABLE turntree_format (format bigint PRIMARY KEY);
        INSERT INTO turntree_format VALUES ({FORMAT});",
        tables.concat()
    )
}

/// Checks that the store is there and readable, after creating it if allowed.
pub(super) fn prepare(connection: &mut Connection, settings: &Settings, create: bool) -> Attempt {
    if !exists(connection, "turntree_format")? {
        if !create {
            return Err(Error::StoreNotFound { location: settings.location() }.into());
        }
        connection.queue("BEGIN ISOLATION LEVEL READ COMMITTED", &[])?;
        connection.queue("SELECT pg_advisory_xact_lock($1::bigint)", &[Argument::Integer(CREATION_LOCK)])?;
        let missing = if exists(connection, "turntree_format")? { String::new() } else { definitions() };
        connection.script(&format!("{missing} COMMIT")).map_err(|fault| {
            if fault.is(DUPLICATE_TABLE) {
                Error::NotAStore { location: settings.location(), reason: fault.reason() }.into()
            } else {
                fault
            }
        })?;
    }
    match connection.integer("SELECT format FROM turntree_format", &[])?.map(u32::try_from) {
        Some(Ok(found)) if found >= FORMAT => Ok(check_format(found)?),
        _ => Err(Fault::Ours(Error::corrupt("table turntree_format has lost the format number"))),
    }
}

fn table_size(connection: &mut Connection, table: &str) -> Attempt<i64> {
    let sql = "SELECT coalesce(pg_total_relation_size(to_regclass($1::text)), 0)";
    Ok(connection.integer(sql, &[Argument::Bytes(table.as_bytes())])?.unwrap_or_default())
}

pub(super) fn size(connection: &mut Connection) -> Attempt<u64> {
    names().map(|table| table_size(connection, &table).map(i64::unsigned_abs)).sum()
}

/// Makes dead rows' space reusable, and rewrites the tables that are small and not in use.
pub(super) fn vacuum(connection: &mut Connection, settings: &Settings) -> Attempt {
    for table in names() {
        connection.slow_script(settings, &format!("VACUUM (ANALYZE) {table}"))?;
        if table_size(connection, &table)? <= LARGEST_TO_REWRITE {
            connection.slow_script(settings, &format!("VACUUM (FULL, SKIP_LOCKED) {table}"))?;
        }
    }
    Ok(())
}

/// Pages are the server's to check, which it does as it reads them.
pub(super) fn check(connection: &mut Connection) -> Attempt<Vec<String>> {
    let mut problems = Vec::new();
    for table in names() {
        if !exists(connection, &table)? {
            problems.push(format!("table {table} is missing"));
        }
    }
    Ok(problems)
}
