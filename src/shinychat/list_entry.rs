//! What a list says of one conversation.

use crate::chat::Counter;
use crate::model::{Info, words};
use crate::tables::Head;
use crate::{Json, Schema, Text, Timestamp, TitleSource};

/// What a list says of one conversation.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListEntry {
    /// The conversation's id.
    pub id: String,
    /// Its title.
    pub title: Text,
    /// Who chose the title.
    pub title_source: Option<TitleSource>,
    /// When it began.
    pub created_at: Timestamp,
    /// When its tree last changed.
    pub updated_at: Timestamp,
    /// When it was last written in any way. Retention, and the order of last activity, go by this.
    pub written_at: Timestamp,
    /// An object with the app's own keys.
    pub metadata: Json,
    /// Rises with every write. It is 0 for a conversation that is still in a legacy directory.
    pub revision: u64,
    /// Tells apart the conversations that have had this id, one after another. A later one has a greater.
    pub generation: u64,
    /// What it takes in the store, shared values included, and never more than its JSON would. For one
    /// that is still in a legacy directory, the size of its files.
    pub size_bytes: u64,
    /// The schema that it is stored in.
    pub schema: Schema,
    /// Which programs can go on with it.
    pub dialect: Dialect,
    /// Its nodes on all branches.
    pub nodes: usize,
}

words! {
    /// The form of a conversation's messages and turns.
    Dialect, "dialect" {
        /// It has none yet.
        Any = "any",
        /// shinychat's for Python.
        Python = "python",
        /// shinychat's for R, whose turns are strings.
        R = "r",
        /// Plain messages, or state of another program's own, which shinychat cannot open.
        Plain = "plain",
    }
}

impl Dialect {
    pub(crate) fn of(info: &Info) -> Self {
        let all = [Self::Any, Self::Python, Self::R, Self::Plain];
        all.into_iter().find(|&own| own as i64 == info[Counter::Dialect]).unwrap_or(Self::Plain)
    }
}

impl From<Head> for ListEntry {
    fn from(head: Head) -> Self {
        let (size_bytes, schema) = (head.size_bytes(), Schema::stored(&head.info));
        let (title_source, dialect) = (TitleSource::stored(&head.info), Dialect::of(&head.info));
        let Info { id, title, created_at, updated_at, metadata, .. } = head.info;
        Self {
            written_at: Timestamp::from_micros(head.life.written).unwrap_or_else(|_| updated_at.clone()),
            metadata: metadata.unwrap_or_else(Json::empty_object),
            revision: head.life.revision,
            generation: head.life.generation,
            nodes: head.nodes as usize,
            id,
            title,
            title_source,
            created_at,
            updated_at,
            size_bytes,
            schema,
            dialect,
        }
    }
}
