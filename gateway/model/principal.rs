//! Who a request is from.

use serde::{Deserialize, Serialize};

use super::Digest;

/// The owner of results, approvals and upstream state.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Principal {
    pub caller: String,
    pub tenant: Option<String>,
    /// The person behind a token. API keys have none.
    pub subject: Option<String>,
    /// The name of the `[auth.jwt]` table that vouches for the subject.
    pub issuer: Option<String>,
    /// What people call the subject, such as a mail address. It can change, so nothing is keyed by it.
    #[serde(skip)]
    pub name: Option<String>,
    /// What every name claim says, `name` first.
    #[serde(skip)]
    pub names: Vec<String>,
    /// The `[groups]` that the subject is in, in order.
    #[serde(skip)]
    pub groups: Vec<String>,
    /// Its token's own scopes, for the records of its calls. `None` with no token, or with too many.
    #[serde(skip)]
    pub scopes: Option<Vec<String>>,
    id: Digest,
    /// The same for all of a subject's clients.
    #[serde(skip)]
    person: Option<Digest>,
}

/// Whose keys and identical calls count as repeats of each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RepeatOwner {
    pub current: Digest,
    /// The owner that the same client has when its `[callers]` entry is added or dropped. Its own earlier calls
    /// under that one still count.
    pub other: Option<Digest>,
}

impl RepeatOwner {
    pub fn of(principal: &Principal) -> Self {
        Self { current: principal.id, other: None }
    }

    /// A client that registers again gets a new id, so a person's clients with no entry count as one.
    pub fn of_person(principal: &Principal, issuer_address: &str, has_entry: bool) -> Self {
        let [tenant, subject] =
            [&principal.tenant, &principal.subject].map(|it| it.as_deref().unwrap_or_default());
        let person = Digest::of_parts(["person", issuer_address, tenant, subject]);
        let (current, other) = if has_entry { (principal.id, person) } else { (person, principal.id) };
        Self { current, other: Some(other) }
    }
}

impl Principal {
    /// A caller known by its entry alone. Its id outlives a change of key or tenant, and so do its ledger keys.
    pub fn of_caller(caller: &str, tenant: Option<&str>) -> Self {
        let id = Digest::of_parts(["caller", caller]);
        let (caller, tenant) = (caller.to_owned(), tenant.map(str::to_owned));
        Self {
            caller,
            tenant,
            subject: None,
            issuer: None,
            name: None,
            names: Vec::new(),
            groups: Vec::new(),
            scopes: None,
            id,
            person: None,
        }
    }

    /// Someone who uses a caller. The issuer is its name and its address: the id follows the address, so a
    /// renamed table keeps its people, and one that is pointed elsewhere does not.
    pub fn of_subject(issuer: Option<(&str, &str)>, tenant: &str, caller: &str, subject: &str) -> Self {
        let (name, address) = issuer.unzip();
        Self {
            caller: caller.to_owned(),
            tenant: Some(tenant.to_owned()),
            subject: Some(subject.to_owned()),
            issuer: name.map(str::to_owned),
            name: None,
            names: Vec::new(),
            groups: Vec::new(),
            scopes: None,
            id: Digest::of_parts(["subject", address.unwrap_or_default(), tenant, caller, subject]),
            person: Some(Digest::of_parts(["person", address.unwrap_or_default(), tenant, subject])),
        }
    }

    /// Names the person behind it, in a form that is safe as a file's name and as an argument. Vendors keep data
    /// under it, so it must never change.
    pub fn person_label(&self) -> String {
        let name = self.subject.as_ref().unwrap_or(&self.caller).chars().filter(char::is_ascii_alphanumeric);
        let name = String::from_iter(name.take(32)).to_ascii_lowercase();
        format!("{name}_{}", hex::encode(&self.person_id().as_bytes()[..16]))
    }

    /// The same for all of a person's clients. A caller with no subject is its own person.
    pub fn person_id(&self) -> Digest {
        self.person.unwrap_or(self.id)
    }

    /// What people call whoever is behind it.
    pub fn display_name(&self) -> &str {
        self.name.as_ref().or(self.subject.as_ref()).unwrap_or(&self.caller)
    }

    /// Stable across processes and releases: the store is keyed by it.
    pub fn id(&self) -> Digest {
        self.id
    }
}
