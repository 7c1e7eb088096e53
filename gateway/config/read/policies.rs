//! `policies/*.toml`: teams, access rules, callers, groups and toolsets.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    hash::Hash,
    sync::Arc,
};

use semver::VersionReq;
use toml_edit::Value;

use super::{
    Names, budget,
    field::Field,
    flow,
    identity::one_or_more,
    source::Source,
    table::Table,
    values::{self, duration_or_zero},
};
use crate::{
    config::{Approval, Caller, Discovery, Grants, Group, Narrower, Policies, Rule, Team},
    json,
    model::{Clearance, ItemPattern, is_upstream_name},
};

pub(super) fn read<'a>(sources: &'a [Source<'a>], upstreams: &Names<'_>, issuers: &Names<'_>) -> Policies {
    let mut policies = Policies::default();
    let (mut teams, mut rules, mut callers) = (Defined::new(), Defined::new(), Defined::new());
    let (mut keys, mut toolsets, mut groups) = (Defined::new(), Defined::new(), Defined::new());
    let mut flows = Defined::new();
    for source in sources {
        Table::read(source, source.root(), |table| {
            table.refuse(&["upstreams", "anonymous"], "is a setting", "move it to pinwall.toml");
            for field in table.entries("teams") {
                let name = values::name(field, field.name()).and_then(|name| teams.once(name, field));
                policies.teams.extend(name.zip(team(field)));
            }
            for field in table.entries("access") {
                let pattern = pattern(field, upstreams).and_then(|pattern| rules.once(pattern, field));
                let entry = field.table(|table| rule(table, pattern.as_ref()));
                policies.access.extend(pattern.zip(entry));
            }
            for field in table.entries("callers") {
                let name = values::name(field, field.name()).and_then(|name| callers.once(name, field));
                let entry = field.table(|table| {
                    let whose = Narrower::Caller(field.name().to_owned());
                    let narrower = narrow(table, whose, upstreams, &mut policies);
                    caller(table, narrower, upstreams, issuers, &mut keys)
                });
                policies.callers.extend(name.zip(entry));
            }
            for field in table.entries("groups") {
                let name = values::name(field, field.name()).and_then(|name| groups.once(name, field));
                let entry = field.table(|table| {
                    let whose = Narrower::Group(field.name().to_owned());
                    let narrower = narrow(table, whose, upstreams, &mut policies);
                    group(field, table, narrower, issuers)
                });
                policies.groups.extend(name.zip(entry.flatten()));
            }
            if let Some(field) = table.field("flow") {
                policies.flow = flows.once((), field).and(field.table(flow::read)).map(Arc::new);
            }
            for field in table.entries("toolsets") {
                let name = toolset_name(field).and_then(|name| toolsets.once(name, field));
                policies.toolsets.extend(name.zip(toolset(field, upstreams)));
            }
        });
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

fn team(field: Field<'_>) -> Option<Team> {
    field.table(|table| {
        let retired = table.get("retired").unwrap_or(false);
        let help = "add `on_call = \"ADDRESS\"`: whom to call when the team's tools fail";
        let on_call = table.field("on_call").or_else(|| field.lacks("`on_call`", help))?;
        match on_call.text()?.trim() {
            "" => on_call.bad_key("`on_call` is empty", help),
            address => Some(Team { on_call: address.to_owned(), retired }),
        }
    })?
}

fn pattern(field: Field<'_>, upstreams: &Names<'_>) -> Option<ItemPattern> {
    parse_pattern(field.name(), upstreams).map_or_else(|(why, help)| field.bad_key(why, help), Some)
}

/// An error is what is wrong, and what to do about it.
pub(super) fn parse_pattern(text: &str, upstreams: &Names<'_>) -> Result<ItemPattern, (String, String)> {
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

fn rule(table: &mut Table<'_>, pattern: Option<&ItemPattern>) -> Rule {
    Rule {
        owner: table.get("owner"),
        scopes: table.get("scopes"),
        write_scopes: table.get("write_scopes"),
        tenants: table.get("tenants"),
        classification: table.get("classification"),
        rate: table.get("rate"),
        budgets: table.field("budget").and_then(|field| budget::read(field, pattern?)).unwrap_or_default(),
        approval: table.field("approval").and_then(approval),
        approvers: table.get("approvers"),
        approval_ttl: table.get("approval_ttl"),
        approval_wait: table.field("approval_wait").and_then(duration_or_zero),
        on_drift: table.get("on_drift"),
        record_arguments: table.get("record_arguments"),
        require_key: table.get("require_key"),
        repeat_window: table.field("repeat_window").and_then(duration_or_zero),
        unknown_window: table.get("unknown_window"),
        repeats: table.get("repeats"),
        untrusted: table.get("untrusted"),
        sends_to: table.get("sends_to"),
        trusted: table.get("trusted"),
        destructive: table.get("destructive"),
        results: table.get("results").unwrap_or_default(),
    }
}

fn approval(field: Field<'_>) -> Option<Approval> {
    if !field.item.is_table_like() {
        return field.parse("\"always\", \"never\", or a JSON Schema as a table", |word| match word {
            "always" => Some(Approval::Always),
            "never" => Some(Approval::Never),
            _ => None,
        });
    }
    schema(field).map(Approval::When)
}

fn schema(field: Field<'_>) -> Option<json::Value> {
    let Some(schema) = field.item.clone().into_value().ok().as_ref().and_then(to_json) else {
        return field.bad_key("JSON has no dates, infinities or NaN", "write dates in quotes");
    };
    if let Err(error) = jsonschema::meta::validate(&schema) {
        let help = "a schema looks like { properties = { amount = { minimum = 10000 } } }";
        return field.bad_key(format!("`{}` is not a valid JSON Schema: {error}", field.name()), help);
    }
    Some(json::Value::from(schema))
}

pub(super) fn to_json(value: &Value) -> Option<serde_json::Value> {
    Some(match value {
        Value::String(text) => text.value().as_str().into(),
        Value::Integer(number) => (*number.value()).into(),
        Value::Float(number) => serde_json::Number::from_f64(*number.value())?.into(),
        Value::Boolean(flag) => (*flag.value()).into(),
        Value::Datetime(_) => return None,
        Value::Array(items) => items.iter().map(to_json).collect::<Option<_>>()?,
        Value::InlineTable(members) => {
            members.iter().map(|(key, value)| Some((key, to_json(value)?))).collect::<Option<_>>()?
        }
    })
}

fn caller<'a>(
    table: &mut Table<'a>,
    narrower: Option<Narrower>,
    upstreams: &Names<'_>,
    issuers: &Names<'_>,
    keys: &mut Defined<'a, [u8; 32]>,
) -> Caller {
    let (scopes, clearance) = (table.field("scopes"), table.get("clearance"));
    Caller {
        issuer: table.field("issuer").and_then(|field| issuer(field, issuers)),
        any_scopes: scopes.is_none(),
        bounds_clearance: clearance.is_some(),
        interactive: table.get("interactive"),
        grants: Grants {
            tenant: table.get("tenant"),
            scopes: scopes.and_then(Field::read).unwrap_or_default(),
            clearance: clearance.unwrap_or(Clearance::Internal),
            uses: uses(table, upstreams),
            discovery: table
                .field("discovery")
                .and_then(|field| field.word(Discovery::WORDS))
                .unwrap_or(Discovery::Full),
            narrowed_by: BTreeSet::from_iter(narrower),
        },
        keys: table.field("keys").and_then(|list| list.list(|field| key(field, keys))).unwrap_or_default(),
        rate: table.get("rate"),
    }
}

fn group(
    field: Field<'_>,
    table: &mut Table<'_>,
    narrower: Option<Narrower>,
    issuers: &Names<'_>,
) -> Option<Group> {
    let issuer = (table.field("issuer"))
        .or_else(|| field.lacks("`issuer`", "add `issuer = \"NAME\"`, for an [auth.jwt.NAME] table"))
        .and_then(|field| issuer(field, issuers));
    let members = (table.field("members"))
        .or_else(|| {
            field.lacks("`members`", "add `members = [\"…\"]`: what its people have in the groups claim")
        })
        .and_then(one_or_more);
    let (scopes, clearance) = (table.get("scopes").unwrap_or_default(), table.get("clearance"));
    Some(Group { issuer: issuer?, members: BTreeSet::from_iter(members?), scopes, clearance, narrower })
}

/// Adds a `narrow` table to the policies, and hands `whose` back if there is one.
fn narrow(
    table: &mut Table<'_>,
    whose: Narrower,
    upstreams: &Names<'_>,
    policies: &mut Policies,
) -> Option<Narrower> {
    let mut defined = Defined::new();
    let entries = table.entries("narrow").filter_map(|field| {
        let schema = match field.item.is_table_like() {
            true => schema(field),
            false => field.wrong_type("a JSON Schema as a table, or {} to leave the item free"),
        };
        defined.once(pattern(field, upstreams)?, field).zip(schema)
    });
    let entries = Some(BTreeMap::from_iter(entries)).filter(|entries| !entries.is_empty())?;
    policies.narrowings.insert(whose.clone(), entries);
    Some(whose)
}

fn issuer(field: Field<'_>, issuers: &Names<'_>) -> Option<String> {
    let name: String = field.read()?;
    match issuers.advice(&name, "write the NAME of an [auth.jwt.NAME] table in pinwall.toml") {
        Some(help) => field.bad_value("`issuer` names an issuer that is not defined", help),
        None => Some(name),
    }
}

fn toolset(field: Field<'_>, upstreams: &Names<'_>) -> Option<BTreeSet<ItemPattern>> {
    field.table(|table| {
        let tools =
            table.field("tools").or_else(|| field.lacks("`tools`", "add `tools = [\"UPSTREAM/TOOL\"]`"))?;
        tools.list(|entry| {
            parse_pattern(entry.text()?, upstreams)
                .map_or_else(|(why, help)| entry.bad_secret(why, help), Some)
        })
    })?
}

/// It becomes part of a URL.
fn toolset_name(field: Field<'_>) -> Option<String> {
    if is_upstream_name(field.name()) {
        return Some(field.name().to_owned());
    }
    field.bad_key("this cannot be a toolset's name", "write up to 64 letters, digits, `_` and `-`")
}

fn uses(table: &mut Table<'_>, upstreams: &Names<'_>) -> BTreeMap<ItemPattern, VersionReq> {
    let mut defined = Defined::new();
    let constraints = table.entries("uses").filter_map(|field| {
        let constraint = field.parse("a constraint such as \"^1\" or \"=1.2.0\"", |text| text.parse().ok());
        defined.once(pattern(field, upstreams)?, field).zip(constraint)
    });
    constraints.collect()
}

fn key<'a>(field: Field<'a>, keys: &mut Defined<'a, [u8; 32]>) -> Option<[u8; 32]> {
    let mut hash = [0; 32];
    let digits = field.text()?.strip_prefix("sha256:").unwrap_or_default();
    if hex::decode_to_slice(digits, &mut hash).is_err() {
        let help = "store only a key's hash here; `pinwall keys new CALLER` makes a key and does that";
        return field.bad_secret("an entry of `keys` is not `sha256:` and 64 hex digits", help);
    }
    let Some(place) = keys.earlier(&hash, field) else { return Some(hash) };
    let help = "a key belongs to one caller; remove this one and run `pinwall keys new CALLER`";
    field.bad_secret(format!("this key is already used at {place}"), help)
}
