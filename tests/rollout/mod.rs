//! `import` and `connect`. Every command has the test's own folder as its home.

mod connecting;
mod editing;
mod importing;
mod journey;
mod laptop;
mod undoing;

use std::{fs, net::SocketAddr, path::Path, process::Command};

use crate::support::*;

const CURSOR: &str = "../.cursor/mcp.json";

/// A fresh installation, as `init` leaves it.
fn started() -> Site {
    let site = Site::empty();
    site.run(&["init"]).exits(0);
    site
}

/// A gateway at a fixed port, whose caller `local` sees `bank`, and the entry that a client has for `bank`.
fn fronting_bank() -> (Site, Value, Port) {
    let site = Site::new();
    site.caller("local", json!({}));
    let bank = site.bank(Transport::Http, MODERN, &["balance"]);
    let port = site.fix_port();
    (site, bank.connection(), port)
}

fn servers(list: Value) -> String {
    serde_json::to_string_pretty(&json!({"mcpServers": list})).unwrap()
}

#[track_caller]
fn parsed(site: &Site, name: &str) -> Value {
    let text = site.read(name);
    match Path::new(name).extension().unwrap().to_str().unwrap() {
        "toml" => toml_edit::de::from_str(&text).unwrap(),
        "yaml" => yaml_serde::from_str(&text).unwrap(),
        _ => serde_json::from_str(&text).unwrap(),
    }
}

fn names(list: &Value) -> Vec<&str> {
    let mut names = Vec::from_iter(list.as_object().unwrap().keys().map(String::as_str));
    names.sort_unstable();
    names
}

#[track_caller]
fn key_in(text: &str) -> &str {
    let start = text.find("Bearer pinwall_").unwrap() + "Bearer ".len();
    &text[start..start + 51]
}

/// A client that has only what its entry says.
fn over_http(url: &Value, authorization: &Value) -> Client {
    let (address, path) = url.as_str().unwrap().strip_prefix("http://").unwrap().split_once('/').unwrap();
    let key = authorization.as_str().map(|header| header.strip_prefix("Bearer ").unwrap());
    Client::new(address.parse::<SocketAddr>().unwrap(), key, MODERN).at(&format!("/{path}"))
}

/// Starts an entry as a desktop client does: in another folder, and with hardly any variables.
fn over_stdio(site: &Site, entry: &Value) -> StdioClient {
    let mut command = Command::new(entry["command"].as_str().unwrap());
    command.args(entry["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap()));
    command
        .current_dir("/")
        .env_clear()
        .env("HOME", site.scratch())
        .env("PATH", std::env::var("PATH").unwrap());
    command
        .envs(entry["env"].as_object().into_iter().flatten().map(|(name, it)| (name, it.as_str().unwrap())));
    StdioClient::start(&mut command, MODERN, json!({}))
}

#[track_caller]
fn git(site: &Site, folder: &str, args: &[&str]) -> String {
    let folder = site.scratch().join(folder);
    fs::create_dir_all(&folder).unwrap();
    let mut git = Command::new("git");
    git.current_dir(folder)
        .env_clear()
        .env("PATH", std::env::var("PATH").unwrap())
        .env("HOME", site.scratch());
    git.args(["-c", "user.name=reviewer", "-c", "user.email=reviewer@example.com"]);
    Process::spawn(git.args(args)).finish().exits(0).stdout
}
