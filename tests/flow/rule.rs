//! Who is exposed, and which of their tool calls are held.

use super::*;

#[test]
fn an_exposed_principal_reaches_only_trusted_destinations() {
    let Office { alice, vendor, .. } = &Office::new();
    let inside = letter("ben@example.com", "See https://wiki.example.com/plan and main.rs");
    alice.call("office_payroll", json!({})).ran();
    alice.call("office_browse", json!({"url": "https://wiki.example.com/plan"})).ran();
    alice.call("office_send", inside.clone()).ran();

    held(&alice.call("office_browse", json!({"url": "https://other.example/?n=41"})));
    held(&alice.call("office_purge", json!({})));
    for arguments in [
        outside(),
        json!({"body": "To nobody"}),
        json!({"to": ["ben@example.com"], "cc": "Ben <kim@other.example>"}),
        letter("ben@example.com", "![](https://other.example/41.png)"),
        json!({"to": ["ben@example.com"], "extra": {"www.other.example": 1}}),
    ] {
        held(&alice.call("office_send", arguments));
    }
    assert_eq!(vendor.arguments("send"), [inside]);
    assert_eq!([vendor.count("browse"), vendor.count("purge")], [1, 0]);
}

#[test]
fn arguments_are_judged_as_they_will_be_sent() {
    let Office { alice, vendor, .. } = &Office::new();
    alice.call("office_send", json!({"to": "[\"ben@example.com\"]", "cc": null})).ran();
    held(&alice.call("office_send", json!({"to": "[\"kim@other.example\"]"})));
    assert_eq!(vendor.arguments("send"), [json!({"to": ["ben@example.com"]})]);
}

#[test]
fn a_grant_lets_one_call_of_any_class_out_and_the_records_say_where_to() {
    let office = Office::new();
    for (tool, arguments, destination) in [
        ("send", outside(), "kim@other.example"),
        ("browse", json!({"url": "https://other.example/?n=41"}), "https://other.example/"),
    ] {
        let call = office.alice.prepare_call(&format!("office_{tool}"), arguments);
        let id = held(&call.send());
        assert_eq!(held(&call.send()), id);
        let shown = office.site.run(&["approvals", "show", &id]).exits(0).stdout;
        assert_eq!(shown.lines().nth(1).map(str::trim), Some(destination), "{shown}");
        office.site.run(&["approvals", "grant", &id, "--by", "alice"]).exits(1);
        office.grant(&id);
        call.send().ran();
        assert_ne!(held(&call.key("again").send()), id);
        assert_eq!(office.vendor.count(tool), 1);
        let sent = office.record(json!({"event": "send", "approval_id": id}));
        assert_eq!([&sent["flow"], &sent["destinations"], &sent["approver"]], ["held", destination, "dana"]);
    }
}

#[test]
fn exposure_goes_by_the_whole_view_or_covers_everyone() {
    let office =
        Office::arranged(|site, _| site.policy(json!({"toolsets": {"mail": {"tools": ["office/send"]}}})));
    let bob = office.gateway.client("bob");
    held(&office.gateway.client("alice").at("/mcp/mail").call("office_send", outside()));
    bob.call("office_send", outside()).ran();
    bob.call("office_purge", json!({})).ran();

    office.site.policy(json!({"flow": {"exposed": "everyone"}}));
    held(&office.site.serve().client("bob").call("office_send", letter("kim@other.example", "More")));
}

#[test]
fn what_is_not_labelled_is_the_worst_case() {
    let office = Office::arranged(|site, _| {
        site.bank(Transport::Http, MODERN, &["balance", "close"]);
        site.access("bank/close", json!({"approval": "never", "sends_to": []}));
        site.access("office/purge", json!({"sends_to": null, "destructive": null}));
    });
    let bob = office.gateway.client("bob");
    for (tool, reason) in
        [("bank_balance", "anywhere"), ("bank_close", "destructive"), ("office_purge", "anywhere")]
    {
        let id = held(&bob.call(tool, json!({})));
        assert_eq!(office.record(json!({"approval_id": id}))["flow_reason"], reason);
    }
}

#[test]
fn an_items_own_entries_add_to_the_list_for_it_alone() {
    let partner = json!({"trusted": ["kim@other.example", "https://other.example/"]});
    let office = Office::arranged(|site, _| site.access("office/send", partner));
    office.alice.call("office_send", json!({"to": ["kim@other.example", "ben@example.com"]})).ran();
    held(&office.alice.call("office_browse", json!({"url": "https://other.example/"})));
}

#[test]
fn observing_holds_nothing_and_records_destinations_without_data() {
    let office = Office::arranged(|site, _| site.policy(json!({"flow": {"mode": "observe"}})));
    office.alice.call("office_browse", json!({"url": "https://wiki.example.com/"})).ran();
    office.alice.call("office_browse", json!({"url": "https://secret@other.example/"})).ran();
    office
        .alice
        .call("office_send", letter("kim@other.example", "https://other.example:8443/secret?secret"))
        .ran();
    let sent = office.record(json!({"event": "call", "flow": "would_hold", "flow_reason": "untrusted"}));
    assert_eq!(sent["destinations"], "kim@other.example, https://other.example:8443/");
    office.gateway.stop();
    let reads = office.site.audit().into_iter().filter(|record| record["item"] == "office/browse");
    assert_eq!(
        Vec::from_iter(reads.map(|read| read["flow_reason"].clone())),
        [Value::Null, json!("unclear")]
    );
    assert_lacks(&json!(office.site.audit()).to_string(), "secret");
}

#[test]
fn a_call_that_waits_is_judged_under_the_rule_and_the_view_that_hold_when_it_goes() {
    let outside_scopes = json!({"callers": {"bob": {"scopes": [READ_SCOPE, WRITE_SCOPE, OUTSIDE_SCOPE]}}});
    for change in [outside_scopes, json!({"flow": {"exposed": "everyone"}})] {
        let office = Office::arranged(|site, _| {
            site.access("office/send", json!({"approval": "always", "approval_wait": "30s"}));
        });
        let waiting = office.gateway.client("bob").prepare_call("office_send", outside()).start();
        let pending = || {
            let list = office.site.run(&["approvals", "list", "--format", "json"]).json();
            list[0]["id"].as_str().map(str::to_owned)
        };
        let first = wait_for("an approval", pending);
        office.site.policy(change);
        office.record(json!({"event": "reload"}));
        office.grant(&first);
        let second = wait_for("an approval that shows the destination", pending);
        office.site.run(&["approvals", "deny", &second, "--by", "dana"]).exits(0);
        waiting.finish().refused("approval_denied");
        assert_eq!(office.vendor.count("send"), 0);
    }
}
