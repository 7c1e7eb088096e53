//! Finding the files of each configuration that was live, and who could use what under it.

use std::{collections::HashMap, io, path::Path, rc::Rc};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{
    Error,
    commits::{CommitFacts, short},
    history::History,
    read_file,
    records::Run,
    write_json,
};
use crate::{
    config::{self, Config, Folder},
    model::Digest,
    pins::{self, Pins},
    provenance::{Commit, Files},
    review::{Fetches, Records, Registry, Usable, Who},
};

/// One set of settings, policies and pins that a gateway loaded.
#[derive(Serialize, Deserialize)]
pub struct Configuration {
    pub config_hash: Digest,
    /// A commit with exactly these files. Without one, they are those of the working tree, or unknown.
    pub commit: Option<CommitFacts>,
    /// Why nobody can say who could use what.
    pub unknown: Option<String>,
}

/// Callers and groups that could all use the same.
#[derive(Serialize, Deserialize)]
pub struct View {
    pub who: Vec<Who>,
    pub items: Vec<Usable>,
}

/// The files of a configuration, wherever they were found.
pub struct Found {
    pub commit: Option<Rc<Commit>>,
    pub files: Files,
}

pub struct Finder<'a> {
    history: &'a History,
    /// The commits of the mainline that have been hashed so far.
    by_hash: HashMap<Digest, Rc<Commit>>,
    searched: usize,
}

impl<'a> Finder<'a> {
    pub fn new(history: &'a History) -> Self {
        Self { history, by_hash: HashMap::new(), searched: 0 }
    }

    /// Only the hash decides, so files that were committed after they were loaded are found too.
    pub fn find(&mut self, hash: Digest, runs: &[&Run]) -> Result<Found, String> {
        let history = self.history;
        let named = runs.iter().filter_map(|run| history.commit(run.commit.as_ref()?).ok());
        let has_them = |commit: Rc<Commit>| {
            let files = history.files(&commit).ok().filter(|files| files.hash() == hash)?;
            Some(Found { commit: Some(commit), files })
        };
        let committed = { named }.find_map(has_them).or_else(|| has_them(self.search(hash)?));
        let working = || {
            (history.working.hash() == hash).then(|| Found { commit: None, files: history.working.clone() })
        };
        committed.or_else(working).ok_or_else(|| why_unknown(history, runs))
    }

    fn search(&mut self, hash: Digest) -> Option<Rc<Commit>> {
        while !self.by_hash.contains_key(&hash) {
            let commit = self.history.mainline.get(self.searched)?;
            self.searched += 1;
            self.by_hash.extend(self.history.files(commit).map(|files| (files.hash(), Rc::clone(commit))));
        }
        self.by_hash.get(&hash).cloned()
    }
}

fn why_unknown(history: &History, runs: &[&Run]) -> String {
    let named = runs.iter().find_map(|run| Some((run.commit.as_ref()?, run)));
    match named {
        Some((id, _)) if history.commit(id).is_err() => format!(
            "This clone lacks commit {}, which the gateway ran. Fetch it, and write the folder again.",
            short(id)
        ),
        Some((id, run)) => format!(
            "The gateway ran files that are in no commit and no longer in the working tree. Commit {} was checked \
             out ({}).",
            short(id),
            run.worktree_reason.as_deref().unwrap_or("this clone lacks some of its files")
        ),
        None => "The gateway named no commit, and neither a commit nor the working tree has the files that it ran.".into(),
    }
}

/// The text of an error is left out, since it may quote a line with a secret.
pub fn views(history: &History, folder: &Folder, files: &Files) -> Result<Vec<View>, String> {
    let lacking = |error: io::Error| format!("Its files cannot be read: {error}.");
    let (mut settings, mut items) = (Vec::new(), Vec::new());
    for (path, digest) in &files.0 {
        if config::is_config_file(path) {
            settings.push((path.clone(), history.content(*digest).map_err(lacking)?.to_vec()));
        } else if pins::is_pin_file(path) {
            let item = history.item_in(files, path).map_err(lacking)?;
            items.push(Rc::unwrap_or_clone(
                item.ok_or_else(|| format!("This pinwall cannot read its {path}."))?,
            ));
        }
    }
    let config =
        Config::from_files(folder, settings).map_err(|_| "This pinwall cannot read its settings.")?;
    let (pins, fetches, mut views) = (Pins::from_iter(items), Fetches::new(), IndexMap::<_, Vec<_>>::new());
    let registry = Registry::new(&config, &pins, &fetches, Box::new(|| Records::Absent));
    registry.each_view(&mut |who, items| views.entry(items).or_default().push(who));
    Ok(views.into_iter().map(|(items, who)| View { who, items }).collect())
}

pub fn save(evidence: &Path, hash: Digest, views: &[View]) -> Result<(), Error> {
    write_json(&evidence.join(file_name(hash)), &views)
}

pub fn load(evidence: &Path, hash: Digest) -> Result<Vec<View>, Error> {
    let path = evidence.join(file_name(hash));
    serde_json::from_slice(&read_file(&path)?).map_err(io::Error::from).map_err(Error::on("read", &path))
}

pub fn file_name(hash: Digest) -> String {
    format!("sources/access-{}.json", hash.short())
}
