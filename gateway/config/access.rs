//! From the rules as written to what applies to one item, and whom that admits.

use std::{collections::BTreeSet, time::Duration};

use semver::VersionReq;

use super::{Access, Approval, Config, Grants, OnDrift, Repeats, ResultPolicy, Rule, Stage};
use crate::{
    flow::{Labels, SendsTo},
    model::{Clearance, ItemId, ItemKind, ItemPattern, SideEffect, text},
};

const TEN_MINUTES: Duration = Duration::from_mins(10);

/// An item that no rule opens to anyone.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("no access rule gives {} {}; in policies/*.toml, add {} under [access.\"{}/*\"]",
    text::one_line(&item.to_string()), self.list(" or ", |key| format!("`{key}`")),
    self.list(" and ", example), item.upstream)]
pub struct MissingRule {
    pub item: ItemId,
    /// Of `owner`, `scopes` and `write_scopes`.
    pub keys: Vec<&'static str>,
}

/// Why a caller does not see an item. For operators only.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Barrier {
    #[error("the caller lacks these scopes: {}", .0.join(", "))]
    Scopes(Vec<String>),
    #[error("the item is not open to the caller's tenant")]
    Tenant,
    #[error("the item's classification is above the caller's clearance")]
    Clearance,
}

impl Config {
    /// The item's own rule over its upstream's, key by key, over the defaults of its class.
    pub fn access(&self, item: &ItemId, class: SideEffect) -> Result<Access, MissingRule> {
        let unwritten = Rule::default();
        let rule = |pattern| self.policies.access.get(&pattern).unwrap_or(&unwritten);
        let own = rule(ItemPattern::Item(item.clone()));
        let shared = rule(ItemPattern::Upstream(item.upstream.clone()));
        let upstream = self.settings.upstreams.get(&item.upstream);

        let (owner, scopes) = match (own.owner.as_ref().or(shared.owner.as_ref()), scopes(own, shared, class))
        {
            (Some(owner), Some(scopes)) => (owner.clone(), scopes),
            (owner, scopes) => {
                let scopes_key = if class == SideEffect::Read { "scopes" } else { "write_scopes" };
                let keys = [owner.is_none().then_some("owner"), scopes.is_none().then_some(scopes_key)];
                return Err(MissingRule { item: item.clone(), keys: keys.into_iter().flatten().collect() });
            }
        };
        let listed = own.tenants.as_ref().or(shared.tenants.as_ref());
        let tenants = match upstream.filter(|upstream| !upstream.tenants.is_empty()) {
            Some(upstream) => {
                let open = |tenant: &&String| listed.is_none_or(|listed| listed.contains(*tenant));
                Some(upstream.tenants.keys().filter(open).cloned().collect())
            }
            None => listed.cloned(),
        };
        let approval = if class == SideEffect::Irreversible { Approval::Always } else { Approval::Never };
        Ok(Access {
            owner,
            scopes,
            tenants,
            classification: own.classification.or(shared.classification).unwrap_or(Clearance::Internal),
            rate: own.rate.or(shared.rate),
            budgets: [own, shared].map(|rule| rule.budgets.clone()),
            approval: own.approval.as_ref().or(shared.approval.as_ref()).cloned().unwrap_or(approval),
            approvers: own.approvers.as_ref().or(shared.approvers.as_ref()).cloned().unwrap_or_default(),
            approval_ttl: own.approval_ttl.or(shared.approval_ttl).unwrap_or(Duration::from_hours(1)),
            approval_wait: own.approval_wait.or(shared.approval_wait).unwrap_or(Duration::ZERO),
            on_drift: (own.on_drift.or(shared.on_drift))
                .unwrap_or(upstream.map_or(OnDrift::Withhold, |upstream| upstream.on_drift)),
            record_arguments: (own.record_arguments.or(shared.record_arguments))
                .unwrap_or(self.settings.audit.include_arguments),
            require_key: own.require_key.or(shared.require_key).unwrap_or(false),
            repeat_window: own.repeat_window.or(shared.repeat_window).unwrap_or(TEN_MINUTES),
            unknown_window: own.unknown_window.or(shared.unknown_window).unwrap_or(TEN_MINUTES),
            repeats: own.repeats.or(shared.repeats).unwrap_or(Repeats::All),
            scanners: self.settings.scanners.iter().filter(|it| it.covers(item)).cloned().collect(),
            labels: self.labels(item, class),
            results: (own.results.over(shared.results))
                .over(upstream.map(|upstream| upstream.results).unwrap_or_default()),
        })
    }

    /// What nobody has labelled is the worst case, as far as an item of its kind can be.
    pub fn labels(&self, item: &ItemId, class: SideEffect) -> Labels {
        let unwritten = Rule::default();
        let rule = |pattern| self.policies.access.get(&pattern).unwrap_or(&unwritten);
        let own = rule(ItemPattern::Item(item.clone()));
        let shared = rule(ItemPattern::Upstream(item.upstream.clone()));
        // These are served from their pins, so every word of them was reviewed.
        let is_all_pinned = matches!(item.kind, ItemKind::Skill | ItemKind::Instructions | ItemKind::Code);
        let is_fixed = item.kind == ItemKind::Resource && !item.name.contains('{');
        let inherited =
            shared.sends_to.as_ref().filter(|to| class == SideEffect::Read || **to != SendsTo::Nowhere);
        let destructive = own.destructive.or(shared.destructive).unwrap_or(class == SideEffect::Irreversible);
        Labels {
            untrusted: own.untrusted.unwrap_or(!is_all_pinned && shared.untrusted.unwrap_or(true)),
            sends_to: match is_all_pinned || is_fixed {
                true => SendsTo::Nowhere,
                false => own.sends_to.as_ref().or(inherited).cloned().unwrap_or(SendsTo::Anywhere),
            },
            trusted: own.trusted.as_ref().or(shared.trusted.as_ref()).cloned().unwrap_or_default(),
            destructive: destructive && item.kind == ItemKind::Tool,
        }
    }
}

/// The `scopes` of a `*` rule never open anything that writes.
fn scopes(own: &Rule, shared: &Rule, class: SideEffect) -> Option<BTreeSet<String>> {
    match (class, &own.scopes, &own.write_scopes) {
        (SideEffect::Read, scopes, _) => scopes.as_ref().or(shared.scopes.as_ref()).cloned(),
        (_, Some(scopes), Some(write_scopes)) => Some(scopes | write_scopes),
        (_, Some(scopes), None) | (_, None, Some(scopes)) => Some(scopes.clone()),
        (_, None, None) => shared.write_scopes.clone(),
    }
}

impl Access {
    /// All that [`Self::admits`] goes by: items that demand the same admit the same callers.
    pub fn demands(&self) -> impl Ord {
        (&self.tenants, &self.scopes, self.classification)
    }

    pub fn is_inspected(&self, stage: Stage) -> bool {
        self.scanners.iter().any(|scanner| scanner.on.contains(&stage))
    }

    pub fn admits(&self, grants: &Grants) -> Result<(), Barrier> {
        let is_theirs =
            |tenants: &BTreeSet<String>| grants.tenant.as_ref().is_some_and(|t| tenants.contains(t));
        if !self.tenants.as_ref().is_none_or(is_theirs) {
            Err(Barrier::Tenant)
        } else if !self.scopes.is_subset(&grants.scopes) {
            Err(Barrier::Scopes(self.scopes.difference(&grants.scopes).cloned().collect()))
        } else if self.classification > grants.clearance {
            Err(Barrier::Clearance)
        } else {
            Ok(())
        }
    }
}

impl Grants {
    /// The item's own constraint, or else its upstream's.
    pub fn constraint(&self, item: &ItemId) -> Option<&VersionReq> {
        // An upstream's pattern sorts before every item's.
        self.uses.iter().rev().find(|(pattern, _)| pattern.matches(item)).map(|(_, constraint)| constraint)
    }
}

impl ResultPolicy {
    fn over(self, below: Self) -> Self {
        Self {
            strip_invisible: self.strip_invisible.or(below.strip_invisible),
            redact_secrets: self.redact_secrets.or(below.redact_secrets),
            max_text_bytes: self.max_text_bytes.or(below.max_text_bytes),
        }
    }
}

impl MissingRule {
    fn list(&self, joint: &str, show: impl Fn(&str) -> String) -> String {
        self.keys.iter().map(|key| show(key)).collect::<Vec<_>>().join(joint)
    }
}

fn example(key: &str) -> String {
    if key == "owner" { "`owner = \"TEAM\"`".to_owned() } else { format!("`{key} = [\"SCOPE\"]`") }
}
