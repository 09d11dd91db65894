//! A row of the table `exchanges`: one stretch of each of a conversation's streams of content.
//!
//! A stretch is text with *holes*, where a shared value belongs or something was erased. The holes are listed
//! apart from the text, so nothing that a user writes can be mistaken for one.

use std::ops::Range;
use std::sync::OnceLock;

use bincode::{Decode, Encode};

use super::{Address, Effort, Frame, row};
use crate::backend::Table;
use crate::{Error, Result};

/// Each is compressed on its own, so that a fold decompresses no messages.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stream {
    /// Lists of JSON.
    Lists,
    /// Lists of bytes.
    ByteLists,
    /// Messages and single values. They are compressed against the lists, since a message mostly repeats its turn.
    Other,
}

impl Stream {
    pub(crate) const ALL: [Self; 3] = [Self::Lists, Self::ByteLists, Self::Other];
}

/// Some consecutive bytes of a stream.
pub(crate) enum Piece<'a> {
    Text(&'a [u8]),
    /// This part of a value that is `len` bytes long.
    Shared {
        address: Address,
        part: Range<usize>,
        len: usize,
    },
    Erased(usize),
}

#[derive(Debug, Clone)]
struct Hole {
    /// Where it lies in the stretch.
    range: Range<usize>,
    /// How much text comes before it.
    text_before: usize,
    value: Option<Address>,
}

#[derive(Debug, Default)]
struct Stretch {
    /// With the holes.
    len: usize,
    holes: Vec<Hole>,
    /// The frame, and where it starts in the block's payload. None until the block is stored.
    frame: Option<(Frame, usize)>,
    text: OnceLock<Vec<u8>>,
}

impl Stretch {
    fn text_len(&self) -> usize {
        self.holes.last().map_or(self.len, |last| last.text_before + self.len - last.range.end)
    }

    fn holes_within(&self, range: &Range<usize>) -> impl Iterator<Item = &Hole> {
        let (first, end) = (self.holes.partition_point(|hole| hole.range.end <= range.start), range.end);
        self.holes.iter().skip(first).take_while(move |hole| hole.range.start < end)
    }

    fn push_hole(&mut self, len: usize, value: Option<Address>) {
        let (text_before, range) = (self.text_len(), self.len..self.len + len);
        self.len = range.end;
        match self.holes.last_mut() {
            Some(last) if value.is_none() && last.value.is_none() && last.range.end == range.start => {
                last.range.end = range.end;
            }
            _ => self.holes.push(Hole { range, text_before, value }),
        }
    }
}

/// The text since the last hole, the hole's length, and the position of its address.
type HoleRow = (u32, u32, Option<u32>);

#[derive(Debug, Encode, Decode)]
struct BlockRow {
    addresses: Vec<Address>,
    /// For each stream, its frame and its holes.
    stretches: [(Frame, Vec<HoleRow>); 3],
}

#[derive(Debug, Default)]
pub(crate) struct Block {
    stretches: [Stretch; 3],
    payload: Vec<u8>,
}

impl Block {
    fn stretch(&self, stream: Stream) -> &Stretch {
        let [lists, byte_lists, other] = &self.stretches;
        match stream {
            Stream::Lists => lists,
            Stream::ByteLists => byte_lists,
            Stream::Other => other,
        }
    }

    pub(crate) fn len(&self, stream: Stream) -> usize {
        self.stretch(stream).len
    }

    /// The size of its text before compression.
    pub(crate) fn text_bytes(&self) -> usize {
        self.stretches.iter().map(Stretch::text_len).sum()
    }

    /// Whether it has this much text, or as many holes as would take about that room.
    pub(crate) fn is_full(&self, bytes: usize) -> bool {
        self.stretches.iter().map(|stretch| stretch.text_len() + 16 * stretch.holes.len()).sum::<usize>()
            >= bytes
    }

    /// What it takes in memory once it is decompressed.
    pub(crate) fn weight(&self) -> usize {
        let holes: usize = self.stretches.iter().map(|stretch| stretch.holes.len()).sum();
        size_of::<Self>() + self.payload.len() + self.text_bytes() + holes * size_of::<Hole>()
    }

    /// Adds a piece to a block that is not stored yet. A shared value must be whole.
    pub(crate) fn push(&mut self, stream: Stream, piece: Piece<'_>) {
        let Some(stretch) = self.stretches.get_mut(stream as usize) else { return };
        match piece {
            Piece::Text(text) => {
                let mut all = stretch.text.take().unwrap_or_default();
                all.extend_from_slice(text);
                (stretch.len, stretch.text) = (stretch.len + text.len(), all.into());
            }
            Piece::Shared { address, len, .. } => stretch.push_hole(len, Some(address)),
            Piece::Erased(len) => stretch.push_hole(len, None),
        }
    }

    /// How much of a stream's text has yet to be decompressed.
    pub(crate) fn compressed_text(&self, stream: Stream) -> usize {
        let stretch = self.stretch(stream);
        if stretch.text.get().is_some() { 0 } else { stretch.text_len() }
    }

    /// A stream's text, without its holes. It is decompressed once.
    pub(crate) fn text(&self, stream: Stream) -> Result<&[u8]> {
        let stretch = self.stretch(stream);
        let (None, Some((frame, start))) = (stretch.text.get(), stretch.frame) else {
            return Ok(stretch.text.get().map_or(&[], Vec::as_slice));
        };
        let dictionary = if stream == Stream::Other { self.dictionary()? } else { &[] };
        let text = frame.unpack(self.payload.get(start..).unwrap_or_default(), dictionary)?;
        Ok(stretch.text.get_or_init(|| text))
    }

    /// What the messages are compressed against: the lists of JSON, or where there are none those of bytes.
    fn dictionary(&self) -> Result<&[u8]> {
        self.text(if self.stretch(Stream::Lists).text_len() > 0 { Stream::Lists } else { Stream::ByteLists })
    }

    /// Gives `visit` the pieces that make up `range` of a stream's stretch, in order.
    pub(crate) fn read(
        &self,
        stream: Stream,
        range: Range<usize>,
        mut visit: impl FnMut(Piece<'_>) -> Result<()>,
    ) -> Result<()> {
        let (stretch, mut at) = (self.stretch(stream), range.start);
        let text = |from: usize, len: usize| self.text(stream)?.get(from..from + len).ok_or_else(misshapen);
        for hole in stretch.holes_within(&range) {
            if let Some(len) = hole.range.start.checked_sub(at).filter(|&len| len > 0) {
                visit(Piece::Text(text(hole.text_before - len, len)?))?;
            }
            let part =
                at.max(hole.range.start) - hole.range.start..range.end.min(hole.range.end) - hole.range.start;
            at = hole.range.start + part.end;
            visit(match hole.value {
                Some(address) => Piece::Shared { address, part, len: hole.range.len() },
                None => Piece::Erased(part.len()),
            })?;
        }
        if at < range.end {
            let before = stretch.holes.partition_point(|hole| hole.range.end <= at).checked_sub(1);
            let before = before.and_then(|before| stretch.holes.get(before));
            let from = before.map_or(at, |hole| hole.text_before + at - hole.range.end);
            visit(Piece::Text(text(from, range.end - at)?))?;
        }
        Ok(())
    }

    /// The shared values that `range` of a stream's stretch needs.
    pub(crate) fn addresses_within(
        &self,
        stream: Stream,
        range: &Range<usize>,
    ) -> impl Iterator<Item = Address> {
        self.stretch(stream).holes_within(range).filter_map(|hole| hole.value)
    }

    /// All the shared values that it uses, sorted.
    pub(crate) fn addresses(&self) -> Vec<Address> {
        let mut all: Vec<_> =
            self.stretches.iter().flat_map(|own| &own.holes).filter_map(|hole| hole.value).collect();
        all.sort_unstable();
        all.dedup();
        all
    }

    /// The same stored block, with its text let go.
    pub(crate) fn compressed_only(&self) -> Self {
        let stretches = self.stretches.each_ref().map(|own| Stretch {
            holes: own.holes.clone(),
            text: OnceLock::new(),
            ..*own
        });
        Self { stretches, payload: self.payload.clone() }
    }

    /// Compresses the block, and gives its row.
    pub(crate) fn encode(&mut self, key: &[u8], effort: Effort) -> Result<Vec<u8>> {
        let (addresses, mut payload) = (self.addresses(), Vec::with_capacity(self.text_bytes() / 2));
        let texts = [self.text(Stream::Lists)?, self.text(Stream::ByteLists)?, self.text(Stream::Other)?];
        let [lists, byte_lists, other] = texts;
        let frames =
            [(lists, &[][..]), (byte_lists, &[]), (other, self.dictionary()?)].map(|(text, dictionary)| {
                let start = payload.len();
                (Frame::pack(text, dictionary, effort, &mut payload), start)
            });
        self.stretches.iter_mut().zip(frames).for_each(|(stretch, frame)| stretch.frame = Some(frame));
        let stretches = self.stretches.each_ref().map(|stretch| {
            let mut passed = 0;
            let holes = stretch.holes.iter().map(|hole| {
                let position =
                    hole.value.map(|value| addresses.partition_point(|&known| known < value) as u32);
                let text = hole.text_before - std::mem::replace(&mut passed, hole.text_before);
                (text as u32, hole.range.len() as u32, position)
            });
            (stretch.frame.unwrap_or_default().0, holes.collect())
        });
        let row = row::encode(Table::Exchanges, key, &BlockRow { addresses, stretches }, &payload);
        self.payload = payload;
        row
    }

    pub(crate) fn decode(key: &[u8], bytes: &[u8]) -> Result<Self> {
        let (header, payload) = row::decode::<BlockRow>(Table::Exchanges, key, bytes)?;
        let (mut block, mut start) = (Self { payload: payload.to_vec(), ..Self::default() }, 0);
        for (stretch, (frame, holes)) in block.stretches.iter_mut().zip(header.stretches) {
            for (text, len, position) in holes {
                let value =
                    position.map(|at| header.addresses.get(at as usize).copied().ok_or_else(misshapen));
                stretch.len += text as usize;
                stretch.push_hole(len as usize, value.transpose()?);
            }
            stretch.len += frame.plain_len().checked_sub(stretch.text_len()).ok_or_else(misshapen)?;
            stretch.frame = Some((frame, start));
            start += frame.packed_len();
        }
        Ok(block)
    }
}

fn misshapen() -> Error {
    row::damaged(Table::Exchanges, "does not match the tree")
}
