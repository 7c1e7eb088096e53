//! An entry of `sends_to`: which values in a call's arguments are destinations.

use std::{fmt, ptr, str::FromStr};

use indexmap::IndexMap;

use crate::json::{Value, pointer_key, pointer_token};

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
    /// The path leads on, and the value has no members, or is an element that has none of those named.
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
    pub(super) fn values<'a>(paths: &[Self], arguments: &'a Value) -> Vec<Found<'a>> {
        let mut walk = Walk::default();
        paths.iter().for_each(|path| walk.follow(arguments, &path.0, Spelling::Exact));
        // Such an element names its destination in some way that no label knows.
        let unnamed = walk.elements.into_values().flatten();
        walk.found.extend(unnamed.map(|value| Found { value, spelling: Spelling::CutShort }));
        walk.found
    }
}

#[derive(Default)]
struct Walk<'a> {
    found: Vec<Found<'a>>,
    /// The objects in lists on the way. Each is `None` once a path has led to a value in it.
    elements: IndexMap<*const Value, Option<&'a Value>>,
}

impl<'a> Walk<'a> {
    fn follow(&mut self, value: &'a Value, steps: &[String], spelling: Spelling) {
        match (value, steps.split_first()) {
            (Value::Null, _) => {}
            (Value::String(text), _) if text.is_empty() => {}
            (Value::Array(elements), next) => {
                // An index stands for every element too, or a second recipient would go unchecked.
                let rest =
                    next.filter(|(step, _)| ArgumentPath::is_element(step)).map_or(steps, |(_, rest)| rest);
                elements.iter().for_each(|element| self.follow_element(element, rest, spelling));
            }
            (Value::Object(members), Some((step, rest))) => {
                for (name, member) in members {
                    if name == step || step == "*" {
                        self.follow(member, rest, spelling);
                    } else if folded(name).eq(folded(step)) {
                        self.follow(member, rest, Spelling::Alike);
                    }
                }
            }
            (_, Some((step, rest))) if ArgumentPath::is_element(step) => self.follow(value, rest, spelling),
            (_, Some(_)) => self.found.push(Found { value, spelling: Spelling::CutShort }),
            (_, None) => self.found.push(Found { value, spelling }),
        }
    }

    fn follow_element(&mut self, element: &'a Value, steps: &[String], spelling: Spelling) {
        let before = self.found.len();
        self.follow(element, steps, spelling);
        if element.as_object().is_some_and(|members| !members.is_empty()) {
            let unnamed = self.elements.entry(ptr::from_ref(element)).or_insert(Some(element));
            unnamed.take_if(|_| self.found[before..].iter().any(|it| it.spelling != Spelling::Alike));
        }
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
            Some(pointer) => pointer.split('/').map(pointer_key).collect(),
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
