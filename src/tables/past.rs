//! What a conversation remembers of versions that were overwritten: one hash each, from which a copy that
//! still has such a version can be recognised. No content is kept.

use xxhash_rust::xxh3::xxh3_64;

use super::Draft;
use crate::model::{Part, hash_all};

/// Who makes a write.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Author {
    /// Someone who knows what they are overwriting.
    #[default]
    Informed,
    /// Someone whose copy does not say what it was made from.
    Unknown,
}

/// `node` is the id of the node whose part it is, or empty for the conversation's own.
fn hash(node: &str, part: Part, version: u64, author: Author) -> u64 {
    let part = match part {
        Part::Title => 0,
        Part::Metadata => 1,
        Part::Details => 2,
        Part::Shown => 3,
        Part::Outcome => 4,
        Part::Entry(key) => key.0,
    };
    hash_all([xxh3_64(node.as_bytes()), part, version, author as u64])
}

impl Draft<'_> {
    pub(crate) fn set_author(&mut self, author: Author) {
        self.edits.author = author;
    }

    /// Whether such an author has overwritten this version of a part. Version 0, which stands for its absence,
    /// counts as overwritten whenever an informed author has changed the part at all.
    pub(crate) fn was_overwritten(&self, node: &str, part: Part, version: u64, by: Author) -> bool {
        self.skeleton.past.contains(&hash(node, part, version, by))
    }

    pub(crate) fn note_overwritten(&mut self, node: &str, part: Part, version: u64) {
        let author = self.edits.author;
        for version in [version].into_iter().chain((author == Author::Informed).then_some(0)) {
            let hash = hash(node, part, version, author);
            if self.skeleton_mut().past.insert(hash) {
                self.edits.changed.past.push(hash);
            }
        }
    }

    pub(super) fn note_overwritten_info(&mut self) {
        for part in [Part::Title, Part::Metadata] {
            let before = self.edits.before.as_ref().filter(|_| self.head().life.generation > 0);
            if let Some(old) =
                before.map(|before| before.info.version_of(part)).filter(|&old| old != self.version_of(part))
            {
                self.note_overwritten("", part, old);
            }
        }
    }
}
