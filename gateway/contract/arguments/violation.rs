//! What a model is told about arguments or a result that broke the schema.

use indexmap::IndexSet;
use serde::Serialize;

use super::Admission;
use crate::{
    contract::schema::{Mismatch, Problem, Schema, Step},
    json::Raw,
    model::text::{clip, one_line},
};

pub const MAX_LISTED: usize = 50;
const MAX_PATH: usize = 256;
const MAX_MESSAGE: usize = 600;

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Violation {
    /// A JSON Pointer into the arguments. A missing property has the pointer that it would have had.
    pub path: String,
    /// Reads on from the path: "must be at least 1".
    pub message: String,
}

pub fn list(mismatches: Vec<Mismatch>, admission: Option<&Admission>) -> Vec<Violation> {
    let mut listed = IndexSet::new();
    for Mismatch { path, problem } in mismatches {
        if listed.len() == MAX_LISTED {
            listed
                .insert(Violation { path: String::new(), message: "the arguments have more faults".into() });
            break;
        }
        let path = clip(&path, MAX_PATH).into_owned();
        let argument = path.strip_prefix('/').filter(|name| !name.contains('/'));
        let slip =
            argument.filter(|_| problem == Problem::Undeclared).and_then(|name| admission?.nearest(name));
        let message = match slip {
            Some(meant) if Some(meant) != argument => {
                format!("is not a known property; did you mean `{meant}`?")
            }
            _ if path.is_empty() => format!("the arguments object {problem}"),
            _ => problem.to_string(),
        };
        listed.insert(Violation { path, message: clip(&message, MAX_MESSAGE).into_owned() });
    }
    listed.into_iter().collect()
}

/// Says where a result went wrong in the schema's own words, as the result's keys are unreviewed text.
pub fn of_result(schema: &Schema, content: Raw<'_>) -> String {
    const HEADLINE: &str = "the result does not match the tool's output schema";
    let Some(Mismatch { path, problem }) = schema.mismatches(content).into_iter().next() else {
        return HEADLINE.into();
    };
    let (mut place, mut shown) = (schema.normal().top(), String::from("structuredContent"));
    for token in path.split('/').skip(1) {
        let (step, label) = match token.parse() {
            _ if place.names().contains(token) => (Step::Member(token), token),
            Ok(index) => (Step::Element(index), "*"),
            Err(_) => (Step::Extra, "*"),
        };
        place = place.step(step);
        shown = format!("{shown}/{label}");
    }
    let problem = match problem {
        Problem::Forms(_) => Problem::Forms(Vec::new()),
        Problem::Undeclared => Problem::Other("is not a known property".into()),
        other => other,
    };
    clip(&one_line(&format!("{HEADLINE}: {shown} {problem}")), MAX_MESSAGE).into_owned()
}
