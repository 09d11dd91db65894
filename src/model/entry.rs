//! State entries: JSON or tagged bytes under a key, as one value or as a piece of a list.

use std::borrow::Cow;
use std::ops::Range;

use base64_simd::STANDARD as BASE64;
use xxhash_rust::xxh3::xxh3_64;

use crate::json::{Members, scan, write_array};
use crate::{Error, Json, Mode, Result, Text};

/// One piece of an exchange's state.
///
/// A list is folded along the branch: a snapshot starts it afresh, and a delta extends it. Any other value
/// holds until a later exchange has its own.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StateEntry {
    /// What wrote `data`. For bytes, it is their tag.
    pub kind: Text,
    /// The version of that kind.
    pub version: i64,
    /// Whether `data` extends the parent's state or replaces it.
    pub mode: Mode,
    /// The state itself. Bytes are spelled here in base64, and stored as bytes.
    pub data: Json,
    /// Keys of the writer's own.
    pub extra: Members,
}

/// The key in `extra` that says that `data` spells bytes.
const IS_BYTES: &str = "base64";

impl StateEntry {
    /// An entry of JSON, of version 1.
    pub fn new(kind: impl Into<Text>, mode: Mode, data: Json) -> Self {
        Self { kind: kind.into(), version: 1, mode, data, extra: Vec::new() }
    }

    /// One value of bytes. The tag says how to read them.
    pub fn bytes(tag: impl Into<Text>, bytes: &[u8]) -> Self {
        Self::new(tag, Mode::Snapshot, Json::build(|out| write_base64(out, bytes))).marked_as_bytes()
    }

    /// A list whose items are bytes. An item that the conversation already has is not stored again.
    pub fn byte_list<'a>(
        tag: impl Into<Text>,
        mode: Mode,
        items: impl IntoIterator<Item = &'a [u8]>,
    ) -> Self {
        Self::new(tag, mode, Json::build(|out| write_array(out, items, write_base64))).marked_as_bytes()
    }

    fn marked_as_bytes(self) -> Self {
        Self { extra: vec![(IS_BYTES.into(), true.into())], ..self }
    }

    /// The data as it is stored. Each item of a list is whole in itself, so that lists join end to end: one
    /// of JSON is followed by a comma, and one of bytes is led by its length.
    pub(crate) fn payload(&self) -> (Shape, Cow<'_, [u8]>) {
        if let Some((shape, bytes)) = self.decoded() {
            return (shape, bytes.into());
        }
        match (Shape::of(&self.data), self.data.inside()) {
            (shape, "") if shape.is_list() => (shape, Cow::Borrowed(&[])),
            (shape, items) if shape.is_list() => (shape, [items, ","].concat().into_bytes().into()),
            (shape, _) => (shape, self.data.as_str().as_bytes().into()),
        }
    }

    /// None unless the data is marked as bytes, and would be spelled the same again.
    fn decoded(&self) -> Option<(Shape, Vec<u8>)> {
        self.extra.iter().find(|(key, value)| key == IS_BYTES && value.as_bool() == Some(true))?;
        if let Some(text) = self.data.as_escaped() {
            return Some((Shape::Bytes, BASE64.decode_to_vec(text.raw()).ok()?));
        }
        let (items, mut payload) = (self.data.is_array().then(|| self.data.inside())?, Vec::new());
        for item in scan::elements(items) {
            let text = items.get(item)?.strip_prefix('"')?.strip_suffix('"')?.as_bytes();
            payload.extend(u32::try_from(BASE64.decoded_length(text).ok()?).ok()?.to_le_bytes());
            BASE64.decode_append(text, &mut payload).ok()?;
        }
        Some((Shape::ByteList, payload))
    }

    /// The entry that has this label and this payload, which is not a list of JSON.
    pub(crate) fn from_payload(label: &Label, payload: Vec<u8>) -> Result<Self> {
        let data = match label.shape {
            Shape::Bytes => Json::build(|out| write_base64(out, &payload)),
            Shape::ByteList => Json::build(|out| {
                write_array(out, byte_items(&payload).filter_map(|item| payload.get(item)), write_base64)
            }),
            _ => Json::from_stored(payload)?,
        };
        Ok(Self::with_label(label, data))
    }

    pub(crate) fn with_label(label: &Label, data: Json) -> Self {
        let extra = label.extra.iter().flat_map(Json::members).map(|(key, value)| (key.into(), value));
        Self {
            kind: label.kind.clone(),
            version: label.version,
            mode: label.mode,
            data,
            extra: extra.collect(),
        }
    }
}

fn write_base64(out: &mut String, bytes: &[u8]) {
    out.push('"');
    BASE64.encode_append(bytes, out);
    out.push('"');
}

/// Where each item lies in the payload of a list of bytes. Its length is the four bytes before it.
pub(crate) fn byte_items(payload: &[u8]) -> impl Iterator<Item = Range<usize>> + '_ {
    let mut at = 0;
    std::iter::from_fn(move || {
        let len = u32::from_le_bytes(*payload.get(at..)?.first_chunk()?) as usize;
        at = (at + 4).checked_add(len).filter(|&end| end <= payload.len())?;
        Some(at - len..at)
    })
}

/// What sort of data an entry holds. Two lists of JSON join into one of the greater shape.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Shape {
    Null,
    String,
    Object,
    /// A number or a boolean.
    Scalar,
    /// A list that has only objects, or nothing.
    Objects,
    /// A list that has strings, and perhaps objects.
    Strings,
    /// Any other list of JSON.
    Mixed,
    Bytes,
    ByteList,
}

impl Shape {
    const ALL: [Self; 9] = [
        Self::Null,
        Self::String,
        Self::Object,
        Self::Scalar,
        Self::Objects,
        Self::Strings,
        Self::Mixed,
        Self::Bytes,
        Self::ByteList,
    ];

    pub(crate) fn of(data: &Json) -> Self {
        match data.as_str().as_bytes().first() {
            Some(b'n') => Self::Null,
            Some(b'"') => Self::String,
            Some(b'{') => Self::Object,
            Some(b'[') => {
                let items = data.inside();
                scan::elements(items).fold(Self::Objects, |shape, item| {
                    match items.as_bytes().get(item.start) {
                        Some(b'{') => shape,
                        Some(b'"') if shape != Self::Mixed => Self::Strings,
                        _ => Self::Mixed,
                    }
                })
            }
            _ => Self::Scalar,
        }
    }

    pub(crate) fn from_number(number: u8) -> Result<Self> {
        let known = Self::ALL.get(usize::from(number)).copied();
        known.ok_or_else(|| Error::corrupt("a state entry has an unknown shape"))
    }

    pub(crate) fn is_list(self) -> bool {
        self.is_json_list() || self == Self::ByteList
    }

    pub(crate) fn is_json_list(self) -> bool {
        matches!(self, Self::Objects | Self::Strings | Self::Mixed)
    }
}

/// Stands for a state entry's key, so that finding an entry compares one number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct StateKey(pub(crate) u64);

impl StateKey {
    /// `escaped` is the key as it stands in JSON.
    pub(crate) const fn fixed(escaped: &str) -> Self {
        Self(xxhash_rust::const_xxh3::xxh3_64(escaped.as_bytes()))
    }

    pub(crate) fn of(key: &Text) -> Self {
        Self(xxh3_64(key.escaped().as_bytes()))
    }
}

/// All of an entry but its data. Most entries of a conversation have one of a few labels.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Label {
    pub(crate) key: StateKey,
    /// A hash of all the fields.
    pub(crate) digest: u64,
    pub(crate) name: Text,
    pub(crate) kind: Text,
    pub(crate) version: i64,
    pub(crate) mode: Mode,
    pub(crate) shape: Shape,
    /// An object, unless it would be empty.
    pub(crate) extra: Option<Json>,
}

impl Label {
    pub(crate) fn new(
        name: Text,
        kind: Text,
        version: i64,
        mode: Mode,
        shape: Shape,
        extra: Option<Json>,
    ) -> Self {
        let key = StateKey::of(&name);
        let texts =
            [kind.escaped(), extra.as_ref().map_or("", Json::as_str)].map(|text| xxh3_64(text.as_bytes()));
        let digest = super::hash_all([key.0, texts[0], texts[1], version as u64, mode as u64, shape as u64]);
        Self { key, digest, name, kind, version, mode, shape, extra }
    }

    pub(crate) fn of(name: &Text, entry: &StateEntry, shape: Shape) -> Self {
        let extra = (!entry.extra.is_empty()).then(|| Json::object(entry.extra.iter().cloned()));
        Self::new(name.clone(), entry.kind.clone(), entry.version, entry.mode, shape, extra)
    }

    /// Whether a fold needs nothing from above this entry.
    pub(crate) fn stands_alone(&self) -> bool {
        self.mode == Mode::Snapshot || !self.shape.is_list()
    }

    /// Whether two lists are of one sort, and can be joined.
    pub(crate) fn joins(&self, other: &Self) -> bool {
        let sort = |label: &Self| (label.version, label.shape.is_list(), label.shape.is_json_list());
        self.digest == other.digest || (sort(self) == sort(other) && self.kind == other.kind)
    }
}
