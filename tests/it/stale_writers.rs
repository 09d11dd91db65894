//! Several tabs with whole records, beside every incremental verb, against a model that knows who changed what.
//!
//! Every write says a word that no other does, so each word in the store can be traced to its write.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use turntree::{
    Error, Exchange, Json, Message, NewExchange, Outcome, Partition, Record, StateEntry, Status, Store,
    TitleSource,
};

use crate::model::Script;
use crate::properties::for_scripts;
use crate::support::*;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Reply,
    Turns,
    Values,
    Prompt,
}

const PARTS: [Part; 4] = [Part::Reply, Part::Turns, Part::Values, Part::Prompt];

impl Part {
    /// What a reader gets.
    fn seen(self, record: &Record, node: &str) -> String {
        let state = record.state(Some(node)).unwrap();
        match self {
            Self::Reply => {
                format!("{:?} {}", record.node(node).unwrap().messages, record.node(node).unwrap().status)
            }
            Self::Turns => state.turns.to_string(),
            Self::Values => state.values.to_string(),
            Self::Prompt => state.system_prompt.unwrap_or_default().to_string(),
        }
    }

    /// What the node itself holds.
    fn own(self, exchange: &Exchange) -> String {
        let key = match self {
            Self::Reply => {
                return format!("{:?} {} {:?}", exchange.messages, exchange.status, exchange.checkpoint);
            }
            Self::Turns => StateEntry::TURNS,
            Self::Values => StateEntry::VALUES,
            Self::Prompt => StateEntry::SYSTEM_PROMPT,
        };
        format!("{:?}", exchange.entry(key))
    }
}

/// What must be stored.
#[derive(Debug, Default, PartialEq)]
struct Truth {
    parts: BTreeMap<(String, Part), String>,
    title: String,
    metadata: String,
}

impl Truth {
    fn of(store: &Store, partition: &Partition) -> Self {
        let Some(record) = store.get(partition, "c").unwrap() else { return Self::default() };
        let parts = record.nodes().flat_map(|node| {
            PARTS.map(|part| ((node.id().to_string(), part), part.seen(&record, node.id())))
        });
        let metadata = store.entry(partition, "c").unwrap().unwrap().metadata.to_string();
        Self { parts: parts.collect(), title: record.header.title.to_string(), metadata }
    }
}

struct Tab {
    record: Record,
    /// The record when it was read or last saved.
    saved: Record,
    /// The parts that it has changed on purpose since.
    changed: BTreeSet<(String, Part)>,
    /// The ids that its nodes have in the store, where those are others.
    renamed: BTreeMap<String, String>,
    /// Something that it has was deleted.
    has_deleted: bool,
}

impl Tab {
    fn open(store: &Store, partition: &Partition) -> Self {
        let record = store.get(partition, "c").unwrap().unwrap();
        Self {
            saved: record.clone(),
            record,
            changed: BTreeSet::new(),
            renamed: BTreeMap::new(),
            has_deleted: false,
        }
    }

    fn stored_id(&self, node: &str) -> String {
        self.renamed.get(node).map_or(node, String::as_str).to_owned()
    }

    /// Whether it has changed a part of which the store has another version than the one it started from.
    fn clashes(&self, stored: &Record) -> bool {
        let title = |record: &Record| record.header.title.clone();
        let in_node = |node: turntree::NodeRef<'_>| {
            let (Ok(now), Ok(there)) = (self.record.node(node.id()), stored.node(&self.stored_id(node.id())))
            else {
                return false;
            };
            PARTS.iter().any(|part| part.own(&now) != part.own(&node) && part.own(&there) != part.own(&node))
        };
        self.saved.nodes().any(in_node)
            || (title(&self.record) != title(&self.saved) && title(stored) != title(&self.saved))
    }
}

struct World<'a> {
    stores: [Store; 2],
    partition: &'a Partition,
    truth: Truth,
    tabs: Vec<Tab>,
    words: usize,
    /// What was deleted or redacted, and must never return.
    gone: BTreeSet<String>,
    /// The nodes that have ever had each word.
    holders: BTreeMap<String, BTreeSet<String>>,
}

fn words_in(text: &str) -> BTreeSet<String> {
    text.split('<').skip(1).filter_map(|rest| Some(rest.split_once('>')?.0.to_owned())).collect()
}

impl World<'_> {
    fn word(&mut self, kind: &str) -> String {
        self.words += 1;
        format!("<{kind}{}>", self.words)
    }

    fn stored(&self) -> Record {
        self.stores[0].get(self.partition, "c").unwrap().unwrap()
    }

    fn stored_words(&self) -> BTreeSet<String> {
        words_in(self.stored().to_json().as_str())
    }

    /// Makes one change, in a tab's record or with a verb. Gives the parts that it is meant to change.
    fn change(&mut self, tab: Option<usize>, script: &mut Script<'_>) -> Vec<(String, Part)> {
        let (store, p) = (self.stores[script.pick(2)].clone(), self.partition);
        let seen = tab.map_or_else(|| self.stored(), |tab| self.tabs[tab].record.clone());
        let at = seen.nodes().rev().nth(script.pick(seen.nodes().len().min(4))).unwrap();
        let (node, word, other) = (at.id().clone(), self.word("said"), self.word("state"));
        let mut record = tab.map(|tab| &mut self.tabs[tab].record);
        macro_rules! either {
            ($method:ident($($argument:expr),*) $(or ($($by_reference:expr),*))?) => {
                match &mut record {
                    Some(record) => record.$method($($argument),*).unwrap(),
                    None => either!(@store $method $(($($by_reference),*))? ($($argument),*)),
                }
            };
            (@store $method:ident ($($argument:expr),*) $($unused:tt)?) => { store.$method(p, "c", $($argument),*).unwrap() };
        }
        let part = match script.pick(10) {
            0..=2 => {
                // Numbered ids, so that the writers choose the same ones.
                let id = (seen.header.next_node_seq..)
                    .map(|number| format!("n_{number:04}"))
                    .find(|id| seen.node(id).is_err());
                let (id, parent, messages) =
                    (id.map(Into::into), Some(node), vec![Message::assistant(&word)]);
                let new = either!(append(&NewExchange {
                    id: id.clone(),
                    parent: parent.clone(),
                    messages: messages.clone(),
                    ..exchange(&other)
                }));
                return PARTS.map(|part| (new.to_string(), part)).into();
            }
            3 if !at.messages.is_empty() => {
                either!(replace_message(&node, Message::assistant(&word)) or (&node, &Message::assistant(&word)));
                Part::Reply
            }
            3 | 4 if at.parent().is_some() => {
                either!(add_message(&node, Message::assistant(&word)) or (&node, &Message::assistant(&word)));
                either!(finish(&node, Status::Ok, None));
                record.iter_mut().for_each(|record| record.settle(&node).unwrap());
                Part::Reply
            }
            5 => {
                either!(capture_turns(&node, &turns(&[&other]), None));
                Part::Turns
            }
            6 => {
                either!(capture_values(&node, &json(json!({"value": other}))));
                Part::Values
            }
            7 => {
                either!(capture_system_prompt(&node, &other.as_str().into()));
                Part::Prompt
            }
            8 => {
                match record {
                    Some(record) => {
                        (record.header.title, record.header.title_source) =
                            (word.into(), Some(TitleSource::User))
                    }
                    None => store.rename(p, "c", word).unwrap(),
                }
                return Vec::new();
            }
            _ => {
                match record {
                    Some(record) => record.set_active_leaf(&node).unwrap(),
                    None => store.update(p, "c", &json(json!({"tag": word}))).unwrap(),
                }
                return Vec::new();
            }
        };
        vec![(node.to_string(), part)]
    }

    fn verb(&mut self, script: &mut Script<'_>) {
        let (before, changed) = (self.stored_words(), self.change(None, script));
        let mut now = Truth::of(&self.stores[1], self.partition);
        self.truth.parts.extend(changed.into_iter().filter_map(|key| now.parts.remove_entry(&key)));
        (self.truth.title, self.truth.metadata) = (now.title, now.metadata);
        // Overwritten state may return in the context of a node that a tab made under it.
        self.gone
            .extend(before.difference(&self.stored_words()).filter(|word| word.starts_with("said")).cloned());
    }

    fn delete(&mut self, script: &mut Script<'_>) {
        let (before, stored, store) = (self.stored_words(), self.stored(), &self.stores[0]);
        match stored.nodes().nth(script.pick(stored.nodes().len())).unwrap() {
            root if root.parent().is_none() => {
                assert!(store.delete(self.partition, "c").unwrap());
                start(store, self.partition);
            }
            node => store.delete_branch(self.partition, "c", node.id()).unwrap(),
        }
        let (left, now) = (self.stored(), Truth::of(store, self.partition));
        let is_same_life = stored.header.created_at == left.header.created_at;
        // What a node that is left once had may return in the context of one that a tab made under it.
        let is_gone = |word: &&String| {
            word.starts_with("said")
                || !is_same_life
                || self.holders[*word].iter().all(|id| left.node(id).is_err())
        };
        let gone: Vec<_> = before.difference(&self.stored_words()).filter(is_gone).cloned().collect();
        self.gone.extend(gone);
        if is_same_life {
            self.truth.parts.retain(|key, _| now.parts.contains_key(key));
        } else {
            self.truth = now;
        }
        self.tabs.iter_mut().for_each(|tab| tab.has_deleted = true);
    }

    fn save(&mut self, at: usize) {
        let (clashes, before) = (self.tabs[at].clashes(&self.stored()), self.stored_words());
        let (store, tab) = (&self.stores[at % 2], &mut self.tabs[at]);
        let saved = match store.put(self.partition, &tab.record.clone().into()) {
            Err(Error::Conflict { .. }) if clashes || tab.has_deleted => {
                return *tab = Tab::open(store, self.partition);
            }
            saved => saved.unwrap(),
        };
        let once = store.get(self.partition, "c").unwrap();
        let again = store.put(self.partition, &tab.record.clone().into()).unwrap();
        assert_eq!(
            store.get(self.partition, "c").unwrap().map(|own| own.to_json()),
            once.map(|own| own.to_json())
        );
        assert!(matches!(again.outcome, Outcome::StillDeleted | Outcome::Unchanged));
        tab.renamed.extend(saved.renamed.iter().map(|(own, stored)| (own.to_string(), stored.to_string())));
        let now = Truth::of(store, self.partition);
        let changed = std::mem::take(&mut tab.changed);
        if clashes || tab.has_deleted {
            // Each node that it added is there. Every node that it did not change is as it was.
            let text = store.get(self.partition, "c").unwrap().unwrap().to_json();
            for node in tab.record.nodes().filter(|node| tab.saved.node(node.id()).is_err()) {
                assert!(
                    text.as_str().contains(node.input.as_ref().unwrap().json().as_str()),
                    "{node:?} is lost"
                );
            }
            for ((node, part), old) in &self.truth.parts {
                let is_own = changed.iter().any(|(own, changed)| {
                    changed == part
                        && (tab.stored_id(own) == *node
                            || own == node
                            || node.starts_with(&format!("{own}_")))
                });
                assert!(
                    is_own
                        || now.parts[&(node.clone(), *part)] == *old
                        || *part == Part::Prompt && old.is_empty(),
                    "{part:?} of {node} has changed from {old} to {}",
                    now.parts[&(node.clone(), *part)]
                );
            }
            // Where both changed a node, the tab's version is a branch.
            for (node, part) in changed.iter().filter(|_| !tab.has_deleted) {
                assert_eq!(
                    now.parts[&(tab.stored_id(node), *part)],
                    part.seen(&tab.record, node),
                    "{part:?} of {node}"
                );
            }
            assert_eq!(now.metadata, self.truth.metadata);
            self.truth = now;
        } else {
            self.truth.parts.extend(
                changed
                    .iter()
                    .map(|(node, part)| ((tab.stored_id(node), *part), part.seen(&tab.record, node))),
            );
            if tab.record.header.title != tab.saved.header.title {
                self.truth.title = tab.record.header.title.to_string();
            }
        }
        tab.saved = tab.record.clone();
        self.gone
            .extend(before.difference(&self.stored_words()).filter(|word| word.starts_with("said")).cloned());
    }
}

/// A conversation whose root has every kind of state, so that no node inherits "none".
fn start(store: &Store, partition: &Partition) {
    store.create(partition, "c", "Tides").unwrap();
    store
        .capture_turns(partition, "c", "n_0000", &Json::array([] as [Json; 0]), Some(&"chatlas".into()))
        .unwrap();
    store.capture_system_prompt(partition, "c", "n_0000", &"".into()).unwrap();
    store.append(partition, "c", &exchange("first")).unwrap();
}

#[test]
fn no_write_is_undone_and_nothing_deleted_returns() {
    for_scripts(60, 240, |site, partition, mut script| {
        let stores = [site.open(), site.open()];
        start(&stores[0], partition);
        let (truth, tabs) =
            (Truth::of(&stores[0], partition), (0..3).map(|_| Tab::open(&stores[0], partition)).collect());
        let mut world = World {
            stores,
            partition,
            truth,
            tabs,
            words: 0,
            gone: BTreeSet::new(),
            holders: BTreeMap::new(),
        };
        while !script.0.is_empty() {
            let at = script.pick(3);
            match script.pick(32) {
                0 => world.delete(&mut script),
                1..=4 => world.tabs[at] = Tab::open(&world.stores[0], partition),
                5..=11 => world.verb(&mut script),
                12..=22 => {
                    let changed = world.change(Some(at), &mut script);
                    world.tabs[at].changed.extend(changed);
                }
                _ => world.save(at),
            }
            assert_eq!(Truth::of(&world.stores[at % 2], partition), world.truth);
            assert_eq!(world.stored_words().intersection(&world.gone).next(), None);
            for node in world.stored().nodes() {
                for word in words_in(node.to_node().to_json().as_str()) {
                    world.holders.entry(word).or_default().insert(node.id().to_string());
                }
            }
        }
    });
}
