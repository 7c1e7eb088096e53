//! `review` and the plan offer `repeats = "keyed-only"` for browser-like tools.

use super::{plans::with_keys, *};

const KEYED_ONLY: &str = r#"repeats = "keyed-only""#;

fn fetched(tools: &[&str]) -> (Site, Mock) {
    let (site, bank) = pinned_bank();
    tools.iter().for_each(|name| bank.offer(tool(name)));
    site.run(&["fetch"]).exits(0);
    (site, bank)
}

fn plan(site: &Site) -> String {
    site.run(&["review", "--plan", "plan.toml"]).exits(0);
    site.read("plan.toml")
}

/// Makes the group ledgered, and adds keys to the row of `click`.
fn fill(site: &Site, plan: &str, keys: &str) {
    site.write("plan.toml", with_keys(&plan.replace("\"\"", "\"write_non_idempotent\""), "bank/click", keys));
}

fn repeats(site: &Site, tool: &str) -> Value {
    let policy: Value = toml_edit::de::from_str(&site.read("policies/main.toml")).unwrap();
    policy["access"][format!("bank/{tool}")]["repeats"].clone()
}

#[test]
fn a_plan_marks_the_tools_and_sets_only_what_the_reviewer_adds() {
    let (site, bank) = fetched(&["click", "scroll", "transfer"]);
    let plan = plan(&site);
    assert_contains(&plan, r#"repeats = "keyed-only""#);
    let marked = plan.lines().filter(|line| line.contains("# browser-like"));
    assert!(marked.map(|row| row.split('"').nth(1).unwrap()).eq(["bank/click", "bank/scroll"]), "{plan}");

    fill(&site, &plan, KEYED_ONLY);
    publish(&site, "--plan plan.toml --format json").exits(0).says("wrote 1 access rule").json();
    let rules = ["click", "scroll", "transfer"].map(|tool| repeats(&site, tool));
    assert_eq!(json!(rules), json!(["keyed-only", null, null]));
    assert_lacks(&publish(&site, "--plan plan.toml").exits(0).text(), "wrote");
    site.run(&["check"]).exits(0);

    let gateway = site.serve();
    for _ in 0..2 {
        gateway.client("alice").call("bank_click", json!({})).ran();
    }
    assert_eq!(bank.count("click"), 2);
}

#[test]
fn a_group_sets_it_only_for_its_ledgered_rows() {
    let (site, _bank) = fetched(&["click", "scroll"]);
    let plan = plan(&site).replace("\"\"", &format!("\"\"\n{KEYED_ONLY}"));
    fill(&site, &plan, r#"side_effect = "read""#);
    publish(&site, "--plan plan.toml").exits(0);
    assert_eq!(json!([repeats(&site, "click"), repeats(&site, "scroll")]), json!([null, "keyed-only"]));
}

#[test]
fn a_refused_plan_changes_no_policy() {
    let (site, _bank) = fetched(&["click", "scroll"]);
    let (plan, policies) = (plan(&site), site.files("policies"));
    site.write(
        "plan.toml",
        with_keys(&plan, "bank/click", &format!(r#"side_effect = "irreversible", {KEYED_ONLY}"#)),
    );
    assert_refused(&site, "--plan plan.toml", "no-class");
    fill(&site, &plan, &format!(r#"side_effect = "read", {KEYED_ONLY}"#));
    assert_refused(&site, "--plan plan.toml", "not-ledgered");
    for wrong in ["\"keyed_only\"", "true"] {
        fill(&site, &plan, &format!("repeats = {wrong}"));
        publish(&site, "--plan plan.toml").exits(2).says("plan.toml:").says(r#""all" or "keyed-only""#);
    }
    assert_eq!(site.files("policies"), policies);
}

#[test]
fn the_walk_asks_about_ledgered_browser_like_tools_and_defaults_to_no() {
    let (site, _bank) = fetched(&["click", "hover", "scroll", "transfer"]);
    let answers = ["3 b=1", "a=y", ""];
    let (code, screen) = on_terminal(site.command(&["review", "--reviewer", "reviewer"]), &answers);
    assert_eq!(code, 0, "{screen}");
    assert_contains(&screen, "so does a retry");
    let rules = ["click", "hover", "scroll", "transfer"].map(|tool| repeats(&site, tool));
    assert_eq!(json!(rules), json!(["keyed-only", null, "all", null]));
}

#[test]
fn pinned_tools_are_pointed_out_until_a_rule_decides() {
    let (site, _bank) = fetched(&["click"]);
    publish(&site, "bank/click --side-effect write_non_idempotent").exits(0);
    let is_named = || site.run(&["review", "--plan", "plan.toml"]).exits(0).stderr.contains("bank/click");
    assert!(is_named());
    site.access("bank/*", json!({"require_key": true}));
    assert!(!is_named());
    site.access("bank/click", json!({"require_key": false}));
    assert!(is_named());
    site.access("bank/*", json!({"repeats": "all"}));
    assert!(!is_named());
}
