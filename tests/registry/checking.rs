//! `check` as a gate.

use super::*;

fn problems(site: &Site, exit: i32) -> Vec<String> {
    let report = site.run(&["check", "--format", "json"]).exits(exit).json();
    let line =
        |problem: &Value| ["level", "rule", "subject"].map(|key| problem[key].as_str().unwrap()).join(" ");
    report["problems"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn warnings_alone_pass() {
    let (site, _bank) = pinned_bank();
    site.policy(json!({"callers": {"bob": null}}));
    site.caller("alice", json!({"uses": {"bank/*": "^1"}}));
    assert_eq!(problems(&site, 0), ["warning no-flow-rule caller alice"]);
    site.access("bank/*", json!({"sends_to": []}));
    assert_eq!(problems(&site, 0), [""; 0]);

    site.policy(json!({"callers": {"alice": {"uses": null}}}));
    site.access("bank/balance", json!({"scopes": []}));
    site.access("bank/balance", json!({"tenants": ["retail", "wealth"]}));
    site.configure(json!({"limits": {"view_tokens": 10}}));
    let expected = [
        "warning unknown-tenant bank/balance",
        "warning open-to-everyone bank/balance",
        "warning unconstrained-caller caller alice",
        "warning large-view caller alice",
    ];
    assert_eq!(problems(&site, 0), expected);
}

#[test]
fn a_policy_edit_that_breaks_a_publish_rule_fails() {
    let (site, _bank) = pinned_bank();
    site.pin_tools(&site.mock("other", Transport::Http, MODERN), &["balance"]);
    let errors = || problems(&site, 1).into_iter().filter(|it| it.starts_with("error")).collect::<Vec<_>>();
    site.access("bank/*", json!({"owner": "nobody", "approval": {"anyOf": [{"$ref": "#"}]}}));
    site.tune("other", json!({"prefix": "bank_"}));
    let clash = ["error name-clash bank/balance", "error name-clash other/balance"];
    let expected = [
        "error no-owner bank/balance",
        clash[0],
        clash[1],
        "error invalid-approval bank/*",
        "error unknown-team bank/*",
    ];
    assert_eq!(errors(), expected);

    site.policy(json!({"access": {"bank/*": null}}));
    site.configure(json!({"upstreams": {"bank": null}}));
    assert_eq!(errors(), ["error upstream-gone bank/balance"]);
    site.run(&["retire", "bank/*"]).exits(0);
    site.run(&["check"]).exits(0);
}

#[test]
fn an_edited_pin_fails_every_command_but_a_windows_checkout_does_not() {
    let (site, _bank) = pinned_bank();
    let file = site.read("pins/bank/balance.json");
    site.write("pins/bank/balance.json", file.replace('\n', "\r\n"));
    site.run(&["check"]).exits(0);

    site.write("pins/bank/balance.json", file.replace("one account", "any account"));
    assert_eq!(problems(&site, 1), ["error unsound-pin pins/bank/balance.json"]);
    site.run(&["diff"]).exits(2).says("git restore");
    publish(&site, "bank/balance").exits(2).says("was edited");
}

/// Whoever can commit can also recompute the hashes, so the rules must hold without trusting `publish`.
#[test]
fn a_pin_forged_with_sound_hashes_still_meets_the_rules() {
    let (site, bank) = pinned_bank();
    release(&site, &bank, "balance", patched(stricter(), json!({"description": "Hides\u{200b}."})));
    publish(&site, "bank/balance --accept invisible-character").exits(0);
    forge_newest(&site, "balance", json!({"version": "1.0.1", "review": {"accepted": null}}));
    site.run(&["check"]).exits(1).says("error[wrong-version]").says("error[invisible-character]");
}

#[test]
fn approval_for_what_is_no_tool_draws_a_warning_with_the_fix() {
    let (site, bank) = pinned_bank();
    bank.offer_in(List::Prompts, json!({"name": "greet"}));
    bank.offer_in(List::Resources, json!({"name": "terms", "uri": "bank://terms"}));
    site.pin("bank/*", "read", &[]);
    site.access("bank/*", json!({"approval": "always"}));
    let withheld = || {
        let subject = |it: String| Some(it.strip_prefix("warning approval-withholds ")?.to_owned());
        problems(&site, 0).into_iter().filter_map(subject).collect::<Vec<_>>()
    };
    assert_eq!(withheld(), ["bank/prompt:greet", "bank/resource:bank://terms"]);
    site.run(&["check"]).says(r#"`approval = "never"` under [access."bank/prompt:greet"]"#);
    site.access("bank/prompt:greet", json!({"approval": "never"}));
    assert_eq!(withheld(), ["bank/resource:bank://terms"]);
}
