//! Approvals and suspensions.

use super::*;

#[test]
fn an_approval_has_its_request_its_decision_and_its_call() {
    let (site, _bank) = bank();
    let gateway = site.serve();
    let close = |account: &str| gateway.client("alice").call("bank_close", json!({"account": account}));
    let ask =
        |account| close(account).refused("approval_required")["approvalId"].as_str().unwrap().to_owned();
    let (granted, _, denied) = (ask("a-1"), ask("a-1"), ask("a-2"));
    let reason = "=1+1 <script>alert(1)</script>";
    site.run(&["approvals", "grant", &granted, "--by", "grace", "--reason", reason]).exits(0);
    close("a-1").ran();
    gateway.stop();
    // No gateway takes this one into a chain.
    site.run(&["approvals", "deny", &denied, "--by", "heidi", "--reason", "wrong account"]).exits(0);

    let evidence = Evidence::of(&site);
    let approvals = serde_json::from_str(&evidence.read("approvals.json")).unwrap();
    assert_eq!(
        columns(&approvals, &["/event", "/approval_id", "/approver"]),
        [
            format!("refusal {granted} -"),
            format!("refusal {denied} -"),
            format!("decision {granted} grace"),
            format!("send {granted} grace"),
            format!("decision {denied} heidi"),
        ]
    );
    let page = evidence.read("approvals.html");
    ["alert(1)", "wrong account", "in no chain yet"].iter().for_each(|part| assert_contains(&page, part));
    assert_lacks(&page, "<script");
    assert_contains(&evidence.read("approvals.csv"), "\"'=1+1");
}

#[test]
fn a_suspension_counts_if_it_reaches_into_the_period() {
    let (site, _bank) = bank();
    let decide = |words: &str| {
        site.run(&Vec::from_iter(words.split(' ').chain(["--by", "grace", "--reason", "incident"]))).exits(0);
        // Each goes into a chain of its own.
        call_once(&site);
    };
    ["suspend bank/transfer", "resume bank/transfer", "suspend bank/close", "suspend --caller bob"]
        .into_iter()
        .for_each(decide);
    let since = now();
    decide("resume bank/close");
    let until = now();
    ["resume --caller bob", "suspend bank/transfer"].into_iter().for_each(decide);

    let evidence = Evidence::with(&site, &["--since", &since, "--until", &until], 0);
    assert_eq!(
        columns(
            &evidence.data()["suspensions"],
            &["/kind", "/name", "/suspended/reason", "/resumed/by", "/is_in_log"]
        ),
        ["item bank/close incident grace true", "caller bob incident - true"]
    );
    assert_contains(&evidence.read("suspensions.html"), "before the period");

    // Its chain is from before the period, and so is not missed in the folder.
    let log = site.root().join(".pinwall/audit");
    let holds_it = |path: &PathBuf| fs::read_to_string(path).unwrap().contains(r#""caller":"bob""#);
    chains_in(&log).into_iter().filter(holds_it).for_each(|path| fs::remove_file(path).unwrap());
    let evidence = Evidence::with(&site, &["--since", &since, "--until", &until], 1);
    assert_contains(&evidence.read("index.html"), "the whole chain is missing");

    // The store still knows of one whose record is gone.
    fs::remove_dir_all(log).unwrap();
    assert_eq!(
        columns(&Evidence::of(&site).data()["suspensions"], &["/name", "/is_in_log"]),
        ["bank/transfer false"]
    );
}
