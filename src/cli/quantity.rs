//! Ages, sizes and counts, as people write them.

use std::time::Duration;

use crate::Timestamp;

/// The instant that lies this long ago, or at this date.
pub(super) fn parse_age(text: &str) -> Result<Timestamp, String> {
    let wrong = || {
        "give an age with its unit, such as 36h, 90d, 12w, 6mo or 1y, or a date such as 2027-01-05".to_owned()
    };
    if let Ok(date) = text.parse::<Timestamp>() {
        return Ok(date);
    }
    // To some `m` is minutes and to others months, and a wrong guess would delete nearly everything.
    let age = text.parse::<jiff::Span>().ok().filter(|age| {
        !age.is_negative()
            && !text.trim_end_matches('m').ends_with(|last: char| last.is_ascii_digit() || last == ' ')
    });
    let then = age.and_then(|age| {
        jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::UTC).checked_sub(age).ok()
    });
    then.and_then(|then| Timestamp::from_micros(then.timestamp().as_microsecond()).ok()).ok_or_else(wrong)
}

pub(super) fn parse_size(text: &str) -> Result<u64, String> {
    let (number, unit) =
        text.split_at(text.find(|character: char| character.is_alphabetic()).unwrap_or(text.len()));
    let bytes_each = match unit.to_ascii_lowercase().as_str() {
        // Whoever writes 2 may mean gigabytes, and a wrong guess would delete everything.
        "" => (number == "0").then_some(1.0),
        "b" => Some(1.0),
        unit => {
            let unit = unit.strip_suffix('b').unwrap_or(unit);
            let (prefix, base) = unit.strip_suffix('i').map_or((unit, 1000f64), |prefix| (prefix, 1024.0));
            (1..).zip(["k", "m", "g", "t"]).find(|(_, own)| *own == prefix).map(|(power, _)| base.powi(power))
        }
    };
    match (number.trim().parse::<f64>(), bytes_each) {
        (Ok(number), Some(bytes_each)) if number >= 0.0 => Ok((number * bytes_each) as u64),
        _ => Err("give a size with its unit, such as 500MB or 2GiB".to_owned()),
    }
}

pub(super) fn parse_timeout(text: &str) -> Result<Duration, String> {
    let timeout = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => text.parse::<jiff::SignedDuration>().ok().and_then(|time| time.try_into().ok()),
    };
    timeout.ok_or_else(|| "give a number of seconds, or a time such as 500ms or 2m".to_owned())
}

pub(super) fn size(bytes: u64) -> String {
    indicatif::DecimalBytes(bytes).to_string()
}

pub(super) fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(number), if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes() {
        assert_eq!(
            ["7B", "1.5kB", "2 MiB", "1g"].map(|text| parse_size(text).unwrap()),
            [7, 1500, 2 << 20, 1_000_000_000]
        );
        assert!(
            ["", "2", "0.5", "2i", "-1MB", "MB", "1 parsec", "nan"]
                .iter()
                .all(|text| parse_size(text).is_err())
        );
    }

    #[test]
    fn timeouts() {
        assert_eq!(
            ["5", "0.25", "500ms", "2m"].map(|text| parse_timeout(text).unwrap().as_millis()),
            [5000, 250, 500, 120_000]
        );
        assert!(["", "-1", "-1s", "nan", "inf", "soon"].iter().all(|text| parse_timeout(text).is_err()));
    }

    #[test]
    fn ages() {
        let days = |text| {
            (Timestamp::now().micros() - parse_age(text).unwrap().micros() + 5_000_000) / 86_400_000_000
        };
        assert_eq!(["90d", "2w", "48h", "3 days"].map(days), [90, 14, 2, 3]);
        assert_eq!(parse_age("1970-01-02").unwrap().micros(), 86_400_000_000);
        assert!(["90", "6m", "6 m", "-1d", ""].iter().all(|text| parse_age(text).is_err()));
    }
}
