//! Finds out whether a commit landed when its reply was lost.
//!
//! Each commit also counts itself in its connection's row. A transaction id would not do, because after a
//! crash or a failover the server can give the same id to another transaction.

use std::sync::Arc;

use super::connection::{Argument, Connection};
use super::fault::{Attempt, Fault, LOCK_TIMEOUT};
use super::pool::{Pool, Purpose};
use super::transaction;

/// Fails on the null if the connection was declared ended, so a delayed commit can never land late.
const SIGN: &str =
    "INSERT INTO turntree_receipts AS old VALUES ($1, $2, false, now()) ON CONFLICT (connection)
    DO UPDATE SET commits = CASE WHEN NOT old.ended THEN excluded.commits END, at = excluded.at";

/// Waits for a commit that is under way, since that holds the row.
const END: &str = "INSERT INTO turntree_receipts VALUES ($1, 0, true, now()) ON CONFLICT (connection)
    DO UPDATE SET ended = true, at = excluded.at RETURNING commits";

const EXPIRE: &str = "DELETE FROM turntree_receipts WHERE connection = ANY (ARRAY(
    SELECT connection FROM turntree_receipts WHERE at < now() - interval '1 day' FOR UPDATE SKIP LOCKED))";

#[derive(Clone, Copy)]
pub(super) struct Receipt {
    connection: i64,
    commits: i64,
}

impl Receipt {
    /// Adds a receipt to the open transaction.
    pub(super) fn sign(connection: &mut Connection) -> Attempt<Self> {
        connection.commits += 1;
        let receipt = Self { connection: connection.id, commits: connection.commits };
        connection
            .queue(SIGN, &[Argument::Integer(receipt.connection), Argument::Integer(receipt.commits)])?;
        if receipt.commits == 1 {
            connection.queue(EXPIRE, &[])?;
        }
        Ok(receipt)
    }

    /// Whether the transaction committed. If it has not, it never will.
    pub(super) fn landed(self, pool: &Arc<Pool>) -> Attempt<bool> {
        let commits = pool.run(Purpose::Write, |connection| {
            transaction::begin_write(connection, &pool.settings)?;
            let commits = connection.integer(END, &[Argument::Integer(self.connection)]);
            let commits = commits
                .map_err(|fault| if fault.is(LOCK_TIMEOUT) { Fault::Lost(fault.reason()) } else { fault })?;
            connection.commit()?;
            Ok(commits)
        });
        commits.map(|commits| commits == Some(self.commits)).map_err(|fault| {
            let reason = fault.reason();
            Fault::Unusable(format!("a commit went unanswered, and may or may not have landed: {reason}"))
        })
    }
}
