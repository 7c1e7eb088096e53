//! How each kind of value is spelled.

use std::{collections::BTreeSet, net::SocketAddr, ops::RangeInclusive, time::Duration};

use toml_edit::Value;

use super::field::{Field, FromField};
use crate::{
    config::{AuditSink, ClientFeature, OnDrift, Rate, Repeats, ResultPolicy, Share, Template},
    model::{Clearance, Revision, text},
};

/// Long enough for any record-keeping rule, and short enough to add to any clock.
const MAX_DURATION: Duration = Duration::from_hours(100 * 366 * 24);
const MAX_BYTES: u64 = 1 << 40;

macro_rules! from_words {
    ($($name:ty),+) => {$(
        impl FromField for $name {
            fn from_field(field: Field<'_>) -> Option<Self> {
                field.word(Self::WORDS)
            }
        }
    )+};
}

from_words!(AuditSink, Clearance, ClientFeature, OnDrift, Repeats, Revision, Share);

impl<T: FromField> FromField for Vec<T> {
    fn from_field(field: Field<'_>) -> Option<Self> {
        field.list(Field::read)
    }
}

impl<T: FromField + Ord> FromField for BTreeSet<T> {
    fn from_field(field: Field<'_>) -> Option<Self> {
        field.list(Field::read)
    }
}

impl FromField for bool {
    fn from_field(field: Field<'_>) -> Option<Self> {
        field.value.and_then(Value::as_bool).or_else(|| field.wrong_type("true or false, without quotes"))
    }
}

/// A name: of a team, a tenant, a scope or a caller.
impl FromField for String {
    fn from_field(field: Field<'_>) -> Option<Self> {
        name(field, field.text()?)
    }
}

/// Names are compared exactly, so nothing in them may escape a reviewer's eye.
pub fn name(field: Field<'_>, name: &str) -> Option<String> {
    if name.is_empty() || name.trim() != name || text::one_line(name) != name {
        let help = "write a name with no invisible character and no space at either end";
        return field.bad_key("a name is empty, or has something in it that cannot be seen", help);
    }
    Some(name.to_owned())
}

impl FromField for Template {
    fn from_field(field: Field<'_>) -> Option<Self> {
        match personal_template(field)? {
            template if template.names_person() => {
                field.bad_key("`${person:id}` applies only in an upstream's `args` and `env`", "remove it")
            }
            template => Some(template),
        }
    }
}

/// One that may name the person.
pub fn personal_template(field: Field<'_>) -> Option<Template> {
    match field.text()? {
        text if text.contains('\0') => field.bad_key("a value has a NUL character in it", "remove it"),
        text => {
            text.parse().map_or_else(|error| field.bad_key(error, "for a literal `${`, write `$${`"), Some)
        }
    }
}

impl FromField for SocketAddr {
    fn from_field(field: Field<'_>) -> Option<Self> {
        field.parse("an IP address and a port, such as \"127.0.0.1:8765\"", |text| {
            text.replacen("localhost:", "127.0.0.1:", 1).parse().ok()
        })
    }
}

/// Never zero.
impl FromField for Duration {
    fn from_field(field: Field<'_>) -> Option<Self> {
        match duration_or_zero(field)? {
            Self::ZERO => {
                field.bad_value(format!("`{}` cannot be zero", field.name()), "write a longer time")
            }
            duration => Some(duration),
        }
    }
}

pub fn duration_or_zero(field: Field<'_>) -> Option<Duration> {
    field.parse("a time in quotes, such as \"500ms\", \"50s\", \"10m\", \"1h\" or \"7d\"", parse_duration)
}

pub fn parse_duration(text: &str) -> Option<Duration> {
    let span: jiff::Span = text.parse().ok()?;
    let signed = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?;
    signed.try_into().ok().filter(|duration| *duration <= MAX_DURATION)
}

impl FromField for Rate {
    fn from_field(field: Field<'_>) -> Option<Self> {
        field.parse("a count above zero and a period, such as \"100/s\", \"10/m\" or \"5/30s\"", |text| {
            let (count, period) = text.split_once('/')?;
            let period = parse_duration(period.trim()).or_else(|| parse_duration(&format!("1{period}")))?;
            let rate = Self { count: count.trim().parse().ok()?, period };
            (!(period / rate.count.get()).is_zero()).then_some(rate)
        })
    }
}

/// A count above zero.
impl FromField for usize {
    fn from_field(field: Field<'_>) -> Option<Self> {
        count(field, 1..=1_000_000_000)
    }
}

pub fn count(field: Field<'_>, range: RangeInclusive<usize>) -> Option<usize> {
    let number = field.value.and_then(Value::as_integer).or_else(|| field.wrong_type("a whole number"))?;
    usize::try_from(number).ok().filter(|number| range.contains(number)).or_else(|| {
        let help = format!("write a number from {} to {}", range.start(), range.end());
        field.bad_value(format!("`{}` is out of range", field.name()), help)
    })
}

pub fn size(field: Field<'_>) -> Option<usize> {
    let bytes = match field.value {
        Some(Value::Integer(number)) => u64::try_from(*number.value()).ok(),
        Some(Value::String(text)) => parse_size(text.value()),
        _ => None,
    };
    bytes.filter(|bytes| (1..=MAX_BYTES).contains(bytes)).and_then(|bytes| bytes.try_into().ok()).or_else(
        || {
            let help = "write a number of bytes above zero, or a size such as \"512 KiB\" or \"8 MiB\"";
            field.bad_value(format!("`{}` is not a size up to 1024 GiB", field.name()), help)
        },
    )
}

fn parse_size(text: &str) -> Option<u64> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let factor = match unit.trim().to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        "kib" => 1 << 10,
        "mib" => 1 << 20,
        "gib" => 1 << 30,
        _ => return None,
    };
    digits.parse::<u64>().ok()?.checked_mul(factor)
}

impl FromField for ResultPolicy {
    fn from_field(field: Field<'_>) -> Option<Self> {
        field.table(|table| Self {
            strip_invisible: table.get("strip_invisible"),
            redact_secrets: table.get("redact_secrets"),
            max_text_bytes: table.field("max_text").and_then(size),
        })
    }
}

pub fn web_url(text: &str) -> Option<url::Url> {
    url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// A URL that may hold a secret. One with placeholders is checked by whoever fills them in.
pub fn url_template(field: Field<'_>) -> Option<Template> {
    let template: Template = field.read()?;
    if template.literal().is_some_and(|text| web_url(text).is_none()) {
        let help = "write it in full, such as \"https://example.com/mcp\"";
        field.bad_key::<()>(format!("`{}` is not an HTTP or HTTPS address", field.name()), help);
    }
    Some(template)
}
