//! Where content lies. A conversation's streams share one range of positions, with the stream in the top bits.

use std::ops::Range;

use smallvec::SmallVec;

use crate::codec::Stream;

const OFFSET_BITS: u32 = 48;

/// Consecutive bytes of one stream.
pub(super) type Span = Range<u64>;

pub(super) fn position(stream: Stream, offset: u64) -> u64 {
    (stream as u64) << OFFSET_BITS | offset
}

/// The stream of a position, and the offset in it.
pub(super) fn locate(position: u64) -> (Stream, u64) {
    let stream = Stream::ALL.get((position >> OFFSET_BITS) as usize).copied().unwrap_or(Stream::Other);
    (stream, position & ((1 << OFFSET_BITS) - 1))
}

/// The spans that make up one value, in order.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Spans(SmallVec<[Span; 1]>);

impl Spans {
    #[inline]
    pub(super) fn push(&mut self, span: Span) {
        match self.0.last_mut() {
            _ if span.is_empty() => {}
            Some(last) if last.end == span.start => last.end = span.end,
            _ => self.0.push(span),
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.iter().map(|span| (span.end - span.start) as usize).sum()
    }

    /// A function that gives the spans of any range of the value's bytes.
    pub(super) fn slicer(&self) -> impl Fn(Range<usize>) -> Self {
        let lens = self.iter().map(|span| span.end - span.start);
        let ends: Vec<u64> = lens.scan(0, |end, len| Some(*end + len).inspect(|&new| *end = new)).collect();
        move |range| {
            let (from, to) = (range.start as u64, range.end as u64);
            let overlapping = self.iter().zip(&ends).skip(ends.partition_point(|&end| end <= from));
            let cut = |(span, &end): (&Span, &u64)| {
                let start = end - (span.end - span.start);
                (start < to)
                    .then(|| span.start + from.saturating_sub(start)..span.end - end.saturating_sub(to))
            };
            overlapping.map_while(cut).collect()
        }
    }
}

impl std::ops::Deref for Spans {
    type Target = [Span];

    fn deref(&self) -> &[Span] {
        &self.0
    }
}

impl Extend<Span> for Spans {
    fn extend<I: IntoIterator<Item = Span>>(&mut self, spans: I) {
        spans.into_iter().for_each(|span| self.push(span));
    }
}

impl FromIterator<Span> for Spans {
    fn from_iter<I: IntoIterator<Item = Span>>(spans: I) -> Self {
        let mut all = Self::default();
        all.extend(spans);
        all
    }
}

/// The same positions as sorted spans that do not touch.
fn union(mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort_unstable_by_key(|span| span.start);
    spans.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        last.end = if touches { last.end.max(next.end) } else { last.end };
        touches
    });
    spans
}

/// The positions of `all` that are in none of `used`, as sorted spans.
pub(super) fn without<'a>(all: Vec<Span>, used: impl Iterator<Item = &'a Span>) -> Vec<Span> {
    let all = union(all);
    if all.is_empty() {
        return all;
    }
    let overlaps = |span: &&Span| {
        all.get(all.partition_point(|own| own.end <= span.start)).is_some_and(|own| own.start < span.end)
    };
    let (used, mut left) = (union(used.filter(overlaps).cloned().collect()), Vec::new());
    for Range { mut start, end } in all {
        for taken in
            used[used.partition_point(|taken| taken.end <= start)..].iter().take_while(|own| own.start < end)
        {
            left.extend((start < taken.start).then_some(start..taken.start));
            start = taken.end;
        }
        left.extend((start < end).then_some(start..end));
    }
    left
}
