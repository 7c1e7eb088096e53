//! Scopes and clearance from groups.

use super::*;

#[test]
fn groups_add_scopes_and_clearance_within_the_bounds_of_the_clients_entry() {
    let company = Company::new(&["balance", "rename", "salaries"]);
    company.site.access("bank/salaries", json!({"classification": "confidential"}));
    company.group("desk", json!({"members": ["Support", "Field Sales", "7"], "scopes": [READ_SCOPE]}));
    company.group("audit", json!({"clearance": "confidential"}));
    company.group("guests", json!({"clearance": "public"}));
    company.site.policy(json!({"callers": {
        "reader": {"issuer": "corp", "scopes": [READ_SCOPE]},
        "modest": {"issuer": "corp", "clearance": "internal"},
        "cleared": {"issuer": "corp", "clearance": "restricted"},
    }}));
    let gateway = company.site.serve();
    for (claims, expected) in [
        (json!({}), ""),
        (json!({"groups": ["desk", "support"]}), ""),
        (json!({"groups": "Field Sales"}), "balance"),
        (json!({"groups": [7]}), "balance"),
        (json!({"groups": {"Support": {}}}), "balance"),
        (json!({"groups": ["Support"], "scope": WRITE_SCOPE}), "balance rename"),
        (json!({"groups": ["staff", "guests"]}), ""),
        (json!({"groups": ["staff", "guests", "audit"]}), "balance rename salaries"),
        (json!({"groups": ["staff", "audit"], "client_id": "reader"}), "balance salaries"),
        (json!({"groups": ["staff", "audit"], "client_id": "modest"}), "balance rename"),
        (json!({"groups": ["staff"], "client_id": "cleared"}), "balance rename salaries"),
        (json!({"groups": ["staff", "guests"], "client_id": "cleared"}), ""),
    ] {
        let names = tools(&gateway, &company.token("ana", claims.clone()));
        assert_eq!(names.join(" ").replace("bank_", ""), expected, "{claims}");
    }
    let tools =
        |group| company.site.run(&["tools", "--caller", "editor", "--tenant", "retail", "--groups", group]);
    assert_lacks(&tools("desk").exits(0).says("bank_balance").text(), "bank_rename");
    tools("dezk").exits(2).says("did you mean `desk`");
}

#[test]
fn a_group_belongs_to_one_issuer() {
    let company = Company::new(&["balance"]);
    let partner = Issuer::in_file(&company.site, "partner");
    let gateway = company.site.serve();
    assert!(tools(&gateway, &partner.token(json!({"groups": ["staff"], "scope": null}))).is_empty());
    // It has no groups, so nothing hangs on the claim.
    assert_eq!(status(&gateway, &partner.token(json!({"hasgroups": true}))), 200);

    company.group("staff", json!({"issuer": "crop"}));
    company.site.run(&["check"]).says("names an issuer that is not defined").says("did you mean `corp`");
    company.site.policy(json!({"groups": {"staff": {"issuer": "corp", "members": null}}}));
    company.site.run(&["check"]).says("has no `members`");
}

#[test]
fn a_token_whose_groups_are_unknown_is_refused_and_the_log_says_why() {
    let company = Company::new(&["balance"]);
    let gateway = company.site.serve();
    let elsewhere = json!({"_claim_names": {"groups": "src1"}});
    for claims in [elsewhere, json!({"hasgroups": true}), json!({"groups": [["staff"]]})] {
        assert_eq!(status(&gateway, &company.token("ana", claims)), 401);
    }
    assert_eq!(status(&gateway, &company.token("ana", json!({"_claim_names": {"address": "src1"}}))), 200);
    gateway.await_log("its groups were left out");
    let reasons = audited(&company.site, &gateway, "unauthenticated", &["reason"]);
    assert_contains(&reasons[1], "its groups were left out");
    assert_contains(&reasons[2], "groups claim");
}
