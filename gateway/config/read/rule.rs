//! `[access."ITEM"]`

use serde_json::json;
use toml_edit::Value;

use super::{
    budget::{self, Budgets},
    field::Field,
    flow::{Destinations, TrustedEntry},
    keys::keys,
    values::{CallRate, Flag, List, Name, Set, Size, Time, TimeOrZero, kinds, word_kinds},
};
use crate::{
    config::{Approval, OnDrift, Repeats, ResultPolicy, Rule},
    json,
    model::{Clearance, ItemPattern},
};

// What a key means when it is absent depends on the wider rule and on the item's class, so none has a default.
keys! {
    /// An item's rule overrides its upstream's, key by key
    pub RuleKeys {
        /// A team
        owner: Name,
        /// The caller needs all of them; in a `*` rule they open only `read` items
        scopes: Set<Name>,
        /// Needed for the other classes
        write_scopes: Set<Name>,
        /// The only tenants that see it
        tenants: Set<Name>,
        /// The least clearance that sees it
        classification: Clearance,
        /// For each principal and tool; from an hour up, for each person
        rate: CallRate,
        /// A limit on calls, or on the sum of an argument, over a rolling window
        budget: Budgets,
        /// Or a JSON Schema that picks the calls that need one
        approval: WhenApproved,
        /// The scopes of those who may decide in the console
        approvers: Set<Name>,
        /// When an approval expires
        approval_ttl: Time,
        /// How long a call waits for the decision
        approval_wait: TimeOrZero,
        /// Whether audit records hold the arguments of its calls
        record_arguments: Flag,
        /// Refuse calls that have no idempotency key
        require_key: Flag,
        /// Whether a call without a key can be a repeat
        repeats: Repeats,
        /// How long after its answer an identical keyless call gets possible_repeat
        repeat_window: TimeOrZero,
        /// How long a keyless call that is unknown or uncollected waits before its repeats get possible_repeat
        unknown_window: Time,
        /// Whether calls go on through a compatible change that nobody has reviewed
        on_drift: OnDrift,
        /// Its results may carry outsiders' text
        untrusted: Flag,
        /// The arguments that name where data goes, [] for nowhere, or true for anywhere
        sends_to: Destinations,
        /// Destinations that are trusted for it, beside those of [flow]
        trusted: List<TrustedEntry>,
        /// An exposed principal's call to it needs a person's agreement
        destructive: Flag,
        results: ResultKeys<'a>,
    }
}

keys! {
    /// What is done to results before a caller sees them
    pub ResultKeys {
        /// Remove invisible and control characters
        strip_invisible: Flag,
        /// Redact text that looks like a credential
        redact_secrets: Flag,
        /// Cut a result's text at this size
        max_text: Size,
    }
}

kinds! {
    WhenApproved: Approval = approval, json!({"anyOf": [{"enum": ["always", "never"]}, {"type": "object"}]});
    /// A JSON Schema that arguments must satisfy.
    Narrowing: json::Value = narrowing, json!({"type": "object"});
    JsonObject: serde_json::Map<String, serde_json::Value> = json_object, json!({"type": "object"});
}

word_kinds!(Clearance, OnDrift, Repeats);

pub(super) fn read(keys: &RuleKeys<'_>, pattern: Option<&ItemPattern>) -> Rule {
    Rule {
        owner: keys.owner.get(),
        scopes: keys.scopes.get(),
        write_scopes: keys.write_scopes.get(),
        tenants: keys.tenants.get(),
        classification: keys.classification.get(),
        rate: keys.rate.get(),
        approval: keys.approval.get(),
        approvers: keys.approvers.get(),
        approval_ttl: keys.approval_ttl.get(),
        approval_wait: keys.approval_wait.get(),
        on_drift: keys.on_drift.get(),
        record_arguments: keys.record_arguments.get(),
        require_key: keys.require_key.get(),
        repeat_window: keys.repeat_window.get(),
        unknown_window: keys.unknown_window.get(),
        repeats: keys.repeats.get(),
        untrusted: keys.untrusted.get(),
        sends_to: keys.sends_to.get(),
        trusted: keys.trusted.get(),
        destructive: keys.destructive.get(),
        budgets: keys.budget.field.and_then(|field| budget::read(field, pattern?)).unwrap_or_default(),
        results: results(&keys.results.section()),
    }
}

pub(super) fn results(keys: &ResultKeys<'_>) -> ResultPolicy {
    ResultPolicy {
        strip_invisible: keys.strip_invisible.get(),
        redact_secrets: keys.redact_secrets.get(),
        max_text_bytes: keys.max_text.get(),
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

fn narrowing(field: Field<'_>) -> Option<json::Value> {
    match field.item.is_table_like() {
        true => schema(field),
        false => field.wrong_type("a JSON Schema as a table, or {} to leave the item free"),
    }
}

fn schema(field: Field<'_>) -> Option<json::Value> {
    let schema = serde_json::Value::Object(json_object(field)?);
    if let Err(error) = jsonschema::meta::validate(&schema) {
        let help = "a schema looks like { properties = { amount = { minimum = 10000 } } }";
        return field.bad_key(format!("`{}` is not a valid JSON Schema: {error}", field.name()), help);
    }
    Some(json::Value::from(schema))
}

fn json_object(field: Field<'_>) -> Option<serde_json::Map<String, serde_json::Value>> {
    field.table_like()?;
    match field.item.clone().into_value().ok().as_ref().and_then(to_json) {
        Some(serde_json::Value::Object(members)) => Some(members),
        _ => field.bad_key("JSON has no dates, infinities or NaN", "write dates in quotes"),
    }
}

fn to_json(value: &Value) -> Option<serde_json::Value> {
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
