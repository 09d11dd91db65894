//! What a list says of a conversation.

use super::{Fingerprint, Part};
use crate::{Json, Text, Timestamp};

/// A conversation's own small fields.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Info {
    pub(crate) id: String,
    pub(crate) title: Text,
    pub(crate) created_at: Timestamp,
    /// When its writers say that the tree last changed.
    pub(crate) updated_at: Timestamp,
    /// An object, unless it would be empty.
    pub(crate) metadata: Option<Json>,
    /// Numbers that the layers above keep, and give their meaning.
    pub(crate) counters: [i64; 5],
}

impl Info {
    /// A hash of the title or of the metadata, or 0 if there is none.
    pub(crate) fn version_of(&self, part: Part) -> u64 {
        match part {
            Part::Title => xxhash_rust::xxh3::xxh3_64(self.title.escaped().as_bytes()),
            Part::Metadata => Fingerprint::of_json(self.metadata.as_ref()).digest,
            _ => 0,
        }
    }

    /// Sets the metadata's keys to those of `changes`, an object in which null removes a key.
    pub(crate) fn update_metadata(&mut self, changes: &Json) {
        let mut members: Vec<(Text, Json)> =
            self.metadata.iter().flat_map(Json::members).map(|(key, value)| (key.into(), value)).collect();
        for (key, value) in changes.members() {
            match members.iter_mut().find(|(own, _)| own.escaped() == key.raw()) {
                Some((_, old)) => *old = value,
                None => members.push((key.into(), value)),
            }
        }
        members.retain(|(_, value)| !value.is_null());
        self.metadata = (!members.is_empty()).then(|| Json::object(members));
    }
}
