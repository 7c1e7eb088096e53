//! What the operator's commands say of groups and people.

use super::*;
use crate::registry::commit;

#[test]
fn a_diff_shows_which_groups_gain_lose_or_get_other_limits() {
    let company = Company::new(&["balance", "transfer"]);
    let limit = |most: u32| json!({"bank/*": {"properties": {"amount": {"maximum": most}}}});
    company.site.access("bank/transfer", json!({"scopes": ["pay"]}));
    company.group("finance", json!({"scopes": ["pay"]}));
    company.group("audit", json!({"clearance": "restricted"}));
    company.group("interns", json!({"narrow": limit(5)}));
    let after = |patch: Value| {
        commit(&company.site);
        company.site.policy(patch);
        let report = company.site.run(&["diff", "--base", "HEAD", "--format", "json"]).exits(1).json();
        let mut lines = Vec::new();
        for change in report["access"].as_array().unwrap() {
            for side in ["gains", "loses", "renarrowed"].into_iter().filter(|side| change[side] != json!([]))
            {
                lines.push(format!("{} {side} {}", change["caller"].as_str().unwrap(), change[side]));
            }
        }
        lines.join("\n").replace(['"', '[', ']'], "").replace("bank/", "")
    };
    let members = json!({"groups": {"finance": {"members": ["finance", "All"]}}});
    assert_eq!(after(members), "members of All at corp gains transfer");
    let looser = json!({"groups": {"interns": {"narrow": limit(500)}}});
    assert_eq!(after(looser), "group interns, whatever scopes its people have renarrowed balance,transfer");
    let nobody = after(json!({"groups": {"interns": {"members": ["Nobody"]}}}));
    assert_contains(
        &nobody,
        "members of interns at corp, whatever scopes and clearance they have renarrowed balance,transfer",
    );
    let secret = after(json!({"access": {"bank/transfer": {"classification": "restricted"}}}));
    assert_contains(&secret, "group finance loses transfer");
    assert_contains(&secret, "group audit, together with other groups gains transfer");
    let cleared = after(json!({"groups": {"audit": {"members": ["audit", "Everyone"]}}}));
    assert_contains(&cleared, "members of Everyone at corp, whatever scopes they have gains transfer");
    let paying = after(json!({"groups": {"finance": {"members": ["finance"]}}}));
    assert_eq!(paying, "members of All at corp, in group finance together with other groups loses transfer");
    let open = after(json!({"access": {"bank/transfer": {"scopes": [], "classification": null}}}));
    assert_contains(&open, "everyone who signs in at corp gains transfer");
    assert_contains(&open, "group staff gains transfer");
    company.site.run(&["diff", "--base", "HEAD"]).says("everyone who signs in at corp");
}

#[test]
fn a_breaking_change_names_the_groups_that_see_it_and_the_people_who_use_it() {
    let company = Company::new(&["balance", "statement"]);
    company.group("guests", json!({"scopes": [READ_SCOPE], "narrow": {"bank/*": {}, "bank/statement": {}}}));
    let (site, gateway) = (&company.site, company.site.serve());
    company.person(&gateway, "ana", &["staff"]).call("bank_balance", json!({})).ran();
    company.person(&gateway, "ben", &["staff"]).call("bank_statement", json!({})).ran();
    gateway.stop();
    company.bank.redefine("balance", json!({"inputSchema": {"required": ["account"]}}));
    site.run(&["fetch"]);

    let impact = site.run(&["impact", "bank/balance"]).exits(1).says("Groups that see it: staff.");
    assert_lacks(&impact.says("ana@example.com").text(), "ben@");
    site.run(&["diff"]).says("used by ana@example.com");
    let report = site.run(&["report", "--format", "json"]).json();
    let facts =
        |group: &Value| json!([group["name"], group["items_seen"], group["items_used"], group["people"]]);
    assert_eq!(facts(&report["groups"][0]), json!(["guests", 1, 0, []]));
    assert_eq!(facts(&report["groups"][1]), json!(["staff", 2, 2, ["ana@example.com", "ben@example.com"]]));
}

#[test]
fn explain_says_what_groups_give_and_take() {
    let company = Company::new(&["balance", "statement"]);
    let limit = json!({"properties": {"amount": {"maximum": 5}}});
    company.group("interns", json!({"narrow": {"bank/*": {}, "bank/balance": limit}}));
    let explain =
        |groups, item| company.site.run(&["explain", "--groups", groups, "--tenant", "retail", item]);
    explain("interns", "bank/balance").exits(1).says("would come from these groups: staff");
    explain("staff,interns", "bank/balance").exits(0).says("[groups.interns.narrow] keeps its arguments to");
    explain("staff,interns", "bank/statement").exits(1).says("[groups.interns.narrow] hides it");
    company.group("interns", json!({"scopes": [READ_SCOPE]}));
    let flows = company.site.run(&["flows", "--format", "json"]).stdout;
    assert!(flows.matches("bank/balance").count() > flows.matches("bank/statement").count(), "{flows}");
    company
        .site
        .run(&["probe", "--caller", "group interns", "--samples", "0"])
        .exits(0)
        .says("Hidden names: 1.");
}

#[test]
fn explain_blames_the_entry_that_bounds_a_scope_and_lists_only_its_issuers_groups() {
    let company = Company::new(&["balance"]);
    Issuer::in_file(&company.site, "partner");
    company.group("visitors", json!({"issuer": "partner", "scopes": [READ_SCOPE]}));
    company.group("interns", json!({"clearance": "public"}));
    company.site.policy(json!({"callers": {"editor": {"issuer": "corp", "scopes": [WRITE_SCOPE]}}}));
    let explain = |caller, groups| {
        let who = ["--caller", caller, "--groups", groups, "--tenant", "retail"];
        company.site.run(&[&["explain", "bank/balance"][..], &who[..]].concat()).exits(1)
    };
    assert_lacks(
        &explain("editor", "staff").says("not in the `scopes` of [callers.editor]").text(),
        "would come",
    );
    explain("other", "interns").says("would come from these groups: staff.");
}

#[test]
fn a_group_needs_a_tenant_only_where_there_is_a_choice_that_matters() {
    let company = Company::new(&["balance"]);
    let site = &company.site;
    let tools = || site.run(&["tools", "--groups", "staff"]);
    tools().exits(0).says("bank_balance");
    site.run(&["explain", "--groups", "staff", "bank/balance"]).exits(0);
    site.run(&["call", "--groups", "staff", "bank_balance", "{}"]).exits(2).says("--tenant");
    site.access("bank/balance", json!({"tenants": ["retail"]}));
    tools().exits(2).says("--tenant");
    site.configure(json!({"auth": {"jwt": {"corp": {"tenant_map": {"private": null}}}}}));
    tools().exits(0).says("bank_balance");
}
