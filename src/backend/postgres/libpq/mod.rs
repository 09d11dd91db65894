//! A safe wrapper around libpq, PostgreSQL's own client. All of the backend's unsafe code is in this folder.
#![allow(unsafe_code, reason = "libpq is a C library")]

mod fork;
mod openssl;
mod parameters;
mod reply;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{self, NonNull};
use std::time::Duration;

use pq_sys as pq;

pub(super) use self::parameters::{Parameters, set_configuration_directory};
pub(super) use self::reply::{Kind, Reply};

const BINARY: c_int = 1;

/// An error is libpq's message.
pub(super) type Outcome<T = ()> = Result<T, String>;

/// A connection in pipeline mode. Once it is made, only [`Session::wait`] blocks.
pub(super) struct Session(NonNull<pq::PGconn>);

// SAFETY: libpq lets any thread use a connection, one at a time, and `Session` is not `Sync`.
unsafe impl Send for Session {}

/// # Safety
/// `pointer` is null, or a C string that lasts as long as the result is used.
unsafe fn bytes<'a>(pointer: *const c_char) -> Option<&'a [u8]> {
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_bytes())
}

/// By default libpq prints the server's notices on the program's standard error.
extern "C" fn ignore_notice(_: *mut c_void, _: *const c_char) {}

// SAFETY, for every call below: the connection lives until `drop`, and libpq copies what it is given.
impl Session {
    /// Blocks while libpq looks up and tries each host, for up to `connect_timeout` each.
    pub(super) fn connect(parameters: &Parameters) -> Outcome<Self> {
        let text = parameters.to_c_string()?;
        let session = Self::start(|| unsafe { pq::PQconnectdb(text.as_ptr()) })?;
        let raw = session.0.as_ptr();
        session.check(unsafe {
            pq::PQsetNoticeProcessor(raw, Some(ignore_notice), ptr::null_mut());
            pq::PQstatus(raw) == pq::ConnStatusType::CONNECTION_OK
                && pq::PQsetnonblocking(raw, 1) == 0
                && pq::PQenterPipelineMode(raw) == 1
        })?;
        Ok(session)
    }

    fn start(connect: impl FnOnce() -> *mut pq::PGconn) -> Outcome<Self> {
        let raw = fork::hold_off(|| openssl::prepared(connect));
        let raw = NonNull::new(raw).ok_or("out of memory")?;
        fork::close_in_children(raw);
        Ok(Self(raw))
    }

    fn message(&self) -> String {
        let message = unsafe { bytes(pq::PQerrorMessage(self.0.as_ptr())) }.unwrap_or_default();
        String::from_utf8_lossy(message).split_whitespace().collect::<Vec<_>>().join(" ")
    }

    fn check(&self, succeeded: bool) -> Outcome {
        if succeeded { Ok(()) } else { Err(self.message()) }
    }

    /// The process that answered the login, by its own account.
    pub(super) fn server_process(&self) -> i64 {
        unsafe { pq::PQbackendPID(self.0.as_ptr()) }.into()
    }

    /// Queues a statement's preparation, which has a reply of its own.
    pub(super) fn prepare(&mut self, name: &CStr, sql: &CStr) -> Outcome {
        let raw = self.0.as_ptr();
        self.check(unsafe { pq::PQsendPrepare(raw, name.as_ptr(), sql.as_ptr(), 0, ptr::null()) } == 1)
    }

    /// Queues a statement. Its arguments and its rows are in binary.
    pub(super) fn send(&mut self, statement: Statement<'_>, arguments: &[&[u8]]) -> Outcome {
        let size = |len: usize| c_int::try_from(len).map_err(|_| "a row is too large for PostgreSQL");
        let lengths = arguments.iter().map(|bytes| size(bytes.len())).collect::<Result<Vec<_>, _>>()?;
        let values: Vec<*const c_char> = arguments.iter().map(|bytes| bytes.as_ptr().cast()).collect();
        let formats = vec![BINARY; arguments.len()];
        let (raw, count) = (self.0.as_ptr(), size(arguments.len())?);
        let (values, lengths, formats) = (values.as_ptr(), lengths.as_ptr(), formats.as_ptr());
        let sent = match statement {
            Statement::Prepared(name) => unsafe {
                pq::PQsendQueryPrepared(raw, name.as_ptr(), count, values, lengths, formats, BINARY)
            },
            Statement::Text(sql) => unsafe {
                pq::PQsendQueryParams(raw, sql.as_ptr(), count, ptr::null(), values, lengths, formats, BINARY)
            },
        };
        self.check(sent == 1)
    }

    /// Ends a batch of statements, and sends as much as the socket takes.
    pub(super) fn end_batch(&mut self) -> Outcome {
        self.check(unsafe { pq::PQpipelineSync(self.0.as_ptr()) } == 1)
    }

    /// Has the rows of the next statement to be read arrive one by one, rather than gathered in memory.
    /// libpq refuses once it has begun to read them.
    pub(super) fn stream_rows(&mut self) -> bool {
        unsafe { pq::PQsetSingleRowMode(self.0.as_ptr()) == 1 }
    }

    /// Sends and receives what it can within `time`, and says whether anything moved.
    pub(super) fn wait(&mut self, time: Duration) -> Outcome<bool> {
        let raw = self.0.as_ptr();
        let (unsent, socket) = unsafe { (pq::PQflush(raw), pq::PQsocket(raw)) };
        self.check(unsent >= 0 && socket >= 0)?;
        // Sending may have taken in the reply, which the socket then no longer announces.
        if unsafe { pq::PQisBusy(raw) } == 0 {
            return Ok(true);
        }
        let end = unsafe { pq::PQgetCurrentTimeUSec() } + time.as_micros() as pq::pg_usec_time_t;
        let is_ready = unsafe { pq::PQsocketPoll(socket, 1, unsent, end) } > 0;
        self.check(!is_ready || unsafe { pq::PQconsumeInput(raw) } == 1)?;
        Ok(is_ready)
    }

    pub(super) fn poll(&mut self) -> Next {
        if unsafe { pq::PQisBusy(self.0.as_ptr()) } == 1 {
            return Next::NotYet;
        }
        NonNull::new(unsafe { pq::PQgetResult(self.0.as_ptr()) })
            .map_or(Next::EndOfStatement, |raw| Next::Reply(unsafe { Reply::own(raw) }))
    }

    /// Fails if the connection has ended.
    pub(super) fn check_open(&self) -> Outcome {
        self.check(unsafe { pq::PQstatus(self.0.as_ptr()) } == pq::ConnStatusType::CONNECTION_OK)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        fork::forget(self.0);
        fork::hold_off(|| unsafe { pq::PQfinish(self.0.as_ptr()) });
    }
}

pub(super) enum Statement<'a> {
    /// The name that it was prepared under.
    Prepared(&'a CStr),
    Text(&'a CStr),
}

/// What has arrived from the server.
pub(super) enum Next {
    NotYet,
    Reply(Reply),
    EndOfStatement,
}
