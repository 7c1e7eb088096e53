//! Random pairs of schemas, judged by a validator that reads them as written and shares none of our rewriting.

use fastrand::Rng;
use serde_json::{Value as Json, json};

use super::classify;
use crate::{
    contract::testing::{taking, tool},
    model::ChangeClass,
};

const NAMES: [&str; 3] = ["a", "b", "c"];
const PATTERNS: [&str; 6] = ["^a", "^a+$", "^[ab]*$", "b", "^\\d+$", "^(?!b)"];
const TYPES: [&str; 7] = ["string", "integer", "number", "boolean", "null", "array", "object"];

#[test]
fn no_compatible_change_refuses_an_old_call() {
    let pairs = std::env::var("PINWALL_PAIRS").map_or(250, |count| count.parse().unwrap());
    let (mut compatible, mut calls, mut refuted, mut witnessed) = (0, 0, 0, 0);
    for seed in 0..pairs {
        let rng = &mut Rng::with_seed(seed);
        let before =
            json!({"properties": {"a": schema(rng, 2), "b": schema(rng, 1)}, "$defs": {"d": record(rng, 1)}});
        let mut after = before.clone();
        for _ in 0..rng.usize(1..3) {
            let part = ["/properties/a", "/properties/a", "/properties/b", "/$defs/d"][rng.usize(..4)];
            mutate(rng, after.pointer_mut(part).unwrap(), part != "/$defs/d");
        }
        let (old, new) = (tool(before.clone()), tool(after.clone()));
        let [old_judge, new_judge] =
            [&before, &after].map(|schema| jsonschema::validator_for(schema).unwrap());
        let found = classify(old.contract(), new.contract());
        let context = format!("seed {seed}: {before} -> {after}: {found:?}");

        let sent = (0..200).map(|_| json!({NAMES[rng.usize(..2)]: value(rng, 3)}));
        let valid: Vec<Json> =
            sent.filter(|call| old_judge.is_valid(call) && is_declared(&before, &[&before], call)).collect();
        let refused = valid.iter().find(|call| !new_judge.is_valid(call));
        if found.class < ChangeClass::Major {
            assert_eq!(refused, None, "{context}");
            (compatible, calls) = (compatible + 1, calls + valid.len());
        }
        if let Some(witness) = found.witness.as_ref().map(crate::json::Value::to_serde) {
            assert!(old_judge.is_valid(&witness) && !new_judge.is_valid(&witness), "{context}");
        }
        refuted += u64::from(refused.is_some());
        witnessed += u64::from(refused.is_some() && found.witness.is_some());
    }
    println!(
        "{pairs} pairs: {compatible} compatible, tried with {calls} calls; {witnessed} of {refuted} breaks witnessed"
    );
    assert!(compatible > pairs / 5 && witnessed > refuted * 4 / 5, "the generator has gone blunt");
}

#[test]
fn a_member_declared_in_one_part_of_an_intersection_counts_for_all() {
    let split = |last: &str| {
        let part =
            |name: &str, kind: &str| json!({"properties": {"x": {"properties": {name: {"type": kind}}}}});
        taking(json!({"a": {"allOf": [part("p", "number"), part("q", last)]}}))
    };
    assert_eq!(classify(split("number").contract(), split("integer").contract()).class, ChangeClass::Major);
}

/// Whether a caller would send the value: each object holds only members that its schemas declare or invite.
fn is_declared(root: &Json, schemas: &[&Json], value: &Json) -> bool {
    let mut all = schemas.to_vec();
    let mut next = 0;
    while let Some(&schema) = all.get(next) {
        all.extend(["allOf", "anyOf", "oneOf"].iter().filter_map(|key| schema[key].as_array()).flatten());
        all.extend(schema.get("not").into_iter().chain(schema.get("$ref").map(|_| &root["$defs"]["d"])));
        next += 1;
    }
    let has_names =
        all.iter().any(|schema| schema["properties"].as_object().is_some_and(|all| !all.is_empty()));
    let within = |find: &dyn Fn(&Json) -> Option<&Json>| {
        all.iter().filter_map(|schema| find(schema)).collect::<Vec<_>>()
    };
    match value {
        Json::Array(items) => {
            items.iter().all(|item| is_declared(root, &within(&|schema| schema.get("items")), item))
        }
        Json::Object(members) => members.iter().all(|(name, member)| {
            let inner =
                within(&|schema| schema["properties"].get(name).or(schema.get("additionalProperties")));
            let is_named = all.iter().any(|schema| schema["properties"].get(name).is_some());
            let is_invited = all.iter().any(|schema| schema["additionalProperties"].is_object());
            let is_negated = all.iter().any(|schema| schema.get("not").is_some());
            (!has_names || ((is_named || is_invited) && !is_negated)) && is_declared(root, &inner, member)
        }),
        _ => true,
    }
}

/// Depth 0 holds no reference, so that `d` cannot refer to itself in place.
fn schema(rng: &mut Rng, depth: u8) -> Json {
    let inner = depth.saturating_sub(1);
    match rng.usize(..if depth == 0 { 5 } else { 12 }) {
        0 => json!({"type": TYPES[rng.usize(..TYPES.len())]}),
        1 => json!({"type": "string", "pattern": PATTERNS[rng.usize(..PATTERNS.len())]}),
        2 => json!({"type": "integer", "minimum": rng.i8(-1..2), "maximum": rng.i8(2..5)}),
        3 => json!({"enum": [value(rng, 0), value(rng, 0)]}),
        4 => json!({"type": ["string", "null"], "maxLength": rng.u8(..4)}),
        5 => json!({"type": "array", "items": schema(rng, inner)}),
        6 | 7 => record(rng, depth),
        8 => json!({"$ref": "#/$defs/d"}),
        9 if rng.bool() => json!({"not": schema(rng, inner)}),
        _ => {
            json!({["anyOf", "anyOf", "oneOf", "allOf"][rng.usize(..4)]: [schema(rng, inner), schema(rng, inner)]})
        }
    }
}

fn record(rng: &mut Rng, depth: u8) -> Json {
    let member = |name: &&str| (name.to_string(), schema(rng, depth - 1));
    let mut record = json!({"type": "object", "properties": NAMES[..2].iter().map(member).collect::<Json>()});
    match rng.usize(..6) {
        0 => record["additionalProperties"] = json!(false),
        1 => record["additionalProperties"] = schema(rng, 0),
        2 => record["required"] = json!(["a"]),
        3 => record["properties"]["b"] = json!({"$ref": "#/$defs/d"}),
        4 => record["properties"]["b"] = json!({"oneOf": [{"$ref": "#/$defs/d"}, schema(rng, 0)]}),
        _ => {}
    }
    record
}

fn mutate(rng: &mut Rng, target: &mut Json, may_refer: bool) {
    let inner = ["/items", "/properties/a", "/properties/b", "/anyOf/0", "/oneOf/1", "/allOf/0", "/not"];
    let mut inner: Vec<&str> = inner.into_iter().filter(|at| target.pointer(at).is_some()).collect();
    rng.shuffle(&mut inner);
    if let Some(at) = inner.first().filter(|_| rng.bool()) {
        return mutate(rng, target.pointer_mut(at).unwrap(), may_refer);
    }
    match rng.usize(..12) {
        0 => *target = schema(rng, may_refer.into()),
        1 | 2 => *target = json!({"anyOf": [target.take(), schema(rng, 0)]}),
        3 | 4 => {
            let keywords = target.as_object_mut().unwrap();
            let doomed = rng.choice(keywords.keys().cloned().collect::<Vec<_>>());
            keywords.retain(|keyword, _| Some(keyword) != doomed.as_ref());
        }
        5 => target["properties"]["c"] = schema(rng, 0),
        6 => target["required"] = json!([NAMES[rng.usize(..2)]]),
        7 => target["additionalProperties"] = json!(false),
        8 => target["pattern"] = json!(PATTERNS[rng.usize(..PATTERNS.len())]),
        _ => {
            target[["minimum", "maximum", "maxLength", "minItems", "maxItems"][rng.usize(..5)]] =
                json!(rng.u8(..5))
        }
    }
}

fn value(rng: &mut Rng, depth: u8) -> Json {
    match rng.usize(..if depth == 0 { 5 } else { 9 }) {
        0 => [json!(null), json!(true), json!(0.5)][rng.usize(..3)].clone(),
        1 | 2 => json!(rng.i8(-2..6)),
        3 | 4 => (0..rng.usize(..5)).map(|_| ['a', 'a', 'b', '1'][rng.usize(..4)]).collect::<String>().into(),
        5 => (0..rng.usize(..3)).map(|_| value(rng, depth - 1)).collect(),
        _ => (0..rng.usize(..3)).map(|_| (NAMES[rng.usize(..3)], value(rng, depth - 1))).collect(),
    }
}
