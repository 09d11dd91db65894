//! Tells apart the copies of records that a tab works on.
//!
//! R copies a list whenever it is changed, so a record has no address of its own. But the vector in its `id`
//! field is made once, by `get` or by whoever began the conversation, and every later version shares it.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use savvy::{Sexp, savvy};
use turntree::{Partition, Store, Writer};

use crate::record::Known;
use crate::value::Value;

/// A tab has one conversation open, and reads another only to rename or delete it.
const KEPT: usize = 16;

/// The copies that were last read or saved, the latest first.
#[savvy]
#[derive(Default)]
pub struct Copies(RefCell<VecDeque<Copy>>);

pub struct Copy {
    store: Rc<Store>,
    partition: Partition,
    id: Value,
    pub known: Known,
    pub writer: Writer,
}

impl Copy {
    pub fn new(store: &Rc<Store>, partition: &Partition, id: Sexp) -> Self {
        Self {
            store: Rc::clone(store),
            partition: partition.clone(),
            id: Value::new(id),
            known: Known::default(),
            writer: Writer::default(),
        }
    }
}

impl Copies {
    /// Takes out the copy that has this very `id`, or begins one.
    pub fn take(&self, store: &Rc<Store>, partition: &Partition, id: Sexp) -> Copy {
        let mut copies = self.0.borrow_mut();
        let is_it = |copy: &Copy| {
            copy.id.sexp().0 == id.0 && Rc::ptr_eq(&copy.store, store) && copy.partition == *partition
        };
        let found = copies.iter().position(is_it).and_then(|at| copies.remove(at));
        found.unwrap_or_else(|| Copy::new(store, partition, id))
    }

    pub fn keep(&self, copy: Copy) {
        let mut copies = self.0.borrow_mut();
        copies.truncate(KEPT - 1);
        copies.push_front(copy);
    }
}
