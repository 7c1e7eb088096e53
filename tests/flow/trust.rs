//! Trusting a destination for one person and tool, for a time.

use super::{agreeing::answering, *};
use crate::chaos::use_postgres;

impl Office {
    /// Has the call held, and grants it with its destinations trusted.
    fn trust(&self, arguments: Value, by: &str, time: &str) {
        let call = self.alice.prepare_call("office_send", arguments);
        self.site.run(&["approvals", "grant", &held(&call.send()), "--by", by, "--trust", time]).exits(0);
        call.send().ran();
    }

    fn trusts(&self, flags: &[&str]) -> Vec<Value> {
        let list = self.site.run(&[&["trust", "list", "--format", "json"], flags].concat()).exits(0).json();
        list.as_array().unwrap().clone()
    }
}

#[test]
fn a_trusted_destination_passes_for_that_person_and_tool_until_it_is_ended() {
    let office = Office::arranged(|site, _| site.policy(json!({"flow": {"exposed": "everyone"}})));
    office.trust(letter("kim@other.example", "https://other.example/a"), "dana", "7d");
    let next = letter("Kim@other.example", "https://other.example/b");
    office.site.serve().client("alice").call("office_send", next.clone()).ran();
    held(&office.gateway.client("bob").call("office_send", next));
    held(&office.alice.call("office_browse", json!({"url": "https://other.example/a"})));
    held(
        &office
            .alice
            .call("office_send", json!({"to": ["kim@other.example"], "cc": "Lee <lee@other.example>"})),
    );
    let more =
        held(&office.alice.call("office_send", json!({"to": ["kim@other.example", "lee@other.example"]})));
    let shown = office.site.run(&["approvals", "show", &more, "--format", "json"]).json();
    assert_eq!(shown["flow"]["destinations"], json!(["lee@other.example"]));

    assert_eq!(
        [office.trusts(&["--person", "ALICE"]).len(), office.trusts(&["--person", "bob"]).len()],
        [2, 0]
    );
    office.site.run(&["trust", "list"]).exits(0).says("https://other.example/");
    let trust = office.trusts(&[]).into_iter().find(|it| it["destination"] == "kim@other.example").unwrap();
    let end = ["trust", "end", trust["id"].as_str().unwrap(), "--by", "erin"];
    office.site.run(&end).exits(0);
    office.site.run(&end).exits(0).says("done already");
    office.site.run(&["trust", "end", end[2], "--by", "frank"]).exits(1).says("Ended by erin");
    held(&office.alice.call("office_send", outside()));

    office.record(json!({"flow": "trusted", "event": "send"}));
    for (outcome, by) in [("trusted", "dana"), ("trust_ended", "erin")] {
        let record = office.record(json!({"outcome": outcome, "name": "kim@other.example"}));
        assert_eq!([&record["approver"], &record["caller"], &record["item"]], [by, "alice", "office/send"]);
    }
}

#[test]
fn on_a_site_that_is_trusted_in_part_only_the_held_path_is_trusted_or_suggested() {
    let office = Office::arranged(|site, _| {
        site.access("office/send", json!({"trusted": ["https://git.example/ours"]}))
    });
    let link = |path: &str| letter("ben@example.com", &format!("https://git.example/{path}"));
    office.trust(link("partner/repo?tab=1"), "dana", "1h");
    assert_eq!(office.trusts(&[])[0]["destination"], "https://git.example/partner/repo");
    office.alice.call("office_send", link("partner/repo/issues")).ran();
    held(&office.alice.call("office_send", link("stranger/repo")));
    let root = held(&office.alice.call("office_send", link("?q=41")));
    office.site.run(&["approvals", "grant", &root, "--by", "dana", "--trust", "1h"]).exits(1);

    office.record(json!({"flow_reason": "whole_site"}));
    let suggested = r#"trusted = ["https://git.example/partner/repo", "https://git.example/stranger/repo"]"#;
    office.site.run(&["flows"]).exits(0).says(suggested);
}

#[test]
fn flows_does_not_count_calls_that_ran_under_trust() {
    let office = Office::new();
    office.trust(outside(), "dana", "1h");
    office.alice.call("office_send", letter("kim@other.example", "Again")).ran();
    office.record(json!({"flow": "trusted", "event": "call"}));
    let report = office.site.run(&["flows", "--format", "json"]).exits(0).json();
    let calls = &report["holds"]["calls"][0];
    assert_eq!([&calls["held"], &calls["would_hold"]], [1, 0]);
}

#[test]
fn trust_runs_out() {
    let office = Office::new();
    office.trust(outside(), "dana", "1s");
    eventually("the end of the trust", || office.trusts(&[]).is_empty());
    held(&office.alice.call("office_send", letter("kim@other.example", "Later")));
}

#[test]
fn only_destinations_can_be_trusted_and_not_for_ever() {
    let office = Office::new();
    let grant =
        |id: &str, time| office.site.run(&["approvals", "grant", id, "--by", "dana", "--trust", time]);
    grant(&held(&office.alice.call("office_send", outside())), "91d").exits(2).says("90 days");
    for (tool, arguments) in
        [("office_purge", json!({})), ("office_send", letter("kim@other.example", "https:other.example"))]
    {
        let id = held(&office.alice.call(tool, arguments.clone()));
        grant(&id, "1h").exits(1).says("without --trust");
        assert_eq!(held(&office.alice.call(tool, arguments)), id);
    }
}

#[test]
fn trust_stands_in_for_no_approval_and_a_persons_own_ends_with_their_right_to_agree() {
    let office = Office::with_people(|_, _| {});
    office.trust(outside(), "alice", "1h");
    office.trust(letter("lee@other.example", "Hello"), "dana", "1h");
    let send =
        |to: &str, body: &str| office.site.serve().client("alice").call("office_send", letter(to, body));
    send("kim@other.example", "Second").ran();

    office.site.policy(json!({"flow": {"confirm": "approver"}}));
    held(&send("kim@other.example", "Third"));
    send("lee@other.example", "Second").ran();
    office.site.access("office/send", json!({"approval": "always"}));
    send("lee@other.example", "Third").refused("approval_required");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn replicas_on_postgres_share_reads_agreements_and_trust() {
    let site = Site::new();
    let (vendor, _database) = (furnish(&site), use_postgres(&site));
    site.policy(json!({"flow": {"confirm": "person"}, "callers": {"alice": {"interactive": true}}}));
    let replicas = [site.serve(), site.serve()];
    let [one, other] =
        replicas.each_ref().map(|it| it.client_with("alice", MODERN, json!({"elicitation": {}})));
    let send =
        |client: &Client, body: &str| client.prepare_call("office_send", letter("kim@other.example", body));
    one.call("office_inbox", json!({})).ran();
    eventually("the read in a question", || {
        let asked = send(&other, "Declined").send();
        answering(&send(&one, "Declined"), &asked, "decline").send().refused("approval_denied");
        asked.body.contains("office_inbox")
    });

    let asked = send(&one, "Agreed").send();
    let answers = [(&one, "a"), (&other, "b")]
        .map(|(client, key)| answering(&send(client, "Agreed").key(key), &asked, "accept").start());
    assert_eq!(
        answers.map(Pending::finish).iter().filter(|it| it.result()["structuredContent"].is_object()).count(),
        1
    );
    assert_eq!(vendor.count("send"), 1);

    let id = held(&answering(&send(&one, "Trusted"), &send(&one, "Trusted").send(), "cancel").send());
    site.run(&["approvals", "grant", &id, "--by", "dana", "--trust", "1h"]).exits(0);
    send(&other, "Later").send().ran();
    let trusts = site.run(&["trust", "list", "--format", "json"]).exits(0).json();
    site.run(&["trust", "end", trusts[0]["id"].as_str().unwrap()]).exits(0);
    assert_eq!(send(&other, "Too late").send().result()["resultType"], "input_required");
}
