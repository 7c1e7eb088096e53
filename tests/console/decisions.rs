//! Who may grant, deny, resolve and suspend.

use super::*;

fn approver() -> Value {
    json!({"roles": [READER, GLOBAL, APPROVER]})
}

#[test]
fn a_grant_lets_the_call_through_once_and_is_signed_by_the_person() {
    let scene = Scene::new();
    let (dana, approval) = (scene.person("dana", approver()), scene.ask("alice", "savings"));
    assert_contains(&dana.read("/"), "1 Waiting for approval");
    assert_contains(&dana.get("/approvals").body, &approval);
    assert_contains(&dana.read(&approval), "{ \"account\": \"savings\" }");
    for path in ["/approvals", &approval] {
        assert_contains(&dana.read(path), approval.trim_start_matches("/approvals/"));
    }

    assert_eq!(dana.decide(&approval, "granted").headers["location"], approval);
    scene.close("alice", "savings").send().ran();
    assert_eq!(dana.decide(&approval, "denied").status, 409);
    assert_contains(&dana.read(&approval), "The grant has been used");
    let record = scene.record("granted");
    assert_eq!(
        json!([record["approver"], record["reason"], record["caller"]]),
        json!(["dana", "ticket 7", "alice"])
    );

    let again = scene.close("alice", "savings").key("again");
    let again =
        format!("/approvals/{}", again.send().refused("approval_required")["approvalId"].as_str().unwrap());
    assert_contains(&dana.read(&again), "already made the identical call");
    dana.decide(&again, "denied");
    scene.close("alice", "savings").key("again").send().refused("approval_denied");
    assert_eq!(scene.bank.count("close"), 1);
}

#[test]
fn reading_is_not_deciding() {
    let scene = Scene::arranged(|site, _| site.access("bank/transfer", json!({"approvers": []})));
    let (approval, call) = (scene.ask("alice", "savings"), scene.lose_transfer("alice"));
    for reader in [scene.person("rita", json!({"roles": [READER, GLOBAL]})), scene.operator(&["--read-only"])]
    {
        assert_lacks(&reader.read(&approval), "Grant once");
        for (path, choice) in [
            (&*approval, "granted"),
            (&approval, "denied"),
            (&call, "done"),
            ("/suspensions?item=bank/close", "suspend"),
        ] {
            assert_eq!(reader.decide(path, choice).status, 403, "{path}");
        }
    }
    let record = scene.record("not_allowed");
    assert_eq!(json!([record["approver"], record["item"]]), json!(["rita", "bank/close"]));
    scene.close("alice", "savings").send().refused("approval_required");

    // With no `approvers`, only operators decide.
    let dana = scene.person("dana", approver());
    assert_eq!(dana.decide(&call, "done").status, 403);
    assert_eq!(dana.decide("/suspensions?item=bank/*", "suspend").status, 403);
    assert_eq!(scene.operator(&[]).decide(&call, "done").status, 303);
}

#[test]
fn nobody_decides_their_own_request_under_any_of_their_names() {
    let scene = Scene::new();
    let scopes = format!("{READ_SCOPE} {WRITE_SCOPE}");
    let token = Browser::of("dana@example.com").obtain_token(
        &scene.provider.issuer(),
        &scopes,
        "https://mcp.example.com/mcp",
    );
    let call = Client::new(scene.gateway.address, Some(&token), MODERN).prepare_call("bank_close", json!({}));
    let approval =
        format!("/approvals/{}", call.send().refused("approval_required")["approvalId"].as_str().unwrap());

    let aliased = patched(approver(), json!({"email": "Dana@example.com"}));
    for dana in [scene.person("dana@example.com", approver()), scene.person("opaque-id", aliased)] {
        assert_contains(&dana.read(&approval), "your own request");
        assert_eq!(dana.decide(&approval, "granted").status, 403);
    }
    assert_eq!(
        scene.operator(&["--by", "alice"]).decide(&scene.lose_transfer("alice"), "not-done").status,
        403
    );
    call.send().refused("approval_required");
}

#[test]
fn a_decision_needs_the_consoles_origin_the_sessions_key_and_a_reason() {
    let scene = Scene::new();
    let (olga, other, approval) = (scene.operator(&[]), scene.operator(&[]), scene.ask("alice", "savings"));
    let form = |key| [("key", key), ("choice", "granted"), ("reason", "fine")];
    for origin in [None, Some("null"), Some("https://other.example"), Some("http://127.0.0.1:1")] {
        assert_eq!(olga.post(&approval, origin, &form(&*olga.key)).status, 403, "{origin:?}");
    }
    for key in ["", &other.key] {
        assert_eq!(olga.post(&approval, Some(&scene.url), &form(key)).status, 403);
    }
    // So whoever has only the cookie cannot learn it.
    assert_lacks(&olga.get(&approval).body, &olga.key);
    olga.get(&format!("{approval}?choice=granted&reason=fine&key={}", olga.key));

    let (long, huge) = ("x".repeat(501), "x".repeat(17_000));
    for (choice, reason, status) in
        [("granted", " ", 400), ("granted", &long, 400), ("maybe", "fine", 400), ("granted", &huge, 413)]
    {
        let fields = [("key", &*olga.key), ("choice", choice), ("reason", reason)];
        assert_eq!(olga.post(&approval, Some(&scene.url), &fields).status, status);
    }
    scene.close("alice", "savings").send().refused("approval_required");
}

#[test]
fn an_unknown_call_is_resolved() {
    let scene = Scene::new();
    let (dana, call) = (scene.person("dana", approver()), scene.lose_transfer("alice"));
    dana.await_words("/", "1 Outcome unknown");
    assert_contains(&dana.read(&call), "Idempotency key rent");
    assert_contains(&dana.read(&call), "landlord");
    assert_eq!(dana.decide(&call, "not-done").status, 303);
    assert_eq!(dana.decide(&call, "done").status, 409);
    assert_lacks(&dana.read(&call), "landlord");
    let (alice, rent) = (scene.gateway.client("alice"), json!({"account": "landlord"}));
    eventually("the repeat to run", || alice.call_keyed("bank_transfer", rent.clone(), "rent").succeeded());
    assert_eq!((scene.bank.count("transfer"), &scene.record("not-done")["approver"]), (2, &json!("dana")));
}

#[test]
fn an_item_or_an_upstream_is_suspended_and_resumed() {
    let scene = Scene::new();
    let (dana, alice) = (scene.person("dana", approver()), scene.gateway.client("alice"));
    for path in ["/suspensions?item=bank/balance", "/suspensions?item=bank/*"] {
        assert_eq!(dana.decide(path, "suspend").status, 303);
        alice.await_refusal("bank_balance", Some("withheld"));
        assert_contains(
            &dana.read("/catalog/item?id=bank/balance"),
            if path.ends_with('*') { "upstream is suspended" } else { "Suspended by dana" },
        );
        dana.decide(path, "resume");
        alice.await_refusal("bank_balance", None);
    }
    assert_eq!(dana.decide("/suspensions?item=bank/balanse", "suspend").status, 404);
    assert_eq!(scene.record("resumed")["approver"], "dana");
}

#[test]
fn a_person_sees_and_decides_only_within_their_tenants() {
    let scene = Scene::arranged(|site, bank| {
        site.pin_tools(bank, &["vault"]);
        site.access("bank/vault", json!({"tenants": ["private"]}));
        site.caller("wealth-bot", json!({"tenant": "private"}));
    });
    let (own, foreign) = (scene.ask("alice", "savings"), scene.ask("wealth-bot", "trust"));
    let call = scene.lose_transfer("wealth-bot");
    scene.gateway.client("wealth-bot").await_refusal("bank_vault", None);
    scene.gateway.client("wealth-bot").await_refusal("bank_balance", None);
    scene.operator(&[]).await_words("/audit?item=bank/balance", "wealth-bot");

    let rita = scene.person("rita", json!({"roles": [READER, APPROVER], "tenant": "retail"}));
    let pages = ["/", "/approvals", "/catalog", "/catalog/matrix", "/catalog/item?id=bank/balance", "/audit"];
    for path in pages.into_iter().chain(["/catalog/view?caller=wealth-bot", "/audit/export?format=csv"]) {
        let page = rita.get(path);
        assert_eq!(page.status, 200);
        ["wealth-bot", "vault", "private"].iter().for_each(|hidden| assert_lacks(&page.body, hidden));
    }
    assert_contains(&rita.read("/"), "0 calls 1 refusals");
    let closed = [&*foreign, &call, "/catalog/item?id=bank/vault", "/drift", "/audit/chains"];
    assert_eq!(closed.map(|path| rita.get(path).status), [404, 404, 404, 403, 403]);
    assert_eq!(rita.decide(&foreign, "granted").status, 404);
    assert_eq!(rita.decide(&call, "done").status, 404);
    assert_eq!(rita.decide("/suspensions?item=bank/close", "suspend").status, 403);
    assert_eq!(rita.decide(&own, "granted").status, 303);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_query_of_the_console_runs_on_postgres() {
    let mut server = None;
    let scene = Scene::arranged(|site, _| {
        server = Some(crate::chaos::use_postgres(site));
        site.configure(json!({"audit": {"sinks": ["store"]}}));
    });
    let (approval, call) = (scene.ask("alice", "savings"), scene.lose_transfer("alice"));
    let rita = scene.person("rita", json!({"roles": [READER, APPROVER], "tenant": "retail"}));
    let olga = scene.operator(&[]);
    for visitor in [&rita, &olga] {
        visitor.await_words("/", "1 Waiting for approval 1 Outcome unknown");
        visitor.await_words("/audit", "approval_required");
        assert_contains(&visitor.read(&approval), "savings");
        assert_contains(&visitor.read("/catalog"), "bank/close");
    }
    assert_eq!([rita.decide(&approval, "granted").status, rita.decide(&call, "done").status], [303, 303]);
    scene.close("alice", "savings").send().ran();
    olga.post("/sign-out", Some(&scene.url), &[]);
    scene.site.run(&["console", "--sign-out", "rita"]).exits(0);
    assert_eq!([rita.get("/").status, olga.get("/").status], [303, 303]);
}

#[test]
fn markup_and_hidden_characters_in_arguments_and_reasons_stay_visible_text() {
    let scene = Scene::new();
    let (olga, approval) = (scene.operator(&[]), scene.ask("alice", "</pre><h1>safe\u{202e}"));
    let fields = [("key", &*olga.key), ("choice", "denied"), ("reason", "<i>no\u{200b}")];
    olga.post(&approval, Some(&scene.url), &fields);
    let page = olga.read(&approval);
    assert_contains(&page, "\"</pre><h1>safe\\u202e\"");
    assert_contains(&page, "<i>no\\u{200b}");
}

#[test]
fn a_decider_is_shown_by_name_as_well_as_by_subject() {
    let scene = Scene::new();
    let dana = scene.person("00u9", patched(approver(), json!({"email": "dana@example.com"})));
    let approval = scene.ask("alice", "savings");
    dana.decide(&approval, "granted");
    scene.close("alice", "savings").send().ran();
    for path in ["/approvals", &approval] {
        assert_contains(&dana.read(path), "dana@example.com (00u9)");
    }
    let search = ["audit", "show", "--approver", "Dana@example.com", "--event", "send", "--format", "json"];
    let sent = wait_for("the record", || scene.site.run(&search).json().get(0).cloned());
    for record in [sent, scene.record("granted")] {
        assert_eq!(json!([record["approver"], record["approver_name"]]), json!(["00u9", "dana@example.com"]));
    }
}
