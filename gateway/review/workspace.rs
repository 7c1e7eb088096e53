//! The inputs of the offline commands: the config, the last fetches and the record of calls.

use jiff::{Timestamp, civil::Date, tz::Offset};

use super::{Error, Fetches, Records, Registry, Selection, git};
use crate::{
    config::{Config, Folder},
    model::text,
    pins::{Fetched, Pins, SignOff},
    store::Store,
};

pub struct Workspace<'a> {
    pub folder: &'a Folder,
    pub config: Config,
    pub fetches: Fetches,
}

impl<'a> Workspace<'a> {
    /// For commands that need only what is in git.
    pub fn without_fetches(folder: &'a Folder) -> Result<Self, Error> {
        Ok(Self { folder, config: Config::load(folder)?, fetches: Fetches::new() })
    }

    /// Fails if there is no fetch of an upstream that `needed` names.
    pub fn with_fetches(folder: &'a Folder, needed: &Selection) -> Result<Self, Error> {
        let mut workspace = Self::without_fetches(folder)?;
        let upstreams = &workspace.config.settings.upstreams;
        for name in upstreams.keys() {
            workspace.fetches.extend(Fetched::load(folder, name)?.map(|fetched| (name.clone(), fetched)));
        }
        match needed.named_upstreams().into_iter().find(|name| !workspace.fetches.contains_key(*name)) {
            Some(name) if upstreams.contains_key(name) => {
                Err(Error::input(format!("`{name}` has not been fetched; run `pinwall fetch {name}`")))
            }
            Some(name) => {
                let known = upstreams.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
                Err(Error::input(format!("pinwall.toml has no upstream `{name}`; it has: {known}")))
            }
            None => Ok(workspace),
        }
    }

    /// Fails where a report of "no differences" would mislead.
    pub fn require_comparable(&self, pins: &Pins, selection: &Selection) -> Result<(), Error> {
        if self.fetches.is_empty() && !self.config.settings.upstreams.is_empty() {
            return Err(Error::input("nothing has been fetched yet; run `pinwall fetch`"));
        }
        let registry = self.registry(pins);
        match selection.items.iter().find(|id| pins.get(id).is_none() && registry.fetched(id).is_none()) {
            Some(id) => Err(Error::input(text::one_line(&format!(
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

    pub fn sign_off(&self, reviewer: Option<String>, reference: Option<String>) -> Result<SignOff, Error> {
        let reviewer = reviewer.or_else(|| git::user(self.folder)).filter(|name| !name.trim().is_empty());
        let reviewer = reviewer.ok_or_else(|| {
            Error::input("a pin names its reviewer; add `--reviewer NAME`, or set git's user.name")
        })?;
        let (accepted, broken_callers) = Default::default();
        Ok(SignOff { reviewer, date: today(), reference, accepted, broken_callers })
    }

    fn records(&self) -> Records {
        let read = || -> Result<_, Box<dyn std::error::Error>> {
            let Some(store) = Store::existing(self.folder, &self.config.settings)? else {
                return Ok(Records::Absent);
            };
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let (usage, people) =
                runtime.block_on(async { tokio::try_join!(store.usage(), store.person_usage(None)) })?;
            Ok(Records::new(&usage, &people))
        };
        read().unwrap_or_else(|error| Records::Unreadable(error.to_string()))
    }
}

pub fn today() -> Date {
    Offset::UTC.to_datetime(Timestamp::now()).date()
}
