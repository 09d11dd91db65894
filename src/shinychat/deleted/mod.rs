//! Recognises what was deleted in a copy that still has it, so that only what is new in the copy is saved.
//!
//! A tombstone has the time at which the conversation was created, which every copy of it shares; the time of
//! its newest exchange; and short hashes of each node and of its state.

mod state;

use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_64;

use super::merge::{Base, Contexts, before_renaming, outlived};
use crate::chat::TURNS;
use crate::codec::rows::{Deletion, Tombstone};
use crate::model::{Info, Ix, Nodes, Part, Shown, StateKey, hash_all};
use crate::tables::{Draft, Head};
use crate::{
    Exchange, Header, Json, Message, Mode, NodeId, Record, Result, Schema, StateEntry, Status, Timestamp,
};

fn short(kind: u64, numbers: [u64; 2]) -> [u8; 4] {
    (hash_all([kind, numbers[0], numbers[1]]) as u32).to_le_bytes()
}

/// The hash of what a node displays. It is all that a transcript report can be matched by.
fn of_shown(shown: Shown) -> [u8; 4] {
    short(0, [shown.digest, shown.count.into()])
}

/// The hash of what never changes in a node: its id, with its time or in v1 its turns.
fn of_node(nodes: &impl Nodes, ix: Ix, schema: Schema) -> [u8; 4] {
    let summary = nodes.summary(ix);
    let constant =
        if schema == Schema::V1 { summary.version_of(Part::Entry(TURNS)) } else { summary.created as u64 };
    of_id(nodes.tree().id(ix), constant)
}

fn of_id(id: &str, constant: u64) -> [u8; 4] {
    short(1, [first_id(id), constant])
}

/// The hash of a node's id before any merge renamed it, which is the id that its writer's copy still has.
fn first_id(id: &str) -> u64 {
    xxh3_64(std::iter::successors(Some(id), |id| before_renaming(id)).last().unwrap_or(id).as_bytes())
}

fn of_title(info: &Info) -> [u8; 4] {
    short(2, [info.version_of(Part::Title), 0])
}

/// The tombstone of a whole conversation.
pub(crate) fn conversation(draft: &Draft<'_>) -> Result<Tombstone> {
    let (info, tree, schema) = (draft.info(), draft.tree(), Schema::stored(draft.info()));
    let newest = tree.all().map(|ix| draft.summary(ix).created).chain([info.created_at.micros()]).max();
    let mut fingerprints = state::fingerprints(draft, &tree.all().collect::<Vec<_>>())?;
    fingerprints.push(of_title(info));
    for (ix, summary) in tree.all().map(|ix| (ix, draft.summary(ix))) {
        fingerprints.push(of_node(draft, ix, schema));
        fingerprints
            .extend((schema == Schema::V2 && summary.shown.count > 0).then(|| of_shown(summary.shown)));
    }
    let (created, exchanges) = (Some(info.created_at.micros()), schema.exchanges(tree.len() as u64));
    let deletions = vec![Deletion { created, newest, exchanges, form: schema.number() }];
    Ok(Tombstone { revision: draft.head().life.revision, deletions, fingerprints })
}

/// The tombstone of a conversation that cannot be read: every copy made so far stays deleted.
pub(crate) fn unreadable(head: Option<&Head>) -> Tombstone {
    let deletion =
        Deletion { created: None, newest: Some(Timestamp::now_micros()), exchanges: u64::MAX, form: 0 };
    Tombstone {
        revision: head.map_or(0, |head| head.life.revision),
        deletions: vec![deletion],
        fingerprints: Vec::new(),
    }
}

/// The tombstone of some of a conversation's nodes.
pub(crate) fn nodes(draft: &Draft<'_>, removed: &[Ix]) -> Result<Option<Tombstone>> {
    if removed.is_empty() {
        return Ok(None);
    }
    let (schema, mut fingerprints) = (Schema::stored(draft.info()), state::fingerprints(draft, removed)?);
    for (ix, summary) in removed.iter().map(|&ix| (ix, draft.summary(ix))) {
        fingerprints.push(of_node(draft, ix, schema));
        // A v1 node is known by its id alone in a copy that has been upgraded, where all have the record's time.
        let upgraded = of_id(draft.tree().id(ix), draft.info().created_at.micros() as u64);
        fingerprints.extend((schema == Schema::V1).then_some(upgraded));
        // A question alone may well be asked again.
        fingerprints
            .extend((summary.shown.count > summary.has_input.into()).then(|| of_shown(summary.shown)));
    }
    let deletion = Deletion {
        created: Some(draft.info().created_at.micros()),
        newest: None,
        exchanges: 0,
        form: schema.number(),
    };
    Ok(Some(Tombstone { revision: 0, deletions: vec![deletion], fingerprints }))
}

/// How many of these displayed messages, from the first, were deleted. Where the tombstone has no hashes of
/// messages, `may_count` lets it go by their number, and the second result then has their hashes for next time.
pub(crate) fn leading_messages(
    tombstone: &Tombstone,
    messages: &[Message],
    may_count: bool,
) -> (usize, Option<Tombstone>) {
    let unhashed = tombstone
        .deletions
        .iter()
        .filter(|own| may_count && (own.form != Schema::V2.number() || own.created.is_none()));
    let counted =
        unhashed.map(|own| own.exchanges).filter(|&exchanges| exchanges < u64::MAX).max().unwrap_or(0);
    let (mut deleted, mut at, mut fingerprints) = (0, 0, Vec::new());
    for (number, exchange) in (0..).zip(messages.chunk_by(|_, next| !next.has_role("user"))) {
        let mut shown = Shown::default();
        for message in exchange {
            (at, shown) = (at + 1, shown.then(message));
            if tombstone.has(of_shown(shown)) {
                (deleted, shown) = (at, Shown::default());
            }
        }
        if number < counted {
            deleted = at;
            fingerprints.push(of_shown(Shown::of(exchange)));
        }
    }
    (deleted, (!fingerprints.is_empty()).then(|| Tombstone { fingerprints, ..Tombstone::default() }))
}

/// When the conversation was created, if a copy that does not know its own time has something that was deleted.
pub(crate) fn creation_time(tombstone: &Tombstone, copy: &Draft<'_>) -> Option<i64> {
    let tree = copy.tree();
    let exchanges = || tree.all().filter(|&ix| tree.parent(ix).is_some());
    let by_id = tombstone
        .deletions
        .iter()
        .filter_map(|own| own.created)
        .find(|&created| exchanges().any(|ix| tombstone.has(of_id(tree.id(ix), created as u64))));
    // Of a whole conversation, only the newest exchanges are known by their ids.
    by_id.or_else(|| {
        let is_known = tombstone.has(of_title(copy.info()))
            || exchanges().any(|ix| tombstone.has(of_shown(copy.summary(ix).shown)));
        let whole = tombstone.deletions.iter().filter(|own| is_known && own.newest.is_some());
        whole.filter_map(|own| own.created).min()
    })
}

/// A copy without what was deleted.
pub(crate) struct Survivors {
    pub(crate) record: Record,
    /// The copy is of a conversation that was deleted whole.
    pub(crate) is_of_deleted: bool,
    /// Its title is one that was deleted.
    pub(crate) has_deleted_title: bool,
    /// See `Incoming::independent`.
    pub(crate) independent: HashSet<(NodeId, StateKey)>,
    /// This and the next are for the writer's base.
    pub(crate) deleted_state: HashSet<u64>,
    pub(crate) contexts: Contexts,
}

/// None if the copy has nothing that was deleted.
///
/// `stored` is the conversation that has the id now. Nothing that it has counts as deleted.
pub(crate) fn survivors(
    tombstone: &Tombstone,
    (copy, info): (&impl Nodes, &Info),
    stored: Option<&Draft<'_>>,
    base: Option<&Base>,
) -> Result<Option<Survivors>> {
    let (tree, schema, created) = (copy.tree(), Schema::stored(info), info.created_at.micros());
    let applies = |own: &&Deletion| own.created.map_or(own.newest >= Some(created), |own| own == created);
    let deletions: Vec<&Deletion> = tombstone.deletions.iter().filter(applies).collect();
    let mut gone = vec![false; tree.len()];
    for (ix, deletion) in tree.all().flat_map(|ix| deletions.iter().map(move |&deletion| (ix, deletion))) {
        let time = Some(copy.summary(ix).created).filter(|_| schema == Schema::V2);
        let is_counted = || schema.exchanges(u64::from(ix) + 1) <= deletion.exchanges;
        let has_hashes =
            deletion.created.is_some() && (deletion.form == schema.number() || deletion.newest.is_none());
        gone[ix as usize] |= match has_hashes {
            true => tombstone.has(of_node(copy, ix, schema)),
            false => {
                time.is_none_or(|time| Some(time) <= deletion.newest)
                    && (is_counted() || (time.is_some() && time < deletion.newest))
            }
        };
    }
    if let Some(stored) =
        stored.filter(|own| own.info().created_at.micros() == created && gone.contains(&true))
    {
        spare_stored(
            &mut gone,
            tombstone,
            (copy, schema),
            stored,
            base.filter(|base| base.is_of(stored, schema)),
        );
    }
    let was_deleted = deletions.iter().any(|deletion| deletion.newest.is_some());
    let is_root = |ix: Ix| schema == Schema::V2 && tree.parent(ix).is_none();
    let lost_exchanges = tree.all().any(|ix| gone[ix as usize] && !is_root(ix));
    // A copy is of the deleted conversation unless the store has that again, with all that the copy has of it.
    let is_of_deleted = was_deleted
        && match stored.filter(|own| own.info().created_at.micros() == created && !lost_exchanges) {
            Some(stored) => has_lost_more(tombstone, (copy, info), stored, base)?,
            None => true,
        };
    (is_of_deleted || lost_exchanges)
        .then(|| without((copy, info), (&gone, tombstone), stored, base, is_of_deleted))
        .transpose()
}

/// Whether a copy that has no deleted exchange has something else that the store lost in the deletion.
fn has_lost_more(
    tombstone: &Tombstone,
    (copy, info): (&impl Nodes, &Info),
    stored: &Draft<'_>,
    base: Option<&Base>,
) -> Result<bool> {
    let schema = Schema::stored(info);
    // Whoever has read the conversation since may give it what it once had.
    if base.is_some_and(|base| base.is_of(stored, schema) && !base.has_outlived) {
        return Ok(false);
    }
    let earlier = base.map(|base| &base.deleted_state);
    Ok(stored.info().title != info.title && tombstone.has(of_title(info))
        || outlived::has_left_out(stored, info, base)
        || schema == Schema::V2 && state::is_lost_from_root(copy, stored, tombstone, earlier)?)
}

/// Takes the nodes that the store has off those that are gone. Two branches that a merge made of one node have
/// one hash, so the writer's base tells them apart, or else what they display.
fn spare_stored(
    gone: &mut [bool],
    tombstone: &Tombstone,
    (copy, schema): (&impl Nodes, Schema),
    stored: &Draft<'_>,
    base: Option<&Base>,
) {
    let stored_ids = base.map(Base::stored_ids).unwrap_or_default();
    let mut by_hash = HashMap::<_, Vec<Ix>>::default();
    for there in stored.tree().all() {
        by_hash.entry(of_node(stored, there, Schema::stored(stored.info()))).or_default().push(there);
    }
    for ix in copy.tree().all().filter(|&ix| schema == Schema::V1 || copy.tree().parent(ix).is_some()) {
        let own = copy.summary(ix);
        let is_it = |&there: &Ix| {
            let other = stored.summary(there);
            other.has_input == own.has_input
                && match stored_ids.get(copy.tree().id(ix)) {
                    Some(&id) => stored.tree().id(there) == id,
                    None => other.shown == own.shown || !tombstone.has(of_shown(own.shown)),
                }
        };
        gone[ix as usize] &=
            !by_hash.get(&of_node(copy, ix, schema)).is_some_and(|all| all.iter().any(is_it));
    }
}

/// The copy without the nodes that are gone, and without their state in any other node's snapshot.
fn without(
    (copy, info): (&impl Nodes, &Info),
    (gone, tombstone): (&[bool], &Tombstone),
    stored: Option<&Draft<'_>>,
    base: Option<&Base>,
    is_of_deleted: bool,
) -> Result<Survivors> {
    let tree = copy.tree();
    let root = tree.roots().first().copied().filter(|_| Schema::stored(info) == Schema::V2);
    let is_gone = |ix: Ix| if Some(ix) == root { is_of_deleted } else { gone[ix as usize] };
    let earlier = base.map(|base| base.deleted_state.clone()).unwrap_or_default();
    let scrubber = state::Scrubber::new(copy, Schema::stored(info), tombstone, earlier, is_gone)?;

    let mut contents = Vec::new();
    for ix in tree.all() {
        contents.push(match () {
            () if Some(ix) == root && is_of_deleted => {
                Some(match stored.and_then(|stored| Some((stored, *stored.tree().roots().first()?))) {
                    Some((stored, own)) if stored.tree().id(own) == tree.id(ix) => {
                        stored.exchange(own)?.into_owned()
                    }
                    _ => Exchange::new(info.created_at.clone(), Status::Ok, None),
                })
            }
            () if is_gone(ix) => late_reply(copy, ix, tombstone).transpose()?.filter(|_| is_of_deleted),
            () => Some(scrubber.exchange(ix)?),
        });
    }
    if let Some(stored) = stored {
        let stored_ids = base.map(Base::stored_ids).unwrap_or_default();
        let in_store = |ix: Ix| {
            let there = stored.tree().find(stored_ids.get(tree.id(ix)).copied().unwrap_or(tree.id(ix)))?;
            (stored.summary(there).created == copy.summary(ix).created).then_some(there)
        };
        state::refill_pins(&mut contents, copy, stored, in_store, is_gone)?;
    }
    // The root is now another conversation's, whose turns this writer's model never had.
    let mut tops =
        root.filter(|_| is_of_deleted).map(|root| tree.children(root).to_vec()).unwrap_or_default();
    while let Some(ix) = tops.pop() {
        let mut entries = contents[ix as usize].iter_mut().flat_map(|own| &mut own.state);
        match entries.find(|(key, _)| key == StateEntry::TURNS) {
            Some((_, turns)) => turns.mode = Mode::Snapshot,
            None => tops.extend(tree.children(ix)),
        }
    }
    let tree = tree.keeping(&contents.iter().map(Option::is_some).collect::<Vec<_>>())?;
    let contents = contents.into_iter().flatten().map(Into::into).collect();
    let record = Record::assemble(Header::from_stored(info, None), tree, contents);
    let has_deleted_title = tombstone.has(of_title(info));
    let (contexts, mut independent) = (scrubber.contexts()?, state::cut_off(copy, is_gone));
    independent.extend(base.iter().flat_map(|base| base.unchanged(&contexts)).cloned());
    Ok(Survivors {
        record,
        is_of_deleted,
        has_deleted_title,
        independent,
        contexts,
        deleted_state: scrubber.deleted,
    })
}

/// The reply alone, if the node had only its question when it was deleted.
fn late_reply(copy: &impl Nodes, ix: Ix, tombstone: &Tombstone) -> Option<Result<Exchange>> {
    let exchange = match copy.exchange(ix) {
        Ok(exchange) => exchange,
        Err(error) => return Some(Err(error)),
    };
    let mut prefixes = exchange.displayed().scan(Shown::default(), |shown, message| {
        *shown = shown.then(message);
        Some(*shown)
    });
    let had_question = tombstone.has(of_shown(prefixes.next().filter(|_| exchange.input.is_some())?));
    if !had_question || exchange.messages.is_empty() || prefixes.any(|shown| tombstone.has(of_shown(shown))) {
        return None;
    }
    let turns = exchange.entry(StateEntry::TURNS).map(|entry| {
        let all: Vec<Json> = entry.data.elements().collect();
        let reply =
            all.rsplit(|turn| turn.get("role").is_none_or(|role| role.as_str() != "\"assistant\"")).next();
        (
            StateEntry::TURNS.into(),
            StateEntry { data: Json::array(reply.unwrap_or_default()), ..entry.clone() },
        )
    });
    Some(Ok(Exchange { input: None, state: turns.into_iter().collect(), ..exchange.clone().into_owned() }))
}
