//! How each kind of value is spelled: its reader, beside its JSON Schema.

use std::{collections::BTreeSet, marker::PhantomData, net::SocketAddr, path::PathBuf, time::Duration};

use serde::Serialize;
use serde_json::{Value as Json, json};
use toml_edit::Value;

use super::{
    field::Field,
    schema::{Schema, merged, string, string_like},
};
use crate::{
    config::{Rate, Template},
    model::text,
};

/// Long enough for any record-keeping rule, and short enough to add to any clock.
const MAX_DURATION: Duration = Duration::from_hours(100 * 366 * 24);
const MAX_BYTES: u64 = 1 << 40;

const TIMES: &[&str] = &["50s", "10m", "1h 30m", "7d"];

pub trait Kind: Schema {
    type Value;

    fn read(field: Field<'_>) -> Option<Self::Value>;

    /// As a file would have it.
    fn spell(value: &Self::Value) -> Json
    where
        Self::Value: Serialize,
    {
        json!(value)
    }
}

/// Declares kinds, each as `Name: Value = reader, schema;`. One that serde would misspell adds how to spell it.
macro_rules! kinds {
    ($($(#[$doc:meta])* $name:ident: $value:ty = $read:expr, $schema:expr $(, $spell:expr)?;)+) => {$(
        $(#[$doc])*
        pub enum $name {}

        impl super::schema::Schema for $name {
            fn schema() -> serde_json::Value {
                $schema
            }
        }

        impl super::values::Kind for $name {
            type Value = $value;

            fn read(field: super::field::Field<'_>) -> Option<$value> {
                $read(field)
            }

            $(fn spell(value: &$value) -> serde_json::Value {
                $spell(*value).into()
            })?
        }
    )+};
}

pub(super) use kinds;

kinds! {
    Flag: bool = flag, json!({"type": "boolean"});
    Text: String = any_text, string();
    /// Of a team, a tenant, a scope or a caller.
    Name: String = plain_name, string();
    /// One name, or a list of some.
    OneOrMore: Vec<String> = one_or_more, json!({"type": ["string", "array"], "items": string(), "minItems": 1});
    /// Text with placeholders.
    Templated: Template = template, string();
    /// Text that may also name the person.
    Personal: Template = personal_template, string();
    /// It may hold a secret. One with placeholders is checked by whoever fills them in.
    WebAddress: Template = url_template, string();
    /// From the installation's folder.
    File: PathBuf = file, string();
    Address: SocketAddr = address, string_like(&["127.0.0.1:8765"]);
    /// Never zero.
    Time: Duration = duration, string_like(TIMES), spell_duration;
    TimeOrZero: Duration = duration_or_zero, string_like(TIMES), spell_duration;
    CallRate: Rate = rate, string_like(&["100/s", "10/m", "5/30s"]);
    Size: usize = size, json!({"type": ["string", "integer"], "minimum": 1, "examples": ["512 KiB", "8 MiB", 4096]}), spell_size;
}

/// A whole number within bounds.
pub enum Count<const MIN: usize = 1, const MAX: usize = 1_000_000_000> {}

pub struct List<K>(PhantomData<K>);

pub struct Set<K>(PhantomData<K>);

/// A table whose keys the user chooses.
pub struct Map<K>(PhantomData<K>);

impl<const MIN: usize, const MAX: usize> Schema for Count<MIN, MAX> {
    fn schema() -> Json {
        json!({"type": "integer", "minimum": MIN, "maximum": MAX})
    }
}

impl<const MIN: usize, const MAX: usize> Kind for Count<MIN, MAX> {
    type Value = usize;

    fn read(field: Field<'_>) -> Option<usize> {
        let number =
            field.value.and_then(Value::as_integer).or_else(|| field.wrong_type("a whole number"))?;
        usize::try_from(number).ok().filter(|number| (MIN..=MAX).contains(number)).or_else(|| {
            field.bad_value(
                format!("`{}` is out of range", field.name()),
                format!("write a number from {MIN} to {MAX}"),
            )
        })
    }
}

impl<K: Schema> Schema for List<K> {
    fn schema() -> Json {
        json!({"type": "array", "items": K::schema()})
    }
}

impl<K: Kind> Kind for List<K> {
    type Value = Vec<K::Value>;

    fn read(field: Field<'_>) -> Option<Self::Value> {
        field.list(K::read)
    }
}

impl<K: Schema> Schema for Set<K> {
    fn schema() -> Json {
        List::<K>::schema()
    }
}

impl<K: Kind<Value: Ord>> Kind for Set<K> {
    type Value = BTreeSet<K::Value>;

    fn read(field: Field<'_>) -> Option<Self::Value> {
        field.list(K::read)
    }
}

impl<K: Schema> Schema for Map<K> {
    fn schema() -> Json {
        json!({"type": "object", "additionalProperties": K::schema()})
    }
}

/// For a list whose reader refuses an empty one.
pub fn some_of<K: Schema>() -> Json {
    merged(List::<K>::schema(), json!({"minItems": 1}))
}

/// Makes kinds of enums that are spelled as words.
macro_rules! word_kinds {
    ($($name:ty),+) => {$(
        impl super::schema::Schema for $name {
            fn schema() -> serde_json::Value {
                serde_json::json!({"enum": Self::WORDS})
            }
        }

        impl super::values::Kind for $name {
            type Value = Self;

            fn read(field: super::field::Field<'_>) -> Option<Self> {
                field.word(Self::WORDS)
            }
        }
    )+};
}

pub(super) use word_kinds;

fn flag(field: Field<'_>) -> Option<bool> {
    field.value.and_then(Value::as_bool).or_else(|| field.wrong_type("true or false, without quotes"))
}

fn any_text(field: Field<'_>) -> Option<String> {
    field.text().map(str::to_owned)
}

fn plain_name(field: Field<'_>) -> Option<String> {
    name(field, field.text()?)
}

/// Names are compared exactly, so nothing in them may escape a reviewer's eye.
pub fn name(field: Field<'_>, name: &str) -> Option<String> {
    if name.is_empty() || name.trim() != name || text::one_line(name) != name {
        let help = "write a name with no invisible character and no space at either end";
        return field.bad_key("a name is empty, or has something in it that cannot be seen", help);
    }
    Some(name.to_owned())
}

fn one_or_more(field: Field<'_>) -> Option<Vec<String>> {
    let names: Vec<String> = match field.item.as_array() {
        Some(list) if list.is_empty() => {
            return field.bad_value(format!("`{}` is empty", field.name()), "name at least one");
        }
        Some(_) => field.list(plain_name)?,
        None => vec![plain_name(field)?],
    };
    if names.iter().any(|name| name.contains("${")) {
        return field.bad_key(format!("`${{…}}` is not filled in for `{}`", field.name()), "write it out");
    }
    Some(names)
}

fn template(field: Field<'_>) -> Option<Template> {
    match personal_template(field)? {
        template if template.names_person() => {
            field.bad_key("`${person:id}` applies only in an upstream's `args` and `env`", "remove it")
        }
        template => Some(template),
    }
}

fn personal_template(field: Field<'_>) -> Option<Template> {
    match field.text()? {
        text if text.contains('\0') => field.bad_key("a value has a NUL character in it", "remove it"),
        text => {
            text.parse().map_or_else(|error| field.bad_key(error, "for a literal `${`, write `$${`"), Some)
        }
    }
}

fn url_template(field: Field<'_>) -> Option<Template> {
    let template = template(field)?;
    if template.literal().is_some_and(|text| web_url(text).is_none()) {
        let help = "write it in full, such as \"https://example.com/mcp\"";
        field.bad_key::<()>(format!("`{}` is not an HTTP or HTTPS address", field.name()), help);
    }
    Some(template)
}

pub fn web_url(text: &str) -> Option<url::Url> {
    url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

fn file(field: Field<'_>) -> Option<PathBuf> {
    let plain = |text: &str| (!text.is_empty() && !text.contains("${")).then(|| text.into());
    field.parse("the path of a file, with no `${…}` in it", plain)
}

fn address(field: Field<'_>) -> Option<SocketAddr> {
    field.parse("an IP address and a port, such as \"127.0.0.1:8765\"", |text| {
        text.replacen("localhost:", "127.0.0.1:", 1).parse().ok()
    })
}

fn duration(field: Field<'_>) -> Option<Duration> {
    match duration_or_zero(field)? {
        Duration::ZERO => {
            field.bad_value(format!("`{}` cannot be zero", field.name()), "write a longer time")
        }
        duration => Some(duration),
    }
}

fn duration_or_zero(field: Field<'_>) -> Option<Duration> {
    field.parse("a time in quotes, such as \"500ms\", \"50s\", \"10m\", \"1h\" or \"7d\"", parse_duration)
}

pub fn parse_duration(text: &str) -> Option<Duration> {
    let span: jiff::Span = text.parse().ok()?;
    let signed = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?;
    signed.try_into().ok().filter(|duration| *duration <= MAX_DURATION)
}

fn spell_duration(duration: Duration) -> String {
    in_largest_unit(duration.as_secs(), &[(86_400, "d"), (3600, "h"), (60, "m")], "s")
}

fn rate(field: Field<'_>) -> Option<Rate> {
    field.parse("a count above zero and a period, such as \"100/s\", \"10/m\" or \"5/30s\"", |text| {
        let (count, period) = text.split_once('/')?;
        let period = parse_duration(period.trim()).or_else(|| parse_duration(&format!("1{period}")))?;
        let rate = Rate { count: count.trim().parse().ok()?, period };
        (!(period / rate.count.get()).is_zero()).then_some(rate)
    })
}

fn size(field: Field<'_>) -> Option<usize> {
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

fn spell_size(bytes: usize) -> String {
    in_largest_unit(bytes as u64, &[(1 << 30, " GiB"), (1 << 20, " MiB"), (1 << 10, " KiB")], " B")
}

fn in_largest_unit(amount: u64, units: &[(u64, &str)], smallest: &str) -> String {
    let fits = |(factor, _): &(u64, &str)| amount >= *factor && amount.is_multiple_of(*factor);
    let (factor, unit) = units.iter().copied().find(fits).unwrap_or((1, smallest));
    format!("{}{unit}", amount / factor)
}
