//! Finds text in titles and messages.

use caseless::Caseless;
use memchr::memmem::Finder;

use super::inventory::{self, Shelf};
use super::{Store, parallel};
use crate::tables::partitions;
use crate::{Error, Message, NodeId, Partition, Record, Result, Selection, Text};

/// Characters on each side of a match.
const CONTEXT: usize = 40;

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
    /// Finds text, whatever its case, in a partition's titles and in the text of its messages on all
    /// branches. There is one hit for each title or message, up to `limit`, in the order of `list`.
    pub fn search(&self, partition: &Partition, text: &str, limit: Option<usize>) -> Result<Vec<Hit>> {
        let shelf = Shelf {
            partition: partition.clone(),
            entries: self.list(partition)?,
            home: self.reading(|tx| partitions::home(tx, partition))?,
        };
        Ok(self.search_shelves(&[shelf], text, limit)?.into_iter().map(|(_, hit)| hit).collect())
    }

    /// As `search`, over any number of partitions.
    pub fn search_all(
        &self,
        selection: &Selection,
        text: &str,
        limit: Option<usize>,
    ) -> Result<Vec<(Partition, Hit)>> {
        self.search_shelves(&self.select_whole(selection)?, text, limit)
    }

    fn search_shelves(
        &self,
        shelves: &[Shelf],
        text: &str,
        limit: Option<usize>,
    ) -> Result<Vec<(Partition, Hit)>> {
        if text.is_empty() {
            return Err(Error::operation("there is nothing to search for: the text is empty"));
        }
        let (query, limit) = (Query(Finder::new(&fold(text)).into_owned()), limit.unwrap_or(usize::MAX));
        let search = |(shelf, id): (&Shelf, &str)| match self.load(shelf, id) {
            Ok(found) => {
                let hits = found.into_iter().flat_map(|(record, _)| query.hits(&record.into_v2()));
                Ok(hits.map(|hit| (shelf.partition.clone(), hit)).collect())
            }
            // Files in a legacy directory that hold no readable conversation.
            Err(Error::InvalidJson { .. } | Error::InvalidRecord { .. } | Error::BrokenTree { .. }) => {
                Ok(Vec::new())
            }
            Err(error) => Err(error),
        };
        let mut hits = Vec::new();
        let searched = parallel::in_order(inventory::conversations(shelves).into_iter(), search, |found| {
            hits.extend(found?.into_iter().take(limit - hits.len()));
            if hits.len() < limit { Ok(()) } else { Err(Error::Interrupted) }
        });
        match searched {
            Ok(()) | Err(Error::Interrupted) => Ok(hits),
            Err(error) => Err(error),
        }
    }
}

struct Query(Finder<'static>);

impl Query {
    fn hits(&self, record: &Record) -> Vec<Hit> {
        let (id, title) = (&record.header.id, &record.header.title);
        let hit = |node: Option<&NodeId>, message: Option<&Message>, text: &str| {
            let snippet = self.snippet(text)?;
            Some(Hit {
                id: id.clone(),
                title: title.clone(),
                node: node.cloned(),
                role: message.and_then(Message::role),
                snippet,
            })
        };
        let messages = record
            .nodes()
            .flat_map(|node| node.content().displayed().map(move |message| (node.id(), message)));
        let in_messages =
            messages.filter_map(|(node, message)| hit(Some(node), Some(message), &message.text()));
        hit(None, None, &title.to_string_lossy()).into_iter().chain(in_messages).collect()
    }

    fn snippet(&self, text: &str) -> Option<String> {
        let found = self.0.find(fold(text).as_bytes())?;
        // Folding changes lengths, so the match is found again by counting.
        let (mut folded, mut start, mut end) = (0, 0, text.len());
        for (at, character) in text.char_indices() {
            if folded >= found + self.0.needle().len() {
                end = at;
                break;
            }
            start = if folded <= found { at } else { start };
            folded += if character.is_ascii() {
                1
            } else {
                [character].into_iter().default_case_fold().map(char::len_utf8).sum()
            };
        }
        let from = text[..start].char_indices().nth_back(CONTEXT - 1).map_or(0, |(at, _)| at);
        let to = text[end..].char_indices().nth(CONTEXT).map_or(text.len(), |(at, _)| end + at);
        let words = text[from..to].split_whitespace().collect::<Vec<_>>().join(" ");
        Some([if from > 0 { "…" } else { "" }, &words, if to < text.len() { "…" } else { "" }].concat())
    }
}

fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let mut folded = String::with_capacity(text.len());
    for character in text.chars() {
        match character.is_ascii() {
            true => folded.push(character.to_ascii_lowercase()),
            false => folded.extend([character].into_iter().default_case_fold()),
        }
    }
    folded
}
