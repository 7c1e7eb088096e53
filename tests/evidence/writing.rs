//! Where the folder goes, what it is read from, and what stays out of it.

use super::*;

#[test]
fn it_neither_overwrites_a_folder_nor_leaves_half_of_one() {
    let (site, _bank) = bank();
    call_once(&site);
    let reports = site.scratch().join("reports");
    fs::create_dir_all(reports.join("taken")).unwrap();
    let write =
        |flags: &[&str]| site.run(&[&["evidence", "--since", "1d", "--out"], flags].concat()).exits(2);
    write(&["reports/taken"]).says("never overwritten");
    write(&["reports/new", "--checkpoint", "nowhere.ndjson"]).says("nowhere.ndjson");
    write(&["reports/new", "--until", "2d"]).says("the period is empty");
    assert_eq!(fs::read_dir(&reports).unwrap().count(), 1);
    assert_eq!(fs::read_dir(reports.join("taken")).unwrap().count(), 0);
}

#[test]
fn one_day_as_both_bounds_is_that_day() {
    let (site, _bank) = bank();
    call_once(&site);
    let day = site.audit()[0]["time"].as_str().unwrap()[..10].to_owned();
    let written =
        site.run(&["evidence", "--since", &day, "--until", &day, "--format", "json"]).exits(0).json();
    assert_eq!(written["summary"]["configurations"], 1);
    assert!(site.scratch().join(written["folder"].as_str().unwrap()).join("index.html").exists());
}

#[test]
fn a_broken_chain_is_on_the_first_page() {
    let (site, _bank) = bank();
    call_once(&site);
    replace_in(&chains_in(&site.root().join(".pinwall/audit"))[0], "alice", "mallory");
    let evidence = Evidence::with(&site, &["--since", "1d"], 1);
    assert_contains(&evidence.read("index.html"), "NOT INTACT");
    assert_eq!(evidence.data()["intact"], false);
}

#[test]
fn no_secret_reaches_the_folder() {
    let (site, _bank) = bank();
    site.env("BANK_TOKEN", "from-a-variable-4f9a8b");
    site.tune("bank", json!({"headers": {"X-Token": "${BANK_TOKEN}", "X-Other": "written-inline-7c6d5e"}}));
    commit_all(&site.root(), &[]);
    call_once(&site);
    site.write("pins/bank/stray.json", "left-beside-pins-1a2b3c");
    let audit = site.root().join(".pinwall/audit");
    fs::write(audit.join("stray.jsonl"), "left-beside-chains-9z8y7x\n").unwrap();
    let (private, public) = (site.read(".pinwall/audit-signing-key.pem"), files_under(&audit.join("keys")));
    let both = site.write("both.pem", private.clone() + public.values().next().unwrap());

    let evidence = Evidence::with(&site, &["--since", "1d", "--key", &both], 1);
    let everything: String = files_under(&evidence.0).into_values().collect();
    for secret in ["4f9a8b", "7c6d5e", "1a2b3c", "9z8y7x"].map(|end| format!("-{end}")) {
        assert_lacks(&everything, &secret);
    }
    assert_lacks(&everything, private.lines().nth(1).unwrap());
    assert_lacks(&everything, "sha256:");
}

#[test]
fn running_replicas_are_read_from_the_store_up_to_a_checkpoint_after_the_period() {
    let (site, _bank) = bank();
    site.configure(json!({"audit": {"sinks": ["store"], "checkpoint_interval": "100ms"}}));
    let replicas = [site.serve(), site.serve()];
    let checkpoints = site.root().join(".pinwall/audit/checkpoints.ndjson");
    let call_all = |caller| {
        for replica in &replicas {
            let before = fs::read(&checkpoints).unwrap();
            replica.client(caller).call("bank_balance", json!({})).ran();
            eventually("a checkpoint", || fs::read(&checkpoints).unwrap() != before);
        }
    };
    call_all("alice");
    let until = now();
    ["alice", "bob"].into_iter().for_each(call_all);

    let evidence = Evidence::with(&site, &["--since", "1d", "--until", &until], 0);
    assert_eq!(evidence.data()["runs"].as_array().unwrap().len(), 2);
    assert_eq!(evidence.chains().len(), 2);
    evidence.chains().iter().for_each(|chain| assert_lacks(&fs::read_to_string(chain).unwrap(), "\"bob\""));

    // Checkpoints that were kept elsewhere have gone on since.
    let whole = Evidence::of(&site);
    call_all("bob");
    replicas.iter().for_each(|replica| drop(replica.stop()));
    call_once(&site);
    for evidence in [evidence, whole] {
        evidence.verify(&["--checkpoint", checkpoints.to_str().unwrap()]).exits(0);
    }
}
