//! What the offline commands share: their inputs, and how they print.

use std::io::{self, IsTerminal};

use anstyle::{AnsiColor, Style};
use indexmap::IndexMap;
use jiff::{Timestamp, civil::Date, tz::Offset};

use super::git;
use crate::{
    cli::outcome::{Failure, block_on, note, say},
    config::{Config, Folder},
    model::text,
    pins::{Fetched, Pins, SignOff},
    review::{Fetches, Level, Problem, Records, Registry, Selection},
    store::Store,
};

/// How many subjects of one problem are named before the rest are counted.
const NAMED: usize = 12;

pub struct Workspace<'a> {
    pub folder: &'a Folder,
    pub config: Config,
    pub fetches: Fetches,
}

impl<'a> Workspace<'a> {
    /// For commands that need only what is in git.
    pub fn without_fetches(folder: &'a Folder) -> Result<Self, Failure> {
        Ok(Self { folder, config: Config::load(folder)?, fetches: Fetches::new() })
    }

    /// Fails if there is no fetch of an upstream that `needed` names.
    pub fn with_fetches(folder: &'a Folder, needed: &Selection) -> Result<Self, Failure> {
        let mut workspace = Self::without_fetches(folder)?;
        let upstreams = &workspace.config.settings.upstreams;
        for name in upstreams.keys() {
            workspace.fetches.extend(Fetched::load(folder, name)?.map(|fetched| (name.clone(), fetched)));
        }
        match needed.named_upstreams().into_iter().find(|name| !workspace.fetches.contains_key(*name)) {
            Some(name) if upstreams.contains_key(name) => {
                Err(Failure::new(format!("`{name}` has not been fetched; run `pinwall fetch {name}`")))
            }
            Some(name) => {
                let known = upstreams.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
                Err(Failure::new(format!("pinwall.toml has no upstream `{name}`; it has: {known}")))
            }
            None => Ok(workspace),
        }
    }

    /// Fails where a report of "no differences" would mislead.
    pub fn require_comparable(&self, pins: &Pins, selection: &Selection) -> Result<(), Failure> {
        if self.fetches.is_empty() && !self.config.settings.upstreams.is_empty() {
            return Err(Failure::new("nothing has been fetched yet; run `pinwall fetch`"));
        }
        let registry = self.registry(pins);
        match selection.items.iter().find(|id| pins.get(id).is_none() && registry.fetched(id).is_none()) {
            Some(id) => Err(Failure::new(text::one_line(&format!(
                "`{id}` has no pin, and {}; `pinwall diff` lists the items",
                registry.why_not_fetched(id)
            )))),
            None => Ok(()),
        }
    }

    pub fn registry<'r>(&'r self, pins: &'r Pins) -> Registry<'r> {
        self.registry_under(&self.config, pins)
    }

    pub fn registry_under<'r>(&'r self, config: &'r Config, pins: &'r Pins) -> Registry<'r> {
        Registry::new(config, pins, &self.fetches, Box::new(|| self.records()))
    }

    pub fn sign_off(&self, reviewer: Option<String>, reference: Option<String>) -> Result<SignOff, Failure> {
        let reviewer = reviewer.or_else(|| git::user(self.folder)).filter(|name| !name.trim().is_empty());
        let reviewer = reviewer.ok_or_else(|| {
            Failure::new("a pin names its reviewer; add `--reviewer NAME`, or set git's user.name")
        })?;
        let (accepted, broken_callers) = Default::default();
        Ok(SignOff { reviewer, date: today(), reference, accepted, broken_callers })
    }

    fn records(&self) -> Records {
        let usage = match Store::existing(self.folder, &self.config.settings) {
            Ok(None) => return Records::Absent,
            Ok(Some(store)) => {
                block_on(async { Ok(tokio::try_join!(store.usage(), store.person_usage(None))) })
            }
            Err(error) => Ok(Err(error)),
        };
        match usage {
            Ok(Ok((usage, people))) => Records::new(&usage, &people),
            Ok(Err(error)) => Records::Unreadable(error.to_string()),
            Err(failure) => Records::Unreadable(format!("{failure:?}")),
        }
    }
}

pub fn today() -> Date {
    Offset::UTC.to_datetime(Timestamp::now()).date()
}

/// The terminal's width. Output to a file or a pipe is not wrapped, so that it can be searched.
pub fn columns() -> Option<usize> {
    let size = io::stdout().is_terminal().then(|| rustix::termios::tcgetwinsize(io::stdout()).ok())??;
    Some(usize::from(size.ws_col).min(140)).filter(|columns| *columns > 0)
}

/// Where problems are printed: they are the report of `check`, and an aside to other commands.
#[derive(Clone, Copy)]
pub enum Stream {
    Output,
    Error,
}

/// Prints errors last, where they are seen, and a problem that many items share once.
pub fn show(problems: &[Problem], stream: Stream) {
    let mut groups: IndexMap<_, Vec<&str>> = IndexMap::new();
    for Problem { level, rule, subject, message, help } in problems {
        groups.entry((*level, rule, message, help)).or_default().push(subject);
    }
    groups.sort_by(|a, _, b, _| a.0.cmp(&b.0));
    for ((level, rule, message, help), subjects) in groups {
        let colour = if level == Level::Error { AnsiColor::Red } else { AnsiColor::Yellow };
        let (heading, bold) = (colour.on_default().bold(), Style::new().bold());
        let mut named = subjects[..subjects.len().min(NAMED)].join(", ");
        if subjects.len() > NAMED {
            named += &format!(" and {} more", subjects.len() - NAMED);
        }
        let [named, message, help] = [&named, message, help].map(|part| text::one_line(part));
        let report = format_args!(
            "{heading}{level}[{rule}]{heading:#} {bold}{named}{bold:#}: {message}\n  help: {help}"
        );
        match stream {
            Stream::Output => say(report),
            Stream::Error => note(report),
        }
    }
}
