//! Codes, refresh tokens and revocation, across replicas and restarts.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    thread,
};

use super::*;
use crate::chaos::use_postgres;

#[test]
fn a_code_needs_its_client_verifier_and_address_and_a_second_use_ends_the_grant() {
    let (stage, _gateway) = Stage::serving();
    let (app, other) = (stage.registered(json!({})), stage.registered(json!({"client_name": "Other"})));
    let told = app.authorize("ana", json!({}));
    for patch in [
        json!({"code_verifier": VERIFIER.replace('0', "9")}),
        json!({"redirect_uri": "http://127.0.0.1:2/ide"}),
        json!({"client_id": other.id}),
        json!({"code": "made-up"}),
    ] {
        assert_error(&app.redeem(&told, patch), 400, "invalid_grant");
    }
    assert_error(&app.redeem(&told, json!({"code_verifier": null})), 400, "invalid_request");
    assert_error(&app.redeem(&told, json!({"grant_type": "password"})), 400, "unsupported_grant_type");
    assert_error(&app.redeem(&told, json!({"padding": "x".repeat(50_000)})), 400, "invalid_request");

    let tokens = answer(&app.redeem(&told, json!({})), 200);
    assert_eq!(stage.status(&tokens), 200);
    assert_error(&app.redeem(&told, json!({})), 400, "invalid_grant");
    assert_eq!(stage.status(&tokens), 401);
    stage.record(json!({"outcome": "revoked", "subject": "ana", "reason": "its code was used again"}));
}

#[test]
fn nothing_that_the_broker_seals_passes_for_anything_else() {
    let (stage, gateway) = Stage::serving();
    let app = stage.registered(json!({}));
    let tokens = app.sign_in("ana");
    let inner = |name: &str| tokens[name].as_str().unwrap().split_once('.').unwrap().1;
    assert_eq!(stage.status(&json!({"access_token": format!("pwat.{}", inner("refresh_token"))})), 401);
    let swapped = json!({"refresh_token": format!("pwrt.{}", inner("access_token"))});
    assert_error(&app.refresh(&swapped), 400, "invalid_grant");
    assert_error(&stage.registered(json!({"client_name": "Other"})).refresh(&tokens), 400, "invalid_grant");
    assert_eq!(stage.status(&tokens), 200);

    // Another installation may have been given the same key.
    stage.site.configure(json!({"public_url": format!("{}/staging/mcp", stage.origin)}));
    gateway.await_log("reloaded");
    assert_eq!(stage.status(&tokens), 401);
    assert_error(&app.refresh(&tokens), 401, "invalid_client");
}

fn reuse_ends_the_grant_everywhere(stage: &Stage) {
    let (first, second) = (stage.site.serve(), stage.replica());
    let app = stage.registered(json!({}));
    let old = answer(&app.at(&second).redeem(&app.authorize("ana", json!({})), json!({})), 200);
    let bystander = app.sign_in("ben");
    first.crash();
    let new = answer(&app.at(&second).refresh(&old), 200);
    let first = stage.site.serve();
    assert_ne!(new["refresh_token"], old["refresh_token"]);
    let stream = stage.holder(&new).listen(&[]);

    assert_error(&app.at(&second).refresh(&old), 400, "invalid_grant");
    eventually("the other replica to hear", || stage.status(&new) == 401 && stream.has_ended());
    assert_error(&app.refresh(&new), 400, "invalid_grant");
    first.crash();
    let _first = stage.site.serve();
    assert_eq!([&old, &new, &bystander].map(|tokens| stage.status(tokens)), [401, 401, 200]);
    stage.record(json!({"outcome": "revoked", "subject": "ana", "reason": "a refresh token was used again"}));
    stage.site.run(&["sign-out", "--person", "ben"]).exits(0).says("Revoked 1 grant.");
    eventually("the revocation", || stage.status(&bystander) == 401);
}

#[test]
fn a_reused_refresh_token_ends_the_grant_on_every_replica_and_through_restarts() {
    reuse_ends_the_grant_everywhere(&Stage::new());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn on_postgres_reuse_ends_the_grant_and_a_start_without_the_store_takes_no_token() {
    let stage = Stage::new();
    let database = use_postgres(&stage.site);
    stage.site.configure(json!({"store": {"token_keys": ["k".repeat(32)]}}));
    reuse_ends_the_grant_everywhere(&stage);

    let gateway = stage.site.serve();
    let app = stage.registered(json!({}));
    let tokens = app.sign_in("carl");
    database.crash();
    assert_eq!(stage.status(&tokens), 200);
    assert_error(&app.refresh(&tokens), 503, "temporarily_unavailable");
    gateway.crash();
    let _gateway = stage.site.serve();
    assert_eq!(stage.status(&tokens), 401);
    database.start();
    eventually("the store", || stage.status(&tokens) == 200);
    answer(&app.refresh(&tokens), 200);
}

#[test]
fn refreshes_that_overlap_count_as_one() {
    let (stage, _gateway) = Stage::serving();
    let (app, second) = (stage.registered(json!({})), stage.replica());
    let (tokens, apps) = (app.sign_in("ana"), [app.clone(), app.at(&second), app.clone()]);
    let answers = thread::scope(|scope| {
        let slow_provider = stage.provider.state();
        let asking = apps.each_ref().map(|app| scope.spawn(|| app.refresh(&tokens)));
        (0..5).for_each(|_| settle());
        drop(slow_provider);
        asking.map(|asking| answer(&asking.join().unwrap(), 200))
    });
    assert_eq!(stage.provider.count("refresh_token"), 1);
    assert_eq!(answers.each_ref().map(|tokens| stage.status(tokens)), [200; 3]);
    let is_overlap =
        |record: &&Value| record["reason"] == "it overlapped another refresh with the same token";
    eventually("a record of each", || stage.site.audit().iter().filter(is_overlap).count() == 2);
    answer(&app.refresh(&answers[1]), 200);
    assert_error(&app.refresh(&answers[2]), 400, "invalid_grant");
}

#[test]
fn a_wrong_resource_is_refused_without_the_grants_lease() {
    let (stage, _gateway) = Stage::serving();
    let app = stage.registered(json!({}));
    let desk = json!({"resource": format!("{}/mcp/desk", stage.origin)});
    let tokens = answer(&app.redeem(&app.authorize("ana", desk), json!({})), 200);
    thread::scope(|scope| {
        let slow_provider = stage.provider.state();
        let owner = scope.spawn(|| app.refresh(&tokens));
        eventually("the refresh", || stage.provider.arrivals() == 2);
        for resource in ["x:y".to_owned(), format!("{}/mcp", stage.origin)] {
            let copy = json!({"grant_type": "refresh_token", "refresh_token": tokens["refresh_token"], "resource": resource});
            assert_error(&app.post("token", copy), 400, "invalid_target");
        }
        drop(slow_provider);
        answer(&owner.join().unwrap(), 200);
    });
}

#[test]
fn refresh_grace_lets_only_the_last_refresh_token_be_used_again_and_only_for_that_long() {
    let stage = Stage::new();
    stage.broker(json!({"refresh_grace": "60s"}));
    let gateway = stage.site.serve();
    let (app, second) = (stage.registered(json!({})), stage.replica());
    let oldest = app.sign_in("ana");
    answer(&app.refresh(&oldest), 200);
    let graced = answer(&app.at(&second).refresh(&oldest), 200);
    assert_eq!((stage.status(&graced), stage.provider.count("refresh_token")), (200, 1));
    let newest = answer(&app.refresh(&graced), 200);
    assert_error(&app.refresh(&oldest), 400, "invalid_grant");
    assert_eq!(stage.status(&newest), 401);
    second.stop();
    stage.record(
        json!({"outcome": "refreshed", "reason": "a spent refresh token was used within `refresh_grace`"}),
    );

    let told = app.authorize("ana", json!({}));
    answer(&app.redeem(&told, json!({})), 200);
    assert_error(&app.redeem(&told, json!({})), 400, "invalid_grant");

    stage.broker(json!({"refresh_grace": "500ms"}));
    eventually("the reload", || gateway.log().contains("reloaded"));
    let old = app.sign_in("ben");
    let new = answer(&app.refresh(&old), 200);
    eventually("the grace to end", || app.refresh(&old).status == 400);
    assert_eq!(stage.status(&new), 401);
}

#[test]
fn a_crash_during_a_refresh_holds_up_the_grant_only_briefly() {
    let (stage, gateway) = Stage::serving();
    let (app, second) = (stage.registered(json!({})), stage.replica());
    let tokens = app.sign_in("ana");
    thread::scope(|scope| {
        let mut slow_provider = stage.provider.state();
        scope.spawn(|| catch_unwind(AssertUnwindSafe(|| app.refresh(&tokens))).is_ok());
        eventually("the refresh", || stage.provider.arrivals() == 2);
        gateway.crash();
        // It does not get as far as replacing its own refresh token.
        slow_provider.fault = Some(("503 Busy".into(), json!({})));
    });
    eventually("the lost request", || stage.provider.count("refresh_token") == 1);
    stage.provider.state().fault = None;
    answer(&app.at(&second).refresh(&tokens), 200);
}

#[test]
fn a_lease_lasts_for_as_long_as_the_provider_is_waited_for() {
    let (stage, _gateway) = Stage::serving();
    let app = stage.registered(json!({}));
    let tokens = app.sign_in("ana");
    thread::scope(|scope| {
        let slow_provider = stage.provider.state();
        let asking = [(); 2].map(|()| scope.spawn(|| app.refresh(&tokens)));
        eventually("the refresh", || stage.provider.arrivals() >= 2);
        // Longer than a lease that is not renewed.
        (0..23).for_each(|_| settle());
        drop(slow_provider);
        assert_eq!(asking.map(|asking| asking.join().unwrap().status), [200; 2]);
    });
    assert_eq!(stage.provider.count("refresh_token"), 1);
}

#[test]
fn a_client_revokes_its_own_grant_by_either_token_and_no_other() {
    let (stage, _gateway) = Stage::serving();
    let (app, other) = (stage.registered(json!({})), stage.registered(json!({"client_name": "Other"})));
    for kind in ["access_token", "refresh_token"] {
        let tokens = app.sign_in("ana");
        assert_error(&other.post("revoke", json!({"token": tokens[kind]})), 400, "invalid_grant");
        assert_eq!(stage.status(&tokens), 200);
        assert_eq!(app.post("revoke", json!({"token": tokens[kind]})).status, 200);
        assert_eq!(stage.status(&tokens), 401);
        assert_error(&app.refresh(&tokens), 400, "invalid_grant");
    }
    assert_eq!(app.post("revoke", json!({"token": "unknown"})).status, 200);
}

#[test]
fn tokens_and_grants_expire() {
    let stage = Stage::new();
    stage.broker(json!({"token_ttl": "2s"}));
    let gateway = stage.site.serve();
    let app = stage.registered(json!({}));
    let tokens = app.sign_in("ana");
    eventually("the token to expire", || stage.status(&tokens) == 401);
    let tokens = answer(&app.refresh(&tokens), 200);
    stage.broker(json!({"grant_ttl": "1s"}));
    gateway.await_log("reloaded");
    assert_error(&app.refresh(&tokens), 400, "invalid_grant");
    stage.record(json!({"outcome": "revoked", "reason": "it is older than `grant_ttl`"}));
}

#[test]
fn one_person_holds_a_bounded_number_of_grants() {
    let (stage, _gateway) = Stage::serving();
    let app = stage.registered(json!({}));
    let in_use = app.sign_in("ana");
    (0..200).for_each(|_| assert!(app.authorize("ana", json!({}))["code"].is_string()));
    stage.record(json!({"outcome": "revoked", "reason": "the person has too many grants"}));
    assert_eq!(stage.status(&in_use), 200);
    stage.site.run(&["sign-out", "--all"]).exits(0).says("Revoked 200 grants.");
}
