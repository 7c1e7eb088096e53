//! `pinwall classify`: whether one tool definition breaks the callers of another.

use std::path::{Path, PathBuf};

use super::outcome::{Failure, Format, Outcome, Verdict, say, say_json};
use crate::{
    config,
    contract::{Classification, Contract, Terms, classify},
    json::Value,
    model::{ChangeClass, ItemKind, SideEffect, text},
};

/// A witness for a large limit is itself large; the JSON report has the whole of it.
const MAX_WITNESS_SHOWN: usize = 2_000;

#[derive(clap::Args)]
#[command(after_help = "Example:
  pinwall classify old.json new.json")]
pub struct Args {
    /// The definition that callers know: one entry of a `tools/list` result
    #[arg(value_name = "OLD.json")]
    old: PathBuf,
    /// The definition that would replace it
    #[arg(value_name = "NEW.json")]
    new: PathBuf,
    /// How to print the verdict
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn run(args: Args) -> Outcome {
    let (old, new, terms) = (read_tool(&args.old)?, read_tool(&args.new)?, &Terms::default());
    let contract =
        |definition| Contract { kind: ItemKind::Tool, definition, side_effect: SideEffect::Read, terms };
    let classification = classify(contract(&old), contract(&new));
    match args.format {
        Format::Json => say_json(&classification)?,
        Format::Text => print(&classification),
    }
    Ok(Verdict::Fine)
}

fn read_tool(path: &Path) -> Result<Value, Failure> {
    let definition = config::read_json(path)?;
    if definition.get("inputSchema").is_some() {
        return Ok(definition);
    }
    let fix = if definition.get("tools").is_some() || definition.as_array().is_some() {
        "it looks like a whole list, so save one tool of it"
    } else {
        r#"write it as {"name": …, "inputSchema": {…}}"#
    };
    Err(Failure::new(format!(
        "{} is not a tool definition, as it has no `inputSchema`; {fix}",
        path.display()
    )))
}

fn print(classification: &Classification) {
    say(match classification.class {
        ChangeClass::None => "none: the definitions are the same",
        ChangeClass::Patch => "patch: the same calls and results, described differently",
        ChangeClass::Minor => "minor: every old call is accepted, and results keep their promises",
        ChangeClass::Major => "major: callers of the old definition may break",
    });
    for change in &classification.changes {
        say(format_args!("  {:5}  {} ({})", change.class, text::one_line(&change.message), change.rule));
    }
    if let Some(witness) = &classification.witness {
        say("\nThese arguments were valid and no longer are:");
        say(format_args!("  {}", text::one_line(&text::clip(&witness.to_string(), MAX_WITNESS_SHOWN))));
    }
}
