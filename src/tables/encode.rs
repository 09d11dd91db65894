//! Turns a draft's edits into rows.
//!
//! New nodes get a small row of their own, so an append rewrites nothing that grows. Once enough small
//! rows have gathered at the end they are packed into one, which compresses far better. A changed node
//! rewrites only the run that holds it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use super::skeleton::{Entry, Note, Run, title_hash};
use super::{Changes, Draft, Skeleton, about, head};
use crate::backend::Table;
use crate::codec::rows::{BodyNote, Ref};
use crate::codec::{Address, Effort, Found, NodeText, RunBody, SharedValue, Template, patch, row};
use crate::fold::Plan;
use crate::json::scan;
use crate::model::{Ix, Nodes};
use crate::{Content, Error, Header, Json, Mode, NodeContent, Result, Schema, limits};

/// A run is cut at about this much text.
const RUN_BYTES: usize = 128 << 10;
/// A run with this much text is not packed with others.
const FULL_BYTES: usize = 96 << 10;
/// So many runs that are not full are packed together.
const LOOSE_RUNS: usize = 16;
/// A run with less text is expected to be packed later, and is compressed quickly.
const LOOSE_BYTES: usize = 16 << 10;
/// Content that compresses to this much or less stays in its row in `tree`.
const INLINE_BYTES: usize = 3 << 10;
const PAST_TITLES: usize = 256;

/// Runs to write again, or for new nodes none, and the nodes that they hold.
struct Rewrite {
    runs: Range<usize>,
    first: Ix,
    texts: Vec<NodeText>,
}

impl<C: NodeContent> Draft<'_, C> {
    /// The rows to write. There are none if the edits changed nothing.
    pub(crate) fn encode(mut self) -> Result<Changes> {
        let mut changes = Changes::new(self.slot());
        if !self.is_unchanged() {
            self.encode_into(&mut changes)?;
        }
        if let Some(cache) = self.stored.cache.filter(|_| self.before.is_some()) {
            cache.insert(self.slot(), Arc::clone(&self.stored.skeleton));
        }
        Ok(changes)
    }

    fn is_unchanged(&self) -> bool {
        let same =
            |(header, leaf): &(Header, Option<Ix>)| header == self.header() && *leaf == self.tree().leaf();
        self.skeleton().is_stored()
            && !self.reported
            && self.changed.is_empty()
            && self.added.is_empty()
            && !self.tree().is_touched()
            && self.before.as_ref().is_none_or(same)
    }

    fn encode_into(&mut self, changes: &mut Changes) -> Result<()> {
        self.skeleton_mut();
        self.unpatch_dependants()?;
        let (mut found, mut notes) = (Found::default(), BTreeMap::new());
        let rewrites = self.rewrites(&mut notes, &mut found)?;
        let created = self
            .changed
            .values()
            .chain(&self.added)
            .filter_map(|node| Some(node.as_exchange()?.created_at.micros()));
        let newest = created.max();
        let before = self.before.as_ref().map(|(header, _)| header.clone());

        let skeleton = self.skeleton_mut();
        let stored_len = skeleton.notes.len() as Ix;
        skeleton.newest = skeleton.newest.max(newest.unwrap_or(i64::MIN));
        notes.into_iter().for_each(|(ix, note)| skeleton.set_note(ix, note));
        let mut writer = Writer { skeleton, changes, found, replaced: Vec::new() };
        writer.about(before.as_ref())?;
        let touched = writer.skeleton.tree.take_touched().into_iter().filter(|&ix| ix < stored_len);
        let relinked: BTreeSet<usize> = touched.map(|ix| writer.skeleton.run_of(ix)).collect();
        for run in relinked {
            let rewrite = rewrites.get(rewrites.partition_point(|rewrite| rewrite.runs.end <= run));
            if !rewrite.is_some_and(|rewrite| rewrite.runs.contains(&run)) {
                writer.relink(run)?;
            }
        }
        // From the end, so that the positions of earlier runs hold.
        rewrites.into_iter().rev().try_for_each(|rewrite| writer.rewrite(rewrite))?;
        writer.finish()
    }

    /// Marks as changed each patch that copies from turns which the edits have changed.
    fn unpatch_dependants(&mut self) -> Result<()> {
        if self.skeleton().patches == 0 {
            return Ok(());
        }
        let tree = self.tree();
        let parents: Vec<Ix> =
            self.changed.keys().copied().filter(|&ix| !tree.children(ix).is_empty()).collect();
        self.stored.prefetch(&parents)?;
        let mut below = Vec::new();
        for ix in parents {
            let same_mode = self.summary(ix).marks.turns == self.stored.summary(ix).marks.turns;
            if !same_mode || self.content(ix)?.turns() != self.stored.content(ix)?.turns() {
                below.extend_from_slice(tree.children(ix));
            }
        }
        let (mut patches, mut seen) = (Vec::new(), BTreeSet::new());
        while let Some(ix) = below.pop() {
            if self.summary(ix).marks.turns != Some(Mode::Snapshot) {
                below.extend(tree.children(ix).iter().filter(|&&child| seen.insert(child)));
            } else if self.edited(ix).is_none() && self.stored.is_patch(ix) {
                patches.push(ix);
            }
        }
        self.stored.prefetch(&patches)?;
        for ix in patches {
            self.changed.insert(ix, self.stored.content(ix)?);
        }
        Ok(())
    }

    /// The runs to write, in order.
    fn rewrites(&self, notes: &mut BTreeMap<Ix, Note>, found: &mut Found) -> Result<Vec<Rewrite>> {
        let runs = &self.skeleton().runs;
        let mut packed = runs.len()..runs.len();
        if !self.added.is_empty() {
            let size = |run: &Run| run.body.text_bytes as usize;
            let loose = runs.iter().rev().take(LOOSE_RUNS).take_while(|run| size(run) < FULL_BYTES);
            let (count, bytes) = (loose.clone().count(), loose.map(size).sum::<usize>());
            if count == LOOSE_RUNS || bytes >= RUN_BYTES {
                packed.start -= count;
            }
        }
        let changed: BTreeSet<usize> = self.changed.keys().map(|&ix| self.skeleton().run_of(ix)).collect();
        let mut spans: Vec<Range<usize>> = changed.range(..packed.start).map(|&run| run..run + 1).collect();
        spans.extend((!packed.is_empty()).then_some(packed));
        self.stored.fetch_runs(spans.iter().flat_map(Range::clone))?;

        let stored =
            spans.into_iter().map(|span| (runs[span.start].nodes.start..runs[span.end - 1].nodes.end, span));
        let added = (!self.added.is_empty())
            .then(|| (self.stored_len()..self.tree().all().end, runs.len()..runs.len()));
        let mut rewrites = Vec::new();
        for (nodes, runs) in stored.chain(added) {
            let texts = nodes.clone().map(|ix| match self.edited(ix) {
                Some(content) => self.node_text(ix, content, notes, found),
                None => self.stored.node_text(ix),
            });
            rewrites.push(Rewrite { runs, first: nodes.start, texts: texts.collect::<Result<_>>()? });
        }
        Ok(rewrites)
    }

    fn node_text(
        &self,
        ix: Ix,
        content: &Content<C>,
        notes: &mut BTreeMap<Ix, Note>,
        found: &mut Found,
    ) -> Result<NodeText> {
        let summary = content.summary();
        limits::check("the size of a node in bytes", summary.json_bytes, limits::NODE_BYTES)?;
        limits::check("the length of a node's id in bytes", self.tree().id(ix).len(), limits::NAME_BYTES)?;
        if content.turns().is_some_and(|turns| !turns.is_array()) {
            return Err(Error::record(format!("node {:?}: turns", self.tree().id(ix)), "must be a list"));
        }
        let turns = content.turns().map_or("", Json::inside);
        let mut rest = String::with_capacity(summary.json_bytes.saturating_sub(turns.len()));
        content.write_json(&mut rest, content.turns().map(|_| "[]"));
        // Parts given on their own must still be readable once they are nested in a record.
        limits::check_nesting(&rest, 2)?;
        limits::check_nesting(turns, if C::SCHEMA == Schema::V1 { 4 } else { 6 })?;

        let is_snapshot = summary.marks.turns == Some(Mode::Snapshot) && turns.len() >= patch::SHORTEST;
        let patch = if is_snapshot { self.patch(ix, turns, notes, found)? } else { None };
        let (turns, chain) = patch.unwrap_or_else(|| (Template::of(turns, found), 0));
        notes.insert(ix, Note { summary, chain });
        Ok(NodeText { turns, rest: Template::of(&rest, found) })
    }

    /// A snapshot as a patch on its parent's turns, with the number of entries needed to rebuild those.
    fn patch(
        &self,
        ix: Ix,
        turns: &str,
        notes: &BTreeMap<Ix, Note>,
        found: &mut Found,
    ) -> Result<Option<(Template, u32)>> {
        let above = Plan::new(self, self.tree().parent(ix));
        let Some(&top) = above.nodes().first() else { return Ok(None) };
        let top = notes.get(&top).or(self.skeleton().notes.get(top as usize)).map_or(0, |note| note.chain);
        let chain = top.saturating_add(above.nodes().len() as u32);
        // Reading a short snapshot must not cost a long history, so now and then one is stored whole.
        if chain > 16 && scan::elements(turns).nth((chain as usize - 16) / 8).is_none() {
            return Ok(None);
        }
        Ok(patch::diff(above.run(self)?.inside(), turns, found).map(|template| (template, chain)))
    }
}

/// Adds rows to the changes, and keeps the skeleton in step with them.
struct Writer<'a> {
    skeleton: &'a mut Skeleton,
    changes: &'a mut Changes,
    found: Found,
    /// Discounted last, so that a value which only moves between rows is never released.
    replaced: Vec<Entry>,
}

impl Writer<'_> {
    fn about(&mut self, before: Option<&Header>) -> Result<()> {
        let skeleton = &mut *self.skeleton;
        let header = &skeleton.header;
        limits::check("the length of a conversation's id in bytes", header.id.len(), limits::NAME_BYTES)?;
        limits::check("the length of a title in bytes", header.title.escaped().len(), limits::NAME_BYTES)?;
        let old_title = before.filter(|old| old.title != header.title).map(|old| title_hash(&old.title));
        if let Some(old) = old_title.filter(|old| !skeleton.past_titles.contains(old)) {
            skeleton.past_titles.drain(..skeleton.past_titles.len().saturating_sub(PAST_TITLES - 1));
            skeleton.past_titles.push(old);
        } else if skeleton.is_stored() && before.is_some_and(|before| about::same(before, header)) {
            return Ok(());
        }
        if !header.client_info.is_object() || header.values.as_ref().is_some_and(|values| !values.is_object())
        {
            return Err(Error::record("client_info and values", "must be objects"));
        }
        let json = about::json(header);
        limits::check("the size of a record's own fields in bytes", json.as_str().len(), limits::NODE_BYTES)?;
        let template = Template::of(json.as_str(), &mut self.found);
        let refs = self.refs(Template::addresses(&template.holes))?;
        let row = about::encode(self.changes.slot, &template, &refs, &self.skeleton.past_titles)?;
        let entry = Entry::new(&row, refs, BodyNote::default());
        self.skeleton.count(&entry);
        self.replaced.push(self.skeleton.set_about(entry, &json));
        self.changes.put(Table::Tree, self.changes.slot.about(), row);
        Ok(())
    }

    /// Writes a run's row in `tree` again, because its nodes' links have changed.
    fn relink(&mut self, position: usize) -> Result<()> {
        let old = self.skeleton.runs[position].clone();
        self.skeleton.runs[position] =
            self.tree_row(old.nodes, old.entry.refs.clone(), old.body, old.inline)?;
        self.replaced.push(old.entry);
        Ok(())
    }

    fn rewrite(&mut self, Rewrite { runs, first, texts }: Rewrite) -> Result<()> {
        let slot = self.changes.slot;
        let sizes: Vec<usize> =
            (first..).zip(&texts).map(|(ix, text)| text.len() + self.skeleton.tree.id(ix).len()).collect();
        let (mut new, mut start, mut left) = (Vec::new(), 0, sizes.iter().sum::<usize>());
        while start < texts.len() {
            let (mut end, mut bytes) = (start, 0);
            while end < texts.len() && (bytes < RUN_BYTES || left - bytes < LOOSE_BYTES) {
                (bytes, end) = (bytes + sizes[end], end + 1);
            }
            let (nodes, texts) = (first + start as Ix..first + end as Ix, &texts[start..end]);
            let (key, refs) = (slot.run(nodes.start), self.refs(texts.iter().flat_map(NodeText::addresses))?);
            let effort = if bytes < LOOSE_BYTES { Effort::Quick } else { Effort::Tight };
            let mut row = RunBody::encode(texts, &refs, effort)?;
            let mut body = BodyNote { text_bytes: bytes as u32, ..BodyNote::default() };
            if row.len() > INLINE_BYTES {
                let row = row::seal(Table::Exchanges, &key, std::mem::take(&mut row));
                (body.row_bytes, body.fingerprint) = (row.len() as u32, row::fingerprint(&row));
                self.changes.put(Table::Exchanges, key, row);
            }
            self.skeleton.inline_bytes += row.len();
            new.push(self.tree_row(nodes, refs, body, row.into())?);
            (start, left) = (end, left - bytes);
        }
        // Deletions are made before puts, so a row that is written again needs none.
        let kept: Vec<(Ix, bool)> = new.iter().map(|run| (run.nodes.start, run.inline.is_empty())).collect();
        for old in self.skeleton.runs.splice(runs, new) {
            let first = old.nodes.start;
            if !kept.iter().any(|&(own, _)| own == first) {
                self.changes.delete(Table::Tree, slot.run(first));
            }
            if old.inline.is_empty() && !kept.contains(&(first, true)) {
                self.changes.delete(Table::Exchanges, slot.run(first));
            }
            self.skeleton.inline_bytes -= old.inline.len();
            self.replaced.push(old.entry);
        }
        Ok(())
    }

    fn tree_row(
        &mut self,
        nodes: Range<Ix>,
        refs: Vec<Ref>,
        body: BodyNote,
        inline: Box<[u8]>,
    ) -> Result<Run> {
        let row = self.skeleton.encode_run(self.changes.slot, nodes.clone(), &refs, body, &inline)?;
        let entry = Entry::new(&row, refs, body);
        self.skeleton.count(&entry);
        self.changes.put(Table::Tree, self.changes.slot.run(nodes.start), row);
        Ok(Run { nodes, body, entry, inline })
    }

    /// The refs of a row that uses these values. Those that are new to the conversation are acquired.
    fn refs(&mut self, addresses: impl Iterator<Item = Address>) -> Result<Vec<Ref>> {
        let addresses: BTreeSet<Address> = addresses.collect();
        let refs = addresses.into_iter().map(|address| {
            if let Some(&(_, bytes)) = self.skeleton.uses.get(&address) {
                return Ok(Ref { address, bytes });
            }
            let text = self
                .found
                .remove(&address)
                .ok_or_else(|| Error::corrupt("a row uses a value it does not list"))?;
            let row = SharedValue::encode(&self.changes.slot.partition.shared(address), &text)?;
            let bytes = row.len() as u32;
            self.changes.acquired.push((address, row));
            Ok(Ref { address, bytes })
        });
        refs.collect()
    }

    fn finish(self) -> Result<()> {
        let Self { skeleton, changes, replaced, .. } = self;
        replaced.iter().for_each(|entry| skeleton.discount(entry, &mut changes.released));
        skeleton.check_size()?;
        skeleton.head = head::encode(changes.slot, skeleton)?;
        changes.put(changes.slot.table, changes.slot.key(), skeleton.head.clone());
        Ok(())
    }
}
