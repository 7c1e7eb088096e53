//! The tables, and the steps from each format to the next.

use super::{
    backend::{Backend, Mode, params},
    error::Fault,
};

/// The first makes the oldest format that was released. Released steps never change; a new format is one more.
pub(super) const MIGRATIONS: &[(i64, &str)] =
    &[(3, include_str!("migrations/3.sql")), (4, include_str!("migrations/4.sql"))];

const OLDEST_FORMAT: i64 = MIGRATIONS[0].0;
pub(super) const FORMAT: i64 = MIGRATIONS[MIGRATIONS.len() - 1].0;

/// Brings the store up to [`FORMAT`] in one transaction. Of replicas that start together, one does it.
pub(super) fn migrate(backend: &mut dyn Backend, may_create: bool) -> Result<(), Fault> {
    if format_or_blank(backend, may_create)? == FORMAT {
        return Ok(());
    }
    backend.begin(Mode::Migrate)?;
    let found = format_or_blank(backend, may_create)?;
    for (_, script) in MIGRATIONS.iter().filter(|(format, _)| *format > found) {
        backend.define(script)?;
    }
    backend.execute("UPDATE pinwall_format SET version = ?1", params![FORMAT])?;
    backend.commit().map(drop)
}

/// Fails if a newer pinwall has migrated the store.
pub(super) fn format(backend: &mut dyn Backend) -> Result<i64, Fault> {
    check(backend.query("SELECT version FROM pinwall_format", &[])?.pop().ok_or_else(unstated)?.take()?)
}

pub(super) fn check(format: i64) -> Result<i64, Fault> {
    match format {
        OLDEST_FORMAT..=FORMAT => Ok(format),
        ..OLDEST_FORMAT => Err(Fault::Corrupt(format!("it has format {format}, which no release wrote"))),
        _ => Err(Fault::Newer(format)),
    }
}

pub(super) fn unstated() -> Fault {
    Fault::Corrupt("it does not state its format".into())
}

fn format_or_blank(backend: &mut dyn Backend, may_create: bool) -> Result<i64, Fault> {
    match backend.has_table("pinwall_format")? {
        true => format(backend),
        false if may_create => Ok(0),
        false => Err(Fault::Corrupt("pinwall's tables are not in it".into())),
    }
}
