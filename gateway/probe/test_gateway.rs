//! The installation's own pins and policies behind the real listener, with no way to anything else.

use std::{
    collections::BTreeMap,
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use aws_lc_rs::digest::{SHA256, digest};
use tempfile::TempDir;
use tokio::net::TcpListener;

use super::Error;
use crate::{
    app::{self, App, Loaded},
    config::{Caller, Config, Connection, Folder},
    pins::Pins,
    proxy,
};

pub(super) struct TestGateway {
    pub address: SocketAddr,
    /// By caller. They exist only in this process's memory.
    pub keys: BTreeMap<String, String>,
    pub loaded: Loaded,
    pub pins: Pins,
    app: App,
    _state: TempDir,
}

impl TestGateway {
    /// Only the named callers get a key, or all if none is named.
    pub async fn start(installation: &Folder, callers: &[String]) -> Result<Self, Error> {
        let state = tempfile::Builder::new().prefix("pinwall-probe-").tempdir()?;
        let folder = Folder { root: installation.root.clone(), state: state.path().to_owned() };
        let mut config = Config::load(installation).map_err(app::Error::from)?;
        let mut keys = hand_out_keys(&mut config)?;
        cut_off(&mut config, &folder);
        let (pins, loaded) = (Pins::load(&folder).map_err(app::Error::from)?, Loaded::of(config, &folder)?);
        callers.iter().try_for_each(|name| loaded.caller(name).map(drop))?;
        keys.retain(|name, _| callers.is_empty() || callers.contains(name));
        if keys.is_empty() {
            return Err(Error::NoCallers);
        }
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, app) = (listener.local_addr()?, App::start(&folder, &loaded).await?);
        let traffic = Arc::new(proxy::Traffic::new(&app.gateway.limits));
        tokio::spawn(proxy::serve_http(Arc::clone(&app.gateway), traffic, listener, address, None));
        Ok(Self { address, keys, loaded, pins, app, _state: state })
    }

    pub async fn stop(self) -> Result<(), app::Error> {
        self.app.stop(std::future::ready(())).await
    }
}

/// Replaces every credential with a fresh key. A caller that signs in with tokens gets what its entry says,
/// and each group gets a caller.
fn hand_out_keys(config: &mut Config) -> io::Result<BTreeMap<String, String>> {
    let members = Vec::from_iter(config.members().map(|(name, member)| (format!("group {name}"), member)));
    config.policies.callers.extend(members);
    let (issuers, callers) = (std::mem::take(&mut config.settings.issuers), &mut config.policies.callers);
    for (name, _) in issuers.iter().filter(|(_, issuer)| !issuer.require_entry) {
        callers.insert(format!("*@{name}"), Caller { issuer: Some(name.clone()), ..Caller::default() });
    }
    config.settings.anonymous = None;
    let mut keys = BTreeMap::new();
    for (name, caller) in callers {
        let issuers_tenant = caller.issuer.take().and_then(|issuer| issuers.get(&issuer)?.tenant.clone());
        caller.grants.tenant = caller.grants.tenant.take().or(issuers_tenant);
        // It is charged before any name is read, and would only get in the way.
        caller.rate = None;
        let mut secret = [0; 32];
        aws_lc_rs::rand::fill(&mut secret).map_err(io::Error::other)?;
        let key = hex::encode(secret);
        caller.keys = digest(&SHA256, key.as_bytes()).as_ref().first_chunk().into_iter().copied().collect();
        keys.insert(name.clone(), key);
    }
    Ok(keys)
}

/// Leaves no address, command or secret, so that not even a request that slips through can do anything.
fn cut_off(config: &mut Config, folder: &Folder) {
    let settings = &mut config.settings;
    for upstream in settings.upstreams.values_mut() {
        for connection in upstream.tenants.values_mut().chain([&mut upstream.connection]) {
            *connection = Connection::Skills(folder.state.join("nothing"));
        }
    }
    (settings.public_url, settings.tls, settings.notify, settings.search) = (None, None, None, None);
    settings.scanners.clear();
    (settings.store.url, settings.store.ca, settings.store.token_keys) = (None, None, Vec::new());
    // Records are still made and chained, since that takes time too.
    let audit = &mut settings.audit;
    (audit.sinks, audit.signing_key, audit.checkpoint_file) = (Vec::new(), None, None);
}
