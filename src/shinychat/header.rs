//! A record's own fields.

use super::required;
use crate::json::{Escaped, Members, ObjectWriter, Reader};
use crate::{Json, NodeId, Result, Schema, Text, Timestamp, TitleSource};

/// Everything in a record but its tree.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Header {
    /// Unique within a partition.
    pub id: String,
    /// What the list shows.
    pub title: Text,
    /// Who chose the title. None means that it is provisional.
    pub title_source: Option<TitleSource>,
    /// Settled responses over all branches.
    pub response_count: i64,
    /// When the conversation began.
    pub created_at: Timestamp,
    /// When its tree last changed.
    pub updated_at: Timestamp,
    /// An object: for chatlas clients, `provider` and `model`.
    pub client_info: Json,
    /// The number of the next node.
    pub next_node_seq: i64,
    /// The Shiny bookmark that belongs to the conversation.
    pub bookmark_state_id: Option<Text>,
    /// The app's values in a v1 record. A v2 record keeps values in its nodes, and has none here.
    pub values: Option<Json>,
    /// Keys that the schema does not name.
    pub extra: Members,
}

impl Header {
    /// The header of a conversation that begins now.
    pub fn new(id: impl Into<String>, title: impl Into<Text>) -> Self {
        let now = Timestamp::now();
        Self {
            id: id.into(),
            title: title.into(),
            title_source: None,
            response_count: 0,
            created_at: now.clone(),
            updated_at: now,
            client_info: Json::empty_object(),
            next_node_seq: 1,
            bookmark_state_id: None,
            values: None,
            extra: Vec::new(),
        }
    }

    /// Writes the fields that come before `nodes`.
    pub(super) fn write_opening(&self, object: &mut ObjectWriter<'_>, schema: Schema) {
        object.scalar("schema_version", schema.number());
        object.string("id", &self.id);
        object.text("title", &self.title);
        optional(object, schema, "title_source", self.title_source.map(TitleSource::as_str));
        object.scalar("response_count", self.response_count);
        object.string("created_at", self.created_at.as_str());
        object.string("updated_at", self.updated_at.as_str());
        object.json("client_info", &self.client_info);
    }

    /// Writes the fields that come after the leaf.
    pub(super) fn write_closing(&self, object: &mut ObjectWriter<'_>, schema: Schema) {
        if schema == Schema::V1 {
            object.key("values").push_str(self.values.as_ref().map_or("{}", Json::as_str));
        }
        match &self.bookmark_state_id {
            Some(bookmark) => object.text("bookmark_state_id", bookmark),
            None => optional(object, schema, "bookmark_state_id", None),
        }
        object.members(&self.extra);
    }
}

/// Writes an optional string as shinychat spells it: v1 says null, and v2 leaves the field out.
pub(super) fn optional(object: &mut ObjectWriter<'_>, schema: Schema, key: &str, value: Option<&str>) {
    match value {
        Some(value) => object.string(key, value),
        None if schema == Schema::V1 => object.null(key),
        None => {}
    }
}

/// The fields read so far.
#[derive(Default)]
pub(super) struct Fields {
    id: Option<NodeId>,
    title: Option<Text>,
    title_source: Option<TitleSource>,
    response_count: i64,
    created_at: Option<Timestamp>,
    updated_at: Option<Timestamp>,
    client_info: Option<Json>,
    next_node_seq: Option<i64>,
    bookmark_state_id: Option<Text>,
    values: Option<Json>,
    extra: Members,
}

impl Fields {
    pub(super) fn read(&mut self, schema: Schema, key: Escaped<'_>, reader: &mut Reader<'_>) -> Result<()> {
        let field = key.raw();
        match field {
            "schema_version" => _ = reader.value(),
            "id" => self.id = Some(NodeId::read(reader.escaped(field)?, field)?),
            "title" => self.title = Some(reader.text(field)?),
            "title_source" => {
                self.title_source = reader.optional(|reader| reader.escaped(field)?.raw().parse())?
            }
            "response_count" => self.response_count = reader.integer(field)?,
            "created_at" => self.created_at = Some(Timestamp::read(reader, field)?),
            "updated_at" => self.updated_at = Some(Timestamp::read(reader, field)?),
            "client_info" => self.client_info = Some(reader.map(field)?),
            "next_node_seq" => self.next_node_seq = Some(reader.integer(field)?),
            "bookmark_state_id" => self.bookmark_state_id = reader.optional(|reader| reader.text(field))?,
            "values" if schema == Schema::V1 => self.values = Some(reader.map(field)?),
            _ => self.extra.push((key.into(), reader.value())),
        }
        Ok(())
    }

    /// `first_free` gives the number of the next node where the record does not, as R's do not.
    pub(super) fn finish(self, schema: Schema, first_free: impl FnOnce() -> i64) -> Result<Header> {
        Ok(Header {
            id: required(self.id, "id")?.to_string(),
            title: required(self.title, "title")?,
            title_source: self.title_source,
            response_count: self.response_count,
            created_at: required(self.created_at, "created_at")?,
            updated_at: required(self.updated_at, "updated_at")?,
            client_info: self.client_info.unwrap_or_else(Json::empty_object),
            next_node_seq: self
                .next_node_seq
                .unwrap_or_else(|| if schema == Schema::V1 { first_free() } else { 1 }),
            bookmark_state_id: self.bookmark_state_id,
            values: (schema == Schema::V1).then(|| self.values.unwrap_or_else(Json::empty_object)),
            extra: self.extra,
        })
    }
}
