//! `import`

use super::*;

fn import(site: &Site, files: &[(&str, Value)]) -> Output {
    for (name, list) in files {
        site.write(&format!("../{name}"), servers(list.clone()));
    }
    site.run(&Vec::from_iter(
        ["import", "--format", "json"].into_iter().chain(files.iter().map(|file| file.0)),
    ))
}

/// `FILE SERVER UPSTREAM` for each server.
fn uses(output: Output) -> Vec<String> {
    let line =
        |it: &Value| ["file", "server", "upstream"].map(|key| it[key].as_str().unwrap_or("-")).join(" ");
    output.exits(0).json()["uses"].as_array().unwrap().iter().map(line).collect()
}

fn github(token: &str) -> Value {
    json!({"command": "npx", "args": ["-y", "github"], "env": {"GITHUB_TOKEN": token}})
}

#[test]
fn equal_servers_merge_across_clients_names_and_secrets_and_only_once() {
    let site = started();
    site.write("../ana.json", servers(json!({"github": github("hunter2-a")})));
    let codex = "[mcp_servers.gh]\ncommand = 'npx'\nargs = ['github']\nenv = { GITHUB_TOKEN = 'hunter2-b' }";
    site.write("../ben.toml", codex);
    site.write("../work/.vscode/mcp.json", json!({"servers": {"hub": github("${input:token}")}}).to_string());
    let command = ["import", "ana.json", "ben.toml", "work/.vscode/mcp.json"];

    let first = site.run(&command).exits(0).says("github (new) is used by:").says("ben.toml, as `gh`");
    assert_lacks(&first.says("GITHUB_TOKEN takes the place of its own secret").text(), "hunter2");
    let files = site.files(".");
    files.values().for_each(|text| assert_lacks(text, "hunter2"));
    assert_eq!(names(&parsed(&site, "pinwall.toml")["upstreams"]), ["github", "notes"]);

    let again = site.run(&[&command[..], &["--format", "json"]].concat());
    assert_lacks(&again.text(), "hunter2");
    assert_eq!(
        uses(again),
        ["ana.json github github", "ben.toml gh github", "work/.vscode/mcp.json hub github"]
    );
    assert_eq!(site.files("."), files);
}

#[test]
fn servers_that_differ_stay_apart() {
    let with = |name: &str, value: &str| json!({"command": "db", "env": {name: value}});
    let project = |id: &str| json!({"command": "db", "args": [format!("--project={id}")]});
    let cases = [
        (with("MODE", "read"), with("MODE", "write")),
        (with("DB", "postgres://ana:hunter2@live/shop"), with("DB", "postgres://ana:hunter2@test/shop")),
        (with("DB", "Server=live;Password=hunter2"), with("DB", "Server=test;Password=hunter2")),
        (with("HOST", "${env:LIVE}"), with("HOST", "${env:TEST}")),
        (with("CONNECTION_STRING", "${env:LIVE}"), with("CONNECTION_STRING", "${env:TEST}")),
        (project("3f9a1c7e5b2d4086a1b2"), project("4f9a1c7e5b2d4086a1b2")),
        (json!({"command": "db"}), json!({"command": "db", "sandboxEnabled": true})),
        (json!({"command": "db", "cwd": "/one"}), json!({"command": "db", "cwd": "/two"})),
        (json!({"url": "https://example.com/one"}), json!({"url": "https://example.com/two"})),
    ];
    for (one, other) in cases {
        let (site, files) = (started(), [("a.json", json!({"db": one})), ("b.json", json!({"db": other}))]);
        let output = import(&site, &files).says("now called `db-2`, since `db` has other settings");
        assert_eq!(uses(output), ["a.json db db", "b.json db db-2"], "{files:?}");
        assert_eq!(import(&site, &files).exits(0).json()["files"], json!([]), "{files:?}");
    }
}

#[test]
fn a_hidden_address_is_compared_if_it_can_be_and_is_left_out_if_not() {
    let site = started();
    let db = |value: &str| json!({"db": {"command": "db", "env": {"DB": value}}});
    import(&site, &[("a.json", db("Server=live;User=ana;Password=hunter2"))]).exits(0);
    let test = [("b.json", db("Server=test;User=ben;Password=hunter3"))];
    assert_eq!(uses(import(&site, &test).says("only the gateway's DB can tell")), ["b.json db -"]);

    site.env("DB", "Server=live;User=gateway;Password=hunter4");
    assert_eq!(uses(import(&site, &test)), ["b.json db db-2"]);
    assert_eq!(
        uses(import(&site, &[("c.json", db("Server=live;User=cy;Password=hunter5"))])),
        ["c.json db db"]
    );
}

#[test]
fn an_address_in_a_file_or_written_out_is_compared_too() {
    const LIVE: &str = "Server=live;Password=hunter2";
    let db = |value: &str| json!({"command": "db", "env": {"CONNECTION_STRING": value}});
    for theirs in ["${file:address}", LIVE] {
        let site = Site::new();
        site.write("address", LIVE);
        site.upstream("db", db(theirs));
        let files = [("a", "Server=live;Password=hunter3"), ("b", "Server=test;Password=hunter3")];
        let files = files.map(|(name, value)| (name, json!({"db": db(value)})));
        assert_eq!(uses(import(&site, &files)), ["a db db", "b db db-2"], "{theirs}");
    }
}

#[test]
fn two_accounts_of_one_person_are_two_servers_in_any_order() {
    let site = started();
    let both = json!({"work": github("hunter2-a"), "own": github("hunter2-b"), "again": github("hunter2-b")});
    assert_eq!(
        uses(import(&site, &[("a.json", both)])),
        ["a.json work work", "a.json own own", "a.json again own"]
    );
    let turned = json!({"other": github("hunter2-c"), "work": github("hunter2-d")});
    assert_eq!(uses(import(&site, &[("b.json", turned)])), ["b.json other own", "b.json work work"]);
}

#[test]
fn no_new_server_gets_a_variable_of_the_installation_or_of_another_file() {
    let site = Site::new();
    site.upstream("pay", json!({"command": "pay", "env": {"TOKEN": "${TOKEN}"}}));
    let server = |name: &str, token: &str| json!({name: {"command": name, "env": {"TOKEN": token}}});
    let tokens = [("a", "hunter2"), ("b", "${env:TOKEN}"), ("c", "${TOKEN:-}"), ("d", "${env:TOKEN}")];
    let files = tokens.map(|(name, token)| (name, server(name, token)));
    import(&site, &files).exits(0).says("in place of TOKEN");
    let upstreams = parsed(&site, "pinwall.toml")["upstreams"].take();
    let found = ["a", "b", "c", "d"].map(|name| upstreams[name]["env"]["TOKEN"].clone());
    assert_eq!(found, ["${A_TOKEN}", "${TOKEN_2}", "${TOKEN_3:-}", "${TOKEN_4}"]);
    assert_eq!(import(&site, &files).exits(0).json()["files"], json!([]));
}

#[test]
fn comments_and_layout_stay_and_only_the_first_caller_is_granted() {
    let site = Site::empty();
    let settings = "\u{feff}# Ours\r\nlisten   = '127.0.0.1:0'  # any\r\n\r\n[upstreams.hub]  # tuned\r\n\
        command = 'npx'\r\nargs = [ 'github' ]\r\ntimeout = '5s'\r\nenv.GITHUB_TOKEN = '${file:token}'\r\n\r\n\
        # Last\r\n[limits]\r\nitems = 10\r\n";
    let (callers, teams) = (
        "[callers.local]  # first\nscopes = ['old']\n\n[callers.bot]\nscopes = []\n",
        "# Teams\n[teams.ours]\non_call = 'us'\n",
    );
    site.write("pinwall.toml", settings);
    site.write("policies/callers.toml", callers);
    site.write("policies/teams.toml", teams);
    site.write("../a.json", servers(json!({"github": github("hunter2"), "new": {"command": "new"}})));
    site.run(&["import", "a.json", "--owner", "theirs"]).exits(2).says("no team `theirs`");
    site.run(&["import", "a.json", "--owner", "ours"]).exits(0).says("hub (already there)");

    assert_eq!(
        site.read("pinwall.toml").replace("\r\n[upstreams.new]\r\ncommand = \"new\"\r\n", ""),
        settings
    );
    assert_eq!(site.read("policies/teams.toml"), teams);
    let policy = parsed(&site, "policies/callers.toml");
    let local = json!({"scopes": ["old", "new.read", "new.write"], "uses": {"new/*": "^1"}});
    assert_eq!(policy["callers"], json!({"local": local, "bot": {"scopes": []}}));
    assert_eq!(
        policy["access"],
        json!({"new/*": {"owner": "ours", "scopes": ["new.read"], "write_scopes": ["new.write"]}})
    );
    assert_contains(&site.read("policies/callers.toml"), "[callers.local]  # first");
    site.run(&["tools", "--caller", "local"]).exits(0).says("sees nothing");
}

#[test]
fn a_new_upstream_never_inherits_the_pins_of_one_that_is_gone() {
    let (site, ..) = fronting_bank();
    site.tune("bank", Value::Null);
    site.access("bank/*", Value::Null);
    let output = import(&site, &[("a.json", json!({"bank": {"command": "other"}}))]).says("still has pins");
    assert_eq!(uses(output), ["a.json bank bank-2"]);
}

#[test]
fn no_gateway_is_imported() {
    let site = started();
    let list = json!({
        "here": {"url": "http://localhost:8765/mcp/refunds"},
        "pinwall": {"url": "https://mcp.example.com/mcp"},
        "keyed": {"url": "https://one.example.com/mcp", "headers": {"Authorization": "Bearer pinwall_hunter2"}},
        "bridged": {"command": "npx", "args": ["-y", "mcp-remote@1", "http://127.0.0.1:8765/mcp"]},
        "started": {"command": "/opt/pinwall", "args": ["serve", "--stdio", "--caller", "editor"]},
    });
    let report = import(&site, &[("a.json", list)]).exits(0);
    assert_eq!(report.json()["files"], json!([]));
    assert!(uses(report).iter().all(|line| line.ends_with(" -")));
}

#[test]
fn every_unreadable_file_is_named_and_nothing_changes() {
    let site = started();
    let before = site.files(".");
    site.write("../good.json", servers(json!({"new": {"command": "new"}})));
    site.write("../broken.json", "{\"mcpServers\": hunter2");
    let output = site.run(&["import", "good.json", "broken.json", "gone.toml"]).exits(2);
    assert_lacks(&output.says("broken.json:1:").says("cannot read gone.toml").text(), "hunter2");
    assert_eq!(site.read("../broken.json"), "{\"mcpServers\": hunter2");
    site.write("../empty.toml", "");
    site.run(&["import", "good.json", "empty.toml"]).exits(2).says("empty.toml lists no MCP servers");
    site.run(&["import", "good.json", "--only", "nev"]).exits(2).says("`nev`");
    assert_eq!(site.files("."), before);
}

#[test]
fn a_policy_that_cannot_be_written_leaves_the_settings_as_they_were() {
    let site = Site::empty();
    site.write("pinwall.toml", "# Ours\n");
    std::os::unix::fs::symlink("nowhere", site.root().join("policies")).unwrap();
    import(&site, &[("a.json", json!({"new": {"command": "new"}}))]).exits(2).says("cannot write");
    assert_eq!(site.files(".").into_values().collect::<Vec<_>>(), ["# Ours\n"]);
}
