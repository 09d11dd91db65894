//! Finds text in titles and messages.

use super::inventory::{self, PartitionList};
use crate::model::part::Speaker;
use crate::model::{Nodes, Wanted};
use crate::search::Query;
use crate::shinychat::stored;
use crate::store::{Store, parallel};
use crate::tables::{Draft, partitions};
use crate::{Error, NodeId, Partition, Result, Schema, Selection, Text, V1Node};

/// One place where [`Store::search`] found the text.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hit {
    /// The conversation's id.
    pub id: String,
    /// The conversation's title.
    pub title: Text,
    /// The exchange, on any branch. None if the text is in the title.
    pub node: Option<NodeId>,
    /// Who wrote the message.
    pub role: Option<Text>,
    /// The first match in the message with the words around it, on one line.
    pub snippet: String,
}

/// Searching.
impl Store {
    /// Finds the titles, and the messages on all branches, that have all the words of `text` in any order.
    /// A phrase in double quotes stays together. Case, accents and Unicode forms are ignored.
    ///
    /// There is one hit for each title or message, up to `limit`, in the order of `list`.
    pub fn search(&self, partition: &Partition, text: &str, limit: Option<usize>) -> Result<Vec<Hit>> {
        let list = PartitionList {
            partition: partition.clone(),
            entries: self.list(partition)?,
            home: self.reading(|tx| partitions::home(tx, partition))?,
        };
        Ok(self.search_lists(&[list], text, limit)?.into_iter().map(|(_, hit)| hit).collect())
    }

    /// As `search`, over any number of partitions.
    pub fn search_all(
        &self,
        selection: &Selection,
        text: &str,
        limit: Option<usize>,
    ) -> Result<Vec<(Partition, Hit)>> {
        self.search_lists(&self.select_whole(selection)?, text, limit)
    }

    fn search_lists(
        &self,
        lists: &[PartitionList],
        text: &str,
        limit: Option<usize>,
    ) -> Result<Vec<(Partition, Hit)>> {
        if text.is_empty() {
            return Err(Error::operation("there is nothing to search for: the text is empty"));
        }
        let (query, limit) = (Query::parse(text), limit.unwrap_or(usize::MAX));
        let search = |(list, id): (&PartitionList, &str)| match self
            .visit(list, id, |draft| hits_in(&draft, &query))
        {
            Ok(found) => Ok(found.into_iter().flatten().map(|hit| (list.partition.clone(), hit)).collect()),
            // Files in a legacy directory that hold no readable conversation.
            Err(Error::InvalidJson { .. } | Error::InvalidRecord { .. } | Error::BrokenTree { .. }) => {
                Ok(Vec::new())
            }
            Err(error) => Err(error),
        };
        let mut hits = Vec::new();
        let searched = parallel::in_order(inventory::conversations(lists).into_iter(), search, |found| {
            hits.extend(found?.into_iter().take(limit - hits.len()));
            if hits.len() < limit { Ok(()) } else { Err(Error::Interrupted) }
        });
        match searched {
            Ok(()) | Err(Error::Interrupted) => Ok(hits),
            Err(error) => Err(error),
        }
    }
}

fn hits_in(draft: &Draft<'_>, query: &Query) -> Result<Vec<Hit>> {
    let (id, title) = (&draft.info().id, &draft.info().title);
    let hit = |node, role, snippet| Hit { id: id.clone(), title: title.clone(), node, role, snippet };
    let in_messages = match Schema::stored(draft.info()) {
        Schema::V1 => matches(&stored::record_as::<V1Node>(draft)?.upgrade().record, query),
        Schema::V2 => matches(draft, query),
    };
    let in_title = query.in_text(&title.to_string_lossy()).map(|snippet| hit(None, None, snippet));
    Ok(in_title
        .into_iter()
        .chain(in_messages?.into_iter().map(|(node, role, snippet)| hit(Some(node), Some(role), snippet)))
        .collect())
}

/// The node, the role and the snippet of each message that matches.
fn matches(nodes: &impl Nodes, query: &Query) -> Result<Vec<(NodeId, Text, String)>> {
    let (all, mut found) = (nodes.tree().all().collect::<Vec<_>>(), Vec::new());
    nodes.prefetch(&all, Wanted::Shown)?;
    for ix in all {
        for message in nodes.shown(ix)? {
            let Some(snippet) = query.in_message(&message) else { continue };
            let role = message.role().unwrap_or_else(|| Speaker::of(message.json(), &[]).as_str().into());
            found.push((nodes.tree().id(ix).clone(), role, snippet));
        }
    }
    Ok(found)
}
