//! Says which conversations a bulk operation is for.

use super::inventory::Inventory;
use crate::backend::{Read, Table};
use crate::codec::rows::PartitionRow;
use crate::shinychat::history::names;
use crate::store::Store;
use crate::tables::{PartitionKey, Slot, partitions};
use crate::{Partition, Result, Text};

/// Some of a store's conversations. The default is all of them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Selection {
    /// Only this chat's.
    pub chat_id: Option<Text>,
    /// Only this owner's.
    pub scope: Option<Text>,
    /// Only the conversation with this id.
    pub id: Option<String>,
}

impl Selection {
    /// Whether the partition is among those selected. One that is known only by its directories answers
    /// to their names, and to the true ones.
    pub fn covers(&self, partition: &Partition) -> bool {
        let answers = |own: &Text, wanted: &Option<Text>| {
            wanted.as_ref().is_none_or(|wanted| {
                own == wanted || (!partition.is_named() && names::is_name_of(own.escaped(), wanted))
            })
        };
        answers(partition.chat_id(), &self.chat_id) && answers(partition.scope(), &self.scope)
    }
}

impl From<&Partition> for Selection {
    fn from(partition: &Partition) -> Self {
        Self { chat_id: Some(partition.chat_id().clone()), scope: Some(partition.scope().clone()), id: None }
    }
}

/// Finding partitions.
impl Store {
    /// The partitions that have any of the selected conversations, in order of name.
    pub fn partitions(&self, selection: &Selection) -> Result<Vec<Partition>> {
        if self.0.legacy.is_some() || (selection.chat_id.is_some() && selection.scope.is_some()) {
            return Ok(self.select_whole(selection)?.into_iter().map(|list| list.partition).collect());
        }
        let mut found = self.reading(|tx| {
            let mut homes = named_homes(tx)?;
            homes.retain(|(_, partition)| selection.covers(partition));
            let Some(id) = &selection.id else { return Ok(homes.into_iter().map(|(_, own)| own).collect()) };
            // A first block also shows a conversation whose list entry is lost, so that reading it can say so.
            let (slots, mut has) =
                (homes.iter().map(|&(home, _)| Slot::new(home, id)), vec![false; homes.len()]);
            let (heads, blocks): (Vec<_>, Vec<_>) = slots.map(|slot| (slot.key(), slot.numbered(0))).unzip();
            tx.get(Table::Conversations, &heads, &mut |at, _| {
                has[at] = true;
                Ok(())
            })?;
            tx.get(Table::Exchanges, &blocks, &mut |at, _| {
                has[at] = true;
                Ok(())
            })?;
            let holders: Vec<_> =
                homes.into_iter().zip(has).filter_map(|((_, own), has)| has.then_some(own)).collect();
            Ok(holders)
        })?;
        found.sort_unstable();
        Ok(found)
    }

    /// The selected conversations, and any damage that may hide others.
    pub(crate) fn select_all(&self, selection: &Selection) -> Result<Inventory> {
        let exact = selection.chat_id.clone().zip(selection.scope.clone()).map(Partition::from);
        let mut found = self.inventory(exact.as_ref())?;
        if found.partitions.is_empty()
            && exact.is_some_and(|exact| {
                [exact.chat_id(), exact.scope()].iter().any(|own| names::is_name(own.escaped()))
            })
        {
            found = self.inventory(None)?;
        }
        found.partitions.retain_mut(|list| {
            list.entries.retain(|entry| selection.id.as_ref().is_none_or(|id| entry.id == *id));
            selection.covers(&list.partition) && !list.entries.is_empty()
        });
        Ok(found)
    }

    /// The selected conversations. Damage is an error.
    pub(crate) fn select_whole(&self, selection: &Selection) -> Result<Vec<super::inventory::PartitionList>> {
        let Inventory { partitions, damage } = self.select_all(selection)?;
        damage.into_iter().next().map_or(Ok(partitions), Err)
    }
}

/// Every partition that has conversations.
pub(in crate::store) fn named_homes(tx: &dyn Read) -> Result<Vec<(PartitionKey, Partition)>> {
    let mut homes = Vec::new();
    tx.scan(Table::Partitions, &[], &mut |key, bytes| {
        if let PartitionRow::Home { name: Some(name), .. } = partitions::decode(key, bytes)? {
            homes.push((PartitionKey::from_key(Table::Partitions, key)?, name.partition()));
        }
        Ok(())
    })?;
    Ok(homes)
}
