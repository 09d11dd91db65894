//! Lists of conversations.

use std::cmp::Ordering;

use foldhash::HashSet;

use super::select::named_homes;
use crate::backend::{FORMAT, Read};
use crate::codec::rows::PartitionRow;
use crate::model::words;
use crate::store::Store;
use crate::tables::listing::{self, List};
use crate::tables::{PartitionKey, Slot, head, partitions, tombstones};
use crate::{Error, Json, ListEntry, Partition, Result, Selection};

words! {
    /// What a list is ordered by. The newest comes first, and on a tie the greater id.
    #[derive(Default)]
    Order, "order" {
        /// When each conversation began.
        #[default]
        Created = "created",
        /// When each was last written, in any way.
        Updated = "updated",
    }
}

/// Which part of a list to give, and in which order.
#[derive(Debug, Clone, Default)]
pub struct ListOptions {
    /// By default, that of creation.
    pub order: Order,
    /// An object. Only conversations whose metadata has all its members are listed; null stands for no such key.
    pub filter: Option<Json>,
    /// The [`cursor`](ListEntry::cursor_in) of the last entry of the page before.
    pub after: Option<String>,
    /// At most so many.
    pub limit: Option<usize>,
}

impl Order {
    fn time(self, entry: &ListEntry) -> i64 {
        if self == Self::Created { entry.created_at.micros() } else { entry.written_at.micros() }
    }

    pub(super) fn compare(self, a: &ListEntry, b: &ListEntry) -> Ordering {
        (self.time(b), &b.id).cmp(&(self.time(a), &a.id))
    }
}

impl ListEntry {
    /// Its place in the list by creation, for asking for the page that follows.
    pub fn cursor(&self) -> String {
        self.cursor_in(Order::Created)
    }

    /// Its place in the list of this order.
    pub fn cursor_in(&self, order: Order) -> String {
        format!("{}:{}", order.time(self), self.id)
    }
}

/// From this many matches on, it is quicker to look for a page of them among all the conversations.
const LONG_LIST: usize = 512;

/// Options that have been checked.
struct Page<'a> {
    options: &'a ListOptions,
    after: Option<(i64, &'a str)>,
}

impl<'a> Page<'a> {
    fn new(options: &'a ListOptions) -> Result<Self> {
        if options.filter.as_ref().is_some_and(|filter| !filter.is_object()) {
            return Err(Error::record("a list's filter", "must be an object"));
        }
        let parse = |cursor: &'a str| {
            let place = cursor.split_once(':').and_then(|(time, id)| Some((time.parse().ok()?, id)));
            place.ok_or_else(|| Error::operation(format!("{cursor:.80?} is not the cursor of a list entry")))
        };
        Ok(Self { options, after: options.after.as_deref().map(parse).transpose()? })
    }

    fn admits(&self, entry: &ListEntry) -> bool {
        let has = |(key, wanted): (crate::json::Escaped<'_>, Json)| {
            let own = entry.metadata.members().find(|(own, _)| own.raw() == key.raw());
            own.map_or(wanted.is_null(), |(_, own)| own.equivalent(&wanted))
        };
        self.after.is_none_or(|after| (self.options.order.time(entry), entry.id.as_str()) < after)
            && self.options.filter.iter().flat_map(Json::members).all(has)
    }

    /// Leaves the page, in order. A conversation's twins in other partitions stay on its page, even past the limit.
    fn cut<T>(&self, all: &mut Vec<T>, entry: impl Fn(&T) -> &ListEntry) {
        let order = self.options.order;
        all.retain(|own| self.admits(entry(own)));
        all.sort_by(|a, b| order.compare(entry(a), entry(b)));
        let kept = match self.options.limit.map(|limit| limit.checked_sub(1).map(|last| all.get(last))) {
            Some(Some(Some(last))) => {
                all.partition_point(|own| order.compare(entry(own), entry(last)).is_le())
            }
            Some(None) => 0,
            _ => all.len(),
        };
        all.truncate(kept);
    }

    /// The stored entries from which the page can be cut, read from the list that has the fewest others.
    fn read(&self, tx: &dyn Read, scope: PartitionKey) -> Result<Vec<(Slot, ListEntry)>> {
        let ListOptions { order, filter, limit, .. } = self.options;
        let member = filter
            .iter()
            .flat_map(Json::members)
            .find(|(_, value)| !value.is_null() && scope != listing::ALL_PARTITIONS);
        let by_order = if *order == Order::Created { List::CREATED } else { List::WRITTEN };
        let mut list = member.map_or(by_order, |(key, value)| List::having(key, &value));
        // The lists by metadata are in order of creation, so for any other order all of one is needed.
        let needs_all = list != by_order && *order != Order::Created;
        if needs_all && limit.is_some() && listing::has_at_least(tx, scope, list, LONG_LIST)? {
            list = by_order;
        }
        let is_in_order = list == by_order || *order == Order::Created;
        let wanted = limit.filter(|_| is_in_order).unwrap_or(usize::MAX);
        let mut from = self.after.filter(|_| is_in_order).map_or(i64::MAX, |(time, _)| time);
        let (mut found, mut count) = (Vec::new(), wanted.saturating_add(self.after.is_some().into()));
        while found.len() < wanted {
            let heads = listing::page(tx, scope, list, from, count)?;
            let next = heads
                .last()
                .filter(|_| heads.len() >= count)
                .and_then(|(_, last)| list.time(last).checked_sub(1));
            found.extend(
                heads
                    .into_iter()
                    .map(|(slot, head)| (slot, head.into()))
                    .filter(|(_, entry)| self.admits(entry)),
            );
            let Some(next) = next else { break };
            (from, count) = (next, count.saturating_mul(2).min(4096));
        }
        Ok(found)
    }

    /// Whether it needs less than the whole list, which an older format has no lists to give.
    fn is_partial(&self, tx: &dyn Read) -> bool {
        (self.options.limit.is_some() || self.options.filter.is_some()) && tx.format() == FORMAT
    }
}

/// Listing.
impl Store {
    /// A partition's conversations, newest `created_at` first, and on a tie the greater id first. It reads
    /// one small row for each, whatever their size.
    pub fn list(&self, partition: &Partition) -> Result<Vec<ListEntry>> {
        self.list_with(partition, &ListOptions::default())
    }

    /// A page of [`list`](Self::list): at most `limit` conversations, from the one that follows the
    /// [`cursor`](ListEntry::cursor) `after`. Saves and deletions between pages shift nothing.
    pub fn list_page(
        &self,
        partition: &Partition,
        after: Option<&str>,
        limit: Option<usize>,
    ) -> Result<Vec<ListEntry>> {
        self.list_with(
            partition,
            &ListOptions { after: after.map(str::to_owned), limit, ..ListOptions::default() },
        )
    }

    /// A page in either order, perhaps filtered by metadata. It costs what it gives, however long the list is.
    pub fn list_with(&self, partition: &Partition, options: &ListOptions) -> Result<Vec<ListEntry>> {
        let page = Page::new(options)?;
        let list = |tx: &dyn Read, home, count: u64| {
            let mut entries: Vec<ListEntry> = Vec::new();
            if page.is_partial(tx) {
                entries.extend(page.read(tx, home)?.into_iter().map(|(_, entry)| entry));
                let outside = self.legacy_entries(tx, partition, home, std::iter::empty())?;
                let keys: Vec<_> = outside.iter().map(|entry| Slot::new(home, &entry.id).key()).collect();
                let mut is_stored = vec![false; keys.len()];
                tx.get(crate::backend::Table::Conversations, &keys, &mut |at, _| {
                    is_stored[at] = true;
                    Ok(())
                })?;
                entries.extend(
                    outside
                        .into_iter()
                        .zip(is_stored)
                        .filter_map(|(entry, is_stored)| (!is_stored).then_some(entry)),
                );
            } else {
                entries.reserve(count.min(1 << 16) as usize);
                head::scan(tx, home, count, |head| entries.push(head.into()))?;
                entries.extend(self.legacy_entries(
                    tx,
                    partition,
                    home,
                    entries.iter().map(|entry| entry.id.as_str()),
                )?);
            }
            Ok(entries)
        };
        let mut entries = self.in_partition(
            partition,
            |tx, home| partitions::count(tx, home)?.map(|count| list(tx, home, count)).transpose(),
            |tx, home| list(tx, home, 0),
        )?;
        page.cut(&mut entries, |entry| entry);
        Ok(entries)
    }

    /// As `list_page`, over any number of partitions. A conversation's twins in other partitions stay on
    /// its page, even past the limit.
    pub fn list_all(
        &self,
        selection: &Selection,
        after: Option<&str>,
        limit: Option<usize>,
    ) -> Result<Vec<(Partition, ListEntry)>> {
        self.list_all_with(
            selection,
            &ListOptions { after: after.map(str::to_owned), limit, ..ListOptions::default() },
        )
    }

    /// As `list_with`, over any number of partitions.
    pub fn list_all_with(
        &self,
        selection: &Selection,
        options: &ListOptions,
    ) -> Result<Vec<(Partition, ListEntry)>> {
        let page = Page::new(options)?;
        let has_lists = self.0.legacy.is_none() && selection.id.is_none();
        let exact = selection.chat_id.clone().zip(selection.scope.clone()).map(Partition::from);
        if let Some(exact) = exact.as_ref().filter(|_| has_lists) {
            // This adopts what is waiting for it.
            self.list_with(exact, &ListOptions { limit: Some(0), ..ListOptions::default() })?;
        }
        let read = |tx: &dyn Read| {
            (has_lists && page.is_partial(tx))
                .then(|| page.read_all(tx, selection, exact.as_ref()))
                .transpose()
        };
        let mut all = match self.reading(read)? {
            Some(found) => found,
            None => {
                let lists = self.select_whole(selection)?.into_iter();
                lists
                    .flat_map(|list| {
                        list.entries.into_iter().map(move |entry| (list.partition.clone(), entry))
                    })
                    .collect()
            }
        };
        page.cut(&mut all, |(_, entry)| entry);
        Ok(all)
    }

    /// The conversations in the legacy directory that are neither among `stored` nor deleted.
    pub(in crate::store) fn legacy_entries<'a>(
        &self,
        tx: &dyn Read,
        partition: &Partition,
        home: PartitionKey,
        stored: impl Iterator<Item = &'a str>,
    ) -> Result<Vec<ListEntry>> {
        let Some(legacy) = &self.0.legacy else { return Ok(Vec::new()) };
        let stored: HashSet<&str> = stored.collect();
        let mut entries = legacy.list(partition, &|id| stored.contains(id))?;
        let slots: Vec<Slot> = entries.iter().map(|entry| Slot::new(home, &entry.id)).collect();
        let mut deleted = tombstones::exist(tx, &slots)?.into_iter();
        entries.retain(|_| deleted.next() == Some(false));
        Ok(entries)
    }
}

impl Page<'_> {
    /// As `read`, for a selection. Only all partitions by creation have a list of their own; any other page is
    /// cut from those of the partitions.
    fn read_all(
        &self,
        tx: &dyn Read,
        selection: &Selection,
        exact: Option<&Partition>,
    ) -> Result<Vec<(Partition, ListEntry)>> {
        let mut all = Vec::new();
        if *selection == Selection::default()
            && self.options.order == Order::Created
            && self.options.filter.is_none()
        {
            for (slot, entry) in self.read(tx, listing::ALL_PARTITIONS)? {
                let Some(PartitionRow::Home { name: Some(name), .. }) = partitions::get(tx, slot.partition)?
                else {
                    return Err(Error::corrupt("a partition has lost its name"));
                };
                all.push((name.partition(), entry));
            }
            return Ok(all);
        }
        let homes = match exact.map(|exact| (PartitionKey::of(exact), exact.clone())) {
            Some(own) if partitions::count(tx, own.0)?.is_some() => vec![own],
            _ => named_homes(tx)?,
        };
        for (home, partition) in homes.into_iter().filter(|(_, own)| selection.covers(own)) {
            all.extend(self.read(tx, home)?.into_iter().map(|(_, entry)| (partition.clone(), entry)));
            if self.options.limit.is_some_and(|limit| all.len() > limit.saturating_mul(2).max(1024)) {
                self.cut(&mut all, |(_, entry)| entry);
            }
        }
        Ok(all)
    }
}
