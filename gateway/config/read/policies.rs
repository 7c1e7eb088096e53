//! `policies/*.toml`: teams, callers, groups and toolsets, and which items each rule is for.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    hash::Hash,
    sync::Arc,
};

use semver::VersionReq;
use serde_json::json;

use super::{
    Names,
    field::Field,
    flow::{self, FlowKeys},
    identity::NAME_AN_ISSUER,
    keys::{Keys, keys},
    rule::{self, Narrowing, RuleKeys},
    schema::string_like,
    source::Source,
    values::{self, CallRate, Flag, List, Map, Name, OneOrMore, Set, Text, kinds, word_kinds},
};
use crate::{
    config::{Caller, Discovery, Grants, Group, Narrower, Policies, Team},
    model::{Clearance, ItemPattern, is_upstream_name},
};

const ADD_ON_CALL: &str = "add `on_call = \"ADDRESS\"`: whom to call when the team's tools fail";

keys! {
    /// Teams, access rules, callers, groups and toolsets
    #[refuses(["upstreams", "anonymous"], "is a setting", "move it to pinwall.toml")]
    pub PolicyKeys {
        /// Who answers for items, by name
        teams: Map<TeamKeys<'a>>,
        /// Rules, by item or UPSTREAM/*
        access: Map<RuleKeys<'a>>,
        /// Agents and applications, by name
        callers: Map<CallerKeys<'a>>,
        /// What people get through their provider's groups, by name
        groups: Map<GroupKeys<'a>>,
        /// Turns the data-flow rule on
        flow: FlowKeys<'a>,
        /// Views cut down to one task, by name
        toolsets: Map<ToolsetKeys<'a>>,
    }
}

keys! {
    /// A team
    TeamKeys {
        /// Whom to call when its tools fail
        #[required = ADD_ON_CALL]
        on_call: Text,
        /// Its items fail `check` until they have a new owner
        retired: Flag = false,
    }
}

keys! {
    /// An agent or application
    CallerKeys {
        /// Its tenant
        tenant: Name,
        /// Its scopes
        scopes: Set<Name>,
        // It has no default, since only a written one bounds what groups give.
        /// The highest classification that it sees
        clearance: Clearance,
        /// The hash of each API key, from `pinwall keys new`
        keys: List<KeyHash>,
        /// The [auth.jwt.NAME] whose tokens this entry applies to
        issuer: Name,
        /// Cargo-style version constraints, by item or UPSTREAM/*
        uses: Map<Constraint>,
        /// For all its requests
        rate: CallRate,
        /// A person sits at this client, and may agree to its held calls
        interactive: Flag,
        /// `deferred` lists an index and a search in place of the tools
        discovery: Discovery = Discovery::Full,
        ..narrowing: NarrowingKeys<'a>,
    }
}

keys! {
    /// People whose token names one of its members
    GroupKeys {
        /// The [auth.jwt.NAME] whose people can be in it
        #[required = NAME_AN_ISSUER]
        issuer: Name,
        /// Values of the groups claim; any one is enough
        #[required = "add `members = [\"…\"]`: what its people have in the groups claim"]
        members: OneOrMore,
        /// Added to its people's scopes
        scopes: Set<Name>,
        /// The highest classification that its people see
        clearance: Clearance,
        ..narrowing: NarrowingKeys<'a>,
    }
}

keys! {
    NarrowingKeys {
        /// JSON Schemas that arguments must also satisfy, by item or UPSTREAM/*
        narrow: Map<Narrowing>,
    }
}

keys! {
    /// Served at /mcp/NAME
    ToolsetKeys {
        /// Items, or UPSTREAM/*
        #[required = "add `tools = [\"UPSTREAM/TOOL\"]`"]
        tools: List<Text>,
    }
}

kinds! {
    Constraint: VersionReq = constraint, string_like(&["^1"]);
    KeyHash: [u8; 32] = key_hash, json!({"type": "string", "pattern": "^sha256:[0-9a-fA-F]{64}$"});
}

word_kinds!(Discovery);

pub(super) fn read<'a>(sources: &'a [Source<'a>], upstreams: &Names<'_>, issuers: &Names<'_>) -> Policies {
    let mut policies = Policies::default();
    let (mut teams, mut rules, mut callers) = (Defined::new(), Defined::new(), Defined::new());
    let (mut hashes, mut toolsets, mut groups) = (Defined::new(), Defined::new(), Defined::new());
    let mut flows = Defined::new();
    for file in sources.iter().map(PolicyKeys::of_file) {
        for (field, keys) in file.teams.tables() {
            let name = values::name(field, field.name()).and_then(|name| teams.once(name, field));
            policies.teams.extend(name.zip(keys.and_then(|keys| team(&keys))));
        }
        for (field, keys) in file.access.tables() {
            let pattern = pattern(field, upstreams).and_then(|pattern| rules.once(pattern, field));
            let entry = keys.map(|keys| rule::read(&keys, pattern.as_ref()));
            policies.access.extend(pattern.zip(entry));
        }
        for (field, keys) in file.callers.tables() {
            let name = values::name(field, field.name()).and_then(|name| callers.once(name, field));
            let entry = keys.map(|keys| {
                let whose = Narrower::Caller(field.name().to_owned());
                let narrower = narrow(&keys.narrowing, whose, upstreams, &mut policies);
                caller(&keys, narrower, upstreams, issuers, &mut hashes)
            });
            policies.callers.extend(name.zip(entry));
        }
        for (field, keys) in file.groups.tables() {
            let name = values::name(field, field.name()).and_then(|name| groups.once(name, field));
            let entry = keys.and_then(|keys| {
                let whose = Narrower::Group(field.name().to_owned());
                group(&keys, narrow(&keys.narrowing, whose, upstreams, &mut policies), issuers)
            });
            policies.groups.extend(name.zip(entry));
        }
        if let Some((field, keys)) = file.flow.table() {
            policies.flow = flows.once((), field).and(Some(Arc::new(flow::read(&keys))));
        }
        for (field, keys) in file.toolsets.tables() {
            let name = toolset_name(field).and_then(|name| toolsets.once(name, field));
            policies.toolsets.extend(name.zip(keys.and_then(|keys| patterns(keys.tools.field?, upstreams))));
        }
    }
    policies
}

/// Where each name was first defined.
struct Defined<'a, K>(HashMap<K, Field<'a>>);

impl<'a, K: Hash + Eq + Clone> Defined<'a, K> {
    fn new() -> Self {
        Self(HashMap::new())
    }

    fn earlier(&mut self, name: &K, field: Field<'a>) -> Option<String> {
        let earlier = self.0.get(name).map(|first| first.place());
        self.0.entry(name.clone()).or_insert(field);
        earlier
    }

    fn once(&mut self, name: K, field: Field<'a>) -> Option<K> {
        let Some(place) = self.earlier(&name, field) else { return Some(name) };
        field.bad_key(
            format!("`{}` is defined twice", field.name()),
            format!("merge it with the one at {place}"),
        )
    }
}

fn team(keys: &TeamKeys<'_>) -> Option<Team> {
    let retired = keys.retired.get();
    keys.on_call.checked(|field, address| match address.trim() {
        "" => field.bad_key("`on_call` is empty", ADD_ON_CALL),
        address => Some(Team { on_call: address.to_owned(), retired }),
    })
}

fn pattern(field: Field<'_>, upstreams: &Names<'_>) -> Option<ItemPattern> {
    parse_pattern(field.name(), upstreams).map_or_else(|(why, help)| field.bad_key(why, help), Some)
}

pub(super) fn patterns(list: Field<'_>, upstreams: &Names<'_>) -> Option<BTreeSet<ItemPattern>> {
    list.list(|entry| {
        parse_pattern(entry.text()?, upstreams).map_or_else(|(why, help)| entry.bad_secret(why, help), Some)
    })
}

/// An error is what is wrong, and what to do about it.
fn parse_pattern(text: &str, upstreams: &Names<'_>) -> Result<ItemPattern, (String, String)> {
    let pattern = text.parse::<ItemPattern>().map_err(|error| {
        (error.to_string(), "for all of an upstream's items, write \"UPSTREAM/*\"".to_owned())
    })?;
    if let Some(help) = upstreams.advice(pattern.upstream(), "add it to pinwall.toml, or remove this") {
        return Err((format!("there is no upstream `{}`", pattern.upstream()), help));
    }
    // Taken as a tool's name, it would match nothing and leave those tools under the wider rule.
    if text.contains('*') && !text.contains(':') && matches!(pattern, ItemPattern::Item(_)) {
        let help = "name each item, or write \"UPSTREAM/*\"";
        return Err(("`*` cannot stand for part of a name".to_owned(), help.to_owned()));
    }
    Ok(pattern)
}

fn caller<'a>(
    keys: &CallerKeys<'a>,
    narrower: Option<Narrower>,
    upstreams: &Names<'_>,
    issuers: &Names<'_>,
    hashes: &mut Defined<'a, [u8; 32]>,
) -> Caller {
    let mut defined = Defined::new();
    let uses = (keys.uses.values())
        .filter_map(|(field, constraint)| defined.once(pattern(field, upstreams)?, field).zip(constraint));
    Caller {
        issuer: keys.issuer.checked(|field, name| issuer(field, name, issuers)),
        any_scopes: keys.scopes.field.is_none(),
        bounds_clearance: keys.clearance.field.is_some(),
        interactive: keys.interactive.get(),
        grants: Grants {
            tenant: keys.tenant.get(),
            scopes: keys.scopes.get().unwrap_or_default(),
            clearance: keys.clearance.get().unwrap_or(Clearance::Internal),
            uses: uses.collect(),
            discovery: keys.discovery.get(),
            narrowed_by: BTreeSet::from_iter(narrower),
        },
        keys: keys.keys.field.and_then(|list| list.list(|field| key(field, hashes))).unwrap_or_default(),
        rate: keys.rate.get(),
    }
}

fn group(keys: &GroupKeys<'_>, narrower: Option<Narrower>, issuers: &Names<'_>) -> Option<Group> {
    let (issuer, members) =
        (keys.issuer.checked(|field, name| issuer(field, name, issuers)), keys.members.get());
    let (scopes, clearance) = (keys.scopes.get().unwrap_or_default(), keys.clearance.get());
    Some(Group { issuer: issuer?, members: BTreeSet::from_iter(members?), scopes, clearance, narrower })
}

/// Adds a `narrow` table to the policies, and hands `whose` back if there is one.
fn narrow(
    keys: &NarrowingKeys<'_>,
    whose: Narrower,
    upstreams: &Names<'_>,
    policies: &mut Policies,
) -> Option<Narrower> {
    let mut defined = Defined::new();
    let entries = (keys.narrow.values())
        .filter_map(|(field, schema)| defined.once(pattern(field, upstreams)?, field).zip(schema));
    let entries = Some(BTreeMap::from_iter(entries)).filter(|entries| !entries.is_empty())?;
    policies.narrowings.insert(whose.clone(), entries);
    Some(whose)
}

fn issuer(field: Field<'_>, name: String, issuers: &Names<'_>) -> Option<String> {
    match issuers.advice(&name, "write the NAME of an [auth.jwt.NAME] table in pinwall.toml") {
        Some(help) => field.bad_value("`issuer` names an issuer that is not defined", help),
        None => Some(name),
    }
}

/// It becomes part of a URL.
fn toolset_name(field: Field<'_>) -> Option<String> {
    if is_upstream_name(field.name()) {
        return Some(field.name().to_owned());
    }
    field.bad_key("this cannot be a toolset's name", "write up to 64 letters, digits, `_` and `-`")
}

fn constraint(field: Field<'_>) -> Option<VersionReq> {
    field.parse("a constraint such as \"^1\" or \"=1.2.0\"", |text| text.parse().ok())
}

fn key_hash(field: Field<'_>) -> Option<[u8; 32]> {
    let mut hash = [0; 32];
    let digits = field.text()?.strip_prefix("sha256:").unwrap_or_default();
    if hex::decode_to_slice(digits, &mut hash).is_err() {
        let help = "store only a key's hash here; `pinwall keys new CALLER` makes a key and does that";
        return field.bad_secret("an entry of `keys` is not `sha256:` and 64 hex digits", help);
    }
    Some(hash)
}

fn key<'a>(field: Field<'a>, hashes: &mut Defined<'a, [u8; 32]>) -> Option<[u8; 32]> {
    let hash = field.read::<KeyHash>()?;
    let Some(place) = hashes.earlier(&hash, field) else { return Some(hash) };
    let help = "a key belongs to one caller; remove this one and run `pinwall keys new CALLER`";
    field.bad_secret(format!("this key is already used at {place}"), help)
}
