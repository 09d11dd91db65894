//! Finds the parts of a msgpack value. It takes any bytes, and gives None for those that are not msgpack.
#![deny(clippy::indexing_slicing)]

use std::ops::Range;

/// LangGraph's extension for a pydantic model: its module, its class and its fields.
pub(super) const MODEL: u8 = 5;

/// A shorter part is not worth sharing.
const SHORTEST_PIECE: usize = 48;
/// A longer part may hold whole messages, and is looked into.
const LONGEST_PIECE: usize = 4096;
const DEEPEST_PIECE: usize = 12;

/// How a value starts. The elements of an array or a map follow it.
pub enum Token<'a> {
    Nil,
    Bool(bool),
    Int(i128),
    Float(f64),
    Str(&'a [u8]),
    Bin,
    Ext(u8, &'a [u8]),
    Array(usize),
    Map(usize),
}

fn number(rest: &mut &[u8], width: usize) -> Option<u64> {
    Some(rest.split_off(..width)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

fn length(rest: &mut &[u8], width: usize) -> Option<usize> {
    number(rest, width)?.try_into().ok()
}

/// Takes the next token off the front.
pub fn token<'a>(rest: &mut &'a [u8]) -> Option<Token<'a>> {
    let marker = *rest.split_off_first()?;
    Some(match marker {
        0x00..=0x7f | 0xe0..=0xff => Token::Int((marker as i8).into()),
        0x80..=0x8f => Token::Map((marker & 15).into()),
        0x90..=0x9f => Token::Array((marker & 15).into()),
        0xa0..=0xbf => Token::Str(rest.split_off(..usize::from(marker & 31))?),
        0xc0 => Token::Nil,
        0xc1 => return None,
        0xc2 | 0xc3 => Token::Bool(marker == 0xc3),
        0xc4..=0xc6 => {
            let len = length(rest, 1 << (marker - 0xc4))?;
            rest.split_off(..len).map(|_| Token::Bin)?
        }
        0xc7..=0xc9 | 0xd4..=0xd8 => {
            let len = if marker < 0xd4 { length(rest, 1 << (marker - 0xc7))? } else { 1 << (marker - 0xd4) };
            Token::Ext(*rest.split_off_first()?, rest.split_off(..len)?)
        }
        0xca => Token::Float(f32::from_bits(number(rest, 4)? as u32).into()),
        0xcb => Token::Float(f64::from_bits(number(rest, 8)?)),
        0xcc..=0xcf => Token::Int(number(rest, 1 << (marker - 0xcc))?.into()),
        0xd0..=0xd3 => {
            let width = 1 << (marker - 0xd0);
            let unused = 64 - 8 * width;
            Token::Int((((number(rest, width)? << unused) as i64) >> unused).into())
        }
        0xd9..=0xdb => {
            let len = length(rest, 1 << (marker - 0xd9))?;
            Token::Str(rest.split_off(..len)?)
        }
        0xdc | 0xdd => Token::Array(length(rest, 2 << (marker - 0xdc))?),
        0xde | 0xdf => Token::Map(length(rest, 2 << (marker - 0xde))?),
    })
}

/// Takes the next whole value off the front.
pub(super) fn value<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (start, mut pending) = (*rest, 1usize);
    while pending > 0 {
        pending = (pending - 1).checked_add(match token(rest)? {
            Token::Array(len) => len,
            Token::Map(len) => len.checked_mul(2)?,
            _ => 0,
        })?;
    }
    start.get(..start.len() - rest.len())
}

/// The values that lie end to end in these bytes.
pub(super) fn values(mut rest: &[u8]) -> Option<Vec<&[u8]>> {
    std::iter::from_fn(|| (!rest.is_empty()).then(|| value(&mut rest))).collect()
}

/// The elements of an array that would be written the same again.
pub(super) fn elements(bytes: &[u8]) -> Option<Vec<&[u8]>> {
    let Token::Array(len) = token(&mut &*bytes)? else { return None };
    values(bytes.strip_prefix(array_header(len).as_slice())?).filter(|all| all.len() == len)
}

/// The members of a map whose keys are all strings.
pub(super) fn members(mut rest: &[u8]) -> Option<Vec<(&str, &[u8])>> {
    let Token::Map(len) = token(&mut rest)? else { return None };
    (0..len).map(|_| Some((string(value(&mut rest)?)?, value(&mut rest)?))).collect()
}

pub(super) fn member<'a>(members: &[(&str, &'a [u8])], key: &str) -> Option<&'a [u8]> {
    members.iter().find(|(own, _)| *own == key).map(|&(_, value)| value)
}

pub(super) fn string(mut bytes: &[u8]) -> Option<&str> {
    let Token::Str(text) = token(&mut bytes)? else { return None };
    simdutf8::basic::from_utf8(text).ok()
}

pub(super) fn array_header(len: usize) -> Vec<u8> {
    match len {
        0..16 => vec![0x90 | len as u8],
        16..0x1_0000 => [&[0xdc], &(len as u16).to_be_bytes()[..]].concat(),
        _ => [&[0xdd], &(len as u32).to_be_bytes()[..]].concat(),
    }
}

/// Cuts a value so that a message is the same pieces wherever it lies: in a list, a `Send` or a snapshot.
pub(super) fn pieces(bytes: &[u8]) -> Vec<&[u8]> {
    let mut cuts = vec![0];
    cut(bytes, 0..bytes.len(), 0, &mut cuts);
    cuts.push(bytes.len());
    cuts.dedup();
    cuts.iter().zip(cuts.iter().skip(1)).filter_map(|(&start, &end)| bytes.get(start..end)).collect()
}

fn cut(bytes: &[u8], range: Range<usize>, depth: usize, cuts: &mut Vec<usize>) -> Option<()> {
    let mut rest =
        bytes.get(range.clone()).filter(|own| own.len() > LONGEST_PIECE && depth < DEEPEST_PIECE)?;
    match token(&mut rest)? {
        Token::Ext(_, inside) if rest.is_empty() => rest = inside,
        Token::Array(_) | Token::Map(_) => {}
        _ => return None,
    }
    loop {
        let start = range.end - rest.len();
        let end = start + value(&mut rest)?.len();
        if end - start >= SHORTEST_PIECE {
            cuts.push(start);
            cut(bytes, start..end, depth + 1, cuts);
            cuts.push(end);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::langgraph::check_msgpack;

    fn text(len: u16) -> Vec<u8> {
        [&[0xda], &len.to_be_bytes()[..], &vec![b'a'; len.into()]].concat()
    }

    #[test]
    fn an_element_is_one_piece_even_inside_an_extension() {
        let list = [array_header(5), text(1000).repeat(5)].concat();
        let snapshot = [&[0xc8], &(list.len() as u16).to_be_bytes()[..], &[7], &list].concat();
        assert_eq!(pieces(&snapshot).iter().filter(|piece| **piece == text(1000)).count(), 5);
    }

    #[test]
    fn a_length_that_the_bytes_do_not_bear_out_is_refused() {
        assert_eq!(elements(&[0xdd, 0xff, 0xff, 0xff, 0xff, 1]), None);
        assert_eq!(members(&[0xdf, 0xff, 0xff, 0xff, 0xff]), None);
        check_msgpack(&[0x91; 100_000]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_bytes_come_back_whole(start in prop::collection::vec(any::<u8>(), 0..12), count in 0..6usize) {
            check_msgpack(&[start, array_header(count), text(1500).repeat(count)].concat());
        }
    }
}
