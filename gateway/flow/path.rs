//! An entry of `sends_to`: which values in a call's arguments are destinations.

use std::{fmt, str::FromStr};

use crate::json::{Value, pointer_token};

/// An argument's name, or a JSON Pointer. On its way through a list it applies to every element, and `*`
/// stands for every element or member.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ArgumentPath(Vec<String>);

#[derive(Debug, thiserror::Error)]
#[error("this is neither the name of an argument nor a JSON Pointer")]
pub struct NotAPath;

/// A value that a path leads to.
pub(super) struct Found<'a> {
    pub value: &'a Value,
    pub spelling: Spelling,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Spelling {
    Exact,
    /// Under a name that a lenient server may take for the one in the path.
    Alike,
    /// The path leads on, and the value has no members.
    CutShort,
}

impl ArgumentPath {
    pub fn steps(&self) -> &[String] {
        &self.0
    }

    /// Whether the step, in a list, stands for its elements.
    pub fn is_element(step: &str) -> bool {
        step == "*" || step.bytes().all(|byte| byte.is_ascii_digit())
    }

    /// With lists flattened, and without nulls and empty strings, which fill no argument.
    pub(super) fn values<'a>(&self, arguments: &'a Value) -> Vec<Found<'a>> {
        let mut found = Vec::new();
        follow(arguments, &self.0, Spelling::Exact, &mut found);
        found
    }
}

fn follow<'a>(value: &'a Value, steps: &[String], spelling: Spelling, found: &mut Vec<Found<'a>>) {
    match (value, steps.split_first()) {
        (Value::Null, _) => {}
        (Value::String(text), _) if text.is_empty() => {}
        (Value::Array(elements), next) => {
            // An index stands for every element too, or a second recipient would go unchecked.
            let rest =
                next.filter(|(step, _)| ArgumentPath::is_element(step)).map_or(steps, |(_, rest)| rest);
            elements.iter().for_each(|element| follow(element, rest, spelling, found));
        }
        (Value::Object(members), Some((step, rest))) => {
            for (name, member) in members {
                if name == step || step == "*" {
                    follow(member, rest, spelling, found);
                } else if folded(name).eq(folded(step)) {
                    follow(member, rest, Spelling::Alike, found);
                }
            }
        }
        (_, Some((step, rest))) if ArgumentPath::is_element(step) => follow(value, rest, spelling, found),
        (_, Some(_)) => found.push(Found { value, spelling: Spelling::CutShort }),
        (_, None) => found.push(Found { value, spelling }),
    }
}

/// Go's JSON ignores letter case, even for `ſ`, and some binders ignore `_` and `-`.
fn folded(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_uppercase).flat_map(char::to_lowercase)
}

impl FromStr for ArgumentPath {
    type Err = NotAPath;

    fn from_str(text: &str) -> Result<Self, NotAPath> {
        let steps = match text.strip_prefix('/') {
            Some(pointer) => {
                pointer.split('/').map(|step| step.replace("~1", "/").replace("~0", "~")).collect()
            }
            None => vec![text.to_owned()],
        };
        if steps.iter().any(String::is_empty) { Err(NotAPath) } else { Ok(Self(steps)) }
    }
}

impl fmt::Display for ArgumentPath {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0[..] {
            [name] if !name.starts_with('/') => out.write_str(name),
            steps => steps.iter().try_for_each(|step| write!(out, "/{}", pointer_token(step))),
        }
    }
}
