//! Who can read untrusted text, where their data can go, and what guards each way out. It goes by the files
//! alone, and takes a token to claim the most that it may.

use std::borrow::Cow;

use serde::{Serialize, Serializer, ser::SerializeMap};

use super::{Problem, destinations::quoted};
use crate::{
    config::{Access, Approval, Caller, Config, Stage},
    contract::Narrowings,
    flow::{Exposed, Mode, SendsTo},
    model::{ItemId, ItemKind, words},
    pins::{Pin, PinnedItem, in_parallel},
};

/// The served items, under their rules.
pub struct FlowMap<'a> {
    pub config: &'a Config,
    items: Vec<Labelled<'a>>,
    narrowings: Narrowings,
}

pub struct Labelled<'a> {
    pinned: &'a PinnedItem,
    pub access: Access,
}

/// Whose view it is.
pub struct Viewer<'a> {
    pub kind: ViewerKind,
    pub name: &'a str,
    entry: Cow<'a, Caller>,
}

words! {
    pub enum ViewerKind {
        Caller = "caller",
        /// Someone who is in this group alone.
        Group = "group",
        /// Its tokens for callers that have no entry.
        Issuer = "issuer",
    }
}

/// Who, of those with one view, may agree to their own held calls.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Agreeing {
    Nobody,
    TokensWithNames,
    Everyone,
}

#[derive(Serialize)]
pub struct ViewFlows<'a> {
    pub kind: ViewerKind,
    pub name: &'a str,
    pub exposed: bool,
    pub sources: Vec<&'a ItemId>,
    pub ways_out: Vec<WayOut<'a>>,
    #[serde(skip)]
    pub items: Vec<&'a Labelled<'a>>,
}

/// An item that sends data where an outsider could read it, or that destroys something.
#[derive(Clone, Copy)]
pub struct WayOut<'a> {
    pub item: &'a Labelled<'a>,
    pub guard: Guard,
}

words! {
    /// What the rule does about one view's calls to one way out, from the weakest to the strongest.
    pub enum Guard {
        /// There is no `[flow]`.
        Off = "off",
        Observed = "observed",
        /// The view holds nothing untrusted.
        NotNeeded = "not_needed",
        Destinations = "destinations",
        EveryCall = "every_call",
    }
}

impl<'a> FlowMap<'a> {
    pub fn new(config: &'a Config, pinned: impl Iterator<Item = &'a PinnedItem>) -> Self {
        let labelled = |pinned: &'a PinnedItem| {
            let access = config.access(&pinned.id, pinned.newest()?.side_effect).ok()?;
            Some(Labelled { pinned, access })
        };
        let is_served = |pinned: &&PinnedItem| {
            pinned.id.kind != ItemKind::Code && config.settings.upstreams.contains_key(&pinned.id.upstream)
        };
        let items = pinned.filter(is_served).filter_map(labelled).collect();
        Self { config, items, narrowings: Narrowings::compile(&config.policies) }
    }

    pub fn viewers(&self) -> Vec<Viewer<'a>> {
        let Config { settings, policies } = self.config;
        let callers = policies.callers.iter().map(|(name, entry)| Viewer {
            kind: ViewerKind::Caller,
            name,
            entry: Cow::Borrowed(entry),
        });
        let groups = (self.config.members()).map(|(name, entry)| Viewer {
            kind: ViewerKind::Group,
            name,
            entry: Cow::Owned(entry),
        });
        let unlisted = settings.issuers.keys().filter_map(|name| {
            Some(Viewer { kind: ViewerKind::Issuer, name, entry: self.config.token_entry(name, "")? })
        });
        callers.chain(groups).chain(unlisted).collect()
    }

    pub fn view<'m>(&'m self, viewer: &Viewer<'m>) -> ViewFlows<'m> {
        let items = Vec::from_iter(self.items.iter().filter(|item| self.is_seen(item, viewer)));
        let sources = Vec::from_iter(items.iter().filter(|it| it.access.labels.untrusted).map(|it| it.id()));
        let flow = self.config.policies.flow.as_deref();
        let exposed = !sources.is_empty() || flow.is_some_and(|flow| flow.exposed == Exposed::Everyone);
        let ways_out = items.iter().filter(|item| item.access.labels.is_guarded()).map(|&item| {
            let labels = &item.access.labels;
            let guard = match flow.map(|flow| flow.mode) {
                _ if !exposed => Guard::NotNeeded,
                None => Guard::Off,
                Some(Mode::Observe) => Guard::Observed,
                Some(Mode::Enforce) if labels.destructive || labels.sends_to == SendsTo::Anywhere => {
                    Guard::EveryCall
                }
                Some(Mode::Enforce) => Guard::Destinations,
            };
            WayOut { item, guard }
        });
        ViewFlows {
            kind: viewer.kind,
            name: viewer.name,
            exposed,
            sources,
            ways_out: ways_out.collect(),
            items,
        }
    }

    pub(super) fn who_agrees(&self, Viewer { entry, .. }: &Viewer<'_>) -> Agreeing {
        let people_agree = self.config.policies.flow.as_ref().is_some_and(|flow| flow.lets_people_agree());
        match entry.interactive {
            Some(true) if people_agree => Agreeing::Everyone,
            None if people_agree && entry.issuer.is_some() => Agreeing::TokensWithNames,
            _ => Agreeing::Nobody,
        }
    }

    /// For `check`: the views that the rule would guard, if it were on.
    pub(super) fn unguarded_views(&self) -> Vec<Problem> {
        let found = in_parallel(&self.viewers(), |viewer| {
            let sees = |test: fn(&Access) -> bool| {
                self.items.iter().any(|item| test(&item.access) && self.is_seen(item, viewer))
            };
            (sees(|access| access.labels.untrusted) && sees(|access| access.labels.is_way_out())).then(|| {
                let message =
                    "it can read untrusted text and send data out, and there is no [flow] to stop it";
                let help =
                    "run `pinwall review --labels`; `pinwall flows` lists the sources and the ways out";
                Problem::warning("no-flow-rule", format!("{} {}", viewer.kind, viewer.name), message, help)
            })
        });
        found.into_iter().flatten().collect()
    }

    fn is_seen(&self, item: &Labelled<'_>, Viewer { entry, .. }: &Viewer<'_>) -> bool {
        let is_shown =
            |pin: &Pin| self.narrowings.hider(item.id(), &entry.grants, || pin.arguments()).is_none();
        self.config.could_admit(&item.access, entry)
            && item.pinned.select(entry.grants.constraint(item.id()), None).is_some_and(|pin| is_shown(pin))
    }
}

impl<'a> Labelled<'a> {
    pub fn id(&self) -> &'a ItemId {
        &self.pinned.id
    }
}

impl ViewFlows<'_> {
    pub fn title(&self) -> String {
        format!("{} {}", self.kind, self.name)
    }
}

impl WayOut<'_> {
    /// Where its data goes, in a few words.
    pub fn target(&self) -> String {
        let labels = &self.item.access.labels;
        let place = match &labels.sends_to {
            SendsTo::Anywhere => "anywhere".to_owned(),
            SendsTo::Nowhere => "nowhere".to_owned(),
            SendsTo::Arguments(paths) => quoted(paths),
        };
        if labels.destructive { format!("{place}; destructive") } else { place }
    }

    /// What the rule does, in a few words.
    pub fn rule(&self) -> &'static str {
        match (self.guard, self.item.id().kind) {
            (Guard::Off, _) => "no rule",
            (Guard::Observed, _) => "only recorded",
            (Guard::NotNeeded, _) => "not exposed",
            (Guard::Destinations, ItemKind::Tool) => "held unless trusted",
            (Guard::Destinations, _) => "withheld unless trusted",
            (Guard::EveryCall, ItemKind::Tool) => "always held",
            (Guard::EveryCall, _) => "withheld if it has arguments",
        }
    }

    /// What guards it beside the rule and the `trusted` list of `[flow]`.
    pub fn other_guards(&self) -> Vec<String> {
        let trusted = self.trusted();
        let trusted = (!trusted.is_empty()).then(|| format!("also trusts {}", trusted.join(", ")));
        let approval = match self.item.access.approval {
            Approval::Never => None,
            Approval::Always => Some("needs approval".to_owned()),
            Approval::When(_) => Some("some calls need approval".to_owned()),
        };
        trusted.into_iter().chain(approval).chain(self.scanners().map(|it| format!("scanner {it}"))).collect()
    }

    fn trusted(&self) -> Vec<String> {
        self.item.access.labels.trusted.iter().map(ToString::to_string).collect()
    }

    fn scanners(&self) -> impl Iterator<Item = &str> {
        let scanners = self.item.access.scanners.iter().filter(|it| it.on.contains(&Stage::Arguments));
        scanners.map(|scanner| scanner.name.as_str())
    }
}

impl Serialize for WayOut<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let Access { labels, approval, .. } = &self.item.access;
        let mut out = out.serialize_map(None)?;
        out.serialize_entry("item", self.item.id())?;
        match &labels.sends_to {
            SendsTo::Anywhere => out.serialize_entry("sends_to", &true)?,
            listed => {
                let names = Vec::from_iter(listed.arguments().iter().map(ToString::to_string));
                out.serialize_entry("sends_to", &names)?;
            }
        }
        out.serialize_entry("destructive", &labels.destructive)?;
        out.serialize_entry("guard", &self.guard)?;
        out.serialize_entry("trusted", &self.trusted())?;
        let approval = match approval {
            Approval::Never => "never",
            Approval::Always => "always",
            Approval::When(_) => "sometimes",
        };
        out.serialize_entry("approval", approval)?;
        out.serialize_entry("scanners", &Vec::from_iter(self.scanners()))?;
        out.end()
    }
}
