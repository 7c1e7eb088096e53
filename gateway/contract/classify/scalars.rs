//! Strings and numbers within one schema's limits, and just beyond those of a rival schema.

use super::{patterns::Patterns, shape::Shape};
use crate::{
    contract::schema::{Place, double},
    json::Value,
};

const MAX_LENGTH: usize = 100_001;
const MAX_RIVAL_LIMITS: usize = 8;

/// The plainest comes first.
pub fn of(kind: &str, shape: &Shape<'_>, rival: Option<&Place<'_>>, patterns: &mut Patterns) -> Vec<Value> {
    let rivals = |keyword: &str| -> Vec<&Value> {
        let schemas = rival.into_iter().flat_map(Place::all);
        schemas.filter_map(|schema| schema.get(keyword)).take(MAX_RIVAL_LIMITS).collect()
    };
    match kind {
        "string" => strings(shape, &rivals("maxLength"), &rivals("pattern"), patterns),
        "boolean" => vec![true.into(), false.into()],
        "null" => vec![Value::Null],
        _ => {
            let limits = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "const"].map(rivals);
            numbers(kind == "integer", shape, &limits.concat())
        }
    }
}

/// A keyword's value as a length.
pub fn count(value: &Value) -> Option<usize> {
    double(value).map(|number| number.min(f64::from(u32::MAX)) as usize)
}

fn strings(
    shape: &Shape<'_>,
    rival_lengths: &[&Value],
    rival_patterns: &[&Value],
    patterns: &mut Patterns,
) -> Vec<Value> {
    let least = shape.floor("minLength");
    let most = shape.values("maxLength").filter_map(count).min().unwrap_or(MAX_LENGTH).min(MAX_LENGTH);
    let own: Vec<&str> = shape.values("pattern").filter_map(Value::as_str).collect();
    let plain = least.max(1).min(most);
    let beyond = rival_lengths.iter().filter_map(|limit| count(limit)).map(|limit| limit + 1);
    let lengths =
        [plain, least, plain + 1, plain + 2].into_iter().chain(beyond).filter(|length| *length <= most);

    let formatted =
        shape.values("format").filter_map(Value::as_str).filter_map(format_example).map(str::to_owned);
    let default = shape.values("default").filter_map(Value::as_str).map(str::to_owned);
    let mut texts: Vec<String> = Vec::new();
    if own.is_empty() {
        texts.extend(formatted.chain(lengths.map(|length| "a".repeat(length))).chain(["other".into()]));
    } else {
        texts.extend(lengths.filter_map(|length| patterns.example(&own, None, length)));
        // For patterns that have no automaton, these are the best guesses.
        texts.extend(formatted.chain(default).chain(["a", "a1", "Aa1!aaaa"].map(str::to_owned)));
    }
    for pattern in rival_patterns.iter().filter_map(|pattern| pattern.as_str()).filter(|p| !own.contains(p)) {
        let outside =
            [plain, least].into_iter().find_map(|length| patterns.example(&own, Some(pattern), length));
        texts.extend(outside.into_iter().chain(["!", ".", " "].map(str::to_owned)));
    }
    texts.dedup();
    texts.into_iter().filter(|text| (least..=most).contains(&text.chars().count())).map(Value::from).collect()
}

/// Formats are not enforced, but a witness that keeps to them is one that a caller would really send.
fn format_example(format: &str) -> Option<&'static str> {
    Some(match format {
        "uuid" => "00000000-0000-4000-8000-000000000000",
        "uri" | "url" | "uri-reference" => "https://example.com/",
        "email" => "a@example.com",
        "date" => "2030-01-01",
        "date-time" => "2030-01-01T00:00:00Z",
        _ => return None,
    })
}

fn numbers(is_whole: bool, shape: &Shape<'_>, rival_limits: &[&Value]) -> Vec<Value> {
    let limits = |keyword| shape.values(keyword).filter_map(double);
    let fits = |number: &f64| {
        limits("minimum").all(|limit| *number >= limit)
            && limits("maximum").all(|limit| *number <= limit)
            && limits("exclusiveMinimum").all(|limit| *number > limit)
            && limits("exclusiveMaximum").all(|limit| *number < limit)
            && limits("multipleOf").all(|unit| (number / unit).fract() == 0.0)
            && (!is_whole || number.fract() == 0.0)
    };
    let own: Vec<f64> =
        ["minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum"].into_iter().flat_map(limits).collect();
    let marks: Vec<f64> =
        [1.0].into_iter().chain(own).chain(rival_limits.iter().copied().filter_map(double)).collect();
    let unit = limits("multipleOf").next().unwrap_or(1.0);
    let near = |&mark: &f64| {
        let multiple = (mark / unit).floor() * unit;
        // Above 2^53 a step of one is lost, so the neighbouring doubles are tried too.
        [
            mark,
            multiple + unit,
            multiple - unit,
            multiple,
            mark + 0.5,
            mark - 0.5,
            mark + 2.0 * unit,
            mark.next_up(),
            mark.next_down(),
        ]
    };
    let midpoints = marks.windows(2).map(|pair| pair[0].midpoint(pair[1]));
    let spell = |number: f64| if number.abs() < 1e19 { format!("{number}") } else { format!("{number:e}") };
    let mut values: Vec<Value> = Vec::new();
    for number in marks.iter().flat_map(near).chain(midpoints).filter(fits) {
        values.extend(Value::parse(spell(number).as_bytes()).ok().filter(|value| !values.contains(value)));
    }
    values
}
