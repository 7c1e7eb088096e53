//! The narrowings of groups and callers. Unlike a pin's, they require the arguments that they limit.

use std::collections::{BTreeMap, BTreeSet};

use super::{Violation, lookalike, nulls, outside, violation};
use crate::{
    config::{Grants, Narrower, Policies},
    contract::{
        Contract, SchemaError,
        schema::{Formats, Mismatch, Normal, Place, Problem, Schema, Step, declared, entries},
    },
    json::{Kind, Raw, Text, Value, pointer_token},
    model::{Digest, ItemId, ItemKind, ItemPattern},
};

/// Every `narrow` table of the policies.
pub struct Narrowings {
    tables: BTreeMap<Narrower, BTreeMap<ItemPattern, Result<Narrowing, SchemaError>>>,
    /// Changes when any of them does.
    pub digest: Digest,
}

/// One entry of such a table.
pub struct Narrowing {
    pub written: Value,
    /// Of what is written, to tell whether something was obtained under it.
    pub digest: Digest,
    pub(super) schema: Schema,
    /// The top-level arguments that it names.
    pub arguments: BTreeSet<String>,
    /// It is for a whole upstream, so each item has only some of its arguments.
    is_shared: bool,
}

impl Narrowings {
    pub fn compile(policies: &Policies) -> Self {
        let table = |entries: &BTreeMap<ItemPattern, Value>| {
            entries.iter().map(|(items, schema)| (items.clone(), Narrowing::compile(items, schema))).collect()
        };
        Self {
            tables: policies
                .narrowings
                .iter()
                .map(|(whose, entries)| (whose.clone(), table(entries)))
                .collect(),
            digest: Digest::of(format!("{:?}", policies.narrowings).as_bytes()),
        }
    }

    /// Those that limit an item which is not [hidden](Self::hider) from these grants.
    pub fn on<'a>(
        &'a self,
        item: &'a ItemId,
        grants: &'a Grants,
    ) -> impl Iterator<Item = (&'a Narrower, &'a Narrowing)> {
        let entries = grants
            .narrowed_by
            .iter()
            .filter_map(|whose| Some((whose, self.entry(whose, item)?.as_ref().ok()?)));
        entries.filter(|(_, narrowing)| !narrowing.is_free())
    }

    /// Whose table hides the item from these grants, since it could not limit any call.
    pub fn hider<'g, A: AsRef<[String]>>(
        &self,
        item: &ItemId,
        grants: &'g Grants,
        arguments: impl Fn() -> A,
    ) -> Option<&'g Narrower> {
        grants.narrowed_by.iter().find(|whose| match self.entry(whose, item) {
            None => false,
            Some(Err(_)) => true,
            Some(Ok(narrowing)) if narrowing.is_shared => !narrowing.names_any(arguments().as_ref()),
            Some(Ok(narrowing)) => {
                !narrowing.is_free() && !matches!(item.kind, ItemKind::Tool | ItemKind::Prompt)
            }
        })
    }

    /// Whether the table has any entry for this upstream.
    pub fn reaches(&self, whose: &Narrower, upstream: &str) -> bool {
        self.tables.get(whose).is_some_and(|table| table.keys().any(|items| items.upstream() == upstream))
    }

    /// The item's own, or else its upstream's.
    fn entry(&self, whose: &Narrower, item: &ItemId) -> Option<&Result<Narrowing, SchemaError>> {
        // An upstream's pattern sorts before every item's.
        self.tables.get(whose)?.iter().rev().find(|(items, _)| items.matches(item)).map(|(_, entry)| entry)
    }
}

impl Narrowing {
    pub fn compile(items: &ItemPattern, written: &Value) -> Result<Self, SchemaError> {
        let schema = Schema::verified_guard(written, Formats::Asserted)?;
        let arguments = schema.normal().top().all().flat_map(declared).map(str::to_owned).collect();
        let is_shared = matches!(items, ItemPattern::Upstream(_));
        let digest = Digest::of(written.to_string().as_bytes());
        Ok(Self { written: written.clone(), digest, schema, arguments, is_shared })
    }

    /// It is `{}`, or says no more than that.
    pub fn is_free(&self) -> bool {
        self.schema.normal().body.as_object().is_some_and(|keywords| keywords.is_empty())
    }

    pub fn names_any(&self, arguments: &[String]) -> bool {
        arguments.iter().any(|name| self.arguments.contains(name))
    }

    /// For a prompt, whose arguments nothing else checks.
    pub fn violations(&self, arguments: &Text, declared: &[String]) -> Vec<Violation> {
        let mut mismatches = self.mismatches(arguments, |name| declared.iter().any(|own| own == name));
        let rule = self.schema.normal().top();
        let lookalike = lookalike::find(arguments.raw(), &rule, &rule);
        mismatches.extend(lookalike.map(|path| Mismatch { path, problem: Problem::Undeclared }));
        violation::list(mismatches, None)
    }

    pub(super) fn mismatches(&self, arguments: &Text, is_declared: impl Fn(&str) -> bool) -> Vec<Mismatch> {
        let (mut found, rule) = (Vec::new(), self.schema.normal().top());
        let is_required = |name: &str| !self.is_shared || is_declared(name);
        missing(arguments.raw(), &rule, "", &is_required, &mut found);
        let outside = outside(&self.schema, arguments).into_iter();
        let outside = Vec::from_iter(outside.filter(|it| found.iter().all(|lack| lack.path != it.path)));
        [found, outside].concat()
    }
}

impl Contract<'_> {
    /// The top-level arguments that a caller can give.
    pub fn arguments(self, newest: Self) -> Vec<String> {
        let mut names: Vec<String> = match (self.kind, self.definition.get("arguments")) {
            (ItemKind::Tool, _) => Normal::of(self.input_schema())
                .map(|schema| schema.top().names().into_iter().map(str::to_owned).collect())
                .unwrap_or_default(),
            (ItemKind::Prompt, Some(Value::Array(arguments))) => {
                arguments.iter().filter_map(|it| it.get("name")?.as_str()).map(str::to_owned).collect()
            }
            _ => Vec::new(),
        };
        let bound = self.bindings(newest);
        names.retain(|name| !bound.contains_key(name.as_str()));
        names
    }
}

/// What is left out takes the vendor's default, which no rule sees. `false` says to leave a member out.
fn missing(
    value: Raw<'_>,
    rule: &Place<'_>,
    path: &str,
    is_required: &dyn Fn(&str) -> bool,
    found: &mut Vec<Mismatch>,
) {
    if rule.possible().next().is_none() || found.len() > violation::MAX_LISTED {
        return;
    }
    if value.kind() == Kind::Array {
        for (at, element) in value.elements().enumerate() {
            missing(element, &rule.step(Step::Element(at)), &format!("{path}/{at}"), &|_| true, found);
        }
    }
    let members =
        rule.possible().flat_map(|schema| entries(schema, "properties")).filter(|_| value.is_object());
    let limited = members.filter(|(_, limit)| **limit != Value::Bool(false)).map(|(name, _)| name);
    for name in BTreeSet::from_iter(limited) {
        let (rule, path) = (rule.step(Step::Member(name)), format!("{path}/{}", pointer_token(name)));
        match value.get(name).filter(|given| *given != Raw::NULL || rule.all().any(nulls::names_null)) {
            Some(given) => missing(given, &rule, &path, &|_| true, found),
            None if is_required(name) => found.push(Mismatch { path, problem: Problem::Missing }),
            None => {}
        }
    }
}
