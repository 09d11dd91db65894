//! The calls behind `turntree.openai_agents`.
//!
//! A session is one conversation in a partition of its own. Each batch of items is a node, whose messages are
//! also its turns, so they are stored once.

use pyo3::prelude::*;
use turntree::{
    Conversation, Edit, Error, Exchange, Json, Message, Mode, Partition, Result, StateEntry, Status,
    Timestamp,
};

use crate::answer::{Answer, Object};
use crate::encode;
use crate::errors::OrRaise;
use crate::order::{Access, Scope};
use crate::store::Store;

/// One session of one store.
#[pyclass(frozen, module = "turntree._turntree")]
pub struct AgentSession {
    store: Py<Store>,
    id: String,
}

#[pymethods]
impl AgentSession {
    #[new]
    fn new(store: Py<Store>, id: String) -> Self {
        Self { store, id }
    }

    /// Give the last `limit` items, or all.
    fn items<'py>(&self, py: Python<'py>, limit: Option<usize>) -> Object<'py> {
        self.call(py, Access::Read, move |store, partition, id| {
            let all = || store.turns(partition, id, None);
            match limit.map_or_else(all, |limit| store.last_turns(partition, id, None, limit)) {
                Err(Error::ConversationNotFound { .. }) => Ok(Json::array::<Json>([])),
                items => items,
            }
        })
    }

    /// Give its revision, which every write changes, or 0 if it is not stored.
    fn revision<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.call(py, Access::Read, |store, partition, id| {
            Ok(store.entry(partition, id)?.map_or(0, |entry| entry.revision))
        })
    }

    /// Add batches of items in one commit. With `only_if_new`, a session that exists is left alone.
    /// Gives whether they were added.
    fn add<'py>(
        &self,
        py: Python<'py>,
        batches: Vec<Vec<Bound<'py, PyAny>>>,
        only_if_new: bool,
    ) -> Object<'py> {
        let batches = batches.iter().map(|batch| messages(batch)).collect::<PyResult<Vec<_>>>()?;
        self.call(py, Access::Write, move |store, partition, id| {
            let add = |chat: &mut Conversation<'_>| {
                if only_if_new && chat.exists() {
                    return Ok(false);
                }
                chat.apply(&Edit::Create { title: id.into(), created_at: None })?;
                batches.iter().try_for_each(|items| add(chat, items)).map(|()| true)
            };
            Ok(store.commit_with(partition, id, add)?.0)
        })
    }

    /// Remove the last item and give it, or None.
    fn pop<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.call(py, Access::Write, |store, partition, id| {
            Ok(store.commit_with(partition, id, |chat| remove_last(chat, 1))?.0)
        })
    }

    /// Put `items` in place of the last `count`, or of all, in one commit. If the session is not at `revision`,
    /// it is left alone. Gives whether they were replaced.
    fn replace_last<'py>(
        &self,
        py: Python<'py>,
        count: Option<usize>,
        items: Vec<Bound<'py, PyAny>>,
        revision: Option<u64>,
    ) -> Object<'py> {
        let items = messages(&items)?;
        self.call(py, Access::Write, move |store, partition, id| {
            let replace = |chat: &mut Conversation<'_>| {
                if revision.is_some_and(|revision| !chat.exists() || chat.entry().revision != revision) {
                    return Ok(false);
                }
                chat.apply(&Edit::Create { title: id.into(), created_at: None })?;
                remove_last(chat, count.unwrap_or(usize::MAX))?;
                if !items.is_empty() {
                    add(chat, &items)?;
                }
                Ok(true)
            };
            Ok(store.commit_with(partition, id, replace)?.0)
        })
    }

    fn clear<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.call(py, Access::Write, |store, partition, id| store.delete(partition, id))
    }
}

impl AgentSession {
    fn call<'py, T: Answer>(
        &self,
        py: Python<'py>,
        access: fn(Scope) -> Access,
        work: impl FnOnce(&turntree::Store, &Partition, &str) -> Result<T> + Send + 'static,
    ) -> Object<'py> {
        let (partition, id) = (Partition::new("openai-agents", &self.id), self.id.clone());
        let access = access(Scope::conversation(&partition, &id));
        self.store.get().call(py, access, move |store| work(store, &partition, &id))
    }
}

fn messages(items: &[Bound<'_, PyAny>]) -> PyResult<Vec<Message>> {
    items.iter().map(|item| Message::new(encode::json(item, "an item")?).or_raise(item.py())).collect()
}

fn turns(items: &[Message]) -> Option<StateEntry> {
    Some(StateEntry::new("messages", Mode::Delta, Json::array(items)))
}

fn add(chat: &mut Conversation<'_>, items: &[Message]) -> Result<()> {
    let mut exchange = Exchange::new(Timestamp::now(), Status::Ok, None);
    exchange.messages = items.to_vec();
    exchange.set_entry(StateEntry::TURNS, turns(items));
    // Each commit has a revision of its own, and within one the number of nodes grows.
    let node = format!("{}.{}", chat.entry().revision, chat.nodes().len()).into();
    chat.apply(&Edit::Add { node, parent: None, exchange: exchange.into() })
}

/// Removes the last `count` items, or as many as there are, and gives the very last.
fn remove_last(chat: &mut Conversation<'_>, mut count: usize) -> Result<Option<Json>> {
    let (mut next, mut last, mut emptied) = (chat.leaf().cloned(), None, None);
    while let Some(node) = next.take().filter(|_| count > 0)
        && let Some(parent) = chat.parent(&node)?.cloned()
    {
        let mut messages = chat.outline(&node)?.messages;
        last = last.or_else(|| Some(messages.last()?.json().clone()));
        if messages.len() <= count {
            (count, next, emptied) = (count - messages.len(), Some(parent), Some(node));
        } else {
            messages.truncate(messages.len() - count);
            let (key, entry) = (StateEntry::TURNS.into(), turns(&messages));
            chat.apply(&Edit::SetState { node: node.clone(), key, entry })?;
            chat.apply(&Edit::SetMessages { node, messages })?;
        }
    }
    if let Some(node) = emptied {
        chat.apply(&Edit::DeleteBranch(node))?;
    }
    Ok(last)
}
