//! The content of a v2 node.

use super::{Body, Kind, Marks, NodeContent, required};
use crate::json::{Escaped, Members, ObjectWriter, Reader, scan};
use crate::{AnyRecord, Checkpoint, Json, Message, Mode, Record, Result, Schema, Status, Text, Timestamp};

/// The content of a v2 node: a user's input, the response to it, and the state that it left.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Exchange {
    /// When the exchange was opened.
    pub created_at: Timestamp,
    /// How the response ended.
    pub status: Status,
    /// What the user sent. The root, and output that nobody asked for, have none.
    pub input: Option<Message>,
    /// What was displayed after the input.
    pub messages: Vec<Message>,
    /// State entries by key, in order.
    pub state: Vec<(Text, StateEntry)>,
    /// `{"message": ...}`, with status `error`.
    pub error: Option<Json>,
    /// As stored; see [`NodeRef::checkpoint`](crate::NodeRef::checkpoint) for the one in effect.
    pub checkpoint: Option<Checkpoint>,
    /// Whether this is an edit that was never sent to the model.
    pub not_sent: Option<bool>,
    /// Keys that the schema does not name.
    pub extra: Members,
}

/// One piece of a node's state.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StateEntry {
    /// What wrote `data`: for turns, `chatlas` or `turns`.
    pub kind: Text,
    /// The version of that kind.
    pub version: i64,
    /// Whether `data` extends the parent's state or replaces it.
    pub mode: Mode,
    /// The state itself.
    pub data: Json,
    /// Keys that the schema does not name.
    pub extra: Members,
}

impl StateEntry {
    /// The key of the model's turns.
    pub const TURNS: &str = "shinychat:turns";
    /// The key of the system prompt.
    pub const SYSTEM_PROMPT: &str = "shinychat:system_prompt";
    /// The key of the app's values.
    pub const VALUES: &str = "shinychat:values";
    /// Written by development versions of shinychat. It is kept, and means nothing.
    const PREPARATION: &str = "shinychat:preparation";

    /// An entry of version 1.
    pub fn new(kind: impl Into<Text>, mode: Mode, data: Json) -> Self {
        Self { kind: kind.into(), version: 1, mode, data, extra: Vec::new() }
    }

    pub(crate) fn system_prompt(prompt: &Text) -> Self {
        Self::new("system_prompt", Mode::Snapshot, prompt.into())
    }

    pub(crate) fn values(values: Json) -> Self {
        Self::new("values", Mode::Snapshot, values)
    }

    /// Why no fold can pass this entry under `key`, if none can.
    pub(crate) fn fault(&self, key: &str) -> Option<&'static str> {
        let is_snapshot_of =
            |kind: &str| self.kind == kind && self.version == 1 && self.mode == Mode::Snapshot;
        let (good, otherwise) = match key {
            Self::PREPARATION => return None,
            _ if self.kind.escaped().is_empty() => return Some("has an empty kind"),
            _ if self.version < 1 => return Some("has a version below 1"),
            Self::TURNS => {
                // R's turns are strings.
                let turns = self.data.inside();
                let is_turn = |at: usize| matches!(turns.as_bytes().get(at), Some(b'{' | b'"'));
                let good = self.data.is_array() && scan::elements(turns).all(|turn| is_turn(turn.start));
                (good, "must hold a list of objects")
            }
            Self::SYSTEM_PROMPT => (
                is_snapshot_of("system_prompt") && (self.data.is_null() || self.data.as_escaped().is_some()),
                "must be a version 1 snapshot of kind system_prompt that holds a string or null",
            ),
            Self::VALUES => (
                is_snapshot_of("values") && self.data.is_object(),
                "must be a version 1 snapshot of kind values that holds an object",
            ),
            _ => (false, "is not a known key"),
        };
        (!good).then_some(otherwise)
    }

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

    fn write(&self, out: &mut String, data: &str) {
        let mut object = ObjectWriter::new(out);
        object.text("kind", &self.kind);
        object.scalar("version", self.version);
        object.string("mode", self.mode.as_str());
        object.key("data").push_str(data);
        object.members(&self.extra);
        object.end();
    }
}

impl Exchange {
    /// An exchange with no messages, state or checkpoint.
    pub fn new(created_at: Timestamp, status: Status, input: Option<Message>) -> Self {
        Self {
            created_at,
            status,
            input,
            messages: Vec::new(),
            state: Vec::new(),
            error: None,
            checkpoint: None,
            not_sent: None,
            extra: Vec::new(),
        }
    }

    /// The node's own entry under `key`.
    pub fn entry(&self, key: &str) -> Option<&StateEntry> {
        self.state.iter().find(|(own, _)| own == key).map(|(_, entry)| entry)
    }

    /// Sets the node's own entry under `key`, or removes it.
    pub fn set_entry(&mut self, key: &str, entry: Option<StateEntry>) {
        match (self.state.iter_mut().find(|(own, _)| own == key), entry) {
            (Some((_, old)), Some(entry)) => *old = entry,
            (None, Some(entry)) => self.state.push((key.into(), entry)),
            (_, None) => self.state.retain(|(own, _)| own != key),
        }
    }

    /// What the exchange displays: its input, if any, and then its messages.
    pub fn displayed(&self) -> impl Iterator<Item = &Message> {
        self.input.iter().chain(&self.messages)
    }

    /// The stored checkpoint, or the one that the status implies.
    pub(crate) fn effective_checkpoint(&self, is_root: bool) -> Checkpoint {
        let settled = self.status != Status::Pending || (is_root && self.displayed().next().is_none());
        self.checkpoint.unwrap_or(if settled { Checkpoint::Valid } else { Checkpoint::Candidate })
    }

    /// Why no fold can pass this node, if none can.
    pub(crate) fn fault(&self) -> Option<String> {
        self.state.iter().find_map(|(key, entry)| Some(format!("{key:?} {}", entry.fault(key.escaped())?)))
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

    fn write_fields(&self, object: &mut ObjectWriter<'_>, turns: Option<&str>) {
        object.string("created_at", self.created_at.as_str());
        object.string("status", self.status.as_str());
        if let Some(input) = &self.input {
            object.json("input", input.json());
        }
        Message::write_all(object.key("messages"), &self.messages);
        let mut state = ObjectWriter::new(object.key("state"));
        let mut turns = turns;
        for (key, entry) in &self.state {
            let stand_in = turns.take_if(|_| key == StateEntry::TURNS);
            entry.write(state.key(key.escaped()), stand_in.unwrap_or(entry.data.as_str()));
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

    fn marks(&self) -> Marks {
        let turns = self.entry(StateEntry::TURNS).filter(|entry| entry.data.is_array());
        Marks {
            turns: turns.map(|entry| entry.mode),
            kind: turns.map(|entry| Kind::of(&entry.kind, entry.version)).unwrap_or_default(),
            prompt: self.entry(StateEntry::SYSTEM_PROMPT).is_some_and(|entry| !entry.data.is_null()),
            values: self.entry(StateEntry::VALUES).is_some(),
            malformed: self.fault().is_some(),
        }
    }

    fn turns(&self) -> Option<&Json> {
        self.entry(StateEntry::TURNS).map(|entry| &entry.data).filter(|data| data.is_array())
    }

    fn turns_mut(&mut self) -> Option<&mut Json> {
        self.state.iter_mut().find(|(key, _)| key == StateEntry::TURNS).map(|(_, entry)| &mut entry.data)
    }

    fn messages(&self) -> &[Message] {
        &self.messages
    }

    fn identity(&self) -> String {
        self.input.as_ref().map(Message::identity).unwrap_or_default()
    }

    fn same(&self, other: &Self) -> bool {
        let plain = |exchange: &Self| Self {
            input: exchange.input.as_ref().map(Message::without_nulls),
            messages: exchange.messages.iter().map(Message::without_nulls).collect(),
            ..exchange.clone()
        };
        self.messages.len() == other.messages.len()
            && self.state == other.state
            && plain(self) == plain(other)
    }

    fn as_exchange(&self) -> Option<&Exchange> {
        Some(self)
    }

    fn as_exchange_mut(&mut self) -> Option<&mut Exchange> {
        Some(self)
    }

    fn into_any(record: Record<Self>) -> AnyRecord {
        AnyRecord::V2(record)
    }
}
