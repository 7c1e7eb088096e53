//! The only caller of jsonschema's experimental `covers`.

use indexmap::IndexSet;
use jsonschema::{
    Draft,
    canonical::{self, Containment, UnknownContainmentReason as Reason},
};

use super::patterns::Patterns;
use crate::{
    contract::schema::{Normal, is_exact},
    json::{Object, Value},
};

/// The prover recurses through references. Pages that it never touches cost nothing.
const STACK: usize = 128 << 20;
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
    let [wide_document, narrow_document] = [&wide, &narrow].map(Normal::to_value);
    if !is_exact(&wide_document) || !is_exact(&narrow_document) {
        return Verdict::Unknown("a number in a schema has too many digits to be compared exactly");
    }
    let verdict = ask(&wide_document, &narrow_document);
    if !matches!(verdict, Verdict::Unknown(_)) {
        return verdict;
    }
    with_implied_patterns(&narrow, &wide, patterns)
        .map_or(verdict, |narrow| ask(&wide_document, &narrow.to_value()))
}

fn keep_constraints(schema: &mut Object) {
    schema.retain(|keyword, _| keyword != "default" && keyword != "format");
}

/// The prover compares patterns by their text. So each pattern of `wide` is also written wherever
/// `narrow` implies it, which changes nothing that `narrow` accepts.
fn with_implied_patterns(narrow: &Normal, wide: &Normal, patterns: &mut Patterns) -> Option<Normal> {
    let wanted: IndexSet<&str> =
        wide.schemas().filter_map(|schema| schema.get("pattern")?.as_str()).collect();
    let (mut pairs, mut is_changed) = (IndexSet::new(), false);
    let enriched = narrow.edited(&mut |original, schema| {
        let is_text = crate::contract::schema::types(original).any(|name| name == "string");
        let Some(own) = original.get("pattern").and_then(Value::as_str).or(is_text.then_some("")) else {
            return;
        };
        for &other in wanted.iter().filter(|other| **other != own) {
            let is_affordable = pairs.insert_full((own.to_owned(), other)).0 < MAX_PATTERN_PAIRS;
            if is_affordable
                && patterns.includes(other, own)
                && let Value::Array(parts) = schema.entry("allOf".into()).or_insert(Value::Array(Vec::new()))
            {
                parts.push(Value::object([("pattern", other.into())]));
                is_changed = true;
            }
        }
    });
    is_changed.then_some(enriched)
}

fn ask(wide: &Value, narrow: &Value) -> Verdict {
    let read = |schema: &Value| {
        let options = canonical::options().offline().with_draft(Draft::Draft202012);
        options.should_validate_formats(false).canonicalize(&schema.to_serde())
    };
    let answer = std::thread::scope(|scope| {
        let work = || read(wide).and_then(|wide| wide.covers(&read(narrow)?)).ok();
        std::thread::Builder::new().stack_size(STACK).spawn_scoped(scope, work).ok()?.join().ok()?
    });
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
