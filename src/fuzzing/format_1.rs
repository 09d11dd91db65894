//! Stores of format 1 whose rows are damaged under checksums that agree.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::backend::{self, Backend, Bounds, Compaction, Found, Key, Read, Table, Visit, Write};
use crate::codec::row;
use crate::codec::rows::PartitionRow;
use crate::tables::forge::{edit, replace_number};
use crate::tables::{Slot, partitions};
use crate::{Error, Result};

/// Each table comes before those that vouch for its rows.
const CONVERSATION_TABLES: [Table; 4] =
    [Table::Exchanges, Table::Tree, Table::Conversations, Table::Originals];

/// The rows of a store of format 1.
#[derive(Default)]
pub struct OldRows(BTreeMap<(Table, Key), Vec<u8>>);

impl OldRows {
    /// Reads a store, and gives one for each conversation, with its original and the rest of its partition.
    pub fn of_each_conversation(path: &Path) -> Result<Vec<Self>> {
        let mut all = Self::default();
        let options = backend::Options { create: false, ..backend::Options::default() };
        backend::open_with(path, options)?.read(&mut |tx| {
            Table::FORMAT_1.into_iter().try_for_each(|table| {
                tx.scan(table, &[], &mut |key, bytes| {
                    all.0.insert((table, Key::from_slice(key)), bytes.to_vec());
                    Ok(())
                })
            })
        })?;
        let only = |head: &Key| {
            let slot = Slot::from_key(Table::Conversations, head)?;
            let owners = [slot.key(), slot.original().key()];
            let belongs = |(table, key): &(Table, Key)| match CONVERSATION_TABLES.contains(table) {
                true => owners.iter().any(|owner| key.starts_with(owner)),
                false => key.starts_with(&head[..backend::PARTITION_LEN]),
            };
            let mut own = Self(all.0.clone().into_iter().filter(|(place, _)| belongs(place)).collect());
            let home = (Table::Partitions, slot.partition.key());
            if let PartitionRow::Home { name, .. } = partitions::decode(&home.1, &own.0[&home])? {
                let row = row::encode(home.0, &home.1, &PartitionRow::Home { conversations: 1, name }, &[])?;
                own.0.insert(home, row);
            }
            Ok(own)
        };
        all.0.keys().filter(|(table, _)| *table == Table::Conversations).map(|(_, key)| only(key)).collect()
    }

    /// Writes a store file of these rows, once they are edited and every checksum agrees again.
    pub fn write_damaged(&self, edits: &[u8], path: &Path) -> Result<()> {
        let mut rows: Vec<_> =
            self.0.iter().map(|(place, bytes)| (place, bytes[..bytes.len() - 4].to_vec())).collect();
        rows.sort_by_key(|((table, _), _)| CONVERSATION_TABLES.iter().position(|own| own == table));
        edit(rows.iter_mut().map(|(_, bytes)| bytes).collect(), edits);

        let (mut forged, mut fingerprints) = (Self::default(), BTreeSet::new());
        for (place @ (table, key), mut bytes) in rows {
            match table {
                Table::Tree => fingerprints.iter().for_each(|&change| replace_number(&mut bytes, change)),
                Table::Conversations | Table::Originals => {
                    replace_number(&mut bytes, [self.checksum(key), forged.checksum(key)]);
                }
                _ => {}
            }
            let sealed = row::seal(*table, key, bytes);
            if *table == Table::Exchanges {
                fingerprints.insert([row::fingerprint(&self.0[place]), row::fingerprint(&sealed)]);
            }
            forged.0.insert(place.clone(), sealed);
        }
        backend::backup(&forged, path)
    }

    /// What the head with this key vouches for.
    fn checksum(&self, head: &Key) -> u64 {
        let own = self.0.iter().filter(|((table, key), _)| *table == Table::Tree && key.starts_with(head));
        own.fold(0, |sum, (_, bytes)| sum.wrapping_add(row::fingerprint(bytes)))
    }
}

impl Read for OldRows {
    fn get(&self, table: Table, keys: &[Key], found: Found<'_>) -> Result<()> {
        let row = |key: &Key| self.0.get(&(table, key.clone()));
        keys.iter().enumerate().try_for_each(|(at, key)| row(key).map_or(Ok(()), |row| found(at, row)))
    }

    fn range(&self, table: Table, bounds: &Bounds, visit: Visit<'_>) -> Result<()> {
        let rows = self.0.range((table, bounds.first.clone())..=(table, bounds.last.clone()));
        rows.take(bounds.limit).try_for_each(|((_, key), row)| visit(key, row))
    }

    fn format(&self) -> u32 {
        1
    }
}

/// As much as a backup needs.
impl Backend for OldRows {
    fn read(&self, job: &mut dyn FnMut(&dyn Read) -> Result<()>) -> Result<()> {
        job(self)
    }

    fn write(&self, _: &mut dyn FnMut(&dyn Write) -> Result<()>) -> Result<()> {
        Err(Error::Closed)
    }

    fn compact(&self) -> Result<Compaction> {
        Err(Error::Closed)
    }

    fn check(&self) -> Result<Vec<String>> {
        Err(Error::Closed)
    }

    fn size(&self) -> Result<u64> {
        Err(Error::Closed)
    }

    fn close(&self) -> Result<()> {
        Ok(())
    }
}
