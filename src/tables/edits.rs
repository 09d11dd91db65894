//! Edits to a draft. Each stores the bytes that are new, and points the node at them.

use super::Draft;
use super::placing::{Likeness, Value};
use super::skeleton::StoredNode;
use super::spans::{self, Spans};
use crate::codec::Stream;
use crate::fold::Fold;
use crate::model::{
    Editable, EntrySummary, Fingerprint, Ix, Label, Nodes, Part, Progress, Shape, Shown, StateKey, Summary,
    Tree, Wanted,
};
use crate::{Exchange, Json, Message, Mode, Result, StateEntry, Status, Text, Timestamp, limits};

/// How deep an input lies in a conversation's JSON. The other messages are in a list.
const INPUT_DEPTH: usize = 3;

/// Messages as they are stored, each followed by a comma.
fn joined<'a>(messages: impl IntoIterator<Item = &'a Message>) -> Vec<u8> {
    messages
        .into_iter()
        .flat_map(|message| [message.json().as_str(), ","])
        .collect::<Vec<_>>()
        .concat()
        .into_bytes()
}

fn check_depth(messages: &[Message]) -> Result<()> {
    messages.iter().try_for_each(|message| limits::check_nesting(message.json().as_str(), INPUT_DEPTH + 1))
}

impl Draft<'_> {
    /// Gives a draft with no nodes those of another conversation.
    pub(crate) fn fill(&mut self, from: &impl Nodes) -> Result<()> {
        from.prefetch(&from.tree().all().collect::<Vec<_>>(), Wanted::All)?;
        self.fill_with(from.tree().clone(), |draft, ix| draft.set_exchange(ix, &*from.exchange(ix)?))
    }

    /// Gives a draft with no nodes this tree. `set` is called for each node, after its parent.
    pub(crate) fn fill_with(
        &mut self,
        tree: Tree,
        mut set: impl FnMut(&mut Self, Ix) -> Result<()>,
    ) -> Result<()> {
        let is_in_order = tree.all().all(|ix| tree.parent(ix).is_none_or(|parent| parent < ix));
        let order = if is_in_order { tree.all().collect() } else { tree.depth_first() };
        self.skeleton_mut().tree = tree;
        order.into_iter().try_for_each(|ix| set(self, ix))
    }

    /// Gives each new node of the tree a content that is still to be set.
    pub(crate) fn add_blank_nodes(&mut self) {
        let new = self.skeleton.nodes.len() as Ix..self.tree().all().end;
        if !new.is_empty() {
            let (summary, skeleton) =
                (Summary::of(&Exchange::new(Timestamp::epoch(), Status::Pending, None)), self.skeleton_mut());
            skeleton.head.sizes.json += (new.len() * summary.json_bytes()) as u64;
            let (shown, details, entries) = Default::default();
            skeleton.nodes.resize(new.end as usize, StoredNode { summary, shown, details, entries });
            self.edits.changed.nodes.extend(new);
        }
    }

    /// Removes the nodes that are not kept. One whose parent goes takes the parent's place, and keeps its folds.
    pub(crate) fn retain(&mut self, kept: &[bool]) -> Result<()> {
        for ix in self.tree().top_down().into_iter().filter(|&ix| !kept[ix as usize]) {
            let labels: Vec<_> = self.summary(ix).entries.iter().map(|entry| entry.label.clone()).collect();
            for child in self.tree().children(ix).to_vec() {
                labels.iter().for_each(|label| self.inherit(child, ix, label));
            }
        }
        let (tree, mut is_kept) = (self.tree().keeping(kept)?, kept.iter());
        let skeleton = self.skeleton_mut();
        let removed: Vec<_> = skeleton.nodes.extract_if(.., |_| is_kept.next() == Some(&false)).collect();
        skeleton.head.sizes.json = skeleton
            .nodes
            .iter()
            .map(|node| node.summary.json_bytes())
            .chain([skeleton.details.0.bytes])
            .sum::<usize>() as u64;
        skeleton.tree = tree;
        self.edits.dropped.extend(removed.iter().flat_map(StoredNode::spans).cloned());
        self.edits.rewrites_tree = true;
        self.finish_inherited()
    }

    /// Joins a parent's entry to its child's, so that the child's fold no longer needs the parent.
    fn inherit(&mut self, child: Ix, parent: Ix, label: &Label) {
        let own = self.summary(child).entry(label.key).map(|own| own.label.clone());
        if own.as_ref().is_some_and(|own| own.stands_alone() || !own.joins(label)) {
            return;
        }
        let spans = self.entry_spans(&[parent, child], label.key);
        // The digest is worked out at the end, for the nodes that are left.
        let payload = Fingerprint { digest: 0, bytes: spans.bytes() };
        let shape = own.map_or(label.shape, |own| own.shape.max(label.shape));
        let label = Label::new(
            label.name.clone(),
            label.kind.clone(),
            label.version,
            label.mode,
            shape,
            label.extra.clone(),
        );
        self.put_entry(child, label.key, Some((label, payload, spans)));
    }

    /// Sets what the layer above keeps about the whole conversation.
    pub(crate) fn set_conversation_details(&mut self, details: Option<&Json>) -> Result<()> {
        let (old, new) = (self.skeleton.details.clone(), Fingerprint::of_json(details));
        if old.0 != new {
            limits::check("the size of a record's own fields in bytes", new.bytes, limits::NODE_BYTES)?;
            let spans = self.place(
                Value::json(details.map_or("", Json::as_str).as_bytes()),
                &old.1,
                Likeness::Earlier,
            )?;
            self.edits.dropped.extend(spans::without(old.1.to_vec(), spans.iter()));
            let skeleton = self.skeleton_mut();
            skeleton.head.sizes.json =
                (skeleton.head.sizes.json + new.bytes as u64).saturating_sub(old.0.bytes as u64);
            (skeleton.details, self.edits.changed.details) = ((new, spans), true);
        }
        Ok(())
    }

    /// Changes one part of a node, and does the bookkeeping.
    fn change(&mut self, ix: Ix, part: Part, change: impl FnOnce(&mut StoredNode)) {
        let is_new = ix >= self.edits.before.as_ref().unwrap_or(self.head()).nodes;
        let skeleton = self.skeleton_mut();
        let node = &mut skeleton.nodes[ix as usize];
        let (bytes, version, status) =
            (node.summary.json_bytes(), node.summary.version_of(part), node.summary.progress.status);
        let old_spans: Vec<_> = node.spans().cloned().collect();
        change(node);
        node.summary.seal();
        skeleton.head.sizes.json =
            (skeleton.head.sizes.json + node.summary.json_bytes() as u64).saturating_sub(bytes as u64);
        let dropped = spans::without(old_spans, node.spans());
        // A copy that is still pending is known to be older, so the many versions of a stream need no record.
        let is_streaming = status == Status::Pending && !matches!(part, Part::Entry(_));
        if !is_new && !is_streaming {
            let id = self.tree().id(ix).clone();
            self.note_overwritten(&id, part, version);
        }
        self.edits.dropped.extend(dropped);
        self.edits.changed.nodes.push(ix);
    }

    fn check_size(&self, ix: Ix) -> Result<()> {
        limits::check("the size of a node in bytes", self.summary(ix).json_bytes(), limits::NODE_BYTES)
    }

    fn put_entry(&mut self, ix: Ix, key: StateKey, entry: Option<(Label, Fingerprint, Spans)>) {
        let entry = entry.map(|(label, payload, spans)| {
            (EntrySummary { label: self.skeleton_mut().intern(label), payload }, spans)
        });
        let old = self.summary(ix).entry(key).map(|old| &old.label.extra);
        self.edits.rewrites_tree |= old
            .is_some_and(|old| old.is_some() && entry.as_ref().map(|(new, _)| &new.label.extra) != Some(old));
        self.change(ix, Part::Entry(key), |node| match (node.summary.position(key), entry) {
            (Some(at), Some((summary, spans))) => {
                (node.summary.entries[at], node.entries[at]) = (summary, spans)
            }
            (Some(at), None) => _ = (node.summary.entries.remove(at), node.entries.remove(at)),
            (None, Some((summary, spans))) => {
                node.summary.entries.push(summary);
                node.entries.push(spans);
            }
            (None, None) => {}
        });
    }

    /// The spans of one of the node's lists that has exactly these bytes, as plain messages and their turns do.
    fn twin(&self, ix: Ix, bytes: &[u8]) -> Result<Option<Spans>> {
        let node = self.node(ix);
        let lists = node
            .summary
            .entries
            .iter()
            .zip(&node.entries)
            .filter(|(entry, _)| entry.label.shape == Shape::Objects);
        for spans in
            lists.map(|(_, spans)| spans).chain([&node.shown]).filter(|spans| spans.bytes() == bytes.len())
        {
            if self.read_all(spans)? == bytes {
                return Ok(Some(spans.clone()));
            }
        }
        Ok(None)
    }

    fn set_shown(&mut self, ix: Ix, input: Option<&Message>, messages: &[Message]) -> Result<()> {
        let (shown, old) = (Shown::of(input.into_iter().chain(messages)), self.node(ix));
        if (shown, input.is_some()) == (old.summary.shown, old.summary.has_input) {
            return Ok(());
        }
        input.iter().try_for_each(|input| limits::check_nesting(input.json().as_str(), INPUT_DEPTH))?;
        check_depth(messages)?;
        let (bytes, old) = (joined(input.into_iter().chain(messages)), old.shown.clone());
        let spans = match self.twin(ix, &bytes)? {
            Some(spans) => spans,
            None => self.place(Value::json(&bytes).after(&old), &old, Likeness::Own)?,
        };
        self.change(ix, Part::Shown, |node| {
            (node.summary.shown, node.summary.shown_bytes, node.summary.has_input) =
                (shown, bytes.len(), input.is_some());
            node.shown = spans;
        });
        self.check_size(ix)
    }

    /// Sets all of a node but its messages and state.
    fn set_outcome(&mut self, ix: Ix, exchange: &Exchange) -> Result<()> {
        let (details, created, progress) =
            (exchange.details(), exchange.created_at.micros(), exchange.progress());
        let (fingerprint, old) = (Fingerprint::of_json(details.as_ref()), self.node(ix));
        if (old.summary.details, old.summary.created, old.summary.progress)
            == (fingerprint, created, progress)
        {
            return Ok(());
        }
        let (text, mut spans) = (details.as_ref().map_or("", Json::as_str), old.details.clone());
        if old.summary.details != fingerprint {
            limits::check_nesting(text, 1)?;
            spans = self.place(Value::json(text.as_bytes()), &spans, Likeness::Earlier)?;
        }
        self.change(ix, Part::Outcome, |node| {
            (node.summary.details, node.summary.created, node.summary.progress) =
                (fingerprint, created, progress);
            node.details = spans;
        });
        self.check_size(ix)
    }

    /// Works out the digests that `retain` left open.
    fn finish_inherited(&mut self) -> Result<()> {
        for ix in self.tree().all() {
            for at in 0..self.summary(ix).entries.len() {
                if matches!(self.summary(ix).entries[at].payload, Fingerprint { digest: 0, bytes: 1.. }) {
                    let payload = Fingerprint::of(&self.read_all(&self.node(ix).entries[at])?);
                    let summary = &mut self.skeleton_mut().nodes[ix as usize].summary;
                    summary.entries[at].payload = payload;
                    summary.seal();
                    self.check_size(ix)?;
                }
            }
        }
        Ok(())
    }
}

impl Editable for Draft<'_> {
    fn tree_mut(&mut self) -> &mut Tree {
        &mut self.skeleton_mut().tree
    }

    fn set_exchange(&mut self, ix: Ix, exchange: &Exchange) -> Result<()> {
        self.add_blank_nodes();
        limits::check("the length of a node's id in bytes", self.tree().id(ix).len(), limits::NAME_BYTES)?;
        // Entries keep their order, so one that is out of it goes and is set again.
        let mut keys = exchange.state.iter().map(|(key, _)| StateKey::of(key));
        let own: Vec<StateKey> = self.summary(ix).entries.iter().map(|entry| entry.label.key).collect();
        let mut next = keys.next();
        for key in own {
            if next == Some(key) { next = keys.next() } else { self.put_entry(ix, key, None) }
        }
        exchange.state.iter().try_for_each(|(key, entry)| self.set_entry(ix, key, Some(entry)))?;
        self.set_shown(ix, exchange.input.as_ref(), &exchange.messages)?;
        self.set_outcome(ix, exchange)
    }

    fn set_progress(&mut self, ix: Ix, progress: Progress) -> Result<()> {
        if self.summary(ix).progress != progress {
            self.change(ix, Part::Outcome, |node| node.summary.progress = progress);
        }
        Ok(())
    }

    fn set_error(&mut self, ix: Ix, error: Option<Json>) -> Result<()> {
        if error.is_none() && self.summary(ix).details.bytes == 0 {
            return Ok(());
        }
        self.set_outcome(ix, &Exchange { error, ..self.outcome(ix)? })
    }

    fn push_message(&mut self, ix: Ix, message: &Message) -> Result<()> {
        check_depth(std::slice::from_ref(message))?;
        let bytes = joined([message]);
        let spans =
            self.place(Value::json(&bytes).after(&self.node(ix).shown), &Spans::default(), Likeness::Own)?;
        self.change(ix, Part::Shown, |node| {
            node.summary.shown = node.summary.shown.then(message);
            node.summary.shown_bytes += bytes.len();
            node.shown.extend(spans.iter().cloned());
        });
        self.check_size(ix)
    }

    fn set_messages(&mut self, ix: Ix, messages: &[Message]) -> Result<()> {
        let input = self.summary(ix).has_input.then(|| self.shown(ix)).transpose()?;
        self.set_shown(ix, input.as_ref().and_then(|shown| shown.first()), messages)
    }

    fn set_entry(&mut self, ix: Ix, name: &Text, entry: Option<&StateEntry>) -> Result<()> {
        let key = StateKey::of(name);
        let Some(entry) = entry else {
            if self.summary(ix).entry(key).is_some() {
                self.put_entry(ix, key, None);
            }
            return Ok(());
        };
        let (shape, bytes) = entry.payload();
        let (label, payload) = (Label::of(name, entry, shape), Fingerprint::of(&bytes));
        if self
            .summary(ix)
            .entry(key)
            .is_some_and(|old| (old.label.digest, old.payload) == (label.digest, payload))
        {
            return Ok(());
        }
        limits::check("the size of a node in bytes", payload.bytes, limits::NODE_BYTES)?;
        limits::check("the length of a state key in bytes", name.escaped().len(), limits::NAME_BYTES)?;
        limits::check_nesting(entry.data.as_str(), (self.source.rules.entry_depth)(self.info()))?;

        // A snapshot is most like what was in effect here before, and a delta like the one that it replaces.
        let (earlier, likeness) = match label.mode == Mode::Delta && shape.is_list() {
            true => (vec![ix], Likeness::Own),
            false => (Fold::new(self, Some(ix), key).nodes, Likeness::Earlier),
        };
        let old = self.entry_spans(&earlier, key);
        let is_repeat = matches!(earlier[..], [only] if self.summary(only).entry(key).is_some_and(|own| own.payload == payload && own.label.shape == shape));
        let stream = match shape {
            Shape::ByteList => Stream::ByteLists,
            _ if shape.is_list() => Stream::Lists,
            _ => Stream::Other,
        };
        let spans = match (is_repeat, shape) {
            (true, _) => Some(old.clone()),
            (false, Shape::Objects) => self.twin(ix, &bytes)?,
            _ => None,
        };
        let value = Value {
            bytes: &bytes,
            stream,
            key: Some(key),
            is_json: !matches!(shape, Shape::Bytes | Shape::ByteList),
            is_list: shape.is_json_list(),
        };
        let spans = spans.map_or_else(|| self.place(value, &old, likeness), Ok)?;
        self.put_entry(ix, key, Some((label, payload, spans)));
        self.check_size(ix)
    }
}
