//! Keeps the state of deleted nodes out of the nodes that a copy has added below them.
//!
//! State is recognised by *pieces*: a turn, one of the app's values, a system prompt. The copy's own deleted nodes
//! may no longer have them, since a capture moves them into the snapshots that pin the nodes below. So the
//! tombstone has a hash of each piece, and one of each node's whole list of turns, which shows such a capture.

use foldhash::HashSet;
use xxhash_rust::xxh3::xxh3_64;

use super::{first_id, short};
use crate::chat::{PROMPT, TURNS, VALUES, state};
use crate::codec::rows::Tombstone;
use crate::fold::{self, Fold};
use crate::model::{Ix, Nodes, Part, StateKey, Wanted, hash_all};
use crate::shinychat::merge::Contexts;
use crate::shinychat::stored;
use crate::tables::Draft;
use crate::{Error, Exchange, Json, Message, Mode, NodeId, Result, Schema, StateEntry, Text, V1Node};

/// The keys under which a capture pins the nodes below.
const PINNED: [StateKey; 3] = [TURNS, VALUES, PROMPT];

/// How much of a key's snapshots a deletion reads, newest first. They repeat each other, so all of a long sliding
/// window's would be gigabytes, and a tab goes on from the newest.
const SNAPSHOT_BYTES: usize = 32 << 20;

/// An item of a list, a member of an object, or any other value whole.
struct Piece {
    hash: u64,
    name: Option<Text>,
    value: Json,
}

fn pieces(key: StateKey, data: &Json) -> impl Iterator<Item = Piece> {
    let whole = (!data.is_array() && !data.is_object()).then(|| (None, data.clone()));
    let members = data.members().map(|(name, value)| (Some(Text::from(name)), value));
    data.elements().map(|item| (None, item)).chain(members).chain(whole).map(move |(name, value)| {
        let texts = [name.as_ref().map_or("", Text::escaped), value.as_str()];
        let [of_name, of_value] = texts.map(|text| xxh3_64(text.as_bytes()));
        Piece { hash: hash_all([key.0, of_name, of_value]), name, value }
    })
}

fn of_piece(piece: &Piece) -> [u8; 4] {
    short(3, [piece.hash, 0])
}

fn of_turns(nodes: &impl Nodes, ix: Ix) -> [u8; 4] {
    short(4, [first_id(nodes.tree().id(ix)), nodes.summary(ix).version_of(Part::Entry(TURNS))])
}

/// What a tombstone keeps of these nodes' state, as far as that can be read.
pub(super) fn fingerprints(draft: &Draft<'_>, removed: &[Ix]) -> Result<Vec<[u8; 4]>> {
    let mut found = HashSet::default();
    let outcome = match Schema::stored(draft.info()) {
        Schema::V2 => collect(draft, removed, &mut found),
        // Only a copy that has been upgraded can have snapshots.
        Schema::V1 => stored::record_as::<V1Node>(draft).and_then(|old| {
            let new = old.upgrade().record;
            let kept = removed.iter().filter_map(|&ix| new.tree().find(draft.tree().id(ix)));
            collect(&new, &kept.collect::<Vec<_>>(), &mut found)
        }),
    };
    match outcome {
        Ok(()) | Err(Error::Corrupt { .. } | Error::TooLarge { .. }) => Ok(found.into_iter().collect()),
        Err(error) => Err(error),
    }
}

fn collect(nodes: &impl Nodes, removed: &[Ix], found: &mut HashSet<[u8; 4]>) -> Result<()> {
    let has_turns = |&&ix: &&Ix| nodes.summary(ix).entry(TURNS).is_some();
    found.extend(removed.iter().filter(has_turns).map(|&ix| of_turns(nodes, ix)));
    let mut newest_first = removed.to_vec();
    newest_first.sort_unstable_by(|a, b| b.cmp(a));
    for key in PINNED {
        let (mut payloads, mut snapshot_bytes) = (HashSet::default(), 0);
        let is_wanted = |&ix: &Ix| {
            let own = nodes.summary(ix).entry(key).filter(|own| payloads.insert(own.payload.digest));
            own.is_some_and(|own| {
                let is_snapshot = own.label.mode == Mode::Snapshot;
                let has_room = snapshot_bytes < SNAPSHOT_BYTES;
                snapshot_bytes += if is_snapshot { own.payload.bytes } else { 0 };
                has_room || !is_snapshot
            })
        };
        let distinct: Vec<Ix> = newest_first.iter().copied().filter(is_wanted).collect();
        nodes.prefetch(&distinct, Wanted::Entry(key))?;
        for ix in distinct {
            let entry = nodes.entry(ix, key)?;
            found.extend(entry.iter().flat_map(|entry| pieces(key, &entry.data)).map(|own| of_piece(&own)));
        }
    }
    Ok(())
}

/// Whether the copy's root has a deleted piece that the stored root does not. `earlier` is from the writer's base.
pub(super) fn is_lost_from_root(
    copy: &impl Nodes,
    stored: &Draft<'_>,
    tombstone: &Tombstone,
    earlier: Option<&HashSet<u64>>,
) -> Result<bool> {
    fn of_root(nodes: &impl Nodes) -> Result<Vec<Piece>> {
        let Some(&root) = nodes.tree().roots().first() else { return Ok(Vec::new()) };
        let root = nodes.exchange(root)?;
        Ok(root.state.iter().flat_map(|(name, entry)| pieces(StateKey::of(name), &entry.data)).collect())
    }
    let kept: HashSet<u64> = of_root(stored)?.iter().map(|piece| piece.hash).collect();
    let is_deleted = |piece: &Piece| {
        tombstone.has(of_piece(piece)) || earlier.is_some_and(|all| all.contains(&piece.hash))
    };
    Ok(of_root(copy)?.iter().any(|piece| !kept.contains(&piece.hash) && is_deleted(piece)))
}

/// A node keeps the prompt and values that it has in the store, if its pin in the copy held only deleted ones, or is
/// an empty one against a capture on a deleted node. Neither is a change that the writer meant.
pub(super) fn refill_pins(
    contents: &mut [Option<Exchange>],
    copy: &impl Nodes,
    stored: &Draft<'_>,
    in_store: impl Fn(Ix) -> Option<Ix>,
    is_gone: impl Fn(Ix) -> bool,
) -> Result<()> {
    let tree = copy.tree();
    for ix in tree.top_down().into_iter().filter(|&ix| tree.parent(ix).is_some()) {
        for (key, name) in [(VALUES, StateEntry::VALUES), (PROMPT, StateEntry::SYSTEM_PROMPT)] {
            let left = |ix: Ix| contents[ix as usize].as_ref()?.entry(name).map(|own| &own.data);
            let is_empty =
                contents[ix as usize].is_some() && left(ix).is_none_or(|data| data.as_str() == "{}");
            let Some(own) = (if is_empty { copy.entry(ix, key)? } else { None }) else { continue };
            let Some(there) = in_store(ix) else { continue };
            let is_against_deleted = || {
                stored.summary(there).entry(key).is_none()
                    && fold::nearest(copy, tree.parent(ix), key, |_| true).is_some_and(&is_gone)
            };
            if Some(&own.data) == left(ix) && !is_against_deleted() {
                continue;
            }
            let Some(kept) = Fold::new(stored, Some(there), key).snapshot(stored)? else { continue };
            let is_inherited = stored.summary(there).entry(key).is_none()
                && tree.ancestry(tree.parent(ix)).find_map(left) == Some(&kept.data);
            if let Some(exchange) = &mut contents[ix as usize] {
                exchange.set_entry(name, (!is_inherited).then_some(kept));
            }
        }
    }
    Ok(())
}

/// The nodes, each with a key, whose fold starts at a snapshot on a deleted node just above. Pruning takes that
/// snapshot away, so they would seem to inherit from further up.
pub(super) fn cut_off(copy: &impl Nodes, is_gone: impl Fn(Ix) -> bool) -> HashSet<(NodeId, StateKey)> {
    let (tree, mut found) = (copy.tree(), HashSet::default());
    for ix in tree.all().filter(|&ix| !is_gone(ix)) {
        let above = tree.ancestry(tree.parent(ix)).take_while(|&own| is_gone(own));
        let labels = above.flat_map(|own| &copy.summary(own).entries).map(|entry| &entry.label);
        found.extend(
            labels.filter(|label| label.stands_alone()).map(|label| (tree.id(ix).clone(), label.key)),
        );
    }
    found
}

/// The hashes of the turns that a snapshot has before the exchange's question, and of its other turns.
fn earlier_and_own_turns(exchange: &Exchange) -> (Vec<u64>, Vec<u64>) {
    let Some(entry) = exchange.entry(StateEntry::TURNS) else { return Default::default() };
    let turns: Vec<Piece> = pieces(TURNS, &entry.data).collect();
    let question = exchange.input.as_ref().filter(|_| entry.mode == Mode::Snapshot);
    let start = question.map(Message::text).filter(|text| !text.is_empty()).and_then(|text| {
        let asks = |turn: Message| turn.has_role("user") && turn.text() == text;
        turns.iter().rposition(|turn| Message::new(turn.value.clone()).is_ok_and(asks))
    });
    let mut hashes = turns.iter().map(|turn| turn.hash);
    (hashes.by_ref().take(start.unwrap_or(0)).collect(), hashes.collect())
}

/// What is above a node of the copy.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Above {
    #[default]
    NothingDeleted,
    Deleted,
    /// A deleted node on which the copy has other turns than the store had.
    Recaptured,
}

pub(super) struct Scrubber<'a, N> {
    copy: &'a N,
    tombstone: &'a Tombstone,
    above: Vec<Above>,
    /// The pieces that the copy's deleted nodes have, or had at an earlier save.
    pub(super) deleted: HashSet<u64>,
    /// Those of the nodes that no deletion has touched.
    standing: HashSet<u64>,
}

impl<'a, N: Nodes> Scrubber<'a, N> {
    pub(super) fn new(
        copy: &'a N,
        schema: Schema,
        tombstone: &'a Tombstone,
        mut deleted: HashSet<u64>,
        is_gone: impl Fn(Ix) -> bool,
    ) -> Result<Self> {
        let (tree, mut above) = (copy.tree(), vec![Above::default(); copy.tree().len()]);
        let (mut standing, mut said, mut inherited) = (HashSet::default(), HashSet::default(), Vec::new());
        for ix in tree.top_down().into_iter().filter(|_| schema == Schema::V2) {
            let has_others = || copy.summary(ix).entry(TURNS).is_some() && !tombstone.has(of_turns(copy, ix));
            let own = match is_gone(ix) {
                true if has_others() => Above::Recaptured,
                true => Above::Deleted,
                false => Above::NothingDeleted,
            };
            let for_children = own.max(above[ix as usize]);
            tree.children(ix).iter().for_each(|&child| above[child as usize] = for_children);
            if is_gone(ix) || for_children == Above::NothingDeleted {
                let all = if is_gone(ix) { &mut deleted } else { &mut standing };
                for (name, entry) in &copy.exchange(ix)?.state {
                    all.extend(pieces(StateKey::of(name), &entry.data).map(|piece| piece.hash));
                }
            } else {
                let (earlier, own) = earlier_and_own_turns(&*copy.exchange(ix)?);
                said.extend(own);
                inherited.extend(earlier.into_iter().filter(|_| for_children == Above::Recaptured));
            }
        }
        // If the store and the copy have both captured anew, only the pins below still have a deleted node's turns.
        deleted.extend(inherited.into_iter().filter(|turn| !said.contains(turn)));
        Ok(Self { copy, tombstone, above, deleted, standing })
    }

    /// A hash of each fold that the nodes below deleted ones have in the copy. A pin leaves it the same.
    pub(super) fn contexts(&self) -> Result<Contexts> {
        let (tree, mut found) = (self.copy.tree(), Contexts::default());
        let mut folds = vec![[0; PINNED.len()]; tree.len()];
        for ix in tree.top_down() {
            let mut own = tree.parent(ix).map(|parent| folds[parent as usize]).unwrap_or_default();
            for (key, hash) in PINNED.into_iter().zip(&mut own) {
                if let Some(entry) = self.copy.entry(ix, key)? {
                    let is_whole =
                        self.copy.summary(ix).entry(key).is_some_and(|own| own.label.stands_alone());
                    let start = if is_whole { 0 } else { *hash };
                    *hash = pieces(key, &entry.data).fold(start, |hash, piece| hash_all([hash, piece.hash]));
                }
                if self.above[ix as usize] != Above::NothingDeleted {
                    found.insert((tree.id(ix).clone(), key), *hash);
                }
            }
            folds[ix as usize] = own;
        }
        Ok(found)
    }

    /// A node that is not deleted, without what its state repeats of those that are.
    pub(super) fn exchange(&self, ix: Ix) -> Result<Exchange> {
        let mut exchange = self.copy.exchange(ix)?.into_owned();
        if self.above[ix as usize] != Above::NothingDeleted {
            for (name, entry) in exchange.state.clone() {
                let clean = self.clean(ix, StateKey::of(&name), &entry)?;
                exchange.set_state(&name, clean.map(|(mode, data)| StateEntry { mode, data, ..entry }));
            }
        }
        Ok(exchange)
    }

    fn clean(&self, ix: Ix, key: StateKey, entry: &StateEntry) -> Result<Option<(Mode, Json)>> {
        let fold =
            |at| Ok::<_, Error>(Fold::new(self.copy, at, key).snapshot(self.copy)?.map(|own| own.data));
        let (mut data, parent) = (entry.data.clone(), self.copy.tree().parent(ix));
        let added = match entry.mode {
            Mode::Snapshot if data.is_array() => {
                fold(parent)?.and_then(|above| state::strip_prefix(&data, &above))
            }
            Mode::Snapshot => None,
            Mode::Delta => Some(data.clone()),
        };
        let is_deleted = |piece: &Piece| {
            (self.deleted.contains(&piece.hash) || self.tombstone.has(of_piece(piece)))
                && !self.standing.contains(&piece.hash)
        };
        // What a node adds is new, even where it says what a deleted one did, unless a capture has taken that
        // very turn out of the context above.
        if let Some(added) = added {
            let is_suspect = key == TURNS && self.above[ix as usize] == Above::Recaptured;
            let mut repeated: HashSet<u64> =
                pieces(key, &added).filter(|own| is_suspect && is_deleted(own)).map(|own| own.hash).collect();
            if !repeated.is_empty() {
                fold(parent)?
                    .iter()
                    .flat_map(|above| pieces(key, above))
                    .for_each(|own| _ = repeated.remove(&own.hash));
            }
            if repeated.is_empty() {
                return Ok(Some((Mode::Delta, added)));
            }
            data = fold(Some(ix))?.unwrap_or(data);
        }
        let left = pieces(key, &data).filter(|piece| !is_deleted(piece));
        let left = match () {
            () if data.is_array() => Some(Json::array(left.map(|piece| piece.value))),
            () if data.is_object() => {
                Some(Json::object(left.map(|own| (own.name.unwrap_or_default(), own.value))))
            }
            () => left.last().map(|piece| piece.value),
        };
        Ok(left.map(|data| (Mode::Snapshot, data)))
    }
}
