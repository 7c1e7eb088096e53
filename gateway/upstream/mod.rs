//! Vendors' servers: connections to them, their supervision, and what they list right now.
//!
//! An [`Upstream`] has one endpoint per set of credentials. An endpoint keeps a supervised link for
//! each group that shares state, a link holds one [`UpstreamSession`] at a time, and a session runs
//! [`Exchange`]s over a channel. Nothing in this folder sends a caller's request twice.

mod bearer;
mod breaker;
mod channel;
mod child;
mod code;
mod cookies;
mod endpoint;
mod exchange;
mod failure;
mod fetch;
mod handshake;
mod http;
mod inbound;
mod last_sessions;
mod limiter;
mod link;
mod listing;
mod origin;
mod roots;
mod router;
mod secrets;
mod session;
mod skills;
mod spec;
mod startup;
mod stdio;
mod subscription;
mod watch;

use std::{collections::BTreeMap, sync::Arc};

pub use bearer::{Account, Accounts, Broker, Token};
pub use breaker::Breaker;
pub use code::Code;
use endpoint::Endpoint;
pub use exchange::{Audience, Delivery, Event, Exchange, Outgoing};
pub use failure::{Cause, Failure, Objection};
pub use fetch::Fetcher;
use last_sessions::LastSessions;
pub use limiter::{Limiter, Slot};
pub use link::Lease;
pub use listing::{Listing, Live};
pub use roots::RootsGuard;
use secrecy::SecretString;
pub use secrets::Secrets;
use skills::SkillFolder;
use spec::Spec;
pub use spec::{Context, route};
pub use subscription::Subscription;
use tokio::sync::{Mutex, Notify};

use crate::{
    config::{Connection, UpstreamSettings},
    model::{Digest, ItemId, Principal},
    wire::Capabilities,
};

/// Dropping it retires it.
pub struct Upstream {
    pub name: String,
    pub settings: Arc<UpstreamSettings>,
    /// What it may ask of callers.
    pub allowed: Capabilities,
    /// The pin of the code that its processes run.
    pub code: Option<Digest>,
    /// Held while one of its changed definitions is compared with the pin.
    pub prover: Arc<Mutex<()>>,
    /// See [`Context::listed`].
    pub listed: Arc<Notify>,
    pub last_sessions: Arc<LastSessions>,
    /// By tenant, or one under `None` for everyone.
    endpoints: BTreeMap<Option<String>, Arc<Endpoint>>,
    /// In place of any endpoint.
    skills: Option<Arc<SkillFolder>>,
    limiter: Limiter,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Health {
    /// No process or session is open, and none has failed.
    Idle,
    Up,
    Down(Cause),
}

impl Upstream {
    /// Contacts nobody and reads no secret until it is started or used.
    pub fn new(
        name: &str,
        settings: &UpstreamSettings,
        code: Option<Arc<Code>>,
        context: &Context,
        replaced: Option<&Self>,
    ) -> Self {
        let settings = Arc::new(settings.clone());
        let tenants: Vec<_> = settings.tenants.keys().cloned().map(Some).collect();
        let skills = skill_folder(name, &settings, context);
        let tenants = if tenants.is_empty() && skills.is_none() { vec![None] } else { tenants };
        let endpoint = |tenant: Option<String>| {
            let mut spec = Spec::new(name, tenant.as_deref(), Arc::clone(&settings), context.clone());
            spec.code.clone_from(&code);
            (tenant, Arc::new(Endpoint::new(spec)))
        };
        Self {
            name: name.to_owned(),
            allowed: spec::allowed(&settings),
            code: code.as_ref().and_then(|code| code.pin),
            prover: replaced.map_or_else(Arc::default, |replaced| Arc::clone(&replaced.prover)),
            listed: Arc::clone(&context.listed),
            last_sessions: replaced.map_or_else(Arc::default, |replaced| Arc::clone(&replaced.last_sessions)),
            endpoints: tenants.into_iter().map(endpoint).collect(),
            skills,
            // Calls that are still in flight under the old settings count too.
            limiter: replaced
                .filter(|replaced| replaced.settings.max_concurrency == settings.max_concurrency)
                .map_or_else(|| Limiter::new(settings.max_concurrency), |replaced| replaced.limiter.clone()),
            settings,
        }
    }

    /// Connects in the background, so that drift is noticed before the first call.
    pub fn start(&self) {
        self.endpoints.values().for_each(Endpoint::start);
        self.skills.iter().for_each(|folder| folder.watch(self.settings.refresh));
    }

    /// Names the pinned items, so that a new process gets a moment to register the tools among them.
    pub fn expect<'a>(&self, pinned: impl Iterator<Item = &'a ItemId> + Clone) {
        self.endpoints.values().for_each(|endpoint| endpoint.spec.startup.expect(pinned.clone()));
    }

    /// Installs its pinned code now, which a first call would otherwise have to wait for.
    pub async fn install(&self, principal: &Principal) -> Result<(), Cause> {
        let Some(endpoint) = self.endpoint(principal.tenant.as_deref()) else { return Ok(()) };
        endpoint.spec.install().await
    }

    /// Down if it is for any tenant.
    pub fn health(&self) -> Health {
        let first = if self.skills.is_some() { Health::Up } else { Health::Idle };
        self.endpoints.values().map(|endpoint| endpoint.health()).fold(first, |worst, next| {
            match (&worst, &next) {
                (Health::Down(_), _) | (_, Health::Idle) => worst,
                _ => next,
            }
        })
    }

    /// Whom its connections are for: each tenant that has its own, or `None` for everyone.
    pub fn connections(&self) -> impl Iterator<Item = Option<&str>> {
        self.endpoints.keys().map(Option::as_deref).chain(self.skills.iter().map(|_| None))
    }

    /// Of the connection that this tenant's calls go through.
    pub fn health_for(&self, tenant: Option<&str>) -> Health {
        match self.endpoint(tenant) {
            Some(endpoint) => endpoint.health(),
            None if self.skills.is_some() => Health::Up,
            None => Health::Down(Cause::new("the tenant has no connection to it")),
        }
    }

    /// Whether a secret file now says something other than when it connected.
    pub fn has_rotated_secrets(&self) -> bool {
        self.endpoints.values().any(|endpoint| endpoint.spec.has_rotated_secrets())
    }

    /// The credentials that the settings give it for this principal's tenant.
    pub fn secrets(&self, principal: &Principal) -> Arc<Secrets> {
        self.endpoint(principal.tenant.as_deref()).map(|endpoint| endpoint.spec.secrets()).unwrap_or_default()
    }

    /// Stops its processes and sessions, each once its calls have ended.
    pub fn retire(&self) {
        self.endpoints.values().for_each(|endpoint| endpoint.retire());
    }

    /// A tenant with a connection of its own has a breaker of its own.
    pub fn breaker(&self, principal: &Principal) -> Option<&Breaker> {
        Some(&self.endpoint(principal.tenant.as_deref())?.breaker)
    }

    /// Whether the gateway has given up waiting for calls in flight.
    pub fn is_shut_down(&self) -> bool {
        self.endpoints.values().any(|endpoint| endpoint.spec.context.stopping.is_cancelled())
    }

    /// Waits for a place among the calls in flight. `None` if too many already wait.
    pub async fn slot(&self, principal: &Principal) -> Option<Slot> {
        self.limiter.enter(principal.id()).await
    }

    /// The principal's open session, started if need be. The caller bounds the wait.
    /// `bearer` is the token that it was verified by, if any, which goes nowhere but to the [`Broker`].
    pub async fn lease(&self, principal: &Principal, bearer: Option<&SecretString>) -> Result<Lease, Cause> {
        let endpoint = self.endpoint(principal.tenant.as_deref());
        endpoint
            .ok_or_else(|| Cause::new("the tenant has no connection to it"))?
            .lease(principal, bearer)
            .await
    }

    /// What it lists to this principal now. The caller bounds the wait.
    pub async fn listing(
        &self,
        principal: &Principal,
        bearer: Option<&SecretString>,
    ) -> Result<Arc<Listing>, Cause> {
        match &self.skills {
            Some(folder) => folder.listing().await,
            None => self.lease(principal, bearer).await?.verified().await,
        }
    }

    /// What it last listed to this tenant.
    pub fn observed(&self, tenant: Option<&str>) -> Option<Arc<Listing>> {
        self.skills.as_ref().map_or_else(|| self.endpoint(tenant)?.observed(), |folder| folder.observed())
    }

    /// What it last listed, to each tenant that has a connection of its own.
    pub fn observations(&self) -> impl Iterator<Item = (Option<&str>, Arc<Listing>)> {
        let served = self
            .endpoints
            .iter()
            .filter_map(|(tenant, endpoint)| Some((tenant.as_deref(), endpoint.observed()?)));
        served.chain(self.skills.iter().filter_map(|folder| Some((None, folder.observed()?))))
    }

    /// Whether each of this tenant's principals has an account of its own, and may be offered less than others.
    pub fn is_personal(&self, tenant: Option<&str>) -> bool {
        self.endpoint(tenant).is_some_and(|endpoint| endpoint.spec.is_personal())
    }

    fn endpoint(&self, tenant: Option<&str>) -> Option<&Arc<Endpoint>> {
        self.endpoints.get(&None).or_else(|| self.endpoints.get(&tenant.map(str::to_owned)))
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        self.retire();
    }
}

fn skill_folder(name: &str, settings: &UpstreamSettings, context: &Context) -> Option<Arc<SkillFolder>> {
    let Connection::Skills(path) = &settings.connection else { return None };
    Some(SkillFolder::new(name, path, context))
}
