//! An installation's files as they are now, and as each commit had them.

use std::{cell::RefCell, collections::HashMap, io, path::PathBuf, rc::Rc};

use super::{
    Error,
    commits::{CommitFacts, short},
};
use crate::{
    config::{self, Folder},
    model::Digest,
    pins::{PinnedItem, Pins},
    provenance::{Commit, Files, Repository},
};

/// How far back the checked-out branch is followed.
const MAX_COMMITS: usize = 50_000;
const MAX_CACHED_ITEMS: usize = 20_000;

#[derive(Default)]
pub struct History {
    root: PathBuf,
    repository: Option<Repository>,
    pub head: Option<Rc<Commit>>,
    /// Of `HEAD` and its first parents, those that changed the installation. The newest is first.
    pub mainline: Vec<Rc<Commit>>,
    pub working: Files,
    /// The working tree's files, and the object that holds each content of the past.
    contents: HashMap<Digest, Rc<[u8]>>,
    objects: RefCell<HashMap<Digest, String>>,
    digests: RefCell<HashMap<String, Digest>>,
    commits: RefCell<HashMap<String, Rc<Commit>>>,
    facts: RefCell<HashMap<String, CommitFacts>>,
    items: RefCell<ReadItems>,
}

/// By path and content. `None` for a file that is no sound pin.
type ReadItems = HashMap<(String, Digest), Option<Rc<PinnedItem>>>;

impl History {
    pub fn read(folder: &Folder, gaps: &mut Vec<String>) -> Result<Self, Error> {
        let mut history = Self { root: folder.root.clone(), ..Self::default() };
        for (path, bytes) in config::read_files(folder)?.into_iter().chain(Pins::files(folder)?) {
            let digest = Digest::of_file(&bytes);
            history.working.0.insert(path, digest);
            history.contents.insert(digest, bytes.into());
        }
        let unknown = "so changes before that are not known";
        match history.follow_head() {
            Ok(()) if history.repository.is_none() => gaps.push(
                "The installation is in no git repository, so its earlier files and the authors of its pins are \
                 not known."
                    .into(),
            ),
            Ok(()) => {}
            Err(error) => gaps.push(match history.mainline.last() {
                Some(last) => format!(
                    "The git history ends at commit {} of {:.0} ({error}), {unknown}. If this clone is shallow, \
                     run `git fetch --unshallow` and write the folder again.",
                    short(&last.id),
                    last.time
                ),
                None => format!("The git history cannot be read ({error}), so earlier files are not known."),
            }),
        }
        Ok(history)
    }

    /// Whether what is not in `head` is known to be uncommitted.
    pub fn is_known(&self) -> bool {
        self.head.is_some() || self.repository.as_ref().is_some_and(|it| matches!(it.head(), Ok(None)))
    }

    pub fn commit(&self, id: &str) -> io::Result<Rc<Commit>> {
        if let Some(known) = self.commits.borrow().get(id) {
            return Ok(Rc::clone(known));
        }
        let commit = Rc::new(self.repository()?.commit(id)?);
        self.commits.borrow_mut().insert(id.to_owned(), Rc::clone(&commit));
        Ok(commit)
    }

    pub fn facts(&self, commit: &Commit) -> CommitFacts {
        let mut facts = self.facts.borrow_mut();
        facts.entry(commit.id.clone()).or_insert_with(|| CommitFacts::of(commit, &self.root)).clone()
    }

    pub fn files(&self, commit: &Commit) -> io::Result<Files> {
        let files = self.repository()?.files(commit)?.into_iter();
        files.map(|(path, id)| Ok((path, self.digest(id)?))).collect::<io::Result<_>>().map(Files)
    }

    pub fn item_at(&self, commit: &Commit, path: &str) -> io::Result<Option<Rc<PinnedItem>>> {
        let Some(id) = self.repository()?.object_at(commit, path)? else { return Ok(None) };
        self.item(path, self.digest(id)?)
    }

    /// `None` if there is no such file, or it is unsound.
    pub fn item_in(&self, files: &Files, path: &str) -> io::Result<Option<Rc<PinnedItem>>> {
        files.0.get(path).map_or(Ok(None), |digest| self.item(path, *digest))
    }

    /// Of a file that the working tree or [`Self::files`] has named.
    pub fn content(&self, digest: Digest) -> io::Result<Rc<[u8]>> {
        match self.contents.get(&digest) {
            Some(bytes) => Ok(Rc::clone(bytes)),
            None => {
                self.repository()?.object(self.objects.borrow().get(&digest).ok_or(io::ErrorKind::NotFound)?)
            }
        }
    }

    fn item(&self, path: &str, digest: Digest) -> io::Result<Option<Rc<PinnedItem>>> {
        let (key, mut items) = ((path.to_owned(), digest), self.items.borrow_mut());
        if let Some(known) = items.get(&key) {
            return Ok(known.clone());
        }
        if items.len() == MAX_CACHED_ITEMS {
            items.clear();
        }
        let item = PinnedItem::from_file(path, &self.content(digest)?).ok().map(Rc::new);
        Ok(items.entry(key).or_insert(item).clone())
    }

    fn digest(&self, id: String) -> io::Result<Digest> {
        if let Some(known) = self.digests.borrow().get(&id) {
            return Ok(*known);
        }
        let digest = Digest::of_file(&self.repository()?.object(&id)?);
        self.objects.borrow_mut().insert(digest, id.clone());
        self.digests.borrow_mut().insert(id, digest);
        Ok(digest)
    }

    fn follow_head(&mut self) -> io::Result<()> {
        self.repository = Repository::around(&self.root)?;
        let Some(head) = self.repository.as_ref().map(Repository::head).transpose()?.flatten() else {
            return Ok(());
        };
        let mut commit = self.commit(&head)?;
        self.head = Some(Rc::clone(&commit));
        for _ in 0..MAX_COMMITS {
            // It stays, unless its parent proves to be the same.
            self.mainline.push(Rc::clone(&commit));
            let Some(parent) = commit.parents.first() else { return Ok(()) };
            let parent = self.commit(parent)?;
            if self.repository()?.is_unchanged(&parent, &commit)? {
                self.mainline.pop();
            }
            commit = parent;
        }
        self.mainline.push(commit);
        Err(io::Error::other(format!("only {MAX_COMMITS} commits are read")))
    }

    fn repository(&self) -> io::Result<&Repository> {
        self.repository.as_ref().ok_or_else(|| io::Error::other("there is no repository here"))
    }
}
