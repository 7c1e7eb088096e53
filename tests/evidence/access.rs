//! Who could use what, under each configuration that was live.

use super::*;

/// For each configuration, the items that a caller could use.
fn items_of(evidence: &Evidence, caller: &str) -> Vec<String> {
    let items = |configuration: &Value| {
        let Some(file) = configuration["views"].as_str() else { return "not known".to_owned() };
        let views: Vec<Value> = serde_json::from_str(&evidence.read(file)).unwrap();
        let view = views.iter().find(|view| columns(&view["who"], &["/name"]).contains(&caller.into()));
        view.map_or("no entry".into(), |view| columns(&view["items"], &["/item"]).join(" "))
    };
    evidence.data()["configurations"].as_array().unwrap().iter().map(items).collect()
}

#[test]
fn only_configurations_that_were_live_in_the_period_count() {
    let (site, _bank) = bank();
    let root = site.root();
    let give_bob = |scopes: &[&str]| {
        site.caller("bob", json!({"scopes": scopes}));
        commit_all(&root, &[])
    };
    call_once(&site);
    let reading = give_bob(&[READ_SCOPE]);
    let gateway = site.serve();
    let since = now();
    let writing = give_bob(&[WRITE_SCOPE]);
    gateway.client("bob").await_refusal("bank_close", Some("approval_required"));
    gateway.stop();
    give_bob(&["never.deployed"]);
    let until = now();
    give_bob(&[]);
    call_once(&site);

    let evidence = Evidence::with(&site, &["--since", &since, "--until", &until], 0);
    assert_eq!(items_of(&evidence, "bob"), ["bank/balance", "bank/close bank/transfer"]);
    assert_eq!(columns(&evidence.data()["configurations"], &["/commit/id"]), [reading, writing]);
    assert_contains(&evidence.read("access.csv"), r#""bob","bank/close","1.0.0","irreversible","always""#);
    assert_eq!(evidence.chains().len(), 1);
    let later = evidence.data()["configurations"][1]["config_hash"].as_str().unwrap()[7..19].to_owned();
    let gained = r#"data-label="Gained"><bdi class="plain code">bank/close, bank/transfer<"#;
    assert_contains(&evidence.read(&format!("access-{later}.html")), gained);
}

#[test]
fn uncommitted_files_are_known_only_while_they_can_be_found() {
    let (site, _bank) = bank();
    site.caller("eve", json!({"scopes": [READ_SCOPE]}));
    call_once(&site);
    let evidence = Evidence::of(&site);
    assert_eq!(items_of(&evidence, "eve"), ["bank/balance"]);
    assert_contains(&evidence.read("access.html"), "in no commit");

    site.caller("eve", json!({"scopes": []}));
    let evidence = Evidence::of(&site);
    assert_eq!(items_of(&evidence, "eve"), ["not known"]);
    assert_contains(&evidence.read("index.html"), "not as committed: policies/main.toml");

    site.caller("eve", json!({"scopes": [READ_SCOPE]}));
    let late = commit_all(&site.root(), &[]);
    site.caller("eve", json!({"scopes": []}));
    let evidence = Evidence::of(&site);
    assert_eq!(items_of(&evidence, "eve"), ["bank/balance"]);
    assert_eq!(evidence.data()["configurations"][0]["commit"]["id"], late);
    assert_contains(&evidence.read("access.html"), "uncommitted when it was loaded");
}

#[test]
fn a_shallow_clone_says_what_it_lacks() {
    let (site, _bank) = bank();
    call_once(&site);
    site.caller("carol", json!({}));
    commit_all(&site.root(), &[]);
    git(site.scratch(), &["clone", "-q", "--depth", "1", "--no-local", "site", "shallow"]);
    fs::remove_dir_all(site.root().join(".git")).unwrap();
    fs::rename(site.scratch().join("shallow/.git"), site.root().join(".git")).unwrap();

    let evidence = Evidence::of(&site);
    assert_eq!(items_of(&evidence, "alice"), ["not known"]);
    assert_contains(&evidence.read("index.html"), "This clone lacks commit");
    assert_contains(&evidence.read("index.html"), "git fetch --unshallow");
    // The commit at which it is cut seems to add every pin.
    assert_eq!(columns(&evidence.data()["pin_changes"], &["/origin", "/commit"]), ["unknown -"; 3]);
}

#[test]
fn a_group_has_its_members_and_its_narrowings() {
    let (site, _bank) = bank();
    let issuer = json!({"issuer": "https://login.example.com", "audience": "pinwall", "jwks": "keys.json",
        "tenant": "retail", "require_entry": true});
    site.configure(json!({"auth": {"jwt": {"corp": issuer}}}));
    let narrow = json!({"bank/balance": {"properties": {"account": {"const": "a-1"}}}});
    let group = json!({"issuer": "corp", "members": ["Tellers"], "scopes": [READ_SCOPE], "narrow": narrow});
    site.policy(json!({"groups": {"tellers": group}}));
    call_once(&site);

    let evidence = Evidence::of(&site);
    assert_eq!(items_of(&evidence, "group tellers"), ["bank/balance"]);
    assert_eq!(items_of(&evidence, "everyone who signs in at corp"), [""]);
    let views = evidence.read(evidence.data()["configurations"][0]["views"].as_str().unwrap());
    ["puts in Tellers", "a-1"].iter().for_each(|part| assert_contains(&views, part));
}
