//! The bounds of a search, as people type them and as the console and the commands print them.

use std::str::FromStr;

use jiff::{SignedDuration, Span, Timestamp, civil, tz::TimeZone};

/// All that a written time stands for: `2026-03-01` is a day, and `2026-03-01 09:30` a minute.
#[derive(Debug, Clone, Copy)]
pub struct Period {
    pub start: Timestamp,
    /// The first instant after it.
    pub end: Timestamp,
    /// Written as the console prints times, with a space before the clock.
    is_from_console: bool,
}

impl Period {
    /// As the value of `--until`, which leaves out what it names so that periods can be chained. That would
    /// hide the very record that a time was copied from, or everything if both bounds are the same.
    pub fn as_until(self, since: Option<Timestamp>) -> Timestamp {
        if self.is_from_console || since == Some(self.start) { self.end } else { self.start }
    }
}

impl FromStr for Period {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = Vec::from_iter(text.split_whitespace()).join(" ").to_ascii_lowercase();
        let text = text.strip_suffix(" utc").unwrap_or(&text);
        let in_utc =
            || Some(text.parse::<civil::DateTime>().ok()?.to_zoned_datetime(TimeZone::UTC).ok()?.timestamp());
        if let Some(start) = text.parse().ok().or_else(in_utc) {
            let end = Timestamp::checked_add(start, precision(text)).unwrap_or(Timestamp::MAX);
            return Ok(Self { start, end, is_from_console: text.contains(' ') });
        }
        let now = Timestamp::now().to_zoned_datetime(TimeZone::UTC);
        let ago = text.parse::<Span>().ok().and_then(|span| now.checked_sub(span.abs()).ok());
        let time = ago.ok_or(
            "write 2026-03-01, 2026-03-01 09:30:00 (in UTC), or how long ago, such as 90m, 2h or 7d",
        )?;
        Ok(Self { start: time.timestamp(), end: time.timestamp(), is_from_console: false })
    }
}

/// An instant, a date or time in UTC, or a span before now.
pub fn parse_time(text: &str) -> Result<Timestamp, &'static str> {
    text.parse().map(|period: Period| period.start)
}

/// The unit of the last digit of a valid date or time.
fn precision(text: &str) -> SignedDuration {
    let Some((_, rest)) = text.split_once([' ', 't']) else { return SignedDuration::from_hours(24) };
    let clock = rest.split(['z', '+', '-', '[']).next().unwrap_or_default();
    match clock.bytes().filter(u8::is_ascii_digit).count() {
        ..=2 => SignedDuration::from_hours(1),
        3..=4 => SignedDuration::from_mins(1),
        digits => SignedDuration::from_nanos(10_i64.pow(15_usize.saturating_sub(digits.max(6)) as u32)),
    }
}
