//! From claims to views: tenants, and callers' entries.

use super::*;

#[test]
fn a_tenant_is_mapped_bounded_or_supplied() {
    let (site, _, corp) = bank(&["balance"]);
    Issuer::unbind(&site, "corp");
    let claim = json!({"tenant": "https://example.com/app.units"});
    corp.trust(
        &site,
        "corp",
        json!({"claims": claim, "tenant_map": {"7": "retail", "shops": "retail", "vip": "private", "retail": null}}),
    );
    let partner = Issuer::in_file(&site, "partner");
    partner.trust(&site, "partner", json!({"tenant": "private"}));
    Issuer::unbind(&site, "partner");
    site.policy(json!({"callers": {"desk": {"issuer": "corp", "tenant": "private"}}}));
    let of = |caller: &str, units: Value| {
        corp.token(json!({"client_id": caller, "https://example.com/app": {"units": units}}))
    };
    let cases = [
        (of("editor", json!(7)), Some("retail")),
        (of("editor", json!(["everyone", "shops", 7])), Some("retail")),
        (of("editor", json!("retail")), None),
        (of("editor", json!(["shops", "vip"])), None),
        (of("editor", json!(null)), None),
        (of("desk", json!(["shops", "vip"])), Some("private")),
        (of("desk", json!(null)), Some("private")),
        (of("desk", json!("shops")), None),
        (of("desk", json!("unmapped")), None),
        (partner.token(json!({"tenant": null})), Some("private")),
        (partner.token(json!({"tenant": "retail"})), None),
        (partner.token(json!({"tenant": true})), None),
    ];
    let gateway = site.serve();
    for (index, (token, tenant)) in cases.iter().enumerate() {
        let reply = holder(&gateway, token).call("bank_balance", json!({}));
        assert_eq!(reply.status, if tenant.is_some() { 200 } else { 401 }, "case {index}");
    }
    let expected: Vec<_> = cases.iter().filter_map(|(_, tenant)| *tenant).collect();
    assert_eq!(audited(&site, &gateway, "call", &["tenant"]), expected);
}

#[test]
fn an_entry_applies_to_its_own_issuers_tokens_as_soon_as_it_is_written() {
    let (site, _, corp) = bank(&["balance", "ledger", "transfer"]);
    let partner = Issuer::in_file(&site, "partner");
    site.access("bank/ledger", json!({"classification": "confidential"}));
    let gateway = site.serve();
    let (ours, theirs) = (corp.token(json!({})), partner.token(json!({})));
    assert_eq!(tools(&gateway, &ours), ["bank_balance", "bank_transfer"]);

    let entry = json!({"issuer": "corp", "scopes": [READ_SCOPE], "clearance": "confidential"});
    site.policy(json!({"callers": {"editor": entry}}));
    eventually("the entry", || tools(&gateway, &ours) == ["bank_balance", "bank_ledger"]);
    assert_eq!(tools(&gateway, &theirs), ["bank_balance", "bank_transfer"]);
    assert!(tools(&gateway, &corp.token(json!({"scope": "profile"}))).is_empty());

    partner.trust(&site, "partner", json!({"require_entry": true}));
    eventually("the unlisted caller's refusal", || status(&gateway, &theirs) == 401);
    corp.trust(&site, "corp", json!({"audience": "elsewhere"}));
    eventually("the old audience's refusal", || status(&gateway, &ours) == 401);
}

#[test]
fn an_entry_in_another_spelling_is_not_escaped() {
    let (site, _, corp) = bank(&["balance"]);
    site.policy(json!({"callers": {"Edi-tor": {"issuer": "corp", "scopes": []}}}));
    let gateway = site.serve();
    assert_eq!(status(&gateway, &corp.token(json!({}))), 401);
    gateway.await_log("almost like the entry `Edi-tor`");
}

#[test]
fn a_bound_subject_comes_from_one_issuer_in_each_tenant() {
    let (site, _, _) = bank(&["balance"]);
    site.publish(&["bank/balance", "--bind", "account=subject"]).exits(0);
    let partner = Issuer::in_file(&site, "partner");
    site.run(&["check"]).exits(1).says("error[shared-subject]");
    site.run(&["serve"]).exits(2).says("binds the subject");
    partner.trust(&site, "partner", json!({"tenant": "wholesale"}));
    Issuer::unbind(&site, "partner");
    site.run(&["check"]).exits(0);
}

#[test]
fn an_entry_takes_no_issuer_into_anothers_tenant() {
    let (site, _, _) = bank(&["balance"]);
    let partner = Issuer::in_file(&site, "partner");
    let table = json!({"tenant": null, "tenant_map": {"w": "wholesale"}});
    site.configure(json!({"auth": {"jwt": {"partner": table}}}));
    site.policy(json!({"callers": {"portal": {"issuer": "partner", "tenant": "harbour"}}}));
    site.run(&["check"]).exits(1).says("is not bound to its tenant");
    let gateway = site.serve();
    assert_eq!(status(&gateway, &partner.token(json!({"client_id": "portal", "tenant": null}))), 401);
    assert_eq!(status(&gateway, &partner.token(json!({"tenant": "w"}))), 200);
}
