//! One conversation, as a read or a commit sees it.

use xxhash_rust::xxh3::xxh3_64;

use super::commit::Edit;
use super::target::{Commit, Target};
use crate::chat::{Counter, edit, plain, query};
use crate::codec::rows::Tombstone;
use crate::fold::Fold;
use crate::model::{Editable, Ix, Nodes, Progress, Shape, Shown, StateKey, Wanted, byte_items, hash_all};
use crate::shinychat::stored::{self, Conversion};
use crate::shinychat::{deleted, upgrade};
use crate::store::not_found;
use crate::tables::Draft;
use crate::{
    Error, Exchange, Header, ListEntry, NodeId, RecordV1, Result, Schema, StateEntry, Status, Text,
    TitleSource,
};

/// One conversation within a read or a commit. Content is read only when it is asked for.
pub struct Conversation<'t> {
    pub(in crate::store) draft: Draft<'t>,
    exists: bool,
    conversion: Option<Conversion>,
    removed: Option<Tombstone>,
}

impl<'t> Target<'t> {
    pub(super) fn conversation(&self) -> Result<Conversation<'t>> {
        Ok(match self.open()? {
            Some(draft) => Conversation::over(draft),
            None => Conversation { exists: false, ..Conversation::over(self.blank("")?) },
        })
    }

    /// A conversation that begins now, and has no nodes yet.
    pub(super) fn blank(&self, title: impl Into<Text>) -> Result<Draft<'t>> {
        Ok(Draft::new(self.source, self.slot, Header::new(self.id, title).to_stored(Schema::V2)?.0))
    }

    pub(super) fn finish(
        &self,
        Conversation { draft, exists, conversion, removed }: Conversation<'t>,
    ) -> Result<Commit> {
        if !exists {
            return Ok(Commit::default());
        }
        // An original would still have what was deleted.
        let original = match removed {
            Some(_) => Some(self.keep(None)?).filter(|changes| !changes.is_empty()),
            None => self.keep_if_lossy(conversion.as_ref())?,
        };
        Ok(Commit { original, ..self.commit_deleting(draft, removed)? })
    }
}

impl<'t> Conversation<'t> {
    pub(super) fn over(draft: Draft<'t>) -> Self {
        Self { draft, exists: true, conversion: None, removed: None }
    }

    /// False only in a commit, until [`Edit::Create`].
    pub fn exists(&self) -> bool {
        self.exists
    }

    /// What a list says of it. In a commit, the revision and the sizes are those from before the edits.
    pub fn entry(&self) -> ListEntry {
        self.draft.head().clone().into()
    }

    /// The id of every node, in order of creation.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = &NodeId> + ExactSizeIterator {
        self.draft.tree().all().map(|ix| self.draft.tree().id(ix))
    }

    /// Whether it has this node.
    pub fn has(&self, node: &str) -> bool {
        self.draft.tree().find(node).is_some()
    }

    /// The end of the active branch.
    pub fn leaf(&self) -> Option<&NodeId> {
        self.draft.tree().leaf().map(|ix| self.draft.tree().id(ix))
    }

    /// None for the root.
    pub fn parent(&self, node: &str) -> Result<Option<&NodeId>> {
        Ok(self.draft.tree().parent(self.ix(node)?).map(|ix| self.draft.tree().id(ix)))
    }

    /// How a node's response stands.
    pub fn status(&self, node: &str) -> Result<Status> {
        Ok(self.draft.summary(self.ix(node)?).progress.status)
    }

    /// A node's exchange, without its state.
    pub fn outline(&self, node: &str) -> Result<Exchange> {
        self.draft.outline(self.ix(node)?)
    }

    /// The key and the kind of each of a node's own entries, in order.
    pub fn keys(&self, node: &str) -> Result<impl Iterator<Item = (&Text, &Text)>> {
        Ok(self
            .draft
            .summary(self.ix(node)?)
            .entries
            .iter()
            .map(|entry| (&entry.label.name, &entry.label.kind)))
    }

    /// Says that all of these nodes is about to be read, so that a database is asked for it once.
    pub fn prefetch<'a>(&self, nodes: impl IntoIterator<Item = &'a str>) -> Result<()> {
        self.draft
            .prefetch(&nodes.into_iter().map(|node| self.ix(node)).collect::<Result<Vec<_>>>()?, Wanted::All)
    }

    /// A node's own entry under `key`.
    pub fn own(&self, node: &str, key: &Text) -> Result<Option<StateEntry>> {
        self.draft.entry(self.ix(node)?, StateKey::of(key))
    }

    /// The state under `key` that is in effect at the node `at`, by default the active leaf, as one snapshot.
    pub fn fold(&self, at: Option<&str>, key: &Text) -> Result<Option<StateEntry>> {
        self.plan(at, key)?.snapshot(&self.draft)
    }

    /// As `fold`, for bytes, which are not spelled in base64 on the way. It fails on JSON.
    pub fn fold_bytes(&self, at: Option<&str>, key: &Text) -> Result<Option<TaggedBytes>> {
        let fold = self.plan(at, key)?;
        let Some(label) = fold.label else { return Ok(None) };
        if !matches!(label.shape, Shape::Bytes | Shape::ByteList) {
            return Err(Error::operation(format!("the state under {key:?} is JSON, not bytes")));
        }
        Ok(Some(TaggedBytes {
            tag: label.kind.clone(),
            is_list: label.shape.is_list(),
            payload: fold.payload(&self.draft)?,
        }))
    }

    fn plan(&self, at: Option<&str>, key: &Text) -> Result<Fold<'_>> {
        Fold::new(&self.draft, self.draft.tree().resolve(at)?, StateKey::of(key)).checked(&self.draft)
    }

    fn ix(&self, node: &str) -> Result<Ix> {
        self.draft.tree().require(node)
    }

    /// The draft as it is stored, for an edit that a v1 conversation can take.
    fn as_stored(&mut self) -> Result<&mut Draft<'t>> {
        if self.exists { Ok(&mut self.draft) } else { Err(not_found(&self.draft.info().id)) }
    }

    /// The draft as v2, which converts one that is v1.
    pub(super) fn as_v2(&mut self) -> Result<&mut Draft<'t>> {
        if Schema::stored(self.as_stored()?.info()) == Schema::V1 {
            let blank = self.draft.successor();
            (self.draft, self.conversion) = stored::upgraded(std::mem::replace(&mut self.draft, blank))?;
        }
        Ok(&mut self.draft)
    }

    /// Runs `edit` on a node of the draft as v2.
    pub(super) fn at_node<T>(
        &mut self,
        node: &str,
        edit: impl FnOnce(&mut Draft<'t>, Ix) -> Result<T>,
    ) -> Result<T> {
        let draft = self.as_v2()?;
        edit(draft, draft.tree().require(node)?)
    }

    /// Makes one edit. If it fails, so must the commit.
    pub fn apply(&mut self, edit: &Edit) -> Result<()> {
        match edit {
            Edit::Create { .. } if self.exists => Ok(()),
            Edit::Create { title, created_at } => {
                let info = self.draft.info_mut();
                info.title = title.clone();
                if let Some(time) = created_at {
                    (info.created_at, info.updated_at) = (time.clone(), time.clone());
                }
                self.exists = true;
                edit::plant(&mut self.draft).map(drop)
            }
            Edit::Rename(title) => {
                let info = self.as_stored()?.info_mut();
                Ok((info.title, info[Counter::TitleSource]) =
                    (title.clone(), TitleSource::number(Some(TitleSource::User))))
            }
            Edit::Update(changes) if changes.is_object() => {
                self.as_stored()?.info_mut().update_metadata(changes);
                Ok(())
            }
            Edit::Update(_) => Err(Error::record("metadata", "must be an object")),
            Edit::Add { node, parent, exchange } => {
                let draft = self.as_v2()?;
                let parent = parent.as_deref().map(|parent| draft.tree().require(parent)).transpose()?;
                edit::add(draft, Some(node.clone()), parent, exchange).map(drop)
            }
            Edit::Move { node, parent } => self.at_node(node, |draft, ix| reparent(draft, ix, parent)),
            Edit::DeleteBranch(node) => self.delete_branch(node),
            Edit::DeleteNodes(nodes) => {
                let draft = self.as_v2()?;
                let doomed = nodes.iter().map(|node| draft.tree().require(node)).collect::<Result<_>>()?;
                self.delete(doomed)
            }
            Edit::SetStatus { node, status, error } => self.at_node(node, |draft, ix| {
                error.iter().try_for_each(|error| {
                    if error.is_object() { Ok(()) } else { Err(Error::record("error", "must be an object")) }
                })?;
                draft.set_error(ix, error.clone())?;
                draft.set_progress(
                    ix,
                    Progress { status: *status, checkpoint: None, ..draft.summary(ix).progress },
                )
            }),
            Edit::AddMessage { node, message } => self.at_node(node, |draft, ix| {
                let messages = plain::fitted(draft, ix, std::slice::from_ref(message))?;
                plain::push_messages(draft, ix, &messages)
            }),
            Edit::SetMessages { node, messages } => self.at_node(node, |draft, ix| {
                let messages = plain::fitted(draft, ix, messages)?;
                plain::set_messages(draft, ix, &messages)
            }),
            Edit::SetState { node, key, entry } => {
                self.at_node(node, |draft, ix| draft.set_entry(ix, key, entry.as_ref()))
            }
            Edit::Select(node) => self.select(|draft| draft.tree().require(node)).map(drop),
        }
    }

    /// Makes active the node that `choose` finds in the conversation as v2. Returns its id.
    pub(super) fn select(&mut self, choose: impl FnOnce(&Draft<'_>) -> Result<Ix>) -> Result<NodeId> {
        let draft = self.as_stored()?;
        if Schema::stored(draft.info()) == Schema::V2 {
            let ix = choose(draft)?;
            edit::set_active_leaf(draft, ix);
            return Ok(draft.tree().id(ix).clone());
        }
        let mut upgraded = draft.successor();
        stored::fill(&mut upgraded, &stored::record_as::<crate::V1Node>(draft)?.upgrade().record)?;
        let leaf = upgraded.tree().id(choose(&upgraded)?).clone();
        // Only the root is missing from v1, whose `updated_at` moves with new nodes alone.
        match draft.tree().find(&leaf) {
            Some(ix) => draft.tree_mut().activate(ix),
            None => draft.tree_mut().set_leaf(None),
        }
        Ok(leaf)
    }

    fn delete_branch(&mut self, node: &str) -> Result<()> {
        let draft = self.as_stored()?;
        let mut top = draft.tree().require(node)?;
        // In v1 a question is a node of its own, which goes with its last reply.
        if let Some(question) =
            draft.tree().parent(top).filter(|_| Schema::stored(draft.info()) == Schema::V1)
        {
            let record: RecordV1 = stored::record_as(draft)?;
            if draft.tree().children(question).len() == 1 && upgrade::is_answer(&record, top) {
                top = question;
            }
        }
        let doomed = draft.tree().descend(&[top]);
        // The call that added an exchange may have brought any number of its messages.
        let mut fingerprints = Vec::new();
        draft.prefetch(&doomed, Wanted::All)?;
        for &ix in &doomed {
            let mut shown = Shown::default();
            for message in draft.shown(ix)? {
                shown = shown.then(&message);
                fingerprints.push(exchange_hash(draft, draft.tree().id(ix), shown));
            }
        }
        self.delete(doomed)?;
        self.removed.get_or_insert_default().absorb(Tombstone { fingerprints, ..Tombstone::default() });
        Ok(())
    }

    fn delete(&mut self, doomed: Vec<Ix>) -> Result<()> {
        let (mut kept, draft) = (vec![true; self.draft.tree().len()], &mut self.draft);
        doomed.iter().for_each(|&ix| kept[ix as usize] = false);
        if Schema::stored(draft.info()) == Schema::V2
            && draft.tree().roots().iter().any(|&root| !kept[root as usize])
        {
            return Err(Error::operation("the root cannot be deleted; delete the conversation instead"));
        }
        let Some(tombstone) = deleted::nodes(draft, &doomed)? else { return Ok(()) };
        self.removed.get_or_insert_default().absorb(tombstone);
        let loses_leaf = draft.tree().leaf().is_some_and(|leaf| !kept[leaf as usize]);
        draft.retain(&kept)?;
        if let Some(from) =
            draft.tree().leaf().or(draft.tree().roots().last().copied()).filter(|_| loses_leaf)
        {
            let leaf = query::subtree_leaf(draft, from);
            draft.tree_mut().activate(leaf);
        }
        Ok(())
    }
}

/// What a tombstone knows the repeat of an `append` by.
pub(super) fn exchange_hash(draft: &Draft<'_>, node: &str, shown: Shown) -> [u8; 4] {
    let created = draft.info().created_at.micros() as u64;
    (hash_all([created, xxh3_64(node.as_bytes()), shown.digest]) as u32).to_le_bytes()
}

fn reparent(draft: &mut Draft<'_>, ix: Ix, parent: &str) -> Result<()> {
    let parent = draft.tree().require(parent)?;
    if draft.tree().parent(ix) == Some(parent) {
        return Ok(());
    }
    let is_below =
        !draft.tree().children(ix).is_empty() && draft.tree().ancestry(parent).any(|above| above == ix);
    if is_below || parent == ix {
        return Err(Error::operation(format!("node {:?} cannot be moved below itself", draft.tree().id(ix))));
    }
    draft.tree_mut().reparent(ix, Some(parent));
    Ok(())
}

/// State of bytes: one value, or a list of them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TaggedBytes {
    /// Says how to read them.
    pub tag: Text,
    /// Whether it is a list.
    pub is_list: bool,
    payload: Vec<u8>,
}

impl TaggedBytes {
    /// The items of the list, or the one value.
    pub fn items(&self) -> impl Iterator<Item = &[u8]> {
        let (list, whole) =
            if self.is_list { (&self.payload[..], None) } else { (&[][..], Some(&self.payload[..])) };
        byte_items(list).map(|item| &list[item]).chain(whole)
    }
}
