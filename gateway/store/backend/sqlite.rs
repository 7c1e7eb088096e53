//! One file in the state folder, which any number of processes on one machine may share.

use std::{
    fs::File,
    io::ErrorKind,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use foldhash::HashMap;
use jiff::Timestamp;
use rusqlite::{
    Connection, ErrorCode, OpenFlags, ToSql,
    config::DbConfig,
    params_from_iter,
    types::{Assign, ValueRef},
};

use super::{Backend, Cell, LOCK_WAIT, Mode, Param, Row};
use crate::store::{
    change::Step,
    error::Fault,
    id::{Clock, Moment, TAG_BITS},
    schema,
};

/// A larger file would take too long to read through at every start. Damage there shows when it is met.
const CHECKED_BYTES: u64 = 32 << 20;

pub struct Sqlite {
    connection: Connection,
    path: PathBuf,
    inode: u64,
    /// Writers take turns, and a row takes over a microsecond to write, so any tag will do.
    tag: i64,
    /// The statement of each step, by its name.
    steps: HashMap<&'static str, String>,
    /// Whether each change of this transaction has come so far without being stopped.
    applied: Vec<bool>,
}

impl Sqlite {
    pub fn connect(path: &Path, seen: bool) -> Result<Self, Fault> {
        let left_a_log = path.with_extension("sqlite-wal").try_exists()?;
        if !path.try_exists()? {
            if seen || left_a_log {
                return Err(Fault::Corrupt("the file has been removed".into()));
            }
            create(path)?;
        }
        let bytes = path.metadata()?.len();
        // SQLite would take it for a new database, and delete its log.
        if bytes == 0 {
            return Err(Fault::Corrupt("the file is empty".into()));
        }
        let mut store = Self::open(path)?;
        if !seen && bytes <= CHECKED_BYTES {
            let finding: String =
                store.connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
            if finding != "ok" {
                return Err(Fault::Corrupt(finding.replace('\n', " ")));
            }
        }
        schema::migrate(&mut store, false)?;
        store.use_log()?;
        Ok(store)
    }

    fn open(path: &Path) -> Result<Self, Fault> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(path, flags)?;
        // Closing must not write to a file that turns out to be damaged or newer.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        connection.busy_timeout(LOCK_WAIT)?;
        connection.set_prepared_statement_cache_capacity(128);
        connection.execute_batch(
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY;
             PRAGMA secure_delete = ON;
             PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = 33554432",
        )?;
        let statement =
            |step: &Step| step.render(|number, _| format!("?{number}")).replace("FOR UPDATE SKIP LOCKED", "");
        Ok(Self {
            connection,
            path: path.to_owned(),
            inode: path.metadata()?.ino(),
            tag: fastrand::i64(0..1 << TAG_BITS),
            steps: Step::all().map(|step| (step.name, statement(step))).collect(),
            applied: Vec::new(),
        })
    }

    /// Write-ahead logging lets readers run beside a writer, and makes a commit one flush.
    fn use_log(&self) -> Result<(), Fault> {
        self.connection.pragma_update(None, "journal_mode", "WAL")?;
        self.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
        Ok(())
    }
}

/// Builds the store under another name, so that a file under this one is never half made.
fn create(path: &Path) -> Result<(), Fault> {
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder)?;
    let draft = tempfile::Builder::new().prefix(".store").tempfile_in(folder)?.into_temp_path();
    let mut store = Sqlite::open(&draft)?;
    schema::migrate(&mut store, true)?;
    store.use_log()?;
    drop(store);
    match draft.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => Err(failure.error.into()),
        _ => Ok(File::open(folder)?.sync_all()?),
    }
}

impl Backend for Sqlite {
    fn begin(&mut self, mode: Mode) -> Result<Clock, Fault> {
        // SQLite would go on writing to a file that nobody can open again.
        if mode != Mode::Read && self.path.metadata()?.ino() != self.inode {
            return Err(Fault::Corrupt("the file has been replaced".into()));
        }
        self.execute(if mode == Mode::Read { "BEGIN" } else { "BEGIN IMMEDIATE" }, &[])?;
        if mode != Mode::Migrate {
            schema::format(self)?;
        }
        Ok(Clock { now: Moment(Timestamp::now().as_microsecond()), tag: self.tag })
    }

    fn query(&mut self, sql: &'static str, params: &[Param<'_>]) -> Result<Vec<Row>, Fault> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let columns = statement.column_count();
        let rows = statement.query(params_from_iter(params))?;
        rows.and_then(|row| {
            (0..columns).map(|column| cell(row.get_ref(column)?)).collect::<Result<_, _>>().map(Row::new)
        })
        .collect()
    }

    fn execute(&mut self, sql: &'static str, params: &[Param<'_>]) -> Result<(), Fault> {
        self.connection.prepare_cached(sql)?.execute(params_from_iter(params))?;
        Ok(())
    }

    fn open_change(&mut self) -> Result<(), Fault> {
        self.applied.push(true);
        Ok(())
    }

    fn step(&mut self, step: &Step, params: &[Param<'_>]) -> Result<(), Fault> {
        let Some(goes_on @ true) = self.applied.last_mut() else { return Ok(()) };
        let sql = self.steps.get(step.name).ok_or_else(|| step.unlisted())?;
        let mut statement = self.connection.prepare_cached(sql)?;
        let has_row = match statement.column_count() {
            0 => statement.execute(params_from_iter(params))? > 0,
            _ => statement.exists(params_from_iter(params))?,
        };
        *goes_on = has_row || !step.is_required;
        Ok(())
    }

    fn lock(&mut self, _key: i64) -> Result<(), Fault> {
        Ok(())
    }

    fn commit(&mut self) -> Result<Vec<bool>, Fault> {
        self.execute("COMMIT", &[])?;
        Ok(std::mem::take(&mut self.applied))
    }

    fn define(&mut self, script: &str) -> Result<(), Fault> {
        Ok(self.connection.execute_batch(script)?)
    }

    fn has_table(&mut self, name: &str) -> Result<bool, Fault> {
        Ok(self.connection.table_exists(None, name)?)
    }
}

fn cell(value: ValueRef<'_>) -> Result<Cell, Fault> {
    Ok(match value {
        ValueRef::Null => Cell::Null,
        ValueRef::Integer(number) => Cell::Integer(number),
        ValueRef::Text(text) => Cell::Text(String::from_utf8_lossy(text).into_owned()),
        ValueRef::Blob(bytes) => Cell::Blob(bytes.to_vec()),
        ValueRef::Real(_) => return Err(Fault::Corrupt("a column holds a fraction".into())),
    })
}

impl ToSql for Param<'_> {
    fn to_sql(&self, target: Assign<'_>) -> rusqlite::Result<()> {
        let value = match *self {
            Self::Integer(number) => number.map(ValueRef::Integer),
            Self::Text(text) => text.map(ValueRef::from),
            Self::Blob(bytes) => bytes.map(ValueRef::Blob),
        };
        value.to_sql(target)
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            // SQLite's catch-all code here means a missing table or column.
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown) | None => {
                Self::Corrupt(error.to_string())
            }
            Some(_) => Self::Unavailable(error.to_string()),
        }
    }
}
