//! Which git commit a gateway's files come from, for its `start` and `reload` records.

mod pack;
mod repository;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use aws_lc_rs::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256};
use parking_lot::Mutex;
pub use repository::{Commit, Repository};
use tokio::{sync::oneshot, time::timeout};

use crate::{
    model::Digest,
    pins::in_parallel,
    record::{Provenance, Worktree},
};

/// Only a stalled disk takes this long.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

/// The settings, policies and pins of one configuration: [`Digest::of_file`] by path from the installation.
#[derive(Clone, Default)]
pub struct Files(pub BTreeMap<String, Digest>);

/// Looks commits up, on a thread that nothing has to wait for.
#[derive(Clone)]
pub struct Lookup {
    root: PathBuf,
    /// The git object that each content was last found to be, so that a reload hashes only what changed.
    objects: Arc<Mutex<HashMap<Digest, String>>>,
}

impl Files {
    /// The same for the same files wherever they lie, so that a commit can be matched to it later.
    pub fn hash(&self) -> Digest {
        Digest::of_parts(self.0.iter().flat_map(|(path, digest)| [path.as_bytes(), digest.as_bytes()]))
    }
}

impl Lookup {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), objects: Arc::default() }
    }

    /// Without files, as after a load that failed, it names only the commit.
    pub async fn provenance(&self, files: Option<Arc<Files>>) -> Provenance {
        let config_hash = files.as_ref().map(|files| files.hash());
        let (lookup, (found, finding)) = (self.clone(), oneshot::channel());
        let _ = std::thread::Builder::new().name("git".into()).spawn(move || {
            // While one lookup is stuck, later ones end here.
            let Some(mut objects) = lookup.objects.try_lock_for(LOOKUP_TIMEOUT) else { return };
            let mut provenance = Provenance::default();
            if let Err(error) = inspect(&lookup.root, files.as_deref(), &mut objects, &mut provenance) {
                provenance.say(Worktree::Unknown, format!("cannot read the repository: {error}"));
            }
            let _ = found.send(provenance);
        });
        let provenance =
            timeout(LOOKUP_TIMEOUT, finding).await.ok().and_then(Result::ok).unwrap_or_else(|| {
                let mut late = Provenance::default();
                late.say(Worktree::Unknown, "the repository was not read in time".into());
                late
            });
        Provenance { config_hash, ..provenance }
    }
}

fn inspect(
    root: &Path,
    loaded: Option<&Files>,
    objects: &mut HashMap<Digest, String>,
    found: &mut Provenance,
) -> io::Result<()> {
    let Some(repository) = Repository::around(root)? else {
        found.worktree = Some(Worktree::NoRepository);
        return Ok(());
    };
    let Some(head) = repository.head()? else {
        found.say(Worktree::Modified, "the repository has no commit yet".into());
        return Ok(());
    };
    found.commit = Some(head.clone());
    let Some(Files(loaded)) = loaded else { return Ok(()) };
    let committed = repository.files(&repository.commit(&head)?)?;

    let paths = Vec::from_iter(BTreeSet::from_iter(loaded.keys().chain(committed.keys())));
    let known = std::mem::take(objects);
    let compared = in_parallel(&paths, |path| match loaded.get(*path).zip(committed.get(*path)) {
        Some((digest, id)) if known.get(digest) == Some(id) => Ok(true),
        Some((digest, id)) => is_object(&root.join(path), *digest, id),
        None => Ok(false),
    });
    let mut differing = Vec::new();
    for (path, is_same) in paths.into_iter().zip(compared) {
        if is_same? {
            objects.extend(loaded.get(path).copied().zip(committed.get(path).cloned()));
        } else {
            differing.push(path.as_str());
        }
    }
    if differing.is_empty() {
        found.worktree = Some(Worktree::Clean);
    } else {
        found.say(Worktree::Modified, format!("not as committed: {}", differing.join(", ")));
    }
    Ok(())
}

/// Whether the file that was loaded is this blob, perhaps checked out with other line endings.
fn is_object(path: &Path, loaded: Digest, id: &str) -> io::Result<bool> {
    let mut bytes = Vec::new();
    pack::open(path)?.read_to_end(&mut bytes)?;
    if Digest::of_file(&bytes) != loaded {
        return Err(io::Error::other(format!("{} changed while it was compared", path.display())));
    }
    let is_named_so = |bytes: &[u8]| {
        let mut hash = Context::new(if id.len() == 40 { &SHA1_FOR_LEGACY_USE_ONLY } else { &SHA256 });
        hash.update(format!("blob {}\0", bytes.len()).as_bytes());
        hash.update(bytes);
        hex::encode(hash.finish()) == id
    };
    Ok(is_named_so(&bytes) || is_named_so(String::from_utf8_lossy(&bytes).replace("\r\n", "\n").as_bytes()))
}
