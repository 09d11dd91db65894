//! The tables' size, their compaction and their check.

use super::connection::{Argument, Connection, integer};
use super::fault::{Attempt, Fault};
use super::schema;
use super::transaction::briefly;

/// `VACUUM FULL` keeps everyone out of a table, which up to this size takes a second or two.
const LARGEST_TO_REWRITE: i64 = 256 << 20;

/// A table's full name, and whether we may vacuum it. The server would only warn, and skip it.
const MAY_VACUUM: &str = "SELECT format('%s.%I', relnamespace::regnamespace, relname), (
        pg_has_role(relowner, 'USAGE') OR pg_has_role(datdba, 'USAGE')
        OR CASE WHEN current_setting('server_version_num')::int < 170000 THEN false
            ELSE has_table_privilege(pg_class.oid, 'MAINTAIN') END
    )::int::bigint FROM pg_class, pg_database WHERE pg_class.oid = $1::text::regclass AND datname = current_database()";

fn table_size(connection: &mut Connection, table: &str) -> Attempt<i64> {
    let sql = "SELECT coalesce(pg_total_relation_size(to_regclass($1::text)), 0)";
    Ok(connection.integer(sql, &[Argument::Bytes(table.as_bytes())])?.unwrap_or_default())
}

pub(super) fn size(connection: &mut Connection, format: u32) -> Attempt<u64> {
    briefly(connection, |connection| {
        schema::names(format).map(|table| table_size(connection, &table).map(i64::unsigned_abs)).sum()
    })
}

/// None if this role may not vacuum the table.
fn name_to_vacuum(connection: &mut Connection, table: &str) -> Attempt<Option<String>> {
    let mut name = None;
    connection.queue(MAY_VACUUM, &[Argument::Bytes(table.as_bytes())])?;
    connection.run(&mut |row| {
        let allowed = integer(row.get(1))? == 1;
        name = row.first().filter(|_| allowed).map(|name| String::from_utf8_lossy(name).into_owned());
        Ok(())
    })?;
    Ok(name)
}

/// Makes dead rows' space reusable, and rewrites the tables that are small and not in use.
pub(super) fn vacuum(connection: &mut Connection, format: u32) -> Attempt {
    let mut denied = Vec::new();
    for table in schema::names(format) {
        let Some(name) = briefly(connection, |connection| name_to_vacuum(connection, &table))? else {
            denied.push(table);
            continue;
        };
        // Only another vacuum or a change of schema is in its way, and neither is worth waiting for.
        connection.run_long(&format!("VACUUM (ANALYZE, SKIP_LOCKED) {name}"))?;
        if briefly(connection, |connection| table_size(connection, &table))? <= LARGEST_TO_REWRITE {
            connection.run_long(&format!("VACUUM (FULL, SKIP_LOCKED) {name}"))?;
        }
    }
    if denied.is_empty() {
        return Ok(());
    }
    let denied = denied.join(", ");
    Err(Fault::Unusable(format!("this role may not vacuum {denied}; compact as the owner of the tables")))
}

/// Pages are the server's to check, which it does as it reads them.
pub(super) fn check(connection: &mut Connection, format: u32) -> Attempt<Vec<String>> {
    briefly(connection, |connection| {
        let mut problems = Vec::new();
        for table in schema::names(format) {
            if !schema::exists(connection, &table)? {
                problems.push(format!("table {table} is missing"));
            }
        }
        Ok(problems)
    })
}
