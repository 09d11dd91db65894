//! A session with the server. Statements queue up and travel together, in one round trip, when an answer
//! is needed.

use std::collections::HashSet;

use bytes::{BufMut, BytesMut};
use fallible_iterator::FallibleIterator;
use postgres_protocol::IsNull;
use postgres_protocol::message::backend::{DataRowBody, Message};
use postgres_protocol::message::frontend;
use postgres_protocol::types::{ArrayDimension, array_to_sql};

use super::fault::{Attempt, Fault};
use super::login;
use super::settings::{Server, Settings};
use super::wire::Wire;

const BINARY: i16 = 1;
const BYTEA: u32 = 17;
/// The replies to this many statements fit the socket's buffers, so neither side blocks the other.
const MOST_QUEUED: usize = 128;

pub(super) enum Argument<'a> {
    /// A `bytea` or a `text`.
    Bytes(&'a [u8]),
    Integer(i64),
    /// A `bytea[]`.
    List(Vec<&'a [u8]>),
}

/// Receives the columns of a row, in binary.
pub(super) type Rows<'a> = &'a mut dyn FnMut(&[&[u8]]) -> Attempt;

pub(super) struct Connection {
    wire: Wire,
    prepared: HashSet<u64>,
    queued: usize,
    /// Batches that were sent without waiting for their replies.
    unread: usize,
    /// False after the server refused something or a reply was left half read.
    sound: bool,
    /// Random, and names this connection's row of receipts.
    pub(super) id: i64,
    pub(super) commits: i64,
}

pub(super) fn integer(column: Option<&&[u8]>) -> Attempt<i64> {
    column.and_then(|bytes| (*bytes).try_into().ok()).map(i64::from_be_bytes).ok_or_else(Fault::unexpected)
}

fn encode(
    argument: &Argument<'_>,
    out: &mut BytesMut,
) -> Result<IsNull, Box<dyn std::error::Error + Send + Sync>> {
    match argument {
        Argument::Bytes(bytes) => out.put_slice(bytes),
        Argument::Integer(integer) => out.put_i64(*integer),
        Argument::List(items) => {
            let dimension = ArrayDimension { len: items.len().try_into()?, lower_bound: 1 };
            array_to_sql([dimension], BYTEA, items, |item, out| encode(&Argument::Bytes(item), out), out)?;
        }
    }
    Ok(IsNull::No)
}

fn deliver(row: &DataRowBody, rows: Rows<'_>) -> Attempt {
    let columns =
        row.ranges().map(|range| Ok(range.and_then(|range| row.buffer().get(range)).unwrap_or_default()));
    rows(&columns.collect::<Vec<_>>()?)
}

impl Connection {
    /// Connects to the first of the servers that will do.
    pub(super) fn open(settings: &Settings) -> Attempt<Self> {
        let mut outcome = Err(Fault::Unusable("there is no host".into()));
        for server in &settings.servers {
            outcome = Self::open_at(settings, server);
            if !outcome.as_ref().is_err_and(Fault::is_outage) {
                break;
            }
        }
        outcome
    }

    fn open_at(settings: &Settings, server: &Server) -> Attempt<Self> {
        let wire = login::connect(settings, server)?;
        wire.set_timeout(Some(settings.socket_timeout))?;
        let id = crate::model::random().cast_signed();
        let mut connection =
            Self { wire, prepared: HashSet::new(), queued: 0, unread: 0, sound: true, id, commits: 0 };
        let read_only = "SELECT current_setting('transaction_read_only')::bool::int::bigint";
        if settings.needs_primary && connection.integer(read_only, &[])? != Some(0) {
            return Err(Fault::Lost("no server accepts writes".into()));
        }
        Ok(connection)
    }

    pub(super) fn is_reusable(&self) -> bool {
        self.sound && self.queued == 0
    }

    pub(super) fn discard(&mut self) {
        self.sound = false;
    }

    /// Adds a statement to the next round trip. It is prepared on first use, and its rows are ignored.
    pub(super) fn queue(&mut self, sql: &str, arguments: &[Argument<'_>]) -> Attempt {
        if self.queued >= MOST_QUEUED {
            self.run(&mut |_| Ok(()))?;
        }
        self.queued += 1;
        let out = &mut self.wire.outgoing;
        let hash = xxhash_rust::xxh3::xxh3_64(sql.as_bytes());
        let name = format!("turntree_{hash:x}");
        if self.prepared.insert(hash) {
            frontend::parse(&name, sql, [], out)?;
        }
        frontend::bind("", &name, [BINARY], arguments, encode, [BINARY], out)
            .map_err(|_| Fault::Unusable("a row is too large for PostgreSQL".into()))?;
        Ok(frontend::execute("", 0, out)?)
    }

    /// Runs the queued statements, and streams the last one's rows.
    pub(super) fn run(&mut self, rows: Rows<'_>) -> Attempt {
        frontend::sync(&mut self.wire.outgoing);
        self.round_trip(rows)
    }

    /// The first column of a statement's last row.
    pub(super) fn integer(&mut self, sql: &str, arguments: &[Argument<'_>]) -> Attempt<Option<i64>> {
        self.queue(sql, arguments)?;
        let mut value = None;
        self.run(&mut |row| integer(row.first()).map(|found| value = Some(found)))?;
        Ok(value)
    }

    /// Runs statements that cannot be prepared, with nothing queued.
    pub(super) fn script(&mut self, sql: &str) -> Attempt {
        frontend::query(sql, &mut self.wire.outgoing)?;
        self.round_trip(&mut |_| Ok(()))
    }

    /// Runs a script that may take any time.
    pub(super) fn slow_script(&mut self, settings: &Settings, sql: &str) -> Attempt {
        self.wire.set_timeout(None)?;
        let result = self.script(sql);
        self.wire.set_timeout(Some(settings.socket_timeout)).inspect_err(|_| self.sound = false)?;
        result
    }

    /// Ends the transaction, without waiting to hear that it has ended.
    pub(super) fn roll_back(&mut self) {
        if self.sound {
            self.sound = self.queue("ROLLBACK", &[]).is_ok() && {
                frontend::sync(&mut self.wire.outgoing);
                self.wire.send().is_ok()
            };
            self.queued = 0;
            self.unread += 1;
        }
    }

    fn round_trip(&mut self, rows: Rows<'_>) -> Attempt {
        self.sound = false;
        let mut ignored = std::mem::take(&mut self.queued).saturating_sub(1);
        self.wire.send()?;
        let (mut refusal, mut delivered) = (None, Ok(()));
        loop {
            match self.wire.receive()? {
                Message::ErrorResponse(body) => match Fault::from_server(&body) {
                    (fault, false) if self.unread == 0 => refusal = Some(fault),
                    (fault, _) => return Err(Fault::Lost(fault.reason())),
                },
                Message::ReadyForQuery(_) if self.unread > 0 => self.unread -= 1,
                _ if self.unread > 0 => {}
                Message::ReadyForQuery(_) => break,
                Message::CommandComplete(_) => ignored = ignored.saturating_sub(1),
                Message::DataRow(row) if ignored == 0 && delivered.is_ok() => delivered = deliver(&row, rows),
                _ => {}
            }
        }
        // After a refusal it is unknown which statements were prepared, and the server may have become a standby.
        self.sound = refusal.is_none();
        refusal.map_or(delivered, Err)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // Spares the server's log a complaint.
        if self.is_reusable() {
            frontend::terminate(&mut self.wire.outgoing);
            let _ = self.wire.send();
        }
    }
}
