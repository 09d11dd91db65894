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
    /// The present.
    pub fn now() -> Self {
        let now = jiff::Timestamp::now();
        Self::utc(jiff::Timestamp::from_microsecond(now.as_microsecond()).unwrap_or(now))
    }

    pub(crate) fn now_micros() -> i64 {
        jiff::Timestamp::now().as_microsecond()
    }

    /// Stands where there is no time.
    pub(crate) fn epoch() -> Self {
        Self::from_row("1970-01-01T00:00:00Z", 0)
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
        let text = match instant.subsec_nanosecond() {
            0 => instant.to_compact_string(),
            _ => compact_str::format_compact!("{instant:.6}"),
        };
        Self { text, micros: instant.as_microsecond() }
    }

    pub(crate) fn from_stored_micros(micros: i64) -> Result<Self> {
        if micros == 0 {
            return Ok(Self::epoch());
        }
        Self::from_micros(micros).map_err(|_| Error::corrupt("a time is out of range"))
    }

    /// The text, unless `from_micros` would spell it the same.
    pub(crate) fn unusual_spelling(&self) -> Option<&str> {
        let text = self.text.as_bytes();
        let is_digit = |at: usize| text[at].is_ascii_digit();
        let fraction = match text.len() {
            20 => true,
            27 => text[19] == b'.' && (20..26).all(is_digit) && self.micros % 1_000_000 != 0,
            _ => false,
        };
        // The text has been parsed, so its punctuation settles it, but for a leap second.
        let marks =
            || [4, 7, 10, 13, 16, text.len() - 1].map(|at| text[at]) == *b"--T::Z" && text[17] != b'6';
        (!(fraction && marks())).then_some(&self.text)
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
