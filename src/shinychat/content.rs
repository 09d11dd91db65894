//! What the two schemas' nodes have in common, and the JSON of a v2 node.

use std::fmt;

use super::required;
use crate::json::{Escaped, Members, ObjectWriter, Reader};
use crate::model::AsExchange;
use crate::{
    AnyRecord, Checkpoint, Exchange, Json, Message, Record, Result, Schema, StateEntry, Status, Text,
    Timestamp,
};

/// What a node holds apart from its links: an [`Exchange`] in v2, a [`V1Node`](crate::V1Node) in v1.
#[allow(private_bounds, reason = "the trait is sealed")]
pub trait NodeContent: Body {}

pub(crate) trait Body: AsExchange + PartialEq + fmt::Debug + Send + Sync + 'static {
    const SCHEMA: Schema;
    const PARENT_KEY: &str;
    const LEAF_KEY: &str;

    /// The fields read so far.
    type Fields: Default;

    fn read_field(fields: &mut Self::Fields, key: Escaped<'_>, reader: &mut Reader<'_>) -> Result<()>;

    fn from_fields(fields: Self::Fields) -> Result<Self>;

    fn write_fields(&self, object: &mut ObjectWriter<'_>);

    /// The inverse of [`AsExchange::as_exchange`].
    fn from_exchange(exchange: Exchange) -> Self;

    fn into_any(record: Record<Self>) -> AnyRecord;
}

impl StateEntry {
    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let (mut kind, mut version, mut mode, mut data, mut extra) = (None, None, None, None, Vec::new());
        reader.object("the entry", |reader, key| {
            match key.raw() {
                "kind" => kind = Some(reader.text("kind")?),
                "version" => version = Some(reader.integer("version")?),
                "mode" => mode = Some(reader.escaped("mode")?.raw().parse()?),
                "data" => data = Some(reader.value()),
                _ => extra.push((key.into(), reader.value())),
            }
            Ok(())
        })?;
        Ok(Self {
            kind: required(kind, "kind")?,
            version: required(version, "version")?,
            mode: required(mode, "mode")?,
            data: required(data, "data")?,
            extra,
        })
    }

    fn write(&self, out: &mut String) {
        let mut object = ObjectWriter::new(out);
        object.text("kind", &self.kind);
        object.scalar("version", self.version);
        object.string("mode", self.mode.as_str());
        object.json("data", &self.data);
        object.members(&self.extra);
        object.end();
    }
}

#[derive(Default)]
pub(crate) struct Fields {
    created_at: Option<Timestamp>,
    status: Option<Status>,
    input: Option<Message>,
    messages: Vec<Message>,
    state: Vec<(Text, StateEntry)>,
    error: Option<Json>,
    checkpoint: Option<Checkpoint>,
    not_sent: Option<bool>,
    extra: Members,
}

impl NodeContent for Exchange {}

impl Body for Exchange {
    const SCHEMA: Schema = Schema::V2;
    const PARENT_KEY: &str = "parent_id";
    const LEAF_KEY: &str = "active_leaf";

    type Fields = Fields;

    fn read_field(fields: &mut Fields, key: Escaped<'_>, reader: &mut Reader<'_>) -> Result<()> {
        let field = key.raw();
        match field {
            "created_at" => fields.created_at = Some(Timestamp::read(reader, field)?),
            "status" => fields.status = Some(reader.escaped(field)?.raw().parse()?),
            "input" => fields.input = reader.optional(|reader| Message::read(reader, field))?,
            "messages" => fields.messages = reader.list(field, |reader| Message::read(reader, field))?,
            "state" => reader.object(field, |reader, key| {
                let key = Text::from(key);
                let entry =
                    StateEntry::read(reader).map_err(|error| error.within(format_args!("state {key:?}")))?;
                fields.state.push((key, entry));
                Ok(())
            })?,
            "error" => fields.error = reader.optional(|reader| reader.map(field))?,
            "checkpoint" => {
                fields.checkpoint = reader.optional(|reader| reader.escaped(field)?.raw().parse())?
            }
            "not_sent" => fields.not_sent = reader.optional(|reader| reader.boolean(field))?,
            _ => fields.extra.push((key.into(), reader.value())),
        }
        Ok(())
    }

    fn from_fields(fields: Fields) -> Result<Self> {
        let Fields { created_at, status, input, messages, state, error, checkpoint, not_sent, extra } =
            fields;
        let (created_at, status) = (required(created_at, "created_at")?, required(status, "status")?);
        Ok(Self { created_at, status, input, messages, state, error, checkpoint, not_sent, extra })
    }

    fn write_fields(&self, object: &mut ObjectWriter<'_>) {
        object.string("created_at", self.created_at.as_str());
        object.string("status", self.status.as_str());
        if let Some(input) = &self.input {
            object.json("input", input.json());
        }
        Message::write_all(object.key("messages"), &self.messages);
        let mut state = ObjectWriter::new(object.key("state"));
        for (key, entry) in &self.state {
            entry.write(state.key(key.escaped()));
        }
        state.end();
        if let Some(error) = &self.error {
            object.json("error", error);
        }
        if let Some(checkpoint) = self.checkpoint {
            object.string("checkpoint", checkpoint.as_str());
        }
        if let Some(not_sent) = self.not_sent {
            object.scalar("not_sent", not_sent);
        }
        object.members(&self.extra);
    }

    fn from_exchange(exchange: Exchange) -> Self {
        exchange
    }

    fn into_any(record: Record<Self>) -> AnyRecord {
        AnyRecord::V2(record)
    }
}
