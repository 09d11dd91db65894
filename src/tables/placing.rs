//! Finds a value its spans: those of content that the conversation already has, and new ones for the rest.

use xxhash_rust::xxh3::xxh3_128;

use super::Draft;
use super::packing::BLOCK_BYTES;
use super::spans::{self, Span, Spans};
use crate::Result;
use crate::codec::diff::{self, SHORTEST_MATCH, Source};
use crate::codec::{Address, Block, Piece, Stream, bulky};
use crate::model::{StateKey, byte_items};

/// A shorter value is not worth comparing with an earlier one.
const SHORTEST_COMPARED: usize = 256;

/// Bytes to be stored.
#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    pub(super) bytes: &'a [u8],
    /// Where what is new in it goes.
    pub(super) stream: Stream,
    /// The key of its state entry.
    pub(super) key: Option<StateKey>,
    pub(super) is_json: bool,
    /// Whether it is a list of JSON in a state entry.
    pub(super) is_list: bool,
}

impl<'a> Value<'a> {
    pub(super) fn json(bytes: &'a [u8]) -> Self {
        Self { bytes, stream: Stream::Other, key: None, is_json: true, is_list: false }
    }

    /// In the stream where these spans end, so that it may continue them.
    pub(super) fn after(self, spans: &Spans) -> Self {
        Self { stream: spans.last().map_or(self.stream, |last| spans::locate(last.start).0), ..self }
    }
}

/// What the old value is to the new one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Likeness {
    /// The same thing before an edit, such as a message that is being streamed.
    Own,
    /// The state that was in effect before.
    Earlier,
}

impl Draft<'_> {
    pub(super) fn place(&mut self, value: Value<'_>, old: &Spans, likeness: Likeness) -> Result<Spans> {
        let new = value.bytes;
        if value.stream == Stream::ByteLists {
            return self.place_byte_items(new);
        }
        let mut sources = vec![Source::New(0..new.len())];
        if !old.is_empty() && (likeness == Likeness::Own || new.len() >= SHORTEST_COMPARED) {
            let old = self.read_all(old)?;
            let lists =
                (value.is_list && likeness == Likeness::Earlier).then(|| text(&old).zip(text(new))).flatten();
            // What was in effect may not have been a list.
            let lists = lists.filter(|(old, _)| old.ends_with(','));
            sources = lists.map_or_else(|| diff::bytes(&old, new), |(old, new)| diff::lists(old, new));
        }
        let (slice, mut spans) = (old.slicer(), Spans::default());
        let count =
            |source: &Source| if let Source::Old(range) = source { slice(range.clone()).len() } else { 1 };
        // Many small changes leave a value in so many spans that storing it afresh is cheaper.
        if sources.iter().map(count).sum::<usize>() > 8 + 2 * new.len().isqrt() {
            sources = vec![Source::New(0..new.len())];
        }
        for source in sources {
            match source {
                Source::Old(range) => spans.extend(slice(range).iter().cloned()),
                Source::New(range) => spans.push(self.append(Value { bytes: &new[range], ..value })),
            }
        }
        Ok(spans)
    }

    /// Each item is stored once in the conversation, whichever entries have it.
    fn place_byte_items(&mut self, payload: &[u8]) -> Result<Spans> {
        let with_length = |item: std::ops::Range<usize>| item.start - 4..item.end;
        let (start, end) = (self.skeleton.byte_items.end, self.stream_end(Stream::ByteLists));
        if start < end {
            // Only whole items are ever erased, so each stretch between erasures starts with one.
            let mut stretches = vec![(spans::position(Stream::ByteLists, start), Vec::new())];
            self.pieces(
                std::slice::from_ref(
                    &(spans::position(Stream::ByteLists, start)..spans::position(Stream::ByteLists, end)),
                ),
                |piece, _| {
                    match (piece, stretches.last_mut()) {
                        (Piece::Text(text), Some((_, bytes))) => bytes.extend_from_slice(text),
                        (Piece::Erased(len), Some(&mut (start, ref bytes))) => {
                            let next = start + (bytes.len() + len) as u64;
                            stretches.push((next, Vec::new()));
                        }
                        _ => {}
                    }
                    Ok(())
                },
            )?;
            let known = &mut self.skeleton_mut().byte_items.spans;
            for (start, bytes) in &stretches {
                for item in byte_items(bytes).map(with_length).filter(|item| item.len() >= SHORTEST_MATCH) {
                    known.insert(
                        xxh3_128(&bytes[item.clone()]),
                        start + item.start as u64..start + item.end as u64,
                    );
                }
            }
        }
        let mut spans = Spans::default();
        for bytes in byte_items(payload).map(|item| &payload[with_length(item)]) {
            let hash = (bytes.len() >= SHORTEST_MATCH).then(|| xxh3_128(bytes));
            let known = hash.and_then(|hash| self.skeleton.byte_items.spans.get(&hash).cloned());
            spans.push(known.unwrap_or_else(|| {
                let span =
                    self.append(Value { stream: Stream::ByteLists, is_json: false, ..Value::json(bytes) });
                self.skeleton_mut().byte_items.spans.extend(hash.map(|hash| (hash, span.clone())));
                span
            }));
        }
        self.skeleton_mut().byte_items.end = self.stream_end(Stream::ByteLists);
        Ok(spans)
    }

    fn stream_end(&self, stream: Stream) -> u64 {
        let stored = || self.skeleton.block_start(self.skeleton.blocks.len(), stream);
        self.edits.blocks.last().map_or_else(stored, |(ends, _)| ends[stream as usize])
    }

    /// Adds bytes to the end of their stream, with the parts that are worth sharing cut out.
    fn append(&mut self, Value { bytes, stream, key, is_json, .. }: Value<'_>) -> Span {
        let (start, mut shared) = (spans::position(stream, self.stream_end(stream)), Vec::new());
        if let Some(text) = is_json.then(|| text(bytes)).flatten() {
            shared = (self.source.rules.shareable)(key, text);
            bulky::add_to(&mut shared, text);
        }
        let mut done = 0;
        for part in shared.into_iter().chain(std::iter::once(bytes.len()..bytes.len())) {
            bytes[done..part.start]
                .chunks(BLOCK_BYTES)
                .for_each(|text| self.push_piece(stream, Piece::Text(text), text.len()));
            let (value, len) = (&bytes[part.clone()], part.len());
            if len > 0 {
                let address = Address::of(value);
                self.edits.values.entry(address).or_insert_with(|| value.to_vec());
                self.push_piece(stream, Piece::Shared { address, part: 0..len, len }, len);
            }
            done = part.end;
        }
        start..start + bytes.len() as u64
    }

    fn push_piece(&mut self, stream: Stream, piece: Piece<'_>, len: usize) {
        if self.edits.blocks.last().is_none_or(|(_, last)| last.is_full(BLOCK_BYTES)) {
            let ends = Stream::ALL.map(|stream| self.stream_end(stream));
            self.edits.blocks.push((ends, Block::default()));
        }
        if let Some((ends, block)) = self.edits.blocks.last_mut() {
            block.push(stream, piece);
            ends[stream as usize] += len as u64;
        }
    }
}

/// None for a piece of JSON that starts or ends inside a character.
fn text(bytes: &[u8]) -> Option<&str> {
    simdutf8::basic::from_utf8(bytes).ok()
}
