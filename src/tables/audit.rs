//! Reads every row of a partition, and checks that the rows agree with each other.

use std::collections::{BTreeMap, BTreeSet};

use super::{Draft, Head, PartitionKey, Rules, Slot, Source, head, listing, partitions, shared, tombstones};
use crate::backend::{FORMAT, Key, PARTITION_LEN, Read, Table};
use crate::codec::rows::PartitionRow;
use crate::codec::{Address, SharedValue};
use crate::{Error, Partition, Result};

/// Checking stores nothing, so it needs no rules for storing.
static READ_ONLY: Rules = Rules { shareable: |_, _| Vec::new(), entry_depth: |_| 0 };

/// What was found in one partition.
#[derive(Default)]
pub(crate) struct Audit {
    pub(crate) name: Option<Partition>,
    pub(crate) conversations: u64,
    pub(crate) nodes: u64,
    pub(crate) shared_values: u64,
    /// Each with the id of the conversation that it is in, if that is known.
    pub(crate) faults: Vec<(Option<String>, String)>,
    /// How many conversations use each shared value.
    users: BTreeMap<Key, u64>,
    /// The key of each head, with how many blocks it vouches for if it is readable.
    heads: BTreeMap<Key, Option<u32>>,
    /// The keys that readable heads must have in `listing`.
    listed: Vec<Key>,
}

impl Audit {
    pub(crate) fn of(tx: &dyn Read, home: PartitionKey) -> Result<Self> {
        let mut audit = Self::default();
        if home == listing::ALL_PARTITIONS {
            return audit.check(None, |_| list_of_all(tx)).map(|()| audit);
        }
        audit.check(None, |audit| audit.conversations(tx, home, Table::Conversations))?;
        audit.check(None, |audit| audit.conversations(tx, home, Table::Originals))?;
        audit.check(None, |audit| audit.partition(tx, home))?;
        audit.check(None, |audit| audit.shared_values(tx, home))?;
        // An older format is seen through a translation, which has no rows of its own to agree.
        if tx.format() == FORMAT {
            audit.check(None, |audit| audit.strays(tx, home))?;
            audit.check(None, |audit| audit.lists(tx, home))?;
            audit.check(None, |audit| audit.counts(tx, home))?;
        }
        Ok(audit)
    }

    /// Runs a check, and notes the damage that ends it.
    fn check(&mut self, id: Option<&str>, check: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        match check(self) {
            Err(Error::Corrupt { reason }) => self.faults.push((id.map(str::to_owned), reason)),
            result => result?,
        }
        Ok(())
    }

    fn partition(&mut self, tx: &dyn Read, home: PartitionKey) -> Result<()> {
        let counted = match partitions::get(tx, home)? {
            Some(PartitionRow::Home { conversations, name }) => {
                self.name = name.map(|name| name.partition());
                conversations
            }
            _ => 0,
        };
        let found = self.conversations;
        ensure(counted == found, || format!("the partition counts {counted} conversations, and has {found}"))
    }

    fn conversations(&mut self, tx: &dyn Read, home: PartitionKey, table: Table) -> Result<()> {
        let mut rows = Vec::new();
        tx.scan(table, &home.0, &mut |key, bytes| {
            rows.push((
                Key::from_slice(key),
                Head::decode(Slot::from_key(table, key)?, bytes).map(|head| head.info.id),
            ));
            Ok(())
        })?;
        for (key, id) in rows {
            let slot = Slot::from_key(table, &key)?;
            self.conversations += u64::from(table == Table::Conversations);
            self.heads.insert(key, None);
            self.check(id.as_deref().ok(), |audit| {
                let live = Slot::new(home, &id.clone()?);
                ensure(audit.heads.contains_key(&live.key()), || "only its kept original is left".into())?;
                audit.conversation(tx, slot).map_err(|error| match error {
                    Error::Corrupt { reason } if slot != live => {
                        Error::corrupt(format!("in its kept original, {reason}"))
                    }
                    error => error,
                })
            })?;
        }
        Ok(())
    }

    fn conversation(&mut self, tx: &dyn Read, slot: Slot) -> Result<()> {
        let head = head::get(tx, slot)?.ok_or_else(|| Error::corrupt("a list entry is out of order"))?;
        let (blocks, nodes) = (head.blocks, head.nodes);
        let listed = (slot.table == Table::Conversations).then(|| listing::keys(slot, &head));
        let draft = Draft::load(Source { tx: Some(tx), cache: None, rules: &READ_ONLY }, slot, head)?;
        let used: BTreeSet<Address> =
            draft.skeleton.blocks.iter().flat_map(|note| &note.shared).map(|&(address, _)| address).collect();
        used.into_iter()
            .for_each(|address| *self.users.entry(slot.partition.shared(address)).or_default() += 1);
        self.heads.insert(slot.key(), Some(blocks));
        self.nodes += listed.as_ref().map_or(0, |_| nodes.into());
        self.listed.extend(listed.into_iter().flatten());
        draft.check_digests()
    }

    fn strays(&mut self, tx: &dyn Read, home: PartitionKey) -> Result<()> {
        for table in [Table::Tree, Table::Exchanges] {
            let is_stray =
                |key: &&Key| match Slot::from_key(table, key).map(|slot| self.heads.get(&slot.key())) {
                    Ok(Some(blocks)) => {
                        table == Table::Exchanges && blocks.is_some_and(|blocks| Slot::number(key) >= blocks)
                    }
                    _ => true,
                };
            let strays = partitions::keys(tx, table, home)?.iter().filter(is_stray).count();
            let reason =
                || format!("{strays} rows in the table {:?} belong to no conversation", table.name());
            self.check(None, |_| ensure(strays == 0, reason))?;
        }
        for key in partitions::keys(tx, Table::Tombstones, home)? {
            self.check(None, |_| tombstones::get(tx, Slot::from_key(Table::Conversations, &key)?).map(drop))?;
        }
        Ok(())
    }

    fn lists(&mut self, tx: &dyn Read, home: PartitionKey) -> Result<()> {
        let mut found = 0;
        tx.get(Table::Listing, &self.listed, &mut |at, bytes| {
            listing::slot_of(&self.listed[at], bytes).map(|_| found += 1)
        })?;
        ensure(found == self.listed.len(), || "a conversation is missing from a list".into())?;
        let (own, stored) = (
            self.listed.iter().filter(|key| key.starts_with(&home.0)),
            partitions::keys(tx, Table::Listing, home)?,
        );
        let is_exact = stored.len() == own.count() || self.heads.values().any(Option::is_none);
        ensure(is_exact, || "a list has a conversation that is not there".into())
    }

    fn shared_values(&mut self, tx: &dyn Read, home: PartitionKey) -> Result<()> {
        tx.scan(Table::Shared, &home.0, &mut |key, row| {
            self.shared_values += 1;
            self.users.entry(Key::from_slice(key)).or_default();
            self.check(None, |_| {
                let is_own =
                    key.get(PARTITION_LEN..) == Some(&Address::of(&SharedValue::decode(key, row)?).0);
                ensure(is_own, || "a shared value does not match its address".into())
            })
        })
    }

    fn counts(&mut self, tx: &dyn Read, home: PartitionKey) -> Result<()> {
        let mut keys: BTreeSet<Key> = partitions::keys(tx, Table::Counts, home)?.into_iter().collect();
        keys.extend(self.users.keys().cloned());
        // An unreadable conversation may use any of them.
        let knows_all = self.heads.values().all(Option::is_some);
        let keys: Vec<Key> = keys.into_iter().collect();
        for (key, count) in keys.iter().zip(shared::counts(tx, &keys)?) {
            let users = self.users.get(key).copied().unwrap_or(0);
            self.check(None, |_| {
                let count = count.ok_or_else(|| Error::corrupt("a shared value's count is unreadable"))?;
                let is_right = count > 0 && (count == users || (count > users && !knows_all));
                ensure(is_right, || format!("a shared value has {users} users, and counts {count}"))
            })?;
        }
        Ok(())
    }
}

/// Each partition checks that its conversations are in the list of all, so it is enough to count them.
fn list_of_all(tx: &dyn Read) -> Result<()> {
    let (mut listed, mut stored) = (0, 0);
    tx.scan(Table::Listing, &listing::ALL_PARTITIONS.0, &mut |_, _| {
        listed += 1;
        Ok(())
    })?;
    tx.scan(Table::Conversations, &[], &mut |_, _| {
        stored += 1;
        Ok(())
    })?;
    ensure(listed <= stored, || "the list of all partitions has a conversation that is not there".into())
}

fn ensure(holds: bool, otherwise: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::corrupt(otherwise())) }
}
