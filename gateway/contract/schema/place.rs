//! Everything that a schema says about one place in a value, however it is spread over references and unions.

use std::collections::HashSet;

use indexmap::IndexSet;

use super::{Normal, children, declared, entries, items, only_refers};
use crate::json::{Value, pointer_token};

#[derive(Clone)]
pub struct Place<'a> {
    normal: &'a Normal,
    /// Those of `schemas` from which the others are reached.
    seeds: Vec<(&'a Value, Role)>,
    schemas: Vec<(&'a Value, Role)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Role {
    Always,
    /// In one branch of a union or a condition.
    Sometimes,
    /// In an `if`, which names members but demands nothing.
    Tested,
    Negated,
}

/// From a value to one of its parts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step<'n> {
    Member(&'n str),
    /// A member that no `properties` names.
    Extra,
    Element(usize),
}

impl Step<'_> {
    /// Where the part's schema would stand if the schema at `parent` were written out in full.
    pub fn pointer(self, parent: &str) -> String {
        match self {
            Self::Member(name) => format!("{parent}/properties/{}", pointer_token(name)),
            Self::Extra => format!("{parent}/{ADDITIONAL}"),
            Self::Element(_) => format!("{parent}/items"),
        }
    }

    /// The schema directly in `schema` that is sure to apply to the part.
    pub fn surely_from(self, schema: &Value) -> Option<&Value> {
        self.from(schema).find_map(|(part, is_sure)| is_sure.then_some(part))
    }

    /// The schemas directly in `schema` that may apply to the part, and whether each is sure to.
    pub fn from(self, schema: &Value) -> impl Iterator<Item = (&Value, bool)> + use<'_> {
        let is_element = matches!(self, Self::Element(_));
        let (own, rest, unsure): (_, _, &[&str]) = match self {
            Self::Element(at) => {
                (items(schema, "prefixItems").get(at), "items", &["contains", "unevaluatedItems"])
            }
            Self::Member(name) => {
                (schema.get("properties").and_then(|all| all.get(name)), ADDITIONAL, UNEVALUATED)
            }
            Self::Extra => (None, ADDITIONAL, UNEVALUATED),
        };
        let is_sure = own.is_some() || is_element || schema.get("patternProperties").is_none();
        let patterned =
            entries(schema, "patternProperties").filter(move |_| !is_element).map(|(_, inner)| inner);
        let unsure = unsure.iter().filter_map(|keyword| schema.get(keyword)).chain(patterned);
        let main = own.or_else(|| schema.get(rest)).map(|inner| (inner, is_sure));
        main.into_iter().chain(unsure.map(|inner| (inner, false)))
    }
}

const ADDITIONAL: &str = "additionalProperties";
const UNEVALUATED: &[&str] = &["unevaluatedProperties"];

impl<'a> Place<'a> {
    pub(super) fn top(normal: &'a Normal) -> Self {
        Self::spread(normal, vec![(&normal.body, Role::Always)])
    }

    pub fn step(&self, step: Step<'_>) -> Self {
        let mut seeds = Vec::new();
        for &(schema, role) in &self.schemas {
            let role = |is_sure| if is_sure { role } else { role.max(Role::Sometimes) };
            seeds.extend(step.from(schema).map(|(inner, is_sure)| (inner, role(is_sure))));
        }
        Self::spread(self.normal, seeds)
    }

    /// Whether a schema here, or one for any part of the value, has the keyword.
    pub fn uses(&self, keyword: &str) -> bool {
        let (mut pending, mut seen) = (Vec::from_iter(self.all()), HashSet::new());
        while let Some(schema) = pending.pop() {
            if schema.get(keyword).is_some() {
                return true;
            }
            if seen.insert(std::ptr::from_ref(schema)) {
                pending.extend(self.normal.target(schema));
                pending.extend(children(schema).iter().map(|child| child.schema));
            }
        }
        false
    }

    /// Each branch of a union here, and each `then`, with what a value must satisfy to be meant for it.
    pub fn branches(&self) -> Vec<(&'a Value, Self)> {
        let present = self.addresses();
        let of_schema = |schema: &'a Value| {
            let united = items(schema, "anyOf").iter().chain(items(schema, "oneOf"));
            united.map(|branch| (branch, branch)).chain(schema.get("then").zip(schema.get("if")))
        };
        self.possible()
            .flat_map(of_schema)
            .filter(|(branch, _)| present.contains(&std::ptr::from_ref(*branch)))
            .map(|(branch, selector)| (branch, Self::spread(self.normal, vec![(selector, Role::Always)])))
            .collect()
    }

    /// This place as if it lacked these branches, and whatever only they lead to.
    pub fn without(&self, branches: &HashSet<*const Value>) -> Self {
        let present = self.addresses();
        let keeps = |address| present.contains(&address) && !branches.contains(&address);
        Self::spread_over(self.normal, self.seeds.clone(), keeps)
    }

    fn addresses(&self) -> HashSet<*const Value> {
        self.all().map(std::ptr::from_ref).collect()
    }

    fn spread(normal: &'a Normal, seeds: Vec<(&'a Value, Role)>) -> Self {
        Self::spread_over(normal, seeds, |_| true)
    }

    fn spread_over(
        normal: &'a Normal,
        seeds: Vec<(&'a Value, Role)>,
        keeps: impl Fn(*const Value) -> bool,
    ) -> Self {
        let (mut schemas, mut seen) = (Vec::new(), HashSet::new());
        let mut pending: Vec<_> = seeds.iter().rev().copied().collect();
        while let Some((schema, role)) = pending.pop() {
            if !keeps(std::ptr::from_ref(schema)) || !seen.insert((std::ptr::from_ref(schema), role)) {
                continue;
            }
            schemas.push((schema, role));
            pending.extend(normal.target(schema).map(|target| (target, role)));
            for child in children(schema).iter().rev().filter(|child| child.is_in_place()) {
                let inner = match child.keyword {
                    "allOf" => Role::Always,
                    "if" => Role::Tested,
                    "not" => Role::Negated,
                    _ => Role::Sometimes,
                };
                pending.push((child.schema, role.max(inner)));
            }
        }
        Self { normal, seeds, schemas }
    }

    /// The schemas that may have a say here, negated ones too.
    pub fn all(&self) -> impl Iterator<Item = &'a Value> {
        self.up_to(Role::Negated)
    }

    /// The schemas that may describe the value.
    pub fn possible(&self) -> impl Iterator<Item = &'a Value> {
        self.up_to(Role::Sometimes)
    }

    /// The schemas that every valid value satisfies.
    pub fn certain(&self) -> impl Iterator<Item = &'a Value> {
        self.up_to(Role::Always)
    }

    /// The schemas inside a `not`.
    pub fn negated(&self) -> impl Iterator<Item = &'a Value> {
        self.schemas.iter().filter(|(_, role)| *role == Role::Negated).map(|(schema, _)| *schema)
    }

    fn up_to(&self, weakest: Role) -> impl Iterator<Item = &'a Value> {
        self.schemas.iter().filter(move |(_, role)| *role <= weakest).map(|(schema, _)| *schema)
    }

    /// Equal for two places that have the same schemas, so that a walk through a recursive schema can end.
    pub fn identity(&self) -> Vec<*const Value> {
        let mut addresses: Vec<_> =
            self.all().filter(|schema| !only_refers(schema)).map(std::ptr::from_ref).collect();
        addresses.sort_unstable();
        addresses.dedup();
        addresses
    }

    /// The distinct values that a keyword has in the possible schemas.
    pub fn values(&self, keyword: &str) -> Vec<&'a Value> {
        let mut seen = HashSet::new();
        self.possible()
            .filter_map(|schema| schema.get(keyword))
            .filter(|v| seen.insert(v.canonical()))
            .collect()
    }

    /// How many leading elements have a schema of their own.
    pub fn tuple_length(&self) -> usize {
        self.all().map(|schema| items(schema, "prefixItems").len()).max().unwrap_or(0)
    }

    /// The members that are declared here.
    pub fn names(&self) -> IndexSet<&'a str> {
        self.up_to(Role::Tested).flat_map(declared).collect()
    }

    /// The patterns by which members are declared here.
    pub fn name_patterns(&self) -> IndexSet<&'a str> {
        self.possible().flat_map(|schema| entries(schema, "patternProperties")).map(|(key, _)| key).collect()
    }

    /// Whether undeclared members are allowed in so many words.
    pub fn invites_extras(&self) -> bool {
        let rules =
            self.possible().flat_map(|schema| [ADDITIONAL, UNEVALUATED[0]].map(|key| schema.get(key)));
        rules.flatten().any(|rule| *rule != Value::Bool(false))
    }
}
