//! `budget` in an access rule: one table, or a list of them.

use serde_json::{Value as Json, json};
use toml_edit::Value;

use super::{
    field::Field,
    keys::{Keys, keys},
    schema::{Schema, string},
    values::{List, Time, kinds, word_kinds},
};
use crate::{
    config::{Budget, Excess, Spender},
    flow::ArgumentPath,
    model::{Amount, ItemPattern},
};

keys! {
    /// Kept in the store, so that it holds across replicas and restarts
    BudgetKeys {
        /// The argument to add up, or a JSON Pointer to it; without it, calls are counted
        sum: Summed,
        /// The most that may be spent
        #[required = "add `limit = NUMBER`: the most that may be spent"]
        limit: Limit,
        /// The length of the window
        #[required = "add the length of its window, such as `per = \"1d\"`"]
        per: Time,
        /// Who shares it
        by: Spender = Spender::Person,
        /// What becomes of a call that does not fit
        over: Excess = Excess::Refuse,
    }
}

kinds! {
    Summed: ArgumentPath = summed, string();
    Limit: Amount = limit, json!({"type": "number", "minimum": 0});
}

word_kinds!(Excess, Spender);

pub enum Budgets {}

impl Schema for Budgets {
    fn schema() -> Json {
        json!({"anyOf": [BudgetKeys::schema(), List::<BudgetKeys<'_>>::schema()]})
    }
}

pub(super) fn read(field: Field<'_>, rule: &ItemPattern) -> Option<Vec<Budget>> {
    let expected = "a table such as { sum = \"amount\", limit = 2000, per = \"1d\" }, or a list of them";
    let tables = field.item.as_table_like().map(|one| vec![one]).or_else(|| field.tables());
    let tables = tables.or_else(|| field.wrong_type(expected))?;
    Some(tables.into_iter().filter_map(|table| budget(&BudgetKeys::under(field, table), rule)).collect())
}

fn budget(keys: &BudgetKeys<'_>, rule: &ItemPattern) -> Option<Budget> {
    let limit = keys.limit.checked(|field, limit| match keys.sum.field.is_some() || limit.parts().1 == 0 {
        true => Some(limit),
        false => {
            field.bad_value("calls are counted in whole numbers", "add `sum = \"ARGUMENT\"`, or round it")
        }
    });
    let (sum, per, by, over) = (keys.sum.get(), keys.per.get(), keys.by.get(), keys.over.get());
    Some(Budget::new(rule, sum, (limit?, per?), by, over))
}

fn summed(field: Field<'_>) -> Option<ArgumentPath> {
    field.parse("an argument's name, or a JSON Pointer such as \"/payment/amount\"", |text| text.parse().ok())
}

fn limit(field: Field<'_>) -> Option<Amount> {
    let written = match field.value {
        Some(Value::Integer(number)) => number.value().to_string(),
        // Its digits as they were written, since a float may not hold them all.
        Some(number @ Value::Float(_)) => {
            let digits = field.source.text.get(number.span().unwrap_or_default()).unwrap_or_default();
            digits.trim_start_matches('+').replace('_', "")
        }
        _ => return field.wrong_type("a number, without quotes"),
    };
    Amount::parse(&written)
        .or_else(|| field.bad_value("`limit` is out of range", "write a number from 0 to 1e18"))
}
