//! Why talking to the server failed, sorted by what can be done about it.

use std::io;

use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::ErrorResponseBody;

use super::settings::Settings;
use crate::Error;

pub(super) type Attempt<T = ()> = Result<T, Fault>;

#[derive(Debug, Clone)]
pub(super) enum Fault {
    /// There is no connection. Whatever was sent may or may not have been done.
    Lost(String),
    /// The server did not do it, for the reason that this SQLSTATE gives.
    Refused {
        code: String,
        message: String,
    },
    /// The server or the settings are such that trying again cannot help.
    Unusable(String),
    Ours(Error),
}

pub(super) const LOCK_TIMEOUT: &str = "55P03";
pub(super) const DUPLICATE_TABLE: &str = "42P07";
pub(super) const NO_SUCH_DATABASE: &str = "3D000";
pub(super) const STARTING_OR_STOPPING: &str = "57P03";
const TOO_MANY_CONNECTIONS: &str = "53300";
const SERIALIZATION_FAILURE: &str = "40001";
const DEADLOCK: &str = "40P01";
const NO_SUCH_TABLE: &str = "42P01";
const DAMAGED_DATA: &str = "XX001";
const DAMAGED_INDEX: &str = "XX002";

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => {
                Self::Lost("the server did not answer in time".into())
            }
            io::ErrorKind::UnexpectedEof => Self::Lost("the server closed the connection".into()),
            _ => Self::Lost(error.to_string()),
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Ours(error)
    }
}

impl Fault {
    pub(super) fn unexpected() -> Self {
        Self::Lost("the server's reply is not PostgreSQL's protocol".into())
    }

    /// Reads the server's error, and whether the server hangs up after it. Its details are left out,
    /// because they can quote rows.
    pub(super) fn from_server(body: &ErrorResponseBody) -> (Self, bool) {
        let field = |wanted| {
            let found = body.fields().find(|field| Ok(field.type_() == wanted)).ok().flatten();
            found.map(|field| String::from_utf8_lossy(field.value_bytes()).into_owned()).unwrap_or_default()
        };
        let fatal = matches!(field(b'V').as_str(), "FATAL" | "PANIC") || field(b'S') == "FATAL";
        (Self::Refused { code: field(b'C'), message: field(b'M') }, fatal)
    }

    pub(super) fn is(&self, wanted: &str) -> bool {
        matches!(self, Self::Refused { code, .. } if code == wanted)
    }

    /// Whether the transaction lost to another, which has therefore got on.
    pub(super) fn is_conflict(&self) -> bool {
        self.is(DEADLOCK) || self.is(SERIALIZATION_FAILURE)
    }

    pub(super) fn is_outage(&self) -> bool {
        matches!(self, Self::Lost(_)) || self.is(STARTING_OR_STOPPING) || self.is(TOO_MANY_CONNECTIONS)
    }

    pub(super) fn reason(&self) -> String {
        match self {
            Self::Lost(reason) | Self::Unusable(reason) => reason.clone(),
            Self::Refused { code, message } => format!("{message} (SQLSTATE {code})"),
            Self::Ours(error) => error.to_string(),
        }
    }

    pub(super) fn at(self, settings: &Settings) -> Error {
        let mut reason = String::new();
        for character in format!("{}: {}", settings.location(), self.reason()).chars() {
            if character.is_control() {
                reason.extend(character.escape_debug())
            } else {
                reason.push(character)
            }
        }
        match self {
            Self::Ours(error) => error,
            _ if [NO_SUCH_TABLE, DAMAGED_DATA, DAMAGED_INDEX].iter().any(|code| self.is(code)) => {
                Error::corrupt(reason)
            }
            _ => Error::Database { reason },
        }
    }
}
