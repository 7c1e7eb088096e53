//! Changing policy files in place. Comments, layout and line endings stay, and an edit that would leave
//! the installation invalid is not written.

use std::{collections::BTreeSet, fs::File};

use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, TableLike, Value};

use super::{
    Config, FileError, Folder, Problems, Repeats,
    files::{decode, unix_lines},
    load::{FIRST_POLICY_FILE, SETTINGS_FILE, read_files},
    write_atomically,
};
use crate::{
    flow::{Mode, SendsTo},
    model::{Clearance, ItemPattern, text},
};

const FLOW_FILE: &str = "policies/flow.toml";
const FLOW: &str = r#"# An agent that can read untrusted text sends data only to trusted destinations, unless a person agrees.
[flow]
mode = "MODE"  # "enforce" holds other calls for approval; "observe" only records them
# confirm = "person"  # lets the person who asked agree, in their own client
trusted = []  # such as "*@example.com" and "https://*.example.com/"; `pinwall flows` suggests entries
"#;

#[derive(Debug, thiserror::Error)]
pub enum EditError {
    #[error(transparent)]
    Invalid(#[from] Problems),
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{0} cannot be edited as TOML; run `pinwall check`")]
    Unexpected(String),
    #[error("there is no caller `{}`; add its [callers.NAME] table to policies/*.toml first", text::one_line(.0))]
    NoCaller(String),
}

/// The keys to set in an access rule. Its other keys stay as they are.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct RuleChange {
    pub owner: Option<String>,
    pub scopes: Option<BTreeSet<String>>,
    pub write_scopes: Option<BTreeSet<String>>,
    pub tenants: Option<BTreeSet<String>>,
    pub classification: Option<Clearance>,
    pub repeats: Option<Repeats>,
    pub untrusted: Option<bool>,
    pub sends_to: Option<SendsTo>,
}

impl RuleChange {
    /// Does in memory what [`set_access_rule`] does to the files.
    pub fn apply(&self, config: &mut Config, pattern: ItemPattern) {
        let rule = config.policies.access.entry(pattern).or_default();
        let Self { owner, scopes, write_scopes, tenants, classification, repeats, untrusted, sends_to } =
            self.clone();
        rule.owner = owner.or(rule.owner.take());
        rule.scopes = scopes.or(rule.scopes.take());
        rule.write_scopes = write_scopes.or(rule.write_scopes.take());
        rule.tenants = tenants.or(rule.tenants.take());
        rule.classification = classification.or(rule.classification);
        rule.repeats = repeats.or(rule.repeats);
        rule.untrusted = untrusted.or(rule.untrusted);
        rule.sends_to = sends_to.or(rule.sends_to.take());
    }
}

/// Adds a key's hash to a caller. Like the other edits, it returns the name of the file that changed.
pub fn add_key(folder: &Folder, caller: &str, hash: &str) -> Result<String, EditError> {
    edit(
        folder,
        "callers",
        caller,
        |name| name == caller,
        |table, existed| {
            if !existed {
                return Err(EditError::NoCaller(caller.to_owned()));
            }
            if let Some(keys) = table.entry("keys").or_insert(Array::new().into()).as_array_mut() {
                push_in_style(keys, hash.into());
            }
            Ok(())
        },
    )
}

/// Takes a key's hash from a caller, and leaves its list as [`add_key`] found it.
pub fn remove_key(folder: &Folder, caller: &str, hash: &str) -> Result<String, EditError> {
    edit(
        folder,
        "callers",
        caller,
        |name| name == caller,
        |table, existed| {
            if !existed {
                return Err(EditError::NoCaller(caller.to_owned()));
            }
            if let Some(keys) = table.get_mut("keys").and_then(Item::as_array_mut) {
                remove_in_style(keys, hash);
                if keys.is_empty() && !raw(Some(keys.trailing())).contains('#') {
                    table.remove("keys");
                }
            }
            Ok(())
        },
    )
}

/// Creates the rule, or changes it in the file that has it.
pub fn set_access_rule(
    folder: &Folder,
    pattern: &ItemPattern,
    change: &RuleChange,
) -> Result<String, EditError> {
    let is_it = |name: &str| name.parse::<ItemPattern>().is_ok_and(|written| written == *pattern);
    let list = |names: &Option<BTreeSet<String>>| names.as_ref().map(Value::from_iter);
    edit(folder, "access", &pattern.to_string(), is_it, |table, _| {
        let values = [
            ("owner", change.owner.as_ref().map(Value::from)),
            ("scopes", list(&change.scopes)),
            ("write_scopes", list(&change.write_scopes)),
            ("tenants", list(&change.tenants)),
            ("classification", change.classification.map(|level| level.as_str().into())),
            ("repeats", change.repeats.map(|repeats| repeats.as_str().into())),
            ("untrusted", change.untrusted.map(Value::from)),
            ("sends_to", change.sends_to.as_ref().map(sends_to)),
        ];
        for (key, value) in values {
            if let Some(value) = value {
                set(table, key, value);
            }
        }
        Ok(())
    })
}

/// Creates the team, or changes who is on call for it.
pub fn add_team(folder: &Folder, team: &str, on_call: &str) -> Result<String, EditError> {
    edit(
        folder,
        "teams",
        team,
        |name| name == team,
        |table, _| {
            set(table, "on_call", on_call.into());
            Ok(())
        },
    )
}

/// Adds a `[flow]` table, in a file of its own. There must be none yet.
pub fn add_flow(folder: &Folder, mode: Mode) -> Result<String, EditError> {
    let _lock = lock(folder);
    let files = read_files(folder)?;
    let written = files.iter().find(|(file, _)| file == FLOW_FILE).map_or(&[][..], |(_, bytes)| bytes);
    let mut draft = Draft::open(FLOW_FILE, written)?;
    let text = format!("{}\n{}", draft.document, FLOW.replace("MODE", mode.as_str()));
    draft.document = text.trim_start().parse().map_err(|_| EditError::Unexpected(FLOW_FILE.to_owned()))?;
    draft.save(folder, files)
}

/// Two edits at once would lose one. Where the folder cannot be locked, reading it says why.
pub(super) fn lock(folder: &Folder) -> Option<File> {
    File::open(&folder.root).and_then(|root| root.lock().map(|()| root)).ok()
}

fn sends_to(label: &SendsTo) -> Value {
    match label {
        SendsTo::Anywhere => true.into(),
        listed => listed.arguments().iter().map(ToString::to_string).collect(),
    }
}

/// Changes `[section.name]` in the file that has it, or else in the first file that has the section.
fn edit(
    folder: &Folder,
    section: &str,
    name: &str,
    is_it: impl Fn(&str) -> bool,
    change: impl FnOnce(&mut dyn TableLike, bool) -> Result<(), EditError>,
) -> Result<String, EditError> {
    let _lock = lock(folder);
    let files = read_files(folder)?;
    Config::from_files(folder, files.clone())?;

    let policies = files.iter().filter(|(file, _)| file != SETTINGS_FILE);
    let drafts = policies.map(|(file, bytes)| Draft::open(file, bytes)).collect::<Result<Vec<_>, _>>()?;
    let written = |draft: &Draft| {
        let table = draft.document.get(section)?.as_table_like()?;
        table.iter().map(|(name, _)| name).find(|name| is_it(name)).map(str::to_owned)
    };
    let best = drafts
        .into_iter()
        .min_by_key(|draft| (written(draft).is_none(), !draft.document.contains_key(section)));
    let mut draft = best.map_or_else(|| Draft::open(FIRST_POLICY_FILE, b""), Ok)?;
    let existing = written(&draft);

    let unexpected = EditError::Unexpected(draft.file.clone());
    change(draft.table(section, existing.as_deref().unwrap_or(name)).ok_or(unexpected)?, existing.is_some())?;
    draft.save(folder, files)
}

pub(super) struct Draft {
    pub file: String,
    pub document: DocumentMut,
    bom: bool,
    crlf: bool,
}

impl Draft {
    pub fn open(file: &str, bytes: &[u8]) -> Result<Self, EditError> {
        let unexpected = || EditError::Unexpected(file.to_owned());
        let text = decode(bytes).map_err(|_| unexpected())?;
        Ok(Self {
            file: file.to_owned(),
            bom: bytes.starts_with("\u{feff}".as_bytes()),
            crlf: text.contains("\r\n"),
            document: unix_lines(text).parse().map_err(|_| unexpected())?,
        })
    }

    pub fn table(&mut self, section: &str, name: &str) -> Option<&mut dyn TableLike> {
        let mut implicit = Table::new();
        implicit.set_implicit(true);
        let section = self.document.entry(section).or_insert(implicit.into());
        let new: Item =
            if section.is_inline_table() { InlineTable::new().into() } else { Table::new().into() };
        section.as_table_like_mut()?.entry(name).or_insert(new).as_table_like_mut()
    }

    /// Writes it, unless the installation would then be invalid. `files` are all of them, as they were read.
    fn save(self, folder: &Folder, mut files: Vec<(String, Vec<u8>)>) -> Result<String, EditError> {
        let bytes = self.bytes();
        files.retain(|(file, _)| *file != self.file);
        files.push((self.file.clone(), bytes.clone()));
        Config::from_files(folder, files)?;
        write_atomically(&folder.root.join(&self.file), &bytes)?;
        Ok(self.file)
    }

    /// Always UTF-8.
    pub fn bytes(&self) -> Vec<u8> {
        let text = format!("{}{}", if self.bom { "\u{feff}" } else { "" }, self.document);
        if self.crlf { text.replace('\n', "\r\n") } else { text }.into_bytes()
    }
}

/// Keeps the comments around the old value.
fn set(table: &mut dyn TableLike, key: &str, mut value: Value) {
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        None => drop(table.insert(key, value.into())),
    }
}

/// A list with one entry a line gets another line, after any comment on the last one.
pub(super) fn push_in_style(list: &mut Array, value: Value) {
    let before = raw(list.iter().last().and_then(|last| last.decor().prefix()));
    let Some((_, indent)) = before.rsplit_once('\n') else { return list.push(value) };
    let mut after = raw(Some(list.trailing()));
    if let Some(last) = list.iter_mut().last() {
        after.insert_str(0, &raw(last.decor().suffix()));
        last.decor_mut().set_suffix("");
    }
    let (comment, closing) = after.rsplit_once('\n').unwrap_or_default();
    list.push_formatted(value.decorated(format!("{comment}\n{indent}"), ""));
    list.set_trailing(format!("\n{closing}"));
    list.set_trailing_comma(true);
}

/// The comment on the line before the entry is stored with it, and stays.
fn remove_in_style(list: &mut Array, text: &str) {
    let Some(at) = list.iter().position(|value| value.as_str() == Some(text)) else { return };
    let before = raw(list.remove(at).decor().prefix());
    let (comment, _) = before.rsplit_once('\n').unwrap_or_default();
    if let Some(next) = list.get_mut(at) {
        let prefix = format!("{comment}{}", raw(next.decor().prefix()));
        next.decor_mut().set_prefix(prefix);
    } else {
        list.set_trailing(format!("{comment}{}", raw(Some(list.trailing()))));
    }
}

pub(super) fn raw(text: Option<&toml_edit::RawString>) -> String {
    text.and_then(|raw| raw.as_str()).unwrap_or("").to_owned()
}
