//! The rules and flags of `publish` and `retire`.

use super::*;

#[test]
fn a_new_tool_needs_a_class_an_owner_and_scopes() {
    let site = Site::new();
    let bank = site.mock("bank", Transport::Http, MODERN);
    publish(&site, "bank/balance").exits(2).says("pinwall fetch bank");
    release(&site, &bank, "balance", json!({"annotations": {"readOnlyHint": true}}));
    assert_refused(&site, "bank/balance", "no-class");
    assert_refused(&site, "bank/balance --side-effect read --version 2.0.0", "wrong-version");
    publish(&site, "bank/balanse --side-effect read").exits(1).says("the nearest is `bank/balance`");

    site.access("bank/*", json!({"write_scopes": null}));
    assert_refused(&site, "bank/balance --side-effect irreversible", "no-access-rule");
    site.policy(json!({"teams": {"treasury": {"retired": true}}}));
    assert_refused(&site, "bank/balance --side-effect read", "no-owner");
    site.policy(json!({"teams": {"treasury": {"retired": false}}}));
    site.run(&["publish", "bank/balance", "--side-effect", "read"]).exits(2).says("--reviewer");

    let heard = bank.received().len();
    publish(&site, "bank/balance --side-effect read --ref TICKET-7").exits(0).says("bank/balance 1.0.0");
    assert_eq!(newest_pin(&site, "balance")["review"]["ref"], "TICKET-7");
    assert_eq!(bank.received().len(), heard);
}

#[test]
fn a_version_is_at_least_as_large_as_its_change() {
    let (site, bank) = pinned_bank();
    publish(&site, "bank/*").exits(0).says("skipped 1 unchanged");
    for (patch, too_small, chosen) in
        [(reworded(), "1.0.0", "1.0.1"), (wider(), "1.0.2", "1.1.0"), (stricter(), "1.9.0", "2.0.0")]
    {
        release(&site, &bank, "balance", patch);
        assert_refused(&site, &format!("bank/balance --version {too_small}"), "wrong-version");
        publish(&site, "bank/balance").exits(0).says(&format!("bank/balance {chosen}"));
        site.run(&["diff"]).exits(0);
    }
    publish(&site, "bank/balance --version 3.0.0-beta").exits(2).says("three numbers");
    site.run(&["check"]).exits(0);
}

#[test]
fn one_refusal_stops_the_whole_publish() {
    let (site, bank) = pinned_bank();
    bank.offer(tool("statement"));
    release(
        &site,
        &bank,
        "broken",
        json!({"inputSchema": {"properties": {"a": {"$ref": "https://example.com/a"}}}}),
    );
    assert_refused(&site, "bank/* --side-effect read", "invalid-contract");

    site.write("ours.json", r#"{"type": "object", "properties": {"a": {"type": "string"}}}"#);
    publish(&site, "bank/broken --side-effect read --schema ours.json").exits(0);
}

#[test]
fn an_acceptance_lasts_while_the_flagged_text_stays() {
    let (site, bank) = pinned_bank();
    let hiding = |text: &str| json!({"description": format!("Shows a balance.\u{200b}{text}")});
    release(&site, &bank, "balance", hiding(""));
    assert_refused(&site, "bank/balance", "invisible-character");
    publish(&site, "bank/balance --accept invisible").exits(2).says("did you mean `invisible-character`");
    publish(&site, "bank/balance --accept invisible-character").exits(0);
    assert_contains(&site.read("pins/bank/balance.json"), r"balance.\u200b");

    release(&site, &bank, "balance", patched(hiding(""), wider()));
    publish(&site, "bank/balance").exits(0);
    site.run(&["check"]).exits(0);
    release(&site, &bank, "balance", patched(hiding(" More."), wider()));
    assert_refused(&site, "bank/balance", "invisible-character");
}

#[test]
fn a_class_is_lowered_only_on_purpose() {
    let (site, _bank) = pinned_bank();
    publish(&site, "bank/balance --side-effect irreversible").exits(0).says("2.0.0");
    site.run(&["retire", "bank/balance@2.0.0"]).exits(1).says("error[class-lowered]");
    assert_refused(&site, "bank/balance --side-effect read", "class-lowered");
    publish(&site, "bank/balance --side-effect write_idempotent --accept class-lowered").exits(0);
    site.run(&["check"]).exits(0);
    assert_refused(&site, "bank/balance --side-effect read", "class-lowered");
}

#[test]
fn terms_are_inherited_until_they_are_reset() {
    let (site, bank) = pinned_bank();
    site.write("ours.txt", "\u{feff}Our words.\r\n");
    site.write("narrow.json", r#"{"properties": {"amount": {"maximum": 9}}}"#);
    publish(&site, "bank/balance --description ours.txt --narrow narrow.json --bind account=tenant --open")
        .exits(0);
    release(&site, &bank, "balance", reworded());
    publish(&site, "bank/balance").exits(0);
    let narrow = json!({"properties": {"amount": {"maximum": 9}}});
    let terms =
        json!({"description": "Our words.", "narrow": narrow, "bind": {"account": "tenant"}, "open": true});
    assert_eq!(newest_pin(&site, "balance")["terms"], terms);

    publish(&site, "bank/balance --reset description --reset bind --reset open").exits(0);
    assert_eq!(newest_pin(&site, "balance")["terms"], json!({"narrow": narrow}));
    publish(&site, "bank/balance --bind account=owner").exits(2).says("tenant|caller|subject");
}

#[test]
fn an_ignored_part_is_never_pinned_unseen() {
    let (site, bank) = pinned_bank();
    publish(&site, "bank/balance --ignore /description").exits(0);
    release(&site, &bank, "balance", json!({"description": "Nobody has read this."}));
    site.run(&["diff"]).exits(0);
    publish(&site, "bank/balance --open").exits(0);
    publish(&site, "bank/balance --reset ignore").exits(0);
    assert_lacks(&site.read("pins/bank/balance.json"), "Nobody");
    site.run(&["diff"]).exits(1).says("Nobody has read this");
}

#[test]
fn served_names_are_legal_and_unique() {
    let (site, bank) = pinned_bank();
    let other = site.mock("other", Transport::Http, MODERN);
    site.tune("other", json!({"prefix": "bank_"}));
    other.offer(tool("balance"));
    bank.offer(tool("a.b"));
    release(&site, &bank, "../what?", json!({}));
    assert_refused(&site, "other/balance --side-effect read", "name-clash");
    assert_refused(&site, "bank/../what? --side-effect read", "invalid-name");
    publish(&site, "bank/a.b --side-effect read").exits(0).says("warning[unportable-name]");
    publish(&site, "bank/../what? --side-effect read --name what").exits(0).says("in pins/bank/what+");
    publish(&site, "other/balance --side-effect read --name theirs").exits(0);
    site.run(&["check"]).exits(0);
}

#[test]
fn changed_takes_the_rewordings_that_were_read() {
    let site = Site::new();
    let bank = site.bank(Transport::Http, MODERN, &["balance", "statement"]);
    let digest = || site.run(&["diff", "--format", "json"]).json()["digest"].as_str().unwrap().to_owned();
    bank.offer(tool("fresh"));
    bank.redefine("statement", wider());
    release(&site, &bank, "balance", reworded());
    let read = digest();
    release(&site, &bank, "balance", json!({"description": "Swapped."}));
    assert_refused(&site, &format!("--changed --max-class patch --expect {read}"), "unexpected");

    publish(&site, &format!("--changed --max-class patch --expect {}", digest()))
        .exits(0)
        .says("bank/statement (minor)");
    assert_eq!(differences(&site), ["bank/statement changed minor", "bank/fresh new -"]);
}

#[test]
fn what_is_retired_stays_on_record_and_comes_back_only_by_name() {
    let (site, bank) = pinned_bank();
    release(&site, &bank, "balance", stricter());
    publish(&site, "bank/balance").exits(0);
    site.run(&["retire", "bank/balance@3.0.0"]).exits(2).says("it has: 1.0.0, 2.0.0");
    site.run(&["retire", "bank/balance@2.0.0"]).exits(0);
    site.run(&["diff"]).exits(1).says("2.0.0, which is retired");
    publish(&site, "--changed").exits(0).says("Published 0 items");

    release(&site, &bank, "balance", reworded());
    publish(&site, "bank/balance").exits(0).says("bank/balance 1.0.1");
    site.run(&["check"]).exits(0);

    site.run(&["retire", "bank/balance"]).exits(0).says("`alice` can no longer use it");
    site.run(&["diff"]).exits(0);
    publish(&site, "bank/*").exits(0).says("Published 0 items");
    publish(&site, "bank/balance").exits(0).says("bank/balance 2.1.0");
    assert_eq!(site.read("pins/bank/balance.json").matches("\"retired\"").count(), 3);
}
