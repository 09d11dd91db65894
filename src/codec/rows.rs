//! The headers of the rows. Text fields are spelled as inside a JSON string, unless they are ids.

use bincode::{BorrowDecode, Decode, Encode};

use super::Address;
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

/// The row of the tables `conversations` and `originals`: all that a list needs.
#[derive(Debug, Encode, BorrowDecode)]
pub(crate) struct HeadRow<'a> {
    pub(crate) id: &'a str,
    pub(crate) title: &'a str,
    /// As written, and in microseconds.
    pub(crate) created_at: (&'a str, i64),
    pub(crate) updated_at: (&'a str, i64),
    /// JSON, or nothing.
    pub(crate) metadata: &'a str,
    pub(crate) counters: [i64; 5],
    pub(crate) leaf: Option<u32>,
    pub(crate) nodes: u32,
    pub(crate) blocks: u32,
    pub(crate) life: Life,
    pub(crate) sizes: Sizes,
    /// The sum of the fingerprints of the conversation's rows in `tree`.
    pub(crate) checksum: u64,
    /// For the latest writers that number their writes: a hash of the name, and the last number.
    pub(crate) senders: Vec<(u64, u64)>,
}

/// What the store itself keeps of a conversation.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Life {
    /// Rises with every write, and goes on from one life of an id to the next.
    pub(crate) revision: u64,
    /// Which life of this id it is: when that began, in microseconds.
    pub(crate) generation: u64,
    /// When it was last written, in microseconds.
    pub(crate) written: i64,
    /// Whether something has been deleted under this id, so that a save need not look otherwise.
    pub(crate) has_tombstone: bool,
}

/// A conversation's sizes in bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Sizes {
    /// Of its own rows.
    pub(crate) rows: u64,
    /// Of the rows of the shared values that it uses.
    pub(crate) shared: u64,
    /// Of the text in its blocks, before compression.
    pub(crate) text: u64,
    /// Of its content as JSON, with every repetition.
    pub(crate) json: u64,
}

/// The header of a row of the table `tree`. Its payload is a frame that holds a [`TreeRow`].
#[derive(Debug, Encode, Decode)]
pub(crate) struct TreeHeader {
    /// The number of the row before this one, or 0.
    pub(crate) previous: u32,
    /// The low halves of the fingerprints of the rows that were merged into this one.
    pub(crate) merged: Vec<u32>,
    pub(crate) frame: super::Frame,
}

/// The latest state of some nodes and blocks. A later row overrides an earlier one.
#[derive(Debug, Default, Encode, BorrowDecode)]
pub(crate) struct TreeRow<'a> {
    pub(crate) labels: Vec<LabelRow<'a>>,
    pub(crate) nodes: Vec<NodeRow<'a>>,
    /// Those of each node in turn: the position of the label, the digest, and how many spans.
    pub(crate) entries: Vec<(u32, [u8; 8], u32)>,
    /// Those of each node's messages, details and entries in turn, and then those of the conversation's
    /// details: the stream, how far past the end of its last span this one starts, and the length.
    pub(crate) spans: Vec<(u8, i64, u32)>,
    /// The digest of the conversation's details, and how many spans.
    pub(crate) details: Option<([u8; 8], u32)>,
    pub(crate) blocks: Vec<(u32, BlockNote)>,
    /// Hashes that stand for overwritten versions.
    pub(crate) past: Vec<[u8; 8]>,
}

#[derive(Debug, Encode, BorrowDecode)]
pub(crate) struct LabelRow<'a> {
    pub(crate) key: &'a str,
    pub(crate) kind: &'a str,
    pub(crate) version: i64,
    pub(crate) is_snapshot: bool,
    pub(crate) shape: u8,
    /// JSON, or nothing.
    pub(crate) extra: &'a str,
}

#[derive(Debug, Encode, BorrowDecode)]
pub(crate) struct NodeRow<'a> {
    /// How many positions lie between the last node of the row and this one.
    pub(crate) skipped: u32,
    pub(crate) id: &'a str,
    /// The node's position less its parent's, or 0 for a root.
    pub(crate) parent: i64,
    pub(crate) rank: u32,
    /// Status, checkpoint and "not sent" in two bits each, then [`Self::HAS_INPUT`] and [`Self::SELECTED`].
    pub(crate) flags: u8,
    /// Microseconds since the last node of the row was created.
    pub(crate) created: i64,
    /// How many messages, their digest, and how many spans.
    pub(crate) shown: (u32, [u8; 8], u32),
    /// The digest, and how many spans.
    pub(crate) details: Option<([u8; 8], u32)>,
    pub(crate) entries: u32,
}

impl NodeRow<'_> {
    pub(crate) const HAS_INPUT: u8 = 64;
    pub(crate) const SELECTED: u8 = 128;
}

/// What the tree knows of a row of `exchanges`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct BlockNote {
    /// Where in each stream the block ends.
    pub(crate) ends: [u64; 3],
    /// Before compression.
    pub(crate) text_bytes: u32,
    pub(crate) row_bytes: u32,
    pub(crate) fingerprint: u64,
    /// The shared values that it uses, each with the size of its row.
    pub(crate) shared: Vec<(Address, u32)>,
}

/// The row of the table `counts`: how many conversations and kept originals use a shared value.
#[derive(Debug, Encode, Decode)]
pub(crate) struct CountRow(pub(crate) u64);

/// The row of the table `listing`: the conversation's partition.
#[derive(Debug, Encode, Decode)]
pub(crate) struct ListingRow(pub(crate) [u8; PARTITION_LEN]);

/// The row of the table `tombstones`: enough to recognise what was deleted under one id, and no more.
#[derive(Debug, Clone, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Tombstone {
    /// The last revision of the last conversation that was deleted whole.
    pub(crate) revision: u64,
    pub(crate) deletions: Vec<Deletion>,
    /// Short hashes of what was deleted, sorted.
    pub(crate) fingerprints: Vec<[u8; 4]>,
}

/// One conversation that was deleted, or that lost branches.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Deletion {
    /// When the conversation was created, in microseconds. None if only these fields are known of it.
    pub(crate) created: Option<i64>,
    /// When its newest exchange was created. None if only branches went.
    pub(crate) newest: Option<i64>,
    pub(crate) exchanges: u64,
    /// Which form the layer above had it in.
    pub(crate) form: u8,
}
