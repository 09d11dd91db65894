//! The versions of shinychat's schema, and its ranks of title.

use std::str::FromStr;

use crate::model::words;
use crate::{Error, Json, Result};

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
