//! Who asked, and from where, in records and approvals.

use super::*;

#[test]
fn records_and_approvals_name_the_person_who_cannot_approve_under_that_name() {
    let company = Company::new(&["balance", "close"]);
    let (site, gateway) = (&company.site, company.site.serve());
    let ana =
        holder(&gateway, &company.token("Änna", json!({"groups": ["staff", "Unknown"], "upn": "aberg"})));
    company.person(&gateway, "ben", &["staff"]).call("bank_balance", json!({})).ran();
    let id = ask_to_close(&ana);
    site.run(&["approvals", "list"]).says("editor for Änna@example.com");
    let approval = site.run(&["approvals", "show", &id, "--format", "json"]).json();
    assert_eq!(json!([approval["person"], approval["groups"]]), json!(["Änna@example.com", ["staff"]]));
    for own in ["äNNA@example.com", "id-Änna", "ABerg"] {
        site.run(&["approvals", "grant", &id, "--by", own]).exits(1).says("their own call");
    }
    site.run(&["approvals", "grant", &id, "--by", "dana"]).exits(0);
    ana.call("bank_close", json!({})).ran();
    assert_eq!(company.bank.count("close"), 1);
    gateway.stop();

    for wanted in ["id-Änna", "äNNA@EXAMPLE.com"] {
        let found = site.run(&["audit", "show", "--subject", wanted, "--format", "json"]).json();
        let mut events = Vec::new();
        for record in found.as_array().unwrap() {
            assert_eq!(json!([record["person"], record["groups"]]), json!(["Änna@example.com", ["staff"]]));
            events.push(record["event"].as_str().unwrap());
        }
        events.sort_unstable();
        assert_eq!(events, ["call", "decision", "refusal", "send"]);
    }
    site.run(&["audit", "show", "--format", "csv"]).says("\"ben@example.com\"").says("\"staff\"");
}

#[test]
fn a_forwarding_header_counts_only_as_far_as_named_proxies_wrote_it() {
    let company = Company::new(&["balance"]);
    let sources = |forwarded: &[&str]| {
        let gateway = company.site.serve();
        for header in forwarded {
            let call = gateway.client("alice").prepare_call("bank_balance", json!({}));
            call.header("X-Forwarded-For", header).send().ran();
        }
        let sources = audited(&company.site, &gateway, "call", &["source"]);
        std::fs::remove_dir_all(company.site.root().join(".pinwall/audit")).unwrap();
        sources
    };
    assert_eq!(sources(&["192.0.2.1"]), ["127.0.0.1"]);
    company.site.configure(json!({"trusted_proxies": ["127.0.0.1", "10.0.0.0/8"]}));
    let forwarded = ["10.9.9.9, 192.0.2.1, 10.0.0.7", "[2001:db8::1]:443", "192.0.2.1, unknown, 10.0.0.7"];
    assert_eq!(sources(&forwarded), ["192.0.2.1", "2001:db8::1", "10.0.0.7"]);
}
