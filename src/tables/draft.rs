//! A conversation being read or edited: its rows, fetched as needed, with the edits made so far.

use std::ops::Range;
use std::sync::Arc;

use super::blocks::Fetched;
use super::skeleton::{RowContents, Skeleton, StoredNode};
use super::spans::{Span, Spans};
use super::{Author, Cache, Changes, Head, Slot, Values};
use crate::backend::Read;
use crate::codec::Block;
use crate::codec::rows::Life;
use crate::json::scan;
use crate::model::{Fingerprint, Info, Ix, Nodes, Part, StateKey, Summary, Tree, Wanted};
use crate::{Error, Json, Message, Result, Timestamp};

/// How many writers that number their writes a conversation remembers.
const SENDERS: usize = 16;

/// What the layer above decides about the content that it stores.
#[derive(Debug)]
pub(crate) struct Rules {
    /// The parts of some new JSON that are to be stored once per partition, in order, besides the bulky ones.
    /// The key is that of the state entry that it is in.
    pub(crate) shareable: fn(Option<StateKey>, &str) -> Vec<Range<usize>>,
    /// How deep an entry's data lies in the conversation's JSON.
    pub(crate) entry_depth: fn(&Info) -> usize,
}

/// Where a draft gets its rows.
#[derive(Clone, Copy)]
pub(crate) struct Source<'t> {
    /// A conversation that has no rows yet needs none.
    pub(crate) tx: Option<&'t dyn Read>,
    /// Without one, every row is read afresh.
    pub(crate) cache: Option<&'t Cache>,
    pub(crate) rules: &'static Rules,
}

pub(crate) struct Draft<'t> {
    pub(super) source: Source<'t>,
    pub(super) slot: Slot,
    pub(super) skeleton: Arc<Skeleton>,
    pub(super) fetched: Fetched,
    pub(super) edits: Edits,
}

/// How a draft differs from its rows. The skeleton itself is edited in place.
#[derive(Default)]
pub(super) struct Edits {
    /// The head as it was, from the first edit on.
    pub(super) before: Option<Head>,
    pub(super) changed: RowContents,
    /// New blocks, each with where it ends in each stream.
    pub(super) blocks: Vec<([u64; 3], Block)>,
    /// The shared values that those use.
    pub(super) values: Values,
    /// Content that some value no longer uses. It is erased unless another does.
    pub(super) dropped: Vec<Span>,
    /// Every row of `tree` must be written again, to leave no trace of what was removed.
    pub(super) rewrites_tree: bool,
    pub(super) author: Author,
    /// The time of this write, if it is not now.
    pub(super) written: Option<i64>,
}

impl<'t> Draft<'t> {
    /// The conversation that has this head.
    pub(crate) fn load(source: Source<'t>, slot: Slot, head: Head) -> Result<Self> {
        let tx = source.tx.ok_or(Error::Closed)?;
        let skeleton = match source.cache {
            Some(cache) => cache.skeleton(tx, slot, head)?,
            None => Arc::new(Skeleton::load(tx, slot, head)?),
        };
        Ok(Self { source, slot, skeleton, fetched: Fetched::default(), edits: Edits::default() })
    }

    /// A conversation that has no nodes and no rows yet.
    pub(crate) fn new(source: Source<'t>, slot: Slot, info: Info) -> Self {
        let skeleton = Arc::new(Skeleton::new(Head::new(info)));
        Self { source, slot, skeleton, fetched: Fetched::default(), edits: Edits::default() }
    }

    /// An empty draft that takes the place of this one, and goes on with its revisions, senders and past.
    pub(crate) fn successor(&self) -> Self {
        let mut next = Self::new(self.source, self.slot, self.info().clone());
        let skeleton = next.skeleton_mut();
        (skeleton.head.life, skeleton.head.senders) = (self.head().life, self.head().senders.clone());
        skeleton.past.clone_from(&self.skeleton.past);
        (next.edits.author, next.edits.written) = (self.edits.author, self.edits.written);
        next
    }

    /// Whether it has rows of its own.
    pub(crate) fn is_stored(&self) -> bool {
        !self.skeleton.rows.is_empty()
    }

    pub(crate) fn source(&self) -> Source<'t> {
        self.source
    }

    pub(crate) fn slot(&self) -> Slot {
        self.slot
    }

    /// The head as stored, with the edits to its info.
    pub(crate) fn head(&self) -> &Head {
        &self.skeleton.head
    }

    pub(crate) fn info(&self) -> &Info {
        &self.head().info
    }

    pub(crate) fn info_mut(&mut self) -> &mut Info {
        &mut self.skeleton_mut().head.info
    }

    pub(crate) fn life_mut(&mut self) -> &mut Life {
        &mut self.skeleton_mut().head.life
    }

    /// Gives this write another time than now, as an import does.
    pub(crate) fn set_written(&mut self, micros: i64) {
        self.edits.written = Some(micros);
    }

    /// A hash of one of the conversation's own parts, or 0 if it has none.
    pub(crate) fn version_of(&self, part: Part) -> u64 {
        if part == Part::Details { self.skeleton.details.0.digest } else { self.info().version_of(part) }
    }

    /// What the layer above keeps about the whole conversation.
    pub(crate) fn conversation_details(&self) -> Result<Option<Json>> {
        self.read_json(&self.skeleton.details.1)
    }

    /// Notes a writer's number for this write. False if that writer has got so far already.
    pub(crate) fn note_sender(&mut self, sender: u64, number: u64) -> bool {
        let is_new = !self.head().senders.iter().any(|&(known, last)| known == sender && last >= number);
        if is_new {
            let senders = &mut self.skeleton_mut().head.senders;
            senders.retain(|&(known, _)| known != sender);
            senders.insert(0, (sender, number));
            senders.truncate(SENDERS);
        }
        is_new
    }

    pub(super) fn skeleton_mut(&mut self) -> &mut Skeleton {
        if self.edits.before.is_none() {
            self.edits.before = Some(self.head().clone());
            // Once out of the cache, the skeleton is usually ours alone and is changed without a copy.
            if let Some(cache) = self.source.cache {
                cache.remove(self.slot);
            }
        }
        Arc::make_mut(&mut self.skeleton)
    }

    pub(super) fn node(&self, ix: Ix) -> &StoredNode {
        &self.skeleton.nodes[ix as usize]
    }

    pub(super) fn entry_spans(&self, nodes: &[Ix], key: StateKey) -> Spans {
        let own = nodes
            .iter()
            .map(|&ix| self.node(ix))
            .filter_map(|node| node.entries.get(node.summary.position(key)?));
        own.flat_map(|spans| spans.iter().cloned()).collect()
    }

    pub(super) fn read_all(&self, spans: &Spans) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read(spans, &mut bytes).map(|()| bytes)
    }

    fn read_json(&self, spans: &Spans) -> Result<Option<Json>> {
        (!spans.is_empty()).then(|| Json::from_stored(self.read_all(spans)?)).transpose()
    }

    /// Reads every part, and checks it against its digest.
    pub(super) fn check_digests(&self) -> Result<()> {
        let wrong = |what: String| Err(Error::corrupt(format!("{what} does not match its digest")));
        self.fetch_blocks(0..self.skeleton.blocks.len())?;
        if Fingerprint::of(&self.read_all(&self.skeleton.details.1)?) != self.skeleton.details.0 {
            return wrong("what is kept about the conversation".to_owned());
        }
        for ix in self.tree().all() {
            crate::wait::check_interrupt()?;
            let (summary, found) = (self.summary(ix), Summary::of(&self.outline(ix)?));
            let mut is_sound = found.parts().all(|part| found.version_of(part) == summary.version_of(part));
            for (entry, spans) in summary.entries.iter().zip(&self.node(ix).entries) {
                is_sound &= Fingerprint::of(&self.read_all(spans)?) == entry.payload;
            }
            if !is_sound || self.tree().find(self.tree().id(ix)) != Some(ix) {
                return wrong(format!("node {:?}", self.tree().id(ix)));
            }
        }
        Ok(())
    }

    /// The rows to write. There are none if the edits changed nothing.
    pub(crate) fn encode(mut self) -> Result<Changes> {
        let mut changes = Changes::new(self.slot);
        if self.is_stored() && self.edits.before.is_none() {
            return Ok(changes);
        }
        let touched = self.skeleton_mut().tree.take_touched();
        self.edits.changed.nodes.extend(touched);
        self.note_overwritten_info();
        let is_new = !self.is_stored();
        let (leaf, Edits { changed, rewrites_tree, .. }) = (self.tree().leaf(), &self.edits);
        let has_rows = is_new
            || *rewrites_tree
            || !changed.nodes.is_empty()
            || !changed.past.is_empty()
            || changed.details;
        self.skeleton_mut().head.leaf = leaf;
        if has_rows {
            self.write_blocks(&mut changes)?;
            let changed =
                (!is_new && !self.edits.rewrites_tree).then(|| std::mem::take(&mut self.edits.changed));
            self.skeleton_mut().write_rows(changed, &mut changes)?;
        }
        if has_rows || self.edits.before.as_ref() != Some(self.head()) {
            self.finish_head();
            changes.set_head(self.head().clone())?;
        }
        if let Some(cache) = self.source.cache {
            cache.insert(self.slot, self.skeleton);
        }
        Ok(changes)
    }

    fn finish_head(&mut self) {
        let (now, written) = (Timestamp::now_micros(), self.edits.written);
        let Skeleton { head, nodes, blocks, rows, .. } = self.skeleton_mut();
        (head.nodes, head.blocks) = (nodes.len() as u32, blocks.len() as u32);
        head.checksum = rows.iter().fold(0, |sum, row| sum.wrapping_add(row.fingerprint));
        head.sizes.text = blocks.iter().map(|note| u64::from(note.text_bytes)).sum();
        head.sizes.rows = blocks
            .iter()
            .map(|note| u64::from(note.row_bytes))
            .chain(rows.iter().map(|row| row.bytes as u64))
            .sum();
        let generation = if head.life.generation == 0 { now.unsigned_abs() } else { head.life.generation };
        head.life = Life {
            revision: head.life.revision.saturating_add(1),
            generation,
            written: written.unwrap_or(now),
            ..head.life
        };
    }
}

impl Nodes for Draft<'_> {
    fn tree(&self) -> &Tree {
        &self.skeleton.tree
    }

    #[inline]
    fn summary(&self, ix: Ix) -> &Summary {
        &self.node(ix).summary
    }

    fn prefetch(&self, nodes: &[Ix], wanted: Wanted) -> Result<()> {
        let stored = nodes.iter().map(|&ix| self.node(ix));
        match wanted {
            Wanted::Shown => self.fetch(stored.flat_map(|node| node.shown.iter().chain(node.details.iter()))),
            Wanted::Entry(key) => self.fetch(self.entry_spans(nodes, key).iter()),
            Wanted::All => self.fetch(stored.flat_map(StoredNode::spans)),
        }
    }

    fn shown(&self, ix: Ix) -> Result<Vec<Message>> {
        let Some(all) = self.read_json(&self.node(ix).shown)? else { return Ok(Vec::new()) };
        let messages: Vec<Message> = match self.summary(ix).shown.count {
            1 => vec![Message::trusted(all.slice(0..all.as_str().len() - 1))],
            _ => scan::elements(all.as_str()).map(|range| Message::trusted(all.slice(range))).collect(),
        };
        Ok(messages)
    }

    fn details(&self, ix: Ix) -> Result<Option<Json>> {
        self.read_json(&self.node(ix).details)
    }

    fn read_payloads(&self, nodes: &[Ix], key: StateKey, out: &mut Vec<u8>) -> Result<()> {
        self.read(&self.entry_spans(nodes, key), out)
    }
}
