//! Members of JSON objects, among comments and trailing commas.

use std::ops::Range;

use jsonc_parser::{CollectOptions, ParseOptions, Scanner, ScannerOptions, ast, parse_to_ast, tokens::Token};
use serde::Serialize;
use serde_json::{Serializer, Value, json, ser::PrettyFormatter};

use super::indentation;

pub(super) fn remove(text: &str, keys: &[String]) -> Option<String> {
    let (root, (name, above)) = (parse(text)?, keys.split_last()?);
    let members = &above.iter().try_fold(root.as_object()?, |object, key| object.get_object(key))?.properties;
    let at = members.iter().position(|member| member.name.as_str() == name)?;
    let (own, mut out) = (members[at].range, text.to_owned());
    if let Some(comma) = comma_after(text, own.end) {
        out.remove(comma);
        cut(&mut out, own.start..own.end);
    } else {
        cut(&mut out, own.start..own.end);
        if let Some(before) = members[..at].last() {
            out.remove(comma_after(text, before.range.end)?);
        }
    }
    Some(out)
}

/// It becomes the first member, which leaves the others' commas as they are.
pub(super) fn insertion(text: &str, keys: &[String], value: &Value) -> Option<(Range<usize>, String)> {
    let root = parse(text)?;
    let (mut object, mut missing) = (root.as_object()?, keys);
    let first_of = |object: &ast::Object<'_>| object.properties.first().map(|first| first.range.start);
    let step = first_of(object).map(|first| indentation_at(text, first)).filter(|step| !step.is_empty());
    while let Some(inner) = object.get_object(missing.first()?) {
        (object, missing) = (inner, &missing[1..]);
    }
    let name = json!(missing.first()?);
    let value = missing[1..].iter().rev().fold(value.clone(), |inner, key| json!({key: inner}));
    let (inside, first) = (object.range.start + 1, first_of(object));
    if let Some(first) = first.filter(|first| !text[inside..*first].contains('\n')) {
        return Some((first..first, format!("{name}: {value}, ")));
    }

    let (step, outer) = (step.unwrap_or("  "), indentation_at(text, object.range.start));
    let inner =
        first.map_or_else(|| format!("{outer}{step}"), |first| indentation_at(text, first).to_owned());
    let mut pretty = Vec::new();
    value
        .serialize(&mut Serializer::with_formatter(
            &mut pretty,
            PrettyFormatter::with_indent(step.as_bytes()),
        ))
        .ok()?;
    let member =
        format!("\n{name}: {}", String::from_utf8(pretty).ok()?).replace('\n', &format!("\n{inner}"));
    let end = match first {
        Some(_) => ",".to_owned(),
        None if text[inside..object.range.end].contains('\n') => String::new(),
        None => format!("\n{outer}"),
    };
    // A comment beside the brace stays there.
    let beside =
        text[inside..].lines().next().filter(|rest| rest.trim().is_empty() || rest.trim().starts_with("//"));
    let at = inside + beside.map_or(0, str::len);
    Some((at..at, member + &end))
}

fn parse(text: &str) -> Option<ast::Value<'_>> {
    parse_to_ast(text, &CollectOptions::default(), &ParseOptions::default()).ok()?.value
}

fn comma_after(text: &str, start: usize) -> Option<usize> {
    let mut scanner = Scanner::new(&text[start..], &ScannerOptions::default());
    loop {
        match scanner.scan().ok()?? {
            Token::CommentLine(_) | Token::CommentBlock(_) => {}
            Token::Comma => return Some(start + scanner.token_start()),
            _ => return None,
        }
    }
}

/// With its lines, if nothing else is on them.
fn cut(text: &mut String, span: Range<usize>) {
    let start = line_start(text, span.start);
    let end = text[span.end..].find('\n').map_or(text.len(), |at| span.end + at + 1);
    let span = match (text[start..span.start].trim(), text[span.end..end].trim()) {
        ("", "") => start..end,
        _ => span.start..span.end + indentation(&text[span.end..]).len(),
    };
    text.replace_range(span, "");
}

fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |newline| newline + 1)
}

fn indentation_at(text: &str, at: usize) -> &str {
    indentation(&text[line_start(text, at)..])
}
