//! Ids of nodes and conversations.

use std::fmt;
use std::hash::{BuildHasher, RandomState};

use compact_str::{CompactString, format_compact};

use crate::json::Escaped;
use crate::{Error, Result};

/// A node's id: an opaque string, unique within its conversation.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(CompactString);

impl NodeId {
    /// The id as a string.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// `n_` and a number: the form of the root, and of nodes with no input.
    pub(crate) fn numbered(seq: i64) -> Self {
        Self(format_compact!("n_{seq:04}"))
    }

    /// Six hex digits: the form of a node with input.
    pub(crate) fn random() -> Self {
        Self(format_compact!("{:06x}", random() >> 40))
    }

    pub(crate) fn read(text: Escaped<'_>, field: &str) -> Result<Self> {
        let id = text
            .to_str()
            .ok_or_else(|| Error::record(field, "has half a surrogate pair, which an id may not"))?;
        Ok(Self(id.as_ref().into()))
    }
}

/// A new conversation id: `c_`, the time in milliseconds and 40 random bits, in hex.
pub fn new_conversation_id() -> String {
    format!("c_{:013x}{:010x}", jiff::Timestamp::now().as_millisecond(), random() >> 24)
}

pub(crate) fn random() -> u64 {
    // A forked child inherits the hasher's keys, so the process id and the time go in too.
    RandomState::new().hash_one((std::process::id(), std::time::SystemTime::now()))
}

impl std::ops::Deref for NodeId {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl std::borrow::Borrow<str> for NodeId {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl From<&str> for NodeId {
    fn from(id: &str) -> Self {
        Self(id.into())
    }
}

impl From<String> for NodeId {
    fn from(id: String) -> Self {
        Self(id.into())
    }
}

impl PartialEq<str> for NodeId {
    fn eq(&self, other: &str) -> bool {
        self.0 == other
    }
}

impl PartialEq<&str> for NodeId {
    fn eq(&self, other: &&str) -> bool {
        self.0 == other
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Debug for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}
