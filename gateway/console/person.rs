//! Who is signed in, what they may see, and what they may decide. The network they come from counts for nothing.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{
    audit::{
        Event,
        read::{Entry, Filter},
    },
    auth::PersonClaims,
    catalog::{Catalog, Item},
    config::{Access, Caller, Config},
    flow::Flow,
    model::{Digest, ItemPattern},
    store::{Decider, HeldFlow, Origin, Trust},
};

/// What was established at sign-in.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Credential {
    /// Whoever can run `pinwall console` can write the store, and could decide from the shell.
    Operator {
        name: String,
        decides: bool,
    },
    Provider {
        issuer: String,
        claims: PersonClaims,
    },
}

/// A credential under today's settings.
#[derive(Clone)]
pub struct Person {
    /// As decisions are signed.
    pub name: String,
    pub shown_as: String,
    /// What records give beside `name`.
    pub recorded_name: Option<String>,
    /// The names that a request of their own could bear.
    aliases: BTreeSet<String>,
    /// `None` is the whole installation.
    tenants: Option<BTreeSet<String>>,
    power: Power,
    /// Set for someone from the provider.
    vouched: Option<Vouched>,
}

#[derive(Clone)]
struct Vouched {
    /// The name of the `[auth.jwt]` table.
    issuer: String,
    tenants: BTreeSet<String>,
}

#[derive(Clone)]
enum Power {
    Operator,
    ReadOnly,
    /// No reader of the console: they may agree to their own held calls, and end their own trust.
    Requester,
    Scopes(BTreeSet<String>),
}

/// Why someone may not come in, or may not decide.
pub type Bar = String;

impl Credential {
    pub fn name(&self) -> &str {
        match self {
            Self::Operator { name, .. } => name,
            Self::Provider { claims, .. } => &claims.subject,
        }
    }

    /// As their calls would be recorded, or else as they call themselves.
    pub fn recorded_name(&self) -> Option<String> {
        let Self::Provider { claims, .. } = self else { return None };
        claims.name.as_ref().or(claims.display_name.as_ref()).filter(|name| **name != claims.subject).cloned()
    }

    pub fn origin(&self) -> String {
        match self {
            Self::Operator { decides: true, .. } => "an operator's link".into(),
            Self::Operator { decides: false, .. } => "an operator's read-only link".into(),
            Self::Provider { issuer, .. } => format!("vouched for by {issuer}"),
        }
    }
}

impl Person {
    pub fn admit(credential: &Credential, catalog: &Catalog) -> Result<Self, Bar> {
        let config = &catalog.config;
        let name = credential.name().to_owned();
        let own = BTreeSet::from([name.clone()]);
        let (issuer, claims) = match credential {
            Credential::Provider { issuer, claims } => (issuer, claims),
            Credential::Operator { decides, .. } => {
                let power = if *decides { Power::Operator } else { Power::ReadOnly };
                return Ok(Self {
                    shown_as: name.clone(),
                    name,
                    recorded_name: None,
                    aliases: own,
                    tenants: None,
                    power,
                    vouched: None,
                });
            }
        };
        let rules = (config.settings.console_sign_in().filter(|(_, trusted)| trusted.issuer == *issuer))
            .ok_or("The console no longer trusts that provider.")?
            .0;
        if catalog.keyring.is_person_suspended(&rules.issuer, claims) {
            return Err(format!("{name} is suspended."));
        }
        // Here groups only add scopes, so one whose groups are unknown has those of their token.
        let groups = claims.groups.groups(config, &rules.issuer).unwrap_or_default();
        let of_groups = groups.iter().flat_map(|(_, group)| &group.scopes);
        let scopes: BTreeSet<String> = claims.scopes.iter().chain(of_groups).cloned().collect();
        let sees_all = !rules.all_tenants.is_empty() && rules.all_tenants.is_subset(&scopes);
        let bar = if !rules.readers.is_subset(&scopes) {
            Some(format!("To read the console, {name} needs: {}.", lacking(&rules.readers, &scopes)))
        } else if !sees_all && claims.tenants.is_empty() {
            Some(format!("{name} belongs to no tenant, and lacks the scopes in `all_tenants`."))
        } else {
            None
        };
        let (tenants, power) = match bar {
            None => ((!sees_all).then(|| claims.tenants.clone()), Power::Scopes(scopes)),
            Some(_) if people_agree(config) => (Some(BTreeSet::new()), Power::Requester),
            Some(bar) => return Err(bar),
        };
        Ok(Self {
            shown_as: claims.display_name.clone().unwrap_or_else(|| name.clone()),
            name,
            recorded_name: credential.recorded_name(),
            aliases: claims.aliases.iter().cloned().chain(own).collect(),
            tenants,
            power,
            vouched: Some(Vouched { issuer: rules.issuer.clone(), tenants: claims.tenants.clone() }),
        })
    }

    pub fn is_reader(&self) -> bool {
        !matches!(self.power, Power::Requester)
    }

    /// Whether the provider vouches that they are this subject. Unlike an alias, that cannot be chosen.
    fn is_subject(&self, issuer: Option<&str>, subject: Option<&str>, tenant: Option<&str>) -> bool {
        self.vouched.as_ref().is_some_and(|vouched| {
            (issuer, subject) == (Some(&*vouched.issuer), Some(&*self.name))
                && (vouched.tenants.is_empty()
                    || tenant.is_some_and(|tenant| vouched.tenants.contains(tenant)))
        })
    }

    /// Whether the held call is their own, and they may agree to it.
    pub fn may_agree(&self, request: &Origin, flow: &HeldFlow, config: &Config) -> bool {
        let is_theirs = match self.power {
            Power::Operator => request.is_by(&self.name),
            _ => {
                self.is_subject(flow.issuer.as_deref(), request.subject.as_deref(), request.tenant.as_deref())
            }
        };
        is_theirs && flow.may_agree && people_agree(config)
    }

    pub fn owns(&self, trust: &Trust) -> bool {
        self.is_subject(trust.issuer.as_deref(), trust.subject.as_deref(), trust.tenant.as_deref())
    }

    /// For a trust that they can see.
    pub fn may_end(&self, trust: &Trust, catalog: &Catalog) -> Result<(), Bar> {
        if self.owns(trust) {
            return Ok(());
        }
        self.is_approver(catalog.item(&trust.item).ok().map(|item| &item.access))
    }

    pub fn decider(&self, reason: Option<String>) -> Decider {
        Decider { name: self.name.clone(), shown_as: self.recorded_name.clone(), reason }
    }

    /// Tells them from whoever else may sign in with this browser. Each form carries it. It is no secret.
    pub fn tag(&self) -> String {
        let issuer = self.vouched.as_ref().map(|vouched| &vouched.issuer);
        hex::encode(Digest::of_parts([&self.name].into_iter().chain(issuer)).as_bytes())
    }

    pub fn role(&self) -> String {
        match (&self.power, &self.tenants) {
            (Power::Operator, _) => "operator".into(),
            (Power::ReadOnly, _) => "read-only".into(),
            (Power::Requester, _) => "your own calls".into(),
            (_, None) => "all tenants".into(),
            (_, Some(tenants)) => Vec::from_iter(tenants.iter().map(String::as_str)).join(", "),
        }
    }

    pub fn sees_everything(&self) -> bool {
        self.tenants.is_none()
    }

    /// As the store takes them: `None` is all.
    pub fn tenants(&self) -> Vec<Option<String>> {
        self.tenants.as_ref().map_or(vec![None], |own| own.iter().cloned().map(Some).collect())
    }

    /// What belongs to no tenant is for those who see everything.
    pub fn sees_tenant(&self, tenant: Option<&str>) -> bool {
        self.tenants.as_ref().is_none_or(|own| tenant.is_some_and(|tenant| own.contains(tenant)))
    }

    /// A search by item finds a miss only by the name that was asked for. More would say what [`Self::redact`]
    /// leaves out.
    pub fn sees_record(&self, entry: &Entry, search: &Filter) -> bool {
        let asked = entry.name.as_deref().unwrap_or_default();
        self.sees_tenant(entry.tenant.as_deref())
            && (!self.is_kept_guessing(entry) || search.item.as_ref().is_none_or(|item| item.is_named(asked)))
    }

    pub fn redact(&self, entry: Entry) -> Entry {
        if self.is_kept_guessing(&entry) { Entry { item: None, reason: None, ..entry } } else { entry }
    }

    pub fn sees_item(&self, item: &Item) -> bool {
        item.access
            .tenants
            .as_ref()
            .zip(self.tenants.as_ref())
            .is_none_or(|(open, own)| !open.is_disjoint(own))
    }

    pub fn sees_caller(&self, caller: &Caller, config: &Config) -> bool {
        let issuers = || config.settings.issuers.get(caller.issuer.as_ref()?)?.tenant.as_deref();
        self.sees_tenant(caller.grants.tenant.as_deref().or_else(issuers))
    }

    /// For an approval or an unknown call that they can see.
    pub fn may_decide(&self, request: &Origin, catalog: &Catalog) -> Result<(), Bar> {
        if self.aliases.iter().any(|alias| request.is_by(alias)) {
            return Err("This is your own request, so someone else must decide it.".into());
        }
        let item = catalog.item(&request.item).ok();
        self.is_approver(item.map(|item| &item.access))
    }

    /// A suspension reaches everyone who is served any of its items.
    pub fn may_suspend(&self, pattern: &ItemPattern, catalog: &Catalog) -> Result<(), Bar> {
        let items: Vec<_> = catalog.items().filter(|item| pattern.matches(item.id())).collect();
        if items.is_empty() {
            return self.is_approver(None);
        }
        let is_theirs = |access: &Access| {
            self.tenants
                .as_ref()
                .is_none_or(|own| access.tenants.as_ref().is_some_and(|open| open.is_subset(own)))
        };
        if !items.iter().all(|item| is_theirs(&item.access)) {
            return Err(
                "It also serves tenants that are not yours, so you cannot suspend or resume it.".into()
            );
        }
        items.iter().try_for_each(|item| self.is_approver(Some(&item.access)))
    }

    /// A name can be anyone's, so its suspension reaches every tenant.
    pub fn may_suspend_parties(&self, config: &Config) -> Result<(), Bar> {
        let needed = config.settings.console_sign_in().map(|(rules, _)| &rules.suspenders);
        match (&self.power, needed.filter(|needed| !needed.is_empty())) {
            (Power::Operator | Power::ReadOnly, _) => self.is_approver(None),
            (Power::Scopes(_), None) => {
                Err("`admin.sign_in` names no `suspenders`, so only operators do that.".into())
            }
            (Power::Scopes(held), Some(needed)) if !needed.is_subset(held) => {
                Err(format!("To suspend or resume, you need: {}.", lacking(needed, held)))
            }
            _ if self.sees_everything() => Ok(()),
            _ => Err("That reaches every tenant, and you see only your own.".into()),
        }
    }

    /// The record of a miss says whether the name exists, and it may be another tenant's.
    fn is_kept_guessing(&self, entry: &Entry) -> bool {
        let is_miss = entry.event == Event::Refusal.as_str() && entry.outcome.as_deref() == Some("unknown");
        is_miss && !self.sees_everything()
    }

    fn is_approver(&self, access: Option<&Access>) -> Result<(), Bar> {
        match (&self.power, access.map(|access| &access.approvers).filter(|needed| !needed.is_empty())) {
            (Power::Operator, _) => Ok(()),
            (Power::ReadOnly, _) => Err("You signed in with a read-only link.".into()),
            (Power::Requester, _) => Err("You may decide only on your own calls.".into()),
            (Power::Scopes(_), None) => {
                Err("No rule names its `approvers`, so only operators decide.".into())
            }
            (Power::Scopes(held), Some(needed)) if needed.is_subset(held) => Ok(()),
            (Power::Scopes(held), Some(needed)) => {
                Err(format!("To decide, you need: {}.", lacking(needed, held)))
            }
        }
    }
}

fn people_agree(config: &Config) -> bool {
    config.policies.flow.as_deref().is_some_and(Flow::lets_people_agree)
}

fn lacking(needed: &BTreeSet<String>, held: &BTreeSet<String>) -> String {
    Vec::from_iter(needed.difference(held).map(String::as_str)).join(", ")
}
