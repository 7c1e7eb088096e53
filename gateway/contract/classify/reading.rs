//! What the gateway accepts under a contract, and what its callers are taken to send.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
};

use indexmap::IndexSet;

use crate::{
    contract::{
        Contract, SchemaError,
        schema::{Normal, Place, Step, entries, uses_within},
    },
    json::{Object, Value},
};

const MAX_WORK: usize = 200_000;

/// The input schema, with the key argument if the gateway adds one.
pub fn input(contract: Contract<'_>) -> Cow<'_, Value> {
    let mut schema = Cow::Borrowed(contract.input_schema());
    if contract.terms.key_argument.is_some() {
        contract.add_key_argument(schema.to_mut());
    }
    schema
}

/// Exactly the arguments that are valid: the schema, the narrowing, and no undeclared top-level argument.
pub fn accepted(schema: &Normal, contract: Contract<'_>) -> Result<Normal, SchemaError> {
    let top = schema.top();
    let mut admission = Object::from_iter([("type".to_owned(), "object".into())]);
    if !contract.terms.open && !top.invites_extras() {
        Members { names: top.names(), patterns: top.name_patterns(), is_open: false }.close(&mut admission);
    }
    let narrowing = contract.terms.narrow.iter().filter(|_| !has_within(contract));
    Normal::of_all([&schema.to_value(), &Value::Object(admission)].into_iter().chain(narrowing))
}

/// The accepted arguments in which nested objects, too, hold only members that are declared or allowed
/// in so many words. An object that declares no member is a free-form map, and stays open.
pub fn sent(schema: &Normal, contract: Contract<'_>) -> Result<Normal, SchemaError> {
    let members = members_by_schema(schema).unwrap_or_default();
    let closed = schema.edited(&mut |original, copy| {
        let is_record =
            entries(original, "properties").next().is_some() && !copy.contains_key("additionalProperties");
        if let Some(members) =
            members.get(&std::ptr::from_ref(original)).filter(|all| is_record && !all.is_open)
        {
            members.close(copy);
        }
    });
    accepted(&closed, contract)
}

/// The prover does not know the keyword, so such a narrowing is left out of what it is asked.
pub fn has_within(contract: Contract<'_>) -> bool {
    contract.terms.narrow.as_ref().is_some_and(uses_within)
}

pub fn asserts_format(contract: Contract<'_>) -> Result<bool, SchemaError> {
    let narrowing = contract.terms.narrow.as_ref().map(Normal::of).transpose()?;
    Ok(narrowing.is_some_and(|normal| normal.schemas().any(|schema| schema.get("format").is_some())))
}

/// What is declared at all the places where one schema applies.
#[derive(Default)]
struct Members<'a> {
    names: IndexSet<&'a str>,
    patterns: IndexSet<&'a str>,
    is_open: bool,
}

impl Members<'_> {
    fn close(&self, schema: &mut Object) {
        for (keyword, keys) in [("properties", &self.names), ("patternProperties", &self.patterns)] {
            for &key in keys {
                if let Value::Object(all) = schema.entry(keyword.into()).or_insert_with(|| Value::object([]))
                {
                    all.entry(key.into()).or_insert(Value::Bool(true));
                }
            }
        }
        schema.insert("additionalProperties".into(), false.into());
    }
}

/// `None` if there are too many places to visit; nothing is closed then, which can only make a change major.
fn members_by_schema(normal: &Normal) -> Option<HashMap<*const Value, Members<'_>>> {
    let mut by_schema: HashMap<_, Members<'_>> = HashMap::new();
    let (mut seen, mut budget) = (HashSet::new(), MAX_WORK);
    // The top has a rule of its own.
    let mut pending: Vec<(Place<'_>, bool)> = vec![(normal.top(), true)];
    while let Some((place, is_top)) = pending.pop() {
        if !seen.insert(place.identity()) {
            continue;
        }

        let (names, patterns, is_open) =
            (place.names(), place.name_patterns(), is_top || place.invites_extras());
        budget = budget
            .checked_sub((names.len() + patterns.len() + place.tuple_length() + 2) * place.all().count())?;
        for schema in place.all().filter(|schema| schema.get("properties").is_some()) {
            let members = by_schema.entry(std::ptr::from_ref(schema)).or_default();
            members.names.extend(&names);
            members.patterns.extend(&patterns);
            members.is_open |= is_open;
        }
        let elements = (0..=place.tuple_length()).map(Step::Element);
        let steps = names.iter().map(|name| Step::Member(name)).chain([Step::Extra]).chain(elements);
        pending.extend(steps.map(|step| (place.step(step), false)));
    }
    Some(by_schema)
}
