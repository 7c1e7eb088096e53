//! Each client's file, before and after `connect`.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

/// `BANK`, `GATEWAY` and `KEY` stand for what differs from run to run.
#[track_caller]
fn becomes(client: &str, file: &str, before: &str, after: &str) {
    let (site, bank, port) = fronting_bank();
    let file = format!("../{file}");
    for (bom, newline) in [("", "\n"), ("\u{feff}", "\r\n")] {
        let saved = |text: &str| {
            format!("{bom}{text}").replace('\n', newline).replace("BANK", bank["url"].as_str().unwrap())
        };
        site.write(&file, saved(before));
        site.run(&["connect", client, "--yes"]).exits(0);
        let written = site.read(&file);
        let plain = written
            .replace(key_in(&written), "KEY")
            .replace(&format!("http://{}/mcp", port.address), "GATEWAY");
        assert_eq!(plain, saved(after));
        site.run(&["connect", client]).exits(0).says("connected already");
        site.run(&["connect", client, "--undo"]).exits(0);
        assert_eq!(site.read(&file), saved(before));
    }
}

#[test]
fn json_keeps_its_comments_and_its_indentation() {
    let before = "// Über\n{\n\t\"servers\": { // ours\n\t\t\"own\": {\"command\": \"own\"}, /* why */\n\t\t// The bank\n\
        \t\t\"bank\": {\n\t\t\t\"url\": \"BANK\"\n\t\t}\n\t},\n\t\"inputs\": [],\n}\n";
    let after = "// Über\n{\n\t\"servers\": { // ours\n\t\t\"pinwall\": {\n\t\t\t\"type\": \"http\",\n\t\t\t\"url\": \"GATEWAY\",\n\
        \t\t\t\"headers\": {\n\t\t\t\t\"Authorization\": \"Bearer KEY\"\n\t\t\t}\n\t\t},\n\
        \t\t\"own\": {\"command\": \"own\"} /* why */\n\t\t// The bank\n\t},\n\t\"inputs\": [],\n}\n";
    becomes("vscode", ".config/Code/User/mcp.json", before, after);
}

#[test]
fn claude_code_loses_the_server_in_each_project_and_nothing_else() {
    let before =
        r#"{"id": 12345678901234567890123, "projects": {"/a/b": {"mcpServers": {"bank": {"url": "BANK"}}}}}"#;
    let gateway = r#"{"pinwall":{"type":"http","url":"GATEWAY","headers":{"Authorization":"Bearer KEY"}}}"#;
    let rest = r#""id": 12345678901234567890123, "projects": {"/a/b": {"mcpServers": {}}}"#;
    becomes("claude-code", ".claude.json", before, &format!(r#"{{"mcpServers": {gateway}, {rest}}}"#));
}

#[test]
fn toml_keeps_its_comments() {
    let before = "model = 'any'\n# model = 'other'\n[mcp_servers.bank]\nurl = 'BANK'\nenabled_tools = [\n  'balance',\n]\n\n\
        # Ours\n[mcp_servers.own]\ncommand   = 'own'\n\n[mcp_servers.bank.http_headers]\nAuthorization = 'hunter2'";
    let after = "model = 'any'\n# model = 'other'\n\n# Ours\n[mcp_servers.own]\ncommand   = 'own'\n\n\
        [mcp_servers.pinwall]\nurl = \"GATEWAY\"\nhttp_headers = { Authorization = \"Bearer KEY\" }\n";
    becomes("codex", ".codex/config.toml", before, after);
}

#[test]
fn yaml_keeps_its_comments() {
    let before = "extensions: # ours\n  bank:\n    uri: BANK\n    available_tools:\n    - balance\n  # Built in\n  \
        developer: {type: builtin}\nGOOSE_MODEL: any\n";
    let after = "extensions: # ours\n  pinwall:\n    type: streamable_http\n    uri: GATEWAY\n    headers:\n      \
        Authorization: Bearer KEY\n    name: pinwall\n    enabled: true\n  # Built in\n  developer: {type: builtin}\n\
        GOOSE_MODEL: any\n";
    becomes("goose", ".config/goose/config.yaml", before, after);
}

#[test]
fn every_client_gets_a_private_file_in_its_own_spelling_that_import_passes_over() {
    let (site, _, port) = fronting_bank();
    let clients = [
        ("claude-code", ".claude.json", "/mcpServers/pinwall/url", "/mcpServers/pinwall/command"),
        ("cursor", ".cursor/mcp.json", "/mcpServers/pinwall/url", "/mcpServers/pinwall/command"),
        ("vscode", ".config/Code/User/mcp.json", "/servers/pinwall/url", "/servers/pinwall/command"),
        ("codex", ".codex/config.toml", "/mcp_servers/pinwall/url", "/mcp_servers/pinwall/command"),
        ("gemini", ".gemini/settings.json", "/mcpServers/pinwall/httpUrl", "/mcpServers/pinwall/command"),
        ("goose", ".config/goose/config.yaml", "/extensions/pinwall/uri", "/extensions/pinwall/cmd"),
        ("opencode", ".config/opencode/opencode.json", "/mcp/pinwall/url", "/mcp/pinwall/command/0"),
        (
            "windsurf",
            ".codeium/windsurf/mcp_config.json",
            "/mcpServers/pinwall/serverUrl",
            "/mcpServers/pinwall/command",
        ),
        (
            "zed",
            ".config/zed/settings.json",
            "/context_servers/pinwall/url",
            "/context_servers/pinwall/command",
        ),
    ];
    for (client, file, url, command) in clients {
        let at = |pointer| parsed(&site, &format!("../{file}")).pointer(pointer).cloned();
        site.run(&["connect", client, "--yes"]).exits(0).says("no such file yet");
        assert_eq!(at(url), Some(json!(format!("http://{}/mcp", port.address))), "{client}");
        assert_eq!(fs::metadata(site.scratch().join(file)).unwrap().permissions().mode() & 0o777, 0o600);
        site.run(&["connect", client, "--stdio", "--yes"]).exits(0);
        assert_eq!(
            (at(url), at(command)),
            (None, Some(json!(fs::canonicalize(binary()).unwrap()))),
            "{client}"
        );
        site.run(&["import", file]).exits(0).says("pinwall itself");
        site.run(&["connect", client, "--undo"]).exits(0);
        assert!(!site.scratch().join(file).exists());
    }
}

#[test]
fn a_link_stays_and_the_file_is_private_while_it_has_a_key() {
    let (site, bank, _port) = fronting_bank();
    let (real, link) = (
        site.write("../kept/claude.json", servers(json!({"bank": bank}))),
        site.scratch().join(".claude.json"),
    );
    fs::set_permissions(&real, fs::Permissions::from_mode(0o664)).unwrap();
    symlink(&real, &link).unwrap();
    let connect = |flags: &[&str], name: &str, mode: u32| {
        site.run(&[&["connect", "claude-code"], flags].concat()).exits(0);
        assert_eq!(names(&parsed(&site, "../kept/claude.json")["mcpServers"]), [name]);
        assert!(link.is_symlink());
        assert_eq!(fs::metadata(&real).unwrap().permissions().mode() & 0o777, mode, "{flags:?}");
    };
    connect(&["--stdio", "--yes"], "pinwall", 0o664);
    connect(&["--undo"], "bank", 0o664);
    connect(&["--yes"], "pinwall", 0o600);
    connect(&["--undo"], "bank", 0o664);

    connect(&["--yes"], "pinwall", 0o600);
    fs::write(&real, patched(parsed(&site, "../kept/claude.json"), json!({"token": "new"})).to_string())
        .unwrap();
    connect(&["--undo", "--merge"], "bank", 0o600);
}
