//! Groups in the console, and suspending people from it.

use super::*;
use crate::identity::Issuer;

/// Returns the token of carl, who is in `staff` and has called.
fn scene(arrange: impl FnOnce(&Site)) -> (Scene, String) {
    let mut token = String::new();
    let scene = Scene::arranged(|site, _| {
        arrange(site);
        let partner = Issuer::in_file(site, "partner");
        site.configure(json!({
            "auth": {"jwt": {"corp": {"tenant": "retail"}}},
            "admin": {"sign_in": {"suspenders": ["cut"]}},
        }));
        let few = json!({"bank/*": {"properties": {"amount": {"maximum": 5}}}});
        site.policy(json!({"groups": {
            "staff": {"issuer": "partner", "members": ["Staff"], "scopes": [READ_SCOPE, WRITE_SCOPE], "narrow": few},
            "security": {"issuer": "corp", "members": ["Security"], "scopes": [READER, GLOBAL, "cut"]},
        }}));
        token = partner
            .token(json!({"sub": "00u7", "email": "carl@example.com", "groups": ["Staff"], "scope": null}));
    });
    Client::new(scene.gateway.address, Some(&token), MODERN).call("bank_balance", json!({"amount": 1})).ran();
    (scene, token)
}

#[test]
fn people_are_shown_by_name_and_views_by_group() {
    let (scene, token) = scene(|_| {});
    let (operator, carl) = (scene.operator(&[]), Client::new(scene.gateway.address, Some(&token), MODERN));
    operator.await_words("/people?group=staff&name=CARL", "carl@example.com");
    assert_lacks(&operator.read("/people?group=security"), "carl@example.com");
    let held = carl.call("bank_close", json!({"amount": 1})).refused("approval_required");
    assert_contains(&operator.read("/approvals"), "for carl@example.com");
    let page = operator.read(&format!("/approvals/{}", held["approvalId"].as_str().unwrap()));
    assert_contains(&page, "carl@example.com 00u7 Groups staff");
    operator.await_words("/audit?subject=CARL@example.com", "for carl@example.com");
    assert_contains(&operator.read("/catalog/matrix?caller=staff"), "● 1.0.0 narrowed");
    assert_contains(
        &operator.read("/catalog/view?groups=staff&tenant=retail"),
        "listed as bank_close, narrowed to",
    );
    assert_contains(&operator.read("/catalog/item?id=bank/balance"), "staff group");
}

#[test]
fn only_those_with_the_right_suspend_and_a_suspended_person_is_out_of_the_console_too() {
    let (scene, token) = scene(|_| {});
    let status =
        || Client::new(scene.gateway.address, Some(&token), MODERN).request("tools/list", json!({})).status;
    let page = "/people/access?person=carl@example.com";
    let unfit = [
        scene.operator(&["--read-only"]),
        scene.person("reader", json!({"roles": [READER, GLOBAL]})),
        scene.person("local", json!({"roles": [READER, "cut"]})),
    ];
    unfit.iter().for_each(|visitor| assert_eq!(visitor.decide(page, "suspend").status, 403));
    assert_eq!(status(), 200);

    let officer = scene.person("dana", json!({"groups": ["Security"], "email": "dana@example.com"}));
    officer.decide(page, "suspend");
    eventually("the suspension", || status() == 401);
    assert_contains(&officer.read(page), "Suspended by dana@example.com (dana)");
    officer.decide(page, "resume");
    eventually("the resumption", || status() == 200);

    scene.operator(&[]).decide("/people/access?person=Dana@example.com", "suspend");
    eventually("her session to end", || officer.get("/people").status != 200);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_query_about_people_runs_on_postgres() {
    let mut server = None;
    let (scene, token) = scene(|site| server = Some(crate::chaos::use_postgres(site)));
    let (operator, carl) = (scene.operator(&[]), Client::new(scene.gateway.address, Some(&token), MODERN));
    let close = || carl.call("bank_close", json!({"amount": 1}));
    let first = close().refused("approval_required")["approvalId"].clone();
    operator.await_words("/people", "carl@example.com");
    assert_contains(&operator.read("/catalog/matrix?caller=staff"), "● 1.0.0");
    scene.site.run(&["report", "--format", "json"]).exits(0).says("carl@example.com");
    for (choice, status) in [("suspend", 401), ("resume", 200)] {
        operator.decide("/people/access?person=carl@example.com", choice);
        eventually(choice, || carl.request("tools/list", json!({})).status == status);
    }
    assert_ne!(close().refused("approval_required")["approvalId"], first);
}
