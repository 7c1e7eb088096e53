//! The only caller of jsonschema's experimental `covers`.

use indexmap::IndexSet;
use jsonschema::{
    Draft,
    canonical::{self, Containment, UnknownContainmentReason as Reason},
};

use super::{decompose, patterns::Patterns};
use crate::{
    contract::schema::{Normal, is_exact, on_large_stack, types},
    json::{Object, Value},
};

const MAX_PATTERN_PAIRS: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Proven,
    Refuted,
    Unknown(&'static str),
}

/// Whether `wide` accepts every value that `narrow` does.
pub fn covers(wide: &Normal, narrow: &Normal, patterns: &mut Patterns) -> Verdict {
    let [wide, narrow] =
        [wide, narrow].map(|normal| normal.edited(&mut |_, schema| keep_constraints(schema)));
    if wide == narrow {
        return Verdict::Proven;
    }
    let wide_document = wide.to_value();
    if !is_exact(&wide_document) || !is_exact(&narrow.to_value()) {
        return Verdict::Unknown("a number in a schema has too many digits to be compared exactly");
    }
    let narrow = with_implied_patterns(&narrow, &wide, patterns);
    let prove = || match ask(&wide_document, &narrow.to_value()) {
        Verdict::Unknown(_) if decompose::covers(&wide, &narrow, &|a, b| ask(a, b) == Verdict::Proven) => {
            Verdict::Proven
        }
        verdict => verdict,
    };
    on_large_stack(prove).unwrap_or(Verdict::Unknown("the prover failed"))
}

fn keep_constraints(schema: &mut Object) {
    schema.retain(|keyword, _| keyword != "default" && keyword != "format");
}

/// The prover compares patterns by their text. So each pattern of `wide` is also written wherever
/// `narrow` implies it, which changes nothing that `narrow` accepts.
fn with_implied_patterns(narrow: &Normal, wide: &Normal, patterns: &mut Patterns) -> Normal {
    let wanted: IndexSet<&str> =
        wide.schemas().filter_map(|schema| schema.get("pattern")?.as_str()).collect();

    let given: IndexSet<&str> =
        narrow.schemas().filter_map(|schema| schema.get("pattern")?.as_str()).collect();
    let pairs = given.iter().chain(&[""]).flat_map(|&own| wanted.iter().map(move |&other| (own, other)));
    let pairs = pairs.filter(|(own, other)| own != other).take(MAX_PATTERN_PAIRS);
    let implied: Vec<(&str, &str)> = pairs.filter(|(own, other)| patterns.includes(other, own)).collect();
    narrow.edited(&mut |original, schema| {
        let own = original
            .get("pattern")
            .and_then(Value::as_str)
            .or_else(|| types(original).any(|name| name == "string").then_some(""));
        for (_, other) in implied.iter().filter(|(given, _)| Some(*given) == own) {
            if let Value::Array(parts) = schema.entry("allOf".into()).or_insert(Value::Array(Vec::new())) {
                parts.push(Value::object([("pattern", (*other).into())]));
            }
        }
    })
}

fn ask(wide: &Value, narrow: &Value) -> Verdict {
    let read = |schema: &Value| {
        let mut document = schema.to_serde();
        // The prover tells equal objects apart by the order of their keys.
        document.sort_all_objects();
        let options = canonical::options().offline().with_draft(Draft::Draft202012);
        options.should_validate_formats(false).canonicalize(&document)
    };
    let answer = read(wide).and_then(|wide| wide.covers(&read(narrow)?)).ok();
    match answer {
        Some(Containment::Yes) => Verdict::Proven,
        Some(Containment::No) => Verdict::Refuted,
        Some(Containment::Unknown(
            Reason::TooManyRecursiveReferences | Reason::TooManyCombinations | Reason::DifferenceTooLarge,
        )) => Verdict::Unknown("the schemas have too many alternatives to compare"),
        Some(Containment::Unknown(_)) => {
            Verdict::Unknown("no counterexample was found, and none was ruled out")
        }
        None => Verdict::Unknown("a schema is invalid, or uses keywords that the prover cannot combine"),
    }
}
