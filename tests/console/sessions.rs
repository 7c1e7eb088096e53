//! Who gets in, and for how long.

use super::*;

#[test]
fn loopback_alone_reads_and_decides_nothing() {
    let scene = Scene::new();
    let approval = scene.ask("alice", "savings");
    let stranger = Visitor {
        browser: Browser::of("nobody"),
        url: scene.url.clone(),
        key: "guess".into(),
        shown_to: "guess".into(),
    };
    for path in
        ["/", "/catalog", "/drift", "/budgets", "/approvals", &approval, "/audit", "/audit/export?format=csv"]
    {
        let page = stranger.get(path);
        assert!(page.status == 303 && page.headers["location"].starts_with("/sign-in"), "{path}");
    }
    assert_eq!(stranger.decide(&approval, "granted").status, 403);
    scene.close("alice", "savings").send().refused("approval_required");

    let headers = stranger.get("/sign-in").headers;
    assert_contains(
        &headers["content-security-policy"],
        "default-src 'none'; script-src 'self'; style-src 'self';",
    );
    assert_contains(&headers["content-security-policy"], "frame-ancestors 'none'");
    assert_eq!(headers["cache-control"], "no-store");
}

#[test]
fn a_link_signs_in_one_browser_and_a_preview_does_not_spend_it() {
    let scene = Scene::new();
    let (link, mut browser) = (scene.link(&["--by", "olga"]), Browser::of("nobody"));
    assert_contains(&Browser::of("preview").get(&link).body, "Continue as olga");
    let welcome = follow(&mut browser, &link);
    let cookie = &welcome.headers["set-cookie"];
    assert!(cookie.contains("HttpOnly") && cookie.contains("SameSite=Lax"), "{cookie}");
    let olga = Visitor::welcomed(browser, &welcome);
    assert_contains(&olga.read("/"), "olga operator");
    assert_eq!(follow(&mut Browser::of("late"), &link).status, 403);
    assert_eq!(scene.record("signed_in")["approver"], "olga");

    let session = between(cookie, "=", ";");
    assert_eq!(
        follow(&mut Browser::of("late"), &format!("{}/sign-in?link={session}", scene.url)).status,
        403
    );
    let state: String = scene.site.files(".pinwall").into_values().chain([scene.gateway.log()]).collect();
    for secret in [link.split('=').nth(1).unwrap(), &session, &olga.key] {
        assert!(!state.contains(secret));
    }
}

#[test]
fn a_session_ends_by_signing_out_by_an_operator_and_with_time() {
    let scene = Scene::new();
    let [first, second, other] = ["olga", "olga", "omar"].map(|name| scene.operator(&["--by", name]));
    first.post("/sign-out", Some(&scene.url), &[]);
    assert_eq!([&first, &second].map(|it| it.get("/").status), [303, 200]);
    scene.site.run(&["console", "--sign-out", "olga"]).exits(0).says("1 session");
    assert_eq!([&second, &other].map(|it| it.get("/").status), [303, 200]);
    scene.site.run(&["console", "--sign-out", "olga"]).exits(1);
    scene.site.run(&["console", "--sign-out-all"]).exits(0);
    assert_eq!(other.get("/").status, 303);

    scene.site.configure(json!({"admin": {"session_ttl": "1s"}}));
    scene.gateway.await_log("reloaded");
    let brief = scene.operator(&[]);
    eventually("the session to expire", || brief.get("/approvals").status == 303);
}

#[test]
fn the_provider_admits_only_readers_and_only_while_the_settings_say_so() {
    let scene = Scene::new();
    for claims in [
        json!({"roles": [GLOBAL, APPROVER]}),
        json!({"roles": [READER]}),
        json!({"scope": format!("{READER} {GLOBAL}")}),
    ] {
        let page = scene.knock(&mut Browser::of("erin"), claims);
        assert!(page.status == 403 && !page.body.contains("data-key"), "{}", page.body);
    }
    let replayed = json!({"roles": [READER, GLOBAL], "nonce": "another"});
    assert_eq!(scene.knock(&mut Browser::of("erin"), replayed).status, 502);

    let dana = scene.person("dana", json!({"roles": [READER, GLOBAL], "name": "Dana D."}));
    assert_contains(&dana.read("/"), "Dana D. all tenants");
    scene.site.configure(json!({"admin": {"sign_in": {"readers": ["another"]}}}));
    eventually("the session to lapse", || dana.get("/").status == 303);
}

#[test]
fn a_sign_in_is_bound_to_its_browser_and_returns_only_to_the_console() {
    let scene = Scene::new();
    scene.provider.state().id_patch = json!({"roles": [READER, GLOBAL]});
    let start = format!("{}/sign-in/provider", scene.url);
    let away = Browser::of("erin").get(&start).location().unwrap();
    let mut other = Browser::of("dana");
    assert_eq!(other.open(&away).status, 403);
    other.get(&start);
    assert_eq!(other.open(&away).status, 502);

    let elsewhere = ["//other.example/x", "/%5Cother.example/x", "/.//other.example", "javascript:1"];
    for (next, page) in
        elsewhere.map(|next| (next, "/")).into_iter().chain([("/audit?event=call", "/audit?event=call")])
    {
        let welcome = Browser::of("dana").open(&format!("{start}?next={next}"));
        assert_eq!(between(&welcome.body, "class=\"button\" href=\"", "\""), page, "{next}");
    }
}

#[test]
fn a_providers_document_is_remembered_and_a_failure_to_read_it_is_not() {
    let scene = Scene::new();
    let start = || Browser::of("stranger").get(&format!("{}/sign-in/provider", scene.url));
    scene.provider.state().metadata_patch = json!({"issuer": "http://127.0.0.1/other"});
    assert_eq!(start().status, 502);
    scene.provider.state().metadata_patch = json!({});
    assert_eq!(start().status, 303);
    scene.provider.state().metadata_patch = json!({"issuer": "http://127.0.0.1/other"});
    assert_eq!(start().status, 303);
}

#[test]
fn each_step_may_land_on_another_replica() {
    let scene = Scene::arranged(|site, _| {
        let address = between(&site.read("pinwall.toml"), "[admin]\nlisten = \"", "\"");
        site.configure(json!({"admin": {"public_url": format!("http://{address}")}}));
    });
    scene.site.configure(json!({"admin": {"listen": "127.0.0.1:0"}}));
    let replica = scene.site.serve();
    let second = format!("http://{}", replica.admin());

    scene.provider.state().id_patch = json!({"roles": [READER, GLOBAL, APPROVER]});
    let mut browser = Browser::of("dana");
    let welcome = browser.open(&format!("{second}/sign-in/provider"));
    let dana = Visitor::welcomed(browser, &welcome);
    assert_eq!(dana.url, scene.url);
    assert_eq!(Visitor { url: second, ..dana }.decide(&scene.ask("alice", "savings"), "granted").status, 303);
    scene.close("alice", "savings").send().ran();
}

#[test]
fn sessions_are_kept_off_connections_that_could_be_overheard() {
    let scene = Scene::arranged(|site, _| {
        site.configure(json!({"admin": {"public_url": "https://console.example.com"}}))
    });
    let link = scene.link(&[]).replace("https://console.example.com", &scene.url);
    let cookie = &follow(&mut Browser::of("nobody"), &link).headers["set-cookie"];
    assert!(cookie.starts_with("__Host-") && cookie.contains("Secure"), "{cookie}");

    scene.site.configure(json!({"admin": {"public_url": "http://console.example.com"}}));
    scene.site.run(&["console"]).exits(2).says("neither HTTPS nor loopback");
    eventually("a refusal", || Browser::of("nobody").get(&format!("{}/sign-in", scene.url)).status == 403);
}

#[test]
fn mistakes_in_the_settings_are_named() {
    let site = Site::new();
    site.run(&["console"]).exits(2).says("add [admin]");
    let sign_in = json!({"issuer": "corp", "readers": []});
    site.configure(json!({"admin": {"listen": "127.0.0.1:0", "public_url": "https://example.com/console", "sign_in": sign_in}}));
    site.run(&["console"]).exits(2).says("names no issuer").says("`readers` is empty").says("under a path");
}
