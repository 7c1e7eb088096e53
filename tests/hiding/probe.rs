//! `pinwall probe`. Leaks that no setting can cause are planted in its unit tests.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::world::World;
use crate::support::*;

fn probe(site: &Site, flags: &[&str]) -> Output {
    site.run(&[&["probe", "--samples", "0"], flags].concat())
}

fn report(site: &Site, flags: &[&str], exit_code: i32) -> Value {
    probe(site, &[&["--format", "json"], flags].concat()).exits(exit_code).json()
}

fn column(rows: &Value, key: &str) -> BTreeSet<String> {
    rows.as_array().unwrap().iter().map(|row| row[key].as_str().unwrap_or_default().to_owned()).collect()
}

/// `bank://accounts/board` is hidden, and the template around it is not.
fn bank_with_a_closed_resource(site: &Site) -> Mock {
    let bank = site.mock("bank", Transport::Http, MODERN);
    bank.offer_in(List::Templates, json!({"name": "account", "uriTemplate": "bank://accounts/{id}"}));
    bank.offer_in(List::Resources, json!({"name": "board", "uri": "bank://accounts/board"}));
    site.pin("bank/*", "read", &[]);
    site.access("bank/resource:bank://accounts/board", json!({"scopes": ["audit"]}));
    bank
}

#[test]
fn it_takes_every_route_in_a_generated_installation_and_finds_nothing() {
    let site = World::generate(&mut Rng::with_seed(1), false, false).build(true).0;
    site.caller("outsider", json!({"scopes": [], "discovery": "deferred", "rate": "1/d"}));
    let report = report(&site, &["--caller", "alice", "--caller", "outsider"], 0);
    let help = site.run(&["probe", "--route", "?"]).exits(2).text();
    let (_, routes) = help.split_once("possible values: ").unwrap();
    let routes = routes.split(']').next().unwrap().split(", ").filter(|route| *route != "lists");
    assert_eq!(column(&report["routes"], "route"), routes.map(String::from).collect());
    assert!(column(&report["views"], "toolset").contains("morning"));
    assert_eq!(column(&report["views"], "caller").len(), 2);
}

#[test]
fn it_finds_a_resource_that_stays_closed_under_a_visible_template() {
    let site = Site::new();
    bank_with_a_closed_resource(&site);
    site.caller("bob", json!({"scopes": [READ_SCOPE, "audit"]}));
    let findings = &report(&site, &[], 1)["findings"];
    for (key, only) in
        [("difference", "closed"), ("caller", "alice"), ("item", "bank/resource:bank://accounts/board")]
    {
        assert_eq!(column(findings, key), [only.to_owned()].into());
    }
    probe(&site, &[]).exits(1).says("closed: resource-read").says("--allow-closed");
    assert_eq!(report(&site, &["--allow-closed"], 0)["allowed"], findings.as_array().unwrap().len());
}

#[test]
fn it_finds_one_that_is_served_under_another_uri_too() {
    let site = Site::new();
    bank_with_a_closed_resource(&site);
    std::fs::remove_dir_all(site.root().join("pins")).unwrap();
    site.publish(&["bank/resource:bank://accounts/{id}"]).exits(0);
    site.publish(&["bank/resource:bank://accounts/board", "--name", "bank://board"]).exits(0);
    probe(&site, &[]).exits(1).says("closed: resource-read");
}

#[test]
fn it_needs_no_secret_contacts_nothing_and_leaves_nothing_behind() {
    let site = Site::new();
    let (bank, child) = (bank_with_a_closed_resource(&site), site.mock("child", Transport::Stdio, MODERN));
    site.pin_tools(&child, &["balance", "close"]);
    site.caller("bob", json!({"scopes": [READ_SCOPE]}));
    site.upstream("locked", json!({"url": bank.url(), "headers": {"authorization": "${UNSET}"}}));
    let corp = json!({"issuer": bank.url(), "audience": "gateway"});
    let store = json!({"url": "${UNSET}", "token_keys": ["${UNSET}"]});
    site.configure(
        json!({"auth": {"jwt": {"corp": corp}}, "store": store, "notify": {"webhook": bank.url()}}),
    );
    std::fs::create_dir(site.scratch().join("tmp")).unwrap();
    site.env("TMPDIR", site.scratch().join("tmp").to_str().unwrap());
    site.env("OTEL_EXPORTER_OTLP_ENDPOINT", &bank.url());

    let traces = || (bank.received().len(), child.launches().len(), files_under(site.scratch()));
    let before = traces();
    let report = report(&site, &["--allow-closed"], 0);
    assert!(before == traces());
    assert_eq!(column(&report["views"], "caller"), ["*@corp", "alice", "bob"].map(String::from).into());
}

#[test]
fn a_probe_that_did_not_finish_or_had_nobody_to_act_as_does_not_pass() {
    let site = Site::new();
    site.bank(Transport::Http, MODERN, &["transfer"]);
    site.caller("bob", json!({"scopes": []}));
    site.run(&["probe", "--samples", "10000000", "--time-limit", "300ms"]).exits(2).says("the time ran out");
    probe(&site, &["--caller", "alise"]).exits(2).says("did you mean `alice`?");
    site.run(&["probe", "--samples", "3"]).exits(2).says("write 0, or 200 to");
    site.policy(json!({"callers": null}));
    probe(&site, &[]).exits(2).says("no caller to act as");
}
