//! The content of a v1 node.

use super::{Body, Kind, Marks, NodeContent, required};
use crate::json::{Escaped, Members, Nulls, ObjectWriter, Reader};
use crate::{AnyRecord, Error, Json, Message, Mode, Record, Result, Schema};

/// The content of a v1 node: one side of an exchange, either the user's turn or the whole reply.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Side {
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

impl Side {
    /// The fields of a node whose turns are in a journal.
    pub(crate) fn blank_fields() -> Fields {
        Fields { turns: Some(Json::empty_array()), ..Fields::default() }
    }
}

impl NodeContent for Side {}

impl Body for Side {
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

    fn write_fields(&self, object: &mut ObjectWriter<'_>, turns: Option<&str>) {
        object.key("turns").push_str(turns.unwrap_or(self.turns.as_str()));
        match &self.ui {
            Some(ui) => Message::write_all(object.key("ui"), ui),
            None => object.null("ui"),
        }
        object.members(&self.extra);
    }

    fn marks(&self) -> Marks {
        Marks { turns: Some(Mode::Delta), kind: Kind::TURNS, ..Marks::default() }
    }

    fn turns(&self) -> Option<&Json> {
        Some(&self.turns)
    }

    fn turns_mut(&mut self) -> Option<&mut Json> {
        Some(&mut self.turns)
    }

    fn messages(&self) -> &[Message] {
        self.ui.as_deref().unwrap_or_default()
    }

    fn identity(&self) -> String {
        self.turns.canonical(Nulls::Keep)
    }

    fn into_any(record: Record<Self>) -> AnyRecord {
        AnyRecord::V1(record)
    }
}
