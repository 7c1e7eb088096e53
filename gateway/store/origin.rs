//! Who asked for what and who decided, as the tables keep them and as audit records name them.

use semver::Version;
use serde::Serialize;

use super::{backend::Row, error::Fault};
use crate::{
    model::{Digest, ItemId, text},
    record::{Event, Record, Who},
};

/// Who asked for what. Calls and approvals both keep it, in this order of columns.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Origin {
    pub caller: String,
    pub subject: Option<String>,
    pub tenant: Option<String>,
    pub item: ItemId,
    pub version: Version,
    pub pin: Digest,
    pub args_hash: Digest,
    /// As `args_hash`, but without the key argument.
    #[serde(skip)]
    pub action: Digest,
    /// The subject's name.
    pub person: Option<String>,
    pub groups: Vec<String>,
    /// What every name claim said.
    #[serde(skip)]
    pub names: Vec<String>,
    #[serde(skip)]
    pub issuer: Option<String>,
}

/// The person behind a decision, and why they made it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Decider {
    pub name: String,
    /// What people call them, where `name` is a subject.
    pub shown_as: Option<String>,
    pub reason: Option<String>,
}

impl Origin {
    pub fn who(&self) -> Who<'_> {
        Who {
            caller: Some(&self.caller),
            subject: self.subject.as_deref(),
            person: self.person.as_deref(),
            names: &self.names,
            groups: &self.groups,
            tenant: self.tenant.as_deref(),
            issuer: self.issuer.as_deref(),
        }
    }

    /// Whether whoever asked goes by this name, in any letter case.
    pub fn is_by(&self, name: &str) -> bool {
        self.subject
            .iter()
            .chain(&self.person)
            .chain(&self.names)
            .chain([&self.caller])
            .any(|own| text::is_same_name(own, name))
    }

    pub(super) fn read(row: &mut Row) -> Result<Self, Fault> {
        Ok(Self {
            caller: row.take()?,
            subject: row.take()?,
            tenant: row.take()?,
            item: row.parse()?,
            version: row.parse()?,
            pin: row.take()?,
            args_hash: row.take()?,
            action: row.take()?,
            person: row.take()?,
            groups: split_names(row.take()?),
            names: split_names(row.take()?),
            issuer: row.take()?,
        })
    }

    /// The same record, about this call.
    pub(super) fn describe<'a>(&'a self, record: Record<'a>) -> Record<'a> {
        Record {
            who: self.who(),
            item: Some(&self.item),
            version: Some(&self.version),
            pin: Some(self.pin),
            args_hash: Some(self.args_hash),
            ..record
        }
    }
}

impl Decider {
    pub fn new(name: String, reason: Option<String>) -> Self {
        Self { name, shown_as: None, reason }
    }

    pub(super) fn record<'a>(&'a self, outcome: &'a str) -> Record<'a> {
        Record {
            outcome: Some(outcome),
            approver: Some(&self.name),
            approver_name: self.shown_as.as_deref(),
            reason: self.reason.as_deref(),
            ..Record::new(Event::Decision)
        }
    }
}

/// `dana@example.com (00u9)`, or just what they sign with.
pub(super) fn full_name(signed: &str, name: Option<&str>) -> String {
    name.map_or_else(|| signed.to_owned(), |name| format!("{name} ({signed})"))
}

/// For a `names` or `group_names` column. No name has a line break in it.
pub(super) fn join_names(names: &[String]) -> Option<String> {
    (!names.is_empty()).then(|| names.join("\n"))
}

pub(super) fn split_names(column: Option<String>) -> Vec<String> {
    column.iter().flat_map(|names| names.lines()).map(str::to_owned).collect()
}
