//! Text with holes where other stored text belongs. The holes are listed apart from the text, so nothing
//! that a user writes can be mistaken for one.

use std::collections::hash_map::Entry;
use std::ops::Range;

use foldhash::HashMap;

use super::{Address, spans};
use crate::{Error, Result};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Hole {
    Shared(Address),
    /// Bytes of the parent's turns, in a snapshot that is stored as a patch.
    Copy(Range<usize>),
}

/// The text of the shared values that were cut out of some templates.
pub(crate) type Found = HashMap<Address, String>;

#[derive(Debug, Clone, Default)]
pub(crate) struct Template {
    pub(crate) text: String,
    /// Each with its offset in the text, in order.
    pub(crate) holes: Vec<(usize, Hole)>,
}

impl Template {
    /// Appends JSON text, with its dependencies, attachments, prompt and long strings cut out.
    pub(crate) fn push(&mut self, json: &str, found: &mut Found) {
        let mut at = 0;
        for span in spans::shareable(json) {
            let (Some(before), Some(value)) = (json.get(at..span.start), json.get(span.clone())) else {
                continue;
            };
            let address = Address::of(value);
            if let Entry::Vacant(entry) = found.entry(address) {
                entry.insert(value.to_owned());
            }
            self.text.push_str(before);
            self.holes.push((self.text.len(), Hole::Shared(address)));
            at = span.end;
        }
        self.text.push_str(json.get(at..).unwrap_or_default());
    }

    pub(crate) fn of(json: &str, found: &mut Found) -> Self {
        let mut template = Self::default();
        template.push(json, found);
        template
    }

    pub(crate) fn addresses(holes: &[(usize, Hole)]) -> impl Iterator<Item = Address> + '_ {
        holes
            .iter()
            .filter_map(|(_, hole)| if let Hole::Shared(address) = hole { Some(*address) } else { None })
    }

    /// Appends `text` to `out` with its holes filled, which must come to at most `limit` bytes.
    pub(crate) fn fill(
        (text, holes): (&str, &[(usize, Hole)]),
        shared: &Found,
        parent_turns: &str,
        limit: usize,
        out: &mut String,
    ) -> Result<()> {
        let (mut at, mut room) = (0, limit);
        let mut push = |part: Option<&str>| {
            let part = part.filter(|part| part.len() <= room);
            let part = part.ok_or_else(|| Error::corrupt("a row refers to text that does not fit it"))?;
            room -= part.len();
            out.push_str(part);
            Ok(())
        };
        for (offset, hole) in holes {
            push(text.get(at..*offset))?;
            push(match hole {
                Hole::Shared(address) => shared.get(address).map(String::as_str),
                Hole::Copy(range) => parent_turns.get(range.clone()),
            })?;
            at = *offset;
        }
        push(text.get(at..))
    }
}
