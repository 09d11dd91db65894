//! Brings a store of an older format to the current one, in one transaction.
//!
//! The old tables are locked from the start and dropped at the end. So a write by an older turntree either
//! commits before the migration reads its first row, or fails for want of its tables.

use super::connection::{Argument, Connection};
use super::fault::{Attempt, Fault};
use super::settings::Settings;
use super::transaction::{self, Transaction};
use super::{access, schema};
use crate::Result;
use crate::backend::{FORMAT, Read, Write};

const IS_OWNER: &str = "SELECT pg_has_role(relowner, 'USAGE')::int::bigint FROM pg_class WHERE oid = 'turntree_format'::regclass";

/// Keeps out other migrations, and lets readers of the format through.
const TAKE_TURN: &str = "LOCK turntree_format IN EXCLUSIVE MODE";

/// New tables go beside the old, even if another schema comes first in the search path. With row security
/// off, a policy that would hide an old row from the copy is an error.
const STAY_IN_SCHEMA: &str = "SELECT set_config('search_path', relnamespace::regnamespace::text, true),
    set_config('row_security', 'off', true) FROM pg_class WHERE oid = 'turntree_format'::regclass";

pub(super) fn migrate(
    connection: &mut Connection,
    settings: &Settings,
    convert: &mut dyn FnMut(&dyn Read, &dyn Write) -> Result<()>,
) -> Attempt {
    let check =
        |connection: &mut Connection| Ok((schema::format(connection)?, connection.integer(IS_OWNER, &[])?));
    match transaction::briefly(connection, check)? {
        (FORMAT, _) => return Ok(()),
        (_, Some(1)) => {}
        (found, _) => {
            return Err(Fault::Unusable(format!(
                "the store has format {found}, and only the owner of its tables can migrate it; \
                make one write as that role"
            )));
        }
    }

    transaction::begin_write(connection, settings)?;
    connection.queue_once(TAKE_TURN, &[])?;
    let old = schema::format(connection)?;
    if old == FORMAT {
        connection.roll_back();
        return Ok(());
    }
    let old_names: Vec<_> = schema::tables(old).iter().map(|&table| schema::name(table, old)).collect();
    connection.queue_once(STAY_IN_SCHEMA, &[])?;
    // Even readers are kept out. A writer that had read and was waiting to write would deadlock with the drop.
    connection.queue_once(&format!("LOCK {} IN ACCESS EXCLUSIVE MODE", old_names.join(", ")), &[])?;
    for &table in schema::tables(FORMAT) {
        schema::create_table(connection, &schema::name(table, FORMAT))?;
    }
    connection.run(&mut |_| Ok(()))?;

    let copy = Transaction::alone(connection, settings);
    let converted = convert(&copy.tables(old), &copy.tables(FORMAT));
    copy.finish(converted)?;

    for &table in schema::tables(FORMAT) {
        let namesake = [schema::name(table, old)];
        let models = if schema::tables(old).contains(&table) { &namesake[..] } else { &old_names };
        access::copy(connection, models, &schema::name(table, FORMAT))?;
    }
    connection.queue_once(&format!("DROP TABLE {}", old_names.join(", ")), &[])?;
    connection.queue_once("UPDATE turntree_format SET format = $1", &[Argument::Integer(FORMAT.into())])?;
    connection.commit()
}
