//! All of a conversation but its content: the tree, a summary of each node, and where the content lies.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::Head;
use super::spans::{Span, Spans};
use crate::codec::Stream;
use crate::codec::rows::BlockNote;
use crate::model::{Fingerprint, Ix, Label, Summary, Tree};

#[derive(Debug, Clone)]
pub(super) struct Skeleton {
    /// A skeleton is current for as long as its head is the stored one.
    pub(super) head: Head,
    pub(super) tree: Tree,
    pub(super) nodes: Vec<StoredNode>,
    /// What the layer above keeps about the whole conversation.
    pub(super) details: (Fingerprint, Spans),
    pub(super) blocks: Vec<BlockNote>,
    /// Its rows in `tree`, in order.
    pub(super) rows: Vec<RowNote>,
    /// See `past`.
    pub(super) past: HashSet<u64>,
    /// The labels in use, by their digest, so that each is in memory once.
    pub(super) labels: HashMap<u64, Arc<Label>>,
    pub(super) byte_items: ByteItems,
}

#[derive(Debug, Clone)]
pub(super) struct StoredNode {
    pub(super) summary: Summary,
    pub(super) shown: Spans,
    pub(super) details: Spans,
    /// One for each of the summary's entries.
    pub(super) entries: SmallVec<[Spans; 2]>,
}

impl StoredNode {
    pub(super) fn spans(&self) -> impl Iterator<Item = &Span> {
        [&self.shown, &self.details].into_iter().chain(&self.entries).flat_map(|spans| spans.iter())
    }
}

/// Which parts of a skeleton a row of `tree` has, or must have.
#[derive(Debug, Clone, Default)]
pub(super) struct RowContents {
    pub(super) nodes: Vec<Ix>,
    pub(super) blocks: Vec<u32>,
    pub(super) past: Vec<u64>,
    pub(super) details: bool,
}

#[derive(Debug, Clone)]
pub(super) struct RowNote {
    pub(super) number: u32,
    pub(super) bytes: usize,
    pub(super) fingerprint: u64,
    pub(super) contents: RowContents,
}

/// Where each item of a list of bytes lies, by its hash. It is built when such a list is first written.
#[derive(Debug, Clone, Default)]
pub(super) struct ByteItems {
    pub(super) spans: HashMap<u128, Span>,
    /// How much of the stream it covers.
    pub(super) end: u64,
}

impl Skeleton {
    pub(super) fn new(head: Head) -> Self {
        let (tree, nodes, details, blocks, rows, past, labels, byte_items) = Default::default();
        Self { head, tree, nodes, details, blocks, rows, past, labels, byte_items }
    }

    /// Where in a stream a block starts. Past the last block, that is where the stream ends.
    pub(super) fn block_start(&self, block: usize, stream: Stream) -> u64 {
        block
            .checked_sub(1)
            .and_then(|before| self.blocks.get(before))
            .map_or(0, |note| note.ends[stream as usize])
    }

    /// The spans of all content that is in use.
    pub(super) fn spans(&self) -> impl Iterator<Item = &Span> {
        self.nodes.iter().flat_map(StoredNode::spans).chain(self.details.1.iter())
    }

    pub(super) fn intern(&mut self, label: Label) -> Arc<Label> {
        Arc::clone(self.labels.entry(label.digest).or_insert_with(|| Arc::new(label)))
    }

    /// Roughly what it takes in memory.
    pub(super) fn weight(&self) -> usize {
        let rows: usize = self.rows.iter().map(|row| row.bytes).sum();
        1024 + 320 * self.nodes.len() + 2 * rows + 48 * self.byte_items.spans.len()
    }
}
