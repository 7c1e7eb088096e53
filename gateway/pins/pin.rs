//! One reviewed version of an item, and the hash that names it.

use std::collections::BTreeSet;

use jiff::civil::Date;
use semver::Version;
use serde::{Deserialize, Serialize};

use crate::{
    contract::{Contract, Terms, definition_hash},
    json::{Packed, Value},
    model::{Digest, ItemId, ItemKind, SideEffect},
};

#[derive(Debug, Clone, PartialEq)]
pub struct Pin {
    pub kind: ItemKind,
    pub version: Version,
    /// Covers the item's id and every other field but `retired`.
    pub hash: Digest,
    /// As the vendor sent it. A running gateway has those of tools packed, and should leave them so.
    pub definition: Packed,
    pub definition_hash: Digest,
    pub side_effect: SideEffect,
    pub terms: Terms,
    pub sign_off: SignOff,
    pub retired: Option<Retirement>,
}

/// Who published a version, and what they let through.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignOff {
    pub reviewer: String,
    pub date: Date,
    #[serde(rename = "ref", default, skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub accepted: BTreeSet<Acceptance>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub broken_callers: BTreeSet<String>,
}

/// A serious finding that a reviewer let through. It holds only for text with this digest.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Acceptance {
    pub rule: String,
    pub path: String,
    pub flagged: Digest,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Retirement {
    pub by: String,
    pub date: Date,
}

impl Pin {
    pub fn new(
        id: &ItemId,
        version: Version,
        definition: Value,
        side_effect: SideEffect,
        terms: Terms,
        sign_off: SignOff,
    ) -> Self {
        let definition_hash = definition_hash(&definition);
        let mut pin = Self {
            kind: id.kind,
            version,
            hash: definition_hash,
            definition: definition.into(),
            definition_hash,
            side_effect,
            terms,
            sign_off,
            retired: None,
        };
        let hashed = pin.record().into_iter().chain([("item", id.to_string().into())]);
        pin.hash = Digest::of(&Value::object(hashed).canonical());
        pin
    }

    pub fn contract(&self) -> Contract<'_> {
        self.contract_for(&self.definition)
    }

    /// Its class and terms, for another definition or another copy of its own.
    pub fn contract_for<'a>(&'a self, definition: &'a Value) -> Contract<'a> {
        Contract { kind: self.kind, definition, side_effect: self.side_effect, terms: &self.terms }
    }

    /// The names of those that a caller can give.
    pub fn arguments(&self) -> Vec<String> {
        let definition = self.definition.unpacked();
        let contract = self.contract_for(&definition);
        contract.arguments(contract)
    }

    pub fn served_name(&self, prefix: &str) -> String {
        self.contract_for(&self.definition.part(&Contract::NAME_FIELDS)).served_name(prefix)
    }

    /// Whether `live`, whose definition hash is `hash`, is what was reviewed.
    pub fn matches(&self, hash: Digest, live: &Value) -> bool {
        let may_vary = self.kind == ItemKind::Tool || !self.terms.ignore.is_empty();
        self.definition_hash == hash
            || (may_vary && self.contract_for(&self.definition.unpacked()).matches(live))
    }

    /// The members of a version's entry that its hash covers, as the file spells them.
    pub(super) fn record(&self) -> [(&'static str, Value); 5] {
        [
            ("version", self.version.to_string().into()),
            ("side_effect", self.side_effect.as_str().into()),
            ("terms", self.terms.to_json()),
            ("review", plain_json(&self.sign_off)),
            ("definition_hash", self.definition_hash.to_string().into()),
        ]
    }
}

/// For our own records of strings, which always serialize.
pub(super) fn plain_json(record: &impl Serialize) -> Value {
    serde_json::to_value(record).unwrap_or_default().into()
}
