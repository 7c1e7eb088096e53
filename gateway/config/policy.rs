//! `policies/*.toml`, merged.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroU32,
    sync::Arc,
    time::Duration,
};

use semver::VersionReq;

use super::{Budget, Group, Narrower, OnDrift, ResultPolicy, ScannerSettings};
use crate::{
    flow::{Flow, Labels, SendsTo, Trusted},
    json,
    model::{Clearance, ItemPattern, words},
};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Policies {
    pub teams: BTreeMap<String, Team>,
    pub access: BTreeMap<ItemPattern, Rule>,
    pub callers: BTreeMap<String, Caller>,
    pub groups: BTreeMap<String, Group>,
    /// The JSON Schemas of each `narrow` table.
    pub narrowings: BTreeMap<Narrower, BTreeMap<ItemPattern, json::Value>>,
    /// The items of each.
    pub toolsets: BTreeMap<String, BTreeSet<ItemPattern>>,
    /// Without it, the data-flow rule is off.
    pub flow: Option<Arc<Flow>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Team {
    pub on_call: String,
    pub retired: bool,
}

/// One `[access]` table, as written.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Rule {
    pub owner: Option<String>,
    pub scopes: Option<BTreeSet<String>>,
    pub write_scopes: Option<BTreeSet<String>>,
    pub tenants: Option<BTreeSet<String>>,
    pub classification: Option<Clearance>,
    pub rate: Option<Rate>,
    pub budgets: Vec<Budget>,
    pub approval: Option<Approval>,
    pub approvers: Option<BTreeSet<String>>,
    pub approval_ttl: Option<Duration>,
    pub approval_wait: Option<Duration>,
    pub on_drift: Option<OnDrift>,
    pub record_arguments: Option<bool>,
    pub require_key: Option<bool>,
    pub repeat_window: Option<Duration>,
    pub unknown_window: Option<Duration>,
    pub repeats: Option<Repeats>,
    pub untrusted: Option<bool>,
    pub sends_to: Option<SendsTo>,
    pub trusted: Option<Vec<Trusted>>,
    pub destructive: Option<bool>,
    pub results: ResultPolicy,
}

/// The rules that apply to one item, merged, with the defaults of its class.
#[derive(Debug, Clone, PartialEq)]
pub struct Access {
    pub owner: String,
    /// The caller needs all of them.
    pub scopes: BTreeSet<String>,
    /// `None` is every tenant. An upstream's own tenant tables narrow it.
    pub tenants: Option<BTreeSet<String>>,
    pub classification: Clearance,
    pub rate: Option<Rate>,
    /// Those of its own rule, and those of its upstream's, which it shares if it has what they sum.
    pub budgets: [Vec<Budget>; 2],
    pub approval: Approval,
    /// Whoever decides in the console needs all of them. With none, only operators decide.
    pub approvers: BTreeSet<String>,
    pub approval_ttl: Duration,
    pub approval_wait: Duration,
    pub on_drift: OnDrift,
    /// Whether audit records hold the arguments of its calls.
    pub record_arguments: bool,
    pub require_key: bool,
    pub repeat_window: Duration,
    pub unknown_window: Duration,
    pub repeats: Repeats,
    /// Those that cover the item.
    pub scanners: Vec<Arc<ScannerSettings>>,
    pub labels: Labels,
    pub results: ResultPolicy,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Approval {
    Never,
    Always,
    /// For calls whose arguments satisfy this JSON Schema.
    When(json::Value),
}

words! {
    pub enum Repeats {
        /// By key, and without one by arguments.
        All = "all",
        KeyedOnly = "keyed-only",
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Rate {
    pub count: NonZeroU32,
    pub period: Duration,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Caller {
    /// For a token, the tenant and the scopes are the most that it may claim.
    pub grants: Grants,
    /// The `[auth.jwt]` table whose tokens this entry applies to.
    pub issuer: Option<String>,
    /// No `scopes` are written, so a token keeps all of its own.
    pub any_scopes: bool,
    /// A `clearance` is written, so no group raises it.
    pub bounds_clearance: bool,
    /// A person sits at this client, and answers its questions. Unless it is written, a token with a name says so.
    pub interactive: Option<bool>,
    /// SHA-256 of each API key.
    pub keys: Vec<[u8; 32]>,
    pub rate: Option<Rate>,
}

/// Everything about a caller that decides its view.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Grants {
    pub tenant: Option<String>,
    pub scopes: BTreeSet<String>,
    pub clearance: Clearance,
    pub uses: BTreeMap<ItemPattern, VersionReq>,
    pub discovery: Discovery,
    pub narrowed_by: BTreeSet<Narrower>,
}

impl Default for Grants {
    fn default() -> Self {
        let (tenant, scopes, uses, narrowed_by) = Default::default();
        Self { tenant, scopes, clearance: Clearance::Internal, uses, discovery: Discovery::Full, narrowed_by }
    }
}

words! {
    pub enum Discovery {
        /// `tools/list` has every tool.
        Full = "full",
        /// It has an index, and the tools to search, read and call the rest.
        Deferred = "deferred",
    }
}
