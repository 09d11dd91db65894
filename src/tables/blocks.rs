//! Reads spans of a conversation's streams, from stored blocks and from those that a draft is adding.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering};
use std::thread;

use foldhash::{HashMap, HashSet};

use super::spans::{self, Span};
use super::{Draft, Values, shared};
use crate::backend::{Key, Table};
use crate::codec::{Block, Piece, Stream, row};
use crate::{Error, Result};

/// How much decompressed text, and how much of shared values, one draft keeps for later reads.
const KEPT_BYTES: usize = 32 << 20;
/// How much text is worth a second thread.
const SHARED_FROM: usize = 512 << 10;
const LARGEST_CACHED: usize = 4 << 20;

/// What a draft has fetched. Each row is fetched once, unless memory runs short.
#[derive(Default)]
pub(super) struct Fetched(RefCell<Rows>);

#[derive(Default)]
struct Rows {
    blocks: HashMap<usize, Arc<Block>>,
    /// The blocks whose text has been read, and their size.
    opened: HashSet<usize>,
    opened_bytes: usize,
    values: Values,
    value_bytes: usize,
}

/// Some bytes of one block.
struct Cut {
    block: usize,
    stream: Stream,
    range: Range<usize>,
}

fn missing() -> Error {
    Error::corrupt("the content of some exchanges is missing")
}

impl Draft<'_> {
    /// The blocks that the spans lie in. New blocks are numbered after the stored ones.
    fn cuts<'s>(&self, spans: impl IntoIterator<Item = &'s Span>) -> Result<Vec<Cut>> {
        let (stored, mut cuts) = (&self.skeleton.blocks, Vec::new());
        for span in spans {
            let (stream, mut at) = spans::locate(span.start);
            let end = at + (span.end - span.start);
            let mut block = stored.partition_point(|note| note.ends[stream as usize] <= at);
            if block == stored.len() {
                block += self.edits.blocks.partition_point(|(ends, _)| ends[stream as usize] <= at);
            }
            while at < end {
                let (start, stop) = (
                    block.checked_sub(1).map_or(Ok(0), |before| self.block_end(before, stream))?,
                    self.block_end(block, stream)?,
                );
                if stop > at {
                    cuts.push(Cut {
                        block,
                        stream,
                        range: (at - start) as usize..(end.min(stop) - start) as usize,
                    });
                    at = stop;
                }
                block += 1;
            }
        }
        Ok(cuts)
    }

    pub(super) fn blocks_of(&self, spans: &[Span]) -> Result<BTreeSet<usize>> {
        Ok(self.cuts(spans)?.iter().map(|cut| cut.block).collect())
    }

    pub(super) fn block_end(&self, block: usize, stream: Stream) -> Result<u64> {
        let ends = match block.checked_sub(self.skeleton.blocks.len()) {
            Some(new) => self.edits.blocks.get(new).map(|(ends, _)| ends),
            None => self.skeleton.blocks.get(block).map(|note| &note.ends),
        };
        ends.map(|ends| ends[stream as usize]).ok_or_else(missing)
    }

    /// Fetches those of these blocks that are stored, in one round trip.
    pub(super) fn fetch_blocks(&self, blocks: impl Iterator<Item = usize>) -> Result<()> {
        let (notes, rows) = (&self.skeleton.blocks, &mut *self.fetched.0.borrow_mut());
        let mut wanted: Vec<usize> =
            blocks.filter(|block| *block < notes.len() && !rows.blocks.contains_key(block)).collect();
        wanted.sort_unstable();
        wanted.dedup();
        let name = |block: usize| (self.slot, notes[block].fingerprint);
        if let Some(cache) = self.source.cache {
            wanted.retain(|&block| {
                cache.blocks.get(&name(block)).map(|known| rows.blocks.insert(block, known)).is_none()
            });
        }
        let Some(tx) = self.source.tx.filter(|_| !wanted.is_empty()) else { return Ok(()) };
        let keys: Vec<Key> = wanted.iter().map(|&block| self.slot.numbered(block as u32)).collect();
        tx.get(Table::Exchanges, &keys, &mut |at, bytes| {
            let (number, block) = (wanted[at], Arc::new(Block::decode(&keys[at], bytes)?));
            let fits = |stream| {
                notes[number].ends[stream as usize] - self.skeleton.block_start(number, stream)
                    == block.len(stream) as u64
            };
            if row::fingerprint(bytes) != notes[number].fingerprint || !Stream::ALL.into_iter().all(fits) {
                return Err(row::damaged(Table::Exchanges, "is not the one that the tree describes"));
            }
            if let Some(cache) = self.source.cache.filter(|_| block.weight() <= LARGEST_CACHED) {
                cache.blocks.insert(name(number), block.weight(), Arc::clone(&block));
            }
            rows.blocks.insert(number, block);
            Ok(())
        })
    }

    /// Fetches all that these spans need, in at most two round trips.
    pub(super) fn fetch<'s>(&self, spans: impl IntoIterator<Item = &'s Span>) -> Result<()> {
        self.fetch_cuts(&self.cuts(spans)?)
    }

    fn fetch_cuts(&self, cuts: &[Cut]) -> Result<()> {
        self.fetch_blocks(cuts.chunk_by(|a, b| a.block == b.block).map(|same| same[0].block))?;
        let (rows, mut wanted) = (&mut *self.fetched.0.borrow_mut(), Vec::new());
        rows.decompress_ahead(cuts);
        for cut in cuts {
            wanted.extend(self.block(&rows.blocks, cut.block)?.addresses_within(cut.stream, &cut.range));
        }
        wanted.retain(|address| !self.edits.values.contains_key(address));
        let Some(tx) = self.source.tx.filter(|_| wanted.iter().any(|own| !rows.values.contains_key(own)))
        else {
            return Ok(());
        };
        if rows.value_bytes > KEPT_BYTES {
            (rows.values, rows.value_bytes) = Default::default();
        }
        rows.value_bytes += shared::fetch(tx, self.slot.partition, wanted, &mut rows.values)?;
        Ok(())
    }

    fn block<'a>(&'a self, fetched: &'a HashMap<usize, Arc<Block>>, block: usize) -> Result<&'a Block> {
        match block.checked_sub(self.skeleton.blocks.len()) {
            Some(new) => self.edits.blocks.get(new).map(|(_, block)| block),
            None => fetched.get(&block).map(|block| &**block),
        }
        .ok_or_else(missing)
    }

    /// Appends the bytes of these spans to `out`.
    pub(super) fn read(&self, spans: &[Span], out: &mut Vec<u8>) -> Result<()> {
        let cuts = self.cuts(spans)?;
        out.reserve(cuts.iter().map(|cut| cut.range.len()).sum::<usize>().min(64 << 20) + 1);
        self.visit(&cuts, |piece, value| {
            match piece {
                Piece::Text(text) => out.extend_from_slice(text),
                Piece::Shared { .. } => out.extend_from_slice(value),
                Piece::Erased(_) => return Err(missing()),
            }
            Ok(())
        })
    }

    /// Gives `visit` each piece of these spans, and for a part of a shared value also its bytes.
    pub(super) fn pieces(
        &self,
        spans: &[Span],
        visit: impl FnMut(Piece<'_>, &[u8]) -> Result<()>,
    ) -> Result<()> {
        self.visit(&self.cuts(spans)?, visit)
    }

    fn visit(&self, cuts: &[Cut], mut visit: impl FnMut(Piece<'_>, &[u8]) -> Result<()>) -> Result<()> {
        self.fetch_cuts(cuts)?;
        let rows = &mut *self.fetched.0.borrow_mut();
        for cut in cuts {
            rows.open(cut.block);
            self.block(&rows.blocks, cut.block)?.read(cut.stream, cut.range.clone(), |piece| {
                let Piece::Shared { address, part, .. } = &piece else { return visit(piece, &[]) };
                let value = self.edits.values.get(address).or_else(|| rows.values.get(address));
                let value = value.and_then(|value| value.get(part.clone())).ok_or_else(missing)?;
                visit(piece, value)
            })?;
        }
        Ok(())
    }

    /// Runs `job` on a block, without its shared values.
    pub(super) fn with_block<T>(&self, block: usize, job: impl FnOnce(&Block) -> Result<T>) -> Result<T> {
        self.fetch_blocks([block].into_iter())?;
        let rows = &mut *self.fetched.0.borrow_mut();
        rows.open(block);
        job(self.block(&rows.blocks, block)?)
    }
}

impl Rows {
    /// Has a second thread share the decompression that a long read is about to need.
    fn decompress_ahead(&self, cuts: &[Cut]) {
        if cuts.iter().map(|cut| cut.range.len()).sum::<usize>() < SHARED_FROM {
            return;
        }
        let mut wanted: Vec<(usize, usize)> =
            cuts.iter().map(|cut| (cut.block, cut.stream as usize)).collect();
        wanted.sort_unstable();
        wanted.dedup();
        let stretches: Vec<(&Block, Stream)> = (wanted.into_iter())
            .filter_map(|(block, stream)| Some((&**self.blocks.get(&block)?, Stream::ALL[stream])))
            .collect();
        let cold: usize = stretches.iter().map(|(block, stream)| block.compressed_text(*stream)).sum();
        // Messages are compressed against their block's lists, so all of its text may be needed.
        let held: usize = stretches.iter().map(|(block, _)| block.text_bytes()).sum();
        if cold < SHARED_FROM || held > KEPT_BYTES {
            return;
        }
        // They work from the two ends until they meet. Damage is reported by the read itself.
        let left = AtomicIsize::new(stretches.len() as isize);
        let work = |&(block, stream): &(&Block, Stream)| {
            left.fetch_sub(1, Ordering::Relaxed) > 0 && block.text(stream).is_ok()
        };
        thread::scope(|scope| {
            _ = thread::Builder::new().spawn_scoped(scope, || stretches.iter().rev().all(work));
            stretches.iter().all(work);
        });
    }

    /// Notes that a block is about to be decompressed, and lets go of the text of others if there is too much.
    fn open(&mut self, number: usize) {
        let Some(block) = self.blocks.get(&number).filter(|_| !self.opened.contains(&number)) else { return };
        let bytes = block.text_bytes();
        if self.opened_bytes > KEPT_BYTES {
            for old in self.opened.drain() {
                self.blocks.entry(old).and_modify(|block| *block = Arc::new(block.compressed_only()));
            }
            self.opened_bytes = 0;
        }
        self.opened.insert(number);
        self.opened_bytes += bytes;
    }
}
