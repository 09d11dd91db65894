//! All of a stored conversation but its nodes' content: the head, and its rows in `tree`.

use std::ops::Range;

use foldhash::HashMap;

use super::{Slot, about, head};
use crate::backend::{Read, Table};
use crate::codec::rows::{BodyNote, NodeRow, Ref, RunRow, flag};
use crate::codec::{Address, row};
use crate::model::{Ix, Kind, Link, Marks, Shown, Summary, Tree};
use crate::{Error, Header, Json, Mode, Result, Schema, Text, limits};

#[derive(Debug, Clone)]
pub(crate) struct Skeleton {
    /// The head as stored. It vouches for every other row, so a skeleton is current while its head is.
    /// Empty for a conversation that is not stored yet.
    pub(crate) head: Vec<u8>,
    pub(crate) schema: Schema,
    pub(crate) header: Header,
    pub(crate) tree: Tree,
    pub(crate) newest: i64,
    pub(crate) past_titles: Vec<u64>,
    pub(crate) reporters: Vec<(u64, u64)>,
    /// One for each stored node.
    pub(super) notes: Vec<Note>,
    pub(super) about: Entry,
    pub(super) about_json_bytes: u64,
    pub(super) runs: Vec<Run>,
    pub(super) inline_bytes: usize,
    /// For each shared value, how many rows use it, and its size.
    pub(super) uses: HashMap<Address, (usize, u32)>,
    /// How many snapshots are stored as patches.
    pub(super) patches: usize,
    pub(crate) stored_bytes: u64,
    pub(crate) json_bytes: u64,
    pub(super) checksum: u64,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Note {
    pub(super) summary: Summary,
    /// See [`NodeRow::chain`].
    pub(super) chain: u32,
}

/// What one row of `tree` adds to the conversation's totals.
#[derive(Debug, Clone, Default)]
pub(super) struct Entry {
    /// Sorted by address.
    pub(super) refs: Vec<Ref>,
    /// Of the row, and of the row in `exchanges` that it describes.
    pub(super) bytes: u64,
    pub(super) fingerprint: u64,
}

/// Consecutive nodes that share a row in `tree` and a row in `exchanges`.
#[derive(Debug, Clone)]
pub(super) struct Run {
    pub(super) nodes: Range<Ix>,
    pub(super) body: BodyNote,
    pub(super) entry: Entry,
    /// The content, if it is in the row in `tree`. Else empty.
    pub(super) inline: Box<[u8]>,
}

impl Entry {
    pub(super) fn new(row: &[u8], refs: Vec<Ref>, body: BodyNote) -> Self {
        Self { refs, bytes: row.len() as u64 + u64::from(body.row_bytes), fingerprint: row::fingerprint(row) }
    }
}

impl Skeleton {
    /// The skeleton of a conversation that has no rows yet.
    pub(super) fn new(schema: Schema, header: Header, tree: Tree) -> Self {
        Self {
            head: Vec::new(),
            schema,
            header,
            tree,
            newest: i64::MIN,
            past_titles: Vec::new(),
            reporters: Vec::new(),
            notes: Vec::new(),
            about: Entry::default(),
            about_json_bytes: 0,
            runs: Vec::new(),
            inline_bytes: 0,
            uses: HashMap::default(),
            patches: 0,
            stored_bytes: 0,
            json_bytes: 0,
            checksum: 0,
        }
    }

    /// Reads the rows that this head vouches for.
    pub(crate) fn load(tx: &dyn Read, slot: Slot, head_bytes: &[u8]) -> Result<Self> {
        let head = head::decode(slot, head_bytes)?;
        let listed = head.entry();
        let header = Header {
            id: listed.id,
            title: listed.title,
            title_source: listed.title_source,
            response_count: head.response_count,
            created_at: listed.created_at,
            updated_at: listed.updated_at,
            client_info: Json::empty_object(),
            next_node_seq: head.next_node_seq,
            bookmark_state_id: None,
            values: None,
            extra: Vec::new(),
        };
        let mut skeleton = Self::new(head.schema(), header, Tree::default());
        let capacity = listed.nodes.min(1 << 17);
        let (mut links, mut about_row) = (Vec::with_capacity(capacity), Vec::new());
        skeleton.notes.reserve(capacity);
        tx.scan(Table::Tree, &slot.key(), &mut |key, bytes| {
            if about_row.is_empty() {
                about_row = bytes.to_vec();
                return Ok(());
            }
            let first = links.len() as Ix;
            let (run, inline) = row::decode::<RunRow<'_>>(Table::Tree, key, bytes)?;
            if key != &slot.run(first)[..] || run.nodes.is_empty() {
                return Err(incomplete());
            }
            for node in &run.nodes {
                links.push(node.link(links.len())?);
                skeleton.set_note(skeleton.notes.len() as Ix, node.note());
            }
            let entry = Entry::new(bytes, run.refs, run.body);
            skeleton.count(&entry);
            skeleton.inline_bytes += inline.len();
            skeleton.runs.push(Run {
                nodes: first..links.len() as Ix,
                body: run.body,
                entry,
                inline: inline.into(),
            });
            Ok(())
        })?;

        let (about, json) = about::decode(tx, slot, &about_row)?;
        let entry = Entry::new(&about_row, about.refs, BodyNote::default());
        skeleton.count(&entry);
        skeleton.set_about(entry, &json);
        if skeleton.checksum != head.checksum || links.len() != listed.nodes || skeleton.check_size().is_err()
        {
            return Err(incomplete());
        }
        skeleton.tree = Tree::from_links(links, head.leaf).map_err(|_| incomplete())?;
        (skeleton.head, skeleton.newest, skeleton.past_titles) =
            (head_bytes.to_vec(), head.newest, about.past_titles);
        skeleton.reporters = head.reporters;
        Ok(skeleton)
    }

    pub(crate) fn is_stored(&self) -> bool {
        !self.head.is_empty()
    }

    /// Whether the conversation has, or ever had, this title.
    pub(crate) fn has_had(&self, title: &Text) -> bool {
        self.header.title == *title || self.past_titles.contains(&title_hash(title))
    }

    /// The position in `runs` of the run that holds a stored node.
    pub(super) fn run_of(&self, ix: Ix) -> usize {
        self.runs.partition_point(|run| run.nodes.end <= ix)
    }

    /// Roughly what it takes in memory.
    pub(super) fn weight(&self) -> usize {
        1024 + 160 * self.notes.len()
            + 80 * self.uses.len()
            + self.head.len()
            + self.inline_bytes
            + self.about_json_bytes as usize
    }

    pub(super) fn check_size(&self) -> Result<()> {
        limits::check("the size of a record in bytes", self.json_bytes as usize, limits::RECORD_BYTES)
    }

    pub(super) fn set_note(&mut self, ix: Ix, note: Note) {
        if ix as usize >= self.notes.len() {
            self.notes.resize(ix as usize + 1, Note::default());
        }
        let old = std::mem::replace(&mut self.notes[ix as usize], note);
        self.json_bytes = self.json_bytes + note.summary.json_bytes as u64 - old.summary.json_bytes as u64;
        self.patches = self.patches + usize::from(note.chain > 0) - usize::from(old.chain > 0);
    }

    /// Returns the entry that this one replaces.
    pub(super) fn set_about(&mut self, entry: Entry, json: &Json) -> Entry {
        about::fill_header(&mut self.header, json);
        let old = std::mem::replace(&mut self.about_json_bytes, json.as_str().len() as u64);
        self.json_bytes = self.json_bytes + self.about_json_bytes - old;
        std::mem::replace(&mut self.about, entry)
    }

    /// Adds a row to the totals.
    pub(super) fn count(&mut self, entry: &Entry) {
        self.stored_bytes += entry.bytes;
        self.checksum = self.checksum.wrapping_add(entry.fingerprint);
        for used in &entry.refs {
            let first_use = || {
                self.stored_bytes += u64::from(used.bytes);
                (0, used.bytes)
            };
            self.uses.entry(used.address).or_insert_with(first_use).0 += 1;
        }
    }

    /// Takes a row out of the totals, and adds the values that no other row uses to `released`.
    pub(super) fn discount(&mut self, entry: &Entry, released: &mut Vec<Address>) {
        self.stored_bytes -= entry.bytes;
        self.checksum = self.checksum.wrapping_sub(entry.fingerprint);
        for used in &entry.refs {
            let Some((rows, bytes)) = self.uses.get_mut(&used.address) else { continue };
            *rows -= 1;
            if *rows == 0 {
                self.stored_bytes -= u64::from(*bytes);
                self.uses.remove(&used.address);
                released.push(used.address);
            }
        }
    }

    /// The row in `tree` for these nodes.
    pub(super) fn encode_run(
        &self,
        slot: Slot,
        nodes: Range<Ix>,
        refs: &[Ref],
        body: BodyNote,
        inline: &[u8],
    ) -> Result<Vec<u8>> {
        let key = slot.run(nodes.start);
        let nodes = nodes.map(|ix| NodeRow::new(ix, self.tree.link(ix), self.notes[ix as usize])).collect();
        row::encode(Table::Tree, &key, &RunRow { nodes, refs: refs.to_vec(), body }, inline)
    }
}

pub(super) fn title_hash(title: &Text) -> u64 {
    xxhash_rust::xxh3::xxh3_64(title.escaped().as_bytes())
}

fn incomplete() -> Error {
    Error::corrupt("a conversation's tree does not match its list entry")
}

impl<'a> NodeRow<'a> {
    fn new(ix: Ix, link: &'a Link, Note { summary, chain }: Note) -> Self {
        let Marks { turns, kind, prompt, values, malformed } = summary.marks;
        let flags = [
            (link.selected, flag::SELECTED),
            (turns == Some(Mode::Delta), flag::DELTA),
            (turns == Some(Mode::Snapshot), flag::SNAPSHOT),
            (prompt, flag::PROMPT),
            (values, flag::VALUES),
            (malformed, flag::MALFORMED),
        ];
        Self {
            id: &link.id,
            parent: link.parent.map_or(0, |parent| i64::from(ix) - i64::from(parent)),
            rank: link.rank,
            flags: flags.into_iter().filter_map(|(set, bit)| set.then_some(bit)).sum(),
            kind: kind.0,
            chain,
            json_bytes: summary.json_bytes as u32,
            digest: summary.digest,
            shown: (summary.shown.count, summary.shown.digest),
        }
    }

    fn link(&self, at: usize) -> Result<Link> {
        let parent = Ix::try_from((at as i64).wrapping_sub(self.parent)).map_err(|_| incomplete())?;
        let selected = self.flags & flag::SELECTED != 0;
        Ok(Link {
            id: self.id.into(),
            parent: (self.parent != 0).then_some(parent),
            rank: self.rank,
            selected,
        })
    }

    fn note(&self) -> Note {
        let has = |bit: u8| self.flags & bit != 0;
        let marks = Marks {
            turns: if has(flag::SNAPSHOT) {
                Some(Mode::Snapshot)
            } else {
                has(flag::DELTA).then_some(Mode::Delta)
            },
            kind: Kind(self.kind),
            prompt: has(flag::PROMPT),
            values: has(flag::VALUES),
            malformed: has(flag::MALFORMED),
        };
        let json_bytes = (self.json_bytes as usize).min(limits::NODE_BYTES);
        let chain = if has(flag::SNAPSHOT) { self.chain } else { 0 };
        let shown = Shown { count: self.shown.0, digest: self.shown.1 };
        Note { summary: Summary { digest: self.digest, json_bytes, marks, shown }, chain }
    }
}
