//! A folder with a subfolder for each skill, as an upstream.

use std::{
    collections::BTreeMap,
    fs,
    io::Read,
    path::{Path, PathBuf},
    sync::{Arc, Once},
    time::Duration,
};

use ignore::WalkBuilder;
use parking_lot::Mutex;
use tokio::{task::spawn_blocking, time::sleep};

use super::check_size;
use crate::{
    contract::skill,
    json::Value,
    model::{ItemId, ItemKind},
    upstream::{Cause, Context, Listing, Live},
};

pub struct SkillFolder {
    upstream: String,
    path: PathBuf,
    context: Context,
    last: Mutex<Option<Result<Arc<Listing>, Cause>>>,
    watching: Once,
}

impl SkillFolder {
    pub fn new(upstream: &str, path: &Path, context: &Context) -> Arc<Self> {
        Arc::new(Self {
            upstream: upstream.to_owned(),
            path: context.folder.root.join(path),
            context: context.clone(),
            last: Mutex::default(),
            watching: Once::new(),
        })
    }

    /// Reads the folder now and at every interval, until it is dropped.
    pub fn watch(self: &Arc<Self>, interval: Duration) {
        let folder = Arc::downgrade(self);
        let watching = async move {
            let mut reported = None;
            while let Some(folder) = folder.upgrade() {
                let failure = folder.refresh().await.err();
                if let Some(cause) = failure.as_ref().filter(|_| failure != reported) {
                    tracing::warn!(upstream = %folder.upstream, "unavailable: {cause}");
                }
                reported = failure;
                drop(folder);
                sleep(interval).await;
            }
        };
        self.watching.call_once(|| drop(tokio::spawn(watching)));
    }

    pub fn observed(&self) -> Option<Arc<Listing>> {
        self.last.lock().clone()?.ok()
    }

    pub async fn listing(self: &Arc<Self>) -> Result<Arc<Listing>, Cause> {
        match self.observed() {
            Some(listing) => Ok(listing),
            None => self.refresh().await,
        }
    }

    async fn refresh(self: &Arc<Self>) -> Result<Arc<Listing>, Cause> {
        let folder = Arc::clone(self);
        let now = spawn_blocking(move || folder.read()).await.map_err(Cause::new)?.map(Arc::new);
        let before = self.last.lock().replace(now.clone()).and_then(Result::ok);
        if now.as_ref().ok().map(|listing| listing.digest) != before.map(|listing| listing.digest) {
            self.context.listed.notify_one();
        }
        now
    }

    fn read(&self) -> Result<Listing, Cause> {
        let (path, limits) = (self.path.display(), &self.context.limits);
        let unreadable =
            |error| Cause::new(format_args!("cannot read the folder {path}: {error}; see `skills`"));
        let entries = fs::read_dir(&self.path)
            .and_then(|all| all.take(limits.items.saturating_add(1)).collect::<Result<Vec<_>, _>>());
        let mut entries = entries.map_err(unreadable)?;
        if entries.len() > limits.items {
            return Err(Cause::new(format_args!(
                "{path} has more than {} entries; see `[limits]`",
                limits.items
            )));
        }
        if self.path.join(skill::MAIN_FILE).exists() {
            return Err(Cause::new(format_args!("{path} is one skill; set `skills` to the folder above it")));
        }
        entries.sort_by_key(fs::DirEntry::file_name);
        let mut listing = Listing::empty();
        for entry in entries {
            let name = entry.file_name().to_string_lossy().into_owned();
            let id = ItemId::new(&self.upstream, ItemKind::Skill, &name);
            let defined = match entry.file_type().map_err(unreadable)? {
                kind if kind.is_file() || name.starts_with('.') => continue,
                kind if kind.is_dir() => self.define(&name, &mut listing),
                _ => Err("it is a link, and links are not followed; copy the skill here".to_owned()),
            };
            match defined.and_then(|definition| Live::new(&definition, limits.definition_bytes)) {
                Ok(live) => drop(listing.items.insert(id, live)),
                Err(why) => listing.skipped.push((Some(id), why)),
            }
        }
        Ok(listing.sealed())
    }

    fn define(&self, name: &str, listing: &mut Listing) -> Result<Value, String> {
        let (root, limit) = (self.path.join(name), self.context.limits.definition_bytes);
        let (mut files, mut size) = (BTreeMap::new(), 0);
        let mut walk = WalkBuilder::new(&root);
        walk.standard_filters(false).hidden(true).follow_links(false).sort_by_file_name(Ord::cmp);
        for entry in walk.build() {
            let entry = entry.map_err(|error| error.to_string())?;
            let path = entry.path().strip_prefix(&root).unwrap_or(entry.path()).to_string_lossy();
            let about = entry.metadata().map_err(|error| error.to_string())?;
            if about.is_file() {
                size += about.len();
                check_size(files.len() + 1, size, limit)?;
                let mut bytes = Vec::new();
                let read = fs::File::open(entry.path())
                    .and_then(|file| file.take(limit as u64).read_to_end(&mut bytes));
                read.map_err(|error| format!("cannot read `{path}`: {error}"))?;
                files.insert(path.into_owned(), bytes);
            } else if !about.is_dir() {
                listing
                    .skipped
                    .push((None, format!("`{name}/{path}` is a link or a special file, so it is left out")));
            }
        }
        skill::define(name, None, files)
    }
}
