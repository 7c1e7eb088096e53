//! `[flow]`, and the labels in access rules.

use serde_json::json;
use toml_edit::Value;

use super::{
    field::Field,
    keys::keys,
    schema::{string, string_like},
    values::{List, kinds, word_kinds},
};
use crate::flow::{ArgumentPath, Confirm, Exposed, Flow, Mode, SendsTo, Trusted};

keys! {
    pub FlowKeys {
        /// `observe` lets calls run, and records which would have been held
        mode: Mode = Mode::Enforce,
        /// `everyone` is for agents that also read outside the gateway
        exposed: Exposed = Exposed::ByView,
        /// With `person`, whoever asked may agree too
        confirm: Confirm = Confirm::Approver,
        /// Addresses, URLs and plain names that data may go to
        trusted: List<TrustedEntry>,
    }
}

kinds! {
    TrustedEntry: Trusted = trusted, string_like(&["*@example.com", "https://*.example.com/"]);
    Destinations: SendsTo = sends_to, json!({"anyOf": [{"type": "array", "items": string()}, {"enum": [true]}]});
}

word_kinds!(Confirm, Exposed, Mode);

pub(super) fn read(keys: &FlowKeys<'_>) -> Flow {
    Flow {
        mode: keys.mode.get(),
        exposed: keys.exposed.get(),
        confirm: keys.confirm.get(),
        trusted: keys.trusted.get().unwrap_or_default(),
    }
}

fn trusted(field: Field<'_>) -> Option<Trusted> {
    let help = "write entries such as \"kim@example.com\", \"*@example.com\", \"https://*.example.com/\", \
        \"https://example.com/docs\" or \"#general\", with hosts in ASCII (xn--)";
    let refuse = |why| field.bad_secret(format!("an entry of `trusted` cannot be used: {why}"), help);
    field.text()?.parse().map_or_else(refuse, Some)
}

fn argument(field: Field<'_>) -> Option<ArgumentPath> {
    field.parse("names such as \"to\", or pointers such as \"/message/to\"", |text| text.parse().ok())
}

fn sends_to(field: Field<'_>) -> Option<SendsTo> {
    let expected = "a list of the arguments that name where data goes, [] for nowhere, or true for anywhere";
    match field.value {
        Some(Value::Array(paths)) if paths.is_empty() => Some(SendsTo::Nowhere),
        Some(Value::Array(_)) => field.list(argument).map(SendsTo::Arguments),
        Some(Value::Boolean(flag)) if *flag.value() => Some(SendsTo::Anywhere),
        Some(Value::Boolean(_)) => field.bad_value("`sends_to` cannot be false", format!("write {expected}")),
        _ => field.wrong_type(expected),
    }
}
