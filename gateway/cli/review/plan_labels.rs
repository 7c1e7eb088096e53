//! The `[labels]` table of a plan, which asks what the interactive review would.

use std::collections::BTreeSet;

use toml_edit::{Item, Value};

use super::{labels, plan::toml_string};
use crate::{
    config::{Config, edit::RuleChange},
    contract::Contract,
    flow::SendsTo,
    model::{ItemId, ItemPattern, text},
    review::left_out,
};

const UNANSWERED: &str = "?";
const HEADING: &str = r#"
# Replace each "?". `publish --plan` writes the answers to the access rules, and turns the data-flow rule on.
# What stays unanswered counts as the worst case. Delete the row of an item that its upstream's fits.
#
#   untrusted  true if what it returns can hold outsiders' text, such as mail, web pages or tickets
#   sends_to   [] if what it is given goes nowhere that an outsider can read, true if it can go anywhere, or
#              the arguments that name the place: ["to", "cc"]. On a "*" row, [] covers only read items
[labels]
"#;

pub struct LabelRow {
    pub pattern: ItemPattern,
    /// Without what is unanswered.
    pub change: RuleChange,
    pub leaves_sends_to_open: bool,
}

/// The table for these items, which are in the order of their ids. Empty if there is nothing to ask.
pub fn write(config: &Config, items: &[(&ItemId, Contract<'_>)]) -> String {
    let (mut rows, mut upstreams) = (String::new(), BTreeSet::new());
    for &(id, contract) in items.iter().filter(|(id, _)| labels::applies_to(id)) {
        if upstreams.insert(&id.upstream) {
            let pattern = ItemPattern::Upstream(id.upstream.clone());
            let (untrusted, sends_to) = labels::written(config, &pattern);
            let open = [untrusted.is_none().then_some("untrusted"), sends_to.is_none().then_some("sends_to")];
            let open =
                Vec::from_iter(open.into_iter().flatten().map(|key| format!("{key} = \"{UNANSWERED}\"")));
            if !open.is_empty() {
                rows += &format!("\"{pattern}\" = {{ {} }}\n", open.join(", "));
            }
        }
        if labels::differs(config, id, contract) || !left_out(config, id, contract).is_empty() {
            let found = Vec::from_iter(
                contract.destination_arguments().iter().map(|it| toml_string(&it.to_string())),
            );
            let hint = if found.is_empty() {
                String::new()
            } else {
                format!("looks like [{}] · ", found.join(", "))
            };
            let (key, remark) = (toml_string(&id.to_string()), hint + &labels::gist(contract.definition));
            rows += &format!("{key} = {{ sends_to = \"{UNANSWERED}\" }}  # {}\n", text::one_line(&remark));
        }
    }
    if rows.is_empty() { rows } else { format!("{HEADING}{rows}") }
}

pub fn read_row(key: &str, entry: &Item) -> Result<LabelRow, String> {
    let pattern = key.parse::<ItemPattern>().map_err(|error| error.to_string())?;
    let row = entry
        .as_inline_table()
        .ok_or(r#"a row looks like "UPSTREAM/*" = { untrusted = true, sends_to = [] }"#)?;
    let mut change = RuleChange::default();
    for (key, value) in row.iter().filter(|(_, value)| value.as_str() != Some(UNANSWERED)) {
        match key {
            "untrusted" => {
                change.untrusted =
                    Some(value.as_bool().ok_or("`untrusted` is true or false, without quotes")?)
            }
            "sends_to" => {
                let expected =
                    r#"`sends_to` is [], true, or a list of arguments such as ["to", "/message/cc"]"#;
                change.sends_to = Some(sends_to(value).ok_or(expected)?);
            }
            _ => {
                return Err(format!(
                    "`{key}` is not a label of a plan; those are `untrusted` and `sends_to`"
                ));
            }
        }
    }
    let leaves_sends_to_open = row.get("sends_to").and_then(Value::as_str) == Some(UNANSWERED);
    Ok(LabelRow { pattern, change, leaves_sends_to_open })
}

fn sends_to(value: &Value) -> Option<SendsTo> {
    let Some(names) = value.as_array() else { return value.as_bool()?.then_some(SendsTo::Anywhere) };
    let paths = names.iter().map(|name| name.as_str()?.parse().ok()).collect::<Option<Vec<_>>>()?;
    Some(if paths.is_empty() { SendsTo::Nowhere } else { SendsTo::Arguments(paths) })
}
