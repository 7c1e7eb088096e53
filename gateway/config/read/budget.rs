//! `budget` in an access rule: one table, or a list of them.

use toml_edit::{Item, TableLike, Value};

use super::{field::Field, table::Table};
use crate::{
    config::{Budget, Excess, Spender},
    model::{Amount, ItemPattern},
};

pub(super) fn read(field: Field<'_>, rule: &ItemPattern) -> Option<Vec<Budget>> {
    let tables: Option<Vec<&dyn TableLike>> = match field.item {
        Item::ArrayOfTables(list) => Some(list.iter().map(|table| table as _).collect()),
        Item::Value(Value::Array(list)) => list.iter().map(|one| Some(one.as_inline_table()? as _)).collect(),
        one => one.as_table_like().map(|table| vec![table]),
    };
    let expected = "a table such as { sum = \"amount\", limit = 2000, per = \"1d\" }, or a list of them";
    let read = |table| Table::read(field.source, table, |table| budget(field, table, rule));
    Some(tables.or_else(|| field.wrong_type(expected))?.into_iter().filter_map(read).collect())
}

fn budget(field: Field<'_>, table: &mut Table<'_>, rule: &ItemPattern) -> Option<Budget> {
    let sum = table.field("sum").map(|field| {
        field.parse("an argument's name, or a JSON Pointer such as \"/payment/amount\"", |text| {
            text.parse().ok()
        })
    });
    let limit = (table.field("limit"))
        .or_else(|| field.lacks("`limit`", "add `limit = NUMBER`: the most that may be spent"))
        .and_then(|field| limit(field, sum.is_some()));
    let per = (table.field("per"))
        .or_else(|| field.lacks("`per`", "add the length of its window, such as `per = \"1d\"`"))
        .and_then(Field::read);
    let by = table.field("by").map_or(Some(Spender::Person), |field| field.word(Spender::WORDS));
    let over = table.field("over").map_or(Some(Excess::Refuse), |field| field.word(Excess::WORDS));
    let sum = sum.map_or(Some(None), |path| path.map(Some))?;
    Some(Budget::new(rule, sum, (limit?, per?), by?, over?))
}

fn limit(field: Field<'_>, is_sum: bool) -> Option<Amount> {
    let written = match field.value {
        Some(Value::Integer(number)) => number.value().to_string(),
        // Its digits as they were written, since a float may not hold them all.
        Some(number @ Value::Float(_)) => {
            let digits = field.source.text.get(number.span().unwrap_or_default()).unwrap_or_default();
            digits.trim_start_matches('+').replace('_', "")
        }
        _ => return field.wrong_type("a number, without quotes"),
    };
    match Amount::parse(&written) {
        Some(limit) if is_sum || limit.parts().1 == 0 => Some(limit),
        Some(_) => {
            field.bad_value("calls are counted in whole numbers", "add `sum = \"ARGUMENT\"`, or round it")
        }
        None => field.bad_value("`limit` is out of range", "write a number from 0 to 1e18"),
    }
}
