//! A conversation being read or edited: its rows, fetched as needed, under the edits made so far.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::stored::Stored;
use super::{Cache, Skeleton, Slot, head};
use crate::backend::Read;
use crate::fold::{Context, Plan};
use crate::model::{Edit, Ix, Nodes, Summary, Tree};
use crate::{AnyRecord, Content, Exchange, Header, NodeContent, Record, Result, Schema, Side};

/// How many senders of reports a conversation remembers.
const REPORTERS: usize = 16;

pub(crate) struct Draft<'t, C> {
    pub(super) stored: Stored<'t, C>,
    /// New content of stored nodes.
    pub(super) changed: BTreeMap<Ix, Content<C>>,
    /// The content of the nodes after the stored ones.
    pub(super) added: Vec<Content<C>>,
    /// The header and leaf as stored, from the first edit on.
    pub(super) before: Option<(Header, Option<Ix>)>,
    pub(super) reported: bool,
}

pub(crate) enum AnyDraft<'t> {
    V1(Draft<'t, Side>),
    V2(Draft<'t, Exchange>),
}

impl<'t> AnyDraft<'t> {
    /// The conversation in `slot`, if there is one. With no cache, every row is read afresh.
    pub(crate) fn open(tx: &'t dyn Read, cache: Option<&'t Cache>, slot: Slot) -> Result<Option<Self>> {
        head::get(tx, slot)?.map(|head| Self::load(tx, cache, slot, &head)).transpose()
    }

    /// The conversation that has this head.
    pub(crate) fn load(tx: &'t dyn Read, cache: Option<&'t Cache>, slot: Slot, head: &[u8]) -> Result<Self> {
        let skeleton = match cache {
            Some(cache) => cache.load(tx, slot, head)?,
            None => Arc::new(Skeleton::load(tx, slot, head)?),
        };
        Ok(match skeleton.schema {
            Schema::V1 => Self::V1(Draft::over(Stored::new(Some(tx), cache, slot, skeleton))),
            Schema::V2 => Self::V2(Draft::over(Stored::new(Some(tx), cache, slot, skeleton))),
        })
    }

    /// A draft that stores this record from nothing.
    pub(crate) fn new(cache: Option<&'t Cache>, slot: Slot, record: &AnyRecord) -> Self {
        match record {
            AnyRecord::V1(record) => Self::V1(Draft::new(cache, slot, record)),
            AnyRecord::V2(record) => Self::V2(Draft::new(cache, slot, record)),
        }
    }

    pub(crate) fn record(&self) -> Result<AnyRecord> {
        match self {
            Self::V1(draft) => draft.record().map(AnyRecord::V1),
            Self::V2(draft) => draft.record().map(AnyRecord::V2),
        }
    }

    pub(crate) fn encode(self) -> Result<super::Changes> {
        match self {
            Self::V1(draft) => draft.encode(),
            Self::V2(draft) => draft.encode(),
        }
    }
}

impl<'t, C: NodeContent> Draft<'t, C> {
    fn over(stored: Stored<'t, C>) -> Self {
        Self { stored, changed: BTreeMap::new(), added: Vec::new(), before: None, reported: false }
    }

    /// A draft that stores this record from nothing.
    pub(crate) fn new(cache: Option<&'t Cache>, slot: Slot, record: &Record<C>) -> Self {
        let skeleton = Skeleton::new(C::SCHEMA, record.header.clone(), record.tree().clone());
        let added = record.nodes().map(|node| node.content().clone()).collect();
        Self { added, ..Self::over(Stored::new(None, cache, slot, Arc::new(skeleton))) }
    }

    /// A draft that stores `record` from nothing, in place of this one, and remembers its titles.
    pub(crate) fn successor<D: NodeContent>(&self, record: &Record<D>) -> Draft<'t, D> {
        let mut next = Draft::new(self.stored.cache, self.slot(), record);
        next.skeleton_mut().past_titles.clone_from(&self.skeleton().past_titles);
        next.skeleton_mut().reporters.clone_from(&self.skeleton().reporters);
        next.before = Some((self.header().clone(), None));
        next
    }

    pub(crate) fn slot(&self) -> Slot {
        self.stored.slot
    }

    pub(crate) fn skeleton(&self) -> &Skeleton {
        &self.stored.skeleton
    }

    /// The whole conversation, with the edits.
    pub(crate) fn record(&self) -> Result<Record<C>> {
        let all: Vec<Ix> = self.tree().all().collect();
        self.prefetch(&all)?;
        let contents = all.into_iter().map(|ix| self.content(ix)).collect::<Result<_>>()?;
        Ok(Record::assemble(self.header().clone(), self.tree().clone(), contents))
    }

    /// Notes a report's number. False if its sender has got that far already.
    pub(crate) fn note_report(&mut self, sender: u64, number: u64) -> bool {
        if self.skeleton().reporters.iter().any(|&(known, last)| known == sender && last >= number) {
            return false;
        }
        let reporters = &mut self.skeleton_mut().reporters;
        reporters.retain(|&(known, _)| known != sender);
        reporters.insert(0, (sender, number));
        reporters.truncate(REPORTERS);
        self.reported = true;
        true
    }

    /// How many nodes have rows.
    pub(super) fn stored_len(&self) -> Ix {
        self.skeleton().notes.len() as Ix
    }

    /// A node's content, if it is not the stored one.
    #[inline]
    pub(super) fn edited(&self, ix: Ix) -> Option<&Content<C>> {
        match ix.checked_sub(self.stored_len()) {
            Some(added) => self.added.get(added as usize),
            None => self.changed.get(&ix),
        }
    }

    pub(super) fn skeleton_mut(&mut self) -> &mut Skeleton {
        if self.before.is_none() {
            self.before = Some((self.header().clone(), self.tree().leaf()));
            // Once out of the cache, the skeleton is usually ours alone and is changed without a copy.
            if let Some(cache) = self.stored.cache {
                cache.remove(self.slot());
            }
        }
        Arc::make_mut(&mut self.stored.skeleton)
    }
}

impl<C: NodeContent> Nodes<C> for Draft<'_, C> {
    fn header(&self) -> &Header {
        self.stored.header()
    }

    fn tree(&self) -> &Tree {
        self.stored.tree()
    }

    #[inline]
    fn summary(&self, ix: Ix) -> Summary {
        self.edited(ix).map_or_else(|| self.stored.summary(ix), Content::summary)
    }

    fn content(&self, ix: Ix) -> Result<Content<C>> {
        self.edited(ix).map_or_else(|| self.stored.content(ix), |content| Ok(content.clone()))
    }

    fn prefetch(&self, nodes: &[Ix]) -> Result<()> {
        self.stored
            .prefetch(&nodes.iter().copied().filter(|&ix| self.edited(ix).is_none()).collect::<Vec<_>>())
    }

    fn apply_turns(&self, nodes: &[Ix], context: &mut Context) -> Result<()> {
        for group in nodes.chunk_by(|&a, &b| self.edited(a).is_none() && self.edited(b).is_none()) {
            let first = group[0];
            if let Some(content) = self.edited(first) {
                context.apply_content(content);
            } else if self.stored.is_patch(first) {
                // A patch rests on the nodes above it as they are stored, whatever has been edited since.
                let above = Plan::new(&self.stored, Some(first));
                self.stored.apply_turns(&[above.nodes(), &group[1..]].concat(), context)?;
            } else {
                self.stored.apply_turns(group, context)?;
            }
        }
        Ok(())
    }
}

impl<C: NodeContent> Edit<C> for Draft<'_, C> {
    fn header_mut(&mut self) -> &mut Header {
        &mut self.skeleton_mut().header
    }

    fn tree_mut(&mut self) -> &mut Tree {
        &mut self.skeleton_mut().tree
    }

    fn set_content(&mut self, ix: Ix, content: Content<C>) {
        match ix.checked_sub(self.stored_len()).map(|added| self.added.get_mut(added as usize)) {
            Some(Some(old)) => *old = content,
            Some(None) => self.added.push(content),
            None if content.summary().digest == self.stored.summary(ix).digest => {
                _ = self.changed.remove(&ix)
            }
            None => _ = self.changed.insert(ix, content),
        }
    }
}
