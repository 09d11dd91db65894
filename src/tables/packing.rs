//! Turns a draft's new content into rows of `exchanges`.
//!
//! New content gets a small block of its own, so a write rewrites nothing that grows. Once enough small
//! blocks have gathered at the end they are packed into one, which compresses far better. Content that
//! nothing uses any more is erased from its block in the same write.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use super::spans::{self, Span};
use super::{Changes, Draft};
use crate::backend::Table;
use crate::codec::rows::BlockNote;
use crate::codec::{Address, Block, Effort, Piece, SharedValue, Stream, row};
use crate::{Error, Result};

/// A block is cut at about this much text.
pub(super) const BLOCK_BYTES: usize = 128 << 10;
/// A block with this much text is not packed with others.
const FULL_BYTES: usize = 96 << 10;
/// So many blocks that are not full are packed together.
const LOOSE_BLOCKS: usize = 16;
/// A block with less text is expected to be packed later, and is compressed quickly.
const LOOSE_BYTES: usize = 16 << 10;

impl Draft<'_> {
    pub(super) fn write_blocks(&mut self, changes: &mut Changes) -> Result<()> {
        let dead = spans::without(std::mem::take(&mut self.edits.dropped), self.skeleton.spans());
        let (stored, all) =
            (self.skeleton.blocks.len(), self.skeleton.blocks.len() + self.edits.blocks.len());
        let packed = self.blocks_to_pack();
        let with_dead: BTreeSet<usize> = self.blocks_of(&dead)?;
        self.fetch_blocks(with_dead.iter().copied().chain(packed.clone()))?;

        // Each block to write is made from a range of those that there are now.
        let alone = with_dead.range(..packed.start).map(|&block| block..block + 1);
        let at_the_end = (!packed.is_empty())
            .then(|| packed.clone())
            .into_iter()
            .chain((stored..all).map(|new| new..new + 1));
        let mut written = Vec::new();
        let numbered = alone.map(|from| (from.start, from)).chain((packed.start..).zip(at_the_end));
        for (number, from) in numbered {
            let ends = Stream::ALL.map(|stream| self.block_end(from.end - 1, stream).unwrap_or_default());
            let is_ready = from.start >= stored && !with_dead.contains(&from.start);
            let block = (!is_ready).then(|| self.rebuilt(from.clone(), &dead)).transpose()?;
            written.push((number, from, ends, block));
        }

        let (count, mut notes) = (packed.start + usize::from(!packed.is_empty()) + all - stored, Vec::new());
        for (number, from, ends, block) in written {
            let mut block =
                block.unwrap_or_else(|| std::mem::take(&mut self.edits.blocks[from.start - stored].1));
            let (key, text_bytes) = (self.slot.numbered(number as u32), block.text_bytes());
            let bytes =
                block.encode(&key, if text_bytes < LOOSE_BYTES { Effort::Quick } else { Effort::Tight })?;
            let shared = block.addresses().into_iter().map(|address| (address, 0)).collect();
            let (row_bytes, fingerprint) = (bytes.len() as u32, row::fingerprint(&bytes));
            notes.push((
                number,
                BlockNote { ends, text_bytes: text_bytes as u32, row_bytes, fingerprint, shared },
            ));
            changes.put(Table::Exchanges, key, bytes);
            // The next writes pack it.
            if let Some(cache) = self.source.cache.filter(|_| text_bytes < FULL_BYTES) {
                cache.blocks.insert((self.slot, fingerprint), block.weight(), Arc::new(block));
            }
        }
        (count..stored)
            .for_each(|number| changes.delete(Table::Exchanges, self.slot.numbered(number as u32)));
        if !dead.is_empty() {
            self.skeleton_mut().byte_items = Default::default();
        }
        self.set_notes(notes, count, changes)
    }

    /// The stored blocks at the end that are due to become one.
    fn blocks_to_pack(&self) -> Range<usize> {
        let blocks = &self.skeleton.blocks;
        let size = |note: &BlockNote| note.text_bytes as usize + 64 * note.shared.len();
        let loose = blocks.iter().rev().take(LOOSE_BLOCKS).take_while(|note| size(note) < FULL_BYTES);
        let (count, bytes) = (loose.clone().count(), loose.map(size).sum::<usize>());
        let is_due = !self.edits.blocks.is_empty() && (count == LOOSE_BLOCKS || bytes >= BLOCK_BYTES);
        blocks.len() - if is_due { count } else { 0 }..blocks.len()
    }

    /// These blocks as one, without what is dead.
    fn rebuilt(&self, from: Range<usize>, dead: &[Span]) -> Result<Block> {
        let mut block = Block::default();
        for (number, stream) in from.flat_map(|number| Stream::ALL.map(|stream| (number, stream))) {
            let start = spans::position(
                stream,
                number.checked_sub(1).map_or(Ok(0), |before| self.block_end(before, stream))?,
            );
            let end = spans::position(stream, self.block_end(number, stream)?);
            let dead = &dead[dead.partition_point(|span| span.end <= start)
                ..dead.partition_point(|span| span.start < end)];
            if dead.is_empty() {
                let whole = 0..(end - start) as usize;
                self.with_block(number, |old| {
                    old.read(stream, whole, |piece| {
                        block.push(stream, piece);
                        Ok(())
                    })
                })?;
                continue;
            }
            let mut at = start;
            for gap in dead
                .iter()
                .map(|span| span.start.max(start)..span.end.min(end))
                .chain(std::iter::once(end..end))
            {
                self.pieces(std::slice::from_ref(&(at..gap.start)), |piece, value| {
                    // What is left of a shared value becomes text, so that the rest of it can go.
                    let is_part = matches!(&piece, Piece::Shared { part, len, .. } if part.len() < *len);
                    block.push(stream, if is_part { Piece::Text(value) } else { piece });
                    Ok(())
                })?;
                if !gap.is_empty() {
                    block.push(stream, Piece::Erased((gap.end - gap.start) as usize));
                }
                at = gap.end;
            }
        }
        Ok(block)
    }

    /// Puts the notes in the skeleton, and acquires and releases shared values to match.
    fn set_notes(
        &mut self,
        notes: Vec<(usize, BlockNote)>,
        count: usize,
        changes: &mut Changes,
    ) -> Result<()> {
        let uses = |blocks: &[BlockNote]| {
            blocks.iter().flat_map(|note| note.shared.iter().copied()).collect::<BTreeMap<Address, u32>>()
        };
        let had_some =
            |number: usize| self.skeleton.blocks.get(number).is_some_and(|old| !old.shared.is_empty());
        let may_differ = notes.iter().any(|(number, note)| !note.shared.is_empty() || had_some(*number))
            || (count..self.skeleton.blocks.len()).any(had_some);
        let mut before = if may_differ { uses(&self.skeleton.blocks) } else { BTreeMap::new() };
        self.skeleton_mut().blocks.resize(count, BlockNote::default());
        for (number, mut note) in notes {
            for (address, bytes) in &mut note.shared {
                if !before.contains_key(address) {
                    let text = self
                        .edits
                        .values
                        .get(address)
                        .ok_or_else(|| Error::corrupt("a row uses a value it does not list"))?;
                    let row = SharedValue::encode(&self.slot.partition.shared(*address), text)?;
                    before.insert(*address, row.len() as u32);
                    changes.acquired.push((*address, row));
                }
                *bytes = before[address];
            }
            self.skeleton_mut().blocks[number] = note;
            self.edits.changed.blocks.push(number as u32);
        }
        if may_differ {
            let after = uses(&self.skeleton.blocks);
            changes.released.extend(before.into_keys().filter(|address| !after.contains_key(address)));
            self.skeleton_mut().head.sizes.shared = after.into_values().map(u64::from).sum();
        }
        Ok(())
    }
}
