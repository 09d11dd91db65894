//! Reads the content of a stored conversation's nodes, a batch of rows at a time.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Cache, Skeleton, Slot, shared};
use crate::backend::{Key, Read, Table};
use crate::codec::{Found, Hole, NodeText, RunBody, Section, Template, row};
use crate::fold::{Context, Plan};
use crate::model::{Ix, Nodes, Summary, Tree};
use crate::{Content, Error, Header, Json, Mode, NodeContent, Result};

const LARGEST_CACHED: usize = 4 << 20;

/// The conversation as its rows have it. Each row is fetched at most once.
pub(super) struct Stored<'t, C> {
    tx: Option<&'t dyn Read>,
    pub(super) cache: Option<&'t Cache>,
    pub(super) slot: Slot,
    pub(super) skeleton: Arc<Skeleton>,
    /// By position in the skeleton's runs.
    bodies: RefCell<HashMap<usize, Rc<Body>>>,
    values: RefCell<Found>,
    contents: RefCell<HashMap<Ix, Content<C>>>,
}

/// A row of `exchanges` with its turns decompressed, which every read of it needs.
pub(super) struct Unpacked {
    row: RunBody,
    turns: String,
}

struct Body {
    unpacked: Arc<Unpacked>,
    /// The second frame, once either a node's content or its template has been asked for.
    rest: OnceCell<String>,
}

impl Body {
    fn new(unpacked: Arc<Unpacked>) -> Rc<Self> {
        Rc::new(Self { unpacked, rest: OnceCell::new() })
    }

    fn piece(&self, section: Section, node: usize) -> Result<(&str, &[(usize, Hole)])> {
        let Unpacked { row, turns } = &*self.unpacked;
        let text = match (section, self.rest.get()) {
            (Section::Turns, _) => turns,
            (Section::Rest, Some(rest)) => rest,
            (Section::Rest, None) => row.rest(turns).map(|rest| self.rest.get_or_init(|| rest))?,
        };
        row.piece(section, text, node)
    }
}

/// The row of a node's run, and the node's position in it.
type Located = (Rc<Body>, usize);

impl<'t, C: NodeContent> Stored<'t, C> {
    /// A conversation with no rows needs no transaction.
    pub(super) fn new(
        tx: Option<&'t dyn Read>,
        cache: Option<&'t Cache>,
        slot: Slot,
        skeleton: Arc<Skeleton>,
    ) -> Self {
        Self {
            tx,
            cache,
            slot,
            skeleton,
            bodies: RefCell::default(),
            values: RefCell::default(),
            contents: RefCell::default(),
        }
    }

    pub(super) fn is_patch(&self, ix: Ix) -> bool {
        self.skeleton.notes.get(ix as usize).is_some_and(|note| note.chain > 0)
    }

    /// Fetches the rows of these runs.
    pub(super) fn fetch_runs(&self, runs: impl Iterator<Item = usize>) -> Result<()> {
        let mut bodies = self.bodies.borrow_mut();
        let mut wanted: Vec<usize> = runs.filter(|run| !bodies.contains_key(run)).collect();
        let Some(tx) = self.tx.filter(|_| !wanted.is_empty()) else { return Ok(()) };
        wanted.sort_unstable();
        wanted.dedup();
        let runs = &self.skeleton.runs;
        let name = |run: usize| (self.slot, runs[run].entry.fingerprint);
        if let Some(cache) = self.cache {
            wanted.retain(|&run| {
                cache.rows.get(&name(run)).map(|known| bodies.insert(run, Body::new(known))).is_none()
            });
        }
        let mut unpack = |position: usize, bytes: &[u8]| {
            let run = &runs[position];
            let row = RunBody::decode(bytes, run.nodes.len(), &run.entry.refs)?;
            let unpacked = Arc::new(Unpacked { turns: row.turns()?, row });
            let weight = 256 + bytes.len() + unpacked.turns.len() + 64 * run.nodes.len();
            if let Some(cache) = self.cache.filter(|_| weight <= LARGEST_CACHED) {
                cache.rows.insert(name(position), weight, Arc::clone(&unpacked));
            }
            bodies.insert(position, Body::new(unpacked));
            Ok(())
        };
        wanted
            .extract_if(.., |run| !runs[*run].inline.is_empty())
            .try_for_each(|run| unpack(run, &runs[run].inline))?;
        if wanted.is_empty() {
            return Ok(());
        }
        let keys: Vec<Key> = wanted.iter().map(|&run| self.slot.run(runs[run].nodes.start)).collect();
        tx.get(Table::Exchanges, &keys, &mut |at, bytes| {
            let row = row::unseal(Table::Exchanges, &keys[at], bytes)?;
            if row::fingerprint(bytes) != runs[wanted[at]].body.fingerprint {
                return Err(row::damaged(Table::Exchanges, "is not the one that the tree describes"));
            }
            unpack(wanted[at], row)
        })
    }

    /// Fetches the rows of these nodes, and the shared values in these sections of them.
    fn fetch(&self, nodes: &[Ix], sections: &[Section]) -> Result<Vec<Located>> {
        let runs = &self.skeleton.runs;
        let mut last = 0;
        let mut run_of = |ix: &Ix| {
            if !runs.get(last).is_some_and(|run| run.nodes.contains(ix)) {
                last = self.skeleton.run_of(*ix);
            }
            last
        };
        let groups: Vec<(usize, Ix)> = nodes.iter().map(|ix| (run_of(ix), *ix)).collect();
        self.fetch_runs(groups.chunk_by(|a, b| a.0 == b.0).map(|group| group[0].0))?;
        let (bodies, mut located) = (self.bodies.borrow(), Vec::with_capacity(nodes.len()));
        for group in groups.chunk_by(|a, b| a.0 == b.0) {
            let run = group[0].0;
            let body =
                bodies.get(&run).ok_or_else(|| Error::corrupt("the content of some exchanges is missing"))?;
            located
                .extend(group.iter().map(|(_, ix)| (Rc::clone(body), (ix - runs[run].nodes.start) as usize)));
        }
        if let Some(tx) = self.tx {
            let holes = located
                .iter()
                .flat_map(|(body, at)| sections.iter().map(|&part| body.unpacked.row.holes(part, *at)));
            shared::fetch(
                tx,
                self.slot.partition,
                holes.flat_map(Template::addresses),
                &mut self.values.borrow_mut(),
            )?;
        }
        Ok(located)
    }

    /// A node's content as it is stored, to be moved to another row.
    pub(super) fn node_text(&self, ix: Ix) -> Result<NodeText> {
        let run = self.skeleton.run_of(ix);
        self.fetch_runs([run].into_iter())?;
        let body = self.bodies.borrow().get(&run).cloned();
        let body = body.ok_or_else(|| Error::corrupt("the content of some exchanges is missing"))?;
        let template = |section| {
            let (text, holes) = body.piece(section, (ix - self.skeleton.runs[run].nodes.start) as usize)?;
            Ok::<_, Error>(Template { text: text.to_owned(), holes: holes.to_vec() })
        };
        Ok(NodeText { turns: template(Section::Turns)?, rest: template(Section::Rest)? })
    }

    fn build(&self, ix: Ix, body: &Body, at: usize) -> Result<Content<C>> {
        let summary = self.summary(ix);
        let mut parent = Context::default();
        if self.is_patch(ix) {
            self.apply_turns(Plan::new(self, self.tree().parent(ix)).nodes(), &mut parent)?;
        }
        let (values, limit) = (self.values.borrow(), summary.json_bytes);
        let mut text = String::with_capacity(limit.min(1 << 20) + 2);
        Template::fill(body.piece(Section::Rest, at)?, &values, "", limit, &mut text)?;
        let rest_len = text.len();
        text.push('[');
        Template::fill(body.piece(Section::Turns, at)?, &values, parent.inside(), limit, &mut text)?;
        text.push(']');
        let (len, text) = (text.len(), Json::trusted(text));
        let unreadable = |_| Error::corrupt(format!("node {:?} is unreadable", self.tree().id(ix)));
        let mut content = C::from_json(&text.slice(0..rest_len)).map_err(unreadable)?;
        if let Some(turns) = content.turns_mut().filter(|_| summary.marks.turns.is_some()) {
            *turns = text.slice(rest_len..len);
        }
        Ok(Content::with_summary(content, summary))
    }

    /// Applies a node's turns, given as stored, to its parent's.
    fn apply_piece(
        &self,
        ix: Ix,
        (text, holes): (&str, &[(usize, Hole)]),
        context: &mut Context,
    ) -> Result<()> {
        let Summary { marks, json_bytes, .. } = self.summary(ix);
        let mode = marks.turns.unwrap_or(Mode::Delta);
        let copies = |holes: &[(usize, Hole)]| holes.iter().any(|(_, hole)| matches!(hole, Hole::Copy(_)));
        let fill = |holes, parent: &str, out: &mut String| {
            Template::fill((text, holes), &self.values.borrow(), parent, json_bytes, out)
        };
        match holes {
            [] => context.apply(mode, text),
            // The usual patch keeps a prefix of the parent's turns, which can stay where it is.
            [(0, Hole::Copy(kept)), rest @ ..] if kept.start == 0 && !copies(rest) => {
                let out = context
                    .keep(kept.end)
                    .ok_or_else(|| Error::corrupt("a snapshot does not fit its parent"))?;
                fill(rest, "", out)?;
            }
            _ if copies(holes) => {
                let mut turns = String::new();
                fill(holes, context.inside(), &mut turns)?;
                context.apply(mode, &turns);
            }
            _ => fill(holes, "", context.open(mode))?,
        }
        Ok(())
    }
}

impl<C: NodeContent> Nodes<C> for Stored<'_, C> {
    fn header(&self) -> &Header {
        &self.skeleton.header
    }

    fn tree(&self) -> &Tree {
        &self.skeleton.tree
    }

    #[inline]
    fn summary(&self, ix: Ix) -> Summary {
        self.skeleton.notes.get(ix as usize).map(|note| note.summary).unwrap_or_default()
    }

    fn content(&self, ix: Ix) -> Result<Content<C>> {
        if let Some(content) = self.contents.borrow().get(&ix) {
            return Ok(content.clone());
        }
        self.prefetch(&[ix])?;
        self.contents.borrow().get(&ix).cloned().ok_or_else(|| Error::corrupt("a node has no content"))
    }

    fn prefetch(&self, nodes: &[Ix]) -> Result<()> {
        let mut nodes: Vec<Ix> =
            nodes.iter().copied().filter(|ix| !self.contents.borrow().contains_key(ix)).collect();
        if nodes.iter().filter(|&&ix| self.is_patch(ix)).nth(1).is_some() {
            // Each patch needs its parent's turns: fetch them all at once, and build from the top down.
            let (mut above, mut wanted) = (vec![false; self.tree().len()], vec![false; self.tree().len()]);
            for &ix in &nodes {
                wanted[ix as usize] = true;
                self.tree()
                    .ancestry(ix)
                    .take_while(|&ix| !std::mem::replace(&mut above[ix as usize], true))
                    .count();
            }
            nodes = self.tree().top_down();
            nodes.retain(|&ix| above[ix as usize]);
            self.fetch(&nodes, &[Section::Turns])?;
            nodes.retain(|&ix| wanted[ix as usize]);
        }
        let located = self.fetch(&nodes, &[Section::Turns, Section::Rest])?;
        self.contents.borrow_mut().reserve(nodes.len());
        for (ix, (body, at)) in nodes.into_iter().zip(located) {
            let content = self.build(ix, &body, at)?;
            self.contents.borrow_mut().insert(ix, content);
        }
        Ok(())
    }

    fn stands_alone(&self, ix: Ix) -> bool {
        let is_whole = || !self.is_patch(ix) || self.contents.borrow().contains_key(&ix);
        self.summary(ix).marks.turns == Some(Mode::Snapshot) && is_whole()
    }

    fn apply_turns(&self, mut nodes: &[Ix], context: &mut Context) -> Result<()> {
        if let [first, rest @ ..] = nodes
            && let Some(content) = self.contents.borrow().get(first)
        {
            context.apply_content(content);
            nodes = rest;
        }
        let located = self.fetch(nodes, &[Section::Turns])?;
        let deltas = nodes.iter().filter(|&&ix| !self.is_patch(ix)).map(|&ix| self.summary(ix).json_bytes);
        context.reserve((deltas.sum::<usize>() / 5 * 3).min(64 << 20));
        let apply = |(&ix, (body, at)): (&Ix, &Located)| {
            self.apply_piece(ix, body.piece(Section::Turns, *at)?, context)
        };
        nodes.iter().zip(&located).try_for_each(apply)
    }
}
