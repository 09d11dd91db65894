//! Reads one conversation of format 1, and gives the rows that it has today.

use crate::backend::{Read, Table};
use crate::chat::{Counter, TURNS};
use crate::codec::format_1::{AboutRow, BodyRow, HeadRow, Hole, NodeRow, RunRow};
use crate::codec::rows::{Life, Sizes};
use crate::codec::{Address, row};
use crate::json::Escaped;
use crate::model::{AsExchange, Editable, Info, Ix, Link, Nodes, Part, Tree};
use crate::shinychat::stored::{self, RULES};
use crate::tables::{Author, Changes, Draft, Head, Slot, Source, Values, fetch_shared, get_one};
use crate::{
    Error, Exchange, Header, Json, Mode, Node, Result, Schema, StateEntry, Timestamp, V1Node, limits,
};

fn mismatch() -> Error {
    Error::corrupt("a conversation's rows do not agree with each other")
}

/// The head as far as a list needs it. It vouches for no rows.
pub(super) fn listed_head(slot: Slot, bytes: &[u8]) -> Result<Head> {
    let (old, _) = row::decode::<HeadRow<'_>>(slot.table, &slot.key(), bytes)?;
    let mut info = Info {
        id: old.id.to_owned(),
        title: Escaped(old.title).into(),
        created_at: Timestamp::from_row(old.created_at.0, old.created_at.1),
        updated_at: Timestamp::from_row(old.updated_at.0, old.updated_at.1),
        metadata: None,
        counters: Default::default(),
    };
    (info[Counter::Responses], info[Counter::NextNode]) = (old.response_count, old.next_node_seq);
    (info[Counter::IsV1], info[Counter::TitleSource]) =
        ((!old.holds_exchanges).into(), old.title_source.into());
    let mut head = Head::new(info);
    (head.leaf, head.nodes, head.senders) = (old.leaf, old.nodes, old.senders);
    head.life = Life { revision: 1, generation: 1, written: old.updated_at.1, has_tombstone: false };
    head.sizes = Sizes { rows: old.stored_bytes, shared: 0, text: old.json_bytes, json: old.json_bytes };
    Ok(head)
}

/// The rows of today's format that store the conversation with this head. They are the same every time.
pub(super) fn translate(old: &dyn Read, slot: Slot, head_bytes: &[u8]) -> Result<Changes> {
    let (head, mut rows) = (listed_head(slot, head_bytes)?, Vec::new());
    old.scan(Table::Tree, &slot.key(), &mut |key, bytes| {
        row::unseal(Table::Tree, key, bytes)
            .map(|body| rows.push((Slot::number(key), body.to_vec(), row::fingerprint(bytes))))
    })?;
    let checksum = rows.iter().fold(0u64, |sum, (.., fingerprint)| sum.wrapping_add(*fingerprint));
    let Some(((0, about, _), runs)) = rows.split_first() else { return Err(mismatch()) };
    let mut reader = Reader { old, slot, runs: Vec::new(), values: Values::default(), body: None };
    let mut links = Vec::new();
    for (number, bytes, _) in runs {
        let (run, inline) = row::parse::<RunRow<'_>>(Table::Tree, bytes)?;
        if *number as usize != links.len() + 1 {
            return Err(mismatch());
        }
        for node in &run.nodes {
            let parent =
                Ix::try_from((links.len() as i64).wrapping_sub(node.parent)).map_err(|_| mismatch())?;
            let selected = node.flags & NodeRow::SELECTED != 0;
            links.push(Link {
                id: node.id.into(),
                parent: (node.parent != 0).then_some(parent),
                rank: node.rank,
                selected,
            });
        }
        reader.runs.push((number - 1, run, inline));
    }
    if checksum != row::parse::<HeadRow<'_>>(slot.table, head_bytes)?.0.checksum
        || links.len() != head.nodes as usize
    {
        return Err(mismatch());
    }

    let (about, payload) = row::parse::<AboutRow>(Table::Tree, about)?;
    let holes: Vec<_> =
        about.holes.iter().map(|&(offset, position)| (offset, Hole::Shared(position))).collect();
    let details = reader.fill(&about.frame.unpack(payload, &[])?, &holes, &about.shared, &[])?;
    let (schema, mut header) =
        (Schema::stored(&head.info), Header::from_stored(&head.info, Some(&Json::from_stored(details)?)));
    header.values = header.values.filter(Json::is_object);
    let (info, details) = header.undamaged()?.to_stored(schema)?;

    let mut draft = Draft::new(Source { tx: None, cache: None, rules: &RULES }, slot, info);
    draft.set_conversation_details(details.as_ref())?;
    draft.fill_with(Tree::from_links(links, head.leaf).map_err(|_| mismatch())?, |draft, ix| {
        let exchange = reader.exchange(draft, ix, schema)?;
        draft.set_exchange(ix, &exchange)
    })?;
    draft.set_author(Author::Informed);
    about.past_titles.iter().for_each(|&title| draft.note_overwritten("", Part::Title, title));
    head.senders.iter().rev().for_each(|&(sender, number)| _ = draft.note_sender(sender, number));
    draft.life_mut().generation = head.life.generation;
    draft.set_written(head.life.written);
    stored::note_dialect(&mut draft).and_then(|()| draft.encode())
}

struct Reader<'a> {
    old: &'a dyn Read,
    slot: Slot,
    /// Each with the position of its first node, and its body if that is in the same row.
    runs: Vec<(Ix, RunRow<'a>, &'a [u8])>,
    values: Values,
    /// That of the run which was read last.
    body: Option<Body>,
}

struct Body {
    run: usize,
    /// The turns of each node, and then the rest of each.
    pieces: Vec<Piece>,
}

/// Bytes, and where in them something else belongs.
type Piece = (Vec<u8>, Vec<(u32, Hole)>);

impl Reader<'_> {
    fn read_body(&self, position: usize) -> Result<Body> {
        let (first, run, inline) = &self.runs[position];
        let apart = |key: &[u8], bytes: &[u8]| {
            let body = row::unseal(Table::Exchanges, key, bytes)?;
            (row::fingerprint(bytes) == run.body_fingerprint).then(|| body.to_vec()).ok_or_else(mismatch)
        };
        let bytes = match inline.is_empty() {
            true => get_one(self.old, Table::Exchanges, self.slot.numbered(first + 1), apart)?
                .ok_or_else(mismatch)?,
            false => inline.to_vec(),
        };
        let (body, payload) = row::parse::<BodyRow>(Table::Exchanges, &bytes)?;
        let turns = body.turns.unpack(payload, &[])?;
        let rest = body.rest.unpack(payload.get(body.turns.packed_len()..).unwrap_or_default(), &turns)?;
        let (text, mut holes) = ([turns, rest].concat(), &body.holes[..]);
        let mut text = &text[..];
        let piece = |&(len, count): &(u32, u32)| {
            Some((text.split_off(..len as usize)?.to_vec(), holes.split_off(..count as usize)?.to_vec()))
        };
        let pieces: Vec<_> = body.pieces.iter().map(piece).collect::<Option<_>>().ok_or_else(mismatch)?;
        (pieces.len() == 2 * run.nodes.len()).then_some(Body { run: position, pieces }).ok_or_else(mismatch)
    }

    /// The text with its holes filled.
    fn fill(
        &mut self,
        text: &[u8],
        holes: &[(u32, Hole)],
        shared: &[(Address, u32)],
        above: &[u8],
    ) -> Result<Vec<u8>> {
        let (mut filled, mut done) = (Vec::new(), 0);
        for &(offset, hole) in holes {
            filled.extend_from_slice(text.get(done..offset as usize).ok_or_else(mismatch)?);
            done = offset as usize;
            filled.extend_from_slice(match hole {
                Hole::Copy(start, len) => {
                    above.get(start as usize..start as usize + len as usize).ok_or_else(mismatch)?
                }
                Hole::Shared(position) => {
                    let (address, _) = *shared.get(position as usize).ok_or_else(mismatch)?;
                    if !self.values.contains_key(&address) {
                        fetch_shared(self.old, self.slot.partition, vec![address], &mut self.values)?;
                    }
                    &self.values[&address]
                }
            });
            limits::check("the size of a node in bytes", filled.len(), limits::NODE_BYTES)
                .map_err(|_| mismatch())?;
        }
        filled.extend_from_slice(text.get(done..).ok_or_else(mismatch)?);
        Ok(filled)
    }

    /// `draft` has the nodes above this one.
    fn exchange(&mut self, draft: &Draft<'_>, ix: Ix, schema: Schema) -> Result<Exchange> {
        let position = self.runs.partition_point(|(first, ..)| *first <= ix) - 1;
        let body = self
            .body
            .take()
            .filter(|body| body.run == position)
            .map_or_else(|| self.read_body(position), Ok)?;
        let (first, run, _) = &self.runs[position];
        let (at, shared) = ((ix - first) as usize, run.shared.clone());
        let NodeRow { flags, chain, .. } = run.nodes[at];
        let above = if chain > 0 { turns_above(draft, ix)? } else { Vec::new() };
        let [(turns, turn_holes), (rest, rest_holes)] =
            [at, body.pieces.len() / 2 + at].map(|piece| &body.pieces[piece]);
        let turns =
            Json::from_stored([b"[", &self.fill(turns, turn_holes, &shared, &above)?[..], b"]"].concat())?;
        let rest = Json::from_stored(self.fill(rest, rest_holes, &shared, &[])?)?;
        self.body = Some(body);

        let unreadable = |_| Error::corrupt(format!("node {:?} is unreadable", draft.tree().id(ix)));
        let mut exchange = match schema {
            Schema::V1 => {
                Node::<V1Node>::from_json("", &rest).map_err(unreadable)?.content.as_exchange().into_owned()
            }
            Schema::V2 => {
                Exchange::clone(&Node::<Exchange>::from_json("", &rest).map_err(unreadable)?.content)
            }
        };
        let has_turns = flags & (NodeRow::DELTA | NodeRow::SNAPSHOT) != 0;
        if let Some((_, entry)) =
            exchange.state.iter_mut().find(|(key, _)| has_turns && key == StateEntry::TURNS)
        {
            entry.data = turns;
        }
        Ok(exchange)
    }
}

/// The turns at a node's parent, whatever their kinds, from which a snapshot could copy.
fn turns_above(draft: &Draft<'_>, ix: Ix) -> Result<Vec<u8>> {
    let (mut nodes, mut turns) = (Vec::new(), Vec::new());
    for above in draft.tree().ancestry(draft.tree().parent(ix)) {
        let Some(own) = draft.summary(above).entry(TURNS).filter(|own| own.label.shape.is_json_list()) else {
            continue;
        };
        nodes.push(above);
        if own.label.mode == Mode::Snapshot {
            break;
        }
    }
    nodes.reverse();
    draft.read_payloads(&nodes, TURNS, &mut turns).map(|()| turns)
}
