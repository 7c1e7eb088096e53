//! One way to satisfy a schema.

use std::collections::HashSet;

use super::scalars;
use crate::{
    contract::schema::{Normal, Step, declared, items, options, types},
    json::Value,
};

const MAX_SHAPES: usize = 64;
const ALL_TYPES: [&str; 6] = ["string", "number", "boolean", "object", "array", "null"];

/// Schemas that all apply, with one branch of each union chosen.
pub struct Shape<'a>(Vec<&'a Value>);

impl<'a> Shape<'a> {
    /// The ways to satisfy all of the schemas, for as long as `spend` allows.
    pub fn all(
        normal: &'a Normal,
        mut schemas: Vec<&'a Value>,
        mut spend: impl FnMut() -> bool,
    ) -> Vec<Self> {
        schemas.reverse();
        let mut shapes = Vec::new();
        // What is chosen so far, the schemas still to take in, and the unions still to choose from.
        let mut forks = vec![(Vec::new(), schemas, Vec::new())];
        while shapes.len() < MAX_SHAPES
            && let Some((mut chosen, mut pending, mut unions)) = forks.pop()
            && spend()
        {
            while let Some(schema) = pending.pop() {
                chosen.push(schema);
                pending.extend(items(schema, "allOf").iter().rev().chain(normal.target(schema)));
                unions.extend(alternatives(schema));
            }
            match unions.pop() {
                _ if chosen.contains(&&Value::Bool(false)) => {}
                Some(branches) => {
                    let branches = branches.into_iter().take(MAX_SHAPES).rev();
                    forks.extend(branches.map(|branch| (chosen.clone(), branch, unions.clone())));
                }
                None => shapes.push(Self(chosen)),
            }
        }
        shapes
    }

    pub fn schemas(&self) -> impl Iterator<Item = &'a Value> {
        self.0.iter().copied()
    }

    pub fn values(&self, keyword: &str) -> impl Iterator<Item = &'a Value> {
        self.0.iter().filter_map(move |schema| schema.get(keyword))
    }

    pub fn floor(&self, keyword: &str) -> usize {
        self.values(keyword).filter_map(scalars::count).max().unwrap_or(0)
    }

    pub fn declared(&self) -> impl Iterator<Item = &'a str> {
        self.schemas().flat_map(declared)
    }

    pub fn part(&self, step: Step<'_>) -> Vec<&'a Value> {
        self.0.iter().filter_map(|schema| step.surely_from(schema)).collect()
    }

    /// The values that every `enum` and `const` allows, if there is any such keyword.
    pub fn options(&self) -> Option<Vec<&'a Value>> {
        let mut lists = self.0.iter().filter(|schema| schema.get("enum").or(schema.get("const")).is_some());
        let mut common: Vec<&Value> = options(lists.next()?).collect();
        for schema in lists {
            let own: HashSet<_> = options(schema).map(Value::canonical).collect();
            common.retain(|value| own.contains(&value.canonical()));
        }
        Some(common)
    }

    pub fn types(&self) -> Vec<&'a str> {
        let mut common = ALL_TYPES.to_vec();
        for schema in self.0.iter().filter(|schema| schema.get("type").is_some()) {
            let has = |name: &str| types(schema).any(|own| own == name);
            let meet = |&kind: &&'a str| match kind {
                "number" | "integer" if has("number") => Some(kind),
                "number" => has("integer").then_some("integer"),
                _ => has(kind).then_some(kind),
            };
            common = common.iter().filter_map(meet).collect();
        }
        common
    }
}

/// The schema's unions and its condition, each as a list of ways to satisfy it.
fn alternatives(schema: &Value) -> impl Iterator<Item = Vec<Vec<&Value>>> {
    let union = |keyword| items(schema, keyword).iter().map(|branch| vec![branch]).collect();
    let present = |keywords: &[&str]| keywords.iter().filter_map(|keyword| schema.get(keyword)).collect();
    let condition = schema.get("if").map(|_| vec![present(&["if", "then"]), present(&["else"])]);
    [union("anyOf"), union("oneOf"), condition.unwrap_or_default()]
        .into_iter()
        .filter(|all: &Vec<_>| !all.is_empty())
}
