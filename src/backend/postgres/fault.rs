//! Why talking to the server failed, sorted by what can be done about it.

use super::libpq::Reply;
use super::settings::Settings;
use crate::Error;

pub(super) type Attempt<T = ()> = Result<T, Fault>;

#[derive(Debug, Clone)]
pub(super) enum Fault {
    /// No connection could be made.
    Unreachable(String),
    /// The connection ended. Whatever was sent may or may not have been done.
    Lost(String),
    /// The server said nothing for the whole timeout. Whatever was sent may or may not have been done.
    Silent,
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
pub(super) const NO_SUCH_TABLE: &str = "42P01";
const SERIALIZATION_FAILURE: &str = "40001";
const DEADLOCK: &str = "40P01";
const DAMAGED_DATA: &str = "XX001";
const DAMAGED_INDEX: &str = "XX002";

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Ours(error)
    }
}

/// libpq gives no SQLSTATE for a failed login, so its words must tell. If the server speaks another language,
/// the failure counts as an outage, and its message still reaches the caller.
const LOGIN_REFUSED: [&str; 9] = [
    "authentication failed",
    "authentication method",
    "no password supplied",
    "pg_hba.conf",
    "certificate verify failed",
    "certificate file",
    "does not match host name",
    "does not exist",
    "no such database",
];
const NO_SUCH_DATABASE: [&str; 2] = ["FATAL: database \"", "no such database"];
const NOT_READY: [&str; 3] = ["the database system is", "too many", "connection slots"];

fn mentions(message: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| message.contains(phrase))
}

impl Fault {
    pub(super) fn from_login(message: String) -> Self {
        let will_last = mentions(&message, &LOGIN_REFUSED) && !mentions(&message, &NOT_READY);
        if will_last { Self::Unusable(message) } else { Self::Unreachable(message) }
    }

    pub(super) fn is_missing_database(&self) -> bool {
        matches!(self, Self::Unusable(message) if mentions(message, &NO_SUCH_DATABASE))
    }

    /// Whether no server answered, not even to say that it is starting or full.
    pub(super) fn found_no_server(&self) -> bool {
        matches!(self, Self::Unreachable(message) if !mentions(message, &NOT_READY))
    }

    pub(super) fn unexpected() -> Self {
        Self::Lost("the server's reply does not fit the request".into())
    }

    /// Reads the server's error. Its details are left out, because they can quote rows.
    pub(super) fn from_server(reply: &Reply) -> Self {
        let (code, message) = (reply.field(b'C'), reply.field(b'M'));
        if code.is_empty() {
            return Self::Lost("the connection to the server failed".into());
        }
        let hangs_up = matches!(&*reply.field(b'V'), "FATAL" | "PANIC") || code.starts_with("08");
        let refusal = Self::Refused { code, message };
        if hangs_up { Self::Lost(refusal.reason()) } else { refusal }
    }

    pub(super) fn is(&self, wanted: &str) -> bool {
        matches!(self, Self::Refused { code, .. } if code == wanted)
    }

    /// Whether the transaction lost to another, which has therefore got on.
    pub(super) fn is_conflict(&self) -> bool {
        self.is(DEADLOCK) || self.is(SERIALIZATION_FAILURE)
    }

    pub(super) fn is_outage(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Lost(_) | Self::Silent)
    }

    /// Whether the server may have done what was sent without our hearing of it.
    pub(super) fn leaves_doubt(&self) -> bool {
        matches!(self, Self::Lost(_) | Self::Silent | Self::Ours(Error::Interrupted))
    }

    pub(super) fn reason(&self) -> String {
        match self {
            Self::Unreachable(reason) | Self::Lost(reason) | Self::Unusable(reason) => reason.clone(),
            Self::Silent => "the server did not answer in time".into(),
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
            Self::Silent => {
                Error::TimedOut { waiting_for: "the database", timeout: settings.answer_timeout() }
            }
            _ if self.is(LOCK_TIMEOUT) => {
                Error::TimedOut { waiting_for: "another writer", timeout: settings.timeout }
            }
            _ if [NO_SUCH_TABLE, DAMAGED_DATA, DAMAGED_INDEX].iter().any(|code| self.is(code)) => {
                Error::corrupt(reason)
            }
            _ => Error::Database { reason },
        }
    }
}
