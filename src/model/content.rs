//! What the two schemas' nodes have in common, so that one tree, fold, merge and layout serve both.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, OnceLock};

use crate::json::{Escaped, ObjectWriter, Reader};
use crate::{AnyRecord, Exchange, Json, Message, Mode, Record, Result, Schema, Text};

/// What a node holds apart from its links: an [`Exchange`] in v2, a [`Side`](crate::Side) in v1.
#[allow(private_bounds, reason = "the trait is sealed")]
pub trait NodeContent: Body {}

pub(crate) trait Body: Clone + PartialEq + fmt::Debug + Send + Sync + 'static {
    const SCHEMA: Schema;
    const PARENT_KEY: &str;
    const LEAF_KEY: &str;

    /// The fields read so far.
    type Fields: Default;

    fn read_field(fields: &mut Self::Fields, key: Escaped<'_>, reader: &mut Reader<'_>) -> Result<()>;

    fn from_fields(fields: Self::Fields) -> Result<Self>;

    /// Writes the fields, with `turns` standing for the node's own list of turns.
    fn write_fields(&self, object: &mut ObjectWriter<'_>, turns: Option<&str>);

    fn marks(&self) -> Marks;

    /// The node's own list of turns, if it has a well-formed one.
    fn turns(&self) -> Option<&Json>;

    fn turns_mut(&mut self) -> Option<&mut Json>;

    /// The messages, apart from an exchange's input.
    fn messages(&self) -> &[Message];

    /// Text that is the same for two copies of one node, and differs for two nodes given the same id.
    fn identity(&self) -> String;

    /// Whether two contents differ at most in null against absent optional fields.
    fn same(&self, other: &Self) -> bool {
        self == other
    }

    fn as_exchange(&self) -> Option<&Exchange> {
        None
    }

    fn as_exchange_mut(&mut self) -> Option<&mut Exchange> {
        None
    }

    fn into_any(record: Record<Self>) -> AnyRecord;

    fn from_json(json: &Json) -> Result<Self> {
        let mut fields = Self::Fields::default();
        Reader::new(json).object("a node", |reader, key| Self::read_field(&mut fields, key, reader))?;
        Self::from_fields(fields)
    }

    fn write_json(&self, out: &mut String, turns: Option<&str>) {
        let mut object = ObjectWriter::new(out);
        self.write_fields(&mut object, turns);
        object.end();
    }
}

/// Which state a node has: enough to plan a fold without reading the node.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Marks {
    pub(crate) turns: Option<Mode>,
    pub(crate) kind: Kind,
    /// It has a system prompt that is not null.
    pub(crate) prompt: bool,
    pub(crate) values: bool,
    pub(crate) malformed: bool,
}

/// Stands for the `kind` and `version` of a turns entry.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Kind(pub(crate) u64);

impl Kind {
    /// Any version but 1.
    pub(crate) const UNREADABLE: Self = Self(0);
    pub(crate) const CHATLAS: Self = Self(1);
    pub(crate) const TURNS: Self = Self(2);

    pub(crate) fn of(kind: &Text, version: i64) -> Self {
        match (kind.escaped(), version) {
            ("chatlas", 1) => Self::CHATLAS,
            ("turns", 1) => Self::TURNS,
            (other, 1) => Self(xxhash_rust::xxh3::xxh3_64(other.as_bytes()) | 4),
            _ => Self::UNREADABLE,
        }
    }

    /// The name, if it is one of shinychat's two.
    pub(crate) fn name(self) -> Option<Text> {
        match self {
            Self::CHATLAS => Some("chatlas".into()),
            Self::TURNS => Some("turns".into()),
            _ => None,
        }
    }
}

/// What the tree's skeleton knows of a node's content.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Summary {
    /// A hash of the content's JSON.
    pub(crate) digest: [u8; 16],
    pub(crate) json_bytes: usize,
    pub(crate) marks: Marks,
    pub(crate) shown: Shown,
}

/// Stands for a list of displayed messages, so that a report is matched to a tree without reading it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Shown {
    pub(crate) count: u32,
    pub(crate) digest: u64,
}

impl Shown {
    pub(crate) fn of<'a>(messages: impl IntoIterator<Item = &'a Message>) -> Self {
        messages.into_iter().fold(Self::default(), Self::then)
    }

    pub(crate) fn then(self, message: &Message) -> Self {
        let digest = xxhash_rust::xxh3::xxh3_64_with_seed(message.json().as_str().as_bytes(), self.digest);
        Self { count: self.count.saturating_add(1), digest }
    }
}

/// A node's content, which it dereferences to. Clones share it until one of them is changed, and share
/// its digest, so saving a node again that has not changed costs nothing.
#[derive(Clone)]
pub struct Content<C>(Arc<(C, OnceLock<Summary>)>);

impl<C: NodeContent> Content<C> {
    pub(crate) fn with_summary(content: C, summary: Summary) -> Self {
        Self(Arc::new((content, summary.into())))
    }

    /// Its size as JSON.
    pub fn json_bytes(&self) -> usize {
        self.summary().json_bytes
    }

    /// The size of the JSON, or 0 if finding that out would take writing it.
    pub(crate) fn known_json_bytes(&self) -> usize {
        self.0.1.get().map_or(0, |summary| summary.json_bytes)
    }

    pub(crate) fn summary(&self) -> Summary {
        *self.0.1.get_or_init(|| {
            let mut json = String::with_capacity(4096);
            self.write_json(&mut json, None);
            let digest = xxhash_rust::xxh3::xxh3_128(json.as_bytes()).to_le_bytes();
            let shown = Shown::of(self.as_exchange().into_iter().flat_map(Exchange::displayed));
            Summary { digest, json_bytes: json.len(), marks: self.marks(), shown }
        })
    }
}

impl<C> From<C> for Content<C> {
    fn from(content: C) -> Self {
        Self(Arc::new((content, OnceLock::new())))
    }
}

impl<C> Deref for Content<C> {
    type Target = C;

    fn deref(&self) -> &C {
        &self.0.0
    }
}

impl<C: Clone> DerefMut for Content<C> {
    fn deref_mut(&mut self) -> &mut C {
        let (content, summary) = Arc::make_mut(&mut self.0);
        summary.take();
        content
    }
}

impl<C: PartialEq> PartialEq for Content<C> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<C: fmt::Debug> fmt::Debug for Content<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
