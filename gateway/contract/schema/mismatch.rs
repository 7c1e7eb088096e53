//! The validator's errors, reduced to what is wrong where. They quote the schema and never the value.

use std::{collections::HashMap, fmt};

use jsonschema::{
    ValidationError,
    error::{TypeKind, ValidationErrorKind as Kind},
};

use crate::{
    json::{Value, pointer_token},
    model::text::clip,
};

const MAX_FORMS: usize = 5;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mismatch {
    /// A JSON Pointer into the value.
    pub path: String,
    pub problem: Problem,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Problem {
    Missing,
    Undeclared,
    /// The value is of none of these types, and none of these options.
    Expected {
        types: Vec<&'static str>,
        options: Vec<Value>,
    },
    /// Several branches of a union come close. Each has its first mismatch here.
    Forms(Vec<Mismatch>),
    Other(String),
}

impl Mismatch {
    pub fn whole(message: impl Into<String>) -> Self {
        Self { path: String::new(), problem: Problem::Other(message.into()) }
    }

    pub fn is_within(&self, pointer: &str) -> bool {
        self.path.strip_prefix(pointer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

/// Each pattern as its schema has it, by the spelling that the validator was given.
type Written<'a> = HashMap<String, &'a str>;

pub fn describe(error: &ValidationError<'_>, written: &Written<'_>) -> Vec<Mismatch> {
    let path = error.instance_path().as_str();
    let member = |name: &str, problem| Mismatch { path: format!("{path}/{}", pointer_token(name)), problem };
    let of_type = |types| Problem::Expected { types, options: Vec::new() };
    let among = |options| Problem::Expected { types: Vec::new(), options };
    let problem = match error.kind() {
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => return union(path, context, written),
        Kind::Required { property } => {
            return vec![member(property.as_str().unwrap_or_default(), Problem::Missing)];
        }
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
            return unexpected.iter().map(|name| member(name, Problem::Undeclared)).collect();
        }
        Kind::Type { kind: TypeKind::Single(only) } => of_type(vec![only.as_str()]),
        Kind::Type { kind: TypeKind::Multiple(all) } => of_type(all.iter().map(|one| one.as_str()).collect()),
        Kind::Constant { expected_value } => among(vec![(**expected_value).clone().into()]),
        Kind::Enum { options } => {
            among(options.as_array().into_iter().flatten().cloned().map(Value::from).collect())
        }
        other => Problem::Other(demand(other, written)),
    };
    vec![Mismatch { path: path.to_owned(), problem }]
}

fn demand(kind: &Kind, written: &Written<'_>) -> String {
    match kind {
        Kind::Minimum { limit } => format!("must be at least {limit}"),
        Kind::Maximum { limit } => format!("must be at most {limit}"),
        Kind::ExclusiveMinimum { limit } => format!("must be greater than {limit}"),
        Kind::ExclusiveMaximum { limit } => format!("must be less than {limit}"),
        Kind::MultipleOf { multiple_of } => format!("must be a multiple of {multiple_of}"),
        Kind::MinLength { limit } => format!("must have a length of at least {limit}"),
        Kind::MaxLength { limit } => format!("must have a length of at most {limit}"),
        Kind::Pattern { pattern } => {
            format!(
                "must match the pattern {}",
                clip(written.get(&pattern[..]).copied().unwrap_or(pattern), 200)
            )
        }
        Kind::Format { format } => format!("must have the format {}", clip(format, 40)),
        Kind::MinItems { limit } => format!("must have {limit} or more items"),
        Kind::MaxItems { limit } => format!("must have {limit} or fewer items"),
        Kind::MinProperties { limit } => format!("must have {limit} or more properties"),
        Kind::MaxProperties { limit } => format!("must have {limit} or fewer properties"),
        Kind::Custom { message, .. } => message.clone(),
        Kind::UniqueItems => "must not hold the same item twice".into(),
        Kind::FalseSchema => "is not allowed; leave it out".into(),
        Kind::OneOfMultipleValid { .. } => "matches several forms, and must match exactly one".into(),
        Kind::BacktrackLimitExceeded { .. } => "takes too long to match against its pattern".into(),
        other => format!("breaks the schema's `{}` rule", other.keyword()),
    }
}

/// Speaks of the one branch that the sender evidently meant, if there is one.
fn union(path: &str, context: &[Vec<ValidationError<'static>>], written: &Written<'_>) -> Vec<Mismatch> {
    let is_expected = |found: &Mismatch| matches!(found.problem, Problem::Expected { .. });
    let is_other_kind = |found: &Mismatch| found.path == path && is_expected(found);
    let is_other_tag = |found: &Mismatch| {
        found.path.rsplit_once('/').is_some_and(|(parent, _)| parent == path)
            && matches!(&found.problem, Problem::Expected { options, .. } if options.len() == 1)
    };
    let branches = context
        .iter()
        .map(|errors| errors.iter().flat_map(|error| describe(error, written)).collect::<Vec<_>>());
    let (far, mut near): (Vec<_>, Vec<_>) = branches.partition(|branch| branch.iter().any(is_other_kind));
    if near.iter().any(|branch| !branch.iter().any(is_other_tag)) {
        near.retain(|branch| !branch.iter().any(is_other_tag));
    }
    let problem = match near.len() {
        0 => any_of(far.into_iter().map(|branch| branch.into_iter().filter(is_other_kind))),
        1 => return near.remove(0),
        _ => Problem::Forms(
            near.into_iter().filter_map(|all| all.into_iter().next()).take(MAX_FORMS).collect(),
        ),
    };
    vec![Mismatch { path: path.to_owned(), problem }]
}

fn any_of(branches: impl Iterator<Item = impl Iterator<Item = Mismatch>>) -> Problem {
    let (mut all_types, mut all_options) = (Vec::new(), Vec::new());
    for branch in branches {
        // A branch's options say more than its type.
        let problems = branch.filter_map(|found| match found.problem {
            Problem::Expected { types, options } => Some((types, options)),
            _ => None,
        });
        let (types, options) = problems.max_by_key(|(_, options)| options.len()).unwrap_or_default();
        all_types.extend(types);
        all_options.extend(options);
    }
    all_types.sort_unstable();
    all_types.dedup();
    Problem::Expected { types: all_types, options: all_options }
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing => out.write_str("is required"),
            Self::Undeclared => out.write_str("is not a known property; leave it out"),
            Self::Expected { types, options } => {
                let options: Vec<String> = options.iter().take(100).map(Value::to_string).collect();
                let typed = (!types.is_empty()).then(|| format!("of type {}", types.join(" or ")));
                let listed = (!options.is_empty()).then(|| format!("one of {}", options.join(", ")));
                write!(out, "must be {}", typed.into_iter().chain(listed).collect::<Vec<_>>().join(", or "))
            }
            Self::Forms(forms) => {
                out.write_str("matches none of the allowed forms")?;
                forms.iter().enumerate().try_for_each(|(index, Mismatch { path, problem })| {
                    write!(
                        out,
                        "{} {} {problem}",
                        if index == 0 { ": either" } else { "; or" },
                        clip(path, 80)
                    )
                })
            }
            Self::Other(message) => out.write_str(message),
        }
    }
}
