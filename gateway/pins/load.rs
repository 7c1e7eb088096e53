//! Reading `pins/` as one consistent, verified whole.

use std::{
    collections::{BTreeMap, HashMap},
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{Error, Fault, Pin, PinnedItem, file, in_parallel, pin_path, writer::Places};
use crate::{
    config::Folder,
    model::{Digest, ItemId, ItemKind},
};

/// The files of an earlier read by the hash of their bytes, so that only changed ones are parsed again.
#[derive(Default)]
pub struct Verified(HashMap<Digest, PinnedItem>);

impl Verified {
    /// Each file's path from the installation's folder, and its hash.
    pub fn files(&self) -> impl Iterator<Item = (String, Digest)> {
        self.0.iter().map(|(digest, item)| (pin_path(&item.id), *digest))
    }
}

/// How often a read starts over because a publish landed in the middle of it.
const ATTEMPTS: usize = 20;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Pins(BTreeMap<ItemId, PinnedItem>);

impl FromIterator<PinnedItem> for Pins {
    fn from_iter<I: IntoIterator<Item = PinnedItem>>(items: I) -> Self {
        Self(items.into_iter().map(|item| (item.id.clone(), item)).collect())
    }
}

impl PinnedItem {
    /// Verifies every hash in a file, and that it belongs at this path from the installation's folder.
    pub fn from_file(path: &str, bytes: &[u8]) -> Result<Self, Fault> {
        at_home(path, file::parse(bytes))
    }
}

impl Pins {
    /// Verifies every hash and reports every fault. A folder with no `pins/` has no pins.
    ///
    /// It takes no lock, so a stalled publish cannot hold up a gateway. A publish swaps the whole
    /// folder, so a read is whole if the folder is the same one before and after.
    pub fn load(folder: &Folder) -> Result<Self, Error> {
        Self::read(folder, None).map(|(pins, _)| pins)
    }

    /// The same, for a gateway: the definitions of tools are packed, and the pins of unchanged files are
    /// shared with the earlier read.
    pub fn reload(folder: &Folder, earlier: &Verified) -> Result<(Self, Verified), Error> {
        Self::read(folder, Some(earlier))
    }

    /// From files such as `pins/pay/release.json` and their contents, as a git revision holds them.
    /// History cannot be mended, so the sound files are returned beside the faults.
    pub fn from_files(files: &[(String, Vec<u8>)]) -> (Self, Vec<Fault>) {
        let files: Vec<_> = files.iter().filter(|(path, _)| is_pin_file(path)).collect();
        Self::gather(in_parallel(&files, |(path, bytes)| PinnedItem::from_file(path, bytes)))
    }

    /// What [`Self::from_files`] takes, as the folder has it now.
    pub fn files(folder: &Folder) -> Result<Vec<(String, Vec<u8>)>, Error> {
        let Some((root, _)) = open_tree(&Places::of(folder))? else { return Ok(Vec::new()) };
        let read =
            |(name, path): (_, PathBuf)| Ok((name, file::read(&path).map_err(Error::io("read", &path))?));
        list(&root)?.into_iter().map(read).collect()
    }

    /// In the order of their ids.
    pub fn items(&self) -> impl Iterator<Item = &PinnedItem> {
        self.0.values()
    }

    pub fn get(&self, id: &ItemId) -> Option<&PinnedItem> {
        self.0.get(id)
    }

    /// An upstream's tools that are not retired.
    pub fn tools(&self, upstream: &str) -> impl Iterator<Item = &ItemId> + Clone {
        let first = |kind| ItemId::new(upstream, kind, "");
        let tools = self.0.range(first(ItemKind::Tool)..first(ItemKind::Prompt));
        tools.filter(|(_, item)| item.newest().is_some()).map(|(id, _)| id)
    }

    /// The version of its code that an upstream runs: the newest that is not retired.
    pub fn code(&self, upstream: &str) -> Option<&Pin> {
        self.get(&ItemId::code(upstream))?.newest().map(Arc::as_ref)
    }

    fn read(folder: &Folder, earlier: Option<&Verified>) -> Result<(Self, Verified), Error> {
        let places = Places::of(folder);
        for _ in 0..ATTEMPTS {
            let Some((path, held)) = open_tree(&places)? else { return Ok(Default::default()) };
            let pins = Self::read_tree(&path, earlier);
            // Holding the folder open keeps its inode number from being used again.
            let inode = |metadata: io::Result<fs::Metadata>| metadata.ok().map(|it| it.ino());
            if inode(held.metadata()) == inode(fs::metadata(&path)) {
                return pins;
            }
        }
        Err(Error::Busy)
    }

    fn read_tree(root: &Path, earlier: Option<&Verified>) -> Result<(Self, Verified), Error> {
        let files = list(root)?;
        let read = in_parallel(&files, |(name, path)| read_file(name, path, earlier));
        let verified = Verified(read.iter().flatten().cloned().collect());
        let (pins, faults) = Self::gather(read.into_iter().map(|file| file.map(|(_, item)| item)));
        if faults.is_empty() { Ok((pins, verified)) } else { Err(Error::Faults(faults)) }
    }

    fn gather(files: impl IntoIterator<Item = Result<PinnedItem, Fault>>) -> (Self, Vec<Fault>) {
        let (mut pins, mut faults) = (Self::default(), Vec::new());
        for file in files {
            match file {
                Ok(item) => drop(pins.0.insert(item.id.clone(), item)),
                Err(fault) => faults.push(fault),
            }
        }
        (pins, faults)
    }
}

/// Each file's path from the installation's folder, and where it lies.
fn list(root: &Path) -> Result<Vec<(String, PathBuf)>, Error> {
    let mut files = Vec::new();
    for (name, path) in entries(root)? {
        if path.is_dir() {
            files.extend(entries(&path)?.map(|(file, path)| (format!("pins/{name}/{file}"), path)));
        } else {
            files.push((format!("pins/{name}"), path));
        }
    }
    files.sort_unstable();
    Ok(files)
}

fn read_file(name: &str, path: &Path, earlier: Option<&Verified>) -> Result<(Digest, PinnedItem), Fault> {
    let unreadable = |error| Fault { path: name.to_owned(), problem: format!("cannot read it: {error}") };
    let bytes = file::read(path).map_err(unreadable)?;
    let digest = Digest::of_file(&bytes);
    let item = match earlier.map(|earlier| earlier.0.get(&digest)) {
        Some(Some(known)) => Ok(known.clone()),
        Some(None) => file::parse(&bytes).map(packed),
        None => file::parse(&bytes),
    };
    Ok((digest, at_home(name, item)?))
}

fn packed(mut item: PinnedItem) -> PinnedItem {
    let tools = item.versions.iter_mut().filter_map(Arc::get_mut).filter(|pin| pin.kind == ItemKind::Tool);
    tools.for_each(|pin| pin.definition.pack());
    item
}

/// Opens `pins/`, or where it waits while a swap in two steps is under way.
fn open_tree(places: &Places) -> Result<Option<(PathBuf, File)>, Error> {
    for path in [&places.pins, &places.set_aside, &places.pins] {
        match File::open(path) {
            Ok(held) => return Ok(Some((path.clone(), held))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(Error::io("read", path)(error)),
        }
    }
    Ok(None)
}

fn entries(folder: &Path) -> Result<impl Iterator<Item = (String, PathBuf)> + use<>, Error> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let named = |entry: fs::DirEntry| (entry.file_name().to_string_lossy().into_owned(), entry.path());
    Ok(entries
        .map_err(Error::io("read", folder))?
        .into_iter()
        .map(named)
        .filter(|(name, _)| !is_bystander(name)))
}

/// Whether a file with this path from the installation's folder is read as a pin.
pub fn is_pin_file(path: &str) -> bool {
    path.starts_with("pins/") && !path.split('/').any(is_bystander)
}

/// Files that people, editors and file managers leave beside pins.
fn is_bystander(name: &str) -> bool {
    name.starts_with('.') || matches!(name, "README.md" | "Thumbs.db" | "desktop.ini")
}

fn at_home(path: &str, parsed: Result<PinnedItem, String>) -> Result<PinnedItem, Fault> {
    let fault = |problem| Fault { path: path.to_owned(), problem };
    let item = parsed.map_err(fault)?;
    match pin_path(&item.id) {
        home if home == path => Ok(item),
        home => Err(fault(format!("it was moved or copied: the pins of `{}` belong in {home}", item.id))),
    }
}
