//! A record in a file: on its own, or wrapped with its partition as `export` writes it.

use super::repair::{self, Loaded};
use crate::json::ObjectWriter;
use crate::shinychat::merge::MadeFrom;
use crate::{AnyRecord, Error, Json, Partition, RecordV1, Result, Text, Timestamp, limits};

/// A conversation on its way into a store.
pub(crate) struct Envelope {
    /// None for a bare record.
    pub(crate) partition: Option<Partition>,
    pub(crate) record: AnyRecord,
    pub(crate) original: Option<RecordV1>,
    /// The time of its last write in microseconds, if that is not its `updated_at`.
    pub(crate) written: Option<i64>,
    pub(crate) repairs: Vec<String>,
    pub(crate) made_from: MadeFrom,
}

impl Envelope {
    pub(super) fn new(partition: Option<Partition>, Loaded { record, repairs }: Loaded) -> Self {
        Self { partition, record, original: None, written: None, repairs, made_from: MadeFrom::Record }
    }

    /// Whether the JSON is meant as a record, though it may be a damaged one.
    pub(super) fn is_record(json: &Json) -> bool {
        json.members().any(|(key, _)| matches!(key.raw(), "record" | "nodes" | "schema_version"))
            || Self::read(json).is_ok()
    }

    pub(super) fn read(json: &Json) -> Result<Self> {
        let (mut chat_id, mut scope, mut named, mut record, mut original) = (None, None, true, None, None);
        let mut written = None;
        for (key, value) in json.members() {
            match key.raw() {
                "chat_id" => chat_id = value.as_text(),
                "scope" => scope = value.as_text(),
                "named" => named = value.as_bool() != Some(false),
                "written_at" => written = value.as_text(),
                "record" => record = Some(value),
                "original" => original = Some(value).filter(|value| !value.is_null()),
                "schema_version" | "nodes" => return Self::bare(json),
                _ => {}
            }
        }
        let Some(record) = record else { return Self::bare(json) };
        let (chat_id, scope) = chat_id
            .zip(scope)
            .ok_or_else(|| Error::record("chat_id and scope", "must be strings beside record"))?;
        let partition =
            if named { Partition::new(chat_id, scope) } else { Partition::unnamed(chat_id, scope) };
        original.iter().chain([&record]).try_for_each(|json| limits::check_nesting(json.as_str(), 0))?;
        let original = original
            .as_ref()
            .map(RecordV1::from_json)
            .transpose()
            .map_err(|error| error.within("original"))?;
        let written =
            written.map(|time| time.escaped().parse::<Timestamp>()).transpose()?.map(|time| time.micros());
        Ok(Self { original, written, ..Self::new(Some(partition), repair::record(&record)?) })
    }

    fn bare(json: &Json) -> Result<Self> {
        limits::check_nesting(json.as_str(), 0)?;
        Self::new(None, repair::record(json)?).unless_foreign()
    }

    /// Another product's record can pass for an empty one of ours, with its messages under unknown keys.
    pub(super) fn unless_foreign(self) -> Result<Self> {
        let mut unknown = vec![&self.record.header().extra];
        let is_empty = match &self.record {
            AnyRecord::V1(record) => record.nodes().map(|node| node.content()).all(|side| {
                unknown.push(&side.extra);
                side.ui.is_none() && side.turns.inside().is_empty()
            }),
            AnyRecord::V2(record) => {
                record.nodes().map(|node| node.content()).all(|own| own.displayed().next().is_none())
            }
        };
        let could_be_messages = |(key, value): &&(Text, Json)| {
            key == "content"
                || value.elements().next().is_some()
                || value.members().any(|(_, inner)| inner.is_object() || inner.is_array())
        };
        match unknown.into_iter().flatten().find(could_be_messages).filter(|_| is_empty) {
            Some((key, _)) => Err(Error::record(
                format!("{key:?}"),
                "is in no shinychat record, and nothing else here is a message; it would be imported empty",
            )),
            None => Ok(self),
        }
    }
}

/// One line of an export, with its line feed.
pub(crate) fn envelope(
    partition: &Partition,
    record: &AnyRecord,
    original: Option<&RecordV1>,
    written: i64,
) -> String {
    let mut line = String::new();
    let mut object = ObjectWriter::new(&mut line);
    object.text("chat_id", partition.chat_id());
    object.text("scope", partition.scope());
    if !partition.is_named() {
        object.scalar("named", false);
    }
    if let Some(time) =
        Timestamp::from_micros(written).ok().filter(|_| written != record.header().updated_at.micros())
    {
        object.string("written_at", time.as_str());
    }
    object.key("record").push_str(&record.to_json().to_portable());
    if let Some(original) = original {
        object.key("original").push_str(&original.to_json().to_portable());
    }
    object.end();
    line + "\n"
}
