//! Who a request is from.

use super::Digest;

/// The owner of results, approvals and upstream state.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Principal {
    pub caller: String,
    pub tenant: Option<String>,
    /// The person behind a token. API keys have none.
    pub subject: Option<String>,
    id: Digest,
}

impl Principal {
    /// A caller known by its entry alone. Its id outlives a change of key or tenant, and so do its ledger keys.
    pub fn of_caller(caller: &str, tenant: Option<&str>) -> Self {
        let id = Digest::of_parts(["caller", caller]);
        Self { caller: caller.to_owned(), tenant: tenant.map(str::to_owned), subject: None, id }
    }

    /// Stable across processes and releases: the store is keyed by it.
    pub fn id(&self) -> Digest {
        self.id
    }
}
