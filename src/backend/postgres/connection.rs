//! A session with the server. Statements queue up and travel together, in one round trip, when an answer
//! is needed.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ffi::CString;
use std::time::Duration;

use smallvec::SmallVec;

use super::fault::{Attempt, Fault};
use super::libpq::{Kind, Next, Reply, Session, Statement};
use super::settings::Settings;
use super::{pooler, system};
use crate::Error;
use crate::wait::Deadline;

/// An answer that comes this soon is taken without a look at the clock or the caller's stop check.
const PROMPT: Duration = Duration::from_millis(25);

/// libpq never shrinks its buffers, so a connection that has carried a longer message is not kept.
const LONG_MESSAGE: usize = 4 << 20;

pub(super) enum Argument<'a> {
    /// A `bytea` or a `text`.
    Bytes(&'a [u8]),
    Integer(i64),
    /// A `bytea[]`.
    List(Vec<&'a [u8]>),
}

impl Argument<'_> {
    fn encode(&self) -> Cow<'_, [u8]> {
        const BYTEA: usize = 17;
        // libpq refuses an argument that is too long for these to be right.
        let word = |number: usize| (number as u32).to_be_bytes();
        match self {
            Self::Bytes(bytes) => Cow::Borrowed(bytes),
            Self::Integer(integer) => integer.to_be_bytes().to_vec().into(),
            Self::List(items) => {
                // One dimension, no nulls, the items' type, their number and the first one's index.
                let mut array = [1, 0, BYTEA, items.len(), 1].map(word).concat();
                array.reserve(items.iter().map(|item| 4 + item.len()).sum());
                for item in items {
                    array.extend(word(item.len()));
                    array.extend_from_slice(item);
                }
                array.into()
            }
        }
    }
}

/// Receives the columns of a row, in binary.
pub(super) type Rows<'a> = &'a mut dyn FnMut(&[&[u8]]) -> Attempt;

pub(super) fn integer(column: Option<&&[u8]>) -> Attempt<i64> {
    column.and_then(|bytes| (*bytes).try_into().ok()).map(i64::from_be_bytes).ok_or_else(Fault::unexpected)
}

fn c_string(text: &str) -> Attempt<CString> {
    CString::new(text).map_err(|_| Fault::Unusable("a statement contains a NUL".into()))
}

pub(super) struct Connection {
    session: Session,
    answer_timeout: Duration,
    /// Behind a pooler, each transaction may run in another of the server's sessions.
    is_pooled: bool,
    /// What each transaction sets, because a pooler refused it at login.
    local_settings: Vec<(String, String)>,
    prepared: HashSet<u64>,
    /// Statements and preparations that wait for the next round trip.
    queued: usize,
    /// The number of statements in each batch that was sent without waiting for its replies.
    unread: Vec<usize>,
    /// False after the server refused something or a reply was left half read.
    sound: bool,
    /// The length of the longest statement or row so far.
    longest_message: usize,
    /// Random, and names this connection's row of receipts.
    pub(super) id: i64,
    pub(super) commits: i64,
}

impl Connection {
    /// Blocks, and cannot be interrupted while it does.
    pub(super) fn open(settings: &Settings) -> Attempt<Self> {
        let mut parameters =
            system::with_paths(&settings.parameters, system::SOCKET_DIRECTORY).map_err(Fault::Unusable)?;
        let mut local_settings = Vec::new();
        let session = match Session::connect(&parameters) {
            Err(message) if pooler::refuses_options(&message) => {
                local_settings = pooler::settings(&parameters.get("options"))?;
                parameters.set("options", "");
                Session::connect(&parameters)
            }
            session => session,
        };
        let mut connection = Self {
            session: session.map_err(Fault::from_login)?,
            answer_timeout: settings.answer_timeout(),
            is_pooled: true,
            local_settings,
            prepared: HashSet::new(),
            queued: 0,
            unread: Vec::new(),
            sound: true,
            longest_message: 0,
            id: crate::model::random().cast_signed(),
            commits: 0,
        };
        // A pooler answers the login itself, and makes up a process id.
        let process = connection.integer("SELECT pg_backend_pid()::bigint", &[])?;
        connection.is_pooled = process != Some(connection.session.server_process());
        Ok(connection)
    }

    pub(super) fn is_sound(&self) -> bool {
        self.sound
    }

    pub(super) fn is_reusable(&self) -> bool {
        self.sound && self.queued == 0
    }

    pub(super) fn has_large_buffers(&self) -> bool {
        self.longest_message > LONG_MESSAGE
    }

    pub(super) fn discard(&mut self) {
        self.sound = false;
    }

    /// Queues a `BEGIN`. Every statement that names a table without its schema must be in a transaction.
    pub(super) fn begin(&mut self, sql: &str) -> Attempt {
        self.queue(sql, &[])?;
        self.local_settings.clone().iter().try_for_each(|(name, value)| {
            let arguments = [name, value].map(|text| Argument::Bytes(text.as_bytes()));
            self.queue("SELECT set_config($1, $2, true)", &arguments)
        })
    }

    pub(super) fn commit(&mut self) -> Attempt {
        self.queue("COMMIT", &[])?;
        self.run(&mut |_| Ok(()))
    }

    /// Ends the transaction, without waiting to hear that it has ended.
    pub(super) fn roll_back(&mut self) {
        if self.sound {
            self.sound = self.queue("ROLLBACK", &[]).is_ok() && self.session.end_batch().is_ok();
            self.unread.push(std::mem::take(&mut self.queued));
        }
    }

    /// Adds a statement to the next round trip. It is prepared on first use, unless there is a pooler.
    pub(super) fn queue(&mut self, sql: &str, arguments: &[Argument<'_>]) -> Attempt {
        if self.is_pooled {
            return self.queue_once(sql, arguments);
        }
        let hash = xxhash_rust::xxh3::xxh3_64(sql.as_bytes());
        let name = c_string(&format!("turntree_{hash:x}"))?;
        if self.prepared.insert(hash) {
            self.queued += 1;
            self.session.prepare(&name, &c_string(sql)?).map_err(Fault::Lost)?;
        }
        self.send(Statement::Prepared(&name), arguments)
    }

    /// Adds a statement to the next round trip, and does not prepare it.
    pub(super) fn queue_once(&mut self, sql: &str, arguments: &[Argument<'_>]) -> Attempt {
        // A pooler may hand its session to another client when a transaction ends, with half of the next in it.
        if self.is_pooled && !self.unread.is_empty() {
            self.sound = false;
            self.catch_up()?;
            self.sound = true;
        }
        self.send(Statement::Text(&c_string(sql)?), arguments)
    }

    fn send(&mut self, statement: Statement<'_>, arguments: &[Argument<'_>]) -> Attempt {
        let encoded: SmallVec<[_; 5]> = arguments.iter().map(Argument::encode).collect();
        let arguments: SmallVec<[&[u8]; 5]> = encoded.iter().map(|bytes| &**bytes).collect();
        self.note_message(&arguments);
        self.queued += 1;
        self.session.send(statement, &arguments).map_err(Fault::Lost)
    }

    fn note_message(&mut self, parts: &[&[u8]]) {
        self.longest_message = self.longest_message.max(parts.iter().map(|part| part.len()).sum());
    }

    /// Runs the queued statements, and streams the last one's rows.
    pub(super) fn run(&mut self, rows: Rows<'_>) -> Attempt {
        self.sound = false;
        self.session.end_batch().map_err(Fault::Lost)?;
        self.catch_up()?;
        let statements = std::mem::take(&mut self.queued);
        let delivered = self.read_batch(statements, rows)?;
        self.sound = true;
        delivered
    }

    /// The first column of a statement's last row.
    pub(super) fn integer(&mut self, sql: &str, arguments: &[Argument<'_>]) -> Attempt<Option<i64>> {
        self.queue(sql, arguments)?;
        let mut value = None;
        self.run(&mut |row| integer(row.first()).map(|found| value = Some(found)))?;
        Ok(value)
    }

    /// Runs a statement outside any transaction, for as long as it takes or until the caller stops it.
    pub(super) fn run_long(&mut self, sql: &str) -> Attempt {
        self.queue_once(sql, &[])?;
        let usual = std::mem::replace(&mut self.answer_timeout, Duration::MAX);
        let result = self.run(&mut |_| Ok(()));
        self.answer_timeout = usual;
        result
    }

    /// Reads the replies that earlier users of the connection did not wait for.
    fn catch_up(&mut self) -> Attempt {
        for statements in std::mem::take(&mut self.unread) {
            self.read_batch(statements, &mut |_| Ok(())).flatten().map_err(|fault| match fault {
                Fault::Refused { .. } => Fault::Lost(fault.reason()),
                _ => fault,
            })?;
        }
        Ok(())
    }

    /// The outer error is the server's or the connection's, and the inner one is what `rows` returned.
    fn read_batch(&mut self, statements: usize, rows: Rows<'_>) -> Attempt<Attempt> {
        let mut delivered = Ok(());
        for left in (0..statements).rev() {
            // Only rows that come one by one are delivered, so any others would pass for missing.
            if left == 0 && !self.session.stream_rows() {
                return Err(Fault::unexpected());
            }
            while let Some(reply) = self.receive()? {
                match reply.kind() {
                    // It is then unknown which statements were prepared, and the server may have become a standby.
                    Kind::Error => return Err(Fault::from_server(&reply)),
                    Kind::Row if delivered.is_ok() => {
                        let columns: SmallVec<[_; 3]> = reply.columns().collect();
                        self.note_message(&columns);
                        delivered = rows(&columns);
                        if matches!(delivered, Err(Fault::Ours(Error::Interrupted))) {
                            return delivered.map(Ok);
                        }
                    }
                    _ => {}
                }
            }
        }
        match self.receive()?.map(|reply| (reply.kind(), reply)) {
            Some((Kind::EndOfBatch, _)) => Ok(delivered),
            Some((Kind::Error, reply)) => Err(Fault::from_server(&reply)),
            _ => Err(Fault::unexpected()),
        }
    }

    /// The next reply, or none at the end of a statement's replies.
    fn receive(&mut self) -> Attempt<Option<Reply>> {
        let mut silence: Option<Deadline> = None;
        loop {
            match self.session.poll() {
                Next::Reply(reply) => return Ok(Some(reply)),
                Next::EndOfStatement => return self.session.check_open().map(|()| None).map_err(Fault::Lost),
                Next::NotYet => {}
            }
            let time = silence.map_or(Ok(PROMPT), next_slice)?;
            let moved = self.session.wait(time).map_err(Fault::Lost)?;
            silence = (!moved).then(|| silence.unwrap_or_else(|| Deadline::after(self.answer_timeout)));
        }
    }
}

/// How long to wait for the server before asking again.
pub(super) fn next_slice(deadline: Deadline) -> Attempt<Duration> {
    deadline.next_slice("the database").map_err(|error| match error {
        Error::TimedOut { .. } => Fault::Silent,
        other => other.into(),
    })
}
