//! `connect`: what it removes, and how the client then gets in.

use std::{
    io::{Read, Write},
    os::unix::fs::symlink,
};

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use super::*;
use crate::identity::Issuer;

const DESKTOP: &str = "../.config/Claude/claude_desktop_config.json";
const PUBLIC_URL: &str = "https://mcp.example.com/mcp";

#[test]
fn only_what_this_caller_gets_from_the_gateway_is_removed() {
    let (site, bank, _port) = fronting_bank();
    let (unpinned, hidden) =
        (site.mock("unpinned", Transport::Http, MODERN), site.mock("hidden", Transport::Http, MODERN));
    site.pin_tools(&hidden, &["balance"]);
    site.access("hidden/*", json!({"scopes": ["other"]}));
    let list = json!({
        "money": bank,
        "off": patched(bank.clone(), json!({"disabled": true})),
        "bank": {"command": "other", "env": {"API_TOKEN": "hunter2"}},
        "unpinned": unpinned.connection(),
        "hidden": hidden.connection(),
    });
    site.write(CURSOR, servers(list.clone()));
    let output = site.run(&["connect", "cursor", "--yes"]).exits(0).says("- money").says("Bearer (hidden)");
    let output = output.says("nothing of `unpinned` is pinned").says("sees nothing of `hidden`");
    ["hunter2", key_in(&site.read(CURSOR))].iter().for_each(|secret| assert_lacks(&output.text(), secret));

    let now = parsed(&site, CURSOR)["mcpServers"].take();
    assert_eq!(patched(now.clone(), json!({"pinwall": null})), patched(list, json!({"money": null})));
    let _gateway = site.serve();
    assert!(
        over_http(&now["pinwall"]["url"], &now["pinwall"]["headers"]["Authorization"])
            .call("bank_balance", json!({}))
            .succeeded()
    );
    assert_eq!(parsed(&site, "pinwall.toml")["secret_files"], json!(["~/.cursor/mcp.json"]));
}

/// A gateway whose `db` has its address in a variable, and a client's entry for `db` with this address.
fn fronting_db(address: &str) -> (Site, Value, Port) {
    let site = Site::new();
    site.caller("local", json!({}));
    let db = site.mock("db", Transport::Stdio, MODERN);
    site.pin_tools(&db, &["balance"]);
    site.tune("db", json!({"env": {"DB": "${DB}"}}));
    let port = site.fix_port();
    (site, patched(db.connection(), json!({"env": {"DB": address}})), port)
}

#[test]
fn a_server_that_may_be_another_stays_until_its_address_can_be_compared() {
    let (site, db, _port) = fronting_db("Server=test;Password=hunter2");
    site.write(CURSOR, servers(json!({"db": db})));
    let left = || names(&parsed(&site, CURSOR)["mcpServers"]).join(" ");
    site.run(&["connect", "cursor", "--yes"]).exits(0).says("only the gateway's DB can tell");
    assert_eq!(left(), "db pinwall");
    for (address, entries) in [("live", "db pinwall"), ("test", "pinwall")] {
        site.env("DB", &format!("Server={address};Password=hunter3"));
        site.run(&["connect", "cursor", "--yes"]).exits(0);
        assert_eq!(left(), entries);
    }
}

#[test]
fn a_gateway_that_the_client_starts_fronts_only_the_address_that_it_gets() {
    let address = |host: &str| json!({"host": host, "password": "hunter2"}).to_string();
    let (site, db, _port) = fronting_db(&address("test"));
    site.write(DESKTOP, servers(json!({"db": db})));
    assert_lacks(&site.run(&["connect", "claude-desktop", "--yes"]).exits(0).text(), "hunter2");
    assert_eq!(names(&parsed(&site, DESKTOP)["mcpServers"]), ["pinwall"]);

    let live = json!({"mcpServers": {"db": patched(db, json!({"env": {"DB": address("live")}}))}});
    site.write(DESKTOP, patched(parsed(&site, DESKTOP), live).to_string());
    site.run(&["connect", "claude-desktop"]).exits(0).says("can tell").says("nothing to change");
    site.env("DB", &address("live"));
    site.run(&["connect", "claude-desktop"]).exits(0).says("another value for DB").says("nothing to change");
}

#[test]
fn nothing_is_written_without_a_yes() {
    let (site, bank, _port) = fronting_bank();
    site.write(CURSOR, servers(json!({"bank": bank})));
    let before = site.files("..");
    site.run(&["connect", "cursor"]).exits(1).says("- bank").says("--yes");
    assert_eq!(site.run(&["connect", "cursor", "--format", "json"]).exits(1).json()["written"], false);
    assert_eq!(on_terminal(site.command(&["connect", "cursor"]), &[""]).0, 1);
    assert_eq!(site.files(".."), before);
    assert_eq!(on_terminal(site.command(&["connect", "cursor"]), &["y"]).0, 0);
    assert_eq!(names(&parsed(&site, CURSOR)["mcpServers"]), ["pinwall"]);
}

#[test]
fn a_file_that_changes_while_the_question_stands_is_left_alone() {
    let (site, bank, _port) = fronting_bank();
    site.write(CURSOR, servers(json!({"bank": bank})));
    let installation = || (site.read("pinwall.toml"), site.read("policies/main.toml"));
    let before = installation();
    let keyboard = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    grantpt(&keyboard).and_then(|()| unlockpt(&keyboard)).unwrap();
    let path = ptsname(&keyboard, Vec::new()).unwrap().into_string().unwrap();
    let terminal = || fs::File::options().read(true).write(true).open(&path).unwrap();
    let command =
        site.command(&["connect", "cursor"]).stdin(terminal()).stdout(terminal()).stderr(terminal()).spawn();
    let (mut child, mut keyboard, mut screen) = (command.unwrap(), fs::File::from(keyboard), Vec::new());
    while !screen.ends_with(b"[y/N]") {
        let mut byte = [0];
        keyboard.read_exact(&mut byte).unwrap();
        screen.extend(byte);
    }
    site.write(CURSOR, "{}");
    keyboard.write_all(b"y\n").unwrap();
    let _ = keyboard.read_to_end(&mut screen);

    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert_contains(&String::from_utf8_lossy(&screen), "mcp.json changed meanwhile");
    assert_eq!((site.read(CURSOR), installation()), ("{}".to_owned(), before));
    site.run(&["connect", "cursor", "--undo"]).exits(1).says("no record");
}

#[test]
fn connecting_again_keeps_the_caller_the_key_and_the_users_additions() {
    let (site, bank, _port) = fronting_bank();
    site.write(CURSOR, servers(json!({"bank": bank})));
    site.run(&["connect", "cursor", "--caller", "alice", "--yes"]).exits(0);
    let before = site.files("..");
    site.run(&["connect", "cursor"]).exits(0).says("connected already");
    assert_eq!(site.files(".."), before);

    let entry = patched(parsed(&site, CURSOR)["mcpServers"]["pinwall"].take(), json!({"timeout": 90}));
    site.write(CURSOR, servers(json!({"gateway": entry, "bank": bank})));
    site.run(&["connect", "cursor", "--yes"]).exits(0);
    assert_eq!(parsed(&site, CURSOR), json!({"mcpServers": {"gateway": entry}}));
}

#[test]
fn no_key_goes_where_git_could_take_it() {
    let (site, bank, _port) = fronting_bank();
    let list = servers(json!({"bank": bank}));
    git(&site, "dotfiles", &["init"]);
    symlink(site.write("../dotfiles/claude.json", &list), site.scratch().join(".claude.json")).unwrap();
    site.write("../work/.mcp.json", &list);
    for file in [".claude.json", "work/.mcp.json"] {
        site.run(&["connect", "claude-code", "--file", file, "--yes"]).exits(0).says("PINWALL_KEY set");
        let entry = parsed(&site, &format!("../{file}"))["mcpServers"]["pinwall"].take();
        assert_eq!(entry["headers"], json!({"Authorization": "Bearer ${PINWALL_KEY}"}));
    }
    site.run(&["connect", "zed", "--file", "work/.zed/settings.json", "--yes"]).exits(1).says("--stdio");

    site.write("../dotfiles/.gitignore", ".mcp.json");
    site.run(&["connect", "claude-code", "--file", "dotfiles/.mcp.json", "--yes"]).exits(0);
    assert_contains(&site.read("../dotfiles/.mcp.json"), "Bearer pinwall_");
}

#[test]
fn a_client_that_starts_the_gateway_hands_it_the_secrets_or_keeps_the_server() {
    let site = Site::new();
    site.caller("local", json!({}));
    let mut list = json!({});
    let mocks = [("bank", "hunter2-bank"), ("mail", "${env:MAIL_TOKEN}")].map(|(name, token)| {
        let (mock, variable) =
            (site.mock(name, Transport::Http, MODERN), format!("{}_TOKEN", name.to_uppercase()));
        site.tune(name, json!({"headers": {"Authorization": format!("Bearer ${{{variable}}}")}}));
        site.env(&variable, "the-operators");
        site.pin_tools(&mock, &["balance"]);
        list[name] = json!({"url": mock.url(), "headers": {"Authorization": format!("Bearer {token}")}});
        mock
    });
    site.write(DESKTOP, servers(list.clone()));
    let output =
        site.run(&["connect", "claude-desktop", "--yes"]).exits(0).says("would start without MAIL_TOKEN");
    assert_lacks(&output.text(), "hunter2");
    let now = parsed(&site, DESKTOP)["mcpServers"].take();
    assert_eq!(names(&now), ["mail", "pinwall"]);
    assert!(over_stdio(&site, &now["pinwall"]).call("bank_balance", json!({})).succeeded());
    assert_eq!(mocks[0].calls("balance")[0].headers["authorization"], "Bearer hunter2-bank");
    site.run(&["connect", "claude-desktop"]).exits(0).says("connected already");

    site.write("../work/.mcp.json", servers(list));
    site.run(&["connect", "claude-code", "--file", "work/.mcp.json", "--stdio", "--yes"]).exits(0);
    assert_eq!(names(&parsed(&site, "../work/.mcp.json")["mcpServers"]), ["bank", "mail", "pinwall"]);
}

#[test]
fn people_who_sign_in_get_only_the_url_and_lose_only_what_their_groups_see() {
    let (site, bank, _port) = fronting_bank();
    Issuer::in_file(&site, "corp");
    site.configure(json!({"public_url": PUBLIC_URL}));
    site.policy(
        json!({"groups": {"staff": {"issuer": "corp", "members": ["Staff"], "scopes": [READ_SCOPE]}}}),
    );
    site.write(CURSOR, servers(json!({"bank": bank})));
    site.run(&["connect", "cursor", "--yes"]).exits(0).says("--groups");
    assert_eq!(parsed(&site, CURSOR)["mcpServers"], json!({"pinwall": {"url": PUBLIC_URL}, "bank": bank}));
    site.run(&["connect", "cursor", "--groups", "staff", "--yes"]).exits(0);
    assert_eq!(parsed(&site, CURSOR)["mcpServers"], json!({"pinwall": {"url": PUBLIC_URL}}));

    site.run(&["connect", "claude-desktop", "--yes"]).exits(0).says("Node.js");
    let entry = parsed(&site, DESKTOP)["mcpServers"]["pinwall"].take();
    assert_eq!((&entry["command"], &entry["args"][2]), (&json!("npx"), &json!(PUBLIC_URL)));
    site.run(&["connect", "claude-desktop"]).exits(0).says("connected already");
    site.run(&["connect", "cursor", "--stdio"]).exits(2).says("--caller");
}

#[test]
fn a_central_gateways_key_is_never_made_in_a_clone() {
    let (site, ..) = fronting_bank();
    site.configure(json!({"public_url": PUBLIC_URL}));
    let policy = site.read("policies/main.toml");
    site.run(&["connect", "cursor", "--yes"]).exits(0);
    assert_contains(&site.read(CURSOR), "Bearer ${env:PINWALL_KEY}");
    site.run(&["connect", "claude-desktop", "--yes"]).exits(1).says("export a key");
    site.env("PINWALL_KEY", &api_key("bob"));
    assert_lacks(&site.run(&["connect", "claude-desktop", "--yes"]).exits(0).text(), &api_key("bob"));
    assert_eq!(
        parsed(&site, DESKTOP)["mcpServers"]["pinwall"]["env"],
        json!({"PINWALL_KEY": api_key("bob")})
    );
    assert_eq!(site.read("policies/main.toml"), policy);
}

#[test]
fn a_file_that_would_not_work_afterwards_is_named_and_left_as_it_was() {
    let (site, bank, _port) = fronting_bank();
    let allowed = json!({"mcpServers": {"bank": bank}, "mcp": {"allowed": ["bank"]}}).to_string();
    let cases = [
        ("cursor", "a.json", "{\"mcpServers\": hunter2".to_owned(), 2, "a.json:1:"),
        (
            "cursor",
            "b.json",
            json!({"servers": {"bank": bank}}).to_string(),
            2,
            "b.json has its servers elsewhere",
        ),
        ("cursor", "c.json", servers(json!({"pinwall": {"command": "mine"}})), 1, "another --name"),
        (
            "cursor",
            "d.json",
            servers(json!({"pinwall": {"url": PUBLIC_URL}})),
            1,
            "`--name pinwall` to replace",
        ),
        ("codex", "e.json", "{}".to_owned(), 2, "does not read"),
        (
            "codex",
            "f.toml",
            format!("mcp_servers = {{ bank = {{ url = {} }} }}", bank["url"]),
            2,
            "f.toml is laid out",
        ),
        // Without the entry, the alias would stand for the earlier anchor.
        (
            "goose",
            "g.yaml",
            format!(
                "old: &t 1\nextensions:\n  bank:\n    uri: {}\n    timeout: &t 2\nnew: *t\n",
                bank["url"]
            ),
            2,
            "g.yaml is laid out",
        ),
        ("gemini", "settings.json", allowed, 1, "switch off"),
    ];
    for (client, name, content, code, message) in cases {
        site.write(&format!("../{name}"), content);
        let before = site.files("..");
        assert_lacks(
            &site.run(&["connect", client, "--file", name, "--yes"]).exits(code).says(message).text(),
            "hunter2",
        );
        assert_eq!(site.files(".."), before);
    }
}
