//! The table `tree`: a skeleton as a series of rows, each with the latest state of some nodes and blocks.
//!
//! A write adds one row, so a reader that has an older skeleton reads only the rows that are new. Once
//! enough small rows have gathered at the end, they are merged into one.

use std::sync::Arc;

use foldhash::HashMap;

use super::skeleton::{RowContents, RowNote, Skeleton, StoredNode};
use super::spans::{self, Spans};
use super::{Changes, Head, Slot};
use crate::backend::{Bounds, Read, Table};
use crate::codec::rows::{LabelRow, NodeRow, TreeHeader, TreeRow};
use crate::codec::{Effort, Frame, Stream, row};
use crate::json::Escaped;
use crate::model::{EntrySummary, Fingerprint, Ix, Label, Link, Progress, Shape, Shown, Summary, Tree};
use crate::{Error, Json, Mode, Result, limits};

/// So many rows that are smaller than `FULL_BYTES` are merged.
const LOOSE_ROWS: usize = 16;
const FULL_BYTES: usize = 6 << 10;
const NODES_PER_ROW: usize = 1024;

fn mismatch() -> Error {
    Error::corrupt("a conversation's tree does not match its list entry")
}

impl Skeleton {
    /// Reads the rows that this head vouches for.
    pub(super) fn load(tx: &dyn Read, slot: Slot, head: Head) -> Result<Self> {
        let capacity = (head.nodes as usize).min(1 << 17);
        let (mut skeleton, mut links) = (Self::new(head), Vec::with_capacity(capacity));
        skeleton.nodes.reserve(capacity);
        tx.scan(Table::Tree, &slot.key(), &mut |key, bytes| {
            skeleton.take_in(key, bytes, |_, ix, link| set(&mut links, ix, link))
        })?;
        skeleton.tree = Tree::from_links(links, None).map_err(|_| mismatch())?;
        skeleton.checked()
    }

    /// Brings an older skeleton up to this head. It fails if more than that is needed.
    pub(super) fn catch_up(mut self, tx: &dyn Read, slot: Slot, head: Head) -> Result<Self> {
        let first = slot.numbered(self.rows.last().map_or(0, |last| last.number.saturating_add(1)));
        self.head = head;
        tx.range(
            Table::Tree,
            &Bounds { first, ..Bounds::prefix(Table::Tree, &slot.key()) },
            &mut |key, bytes| {
                self.take_in(key, bytes, |tree, ix, link| {
                    tree.follow(ix, link).then_some(()).ok_or_else(mismatch)
                })
            },
        )?;
        self.tree.take_touched();
        // Its items may have been erased since.
        self.byte_items = Default::default();
        self.checked()
    }

    fn checked(mut self) -> Result<Self> {
        let head = &self.head;
        self.blocks.truncate(head.blocks as usize);
        let checksum = self.rows.iter().fold(0u64, |sum, row| sum.wrapping_add(row.fingerprint));
        let are_in_order = self.blocks.is_sorted_by(|a, b| a.ends.iter().zip(&b.ends).all(|(a, b)| a <= b));
        let found = (checksum, self.nodes.len(), self.blocks.len());
        if found != (head.checksum, head.nodes as usize, head.blocks as usize)
            || head.leaf.is_some_and(|leaf| leaf >= head.nodes)
            || !are_in_order
        {
            return Err(mismatch());
        }
        self.tree.set_leaf(head.leaf);
        Ok(self)
    }

    /// Applies one row, and gives `relink` each of its nodes' links.
    fn take_in(
        &mut self,
        key: &[u8],
        bytes: &[u8],
        mut relink: impl FnMut(&mut Tree, Ix, Link) -> Result<()>,
    ) -> Result<()> {
        let (header, payload) = row::decode::<TreeHeader>(Table::Tree, key, bytes)?;
        // A row of ours that this one does not name may be from a write that never landed.
        let superseded = self.rows.split_off(self.rows.partition_point(|row| row.number <= header.previous));
        if !superseded.iter().all(|row| header.merged.contains(&(row.fingerprint as u32))) {
            return Err(mismatch());
        }
        let plain = header.frame.unpack(payload, &[])?;
        let (row, _) = row::parse::<TreeRow<'_>>(Table::Tree, &plain)?;
        let labels: Vec<Arc<Label>> =
            row.labels.iter().map(|label| Ok(self.intern(label.decode()?))).collect::<Result<_>>()?;
        let (mut entries, mut spans) =
            (row.entries.iter(), SpanReader { rows: row.spans.iter(), ends: [0; 3] });
        let mut contents =
            RowContents { nodes: Vec::with_capacity(row.nodes.len()), ..RowContents::default() };
        let (mut next, mut created) = (0u32, 0i64);
        for node in &row.nodes {
            let ix = next.checked_add(node.skipped).ok_or_else(mismatch)?;
            (next, created) = (ix.wrapping_add(1), created.wrapping_add(node.created));
            let mut stored = node.decode(created, &mut spans)?;
            for _ in 0..node.entries {
                let &(label, digest, count) = entries.next().ok_or_else(mismatch)?;
                let (label, (payload, spans)) =
                    (labels.get(label as usize).ok_or_else(mismatch)?, spans.value((digest, count))?);
                stored.summary.entries.push(EntrySummary { label: Arc::clone(label), payload });
                stored.entries.push(spans);
            }
            stored.summary.seal();
            set(&mut self.nodes, ix, stored)?;
            relink(&mut self.tree, ix, node.link(ix)?)?;
            contents.nodes.push(ix);
        }
        if let Some(details) = row.details {
            (self.details, contents.details) = (spans.value(details)?, true);
        }
        for (block, note) in row.blocks {
            set(&mut self.blocks, block, note)?;
            contents.blocks.push(block);
        }
        contents.past = row.past.into_iter().map(u64::from_le_bytes).collect();
        self.past.extend(&contents.past);
        self.rows.push(RowNote {
            number: Slot::number(key),
            bytes: bytes.len(),
            fingerprint: row::fingerprint(bytes),
            contents,
        });
        Ok(())
    }

    /// Adds the rows that store these parts as they are now. None stands for all of them.
    pub(super) fn write_rows(&mut self, changed: Option<RowContents>, changes: &mut Changes) -> Result<()> {
        let mut number = self.rows.last().map_or(0, |last| last.number);
        let loose = self.rows.iter().rev().take(LOOSE_ROWS).take_while(|row| row.bytes < FULL_BYTES).count();
        let merges = loose == LOOSE_ROWS;
        // Overridden nodes must not come to outweigh the others.
        let is_wasteful = || {
            let items = self.rows.iter().map(|row| row.contents.nodes.len() + row.contents.blocks.len());
            items.sum::<usize>() > 2 * (self.nodes.len() + self.blocks.len()) + NODES_PER_ROW
        };
        let (mut contents, kept, mut merged) = match changed {
            Some(changed) if !is_wasteful() => {
                let kept = self.rows.len() - if merges { loose } else { 0 };
                (changed, kept, self.rows[kept..].iter().map(|row| row.fingerprint as u32).collect())
            }
            _ => (self.everything(), 0, Vec::new()),
        };
        for old in self.rows.split_off(kept) {
            changes.delete(Table::Tree, changes.slot.numbered(old.number));
            contents.absorb(old.contents);
        }
        contents.tidy(self.nodes.len(), self.blocks.len());
        loop {
            let later = contents.nodes.split_off(contents.nodes.len().min(NODES_PER_ROW));
            number = number.checked_add(1).ok_or(Error::TooLarge {
                what: "the number of writes to one conversation",
                limit: u32::MAX as usize,
            })?;
            let key = changes.slot.numbered(number);
            let bytes = self.encode_row(&key, &contents, std::mem::take(&mut merged))?;
            self.rows.push(RowNote {
                number,
                bytes: bytes.len(),
                fingerprint: row::fingerprint(&bytes),
                contents,
            });
            changes.put(Table::Tree, key, bytes);
            if later.is_empty() {
                return Ok(());
            }
            contents = RowContents { nodes: later, ..RowContents::default() };
        }
    }

    fn everything(&self) -> RowContents {
        let (nodes, blocks) = (self.tree.all().collect(), (0..self.blocks.len() as u32).collect());
        RowContents { nodes, blocks, past: self.past.iter().copied().collect(), details: true }
    }

    fn encode_row(&self, key: &[u8], contents: &RowContents, merged: Vec<u32>) -> Result<Vec<u8>> {
        let (mut row, mut spans, mut labels) =
            (TreeRow::default(), SpanWriter::default(), HashMap::default());
        let (mut next, mut created) = (0, 0i64);
        for &ix in &contents.nodes {
            let (link, StoredNode { summary, shown, details, entries }) =
                (self.tree.link(ix), &self.nodes[ix as usize]);
            let flag = |is_set: bool, bit: u8| if is_set { bit } else { 0 };
            row.nodes.push(NodeRow {
                skipped: ix - next,
                id: &link.id,
                parent: link.parent.map_or(0, |parent| i64::from(ix) - i64::from(parent)),
                rank: link.rank,
                flags: summary.progress.to_byte()
                    | flag(summary.has_input, NodeRow::HAS_INPUT)
                    | flag(link.selected, NodeRow::SELECTED),
                created: summary.created.wrapping_sub(created),
                shown: (summary.shown.count, summary.shown.digest.to_le_bytes(), spans.push(shown)),
                details: (!details.is_empty())
                    .then(|| (summary.details.digest.to_le_bytes(), spans.push(details))),
                entries: entries.len() as u32,
            });
            (next, created) = (ix + 1, summary.created);
            for (EntrySummary { label, payload }, own) in summary.entries.iter().zip(entries) {
                let position = *labels.entry(label.digest).or_insert_with(|| {
                    row.labels.push(LabelRow::of(label));
                    row.labels.len() as u32 - 1
                });
                row.entries.push((position, payload.digest.to_le_bytes(), spans.push(own)));
            }
        }
        row.details =
            contents.details.then(|| (self.details.0.digest.to_le_bytes(), spans.push(&self.details.1)));
        row.spans = spans.rows;
        row.blocks =
            contents.blocks.iter().map(|&block| (block, self.blocks[block as usize].clone())).collect();
        row.past = contents.past.iter().map(|hash| hash.to_le_bytes()).collect();
        let (plain, mut payload) = (row::unsealed(&row, &[])?, Vec::new());
        let effort = if contents.nodes.len() < LOOSE_ROWS / 2 { Effort::None } else { Effort::Quick };
        let frame = Frame::pack(&plain, &[], effort, &mut payload);
        let previous = self.rows.last().map_or(0, |last| last.number);
        row::encode(Table::Tree, key, &TreeHeader { previous, merged, frame }, &payload)
    }
}

impl RowContents {
    fn absorb(&mut self, other: Self) {
        self.nodes.extend(other.nodes);
        self.blocks.extend(other.blocks);
        self.past.extend(other.past);
        self.details |= other.details;
    }

    /// Sorts each list, and leaves out what is twice in it or no longer exists.
    fn tidy(&mut self, nodes: usize, blocks: usize) {
        for (positions, count) in [(&mut self.nodes, nodes), (&mut self.blocks, blocks)] {
            positions.retain(|&position| (position as usize) < count);
            positions.sort_unstable();
            positions.dedup();
        }
        self.past.sort_unstable();
        self.past.dedup();
    }
}

/// Overwrites an item, or adds the next.
fn set<T>(items: &mut Vec<T>, position: u32, item: T) -> Result<()> {
    match (position as usize).cmp(&items.len()) {
        std::cmp::Ordering::Less => items[position as usize] = item,
        std::cmp::Ordering::Equal => items.push(item),
        std::cmp::Ordering::Greater => return Err(mismatch()),
    }
    Ok(())
}

#[derive(Default)]
struct SpanWriter {
    rows: Vec<(u8, i64, u32)>,
    ends: [u64; 3],
}

impl SpanWriter {
    /// Returns how many it added.
    fn push(&mut self, spans: &Spans) -> u32 {
        for span in spans.iter() {
            let ((stream, start), len) = (spans::locate(span.start), span.end - span.start);
            let end = std::mem::replace(&mut self.ends[stream as usize], start + len);
            self.rows.push((stream as u8, start as i64 - end as i64, len as u32));
        }
        spans.len() as u32
    }
}

struct SpanReader<'a> {
    rows: std::slice::Iter<'a, (u8, i64, u32)>,
    ends: [u64; 3],
}

impl SpanReader<'_> {
    fn value(&mut self, (digest, count): ([u8; 8], u32)) -> Result<(Fingerprint, Spans)> {
        let (mut spans, mut bytes) = (Spans::default(), 0);
        for _ in 0..count {
            let &(stream, gap, len) = self.rows.next().ok_or_else(mismatch)?;
            let stream = *Stream::ALL.get(usize::from(stream)).ok_or_else(mismatch)?;
            let end = &mut self.ends[stream as usize];
            let start = end.checked_add_signed(gap).filter(|&start| start < 1 << 46).ok_or_else(mismatch)?;
            (*end, bytes) = (start + u64::from(len), bytes + len as usize);
            spans.push(spans::position(stream, start)..spans::position(stream, *end));
        }
        if bytes > 2 * limits::NODE_BYTES {
            return Err(mismatch());
        }
        Ok((Fingerprint { digest: u64::from_le_bytes(digest), bytes }, spans))
    }
}

impl NodeRow<'_> {
    fn link(&self, ix: Ix) -> Result<Link> {
        let parent = Ix::try_from(i64::from(ix).wrapping_sub(self.parent)).map_err(|_| mismatch())?;
        let selected = self.flags & Self::SELECTED != 0;
        Ok(Link {
            id: self.id.into(),
            parent: (self.parent != 0).then_some(parent),
            rank: self.rank,
            selected,
        })
    }

    /// The node without its entries.
    fn decode(&self, created: i64, spans: &mut SpanReader<'_>) -> Result<StoredNode> {
        let (messages, shown) = spans.value((self.shown.1, self.shown.2))?;
        let (fingerprint, details) =
            self.details.map_or(Ok(Default::default()), |details| spans.value(details))?;
        let summary = Summary {
            digest: 0,
            created,
            progress: Progress::from_byte(self.flags),
            has_input: self.flags & Self::HAS_INPUT != 0,
            shown: Shown { count: self.shown.0, digest: messages.digest },
            shown_bytes: messages.bytes,
            details: fingerprint,
            entries: Default::default(),
        };
        Ok(StoredNode { summary, shown, details, entries: Default::default() })
    }
}

impl<'a> LabelRow<'a> {
    fn of(label: &'a Label) -> Self {
        Self {
            key: label.name.escaped(),
            kind: label.kind.escaped(),
            version: label.version,
            is_snapshot: label.mode == Mode::Snapshot,
            shape: label.shape as u8,
            extra: label.extra.as_ref().map_or("", Json::as_str),
        }
    }

    fn decode(&self) -> Result<Label> {
        let mode = if self.is_snapshot { Mode::Snapshot } else { Mode::Delta };
        let extra = (!self.extra.is_empty()).then(|| Json::trusted(self.extra.to_owned()));
        let (key, kind) = (Escaped(self.key).into(), Escaped(self.kind).into());
        Ok(Label::new(key, kind, self.version, mode, Shape::from_number(self.shape)?, extra))
    }
}
