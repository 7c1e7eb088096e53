//! `check --base` and `diff --base`.

use std::{fs, process::Command};

use super::*;

/// The installation is a subfolder of the repository, as it often is.
pub fn commit(site: &Site) {
    let steps =
        ["init -q", "config user.name auditor", "config user.email auditor@example.com", "add -A site"];
    for step in steps.into_iter().chain(["commit -q --allow-empty -m change"]) {
        let mut git = Command::new("git");
        git.current_dir(site.scratch()).env_clear().env("PATH", std::env::var("PATH").unwrap());
        Process::spawn(git.args(step.split(' '))).finish().exits(0);
    }
}

#[test]
fn no_published_version_is_altered_dropped_or_unretired() {
    let (site, bank) = pinned_bank();
    let check = || site.run(&["check", "--base", "HEAD"]);
    check().exits(2).says("cannot read `HEAD` from git");
    commit(&site);
    release(&site, &bank, "balance", reworded());
    site.run(&["publish", "bank/balance"]).exits(0);
    assert_eq!(newest_pin(&site, "balance")["review"]["reviewer"], "auditor");
    let in_service = site.read("pins/bank/balance.json");
    site.run(&["retire", "bank/balance@1.0.0"]).exits(0);
    check().exits(0);

    commit(&site);
    site.write("pins/bank/balance.json", in_service);
    check().exits(1).says("retirement");
    fs::remove_dir_all(site.root().join("pins")).unwrap();
    site.pin("bank/balance", "read", &[]);
    site.run(&["check"]).exits(0);
    check().exits(1).says("1.0.0 is published in HEAD, and has been replaced").says("error[version-dropped]");
}

#[test]
fn a_diff_against_a_commit_shows_versions_access_and_addresses() {
    let site = Site::new();
    let bank = site.bank(Transport::Http, MODERN, &["balance", "statement"]);
    site.access("bank/statement", json!({"scopes": ["audit"]}));
    commit(&site);
    site.run(&["diff", "--base", "HEAD"]).exits(0);

    release(&site, &bank, "balance", stricter());
    publish(&site, "bank/balance --ref TICKET-7").exits(0);
    site.caller("bob", json!({"scopes": ["audit"]}));
    let address = "https://elsewhere.example.com/mcp?key=hunter2";
    site.tune("bank", json!({"url": address, "headers": {"X-Key": "hunter2"}}));

    let report = site.run(&["diff", "--base", "HEAD", "--format", "json"]).exits(1).json();
    let change = &report["changes"][0];
    assert_eq!([&change["class"], &change["from"], &change["to"]], ["major", "1.0.0", "2.0.0"]);
    assert_eq!(
        report["access"],
        json!([{"caller": "bob", "gains": ["bank/statement"], "loses": ["bank/balance"], "renarrowed": []}])
    );
    for format in ["text", "json", "markdown", "html"] {
        let output = site.run(&["diff", "--base", "HEAD", "--format", format]).exits(1);
        assert_lacks(&output.says("elsewhere.example.com/mcp").says("TICKET-7").text(), "hunter2");
    }
}

#[test]
fn an_installation_is_compared_with_the_commit_before_it_existed() {
    let site = Site::empty();
    commit(&site);
    site.policy(json!({"teams": {"treasury": {"on_call": "pager"}}}));
    site.bank(Transport::Http, MODERN, &["balance"]);
    site.run(&["check", "--base", "HEAD"]).exits(0);
    site.run(&["diff", "--base", "HEAD"]).exits(1).says("1 new");
}

#[test]
fn a_loosened_sandbox_stands_out_from_a_tightened_one() {
    let site = Site::new();
    let sandbox = json!({"read": ["/srv/a"], "write": ["/srv/b"], "memory": "1 GiB", "open_files": 99});
    for name in ["looser", "tighter", "gone"] {
        site.tune(name, json!({"command": "server", "sandbox": sandbox}));
    }
    site.tune("empty", json!({"command": "server", "sandbox": {}}));
    site.tune("freed", json!({"command": "server"}));
    site.tune("caught", json!({"command": "server", "sandbox": false}));
    commit(&site);
    let looser = json!({"write": ["/srv/a"], "network": true, "memory": "2000 MB", "open_files": null});
    site.tune("looser", json!({"sandbox": looser}));
    site.tune("tighter", json!({"sandbox": {"read": ["/srv/b"], "write": [], "memory": "900 MB"}}));
    site.configure(json!({"upstreams": {"gone": null, "empty": {"sandbox": null}}}));
    site.configure(json!({"upstreams": {"freed": {"sandbox": false}, "caught": {"sandbox": null}}}));

    let report = site.run(&["diff", "--base", "HEAD", "--format", "json"]).exits(1).json();
    let loosened = report["settings"].as_array().unwrap().iter().filter(|it| it["loosens_sandbox"] == true);
    let keys: Vec<_> = loosened.map(|it| it["key"].as_str().unwrap().replace("upstreams.", "")).collect();
    let expected = ["memory", "network", "open_files", "write"].map(|key| format!("looser.sandbox.{key}"));
    assert_eq!(keys, [&["empty.sandbox".to_owned(), "freed.sandbox".to_owned()], &expected[..]].concat());
    site.run(&["diff", "--base", "HEAD"]).says("Loosened sandboxes");
}
