//! A mark names a stored message, and vouches for everything displayed up to it. So a report that builds
//! on one gives the transcript that its sender sees, whatever others have written since, or is refused.

use base64_simd::URL_SAFE_NO_PAD as BASE64;

use super::wire::invalid;
use crate::model::{Ix, Nodes, Shown};
use crate::{Error, Json, Message, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Mark {
    pub(super) node: Ix,
    /// How many of the node's messages it covers. Never 0.
    count: u32,
    seal: u64,
}

impl Mark {
    pub(super) fn read(json: &Json) -> Result<Self> {
        let read = || {
            let mut parts = json.as_escaped()?.raw().splitn(3, '.');
            let (node, count) =
                (parts.next()?.parse().ok()?, parts.next()?.parse().ok().filter(|&count| count > 0)?);
            let seal = BASE64.decode_to_vec(parts.next()?).ok()?.try_into().ok()?;
            Some(Self { node, count, seal: u64::from_le_bytes(seal) })
        };
        match (read(), json.as_escaped()) {
            (Some(mark), _) => Ok(mark),
            (None, Some(_)) => Err(unknown()),
            (None, None) => Err(invalid("a mark must be a string")),
        }
    }

    pub(super) fn json(&self) -> Json {
        format!("{}.{}.{}", self.node, self.count, BASE64.encode_to_string(self.seal.to_le_bytes()))
            .as_str()
            .into()
    }
}

pub(super) fn unknown() -> Error {
    Error::Resync { what: "a message or a dependency" }
}

fn seal(above: u64, shown: Shown) -> u64 {
    if shown.count == 0 {
        above
    } else {
        xxhash_rust::xxh3::xxh3_64_with_seed(&shown.digest.to_le_bytes(), above)
    }
}

/// The seal of all that is displayed through each node, worked out from the skeleton as it is needed.
#[derive(Default)]
pub(super) struct Seals(Vec<Option<u64>>);

impl Seals {
    pub(super) fn above(&mut self, nodes: &impl Nodes, ix: Ix) -> u64 {
        let tree = nodes.tree();
        self.0.resize(tree.len(), None);
        let unknown: Vec<Ix> =
            tree.ancestry(tree.parent(ix)).take_while(|&ix| self.0[ix as usize].is_none()).collect();
        let known = tree.parent(unknown.last().copied().unwrap_or(ix)).and_then(|ix| self.0[ix as usize]);
        unknown.iter().rev().fold(known.unwrap_or(0), |above, &ix| {
            *self.0[ix as usize].insert(seal(above, nodes.summary(ix).shown))
        })
    }

    /// The messages of the mark's node that it covers, if they and all above them are as they were.
    pub(super) fn open(&mut self, nodes: &impl Nodes, mark: Mark) -> Result<Vec<Message>> {
        if !nodes.tree().all().contains(&mark.node) {
            return Err(unknown());
        }
        let messages: Vec<Message> = nodes.shown(mark.node)?.into_iter().take(mark.count as usize).collect();
        let shown = Shown::of(&messages);
        let holds = shown.count == mark.count && seal(self.above(nodes, mark.node), shown) == mark.seal;
        holds.then_some(messages).ok_or_else(unknown)
    }
}

/// The marks of `messages`, which are what these consecutive nodes display.
pub(super) fn along(nodes: &impl Nodes, mut above: u64, path: &[Ix], messages: &[Message]) -> Vec<Mark> {
    let (mut marks, mut messages) = (Vec::new(), messages.iter());
    for &node in path {
        let mut shown = Shown::default();
        for message in messages.by_ref().take(nodes.summary(node).shown.count as usize) {
            shown = shown.then(message);
            marks.push(Mark { node, count: shown.count, seal: seal(above, shown) });
        }
        above = seal(above, shown);
    }
    marks
}

/// The active branch's messages with their marks, from which a reporter resumes.
pub(crate) fn restore(nodes: &impl Nodes) -> Result<String> {
    let messages = crate::chat::query::transcript(nodes)?;
    let marks = along(nodes, 0, &nodes.tree().path(nodes.tree().leaf()), &messages);
    Ok(Json::object([
        ("messages", Json::array(&messages)),
        ("marks", Json::array(marks.iter().map(Mark::json))),
    ])
    .to_string())
}
