//! One way to reach an upstream, with its secrets filled in at the moment of connecting.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use arc_swap::ArcSwapOption;
use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderMap, HeaderName, HeaderValue, header::AUTHORIZATION};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use secrecy::ExposeSecret;
use tokio::sync::Notify;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use url::Url;

use super::{
    Account, Accounts, Broker, Cause, Code, Listing, Secrets, code, handshake::Era, roots::Roots,
    startup::Startup,
};
use crate::{
    config::{ClientFeature, Confinement, Connection, Folder, Limits, Network, Template, UpstreamSettings},
    model::{Digest, Principal},
    net::{Proxies, Route, Trust},
    sandbox::Sandbox,
    wire::Capabilities,
};

/// What all upstreams of one process share.
#[derive(Clone)]
pub struct Context {
    pub folder: Folder,
    pub limits: Limits,
    /// Signalled whenever an upstream lists something other than before, or more is known about what it lists.
    pub listed: Arc<Notify>,
    /// Tells whoever waits of a slow step, such as an install.
    pub announce: fn(&str),
    broker: Arc<dyn Broker>,
    pub(super) stopping: CancellationToken,
    pub(super) tasks: TaskTracker,
}

impl Context {
    pub fn new(folder: &Folder, limits: Limits, broker: impl Broker + 'static) -> Self {
        let (stopping, tasks) = (CancellationToken::new(), TaskTracker::new());
        Self {
            folder: folder.clone(),
            limits,
            listed: Arc::default(),
            announce: |step| tracing::info!("{step}"),
            broker: Arc::new(broker),
            stopping,
            tasks,
        }
    }

    /// Ends every session, and returns when no child process is left.
    pub async fn shut_down(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

/// A clone shares what is learnt about the upstream.
#[derive(Clone)]
pub(super) struct Spec {
    pub name: String,
    /// For logs: the name, and the tenant if it has a connection of its own.
    pub label: String,
    pub settings: Arc<UpstreamSettings>,
    pub context: Context,
    tenant: Option<String>,
    connection: Connection,
    /// Whose OAuth tokens its requests carry.
    pub account: Option<Arc<dyn Account>>,
    /// What runs in place of its launcher.
    pub code: Option<Arc<Code>>,
    /// What `${person:id}` stands for.
    person: Option<String>,
    pub roots: Arc<Roots>,
    pub startup: Arc<Startup>,
    /// What detection found last time, so that a server which dies of the probe meets it once.
    pub known_era: Arc<Mutex<Option<Era>>>,
    pub observed: Arc<ArcSwapOption<Listing>>,
    /// Of the secrets that the last connection was made with.
    last_resolved: Arc<Mutex<Option<Digest>>>,
    /// See [`Self::secrets`].
    secrets: Arc<ArcSwapOption<Secrets>>,
}

pub(super) enum Target {
    Process(Command),
    Http(Url, HeaderMap, Route),
}

pub(super) struct Command {
    pub program: String,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub directory: PathBuf,
    pub sandbox: Box<Sandbox>,
}

impl Spec {
    pub fn new(name: &str, tenant: Option<&str>, settings: Arc<UpstreamSettings>, context: Context) -> Self {
        let own = tenant.and_then(|tenant| Some((tenant, settings.tenants.get(tenant)?)));
        Self {
            name: name.to_owned(),
            label: own.map_or_else(|| name.to_owned(), |(tenant, _)| format!("{name} (tenant {tenant})")),
            connection: own.map_or(&settings.connection, |(_, connection)| connection).clone(),
            known_era: Arc::default(),
            last_resolved: Arc::default(),
            secrets: Arc::default(),
            person: None,
            roots: Arc::default(),
            startup: Arc::default(),
            observed: Arc::default(),
            tenant: own.map(|(tenant, _)| tenant.to_owned()),
            account: None,
            code: None,
            settings,
            context,
        }
    }

    pub fn accounts(&self) -> Option<Arc<dyn Accounts>> {
        self.context.broker.accounts(
            &self.name,
            self.tenant.as_deref(),
            &self.connection,
            &self.context.tasks,
        )
    }

    /// The same way to the upstream, for one principal's account.
    pub fn with_account(&self, account: Arc<dyn Account>) -> Self {
        let plain =
            Self::new(&self.name, self.tenant.as_deref(), Arc::clone(&self.settings), self.context.clone());
        Self { account: Some(account), observed: Arc::clone(&self.observed), ..plain }
    }

    pub fn names_person(&self) -> bool {
        self.connection.names_person()
    }

    /// `None` if its command is the same for everyone.
    pub fn for_person(&self, principal: &Principal) -> Option<Self> {
        self.names_person().then(|| Self { person: Some(principal.person_label()), ..self.clone() })
    }

    /// For one link, whose caller's roots no other may be given.
    pub fn with_own_roots(self: Arc<Self>) -> Arc<Self> {
        if !allowed(&self.settings).has(Capabilities::ROOTS) {
            return self;
        }
        Arc::new(Self { roots: Arc::default(), ..(*self).clone() })
    }

    pub fn is_personal(&self) -> bool {
        self.connection.oauth().is_some_and(|oauth| oauth.grant.is_personal())
    }

    /// To follow the reason why a server did not start.
    pub fn starting_advice(&self) -> &'static str {
        match &self.settings.sandbox {
            Confinement::Table(table) if table.network => {
                "; its sandbox may lack a path in `read` or `write`"
            }
            Confinement::Table(_) => "; its sandbox may lack a path in `read` or `write`, or `network`",
            Confinement::Baseline(_) => {
                "; if it was denied access, `pinwall doctor` says what its sandbox keeps from it"
            }
            Confinement::Off => "",
        }
    }

    pub fn is_http(&self) -> bool {
        matches!(self.connection, Connection::Http { .. })
    }

    pub async fn install(&self) -> Result<(), Cause> {
        let Some(code) = &self.code else { return Ok(()) };
        code.install(self).await
    }

    /// What to connect to, once its code is installed.
    pub fn target(&self) -> Result<(Target, Secrets), Cause> {
        let (mut target, secrets) = self.resolve()?;
        if let Target::Process(command) = &mut target {
            code::place_data(command)?;
            if let Some(code) = &self.code {
                code.substitute(command, &self.settings)?;
            }
        }
        Ok((target, secrets))
    }

    /// The command as it is written, whatever is pinned.
    pub fn command(&self) -> Result<(Command, Secrets), Cause> {
        let (Target::Process(command), secrets) = self.resolve()? else {
            return Err(Cause::new("it has no `command`"));
        };
        Ok((command, secrets))
    }

    /// Reads variables and files afresh, so that a rotated secret is picked up by the next connection.
    fn resolve(&self) -> Result<(Target, Secrets), Cause> {
        let mut secrets = Secrets::default();
        let root = &self.context.folder.root;
        let mut fill = |name: &str, template: &Template| {
            let resolved = template.resolve_for(root, self.person.as_deref()).map_err(Cause::new)?;
            secrets.learn(name, template, &resolved);
            Ok::<_, Cause>(resolved.text.expose_secret().to_owned())
        };
        let target = match &self.connection {
            Connection::Skills(_) => return Err(Cause::new("a folder of skills takes no requests")),
            Connection::Stdio { command, args, env, cwd } => {
                // In `--token VALUE`, the argument before names the value.
                let flag_before = |index: usize| Some(args.get(index.checked_sub(1)?)?.to_string());
                let names = (0..).map(|index| flag_before(index).filter(|flag| flag.starts_with("--")));
                let args = names.zip(args).map(|(name, arg)| fill(&name.unwrap_or_default(), arg));
                Target::Process(Command {
                    args: args.collect::<Result<_, _>>()?,
                    program: fill("", command)?,
                    env: fill_all(env, &mut fill)?,
                    directory: root
                        .join(cwd.as_ref().map(|cwd| fill("", cwd)).transpose()?.unwrap_or_default()),
                    sandbox: Box::new(Sandbox::new(
                        &self.name,
                        self.tenant.as_deref(),
                        &self.settings.sandbox,
                        &self.context.folder,
                    )),
                })
            }
            Connection::Http { url, headers, network, .. } => {
                let parsed =
                    Url::parse(&fill("", url)?).map_err(|why| Cause::new(format_args!("`url`: {why}")))?;
                let mut headers = fill_all(headers, &mut fill)?;
                if !parsed.username().is_empty() || parsed.password().is_some() {
                    let pair = format!("{}:{}", parsed.username(), parsed.password().unwrap_or_default());
                    let encoded = STANDARD.encode(percent_decode_str(&pair).collect::<Vec<_>>());
                    secrets.add(&encoded);
                    headers.insert(0, (AUTHORIZATION.to_string(), format!("Basic {encoded}")));
                }
                Target::Http(parsed, header_map(headers)?, route(network, root)?)
            }
        };
        Ok((target, secrets))
    }

    /// Notes which secrets a connection is about to be made with.
    pub fn connecting_with(&self, secrets: &Secrets) {
        // A person's may differ from those that a reload compares them with.
        if self.person.is_none() {
            *self.last_resolved.lock() = Some(secrets.digest());
            self.secrets.store(None);
        }
    }

    /// Those that its settings name, for use without a session. They are read once for each connection.
    pub fn secrets(&self) -> Arc<Secrets> {
        self.secrets.load_full().unwrap_or_else(|| {
            let secrets = Arc::new(self.resolve().map(|(_, secrets)| secrets).unwrap_or_default());
            self.secrets.store(Some(Arc::clone(&secrets)));
            secrets
        })
    }

    pub fn has_rotated_secrets(&self) -> bool {
        let used = *self.last_resolved.lock();
        used.is_some_and(|used| self.resolve().is_ok_and(|(_, secrets)| secrets.digest() != used))
    }

    /// Records a listing, and returns an equal one that is already in memory if there is one.
    pub fn observe(&self, listing: Listing) -> Arc<Listing> {
        if !self.is_personal() {
            return self.publish(listing);
        }
        self.publish(listing.pooled_with(self.observed.load_full().as_deref(), self.context.limits.items));
        Arc::new(listing)
    }

    fn publish(&self, listing: Listing) -> Arc<Listing> {
        if let Some(same) = self.observed.load_full().filter(|known| known.digest == listing.digest) {
            return same;
        }
        let listing = Arc::new(listing);
        self.observed.store(Some(Arc::clone(&listing)));
        self.context.listed.notify_one();
        listing
    }
}

pub fn route(network: &Network, root: &Path) -> Result<Route, Cause> {
    let proxies = match &network.proxy {
        None => Proxies::default(),
        Some(proxy) => Proxies::only(proxy.resolve(root).map_err(Cause::new)?.text.expose_secret())
            .ok_or_else(|| {
                Cause::new("`proxy` is not an address such as \"http://proxy.example.com:3128\"")
            })?,
    };
    let trust = Trust {
        authorities: network.ca.as_ref().map(|ca| root.join(ca)),
        keep_system: false,
        identity: network.client_certificate.as_ref().map(|(chain, key)| (root.join(chain), root.join(key))),
    };
    Ok(Route { trust, proxies, fence: None })
}

pub(super) fn allowed(settings: &UpstreamSettings) -> Capabilities {
    let capability = |feature: &ClientFeature| match feature {
        ClientFeature::Sampling => Capabilities::SAMPLING,
        ClientFeature::Elicitation => Capabilities::ELICITATION,
        ClientFeature::Roots => Capabilities::ROOTS,
    };
    settings.allow.iter().map(capability).fold(Capabilities::NONE, Capabilities::or)
}

fn fill_all(
    templates: &BTreeMap<String, Template>,
    fill: &mut impl FnMut(&str, &Template) -> Result<String, Cause>,
) -> Result<Vec<(String, String)>, Cause> {
    templates.iter().map(|(name, template)| Ok((name.clone(), fill(name, template)?))).collect()
}

fn header_map(pairs: Vec<(String, String)>) -> Result<HeaderMap, Cause> {
    let mut headers = HeaderMap::new();
    for (name, value) in pairs {
        let (Ok(key), Ok(mut value)) = (name.parse::<HeaderName>(), value.parse::<HeaderValue>()) else {
            return Err(Cause::new(format_args!(
                "the header `{name}` holds a line break or a control character"
            )));
        };
        value.set_sensitive(true);
        headers.insert(key, value);
    }
    Ok(headers)
}
