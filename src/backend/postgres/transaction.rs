//! One job's transaction. Beginning, locking and writing only queue statements, so a job costs a round
//! trip for each read, and one to commit.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use super::connection::{Argument, Connection, integer};
use super::fault::{Attempt, Fault};
use super::receipt::Receipt;
use super::schema;
use super::settings::Settings;
use crate::Result;
use crate::backend::{Bounds, FORMAT, Found, Key, PARTITION_LEN, Read, Table, Visit, Write};

/// Every statement here is best served by the primary key, whatever the statistics of a young table say.
/// Settings are local to the transaction, so that they never reach another client of a connection pooler.
const PLAN: &str = "SELECT set_config('plan_cache_mode', 'force_generic_plan', true),
    set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
    set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true),
    set_config('jit', 'off', true)";

/// The second limit frees the partitions of a host that froze or vanished while it was writing.
const SAFEGUARDS: &str = "SELECT set_config('lock_timeout', $1::bigint::text, true),
    set_config('idle_in_transaction_session_timeout', $2::bigint::text, true),
    CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END";

/// The table's id keeps stores in different schemas from sharing locks.
const LOCK: &str = "SELECT pg_advisory_xact_lock($1::bigint # 'turntree_format'::regclass::oid::bigint)";

/// Writes past this many bytes go to the server before the job ends.
const MOST_BUFFERED: usize = 32 << 20;

pub(super) fn begin_read(connection: &mut Connection) -> Attempt {
    connection.begin("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")?;
    connection.queue(PLAN, &[])
}

/// Each statement sees the latest commit, and so all that the previous holder of a partition wrote.
pub(super) fn begin_write(connection: &mut Connection, settings: &Settings) -> Attempt {
    connection.begin("BEGIN ISOLATION LEVEL READ COMMITTED")?;
    connection.queue(PLAN, &[])?;
    // The server gives up on a lock before we give up on the server. To it, zero means no limit.
    let lock_timeout = settings.timeout.min(settings.answer_timeout() * 9 / 10);
    let limits = [lock_timeout, settings.idle_timeout].map(|time| time.as_millis().max(1) as i64);
    connection.queue(SAFEGUARDS, &limits.map(Argument::Integer))
}

/// Runs a few questions about the tables themselves, in a transaction of their own.
pub(super) fn briefly<T>(
    connection: &mut Connection,
    work: impl FnOnce(&mut Connection) -> Attempt<T>,
) -> Attempt<T> {
    connection.begin("BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY")?;
    let result = work(connection);
    connection.roll_back();
    result
}

pub(super) struct Transaction<'a> {
    settings: &'a Settings,
    is_alone: bool,
    state: RefCell<State<'a>>,
}

struct State<'a> {
    connection: &'a mut Connection,
    locked: BTreeSet<[u8; PARTITION_LEN]>,
    /// Each table's unsent rows; `None` deletes.
    buffered: BTreeMap<Table, BTreeMap<Key, Option<Vec<u8>>>>,
    buffered_bytes: usize,
    wrote: bool,
    /// What ended the transaction, whether or not the job passes the error on.
    fault: Option<Fault>,
}

fn split(key: &[u8]) -> (&[u8], &[u8]) {
    key.split_at(PARTITION_LEN.min(key.len()))
}

fn key_lists<'k>(keys: impl Iterator<Item = &'k Key>) -> [Argument<'k>; 2] {
    let (partitions, rests) = keys.map(|key| split(key)).unzip();
    [Argument::List(partitions), Argument::List(rests)]
}

impl State<'_> {
    /// Queues a table's buffered writes, as at most two statements.
    fn flush(&mut self, table: Table) -> Attempt {
        let Some(rows) = self.buffered.remove(&table) else { return Ok(()) };
        let name = schema::name(table, FORMAT);
        let (puts, deletes): (Vec<_>, Vec<_>) = rows.iter().partition(|(_, value)| value.is_some());
        if !deletes.is_empty() {
            let sql = format!(
                "DELETE FROM {name} USING unnest($1::bytea[], $2::bytea[]) AS gone (p, k) WHERE (partition, key) = (p, k)"
            );
            self.connection.queue(&sql, &key_lists(deletes.iter().map(|(key, _)| *key)))?;
        }
        if !puts.is_empty() {
            let sql = format!(
                "INSERT INTO {name} SELECT * FROM unnest($1::bytea[], $2::bytea[], $3::bytea[])
                ON CONFLICT (partition, key) DO UPDATE SET value = excluded.value"
            );
            let [partitions, keys] = key_lists(puts.iter().map(|(key, _)| *key));
            let values = Argument::List(puts.iter().filter_map(|(_, value)| value.as_deref()).collect());
            self.connection.queue(&sql, &[partitions, keys, values])?;
        }
        Ok(())
    }

    fn flush_all(&mut self) -> Attempt {
        self.buffered_bytes = 0;
        Table::ALL.into_iter().try_for_each(|table| self.flush(table))
    }

    fn buffer(&mut self, table: Table, key: &[u8], value: Option<&[u8]>) -> Attempt {
        self.wrote = true;
        self.buffered_bytes += size_of::<(Key, Vec<u8>)>() + value.map_or(0, <[u8]>::len);
        self.buffered.entry(table).or_default().insert(Key::from_slice(key), value.map(<[u8]>::to_vec));
        if self.buffered_bytes > MOST_BUFFERED {
            self.flush_all()?;
            self.connection.run(&mut |_| Ok(()))?;
        }
        Ok(())
    }
}

impl<'a> Transaction<'a> {
    /// The caller has queued its beginning.
    pub(super) fn new(connection: &'a mut Connection, settings: &'a Settings) -> Self {
        let (locked, buffered) = Default::default();
        let state = State { connection, locked, buffered, buffered_bytes: 0, wrote: false, fault: None };
        Self { settings, is_alone: false, state: RefCell::new(state) }
    }

    /// For a caller that keeps all others out. The server has room for only a few thousand partitions' locks.
    pub(super) fn alone(connection: &'a mut Connection, settings: &'a Settings) -> Self {
        Self { is_alone: true, ..Self::new(connection, settings) }
    }

    pub(super) fn tables(&self, format: u32) -> Tables<'_, 'a> {
        Tables { transaction: self, format }
    }

    /// Commits if the job succeeded and wrote. `receipt` is set once the commit may reach the server.
    pub(super) fn end(self, job: Result<()>, receipt: &mut Option<Receipt>) -> Attempt {
        let wrote = self.state.borrow().wrote;
        let connection = self.finish(job)?;
        if !wrote {
            connection.roll_back();
            return Ok(());
        }
        *receipt = Some(Receipt::sign(connection)?);
        connection.commit()
    }

    /// Rolls back if the job failed. Otherwise queues the rest of its writes, and leaves the transaction open.
    pub(super) fn finish(self, job: Result<()>) -> Attempt<&'a mut Connection> {
        let mut state = self.state.into_inner();
        if let Some(fault) = state.fault {
            state.connection.discard();
            return Err(fault);
        }
        job.inspect_err(|_| state.connection.roll_back())?;
        state.flush_all()?;
        Ok(state.connection)
    }

    fn step(&self, step: impl FnOnce(&mut State<'a>) -> Attempt) -> Result<()> {
        let mut state = self.state.borrow_mut();
        let result = state.fault.clone().map_or_else(|| step(&mut state), Err);
        result.map_err(|fault| {
            // After a callback's own error, the transaction can go on.
            if !matches!(fault, Fault::Ours(_)) || !state.connection.is_sound() {
                state.fault = Some(fault.clone());
            }
            fault.at(self.settings)
        })
    }
}

/// The tables of one format, within a transaction. Only those of the current format are written.
pub(super) struct Tables<'t, 'a> {
    transaction: &'t Transaction<'a>,
    format: u32,
}

impl Tables<'_, '_> {
    /// Runs a query, given the table's name, after the writes to it. A table that the format lacks is empty.
    fn query(&self, table: Table, query: impl FnOnce(&mut Connection, &str) -> Attempt) -> Result<()> {
        if !schema::tables(self.format).contains(&table) {
            return Ok(());
        }
        self.transaction.step(|state| {
            if self.format == FORMAT {
                state.flush(table)?;
            }
            query(state.connection, &schema::name(table, self.format))
        })
    }
}

impl Read for Tables<'_, '_> {
    fn get(&self, table: Table, keys: &[Key], found: Found<'_>) -> Result<()> {
        if keys.is_empty() {
            return Ok(());
        }
        self.query(table, |connection, name| {
            let sql = format!(
                "SELECT n - 1, value FROM unnest($1::bytea[], $2::bytea[]) WITH ORDINALITY AS asked (p, k, n),
                LATERAL (SELECT value FROM {name} WHERE (partition, key) = (p, k) OFFSET 0) AS stored ORDER BY n"
            );
            connection.queue(&sql, &key_lists(keys.iter()))?;
            connection.run(&mut |row| match (usize::try_from(integer(row.first())?), row) {
                (Ok(position), [_, value]) if position < keys.len() => Ok(found(position, value)?),
                _ => Err(Fault::unexpected()),
            })
        })
    }

    fn range(&self, table: Table, bounds: &Bounds, visit: Visit<'_>) -> Result<()> {
        let ((partition, first), (last_partition, last)) = (split(&bounds.first), split(&bounds.last));
        // Given pairs to compare, the server reads the index to the end of the last partition.
        let condition = if partition == last_partition {
            "partition = $1 AND key >= $2 AND partition = $3 AND key <= $4"
        } else {
            "(partition, key) >= ($1, $2) AND (partition, key) <= ($3, $4)"
        };
        self.query(table, |connection, name| {
            let sql = format!(
                "SELECT partition, key, value FROM {name} WHERE {condition} ORDER BY partition, key LIMIT $5::bigint"
            );
            let [a, b, c, d] = [partition, first, last_partition, last].map(Argument::Bytes);
            let limit = Argument::Integer(bounds.limit.try_into().unwrap_or(i64::MAX));
            connection.queue(&sql, &[a, b, c, d, limit])?;
            connection.run(&mut |row| {
                let [partition, rest, value] = row else { return Err(Fault::unexpected()) };
                let mut key = Key::from_slice(partition);
                key.extend_from_slice(rest);
                Ok(visit(&key, value)?)
            })
        })
    }

    fn format(&self) -> u32 {
        self.format
    }
}

impl Write for Tables<'_, '_> {
    fn lock(&self, partition: &[u8; PARTITION_LEN]) -> Result<()> {
        self.transaction.step(|state| {
            if !self.transaction.is_alone && state.locked.insert(*partition) {
                let number = xxhash_rust::xxh3::xxh3_64(partition).cast_signed();
                state.connection.queue(LOCK, &[Argument::Integer(number)])?;
            }
            Ok(())
        })
    }

    fn put(&self, table: Table, key: &[u8], value: &[u8]) -> Result<()> {
        self.transaction.step(|state| state.buffer(table, key, Some(value)))
    }

    fn delete(&self, table: Table, key: &[u8]) -> Result<()> {
        self.transaction.step(|state| state.buffer(table, key, None))
    }
}
