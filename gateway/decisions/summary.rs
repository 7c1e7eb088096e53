//! A few of each request's arguments, chosen so that the rows of one list can be told apart.

use std::cmp::Reverse;

use bytes::Bytes;
use indexmap::IndexMap;

use super::parse_arguments;
use crate::{
    json::Value,
    model::text,
    store::{Approval, Call, Origin, Store},
};

const MAX_SHOWN: usize = 4;
const SHOWN_CHARS: usize = 48;
/// Of a long value that is shown from where it differs: its beginning, and what leads up to the difference.
const CONTEXT_CHARS: usize = 12;
/// What is compared of one call. A difference beyond these shows only in the hash.
const MAX_VALUES: usize = 256;
const MAX_VALUE_BYTES: usize = 4096;
/// Rows that are compared with each other.
const MAX_COMPARED: usize = 50;

/// One call's scalars as JSON, by their paths.
struct Row<'a> {
    origin: &'a Origin,
    /// `None` if the arguments are not kept, or cannot be read.
    values: Option<IndexMap<String, String>>,
    count: usize,
}

/// The lines for each approval.
pub async fn summarize_approvals(store: &Store, approvals: &[Approval]) -> Vec<Vec<String>> {
    let mut summaries = Vec::new();
    for approvals in approvals.chunks(MAX_COMPARED) {
        let mut rows = Vec::new();
        for approval in approvals {
            let found = store.approval(approval.id).await.ok().flatten();
            rows.push(Row::new(&approval.origin, found.map(|(_, arguments)| arguments)));
        }
        summaries.extend(summarize(&rows));
    }
    summaries
}

/// The lines for each call.
pub async fn summarize_calls(store: &Store, calls: &[Call]) -> Vec<Vec<String>> {
    let mut summaries = Vec::new();
    for calls in calls.chunks(MAX_COMPARED) {
        let mut rows = Vec::new();
        for call in calls {
            let found = store.call(call.id).await.ok().flatten();
            rows.push(Row::new(&call.origin, found.and_then(|(_, arguments)| arguments)));
        }
        summaries.extend(summarize(&rows));
    }
    summaries
}

fn summarize(rows: &[Row<'_>]) -> Vec<Vec<String>> {
    let plain = Vec::from_iter(rows.iter().map(|row| row.lines(rows)));
    let finish = |(row, lines): (&Row<'_>, &Vec<String>)| {
        let is_ambiguous =
            rows.iter().zip(&plain).any(|(other, theirs)| row.differs(other) && lines == theirs);
        let hash = is_ambiguous.then(|| format!("(hash {})", row.origin.action.short()));
        lines.iter().cloned().chain(hash).collect()
    };
    rows.iter().zip(&plain).map(finish).collect()
}

impl<'a> Row<'a> {
    fn new(origin: &'a Origin, arguments: Option<Bytes>) -> Self {
        let mut row = Self { origin, values: None, count: 0 };
        if let Some(arguments) = arguments.and_then(parse_arguments) {
            row.values = Some(IndexMap::new());
            row.add("", &arguments);
        }
        row
    }

    fn add(&mut self, path: &str, value: &Value) {
        match value {
            Value::Object(members) if path.is_empty() || !members.is_empty() => {
                for (name, member) in members {
                    self.add(&member_path(path, name), member);
                }
            }
            Value::Array(elements) if !elements.is_empty() => {
                for (index, element) in elements.iter().enumerate() {
                    self.add(&format!("{path}[{index}]"), element);
                }
            }
            scalar => {
                self.count += 1;
                if let Some(values) = self.values.as_mut().filter(|values| values.len() < MAX_VALUES) {
                    let json = scalar.pretty(text::is_hidden);
                    values.insert(path.to_owned(), text::clip(json.trim_end(), MAX_VALUE_BYTES).into_owned());
                }
            }
        }
    }

    fn differs(&self, other: &Row<'_>) -> bool {
        self.origin.item == other.origin.item && self.origin.action != other.origin.action
    }

    fn value(&self, path: &str) -> Option<&String> {
        self.values.as_ref()?.get(path)
    }

    /// First the values that set it apart from the most others, then any that vary, then the first.
    fn lines(&self, rows: &[Row<'_>]) -> Vec<String> {
        let Some(values) = &self.values else { return vec!["(not available)".into()] };
        let others = Vec::from_iter(rows.iter().filter(|other| self.differs(other)));
        let (mut alike, mut chosen) = (others.clone(), Vec::new());
        for _ in 0..MAX_SHOWN {
            let unchosen =
                values.iter().enumerate().filter(|(index, _)| !chosen.iter().any(|(own, _)| own == index));
            let best = unchosen.max_by_key(|(index, (path, value))| {
                let is_other = |other: &&&Row<'_>| other.value(path) != Some(*value);
                (
                    alike.iter().filter(is_other).count(),
                    others.iter().any(|other| is_other(&other)),
                    Reverse(*index),
                )
            });
            let Some((index, (path, value))) = best else { break };
            let rivals = others.iter().filter_map(|other| other.value(path));
            chosen.push((index, format!("{}: {}", text::clip(path, SHOWN_CHARS), excerpt(value, rivals))));
            alike.retain(|other| other.value(path) == Some(value));
        }
        chosen.sort();
        let rest = match self.count - chosen.len() {
            0 if chosen.is_empty() => Some("(none)".to_owned()),
            0 => None,
            more => Some(format!("(and {more} more)")),
        };
        chosen.into_iter().map(|(_, line)| line).chain(rest).collect()
    }
}

/// A name that is no plain word is quoted, so that it cannot pass for a name and its value.
fn member_path(parent: &str, name: &str) -> String {
    let is_plain = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-');
    let name = match is_plain {
        true => text::one_line(name).into_owned(),
        false => Value::String(name.to_owned()).pretty(text::is_hidden).trim_end().to_owned(),
    };
    text::clip(&if parent.is_empty() { name } else { format!("{parent}.{name}") }, MAX_VALUE_BYTES)
        .into_owned()
}

/// The beginning of a long value, or the part where it departs from the most similar of the others.
fn excerpt<'a>(value: &str, others: impl Iterator<Item = &'a String>) -> String {
    let shared =
        |other: &String| value.chars().zip(other.chars()).take_while(|(own, theirs)| own == theirs).count();
    let part = |start: usize, length: usize| String::from_iter(value.chars().skip(start).take(length));
    let (length, departure) =
        (value.chars().count(), others.filter(|other| *other != value).map(shared).max());
    let (head, start) = match departure {
        Some(departure) if length > SHOWN_CHARS && departure > SHOWN_CHARS - CONTEXT_CHARS => {
            (part(0, CONTEXT_CHARS) + "…", departure - CONTEXT_CHARS)
        }
        _ => (String::new(), 0),
    };
    let room = SHOWN_CHARS - head.chars().count();
    format!("{head}{}{}", part(start, room), if start + room < length { "…" } else { "" })
}
