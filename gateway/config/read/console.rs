//! The console's keys under `[admin]`.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{
    field::Field,
    identity::NAME_AN_ISSUER,
    keys::keys,
    values::{Name, OneOrMore, Time},
};
use crate::config::{ConsoleSettings, ConsoleSignIn, IssuerSettings};

keys! {
    pub ConsoleKeys {
        /// How long a console session lasts
        session_ttl: Time = Duration::from_hours(8),
        /// How people sign in to the console
        sign_in: SignInKeys<'a>,
    }
}

keys! {
    SignInKeys {
        /// An [auth.jwt.NAME] table that has a `sign_in`
        #[required = NAME_AN_ISSUER]
        issuer: Name,
        /// The scopes that a person needs to be let in
        #[required = "add `readers = [\"SCOPE\"]`: what a person needs to be let in"]
        readers: OneOrMore,
        /// The scopes that show every tenant's records
        all_tenants: OneOrMore,
        /// The scopes that a person needs to suspend people and callers
        suspenders: OneOrMore,
        /// The ID token's claims that hold scopes
        scope_claims: OneOrMore = vec!["roles".to_owned()],
    }
}

pub(super) fn read(keys: &ConsoleKeys<'_>, issuers: &BTreeMap<String, IssuerSettings>) -> ConsoleSettings {
    ConsoleSettings {
        session_ttl: keys.session_ttl.get(),
        sign_in: keys.sign_in.table().and_then(|(_, keys)| sign_in(&keys, issuers)),
    }
}

fn sign_in(keys: &SignInKeys<'_>, issuers: &BTreeMap<String, IssuerSettings>) -> Option<ConsoleSignIn> {
    let issuer = keys.issuer.checked(|field, name| issuer(field, name, issuers));
    let readers = keys.readers.get();
    Some(ConsoleSignIn {
        scope_claims: keys.scope_claims.get(),
        all_tenants: BTreeSet::from_iter(keys.all_tenants.get().unwrap_or_default()),
        suspenders: BTreeSet::from_iter(keys.suspenders.get().unwrap_or_default()),
        issuer: issuer?,
        readers: BTreeSet::from_iter(readers?),
    })
}

pub(super) fn issuer(
    field: Field<'_>,
    name: String,
    issuers: &BTreeMap<String, IssuerSettings>,
) -> Option<String> {
    if issuers.get(&name).is_some_and(|issuer| issuer.sign_in.is_some()) {
        return Some(name);
    }
    let help = "write the NAME of an [auth.jwt.NAME] table, and give that a `sign_in` with the gateway's `client_id`";
    field.bad_value("`issuer` names no issuer at which people can sign in", help)
}
