//! Connecting an account at an upstream, in the operator's browser.

mod callback;

use callback::Callback;
use tokio::sync::mpsc;
use url::Url;

use crate::{
    app::Loaded,
    config::{Grant, UpstreamSettings},
    credentials::Vendor,
    model::{Failure, Principal, text},
    store::Decider,
    upstream::Cause,
};

/// Which account at an upstream is meant. With no caller, it is the installation's own.
pub struct Account<'a> {
    pub upstream: &'a str,
    pub tenant: Option<&'a str>,
    pub caller: Option<&'a str>,
    pub subject: Option<&'a str>,
    pub issuer: Option<&'a str>,
}

pub struct Login<'a> {
    upstream: &'a str,
    vendor: Vendor,
    owner: Option<Principal>,
}

impl<'a> Login<'a> {
    pub fn find(account: &Account<'a>, loaded: &Loaded) -> Result<Self, Failure> {
        let owner = owner(account, loaded)?;
        Ok(Self { upstream: account.upstream, vendor: choose(account, loaded, owner.as_ref())?, owner })
    }

    /// `send_off` gets the address for the browser, and a way to hand in the one at which it ends up.
    /// Returns whether the login can be renewed.
    pub async fn make(
        &self,
        port: Option<u16>,
        scopes: &[String],
        by: Decider,
        send_off: impl FnOnce(&Url, mpsc::Sender<Url>),
    ) -> Result<bool, Failure> {
        let callback = Callback::open(port).await?;
        let (started, url) =
            self.vendor.start_login(&callback.url, scopes).await.map_err(|it| self.failure(it))?;
        send_off(&url, callback.arrivals.clone());
        let query = callback.answer(&started).await?.ok_or_else(|| {
            Failure::new(format_args!("nobody logged in; run `pinwall login {}` again", self.upstream))
        })?;
        self.vendor
            .finish_login(started, &query, self.owner.as_ref(), by)
            .await
            .map_err(|it| self.failure(it))
    }

    /// Returns whether there was one.
    pub async fn forget(&self, by: Decider) -> Result<bool, Failure> {
        self.vendor.forget_login(self.owner.as_ref(), by).await.map_err(|it| self.failure(it))
    }

    fn failure(&self, cause: Cause) -> Failure {
        Failure::new(format_args!("{}: {cause}", self.upstream))
    }
}

/// Whose login it is, unless it is the installation's. A person can be named only for `--forget`.
fn owner(account: &Account<'_>, loaded: &Loaded) -> Result<Option<Principal>, Failure> {
    let Some(caller) = account.caller else { return Ok(None) };
    match (account.subject, account.issuer, account.tenant) {
        (Some(subject), Some(name), Some(tenant)) => {
            let issuer = loaded.catalog.config.settings.issuers.get(name).ok_or_else(|| {
                Failure::new(format_args!(
                    "pinwall.toml has no [auth.jwt.{}]; check --issuer",
                    text::one_line(name)
                ))
            })?;
            // Records tell a client apart in this way from an entry of the same name.
            let caller = caller.strip_suffix(&format!("@{name}")).unwrap_or(caller);
            Ok(Some(Principal::of_subject(Some((name, &issuer.issuer)), tenant, caller, subject)))
        }
        (.., Some(_)) => Err(Failure::new("a caller's entry says its tenant; leave out `--tenant`")),
        _ => Ok(Some(loaded.caller(caller)?.principal.clone())),
    }
}

fn choose(account: &Account<'_>, loaded: &Loaded, owner: Option<&Principal>) -> Result<Vendor, Failure> {
    let (name, upstreams) = (account.upstream, &loaded.catalog.config.settings.upstreams);
    let listed = |names: Vec<&String>| names.into_iter().map(String::as_str).collect::<Vec<_>>().join(", ");
    let settings @ UpstreamSettings { tenants, .. } = upstreams.get(name).ok_or_else(|| {
        let known = listed(upstreams.keys().collect());
        Failure::new(format_args!("pinwall.toml has no upstream `{}`; it has: {known}", text::one_line(name)))
    })?;
    let tenant = account.tenant.or(owner.and_then(|owner| owner.tenant.as_deref()));
    let vendor = Vendor::find(&loaded.vault, name, settings, tenant);
    let mistake = match vendor.as_ref().map(Vendor::grant) {
        _ if tenants.is_empty() && account.tenant.is_some() && owner.is_none() => {
            "has one connection for all; leave out `--tenant`".into()
        }
        _ if !tenants.is_empty() && !tenant.is_some_and(|tenant| tenants.contains_key(tenant)) => {
            format!(
                "serves only the tenants {}; name one with `--tenant`, or a caller of theirs",
                listed(tenants.keys().collect())
            )
        }
        Some(Grant::SharedLogin) if owner.is_some() => "has one login for all; leave out `--caller`".into(),
        Some(Grant::SharedLogin | Grant::PerUser) => String::new(),
        _ => format!(
            "has no login; set `grant = \"shared_login\"` or `\"per_user\"` in [upstreams.{name}.oauth]"
        ),
    };
    vendor.filter(|_| mistake.is_empty()).ok_or_else(|| Failure::new(format_args!("{name} {mistake}")))
}
