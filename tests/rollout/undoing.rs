//! `connect --undo`, and the backups that it rests on.

use std::os::unix::fs::PermissionsExt;

use super::*;

const CLAUDE: &str = "../.claude.json";

#[test]
fn it_goes_back_through_every_connect_and_withdraws_the_keys() {
    let (site, bank, _port) = fronting_bank();
    let policy = site.read("policies/main.toml");
    let is_keys = |line: &&str| line.starts_with("keys");
    let spread = |line: &str| line.replace('[', "[\n  ").replace(']', ", # ours\n]");
    let policy =
        policy.lines().filter(is_keys).fold(policy.clone(), |all, line| all.replace(line, &spread(line)));
    site.write("policies/main.toml", &policy);
    let original = servers(json!({"bank": bank}));
    site.write(CURSOR, &original);
    site.run(&["connect", "cursor", "--yes"]).exits(0);
    site.run(&["connect", "cursor", "--caller", "bob", "--yes"]).exits(0);
    let key = key_in(&site.read(CURSOR)).to_owned();

    site.run(&["connect", "cursor", "--undo"]).exits(0).says("as it was before");
    assert_eq!((site.read(CURSOR), site.read("policies/main.toml")), (original, policy));
    assert_eq!(Client::new(site.serve().address, Some(&key), MODERN).greet().status, 401);
    site.files(".pinwall/backups").values().for_each(|text| assert_lacks(text, "mcpServers"));
    site.run(&["connect", "cursor", "--undo"]).exits(1).says("no record");
}

#[test]
fn a_backup_is_private_and_stays_out_of_git() {
    let (site, bank, _port) = fronting_bank();
    git(&site, "site", &["init"]);
    let original = servers(json!({"bank": bank}));
    site.write(CURSOR, &original);
    let report = site.run(&["connect", "cursor", "--yes", "--format", "json"]).exits(0).json();
    let backup = Path::new(report["backup"].as_str().unwrap());
    assert_eq!(fs::read_to_string(backup).unwrap(), original);
    for path in backup.ancestors().take(3) {
        assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
    assert_lacks(&git(&site, "site", &["status", "--short", "--untracked-files=all"]), "backups");
}

#[test]
fn a_file_that_the_client_rewrote_is_left_alone_unless_it_is_merged() {
    let (site, bank, _port) = fronting_bank();
    let projects = json!({"/work": {"mcpServers": {"money": bank}}});
    site.write(CLAUDE, json!({"starts": 1, "mcpServers": {"bank": bank}, "projects": projects}).to_string());
    site.run(&["connect", "claude-code", "--yes"]).exits(0);
    let since = json!({"starts": 2, "mcpServers": {"new": {"command": "new"}}});
    let rewritten = patched(parsed(&site, CLAUDE), since).to_string();
    site.write(CLAUDE, &rewritten);

    site.run(&["connect", "claude-code", "--undo"]).exits(1).says(".claude.json has changed").says("--merge");
    assert_eq!(site.read(CLAUDE), rewritten);
    // The file is then just as the last `connect` left it, and still not the first one's.
    site.run(&["connect", "claude-code", "--stdio", "--yes"]).exits(0);
    site.run(&["connect", "claude-code", "--undo"]).exits(1).says("--merge");

    site.run(&["connect", "claude-code", "--undo", "--merge"]).exits(0);
    let list = json!({"bank": bank, "new": {"command": "new"}});
    assert_eq!(parsed(&site, CLAUDE), json!({"starts": 2, "mcpServers": list, "projects": projects}));
}

#[test]
fn a_merge_loses_neither_a_new_entry_nor_the_old_one_of_its_name() {
    let (site, bank, _port) = fronting_bank();
    let original = servers(json!({"bank": bank}));
    site.write(CURSOR, &original);
    site.run(&["connect", "cursor", "--yes"]).exits(0);
    let new = json!({"mcpServers": {"bank": {"command": "new"}}});
    site.write(CURSOR, patched(parsed(&site, CURSOR), new.clone()).to_string());
    site.run(&["connect", "cursor", "--undo", "--merge"]).exits(0).says("the old one is in");
    assert_eq!(parsed(&site, CURSOR), new);
    assert!(site.files(".pinwall/backups").values().any(|text| *text == original));
}

#[test]
fn a_file_that_is_gone_comes_back_whole() {
    let (site, bank, _port) = fronting_bank();
    let original = servers(json!({"bank": bank, "own": {"command": "own"}}));
    let file = site.write(CURSOR, &original);
    site.run(&["connect", "cursor", "--yes"]).exits(0);
    fs::remove_file(file).unwrap();
    site.run(&["connect", "cursor", "--undo", "--merge"]).exits(0);
    assert_eq!(site.read(CURSOR), original);
}
