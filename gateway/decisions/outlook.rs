//! What would become of a call if its caller repeated it now.
//!
//! The words name no scope, rule or reason, so they suit whoever may see the request.

use std::borrow::Cow;

use serde::Serialize;

use crate::{
    catalog::{Catalog, Exclusion, Item},
    config::{self, Caller, Config, Excess},
    json::Raw,
    model::{ItemPattern, Party, Principal},
    store::{Approval, ApprovalCause, HeldFlow, Origin, PartySuspension, Store, StoreError, Suspension},
    upstream::Health,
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
        let obstacles = Suspended::read(store).await?.obstacles(catalog, origin, true).await;
        let mut outlook = Self { obstacles, budgets: Vec::new() };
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
    pub async fn obstacles(&self, catalog: &Catalog, origin: &Origin, is_approval: bool) -> Vec<String> {
        let items = self.items.iter().filter(|it| it.pattern.matches(&origin.item));
        let items = items.map(|it| match it.pattern {
            ItemPattern::Upstream(_) => "The tool's upstream is suspended.",
            ItemPattern::Item(_) => "The tool is suspended.",
        });
        let covers =
            |it: &&PartySuspension| it.who.covers(&origin.caller, origin.subject.as_deref(), &origin.names);
        let parties = self.parties.iter().filter(covers).map(|it| match it.who.party {
            Party::Person(_) => "The person who asked is suspended.",
            Party::Caller(_) => "The caller is suspended.",
        });
        let mut obstacles = Vec::from_iter(items.chain(parties).map(str::to_owned));
        obstacles.dedup();
        obstacles.extend(match catalog.item(&origin.item) {
            Ok(item) => in_catalog(catalog, item, origin, is_approval).await,
            Err(Exclusion::Retired) => Some("The tool is retired.".into()),
            Err(_) => Some("The tool is no longer served.".into()),
        });
        obstacles
    }
}

async fn in_catalog(catalog: &Catalog, item: &Item, origin: &Origin, is_approval: bool) -> Option<String> {
    let offer =
        caller(&catalog.config, origin).and_then(|caller| catalog.best_offer(item.id(), &caller).ok());
    let Some(offer) = offer else { return Some("The caller is no longer served this tool.".into()) };
    let (tenant, upstream) = (origin.tenant.as_deref(), &item.upstream);
    let listing = upstream.observed(tenant);
    if is_approval && offer.pin().hash != origin.pin {
        let (old, new) = (&origin.version, &offer.pin().version);
        // Without a listing, the upstream may still run the old one.
        let is_certain = listing.is_some() || !item.pinned().active().any(|pin| pin.hash == origin.pin);
        let unless = if is_certain { "" } else { ", unless the upstream still runs the old one" };
        return Some(format!("Version {new} has replaced {old}, so the call needs a new approval{unless}."));
    }
    if let Some(listing) = listing {
        let is_withheld = match item.drift(tenant, &listing) {
            Some(drift) => drift.is_withheld(),
            None => !upstream.is_personal(tenant) && matches!(offer.live_version(&listing).await, Ok(Err(_))),
        };
        if is_withheld {
            return Some("The tool is withheld, because its upstream no longer lists it as pinned.".into());
        }
    }
    // Where tenants have connections of their own, it may be another's that is down.
    let is_down = upstream.settings.tenants.is_empty() && matches!(upstream.health(), Health::Down(_));
    is_down.then(|| "The tool's upstream is down.".into())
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
