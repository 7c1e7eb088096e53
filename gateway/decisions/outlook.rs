//! What would become of a call if its caller repeated it now.
//!
//! The words name no scope, rule or reason, so they suit whoever may see the request.

use std::{borrow::Cow, collections::BTreeSet};

use serde::Serialize;

use super::{parse_arguments, reach::State};
use crate::{
    catalog::{Catalog, Exclusion, Offer},
    config::{self, Caller, Config, Excess},
    json::Raw,
    model::{Party, Principal},
    store::{Approval, ApprovalCause, HeldFlow, Origin, PartySuspension, Store, StoreError, Suspension},
};

#[derive(Default, Serialize)]
pub struct Outlook {
    /// Why it could not run, even with a grant.
    pub obstacles: Vec<String>,
    /// The budgets that a grant lets it past.
    pub budgets: Vec<WaivedBudget>,
}

#[derive(Serialize)]
pub struct WaivedBudget {
    pub budget: String,
    pub is_exceeded: bool,
}

pub struct Suspended {
    items: Vec<Suspension>,
    parties: Vec<PartySuspension>,
}

impl Outlook {
    /// Empty once the approval is closed.
    pub async fn of(
        store: &Store,
        catalog: &Catalog,
        approval: &Approval,
        flow: Option<&HeldFlow>,
        arguments: &[u8],
    ) -> Result<Self, StoreError> {
        if !approval.is_open() {
            return Ok(Self::default());
        }
        let origin = &approval.origin;
        let obstacles = Suspended::read(store).await?.obstacles(catalog, origin, true);
        let mut outlook = Self { obstacles, budgets: Vec::new() };
        if is_narrowed_out(catalog, origin, arguments) == Some(true) {
            outlook.obstacles.push("The caller may no longer give these arguments.".into());
        }
        let (Ok(item), Ok(arguments)) = (catalog.item(&origin.item), Raw::parse(arguments)) else {
            return Ok(outlook);
        };
        // Where only the data-flow rule holds a call, an exceeded budget asks for an approval of its own.
        let waives = approval.cause.is_some()
            || flow.is_none_or(|flow| !flow.may_agree && item.access.approval != config::Approval::Never);
        let principal = principal(&catalog.config, origin);
        for budget in item.budgets.iter().filter(|budget| !budget.is_rate) {
            let Some(amount) = budget.amount(arguments) else { continue };
            let is_exceeded = store.spent(budget.account(&principal)).await? + amount > budget.limit;
            let budget_name = budget.to_string().replace('`', "");
            match budget.over {
                Excess::Approval if waives => {
                    outlook.budgets.push(WaivedBudget { budget: budget_name, is_exceeded })
                }
                // Whoever asked may read this, and the budget may be shared with others.
                _ if is_exceeded && flow.is_some_and(|flow| flow.may_agree) => {
                    outlook.obstacles.push("It would exceed a budget.".into());
                }
                _ if is_exceeded => outlook.obstacles.push(format!(
                    "It would exceed a budget that this approval does not cover: {budget_name}."
                )),
                _ => {}
            }
        }
        Ok(outlook)
    }

    /// What asks for the approval, other than the tool's own rule and the data-flow rule, and the budgets at stake.
    pub fn cautions(&self, approval: &Approval) -> Vec<String> {
        let is_said = |cause: &ApprovalCause| *cause == ApprovalCause::Budget && !self.budgets.is_empty();
        let cause =
            approval.cause.filter(|cause| !is_said(cause)).map(|cause| cause.explanation().to_owned());
        cause.into_iter().chain(self.budgets.iter().map(WaivedBudget::explanation)).collect()
    }
}

impl WaivedBudget {
    fn explanation(&self) -> String {
        let budget = &self.budget;
        match self.is_exceeded {
            true => format!(
                "This call would exceed a budget: {budget}. A grant lets it past, and it is still charged."
            ),
            false => format!(
                "This call fits a budget now: {budget}. With a grant it runs even if it no longer fits."
            ),
        }
    }
}

impl Suspended {
    pub async fn read(store: &Store) -> Result<Self, StoreError> {
        Ok(Self { items: store.suspensions().await?, parties: store.party_suspensions().await? })
    }

    /// With `is_approval`, the call can run only under the very version that it was made for.
    pub fn obstacles(&self, catalog: &Catalog, origin: &Origin, is_approval: bool) -> Vec<String> {
        let items = State::of_suspensions(&origin.item, &self.items).filter_map(|state| obstacle(&state));
        let covers =
            |it: &&PartySuspension| it.who.covers(&origin.caller, origin.subject.as_deref(), &origin.names);
        let parties = self.parties.iter().filter(covers).map(|it| match it.who.party {
            Party::Person(_) => "The person who asked is suspended.",
            Party::Caller(_) => "The caller is suspended.",
        });
        let mut obstacles = Vec::from_iter(items.chain(parties).map(str::to_owned));
        obstacles.dedup();
        obstacles.extend(match catalog.item(&origin.item) {
            Ok(_) => in_catalog(catalog, origin, is_approval),
            Err(Exclusion::Retired) => Some("The tool is retired.".into()),
            Err(_) => Some("The tool is no longer served.".into()),
        });
        obstacles
    }
}

fn in_catalog(catalog: &Catalog, origin: &Origin, is_approval: bool) -> Option<String> {
    let Some((_, offer)) = asker(catalog, origin) else {
        return Some("The caller is no longer served this tool.".into());
    };
    let (tenant, item) = (origin.tenant.as_deref(), offer.item());
    if is_approval && offer.pin().hash != origin.pin {
        let (old, new) = (&origin.version, &offer.pin().version);
        // Without a listing, the upstream may still run the old one.
        let is_certain = item.upstream.observed(tenant).is_some()
            || !item.pinned().active().any(|pin| pin.hash == origin.pin);
        let unless = if is_certain { "" } else { ", unless the upstream still runs the old one" };
        return Some(format!("Version {new} has replaced {old}, so the call needs a new approval{unless}."));
    }
    obstacle(&State::of_offer(&offer, tenant)).map(str::to_owned)
}

fn obstacle(state: &State) -> Option<&'static str> {
    Some(match state {
        State::Broken(_) | State::Code => "The tool is broken, because its pin cannot be used.",
        State::Changed | State::Gone | State::NoVersion => {
            "The tool is withheld, because its upstream no longer lists it as pinned."
        }
        State::Suspended => "The tool is suspended.",
        State::UpstreamSuspended => "The tool's upstream is suspended.",
        State::CallerSuspended => "The caller is suspended.",
        State::Down => "The tool's upstream is down.",
        State::Unlisted => "The tool's upstream cannot list its tools.",
        State::Retired => "The tool is retired.",
        State::Drifted | State::Served => return None,
    })
}

/// Whether today's `narrow` tables, of the caller and of the groups that they asked in, refuse the arguments.
fn is_narrowed_out(catalog: &Catalog, origin: &Origin, arguments: &[u8]) -> Option<bool> {
    let (caller, offer) = asker(catalog, origin)?;
    let groups = catalog.config.policies.groups.iter().filter(|(name, _)| origin.groups.contains(name));
    let grants = caller.grants_to(BTreeSet::new(), &Vec::from_iter(groups));
    let own = offer.item().callers_arguments(parse_arguments(arguments.to_vec().into())?).to_text();
    Some(offer.narrowings(&grants).any(|(_, it)| !it.violations(&own, offer.arguments()).is_empty()))
}

/// Whoever asked, and the version that they are offered now.
fn asker(catalog: &Catalog, origin: &Origin) -> Option<(Caller, Offer)> {
    let caller = caller(&catalog.config, origin)?;
    let offer = catalog.best_offer(&origin.item, &caller).ok()?;
    Some((caller, offer))
}

/// Today's entry of whoever asked, with the most that their token could claim in their tenant.
fn caller(config: &Config, origin: &Origin) -> Option<Caller> {
    let written = config.policies.callers.get(&origin.caller);
    if origin.subject.is_none() {
        return written.cloned();
    }
    // Format 3 of the store does not name the issuer.
    let issuer = origin.issuer.as_ref().or(written.and_then(|entry| entry.issuer.as_ref()));
    let issuer = issuer.or(config.settings.issuers.keys().next())?;
    let mut entry = config.token_entry(issuer, &origin.caller).map(Cow::into_owned)?;
    entry.grants.tenant.clone_from(&origin.tenant);
    Some(entry)
}

fn principal(config: &Config, origin: &Origin) -> Principal {
    let Some(subject) = &origin.subject else {
        return Principal::of_caller(&origin.caller, origin.tenant.as_deref());
    };
    let issuer =
        origin.issuer.as_ref().and_then(|name| Some((&**name, &*config.settings.issuers.get(name)?.issuer)));
    Principal::of_subject(issuer, origin.tenant.as_deref().unwrap_or_default(), &origin.caller, subject)
}
