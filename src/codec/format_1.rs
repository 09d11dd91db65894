//! The headers of format 1's rows, where they differ from today's. They are only ever read.

use bincode::{BorrowDecode, Decode};

use super::{Address, Frame};

/// The row of `conversations` and `originals`.
#[derive(Debug, BorrowDecode)]
pub(crate) struct HeadRow<'a> {
    pub(crate) holds_exchanges: bool,
    pub(crate) id: &'a str,
    pub(crate) title: &'a str,
    pub(crate) title_source: u8,
    pub(crate) created_at: (&'a str, i64),
    pub(crate) updated_at: (&'a str, i64),
    _newest: i64,
    pub(crate) response_count: i64,
    pub(crate) next_node_seq: i64,
    pub(crate) leaf: Option<u32>,
    pub(crate) nodes: u32,
    pub(crate) stored_bytes: u64,
    pub(crate) json_bytes: u64,
    /// The sum of the fingerprints of the conversation's rows in `tree`.
    pub(crate) checksum: u64,
    pub(crate) senders: Vec<(u64, u64)>,
}

/// A conversation's first row in `tree`. Its payload is the record's open-ended fields.
#[derive(Debug, Decode)]
pub(crate) struct AboutRow {
    pub(crate) past_titles: Vec<u64>,
    pub(crate) shared: Vec<(Address, u32)>,
    /// Where in the payload each shared value goes, and its position in `shared`.
    pub(crate) holes: Vec<(u32, u32)>,
    pub(crate) frame: Frame,
}

/// Any later row of `tree`: a run of consecutive nodes. Their [`BodyRow`] is its payload, or else the row
/// under the same key in `exchanges`.
#[derive(Debug, BorrowDecode)]
pub(crate) struct RunRow<'a> {
    pub(crate) nodes: Vec<NodeRow<'a>>,
    pub(crate) shared: Vec<(Address, u32)>,
    _sizes: (u32, u32),
    pub(crate) body_fingerprint: u64,
}

#[derive(Debug, BorrowDecode)]
pub(crate) struct NodeRow<'a> {
    pub(crate) id: &'a str,
    /// The node's position less its parent's, or 0 for a root.
    pub(crate) parent: i64,
    pub(crate) rank: u32,
    pub(crate) flags: u8,
    _kind: u64,
    /// Above 0 for a snapshot that copies from its parent's turns.
    pub(crate) chain: u32,
    _json_bytes: u32,
    _digests: ([u8; 16], u32, u64),
}

impl NodeRow<'_> {
    pub(crate) const SELECTED: u8 = 1;
    pub(crate) const DELTA: u8 = 2;
    pub(crate) const SNAPSHOT: u8 = 4;
}

/// The content of a run: the nodes' turns in one frame, and the rest, compressed against it, in another.
#[derive(Debug, Decode)]
pub(crate) struct BodyRow {
    /// For the turns of each node, then for the rest of each: the length of the text, and how many holes.
    pub(crate) pieces: Vec<(u32, u32)>,
    /// Each hole's offset in its piece, and what fills it.
    pub(crate) holes: Vec<(u32, Hole)>,
    pub(crate) turns: Frame,
    pub(crate) rest: Frame,
}

#[derive(Debug, Clone, Copy, Decode)]
pub(crate) enum Hole {
    /// A position among the row's shared values.
    Shared(u32),
    /// A start and a length in the parent's turns.
    Copy(u32, u32),
}

/// The row of `tombstones`.
#[derive(Debug, Decode)]
pub(crate) struct TombstoneRow {
    pub(crate) holds_exchanges: bool,
    pub(crate) newest: i64,
    pub(crate) nodes: u64,
}
