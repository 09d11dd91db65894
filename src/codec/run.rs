//! A row of the table `exchanges`: the content of a run of consecutive nodes.
//!
//! The nodes' turns are one frame, which is all that a fold decompresses. The rest is a second frame,
//! compressed against the first, because a message mostly repeats its turn.

use std::ops::Range;

use bincode::{Decode, Encode};

use super::rows::Ref;
use super::{Address, Effort, Frame, Hole, Template, row};
use crate::Result;
use crate::backend::Table;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Section {
    /// The node's own turns, separated by commas.
    Turns,
    /// The node's JSON, with `[]` for its turns and without its links.
    Rest,
}

/// One node's content, ready to be stored.
#[derive(Debug, Clone, Default)]
pub(crate) struct NodeText {
    pub(crate) turns: Template,
    pub(crate) rest: Template,
}

impl NodeText {
    pub(crate) fn len(&self) -> usize {
        self.turns.text.len() + self.rest.text.len()
    }

    pub(crate) fn addresses(&self) -> impl Iterator<Item = Address> + '_ {
        Template::addresses(&self.turns.holes).chain(Template::addresses(&self.rest.holes))
    }
}

#[derive(Debug, Encode, Decode)]
struct BodyRow {
    /// For the turns of each node, then for the rest of each: the length of the text, and its holes.
    pieces: Vec<(u32, u32)>,
    /// Each hole's offset in its piece, and what fills it.
    holes: Vec<(u32, HoleRow)>,
    turns: Frame,
    rest: Frame,
}

#[derive(Debug, Encode, Decode)]
enum HoleRow {
    /// A position among the refs of the run's row in `tree`.
    Shared(u32),
    /// A start and a length in the parent's turns.
    Copy(u32, u32),
}

/// A decoded row, with its frames still compressed.
#[derive(Debug)]
pub(crate) struct RunBody {
    /// Ranges of a frame's text, and of `holes`.
    pieces: Vec<(Range<usize>, Range<usize>)>,
    holes: Vec<(usize, Hole)>,
    frames: [Frame; 2],
    payload: Vec<u8>,
}

impl RunBody {
    /// The row without its CRC. `refs` are the nodes' addresses, sorted.
    pub(crate) fn encode(nodes: &[NodeText], refs: &[Ref], effort: Effort) -> Result<Vec<u8>> {
        let (mut pieces, mut holes) = (Vec::with_capacity(2 * nodes.len()), Vec::new());
        let [turns, rest] = [Section::Turns, Section::Rest].map(|section| {
            let templates =
                nodes.iter().map(|node| if section == Section::Turns { &node.turns } else { &node.rest });
            let mut text = String::with_capacity(templates.clone().map(|template| template.text.len()).sum());
            for template in templates {
                text.push_str(&template.text);
                pieces.push((template.text.len() as u32, template.holes.len() as u32));
                holes.extend(
                    template.holes.iter().map(|(offset, hole)| (*offset as u32, HoleRow::new(hole, refs))),
                );
            }
            text
        });
        let mut payload = Vec::with_capacity(turns.len() / 2 + rest.len() / 4);
        let turns_frame = Frame::pack(turns.as_bytes(), "", effort, &mut payload);
        let rest_frame = Frame::pack(rest.as_bytes(), &turns, effort, &mut payload);
        row::unsealed(&BodyRow { pieces, holes, turns: turns_frame, rest: rest_frame }, &payload)
    }

    pub(crate) fn decode(row: &[u8], nodes: usize, refs: &[Ref]) -> Result<Self> {
        let (header, payload) = row::parse::<BodyRow>(Table::Exchanges, row)?;
        if header.pieces.len() != 2 * nodes {
            return Err(misshapen());
        }
        let (mut text_at, mut hole_at) = (0, 0);
        let pieces = header.pieces.iter().enumerate().map(|(piece, &(len, holes))| {
            let (text_start, hole_start) = (if piece == nodes { 0 } else { text_at }, hole_at);
            (text_at, hole_at) = (text_start + len as usize, hole_start + holes as usize);
            (text_start..text_at, hole_start..hole_at)
        });
        let holes = header.holes.iter().map(|(offset, hole)| Some((*offset as usize, hole.resolve(refs)?)));
        Ok(Self {
            pieces: pieces.collect(),
            holes: holes.collect::<Option<_>>().ok_or_else(misshapen)?,
            frames: [header.turns, header.rest],
            payload: payload.to_vec(),
        })
    }

    /// The text of all the nodes' turns.
    pub(crate) fn turns(&self) -> Result<String> {
        self.frames[0].unpack_text(&self.payload, "")
    }

    /// The text of the rest of all the nodes.
    pub(crate) fn rest(&self, turns: &str) -> Result<String> {
        self.frames[1].unpack_text(self.payload.get(self.frames[0].packed_len()..).unwrap_or_default(), turns)
    }

    pub(crate) fn holes(&self, section: Section, node: usize) -> &[(usize, Hole)] {
        self.ranges(section, node).and_then(|(_, holes)| self.holes.get(holes.clone())).unwrap_or_default()
    }

    /// One node's text and holes, given the text of the section.
    pub(crate) fn piece<'a>(
        &'a self,
        section: Section,
        text: &'a str,
        node: usize,
    ) -> Result<(&'a str, &'a [(usize, Hole)])> {
        let (range, holes) = self.ranges(section, node).ok_or_else(misshapen)?;
        text.get(range.clone()).zip(self.holes.get(holes.clone())).ok_or_else(misshapen)
    }

    fn ranges(&self, section: Section, node: usize) -> Option<&(Range<usize>, Range<usize>)> {
        self.pieces.get(if section == Section::Turns { node } else { self.pieces.len() / 2 + node })
    }
}

impl HoleRow {
    fn new(hole: &Hole, refs: &[Ref]) -> Self {
        match hole {
            Hole::Shared(address) => {
                Self::Shared(refs.partition_point(|known| known.address < *address) as u32)
            }
            Hole::Copy(range) => Self::Copy(range.start as u32, range.len() as u32),
        }
    }

    fn resolve(&self, refs: &[Ref]) -> Option<Hole> {
        Some(match *self {
            Self::Shared(position) => Hole::Shared(refs.get(position as usize)?.address),
            Self::Copy(start, len) => Hole::Copy(start as usize..start as usize + len as usize),
        })
    }
}

fn misshapen() -> crate::Error {
    row::damaged(Table::Exchanges, "does not match the tree")
}
