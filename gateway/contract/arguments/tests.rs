use serde_json::json;

use super::*;
use crate::{
    contract::testing::{Item, caller, taking, text, tool},
    json::Value,
};

fn quote() -> Item {
    tool(json!({
        "type": "object",
        "properties": {
            "order": {"type": "string", "pattern": "^[A-Z]?\\d+$", "format": "uuid"},
            "amount": {"anyOf": [{"type": "integer", "minimum": 1}, {"type": "null"}]},
            "unit": {"enum": ["EUR", 5]},
            "express": {"type": "boolean"},
            "lines": {"type": "array", "items": {"type": "integer"}},
            "address": {"$ref": "#/$defs/address"},
        },
        "required": ["order"],
        "$defs": {"address": {"type": "object", "properties": {"floor": {"type": "integer"}}}},
    }))
}

#[track_caller]
fn assert_refused(item: &Item, arguments: impl ToString, expected: &str) {
    let violations = item.call(arguments).unwrap_err();
    assert!(violations.contains(expected), "{violations}");
}

#[test]
fn valid_arguments_are_passed_on_without_a_copy() {
    let sent = text(r#"{ "order" : "\u00412", "lines": [18446744073709551617, 1.0] }"#);
    let valid = quote().rules().validate(&sent, &caller(), None).unwrap();
    assert_eq!(valid.text().bytes().as_ptr_range(), sent.bytes().as_ptr_range());
}

#[test]
fn every_violation_is_reported_at_once() {
    let sent =
        json!({"amonut": 1, "amount": 0, "unit": "x", "lines": [1, "two"], "address": {"floor": true}});
    let violations = quote().call(sent).unwrap_err();
    let mut lines: Vec<_> = violations.lines().collect();
    lines.sort_unstable();
    let expected = [
        "/address/floor must be of type integer",
        "/amonut is not a known property; did you mean `amount`?",
        "/amount must be at least 1",
        "/lines/1 must be of type integer",
        "/order is required",
        r#"/unit must be one of "EUR", 5"#,
    ];
    assert_eq!(lines, expected);
    assert_refused(&quote(), "[]", "must be an object");
    assert_refused(&quote(), json!({"order": "٣"}), "must match the pattern");
}

#[test]
fn repair_is_lossless_and_touches_only_what_is_invalid() {
    let sent = json!({
        "order": "42", "amount": "9007199254740993", "unit": "5", "express": null, "lines": "[1, \"2\"]",
        "address": {"floor": null},
    });
    let repaired = r#"{"order":"42","amount":9007199254740993,"unit":5,"lines":[1,2],"address":{}}"#;
    assert_eq!(quote().call(sent).unwrap(), repaired);
    for wrong in [json!(true), json!("1.5"), json!("007"), json!(" 1"), json!("null"), json!("[1]")] {
        assert_refused(&quote(), json!({"order": "1", "amount": wrong}), "/amount must be of type");
    }
    assert_refused(&quote(), json!({"order": null}), "/order must be of type string");
    assert_refused(&quote(), json!({"order": 1}), "/order must be of type string");
    assert_refused(&quote(), json!({"order": "1", "express": "1"}), "/express");
    assert_refused(&quote(), json!({"order": "1", "lines": [null]}), "/lines/0");
    assert_refused(&quote(), json!({"order": "1", "address": r#"{"floor":1,"floor":2}"#}), "/address");
    let map = taking(json!({"env": {"additionalProperties": {"type": "string"}}}));
    assert_refused(&map, json!({"env": {"HOME": null}}), "/env/HOME");
}

#[test]
fn repair_follows_a_union_only_where_its_branch_is_clear() {
    let branch = |tag: &str, id: &str| json!({"properties": {"kind": {"const": tag}, "id": {"type": id}, "n": {"type": "integer"}}});
    let union = taking(json!({"x": {"oneOf": [branch("a", "integer"), branch("b", "string")]}}));
    let repaired = union.call(json!({"x": {"kind": "b", "id": "1", "n": "2"}})).unwrap();
    assert_eq!(repaired, r#"{"x":{"kind":"b","id":"1","n":2}}"#);
    assert_refused(&union, json!({"x": {"id": "1", "n": "2"}}), "matches none of the allowed forms");
}

#[test]
fn only_a_valid_default_of_a_required_property_is_filled_in() {
    let paged = |default| {
        let properties = json!({"page": {"type": "integer", "default": default}, "size": {"default": 20}});
        tool(json!({"properties": properties, "required": ["page"]}))
    };
    assert_eq!(paged(json!(1)).call("null").unwrap(), r#"{"page":1}"#);
    assert_refused(&paged(json!(1)), json!({"page": null}), "/page must be of type");
    for invalid in [json!(null), json!("1")] {
        assert_eq!(paged(invalid).call("{}").unwrap_err(), "/page is required");
    }
}

#[test]
fn undeclared_arguments_need_someones_word() {
    let extra = json!({"x-a": 1});
    assert_refused(&taking(json!({})), &extra, "not a known property");
    assert!(taking(json!({})).terms(json!({"open": true})).call(&extra).is_ok());
    assert!(tool(json!({"additionalProperties": {"type": "integer"}})).call(&extra).is_ok());
    assert!(
        tool(json!({"allOf": [{"$ref": "#/$defs/a"}], "$defs": {"a": {"properties": {"x-a": {}}}}}))
            .call(&extra)
            .is_ok()
    );
    let patterned = tool(json!({"patternProperties": {"^x-": {}}}));
    assert!(patterned.call(&extra).is_ok() && patterned.call(json!({"y": 1})).is_err());
}

#[test]
fn each_dialect_keeps_its_meaning() {
    let accepts = |draft: &str, schema, value: serde_json::Value| {
        let root = json!({"$schema": draft, "properties": {"a": schema}, "definitions": {"any": {}}});
        tool(root).call(json!({"a": value})).is_ok()
    };
    let (four, seven) =
        ("http://json-schema.org/draft-04/schema#", "http://json-schema.org/draft-07/schema#");
    let beside = json!({"$ref": "#/definitions/any", "maximum": 1});
    assert!(accepts(seven, beside.clone(), json!(2)));
    assert!(!accepts("https://json-schema.org/draft/2020-12/schema", beside, json!(2)));
    let pair = json!({"items": [{"type": "integer"}], "additionalItems": false});
    assert!(accepts(seven, pair.clone(), json!([1])) && !accepts(seven, pair, json!([1, 2])));
    assert!(!accepts(seven, json!({"dependencies": {"x": ["y"]}}), json!({"x": 1})));
    assert!(!accepts(four, json!({"maximum": 1, "exclusiveMaximum": true}), json!(1)));
    let by_id = json!({"$id": "Node", "type": "array", "items": {"$ref": "Node"}});
    assert!(accepts(seven, by_id.clone(), json!([[]])) && !accepts(seven, by_id, json!([[1]])));
}

#[test]
fn a_number_is_refused_where_rounding_could_decide() {
    let accepts = |schema: &str, number: &str| {
        let mut item = taking(json!({"a": {}}));
        *item.definition.pointer_mut("/inputSchema/properties/a").unwrap() =
            Value::parse(schema.as_bytes()).unwrap();
        item.call(format!(r#"{{"a":{number}}}"#)).is_ok()
    };
    assert!(!accepts(r#"{"maximum":100}"#, "100.00000000000000000001"));
    assert!(!accepts(r#"{"maximum":9007199254740992}"#, "9007199254740993"));
    assert!(!accepts(r#"{"maximum":18446744073709551616}"#, "18446744073709551617"));
    assert!(!accepts(r#"{"maximum":0.99999999999999999999}"#, "1"));
    assert!(!accepts(r#"{"minimum":0}"#, "-1e-400"));
    assert!(!accepts(r#"{"type":"integer"}"#, "1.00000000000000000001"));
    assert!(!accepts(r#"{"multipleOf":2}"#, "18446744073709551617"));
    assert!(!accepts(r#"{"const":[1]}"#, "[1.00000000000000000001]"));
    assert!(!accepts("{}", "1e999"));
    assert!(accepts(r#"{"minimum":0,"maximum":1}"#, "0.123456789012345678901234567891"));
    assert!(accepts(r#"{"maximum":100,"type":"integer"}"#, "1.000000000000000000e2"));
}

#[test]
fn a_bound_argument_is_filled_in_and_never_named() {
    let branch = |pattern: &str, source: &str| {
        let schema = json!({"properties": {"branch": {"pattern": pattern}}, "required": ["branch"]});
        tool(schema).terms(json!({"bind": {"branch": source}, "open": true}))
    };
    assert_eq!(branch("", "tenant").call("{}").unwrap(), r#"{"branch":"retail"}"#);
    assert_refused(&branch("", "tenant"), json!({"branch": "other"}), "not a known property");
    assert_refused(&branch("", "tenant"), json!({"Branch": "other"}), "not a known property; leave it out");
    for unfit in [branch("^x$", "tenant"), branch("", "subject")] {
        let violations = unfit.call("{}").unwrap_err();
        assert!(violations.contains("identity") && !violations.contains("branch"), "{violations}");
    }
}

#[test]
fn the_newest_terms_bind_a_caller_on_an_old_version() {
    let old = tool(json!({"properties": {"amount": {}}, "additionalProperties": false}));
    let terms = json!({"narrow": {"properties": {"amount": {"maximum": 9}}}, "bind": {"who": "caller"}});
    let newest = taking(json!({"amount": {}, "who": {}})).terms(terms);
    let rules = ToolRules::compile(old.contract(), newest.contract()).unwrap();
    let call = |amount: i32| rules.validate(&text(json!({"amount": amount})), &caller(), None);
    assert_eq!(call(9).unwrap().text(), &text(r#"{"amount":9,"who":"bot"}"#));
    assert!(call(10).is_err());
}

#[test]
fn a_narrowing_holds_after_repair_and_asserts_formats() {
    let narrow = json!({"properties": {"amount": {"maximum": 9}, "to": {"format": "email"}}});
    let item = taking(json!({"amount": {"type": "integer"}, "to": {}})).terms(json!({"narrow": narrow}));
    assert_refused(&item, json!({"amount": "10"}), "at most 9");
    assert_refused(&item, json!({"to": "nobody"}), "format email");
}

#[test]
fn the_vendor_gets_its_own_key_argument_and_not_ours() {
    let key = json!({"key_argument": "key"});
    let vendors =
        tool(json!({"properties": {"key": {"type": "string"}}, "required": ["key"]})).terms(key.clone());
    let filled = vendors.rules().validate(&text("{}"), &caller(), Some("k1")).unwrap();
    assert_eq!(filled.text(), &text(r#"{"key":"k1"}"#));

    let ours = taking(json!({"a": {}})).terms(key);
    let sent = text(json!({"key": "k2", "a": 1}));
    assert_eq!(ours.rules().key_in(sent.raw()).as_deref(), Some("k2"));
    assert_eq!(ours.call(sent.raw()).unwrap(), r#"{"a":1}"#);
    assert_refused(&ours, json!({"key": ""}), "/key must have a length");
}

#[test]
fn a_result_is_checked_without_being_quoted() {
    let state = json!({"type": "object", "additionalProperties": {"enum": ["open"]}});
    let rules = taking(json!({})).with("outputSchema", json!({"properties": {"orders": state}})).rules();
    let check = |result: serde_json::Value| rules.check_result(&crate::json::Members::of(&text(result)));
    assert_eq!(check(json!({"structuredContent": {"orders": {"a": "open"}}})), Ok(()));
    assert_eq!(check(json!({"content": [], "isError": true})), Ok(()));
    assert!(check(json!({"content": [], "isError": false})).is_err());
    let why = check(json!({"structuredContent": {"orders": {"OBEY": "OBEY"}}})).unwrap_err();
    assert!(why.contains("structuredContent/orders/* must be") && !why.contains("OBEY"), "{why}");
}

#[test]
fn a_selector_selects_what_it_cannot_decide() {
    let item = taking(json!({"amount": {}, "note": {}}));
    let selects = |schema: serde_json::Value, arguments: &str| {
        let valid = item.rules().validate(&text(arguments), &caller(), None).unwrap();
        Selector::compile(&schema.into()).unwrap().matches(&valid)
    };
    let large = json!({"properties": {"amount": {"exclusiveMinimum": 100}}});
    assert!(selects(large.clone(), r#"{"amount":101}"#) && !selects(large.clone(), r#"{"amount":100}"#));
    assert!(selects(large, r#"{"amount":100.00000000000000000001}"#));
    let slow = json!({"properties": {"note": {"pattern": r"^(a|a?)+(a)\2b$"}}});
    assert!(selects(slow, &json!({"note": "a".repeat(60)}).to_string()));
    assert!(Selector::compile(&json!({"minimum": "1"}).into()).is_err());
}

#[test]
fn answers_stay_small_whatever_was_sent() {
    let sent = json!({"order": "1", "lines": vec![true; 2_000], "x".repeat(9_000): 1});
    let violations = quote().call(sent).unwrap_err();
    assert!(violations.len() < 4_000 && violations.ends_with("more faults"), "{violations}");
    assert_refused(&quote(), json!({"order": "1", "lines": vec![true; 150_000]}), "too large or odd");
}

#[test]
fn an_object_is_judged_as_it_is_forwarded() {
    let lists =
        taking(json!({"a": {"anyOf": [{"type": "integer"}, {"type": "array", "uniqueItems": true}]}}));
    let disguised = r#"{"\u0024serde_json::private::RawValue":"1"}"#;
    let broken = r#"{"$serde_json::private::RawValue":"["}"#;
    let many: String = (0..20).map(|n| format!(",{n}")).collect();
    assert!(lists.call(format!(r#"{{"a":[{disguised},{broken}{many}]}}"#)).is_ok());
    for value in [disguised, broken, &format!("[{broken},{broken}{many}]")] {
        assert!(lists.call(format!(r#"{{"a":{value}}}"#)).is_err(), "{value}");
    }
    assert!(taking(json!({"a": {}})).call(format!(r#"{{"a":{disguised}}}"#)).unwrap().contains(disguised));
    assert!(taking(json!({"a": {"enum": [{"x": 1, "y": 2}, 3]}})).call(r#"{"a":{"y":2,"x":1}}"#).is_ok());
}

#[test]
fn recursion_neither_explodes_nor_overflows() {
    let nested = |depth: usize| format!("{}1{}", r#"{"a":"#.repeat(depth), "}".repeat(depth));
    let node = json!({"type": "object", "properties": {"a": {"$ref": "#"}}});
    assert!(tool(json!({"anyOf": [node, node, node]})).call(nested(120)).is_err());

    for wrappers in [3, 20, 44] {
        let wrapped =
            tool((0..wrappers).fold(node.clone(), |inner, _| json!({"anyOf": [inner, {"type": "null"}]})));
        for depth in [1, 13, 120] {
            assert!(wrapped.call(nested(depth)).is_err());
        }
    }

    let link = |n: usize| json!({"properties": {"a": {"$ref": format!("#/$defs/{}", (n + 1) % 990)}}, "type": "object"});
    let ring: serde_json::Value = (0..990).map(|n| (n.to_string(), link(n))).collect();
    assert!(tool(json!({"$ref": "#/$defs/0", "$defs": ring})).call(nested(100)).is_err());
}
