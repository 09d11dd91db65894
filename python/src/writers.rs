//! Which [`Writer`] a caller's record belongs to, so that saving it is a three-way merge.
//!
//! A record is a plain dict or a model, and has no place for that. But copies of it, deep or shallow, share
//! its `id` string. So each read and each save *stamps* the record: it gives it an equal `id` that is a new
//! object. The address of that string then says which read or save a record descends from, and so what it held
//! then. A stamp is forgotten once no record has it.

use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use foldhash::HashMap;
use foldhash::fast::FixedState;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use turntree::{Partition, Writer};

use crate::{cpython, lock, models, names};

/// Beyond this the oldest stamps are forgotten, and their records are merged as those of unknown writers are.
const BUDGET_BYTES: usize = 128 << 20;
/// About what a writer keeps for each node, and a stamp besides.
const NODE_BYTES: usize = 160;
/// How many stores or partitions one record can be saved to by turns.
const MOST_PLACES: usize = 4;

/// It is locked only under the GIL, and never while Python code runs.
static STAMPS: LazyLock<Mutex<Stamps>> = LazyLock::new(Mutex::default);

/// A partition of a store. What a record held says nothing of any other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Place(u64);

impl Place {
    pub fn new(location: &str, partition: &Partition) -> Self {
        Self(FixedState::default().hash_one((location, partition)))
    }
}

/// That of a save is empty until the save runs.
type Slot = Arc<OnceLock<Writer>>;

#[derive(Default)]
struct Stamps {
    by_address: HashMap<usize, Stamp>,
    clock: u64,
    bytes: usize,
    bytes_after_sweep: usize,
}

struct Stamp {
    /// While this is held, no other object can have its address.
    id: Py<PyAny>,
    writers: Vec<(Place, Slot)>,
    used_at: u64,
    bytes: usize,
}

/// The writer of one save. It is settled when the save runs, which is after those that it descends from.
#[derive(Default)]
pub struct Descent {
    parent: Option<Slot>,
    own: Slot,
}

impl Descent {
    pub fn into_writer(self) -> Writer {
        let fork = || self.parent.as_ref().and_then(|parent| parent.get()).map(Writer::fork);
        self.own.get_or_init(|| fork().unwrap_or_default()).clone()
    }
}

/// Stamps a record that has just been read.
pub fn note_read(object: &Bound<'_, PyAny>, place: Place, writer: Writer, nodes: usize) -> PyResult<()> {
    let Some(stamp) = stamp(object)? else { return Ok(()) };
    let writers = vec![(place, Arc::new(writer.into()))];
    lock(&STAMPS).insert(stamp.new, writers, nodes);
    Ok(())
}

/// For a record that is about to be saved. It goes on from its stamp, and gets a new one, so copies that were
/// made earlier go their own ways.
pub fn of_record(record: &Bound<'_, PyAny>, place: Place, nodes: usize) -> PyResult<Descent> {
    let Some(Stamped { old, new }) = stamp(record)? else { return Ok(Descent::default()) };
    let (py, address) = (record.py(), old.as_ptr() as usize);
    let mut stamps = lock(&STAMPS);
    let mut writers = stamps.by_address.get(&address).map(|old| old.writers.clone()).unwrap_or_default();
    drop(old);
    // With no copies, the save can change the writer's base in place.
    if stamps.by_address.get(&address).is_some_and(|old| old.is_unused(py)) {
        stamps.remove(address);
    }
    let parent = writers.iter().position(|(own, _)| *own == place).map(|at| writers.remove(at).1);
    let own = Slot::default();
    writers.insert(0, (place, Arc::clone(&own)));
    writers.truncate(MOST_PLACES);
    stamps.insert(new, writers, nodes);
    Ok(Descent { parent, own })
}

/// For a caller that saves a fresh copy of its record each time. All that have one `id` object are one writer.
pub fn of_copies(record: &Bound<'_, PyAny>, place: Place, nodes: usize) -> PyResult<Descent> {
    let Some((_, id)) = fields_and_id(record)? else { return Ok(Descent::default()) };
    let mut stamps = lock(&STAMPS);
    let known = stamps.remove(id.as_ptr() as usize).into_iter().flat_map(|stamp| stamp.writers);
    let own = known.into_iter().find(|(own, _)| *own == place).map(|(_, slot)| slot).unwrap_or_default();
    stamps.insert(id, vec![(place, Arc::clone(&own))], nodes);
    Ok(Descent { parent: None, own })
}

/// A record's `id`, before and after.
struct Stamped<'py> {
    old: Bound<'py, PyAny>,
    new: Bound<'py, PyAny>,
}

fn stamp<'py>(record: &Bound<'py, PyAny>) -> PyResult<Option<Stamped<'py>>> {
    let (py, Some((fields, old))) = (record.py(), fields_and_id(record)?) else { return Ok(None) };
    // Any other way to make a string of one letter gives the one that all of Python shares.
    let new = names::empty(py).call_method1(names::join(py), ((&old, names::empty(py)),))?;
    if cpython::references(&new) > 1 {
        return Ok(None);
    }
    fields.set_item(names::id(py), &new).map(|()| Some(Stamped { old, new }))
}

fn fields_and_id<'py>(
    record: &Bound<'py, PyAny>,
) -> PyResult<Option<(Bound<'py, PyDict>, Bound<'py, PyAny>)>> {
    let fields = match record.cast::<PyDict>() {
        Ok(dict) => dict.clone(),
        Err(_) if models::is_model(record) => cpython::instance_dict(record)?,
        Err(_) => return Ok(None),
    };
    let id = fields.get_item(names::id(record.py()))?.filter(|id| id.is_exact_instance_of::<PyString>());
    Ok(id.map(|id| (fields, id)))
}

impl Stamp {
    fn is_unused(&self, py: Python<'_>) -> bool {
        cpython::references(self.id.bind(py)) == 1
    }
}

impl Stamps {
    fn insert(&mut self, id: Bound<'_, PyAny>, writers: Vec<(Place, Slot)>, nodes: usize) {
        if self.bytes > (2 * self.bytes_after_sweep).clamp(1 << 20, BUDGET_BYTES) {
            self.sweep(id.py());
        }
        let bytes = NODE_BYTES * (nodes + 2) * writers.len();
        (self.clock, self.bytes) = (self.clock + 1, self.bytes + bytes);
        let stamp = Stamp { id: id.unbind(), writers, used_at: self.clock, bytes };
        self.by_address.insert(stamp.id.as_ptr() as usize, stamp);
    }

    fn remove(&mut self, address: usize) -> Option<Stamp> {
        self.by_address.remove(&address).inspect(|stamp| self.bytes -= stamp.bytes)
    }

    /// Forgets the stamps that no record has, and then the oldest, to leave a quarter of the budget free.
    fn sweep(&mut self, py: Python<'_>) {
        self.by_address.retain(|_, stamp| !stamp.is_unused(py));
        self.bytes = self.by_address.values().map(|stamp| stamp.bytes).sum();
        let mut by_age: Vec<_> = self.by_address.iter().map(|(&at, stamp)| (stamp.used_at, at)).collect();
        by_age.sort_unstable_by(|a, b| b.cmp(a));
        while self.bytes > BUDGET_BYTES / 4 * 3
            && let Some((_, oldest)) = by_age.pop()
        {
            self.remove(oldest);
        }
        self.bytes_after_sweep = self.bytes;
    }
}
