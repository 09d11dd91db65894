//! Which earlier writes a call could observe, and so has to wait for.

use foldhash::HashMap;
use turntree::Partition;

/// The part of a store that a call concerns.
#[derive(Clone)]
pub enum Scope {
    Store,
    Partition(Partition),
    Conversation(Partition, String),
}

/// What a call does, and where.
pub enum Access {
    Read(Scope),
    /// Later calls in its scope wait for it. It goes ahead even if its caller leaves.
    Write(Scope),
    /// Long work on the whole store. Nothing waits for it, and it stops if its caller leaves.
    Upkeep,
}

impl Scope {
    pub fn conversation(partition: &Partition, id: &str) -> Self {
        Self::Conversation(partition.clone(), id.to_owned())
    }

    /// None stands for all.
    fn parts(&self) -> (Option<Partition>, Option<String>) {
        match self.clone() {
            Self::Store => (None, None),
            Self::Partition(partition) => (Some(partition), None),
            Self::Conversation(partition, id) => (Some(partition), Some(id)),
        }
    }
}

/// A call's number. An earlier call has a lower one.
pub type Ticket = u64;

/// The writes that have begun and not ended, each with the `T`s that wait for it.
pub struct Writes<T> {
    issued: Ticket,
    waiting: HashMap<Ticket, Vec<T>>,
    /// The last write in each scope. It waits for those before it, so it stands for them all.
    last: HashMap<Option<Partition>, HashMap<Option<String>, Ticket>>,
}

impl<T> Default for Writes<T> {
    fn default() -> Self {
        Self { issued: 0, waiting: HashMap::default(), last: HashMap::default() }
    }
}

impl<T> Writes<T> {
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Gives a call its ticket, and those of the writes that come before it.
    pub fn begin(&mut self, access: &Access) -> (Ticket, Vec<Ticket>) {
        self.issued += 1;
        let (partition, id) = match access {
            Access::Read(scope) | Access::Write(scope) => scope.parts(),
            Access::Upkeep => Scope::Store.parts(),
        };
        let partitions = overlapping(&self.last, &partition);
        let after = partitions.flat_map(|ids| overlapping(ids, &id)).copied().collect();
        if let Access::Write(_) = access {
            self.last.entry(partition).or_default().insert(id, self.issued);
            self.waiting.insert(self.issued, Vec::new());
        }
        (self.issued, after)
    }

    /// Drops tickets until it meets one of an unfinished write, and gives that write's waiting list.
    pub fn first_unfinished(&mut self, tickets: &mut Vec<Ticket>) -> Option<&mut Vec<T>> {
        while tickets.pop_if(|ticket| !self.waiting.contains_key(ticket)).is_some() {}
        self.waiting.get_mut(tickets.last()?)
    }

    /// Returns what was waiting for the write.
    pub fn end(&mut self, scope: &Scope, ticket: Ticket) -> Vec<T> {
        let (partition, id) = scope.parts();
        if let Some(ids) = self.last.get_mut(&partition).filter(|ids| ids.get(&id) == Some(&ticket)) {
            ids.remove(&id);
            if ids.is_empty() {
                self.last.remove(&partition);
            }
        }
        self.waiting.remove(&ticket).unwrap_or_default()
    }
}

/// The values under `key` and under None, or with no key all of them.
fn overlapping<'a, K: Eq + std::hash::Hash, V>(
    map: &'a HashMap<Option<K>, V>,
    key: &Option<K>,
) -> Box<dyn Iterator<Item = &'a V> + 'a> {
    match key {
        Some(_) => Box::new(map.get(key).into_iter().chain(map.get(&None))),
        None => Box::new(map.values()),
    }
}
