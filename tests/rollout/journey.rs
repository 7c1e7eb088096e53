//! From three people's clients to one reviewed gateway, and back, with evidence of it.

use super::*;

#[test]
fn three_clients_move_to_one_gateway_and_back_and_an_auditor_verifies_it() {
    let site = Site::empty();
    let [bank, mail] = [("bank", Transport::Http), ("mail", Transport::Stdio)].map(|(name, transport)| {
        let mock = site.spare_mock(name, transport, MODERN);
        mock.offer(tool("balance"));
        mock
    });
    let with_token = |key: &str, token: &str| json!({"url": bank.url(), key: {"Authorization": format!("Bearer {token}")}});
    let codex = json!({"model": "any", "mcp_servers": {"money": with_token("http_headers", "hunter2-ben")}});
    let clients = [
        (
            "cursor",
            ".cursor/mcp.json",
            servers(json!({"bank": with_token("headers", "hunter2-ana"), "mail": mail.connection()})),
        ),
        ("codex", ".codex/config.toml", toml_edit::ser::to_string_pretty(&codex).unwrap()),
        (
            "claude-desktop",
            ".config/Claude/claude_desktop_config.json",
            servers(json!({"post": mail.connection()})),
        ),
    ];
    for (_, file, content) in &clients {
        site.write(&format!("../{file}"), content);
    }
    site.run(&["init", "--from", clients[0].1]).exits(0).says("BANK_TOKEN");
    site.run(&["import", clients[1].1, clients[2].1]).exits(0).says("as `money`").says("as `post`");
    assert_eq!(names(&parsed(&site, "pinwall.toml")["upstreams"]), ["bank", "mail"]);
    let port = Port::reserve();
    site.write(
        "pinwall.toml",
        site.read("pinwall.toml").replace("127.0.0.1:8765", &port.address.to_string()),
    );

    site.env("BANK_TOKEN", "the-gateways-own");
    site.pin("bank/balance", "read", &[]);
    site.pin("mail/balance", "read", &[]);
    site.run(&["check"]).exits(0);
    site.files(".").values().for_each(|text| assert_lacks(text, "hunter2"));
    for args in [&["init"][..], &["add", "."], &["commit", "-m", "Review the servers"]] {
        git(&site, "site", args);
    }

    for (client, ..) in &clients {
        site.run(&["connect", client, "--yes"]).exits(0);
    }
    let gateway = site.serve();
    let [cursor, codex, desktop] = clients.each_ref().map(|(_, file, _)| {
        let document = parsed(&site, &format!("../{file}"));
        let list = document.get("mcpServers").unwrap_or(&document["mcp_servers"]);
        assert_eq!(names(list), ["pinwall"]);
        list["pinwall"].clone()
    });
    let cursor = over_http(&cursor["url"], &cursor["headers"]["Authorization"]);
    assert!(cursor.call("mail_balance", json!({})).succeeded());
    assert!(
        over_http(&codex["url"], &codex["http_headers"]["Authorization"])
            .call("bank_balance", json!({}))
            .succeeded()
    );
    assert_eq!(bank.calls("balance")[0].headers["authorization"], "Bearer the-gateways-own");
    let desktop = over_stdio(&site, &desktop);
    assert!(desktop.call("mail_balance", json!({})).succeeded());
    desktop.close().exits(0);

    for (client, file, content) in &clients {
        site.run(&["connect", client, "--undo"]).exits(0);
        assert_eq!(site.read(&format!("../{file}")), *content);
    }
    eventually("the withdrawn key is refused", || cursor.greet().status == 401);
    gateway.stop();
    assert_eq!(git(&site, "site", &["diff", "policies"]), "");

    let (written, handed_over) = (site.scratch().join("evidence"), site.scratch().join("auditor"));
    site.run(&["evidence", "--since", "1d", "--out", written.to_str().unwrap()]).exits(0);
    fs::rename(written, &handed_over).and_then(|()| fs::remove_dir_all(site.root())).unwrap();
    let verify = || {
        let mut verify = Command::new(binary());
        verify.env_clear().env("PATH", "/nowhere").current_dir("/").args(["evidence", "verify"]);
        Process::spawn(verify.arg(&handed_over)).finish()
    };
    verify().exits(0);
    let files = files_under(&handed_over);
    files.values().for_each(|text| assert_lacks(text, "hunter2"));
    let is_call = |text: &str| text.contains(r#""event":"call""#) && text.contains("bank/balance");
    let (log, records) = files.iter().find(|(_, text)| is_call(text)).unwrap();
    fs::write(log, records.replace("bank/balance", "bank/another")).unwrap();
    verify().exits(1);
}
