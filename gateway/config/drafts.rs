//! Adding upstreams to an installation's files, all of them or none. Comments and layout stay.

use std::fs::{self, File};

use toml_edit::{Array, InlineTable, Key, TableLike, Value};

use super::{
    Config, Folder, Staged,
    edit::{Draft, EditError, lock, push_in_style, raw},
    import::{Import, Upstream, Upstreams},
    load::{FIRST_POLICY_FILE, NamedFile, SETTINGS_FILE},
    read_files,
    starter::{CALLER, ON_CALL, TEAM},
    write_atomically,
};
use crate::model::text;

const NOTES_HEADING: &str = "# Left out or changed on import:\n";

/// No other command edits the files while this lives.
pub struct Drafts<'a> {
    folder: &'a Folder,
    /// As it was before any edit.
    pub config: Config,
    /// `pinwall.toml` first. Each comes with the bytes that were read, unless it is yet to be created.
    files: Vec<(Draft, Option<Vec<u8>>)>,
    _lock: Option<File>,
}

impl<'a> Drafts<'a> {
    pub fn open(folder: &'a Folder) -> Result<Self, EditError> {
        let lock = lock(folder);
        let files = read_files(folder)?;
        let mut drafts = Self::of_new(folder, &files)?;
        drafts.files.iter_mut().zip(files).for_each(|((_, old), (_, bytes))| *old = Some(bytes));
        Ok(Self { _lock: lock, ..drafts })
    }

    pub(super) fn of_new(folder: &'a Folder, files: &[NamedFile]) -> Result<Self, EditError> {
        let config = Config::from_files(folder, files.to_vec())?;
        let files = files.iter().map(|(name, bytes)| Ok((Draft::open(name, bytes)?, None)));
        Ok(Self { folder, config, files: files.collect::<Result<_, EditError>>()?, _lock: None })
    }

    pub fn upstreams(&self) -> Upstreams<'_> {
        Upstreams::new(&self.folder.root, &self.config.settings, self.files[0].0.document.as_table())
    }

    /// The caller that gets the scopes of new upstreams: the one that `init` made, if it is still there.
    pub fn first_caller(&self) -> Option<&'static str> {
        self.config.policies.callers.get(CALLER).filter(|caller| caller.issuer.is_none()).map(|_| CALLER)
    }

    /// `owner` is a team, which is created if it is the usual one.
    pub fn add(&mut self, import: &Import, owner: &str) -> Result<(), EditError> {
        import.secret_files.iter().for_each(|file| self.protect(file));
        if import.upstreams.is_empty() {
            return Ok(());
        }
        if owner == TEAM && !self.config.policies.teams.contains_key(TEAM) {
            self.policy("teams", TEAM)?.insert("on_call", ON_CALL.into());
        }
        for Upstream { name, table } in &import.upstreams {
            let unexpected = || EditError::Unexpected(SETTINGS_FILE.to_owned());
            let settings = self.files[0].0.table("upstreams", name).ok_or_else(unexpected)?;
            table.iter().for_each(|(key, value)| drop(settings.insert(key, value.clone())));

            let (items, [read, write]) =
                (format!("{name}/*"), ["read", "write"].map(|it| format!("{name}.{it}")));
            let rule = self.policy("access", &items)?;
            rule.insert("owner", owner.into());
            rule.insert("scopes", Array::from_iter([&read]).into());
            rule.insert("write_scopes", Array::from_iter([&write]).into());
            if let Some(caller) = self.first_caller() {
                grant(self.policy("callers", caller)?, &items, [read, write]);
            }
        }
        self.add_notes(&import.notes);
        Ok(())
    }

    /// Keeps a file from vendors' processes.
    pub fn protect(&mut self, file: &str) {
        let mut key = Key::new("secret_files");
        key.leaf_decor_mut().set_prefix("\n# No vendor's process can read or change these.\n");
        let list = self.files[0].0.document.entry_format(&key).or_insert(Array::new().into()).as_array_mut();
        if let Some(list) = list.filter(|list| !has(list, file)) {
            push_in_style(list, file.into());
        }
    }

    /// Returns the names of the files that changed. Each is on disk before the first is replaced.
    pub fn save(self) -> Result<Vec<String>, EditError> {
        let named = |(draft, _): &(Draft, _)| (draft.file.clone(), draft.bytes());
        Config::from_files(self.folder, self.files.iter().map(named).collect())?;
        let mut staged = Vec::new();
        for (draft, old) in &self.files {
            let unedited = old.as_ref().map(|old| Draft::open(&draft.file, old)).transpose()?;
            if unedited.is_none_or(|it| it.bytes() != draft.bytes()) {
                staged.push((
                    &draft.file,
                    old,
                    Staged::new(&self.folder.root.join(&draft.file), &draft.bytes())?,
                ));
            }
        }
        // In this order even a crash leaves it valid: an upstream may lack a rule, but no rule its upstream.
        let mut written: Vec<(&String, &Option<Vec<u8>>)> = Vec::new();
        for (name, old, file) in staged {
            if let Err(error) = file.commit() {
                written.iter().rev().for_each(|(name, old)| self.put_back(name, old.as_deref()));
                return Err(error.into());
            }
            written.push((name, old));
        }
        Ok(written.into_iter().map(|(name, _)| name.clone()).collect())
    }

    fn put_back(&self, name: &str, old: Option<&[u8]>) {
        let path = self.folder.root.join(name);
        match old {
            Some(bytes) => drop(write_atomically(&path, bytes)),
            None => drop(fs::remove_file(path)),
        }
    }

    /// `[section.name]` in the file that has it, or else in the first file that has the section.
    fn policy(&mut self, section: &str, name: &str) -> Result<&mut dyn TableLike, EditError> {
        if self.files.len() == 1 {
            self.files.push((Draft::open(FIRST_POLICY_FILE, b"")?, None));
        }
        let distance = |draft: &&mut Draft| {
            let section = draft.document.get(section);
            (section.and_then(|it| it.get(name)).is_none(), section.is_none())
        };
        let draft = self.files[1..].iter_mut().map(|(draft, _)| draft).min_by_key(distance);
        let table = draft.and_then(|draft| draft.table(section, name));
        table.ok_or_else(|| EditError::Unexpected(format!("[{section}]")))
    }

    fn add_notes(&mut self, notes: &[String]) {
        let document = &mut self.files[0].0.document;
        let mut end = raw(Some(document.trailing()));
        for line in notes.iter().map(|note| format!("# - {}\n", text::one_line(note))) {
            if !end.contains(NOTES_HEADING) {
                end.extend(["\n", NOTES_HEADING]);
            }
            if !end.contains(&line) {
                end.extend([if end.ends_with('\n') { "" } else { "\n" }, &line]);
            }
        }
        document.set_trailing(end);
    }
}

fn grant(caller: &mut dyn TableLike, items: &str, scopes: [String; 2]) {
    if let Some(held) = caller.entry("scopes").or_insert(Array::new().into()).as_array_mut() {
        for scope in scopes {
            if held.is_empty() {
                held.push_formatted(Value::from(scope).decorated("\n  ", ""));
                held.set_trailing(format!("{}\n", raw(Some(held.trailing())).trim_end()));
                held.set_trailing_comma(true);
            } else if !has(held, &scope) {
                push_in_style(held, scope.into());
            }
        }
    }
    let uses = caller.entry("uses").or_insert(InlineTable::new().into());
    if let Some(uses) = uses.as_table_like_mut() {
        uses.insert(items, "^1".into());
    }
}

fn has(list: &Array, text: &str) -> bool {
    list.iter().any(|value| value.as_str() == Some(text))
}
