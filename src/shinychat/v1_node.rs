//! The content of a v1 node.

use std::borrow::Cow;

use super::{Body, NodeContent, required};
use crate::json::{Escaped, Members, ObjectWriter, Reader};
use crate::model::AsExchange;
use crate::{
    AnyRecord, Error, Exchange, Json, Message, Mode, Record, Result, Schema, StateEntry, Status, Timestamp,
};

/// The content of a v1 node: one side of an exchange, either the user's turn or the whole reply.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct V1Node {
    /// The list of turns that this side adds to the model's context.
    pub turns: Json,
    /// What was displayed. Without it, shinychat redraws the node from its turns.
    pub ui: Option<Vec<Message>>,
    /// Keys that the schema does not name.
    pub extra: Members,
}

#[derive(Default)]
pub(crate) struct Fields {
    turns: Option<Json>,
    ui: Option<Vec<Message>>,
    extra: Members,
}

impl V1Node {
    /// The fields of a node whose turns are in a journal.
    pub(crate) fn blank_fields() -> Fields {
        Fields { turns: Some(Json::empty_array()), ..Fields::default() }
    }
}

impl AsExchange for V1Node {
    /// A side has no time, and is pending until it has a `ui`.
    fn as_exchange(&self) -> Cow<'_, Exchange> {
        let status = if self.ui.is_some() { Status::Ok } else { Status::Pending };
        Cow::Owned(Exchange {
            messages: self.ui.clone().unwrap_or_default(),
            state: vec![(
                StateEntry::TURNS.into(),
                StateEntry::new("turns", Mode::Delta, self.turns.clone()),
            )],
            extra: self.extra.clone(),
            ..Exchange::new(Timestamp::epoch(), status, None)
        })
    }
}

impl NodeContent for V1Node {}

impl Body for V1Node {
    const SCHEMA: Schema = Schema::V1;
    const PARENT_KEY: &str = "parent";
    const LEAF_KEY: &str = "current_leaf";

    type Fields = Fields;

    fn read_field(fields: &mut Fields, key: Escaped<'_>, reader: &mut Reader<'_>) -> Result<()> {
        match key.raw() {
            "turns" => fields.turns = Some(reader.value()),
            "ui" => {
                fields.ui =
                    reader.optional(|reader| reader.list("ui", |reader| Message::read(reader, "ui")))?
            }
            _ => fields.extra.push((key.into(), reader.value())),
        }
        Ok(())
    }

    fn from_fields(Fields { turns, ui, extra }: Fields) -> Result<Self> {
        let turns = required(turns, "turns")?;
        if turns.is_array() {
            Ok(Self { turns, ui, extra })
        } else {
            Err(Error::record("turns", "must be a list"))
        }
    }

    fn write_fields(&self, object: &mut ObjectWriter<'_>) {
        object.json("turns", &self.turns);
        match &self.ui {
            Some(ui) => Message::write_all(object.key("ui"), ui),
            None => object.null("ui"),
        }
        object.members(&self.extra);
    }

    fn from_exchange(mut exchange: Exchange) -> Self {
        let turns = exchange.state.pop().map_or_else(Json::empty_array, |(_, entry)| entry.data);
        Self {
            turns,
            ui: (exchange.status != Status::Pending).then_some(exchange.messages),
            extra: exchange.extra,
        }
    }

    fn into_any(record: Record<Self>) -> AnyRecord {
        AnyRecord::V1(record)
    }
}
