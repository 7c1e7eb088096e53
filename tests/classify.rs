//! `pinwall classify`, which needs no installation.

use crate::support::*;

fn quote(amount: Value) -> String {
    let schema = json!({"type": "object", "properties": {"amount": amount}, "required": ["amount"]});
    format!("{:#}", json!({"name": "quote", "inputSchema": schema}))
}

fn classify(old: impl AsRef<[u8]>, new: impl AsRef<[u8]>, format: &str) -> Output {
    let site = Site::empty();
    site.run(&["classify", &site.write("old.json", old), &site.write("new.json", new), "--format", format])
}

#[test]
fn a_break_is_explained_and_still_exits_zero() {
    let (old, new) = (quote(json!({"type": "integer"})), quote(json!({"type": "integer", "maximum": 10})));
    let report = classify(&old, &new, "json").exits(0).json();
    assert_eq!((&report["class"], &report["witness"]), (&json!("major"), &json!({"amount": 11})));
    assert_eq!(report["changes"][0]["path"], "/inputSchema/properties/amount");
    classify(&old, &new, "text").exits(0).says("`amount` gains the maximum `10`").says(r#"{"amount":11}"#);
}

#[test]
fn how_a_file_was_saved_makes_no_difference() {
    let plain = quote(json!({"type": "integer"}));
    let saved = format!("\u{feff}// Saved on Windows\n{plain}").replace('\n', "\r\n");
    let utf16: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let report = classify(&plain, utf16, "json").exits(0).json();
    assert_eq!((&report["class"], &report["changes"]), (&json!("none"), &json!([])));
}

#[test]
fn vendor_text_cannot_reach_the_terminal() {
    let old = quote(json!({"enum": ["a", "\u{1b}[2J\u{202e}"]}));
    for format in ["text", "json"] {
        let shown = classify(&old, quote(json!({"enum": ["a"]})), format).exits(0).says("202e").text();
        assert!(!shown.contains(['\u{1b}', '\u{202e}']), "{shown:?}");
    }
}

#[test]
fn a_file_that_is_no_tool_is_named_with_the_fix() {
    let tool = quote(json!({}));
    classify(&tool, "{\n  \"name\": }", "text").exits(2).says("new.json");
    classify(r#"{"tools": []}"#, &tool, "text").exits(2).says("old.json").says("save one tool");
}

#[test]
fn a_sibling_hides_no_change_to_one_branch_of_a_union() {
    let branch = |tag: &str, more: Value| json!({"type": "object", "properties": patched(json!({"do": {"const": tag}}), more), "required": ["do"]});
    let dry = |tag, default: bool| branch(tag, json!({"dry": {"type": "boolean", "default": default}}));
    let by =
        |name: &str, more: Value| json!({"properties": patched(json!({name: {}}), more), "required": [name]});
    let usual = json!([dry("list", false), dry("drop", true)]);
    for (old, new, expected) in [
        (&usual, json!([branch("list", json!({})), dry("drop", true)]), "major property-removed"),
        (&usual, json!([dry("list", true), dry("drop", false)]), "minor default-changed"),
        (&usual, json!([dry("drop", true), dry("list", false)]), "patch schema-respelled"),
        (
            &usual,
            json!([dry("list", false), dry("drop", true), branch("add", json!({}))]),
            "minor enum-widened",
        ),
        (
            &json!([by("id", json!({"dry": {}})), by("name", json!({"dry": {}}))]),
            json!([by("id", json!({})), by("name", json!({"dry": {}}))]),
            "major property-removed",
        ),
    ] {
        let nested = |branches: &Value| quote(json!({"anyOf": branches}));
        let top = |branches: &Value| json!({"name": "quote", "inputSchema": {"anyOf": branches}}).to_string();
        for (old, new) in [(nested(old), nested(&new)), (top(old), top(&new))] {
            let report = classify(&old, &new, "json").exits(0).json();
            let verdict = [&report["class"], &report["changes"][0]["rule"]].map(|it| it.as_str().unwrap());
            assert_eq!(verdict.join(" "), expected, "{new}");
        }
    }
}
