//! Reads every row of a partition, and checks that the rows agree with each other.

use std::collections::{BTreeMap, BTreeSet};

use super::{AnyDraft, Draft, PartitionKey, Slot, head, partitions, shared, tombstones};
use crate::backend::{Key, PARTITION_LEN, Read, Table};
use crate::codec::rows::PartitionRow;
use crate::codec::{Address, SharedValue};
use crate::model::Nodes;
use crate::{Content, Error, NodeContent, Partition, Result};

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
    /// The keys of the heads, and of the runs that readable heads vouch for.
    heads: BTreeMap<Key, Option<BTreeSet<Key>>>,
}

impl Audit {
    pub(crate) fn of(tx: &dyn Read, home: PartitionKey) -> Result<Self> {
        let mut audit = Self::default();
        audit.check(None, |audit| audit.conversations(tx, home, Table::Conversations))?;
        audit.check(None, |audit| audit.conversations(tx, home, Table::Originals))?;
        audit.check(None, |audit| audit.partition(tx, home))?;
        audit.check(None, |audit| audit.strays(tx, home))?;
        audit.check(None, |audit| audit.shared(tx, home))?;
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
        for key in partitions::keys(tx, table, home)? {
            let slot = Slot::from_key(table, &key)?;
            self.conversations += u64::from(table == Table::Conversations);
            self.heads.insert(key, None);
            self.check(None, |audit| {
                let row =
                    head::row(tx, slot)?.ok_or_else(|| Error::corrupt("a list entry is out of order"))?;
                let id = head::decode(slot, &row)?.id;
                audit.check(Some(id), |audit| {
                    let live = Slot::new(home, id);
                    ensure(tombstones::get(tx, live)?.is_none(), || "it is also marked as deleted".into())?;
                    ensure(audit.heads.contains_key(&live.key()), || "only its v1 original is left".into())?;
                    let checked = AnyDraft::load(tx, None, slot, &row).and_then(|draft| match draft {
                        AnyDraft::V1(draft) => audit.conversation(&draft),
                        AnyDraft::V2(draft) => audit.conversation(&draft),
                    });
                    checked.map_err(|error| match error {
                        Error::Corrupt { reason } if slot != live => {
                            Error::corrupt(format!("in its v1 original, {reason}"))
                        }
                        error => error,
                    })
                })
            })?;
        }
        Ok(())
    }

    fn conversation<C: NodeContent>(&mut self, draft: &Draft<'_, C>) -> Result<()> {
        let (slot, skeleton) = (draft.slot(), draft.skeleton());
        for &address in skeleton.uses.keys() {
            *self.users.entry(slot.partition.shared(address)).or_default() += 1;
        }
        self.heads
            .insert(slot.key(), Some(skeleton.runs.iter().map(|run| slot.run(run.nodes.start)).collect()));
        self.nodes += if slot.table == Table::Conversations { skeleton.tree.len() as u64 } else { 0 };
        let record = draft.record()?;
        for (ix, node) in (0..).zip(record.nodes()) {
            let is_as_saved = Content::from(C::clone(&node)).summary() == draft.summary(ix);
            ensure(is_as_saved, || format!("node {:?} does not match its digest", node.id()))?;
        }
        record.to_parts().to_record().map(drop).map_err(|error| Error::corrupt(error.to_string()))
    }

    fn strays(&mut self, tx: &dyn Read, home: PartitionKey) -> Result<()> {
        for table in [Table::Tree, Table::Exchanges] {
            let is_stray = |key: &&Key| match Slot::from_key(table, key)
                .map(|slot| (slot, self.heads.get(&slot.key())))
            {
                Ok((slot, Some(Some(runs)))) => {
                    !runs.contains(*key) && (table, *key) != (Table::Tree, &slot.about())
                }
                Ok((_, Some(None))) => false,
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

    fn shared(&mut self, tx: &dyn Read, home: PartitionKey) -> Result<()> {
        let mut keys: BTreeSet<Key> = partitions::keys(tx, Table::Counts, home)?.into_iter().collect();
        keys.extend(self.users.keys().cloned());
        tx.scan(Table::Shared, &home.0, &mut |key, row| {
            self.shared_values += 1;
            keys.insert(Key::from_slice(key));
            self.check(None, |_| {
                let is_own =
                    key.get(PARTITION_LEN..) == Some(&Address::of(&SharedValue::decode(key, row)?).0);
                ensure(is_own, || "a shared value does not match its address".into())
            })
        })?;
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

fn ensure(holds: bool, otherwise: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::corrupt(otherwise())) }
}
