//! The validator compares numbers as 64-bit integers or doubles. This finds where that is not enough.

use super::{Place, Step, options, types};
use crate::{
    json::{Kind, Raw, Value, pointer_token},
    model::Decimal,
};

const BOUNDS: [&str; 4] = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"];

/// The nearest double, if the value is a number.
pub fn double(value: &Value) -> Option<f64> {
    if let Value::Number(number) = value { number.as_str().parse().ok() } else { None }
}

/// Whether the validator keeps every digit of every number in the value.
pub fn is_exact(value: &Value) -> bool {
    match value {
        Value::Number(number) => survives(number.as_str()),
        Value::Array(items) => items.iter().all(is_exact),
        Value::Object(members) => members.values().all(is_exact),
        _ => true,
    }
}

/// The pointer to a number on which rounding could change the verdict. Rounding keeps order, so a
/// bound matters only to numbers that round to the same double as it does.
pub fn first_undecidable(place: &Place<'_>, value: Raw<'_>) -> Option<String> {
    place.all().next()?;
    if matches!(value.kind(), Kind::Array | Kind::Object)
        && place.all().any(|s| rounds_to_an_option(s, value))
    {
        return Some(String::new());
    }
    let matters = |part: &Raw<'_>| matches!(part.kind(), Kind::Number | Kind::Array | Kind::Object);
    match value.kind() {
        Kind::Number => {
            let digits = value.to_string();
            place.all().any(|schema| is_undecidable(schema, &digits)).then(String::new)
        }
        Kind::Array => {
            value.elements().enumerate().filter(|(_, part)| matters(part)).find_map(|(at, part)| {
                Some(format!("/{at}{}", first_undecidable(&place.step(Step::Element(at)), part)?))
            })
        }
        _ => value.members().filter(|(_, part)| matters(part)).find_map(|(name, part)| {
            let rest = first_undecidable(&place.step(Step::Member(&name)), part)?;
            Some(format!("/{}{rest}", pointer_token(&name)))
        }),
    }
}

fn is_undecidable(schema: &Value, digits: &str) -> bool {
    let mut limits = BOUNDS.iter().filter_map(|keyword| schema.get(keyword)).chain(options(schema));
    if limits.any(|limit| matches!(limit, Value::Number(limit) if is_tie(limit.as_str(), digits))) {
        return true;
    }
    let allows = |name: &str| types(schema).any(|one| one == name);
    let looks_whole = || digits.parse::<f64>().is_ok_and(|rounded| rounded.fract() == 0.0);
    (schema.get("multipleOf").is_some() && !survives(digits))
        || (allows("integer") && !allows("number") && looks_whole() && Decimal::of(digits).exponent < 0)
}

/// Whether an array or object equals one of the schema's options only after rounding.
fn rounds_to_an_option(schema: &Value, value: Raw<'_>) -> bool {
    fn holds_tie(option: &Value, value: Raw<'_>) -> bool {
        match option {
            Value::Number(number) => {
                value.kind() == Kind::Number && is_tie(number.as_str(), &value.to_string())
            }
            Value::Array(items) => {
                items.iter().zip(value.elements()).any(|(item, part)| holds_tie(item, part))
            }
            Value::Object(_) => {
                value.members().any(|(key, part)| option.get(&key).is_some_and(|o| holds_tie(o, part)))
            }
            _ => false,
        }
    }
    options(schema).any(|option| holds_tie(option, value))
}

/// Two different numbers that the validator takes for one.
fn is_tie(a: &str, b: &str) -> bool {
    a.parse::<f64>() == b.parse::<f64>()
        && !(fits_64_bits(a) && fits_64_bits(b))
        && Decimal::of(a) != Decimal::of(b)
}

fn fits_64_bits(digits: &str) -> bool {
    digits.parse::<i64>().is_ok() || digits.parse::<u64>().is_ok()
}

fn survives(digits: &str) -> bool {
    fits_64_bits(digits)
        || digits.parse::<f64>().is_ok_and(|near| Decimal::of(&format!("{near:e}")) == Decimal::of(digits))
}
