//! The interactive `review`, on a pseudo-terminal.

use super::*;

pub fn review(site: &Site, answers: &[&str]) -> (i32, String) {
    on_terminal(site.command(&["review", "--reviewer", "reviewer"]), answers)
}

#[test]
fn without_a_terminal_it_points_to_the_plan() {
    let (site, _bank) = pinned_bank();
    site.run(&["review"]).exits(2).says("--plan");
}

#[test]
fn the_answers_become_a_pin_and_an_access_rule() {
    let (site, bank) = pinned_bank();
    site.write("policies/main.toml", format!("# Ask treasury first.\n{}", site.read("policies/main.toml")));
    release(&site, &bank, "transfer", json!({"annotations": {"readOnlyHint": true}}));
    let narrow = r#"{"properties": {"amount": {"maximum": 9}}}"#;
    let class = ["e", "", "3"];
    let audience = [narrow, "payments.send", "retail", "confidential", "payments", "pager@example.com"];
    let (code, screen) = review(&site, &[&class[..], &audience, &["the payee is new", ""]].concat());
    assert_eq!(code, 0, "{screen}");
    assert_contains(&screen, "Runs transfer on one account.");

    let pin = newest_pin(&site, "transfer");
    assert_eq!(pin["side_effect"], "write_non_idempotent");
    assert_eq!(pin["terms"]["narrow"]["properties"]["amount"]["maximum"], 9);
    assert_contains(
        pin["terms"]["description"].as_str().unwrap(),
        "\n\nDo not use this tool when the payee is new.",
    );
    let policy = site.read("policies/main.toml");
    assert_contains(&policy, "# Ask treasury first.");
    let policy: Value = toml_edit::de::from_str(&policy).unwrap();
    let rule = json!({"owner": "payments", "scopes": ["payments.send"], "tenants": ["retail"], "classification": "confidential"});
    assert_eq!(policy["access"]["bank/transfer"], rule);
    site.run(&["check"]).exits(0);
}

#[test]
fn a_walk_asks_before_breaking_callers_and_resumes_where_it_stopped() {
    let site = Site::new();
    let bank = site.bank(Transport::Http, MODERN, &["balance", "gone", "zones"]);
    site.caller("alice", json!({"uses": {"bank/zones": "^1"}}));
    bank.withdraw(List::Tools, "gone");
    bank.redefine("zones", stricter());
    release(&site, &bank, "balance", reworded());
    let policy = site.read("policies/main.toml");

    assert_eq!(review(&site, &["p", "", "s", "r"]).0, 1);
    assert_eq!(differences(&site), ["bank/zones changed major", "bank/balance changed patch"]);
    let (code, screen) = review(&site, &["p", "y", "p"]);
    assert_eq!(code, 0, "{screen}");
    assert_contains(&screen, "2 of 2");
    assert_eq!(newest_pin(&site, "zones")["review"]["broken_callers"], json!(["alice"]));
    assert_eq!(site.read("policies/main.toml"), policy);
}
