//! The git repository around an installation, read in place.
//!
//! A gateway's image has no git program, and git refuses a checkout that another user owns.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
    fs,
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
    rc::Rc,
};

use jiff::Timestamp;

use super::pack::{Pack, damaged, inflate, open};
use crate::{config, pins};

/// In an installation's folder, what a gateway loads.
const LOADED: [&str; 3] = ["pinwall.toml", "policies", "pins"];
const MAX_SYMBOLIC_REFS: usize = 5;
const MAX_CACHED_TREES: usize = 4096;

/// Objects are named by their hash in hex, which is SHA-1 or SHA-256.
pub struct Repository {
    /// Holds `HEAD`. In a linked worktree, all else is in `common`.
    own: PathBuf,
    common: PathBuf,
    /// The installation's folder, from the top of the checkout.
    prefix: String,
    stores: Vec<PathBuf>,
    packs: Vec<Pack>,
    trees: RefCell<HashMap<String, Rc<Tree>>>,
}

type Tree = BTreeMap<String, Node>;

#[derive(Clone)]
struct Node {
    is_tree: bool,
    id: String,
}

pub struct Commit {
    pub id: String,
    pub parents: Vec<String>,
    /// `Name <address>`
    pub author: String,
    pub committer: String,
    /// When it was committed, by the committer's clock.
    pub time: Timestamp,
    pub is_signed: bool,
    pub subject: String,
    tree: String,
}

impl Repository {
    /// `None` if neither this folder nor one above it is a checkout.
    pub fn around(folder: &Path) -> io::Result<Option<Self>> {
        let folder = folder.canonicalize()?;
        let is_top = |top: &&Path| top.join(".git").is_file() || top.join(".git/HEAD").exists();
        let Some(top) = folder.ancestors().find(is_top) else { return Ok(None) };
        let mut own = top.join(".git");
        if own.is_file() {
            own = top.join(short_file(&own)?.strip_prefix("gitdir: ").ok_or_else(damaged)?);
        }
        let common = own.join(short_file(&own.join("commondir")).unwrap_or_default());
        let objects = common.join("objects");
        let borrowed = short_file(&objects.join("info/alternates")).unwrap_or_default();
        let stores: Vec<_> =
            [""].into_iter().chain(borrowed.lines()).map(|path| objects.join(path)).collect();
        let packed = stores.iter().flat_map(|store| fs::read_dir(store.join("pack"))).flatten().flatten();
        let indexes = packed.map(|file| file.path()).filter(|path| path.extension() == Some("idx".as_ref()));
        let packs = indexes.flat_map(|index| Pack::open(&index)).collect();
        let prefix = folder.strip_prefix(top).unwrap_or(&folder).to_string_lossy().into_owned();
        Ok(Some(Self { own, common, prefix, stores, packs, trees: RefCell::default() }))
    }

    /// The commit that is checked out. `None` before the first.
    pub fn head(&self) -> io::Result<Option<String>> {
        if self.common.join("reftable").exists() {
            return Err(io::Error::other(
                "its refs are in the reftable format; clone with --ref-format=files",
            ));
        }
        let mut target = short_file(&self.own.join("HEAD"))?;
        for _ in 0..MAX_SYMBOLIC_REFS {
            let Some(name) = target.strip_prefix("ref: ") else {
                return binary(&target).map(|_| Some(target));
            };
            let Some(next) = self.reference(name)? else { return Ok(None) };
            target = next;
        }
        Err(damaged())
    }

    pub fn commit(&self, id: &str) -> io::Result<Commit> {
        let object = self.object(id)?;
        let text = String::from_utf8_lossy(&object);
        let (head, message) = text.split_once("\n\n").unwrap_or((&text, ""));
        let all = |name: &'static str| head.lines().filter_map(move |line| line.strip_prefix(name));
        let person = |name| {
            let (who, when) = all(name).next()?.rsplit_once("> ")?;
            Some((format!("{who}>"), Timestamp::from_second(when.split(' ').next()?.parse().ok()?).ok()?))
        };
        let ((author, _), (committer, time)) =
            person("author ").zip(person("committer ")).ok_or_else(damaged)?;
        Ok(Commit {
            id: id.to_owned(),
            parents: all("parent ").map(str::to_owned).collect(),
            author,
            committer,
            time,
            is_signed: all("gpgsig").next().is_some(),
            subject: message.lines().next().unwrap_or_default().to_owned(),
            tree: all("tree ").next().ok_or_else(damaged)?.to_owned(),
        })
    }

    /// The files that a gateway would load, by their paths from the installation's folder, with their objects.
    pub fn files(&self, commit: &Commit) -> io::Result<BTreeMap<String, String>> {
        let (mut files, mut pending) = (BTreeMap::new(), Vec::new());
        for name in LOADED {
            pending.extend(self.node(commit, name)?.map(|node| (name.to_owned(), node)));
        }
        while let Some((path, Node { is_tree, id })) = pending.pop() {
            if !is_tree && (config::is_config_file(&path) || pins::is_pin_file(&path)) {
                files.insert(path, id);
            } else if is_tree && path.matches('/').count() < 2 {
                pending.extend(
                    self.tree(&id)?.iter().map(|(name, node)| (format!("{path}/{name}"), node.clone())),
                );
            }
        }
        Ok(files)
    }

    /// What a path from the installation's folder names in a commit.
    pub fn object_at(&self, commit: &Commit, path: &str) -> io::Result<Option<String>> {
        Ok(self.node(commit, path)?.map(|node| node.id))
    }

    /// Whether two commits are the same in all that a gateway loads.
    pub fn is_unchanged(&self, before: &Commit, after: &Commit) -> io::Result<bool> {
        let objects =
            |commit| LOADED.iter().map(|name| self.object_at(commit, name)).collect::<io::Result<Vec<_>>>();
        Ok(objects(before)? == objects(after)?)
    }

    pub fn object(&self, id: &str) -> io::Result<Rc<[u8]>> {
        let name = binary(id)?;
        if let Some(object) = self.packs.iter().find_map(|pack| pack.read(&name).transpose()) {
            return object;
        }
        let loose = self.stores.iter().find_map(|store| open(&store.join(&id[..2]).join(&id[2..])).ok());
        let missing = || io::Error::new(io::ErrorKind::NotFound, format!("this clone lacks the object {id}"));
        let bytes = inflate(BufReader::new(loose.ok_or_else(missing)?))?;
        Ok(bytes[memchr::memchr(0, &bytes).ok_or_else(damaged)? + 1..].into())
    }

    fn node(&self, commit: &Commit, path: &str) -> io::Result<Option<Node>> {
        let mut node = Node { is_tree: true, id: commit.tree.clone() };
        for name in self.prefix.split('/').chain(path.split('/')).filter(|name| !name.is_empty()) {
            let inner = if node.is_tree { self.tree(&node.id)?.get(name).cloned() } else { None };
            let Some(inner) = inner else { return Ok(None) };
            node = inner;
        }
        Ok(Some(node))
    }

    /// Each entry is a mode, a space, a name, a zero and a hash.
    fn tree(&self, id: &str) -> io::Result<Rc<Tree>> {
        if let Some(known) = self.trees.borrow().get(id) {
            return Ok(Rc::clone(known));
        }
        let (object, mut tree) = (self.object(id)?, Tree::new());
        let mut rest = &*object;
        while let Some(end) = memchr::memchr(0, rest) {
            let entry = rest.split_off(..end + 1 + id.len() / 2).ok_or_else(damaged)?;
            let label = String::from_utf8_lossy(&entry[..end]);
            let (mode, name) = label.split_once(' ').ok_or_else(damaged)?;
            tree.insert(
                name.to_owned(),
                Node { is_tree: mode == "40000", id: hex::encode(&entry[end + 1..]) },
            );
        }
        let mut trees = self.trees.borrow_mut();
        if trees.len() == MAX_CACHED_TREES {
            trees.clear();
        }
        Ok(Rc::clone(trees.entry(id.to_owned()).or_insert(Rc::new(tree))))
    }

    fn reference(&self, name: &str) -> io::Result<Option<String>> {
        let is_absent = |error: &io::Error| error.kind() == io::ErrorKind::NotFound;
        match short_file(&self.common.join(name)) {
            Err(error) if is_absent(&error) => {}
            loose => return loose.map(Some),
        }
        let packed = match open(&self.common.join("packed-refs")) {
            Err(error) if is_absent(&error) => return Ok(None),
            packed => packed?,
        };
        for line in BufReader::new(packed).split(b'\n') {
            if let Some(id) = line?.strip_suffix(name.as_bytes()).and_then(|rest| rest.strip_suffix(b" ")) {
                return Ok(Some(String::from_utf8_lossy(id).into_owned()));
            }
        }
        Ok(None)
    }
}

fn binary(id: &str) -> io::Result<Vec<u8>> {
    hex::decode(id).ok().filter(|name| matches!(name.len(), 20 | 32)).ok_or_else(damaged)
}

fn short_file(path: &Path) -> io::Result<String> {
    let mut text = String::new();
    let read = open(path).and_then(|file| file.take(64 << 10).read_to_string(&mut text));
    read.map_err(|cause| io::Error::new(cause.kind(), format!("{}: {cause}", path.display())))?;
    Ok(text.trim_end().to_owned())
}
