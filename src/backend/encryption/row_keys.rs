//! Hides the keys of rows, so that nobody can confirm a guessed name, id or attachment.
//!
//! A key is a few fields, and each is changed in a way that depends on the table and on the fields before it.
//! So keys with a common prefix stay together, and equal fields in different places do not look equal.

use aes::Aes256;
use aes::cipher::{BlockCipherDecrypt, BlockCipherEncrypt, KeyInit};

use super::EncryptionKey;
use crate::backend::{Bounds, Key, PARTITION_LEN, Table};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Field {
    /// Permuted, which loses its order.
    Hash,
    /// The rest of a hash that is longer than a block. It is masked.
    HashEnd,
    /// Moved by a secret amount, which keeps its order. Real times are too near the middle to overflow.
    Time,
    /// Left as it is.
    Number,
}

impl Field {
    /// What follows the partition in a table's keys.
    fn all_of(table: Table) -> &'static [Self] {
        match table {
            Table::Partitions => &[],
            Table::Conversations | Table::Originals | Table::Tombstones => &[Self::Hash],
            Table::Tree | Table::Exchanges => &[Self::Hash, Self::Number],
            Table::Shared | Table::Counts => &[Self::Hash, Self::HashEnd],
            Table::Listing => &[Self::Hash, Self::Time, Self::Hash],
        }
    }

    fn len(self) -> usize {
        match self {
            Self::Hash => 16,
            Self::Time => 8,
            Self::HashEnd | Self::Number => 4,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Hide,
    Reveal,
}

pub(super) struct KeyCipher {
    partitions: Aes256,
    hashes: Aes256,
    /// Makes each field's mask: a CBC-MAC of the table's name and the hidden fields before it.
    masks: Aes256,
}

impl KeyCipher {
    pub(super) fn new(key: &EncryptionKey, store_id: &[u8]) -> Self {
        let cipher = |purpose| Aes256::new(&key.derive(purpose, store_id).into());
        Self {
            partitions: cipher("turntree 2 partitions"),
            hashes: cipher("turntree 2 hashes"),
            masks: cipher("turntree 2 masks"),
        }
    }

    /// It is the same in every table, since a lock covers them all.
    pub(super) fn hide_partition(&self, partition: &[u8; PARTITION_LEN]) -> [u8; PARTITION_LEN] {
        apply(&self.partitions, Direction::Hide, number(partition)).to_be_bytes()
    }

    pub(super) fn hide(&self, table: Table, key: &[u8]) -> Key {
        self.convert(table, key, key.len(), Direction::Hide)
    }

    pub(super) fn reveal(&self, table: Table, key: &[u8]) -> Key {
        self.convert(table, key, key.len(), Direction::Reveal)
    }

    /// Where the two ends differ, a hash must be padding, or that of a row from which a walk goes on.
    pub(super) fn hide_bounds(&self, table: Table, Bounds { first, last, limit }: &Bounds) -> Bounds {
        let common = first.iter().zip(last).take_while(|(first, last)| first == last).count();
        let hide = |key: &Key, padding: u8| {
            let unpadded = key.iter().rposition(|&byte| byte != padding).map_or(0, |at| at + 1);
            self.convert(table, key, unpadded.max(whole_fields(table, common)), Direction::Hide)
        };
        Bounds { first: hide(first, 0), last: hide(last, u8::MAX), limit: *limit }
    }

    /// Converts the fields that start within the first `len` bytes.
    fn convert(&self, table: Table, key: &[u8], len: usize, direction: Direction) -> Key {
        let mut converted = Key::from_slice(key);
        // Only damage gives a key another length.
        if len == 0 || key.len() != table.key_len() {
            return converted;
        }
        let mut store = |at: usize, field_len: usize, old: u128, new: u128| {
            converted[at..at + field_len].copy_from_slice(&new.to_be_bytes()[16 - field_len..]);
            if direction == Direction::Hide { new } else { old }
        };
        let partition = number(&key[..PARTITION_LEN]);
        let mut hidden = store(0, PARTITION_LEN, partition, apply(&self.partitions, direction, partition));
        let (mut mask, mut at) = (number(table.name().as_bytes()), PARTITION_LEN);
        for &field in Field::all_of(table) {
            if at >= len || field == Field::Number {
                break;
            }
            mask = apply(&self.masks, Direction::Hide, mask ^ hidden);
            let (old, shift) = (number(&key[at..at + field.len()]), mask as u64 >> 2);
            let new = match (field, direction) {
                (Field::Time, Direction::Hide) => (old as u64).saturating_add(shift).into(),
                (Field::Time, Direction::Reveal) => (old as u64).wrapping_sub(shift).into(),
                (Field::HashEnd, _) => old ^ u128::from(mask as u32),
                _ => apply(&self.hashes, direction, old ^ mask) ^ mask,
            };
            hidden = store(at, field.len(), old, new);
            at += field.len();
        }
        converted
    }
}

/// How many of a key's first `len` bytes are whole fields.
fn whole_fields(table: Table, len: usize) -> usize {
    let lens = [PARTITION_LEN].into_iter().chain(Field::all_of(table).iter().map(|field| field.len()));
    let ends = lens.scan(0, |end, len| Some(*end + len).inspect(|&new| *end = new));
    ends.take_while(|&end| end <= len).last().unwrap_or(0)
}

/// Up to 16 bytes, as a big-endian number.
fn number(bytes: &[u8]) -> u128 {
    let mut block = [0; 16];
    block[16 - bytes.len()..].copy_from_slice(bytes);
    u128::from_be_bytes(block)
}

fn apply(cipher: &Aes256, direction: Direction, number: u128) -> u128 {
    let mut block = number.to_be_bytes().into();
    match direction {
        Direction::Hide => cipher.encrypt_block(&mut block),
        Direction::Reveal => cipher.decrypt_block(&mut block),
    }
    u128::from_be_bytes(block.into())
}
