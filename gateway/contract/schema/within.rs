//! `within`, a keyword of operators' schemas: a path lies under a folder, or a URL under an origin and path.
//!
//! A keyword can only pass or fail, and a `not` turns that round. So a value that cannot be resolved is found
//! beforehand, and leaves the whole schema without a verdict.

use jsonschema::{
    Keyword, ValidationError,
    json::{Array, Json, Node},
};

use super::{Mismatch, Place, Step, children, instance::InPlace, location::Location, quoted};
use crate::json::{Kind, Raw, Value, pointer_token};

pub const WITHIN: &str = "within";
const EMPTY: &str = "must not be empty";

/// One use of the keyword. A value must be in any one of its bases.
pub(super) struct Within {
    bases: Vec<Location>,
    demand: String,
}

impl Within {
    pub fn read(written: &Value) -> Result<Self, String> {
        let all = written.as_array().unwrap_or(std::slice::from_ref(written));
        let base = |text: &Value| {
            let text = text.as_str().filter(|text| !text.contains('*') && !text.contains("${"))?;
            Location::resolve(text).filter(|base| !(base.is_url() && text.contains(['?', '#'])))
        };
        match all.iter().map(base).collect::<Option<Vec<_>>>().filter(|bases| !bases.is_empty()) {
            Some(bases) => {
                let names = Vec::from_iter(all.iter().filter_map(Value::as_str));
                Ok(Self { bases, demand: format!("must be within {}", names.join(" or ")) })
            }
            None => Err(format!(
                "`within` takes absolute paths, or URLs with no user, query or wildcard, and not {}",
                quoted(written)
            )),
        }
    }

    fn holds(&self, value: &Location) -> Option<bool> {
        let verdicts = Vec::from_iter(self.bases.iter().map(|base| base.holds(value)));
        if verdicts.contains(&Some(true)) { Some(true) } else { (!verdicts.contains(&None)).then_some(false) }
    }

    /// The values of a list must be all inside or all outside: a rule may be about any, or about each.
    fn holds_all(&self, values: &[Location]) -> Option<bool> {
        let first = self.holds(values.first()?)?;
        values[1..].iter().all(|value| self.holds(value) == Some(first)).then_some(first)
    }
}

impl<'i> Keyword<'i, InPlace> for Within {
    fn validate(&self, instance: <InPlace as Json>::Node<'i>) -> Result<(), ValidationError<'i>> {
        if self.is_valid(instance) { Ok(()) } else { Err(ValidationError::custom(self.demand.clone())) }
    }

    fn is_valid(&self, instance: <InPlace as Json>::Node<'i>) -> bool {
        self.holds_all(&resolve_node::<InPlace>(&instance).unwrap_or_default()) == Some(true)
    }
}

fn resolve_node<'i, F: Json>(node: &F::Node<'i>) -> Option<Vec<Location>> {
    let resolve = |node: &F::Node<'i>| Location::resolve(&node.as_string()?);
    match node.as_array() {
        Some(list) => list.elements().map(|element| resolve(&element)).collect(),
        None => resolve(node).map(|one| vec![one]),
    }
}

/// Whether the keyword is anywhere in a schema.
pub fn uses_within(schema: &Value) -> bool {
    schema.get(WITHIN).is_some() || children(schema).iter().any(|child| uses_within(child.schema))
}

/// A part of the value of which some `within` cannot tell where it leads.
pub(super) fn first_unresolved(place: &Place<'_>, value: Raw<'_>) -> Option<Mismatch> {
    place.all().next()?;
    let keywords = keywords_at(place);
    if !keywords.is_empty() {
        return fault(&keywords, value).map(Mismatch::whole);
    }
    let inside = |token: String, step: Step<'_>, part| {
        let Mismatch { path, problem } = first_unresolved(&place.step(step), part)?;
        Some(Mismatch { path: format!("/{token}{path}"), problem })
    };
    match value.kind() {
        Kind::Object => {
            value.members().find_map(|(name, part)| inside(pointer_token(&name), Step::Member(&name), part))
        }
        // To many tools, no paths means all of them.
        Kind::Array if value.elements().next().is_none() => {
            place.step(Step::Element(0)).uses(WITHIN).then(|| Mismatch::whole(EMPTY))
        }
        Kind::Array => value
            .elements()
            .enumerate()
            .find_map(|(at, part)| inside(at.to_string(), Step::Element(at), part)),
        _ => None,
    }
}

fn keywords_at(place: &Place<'_>) -> Vec<Within> {
    place.all().filter_map(|schema| Within::read(schema.get(WITHIN)?).ok()).collect()
}

fn fault(keywords: &[Within], value: Raw<'_>) -> Option<&'static str> {
    let bases = || keywords.iter().flat_map(|keyword| &keyword.bases);
    let resolve = |part: Raw<'_>| {
        Location::resolve(&part.as_str()?).filter(|it| bases().any(|base| base.is_comparable_to(it)))
    };
    let values: Option<Vec<_>> = match value.kind() {
        Kind::Array => value.elements().map(resolve).collect(),
        _ => resolve(value).map(|one| vec![one]),
    };
    match values {
        Some(values) if values.is_empty() => Some(EMPTY),
        Some(values) if keywords.iter().all(|keyword| keyword.holds_all(&values).is_some()) => None,
        Some(values) if values.len() > 1 => Some("must hold only locations that are allowed"),
        _ if bases().all(Location::is_url) => {
            Some("must be an absolute URL, with no user and no escaped `..`")
        }
        _ => Some("must be an absolute path, in its exact letter case and with no escaped `..`"),
    }
}
