//! The largest input that is accepted. Past a limit, a call fails with [`Error::TooLarge`].

use crate::{Error, Result};

/// Levels of nesting in one JSON text, a whole record included.
pub const NESTING: usize = 512;

/// Bytes of JSON in one node (its messages and state together), or in a record's own fields.
pub const NODE_BYTES: usize = 256 << 20;

/// Bytes of JSON in one record, and in any other JSON text.
pub const RECORD_BYTES: usize = 2 << 30;

/// Bytes in an id, in a title, or in a partition's two names together.
pub const NAME_BYTES: usize = 1 << 20;

/// Bytes of JSON in a conversation's metadata.
pub const METADATA_BYTES: usize = 64 << 10;

/// Bytes in a transcript report, both as it is sent and with its references filled in.
pub const REPORT_BYTES: usize = 256 << 20;

/// Messages in a transcript report, and likewise dependencies.
pub const REPORT_ITEMS: usize = 500_000;

/// How many times its own size a zip may hold, once it holds over 64 MB. Chats compress about tenfold.
pub const ZIP_EXPANSION: usize = 500;

/// Bytes in a file that is attached to an imported message. A larger one keeps only its name.
pub const ATTACHMENT_BYTES: usize = 32 << 20;

/// Checks compact JSON that will sit `outer` levels deep in a record.
pub(crate) fn check_nesting(json: &str, outer: usize) -> Result<()> {
    let openers =
        || b"{[".iter().map(|&opener| memchr::memchr_iter(opener, json.as_bytes()).count()).sum::<usize>();
    if outer + json.len() / 2 <= NESTING || outer + openers() <= NESTING {
        return Ok(());
    }
    check("the depth of nested JSON", outer + crate::json::scan::depth(json.as_bytes()), NESTING)
}

pub(crate) fn check(what: &'static str, size: usize, limit: usize) -> Result<()> {
    if size > limit { Err(Error::TooLarge { what, limit }) } else { Ok(()) }
}
