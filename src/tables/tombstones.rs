//! The table `tombstones`: enough of what was deleted to recognise it in an old copy. The layer above says how.

use std::collections::BTreeMap;

use super::{Head, PartitionKey, Slot, get_one, head, partitions};
use crate::Result;
use crate::backend::{Key, Read, Table, Write};
use crate::codec::row;
use crate::codec::rows::{PartitionRow, Tombstone};

impl Tombstone {
    pub(crate) fn decode(key: &[u8], bytes: &[u8]) -> Result<Self> {
        Ok(row::decode(Table::Tombstones, key, bytes)?.0)
    }

    pub(crate) fn encode(&self, key: &[u8]) -> Result<Vec<u8>> {
        row::encode(Table::Tombstones, key, self, &[])
    }

    /// Whether a whole conversation was deleted, and not only branches.
    pub(crate) fn has_conversation(&self) -> bool {
        self.deletions.iter().any(|deletion| deletion.newest.is_some())
    }

    pub(crate) fn has(&self, fingerprint: [u8; 4]) -> bool {
        self.fingerprints.binary_search(&fingerprint).is_ok()
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        self.revision = self.revision.max(other.revision);
        self.fingerprints.extend(other.fingerprints);
        self.fingerprints.sort_unstable();
        self.fingerprints.dedup();
        for deletion in other.deletions {
            match self
                .deletions
                .iter_mut()
                .find(|own| (own.created, own.form) == (deletion.created, deletion.form))
            {
                Some(own) => {
                    (own.newest, own.exchanges) =
                        (own.newest.max(deletion.newest), own.exchanges.max(deletion.exchanges))
                }
                None => self.deletions.push(deletion),
            }
        }
    }
}

pub(crate) fn get(tx: &dyn Read, slot: Slot) -> Result<Option<Tombstone>> {
    get_one(tx, Table::Tombstones, slot.key(), Tombstone::decode)
}

pub(crate) fn of_partition(tx: &dyn Read, partition: PartitionKey) -> Result<Vec<(Slot, Tombstone)>> {
    with_prefix(tx, &partition.0)
}

fn with_prefix(tx: &dyn Read, prefix: &[u8]) -> Result<Vec<(Slot, Tombstone)>> {
    let mut all = Vec::new();
    tx.scan(Table::Tombstones, prefix, &mut |key, bytes| {
        all.push((Slot::from_key(Table::Conversations, key)?, Tombstone::decode(key, bytes)?));
        Ok(())
    })?;
    Ok(all)
}

/// Whether each slot has a tombstone.
pub(crate) fn exist(tx: &dyn Read, slots: &[Slot]) -> Result<Vec<bool>> {
    let keys: Vec<Key> = slots.iter().map(|slot| slot.key()).collect();
    let mut exist = vec![false; keys.len()];
    if !keys.is_empty() {
        tx.get(Table::Tombstones, &keys, &mut |at, _| {
            exist[at] = true;
            Ok(())
        })?;
    }
    Ok(exist)
}

/// Adds to what the slot's tombstone has. A damaged one is replaced.
pub(crate) fn add(tx: &dyn Write, slot: Slot, more: Tombstone) -> Result<()> {
    let old =
        get_one(tx, Table::Tombstones, slot.key(), |key, bytes| Ok(Tombstone::decode(key, bytes).ok()))?
            .flatten();
    let mut all = old.clone().unwrap_or_default();
    all.absorb(more);
    if old.as_ref() == Some(&all) {
        Ok(())
    } else {
        tx.put(Table::Tombstones, &slot.key(), &all.encode(&slot.key())?)
    }
}

/// Takes back the deletion of the conversation that was created at this time.
pub(crate) fn forget(tx: &dyn Write, slot: Slot, created: i64) -> Result<()> {
    let Some(mut tombstone) = get(tx, slot)? else { return Ok(()) };
    tombstone.deletions.retain(|deletion| deletion.created != Some(created));
    if tombstone.deletions.is_empty() {
        tombstone.fingerprints.clear();
    }
    tx.put(Table::Tombstones, &slot.key(), &tombstone.encode(&slot.key())?)
}

/// What was deleted from one partition, whose name may have gone with its last conversation.
pub(crate) struct Deletions {
    home: PartitionKey,
    /// The keys of the directory names that it could have had.
    aliases: Vec<PartitionKey>,
    tombstones: Vec<(Slot, Tombstone)>,
}

impl Deletions {
    pub(crate) fn of_store(tx: &dyn Read) -> Result<Vec<Self>> {
        let mut all = BTreeMap::new();
        for (slot, tombstone) in with_prefix(tx, &[])? {
            let blank = || Self { home: slot.partition, aliases: Vec::new(), tombstones: Vec::new() };
            all.entry(slot.partition).or_insert_with(blank).tombstones.push((slot, tombstone));
        }
        tx.scan(Table::Partitions, &[], &mut |key, bytes| {
            if let PartitionRow::Alias { of } = partitions::decode(key, bytes)?
                && let Some(own) = all.get_mut(&PartitionKey(of))
            {
                own.aliases.push(PartitionKey::from_key(Table::Partitions, key)?);
            }
            Ok(())
        })?;
        Ok(all.into_values().collect())
    }

    /// Adds the tombstones to another store. They remove nothing that it has.
    pub(crate) fn adopt(&self, tx: &dyn Write) -> Result<()> {
        tx.lock(&self.home.0)?;
        let home = match partitions::get(tx, self.home)? {
            Some(PartitionRow::Home { .. }) => self.home,
            Some(PartitionRow::Alias { of }) => PartitionKey(of),
            None => self.settle(tx)?,
        };
        tx.lock(&home.0)?;
        for (slot, tombstone) in &self.tombstones {
            let slot = slot.moved_to(home);
            // A conversation that is here without a tombstone has not been deleted here.
            let head = head::row(tx, slot)?.map(|row| Head::decode(slot, &row));
            if head.is_none_or(|head| head.is_ok_and(|head| head.life.has_tombstone)) {
                add(tx, slot, tombstone.clone())?;
            }
        }
        Ok(())
    }

    /// Gives the partition its row, unless history is waiting for it, which the tombstones then join.
    fn settle(&self, tx: &dyn Write) -> Result<PartitionKey> {
        for &alias in &self.aliases {
            tx.lock(&alias.0)?;
            if let Some(PartitionRow::Home { .. }) = partitions::get(tx, alias)? {
                return Ok(alias);
            }
        }
        self.aliases
            .iter()
            .try_for_each(|&alias| partitions::put(tx, alias, &PartitionRow::Alias { of: self.home.0 }))?;
        partitions::put(tx, self.home, &PartitionRow::Home { conversations: 0, name: None })?;
        Ok(self.home)
    }
}
