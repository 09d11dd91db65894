//! Other programs' exports on the way in, and files for people, analysts and training jobs on the way out.

mod plain;
pub(crate) mod read;
pub(crate) mod write;

use std::str::FromStr;

use crate::{Error, Result, Schema};

/// The key in `Exchange::extra` of a list with an object for each displayed message: its `id`, `time`, `model`,
/// `tokens` and `sources` in the program that it came from, as far as they are known.
const MESSAGE_INFO: &str = "turntree:message_info";
/// The key in `Exchange::extra` of the hidden messages that have more in them than their turns can hold.
const HIDDEN: &str = "turntree:hidden";
/// The key in the root's `Exchange::extra` of the tools that the model was offered.
const TOOLS: &str = "turntree:tools";

/// What [`Store::export`](crate::Store::export) writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Whole records, which an import reads back: in this schema, or as they are stored.
    Records(Option<Schema>),
    /// Markdown for a person to read, with every branch.
    Markdown,
    /// The same as a page that stands alone.
    Html,
    /// JSON Lines of each conversation's active branch as OpenAI chat messages, for fine-tuning.
    OpenAi,
    /// JSON Lines of `prompt`, `chosen` and `rejected`, where an exchange was regenerated.
    Preferences,
    /// JSON Lines with a flat row for each message.
    Messages,
}

impl From<Option<Schema>> for Format {
    fn from(schema: Option<Schema>) -> Self {
        Self::Records(schema)
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "markdown" => Ok(Self::Markdown),
            "html" => Ok(Self::Html),
            "openai" => Ok(Self::OpenAi),
            "preferences" => Ok(Self::Preferences),
            "messages" => Ok(Self::Messages),
            _ => Err(Error::operation(format!(
                "there is no format {name:?}; choose markdown, html, openai, preferences or messages"
            ))),
        }
    }
}
