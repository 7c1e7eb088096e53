//! Reading the installation's files into a catalog.

use std::{collections::BTreeMap, io, net::SocketAddr, sync::Arc, thread, time::Duration};

use crate::{
    audit,
    auth::{self, Identity, Keyring},
    catalog::{Catalog, NameClash, View},
    config::{self, Config, Discovery, Folder, Problems, Settings, UpstreamSettings},
    credentials::Vault,
    inspect::Scanner,
    model::{Digest, text},
    net::webhook,
    pins::{self, Pins, Verified},
    provenance::{Files, Lookup},
    proxy, review, search,
    store::StoreError,
    telemetry,
    upstream::{self, Code, Upstream},
};

/// How often a file that is found empty is read again, a millisecond apart.
const EMPTY_FILE_RETRIES: u32 = 100;

pub struct Loaded {
    pub catalog: Catalog,
    pub vault: Vault,
    pub(super) upstreams: BTreeMap<String, Arc<Upstream>>,
    pub(super) context: upstream::Context,
    verified: Verified,
    pub(super) files: Arc<Files>,
    pub(super) lookup: Lookup,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Config(#[from] Problems),
    #[error(transparent)]
    Pins(#[from] pins::Error),
    #[error(transparent)]
    Names(#[from] NameClash),
    #[error(transparent)]
    Unguarded(#[from] review::Unguarded),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Audit(#[from] audit::Error),
    #[error(transparent)]
    Unwritable(#[from] audit::Unwritable),
    #[error(transparent)]
    Webhook(#[from] webhook::Error),
    #[error(transparent)]
    Search(#[from] search::Error),
    #[error(transparent)]
    Telemetry(#[from] telemetry::Error),
    #[error("the keys of an issuer cannot be used: {0}; correct that file, or `jwks` in pinwall.toml")]
    Keys(#[from] auth::KeyError),
    #[error("[tls] cannot be used: {0}")]
    Tls(#[from] proxy::TlsError),
    #[error("there is no {what} `{name}` in policies/; {advice}")]
    Undefined { what: &'static str, name: String, advice: String },
    #[error("{0}")]
    TokenKeys(upstream::Cause),
    #[error("cannot listen on {0}: {1}; stop what holds that address, or change `listen` in pinwall.toml")]
    Listen(SocketAddr, io::Error),
    #[error(
        "{0} panicked, so the gateway has stopped; start it again, and report the panic that is logged above"
    )]
    Panicked(&'static str),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Loaded {
    /// Reads no secret and contacts no upstream.
    pub fn read(folder: &Folder) -> Result<Self, Error> {
        let (config, files) = parse(folder, config::read_files(folder)?)?;
        Self::first(config, files, folder)
    }

    /// The folder's pins under these settings and policies.
    pub fn of(config: Config, folder: &Folder) -> Result<Self, Error> {
        Self::first(config, Files::default(), folder)
    }

    fn first(config: Config, files: Files, folder: &Folder) -> Result<Self, Error> {
        let vault = Vault::new(folder, &config.settings);
        let context = upstream::Context::new(folder, config.settings.limits, vault.clone());
        Self::assemble(config, files, vault, context, None)
    }

    /// What other settings, policies and pins would serve, such as those of a commit. Nothing can be called in it.
    pub fn catalog_under(&self, config: &Config, pins: &Pins) -> Result<Catalog, NameClash> {
        let upstream = |(name, settings): (&String, _)| {
            (name.clone(), Arc::new(Upstream::new(name, settings, None, &self.context, None)))
        };
        let upstreams = config.settings.upstreams.iter().map(upstream).collect();
        let config = Arc::new(config.clone());
        Catalog::new(Arc::clone(&config), Keyring::new(&config, None), pins, &upstreams, None)
    }

    pub fn caller(&self, name: &str) -> Result<Arc<Identity>, Error> {
        let known = self.catalog.config.policies.callers.keys();
        self.catalog.keyring.named(name).ok_or_else(|| undefined("caller", name, known))
    }

    /// For a name that an operator gave, who may know what exists.
    pub fn toolset(&self, name: Option<&str>) -> Result<Option<Arc<str>>, Error> {
        let known = &self.catalog.config.policies.toolsets;
        match name {
            Some(name) if !known.contains_key(name) => Err(undefined("toolset", name, known.keys())),
            _ => Ok(name.map(Arc::from)),
        }
    }

    /// The views that are known to be searched: those of the callers with deferred discovery.
    pub(super) fn deferred_views(&self) -> impl Iterator<Item = Arc<View>> {
        let callers =
            self.catalog.config.policies.callers.keys().filter_map(|name| self.catalog.keyring.named(name));
        let deferred = callers.filter(|identity| identity.grants.discovery == Discovery::Deferred);
        deferred.map(|identity| self.catalog.view(&identity, None))
    }

    /// Reads the files again. Upstreams whose settings, code and secrets are unchanged keep their processes and sessions.
    pub(super) fn reread(&self) -> Result<Self, Error> {
        let folder = &self.context.folder;
        let (mut config, files) = parse(folder, read_whole_files(folder)?)?;
        keep_fixed_settings(&mut config.settings, &self.catalog.config.settings);
        Scanner::check_all(&config.settings, &folder.root)?;
        Self::assemble(config, files, self.vault.clone(), self.context.clone(), Some(self))
    }

    fn assemble(
        config: Config,
        mut files: Files,
        vault: Vault,
        context: upstream::Context,
        earlier: Option<&Self>,
    ) -> Result<Self, Error> {
        let nothing = Verified::default();
        let (pins, verified) = Pins::reload(&context.folder, earlier.map_or(&nothing, |it| &it.verified))?;
        review::require_guards(&config, &pins)?;
        let upstream = |(name, settings): (&String, &UpstreamSettings)| {
            let code = pins.code(name);
            let is_same = |it: &Upstream| *it.settings == *settings && it.code == code.map(|pin| pin.hash);
            let upstream = match earlier.and_then(|earlier| earlier.upstreams.get(name)) {
                Some(same) if is_same(same) && !same.has_rotated_secrets() => Arc::clone(same),
                replaced => {
                    let code = code.map(|pin| Code::new((*pin.definition).clone(), Some(pin.hash)));
                    Arc::new(Upstream::new(name, settings, code, &context, replaced.map(Arc::as_ref)))
                }
            };
            upstream.expect(pins.tools(name));
            (name.clone(), upstream)
        };
        let upstreams = config.settings.upstreams.iter().map(upstream).collect();
        let config = Arc::new(config);
        let keyring = Keyring::new(&config, earlier.map(|earlier| &*earlier.catalog.keyring));
        let catalog = Catalog::new(config, keyring, &pins, &upstreams, earlier.map(|it| &it.catalog))?;
        files.0.extend(verified.files());
        let lookup = earlier.map_or_else(|| Lookup::new(&context.folder.root), |it| it.lookup.clone());
        Ok(Self { catalog, vault, upstreams, context, verified, files: Arc::new(files), lookup })
    }
}

fn parse(folder: &Folder, read: Vec<(String, Vec<u8>)>) -> Result<(Config, Files), Problems> {
    let files = Files(read.iter().map(|(name, bytes)| (name.clone(), Digest::of_file(bytes))).collect());
    Ok((Config::from_files(folder, read)?, files))
}

/// A file that is rewritten in place is empty for a moment, and an item must not lose its rule meanwhile.
fn read_whole_files(folder: &Folder) -> Result<Vec<(String, Vec<u8>)>, Problems> {
    let mut files = config::read_files(folder)?;
    for _ in 0..EMPTY_FILE_RETRIES {
        if files.iter().all(|(_, bytes)| !bytes.is_empty()) {
            break;
        }
        thread::sleep(Duration::from_millis(1));
        for (name, bytes) in files.iter_mut().filter(|(_, bytes)| bytes.is_empty()) {
            *bytes = config::read_bytes(&folder.root.join(&*name)).unwrap_or_default();
        }
    }
    Ok(files)
}

fn undefined<'a>(what: &'static str, name: &str, known: impl Iterator<Item = &'a String>) -> Error {
    let advice = match text::nearest(name, known.map(String::as_str)) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("add a [{what}s.{}] table", text::one_line(name)),
    };
    Error::Undefined { what, name: text::one_line(name).into_owned(), advice }
}

/// Some settings are in force from start to stop. The rest of an edit, such as a revoked key, still applies.
fn keep_fixed_settings(new: &mut Settings, running: &Settings) {
    fn keep<T: PartialEq + Clone>(name: &str, new: &mut T, running: &T) {
        if new != running {
            tracing::warn!("the change to `{name}` in pinwall.toml takes effect after a restart");
            new.clone_from(running);
        }
    }
    keep("listen", &mut new.listen, &running.listen);
    // Its files may move, but the listener either speaks TLS or does not.
    if new.tls.is_some() != running.tls.is_some() {
        keep("tls", &mut new.tls, &running.tls);
    }
    match (&mut new.admin, &running.admin) {
        (Some(new), Some(running)) => keep("admin.listen", &mut new.listen, &running.listen),
        (new, running) => keep("admin", new, running),
    }
    keep("store", &mut new.store, &running.store);
    keep("audit", &mut new.audit, &running.audit);
    keep("notify", &mut new.notify, &running.notify);
    keep("search", &mut new.search, &running.search);
    keep("limits", &mut new.limits, &running.limits);
    // It was checked against the new address, which is not the one that is open.
    if !running.listen.ip().is_loopback() {
        new.anonymous = None;
    }
}
