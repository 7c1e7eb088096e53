//! All that differs between SQLite and PostgreSQL. Statements are shared, with `?1` for parameters.

mod postgres;
mod sqlite;
mod value;

use std::{fmt, path::PathBuf, time::Duration};

use postgres::Server;
pub(super) use value::{Cell, FromCell, Kind, Param, Row, Typed, params};

use super::{StoreError, change::Step, error::Fault, id::Clock};
use crate::config::{Folder, StoreSettings};

/// How long a transaction waits for another's lock.
const LOCK_WAIT: Duration = Duration::from_secs(5);

/// Displays as the place that errors name.
pub(super) trait Connect: fmt::Display + Send + Sync {
    /// A store that this process has `seen` and that is now gone has been lost, and is not made anew.
    fn connect(&self, seen: bool) -> Result<Box<dyn Backend>, Fault>;
    /// Whether writers take turns, so that a second connection would only wait.
    fn has_one_writer(&self) -> bool;
}

/// A blocking connection. Dropping it rolls back what was not committed.
pub(super) trait Backend {
    /// Unless it is to migrate, nothing is written to a store of another format.
    fn begin(&mut self, mode: Mode) -> Result<Clock, Fault>;
    fn query(&mut self, sql: &'static str, params: &[Param<'_>]) -> Result<Vec<Row>, Fault>;
    /// May be put off until the next query or the commit, and fail there.
    fn execute(&mut self, sql: &'static str, params: &[Param<'_>]) -> Result<(), Fault>;
    /// Ends the change that was open, if any, and opens the next.
    fn open_change(&mut self) -> Result<(), Fault>;
    fn step(&mut self, step: &Step, params: &[Param<'_>]) -> Result<(), Fault>;
    /// Held until the commit. A transaction waits for it, and a change stops.
    fn lock(&mut self, key: i64) -> Result<(), Fault>;
    /// Says of each change whether it ran to its end. What was written is durable when this returns. After an
    /// error it may or may not be.
    fn commit(&mut self) -> Result<Vec<bool>, Fault>;
    /// Runs a migration, written with SQLite's types.
    fn define(&mut self, script: &str) -> Result<(), Fault>;
    fn has_table(&mut self, name: &str) -> Result<bool, Fault>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    /// Each query may see newer commits than the one before.
    Read,
    /// A transaction. It reads as [`Self::Read`] does, so a write must state what it relies on.
    Write,
    /// A batch of [changes](super::change).
    Change,
    /// A transaction that other migrations wait for.
    Migrate,
}

pub(super) enum Location {
    Sqlite(PathBuf),
    Postgres(Box<Server>),
}

impl Location {
    pub fn of(folder: &Folder, settings: &StoreSettings) -> Result<Self, StoreError> {
        let Some(url) = &settings.url else {
            return Ok(Self::Sqlite(folder.state.join("store.sqlite")));
        };
        let misconfigured = |cause| StoreError::Misconfigured(format!("`[store]` in pinwall.toml: {cause}"));
        let url = url.resolve(&folder.root).map_err(|error| misconfigured(error.to_string()))?;
        let ca = settings.ca.as_ref().map(|ca| folder.root.join(ca));
        let server = Server::parse(&url.text, ca.as_deref(), &folder.root).map_err(misconfigured)?;
        Ok(Self::Postgres(Box::new(server)))
    }

    pub fn may_exist(&self) -> bool {
        match self {
            Self::Sqlite(path) => path.try_exists().unwrap_or(true),
            Self::Postgres(_) => true,
        }
    }
}

impl Connect for Location {
    fn connect(&self, seen: bool) -> Result<Box<dyn Backend>, Fault> {
        Ok(match self {
            Self::Sqlite(path) => Box::new(sqlite::Sqlite::connect(path, seen)?),
            Self::Postgres(server) => Box::new(postgres::Postgres::connect(server, seen)?),
        })
    }

    fn has_one_writer(&self) -> bool {
        matches!(self, Self::Sqlite(_))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => path.display().fmt(out),
            Self::Postgres(server) => server.fmt(out),
        }
    }
}
