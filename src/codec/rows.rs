//! The headers of the small rows. Text fields are spelled as inside a JSON string, unless they are ids.

use bincode::{BorrowDecode, Decode, Encode};

use super::{Address, Frame};
use crate::backend::PARTITION_LEN;

/// The row of the table `partitions`.
#[derive(Debug, Encode, Decode)]
pub(crate) enum PartitionRow {
    /// The name is dropped with the last conversation, because it may be an email address.
    Home { conversations: u64, name: Option<NameRow> },
    /// Under a pair of directory names: the partition that they turned out to mean.
    Alias { of: [u8; PARTITION_LEN] },
}

#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode)]
pub(crate) struct NameRow {
    pub(crate) chat_id: String,
    pub(crate) scope: String,
    pub(crate) named: bool,
}

/// The row of the tables `conversations` and `originals`: all that a list or an append needs.
#[derive(Debug, Encode, BorrowDecode)]
pub(crate) struct HeadRow<'a> {
    pub(crate) v2: bool,
    pub(crate) id: &'a str,
    pub(crate) title: &'a str,
    /// 0 for none, 1 for a model, 2 for the user.
    pub(crate) title_source: u8,
    pub(crate) created_at: (&'a str, i64),
    pub(crate) updated_at: (&'a str, i64),
    /// When the newest exchange was created, in microseconds.
    pub(crate) newest: i64,
    pub(crate) response_count: i64,
    pub(crate) next_node_seq: i64,
    pub(crate) leaf: Option<u32>,
    pub(crate) nodes: u32,
    pub(crate) stored_bytes: u64,
    pub(crate) json_bytes: u64,
    /// The sum of the fingerprints of the conversation's rows in `tree`.
    pub(crate) checksum: u64,
    /// For the latest senders of transcript reports: a hash of the name, and the number of the last report.
    pub(crate) reporters: Vec<(u64, u64)>,
}

/// The first row of a conversation in the table `tree`. Its payload is the record's open-ended fields.
#[derive(Debug, Encode, Decode)]
pub(crate) struct AboutRow {
    /// Hashes of the titles that the conversation had before.
    pub(crate) past_titles: Vec<u64>,
    pub(crate) refs: Vec<Ref>,
    /// Where in the payload each shared value goes, and its position in `refs`.
    pub(crate) holes: Vec<(u32, u32)>,
    pub(crate) frame: Frame,
}

/// Any later row of the table `tree`: the skeleton of a run of consecutive nodes. If their content is small
/// it is the payload, so that an append touches one table fewer; otherwise it is a row in `exchanges`.
#[derive(Debug, Encode, BorrowDecode)]
pub(crate) struct RunRow<'a> {
    pub(crate) nodes: Vec<NodeRow<'a>>,
    pub(crate) refs: Vec<Ref>,
    pub(crate) body: BodyNote,
}

/// What the skeleton knows of a run's content.
#[derive(Debug, Clone, Copy, Default, Encode, Decode)]
pub(crate) struct BodyNote {
    /// Before compression.
    pub(crate) text_bytes: u32,
    /// Of the row in `exchanges`. Both are 0 if there is none.
    pub(crate) row_bytes: u32,
    pub(crate) fingerprint: u64,
}

#[derive(Debug, Encode, BorrowDecode)]
pub(crate) struct NodeRow<'a> {
    pub(crate) id: &'a str,
    /// The node's position less its parent's, or 0 for a root.
    pub(crate) parent: i64,
    pub(crate) rank: u32,
    pub(crate) flags: u8,
    pub(crate) kind: u64,
    /// For a snapshot stored as a patch, how many entries above it were needed to rebuild it. Else 0.
    pub(crate) chain: u32,
    pub(crate) json_bytes: u32,
    pub(crate) digest: [u8; 16],
    /// How many messages a v2 node displays, and their hash.
    pub(crate) shown: (u32, u64),
}

/// The bits of [`NodeRow::flags`].
pub(crate) mod flag {
    pub(crate) const SELECTED: u8 = 1;
    pub(crate) const DELTA: u8 = 2;
    pub(crate) const SNAPSHOT: u8 = 4;
    pub(crate) const PROMPT: u8 = 8;
    pub(crate) const VALUES: u8 = 16;
    pub(crate) const MALFORMED: u8 = 32;
}

/// A shared value that a row uses, and the bytes that the value takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Ref {
    pub(crate) address: Address,
    pub(crate) bytes: u32,
}

/// The row of the table `counts`: how many conversations and kept originals use a shared value.
#[derive(Debug, Encode, Decode)]
pub(crate) struct CountRow(pub(crate) u64);

/// The row of the table `tombstones`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub(crate) struct TombstoneRow {
    pub(crate) v2: bool,
    /// When the newest exchange was created, or for v1 `updated_at`, in microseconds.
    pub(crate) newest: i64,
    /// Nodes, apart from a v2 root.
    pub(crate) nodes: u64,
}
