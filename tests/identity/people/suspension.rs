//! Cutting off one person, or one caller.

use super::*;

fn await_status(gateway: &Gateway, token: &str, expected: u16) {
    eventually(&format!("the status {expected}"), || status(gateway, token) == expected);
}

#[test]
fn one_person_is_cut_off_on_every_replica_under_any_name_or_client() {
    let company = Company::new(&["balance"]);
    let (site, replicas) = (&company.site, [company.site.serve(), company.site.serve()]);
    company.person(&replicas[0], "carl", &["staff"]).call("bank_balance", json!({})).ran();
    let people = || site.run(&["report", "--format", "json"]).json()["groups"][0]["people"].clone();
    eventually("his call to be saved", || people() == json!(["carl@example.com"]));

    let said = site.run(&["suspend", "--person", "Carl@Example.com", "--reason", "laptop lost"]).exits(0);
    assert_lacks(&said.text(), "warning");
    let changes =
        [json!({}), json!({"client_id": "other", "email": null}), json!({"email": "new@example.com"})];
    let tokens = changes.map(|claims| company.token("carl", claims));
    for replica in &replicas {
        tokens.iter().for_each(|token| await_status(replica, token, 401));
        assert_eq!(status(replica, &company.token("ana", json!({}))), 200);
    }
    site.run(&["suspend"]).says("--person Carl@Example.com").says("laptop lost");
    replicas[0].reload();
    assert_eq!(status(&site.serve(), &tokens[0]), 401);

    site.run(&["resume", "--person", "id-carl"]).exits(1).says("pinwall resume --person Carl@Example.com");
    site.run(&["resume", "--person", "carl@example.com"]).exits(0);
    site.run(&["resume", "--person", "carl@example.com"]).exits(1).says("is not suspended");
    let resumed = wait_for("its record", || site.audit().into_iter().find(|it| it["outcome"] == "resumed"));
    assert_eq!(resumed["person"], "Carl@Example.com");
    replicas.iter().for_each(|replica| await_status(replica, &tokens[1], 200));

    site.run(&["suspend", "--person", "karl@example.com"]).exits(0).says("did you mean `carl@example.com`");
    await_status(&replicas[1], &company.token("eve", json!({"upn": "KARL@example.com"})), 401);
    site.run(&["suspend", "--person", "id-ana"]).exits(0);
    await_status(&replicas[1], &company.token("ana", json!({})), 401);
    assert_eq!(status(&replicas[1], &company.token("ANA", json!({}))), 200);
    let reasons = audited(site, &replicas[1], "unauthenticated", &["reason"]);
    assert!(reasons.contains(&"`editor` for `carl@example.com` is suspended".to_owned()), "{reasons:?}");
}

#[test]
fn streams_and_sessions_end_and_grants_are_withdrawn() {
    let company = Company::new(&["balance", "close"]);
    let (site, gateway) = (&company.site, company.site.serve());
    let token = company.token("carl", json!({"groups": ["staff"]}));
    let (carl, ana) = (holder(&gateway, &token), company.person(&gateway, "ana", &["staff"]));
    let in_session = Client::new(gateway.address, Some(&token), LEGACY).opened();
    let granted = [&carl, &ana].map(ask_to_close);
    granted.iter().for_each(|id| drop(site.run(&["approvals", "grant", id, "--by", "dana"]).exits(0)));
    let latch = company.bank.hold("balance");
    let wait = latch.passage();
    company.bank.on("balance", move |call| {
        call.progress(1, "begun");
        wait(call);
    });
    let running = carl.prepare_call("bank_balance", json!({})).meta("progressToken", 1).start().feed();
    running.await_message("notifications/progress");
    let (streams, bystander) = ([carl.listen(&[]), in_session.listen(&[]), running], ana.listen(&[]));

    site.run(&["suspend", "--person", "carl@example.com"]).exits(0).says("withdrawn: 1");
    eventually("the streams to end", || streams.iter().all(Feed::has_ended));
    assert!(!bystander.has_ended());
    site.run(&["resume", "--person", "carl@example.com"]).exits(0);
    await_status(&gateway, &token, 200);
    assert_eq!(in_session.request("ping", json!({})).status, 404);
    assert_ne!(ask_to_close(&carl), granted[0]);
    ana.call("bank_close", json!({})).ran();
    assert_eq!(company.bank.count("close"), 1);
}

#[test]
fn a_call_that_waits_for_its_upstream_is_not_sent() {
    let company = Company::new(&["balance", "transfer"]);
    company.site.tune("bank", json!({"max_concurrency": 1}));
    let (gateway, latch) = (company.site.serve(), company.bank.hold("balance"));
    let first = gateway.client("bob").prepare_call("bank_balance", json!({})).start();
    company.bank.await_count("balance", 1);
    let queued = gateway.client("alice").prepare_call("bank_transfer", json!({})).start();
    eventually("its reservation", || company.site.run(&["calls", "list"]).stdout.contains("running"));
    company.site.run(&["suspend", "--person", "ALICE"]).exits(0);
    await_status(&gateway, &api_key("alice"), 401);
    latch.open();
    first.finish().ran();
    assert!(queued.finish().rpc_error().is_some());
    assert_eq!(company.bank.count("transfer"), 0);
}

#[test]
fn a_caller_is_cut_off_over_http_and_stdio_and_on_the_command_line() {
    let site = Site::new();
    let bank = site.bank(Transport::Http, MODERN, &["balance"]);
    let (gateway, piped) = (site.serve(), site.serve_stdio("alice", LEGACY));
    site.run(&["suspend", "--caller", "alica"]).exits(1).says("did you mean `alice`");
    site.run(&["suspend", "--caller", "alice"]).exits(0);
    await_status(&gateway, &api_key("alice"), 401);
    eventually("the refusal", || piped.request("ping", json!({})).rpc_error().is_some());
    assert!(piped.call("bank_balance", json!({})).rpc_error().is_some());
    site.run(&["call", "--caller", "alice", "bank_balance", "{}"]).exits(1).says("suspended");
    site.run(&["explain", "--caller", "alice", "bank/balance"]).says("pinwall resume --caller alice");
    assert_eq!((bank.count("balance"), status(&gateway, &api_key("bob"))), (0, 200));
    site.run(&["resume", "--caller", "alice"]).exits(0);
    eventually("the resumption", || piped.call("bank_balance", json!({})).rpc_error().is_none());
}

#[test]
fn a_second_name_withdraws_grants_and_holds_the_subject() {
    let company = Company::new(&["balance", "close"]);
    let (site, gateway) = (&company.site, company.site.serve());
    let token =
        |name, second| company.token(name, json!({"groups": ["staff"], "preferred_username": second}));
    let carl = holder(&gateway, &token("carl", "cjones"));
    let granted = ask_to_close(&carl);
    site.run(&["approvals", "grant", &granted, "--by", "dana"]).exits(0);
    holder(&gateway, &token("ben", "bsmith")).call("bank_balance", json!({})).ran();
    eventually("ben's call to be saved", || {
        site.run(&["report", "--format", "json"]).stdout.contains("ben@")
    });

    // Carl is known only from his approval, and ben only from his call.
    for (name, second) in [("carl", "CJones"), ("ben", "bsmith")] {
        let said = site.run(&["suspend", "--person", second]).exits(0).text();
        assert_lacks(&said, "warning");
        assert_eq!(said.contains("withdrawn: 1"), name == "carl", "{said}");
        await_status(&gateway, &company.token(name, json!({"email": null})), 401);
    }
    site.run(&["resume", "--person", "carl@example.com"]).exits(1).says("pinwall resume --person CJones");
    site.run(&["resume", "--person", "cjones"]).exits(0);
    await_status(&gateway, &token("carl", "cjones"), 200);
    assert_ne!(ask_to_close(&carl), granted);
    assert_eq!(company.bank.count("close"), 0);
}

#[test]
fn whoever_is_refused_by_name_is_held_by_subject_on_every_replica() {
    let company = Company::new(&["balance"]);
    let (site, replicas) = (&company.site, [company.site.serve(), company.site.serve()]);
    site.run(&["suspend", "--person", "shared@example.com"]).exits(0).says("warning");
    for (name, replica) in ["eve", "fay"].into_iter().zip(&replicas) {
        await_status(replica, &company.token(name, json!({"email": "shared@example.com"})), 401);
    }
    for name in ["eve", "fay"] {
        replicas.iter().for_each(|replica| await_status(replica, &company.token(name, json!({})), 401));
    }
    assert_eq!(status(&replicas[0], &company.token("ana", json!({}))), 200);
    site.run(&["resume", "--person", "shared@example.com"]).exits(0);
    await_status(&replicas[0], &company.token("eve", json!({})), 200);
}

#[test]
fn a_call_that_is_saved_after_the_suspension_gives_it_the_subject() {
    let company = Company::new(&["balance"]);
    let (site, gateway) = (&company.site, company.site.serve());
    let latch = company.bank.hold("balance");
    let running = company.person(&gateway, "eve", &["staff"]).prepare_call("bank_balance", json!({})).start();
    company.bank.await_count("balance", 1);
    site.run(&["suspend", "--person", "eve@example.com"]).exits(0).says("warning");
    latch.open();
    await_status(&gateway, &company.token("eve", json!({"email": "new@example.com"})), 401);
    drop(running);
}
