//! What the commands that work on the store have in common.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use super::outcome::{Failure, Format, Outcome, Verdict, block_on, note, say, say_json};
use crate::{
    config::{Config, Folder},
    model::text,
    store::{Decider, Origin, Store, StoreError},
};

#[derive(clap::Args)]
pub struct Listing {
    /// Include those that are closed
    #[arg(long)]
    pub all: bool,
    /// Show at most this many, newest first
    #[arg(long, value_name = "N", default_value_t = 1000)]
    limit: usize,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Signature {
    /// Who decides, for the audit log [default: the login name]
    #[arg(long, value_name = "NAME", value_parser = name)]
    by: Option<String>,
    /// Why, for the audit log
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

/// Puts a question to the store. `None` if no gateway has made one yet.
pub fn ask<T>(
    folder: &Folder,
    question: impl AsyncFnOnce(&Store) -> Result<T, StoreError>,
) -> Result<Option<T>, Failure> {
    let store = Store::existing(folder, &Config::load(folder)?.settings)?;
    store.map(|store| block_on(async { Ok(question(&store).await?) })).transpose()
}

pub fn done(message: impl fmt::Display) -> Outcome {
    say(text::one_line(&message.to_string()));
    Ok(Verdict::Fine)
}

pub fn refuse(reason: impl fmt::Display) -> Outcome {
    note(format_args!("refused: {}", text::one_line(&reason.to_string())));
    Ok(Verdict::Findings)
}

/// `own` is what the same person decided before.
pub fn done_already(own: &str) -> Outcome {
    done(format_args!("That is done already, and nothing more was changed. {own}"))
}

/// `decisions` are those that came first.
pub fn too_late(reason: impl fmt::Display, decisions: &[String]) -> Outcome {
    let refused = refuse(reason);
    decisions.iter().for_each(|decision| note(text::one_line(decision)));
    refused
}

pub fn name(text: &str) -> Result<String, &'static str> {
    Some(text.trim()).filter(|name| !name.is_empty()).map(str::to_owned).ok_or("a name cannot be blank")
}

pub fn login_name() -> String {
    let login = ["USER", "LOGNAME"].into_iter().find_map(|key| name(&std::env::var(key).ok()?).ok());
    login.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()))
}

pub fn time(time: Timestamp) -> String {
    format!("{time:.0}")
}

pub fn asker(origin: &Origin) -> String {
    match origin.person.as_ref().or(origin.subject.as_ref()) {
        Some(person) => format!("{} for {person}", origin.caller),
        None => origin.caller.clone(),
    }
}

impl Listing {
    /// One more than is shown, to know whether there are more.
    pub fn rows(&self) -> usize {
        self.limit.saturating_add(1)
    }

    pub fn is_text(&self) -> bool {
        self.format == Format::Text
    }

    pub fn say<T: Serialize>(&self, rows: &[T], none: &str, table: impl FnOnce(&[T])) -> Result<(), Failure> {
        let shown = &rows[..rows.len().min(self.limit)];
        match self.format {
            Format::Json => say_json(&shown)?,
            Format::Text if rows.is_empty() => say(none),
            Format::Text => table(shown),
        }
        if shown.len() < rows.len() {
            note(format_args!("Only the newest {} are shown; raise --limit for more.", shown.len()));
        }
        Ok(())
    }
}

impl Signature {
    pub fn decider(self) -> Decider {
        Decider::new(self.by.unwrap_or_else(login_name), self.reason)
    }
}
