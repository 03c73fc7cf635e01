//! Dates and times, as they are written in tables.

use jiff::{
    civil::Time,
    fmt::{strtime::BrokenDownTime, temporal::Pieces},
    tz::Offset,
};

/// How spreadsheets write dates. Among numbers, only slashes allow a short year, which keeps out versions and codes.
const DATE_FORMATS: [&str; 20] = [
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%Y/%m/%d",
    "%d/%m/%y",
    "%m/%d/%y",
    "%d.%m.%Y",
    "%Y.%m.%d",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%Y-%m-%d",
    "%d %b %Y",
    "%d %B %Y",
    "%d %b %y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%d/%b/%Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
    "%B %d %Y",
];

/// An ISO 8601 date or time in seconds since 1970, taken as UTC unless it has an offset.
pub fn parse_time(text: &str) -> Option<f64> {
    // Without dashes, a date is a number.
    if text.as_bytes().get(4) != Some(&b'-') {
        return None;
    }
    let pieces = Pieces::parse(text).ok()?;
    let moment = pieces
        .date()
        .to_datetime(pieces.time().unwrap_or(Time::midnight()));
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

/// Whether it is a date, with or without a time of day, even in a form that [`parse_time`] refuses.
pub fn is_date(text: &str) -> bool {
    let is_in = |format: &&str| {
        BrokenDownTime::parse_prefix(format, text).is_ok_and(|(time, len)| {
            let rest = &text[len..];
            time.to_date().is_ok_and(|date| date.year() >= 1000)
                && (rest.is_empty() || (rest.starts_with([' ', ',', 'T']) && rest.contains(':')))
        })
    };
    // Most text is spared the formats. Without a time of day, a date has at most eight digits.
    let may_be_date = || {
        let digits = text.bytes().filter(u8::is_ascii_digit).count();
        digits >= 3
            && (digits <= 8 || text.contains(':'))
            && text.matches(['/', '.', '-', ' ']).count() >= 2
    };
    parse_time(text).is_some() || (may_be_date() && DATE_FORMATS.iter().any(is_in))
}
