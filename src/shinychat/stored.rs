//! Records as conversations of the core, and back.
//!
//! A v2 node is an exchange. A v1 node is an exchange too, whose messages are its `ui` and whose only entry is
//! a delta of turns, so a v1 record is stored incrementally and comes back as it was written.

use super::merge::{Base, Lineage};
use super::{Body, sharing};
use crate::chat::{Counter, TURNS, plain};
use crate::codec::rows::Life;
use crate::model::{Info, Ix, Nodes, Shape, Wanted};
use crate::tables::{Draft, Rules, Slot, Source};
use crate::{
    AnyRecord, Content, Dialect, Error, Header, Json, NodeContent, Record, Result, Schema, Text, TitleSource,
    limits,
};

/// The key under which a whole record carries the conversation's metadata.
pub(crate) const METADATA: &str = "turntree:metadata";

const BLANK_DETAILS: &str = "[{},null,{},{}]";

pub(crate) static RULES: Rules = Rules {
    shareable: sharing::shareable,
    entry_depth: |info| if Schema::stored(info) == Schema::V1 { 3 } else { 5 },
};

impl Schema {
    pub(crate) fn stored(info: &Info) -> Self {
        if info[Counter::IsV1] == 1 { Self::V1 } else { Self::V2 }
    }

    /// How many exchanges so many nodes make. A root is none, and two v1 nodes are one.
    pub(crate) fn exchanges(self, nodes: u64) -> u64 {
        if self == Self::V1 { nodes.div_ceil(2) } else { nodes.saturating_sub(1) }
    }
}

impl TitleSource {
    pub(crate) fn stored(info: &Info) -> Option<Self> {
        [Self::Llm, Self::User].into_iter().find(|&own| Self::number(Some(own)) == info[Counter::TitleSource])
    }

    pub(crate) fn number(source: Option<Self>) -> i64 {
        source.map_or(0, |source| 1 + source as i64)
    }
}

/// A record's client, bookmark, values and unknown keys as they are stored. None if all are blank.
pub(super) fn details(fields: [Json; 4]) -> Option<Json> {
    Some(Json::array(fields)).filter(|details| details.as_str() != BLANK_DETAILS)
}

pub(super) fn blank_details() -> Json {
    Json::trusted(BLANK_DETAILS.to_owned())
}

impl Header {
    fn is_well_formed(&self) -> bool {
        self.client_info.is_object() && self.values.as_ref().is_none_or(Json::is_object)
    }

    /// For one that was read from the store, where a malformed field is damage and not the caller's mistake.
    pub(crate) fn undamaged(self) -> Result<Self> {
        self.is_well_formed()
            .then_some(self)
            .ok_or_else(|| Error::corrupt("a record's own fields are malformed"))
    }

    /// The small fields, and the others as [`details`].
    pub(crate) fn to_stored(&self, schema: Schema) -> Result<(Info, Option<Json>)> {
        if !self.is_well_formed() {
            return Err(Error::record("client_info and values", "must be objects"));
        }
        let is_metadata = |(key, value): &&(Text, Json)| key == METADATA && value.is_object();
        let mut info = Info {
            id: self.id.clone(),
            title: self.title.clone(),
            created_at: self.created_at.clone(),
            updated_at: self.updated_at.clone(),
            metadata: self.extra.iter().find(is_metadata).map(|(_, value)| value.detached()),
            counters: Default::default(),
        };
        (info[Counter::Responses], info[Counter::NextNode]) = (self.response_count, self.next_node_seq);
        info[Counter::IsV1] = (schema == Schema::V1).into();
        info[Counter::TitleSource] = TitleSource::number(self.title_source);
        let details = details([
            self.client_info.clone(),
            self.bookmark_state_id.as_ref().map_or_else(Json::null, Json::from),
            self.values.clone().filter(|_| schema == Schema::V1).unwrap_or_else(Json::empty_object),
            Json::object(self.extra.iter().filter(|member| !is_metadata(member)).cloned()),
        ]);
        Ok((info, details))
    }

    pub(crate) fn from_stored(info: &Info, details: Option<&Json>) -> Self {
        let mut fields = details.into_iter().flat_map(Json::elements);
        let (client_info, bookmark, values, extra) =
            (fields.next(), fields.next(), fields.next(), fields.next());
        let extra = extra.iter().flat_map(Json::members).map(|(key, value)| (key.into(), value));
        Self {
            id: info.id.clone(),
            title: info.title.clone(),
            title_source: TitleSource::stored(info),
            response_count: info[Counter::Responses],
            created_at: info.created_at.clone(),
            updated_at: info.updated_at.clone(),
            client_info: client_info.unwrap_or_else(Json::empty_object),
            next_node_seq: info[Counter::NextNode],
            bookmark_state_id: bookmark.and_then(|bookmark| bookmark.as_text()),
            values,
            extra: extra.chain(info.metadata.clone().map(|metadata| (METADATA.into(), metadata))).collect(),
        }
    }
}

/// A draft that stores this record from nothing.
pub(crate) fn draft_of<'t>(source: Source<'t>, slot: Slot, record: &AnyRecord) -> Result<Draft<'t>> {
    let (info, _) = record.header().to_stored(record.schema())?;
    let mut draft = Draft::new(source, slot, info);
    match record {
        AnyRecord::V1(record) => fill(&mut draft, record),
        AnyRecord::V2(record) => fill(&mut draft, record),
    }
    .map(|()| draft)
}

/// Gives a draft with no nodes all of this record.
pub(crate) fn fill<C: NodeContent>(draft: &mut Draft<'_>, record: &Record<C>) -> Result<()> {
    let (info, details) = record.header.to_stored(C::SCHEMA)?;
    *draft.info_mut() = info;
    draft.set_conversation_details(details.as_ref())?;
    draft.fill(record)
}

/// Keeps the dialect up to date, from the active leaf or else the newest node.
pub(crate) fn note_dialect(draft: &mut Draft<'_>) -> Result<()> {
    let Some(ix) = draft
        .tree()
        .leaf()
        .or(draft.tree().all().last())
        .filter(|_| Dialect::of(draft.info()) == Dialect::Any)
    else {
        return Ok(());
    };
    for ix in [ix].into_iter().chain(draft.tree().parent(ix)) {
        let turns = draft.summary(ix).entry(TURNS).filter(|turns| turns.payload.bytes > 0);
        let is_foreign = draft
            .summary(ix)
            .entries
            .iter()
            .any(|entry| matches!(entry.label.shape, Shape::Bytes | Shape::ByteList));
        let dialect = match (turns.map(|turns| turns.label.shape), draft.shown(ix)?.first()) {
            (Some(Shape::Strings), _) => Dialect::R,
            (_, Some(first)) if plain::is_plain(first) && Schema::stored(draft.info()) == Schema::V2 => {
                Dialect::Plain
            }
            _ if is_foreign => Dialect::Plain,
            (Some(_), _) => Dialect::Python,
            (None, _) => continue,
        };
        draft.info_mut()[Counter::Dialect] = dialect as i64;
        return Ok(());
    }
    Ok(())
}

/// The whole conversation, in the schema that it is stored in.
pub(crate) fn record(draft: &Draft<'_>) -> Result<AnyRecord> {
    match Schema::stored(draft.info()) {
        Schema::V1 => record_as(draft).map(AnyRecord::V1),
        Schema::V2 => record_as(draft).map(AnyRecord::V2),
    }
}

pub(crate) fn record_as<C: NodeContent>(draft: &Draft<'_>) -> Result<Record<C>> {
    assemble(draft, draft.info(), draft.conversation_details()?.as_ref())
}

pub(crate) fn assemble<C: NodeContent>(
    nodes: &impl Nodes,
    info: &Info,
    details: Option<&Json>,
) -> Result<Record<C>> {
    let all: Vec<Ix> = nodes.tree().all().collect();
    let bytes = all.iter().map(|&ix| nodes.summary(ix).json_bytes()).sum();
    limits::check("the size of a whole record in bytes", bytes, limits::RECORD_BYTES)?;
    nodes.prefetch(&all, Wanted::All)?;
    let contents = all.into_iter().map(|ix| content(nodes, ix)).collect::<Result<_>>()?;
    Ok(Record::assemble(Header::from_stored(info, details).undamaged()?, nodes.tree().clone(), contents))
}

impl AnyRecord {
    pub(crate) fn lineage(&self) -> &Lineage {
        match self {
            Self::V1(record) => &record.lineage,
            Self::V2(record) => &record.lineage,
        }
    }

    /// The base of a record that says just what the store does.
    pub(crate) fn base(&self, slot: Slot, life: Life) -> Result<Base> {
        let (info, details) = self.header().to_stored(self.schema())?;
        Ok(match self {
            Self::V1(record) => Base::of(slot, life, record, (&info, details.as_ref())),
            Self::V2(record) => Base::of(slot, life, record, (&info, details.as_ref())),
        })
    }
}

pub(crate) fn content<C: NodeContent>(nodes: &impl Nodes, ix: Ix) -> Result<Content<C>> {
    let content = <C as Body>::from_exchange(nodes.exchange(ix)?.into_owned());
    Ok(Content::with_summary(content, nodes.summary(ix).clone()))
}

/// The conversation as v2. One that is stored as v1 is upgraded in memory, in a draft that can take its place.
pub(crate) fn upgraded(draft: Draft<'_>) -> Result<(Draft<'_>, Option<Conversion>)> {
    if Schema::stored(draft.info()) == Schema::V2 {
        return Ok((draft, None));
    }
    let original: crate::RecordV1 = record_as(&draft)?;
    let (upgrade, mut next) = (original.upgrade(), draft.successor());
    fill(&mut next, &upgrade.record)?;
    Ok((next, Some(Conversion { original, lossless: upgrade.lossless })))
}

/// What a v1 conversation was before it became v2.
pub(crate) struct Conversion {
    pub(crate) original: crate::RecordV1,
    pub(crate) lossless: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn malformed_stored_fields_are_damage() {
        let (info, _) = Header::new("c", "Tides").to_stored(Schema::V2).unwrap();
        let read = |details| Header::from_stored(&info, Some(&Json::parse(details).unwrap())).undamaged();
        assert!(read(BLANK_DETAILS).is_ok());
        for details in ["[1,null,{},{}]", "[{},null,[],{}]"] {
            assert!(matches!(read(details), Err(Error::Corrupt { .. })), "{details}");
        }
    }
}
