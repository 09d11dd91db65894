//! Instants that remember how they were written.

use std::fmt;
use std::str::FromStr;

use compact_str::{CompactString, ToCompactString};

use crate::json::Reader;
use crate::{Error, Result};

/// An ISO 8601 date and time. One with no offset is taken as UTC.
///
/// It keeps its spelling, which `==` compares; order instants by [`Timestamp::micros`].
#[derive(Clone, PartialEq, Eq)]
pub struct Timestamp {
    text: CompactString,
    micros: i64,
}

impl Timestamp {
    /// The present, in whole seconds as shinychat writes it.
    pub fn now() -> Self {
        let now = jiff::Timestamp::now();
        Self::utc(jiff::Timestamp::from_second(now.as_second()).unwrap_or(now))
    }

    /// The instant this many microseconds after the Unix epoch.
    pub fn from_micros(micros: i64) -> Result<Self> {
        jiff::Timestamp::from_microsecond(micros)
            .map(Self::utc)
            .map_err(|_| Error::record("a time", "is out of range"))
    }

    /// Microseconds since the Unix epoch.
    pub fn micros(&self) -> i64 {
        self.micros
    }

    /// The text as it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The same instant, spelled in UTC with a final `Z`.
    pub fn to_utc(&self) -> Self {
        Self::from_micros(self.micros).unwrap_or_else(|_| self.clone())
    }

    /// With a final `Z` in place of `+00:00`.
    pub(crate) fn zulu(&self) -> Self {
        match self.text.strip_suffix("+00:00") {
            Some(time) => Self { text: compact_str::format_compact!("{time}Z"), micros: self.micros },
            None => self.clone(),
        }
    }

    fn utc(instant: jiff::Timestamp) -> Self {
        Self { text: instant.to_compact_string(), micros: instant.as_microsecond() }
    }

    /// Rebuilds a timestamp from the two parts that a row keeps, without parsing.
    pub(crate) fn from_row(text: &str, micros: i64) -> Self {
        Self { text: text.into(), micros }
    }

    pub(crate) fn read(reader: &mut Reader<'_>, field: &str) -> Result<Self> {
        Self::parse(reader.escaped(field)?.raw(), field)
    }

    fn parse(text: &str, field: &str) -> Result<Self> {
        let instant = text.parse::<jiff::Timestamp>().or_else(|_| {
            text.parse::<jiff::civil::DateTime>().and_then(|civil| jiff::tz::Offset::UTC.to_timestamp(civil))
        });
        match instant {
            Ok(instant) => Ok(Self { text: text.into(), micros: instant.as_microsecond() }),
            Err(_) => Err(Error::record(field, "must be a date and time such as 2027-01-05T09:00:00Z")),
        }
    }
}

impl FromStr for Timestamp {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text, "a time")
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
