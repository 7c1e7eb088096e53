//! Whether each secret is at hand, usable, and kept out of `pinwall.toml`.

use std::collections::BTreeSet;

use secrecy::ExposeSecret;

use super::report::{Area, Report};
use crate::{
    audit,
    config::{
        ClientProof, Connection, Folder, OAuthClient, Reference, Referent, Settings, Template,
        secrets::{has_password, is_secret},
    },
    credentials::Vault,
    notify::Notifier,
    review::page::count,
};

/// The keys with a placeholder that cannot be filled in. What depends on one is not tried.
pub struct Unfilled<'a>(Vec<&'a str>);

impl Unfilled<'_> {
    pub fn under(&self, table: &str) -> bool {
        let mut rests = self.0.iter().filter_map(|key| key.strip_prefix(table));
        rests.any(|rest| rest.is_empty() || rest.starts_with('.'))
    }
}

pub fn check<'a>(
    settings: &Settings,
    references: &'a [Reference],
    folder: &Folder,
    report: &mut Report,
) -> Unfilled<'a> {
    let (mut has_any, mut unfilled) = (false, Unfilled(Vec::new()));
    for Reference { key, target } in references {
        let Referent::Placeholders(template) = target else { continue };
        has_any = true;
        match template.resolve(&folder.root) {
            Ok(value) if value.text.expose_secret().is_empty() && !template.to_string().contains(":-") => {
                report
                    .on(Area::Secrets, key)
                    .warning("it comes out empty", "give its variable or file a value");
            }
            Ok(_) => {}
            Err(error) => {
                report.on(Area::Secrets, key).failed(error);
                unfilled.0.push(key);
            }
        }
    }
    if unfilled.0.is_empty() {
        let state = if has_any { "each can be filled in" } else { "there are none" };
        report.on(Area::Secrets, "placeholders").ok(state);
    }
    for key in written_out(settings) {
        report.on(Area::Secrets, key).warning(
            "it looks like a secret, written into a file that goes to git",
            "write `${VAR}` or `${file:PATH}` in its place, and have the secret replaced if it was committed",
        );
    }
    check_forms(settings, folder, &unfilled, report);
    unfilled
}

fn check_forms(settings: &Settings, folder: &Folder, unfilled: &Unfilled<'_>, report: &mut Report) {
    if let Some(key) = settings.audit.signing_key.as_ref().filter(|_| !unfilled.under("audit.signing_key")) {
        let key = audit::check_signing_key(key, folder);
        report.on(Area::Secrets, "audit.signing_key").judge(key.map(|()| "an Ed25519 key"));
    }
    let token_keys = &settings.store.token_keys;
    if !token_keys.is_empty() && !unfilled.under("store.token_keys") {
        let keys = Vault::new(folder, settings).check_keys();
        report.on(Area::Secrets, "store.token_keys").judge(keys.map(|()| count(token_keys.len(), "key")));
    }
    if token_keys.is_empty() && settings.store.url.is_some() {
        report.on(Area::Secrets, "store.token_keys").warning(
            "results and arguments are stored in PostgreSQL unencrypted",
            "add `token_keys = [\"${PINWALL_TOKEN_KEY}\"]` to [store]; `openssl rand -hex 32` makes one",
        );
    }
    if let Some(notify) = settings.notify.as_ref().filter(|_| !unfilled.under("notify")) {
        let webhook = Notifier::check(notify, folder);
        report.on(Area::Secrets, "notify").judge(webhook.map(|()| "well formed; nothing was posted"));
    }
}

/// The keys that hold a secret itself.
fn written_out(settings: &Settings) -> BTreeSet<String> {
    let Settings { store, audit, notify, .. } = settings;
    let own = [
        ("store.url", store.url.as_ref().and_then(Template::literal).is_some_and(has_password)),
        ("store.token_keys", store.token_keys.iter().any(is_literal)),
        ("audit.signing_key", audit.signing_key.as_ref().is_some_and(is_literal)),
        ("notify.secret", notify.as_ref().and_then(|it| it.secret.as_ref()).is_some_and(is_literal)),
    ];
    let mut keys: BTreeSet<String> =
        own.into_iter().filter(|(_, is_written)| *is_written).map(|(key, _)| key.to_owned()).collect();
    let signing = settings.scanners.iter().filter(|scanner| scanner.secret.as_ref().is_some_and(is_literal));
    keys.extend(signing.map(|scanner| format!("inspect.{}.secret", scanner.name)));
    for (name, issuer) in &settings.issuers {
        let proof = issuer.sign_in.as_ref().and_then(|sign_in| literal_proof(&sign_in.client));
        keys.extend(proof.map(|key| format!("auth.jwt.{name}.sign_in.{key}")));
    }
    for (name, client) in settings.broker.iter().flat_map(|broker| &broker.clients) {
        let is_inline = client.secret.as_ref().is_some_and(is_literal);
        keys.extend(is_inline.then(|| format!("auth.broker.clients.{name}.client_secret")));
    }
    for (upstream, own) in &settings.upstreams {
        for connection in own.tenants.values().chain([&own.connection]) {
            let proof = connection.oauth().and_then(|oauth| literal_proof(oauth.client.as_ref()?));
            keys.extend(proof.map(|key| format!("upstreams.{upstream}.oauth.{key}")));
            let (table, entries) = match connection {
                Connection::Stdio { env, .. } => ("env", env),
                Connection::Http { headers, .. } => ("headers", headers),
                Connection::Skills(_) => continue,
            };
            let secrets =
                entries.iter().filter(|(name, it)| it.literal().is_some_and(|it| is_secret(name, it)));
            keys.extend(secrets.map(|(name, _)| format!("upstreams.{upstream}.{table}.{name}")));
        }
    }
    keys
}

/// The key under which a client's proof is written out.
fn literal_proof(client: &OAuthClient) -> Option<&'static str> {
    match client.proof.as_ref()? {
        ClientProof::Secret { secret, .. } => is_literal(secret).then_some("client_secret"),
        ClientProof::PrivateKey { pem, .. } => is_literal(pem).then_some("private_key"),
    }
}

fn is_literal(template: &Template) -> bool {
    template.literal().is_some()
}
