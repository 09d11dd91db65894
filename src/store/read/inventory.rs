//! Finds every conversation of a store, and goes on past damage.

use std::collections::BTreeMap;

use super::list::Order;
use crate::backend::{Read, Table};
use crate::codec::rows::PartitionRow;
use crate::shinychat::stored;
use crate::store::Store;
use crate::tables::{Changes, Draft, Head, PartitionKey, Slot, Source, head, partitions};
use crate::{AnyRecord, Error, ListEntry, Partition, RecordV1, Result};

#[derive(Default)]
pub(crate) struct Inventory {
    /// Those that have conversations, stored or in the legacy directory, in order of name.
    pub(crate) partitions: Vec<PartitionList>,
    /// What kept conversations out of the inventory, or hid their owner's name.
    pub(crate) damage: Vec<Error>,
}

/// One partition's conversations.
pub(crate) struct PartitionList {
    /// Where the partition's own row is lost, an unnamed one that is made from its key.
    pub(crate) partition: Partition,
    /// In the order of `list`.
    pub(crate) entries: Vec<ListEntry>,
    pub(crate) home: PartitionKey,
}

#[derive(Default)]
struct Found {
    partition: Option<Partition>,
    expected: u64,
    entries: Vec<ListEntry>,
}

impl Store {
    /// The conversations of one partition, or of all.
    pub(crate) fn inventory(&self, only: Option<&Partition>) -> Result<Inventory> {
        match only {
            Some(partition) => self.in_partition(
                partition,
                |_, _| Ok(None),
                |tx, home| self.take_stock(tx, Some((partition, home))),
            ),
            None => self.reading(|tx| self.take_stock(tx, None)),
        }
    }

    /// A conversation as it is stored, with its kept original and the time of its last write. None if it has been deleted since.
    pub(crate) fn load(
        &self,
        list: &PartitionList,
        id: &str,
    ) -> Result<Option<(AnyRecord, Option<RecordV1>, i64)>> {
        self.visit(list, id, |draft| {
            let written =
                if draft.is_stored() { draft.head().life.written } else { draft.info().updated_at.micros() };
            Ok((stored::record(&draft)?, kept_original(&draft)?, written))
        })
    }

    /// The same as its rows, for which nothing is decompressed.
    pub(in crate::store) fn load_rows(
        &self,
        list: &PartitionList,
        id: &str,
    ) -> Result<Option<(Changes, Option<RecordV1>)>> {
        self.visit(list, id, |mut draft| match draft.source().tx.filter(|_| draft.is_stored()) {
            Some(tx) => {
                Ok((Changes::copy_of(tx, draft.slot(), draft.head().clone())?, kept_original(&draft)?))
            }
            None => {
                draft.set_written(draft.info().updated_at.micros());
                stored::note_dialect(&mut draft)?;
                Ok((draft.encode()?, None))
            }
        })
    }

    /// Runs `job` on one of many conversations, none of which is worth a place in the cache.
    pub(crate) fn visit<T>(
        &self,
        list: &PartitionList,
        id: &str,
        job: impl Fn(Draft<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        let slot = Slot::new(list.home, id);
        let stored = self.reading(|tx| {
            head::get(tx, slot)?
                .map(|head| job(Draft::load(Source { cache: None, ..self.source(tx) }, slot, head)?))
                .transpose()
        })?;
        stored.map_or_else(|| self.find(&list.partition, id, job), |found| Ok(Some(found)))
    }

    fn take_stock(&self, tx: &dyn Read, only: Option<(&Partition, PartitionKey)>) -> Result<Inventory> {
        let (mut found, mut damage) = (BTreeMap::<PartitionKey, Found>::new(), Vec::new());
        let prefix = only.as_ref().map_or(&[][..], |(_, home)| &home.0);
        let scanned = tx.scan(Table::Partitions, prefix, &mut |key, bytes| {
            match partitions::decode(key, bytes) {
                Ok(PartitionRow::Home { conversations, name }) => {
                    let list = found.entry(PartitionKey::from_key(Table::Partitions, key)?).or_default();
                    (list.partition, list.expected) = (name.map(|name| name.partition()), conversations);
                }
                Ok(PartitionRow::Alias { .. }) => {}
                Err(error) => damage.push(error),
            }
            Ok(())
        });
        damage.extend(scanned.err().map(tolerate).transpose()?);

        if let Err(error) = heads(tx, prefix, &mut found, &mut damage) {
            // A damaged page ends a scan, but most partitions can be reached around it.
            damage.push(tolerate(error)?);
            for home in found.keys().copied().collect::<Vec<_>>() {
                found.entry(home).or_default().entries.clear();
                heads(tx, &home.0, &mut found, &mut Vec::new()).or_else(|error| tolerate(error).map(drop))?;
            }
        }
        for list in found.values().filter(|list| list.entries.len() as u64 != list.expected) {
            let (seen, expected) = (list.entries.len(), list.expected);
            let name = list
                .partition
                .as_ref()
                .map(|own| format!("the partition ({:?}, {:?})", own.chat_id(), own.scope()));
            let name = name.unwrap_or_else(|| "a partition whose name is lost".to_owned());
            damage.push(Error::corrupt(format!(
                "{name} has {seen} readable list entries, and counts {expected}"
            )));
        }

        let outside = match (only, &self.0.legacy) {
            (Some((partition, _)), _) => vec![partition.clone()],
            (None, Some(legacy)) => legacy.partitions()?,
            (None, None) => Vec::new(),
        };
        for partition in outside {
            let home = partitions::home(tx, &partition)
                .or_else(|error| tolerate(error).map(|_| PartitionKey::of(&partition)))?;
            let list = found.entry(home).or_default();
            let ids = list.entries.iter().map(|entry| entry.id.as_str());
            let legacy = self.legacy_entries(tx, &partition, home, ids)?;
            list.entries.extend(legacy);
            list.partition.get_or_insert(partition);
        }

        let lists = found.into_iter().filter(|(_, list)| !list.entries.is_empty());
        let mut partitions: Vec<PartitionList> = lists.map(|(home, list)| list.into_list(home)).collect();
        partitions.sort_unstable_by(|a, b| a.partition.cmp(&b.partition));
        Ok(Inventory { partitions, damage })
    }
}

impl Found {
    fn into_list(mut self, home: PartitionKey) -> PartitionList {
        self.entries.sort_unstable_by(|a, b| Order::Created.compare(a, b));
        let lost = || Partition::unnamed("lost", format!("{:032x}", u128::from_be_bytes(home.0)));
        PartitionList { partition: self.partition.unwrap_or_else(lost), entries: self.entries, home }
    }
}

fn heads(
    tx: &dyn Read,
    prefix: &[u8],
    found: &mut BTreeMap<PartitionKey, Found>,
    damage: &mut Vec<Error>,
) -> Result<()> {
    tx.scan(Table::Conversations, prefix, &mut |key, bytes| {
        let slot = Slot::from_key(Table::Conversations, key)?;
        match Head::decode(slot, bytes) {
            Ok(head) => found.entry(slot.partition).or_default().entries.push(head.into()),
            Err(error) => damage.push(error),
        }
        Ok(())
    })
}

/// A damaged original must not cost the conversation; `verify` reports it.
fn kept_original(draft: &Draft<'_>) -> Result<Option<RecordV1>> {
    super::original(draft.source(), draft.slot()).or_else(|error| tolerate(error).map(|_| None))
}

/// Passes on any error but damage.
fn tolerate(error: Error) -> Result<Error> {
    if matches!(error, Error::Corrupt { .. }) { Ok(error) } else { Err(error) }
}

/// Each conversation's list and id.
pub(in crate::store) fn conversations(lists: &[PartitionList]) -> Vec<(&PartitionList, &str)> {
    lists.iter().flat_map(|list| list.entries.iter().map(move |entry| (list, entry.id.as_str()))).collect()
}
