//! A record as it is read back.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// Declares the members that a record may lack, once, for reading and for export.
macro_rules! entry {
    ($($text:ident),+; $($other:ident: $type:ty),+) => {
        #[derive(Debug, Clone, Serialize, Deserialize)]
        pub struct Entry {
            pub time: Timestamp,
            pub event: String,
            $(#[serde(skip_serializing_if = "Option::is_none")] pub $text: Option<String>,)+
            $(#[serde(skip_serializing_if = "Option::is_none")] pub $other: Option<$type>,)+
        }

        impl Entry {
            pub const TEXT_NAMES: &[&str] = &[$(stringify!($text)),+];

            /// In the order of [`Self::TEXT_NAMES`].
            pub fn texts(&self) -> impl Iterator<Item = Option<&str>> {
                [$(self.$text.as_deref()),+].into_iter()
            }
        }
    };
}

entry! {
    caller, subject, tenant, item, version, pin, reviewer, name, view, args_hash, outcome, reason, approver,
    approval_id, call_id, trace_id, source, outbox_id, replica, issuer, code, person, flow, flow_reason,
    destinations, approver_name, commit, worktree, worktree_reason, config_hash;
    seq: u64, count: u64, groups: Vec<String>, scopes: Vec<String>, items: Vec<Listed>, arguments: Box<RawValue>,
    result: Box<RawValue>
}

/// One item of a `view` record.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Listed {
    pub item: String,
    pub version: String,
    pub pin: String,
    pub reviewer: String,
}

impl Entry {
    /// What a `view` or `list` record says about one of the view's items.
    pub fn about(&self, listed: &Listed) -> Self {
        let Listed { item, version, pin, reviewer } = listed.clone();
        Self {
            item: Some(item),
            version: Some(version),
            pin: Some(pin),
            reviewer: Some(reviewer),
            ..self.clone()
        }
    }

    /// Whether it waits in the store's outbox for a gateway to take it into a chain.
    pub fn is_pending(&self) -> bool {
        self.seq.is_none()
    }
}
