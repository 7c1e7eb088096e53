//! TOML tables, line by line. Printing a parsed document would change line endings and drop comments.

use std::ops::Range;

use serde_json::Value;
use toml_edit::{Document, Item, Key};

use super::{line_break_after, lines};

pub(super) fn remove(text: &str, keys: &[String]) -> Option<String> {
    let document = Document::parse(text).ok()?;
    let mut spans = Vec::new();
    collect_spans(keys.iter().try_fold(document.as_item(), |item, key| item.get(key))?, &mut spans);
    let mut kept = Vec::<&str>::new();
    for (start, line) in lines(text) {
        if !spans.iter().any(|span| span.start < start + line.len() && start < span.end) {
            kept.push(line);
        } else if line.starts_with('[') {
            kept.pop_if(|before| before.trim().is_empty());
        }
    }
    Some(kept.concat())
}

pub(super) fn insertion(text: &str, keys: &[String], value: &Value) -> Option<(Range<usize>, String)> {
    let header = Vec::from_iter(keys.iter().map(|key| Key::new(key).to_string())).join(".");
    let gap = if text.is_empty() { "" } else { "\n" };
    let table =
        format!("{}{gap}[{header}]\n{}", line_break_after(text), toml_edit::ser::to_string(value).ok()?);
    Some((text.len()..text.len(), table))
}

/// Of its headers and values.
fn collect_spans(item: &Item, spans: &mut Vec<Range<usize>>) {
    let Some(table) = item.as_table() else { return spans.extend(item.span()) };
    let header = table.span().filter(|_| !table.is_implicit() && !table.is_dotted());
    spans.extend(header.map(|span| span.start..span.start + 1));
    table.iter().for_each(|(_, inner)| collect_spans(inner, spans));
}
