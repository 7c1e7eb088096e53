//! `[flow]`, and the labels in access rules.

use toml_edit::Value;

use super::{
    field::{Field, FromField},
    table::Table,
};
use crate::flow::{ArgumentPath, Confirm, Exposed, Flow, Mode, SendsTo, Trusted};

pub(super) fn read(table: &mut Table<'_>) -> Flow {
    Flow {
        mode: table.field("mode").and_then(|it| it.word(Mode::WORDS)).unwrap_or(Mode::Enforce),
        exposed: table.field("exposed").and_then(|it| it.word(Exposed::WORDS)).unwrap_or(Exposed::ByView),
        confirm: table.field("confirm").and_then(|it| it.word(Confirm::WORDS)).unwrap_or(Confirm::Approver),
        trusted: table.get("trusted").unwrap_or_default(),
    }
}

impl FromField for Trusted {
    fn from_field(field: Field<'_>) -> Option<Self> {
        let help = "write entries such as \"kim@example.com\", \"*@example.com\", \"https://*.example.com/\", \
            \"https://example.com/docs\" or \"#general\", with hosts in ASCII (xn--)";
        let refuse = |why| field.bad_secret(format!("an entry of `trusted` cannot be used: {why}"), help);
        field.text()?.parse().map_or_else(refuse, Some)
    }
}

impl FromField for ArgumentPath {
    fn from_field(field: Field<'_>) -> Option<Self> {
        field.parse("names such as \"to\", or pointers such as \"/message/to\"", |text| text.parse().ok())
    }
}

impl FromField for SendsTo {
    fn from_field(field: Field<'_>) -> Option<Self> {
        let expected =
            "a list of the arguments that name where data goes, [] for nowhere, or true for anywhere";
        match field.value {
            Some(Value::Array(paths)) if paths.is_empty() => Some(Self::Nowhere),
            Some(Value::Array(_)) => field.read().map(Self::Arguments),
            Some(Value::Boolean(flag)) if *flag.value() => Some(Self::Anywhere),
            Some(Value::Boolean(_)) => {
                field.bad_value("`sends_to` cannot be false", format!("write {expected}"))
            }
            _ => field.wrong_type(expected),
        }
    }
}
