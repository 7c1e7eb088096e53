//! The suite as a client of the gateway, with the fixture behind it.

use super::{fixture::Fixture, *};

#[test]
#[ignore = "needs Node 22 and the conformance suite"]
fn every_required_scenario_of_2025_11_25_passes() {
    // Polling needs the server to close a stream for the client to resume, which the gateway never does.
    assert_eq!(required_scenarios_passed(LEGACY, &["server-sse-polling"]), 30);
}

#[test]
#[ignore = "needs Node 22 and the conformance suite"]
fn every_required_scenario_of_2026_07_28_passes_as_do_those_on_tasks_and_headers() {
    assert_eq!(required_scenarios_passed(MODERN, &[]), 37);
}

/// Asserts that no scenario fails, required or not, unless it is `excused`.
fn required_scenarios_passed(revision: &str, excused: &[&str]) -> usize {
    let fixture = Fixture::start();
    let site = transparent_site(&fixture.url, Some(revision));
    site.publish(&["peer/*", "--side-effect", "read"]).exits(0);
    let gateway = site.serve();

    let mut suite = Command::new("conformance");
    let (output, verdicts) =
        run_suite(suite.args(["server", "--url", &gateway.url(), "--requirements", revision]));
    let failed: BTreeMap<_, _> = (verdicts.iter().map(|(name, checks)| (name.as_str(), failures(checks))))
        .filter(|(name, failures)| !failures.is_empty() && !excused.contains(name))
        .collect();
    assert!(failed.is_empty(), "{failed:#?}");
    output.exits(0);
    verdicts.keys().filter(|name| is_required(name)).count()
}

/// The requirement sets also run these, without scoring them.
fn is_required(scenario: &str) -> bool {
    let unscored = ["tasks-", "http-", "json-schema-", "server-session-lifecycle", "server-sse-polling"];
    !unscored.iter().any(|start| scenario.starts_with(start))
}
