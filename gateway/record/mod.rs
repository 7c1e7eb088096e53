//! The audit record. The pipeline, the store and the console all write this one type, in one format.

pub mod encode;

use std::net::IpAddr;

pub use encode::Encoded;
use jiff::Timestamp;
use semver::Version;

use crate::{
    flow::Hold,
    json::Raw,
    model::{Digest, ItemId, ItemPattern, Principal, words},
};

words! {
    pub enum Event {
        /// A call, prompt or read that was let through or replayed, with how it ended.
        Call = "call",
        /// A write, or an approved call, may have been sent from then on.
        Send = "send",
        Refusal = "refusal",
        /// A scanner gave its verdict on arguments or a result, or failed to.
        Inspection = "inspection",
        /// A principal was shown a view.
        List = "list",
        /// What one view holds. Each `list` record refers to one of these.
        View = "view",
        Drift = "drift",
        Reload = "reload",
        Decision = "decision",
        Unauthenticated = "unauthenticated",
        /// The broker gave, refreshed, refused or revoked a person's grant to a client.
        SignIn = "sign_in",
        /// Requests were turned away because the log could not be written.
        Outage = "outage",
        /// Old records were deleted.
        Prune = "prune",
        Start = "start",
        Stop = "stop",
    }
}

words! {
    /// What the data-flow rule did about a call that it found fault with.
    pub enum FlowAction {
        /// It was refused, or needed a person's agreement.
        Held = "held",
        /// Someone has trusted its destinations for this person and tool.
        Trusted = "trusted",
        /// The rule only observes.
        WouldHold = "would_hold",
    }
}

/// One event. Text that a caller may have chosen is clipped.
#[derive(Debug, Clone, Copy)]
pub struct Record<'a> {
    pub event: Event,
    /// When it happened, if that is not now.
    pub time: Option<Timestamp>,
    pub who: Who<'a>,
    /// Those of the token that a call came with, so that it can be judged under other policies.
    pub scopes: Option<&'a [String]>,
    pub item: Option<&'a ItemId>,
    /// In place of `item`, for a decision that can cover a whole upstream.
    pub items: Option<&'a ItemPattern>,
    pub version: Option<&'a Version>,
    pub pin: Option<Digest>,
    /// Who published the pin.
    pub reviewer: Option<&'a str>,
    /// The pin of the code that the item's upstream runs.
    pub code: Option<Digest>,
    /// What the caller asked for, where `item` does not say it.
    pub name: Option<&'a str>,
    pub view: Option<Digest>,
    pub args_hash: Option<Digest>,
    pub outcome: Option<&'a str>,
    pub reason: Option<&'a str>,
    pub flow: Option<(FlowAction, &'a Hold)>,
    /// Who approved the call, or made the decision.
    pub approver: Option<&'a str>,
    /// Their name, where `approver` is a subject.
    pub approver_name: Option<&'a str>,
    pub approval_id: Option<&'a str>,
    pub call_id: Option<&'a str>,
    pub trace_id: Option<&'a str>,
    pub source: Option<IpAddr>,
    /// How many events this one record stands for.
    pub count: Option<u64>,
    pub provenance: Option<&'a Provenance>,
    /// Bodies are given only where a setting or a rule asks for them.
    pub arguments: Option<Raw<'a>>,
    pub result: Option<Raw<'a>>,
}

/// Who asked.
#[derive(Debug, Clone, Copy, Default)]
pub struct Who<'a> {
    pub caller: Option<&'a str>,
    pub subject: Option<&'a str>,
    /// The subject's name.
    pub person: Option<&'a str>,
    /// All of the subject's names. They go to the store, and not into the record.
    pub names: &'a [String],
    pub groups: &'a [String],
    pub issuer: Option<&'a str>,
    pub tenant: Option<&'a str>,
}

/// One item of a view.
#[derive(Debug, Clone, Copy)]
pub struct Shown<'a> {
    pub item: &'a ItemId,
    pub version: &'a Version,
    pub pin: Digest,
    pub reviewer: &'a str,
}

words! {
    /// How the files that a gateway loaded stand to the commit that was checked out.
    pub enum Worktree {
        Clean = "clean",
        Modified = "modified",
        NoRepository = "no_repository",
        Unknown = "unknown",
    }
}

/// Where a gateway's settings, policies and pins came from.
#[derive(Debug, Default)]
pub struct Provenance {
    pub commit: Option<String>,
    pub worktree: Option<Worktree>,
    /// Which files differ, or why that is not known.
    pub worktree_reason: Option<String>,
    /// Of all the files that were loaded.
    pub config_hash: Option<Digest>,
}

impl Provenance {
    pub fn say(&mut self, worktree: Worktree, reason: String) {
        (self.worktree, self.worktree_reason) = (Some(worktree), Some(reason));
    }
}

impl Record<'_> {
    pub fn new(event: Event) -> Self {
        Self {
            event,
            time: None,
            who: Who::default(),
            scopes: None,
            item: None,
            items: None,
            version: None,
            pin: None,
            reviewer: None,
            code: None,
            name: None,
            view: None,
            args_hash: None,
            outcome: None,
            reason: None,
            flow: None,
            approver: None,
            approver_name: None,
            approval_id: None,
            call_id: None,
            trace_id: None,
            source: None,
            count: None,
            provenance: None,
            arguments: None,
            result: None,
        }
    }
}

impl<'a> From<&'a Principal> for Who<'a> {
    fn from(principal: &'a Principal) -> Self {
        Self {
            caller: Some(&principal.caller),
            subject: principal.subject.as_deref(),
            person: principal.name.as_deref(),
            names: &principal.names,
            groups: &principal.groups,
            issuer: principal.issuer.as_deref(),
            tenant: principal.tenant.as_deref(),
        }
    }
}
