//! Proving containment part by part, where the prover cannot take two schemas whole: they refer to
//! themselves, or one unchanged part is beyond it. Every rule here is sufficient and none is necessary.

use indexmap::IndexSet;

use crate::{
    contract::schema::{
        Normal, Step, entries, holds_named_schemas, holds_schemas, items, only_refers, refers,
    },
    json::{Object, Value},
};

const MAX_STEPS: usize = 100_000;
const MAX_QUESTIONS: usize = 200;

/// `ask` proves that its first schema accepts whatever its second does. Neither holds a reference.
pub fn covers(wide: &Normal, narrow: &Normal, ask: &dyn Fn(&Value, &Value) -> bool) -> bool {
    let shares_targets = wide.targets == narrow.targets;
    let mut proof =
        Proof { wide, narrow, shares_targets, ask, assumed: IndexSet::new(), steps: 0, questions: 0 };
    proof.holds(&wide.body, vec![&narrow.body])
}

struct Proof<'a> {
    wide: &'a Normal,
    narrow: &'a Normal,
    /// Whether a `$ref` means the same on both sides.
    shares_targets: bool,
    ask: &'a dyn Fn(&Value, &Value) -> bool,
    /// Claims proven or being proven. One met again concerns a smaller value, so it holds by induction.
    assumed: IndexSet<(*const Value, Vec<*const Value>)>,
    steps: usize,
    questions: usize,
}

impl<'a> Proof<'a> {
    /// Whether a value that satisfies all of `given` satisfies `wanted`.
    fn holds(&mut self, wanted: &'a Value, given: Vec<&'a Value>) -> bool {
        let given = self.with_conjuncts(given);
        if *wanted == Value::Bool(true) || given.contains(&&Value::Bool(false)) {
            return true;
        }
        let (claim, is_new) = self.assumed.insert_full((wanted, given.iter().map(|&one| one as _).collect()));
        self.steps += 1;
        let holds = !is_new
            || (self.steps <= MAX_STEPS
                && (self.by_keyword(wanted, &given) || self.by_branch(wanted, &given)));
        if !holds {
            self.assumed.truncate(claim);
        }
        holds
    }

    fn with_conjuncts(&self, mut pending: Vec<&'a Value>) -> Vec<&'a Value> {
        let mut all = std::collections::BTreeMap::new();
        while let Some(schema) = pending.pop() {
            if all.insert(std::ptr::from_ref(schema), schema).is_none() {
                pending.extend(items(schema, "allOf").iter().chain(self.narrow.target(schema)));
            }
        }
        all.into_values().filter(|schema| !only_refers(schema)).collect()
    }

    /// Takes each branch of a union that has not been split yet.
    fn by_branch(&mut self, wanted: &'a Value, given: &[&'a Value]) -> bool {
        let is_taken = |branch| {
            let parts = self.with_conjuncts(vec![branch]);
            parts.iter().all(|part| given.iter().any(|schema| std::ptr::eq(*schema, *part)))
        };
        let unions = given.iter().flat_map(|schema| [items(schema, "anyOf"), items(schema, "oneOf")]);
        let open: Vec<_> = unions.filter(|union| !union.is_empty() && !union.iter().any(is_taken)).collect();
        open.into_iter()
            .any(|union| union.iter().all(|branch| self.holds(wanted, [given, &[branch]].concat())))
    }

    fn by_keyword(&mut self, wanted: &'a Value, given: &[&'a Value]) -> bool {
        let Value::Object(keywords) = wanted else { return false };
        if given.contains(&wanted) && (self.shares_targets || !refers(wanted)) {
            return true;
        }
        // These depend on their neighbours, so the schema cannot be taken apart.
        let entangled = ["unevaluatedProperties", "unevaluatedItems", "patternProperties", "prefixItems"];
        if entangled.iter().any(|keyword| keywords.contains_key(*keyword)) {
            return self.is_proven(wanted, given);
        }
        let is_tagged = refers(wanted) && self.are_exclusive(items(wanted, "oneOf"));
        let is_taken_apart = |keyword: &str| {
            matches!(keyword, "$ref" | "allOf" | "anyOf" | "properties" | "additionalProperties" | "items")
                || (keyword == "oneOf" && is_tagged)
        };
        let is_given = |keyword: &str, value| {
            stands_alone(keyword) && given.iter().any(|one| one.get(keyword) == Some(value))
        };
        let rest =
            keywords.iter().filter(|(keyword, value)| !is_taken_apart(keyword) && !is_given(keyword, value));
        let rest: Object = rest.map(|(keyword, value)| (keyword.clone(), value.clone())).collect();

        let mut unions =
            ["anyOf", "oneOf"].into_iter().filter(|key| is_taken_apart(key) && wanted.get(key).is_some());
        (rest.is_empty() || self.is_proven(&Value::Object(rest), given))
            && items(wanted, "allOf")
                .iter()
                .chain(self.wide.target(wanted))
                .all(|part| self.holds(part, given.to_vec()))
            && unions.all(|key| items(wanted, key).iter().any(|branch| self.holds(branch, given.to_vec())))
            && self.parts_hold(wanted, given)
    }

    /// Whether the branches' types and tags alone keep any value from matching two of them.
    fn are_exclusive(&mut self, branches: &'a [Value]) -> bool {
        let followed = |schema: &'a Value| {
            std::iter::successors(Some(schema), |schema| self.wide.target(schema)).last().unwrap_or(schema)
        };
        let outline = |branch| {
            let branch = followed(branch);
            let members = entries(branch, "properties").map(|(name, member)| (name, plain(followed(member))));
            let members = Value::object([("properties", Value::object(members))]);
            Value::object([("allOf", Value::Array(vec![plain(branch), members]))])
        };
        let outlines = Value::Array(branches.iter().map(outline).collect());
        !branches.is_empty()
            && self.question(
                &Value::object([("oneOf", outlines.clone())]),
                &Value::object([("anyOf", outlines)]),
            )
    }

    fn question(&mut self, wide: &Value, narrow: &Value) -> bool {
        self.questions += 1;
        self.questions <= MAX_QUESTIONS && (self.ask)(wide, narrow)
    }

    fn parts_hold(&mut self, wanted: &'a Value, given: &[&'a Value]) -> bool {
        let named = given.iter().chain([&wanted]).flat_map(|schema| entries(schema, "properties"));
        let names: IndexSet<&str> = named.map(|(name, _)| name).collect();
        self.steps += names.len();
        let tuple = given.iter().map(|schema| items(schema, "prefixItems").len()).max().unwrap_or(0);
        let mut steps =
            names.into_iter().map(Step::Member).chain([Step::Extra]).chain((0..=tuple).map(Step::Element));
        steps.all(|step| {
            step.surely_from(wanted).is_none_or(|part| {
                self.holds(part, given.iter().filter_map(|schema| step.surely_from(schema)).collect())
            })
        })
    }

    /// Asks the prover, first with the plain keywords of what is given and then with all that it can take.
    fn is_proven(&mut self, wanted: &Value, given: &[&Value]) -> bool {
        let whole = |schema: &Value| if refers(schema) { plain(schema) } else { schema.clone() };
        let readings: [&dyn Fn(&Value) -> Value; 2] = [&plain, &whole];
        !refers(wanted)
            && readings.into_iter().any(|read| {
                let parts = given.iter().map(|schema| read(schema)).chain([Value::Bool(true)]);
                self.question(wanted, &Value::object([("allOf", Value::Array(parts.collect()))]))
            })
    }
}

/// The schema's own simple keywords, which accept at least what the whole of it does.
fn plain(schema: &Value) -> Value {
    let keywords = schema.as_object().into_iter().flatten().filter(|(keyword, _)| stands_alone(keyword));
    Value::Object(keywords.map(|(keyword, value)| (keyword.clone(), value.clone())).collect())
}

/// Whether the keyword means the same whatever stands beside it.
fn stands_alone(keyword: &str) -> bool {
    !holds_schemas(keyword)
        && !holds_named_schemas(keyword)
        && !matches!(keyword, "$ref" | "minContains" | "maxContains")
}
