//! `pinwall.toml` and the policies against an earlier commit, key by key.
//!
//! The report goes into pull requests and outlives the commit, so a secret that someone wrote inline
//! stays out of it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    Selection,
    difference::SettingChange,
    edit::{replacement, spaced},
};
use crate::config::{
    Confinement, Settings,
    secrets::{
        is_secret_name,
        mask::{HIDDEN, only_references, plain_part},
    },
};

/// Keys whose values, and tables whose entries, are credentials.
const SECRET_KEYS: [&str; 7] =
    ["env", "headers", "secret", "client_secret", "signing_key", "webhook", "store"];
const ADDRESS_KEYS: [&str; 4] = ["url", "command", "args", "cwd"];

/// Takes the text of each side's files. A file that is not TOML has no keys.
pub fn setting_changes(before: &[String], after: &[String], selection: &Selection) -> Vec<SettingChange> {
    let (before, after) = (flatten(before), flatten(after));
    let paths: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let change = |path: &Vec<String>| {
        let shown =
            |side: &BTreeMap<_, Value>| side.get(path).map(|value| spaced(&redact(path, value).into()));
        let key = path.iter().map(|part| toml_edit::Key::new(part).to_string()).collect::<Vec<_>>().join(".");
        let is_address =
            matches!(&path[..], [table, .., key] if table == "upstreams" && ADDRESS_KEYS.contains(&&**key));
        SettingChange {
            key,
            is_address,
            loosens_sandbox: false,
            spans: replacement(shown(&before), shown(&after)),
        }
    };
    let upstreams = selection.named_upstreams();
    let is_selected = |path: &[String]| match path {
        [table, name, ..] if table == "upstreams" || table == "access" => {
            upstreams.is_empty() || name.split('/').next().is_some_and(|name| upstreams.contains(name))
        }
        _ => upstreams.is_empty(),
    };
    paths
        .into_iter()
        .filter(|path| is_selected(path) && before.get(*path) != after.get(*path))
        .map(change)
        .collect()
}

pub fn mark_loosened_sandboxes(changes: &mut [SettingChange], before: &Settings, after: &Settings) {
    for (name, upstream) in &after.upstreams {
        let Some(earlier) = before.upstreams.get(name) else { continue };
        // `None` stands for every key.
        let loosened = match (&earlier.sandbox, &upstream.sandbox) {
            (Confinement::Table(earlier), Confinement::Table(now)) => Some(now.loosened_keys(earlier)),
            (Confinement::Table(_), _) | (_, Confinement::Off) => None,
            _ => continue,
        };
        let table = format!("upstreams.{name}.sandbox");
        for change in &mut *changes {
            let Some(key) = change.key.strip_prefix(&table) else { continue };
            change.loosens_sandbox =
                loosened.as_ref().is_none_or(|keys| keys.contains(&key.trim_start_matches('.')));
        }
    }
}

fn flatten(files: &[String]) -> BTreeMap<Vec<String>, Value> {
    let mut leaves = BTreeMap::new();
    let documents = files.iter().filter_map(|text| toml_edit::de::from_str::<Value>(text).ok());
    let mut pending: Vec<(Vec<String>, Value)> = documents.map(|document| (Vec::new(), document)).collect();
    while let Some((path, value)) = pending.pop() {
        match value {
            // An empty table can mean something: a tenant, or a caller.
            Value::Object(members) if !members.is_empty() || path.len() < 2 => {
                pending.extend(members.into_iter().map(|(key, value)| ([&path[..], &[key]].concat(), value)));
            }
            leaf => drop(leaves.insert(path, leaf)),
        }
    }
    leaves
}

fn redact(path: &[String], value: &Value) -> Value {
    let names: Vec<_> = path.iter().map(String::as_str).collect();
    // The second part of most paths is a name that the user chose.
    let keys = names.iter().enumerate().filter(|(index, _)| *index != 1 || names.len() == 2);
    let is_credential = keys.map(|(_, key)| key).any(|key| SECRET_KEYS.contains(key));
    match (&names[..], value) {
        (["access" | "callers" | "groups" | "teams", ..] | ["store", "ca" | "retention"], _) => value.clone(),
        (_, Value::String(text)) if is_credential => only_references(text).into(),
        (_, Value::String(text)) => plain_part(text).into(),
        (_, Value::Array(arguments)) => {
            let previous = std::iter::once(&Value::Null).chain(arguments);
            let shown = |(previous, argument): (&Value, &Value)| match (previous.as_str(), argument.as_str())
            {
                (Some(flag), Some(text))
                    if flag.starts_with('-') && !flag.contains('=') && is_secret_name(flag) =>
                {
                    only_references(text).into()
                }
                _ => redact(path, argument),
            };
            previous.zip(arguments).map(shown).collect()
        }
        _ if is_credential && !value.is_object() => HIDDEN.into(),
        _ => value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inline_secrets_stay_out_and_addresses_stay_in() {
        let settings = r#"
            store.url = "postgres://app:hunter2@db/pinwall"
            notify.webhook = "https://hooks.example.com/hunter2"
            [upstreams.store]
            url = "https://me:hunter2@mcp.example.com/s/hunter2hunter2hunter2/mcp?key=hunter2"
            headers = { A = "Bearer hunter2", B = "Bearer ${TOKEN}", C = "${X:-hunter2}" }
            [upstreams.git]
            command = "uvx"
            env.PIN = "hunter2"
            args = ["server==1.2.3", "--api-key", "hunter2", "--token=hunter2", "Authorization: Bearer hunter2",
                    "--db=mysql://root:hunter2@db/x", "ghp_hunter2hunter2hunter2", "run --password hunter2"]
        "#;
        let changes = setting_changes(&[], &[settings.into()], &Selection::default());
        let shown = serde_json::to_string(&changes).unwrap();
        assert!(!shown.contains("hunter2"), "{shown}");
        for kept in ["@mcp.example.com/s/(hidden)/mcp", "Bearer ${TOKEN}", "server==1.2.3", "uvx"] {
            assert!(shown.contains(kept), "{kept} in {shown}");
        }
        let addresses: Vec<_> = changes.iter().filter(|it| it.is_address).map(|it| &it.key).collect();
        assert_eq!(addresses, ["upstreams.git.args", "upstreams.git.command", "upstreams.store.url"]);
    }
}
