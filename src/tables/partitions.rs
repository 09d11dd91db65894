//! The table `partitions`, and the hand-over of history that was imported before its owner was known.
//!
//! A named partition's row is only ever created together with an alias under each pair of directory names
//! that it could have had, and after taking over whatever was stored under those. So wherever the row
//! exists, nothing of that partition is stored anywhere else.

use super::{Head, PartitionKey, Slot, get_one, listing, shared, tombstones};
use crate::backend::{Key, PARTITION_LEN, Read, Table, Write};
use crate::codec::row;
use crate::codec::rows::{CountRow, NameRow, PartitionRow};
use crate::json::Escaped;
use crate::{Partition, Result, limits};

pub(crate) fn get(tx: &dyn Read, key: PartitionKey) -> Result<Option<PartitionRow>> {
    get_one(tx, Table::Partitions, key.key(), decode)
}

pub(crate) fn decode(key: &[u8], bytes: &[u8]) -> Result<PartitionRow> {
    Ok(row::decode(Table::Partitions, key, bytes)?.0)
}

pub(super) fn put(tx: &dyn Write, key: PartitionKey, partition: &PartitionRow) -> Result<()> {
    tx.put(Table::Partitions, &key.0, &row::encode(Table::Partitions, &key.0, partition, &[])?)
}

/// The key that the partition's rows start with.
pub(crate) fn home(tx: &dyn Read, partition: &Partition) -> Result<PartitionKey> {
    let key = PartitionKey::of(partition);
    if partition.is_named() {
        return Ok(key);
    }
    Ok(if let Some(PartitionRow::Alias { of }) = get(tx, key)? { PartitionKey(of) } else { key })
}

/// As `home`, and keeps other writers out.
pub(crate) fn lock(tx: &dyn Write, partition: &Partition) -> Result<PartitionKey> {
    let key = PartitionKey::of(partition);
    tx.lock(&key.0)?;
    let home = home(tx, partition)?;
    if home != key {
        tx.lock(&home.0)?;
    }
    Ok(home)
}

/// How many conversations a partition has, or none if it has no row.
pub(crate) fn count(tx: &dyn Read, home: PartitionKey) -> Result<Option<u64>> {
    Ok(get(tx, home)?
        .map(|row| if let PartitionRow::Home { conversations, .. } = row { conversations } else { 0 }))
}

/// The unnamed partitions that a named one could have been stored under.
pub(crate) type Aliases = fn(&Partition) -> Vec<Partition>;

/// Changes a partition's number of conversations, and creates its row if need be.
pub(crate) fn add(
    tx: &dyn Write,
    partition: &Partition,
    home: PartitionKey,
    change: i64,
    names: Aliases,
) -> Result<()> {
    check_names(partition)?;
    let (conversations, name) = match get(tx, home)? {
        Some(PartitionRow::Home { conversations, name }) => (conversations, name),
        _ => {
            for (alias, row) in aliases(tx, partition, names)? {
                if row.is_none() {
                    put(tx, alias, &PartitionRow::Alias { of: home.0 })?;
                }
            }
            (0, None)
        }
    };
    let conversations = conversations.saturating_add_signed(change);
    let name = name.filter(|name| name.named).unwrap_or_else(|| NameRow::of(partition));
    put(tx, home, &PartitionRow::Home { conversations, name: (conversations > 0).then_some(name) })
}

pub(crate) fn check_names(partition: &Partition) -> Result<()> {
    let names = partition.chat_id().escaped().len() + partition.scope().escaped().len();
    limits::check("the length of a partition's names in bytes", names, limits::NAME_BYTES)
}

fn aliases(
    tx: &dyn Read,
    partition: &Partition,
    names: Aliases,
) -> Result<Vec<(PartitionKey, Option<PartitionRow>)>> {
    let mut aliases: Vec<_> = names(partition).iter().map(|alias| (PartitionKey::of(alias), None)).collect();
    let keys: Vec<Key> = aliases.iter().map(|(alias, _)| alias.key()).collect();
    if !keys.is_empty() {
        tx.get(Table::Partitions, &keys, &mut |at, bytes| {
            decode(&keys[at], bytes).map(|row| aliases[at].1 = Some(row))
        })?;
    }
    Ok(aliases)
}

/// The unnamed partitions that are waiting for this one. There are none once it has a row.
pub(crate) fn waiting(tx: &dyn Read, partition: &Partition, names: Aliases) -> Result<Vec<PartitionKey>> {
    if !partition.is_named() || get(tx, PartitionKey::of(partition))?.is_some() {
        return Ok(Vec::new());
    }
    let is_home = |(alias, row)| matches!(row, Some(PartitionRow::Home { .. })).then_some(alias);
    Ok(aliases(tx, partition, names)?.into_iter().filter_map(is_home).collect())
}

/// The keys of a partition's rows in one table.
pub(crate) fn keys(tx: &dyn Read, table: Table, home: PartitionKey) -> Result<Vec<Key>> {
    let mut keys = Vec::new();
    tx.scan(table, &home.0, &mut |key, _| {
        keys.push(Key::from_slice(key));
        Ok(())
    })?;
    Ok(keys)
}

/// Moves every row of `from` to `to`, which must have none of the same conversations, and leaves an alias. A
/// damaged row stays damaged, and stops no other.
pub(crate) fn hand_over(tx: &dyn Write, from: PartitionKey, to: PartitionKey) -> Result<()> {
    for table in
        [Table::Conversations, Table::Originals, Table::Tree, Table::Exchanges, Table::Shared, Table::Counts]
    {
        for old_keys in keys(tx, table, from)?.chunks(if table == Table::Shared { 8 } else { 256 }) {
            let new_keys: Vec<Key> =
                old_keys.iter().map(|key| to.join(key.get(PARTITION_LEN..).unwrap_or_default())).collect();
            let counts = shared::counts(tx, if table == Table::Counts { &new_keys } else { &[] })?;
            let mut rows = Vec::new();
            tx.get(table, old_keys, &mut |at, bytes| {
                rows.push((at, bytes.to_vec()));
                Ok(())
            })?;
            for (at, bytes) in rows {
                let (old_key, new_key) = (&old_keys[at], &new_keys[at]);
                tx.delete(table, old_key)?;
                if table == Table::Conversations {
                    let slot = Slot::from_key(table, old_key)?;
                    let head = Head::decode(slot, &bytes).ok();
                    head.as_ref().map_or_else(
                        || listing::remove_unreadable(tx, slot),
                        |head| listing::update(tx, slot, Some(head), None),
                    )?;
                    listing::update(tx, slot.moved_to(to), None, head.as_ref())?;
                }
                match (row::unseal(table, old_key, &bytes), counts.get(at)) {
                    (Ok(_), Some(Some(there))) => {
                        let (CountRow(here), _) = row::decode(table, old_key, &bytes)?;
                        shared::set_count(tx, new_key, here.saturating_add(*there))?;
                    }
                    (Ok(body), None) => tx.put(table, new_key, &row::seal(table, new_key, body.to_vec()))?,
                    _ => tx.put(table, new_key, &bytes)?,
                }
            }
        }
    }
    for key in keys(tx, Table::Tombstones, from)? {
        let slot = Slot::from_key(Table::Conversations, &key)?;
        tombstones::get(tx, slot)?
            .map_or(Ok(()), |tombstone| tombstones::add(tx, slot.moved_to(to), tombstone))?;
        tx.delete(Table::Tombstones, &key)?;
    }
    put(tx, from, &PartitionRow::Alias { of: to.0 })
}

impl NameRow {
    fn of(partition: &Partition) -> Self {
        let (chat_id, scope) =
            (partition.chat_id().escaped().to_owned(), partition.scope().escaped().to_owned());
        Self { chat_id, scope, named: partition.is_named() }
    }

    pub(crate) fn partition(&self) -> Partition {
        let (chat_id, scope) = (Escaped(&self.chat_id), Escaped(&self.scope));
        if self.named { Partition::new(chat_id, scope) } else { Partition::unnamed(chat_id, scope) }
    }
}
