//! The table `listing`: each conversation under a few keys that sort as lists do, so that a page costs its
//! own length.
//!
//! A key is the partition, a hash that names the list, the time with its bits flipped, and the conversation.
//! A list that spans all partitions is under a partition of zeros.

use super::keys::hash;
use super::{Head, PartitionKey, Slot};
use crate::backend::{Bounds, Key, PARTITION_LEN, Read, Table, Write};
use crate::codec::row;
use crate::codec::rows::ListingRow;
use crate::json::{Escaped, Nulls};
use crate::{Error, Json, Result};

pub(crate) const ALL_PARTITIONS: PartitionKey = PartitionKey([0; PARTITION_LEN]);

/// One of the lists that are kept in order, newest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct List {
    name: [u8; 16],
    is_by_last_write: bool,
}

impl List {
    pub(crate) const CREATED: Self = Self { name: [1; 16], is_by_last_write: false };
    pub(crate) const WRITTEN: Self = Self { name: [2; 16], is_by_last_write: true };

    /// The conversations whose metadata has this member, by creation.
    pub(crate) fn having(key: Escaped<'_>, value: &Json) -> Self {
        Self { name: hash(&["metadata", key.raw(), &value.canonical(Nulls::Keep)]), is_by_last_write: false }
    }

    pub(crate) fn time(self, head: &Head) -> i64 {
        if self.is_by_last_write { head.life.written } else { head.info.created_at.micros() }
    }

    fn prefix(self, scope: PartitionKey, time: Option<i64>) -> Key {
        let mut key = scope.join(&self.name);
        key.extend(time.into_iter().flat_map(|time| (time as u64 ^ u64::MAX >> 1).to_be_bytes()));
        key
    }

    fn key(self, scope: PartitionKey, slot: Slot, head: &Head) -> Key {
        let mut key = self.prefix(scope, Some(self.time(head)));
        key.extend(mixed(slot.conversation, slot.partition));
        key
    }
}

/// One id in two partitions must have two keys in a list of both. Mixing twice gives the id back.
fn mixed(conversation: [u8; 16], partition: PartitionKey) -> [u8; 16] {
    (u128::from_ne_bytes(conversation) ^ u128::from_ne_bytes(partition.0)).to_ne_bytes()
}

/// All the keys of a conversation that has this head.
pub(super) fn keys(slot: Slot, head: &Head) -> Vec<Key> {
    let members =
        head.info.metadata.iter().flat_map(Json::members).map(|(key, value)| List::having(key, &value));
    let own = [List::CREATED, List::WRITTEN].into_iter().chain(members).map(|list| (list, slot.partition));
    own.chain([(List::CREATED, ALL_PARTITIONS)]).map(|(list, scope)| list.key(scope, slot, head)).collect()
}

/// Moves a conversation from where its old head had it to where its new one does.
pub(crate) fn update(tx: &dyn Write, slot: Slot, old: Option<&Head>, new: Option<&Head>) -> Result<()> {
    let [old, new] = match old.zip(new) {
        Some((old, new))
            if (&old.info.metadata, &old.info.created_at) == (&new.info.metadata, &new.info.created_at) =>
        {
            [old, new].map(|head| vec![List::WRITTEN.key(slot.partition, slot, head)])
        }
        _ => [old, new].map(|head| head.map(|head| keys(slot, head)).unwrap_or_default()),
    };
    old.iter().filter(|key| !new.contains(key)).try_for_each(|key| tx.delete(Table::Listing, key))?;
    new.iter().filter(|key| !old.contains(key)).try_for_each(|key| {
        tx.put(Table::Listing, key, &row::encode(Table::Listing, key, &ListingRow(slot.partition.0), &[])?)
    })
}

/// Removes a conversation whose head cannot be read, by searching for its keys.
pub(crate) fn remove_unreadable(tx: &dyn Write, slot: Slot) -> Result<()> {
    let mut keys = Vec::new();
    for scope in [slot.partition, ALL_PARTITIONS] {
        tx.scan(Table::Listing, &scope.0, &mut |key, _| {
            keys.extend(
                key.ends_with(&mixed(slot.conversation, slot.partition)).then(|| Key::from_slice(key)),
            );
            Ok(())
        })?;
    }
    keys.iter().try_for_each(|key| tx.delete(Table::Listing, key))
}

pub(super) fn slot_of(key: &[u8], bytes: &[u8]) -> Result<Slot> {
    let (ListingRow(partition), _) = row::decode(Table::Listing, key, bytes)?;
    let conversation = mixed(key.last_chunk().copied().unwrap_or_default(), PartitionKey(partition));
    Ok(Slot { partition: PartitionKey(partition), conversation, table: Table::Conversations })
}

/// Whether a list has at least `count` conversations.
pub(crate) fn has_at_least(tx: &dyn Read, scope: PartitionKey, list: List, count: usize) -> Result<bool> {
    let (whole, mut found) = (Bounds::prefix(Table::Listing, &list.prefix(scope, None)), 0);
    tx.range(Table::Listing, &Bounds { limit: count, ..whole }, &mut |_, _| {
        found += 1;
        Ok(())
    })?;
    Ok(found == count)
}

/// Some conversations of a list, from the time `from` down: `count` of them if there are that many, and all
/// others that share the time of the last.
pub(crate) fn page(
    tx: &dyn Read,
    scope: PartitionKey,
    list: List,
    from: i64,
    count: usize,
) -> Result<Vec<(Slot, Head)>> {
    let mut rows: Vec<(Key, Slot)> = Vec::new();
    let read = |bounds: &Bounds, rows: &mut Vec<(Key, Slot)>| {
        tx.range(Table::Listing, bounds, &mut |key, bytes| {
            slot_of(key, bytes).map(|slot| rows.push((key.into(), slot)))
        })
    };
    let whole = Bounds::prefix(Table::Listing, &list.prefix(scope, None));
    let first = Bounds::prefix(Table::Listing, &list.prefix(scope, Some(from))).first;
    read(&Bounds { first, limit: count.saturating_add(1), ..whole }, &mut rows)?;
    // The row past the count shows whether the last one has a tie.
    let time_of = |key: &Key| Key::from_slice(&key[..key.len() - 16]);
    let next = rows.pop();
    match next {
        Some(last) if rows.len() < count => rows.push(last),
        Some((next, _)) if rows.last().is_some_and(|(last, _)| time_of(last) == time_of(&next)) => {
            rows.retain(|(key, _)| time_of(key) != time_of(&next));
            read(&Bounds::prefix(Table::Listing, &time_of(&next)), &mut rows)?;
        }
        _ => {}
    }
    let (keys, mut found) =
        (rows.iter().map(|(_, slot)| slot.key()).collect::<Vec<_>>(), Vec::with_capacity(rows.len()));
    tx.get(Table::Conversations, &keys, &mut |at, bytes| {
        let (key, slot) = &rows[at];
        let head = Head::decode(*slot, bytes)?;
        found.extend((list.key(scope, *slot, &head) == *key).then_some((*slot, head)));
        Ok(())
    })?;
    if found.len() == rows.len() {
        Ok(found)
    } else {
        Err(Error::corrupt("a list has a conversation that is not there"))
    }
}
