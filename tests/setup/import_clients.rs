//! `init --from` with the files of clients that have a form of their own.

use super::import::{import, upstreams};
use crate::support::*;

fn imported(name: &str, content: impl ToString) -> (Value, Output) {
    let site = Site::empty();
    let output = import(&site, name, content).exits(0);
    site.run(&["check"]).exits(0);
    assert_lacks(&(output.text() + &site.read("pinwall.toml")), "hunter2");
    (upstreams(&site), output)
}

#[test]
fn codex() {
    let file = r#"
        model = "any"
        [mcp_servers.docs]
        command = "docs"
        args = ["${UNEXPANDED}"]
        env = { API_TOKEN = "hunter2" }
        env_vars = ["REGION", { name = "ZONE" }]
        startup_timeout_sec = 20
        tool_timeout_sec = 120.5
        disabled_tools = ["erase"]
        [mcp_servers.web]
        url = "https://example.com/mcp"
        bearer_token_env_var = "WEB_TOKEN"
        env_http_headers = { X-Team = "TEAM" }
        [mcp_servers.off]
        command = "off"
        enabled = false
    "#;
    let (found, output) = imported(".codex/config.toml", file);
    let env = json!({"API_TOKEN": "${API_TOKEN}", "REGION": "${REGION}", "ZONE": "${ZONE}"});
    let headers = json!({"Authorization": "Bearer ${WEB_TOKEN}", "X-Team": "${TEAM}"});
    let expected = json!({
        "docs": {"command": "docs", "args": ["$${UNEXPANDED}"], "env": env, "timeout": "121s"},
        "web": {"url": "https://example.com/mcp", "headers": headers},
    });
    assert_eq!(found, expected);
    let said = output.says("do not publish erase").text();
    ["UNEXPANDED", "pinwall login"].iter().for_each(|part| assert_lacks(&said, part));
}

#[test]
fn gemini() {
    let site = Site::empty();
    site.write("../.gemini/mcp-server-enablement.json", json!({"paused": {"enabled": false}}).to_string());
    let servers = json!({
        "docs": {"command": "docs", "args": ["$HOME/docs", "a$b"], "env": {"API_TOKEN": "$DOCS_TOKEN"}},
        "web": {"httpUrl": "https://example.com/mcp", "headers": {"Authorization": "Bearer $WEB_TOKEN"}},
        "Paused": {"command": "paused"},
    });
    import(&site, ".gemini/settings.json", json!({"mcpServers": servers, "tools": {"sandbox": "docker"}}))
        .exits(0);
    let expected = json!({
        "docs": {"command": "docs", "args": ["${HOME}/docs", "a$b"], "env": {"API_TOKEN": "${DOCS_TOKEN}"},
            "sandbox": {"network": true}},
        "web": {"url": "https://example.com/mcp", "headers": {"Authorization": "Bearer ${WEB_TOKEN}"}},
    });
    assert_eq!(upstreams(&site), expected);
}

#[test]
fn goose() {
    let file = "
extensions:
  developer: {type: builtin, name: developer, enabled: true}
  docs: {type: stdio, name: Docs, cmd: docs, args: [--all], envs: {}, env_keys: [DOCS_TOKEN], enabled: true}
  paused: {type: stdio, cmd: paused, enabled: false}
  web:
    type: streamable_http
    uri: https://example.com/mcp
    headers: {Authorization: Bearer $WEB_TOKEN}
    env_keys: [WEB_TOKEN]
    available_tools: [search]
";
    let (found, output) = imported(".config/goose/config.yaml", file);
    let expected = json!({
        "docs": {"command": "docs", "args": ["--all"], "env": {"DOCS_TOKEN": "${DOCS_TOKEN}"}},
        "web": {"url": "https://example.com/mcp", "headers": {"Authorization": "Bearer ${WEB_TOKEN}"}},
    });
    assert_eq!(found, expected);
    output.says("part of Goose itself").says("publish only search");
}

#[test]
fn opencode() {
    let env = json!({"API_TOKEN": "{env:DOCS_TOKEN}", "API_KEY": "{file:~/.keys/docs}"});
    let servers = json!({
        "docs": {"type": "local", "command": ["docs", "--all"], "environment": env},
        "web": {"type": "remote", "url": "https://example.com/mcp"},
        "paused": {"type": "local", "command": ["paused"]},
        "denied": {"type": "local", "command": ["denied"]},
    });
    let file = json!({"mcp": servers, "tools": {"paused*": false, "docs_erase": false}, "permission": {"denied_*": "deny"}});
    let (found, output) = imported(".config/opencode/opencode.json", file);
    let env = json!({"API_TOKEN": "${DOCS_TOKEN}", "API_KEY": "${FILE_KEYS_DOCS}"});
    let expected = json!({
        "docs": {"command": "docs", "args": ["--all"], "env": env},
        "web": {"url": "https://example.com/mcp"},
    });
    assert_eq!(found, expected);
    output.says("do not publish erase").says("grant = \"shared_login\"").says("pinwall login web");
}

#[test]
fn zed_and_windsurf() {
    let servers = json!({
        "new": {"source": "custom", "command": "docs", "args": ["--all"]},
        "old": {"command": {"path": "notes", "env": {"API_TOKEN": "hunter2"}}, "settings": {}},
        "extension": {"source": "extension", "settings": {"token": "hunter2"}},
    });
    let (found, output) = imported(".config/zed/settings.json", json!({"context_servers": servers}));
    let expected = json!({
        "new": {"command": "docs", "args": ["--all"]},
        "old": {"command": "notes", "env": {"API_TOKEN": "${API_TOKEN}"}},
    });
    assert_eq!(found, expected);
    output.says("a Zed extension starts it");

    let servers = json!({"web": {"serverUrl": "https://example.com/${file:~/path}"}, "off": {"command": "off", "disabled": true}});
    let (found, _) = imported(".codeium/windsurf/mcp_config.json", json!({"mcpServers": servers}));
    assert_eq!(found, json!({"web": {"url": "https://example.com/${FILE_PATH}"}}));
}

#[test]
fn windows_wrappers_are_taken_off_unless_they_do_more_than_start_the_server() {
    let servers = json!({
        "a": {"command": "cmd", "args": ["/c", "npx", "-y", "docs"]},
        "b": {"command": r"C:\Windows\System32\cmd.exe", "args": ["/d", "/C", "npx.cmd -y docs"]},
        "c": {"command": r"C:\Program Files\nodejs\npx.cmd", "args": ["-y", "docs"]},
        "d": {"command": "powershell", "args": ["-NoProfile", "-Command", "npx -y docs"]},
        "e": {"command": "wsl.exe", "args": ["-e", "npx", "-y", "docs"]},
        "f": {"command": "cmd /c npx -y docs"},
        "paths": {"command": "cmd", "args": ["/c", "files", r"%USERPROFILE%\notes", r"D:\work", "a%20b%20c"]},
        "shell": {"command": "cmd", "args": ["/c", "set READ_ONLY=1 && npx -y docs"]},
        "account": {"command": "wsl", "args": ["-u", "nobody", "npx", "-y", "docs"]},
    });
    let (mut found, output) = imported("claude_desktop_config.json", json!({"mcpServers": servers}));
    let paths = found.as_object_mut().unwrap().remove("paths").unwrap();
    assert_eq!(paths["args"], json!(["${HOME}/notes", r"D:\work", "a%20b%20c"]));
    let plain = json!({"command": "npx", "args": ["-y", "docs"]});
    assert_eq!(found, json!({"a": plain}));
    assert_eq!(output.text().matches("merged into `a`").count(), 5);
    output.says("paths: it names a Windows path").says("needs a Windows shell").says("`wsl` with options");
}

#[test]
fn a_broken_toml_or_yaml_file_is_named_by_its_line_and_not_quoted() {
    for (name, text) in
        [("config.toml", "[mcp_servers.a]\ntoken = hunter2"), ("config.yaml", "a: 1\nb: \"hunter2\" x")]
    {
        let output = import(&Site::empty(), name, text).exits(2).says(&format!("{name}:2:"));
        assert_lacks(&output.text(), "hunter2");
    }
    import(&Site::empty(), "CONFIG.TOML", "```toml\n").exits(2).says("remove the Markdown fence");
    import(&Site::empty(), "config.yaml", "extensions:\n\ta: 1").exits(2).says("not tabs");
}

#[test]
fn a_fetch_that_meets_a_login_names_the_grant_to_add() {
    let site = Site::new();
    let bank = site.mock("bank", Transport::Http, MODERN);
    for method in ["server/discover", "initialize"] {
        bank.on(method, |request| request.http().whole(401, "text/plain", "Log in"));
    }
    site.run(&["fetch"]).exits(2).says("grant = \"shared_login\"").says("pinwall login");
}
