//! The store, the listener's certificate and the issuers' keys.

use futures_util::future::join_all;

use super::{
    report::{Area, Report},
    secrets::Unfilled,
};
use crate::{
    auth,
    config::{Folder, KeySource, Settings},
    proxy::Tls,
    review::page::count,
    store::{Store, StoreError},
};

pub async fn check(
    settings: &Settings,
    folder: &Folder,
    unfilled: &Unfilled<'_>,
    offline: bool,
    report: &mut Report,
) {
    let is_shared = settings.store.url.is_some();
    let check = report.on(Area::Store, if is_shared { "PostgreSQL" } else { "SQLite" });
    if is_shared && offline {
        check.skipped("`--offline` was given");
    } else if unfilled.under("store.url") {
        check.skipped("a secret is missing");
    } else {
        check.judge(store(settings, folder).await);
    }
    if let Some(tls) = &settings.tls {
        report.on(Area::Identity, "tls").judge(Tls::load(tls).map(|_| "the certificate and its key match"));
    }
    let asking = settings.issuers.values().map(async |issuer| {
        let is_asked = !offline || matches!(issuer.keys, KeySource::File(_));
        if is_asked { Some(auth::count_keys(&issuer.keys).await) } else { None }
    });
    for (name, keys) in settings.issuers.keys().zip(join_all(asking).await) {
        let check = report.on(Area::Identity, format_args!("auth.jwt.{name}"));
        let help = "its tokens are refused until `issuer` or `jwks` leads to its keys";
        match keys {
            None => check.skipped("`--offline` was given"),
            Some(Ok(0)) => check.error("it has no key for signatures", help),
            Some(Ok(keys)) => check.ok(count(keys, "signing key")),
            Some(Err(error)) => check.error(error, help),
        }
    }
}

async fn store(settings: &Settings, folder: &Folder) -> Result<&'static str, StoreError> {
    match Store::existing(folder, settings)? {
        Some(store) => store.flush().await.map(|()| "it answers, in this version's format"),
        None => Ok("there is none yet; `pinwall serve` creates it"),
    }
}
