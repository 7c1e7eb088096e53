//! Notes in a SQLite file, which several processes may share.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OptionalExtension, TransactionBehavior};

pub const MAX_NOTE_CHARS: usize = 100_000;
/// "note", which tells our files from other databases.
const APPLICATION_ID: i32 = 0x6e6f_7465;
const FORMAT: i32 = 1;

pub struct Book(Mutex<Connection>);

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("{} is not a notes file; name another with --file", .0.display())]
    Foreign(PathBuf),
    #[error("{} was written by a newer pinwall, in format {}; upgrade pinwall", .0.display(), .1)]
    Newer(PathBuf, i32),
    #[error("cannot open {}: {}; name a writable place with --file", .0.display(), .1)]
    Unusable(PathBuf, io::Error),
}

/// Worded for the model that made the call.
#[derive(Debug, thiserror::Error)]
pub enum NoteError {
    #[error("There is no note with that title. Search to see which titles exist.")]
    Missing,
    #[error("A note holds at most {MAX_NOTE_CHARS} characters. Nothing was changed; start another note.")]
    TooLong,
    #[error("The notes file cannot be used, and nothing was changed: {0}")]
    Storage(#[from] rusqlite::Error),
}

impl Book {
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        let unusable = |cause| OpenError::Unusable(path.into(), cause);
        path.parent().map_or(Ok(()), fs::create_dir_all).map_err(unusable)?;
        match connect(path) {
            Ok((connection, (APPLICATION_ID, FORMAT))) => Ok(Self(connection.into())),
            Ok((_, (APPLICATION_ID, format))) if format > FORMAT => {
                Err(OpenError::Newer(path.into(), format))
            }
            Err(error) if error.sqlite_error_code() != Some(ErrorCode::NotADatabase) => {
                Err(unusable(io::Error::other(error)))
            }
            _ => Err(OpenError::Foreign(path.into())),
        }
    }

    /// The titles of the notes that contain `query`, in order.
    pub fn search(&self, query: &str, limit: u32) -> Result<Vec<String>, NoteError> {
        let connection = self.0.lock();
        let mut statement = connection.prepare(
            "SELECT title FROM notes WHERE instr(lower(title), lower(?1)) OR instr(lower(text), lower(?1))
             ORDER BY title LIMIT ?2",
        )?;
        Ok(statement.query_map((query, limit), |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    pub fn read(&self, title: &str) -> Result<String, NoteError> {
        text_of(&self.0.lock(), title)?.ok_or(NoteError::Missing)
    }

    /// Replaces a note with what `change` makes of it, with no other writer in between.
    pub fn write(&self, title: &str, change: impl FnOnce(Option<String>) -> String) -> Result<(), NoteError> {
        let mut connection = self.0.lock();
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let text = change(text_of(&transaction, title)?);
        if text.chars().count() > MAX_NOTE_CHARS {
            return Err(NoteError::TooLong);
        }
        transaction.execute("REPLACE INTO notes (title, text) VALUES (?1, ?2)", (title, text))?;
        Ok(transaction.commit()?)
    }

    pub fn delete(&self, title: &str) -> Result<(), NoteError> {
        let deleted = self.0.lock().execute("DELETE FROM notes WHERE title = ?1", [title])?;
        if deleted == 0 { Err(NoteError::Missing) } else { Ok(()) }
    }
}

/// Sets up an empty file, and returns the application and format of any other untouched.
fn connect(path: &Path) -> rusqlite::Result<(Connection, (i32, i32))> {
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(Duration::from_secs(30))?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let pragma = |name| transaction.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
    if pragma("schema_version")? == 0 {
        transaction.execute_batch(&format!(
            "CREATE TABLE notes (title TEXT PRIMARY KEY, text TEXT NOT NULL) STRICT;
             PRAGMA application_id = {APPLICATION_ID};
             PRAGMA user_version = {FORMAT};"
        ))?;
    }
    let marks = (pragma("application_id")?, pragma("user_version")?);
    transaction.commit()?;
    Ok((connection, marks))
}

fn text_of(connection: &Connection, title: &str) -> rusqlite::Result<Option<String>> {
    connection.query_row("SELECT text FROM notes WHERE title = ?1", [title], |row| row.get(0)).optional()
}
