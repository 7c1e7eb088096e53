//! The file of questions.

use std::path::Path;

use crate::{
    catalog::Offer,
    config,
    json::Value,
    model::{Failure, text},
};

const SHAPE: &str = r#"{"question": "Where is my order?", "tool": "pay/lookup"}"#;

pub struct Question {
    pub text: String,
    /// The right ones, as places among the offers. With none, it is right to choose no tool.
    pub tools: Vec<usize>,
}

/// Reports every faulty question at once.
pub fn read(path: &Path, offers: &[Offer]) -> Result<Vec<Question>, Failure> {
    let (file, place) = (config::read_json(path)?, path.display());
    let entries = file.as_array().filter(|entries| !entries.is_empty());
    let entries = entries
        .ok_or_else(|| Failure::new(format_args!("{place} has no list of questions; write [{SHAPE}]")))?;
    let (mut questions, mut faults) = (Vec::new(), Vec::new());
    for (number, entry) in (1..).zip(entries) {
        match question(entry, offers) {
            Ok(question) => questions.push(question),
            Err(fault) => faults.push(format!("{place}: question {number}: {fault}")),
        }
    }
    if faults.is_empty() { Ok(questions) } else { Err(Failure::new(faults.join("\n"))) }
}

/// Finds a tool by its served name or its item.
pub fn position(offers: &[Offer], tool: &str) -> Result<usize, String> {
    let (tool, names) = (tool.trim(), offers.iter().map(|offer| &**offer.name()));
    let is_named = |offer: &Offer| **offer.name() == *tool || tool.parse().ok().as_ref() == Some(offer.id());
    offers.iter().position(is_named).ok_or_else(|| {
        let guess =
            text::nearest(tool, names).map(|name| format!("did you mean `{name}`? ")).unwrap_or_default();
        format!(
            "the view has no tool `{}`; {guess}`pinwall tools` lists those that it has",
            text::one_line(&text::clip(tool, 200))
        )
    })
}

fn question(entry: &Value, offers: &[Offer]) -> Result<Question, String> {
    let text = entry.get("question").and_then(Value::as_str).filter(|text| !text.trim().is_empty());
    let text = text.ok_or_else(|| format!("it has no text under `question`; write {SHAPE}"))?;
    let names = match entry.get("tool").ok_or("it has no `tool`; write null if no tool is right")? {
        Value::Null => &[][..],
        Value::Array(names) => names,
        name => std::slice::from_ref(name),
    };
    let find =
        |name: &Value| position(offers, name.as_str().ok_or("`tool` takes a name, a list of names or null")?);
    Ok(Question { text: text.to_owned(), tools: names.iter().map(find).collect::<Result<_, _>>()? })
}
