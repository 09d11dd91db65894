//! The names of a partition's two directories: a readable part, and a hash that differs by writer.

use sha2::{Digest, Sha256};

use crate::{Partition, Text};

const READABLE: usize = 40;
const DIGITS: usize = 12;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Writer {
    Python,
    /// R with rlang 1.3 or later.
    R,
    /// R with an earlier rlang.
    OldR,
}

impl Writer {
    const ALL: [Self; 3] = [Self::Python, Self::R, Self::OldR];

    /// The usual name. R hashes other text than ASCII differently unless it is `marked` as UTF-8.
    fn name(self, text: &str, marked: bool) -> String {
        let rlang = |header: &[i32]| {
            let header = header.iter().copied().chain([text.len() as i32]).flat_map(i32::to_le_bytes);
            xxhash_rust::xxh3::xxh3_128(&header.chain(text.bytes()).collect::<Vec<u8>>())
        };
        let hash = match (self, text.is_ascii()) {
            (Self::Python, _) => {
                Sha256::digest(text).iter().take(16).fold(0, |hash, &byte| hash << 8 | u128::from(byte))
            }
            (Self::R, ascii) => rlang(&[16, 0, 1, 0, 0, (marked && !ascii).into()]),
            (Self::OldR, true) => rlang(&[16, 1, 0x40009]),
            (Self::OldR, false) => rlang(&[16, 1, if marked { 0x8009 } else { 9 }]),
        };
        let readable: String =
            text.chars().take(READABLE).map(|one| if is_allowed(one) { one } else { '_' }).collect();
        format!("{readable}-{:0DIGITS$x}", hash >> (128 - 4 * DIGITS))
    }

    /// Every name that this writer could have given. It fails on half a surrogate pair, and gives none.
    fn names(self, text: &Text) -> Vec<String> {
        let Some(text) = text.as_escaped().to_str() else { return Vec::new() };
        let markings: &[bool] =
            if self == Self::Python || text.is_ascii() { &[true] } else { &[true, false] };
        markings.iter().map(|&marked| self.name(&text, marked)).collect()
    }

    /// The two directories in which this writer looks for a partition.
    pub(crate) fn directories(self, partition: &Partition) -> Option<[String; 2]> {
        let name = |text: &Text| match partition.is_named() || !is_name(text.escaped()) {
            true => self.names(text).into_iter().next(),
            false => Some(text.escaped().to_owned()),
        };
        Some([name(partition.chat_id())?, name(partition.scope())?])
    }
}

fn is_allowed(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

/// Whether a conversation's id can be the name of its directory.
pub(crate) fn is_id(id: &str) -> bool {
    (1..=80).contains(&id.len()) && id.chars().all(is_allowed)
}

/// Whether a directory could be that of a chat or a scope.
pub(crate) fn is_name(name: &str) -> bool {
    name.rsplit_once('-').is_some_and(|(readable, hash)| {
        readable.len() <= READABLE
            && readable.chars().all(is_allowed)
            && hash.len() == DIGITS
            && hash.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
    })
}

/// Whether some writer gives this name to this text.
pub(crate) fn is_name_of(name: &str, text: &Text) -> bool {
    Writer::ALL.iter().any(|writer| writer.names(text).iter().any(|own| own == name))
}

/// The chat id or scope behind a name, if the readable part is the whole of it.
pub(crate) fn original(name: &str) -> Option<Text> {
    Some(Text::from(name.rsplit_once('-')?.0)).filter(|readable| is_name_of(name, readable))
}

/// The partition in these two directories. It is named if each name can be read, or is confirmed by a hint.
pub(crate) fn partition(names: [&str; 2], hints: [Option<&Text>; 2]) -> Partition {
    let known = |at: usize| {
        hints[at].filter(|hint| is_name_of(names[at], hint)).cloned().or_else(|| original(names[at]))
    };
    match (known(0), known(1)) {
        (Some(chat_id), Some(scope)) => Partition::new(chat_id, scope),
        _ => Partition::unnamed(names[0], names[1]),
    }
}

/// The unnamed partitions under which a named one could have been written, Python's first.
pub(crate) fn directory_names(partition: &Partition) -> Vec<Partition> {
    let mut all = Vec::new();
    for writer in Writer::ALL.into_iter().filter(|_| partition.is_named()) {
        let scopes = writer.names(partition.scope());
        for chat in writer.names(partition.chat_id()) {
            all.extend(scopes.iter().map(|scope| Partition::unnamed(&chat, scope)));
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_writer_has_its_own_hash() {
        let names = |text| Writer::ALL.map(|writer| writer.name(text, true));
        assert_eq!(names("chat"), ["chat-31e06f7d89fe", "chat-36d47472ab2f", "chat-9b438aed49f0"]);
        assert_eq!(names("研究室"), ["___-9f9e11e30faa", "___-060bee3f6d82", "___-a7a45bf9ec10"]);
    }

    #[test]
    fn a_name_is_trusted_only_if_it_hashes_back() {
        let [chat, scope] = Writer::Python.directories(&("chat", "a@b").into()).unwrap();
        assert_eq!(partition([&chat, &chat], [None; 2]), ("chat", "chat").into());
        assert_eq!(partition([&chat, &scope], [None; 2]), Partition::unnamed(&chat, &scope));
        assert_eq!(
            partition([&chat, &scope], [None, Some(&"a_b".into())]),
            Partition::unnamed(&chat, &scope)
        );
        assert_eq!(partition([&chat, &scope], [None, Some(&"a@b".into())]), ("chat", "a@b").into());
    }
}
