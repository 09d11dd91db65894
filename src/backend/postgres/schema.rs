//! The tables on the server: their names, their creation and their format.

use super::access;
use super::connection::{Argument, Connection};
use super::fault::{Attempt, DUPLICATE_TABLE};
use super::settings::Settings;
use super::transaction;
use crate::Error;
use crate::backend::{FORMAT, Table, check_format};

/// Looks in the catalogue itself, because the session's cache can miss what another host just created.
const EXISTS: &str = "SELECT count(*) FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE relname::text = $1::text AND nspname = ANY (current_schemas(false))";

/// Spells "turntree".
const CREATION_LOCK: i64 = 0x7475_726e_7472_6565;

/// The tables that every format has, beside those of its rows.
const BOOKKEEPING: [(&str, &str); 2] = [
    ("turntree_format", "format bigint PRIMARY KEY"),
    (
        "turntree_receipts",
        "connection bigint PRIMARY KEY, commits bigint NOT NULL, ended bool NOT NULL, at timestamptz NOT NULL",
    ),
];

pub(super) fn tables(format: u32) -> &'static [Table] {
    if format == 1 { &Table::FORMAT_1 } else { &Table::ALL }
}

/// Each format has names of its own, so a process that knows only an older one cannot write in its tables.
pub(super) fn name(table: Table, format: u32) -> String {
    let table = table.name();
    if format == 1 { format!("turntree_{table}") } else { format!("turntree_v{format}_{table}") }
}

pub(super) fn names(format: u32) -> impl Iterator<Item = String> {
    let of_rows = tables(format).iter().map(move |&table| name(table, format));
    of_rows.chain(BOOKKEEPING.map(|(name, _)| name.to_owned()))
}

pub(super) fn exists(connection: &mut Connection, table: &str) -> Attempt<bool> {
    Ok(connection.integer(EXISTS, &[Argument::Bytes(table.as_bytes())])? > Some(0))
}

/// Queues the creation of a table of rows, which only its owner may use.
pub(super) fn create_table(connection: &mut Connection, name: &str) -> Attempt {
    let columns =
        "partition bytea NOT NULL, key bytea NOT NULL, value bytea NOT NULL, PRIMARY KEY (partition, key)";
    // Rows arrive compressed, and are read fastest when they stay in their page.
    connection
        .queue_once(&format!("CREATE TABLE {name} ({columns}) WITH (toast_tuple_target = 8160)"), &[])?;
    connection.queue_once(&format!("ALTER TABLE {name} ALTER value SET STORAGE EXTERNAL"), &[])?;
    access::make_private(connection, name)
}

/// Queues the creation of a whole store.
pub(super) fn create_store(connection: &mut Connection, format: u32) -> Attempt {
    tables(format).iter().try_for_each(|&table| create_table(connection, &name(table, format)))?;
    for (name, columns) in BOOKKEEPING {
        connection.queue_once(&format!("CREATE TABLE {name} ({columns})"), &[])?;
        access::make_private(connection, name)?;
    }
    connection.queue_once("INSERT INTO turntree_format VALUES ($1)", &[Argument::Integer(format.into())])
}

/// Creates the store, unless another host gets there first.
fn create(connection: &mut Connection, settings: &Settings) -> Attempt {
    transaction::begin_write(connection, settings)?;
    connection.queue("SELECT pg_advisory_xact_lock($1::bigint)", &[Argument::Integer(CREATION_LOCK)])?;
    if !exists(connection, "turntree_format")? {
        create_store(connection, FORMAT)?;
    }
    connection.commit().map_err(|fault| {
        if fault.is(DUPLICATE_TABLE) {
            Error::NotAStore { location: settings.location(), reason: fault.reason() }.into()
        } else {
            fault
        }
    })
}

/// The store's format, after creating the store if there is none and that is allowed.
pub(super) fn open(connection: &mut Connection, settings: &Settings, may_create: bool) -> Attempt<u32> {
    if !transaction::briefly(connection, |connection| exists(connection, "turntree_format"))? {
        if !may_create {
            return Err(Error::StoreNotFound { location: settings.location() }.into());
        }
        create(connection, settings)?;
    }
    transaction::briefly(connection, format)
}

/// The format that the open transaction sees.
pub(super) fn format(connection: &mut Connection) -> Attempt<u32> {
    let checked = match connection.integer("SELECT format FROM turntree_format", &[])?.map(u32::try_from) {
        Some(Ok(found @ 1..)) => check_format(found).map(|()| found),
        _ => Err(Error::corrupt("table turntree_format has lost the format number")),
    };
    Ok(checked.inspect_err(|_| connection.discard())?)
}
