//! The state in effect at a node.
//!
//! Under one key, a list is the last snapshot on the path from the root, followed by the deltas below it.
//! Any other value is the last entry on the path. `at` is none above the root.

use crate::model::{Ix, Label, Nodes, StateKey, Wanted};
use crate::{Error, Json, Mode, Result, StateEntry};

/// The entries that a fold reads, found without reading any.
pub(crate) struct Fold<'a> {
    /// The nodes that have them, from the top down.
    pub(crate) nodes: Vec<Ix>,
    /// The label of the lowest. None if the path has no entry under the key.
    pub(crate) label: Option<&'a Label>,
    /// Whether they are all of one kind and version, without which their join means nothing.
    pub(crate) is_uniform: bool,
}

impl<'a> Fold<'a> {
    pub(crate) fn new(nodes: &'a (impl Nodes + ?Sized), at: Option<Ix>, key: StateKey) -> Self {
        let mut fold = Self { nodes: Vec::new(), label: None, is_uniform: true };
        for ix in nodes.tree().ancestry(at) {
            let Some(entry) = nodes.summary(ix).entry(key) else { continue };
            let lowest = *fold.label.get_or_insert(&entry.label);
            fold.is_uniform &= lowest.joins(&entry.label);
            // Bytes and JSON have no join at all, nor has a list with a single value.
            if (lowest.shape.is_list(), lowest.shape.is_json_list())
                != (entry.label.shape.is_list(), entry.label.shape.is_json_list())
            {
                break;
            }
            fold.nodes.push(ix);
            if entry.label.stands_alone() {
                break;
            }
        }
        fold.nodes.reverse();
        fold
    }

    /// The payloads, joined.
    pub(crate) fn payload(&self, nodes: &(impl Nodes + ?Sized)) -> Result<Vec<u8>> {
        let mut payload = Vec::new();
        if let Some(label) = self.label {
            nodes.read_payloads(&self.nodes, label.key, &mut payload)?;
        }
        Ok(payload)
    }

    /// A snapshot that stands for all the entries, if there are any.
    pub(crate) fn snapshot(&self, nodes: &(impl Nodes + ?Sized)) -> Result<Option<StateEntry>> {
        let entry = self.label.map(|label| read_entry(nodes, &self.nodes, label)).transpose()?;
        Ok(entry.map(|entry| StateEntry { mode: Mode::Snapshot, ..entry }))
    }

    /// Fails if the entries cannot be joined.
    pub(crate) fn checked(self, nodes: &(impl Nodes + ?Sized)) -> Result<Self> {
        match (self.is_uniform, self.label, self.nodes.last()) {
            (false, Some(label), Some(&lowest)) => Err(Error::MalformedState {
                node: nodes.tree().id(lowest).to_string(),
                reason: format!("{:?} extends entries of another kind or version", label.name),
            }),
            _ => Ok(self),
        }
    }
}

/// One entry with this label, and the data of all these nodes' entries under its key.
pub(crate) fn read_entry(nodes: &(impl Nodes + ?Sized), from: &[Ix], label: &Label) -> Result<StateEntry> {
    // A list of JSON is read straight into its brackets.
    let mut payload = if label.shape.is_json_list() { vec![b'['] } else { Vec::new() };
    nodes.read_payloads(from, label.key, &mut payload)?;
    match label.shape.is_json_list() {
        true => Ok(StateEntry::with_label(label, Json::from_items(payload)?)),
        false => StateEntry::from_payload(label, payload),
    }
}

/// The lowest node on the path that has an entry under `key` whose label passes the test.
pub(crate) fn nearest(
    nodes: &impl Nodes,
    at: Option<Ix>,
    key: StateKey,
    counts: impl Fn(&Label) -> bool,
) -> Option<Ix> {
    nodes
        .tree()
        .ancestry(at)
        .find(|&ix| nodes.summary(ix).entry(key).is_some_and(|entry| counts(&entry.label)))
}

/// The nodes below `ix` whose fold under `key` would change with its own, and that are the first on their
/// path to do so. Those that `follows` picks are meant to change, so the search goes on below them.
pub(crate) fn dependants(
    nodes: &impl Nodes,
    ix: Ix,
    key: StateKey,
    follows: impl Fn(Ix) -> bool,
) -> Result<Vec<Ix>> {
    let (mut found, mut pending) = (Vec::new(), nodes.tree().children(ix).to_vec());
    while let Some(child) = pending.pop() {
        match nodes.summary(child).entry(key) {
            Some(own) if own.label.stands_alone() => {}
            _ if follows(child) => pending.extend_from_slice(nodes.tree().children(child)),
            _ => found.push(child),
        }
    }
    nodes.prefetch(&found, Wanted::Entry(key)).map(|()| found)
}
