//! The schema's small sets of fixed words.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Json, Result};

macro_rules! words {
    ($(#[$doc:meta])* $name:ident, $field:literal { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)+
        }

        impl $name {
            /// The word that JSON uses.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(word: &str) -> Result<Self> {
                match word {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(Error::record($field, format!("is {word:.40?}, and must be one of {:?}", [$($word),+]))),
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}

words! {
    /// How an exchange's response ended.
    Status, "status" {
        /// It has not ended.
        Pending = "pending",
        /// It is complete.
        Ok = "ok",
        /// It failed.
        Error = "error",
        /// The user stopped it.
        Cancelled = "cancelled",
    }
}

words! {
    /// Whether a conversation may resume at a node.
    Checkpoint, "checkpoint" {
        /// The response has not settled.
        Candidate = "candidate",
        /// The node's state was captured whole.
        Valid = "valid",
        /// A capture failed, or the conversation moved on before the response settled.
        Invalid = "invalid",
    }
}

words! {
    /// How a state entry relates to those above it.
    Mode, "mode" {
        /// It extends the parent's state.
        Delta = "delta",
        /// It stands alone.
        Snapshot = "snapshot",
    }
}

words! {
    /// Who chose a title. A later variant outranks an earlier one, and both outrank none.
    TitleSource, "title_source" {
        /// A model.
        Llm = "llm",
        /// The user.
        User = "user",
    }
}

/// The version of a record's schema.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Schema {
    /// shinychat 0.6 and 0.7, and R: a node is one side of an exchange.
    V1,
    /// shinychat 0.8: a node is an exchange.
    V2,
}

impl Schema {
    /// The value of `schema_version`.
    pub fn number(self) -> u8 {
        match self {
            Self::V1 => 1,
            Self::V2 => 2,
        }
    }

    /// The schema that a record's JSON declares. None, or null, means v1.
    pub fn of(record: &Json) -> Result<Self> {
        record
            .get("schema_version")
            .filter(|found| !found.is_null())
            .map_or(Ok(Self::V1), |found| found.as_str().parse())
    }
}

impl FromStr for Schema {
    type Err = Error;

    fn from_str(number: &str) -> Result<Self> {
        match number {
            "1" => Ok(Self::V1),
            "2" => Ok(Self::V2),
            _ => {
                let printable = |character: char| if character.is_control() { '?' } else { character };
                Err(Error::UnsupportedSchema { found: number.chars().take(40).map(printable).collect() })
            }
        }
    }
}
