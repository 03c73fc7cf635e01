//! Dates and times, as they are written in tables.

use jiff::{civil::Time, fmt::temporal::Pieces, tz::Offset};

const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

/// An ISO 8601 date or time in seconds since 1970, taken as UTC unless it has an offset.
pub fn parse_time(text: &str) -> Option<f64> {
    // Without dashes, a date is a number.
    if text.as_bytes().get(4) != Some(&b'-') {
        return None;
    }
    let pieces = Pieces::parse(text).ok()?;
    let moment = pieces.date().to_datetime(pieces.time().unwrap_or(Time::midnight()));
    Some(
        pieces
            .to_numeric_offset()
            .unwrap_or(Offset::UTC)
            .to_timestamp(moment)
            .ok()?
            .as_duration()
            .as_secs_f64(),
    )
}

/// Whether the text looks like a date or a time of day, even in a form that [`parse_time`] rejects, such as `01/02/24`,
/// `1 Feb 2024` or `9:05`. A two-digit year needs slashes or a month's name, so that version numbers do not match.
pub fn is_date(text: &str) -> bool {
    let is_digits = |part: &str, lengths: [usize; 2]| {
        lengths.contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit())
    };
    let is_month = |part: &str| {
        MONTHS
            .iter()
            .any(|month| part.get(..3).is_some_and(|own| own.eq_ignore_ascii_case(month)))
    };
    let is_clock = |part: &str| {
        part.split_once(':').is_some_and(|(hour, rest)| {
            is_digits(hour, [1, 2]) && rest.get(..2).is_some_and(|minute| is_digits(minute, [2, 2]))
        })
    };
    let mut parts = text.split(['/', '.', '-', ',', ' ']).filter(|part| !part.is_empty());
    let is_shaped = match [(); 4].map(|()| parts.next()) {
        [Some(first), ..] if is_clock(first) => true,
        [Some(first), Some(second), Some(third), clock] if clock.is_none_or(is_clock) => {
            let is_telling = |part: &str| is_digits(part, [4, 4]) || is_month(part);
            let date = [first, second, third];
            date.iter().all(|part| is_telling(part) || is_digits(part, [1, 2]))
                && date.iter().filter(|part| is_digits(part, [4, 4])).count() < 2
                && (text.contains('/') || date.into_iter().any(is_telling))
        }
        _ => false,
    };
    is_shaped || parse_time(text).is_some()
}
