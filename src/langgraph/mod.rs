//! LangGraph's checkpoints as conversations, for the Python package. It is no part of the API.
//!
//! A thread is one conversation in a partition of its own, and each checkpoint is a node. Values come and go
//! as the tagged bytes of the caller's serialiser, and nothing here constructs what they name.
//!
//! | A node's entry | Holds |
//! |---|---|
//! | `c` | The checkpoint, its metadata, and the channels that are not lists |
//! | `l` and a channel | The items that the list has beyond those of the node above, or else all of them |
//! | `t` and a transcript | The same, for a transcript's entries |
//! | `w` and a number | One call's pending writes |
//!
//! Each is a list of bytes in which a message is one item, so the core stores it once in the thread.
#![allow(missing_docs, reason = "the fields are LangGraph's, under its names")]

mod display;
mod layout;
mod msgpack;
mod outline;
mod read;
mod remove;
mod transcript;
mod value;
mod write;

pub use msgpack::{Token, token};
pub use outline::Outline;
pub use read::{History, Listed, Saved};
pub use transcript::{Transcript, TranscriptEntry, TranscriptWrite};
pub use value::{Checkpoint, Item, List, MSGPACK, Tagged, Value, Write};

use crate::{Conversation, Edit, ListEntry, Partition, Result, Selection, Store};

/// The chat id of every thread's partition.
const CHAT: &str = "langgraph";

/// One thread's checkpoints, in all its namespaces.
pub struct Thread {
    pub partition: Partition,
    pub id: String,
}

impl Thread {
    pub fn new(id: &str) -> Self {
        Self { partition: Partition::new(CHAT, id), id: id.to_owned() }
    }

    /// Every thread's entry, the one that was last written first.
    pub fn all(store: &Store) -> Result<Vec<ListEntry>> {
        let selection = Selection { chat_id: Some(CHAT.into()), ..Selection::default() };
        let options = crate::ListOptions { order: crate::Order::Updated, ..Default::default() };
        Ok(store.list_all_with(&selection, &options)?.into_iter().map(|(_, entry)| entry).collect())
    }

    /// Copies the thread to one that does not exist yet.
    pub fn copy_to(&self, store: &Store, target: &Self) -> Result<()> {
        let Some(mut record) = store.get_as_stored(&self.partition, &self.id)? else { return Ok(()) };
        let header = record.header_mut();
        (header.id, header.title) = (target.id.clone(), (&target.id).into());
        store.expecting(0).replace(&target.partition, &record).map_err(|error| match error {
            crate::Error::Conflict { .. } => crate::Error::conflict(format!(
                "thread {:?} exists; delete it before copying to it",
                target.id
            )),
            error => error,
        })
    }

    fn read<T: Default>(&self, store: &Store, job: impl Fn(&Conversation<'_>) -> Result<T>) -> Result<T> {
        store.read(&self.partition, &self.id, job).map(Option::unwrap_or_default)
    }

    /// Commits `job`'s edits, and creates the thread first if need be.
    fn commit(&self, store: &Store, job: impl Fn(&mut Conversation<'_>) -> Result<()>) -> Result<()> {
        let edit = |chat: &mut Conversation<'_>| {
            chat.apply(&Edit::Create { title: (&self.id).into(), created_at: None })?;
            job(chat)
        };
        store.commit_with(&self.partition, &self.id, edit).map(drop)
    }
}

/// Checks that any bytes can be taken apart, put together again and displayed.
#[cfg(any(test, feature = "fuzzing"))]
pub fn check_msgpack(bytes: &[u8]) {
    assert_eq!(msgpack::pieces(bytes).concat(), bytes);
    let whole = Tagged { tag: MSGPACK.into(), bytes: bytes.into() };
    if let Value::List(list) = Value::new(whole.clone()) {
        assert_eq!(List::join(list.items.iter()), whole);
    }
    _ = Checkpoint::from_msgpack(None, bytes, whole);
    Outline::of(bytes)
        .iter()
        .flat_map(|own| &own.leaves)
        .for_each(|leaf| assert!(token(&mut &**leaf).is_some()));
    display::message(bytes).iter().for_each(|message| _ = message.text());
}
