//! One of the server's answers: a row, the end of a statement or a batch, or an error.

use std::ffi::c_int;
use std::ptr::NonNull;

use pq_sys::{self as pq, ExecStatusType};

use super::bytes;

pub(in super::super) struct Reply(NonNull<pq::PGresult>);

pub(in super::super) enum Kind {
    Row,
    Error,
    EndOfBatch,
    /// A statement finished, or was skipped after an error.
    Other,
}

// SAFETY, for every call below: the result, and all that it points to, lives until `drop`.
impl Reply {
    /// # Safety
    /// `raw` is a result from libpq that nothing else frees.
    pub(super) unsafe fn own(raw: NonNull<pq::PGresult>) -> Self {
        Self(raw)
    }

    pub(in super::super) fn kind(&self) -> Kind {
        match unsafe { pq::PQresultStatus(self.0.as_ptr()) } {
            ExecStatusType::PGRES_SINGLE_TUPLE => Kind::Row,
            ExecStatusType::PGRES_FATAL_ERROR | ExecStatusType::PGRES_BAD_RESPONSE => Kind::Error,
            ExecStatusType::PGRES_PIPELINE_SYNC => Kind::EndOfBatch,
            _ => Kind::Other,
        }
    }

    /// A row's values. A null is empty.
    pub(in super::super) fn columns(&self) -> impl Iterator<Item = &[u8]> {
        let raw = self.0.as_ptr();
        (0..unsafe { pq::PQnfields(raw) }).map(move |column| unsafe {
            let (start, len) = (pq::PQgetvalue(raw, 0, column), pq::PQgetlength(raw, 0, column));
            if len > 0 { std::slice::from_raw_parts(start.cast(), len as usize) } else { &[] }
        })
    }

    /// The part of an error that the protocol names by this letter.
    pub(in super::super) fn field(&self, letter: u8) -> String {
        let field = unsafe { bytes(pq::PQresultErrorField(self.0.as_ptr(), c_int::from(letter))) };
        String::from_utf8_lossy(field.unwrap_or_default()).into_owned()
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        unsafe { pq::PQclear(self.0.as_ptr()) };
    }
}
