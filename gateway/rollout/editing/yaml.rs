//! Entries of one top-level YAML mapping in block style, line by line.

use std::ops::Range;

use serde_json::{Value, json};

use super::{indentation, line_break_after, lines};

pub(super) fn remove(text: &str, keys: &[String]) -> Option<String> {
    let [list, name] = keys else { return None };
    let mut below = content(text).skip_while(|(_, line)| !has_key(line, "", list)).skip(1).peekable();
    let indent = indentation(below.peek()?.1);
    let mut entry = below.skip_while(|(_, line)| !has_key(line, indent, name));
    let first = entry.next()?;
    let rest = entry.take_while(|(_, line)| indentation(line).len() > indent.len());
    let own = Vec::from_iter(std::iter::once(first).chain(rest));
    Some(lines(text).filter(|line| !own.contains(line)).map(|(_, line)| line).collect())
}

pub(super) fn insertion(text: &str, keys: &[String], value: &Value) -> Option<(Range<usize>, String)> {
    let [list, name] = keys else { return None };
    let entry = |indent: &str| -> Option<String> {
        let written = yaml_serde::to_string(&json!({name: value})).ok()?;
        Some(written.lines().map(|line| format!("{indent}{line}\n")).collect())
    };
    let mut from_list = content(text).skip_while(|(_, line)| !has_key(line, "", list));
    let Some((start, header)) = from_list.next() else {
        return Some((
            text.len()..text.len(),
            format!("{}{list}:\n{}", line_break_after(text), entry("  ")?),
        ));
    };
    let end = start + header.len();
    if header.trim_end().ends_with("{}") {
        return Some((start..end, format!("{list}:\n{}", entry("  ")?)));
    }
    let indent = from_list.next().map(|(_, line)| indentation(line)).filter(|indent| !indent.is_empty());
    Some((end..end, format!("{}{}", line_break_after(header), entry(indent.unwrap_or("  "))?)))
}

/// The lines that are neither blank nor a comment.
fn content(text: &str) -> impl Iterator<Item = (usize, &str)> {
    lines(text).filter(|(_, line)| !line.trim().is_empty() && !line.trim().starts_with('#'))
}

fn has_key(line: &str, indent: &str, key: &str) -> bool {
    let written = line.split_once(':').map(|(written, _)| written.trim().trim_matches(['"', '\'']));
    indentation(line) == indent && written == Some(key)
}
