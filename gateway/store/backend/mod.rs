//! All that differs between SQLite and PostgreSQL. Statements are shared, with `?1` for parameters.

mod postgres;
mod postgres_url;
mod sqlite;
mod value;

use std::{fmt, path::PathBuf, time::Duration};

use postgres_url::Server;
pub(super) use value::{Cell, FromCell, Param, Row, params};

use super::{StoreError, error::Fault, id::Moment};
use crate::config::{Folder, StoreSettings};

/// How long a writer waits for its turn.
const LOCK_WAIT: Duration = Duration::from_secs(5);

/// Displays as the place that errors name.
pub(super) trait Connect: fmt::Display + Send {
    /// A store that this process has `seen` and that is now gone has been lost, and is not made anew.
    fn connect(&self, seen: bool) -> Result<Box<dyn Backend>, Fault>;
}

/// A blocking connection. Dropping it rolls back what was not committed.
pub(super) trait Backend {
    /// Returns the time. Writers take turns, and each sees all that those before it committed.
    fn begin(&mut self, mode: Mode) -> Result<Moment, Fault>;
    fn query(&mut self, sql: &'static str, params: &[Param<'_>]) -> Result<Vec<Row>, Fault>;
    /// May be put off until the next query or the commit, and fail there.
    fn execute(&mut self, sql: &'static str, params: &[Param<'_>]) -> Result<(), Fault>;
    /// What was written is durable when this returns. After an error it may or may not be.
    fn commit(&mut self) -> Result<(), Fault>;
    /// Runs a migration, written with SQLite's types.
    fn define(&mut self, script: &str) -> Result<(), Fault>;
    fn has_table(&mut self, name: &str) -> Result<bool, Fault>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Read,
    Write,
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
        let server = Server::parse(&url.text, ca.as_deref()).map_err(misconfigured)?;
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
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => path.display().fmt(out),
            Self::Postgres(server) => server.fmt(out),
        }
    }
}
