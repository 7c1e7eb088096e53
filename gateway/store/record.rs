//! Audit records: the few that the store writes itself, and what it adds to those it is given.

use serde::Serialize;

use super::{
    backend::{Param, Row, params},
    error::Fault,
    id::Moment,
};
use crate::{json, model::Digest};

/// Who asked for what. Calls and approvals both keep it, in this order of columns.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Origin {
    pub caller: String,
    pub subject: Option<String>,
    pub tenant: Option<String>,
    pub item: String,
    pub version: String,
    pub pin: Digest,
    pub args_hash: Digest,
    /// As `args_hash`, but without the key argument.
    #[serde(skip)]
    pub action: Digest,
}

/// The person behind a decision, and why they made it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Decider {
    pub name: String,
    pub reason: Option<String>,
}

impl Origin {
    /// A statement's own parameters, and then these columns.
    pub(super) fn after<'a>(&'a self, own: &[Param<'a>]) -> Vec<Param<'a>> {
        let Self { caller, subject, tenant, item, version, pin, args_hash, action } = self;
        [own, params![caller, subject, tenant, item, version, pin, args_hash, action]].concat()
    }

    pub(super) fn read(row: &mut Row) -> Result<Self, Fault> {
        Ok(Self {
            caller: row.take()?,
            subject: row.take()?,
            tenant: row.take()?,
            item: row.take()?,
            version: row.take()?,
            pin: row.take()?,
            args_hash: row.take()?,
            action: row.take()?,
        })
    }
}

/// One JSON object.
pub(super) struct Record(Vec<u8>);

impl Record {
    pub fn new(now: Moment, event: &str, outcome: &str) -> Self {
        Self(b"{}".to_vec())
            .with("time", format!("{:.3}", now.timestamp()))
            .with("event", event)
            .with("outcome", outcome)
    }

    pub fn decision(now: Moment, outcome: &str, decider: &Decider) -> Self {
        Self::new(now, "decision", outcome)
            .with("approver", &decider.name)
            .with_any("reason", decider.reason.as_ref())
    }

    pub fn given(object: &json::Text) -> Self {
        let mut text = Vec::with_capacity(object.bytes().len() + 32);
        text.extend_from_slice(object.bytes().trim_ascii());
        Self(text)
    }

    pub fn about(self, origin: &Origin) -> Self {
        self.with("caller", &origin.caller)
            .with_any("subject", origin.subject.as_ref())
            .with_any("tenant", origin.tenant.as_ref())
            .with("item", &origin.item)
            .with("version", &origin.version)
            .with("pin", origin.pin)
            .with("args_hash", origin.args_hash)
    }

    pub fn with(mut self, key: &str, value: impl ToString) -> Self {
        self.0.pop();
        if self.0 != b"{" {
            self.0.push(b',');
        }
        json::write_string(&mut self.0, key);
        self.0.push(b':');
        json::write_string(&mut self.0, &value.to_string());
        self.0.push(b'}');
        self
    }

    pub fn with_any(self, key: &str, value: Option<impl ToString>) -> Self {
        match value {
            Some(value) => self.with(key, value),
            None => self,
        }
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}
