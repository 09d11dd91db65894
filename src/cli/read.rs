//! Commands that read.

use std::io::IsTerminal;

use super::args::{Conversation, Get, List, Names, Partitions, Search, Turns};
use super::terminal::{self, Table, print_json, print_table};
use super::{Exit, Failure, Out, quantity, status};
use crate::search::Query;
use crate::{Describe, Error, Json, ListEntry, ListOptions, Partition, Store};

/// The one partition, of those that the names allow, that has this conversation.
pub(super) fn locate(store: &Store, names: &Names, id: &String) -> Exit<Partition> {
    let mut holders = store.partitions(&names.select(Some(id)))?;
    if holders.len() > 1 {
        let some: Vec<String> = holders.iter().take(5).map(terminal::name).collect();
        let message = format!(
            "{} partitions have a conversation {id:?}; choose one: {}",
            holders.len(),
            some.join(", or ")
        );
        return Err(Failure::Stated(status::USAGE, message));
    }
    holders.pop().ok_or_else(|| missing(id))
}

pub(super) fn missing(id: &str) -> Failure {
    Error::ConversationNotFound { id: id.to_owned() }.into()
}

impl Conversation {
    pub(super) fn open(&self) -> Exit<(Store, Partition)> {
        let store = self.of.whole.place.open()?;
        locate(&store, &self.of.names, &self.id).map(|partition| (store, partition))
    }
}

pub(super) fn get(args: &Get, out: Out<'_>) -> Exit {
    let ((store, partition), id) = (args.conversation.open()?, &args.conversation.id);
    let json = if args.original {
        let none =
            || Failure::Stated(status::NOT_FOUND, format!("no v1 original is kept for conversation {id:?}"));
        Some(store.original(&partition, id)?.ok_or_else(none)?.to_json())
    } else if args.as_stored {
        store.get_as_stored(&partition, id)?.map(|record| record.to_json())
    } else {
        store.get(&partition, id)?.map(|record| record.to_json())
    };
    print_json(out, &json.ok_or_else(|| missing(id))?)
}

pub(super) fn turns(args: &Turns, out: Out<'_>) -> Exit {
    let (store, partition) = args.conversation.open()?;
    print_json(out, &store.turns(&partition, &args.conversation.id, args.at.as_deref())?)
}

pub(super) fn transcript(args: &Conversation, out: Out<'_>) -> Exit {
    let (store, partition) = args.open()?;
    let messages = store.transcript(&partition, &args.id)?;
    if args.of.whole.json || !std::io::stdout().is_terminal() {
        return print_json(out, &Json::array(messages));
    }
    super::prose::print(out, &messages)?;
    Ok(status::OK)
}

pub(super) fn list(List { of, order, conditions, limit, after }: &List, out: Out<'_>) -> Exit {
    let filter = (!conditions.is_empty())
        .then(|| Json::object(conditions.iter().map(|(key, value)| (key.as_str(), value.clone()))));
    let options = ListOptions { order: *order, filter, after: after.clone(), limit: *limit };
    let entries = of.whole.place.open()?.list_all_with(&of.names.select(None), &options)?;
    if of.whole.json {
        let fields =
            entries.iter().map(|(partition, entry)| [partition.fields(), entry.fields_in(*order)].concat());
        return print_json(out, &Json::array(fields.map(Json::object)));
    }
    print_entries(out, &entries)?;
    if let Some((_, last)) = entries.last().filter(|_| limit.is_some_and(|limit| entries.len() >= limit)) {
        out.flush()?;
        terminal::complain(&format!("For the next page, add --after {}", last.cursor_in(*order)));
    }
    Ok(status::OK)
}

pub(super) fn print_entries(out: Out<'_>, entries: &[(Partition, ListEntry)]) -> std::io::Result<()> {
    let row = |(partition, entry): &(Partition, ListEntry)| {
        [
            entry.id.clone(),
            partition.chat_id().to_string(),
            partition.scope().to_string(),
            format!("{:.16}", entry.written_at.to_utc()).replace('T', " "),
            quantity::size(entry.size_bytes),
            terminal::excerpt(&entry.title.to_string_lossy(), 80),
        ]
    };
    let table =
        Table::new(["ID", "CHAT", "SCOPE", "UPDATED (UTC)", ">SIZE", "TITLE"], entries.iter().map(row));
    table.fit(&[4, 1, 2, 3], |title, _| title.to_owned()).print(out)
}

pub(super) fn partitions(args: &Partitions, out: Out<'_>) -> Exit {
    let lists = args.whole.place.open()?.select_whole(&args.names.select(None))?;
    let sums = lists.iter().map(|list| {
        (&list.partition, list.entries.len(), list.entries.iter().map(|entry| entry.size_bytes).sum::<u64>())
    });
    if args.whole.json {
        let objects = sums.map(|(partition, count, bytes)| {
            let sums = [("conversations", (count as i64).into()), ("size_bytes", (bytes as i64).into())];
            Json::object(partition.fields().into_iter().chain(sums))
        });
        return print_json(out, &Json::array(objects));
    }
    let rows = sums.map(|(partition, count, bytes)| {
        let note = if partition.is_named() { "" } else { "known by its directories until its owner asks" };
        [
            partition.chat_id().to_string(),
            partition.scope().to_string(),
            count.to_string(),
            quantity::size(bytes),
            note.to_owned(),
        ]
    });
    print_table(out, ["CHAT", "SCOPE", ">CONVERSATIONS", ">SIZE", ""], rows)?;
    Ok(status::OK)
}

pub(super) fn search(Search { of, text, limit }: &Search, out: Out<'_>) -> Exit {
    let hits = of.whole.place.open()?.search_all(&of.names.select(None), text, *limit)?;
    if of.whole.json {
        return print_json(out, &Describe::describe_all(&hits));
    }
    let rows = hits.into_iter().map(|(partition, hit)| {
        [
            hit.id,
            partition.scope().to_string(),
            hit.node.map_or("(title)".to_owned(), |node| node.to_string()),
            hit.snippet,
        ]
    });
    let (table, query) = (Table::new(["ID", "SCOPE", "NODE", "TEXT"], rows), Query::parse(text));
    table.fit(&[2, 1], |snippet, width| query.lead_with_match(snippet, width / 4)).print(out)?;
    Ok(status::OK)
}
