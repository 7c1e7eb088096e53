//! Which records of a long chain the folder holds, and which it may not lack.

use super::*;

#[test]
fn earlier_records_stay_out_unless_the_period_depends_on_them() {
    let (site, _bank) = bank();
    site.configure(json!({"audit": {"include_arguments": true, "checkpoint_interval": "100ms"}}));
    let gateway = site.serve();
    let checkpoints = || site.read(".pinwall/audit/checkpoints.ndjson");
    let signed = |words: &str| {
        eventually("a checkpoint", || {
            let chain = fs::read_to_string(&chains_in(&site.root().join(".pinwall/audit"))[0]).unwrap();
            chain.contains(words) && checkpoints().contains(&format!(r#""seq":{},"#, chain.lines().count()))
        });
    };
    let call = |account: &str| {
        gateway.client("alice").call("bank_balance", json!({"account": account})).ran();
        signed(account);
    };
    signed("start");
    call("earlier-1");
    let stale = site.write("stale.ndjson", checkpoints());
    site.caller("bob", json!({"scopes": [READ_SCOPE]}));
    let live = commit_all(&site.root(), &[]);
    signed(r#""event":"reload""#);
    call("earlier-2");
    site.run(&["suspend", "bank/close", "--by", "grace", "--reason", "incident"]).exits(0);
    signed("incident");
    call("earlier-3");
    let since = now();
    ["within-1", "within-2"].into_iter().for_each(call);
    gateway.stop();

    let kept = site.write("kept.ndjson", checkpoints());
    let evidence = Evidence::with(&site, &["--since", &since], 0);
    assert_lacks(&files_under(&evidence.0).into_values().collect::<String>(), "\"earlier-");
    evidence
        .verify(&["--checkpoint", &kept])
        .exits(0)
        .says("2 records of the folder, 0 of them from outside");
    evidence.verify(&["--checkpoint", &stale]).exits(0);
    let data = evidence.data();
    assert_eq!(data["summary"]["vouched"], data["summary"]["records"]);
    assert_eq!(
        columns(&data["runs"], &["/config_hash"]),
        columns(&data["configurations"], &["/config_hash"])
    );
    assert_eq!(columns(&data["configurations"], &["/commit/id"]), [live]);
    assert_eq!(columns(&data["suspensions"], &["/name", "/is_in_log"]), ["bank/close true"]);

    // A whole stretch of the period cannot pass for an earlier one, and an earlier record is vouched for too.
    let (path, chain) = (&evidence.chains()[0], fs::read_to_string(&evidence.chains()[0]).unwrap());
    let cut: String = chain.split_inclusive('\n').filter(|line| !line.contains("within-1")).collect();
    for (forged, finding) in [(cut, " missing"), (chain.replace("incident", "a drill"), "was rewritten")] {
        fs::write(path, forged).unwrap();
        evidence.verify(&["--checkpoint", &kept]).exits(1).says(finding);
    }
}

#[test]
fn a_view_that_was_first_shown_earlier_is_spelled_out() {
    let (site, _bank) = bank();
    site.configure(json!({"audit": {"checkpoint_interval": "100ms"}}));
    let gateway = site.serve();
    let checkpoints = || site.read(".pinwall/audit/checkpoints.ndjson");
    for _ in 0..2 {
        let before = checkpoints();
        gateway.client("alice").names(List::Tools);
        eventually("a checkpoint", || checkpoints() != before);
    }
    let since = now();
    gateway.client("alice").names(List::Tools);
    gateway.stop();
    let evidence = Evidence::with(&site, &["--since", &since], 0);
    assert_contains(&fs::read_to_string(&evidence.chains()[0]).unwrap(), r#""event":"view""#);
}

#[test]
fn damage_is_reported_and_brings_no_old_chain_along() {
    let (site, _bank) = bank();
    call_once(&site);
    let old = chains_in(&site.root().join(".pinwall/audit")).remove(0);
    fs::write(&old, fs::read_to_string(&old).unwrap() + "stray\n").unwrap();
    let since = now();
    call_once(&site);
    let evidence = Evidence::with(&site, &["--since", &since], 1);
    assert_eq!(evidence.chains().len(), 1);
    assert_contains(&evidence.read("index.html"), "In the whole log");
}
