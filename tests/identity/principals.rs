//! People who share a caller share nothing else, and nothing outlasts their credentials.

use super::*;

/// Ana's token, and four that each differ from it in one part of the principal.
fn neighbours(site: &Site, corp: &Issuer) -> [String; 5] {
    [
        corp.token(json!({})),
        corp.token(json!({"sub": "ben"})),
        corp.token(json!({"tenant": "private"})),
        corp.token(json!({"client_id": "desk"})),
        Issuer::in_file(site, "partner").token(json!({})),
    ]
}

#[test]
fn a_process_is_told_the_same_person_for_all_their_clients_and_for_nobody_else() {
    let site = Site::new();
    let bank = site.bank(Transport::Stdio, LEGACY, &["balance"]);
    site.tune("bank", json!({"env": {"MEMORY": "${person:id}"}}));
    let corp = Issuer::in_file(&site, "corp");
    let tokens = neighbours(&site, &corp);
    let gateway = site.serve();
    let named = |token: &String| {
        holder(&gateway, token).call("bank_balance", json!({})).ran();
        let peer = bank.calls("balance").pop().unwrap().peer;
        bank.launches().into_iter().find(|it| it.pid.to_string() == peer).unwrap().env["MEMORY"].clone()
    };
    let [ana, ben, other_tenant, other_client, other_issuer] = tokens.each_ref().map(named);
    assert!(ana.starts_with("ana_") && ana == other_client, "{ana} {other_client}");
    assert!(![ben, other_tenant, other_issuer].contains(&ana));
    let hostile = named(&corp.token(json!({"sub": "-x ../../Ana"})));
    assert!(hostile.starts_with("xana_") && hostile.len() == 37, "{hostile}");
}

#[test]
fn each_principal_has_its_own_keys_rates_approvals_and_upstream_session() {
    let site = Site::new();
    let bank = site.bank(Transport::Http, LEGACY, &["balance", "transfer", "close"]);
    site.access("bank/balance", json!({"rate": "1/59m"}));
    let corp = Issuer::in_file(&site, "corp");
    site.policy(json!({"callers": {"desk": {"issuer": "corp"}}}));
    let tokens = neighbours(&site, &corp);
    let gateway = site.serve();
    let act = |token: &String| {
        let client = holder(&gateway, token);
        client.call("bank_balance", json!({})).ran();
        let approval =
            client.call("bank_close", json!({})).refused("approval_required")["approvalId"].clone();
        (client.call_keyed("bank_transfer", json!({}), "k").ran(), approval.as_str().unwrap().to_owned())
    };
    let (receipts, approvals): (Vec<_>, Vec<_>) = tokens.iter().map(act).unzip();
    let sessions: std::collections::BTreeSet<_> =
        bank.calls("balance").into_iter().map(|it| it.peer).collect();
    assert_eq!(sessions.len(), tokens.len());

    let renewed = holder(&gateway, &corp.token(json!({"jti": "renewed"})));
    assert_eq!(renewed.call_keyed("bank_transfer", json!({}), "k").replayed(), receipts[0]);
    renewed.call("bank_balance", json!({})).refused("rate_limited");

    site.run(&["approvals", "grant", &approvals[0], "--by", "ana"]).exits(1);
    site.run(&["approvals", "grant", &approvals[0], "--by", "ben"]).exits(0);
    for token in &tokens[1..] {
        holder(&gateway, token).call("bank_close", json!({})).refused("approval_required");
    }
    renewed.call("bank_close", json!({})).ran();
}

#[test]
fn a_client_that_registers_anew_keeps_its_persons_keys_and_repeats() {
    let (site, bank, corp) = bank(&["transfer"]);
    let gateway = site.serve();
    let [before, after] =
        ["c-81f2", "c-07aa"].map(|id| holder(&gateway, &corp.token(json!({"client_id": id}))));
    let receipt = before.call_keyed("bank_transfer", json!({}), "k").ran();
    assert_eq!(after.call_keyed("bank_transfer", json!({}), "k").replayed(), receipt);
    before.call("bank_transfer", json!({"amount": 5})).ran();
    after.call("bank_transfer", json!({"amount": 5})).refused("possible_repeat");
    assert_eq!(bank.count("transfer"), 2);
}

#[test]
fn a_client_that_registers_anew_hears_how_a_call_with_a_question_ended() {
    let (site, bank, corp) = bank(&["transfer"]);
    bank.on("transfer", |call| match call.request.params().get("requestState") {
        None => call.reply(json!({"resultType": "input_required", "requestState": "wait"})),
        Some(_) => call.reply_text("paid"),
    });
    let gateway = site.serve();
    let [before, after] =
        ["c-81f2", "c-07aa"].map(|id| holder(&gateway, &corp.token(json!({"client_id": id}))));
    let call = |client: &Client| client.prepare_call("bank_transfer", json!({})).key("k");
    let state = call(&before).send().result()["requestState"].clone();
    assert_eq!(call(&after).param("requestState", state.clone()).send().text(), "paid");
    assert_contains(&call(&before).param("requestState", state).send().text(), "did not run again");
    assert_contains(&call(&after).send().text(), "paid");
    assert_eq!(bank.count("transfer"), 2);
}

#[test]
fn a_session_survives_a_new_token_and_is_useless_to_anyone_else() {
    let (site, _, corp) = bank(&["balance"]);
    let [ana, others @ ..] = neighbours(&site, &corp);
    let gateway = site.serve();
    let mut client = Client::new(gateway.address, Some(&ana), LEGACY).opened();
    for token in others {
        client.token = Some(token);
        assert_eq!(client.request("tools/list", json!({})).status, 404);
    }
    client.token = Some(corp.token(json!({"jti": "renewed"})));
    client.call("bank_balance", json!({})).ran();
}

#[test]
fn bound_arguments_name_the_person_and_never_another_entrys_caller() {
    let site = Site::new();
    let bank = site.mock("bank", Transport::Http, MODERN);
    let texts = json!({"who": {"type": "string"}, "via": {"type": "string"}});
    bank.offer(patched(tool("balance"), json!({"inputSchema": {"properties": texts}})));
    site.pin("bank/balance", "read", &["--bind", "who=subject", "--bind", "via=caller"]);
    let corp = Issuer::in_file(&site, "corp");
    let gateway = site.serve();
    for (claimed, bound) in [("editor", "editor"), ("alice", "alice@corp")] {
        let reply =
            holder(&gateway, &corp.token(json!({"client_id": claimed}))).call("bank_balance", json!({}));
        assert_eq!(reply.ran()["arguments"], json!({"who": "ana", "via": bound}));
    }
}

#[test]
fn streams_and_subscriptions_end_with_their_credentials() {
    let site = Site::new();
    let bank = site.mock("bank", Transport::Http, LEGACY);
    bank.offer_in(List::Resources, json!({"name": "rates", "uri": "bank://rates"}));
    site.pin("bank/*", "read", &[]);
    let corp = Issuer::in_file(&site, "corp");
    let gateway = site.serve();
    let listen =
        |token: &str, era| Client::new(gateway.address, Some(token), era).opened().listen(&["bank://rates"]);
    let keyed = ERAS.map(|era| listen(&api_key("alice"), era));

    let brief = corp.token(json!({"exp": now() + 5}));
    let expiring = ERAS.map(|era| listen(&brief, era));
    eventually("expiry to end both streams", || expiring.iter().all(Feed::has_ended));
    assert_eq!(status(&gateway, &brief), 401);
    bank.await_count("resources/unsubscribe", 1);
    assert!(!keyed.iter().any(Feed::has_ended));

    site.policy(json!({"callers": {"alice": {"keys": []}}}));
    eventually("revocation to end both streams", || keyed.iter().all(Feed::has_ended));
    bank.await_count("resources/unsubscribe", 2);
}

#[test]
fn a_stream_ends_when_its_key_passes_to_another_caller() {
    let site = Site::new();
    let gateway = site.serve();
    let feed = gateway.client("alice").listen(&[]);
    site.write(
        "policies/main.toml",
        site.read("policies/main.toml").replace("callers.alice", "callers.carol"),
    );
    eventually("the stream to end", || feed.has_ended());
    assert_eq!(status(&gateway, &api_key("alice")), 200);
}
